//! What a qualification's review asks for.

use laas_engine::text::counted;
use laas_registry::{Judged, Standing};
use laas_results::{State, Status};

use super::examiner::Examiner;
use super::granted::Granted;

impl Examiner<'_> {
    /// Adds the open findings, and the signatures that the latest pass lacks.
    pub(super) fn note_review(&self, one: &Granted, status: &mut Status) {
        let Judged { attempt, .. } = one.last;
        let (review, pin) = (self.snapshot.ledger().review_of(one.last), attempt.verifier.pin());
        for finding in review.open() {
            let (name, due) = (
                format!("Finding {} on {}", finding.number, finding.verifier),
                finding.challenge.due.strftime("%F %R UTC"),
            );
            status.notes.push(match finding.suspends(self.at) {
                true => format!("{name} suspends it until a reviewer closes it."),
                false => format!("{name} will suspend it at {due}, unless it is closed."),
            });
            if status.state == State::Unchanged && finding.suspends(self.horizon) {
                status.state = State::FindingDue;
            }
        }
        if review.open().next().is_some() {
            status.commands.push(self.command(&["review", "show", &pin]));
        }
        let last = one.known.only(one.last.sequence).best(&self.criteria, self.at).err();
        if review.lacking() > 0 && last.is_some_and(Standing::turns_on_review) {
            if status.state == State::Unchanged {
                status.state = State::Unsigned;
            }
            let lacking = counted(review.lacking(), "more signature");
            status.notes.push(format!("Its latest pass needs {lacking} before it gates anything."));
            let dossier = format!("{:.12}", attempt.dossier.digest.hex());
            status.commands.push(self.command(&["review", "sign", &dossier]));
        }
    }
}
