//! The thread that owns the keeper. Jobs that wait together share one transaction and one sync.

use std::sync::Arc;
use std::sync::mpsc::{Receiver, RecvTimeoutError, SyncSender, sync_channel};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use tokio::sync::oneshot;

use super::metrics::Metrics;
use super::{Server, log};
use crate::routes::{Job, Reply};
use crate::trace::MAX_SPAN;
use crate::{Error, Session};

const MAX_BATCH: usize = 256;
/// Past this many waiting jobs the gate refuses more.
const MAX_WAITING: usize = 4096;
const TIDY_EVERY: Duration = Duration::from_secs(1);
/// A full disk can still be read, so reading shows nothing. After this long the gate calls itself
/// healthy anyway, or a load balancer would never send it the request that shows it.
const DOUBT_THE_DISK: Duration = Duration::from_secs(30);

type Waiting = (Job, oneshot::Sender<Result<Reply, Error>>);

#[derive(Clone)]
pub(super) struct Queue(SyncSender<Waiting>);

impl Queue {
    fn send(&self, job: Job) -> Result<oneshot::Receiver<Result<Reply, Error>>, Error> {
        let (sender, receiver) = oneshot::channel();
        self.0.try_send((job, sender)).map(|()| receiver).map_err(|_| stopped())
    }

    pub async fn run(&self, job: Job) -> Result<Reply, Error> {
        self.send(job)?.await.map_err(|_| stopped())?
    }

    pub fn run_blocking(&self, job: Job) -> Result<Reply, Error> {
        self.send(job)?.blocking_recv().map_err(|_| stopped())?
    }
}

pub(super) fn stopped() -> Error {
    Error::Unavailable("the gate is overloaded or has stopped".to_owned())
}

pub(super) fn start(
    server: Server,
    metrics: Arc<Metrics>,
) -> (Queue, JoinHandle<Result<(), Error>>) {
    let (sender, receiver) = sync_channel(MAX_WAITING);
    (Queue(sender), std::thread::spawn(move || work(server, &receiver, &metrics)))
}

fn work(server: Server, waiting: &Receiver<Waiting>, metrics: &Metrics) -> Result<(), Error> {
    let Server { mut keeper, key, anchor_every, clock, .. } = server;
    let (mut next_tidy, mut next_anchor, mut health) =
        (Instant::now(), anchor_every.after(clock()), Health::default());
    loop {
        let first = match waiting.recv_timeout(next_tidy.saturating_duration_since(Instant::now()))
        {
            Err(RecvTimeoutError::Disconnected) => {
                return keeper.transact(clock(), |session| session.anchor(&key));
            }
            first => first.ok(),
        };
        let (jobs, senders): (Vec<_>, Vec<_>) =
            first.into_iter().chain(waiting.try_iter()).take(MAX_BATCH).unzip();
        let mut wrote = false;
        let batch = |session: &mut Session| {
            session.check_gate_key(&key)?;
            let before = session.tail.sequence;
            if Instant::now() >= next_tidy {
                let backlog = session.tidy()?;
                next_tidy = Instant::now() + if backlog { TIDY_EVERY / 20 } else { TIDY_EVERY };
            }
            let replies = jobs.into_iter().map(|job| match job(session) {
                Err(fault) if fault.is_fault() => Err(fault),
                reply => Ok(reply),
            });
            let replies = replies.collect::<Result<Vec<_>, _>>()?;
            if session.now >= next_anchor || session.unanchored() >= MAX_SPAN {
                session.anchor(&key)?;
                next_anchor = anchor_every.after(session.now);
            }
            metrics.observe_state(session);
            wrote = session.tail.sequence > before;
            Ok(replies)
        };
        let outcome = keeper.transact(clock(), batch);
        health.note(outcome.as_ref().err(), wrote);
        metrics.healthy.set(health.fault.is_none().into());
        match outcome {
            Ok(replies) => senders
                .into_iter()
                .zip(replies)
                .for_each(|(sender, reply)| drop(sender.send(reply))),
            Err(fault) => {
                senders.into_iter().for_each(|sender| {
                    drop(sender.send(Err(Error::Unavailable(fault.to_string()))))
                });
                next_tidy = next_tidy.max(Instant::now() + TIDY_EVERY / 4);
            }
        }
    }
}

/// The fault that is stopping the gate, and the time until which only a write clears it.
#[derive(Default)]
struct Health {
    fault: Option<(String, Instant)>,
}

impl Health {
    fn note(&mut self, fault: Option<&Error>, wrote: bool) {
        let Some(fault) = fault else {
            if self.fault.take_if(|(_, until)| wrote || Instant::now() >= *until).is_some() {
                log(format_args!("the gate is deciding again"));
            }
            return;
        };
        let cause = fault.to_string();
        if self.fault.as_ref().is_none_or(|(last, _)| *last != cause) {
            log(format_args!("blocking every action: {cause}"));
        }
        let doubt =
            if matches!(fault, Error::Storage(_)) { DOUBT_THE_DISK } else { Duration::ZERO };
        self.fault = Some((cause, Instant::now() + doubt));
    }
}
