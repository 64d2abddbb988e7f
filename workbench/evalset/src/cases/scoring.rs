//! Gives a scorecard's verdict on its members' rows.

use laas_counts::{Answer, Cell, Counts, MAX_MEMBERS, Scorecard};

use super::{CaseRow, Cases};
use crate::{ScanError, normalize_name};

/// The verdict on a case, from the least risk that it could have and whether nothing is missing.
///
/// The call that failed here may succeed in production, and the stratum be known, so where it could have led to a commit the
/// case has no verdict, and counts as a possible escape.
fn answer(card: &Scorecard, risk: f64, is_complete: bool) -> Answer {
    match card.answer(risk) {
        Answer::Pass if !is_complete => Answer::Missing,
        answer => answer,
    }
}

fn with_answer(row: &CaseRow, answer: Answer) -> CaseRow {
    row.retagged(row.tag().with_cell(Cell { answer, ..row.tag().cell() }))
}

impl Cases<'_> {
    /// Gives a joined row the card's verdict on its members' rows, and the least risk that it
    /// could have.
    pub(super) fn scorer(
        &self,
        card: &Scorecard,
    ) -> impl Fn(&CaseRow, &[CaseRow]) -> (CaseRow, f64) {
        let column = card.strata.as_ref().map(|strata| normalize_name(&strata.column));
        let slice = self.sliced_columns.iter().position(|name| Some(name) == column.as_ref());
        let of_groups = self.groups.iter().map(|group| {
            let member = card.members.iter().position(|it| Some(&it.id) == group.verifier.as_ref());
            let stratum = slice.and_then(|at| group.slices.get(at)?.as_deref());
            let known = card.start(stratum).map(|start| (start, true));
            (member, known.unwrap_or((card.lowest_start(), false)))
        });
        let of_groups: Vec<_> = of_groups.collect();
        move |joined, rows| {
            let (mut points, mut start) = ([None; MAX_MEMBERS], None);
            for row in rows {
                let (member, own_start) = *row.tag().of(&of_groups);
                if let Some((slot, member)) =
                    member.and_then(|at| points.get_mut(at).zip(card.members.get(at)))
                {
                    (*slot, start) = (member.points(self.output(row)), Some(own_start));
                }
            }
            let known = |at| points.get(at).copied().flatten();
            let [risk, _] = start.map_or([f64::NAN; 2], |(start, _)| card.risk(start, known));
            let is_complete = start.is_some_and(|(_, is_known)| is_known)
                && (0..card.members.len()).all(|at| known(at).is_some());
            (with_answer(joined, answer(card, risk, is_complete)), risk)
        }
    }

    /// The counts under other cuts, for cases that were read with the same card committing all.
    pub fn counts_by_cuts(&self, card: &Scorecard) -> Result<Counts, ScanError> {
        let mut counts = self.count_with(|row| {
            let is_complete = row.tag().cell().answer != Answer::Missing;
            with_answer(row, answer(card, self.number(row), is_complete)).tag()
        })?;
        counts.origin.selection.scorecard = Some(Box::new(card.clone()));
        Ok(counts)
    }
}
