//! What the live gate's pinned rules ask of the registry.

use jiff::Timestamp;
use laas_gate::live::{Obstacle, Policy};
use laas_registry::{Event, Snapshot};
use laas_results::{RulesFault, State};

use super::examiner::{Examiner, typed_path};
use super::needs::Need;
use crate::live;

/// Where rules are looked for when the log does not say where they came from.
const USUAL_FILE: &str = "gate.toml";

/// Tools that no verifier could clear, as when a ceiling is too low or a scope cannot be read.
pub(super) fn gaps(policy: &Policy, at: Timestamp) -> Vec<RulesFault> {
    let fault = |gap: Obstacle| RulesFault {
        state: State::Stale,
        note: format!("The gate would block `{}`: {}.", gap.tool, gap.why),
        commands: Vec::new(),
    };
    policy.verifier_gaps(at).into_iter().map(fault).collect()
}

impl Examiner<'_> {
    pub(super) fn unmet(&self, snapshot: &Snapshot, need: &Need) -> Option<RulesFault> {
        let Need { actor, claim_class, pin } = need;
        let mut known = snapshot.ledger().qualifications().filter(|known| need.is_met_by(known));
        let verifier = pin.as_ref().map_or("a verifier".to_owned(), |pin| format!("`{pin}`"));
        let note = format!(
            "The rules need {verifier} for `{actor}` on `{claim_class}`, and no such qualification holds."
        );
        (!known.any(|known| self.holds(known).is_some())).then(|| RulesFault {
            state: State::Stale,
            note,
            commands: Vec::new(),
        })
    }

    /// Gates apply what was pinned, and not what the file says now.
    pub(super) fn unpinned(&self, snapshot: &Snapshot) -> Option<RulesFault> {
        let recorded =
            snapshot.ledger().entries().iter().rev().find_map(|entry| match &entry.event {
                Event::RulesPinned { file, .. } => Some(file.as_deref()),
                _ => None,
            })?;
        let path = self.workspace.root.join(recorded.unwrap_or(USUAL_FILE));
        let shown = typed_path(&path);
        let (state, note) = match live::is_pinned(snapshot, &path) {
            Ok(true) => return None,
            Err(_) if recorded.is_none() && !path.exists() => return None,
            Ok(false) => {
                (State::RevalidationRequired, format!("`{shown}` does not say what gates apply."))
            }
            Err(cause) => (State::Unknown, format!("The rules file cannot be checked: {cause}.")),
        };
        Some(RulesFault { state, note, commands: vec![self.command(&["gate", "pin", &shown])] })
    }
}
