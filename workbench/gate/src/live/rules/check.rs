//! Rules that parse but cannot be meant are refused before anyone signs them.

use std::collections::BTreeSet;

use laas_evidence::Name;
use laas_policy::{Bundle, Surface};

use super::{Case, Claim, Op, Rules, SCHEMA, SourceKind, Tool};
use crate::GateError;
use crate::live::Scalar;

/// The first fault that applies, said of its place.
pub(super) fn first<'a>(
    place: String,
    faults: impl IntoIterator<Item = (bool, &'a str)>,
) -> Result<(), GateError> {
    let fault = faults.into_iter().find(|(applies, _)| *applies);
    fault.map_or(Ok(()), |(_, fault)| Err(GateError::Rules(format!("{place} {fault}"))))
}

fn repeats<T: Ord>(mut items: impl Iterator<Item = T>) -> bool {
    let mut seen = BTreeSet::new();
    items.any(|item| !seen.insert(item))
}

fn is_exact_pin(pin: &str) -> bool {
    pin.rsplit_once('@').is_some_and(|(_, version)| version.parse::<semver::Version>().is_ok())
}

impl Rules {
    /// Checks that every name refers to something, here or in the bundle.
    pub fn check(&self, bundle: &Bundle) -> Result<(), GateError> {
        let uses = self.cases.iter().flat_map(|c| c.tools.iter().map(move |tool| (&c.actor, tool)));
        first(
            "the rules".to_owned(),
            [
                (self.schema != SCHEMA, "have a `schema` that this version does not write"),
                (!self.retention.is_sorted(), "keep a higher tier for less time than a lower one"),
                (self.review.ttl >= self.deadline, "have a `review.ttl` that fills the `deadline`"),
                (repeats(self.cases.iter().map(|case| &case.id)), "have two cases with one id"),
                (repeats(uses), "have two cases for one actor and tool"),
            ],
        )?;
        for (name, tool) in &self.tools {
            self.check_tool(name, tool, bundle)?;
        }
        let [_, scopes, _] = bundle.axes();
        for (name, envelope) in &self.actors {
            let unranked = envelope.scopes.iter().flatten().any(|s| !scopes.contains_key(s));
            first(
                format!("actor `{name}`"),
                [(unranked, "has a scope that the bundle does not rank")],
            )?;
            for tool in &envelope.tools {
                let place = format!("actor `{name}`: tool `{tool}`");
                let known = self.tools.get(tool);
                let unscoped =
                    envelope.resources.is_some() && known.is_some_and(|t| t.resources.is_none());
                first(
                    place,
                    [
                        (known.is_none(), "is not in `tools`"),
                        (
                            unscoped,
                            "names no `resources` for the actor's to limit; if it has none, write `resources = []`",
                        ),
                    ],
                )?;
            }
        }
        for (name, source) in &self.sources {
            let untyped = source.kind == SourceKind::InToto && source.predicate_types.is_empty();
            first(format!("source `{name}`"), [(untyped, "needs `predicate_types`")])?;
        }
        self.cases.iter().try_for_each(|case| self.check_case(case))
    }

    fn check_tool(&self, name: &Name, tool: &Tool, bundle: &Bundle) -> Result<(), GateError> {
        for axes in std::iter::once(tool.axes()).chain(tool.raise.iter().map(|raise| raise.axes()))
        {
            for ((value, ranks), axis) in axes.into_iter().zip(bundle.axes()).zip(Surface::AXES) {
                let known = ranks.keys().map(String::as_str).collect::<Vec<_>>().join(", ");
                let unranked = value.as_ref().is_some_and(|value| !ranks.contains_key(value));
                let fault = format!("has a `{axis}` that is not one of {known}");
                first(format!("tool `{name}`"), [(unranked, fault.as_str())])?;
            }
        }
        let raised = tool.raise.iter().map(|raise| &raise.argument);
        let mut pointers = raised
            .chain(&tool.amount)
            .chain(tool.resources.iter().flatten())
            .chain(&tool.keep)
            .chain(&tool.legs)
            .chain(tool.attributes.values());
        let has_surface = tool.axes().iter().any(|axis| axis.is_some()) || !tool.raise.is_empty();
        let bound = tool.rollback.as_ref().and_then(|rollback| rollback.residual_error_bound);
        first(
            format!("tool `{name}`"),
            [
                (pointers.any(|p| !p.starts_with('/')), "names an argument without a leading `/`"),
                (tool.read_only && has_surface, "is `read_only` and has an effect surface"),
                (
                    tool.raise.iter().any(|r| r.at_least.is_some() == r.unless_in.is_some()),
                    "has a `raise` that needs one of `at_least` and `unless_in`",
                ),
                (
                    tool.raise.iter().any(|r| r.axes().iter().all(|axis| axis.is_none())),
                    "has a `raise` that raises no axis",
                ),
                (
                    tool.effect_class.as_ref().is_some_and(|c| !self.windows.contains_key(c)),
                    "has an `effect_class` that is not in `windows`",
                ),
                (
                    tool.verifier
                        .as_ref()
                        .is_some_and(|pin| !is_exact_pin(pin) || tool.claim_class.is_none()),
                    "has a `verifier`, which takes an exact `id@version` and a `claim_class`",
                ),
                (
                    bound.is_some_and(|bound| !(0.0..=1.0).contains(&bound)),
                    "has a `residual_error_bound` outside 0 to 1",
                ),
            ],
        )
    }

    fn check_case(&self, case: &Case) -> Result<(), GateError> {
        case.check()?;
        let allowed = self.actors.get(&case.actor).map(|envelope| &envelope.tools);
        let outside = |tool: &Name| !allowed.is_some_and(|tools| tools.contains(tool));
        let unscoped = |tool: &Name| self.tools.get(tool).is_none_or(|t| t.resources.is_none());
        let slow = self.review_for(Some(case)).ttl >= self.deadline;
        first(
            format!("case `{}`", case.id),
            [
                (case.tools.iter().any(outside), "has a tool that is not in its actor's envelope"),
                (
                    case.resources.is_some() && case.tools.iter().any(unscoped),
                    "limits `resources`, but one of its tools names none",
                ),
                (slow, "has a `review.ttl` that fills the `deadline`"),
            ],
        )?;
        for property in case.claims.iter().flat_map(|claim| &claim.properties) {
            let known = self.sources.values().any(|s| s.may_establish.contains(property));
            let place = format!("case `{}`: `{property}`", case.id);
            first(place, [(!known, "is a property that no source may establish")])?;
        }
        Ok(())
    }
}

impl Case {
    pub(super) fn check(&self) -> Result<(), GateError> {
        let ids = self.claims.iter().map(|claim| &claim.id).chain(self.risks.keys());
        let mut defeaters = self.claims.iter().flat_map(|claim| &claim.defeaters);
        let own = laas_policy::same_name(self.owner.as_str(), self.actor.as_str());
        first(
            format!("case `{}`", self.id),
            [
                (self.claims.is_empty(), "has no claims"),
                (self.tools.is_empty(), "has no tools"),
                (repeats(ids), "has two claims or risks with one id"),
                (own, "is owned by its own actor"),
                (
                    self.error_budget.is_some() && !defeaters.any(|d| d.fact == Self::BUDGET_FACT),
                    "has an `error_budget`, but no defeater reads `budget_remaining`",
                ),
                (
                    self.min_confidence.is_some_and(|least| !(0.0..=1.0).contains(&least)),
                    "has a `min_confidence` outside 0 to 1",
                ),
            ],
        )?;
        self.claims.iter().try_for_each(|claim| self.check_claim(claim))
    }

    fn check_claim(&self, claim: &Claim) -> Result<(), GateError> {
        let Claim { subject, properties, defeaters, qualified, fallback, .. } = claim;
        let per_component = subject.iter().flat_map(|s| [&s.reference, &s.fact]);
        let per_component = per_component.into_iter().any(|text| text.contains(Self::COMPONENT));
        let orders = defeaters.iter().filter(|d| !matches!(d.op, Op::Eq | Op::Ne));
        let mut limits = orders.filter_map(|defeater| defeater.limit(&self.pins));
        first(
            format!("claim `{}`", claim.id),
            [
                (
                    properties.is_empty() && defeaters.is_empty() && qualified.is_none(),
                    "needs `properties`, `defeaters` or `qualified`",
                ),
                (
                    subject.is_some() == properties.is_empty(),
                    "needs both a `subject` and `properties`, or neither",
                ),
                (
                    fallback.is_some() && claim.rationale.is_none(),
                    "has a `fallback` with no `rationale`",
                ),
                (
                    fallback.is_some_and(|rung| rung >= self.rung),
                    "has a `fallback` that is not below the case's rung",
                ),
                (
                    fallback.is_some() && claim.waivable,
                    "has a `fallback`, and a rung cannot be waived",
                ),
                (
                    fallback.is_some() && per_component,
                    "has a `fallback`, so it cannot differ by component",
                ),
                (
                    defeaters.iter().any(|d| d.limit(&self.pins).is_none()),
                    "has a defeater with neither a `value` nor a pin",
                ),
                (
                    limits.any(|limit| !matches!(limit, Scalar::Number(_))),
                    "compares the size of what is not a number",
                ),
                (
                    self.error_budget.is_none()
                        && defeaters.iter().any(|d| d.fact == Self::BUDGET_FACT),
                    "reads `budget_remaining`, but the case has no `error_budget`",
                ),
                (
                    qualified.as_ref().is_some_and(|q| !is_exact_pin(&q.verifier)),
                    "needs an exact `id@version`",
                ),
            ],
        )
    }
}
