//! Chooses score thresholds, and remembers which cases that used up.

use jiff::Timestamp;
use laas_counts::canonical::canonical;
use laas_engine::Cited;
use laas_engine::backtest::Settings;
use laas_engine::qualify::{Code, Finding};
use laas_engine::text::count;
use laas_engine::tune::{Aim, Tuning};
use laas_evalset::{CaseId, Cases, Reading};
use laas_evidence::{Digest, Verifier};
use laas_policy::{Bundle, Tier};
use laas_registry::{Event, Ledger};

use crate::analysis::{Input, Results, sliced_columns};
use crate::case_lists::CASES;
use crate::relabelling;
use crate::search::refuting;
use crate::{Error, Workspace, thinning};

pub(crate) fn tune_one(
    cases: &Cases,
    aim: Aim,
    judging: (Tier, &Bundle, &Settings),
) -> Result<Cited<Tuning>, Error> {
    let scored = cases.by_score()?;
    let counts_at = |threshold: f64| {
        let passes =
            |score: f64| if aim.lower_is_better { score <= threshold } else { score >= threshold };
        Ok(scored.counts(passes)?)
    };
    laas_engine::tune::tune(&scored.distinct, aim, counts_at, judging)
}

/// Tunes each verifier of a set, and records the cases so that `qualify` can refuse them.
pub fn tune(
    workspace: &Workspace,
    input: &Input,
    tier: Tier,
    aim: Aim,
    settings: &Settings,
) -> Result<Results<Cited<Tuning>>, Error> {
    crate::outcome_columns::check_outcomes(&input.mapping, &input.selection, false)?;
    workspace.trust()?;
    let snapshot = workspace.snapshot()?;
    let (mut publisher, key) = workspace.publisher(None)?;
    let bundle = workspace.signed_bundle(&publisher)?;
    let dataset = input.open_sample(&bundle, Some(tier), settings)?;
    let query = input.query(Reading::Scores, Some(tier), sliced_columns(&[], settings));
    let all = dataset.cases(&query)?;
    crate::selection::check_against_others(&all, &query)?;
    let files = all.outline().origin.dataset_sha256;
    let (all, mut tuned) = (all.by_verifier()?, Vec::new());
    let respelt = dataset.cases_in_other_spellings(&query)?.into_iter().map(Cases::by_verifier);
    let respelt = respelt.collect::<Result<Vec<_>, _>>()?;
    for (at, cases) in all.iter().enumerate() {
        let listed = || {
            let twins = respelt.iter().filter_map(|twins| twins.get(at));
            let outcomes = cases.outcomes()?;
            let own = Ok(outcomes.iter().map(|case| case.id).collect());
            let id_lists = [own].into_iter().chain(twins.map(Cases::ids));
            let id_lists = id_lists.collect::<Result<Vec<_>, _>>()?;
            let labels = thinning::keep_labels(workspace, (&dataset, cases), &outcomes)?;
            Ok::<_, Error>((cases.marks_with(id_lists.concat())?, id_lists, labels))
        };
        let (result, listed) =
            rayon::join(|| tune_one(cases, aim, (tier, &bundle, settings)), listed);
        let (marks, id_lists, labels) = listed?;
        tuned.push((result?, marks, id_lists, labels));
    }
    let own = Vec::from_iter(tuned.iter().map(|(.., labels)| labels.clone()));
    thinning::check(workspace, publisher.ledger(), input, &own)?;

    for (result, marks, id_lists, labels) in &tuned {
        let rows = (&dataset, &input.selection, &bundle);
        let refuted = refuting::find((workspace, &snapshot), rows, (files, marks), None);
        if result.threshold.is_none() && refuted.is_empty() {
            continue;
        }
        // An event of version 1 names a list of ids alone, which tuning again has to restore.
        let is_recorded = |ids: &&Vec<CaseId>| {
            let digest = std::cell::LazyCell::new(|| Digest::of(ids.as_flattened()));
            let mut events = publisher.ledger().entries().iter().map(|entry| &entry.event);
            events.any(|event| matches!(event, Event::Tuned { cases, .. } if *cases == *digest))
        };
        for ids in id_lists.iter().filter(|ids| *ids != marks).filter(is_recorded) {
            workspace.keep_list(ids.as_flattened())?;
        }
        let cases = workspace.keep_list(marks.as_flattened())?;
        let event = Event::Tuned {
            verifier: result.verifier_id.clone(),
            tuning: result.evidence_id,
            cases,
            labels: Some(labels.clone()),
            refutes: refuted.iter().map(|it| it.certificate).collect(),
        };
        let is_it = |known: &Event| matches!(known, Event::Tuned { tuning, cases: list, .. } if (*tuning, *list) == (result.evidence_id, cases));
        let is_known =
            |known: &Event| if refuted.is_empty() { is_it(known) } else { *known == event };
        if !publisher.ledger().entries().iter().any(|entry| is_known(&entry.event)) {
            publisher.append(event, &[result.document()], None, &key, Timestamp::now())?;
        }
        for card in refuted {
            card.revoke((&mut publisher, &key), result.evidence_id)?;
        }
    }
    drop(publisher);
    let may_be_of = |pass: &_| relabelling::may_be_selected(&input.selection, pass);
    let lists = own.into_iter().map(|labels| labels.list);
    for list in lists.chain(thinning::keep_unselected(workspace, &dataset, input)?) {
        relabelling::revoke_failing((workspace, snapshot.ledger()), (list, &bundle), may_be_of)?;
    }
    Ok(Results::new(tuned.into_iter().map(|(result, ..)| result).collect(), |result| {
        result.verdict
    }))
}

/// What stands against cases that a threshold was, or may have been, chosen on.
pub(crate) fn objections(
    workspace: &Workspace,
    ledger: &Ledger,
    verifier: &Verifier,
    offered: Option<&[CaseId]>,
) -> Vec<Finding> {
    let mut findings = Vec::new();
    for entry in ledger.entries() {
        let Event::Tuned { verifier: tuned, tuning, cases, .. } = &entry.event else { continue };
        let list = workspace.kept_list(*cases);
        let could_be_ours = tuned.as_ref().is_none_or(|id| {
            verifier.components().any(|part| canonical(part.id.as_str()) == canonical(id))
        });
        match list {
            Some(list) if could_be_ours || offered.is_some() => {
                findings.extend(overlap(list.as_chunks().0, offered, &tuning.to_string()))
            }
            None if could_be_ours => {
                let message = format!(
                    "The list of the cases that {tuning} was tuned on is missing from `{CASES}/`, so \
                     they cannot be ruled out. Run the same `laas tune` again to restore it."
                );
                findings.push(Finding::new(Code::TuningCasesUnknown, message));
            }
            _ => {}
        }
    }
    findings
}

/// Both lists are sorted. A count table offers none.
pub(crate) fn overlap(
    tuned: &[CaseId],
    offered: Option<&[CaseId]>,
    source: &str,
) -> Option<Finding> {
    let Some(offered) = offered else {
        let message = format!(
            "A count table holds no ids, so the tuning cases of {source} cannot be ruled out. \
             Qualify on the rows themselves."
        );
        return (!tuned.is_empty()).then(|| Finding::new(Code::TuningCasesUnknown, message));
    };
    let shared = tuned.iter().filter(|id| offered.binary_search(id).is_ok()).count() as u64;
    let message = format!(
        "The set shares {} with the tuning set of {source}, and a threshold flatters the cases it \
         was chosen on. Use other cases, with ids, inputs and clusters of their own.",
        if shared == 1 {
            "1 id, input or cluster".to_owned()
        } else {
            format!("{} ids, inputs or clusters", count(shared))
        },
    );
    (shared > 0).then(|| Finding::new(Code::TunedOnTheseCases, message))
}
