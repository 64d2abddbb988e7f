//! `laas trace`

use std::path::PathBuf;

use clap::Subcommand;
use jiff::Timestamp;
use laas_engine::text::counted;
use laas_evidence::Digest;
use laas_report::Report;
use laas_workflow::{Error, live};
use serde_json::json;

use super::{LocationFlags, list, or_unsound};
use crate::flags::Global;
use crate::output::{Exit, pretty_json, print};

#[derive(Subcommand)]
pub enum Trace {
    /// Check every chain, anchor and payload, and replay every kept receipt; exits 1 if any is amiss
    #[command(after_help = "Example: laas trace verify --trust trust.pub --anchors anchors.jsonl")]
    Verify {
        /// Anchors that were kept elsewhere, which expose a trace that was cut short or rewritten
        #[arg(long, value_name = "FILE")]
        anchors: Option<PathBuf>,
        #[command(flatten)]
        location: LocationFlags,
    },
    /// Print the signed anchors, one to a line, to be kept where the gate cannot change them
    #[command(after_help = "Example: laas trace anchors --after 120")]
    Anchors {
        /// Leave out the first N, which are kept already
        #[arg(long, value_name = "N", default_value_t = 0)]
        after: usize,
        #[command(flatten)]
        location: LocationFlags,
    },
    /// Write the actions that verifiers judged as Parquet, to be labelled for `laas monitor`
    #[command(after_help = "Example: laas trace export --out outcomes.parquet")]
    Export {
        /// A new file
        #[arg(long, value_name = "FILE.parquet")]
        out: PathBuf,
        /// Write every decision with its whole entry; such a file is not for `laas monitor`
        #[arg(long)]
        every_decision: bool,
        #[command(flatten)]
        location: LocationFlags,
    },
    /// Write the inputs that the rules have kept as Parquet, for `laas audit` and `laas run`
    #[command(after_help = "Example: laas trace inputs --out pool.parquet")]
    Inputs {
        /// A new file
        #[arg(long, value_name = "FILE.parquet")]
        out: PathBuf,
        /// Only those that this verifier judged
        #[arg(long, value_name = "ID[@VERSION]")]
        verifier: Option<String>,
        #[command(flatten)]
        location: LocationFlags,
    },
    /// Say what enforcement would have stopped, of the calls that were only shadowed
    #[command(after_help = "Example: laas trace shadow --from 2027-01-01T00:00:00Z")]
    Shadow {
        /// Only calls since this RFC 3339 time
        #[arg(long, value_name = "TIME")]
        from: Option<Timestamp>,
        #[command(flatten)]
        location: LocationFlags,
    },
    /// List the run manifests that receipts name, or print one as CycloneDX
    #[command(after_help = "Example: laas trace manifests")]
    Manifests {
        /// Print the manifest with this digest as a CycloneDX bill of materials
        #[arg(long, value_name = "DIGEST")]
        cyclonedx: Option<Digest>,
        #[command(flatten)]
        location: LocationFlags,
    },
}

impl Trace {
    pub fn run(self, global: &Global) -> Result<Exit, Error> {
        match self {
            Self::Verify { anchors, location } => {
                let (location, kept) =
                    (location.location(global)?, live::read_anchors(anchors.as_deref())?);
                let verified = location
                    .trace()?
                    .verify(&location.origin()?, &kept, Timestamp::now())
                    .map_err(Error::from);
                let shown = verified.and_then(|found| {
                    laas_server::GateState::check_not_behind(&location.options(false)?)?;
                    global.show(&found, |found| Report::trace(found, anchors.is_some()))
                });
                return or_unsound(global, shown.map(|()| Exit::Pass));
            }
            Self::Anchors { after, location } => {
                let anchors = location.location(global)?.trace()?.anchors()?;
                print(
                    &anchors
                        .iter()
                        .skip(after)
                        .map(|anchor| format!("{}\n", json!(anchor)))
                        .collect::<String>(),
                )?;
            }
            Self::Export { out, every_decision, location } => {
                let location = location.location(global)?;
                let (trace, registry) = (location.trace()?, location.snapshot()?);
                wrote(
                    global,
                    live::export_trace(&trace, registry.ledger(), &out, every_decision)?,
                )?;
            }
            Self::Inputs { out, verifier, location } => {
                let trace = location.location(global)?.trace()?;
                wrote(global, live::export_inputs(&trace, &out, verifier.as_deref())?)?;
            }
            Self::Shadow { from, location } => {
                let trace = location.location(global)?.trace()?;
                global.show(&trace.shadow_report(from.unwrap_or_default())?, Report::shadow)?;
            }
            Self::Manifests { cyclonedx, location } => {
                let seen = location.location(global)?.trace()?.manifests()?;
                let Some(digest) = cyclonedx else { return list(global, &seen, Report::manifests) };
                let found = seen.iter().find(|known| known.digest == digest);
                let found = found.ok_or(laas_server::Error::NotFound("manifest"))?;
                print(&pretty_json(&live::cyclonedx(found))?)?;
            }
        }
        Ok(Exit::Pass)
    }
}

fn wrote(global: &Global, rows: u64) -> Result<(), Error> {
    global.show(&json!({"rows": rows}), |_| format!("Wrote {}.\n", counted(rows, "row")))
}
