//! A session or an input that was untrusted stays so, whatever a proxy says later.

use laas_gate::live::Action;

use crate::tokenizer::Key;
use crate::{Error, Transaction};

impl Transaction<'_> {
    /// `session` is its token.
    fn session_key(&self, action: &Action, session: Option<&str>) -> Option<Key> {
        let actor = action.actor.as_str().as_bytes();
        session.map(|own| self.tokenizer.key(&[b"untrusted", actor, own.as_bytes()]))
    }

    fn distrust_keys(&self, action: &Action, session: Option<&str>) -> impl Iterator<Item = Key> {
        let input = action.circumstances.input;
        let input = input.map(|digest| self.tokenizer.key(&[b"untrusted", &digest.bytes()]));
        self.session_key(action, session).into_iter().chain(input)
    }

    pub(crate) fn was_untrusted(
        &self,
        action: &Action,
        session: Option<&str>,
    ) -> Result<bool, Error> {
        let mut keys = self.distrust_keys(action, session);
        keys.try_fold(false, |found, key| Ok(found || self.store.is_untrusted(key)?))
    }

    /// Stores that an action's input is said to be untrusted or else recalls that it was.
    pub(crate) fn settle_trust(
        &self,
        action: &mut Action,
        session: Option<&str>,
    ) -> Result<(), Error> {
        match action.circumstances.input_trusted {
            Some(false) => {
                let mut keys = self.distrust_keys(action, session);
                keys.try_for_each(|key| self.store.set_untrusted(key, self.now))?
            }
            _ if self.was_untrusted(action, session)? => {
                action.circumstances.input_trusted = Some(false)
            }
            _ => {}
        }
        Ok(())
    }

    /// For an action whose tool is about to show its actor an untrusted result.
    pub(crate) fn distrust_session(
        &self,
        action: &Action,
        session: Option<&str>,
    ) -> Result<(), Error> {
        self.session_key(action, session)
            .map_or(Ok(()), |key| self.store.set_untrusted(key, self.now))
    }
}
