//! The thread that owns the state. Jobs that wait together share one transaction and one sync.

use std::sync::mpsc::{Receiver, RecvTimeoutError, SyncSender, sync_channel};
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use laas_evidence::SecretKey;
use laas_gate::live::Period;
use tokio::sync::{oneshot, watch};

use super::Vitals;
use super::health::Health;
use crate::trace::MAX_SPAN;
use crate::{Error, GateState, Transaction, lock};

const MAX_BATCH: usize = 256;
const MAX_WAITING: usize = 4096;
const TIDY_EVERY: Duration = Duration::from_secs(1);

/// How a gate signs its trace as it runs.
pub struct Anchoring {
    /// A key with the role `gate`.
    pub key: SecretKey,
    /// The longest that an entry waits for an anchor.
    pub every: Period,
}

/// A job, whatever it gives back.
trait Job: Send {
    /// An error is a fault, which undoes the whole transaction.
    fn run(&mut self, transaction: &mut Transaction) -> Result<(), Error>;

    /// Answers the caller, once the transaction is on the disk or has failed.
    fn finish(self: Box<Self>, fault: Option<&Error>);
}

struct TypedJob<F, T> {
    work: Option<F>,
    outcome: Result<T, Error>,
    caller: oneshot::Sender<Result<T, Error>>,
}

impl<T: Send, F: FnOnce(&mut Transaction) -> Result<T, Error> + Send> Job for TypedJob<F, T> {
    fn run(&mut self, transaction: &mut Transaction) -> Result<(), Error> {
        match self.work.take().map(|work| work(transaction)) {
            Some(Err(fault)) if fault.is_fault() => return Err(fault),
            Some(outcome) => self.outcome = outcome,
            None => {}
        }
        Ok(())
    }

    fn finish(self: Box<Self>, fault: Option<&Error>) {
        let failed = |fault: &Error| Err(Error::Unavailable(fault.to_string()));
        drop(self.caller.send(fault.map_or(self.outcome, failed)));
    }
}

type Running = (SyncSender<Box<dyn Job>>, JoinHandle<Result<(), Error>>);

pub(super) struct Worker(Mutex<Option<Running>>);

impl Worker {
    pub fn start(
        state: GateState,
        anchoring: Option<Anchoring>,
        vitals: Arc<Mutex<Vitals>>,
        ticker: watch::Sender<()>,
    ) -> Result<Self, Error> {
        let (sender, receiver) = sync_channel(MAX_WAITING);
        let thread = std::thread::Builder::new()
            .spawn(move || work(state, anchoring, &receiver, &vitals, &ticker));
        let thread = thread.map_err(|_| Error::Busy("threads"))?;
        Ok(Self(Mutex::new(Some((sender, thread)))))
    }

    /// A job that has been sent is run even if this future is dropped.
    pub async fn run<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Transaction) -> Result<T, Error> + Send + 'static,
    ) -> Result<T, Error> {
        let (caller, answer) = oneshot::channel();
        let job =
            Box::new(TypedJob { work: Some(work), outcome: Err(Error::Busy("jobs")), caller });
        let sent = lock(&self.0).as_ref().ok_or(Error::Stopped)?.0.try_send(job).is_ok();
        if sent {
            answer.await.map_err(|_| Error::Stopped)?
        } else {
            Err(Error::Busy("waiting calls"))
        }
    }

    pub fn stop(&self) -> Result<(), Error> {
        let Some((sender, thread)) = lock(&self.0).take() else { return Ok(()) };
        drop(sender);
        thread.join().unwrap_or(Err(Error::Stopped))
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        drop(self.stop());
    }
}

fn work(
    mut state: GateState,
    anchoring: Option<Anchoring>,
    waiting: &Receiver<Box<dyn Job>>,
    vitals: &Mutex<Vitals>,
    ticker: &watch::Sender<()>,
) -> Result<(), Error> {
    let (mut next_tidy, mut health) = (Instant::now(), Health::default());
    let mut anchored_at = lock(vitals).now;
    loop {
        let first = match waiting.recv_timeout(next_tidy.saturating_duration_since(Instant::now()))
        {
            Err(RecvTimeoutError::Disconnected) => break,
            first => first.ok(),
        };
        let mut jobs: Vec<_> =
            first.into_iter().chain(waiting.try_iter()).take(MAX_BATCH).collect();
        if Instant::now() >= next_tidy {
            ticker.send_replace(());
        }
        let outcome = state.transact(|transaction| {
            anchoring.iter().try_for_each(|own| transaction.check_gate_key(&own.key))?;
            if Instant::now() >= next_tidy {
                let backlog = transaction.tidy()?;
                next_tidy = Instant::now() + if backlog { TIDY_EVERY / 20 } else { TIDY_EVERY };
            }
            jobs.iter_mut().try_for_each(|job| job.run(transaction))?;
            if let Some(Anchoring { key, every }) = &anchoring
                && (!(anchored_at..every.after(anchored_at)).contains(&transaction.now)
                    || transaction.unanchored() >= MAX_SPAN)
            {
                transaction.anchor(key)?;
                anchored_at = transaction.now;
            }
            Ok(Vitals::of(transaction))
        });
        health.note(&mut lock(vitals), outcome.as_ref().cloned());
        // A command says what is wrong by its own error.
        if anchoring.is_some() {
            let trouble = lock(vitals).trouble.clone();
            health.tell(trouble);
        }
        jobs.into_iter().for_each(|job| job.finish(outcome.as_ref().err()));
        if outcome.is_err() {
            next_tidy = next_tidy.max(Instant::now() + TIDY_EVERY / 4);
        }
    }
    let Some(Anchoring { key, .. }) = &anchoring else { return Ok(()) };
    state.transact(|transaction| {
        // So that a clock that is put back while the gate is stopped can be noticed.
        transaction.store.set_time(transaction.now)?;
        transaction.anchor(key)
    })
}
