//! Eval harnesses' logs as tables with one row for each case, actor and epoch.
//!
//! No harness says which score is the truth and which the verifier, so each becomes a column for
//! the mapping to name. Harnesses store a grader's failure as a rejection, and some overwrite its
//! result. So a cell is filled only where the log shows that the result is the grader's own: an
//! empty verdict is `error`, and an empty truth is unlabelled.

mod deepeval;
mod inspect;
mod lm_eval;
mod openai_evals;
mod parts;
mod promptfoo;

use memchr::memmem;
use parts::Fields;

use crate::Fault;
use crate::read::archive::Archive;
use crate::read::json::without_non_finite;
use crate::read::rows::Grid;

/// One layout of one harness's log.
struct Layout {
    /// Every such log holds one of these, so that other files are not parsed to find out.
    markers: &'static [&'static str],
    /// Whether the file's first JSON value is that of such a log.
    recognises: fn(&Fields) -> bool,
    /// Takes the text, and the name of the column that holds the ground truth.
    read: fn(&str, &str) -> Result<Grid, Fault>,
}

static LAYOUTS: [Layout; 6] = [
    Layout { markers: &["\"eval\""], recognises: inspect::is_header, read: inspect::read },
    Layout {
        markers: &["\"successes\""],
        recognises: promptfoo::is_run,
        read: |text, _| promptfoo::read_json(text),
    },
    Layout {
        markers: &["\"promptIdx\""],
        recognises: promptfoo::is_row,
        read: |text, _| promptfoo::read_lines(text),
    },
    Layout {
        markers: &["\"testCases\""],
        recognises: deepeval::is_run,
        read: |text, _| deepeval::read(text),
    },
    Layout {
        markers: &["\"filtered_resps\""],
        recognises: lm_eval::is_sample,
        read: |text, _| lm_eval::read(text),
    },
    Layout {
        markers: &["\"completion_fns\"", "\"event_id\""],
        recognises: openai_evals::is_entry,
        read: |text, _| openai_evals::read(text),
    },
];

/// Reads text as a harness's log, if it is one. `truth` names the column of the ground truth.
pub(crate) fn read_text(text: &str, truth: &str) -> Option<Result<Grid, Fault>> {
    layout_of(text).map(|layout| (layout.read)(&without_non_finite(text), truth))
}

/// Whether text starts as a harness's log does.
pub(crate) fn is_log(text: &str) -> bool {
    layout_of(text).is_some()
}

fn layout_of(text: &str) -> Option<&'static Layout> {
    let mut markers = LAYOUTS.iter().flat_map(|layout| layout.markers);
    let is_held = |marker: &&str| memmem::find(text.as_bytes(), marker.as_bytes()).is_some();
    if !text.trim_start().starts_with('{') || !markers.any(is_held) {
        return None;
    }
    let text = without_non_finite(text);
    let first: Fields = serde_json::Deserializer::from_str(&text).into_iter().next()?.ok()?;
    LAYOUTS.iter().find(|layout| (layout.recognises)(&first))
}

/// Reads a zip archive as a harness's log, if it is one.
pub(crate) fn read_archive(archive: &Archive, truth: &str) -> Option<Result<Grid, Fault>> {
    inspect::is_archive(archive).then(|| inspect::read_eval(archive, truth))
}
