//! A report's case lists as CSV.

use crate::document::{Case, Report};
use crate::prose::printable;

/// The first line of the CSV, by which such a file is known.
pub const CSV_HEADER: [&str; 8] =
    ["kind", "action_id", "verifier_id", "actor_id", "epoch", "ct", "listed", "total"];

impl Report {
    /// One row for each listed case. `listed` and `total` say whether its list is whole.
    #[expect(clippy::expect_used, reason = "records of one length are written to memory")]
    pub fn cases_csv(&self) -> String {
        let rows = self.cases.iter().flat_map(|list| {
            // With no row at all, cases whose ids are unknown would look like no cases.
            let unknown = list.cases.is_empty().then(Case::default);
            list.cases.iter().cloned().chain(unknown).map(move |case| {
                let text = |value: &Option<String>| inert(value.as_deref().unwrap_or_default());
                [
                    list.kind.to_lowercase().replace([' ', '-'], "_"),
                    inert(&case.id),
                    text(&list.verifier),
                    text(&case.actor),
                    text(&case.epoch),
                    list.tier.number().to_string(),
                    list.cases.len().to_string(),
                    list.total.to_string(),
                ]
            })
        });
        // Some sheets split at semicolons, which must not start a cell in the middle of an id.
        let mut writer = csv::WriterBuilder::new()
            .quote_style(csv::QuoteStyle::NonNumeric)
            .from_writer(Vec::new());
        let mut rows = [CSV_HEADER.map(str::to_owned)].into_iter().chain(rows);
        rows.try_for_each(|row| writer.write_record(row)).expect("CSV is written to memory");
        String::from_utf8_lossy(&writer.into_inner().expect("CSV is written to memory")).into()
    }
}

fn inert(text: &str) -> String {
    laas_results::inert(&printable(text))
}
