//! How a running gate signs its trace, and with which key.

use jiff::Timestamp;
use laas_evidence::{Envelope, SecretKey, TrustedKey};
use laas_gate::live::Period;

use crate::archive::AnchorArchive;
use crate::trace::MAX_SPAN;
use crate::{Error, Transaction, log};

/// Finds a gate key that this gate holds, among the keys that may sign now.
pub type FindKey = Box<dyn Fn(&[TrustedKey]) -> Result<SecretKey, String> + Send>;

/// How a gate signs its trace as it runs.
pub struct Anchoring {
    key: SecretKey,
    every: Period,
    anchored_at: Option<Timestamp>,
    /// Why the program that holds the key last failed to sign, until it signs again.
    cannot_sign: Option<String>,
    /// Asked for another key once the registry revokes this one.
    pub successor: Option<FindKey>,
    /// Where anchors are sent, and what the state is checked against.
    pub archive: Option<Box<dyn AnchorArchive>>,
}

impl Anchoring {
    /// `key` has the role `gate`. `every` is the longest that an entry waits for an anchor.
    pub fn new(key: SecretKey, every: Period) -> Self {
        Self { key, every, anchored_at: None, cannot_sign: None, successor: None, archive: None }
    }

    /// Tries a signer that has failed. It is for outside a transaction, where a signer that hangs
    /// holds up no other gate.
    pub(super) fn retry_signer(&mut self) {
        if self.cannot_sign.is_some() {
            let signed = Envelope::seal("text/plain", b"laas checks that it can sign", &self.key);
            self.cannot_sign = signed.err().map(|fault| fault.to_string());
        }
    }

    /// A gate that cannot sign with a current key decides nothing.
    pub(super) fn check_key(&mut self, transaction: &Transaction) -> Result<(), Error> {
        self.replace_revoked_key(transaction)?;
        self.cannot_sign.clone().map_or(Ok(()), |why| Err(Error::Unavailable(why)))
    }

    fn replace_revoked_key(&mut self, transaction: &Transaction) -> Result<(), Error> {
        let Err(revoked) = transaction.check_gate_key(&self.key) else { return Ok(()) };
        let Some(find) = &self.successor else { return Err(revoked) };
        let found = find(&Vec::from_iter(transaction.policy.current_keys().cloned()));
        let key = found.map_err(|why| Error::Unavailable(format!("{revoked}, and {why}")))?;
        transaction.check_gate_key(&key)?;
        log(format_args!("the gate now signs with {}", key.public()));
        (self.key, self.cannot_sign) = (key, None);
        Ok(())
    }

    pub(super) fn anchor(&mut self, transaction: &mut Transaction) -> Result<(), Error> {
        self.check_key(transaction)?;
        transaction.anchor(&self.key).inspect_err(|fault| {
            self.cannot_sign = matches!(fault, Error::Key(_)).then(|| fault.to_string());
        })?;
        self.anchored_at = Some(transaction.now);
        Ok(())
    }

    pub(super) fn anchor_if_due(&mut self, transaction: &mut Transaction) -> Result<(), Error> {
        let recent = |at: Timestamp| (at..self.every.after(at)).contains(&transaction.now);
        let can_wait = transaction.unanchored() < MAX_SPAN && !transaction.failed_over;
        match self.anchored_at.is_some_and(recent) && can_wait {
            true => Ok(()),
            false => self.anchor(transaction),
        }
    }
}
