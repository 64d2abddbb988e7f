//! A second connection to the state, on its own thread, so that checking a token waits for no
//! transaction.

use std::collections::HashMap;
use std::sync::mpsc::{Sender, channel};
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use laas_evidence::Digest;
use tokio::sync::oneshot;

use crate::store::Store;
use crate::{Caller, Credential, Error, lock};

/// A burst of requests with one token shares a lookup. One that overtakes a revocation by so little
/// is no different from one that was already waiting for its transaction.
const SHARE_FOR: Duration = Duration::from_millis(2);

type Job = Box<dyn FnOnce(&Store) + Send>;

pub(super) struct Lookups {
    running: Option<(Sender<Job>, JoinHandle<()>)>,
    recent: Arc<Mutex<Recent>>,
}

/// The tokens that were just found, each with when its lookup began.
#[derive(Default)]
struct Recent(HashMap<Digest, (Credential, Instant)>);

impl Recent {
    fn caller(&self, token: Digest, asked: Instant, now: Timestamp) -> Option<Caller> {
        let (credential, at) = self.0.get(&token)?;
        (now < credential.expires && asked < *at + SHARE_FOR).then(|| credential.caller.clone())
    }
}

impl Lookups {
    pub fn start(store: Store) -> Result<Self, Error> {
        let (jobs, waiting) = channel::<Job>();
        let thread =
            std::thread::Builder::new().spawn(move || waiting.iter().for_each(|job| job(&store)));
        let thread = thread.map_err(|_| Error::Busy("threads"))?;
        Ok(Self { running: Some((jobs, thread)), recent: Arc::default() })
    }

    /// A job whose caller has gone is skipped, so no more of them cost time than there are callers.
    async fn run<T: Send + 'static>(
        &self,
        job: impl FnOnce(&Store) -> Result<T, Error> + Send + 'static,
    ) -> Result<T, Error> {
        let (caller, answer) = oneshot::channel();
        let job = move |store: &Store| {
            if !caller.is_closed() {
                drop(caller.send(job(store)));
            }
        };
        drop(self.running.as_ref().map(|(jobs, _)| jobs.send(Box::new(job))));
        answer.await.map_err(|_| Error::Stopped)?
    }

    /// It is looked up by digest, so the time taken says nothing of any other token.
    pub async fn caller(&self, token: &str, now: Timestamp) -> Result<Caller, Error> {
        let (digest, asked, recent) = (Digest::of(token), Instant::now(), Arc::clone(&self.recent));
        if let Some(caller) = lock(&recent).caller(digest, asked, now) {
            return Ok(caller);
        }
        let look_up = move |store: &Store| {
            if let Some(caller) = lock(&recent).caller(digest, asked, now) {
                return Ok(caller);
            }
            let began = Instant::now();
            let found = store.credential(digest, now)?.ok_or(Error::Unauthenticated)?;
            let (caller, mut recent) = (found.caller.clone(), lock(&recent));
            recent.0.retain(|_, (_, at)| asked < *at + SHARE_FOR);
            recent.0.insert(digest, (found, began));
            Ok(caller)
        };
        // The caller is nobody yet, and is not told where the state is or what ails it.
        self.run(look_up).await.map_err(|fault| match fault {
            Error::Unauthenticated => fault,
            _ => Error::Unavailable("the gate cannot read its state; its log says why".to_owned()),
        })
    }
}

/// A file is whole only once its last connection has closed.
impl Drop for Lookups {
    fn drop(&mut self) {
        if let Some((jobs, thread)) = self.running.take() {
            drop(jobs);
            drop(thread.join());
        }
    }
}
