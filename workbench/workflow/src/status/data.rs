//! Whether a plan's files are still those that were judged.

use std::path::PathBuf;

use laas_engine::qualify::Dossier;
use laas_registry::Judged;

use crate::qualify::Plan;

/// The sections whose files none of these attempts has read. Where all of a section's files are away,
/// as in a fresh clone, only their names can be compared.
pub(super) fn changed_data(
    plan: &Plan,
    attempts: &[&Judged],
    dossier: Option<&Dossier>,
) -> Vec<String> {
    let attempts = || attempts.iter().map(|judged| &judged.attempt);
    let is_new = |recorded: Vec<_>, now| !recorded.is_empty() && !recorded.contains(&now);
    let results = plan.sections.iter().filter(|(section, planned)| {
        let is_here = |path: &PathBuf| path.exists();
        if planned.input.paths.iter().any(is_here) {
            let recorded = attempts().filter_map(|attempt| attempt.sections.get(section)?.files);
            let now = planned.input.open().ok().and_then(|it| it.digest().ok());
            return is_new(recorded.map(Some).collect(), now);
        }
        let then = dossier.and_then(|it| it.provenance.get(section)).map(|it| &it.files);
        then.is_some_and(|then| !then.is_empty() && *then != planned.provenance.files)
    });
    let cases = plan.case_files().into_iter().filter(|(name, now)| {
        // Version 1 recorded no settings. Since then, files that an attempt lacks were not there.
        let recorded = attempts().filter(|attempt| !attempt.settings.is_empty());
        is_new(recorded.map(|attempt| attempt.settings.get(name).copied()).collect(), Some(*now))
    });
    let results = results.map(|(section, _)| format!("the data of [{section}]"));
    results.chain(cases.map(|(name, _)| name)).collect()
}
