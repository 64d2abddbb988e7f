//! Watches production by audits of samples of it.

use std::collections::{BTreeMap, HashSet};

use laas_counts::Truth;
use laas_counts::canonical::{canonical, folded};
use laas_engine::audit::{Design, Drawn, Item, Reason};
use laas_engine::backtest::tolerance;
use laas_engine::monitor::{self, Watched};
use laas_evalset::{ANY_VALUE, Names, column};
use laas_policy::Tier;
use laas_registry::{Attempt, AuditResult, Claimed, Event};
use laas_results::{Monitored, Results};
use semver::Version;

use super::folder::Folder;
use super::pool::Row;
use super::tries::Subject;
use crate::monitoring::Watch;
use crate::{Error, Workspace};

/// Watches an audit and every later one of the same verifier and actor, so that a bad one
/// cannot be left out.
pub fn watch(workspace: &Workspace, first: &str, watch: &Watch) -> Result<Monitored, Error> {
    let first = Folder::open(workspace, first)?.state.design;
    let states = workspace.audit_states()?;
    check_none_is_missing(workspace, &first, states.iter().map(|state| &state.design))?;
    let states = states.into_iter().skip_while(|state| state.design != first);
    let later = states.map(|state| state.design).filter(|design| {
        let [ours, theirs] = [&first, design].map(|it| it.actor_id.as_deref().map(folded));
        Subject::of(&first).is(&design.verifier_id)
            && ours.zip(theirs).is_none_or(|(ours, theirs)| ours == theirs)
    });
    let mut series = BTreeMap::<_, (Vec<_>, HashSet<_>)>::new();
    for design in later {
        let folder = Folder::open(workspace, &design.name)?;
        folder.check_is_current(workspace)?;
        let (drawn, Folder { audit, state, .. }) = (folder.drawn_rows()?, folder);
        // A sheet is left out while it waits, which must not hide an escape that is known.
        let is_suspect = |item: &Item| {
            matches!(item.reason, Reason::Passed { .. })
                && audit.truth(item) != Truth::Correct
                && item.labels.values().any(|it| *it == Truth::Wrong)
        };
        let mut open = audit.items().iter().filter(|item| Some(item.sheet) == audit.open_sheet());
        let waits = watch.waiting_after.is_some_and(|time| state.handed_out_at > time)
            && !open.any(is_suspect);
        let mut rows = design.origin.selection.filters;
        rows.remove(column::VERIFIER_VERSION);
        let tier = watch.tier.unwrap_or(design.ct);
        if design.has_tiers && tier != design.ct {
            continue;
        }
        let parties = [
            Some(design.verifier_id),
            design.verifier_version,
            design.actor_id,
            design.claim_class,
        ];
        // A column such as `judge_model`, or another threshold, makes another version too.
        let mut marks = state.marks;
        marks.retain(|name, _| Names::of(name).is_some_and(|it| !it.is_loose()));
        let parties = (parties, marks, design.origin.mapping);
        let (audits, seen) = series.entry((parties, tier, rows)).or_default();
        let seen_before = audit.walked().map(|rows| {
            let walked = drawn.iter().zip(audit.drawn()).skip(rows.start).take(rows.len());
            let is_seen = |(row, drawn): &(&Row, &Drawn)| {
                let has_new_id = seen.insert((false, canonical(&row.id).into_owned()));
                let has_new_input = row.input.clone().is_none_or(|it| seen.insert((true, it)));
                // The audit has counted its own copies.
                !(drawn.is_copy || has_new_id && has_new_input)
            };
            walked.filter(is_seen).count() as u64
        });
        let seen_before = seen_before.collect();
        audits.push(Watched { audit, waits, seen_before });
    }
    if series.is_empty() {
        return Err(Error::request(
            "those audits are of another tier's actions",
            "leave `--ct` out",
        ));
    }
    let is_uncorrected = |(audits, _): &(Vec<Watched>, _)| {
        audits.iter().any(|it| it.audit.design().seeded_faults == 0)
    };
    if series.values().any(is_uncorrected)
        && let Some(tested) = workspace.audit_with_missed_faults(&first.verifier_id)?
    {
        let fault = format!(
            "the labellers of the audit `{tested}` missed seeded faults, and not all of these allow for that"
        );
        return Err(Error::request(
            fault,
            format!("begin with `--audit {tested}`, or with another that has them"),
        ));
    }
    let watched = series.values().flat_map(|(audits, _)| audits).map(|it| it.audit.design());
    check_no_failure_is_left_out(workspace, &Vec::from_iter(watched), watch.tier)?;
    let bundle = workspace.bundle()?;
    let judge = |((_, tier, _), (audits, _)): ((_, Tier, _), (Vec<_>, _))| {
        Ok(monitor::monitor_audits(&audits, tier, tolerance(&bundle, tier)?, watch.settings)?)
    };
    let results = series.into_iter().map(judge).collect::<Result<_, Error>>()?;
    Ok(Monitored { judged: Results::new(results, |result| result.verdict), not_judged: Vec::new() })
}

/// Git ignores an audit's folder, so the registry may know of a later audit that is not here.
fn check_none_is_missing<'a>(
    workspace: &Workspace,
    first: &Design,
    here: impl Iterator<Item = &'a Design>,
) -> Result<(), Error> {
    if !workspace.registry().exists() {
        return Ok(());
    }
    let here: HashSet<_> = here.map(|design| design.document().id().digest).collect();
    let (own, snapshot) = (first.document().id().digest, workspace.snapshot()?);
    let mut later =
        Subject::of(first).audits(snapshot.ledger()).into_iter().skip_while(|(_, it)| *it != own);
    later.find(|(_, design)| !here.contains(design)).map_or(Ok(()), |(event, _)| {
        let fault = format!("the audit that event {event} started has no folder here");
        Err(Error::request(fault, "put it back in `audits/`, since it may be a bad one"))
    })
}

/// An earlier audit, one of another tier or one under another name may have shown a failure.
fn check_no_failure_is_left_out(
    workspace: &Workspace,
    watched: &[&Design],
    tier: Option<Tier>,
) -> Result<(), Error> {
    let is_ours = |id: &str| watched.iter().any(|it| Subject::of(it).is(id));
    let mut standing = BTreeMap::new();
    for event in workspace.events_with_audits()? {
        match event {
            Event::AuditResult(it) => _ = standing.insert(it.design, it),
            // `qualify` has weighed what came before.
            Event::Attempted(it)
                if it.grant.is_some() && is_ours(it.verifier.whole.id.as_str()) =>
            {
                standing.clear()
            }
            _ => {}
        }
    }
    let mut barring = Vec::new();
    if workspace.registry().exists() {
        let snapshot = workspace.snapshot()?;
        let known = snapshot.ledger().qualifications();
        let ours = known.filter(|it| is_ours(it.verifier.whole.id.as_str()));
        // A plan shows which other names it has had.
        if let Some(last) = ours.flat_map(|it| &it.attempts).max_by_key(|it| it.sequence) {
            let Attempt { verifier, actor, claim_class, scope, .. } = &last.attempt;
            let claim = Claimed { verifier, actor: &actor.id, claim_class, scope, is_exact: false };
            barring.extend(snapshot.ledger().audit_bars(claim).iter().map(|it| it.result.design));
        }
    }
    let is_about = |AuditResult { subject, shows, .. }: &AuditResult, design: &Design| {
        let may_be = |its: Option<&str>, own: Option<&str>| {
            its.zip(own).is_none_or(|(its, own)| folded(its) == folded(own))
        };
        let version = design.verifier_version.as_ref().and_then(|it| it.parse().ok());
        let own = |name| design.origin.selection.filters.get(name).filter(|it| *it != ANY_VALUE);
        shows.failed_from_ct <= Some(tier.unwrap_or(design.ct))
            && Subject::of(design).is(&subject.verifier)
            && subject
                .version
                .as_ref()
                .is_none_or(|its| version.as_ref().is_none_or(|it: &Version| it == its))
            && may_be(subject.actor.as_deref(), design.actor_id.as_deref())
            && may_be(subject.claim_class.as_deref(), design.claim_class.as_deref())
            && subject
                .attributes
                .iter()
                .all(|(name, its)| may_be(Some(its), own(name).map(|it| &**it)))
    };
    let is_left_out = |it: &&AuditResult| {
        it.shows.failed_from_ct.is_some()
            && watched.iter().all(|design| design.document().id() != it.design)
            && (barring.contains(&it.design) || watched.iter().any(|design| is_about(it, design)))
    };
    standing.values().map(|it| &**it).find(is_left_out).map_or(
        Ok(()),
        |AuditResult { name, .. }| {
            let fault =
                format!("the audit `{name}` shows that this verifier fails, and would be left out");
            Err(Error::request(fault, format!("`laas audit show {name}` has the rest")))
        },
    )
}
