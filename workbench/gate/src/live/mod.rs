//! The live decision, in which the actor only proposes and the gate derives everything else.
//!
//! [`decide`] is pure. It reads a [`State`] of three parts, which change at three speeds:
//!
//! - the [`Policy`]: the registry's keys, qualifications, bundle and [`Rules`];
//! - the [`Knowledge`]: signed facts, evidence, approvals and exceptions;
//! - the [`Situation`]: this task, window and queue.
//!
//! `laas-server` keeps the last two durably. A host that keeps them itself must decide, spend the
//! receipt's grants and add to the window in one transaction.

laas_policy::shown_as_stored!(
    ApprovalBasis,
    EffectOutcome,
    ExceptionKind,
    Next,
    Status,
    TestResult,
    rules::Rung
);

mod admission;
mod approval;
mod authority;
mod decide;
mod edition;
mod exception;
mod finding;
mod forerunners;
mod gate_view;
mod gist;
mod grant;
mod history;
mod identity;
mod intake;
mod knowledge;
mod manifest;
mod observation;
mod obstacle;
mod policy;
mod receipt;
mod record;
mod request;
pub mod rules;
mod run_checks;
mod scalar;
mod spelling;
mod terms;
mod verification;
mod view;

pub use decide::{decide, decide_on};
use edition::Edition;
pub use finding::{Code, Finding, Next};
pub use gist::Gist;
pub use identity::{ActionKeys, Identity};
pub use intake::{Arrival, Question, Refusal};
pub use knowledge::{ActorChange, Change, Demotion, Harm, Knowledge, Reset};
use laas_evidence::{Actor, Dependency, Name, Verifier};
pub use manifest::{Manifest, RunParts};
pub use obstacle::{Obstacle, ToolStanding};
pub use policy::{Missing, Policy, WindowGap};
pub use receipt::{ApprovalBasis, Approved, Context, Outcome, Receipt, Reliance, Status};
pub use record::{
    Approval, Effect, EffectOutcome, Evidence, Exception, ExceptionKind, Intake, Promotion, Record,
    RecordError, Signed, StandingEnvelope, Statement, Subject, TestResult, Verdict,
};
pub use request::{
    Action, Circumstances, Prior, ReceivedVerdict, Request, SignedPass, Situation, State, Task,
};
pub use rules::Rules;
pub use scalar::{Amount, Facts, Period, Scalar};
pub use terms::Terms;
pub use view::{Argument, ClaimView, DefeaterView, ExceptionView};

/// The dependency by which a verifier says what it is shown: `arguments`, or the whole `call`.
pub const INPUT_DEPENDENCY: &str = "gate_input";

const ALARM: &str = ".drift_alarm";

/// The fact that `laas monitor` sets for a verifier: true once its drift alarm has gone off.
pub fn alarm_fact(verifier: &str) -> String {
    format!("{verifier}{ALARM}")
}

fn is_alarm(fact: &str) -> bool {
    fact.ends_with(ALARM)
}

/// The fact that each of a verifier's and an actor's dependencies is observed as, and its value.
pub fn dependency_facts<'a>(
    verifier: &'a Verifier,
    actor: &'a Actor,
) -> impl Iterator<Item = (String, String)> {
    let parties = verifier.components().map(|party| (&party.id, &party.depends_on));
    parties.chain([(&actor.id, &actor.depends_on)]).flat_map(|(id, all)| facts_of(id, all))
}

fn facts_of(
    party: &Name,
    dependencies: &std::collections::BTreeMap<String, Dependency>,
) -> impl Iterator<Item = (String, String)> {
    dependencies.iter().map(move |(name, dependency)| match dependency {
        Dependency::Value(value) => (format!("{party}.{name}"), value.clone()),
        Dependency::File(digest) => (format!("{party}.{name}"), digest.to_string()),
    })
}

/// A newer field is left out while it is unused, so that older values keep their digests.
fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
