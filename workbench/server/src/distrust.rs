//! A session or an input that was untrusted stays so, whatever a proxy says later.

use laas_evidence::{Digest, Name};
use laas_gate::live::{Action, Period};

use crate::tokenizer::Key;
use crate::{Error, Transaction};

const SESSIONS_IN_DOUBT: Period = Period::days(1);

impl Transaction<'_> {
    /// `session` is its token.
    fn distrust_keys(
        &self,
        actor: &Name,
        session: Option<&str>,
        input: Option<Digest>,
    ) -> impl Iterator<Item = Key> {
        let actor = actor.as_str().as_bytes();
        let session = session.map(|own| self.tokenizer.key(&[b"untrusted", actor, own.as_bytes()]));
        session.into_iter().chain(input.map(|it| self.tokenizer.key(&[b"untrusted", &it.bytes()])))
    }

    pub(crate) fn distrust(
        &self,
        actor: &Name,
        session: Option<&str>,
        input: Option<Digest>,
    ) -> Result<(), Error> {
        self.distrust_keys(actor, session, input)
            .try_for_each(|key| self.store.set_untrusted(key, self.now))
    }

    /// For a commit that says so. It need not repeat the session or the input of its receipt.
    pub(crate) fn distrust_proposal(&self, receipt: &str) -> Result<(), Error> {
        let action = match self.payload(receipt) {
            Err(Error::NotFound(_)) => return Ok(()),
            found => found?.1.action,
        };
        let known = &action.circumstances;
        self.distrust(&action.actor, known.session.as_deref(), known.stated_input)
    }

    pub(crate) fn was_untrusted(
        &self,
        action: &Action,
        session: Option<&str>,
    ) -> Result<bool, Error> {
        let mut keys =
            self.distrust_keys(&action.actor, session, action.circumstances.stated_input);
        keys.try_fold(false, |found, key| Ok(found || self.store.is_untrusted(key)?))
    }

    /// Stores that an action's input is said to be untrusted or else recalls that it was.
    pub(crate) fn settle_trust(
        &self,
        action: &mut Action,
        session: Option<&str>,
    ) -> Result<(), Error> {
        if action.circumstances.input_trusted == Some(false) {
            return self.distrust(&action.actor, session, action.circumstances.stated_input);
        }
        // Any session may have been untrusted in entries that are lost, and none can show that it is new.
        if self.forgot_at.is_some_and(|at| self.now < SESSIONS_IN_DOUBT.after(at)) {
            self.distrust(&action.actor, session, None)?;
        }
        if self.was_untrusted(action, session)? {
            action.circumstances.input_trusted = Some(false);
        }
        Ok(())
    }
}
