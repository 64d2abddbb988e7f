//! `laas registry`

use std::path::PathBuf;

use clap::{Args, Subcommand};
use jiff::Timestamp;
use laas_engine::Verdict;
use laas_engine::text::counted;
use laas_evidence::Name;
use laas_registry::Snapshot;
use laas_report::Report;
use laas_workflow::lifecycle::{self, Reference};
use laas_workflow::{Error, verification};
use serde_json::json;

use crate::flags::Global;
use crate::output::{Exit, pretty_json, print};

#[derive(Subcommand)]
pub enum Registry {
    /// Who may gate what
    #[command(after_help = "Example: laas registry list")]
    List,
    /// One verifier's attempts
    #[command(after_help = "Example: laas registry show fraud-judge@^1")]
    Show {
        /// An id, with an optional version or requirement: judge, judge@1.2.0 or judge@^1
        verifier: Reference,
    },
    /// Check every stored byte against trusted keys; exits 1 if anything is amiss
    #[command(
        after_help = "Example: laas registry verify --trust trust.pub --since checkpoint.json"
    )]
    Verify {
        /// An earlier checkpoint, which exposes a rollback or a fork
        #[arg(long, value_name = "FILE", alias = "checkpoint")]
        since: Option<PathBuf>,
    },
    /// Print the signed checkpoint, to be kept somewhere else
    #[command(after_help = "Example: laas registry checkpoint > checkpoint.json")]
    Checkpoint,
    /// Print an RFC 6962 proof that an event is in the log, or that the log has only grown
    #[command(after_help = "Example: laas registry prove 3")]
    Prove {
        /// The event's number
        #[arg(required_unless_present = "since", conflicts_with = "since")]
        event: Option<u64>,
        /// An earlier checkpoint
        #[arg(long, value_name = "FILE")]
        since: Option<PathBuf>,
    },
    /// Void what a version has earned
    #[command(
        after_help = "Example: laas registry revoke fraud-judge@1.2.0 --reason 'Drift in production'"
    )]
    Revoke(Ending),
    /// Bring a version's expiry forward
    #[command(
        after_help = "Example: laas registry expire fraud-judge@1.2.0 --reason 'Model retired'"
    )]
    Expire {
        #[command(flatten)]
        ending: Ending,
        /// The RFC 3339 time at which it expires [default: now]
        #[arg(long, value_name = "TIME")]
        on: Option<Timestamp>,
    },
    /// Lift the bar that a shown failure placed
    #[command(
        after_help = "Example: laas registry withdraw 3fa9c1 --reason 'The labels were wrong'"
    )]
    Withdraw {
        /// The dossier that showed the failure
        dossier: String,
        /// Why; it is signed into the log
        #[arg(long, value_name = "TEXT", value_parser = reason)]
        reason: String,
    },
    /// Sign the workspace's bundle as the policy that gates apply
    #[command(after_help = "Example: laas registry pin")]
    Pin,
}

#[derive(Args)]
pub struct Ending {
    /// The exact version, as id@1.2.0
    verifier: Reference,
    /// Only for this actor
    #[arg(long, value_name = "ID")]
    actor: Option<Name>,
    /// Only for this claim class
    #[arg(long, value_name = "NAME")]
    claim_class: Option<Name>,
    /// Why; it is signed into the log
    #[arg(long, value_name = "TEXT", value_parser = reason)]
    reason: String,
}

pub fn reason(text: &str) -> Result<String, &'static str> {
    Some(text.trim().to_owned()).filter(|text| !text.is_empty()).ok_or("say why")
}

/// Reports an event that was appended.
pub fn recorded(global: &Global, sequence: u64) -> Result<(), Error> {
    global.show(&json!({"sequence": sequence}), |_| format!("Recorded as event {sequence}.\n"))
}

/// A registry that does not verify is this command's answer, not a failure to run it.
pub fn verified(
    global: &Global,
    outcome: Result<Snapshot, Error>,
) -> Result<Option<Snapshot>, Error> {
    match outcome {
        Err(Error::Registry(fault)) if fault.is_verification_failure() => {
            global.failed(&fault).map(|_| None)
        }
        other => other.map(Some),
    }
}

/// Says what was verified, and against whose keys.
pub fn show_verified(global: &Global, snapshot: &Snapshot) -> Result<(), Error> {
    let (events, evidence) =
        (snapshot.ledger().entries().len() as u64, snapshot.evidence().count() as u64);
    let outside = global.trust.is_some();
    let report = json!({"verdict": "pass", "events": events, "evidence": evidence, "checkpoint": snapshot.checkpoint(), "trust_given": outside});
    let caveat = "The keys were the workspace's own. To prove whose registry it is, give yours with \
                  `--trust`.";
    let (events, evidence) = (counted(events, "event"), counted(evidence, "evidence file"));
    let found = format!("{events} and {evidence} verify.");
    global.show(&report, |_| Report::statement(Verdict::Pass, &found, (!outside).then_some(caveat)))
}

impl Registry {
    pub fn run(self, global: &Global) -> Result<Exit, Error> {
        let snapshot = || global.workspace().snapshot();
        let show = |listings: Vec<_>| {
            global.show(&json!({"results": listings}), |_| Report::listings(&listings))
        };
        let end = |Ending { verifier, actor, claim_class, reason }, on| {
            let workspace = global.workspace_to_write()?;
            let ended = lifecycle::end(&workspace, &verifier, (actor, claim_class), on, reason)?;
            global.show(&ended, |ended| {
                let also = ended.also_revoked.iter().map(|pin| format!("It revokes {pin} too.\n"));
                format!("Recorded as event {}.\n{}", ended.sequence, String::from_iter(also))
            })
        };
        match self {
            Self::List => show(lifecycle::list(&snapshot()?, global.time()))?,
            Self::Show { verifier } => {
                show(lifecycle::show(&snapshot()?, &verifier, global.time())?)?
            }
            Self::Verify { since } => {
                let earlier = since.as_deref().map(verification::read_checkpoint).transpose()?;
                let extends = |snapshot: Snapshot| {
                    earlier.map(|earlier| snapshot.prove_consistency(&earlier)).transpose()?;
                    Ok(snapshot)
                };
                let Some(snapshot) = verified(global, snapshot().and_then(extends))? else {
                    return Ok(Exit::Fail);
                };
                show_verified(global, &snapshot)?;
            }
            Self::Checkpoint => print(&format!("{}\n", snapshot()?.signed_checkpoint()))?,
            Self::Prove { event, since } => {
                let proof = match since {
                    Some(path) => {
                        snapshot()?.prove_consistency(&verification::read_checkpoint(&path)?)
                    }
                    None => snapshot()?.prove_inclusion(event.unwrap_or_default()),
                };
                print(&pretty_json(&proof?)?)?;
            }
            Self::Revoke(ending) => end(ending, None)?,
            Self::Expire { ending, on } => end(ending, Some(on.unwrap_or_else(Timestamp::now)))?,
            Self::Withdraw { dossier, reason } => {
                recorded(
                    global,
                    lifecycle::withdraw(&global.workspace_to_write()?, &dossier, reason)?,
                )?;
            }
            Self::Pin => {
                let changed = lifecycle::pin(&global.workspace_to_write()?)?;
                let summary = if changed {
                    "The bundle is now the registry's policy.\n"
                } else {
                    "That bundle is the policy already.\n"
                };
                global.show(&json!({"changed": changed}), |_| summary.to_owned())?;
            }
        }
        Ok(Exit::Pass)
    }
}
