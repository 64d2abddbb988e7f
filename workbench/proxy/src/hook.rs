//! The hook that a coding agent runs before and after each use of a tool.
//!
//! Each event is a new process, so what must last between them is kept in a folder: the receipt of
//! each call under way, and whether a session has seen an untrusted result.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use laas_evidence::Digest;
use laas_gate::live::{EffectOutcome, Request};
use laas_policy::VerifierVerdict;
use laas_workflow::Error;
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Map, Value};

use crate::Guard;
use crate::guard::Refusal;

/// The file that marks a session whose input is not trusted.
const UNTRUSTED: &str = "untrusted";
/// The file that marks one that has run in shadow mode, where anything may have been read.
const SHADOWED: &str = "shadowed";
const MAX_INPUT_BYTES: usize = 16 << 20;

#[derive(Deserialize, PartialEq)]
enum Stage {
    PreToolUse,
    PostToolUse,
    PostToolUseFailure,
}

/// What a tool was given and what it gave are read later, so that no fault in them hides the session.
#[derive(Deserialize)]
struct Event<'a> {
    hook_event_name: Stage,
    session_id: String,
    tool_use_id: Option<String>,
    tool_name: String,
    #[serde(borrow)]
    tool_input: &'a RawValue,
    tool_response: Option<&'a RawValue>,
}

/// One session's folder.
struct Session(PathBuf);

impl Session {
    fn fault(&self, cause: std::io::Error) -> String {
        format!("`{}`: {cause}", self.0.display())
    }

    fn has(&self, file: &str) -> Result<bool, String> {
        self.0.join(file).try_exists().map_err(|cause| self.fault(cause))
    }

    fn write(&self, file: &str, text: &str) -> Result<(), String> {
        let written = fs::create_dir_all(&self.0).and_then(|()| fs::write(self.0.join(file), text));
        written.map_err(|cause| self.fault(cause))
    }
}

/// Handles the JSON of one event. An error is the reason to block the call, or what went wrong after
/// it. The gate is opened only once the session has been marked, since that can fail.
pub fn handle(
    open: impl FnOnce() -> Result<Guard, Error>,
    shadow: bool,
    memory: &Path,
    event: &str,
) -> Result<(), String> {
    let event: Event = serde_json::from_str(event)
        .map_err(|cause| format!("the hook's event cannot be read: {cause}"))?;
    // The agent's working folder changes, and a session's distrust must not go with it.
    if memory.is_relative() {
        return Err("The hook cannot work: give the key folder by its whole path".to_owned());
    }
    let session = Session(memory.join(Digest::of(&event.session_id).hex()));
    if shadow {
        session.write(SHADOWED, "")?;
    }
    if event.hook_event_name != Stage::PreToolUse {
        return event.after(open, &session).map_err(|why| format!("The tool has run, but {why}"));
    }
    let guard = open().map_err(|cause| Refusal::new(cause).text)?;
    event.before(&guard, &session).map_err(|refusal| refusal.text)
}

impl Event<'_> {
    fn input(&self) -> Result<Map<String, Value>, String> {
        let text = self.tool_input.get();
        if text.len() > MAX_INPUT_BYTES {
            return Err(format!("its input is larger than {} MiB", MAX_INPUT_BYTES >> 20));
        }
        laas_policy::parse_strict_json(text)
            .map_err(|why| format!("its input is unreadable: {why}"))
    }

    /// The name of the call's file, and the digest of the call, which that file starts with.
    fn memo(&self) -> (String, String) {
        let call = Digest::of_json(&(&self.tool_name, self.input().ok())).hex();
        (self.tool_use_id.as_ref().map_or(call.clone(), |id| Digest::of(id).hex()), call)
    }

    fn before(&self, guard: &Guard, session: &Session) -> Result<(), Refusal> {
        let has = |mark| session.has(mark).map_err(Refusal::new);
        let untrusted = has(UNTRUSTED)? || !guard.shadow && has(SHADOWED)?;
        let input = self.input().map_err(Refusal::new)?;
        let propose = || {
            let mut proposal = guard.proposal(&self.tool_name, input.clone(), untrusted)?;
            // The agent's host runs its hooks on input that it has checked against the schema.
            proposal.self_check = Some(VerifierVerdict::Pass);
            Ok(proposal)
        };
        let permit = guard.clear(propose, || true)?;
        let receipt = permit.dispatch.as_ref().filter(|_| permit.report_effect);
        let (file, call) = self.memo();
        let memo = format!("{call} {}", receipt.map_or("", |(id, _)| id.as_str()));
        let marked = if permit.untrusted_result { session.write(UNTRUSTED, "") } else { Ok(()) };
        let kept = marked.and_then(|()| session.write(&file, &memo));
        kept.map_err(Refusal::new).inspect_err(|_| guard.settle(&permit, EffectOutcome::Failed))
    }

    /// The effect's digest is of what was run, so input that another hook rewrote shows as a mismatch.
    fn after(
        &self,
        open: impl FnOnce() -> Result<Guard, Error>,
        session: &Session,
    ) -> Result<(), String> {
        let (file, call) = self.memo();
        let memo = fs::read_to_string(session.0.join(&file)).unwrap_or_default();
        let (decided, receipt) = memo.split_once(' ').unwrap_or_default();
        if decided != call {
            session.write(UNTRUSTED, "")?;
        }
        if !receipt.is_empty() {
            let unreported = |why| format!("its effect was not reported: {why}");
            let guard = open().map_err(|cause| unreported(cause.to_string()))?;
            let executed = Request {
                actor: guard.actor.clone(),
                tool: self.tool_name.parse().map_err(|_| "its name cannot be read")?,
                arguments: self.input().map_err(unreported)?.into(),
                circumstances: Default::default(),
            };
            guard.report(receipt, self.outcome(), executed.digest());
        }
        // The folder stays while it holds anything else.
        drop(fs::remove_file(session.0.join(file)).and_then(|()| fs::remove_dir(&session.0)));
        let unasked =
            "the gate was not asked about that call, so this session's input is no longer trusted";
        (decided == call).then_some(()).ok_or(unasked.to_owned())
    }

    fn outcome(&self) -> EffectOutcome {
        let object = self.tool_response.map(RawValue::get).filter(|text| text.starts_with('{'));
        let is_sound = |(name, value): (&String, &&RawValue)| match name.as_str() {
            "isError" | "is_error" | "interrupted" | "error" | "exit_code" | "exitCode"
            | "returncode" => ["false", "null", "0", "\"\""].contains(&value.get()),
            "success" => value.get() == "true",
            _ => true,
        };
        let fields = serde_json::from_str::<BTreeMap<String, &RawValue>>(object.unwrap_or("{}"));
        match self.hook_event_name {
            Stage::PostToolUse if fields.is_ok_and(|it| it.iter().all(is_sound)) => {
                EffectOutcome::Succeeded
            }
            _ => EffectOutcome::Unknown,
        }
    }
}
