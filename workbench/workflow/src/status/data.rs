//! Whether a plan's files are still those that were judged.

use laas_registry::Judged;

use crate::qualify::Plan;

/// The sections whose files none of these attempts has read. Files that are not here, as in a fresh
/// clone, show no change.
pub(super) fn changed_data(plan: &Plan, attempts: &[&Judged]) -> Vec<String> {
    let attempts = || attempts.iter().map(|judged| &judged.attempt);
    let is_new = |recorded: Vec<_>, now| !recorded.is_empty() && !recorded.contains(&now);
    let named = plan.sections.iter().filter(|(_, planned)| {
        !planned.input.paths.is_empty() && planned.input.paths.iter().all(|path| path.exists())
    });
    let results = named.filter(|(section, planned)| {
        let recorded = attempts().filter_map(|attempt| attempt.sections.get(section)?.files);
        is_new(
            recorded.map(Some).collect(),
            planned.input.open().ok().and_then(|it| it.digest().ok()),
        )
    });
    let cases = plan.case_files().into_iter().filter(|(name, now)| {
        let recorded = attempts().filter_map(|attempt| attempt.settings.get(name).copied());
        is_new(recorded.map(Some).collect(), Some(*now))
    });
    let results = results.map(|(section, _)| format!("the data of [{section}]"));
    results.chain(cases.map(|(name, _)| name)).collect()
}
