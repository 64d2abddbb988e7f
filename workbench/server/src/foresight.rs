//! Asks a database once for the rows that a whole batch of proposals will look for.
//!
//! It only saves time. A key that is not foreseen is looked up when it is needed.

use crate::proposal::Prepared;
use crate::{Error, Transaction};

impl Transaction<'_> {
    pub(crate) fn foresee<'c>(
        &self,
        mut calls: impl Iterator<Item = &'c Prepared>,
    ) -> Result<(), Error> {
        self.store.read_ahead(|| calls.try_for_each(|call| self.rehearse(call)))
    }

    /// Makes a proposal's lookups, and writes nothing.
    fn rehearse(&self, call: &Prepared) -> Result<(), Error> {
        let mut action = self.action_of(call);
        let known = &mut action.circumstances;
        (known.principal, known.session) = self.party_of(call);
        self.store.pending_task(self.pending_key(&action, &self.party(&action)), self.now)?;
        self.store.refusals(self.refusal_keys(call.identity), self.now)?;
        self.totals(&action, action.circumstances.session.as_deref())?;
        self.was_untrusted(&action, action.circumstances.session.as_deref())?;
        if action.external_effect {
            self.is_unknown(&action)?;
        }
        Ok(())
    }
}
