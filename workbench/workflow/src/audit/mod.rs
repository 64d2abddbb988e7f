//! An audit's jobs: start it, take labels back, and hand out the next sheet.

mod columns;
pub(crate) mod failures;
mod faults;
mod folder;
mod matching;
mod others;
mod pool;
mod resaved;
mod returned;
mod sheets;
mod standing;
mod start;
mod tries;
mod watching;

use std::path::{Path, PathBuf};

pub use columns::Overrides;
pub(crate) use folder::Folder;
use folder::State;
use laas_engine::audit::{Audit, Design, Ending, Step, Terms};
use laas_engine::qualify::Level;
use laas_evalset::Dataset;
use laas_results::Audited;
pub use matching::Addition;
use matching::Taken;
pub use start::{Request, start};
pub(crate) use tries::Subject;
pub use watching::watch;

use crate::{Error, Mapping, Workspace};

/// Adds all of some labels or none of them, and hands out the next sheet if they complete one.
pub fn add(workspace: &Workspace, name: &str, addition: &Addition) -> Result<Audited, Error> {
    let mut folder = Folder::open(workspace, name)?;
    let Taken { labels, is_of_open_sheet, has_escapes } =
        folder.new_labels(addition, &others::all_here(workspace, &folder.state.design)?)?;
    // The same sheet twice must not give up on the next one, which the first time handed out.
    let closes = addition.closes && (is_of_open_sheet || addition.sheets.is_empty());
    if !labels.is_empty() || closes {
        folder.take(
            Step { labels, closes, terms: None },
            addition.reason.clone(),
            &workspace.bundle()?,
        )?;
    }
    let audited = folder.hand_out(workspace);
    // One command holds one audit at a time.
    let state = folder.into_state();
    if has_escapes {
        others::dispute(workspace, &state)?;
    }
    audited
}

/// Raises the budget or tightens the level. The bound holds whenever it is read, so this is no retry.
pub fn extend(workspace: &Workspace, name: &str, more: Terms) -> Result<Audited, Error> {
    let mut folder = Folder::open(workspace, name)?;
    let Terms { budget, level } = folder.audit.terms();
    let level = Level {
        attempt: level.attempt.max(more.level.attempt),
        candidates: level.candidates.max(more.level.candidates),
    };
    let terms = Some(Terms { budget: more.budget.or(budget), level });
    if folder.audit.ending() == Some(Ending::ShownFailure) {
        return Err(Error::request(
            "the audit has shown a failure",
            "more labels will not undo that",
        ));
    }
    folder.take(Step { terms, ..Step::default() }, None, &workspace.bundle()?)?;
    folder.hand_out(workspace)
}

/// Where an audit stands.
pub fn show(workspace: &Workspace, name: &str) -> Result<Audited, Error> {
    Folder::open(workspace, name)?.hand_out(workspace)
}

/// Where an audit's pool was when it started.
pub(crate) fn pool_of(workspace: &Path, name: &str) -> Option<Vec<PathBuf>> {
    let state = State::read(&workspace.join(folder::AUDITS).join(name)).ok()?;
    Some(state.pool.iter().map(|path| workspace.join(path)).collect())
}

/// An audit made again from its pool.
pub(crate) fn replay(dataset: &Dataset, design: Design, steps: &[Step]) -> Result<Audit, Error> {
    let mapping = design.origin.mapping.as_deref().unwrap_or_default();
    let lower_is_better = Mapping::recorded_as(mapping, ".".as_ref())?.lower_is_better;
    let design = Design { pool: start::recount(dataset, &design)?, ..design };
    let drawn = pool::draw((dataset, lower_is_better), &design, &[], |_| Ok(()))?;
    Ok(Audit::replay(design, drawn.into_iter().map(|(drawn, ())| drawn).collect(), steps)?)
}
