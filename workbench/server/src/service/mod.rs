//! The gate as one typed service. HTTP and the command line only translate to and from it.

mod anchoring;
mod archive;
mod consult;
mod decision_log;
mod health;
mod lookups;
mod metrics;
mod turns;
mod waiting;
mod worker;

use std::sync::Arc;

pub use anchoring::{Anchoring, FindKey};

use archive::Archiver;
pub(crate) use decision_log::DecisionLine;
use health::Vitals;
use jiff::Timestamp;
use laas_evidence::Envelope;
use laas_gate::live::{Argument, Effect, ExceptionView};
use lookups::Lookups;
use metrics::{Metrics, Survey};
use turns::Consultations;
use waiting::Waiters;
pub use worker::wait;
use worker::{Outlets, Worker};

use crate::CallerRole::{Actor, Monitor, Operator, Proxy};
use crate::api::{
    Answer, Applied, Blocked, ChangedTools, Commit, Lookup, Proposal, Review, Settled,
    ShadowAnswer, Stored, Ticket, TicketLookup, ToolList, Unsettled, Wait, Waited,
};
use crate::proposal::{Aim, Prepared};
use crate::store::Store;
use crate::{Caller, CallerRole, Clock, Error, GateState, Transaction, Verifiers, lock};

/// What a caller can ask of a gate. Each is the [`GateService`] method of the same name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "the methods say what they do")]
pub enum Operation {
    Decide,
    Propose,
    Shadow,
    Commit,
    Tools,
    Wait,
    Report,
    Submit,
    Receipt,
    Queue,
    Review,
    Blocked,
    Unsettled,
    Cases,
    Exceptions,
    Policy,
    /// Reading the metrics.
    Metrics,
}

impl Operation {
    /// Who may ask for it.
    pub fn roles(self) -> &'static [CallerRole] {
        match self {
            Self::Decide | Self::Commit | Self::Report | Self::Shadow | Self::Tools => &[Proxy],
            Self::Propose => &[Actor, Proxy],
            Self::Receipt | Self::Wait => &[Proxy, Operator],
            Self::Metrics => &[Monitor, Operator],
            _ => &[Operator],
        }
    }

    pub(crate) fn permit(self, caller: &Caller) -> Result<(), Error> {
        let permitted = self.roles().contains(&caller.role);
        permitted.then_some(()).ok_or(Error::Forbidden("this token's role may not make this call"))
    }
}

/// A running gate. Its clones are the same gate.
///
/// Its methods are futures that need no particular runtime. [`wait`] runs one to its end.
#[derive(Clone)]
pub struct GateService(Arc<Parts>);

struct Parts {
    worker: Worker,
    lookups: Lookups,
    verifiers: Arc<dyn Verifiers>,
    consultations: Consultations,
    waiters: Waiters,
    outlets: Arc<Outlets>,
    clock: Clock,
}

impl GateService {
    /// Starts the thread that owns the state. It fails if the state could decide nothing.
    pub fn start(
        mut state: GateState,
        verifiers: Arc<dyn Verifiers>,
        mut anchoring: Option<Anchoring>,
    ) -> Result<Self, Error> {
        let metrics = Arc::new(Metrics::new());
        state.serves = anchoring.is_some();
        let archive = anchoring.as_mut().and_then(|anchoring| anchoring.archive.take());
        let archiver =
            archive.map(|archive| Archiver::start(&mut state, archive, Arc::clone(&metrics)));
        let archiver = archiver.transpose()?;
        let vitals = state.transact(|transaction| {
            anchoring.iter_mut().try_for_each(|anchoring| anchoring.anchor(transaction))?;
            Ok(Vitals::of(transaction))
        })?;
        // A command may be all that ever opens this state.
        while anchoring.is_none() && state.transact(|transaction| transaction.tidy())? {}
        let outlets =
            Arc::new(Outlets { vitals: vitals.into(), metrics, decisions: Default::default() });
        let clock = Arc::clone(&state.options.clock);
        let (ticker, ticks) = tokio::sync::watch::channel(());
        Ok(Self(Arc::new(Parts {
            waiters: Waiters::new(ticks),
            lookups: Lookups::start(Store::open(&state.options.address)?)?,
            worker: Worker::start(state, anchoring, archiver, Arc::clone(&outlets), ticker)?,
            consultations: Consultations::new(),
            verifiers,
            outlets,
            clock,
        })))
    }

    /// Finishes what is waiting, anchors the trace and closes the state.
    pub fn stop(&self) -> Result<(), Error> {
        self.0.worker.stop()
    }

    /// Whether the gate can decide, and could let anything through.
    pub fn is_healthy(&self) -> bool {
        lock(&self.0.outlets.vitals).is_well()
    }

    /// Whether it is still trying to. Only if it is not would a restart help.
    pub fn is_alive(&self) -> bool {
        self.0.worker.is_alive()
    }

    /// From now on, writes a line of JSON for each decision. A slow writer delays none.
    pub fn log_decisions(&self, out: impl std::io::Write + Send + 'static) -> Result<(), Error> {
        self.0.outlets.decisions.start(out)
    }

    pub(crate) fn observe_response(&self, status: u16, taken: std::time::Duration) {
        self.0.outlets.metrics.observe_response(status, taken);
    }

    /// Never earlier than the last transaction, so that a clock that goes back revives no token.
    fn now(&self) -> Timestamp {
        (self.0.clock)().wall.max(lock(&self.0.outlets.vitals).now)
    }

    /// Whose token this is.
    pub async fn authenticate(&self, token: &str) -> Result<Caller, Error> {
        self.0.lookups.caller(token, self.now()).await
    }

    async fn run<T: Send + 'static>(
        &self,
        operation: Operation,
        caller: &Caller,
        job: impl FnOnce(&mut Transaction) -> Result<T, Error> + Send + 'static,
    ) -> Result<T, Error> {
        operation.permit(caller)?;
        self.0.worker.run(job).await
    }

    /// Decides on an action, and commits it if it is allowed.
    pub async fn decide(&self, caller: &Caller, proposal: Proposal) -> Result<Answer, Error> {
        Operation::Decide.permit(caller)?;
        self.consider(caller, proposal, Aim::Decide).await
    }

    /// Decides on an action, to be committed later.
    pub async fn propose(&self, caller: &Caller, proposal: Proposal) -> Result<Answer, Error> {
        Operation::Propose.permit(caller)?;
        self.consider(caller, proposal, Aim::Propose).await
    }

    /// Says what a decision would be. It dispatches nothing, spends nothing and opens no review.
    pub async fn shadow(&self, caller: &Caller, proposal: Proposal) -> Result<ShadowAnswer, Error> {
        Operation::Shadow.permit(caller)?;
        self.consider(caller, proposal, Aim::Shadow).await.map(ShadowAnswer::from)
    }

    /// Pins the tools that are new, and names those that have changed.
    pub async fn tools(&self, caller: &Caller, list: ToolList) -> Result<ChangedTools, Error> {
        self.run(Operation::Tools, caller, move |state| state.check_tools(&list)).await
    }

    /// Waits until a review closes, or the time is up.
    pub async fn wait(&self, caller: &Caller, asked: Wait) -> Result<Waited, Error> {
        Operation::Wait.permit(caller)?;
        self.0.waiters.wait(&self.0.worker, caller.role, asked).await
    }

    /// Checks a receipt again just before the effect, and spends it.
    pub async fn commit(&self, caller: &Caller, commit: Commit) -> Result<Answer, Error> {
        let ((call, receipt), verifiers) =
            (Prepared::commit(commit), Arc::clone(&self.0.verifiers));
        self.run(Operation::Commit, caller, move |state| state.commit(&call, &receipt, &*verifiers))
            .await
    }

    /// Takes a proxy's report of what came of a dispatched action.
    pub async fn report(&self, caller: &Caller, effect: Effect) -> Result<Settled, Error> {
        self.run(Operation::Report, caller, move |state| state.settle(&effect, None)).await
    }

    /// Takes in a signed record.
    pub async fn submit(&self, caller: &Caller, record: Envelope) -> Result<Stored, Error> {
        self.run(Operation::Submit, caller, |state| state.submit(record)).await
    }

    /// A stored receipt, which never dispatches.
    pub async fn receipt(&self, caller: &Caller, lookup: Lookup) -> Result<Answer, Error> {
        self.run(Operation::Receipt, caller, move |state| state.receipt(&lookup.receipt)).await
    }

    /// The open reviews, the soonest to close first.
    pub async fn queue(&self, caller: &Caller) -> Result<Vec<Ticket>, Error> {
        let tickets = |state: &mut Transaction| state.store.tickets(state.policy.pin(), state.now);
        self.run(Operation::Queue, caller, tickets).await
    }

    /// One review, until a day after it was due to close.
    pub async fn review(&self, caller: &Caller, lookup: TicketLookup) -> Result<Review, Error> {
        self.run(Operation::Review, caller, move |state| state.review(&lookup.ticket)).await
    }

    /// The latest 1,000 blocked actions.
    pub async fn blocked(&self, caller: &Caller) -> Result<Vec<Blocked>, Error> {
        self.run(Operation::Blocked, caller, |state| state.blocked()).await
    }

    /// The oldest 1,000 effects whose outcome is not known.
    pub async fn unsettled(&self, caller: &Caller) -> Result<Vec<Unsettled>, Error> {
        self.run(Operation::Unsettled, caller, |state| state.unsettled()).await
    }

    /// Every assurance case as it stands.
    pub async fn cases(&self, caller: &Caller) -> Result<Vec<Argument>, Error> {
        self.run(Operation::Cases, caller, |state| state.cases()).await
    }

    /// The register of exceptions.
    pub async fn exceptions(&self, caller: &Caller) -> Result<Vec<ExceptionView>, Error> {
        self.run(Operation::Exceptions, caller, |state| Ok(state.exceptions())).await
    }

    /// The metrics, as OpenMetrics text.
    pub async fn metrics(&self, caller: &Caller) -> Result<String, Error> {
        Operation::Metrics.permit(caller)?;
        // They are wanted most when the gate is unwell, and a transaction might then not end.
        let survey = match self.is_healthy() {
            true => self.0.worker.run(Survey::of).await.ok(),
            false => None,
        };
        let vitals = lock(&self.0.outlets.vitals).clone();
        Ok(self.0.outlets.metrics.text(&vitals, survey))
    }

    /// The policy that is applied.
    pub async fn policy(&self, caller: &Caller) -> Result<Applied, Error> {
        self.run(Operation::Policy, caller, |state| Ok(state.applied())).await
    }
}
