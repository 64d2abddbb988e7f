//! Checks tokens, on a connection of its own, so that a check waits for no transaction.

use std::time::{Duration, Instant};

use jiff::Timestamp;
use laas_evidence::Digest;

use crate::store::Store;
use crate::{Caller, Credential, Error};

/// A burst of requests with one token shares a lookup. One that overtakes a revocation by so little
/// is no different from one that was already waiting for its transaction.
const SHARE_FOR: Duration = Duration::from_millis(2);

pub(super) struct Tokens {
    store: Store,
    last: Option<(Digest, Credential, Instant)>,
}

impl Tokens {
    pub fn new(store: Store) -> Self {
        Self { store, last: None }
    }

    /// It is looked up by digest, so the time taken says nothing of any other token.
    pub fn caller(&mut self, token: &str, now: Timestamp) -> Result<Caller, Error> {
        let (digest, asked) = (Digest::of(token), Instant::now());
        let recent = self.last.as_ref().is_some_and(|(last, credential, at)| {
            *last == digest && now < credential.expires && asked < *at + SHARE_FOR
        });
        if !recent {
            self.last = self.store.credential(digest, now)?.map(|found| (digest, found, asked));
        }
        self.last.as_ref().map(|(_, found, _)| found.caller.clone()).ok_or(Error::Unauthenticated)
    }
}
