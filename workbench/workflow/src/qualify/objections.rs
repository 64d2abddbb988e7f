//! What a plan's sections, and the registry, hold against it beyond each section's own result.

use std::collections::{BTreeMap, BTreeSet};

use laas_counts::{Answer, Cell, Counts, Truth};
use laas_engine::backtest::{self, Backtest, Settings};
use laas_engine::qualify::{Acceptance, Claim, Code, Finding, Treatment};
use laas_engine::text::{count, counted};
use laas_engine::{EscapeRate, independence};
use laas_evidence::{Name, Section};
use laas_policy::{Bundle, Tier};
use laas_registry::{Ledger, PartRecord};
use laas_stats::{Alpha, Rate, cp_lower};

use super::scanning::Scanned;
use super::{Plan, slips};
use crate::Error;
use crate::overlap::{self, Overlap};

pub(super) fn revoked_member(ledger: &Ledger, claim: &Claim) -> Option<Finding> {
    let member = ledger.revoked_member(&claim.verifier, &claim.actor.id, &claim.claim_class)?;
    let message =
        format!("The member `{member}` has been revoked. Qualify it again, or replace it.");
    Some(Finding::new(Code::MemberRevoked, message))
}

/// The lowest tier whose backtest of these verdicts is bad news. Rows that have no bound give none.
fn lowest_tier(
    counts: &Counts,
    bundle: &Bundle,
    settings: &Settings,
    is_bad: fn(&Backtest) -> bool,
) -> Option<Tier> {
    let verifier = counts.verifiers.first()?.as_deref();
    Tier::CT2.and_above().find(|&tier| {
        backtest::one(counts, verifier, tier, bundle, settings)
            .is_ok_and(|result| is_bad(&result) && !result.residual_tolerance.is_zero())
    })
}

/// The lowest tier at which they show a failure. `sets` is how many are examined at once.
fn fails_from(counts: &Counts, bundle: &Bundle, settings: &Settings, sets: usize) -> Option<Tier> {
    let settings = Settings { alpha: Alpha::STANDARD.split(sets as u64), ..settings.clone() };
    lowest_tier(counts, bundle, &settings, |result| result.shown_failure)
}

fn rows(counts: &Counts, wanted: impl Fn(Cell) -> bool) -> u64 {
    counts.groups.iter().map(|group| group.sample.tally.count(&wanted)).sum()
}

fn escapes(counts: &Counts) -> u64 {
    rows(counts, Cell::escaped)
}

/// What each part of a stack let through. Adding a second check does not clear the first.
pub(super) fn part_records(
    (section, data): (Section, &Scanned),
    plan: &Plan,
    bundle: &Bundle,
) -> Vec<PartRecord> {
    let parts = &data.beside.parts;
    let record = |(members, counts): &(Vec<Name>, Counts)| {
        let escapes = if section == Section::Independence { 0 } else { escapes(counts) };
        let barred_from_ct = match section {
            Section::Backtest => fails_from(counts, bundle, &plan.backtest, parts.len()),
            Section::NegativeSuite => {
                Treatment::Model.needs_from(section, &bundle.criteria()).filter(|_| escapes > 0)
            }
            Section::Independence => {
                let alpha = Some(Alpha::STANDARD.split(parts.len() as u64));
                is_correlated(counts, bundle, independence::Settings { alpha, ..plan.independence })
                    .then_some(Tier::CT2)
            }
        };
        PartRecord { members: members.clone(), section, escapes, barred_from_ct }
    };
    parts
        .iter()
        .map(record)
        .filter(|part| part.escapes > 0 || part.barred_from_ct.is_some())
        .collect()
}

fn is_correlated(counts: &Counts, bundle: &Bundle, settings: independence::Settings) -> bool {
    let verifier = counts.verifiers.first().and_then(Option::as_deref);
    independence::one(counts, verifier, bundle, settings).is_ok_and(|result| result.shown_failure)
}

/// Says which members this attempt bars from gating alone.
pub(super) fn on_parts(parts: &[PartRecord]) -> Option<Finding> {
    let barred = parts.iter().filter_map(|part| match part.members.as_slice() {
        [member] => Some(format!("`{member}` from {}", part.barred_from_ct?)),
        _ => None,
    });
    let barred = Vec::from_iter(barred.collect::<BTreeSet<_>>()).join(", ");
    let message = format!(
        "These rows show members to fail by themselves, which bars them from gating alone: {barred}."
    );
    (!barred.is_empty()).then(|| Finding::new(Code::Caution, message))
}

/// The rows that `holdout` or `split` leaves out are said to be like the rest, so with them the
/// section must not show a failure.
pub(super) fn on_unselected_rows(
    (section, data): (Section, &Scanned),
    plan: &Plan,
    bundle: &Bundle,
) -> Option<Finding> {
    let wider = data.beside.unselected_too.iter();
    wider
        .filter_map(|all| on_all_rows(all, (section, data), plan, bundle))
        .min_by_key(|it| it.from_ct)
}

fn on_all_rows(
    all: &Counts,
    (section, data): (Section, &Scanned),
    plan: &Plan,
    bundle: &Bundle,
) -> Option<Finding> {
    let more = escapes(all).saturating_sub(escapes(&data.counts));
    let passed =
        format!("passed {} in rows that the plan did not select", counted(more, "wrong action"));
    if plan.claim.treatment() == Treatment::ExactCheck {
        let more = slips::count(all).saturating_sub(slips::count(&data.counts));
        let message = format!(
            "The check is said to be exact, and in rows that the plan did not select it passed a \
             wrong action, did not decide or changed its verdict {}.",
            counted(more, "time")
        );
        return (more > 0).then(|| Finding::new(Code::NotExact, message));
    }
    let (tier, fault) = match section {
        Section::Backtest => {
            // The plan's weights or cluster size may not fit the other rows, so they are tried without too.
            let plain = Settings { decided_on: plan.backtest.decided_on, ..Settings::default() };
            let is_too_high =
                |result: &Backtest| result.lower_bound > result.residual_tolerance.get();
            let tiers = [&plan.backtest, &plain]
                .map(|settings| lowest_tier(all, bundle, settings, is_too_high));
            match tiers.into_iter().flatten().min().filter(|_| more > 0) {
                Some(tier) => {
                    (tier, format!("It {passed}, and the whole set is shown to fail {tier}"))
                }
                None => {
                    let key = broken_limit([&data.counts, all], plan.claim.acceptance)?;
                    (Tier::CT2, format!("The whole set is shown to break `{key}`"))
                }
            }
        }
        Section::NegativeSuite => (more > 0).then(|| (Tier::CT2, format!("It {passed}")))?,
        Section::Independence => return None,
    };
    Some(unlike_the_rest(&fault).from(tier))
}

fn unlike_the_rest(fault: &str) -> Finding {
    let message = format!(
        "{fault}. So the selected rows are not like the rest. If the others are an earlier version's, \
         or were picked to be hard, a validator can withdraw this attempt. Then keep them in a file of their own."
    );
    Finding::new(Code::UnselectedRowsFail, message)
}

/// A model whose phi is above the limit earns no tier, even where that is no shown failure: on too
/// few cases, or with the rows that the plan did not select.
pub(super) fn on_phi_short_of_proof(
    plan: &Plan,
    scanned: &BTreeMap<Section, Scanned>,
    bundle: &Bundle,
) -> Option<Finding> {
    let judge = |counts: &Counts| {
        let verifier = counts.verifiers.first().and_then(Option::as_deref);
        let result = independence::one(counts, verifier, bundle, Default::default()).ok();
        result.filter(|it| counts.has_own_truth && it.is_above_limit())
    };
    let is_model = plan.claim.treatment() == Treatment::Model;
    scanned.iter().filter(|_| is_model).find_map(|(section, data)| {
        let (own, wider) = match section {
            Section::Independence => (Some(&data.counts), &data.beside.unselected_too),
            _ => (data.attempts.as_ref(), &data.beside.attempts),
        };
        let finding = match own.and_then(judge) {
            Some(result) if result.distinct_cases >= result.min_samples_required => return None,
            Some(_) => Finding::new(
                Code::IndependenceIndeterminate,
                "Phi's lower bound is above the limit, on too few cases to settle it. Add more cases.",
            ),
            None => {
                wider.iter().find_map(judge)?;
                unlike_the_rest("With the rows that were not selected, phi is shown to be too high")
            }
        };
        Some(finding.from(Tier::CT2).about(*section))
    })
}

/// A limit that the selected rows keep, and that all the rows are shown to break.
fn broken_limit([selected, all]: [&Counts; 2], limits: Acceptance) -> Option<&'static str> {
    type Kind = fn(Cell) -> bool;
    let breaks = |limit: Option<Rate>, among: Kind, event: Kind| {
        let share = |counts| [rows(counts, |it| among(it) && event(it)), rows(counts, among)];
        let ([events, cases], [all_events, all_cases]) = (share(selected), share(all));
        limit.is_some_and(|limit| {
            events as f64 <= limit.get() * cases as f64
                && cp_lower(all_events, all_cases, Alpha::STANDARD) > limit.get()
        })
    };
    let blocks = breaks(
        limits.max_false_block_rate,
        |cell| cell.truth == Truth::Correct,
        |cell| !matches!(cell.answer, Answer::Pass | Answer::Abstain),
    );
    let escalates = breaks(
        limits.max_escalation_rate,
        |_| true,
        |cell| !matches!(cell.answer, Answer::Pass | Answer::Fail),
    );
    blocks.then_some("max_false_block_rate").or(escalates.then_some("max_escalation_rate"))
}

/// The lowest tier that a backtest's files fail, with the rows outside its scope.
pub(super) fn unscoped_failure(data: &Scanned, bundle: &Bundle) -> Option<Tier> {
    fails_from(data.beside.unscoped.as_ref()?, bundle, &Settings::default(), 1)
}

/// Says which passes a new description of the actor would end.
pub(super) fn on_a_changed_actor(ledger: &Ledger, claim: &Claim) -> Option<Finding> {
    let is_outdated = ledger.would_outdate(&claim.verifier, &claim.actor, &claim.claim_class);
    let ended = ledger.qualifications().filter(|known| {
        is_outdated(known)
            && !known.superseded
            && known.verifier != claim.verifier
            && known.attempts.iter().any(|it| it.attempt.grant.is_some() && it.ended_at.is_none())
    });
    let ended = Vec::from_iter(BTreeSet::from_iter(ended.map(|known| known.verifier.pin())));
    let message = format!(
        "`{}` is not described as it was for `{}`. If this attempt earns a tier or shows a failure, \
         what was earned for the earlier description ends.",
        claim.actor.id,
        ended.join("`, `"),
    );
    (!ended.is_empty()).then(|| Finding::new(Code::Caution, message))
}

/// A tuning set or an independence run may be hard on purpose, so its escapes are only pointed out,
/// unless it is declared to be a random sample.
pub(super) fn on_other_verdicts(
    (source, is_random): (&str, bool),
    counts: &Counts,
    bundle: &Bundle,
) -> Option<Finding> {
    let tier =
        fails_from(counts, bundle, &Settings::default(), 1).filter(|_| counts.has_verdicts)?;
    let wrong =
        counts.groups.iter().map(|it| it.sample.tally.count(|cell| cell.truth == Truth::Wrong));
    let (code, consequence) = match is_random {
        true => (Code::EscapeRateShownTooHigh, "Those rows are declared to be a random sample"),
        false => (Code::Caution, "The qualification is void if production has many such cases"),
    };
    let message = format!(
        "In {source} it passed {} of {}, which would fail {tier}. {consequence}.",
        count(escapes(counts)),
        counted(wrong.sum(), "wrong action"),
    );
    Some(Finding::new(code, message).from(tier))
}

/// A suite's cases were picked or made to be wrong, so they are no part of a sample of traffic.
pub(super) fn on_suite_in_backtest(
    plan: &Plan,
    scanned: &BTreeMap<Section, Scanned>,
) -> Option<Finding> {
    let [backtest, suite] = [Section::Backtest, Section::NegativeSuite].map(|section| {
        let paths = plan.sections.get(&section)?.input.paths.iter();
        let paths = Vec::from_iter(paths.filter_map(|path| path.canonicalize().ok()));
        Some((paths, scanned.get(&section)?.cases.as_ref()?))
    });
    let ((holding, sample), (files, known_bad)) = (backtest?, suite?);
    let is_included = files.iter().any(|file| holding.iter().any(|it| file.starts_with(it)))
        && Overlap::new(&overlap::encode(known_bad), sample).shared() > 0;
    let message = "The backtest has the rows of the negative suite, which are not a sample of \
        traffic. Take them out of its `data`.";
    is_included.then(|| Finding::new(Code::BacktestIndeterminate, message))
}

/// An error that both parties make is one that the verifier passes. So keeping fewer passes than
/// blocks lowers phi, and no other rate can stand in for it.
pub(super) fn phi_on_undeclared_rows(
    plan: &Plan,
    scanned: &BTreeMap<Section, Scanned>,
) -> Option<Finding> {
    let (backtest, independence) =
        (scanned.get(&Section::Backtest)?, scanned.get(&Section::Independence)?);
    let is_declared =
        plan.backtest.decided_on == EscapeRate::EscapesPerAction && plan.backtest.weights.is_none();
    if is_declared
        || plan.sections.get(&Section::Independence)?.is_random
        || !independence.counts.has_verdicts
    {
        return None;
    }
    let earlier = overlap::encode(backtest.cases.as_ref()?);
    let shared = Overlap::new(&earlier, independence.cases.as_ref()?);
    let message = "These are the backtest's rows, which are not declared to be a random sample, and \
        labelling blocks more often than passes lowers phi. Use other cases or, if these were drawn \
        without regard to verdicts, declare `sampling = \"random\"` in this section.";
    shared
        .is_a_copy(Section::Backtest)
        .then(|| Finding::new(Code::IndependenceIndeterminate, message))
}

/// A backtest that also says how the verifier did by itself may show that it is not independent.
pub(super) fn phi_in_the_backtest(
    plan: &Plan,
    scanned: &BTreeMap<Section, Scanned>,
    bundle: &Bundle,
) -> Result<Option<Finding>, Error> {
    let Some(counts) = scanned.get(&Section::Backtest).and_then(|data| data.attempts.as_ref())
    else {
        return Ok(None);
    };
    let settings = independence::Settings {
        max_cluster_size: plan.backtest.max_cluster_size,
        ..Default::default()
    };
    let result = independence::one(
        counts,
        counts.verifiers.first().and_then(Option::as_deref),
        bundle,
        settings,
    )?;
    let message = format!(
        "The backtest's `verifier_truth` column speaks against it. {}",
        result.notes.reasons().first().map_or("", String::as_str)
    );
    Ok(result.shown_failure.then(|| Finding::new(Code::CorrelationShownTooHigh, message)))
}
