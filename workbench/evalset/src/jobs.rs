//! What can be asked of a dataset, each by the cheapest way to the answer.

use arrow_schema::DataType;
use laas_counts::Counts;
use laas_counts::canonical::is_uuid;
use laas_evidence::Digest;

use crate::scan::{self, Detail, Spelling};
use crate::{Cases, Dataset, Query, ScanError, Source, column};

impl Dataset {
    /// The digest that its evidence would carry.
    pub fn digest(&self) -> Result<Digest, ScanError> {
        if let Some(table) = self.count_table()? {
            return Ok(table.digest());
        }
        Ok(self.visit(|| Ok(()), |(), _| Ok(()), || false)?.1)
    }

    /// Checks every row and counts the selected ones.
    pub fn count(&self, query: &Query) -> Result<Counts, ScanError> {
        if let Some(table) = self.count_table()? {
            return Ok(table.count(query)?.0);
        }
        if query.selection.all_of.is_empty()
            && !self.has_column(column::EPOCH)
            && (query.reading == crate::Reading::Pool || !self.shows_inputs())
        {
            // Rows of pooled actors must be matched by id, which shows only once a second actor
            // turns up. The scan then stops at once.
            if let Some(scanned) = scan::run(self, query, Detail::Counts)? {
                return scanned.into_counts();
            }
        }
        self.cases(query)?.counts()
    }

    /// Checks every row and keeps the selected ones, arranged by id.
    pub fn cases(&self, query: &Query) -> Result<Cases<'_>, ScanError> {
        if self.is_count_table() {
            return Err(ScanError::NeedsRows { job: "this job" });
        }
        Cases::read(self, query)
    }

    /// The least value that the selected rows have in a column of numbers, or of times in microseconds.
    pub fn least(&self, query: &Query, column: &str) -> Result<Option<f64>, ScanError> {
        let mut selection = query.selection.clone();
        if !selection.all_of.is_empty() {
            selection = selection.of_only(query.selection.all_of.clone());
        }
        let reading = crate::Reading::Times(column.to_owned());
        Cases::least(self, &Query { reading, selection, ..Query::default() })
    }

    /// The same cases as [`Dataset::cases`], which must be called first, as they would be in a copy
    /// whose ids lost their leading zeros. Nothing, if no id has any.
    pub fn unpadded_outcomes(&self, query: &Query) -> Option<Vec<crate::CaseOutcome>> {
        self.spellings.get().filter(|met| met.has_padded)?;
        self.respelled_as(Spelling::Unpadded).cases(query).ok()?.outcomes().ok()
    }

    /// The same cases as [`Dataset::cases`], which must be called first, under each other hash that
    /// could have been recorded for them: by version 0.1.0, or from a copy whose ids lost their
    /// leading zeros. Usually there is none.
    pub fn cases_in_other_spellings(&self, query: &Query) -> Result<Vec<Cases<'_>>, ScanError> {
        let is_text_or_whole = |source: &dyn Source| {
            source.position(column::ACTION_ID).and_then(|at| source.data_type(at)).is_some_and(
                |kind| kind.is_string() || kind.is_integer() || kind == DataType::BinaryView,
            )
        };
        let met = self.spellings.get().copied().unwrap_or_default();
        let is_respelled = met.has_respelled
            || !self.sources().iter().all(|source| is_text_or_whole(source.as_ref()));
        let are_uuids = scan::ids_of(self, &[0])?.values().any(|id| is_uuid(id.as_bytes()));
        let spellings = [
            (is_respelled, Spelling::AsStored),
            (are_uuids, Spelling::UuidBytes),
            (met.has_padded, Spelling::Unpadded),
        ];
        let spellings =
            spellings.into_iter().filter_map(|(applies, spelling)| applies.then_some(spelling));
        let others = || spellings.map(|spelling| self.respelled_as(spelling)).collect();
        self.respelled.get_or_init(others).iter().map(|other| other.cases(query)).collect()
    }
}
