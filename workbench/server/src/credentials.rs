//! Bearer tokens. Only their digests are kept.

use laas_evidence::{Digest, Name};
use laas_gate::live::Period;

use crate::tokenizer::random;
use crate::trace::Event;
use crate::{Caller, CallerRole, Credential, Error, Transaction};

impl Transaction<'_> {
    /// Issues a token. It cannot be shown again.
    pub fn issue_token(&mut self, caller: Caller, valid_for: Period) -> Result<String, Error> {
        if caller.role == CallerRole::Actor
            && !self.policy.rules().actors.contains_key(&caller.name)
        {
            return Err(Error::NotFound(
                "actor in the signed rules; name an actor's token by its id",
            ));
        }
        let token = format!("laas_{}", hex::encode(random::<32>()?));
        let credential = Credential { caller, expires: valid_for.after(self.now) };
        self.store.add_credential(Digest::of(&token), &credential)?;
        self.append(None, Event::TokenIssued { credential })?;
        Ok(token)
    }

    /// Ends every token in a name, at once.
    pub fn revoke_tokens(&mut self, name: Name) -> Result<usize, Error> {
        let revoked = self.store.remove_credentials(Some(&name))?;
        if revoked == 0 {
            return Err(Error::NotFound("token"));
        }
        self.weighty = true;
        self.append(None, Event::TokensRevoked { name }).map(|_| revoked)
    }

    /// The tokens that work now.
    pub fn tokens(&self) -> Result<Vec<Credential>, Error> {
        self.store.credentials(self.now)
    }
}
