//! A pass rests on its labels. When a later set corrects them, its recorded verdicts are judged again.

use jiff::Timestamp;
use laas_counts::Selection;
use laas_engine::backtest::tolerance;
use laas_evidence::{Digest, SecretKey, Section};
use laas_policy::{Bundle, same_name};
use laas_registry::{Attempt, Ending, Event, Ledger, Publisher};
use laas_stats::{Alpha, cp_lower};

use crate::overlap::{self, Overlap};
use crate::{Error, Workspace};

/// One pass of each qualification that is not revoked, and that `is_wanted`.
pub(crate) fn passes(ledger: &Ledger, is_wanted: impl Fn(&Attempt) -> bool) -> Vec<Attempt> {
    let passes = ledger.qualifications().filter_map(|known| {
        let mut standing = known.attempts.iter().filter(|it| !it.revoked).map(|it| &it.attempt);
        standing.find(|it| it.grant.is_some() && is_wanted(it)).cloned()
    });
    passes.collect()
}

/// The list of a pass's backtest cases, with its verdicts.
pub(crate) fn cases_of(workspace: &Workspace, pass: &Attempt) -> Option<Vec<u8>> {
    workspace.kept_list(pass.sections.get(&Section::Backtest)?.cases?)
}

/// Revokes each pass in `ledger` that `may_be_of` these cases, and that fails by the kept list
/// `labels`. It takes the registry's lock only if there is one.
pub(crate) fn revoke_failing(
    (workspace, ledger): (&Workspace, &Ledger),
    (labels, bundle): (Digest, &Bundle),
    may_be_of: impl Fn(&Attempt) -> bool,
) -> Result<(), Error> {
    let listed = std::cell::LazyCell::new(|| workspace.kept_list(labels));
    let fails = |pass: &Attempt| {
        let grant = pass.grant.as_ref()?;
        // An escalation adds up bounds, so one that is too low cannot stand either.
        let bound = grant.residual_error_bounds.get(&grant.ct_ceiling).copied().unwrap_or(1.0);
        let most = tolerance(bundle, grant.ct_ceiling).ok()?.get().min(bound);
        let cases = overlap::decode(&cases_of(workspace, pass)?);
        let own = Overlap::new(listed.as_ref()?, &cases);
        Some(
            own.passes_called_wrong() > 0
                && own.list_corrects_labels()
                && cp_lower(own.escapes_by_list(), own.shared(), Alpha::STANDARD) > most,
        )
    };
    for pass in passes(ledger, |it| may_be_of(it) && fails(it) == Some(true)) {
        let reason = "A later set has other labels for its backtest's cases, and by those its bound is too low.";
        let (mut publisher, key) = workspace.publisher(None)?;
        revoke((&mut publisher, &key), pass, reason.to_owned())?;
    }
    Ok(())
}

/// Ends a pass for its actor and claim class, unless that has been done since it was found.
pub(crate) fn revoke(
    (publisher, key): (&mut Publisher, &SecretKey),
    pass: Attempt,
    reason: String,
) -> Result<(), Error> {
    if passes(publisher.ledger(), |it| *it == pass).is_empty() {
        return Ok(());
    }
    let note = format!("`{}` is revoked. {reason}", pass.verifier.pin());
    let ending = Ending {
        verifier: pass.verifier.whole.id,
        version: pass.verifier.version,
        actor: Some(pass.actor.id),
        claim_class: Some(pass.claim_class),
        expires_at: None,
    };
    publisher.append(Event::Ended(ending), &[], Some(reason), key, Timestamp::now())?;
    log::warn!("{note}");
    Ok(())
}

/// Whether rows of this selection may be a pass's actor's.
pub(crate) fn may_be_selected(selection: &Selection, pass: &Attempt) -> bool {
    selection.actor.as_ref().is_none_or(|it| same_name(it, pass.actor.id.as_str()))
}
