//! A setting that would be ignored is refused before anyone signs it.
//!
//! Rules that were signed already go on loading, so these checks are apart from [`Rules::check`].

use laas_evidence::{EvidenceId, Name, Role};
use laas_registry::Snapshot;

use super::check::first;
use super::{Arguments, Case, Rules, Tool, never_matches};
use crate::GateError;
use crate::live::Amount;

fn check_patterns(place: &str, patterns: Option<&Vec<String>>) -> Result<(), GateError> {
    patterns.into_iter().flatten().try_for_each(|pattern| {
        let fault = never_matches(pattern);
        first(format!("{place}: the pattern `{pattern}`"), fault.map(|fault| (true, fault)))
    })
}

/// Checks that a pointer leads into an argument that the tool takes.
fn check_pointer(place: &str, tool: &Tool, pointer: &str) -> Result<(), GateError> {
    let top = pointer.split('/').nth(1).unwrap_or_default().replace("~1", "/").replace("~0", "~");
    let undeclared = matches!(&tool.arguments, Some(Arguments::Only(all)) if !all.contains(&top));
    let faults = [
        (!pointer.starts_with('/'), "needs a leading `/`"),
        (undeclared, "is not in the tool's `arguments`"),
    ];
    first(format!("{place}: `{pointer}`"), faults)
}

impl Rules {
    /// What [`Rules::check`] does not ask of rules that are signed already.
    pub fn check_new(&self, registry: &Snapshot) -> Result<(), GateError> {
        for (name, tool) in &self.tools {
            self.check_new_tool(name, tool, registry)?;
        }
        for (name, own) in &self.actors {
            check_patterns(&format!("actor `{name}`"), own.resources.as_ref())?;
        }
        for (name, window) in &self.windows {
            let unused = self.tools.values().all(|tool| tool.effect_class.as_ref() != Some(name));
            let idle = window
                .thresholds
                .iter()
                .chain(&window.session_thresholds)
                .any(|t| t.ct.number() == 0);
            let empty = window.thresholds.is_empty() && window.session_thresholds.is_empty();
            let faults = [
                (unused, "is no tool's `effect_class`"),
                (empty, "has no thresholds"),
                (idle, "has a threshold of CT0, which raises nothing"),
            ];
            first(format!("window `{name}`"), faults)?;
        }
        for (name, patterns) in &self.observers {
            let (place, mut keys) = (format!("observer `{name}`"), registry.ledger().keys());
            check_patterns(&place, Some(patterns))?;
            let known = keys.any(|state| {
                state.key.name == name.as_str() && state.key.roles.contains(&Role::Observer)
            });
            first(place, [(!known, "has no key with that role; `laas key add` adds one")])?;
        }
        let unread = self.tools.values().all(|tool| tool.currency.is_none());
        first(
            "the rules".to_owned(),
            [
                (self.currencies.values().any(|rate| *rate == Amount(0)), "count a currency as 0"),
                (
                    unread && !self.currencies.is_empty(),
                    "list `currencies`, but no tool has a `currency`",
                ),
            ],
        )?;
        self.cases.iter().try_for_each(|case| self.check_new_case(case))
    }

    fn check_new_tool(
        &self,
        name: &Name,
        tool: &Tool,
        registry: &Snapshot,
    ) -> Result<(), GateError> {
        let place = format!("tool `{name}`");
        let rollback = tool.rollback.as_ref();
        let rehearsal = rollback.filter(|r| r.rehearsed_at.is_some());
        let shown = |id: EvidenceId| {
            let report: serde_json::Value =
                serde_json::from_slice(registry.document(id).ok()?.bytes()).ok()?;
            report.get("residual_error_bound")?.as_f64()
        };
        let cited =
            rehearsal.and_then(|r| r.evidence.as_ref()?.as_str().parse().ok()).and_then(shown);
        let claimed = rehearsal.and_then(|r| r.residual_error_bound);
        let listed = |code: &String| code.starts_with('/') || self.currencies.contains_key(code);
        let sized = tool.raise.iter().any(|raise| raise.at_least.is_some());
        let singles = tool.amount.iter().chain(tool.attributes.values()).chain(&tool.keep);
        let faults = [
            (
                tool.arguments.is_none() && !tool.read_only,
                "needs `arguments`: a list of the top-level arguments that it takes, or \"any\"",
            ),
            (
                tool.amount.is_none() && sized && tool.effect_class.is_some(),
                "has an `at_least` and a window but no `amount`, so each call would add only 1",
            ),
            (
                tool.amount.is_none() && (tool.currency.is_some() || tool.legs.is_some()),
                "has a `currency` or `legs`, but no `amount`",
            ),
            (
                tool.amount.is_some() && tool.currency.is_none() && !self.currencies.is_empty(),
                "has an `amount` with no `currency`, though the rules list `currencies`",
            ),
            (
                tool.currency
                    .as_ref()
                    .is_some_and(|code| self.currencies.is_empty() || !listed(code)),
                "has a `currency` that the rules' `currencies` do not list",
            ),
            (
                singles.into_iter().any(|pointer| pointer.split('/').any(|step| step == "*")),
                "has a `*` in `amount`, `attributes` or `keep`, each of which names one value",
            ),
            (
                tool.claim_class.is_none() && (tool.show_reason || tool.keep_inputs.is_some()),
                "has `show_reason` or `keep_inputs`, but no `claim_class` for a verifier to judge",
            ),
            (
                rehearsal.is_some() && cited.is_none(),
                "has a rehearsal whose `evidence` is not the id of a backtest in the registry",
            ),
            (
                claimed.zip(cited).is_some_and(|(claimed, shown)| claimed < shown),
                "has a `residual_error_bound` below the one in its `evidence`",
            ),
            (
                rehearsal.is_none()
                    && rollback
                        .is_some_and(|r| r.residual_error_bound.is_some() || r.evidence.is_some()),
                "has a rollback's bound or evidence, but no `rehearsed_at`",
            ),
        ];
        first(place.clone(), faults)?;
        for pointer in tool.deciding_arguments().chain(&tool.legs).chain(&tool.keep) {
            check_pointer(&place, tool, pointer)?;
        }
        tool.raise.iter().try_for_each(|raise| check_patterns(&place, raise.unless_in.as_ref()))
    }

    fn check_new_case(&self, case: &Case) -> Result<(), GateError> {
        check_patterns(&format!("case `{}`", case.id), case.resources.as_ref())?;
        for claim in &case.claims {
            let (place, unshown) = (format!("claim `{}`", claim.id), claim.properties.is_empty());
            let argument = claim.subject.as_ref().and_then(|subject| subject.argument.as_ref());
            let faults = [
                (
                    unshown && claim.qualified.is_none() && claim.max_age.is_some(),
                    "has a `max_age` but no evidence to age; a fact lasts for its `--valid-for`",
                ),
                (
                    unshown && claim.independence_floor.is_some(),
                    "has an `independence_floor` but no `properties` for evidence to show",
                ),
            ];
            first(place.clone(), faults)?;
            let tools = case.tools.iter().filter_map(|name| self.tools.get(name));
            for (tool, pointer) in tools.filter_map(|tool| Some((tool, argument?))) {
                check_pointer(&place, tool, pointer)?;
            }
        }
        Ok(())
    }
}
