//! The thread that owns the state. Jobs that wait together share one transaction and one sync.

use std::sync::mpsc::{Receiver, RecvTimeoutError, SyncSender, sync_channel};
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use tokio::sync::{oneshot, watch};

use super::archive::Archiver;
use super::decision_log::DecisionLog;
use super::health::Health;
use super::{Anchoring, Metrics, Vitals};
use crate::proposal::{Prepared, Proposed};
use crate::{Error, GateState, Transaction, lock};

const MAX_BATCH: usize = 256;
const MAX_WAITING: usize = 4096;
const TIDY_EVERY: Duration = Duration::from_secs(1);

/// Runs one of the service's futures on this thread.
pub fn wait<T>(call: impl Future<Output = Result<T, Error>>) -> Result<T, Error> {
    pollster::block_on(call)
}

/// Where the worker says what it has done.
pub(super) struct Outlets {
    pub vitals: Mutex<Vitals>,
    pub metrics: Arc<Metrics>,
    pub decisions: DecisionLog,
}

/// A job, whatever it gives back.
trait Job: Send {
    /// The call that it will decide on, if it is a proposal.
    fn call(&self) -> Option<&Prepared>;

    /// An error is a fault, which undoes the whole transaction.
    fn run(&mut self, transaction: &mut Transaction) -> Result<(), Error>;

    /// Answers the caller, once the transaction is on the disk or has failed.
    fn finish(self: Box<Self>, fault: Option<&Error>);
}

struct TypedJob<F, T> {
    work: Option<F>,
    proposed: Option<Arc<Proposed>>,
    outcome: Result<T, Error>,
    caller: oneshot::Sender<Result<T, Error>>,
}

impl<T: Send, F: FnOnce(&mut Transaction) -> Result<T, Error> + Send> Job for TypedJob<F, T> {
    fn call(&self) -> Option<&Prepared> {
        self.proposed.as_ref().map(|proposed| &proposed.call)
    }

    fn run(&mut self, transaction: &mut Transaction) -> Result<(), Error> {
        match self.work.take().map(|work| work(transaction)) {
            Some(Err(fault)) if fault.is_fault() => return Err(fault),
            Some(outcome) => self.outcome = outcome,
            None => {}
        }
        Ok(())
    }

    fn finish(self: Box<Self>, fault: Option<&Error>) {
        // The caller takes it back.
        drop(self.proposed);
        let failed = |fault: &Error| Err(Error::Unavailable(fault.to_string()));
        drop(self.caller.send(fault.map_or(self.outcome, failed)));
    }
}

type Running = (SyncSender<Box<dyn Job>>, JoinHandle<Result<(), Error>>);

pub(super) struct Worker(Mutex<Option<Running>>, Arc<Outlets>);

impl Worker {
    pub fn start(
        state: GateState,
        anchoring: Option<Anchoring>,
        archiver: Option<Archiver>,
        outlets: Arc<Outlets>,
        ticker: watch::Sender<()>,
    ) -> Result<Self, Error> {
        let (sender, receiver) = sync_channel(MAX_WAITING);
        let own = Arc::clone(&outlets);
        let thread = std::thread::Builder::new().spawn(move || {
            let worked = work(state, anchoring, &receiver, &own, &ticker);
            own.decisions.finish();
            worked.and(archiver.map_or(Ok(()), Archiver::finish))
        });
        let thread = thread.map_err(|_| Error::Busy("threads"))?;
        Ok(Self(Mutex::new(Some((sender, thread))), outlets))
    }

    /// A job that has been sent is run even if this future is dropped.
    pub async fn run<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Transaction) -> Result<T, Error> + Send + 'static,
    ) -> Result<T, Error> {
        self.run_on(None, work).await
    }

    /// The same for a job that decides on a proposal. It lets go of that before it answers.
    pub async fn run_on<T: Send + 'static>(
        &self,
        proposed: Option<Arc<Proposed>>,
        work: impl FnOnce(&mut Transaction) -> Result<T, Error> + Send + 'static,
    ) -> Result<T, Error> {
        let (caller, answer) = oneshot::channel();
        let job = Box::new(TypedJob {
            work: Some(work),
            proposed,
            outcome: Err(Error::Busy("jobs")),
            caller,
        });
        let sent = lock(&self.0).as_ref().ok_or(Error::Stopped)?.0.try_send(job).is_ok();
        if sent {
            self.1.metrics.waiting_calls.inc();
            answer.await.map_err(|_| Error::Stopped)?
        } else {
            Err(Error::Busy("waiting calls"))
        }
    }

    pub fn is_alive(&self) -> bool {
        lock(&self.0).as_ref().is_some_and(|(_, thread)| !thread.is_finished())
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
    mut anchoring: Option<Anchoring>,
    waiting: &Receiver<Box<dyn Job>>,
    Outlets { vitals, metrics, decisions }: &Outlets,
    ticker: &watch::Sender<()>,
) -> Result<(), Error> {
    let (mut next_tidy, mut health) = (Instant::now(), Health::default());
    loop {
        let first = match waiting.recv_timeout(next_tidy.saturating_duration_since(Instant::now()))
        {
            Err(RecvTimeoutError::Disconnected) => break,
            first => first.ok(),
        };
        let mut jobs: Vec<_> =
            first.into_iter().chain(waiting.try_iter()).take(MAX_BATCH).collect();
        metrics.waiting_calls.dec_by(jobs.len() as i64);
        if Instant::now() >= next_tidy {
            ticker.send_replace(());
        }
        anchoring.iter_mut().for_each(Anchoring::retry_signer);
        let mut decided = Vec::new();
        let outcome = state.transact(|transaction| {
            anchoring.iter_mut().try_for_each(|own| own.check_key(transaction))?;
            if Instant::now() >= next_tidy {
                let backlog = transaction.tidy()?;
                next_tidy = Instant::now() + if backlog { TIDY_EVERY / 20 } else { TIDY_EVERY };
            }
            transaction.foresee(jobs.iter().filter_map(|job| job.call()))?;
            jobs.iter_mut().try_for_each(|job| job.run(transaction))?;
            anchoring.iter_mut().try_for_each(|own| own.anchor_if_due(transaction))?;
            decided = std::mem::take(&mut transaction.decided);
            Ok(Vitals::of(transaction))
        });
        health.note(&mut lock(vitals), outcome.as_ref().cloned());
        // A command says what is wrong by its own error.
        if anchoring.is_some() {
            let trouble = lock(vitals).trouble.clone();
            health.tell(trouble);
        }
        if outcome.is_ok() {
            metrics.observe_decisions(&decided);
            metrics.dropped_lines.inc_by(decisions.write(decided));
        }
        jobs.into_iter().for_each(|job| job.finish(outcome.as_ref().err()));
        if outcome.is_err() {
            next_tidy = next_tidy.max(Instant::now() + TIDY_EVERY / 4);
        }
    }
    let Some(anchoring) = &mut anchoring else { return Ok(()) };
    anchoring.retry_signer();
    state.transact(|transaction| {
        // So that a clock that is put back while the gate is stopped can be noticed.
        transaction.store.set_time(transaction.now)?;
        anchoring.anchor(transaction)
    })
}
