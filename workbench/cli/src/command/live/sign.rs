//! `laas gate`: the records that people and systems sign.

use std::path::PathBuf;

use clap::Subcommand;
use jiff::Timestamp;
use laas_evidence::{Digest, Name, Role};
use laas_gate::live::{
    Amount, Effect, EffectOutcome, Period, Policy, Record, Scalar, StandingEnvelope, Statement,
};
use laas_policy::VerifierVerdict;
use laas_workflow::Error;
use laas_workflow::live::signing::{self, ONCE};

use super::{LocationFlags, SigningFlags, TermsFlags, fact, named};
use crate::command::registry::reason;
use crate::flags::Global;
use crate::output::{Exit, pretty_json, print};

fn pattern(text: &str) -> Result<String, String> {
    let fault = laas_gate::live::rules::never_matches(text);
    fault.map_or_else(|| Ok(text.to_owned()), |fault| Err(format!("the pattern {fault}")))
}

#[derive(Subcommand)]
pub enum Sign {
    /// Approve one waiting action, for one use
    #[command(after_help = "Example: laas gate approve 5d41402abc4b2a76b9719d911017c592")]
    Approve {
        /// The ticket that `laas gate queue` shows
        ticket: String,
        /// A note; it is signed and kept
        #[arg(long, value_name = "TEXT")]
        reason: Option<String>,
        /// How long the actor has to use it
        #[arg(long, value_name = "PERIOD", default_value = "1h")]
        valid_for: Period,
        #[command(flatten)]
        signing: SigningFlags,
    },
    /// Reject one action, even if its review has just closed
    #[command(
        after_help = "Example: laas gate reject 5d41402abc4b2a76b9719d911017c592 --reason 'unknown payee'"
    )]
    Reject {
        /// The ticket that `laas gate queue` shows
        ticket: String,
        /// Why; it is signed and kept
        #[arg(long, value_name = "TEXT", value_parser = reason)]
        reason: String,
        #[command(flatten)]
        signing: SigningFlags,
    },
    /// Approve a bounded class of actions in advance
    #[command(
        after_help = "Example: laas gate envelope --actor payments-agent --tool payments.transfer \\\n           --max-uses 20 --max-amount 5000 --valid-for 1d --reason payroll"
    )]
    Envelope {
        /// The actor
        #[arg(long, value_name = "ID")]
        actor: Name,
        /// The tool
        #[arg(long)]
        tool: Name,
        /// Only these resources; `*` is a wildcard (repeatable)
        #[arg(long, value_name = "NAME", value_parser = pattern)]
        resource: Vec<String>,
        /// The most actions
        #[arg(long, value_name = "N")]
        max_uses: u32,
        /// The largest amount of one action
        #[arg(long, value_name = "AMOUNT")]
        max_amount: Option<Amount>,
        /// The largest total
        #[arg(long, value_name = "AMOUNT")]
        max_total: Option<Amount>,
        #[command(flatten)]
        terms: TermsFlags,
        /// How long it stands
        #[arg(long, value_name = "PERIOD")]
        valid_for: Period,
        /// Why; it is signed and kept
        #[arg(long, value_name = "TEXT", value_parser = reason)]
        reason: String,
        #[command(flatten)]
        signing: SigningFlags,
    },
    /// End an approval, envelope, exception, promotion or evidence; withdraw a failure; or answer for a changed actor
    #[command(
        after_help = "Example: laas gate revoke --reason 'granted in error' \\\n           sha256:2c26b46b68ffc68ff99b453c1d30413413422d706483bfa0f98a5e886266e7ae"
    )]
    Revoke {
        /// The id that it was stored as
        id: Digest,
        /// Why; it is signed and kept
        #[arg(long, value_name = "TEXT", value_parser = reason)]
        reason: String,
        #[command(flatten)]
        signing: SigningFlags,
    },
    /// Say what came of an effect that was left unknown, or turned out to be harmful
    #[command(
        after_help = "Example: laas gate reconcile 12-9f86d081884c7d659a2feaa0c55ad015 --outcome failed"
    )]
    Reconcile {
        /// The receipt that dispatched it
        receipt: String,
        /// succeeded, failed or unknown
        #[arg(long, value_parser = named::<EffectOutcome>)]
        outcome: EffectOutcome,
        /// The digest of the action that was executed; a success needs it
        #[arg(long, value_name = "DIGEST")]
        observed: Option<Digest>,
        /// Count it against the error budget
        #[arg(long)]
        harmful: bool,
        #[command(flatten)]
        signing: SigningFlags,
    },
    /// State live facts
    #[command(
        after_help = "Example: laas gate observe payments-agent.model=alder-3 --valid-for 1h"
    )]
    Observe {
        /// The facts
        #[arg(value_name = "NAME=VALUE", value_parser = fact, required_unless_present_any = ["facts_file", "plan", "monitor"])]
        facts: Vec<(String, Scalar)>,
        /// More facts, as one flat JSON object; a null ends a fact
        #[arg(long = "facts", id = "facts_file", value_name = "FILE")]
        file: Option<PathBuf>,
        /// State what this plan's verifier and actor depend on now
        #[arg(long, value_name = "PLAN.toml")]
        plan: Option<PathBuf>,
        /// Raise the alarms in this output of `laas monitor --json`; it clears none
        #[arg(long, value_name = "FILE")]
        monitor: Option<PathBuf>,
        /// How long they count without being stated again
        #[arg(long, value_name = "PERIOD", default_value = "1h")]
        valid_for: Period,
        #[command(flatten)]
        signing: SigningFlags,
    },
    /// Sign a verifier's verdict on one action, and print it for the proposal's `verdicts`
    #[command(
        after_help = "Example: laas gate verdict proposal.json --plan plan.toml --verdict pass"
    )]
    Verdict {
        /// The proposal, as JSON
        proposal: PathBuf,
        /// The plan that the verifier was qualified by
        #[arg(long, value_name = "PLAN.toml")]
        plan: PathBuf,
        /// pass, fail, abstain or indeterminate
        #[arg(long, value_parser = named::<VerifierVerdict>)]
        verdict: VerifierVerdict,
        /// How long it counts
        #[arg(long, value_name = "PERIOD", default_value = "1h")]
        valid_for: Period,
        #[command(flatten)]
        location: LocationFlags,
    },
}

impl Sign {
    pub fn run(self, global: &Global) -> Result<Exit, Error> {
        use Role::{Approver, Auditor, Observer, Source, Validator};
        let submit = |flags: &SigningFlags, roles: &[Role], record, valid_for| {
            flags.submit(global, &flags.gate.open(global)?, roles, record, valid_for)
        };
        let answer = |flags: &SigningFlags, ticket: &str, approved, reason, valid_for| {
            let gate = flags.gate.open(global)?;
            let record = signing::answer(&gate, ticket, approved, reason)?;
            flags.submit(global, &gate, &[Approver], record, valid_for)
        };
        match self {
            Self::Approve { ticket, reason, valid_for, signing } => {
                answer(&signing, &ticket, true, reason, valid_for)
            }
            Self::Reject { ticket, reason, signing } => {
                answer(&signing, &ticket, false, Some(reason), ONCE)
            }
            Self::Envelope {
                actor,
                tool,
                resource,
                max_uses,
                max_amount,
                max_total,
                terms,
                valid_for,
                reason,
                signing,
            } => {
                let gate = signing.gate.open(global)?;
                let resources = Some(resource).filter(|named| !named.is_empty());
                let envelope = StandingEnvelope {
                    actor,
                    tool,
                    resources,
                    max_uses,
                    max_amount,
                    max_total,
                    reason,
                    terms: terms.under(gate.policy()?.pin),
                };
                let record = Record::StandingEnvelope(envelope);
                signing.submit(global, &gate, &[Approver], record, valid_for)
            }
            Self::Revoke { id, reason, signing } => submit(
                &signing,
                &[Approver, Validator, Source, Auditor],
                Record::Revocation { target: id, reason },
                ONCE,
            ),
            Self::Reconcile { receipt, outcome, observed, harmful, signing } => submit(
                &signing,
                &[Approver, Observer],
                Record::Reconciliation(Effect { receipt, outcome, observed, harmful }),
                ONCE,
            ),
            Self::Observe { facts, file, plan, monitor, valid_for, signing } => {
                let gate = signing.gate.open(global)?;
                let record = signing::observation(
                    &gate,
                    facts,
                    file.as_deref(),
                    monitor.as_deref(),
                    plan.as_deref(),
                )?;
                signing.submit(global, &gate, &[Observer], record, valid_for)
            }
            Self::Verdict { proposal, plan, verdict, valid_for, location } => {
                let location = location.location(global)?;
                let pin = Policy::new(&location.snapshot()?)?.pin();
                let verdict = signing::verdict(&plan, &proposal, verdict, pin)?;
                let key = location.key(&[Role::Verifier], Some(verdict.verifier.as_str()))?;
                print(&pretty_json(
                    &Statement::new(Record::Verdict(verdict), Timestamp::now(), valid_for)
                        .seal(&key)?,
                )?)?;
                Ok(Exit::Pass)
            }
        }
    }
}
