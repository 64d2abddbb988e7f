//! The rules that are about the parties and the data, and not about one tier's bound.

use laas_counts::{Answer, Cell, Counts};
use laas_evidence::{Dependency, Name, Section, base_models};
use laas_policy::{Criteria, NO_LINEAGE, Tier, VerifierKind, same_name};

use super::{Application, Claim, Code, Effect, Finding, Offered, Treatment};
use crate::independence::Independence;
use crate::text::counted;
use crate::verdict::counted_outside;
use crate::{Verdict, Warning};

pub(super) fn on_the_parties(application: &Application, criteria: &Criteria) -> Vec<Finding> {
    let Claim { verifier, actor, .. } = &application.claim;
    let mut findings = application.objections.clone();
    for part in verifier.components() {
        let (id, has_lineage) = (&part.id, part.lineage.as_str() != NO_LINEAGE);
        if same_name(id.as_str(), actor.id.as_str()) {
            findings
                .push(Finding::new(Code::VerifierIsActor, format!("`{id}` cannot verify itself.")));
        }
        let is_actors =
            |own: &String| base_models(&actor.depends_on).any(|its| same_name(own, &its));
        if let Some(model) = base_models(&part.depends_on).find(is_actors) {
            let message = format!(
                "`{id}` and the actor name the same model, `{model}`. Use a model of another family, a \
                 deterministic check or a person."
            );
            findings.push(Finding::new(Code::SameLineage, message));
        }
        if part.kind == VerifierKind::Human && part.depends_on.contains_key("model") {
            let message = format!(
                "`{id}` is declared to be a person, yet depends on a `model`. If a model gives its verdicts, this qualification is void."
            );
            findings.push(Finding::new(Code::Caution, message));
        }
        if has_lineage && same_name(part.lineage.as_str(), actor.lineage.as_str()) {
            let message = format!(
                "`{id}` has the actor's lineage, `{}`. Use a model of another family, a \
                 deterministic check or a person.",
                actor.lineage,
            );
            findings.push(Finding::new(Code::SameLineage, message));
        } else if has_lineage && family(&part.lineage) == family(&actor.lineage) {
            let message = format!(
                "`{id}` has the lineage `{}`, and the actor `{}`. If those are versions of one \
                 family, this qualification is void.",
                part.lineage, actor.lineage,
            );
            findings.push(Finding::new(Code::Caution, message));
        }
    }
    if verifier.whole.kind == VerifierKind::Model {
        let tier = criteria.approval_floor;
        let message =
            format!("A model may never gate {tier}. Use a deterministic check or a person.");
        findings.push(Finding::new(Code::ModelAtApprovalTier, message).from(tier));
    }
    findings.extend(on_exactness(application, criteria));
    let pinned = verifier.components().any(|part| !part.depends_on.is_empty());
    if actor.depends_on.is_empty() || !(pinned || verifier.whole.kind == VerifierKind::Human) {
        let message = "The verifier or the actor lists no `depends_on`, so no change to it can be \
             noticed. List its model, prompt, tools or code.";
        findings.push(Finding::new(Code::NoDependencies, message));
    }
    for (tier, dossier) in &application.bars {
        let message = format!(
            "An earlier failure, shown in {dossier}, bars {tier} and above. A new version is free of it if a \
             value in `depends_on` has changed, its threshold is stricter, or it puts right most of the mistakes on \
             those cases. Or a validator can withdraw it with `laas registry withdraw`."
        );
        findings.push(Finding::new(Code::Barred, message).from(*tier));
    }
    findings
}

/// A lineage up to its version number.
fn family(lineage: &Name) -> String {
    let letters = lineage.as_str().split(char::is_numeric).next().unwrap_or_default();
    letters.trim_end_matches(|c: char| !c.is_alphabetic()).to_lowercase()
}

fn on_exactness(application: &Application, criteria: &Criteria) -> Option<Finding> {
    let groups = application.backtest.iter().flat_map(|offered| &offered.counts.groups);
    let real_errors: u64 = groups.map(|group| group.sample.cases.wrong).sum();
    match application.claim.treatment() {
        Treatment::SampledCheck => {
            let tier = criteria.approval_floor;
            let message = format!(
                "Only an exact check may gate {tier}, and being deterministic does not make it \
                 one. If it decides some property exactly, state that in `decides`."
            );
            Some(Finding::new(Code::PropertyNotStated, message).from(tier))
        }
        Treatment::ExactCheck if real_errors == 0 => Some(Finding::new(
            Code::Caution,
            "No real error was tried, only the suite's cases. An action that is wrong in any other \
             way than the stated property will pass. A `[backtest]` shows whether the actor makes such errors.",
        )),
        _ => None,
    }
}

pub(super) fn on_independence(result: &Independence) -> Vec<Finding> {
    let code = match result.verdict {
        Verdict::Pass => {
            return result
                .notes
                .warned()
                .filter(|(warning, _)| *warning != Warning::CountedOutside)
                .map(|(_, note)| Finding::new(Code::Caution, note))
                .collect();
        }
        Verdict::Indeterminate => Code::IndependenceIndeterminate,
        Verdict::Fail if result.shown_failure => Code::CorrelationShownTooHigh,
        Verdict::Fail => Code::CorrelationNotDemonstrated,
    };
    vec![Finding::new(code, result.notes.reasons().join(" "))]
}

/// The rules that hold for each section alike.
pub(super) struct Sections<'a> {
    pub claim: &'a Claim,
    pub criteria: &'a Criteria,
}

impl Sections<'_> {
    /// Adds to a section's own findings, and confines them all to the tiers that need it.
    pub fn apply<S>(
        &self,
        section: Section,
        offered: Option<&Offered<S>>,
        own: Vec<Finding>,
    ) -> Vec<Finding> {
        let treatment = self.claim.treatment();
        let needed = treatment.needs_from(section, self.criteria);
        let Some(offered) = offered else {
            let missing = needed.map(|tier| {
                let message =
                    format!("{} needs a `[{section}]` section for {tier}.", treatment.name());
                Finding::new(Code::SectionMissing, message).from(tier).about(section)
            });
            return missing.into_iter().collect();
        };

        let mut findings = Vec::new();
        if let Some(tier) = needed {
            let all =
                own.into_iter().chain(offered.objections.clone()).chain(self.on_labels(offered));
            // A model that fails where the actor fails is not an independent check at any tier.
            findings.extend(all.map(|finding| match finding.code {
                Code::CorrelationShownTooHigh => finding,
                _ => Finding { from_ct: finding.from_ct.max(tier), ..finding },
            }));
        }
        let outside = offered.counts.origin.counted_by.as_deref().map(counted_outside);
        findings.extend(outside.map(|message| Finding::new(Code::Caution, message)));
        if treatment == Treatment::ExactCheck && offered.counts.has_verdicts {
            findings.extend(on_an_exact_check(&offered.counts, section));
        }
        for finding in
            findings.iter_mut().filter(|f| offered.foreign && f.effect == Effect::ShownFailure)
        {
            finding.effect = Effect::Fail;
        }
        findings.into_iter().map(|finding| finding.about(section)).collect()
    }

    fn on_labels<S>(&self, offered: &Offered<S>) -> Option<Finding> {
        let labeller = offered.provenance.labelled_by.as_ref()?;
        let mut names = self.claim.verifier.components().flat_map(|part| {
            let model = match part.depends_on.get("model") {
                Some(Dependency::Value(model)) => Some(model.as_str()),
                _ => None,
            };
            [Some(part.id.as_str()), model].into_iter().flatten()
        });
        let name = names.find(|name| mentions(labeller, name))?;
        let message = format!(
            "The labels came from `{name}`, so they cannot show its mistakes. Use labels from \
             another source."
        );
        Some(Finding::new(Code::LabelledByVerifier, message))
    }
}

/// Whether `name` stands in `text` as a word of its own.
fn mentions(text: &str, name: &str) -> bool {
    let (text, name) = (text.to_lowercase(), name.to_lowercase());
    let in_word = |c: char| c.is_alphanumeric() || c == '-' || c == '_';
    let whole = |(at, _): (usize, &str)| {
        let (before, rest) = text.split_at(at);
        !before.ends_with(in_word) && !rest.split_at(name.len()).1.starts_with(in_word)
    };
    !name.is_empty() && text.match_indices(&name).any(whole)
}

/// An exact check is believed without a bound, so one slip anywhere disproves that it is exact.
fn on_an_exact_check(counts: &Counts, section: Section) -> Vec<Finding> {
    let rows =
        |wanted: fn(Cell) -> bool| counts.groups.iter().map(|g| g.sample.tally.count(wanted)).sum();
    let flipped: u64 = counts.groups.iter().map(|group| group.sample.cases.flipped).sum();
    let undecided = rows(|cell| matches!(cell.answer, Answer::Abstain | Answer::Indeterminate));
    let unresolved =
        rows(|cell| cell.answer == Answer::Missing || (cell.could_escape() && !cell.escaped()));
    // The suite has said this of its own escapes and repeats already.
    let beyond_suite = |rows: u64| if section == Section::NegativeSuite { 0 } else { rows };
    let faults = [
        (
            beyond_suite(rows(Cell::escaped)),
            Code::ExactCheckEscaped,
            "let a wrong action through on",
        ),
        (undecided, Code::ExactCheckAbstained, "did not decide"),
        (unresolved, Code::UnresolvedRows, "has a missing label or verdict on"),
        (beyond_suite(flipped), Code::NotDeterministic, "changed its verdict on"),
    ];
    let found = faults.into_iter().filter(|(rows, ..)| *rows > 0).map(|(rows, code, fault)| {
        let message =
            format!("The check is said to be exact, and it {fault} {}.", counted(rows, "row"));
        Finding::new(code, message).from(Tier::CT2)
    });
    found.collect()
}
