//! The hook that a coding agent runs before and after each use of a tool.
//!
//! Each event is a new process, so what must last between them is kept in a folder: the receipt of
//! each call under way, and whether a session has seen an untrusted result.

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use laas_evidence::Digest;
use laas_gate::live::{EffectOutcome, Request};
use laas_policy::VerifierVerdict;
use serde::Deserialize;
use serde_json::{Map, Value};

use crate::Guard;
use crate::guard::Refusal;

/// The file that marks a session whose input is not trusted.
const UNTRUSTED: &str = "untrusted";

#[derive(Deserialize)]
enum Stage {
    PreToolUse,
    PostToolUse,
    PostToolUseFailure,
}

#[derive(Deserialize)]
struct Event {
    hook_event_name: Stage,
    session_id: String,
    tool_use_id: Option<String>,
    tool_name: String,
    tool_input: Map<String, Value>,
    #[serde(default)]
    tool_response: Value,
}

/// Handles the JSON of one event. An error is the reason to block the call.
pub fn handle(guard: &Guard, memory: &Path, event: &str) -> Result<(), String> {
    let event: Event = laas_policy::parse_strict_json(event)
        .map_err(|cause| format!("the hook's event cannot be read: {cause}"))?;
    let session = memory.join(Digest::of(&event.session_id).hex());
    match event.hook_event_name {
        Stage::PreToolUse => event.before(guard, &session).map_err(|refusal| refusal.text),
        _ => event.after(guard, &session),
    }
}

impl Event {
    fn receipt_file(&self, session: &Path) -> PathBuf {
        let call = || Digest::of_json(&(&self.tool_name, &self.tool_input));
        session.join(self.tool_use_id.as_ref().map_or_else(call, Digest::of).hex())
    }

    fn before(&self, guard: &Guard, session: &Path) -> Result<(), Refusal> {
        let unusable = |cause| Refusal::new(format_args!("`{}`: {cause}", session.display()));
        let mark = session.join(UNTRUSTED);
        let untrusted = mark.try_exists().map_err(unusable)?;
        let propose = || {
            let mut proposal =
                guard.proposal(&self.tool_name, self.tool_input.clone(), untrusted)?;
            // The agent's host runs its hooks on input that it has checked against the schema.
            proposal.self_check = Some(VerifierVerdict::Pass);
            Ok(proposal)
        };
        let permit = guard.clear(propose, || true)?;
        let receipt = permit.dispatch.as_ref().filter(|_| permit.report_effect);
        // A call with no effect to report leaves an empty file, which shows that it was decided.
        let own = (self.receipt_file(session), receipt.map_or("", |(id, _)| id.as_str()));
        let files = [own].into_iter().chain(permit.untrusted_result.then_some((mark, "")));
        for (file, text) in files {
            if let Err(cause) = fs::create_dir_all(session).and_then(|()| fs::write(file, text)) {
                guard.settle(&permit, EffectOutcome::Failed);
                return Err(unusable(cause));
            }
        }
        Ok(())
    }

    /// The digest is of what was run, so input that another hook rewrote shows as a mismatch.
    fn after(self, guard: &Guard, session: &Path) -> Result<(), String> {
        let file = self.receipt_file(session);
        let unusable = |cause| format!("`{}`: {cause}", session.display());
        let receipt = match fs::read_to_string(&file) {
            Err(cause) if cause.kind() == ErrorKind::NotFound => {
                fs::create_dir_all(session)
                    .and_then(|()| fs::write(session.join(UNTRUSTED), ""))
                    .map_err(unusable)?;
                return Err("a tool ran that the gate was not asked about, so this session's input is no longer trusted".into());
            }
            read => read.map_err(unusable)?,
        };
        let doubted = ["isError", "is_error", "interrupted"]
            .iter()
            .any(|flag| self.tool_response.get(flag).is_some_and(|set| *set != false))
            || self.tool_response.get("success").is_some_and(|said| *said != true);
        let outcome = match self.hook_event_name {
            Stage::PostToolUse if !doubted => EffectOutcome::Succeeded,
            _ => EffectOutcome::Unknown,
        };
        let executed = Request {
            actor: guard.actor.clone(),
            tool: self.tool_name.parse().map_err(|_| "the tool's name cannot be read")?,
            arguments: self.tool_input.into(),
            circumstances: Default::default(),
        };
        if !receipt.is_empty() {
            guard.report(&receipt, outcome, executed.digest());
        }
        // The folder stays while it holds anything else.
        drop(fs::remove_file(file).and_then(|()| fs::remove_dir(session)));
        Ok(())
    }
}
