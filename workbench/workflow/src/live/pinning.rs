//! Signs rules, and says what they change.

use std::collections::BTreeSet;
use std::path::Path;

use jiff::Timestamp;
use laas_evidence::{Document, EvidenceKind, Name};
use laas_gate::GateError;
use laas_gate::live::{Policy, Rules};
use laas_registry::{Event, Snapshot};
use laas_results::live::{Pinned, RuleChange};
use serde_json::{Map, Value, json};

use super::{outside, read_rules};
use crate::{Error, Workspace};

/// How rules are to be signed.
#[derive(Clone, Copy, Debug, Default)]
pub struct PinOptions {
    /// An actor may keep a tool that they no longer put under a case.
    pub drop_cases: bool,
    /// They are only checked and compared, which takes no key.
    pub dry_run: bool,
}

/// Whether a rules file and its cases say what the pinned rules say.
pub fn is_pinned(snapshot: &Snapshot, path: &Path) -> Result<bool, Error> {
    let written = Document::new(EvidenceKind::Rules, &read_rules(path)?);
    Ok(snapshot.ledger().rules() == Some(written.id()))
}

/// Signs a rules file and its cases into the registry.
pub fn pin(workspace: &Workspace, path: &Path, options: PinOptions) -> Result<Pinned, Error> {
    let PinOptions { drop_cases, dry_run } = options;
    let rules = read_rules(path)?;
    let help = "give the whole text, from `-----BEGIN PUBLIC KEY-----`";
    outside::check_signers(&rules).map_err(|fault| Error::content(path, fault, help))?;
    let (snapshot, now) = (workspace.snapshot()?, Timestamp::now());
    if let Some((actor, case)) = rules.frees(&snapshot).filter(|_| !drop_cases) {
        let fault = format!("`{actor}` would act with no case, free of `{case}` and any demotion");
        let help = "list the case, or if that is meant, add `--drop-cases`";
        return Err(Error::content(path, fault, help));
    }
    let document = Document::new(EvidenceKind::Rules, &rules);
    let mut after = (rules.check(snapshot.bundle().ok_or(GateError::NoBundle)?))
        .and_then(|()| rules.check_new(&snapshot))
        .and_then(|()| Policy::preview(&snapshot, rules, document.id(), now))
        .map_err(|cause| Error::in_file(path, &cause))?;
    // There may be no rules yet, or none that fit the bundle.
    let before = Policy::new(&snapshot).ok();
    let mut changed = snapshot.ledger().rules() != Some(document.id());
    if !dry_run {
        let (mut publisher, key) = workspace.publisher(None)?;
        changed = publisher.ledger().rules() != Some(document.id());
        if changed {
            let file = crate::qualify::relative_path(workspace, path);
            let event = Event::RulesPinned { rules: document.id(), file };
            publisher.append(event, &[document], None, &key, Timestamp::now())?;
        }
        drop(publisher);
        after = Policy::new(&workspace.snapshot()?)?;
    }

    let estimated = |class: &Name| {
        let until = after.window_gaps(class, now).iter().map(|gap| gap.until).max();
        Some((class.clone(), until?))
    };
    let (mut changes, unset) = (Vec::new(), || json!(Rules::default()));
    let old = before.as_ref().map_or_else(unset, |before| described(before, now));
    differences("", &old, &described(&after, now), &mut changes);
    Ok(Pinned {
        changed,
        obstacles: after.obstacles(now),
        estimated_windows: after.rules().windows.keys().filter_map(estimated).collect(),
        dry_run,
        changes,
        standings: after.standings(now),
    })
}

/// The rules with their cases by id, and under `in_force` the tier and verifier that follow.
fn described(policy: &Policy, now: Timestamp) -> Value {
    let Value::Object(mut all) = json!(policy.rules()) else { return Value::Null };
    let cases = policy.rules().cases.iter().map(|case| (case.id.to_string(), json!(case)));
    let mut in_force = Map::new();
    for standing in policy.standings(now) {
        let own = in_force.entry(standing.actor.as_str()).or_insert(json!({})).as_object_mut();
        let follows = json!({"ct": standing.ct, "verifier": standing.verifiers.first()});
        own.into_iter().for_each(|own| _ = own.insert(standing.tool.to_string(), follows.clone()));
    }
    all.extend([("cases".into(), cases.collect()), ("in_force".into(), in_force.into())]);
    all.into()
}

fn differences(key: &str, from: &Value, to: &Value, found: &mut Vec<RuleChange>) {
    let idle = |value: &Value| [json!(null), json!(false), json!([])].contains(value);
    if !from.is_object() && !to.is_object() {
        let differs = from != to && !(idle(from) && idle(to));
        let change = || RuleChange { key: key.to_owned(), from: from.clone(), to: to.clone() };
        return found.extend(differs.then(change));
    }
    let names = [from, to].into_iter().filter_map(Value::as_object).flat_map(Map::keys);
    for name in BTreeSet::from_iter(names) {
        let bare = name.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c));
        let step = if bare { name.clone() } else { json!(name).to_string() };
        let key = if key.is_empty() { step } else { format!("{key}.{step}") };
        let [from, to] = [from, to].map(|side| side.get(name).unwrap_or(&Value::Null));
        differences(&key, from, to, found);
    }
}
