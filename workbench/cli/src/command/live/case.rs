//! `laas case`

use std::path::PathBuf;

use clap::Subcommand;
use laas_evidence::{Digest, Independence, Name, Role};
use laas_gate::live::rules::Rung;
use laas_gate::live::{Argument, ExceptionKind, Period, Record, Scalar};
use laas_report::{Report, live as view};
use laas_workflow::Error;
use laas_workflow::live::signing::{self, Offer, Standing};
use serde_json::json;

use super::{DoorFlags, SigningFlags, fact, list, named};
use crate::command::registry::reason;
use crate::flags::Global;
use crate::output::Exit;
use crate::report_flags::ReportFlags;

#[derive(Subcommand)]
pub enum Case {
    /// Test a case's defeaters on given facts, and store nothing; exits 1 if a claim is undermined
    #[command(
        after_help = "Example: laas case check datasets/k8s-remediator/case.toml \\\n           --facts datasets/k8s-remediator/facts.json"
    )]
    Check {
        /// The case, as TOML
        case: PathBuf,
        /// Every fact, as one flat JSON object
        #[arg(long, value_name = "FILE")]
        facts: PathBuf,
        #[command(flatten)]
        reports: ReportFlags,
    },
    /// Show cases as they stand at a gate; exits 1 if one is demoted or blocked, and 2 if it is waived
    #[command(after_help = "Example: laas case show k8s-remediator --report case.html")]
    Show {
        /// A case's id [default: all]
        case: Option<String>,
        #[command(flatten)]
        door: DoorFlags,
        #[command(flatten)]
        reports: ReportFlags,
    },
    /// Sign and hand in a test run, an in-toto statement, an ML-BOM or a review
    #[command(
        after_help = "Example: laas case submit replay.xml --source replay --subject k8s-remediator \\\n           --digest build-41 --property incident_replay --dep model=model-2026-09-01"
    )]
    Submit {
        /// The file; its result is read from it
        file: PathBuf,
        /// The source in the rules, which says what kind of file it is
        #[arg(long, value_name = "NAME")]
        source: Name,
        /// What it is about, as a claim's subject names it
        #[arg(long, value_name = "REF")]
        subject: Name,
        /// That subject's digest [default: the one that the file names]
        #[arg(long)]
        digest: Option<Name>,
        /// What it establishes
        #[arg(long, value_name = "NAME,...", value_delimiter = ',', required = true)]
        property: Vec<Name>,
        /// A fact under which it was gathered (repeatable)
        #[arg(long, value_name = "NAME=VALUE", value_parser = fact)]
        dep: Vec<(String, Scalar)>,
        /// I0 to I4
        #[arg(long, value_name = "CLASS", default_value = "I0", value_parser = named::<Independence>)]
        independence: Independence,
        /// How long a pass counts
        #[arg(long, value_name = "PERIOD", default_value = "30d")]
        valid_for: Period,
        #[command(flatten)]
        signing: SigningFlags,
    },
    /// As a case's owner, give it authority or give it back; exits 1 if that is refused
    #[command(
        after_help = "Example: laas case promote k8s-remediator --reason 'the replay passed'"
    )]
    Promote {
        /// The case's id
        case: String,
        /// A lower rung than the case argues for
        #[arg(long, value_parser = named::<Rung>)]
        rung: Option<Rung>,
        /// A new value for a pin (repeatable)
        #[arg(long, value_name = "NAME=VALUE", value_parser = fact)]
        pin: Vec<(String, Scalar)>,
        /// How long it stands; the case's own expiry ends it sooner
        #[arg(long, value_name = "PERIOD", default_value = "365d")]
        valid_for: Period,
        /// Why; it is signed and kept
        #[arg(long, value_name = "TEXT", value_parser = reason)]
        reason: String,
        #[command(flatten)]
        signing: SigningFlags,
    },
    /// Grant an exception; what relies on it is WAIVED, never PASS
    #[command(
        after_help = "Example: laas case except release pin_map --kind waiver --valid-for 7d --reason 'rig is down'"
    )]
    Except {
        /// The case's id
        case: String,
        /// A claim or a risk
        target: Name,
        /// waiver, concession, dispensation, residual_risk_acceptance or defer
        #[arg(long, value_parser = named::<ExceptionKind>)]
        kind: ExceptionKind,
        /// The failure that a concession accepts
        #[arg(long, value_name = "ID", required_if_eq("kind", "concession"))]
        failure: Option<Digest>,
        /// Only for this task
        #[arg(long, value_name = "ID")]
        task: Option<String>,
        /// How long it stands
        #[arg(long, value_name = "PERIOD")]
        valid_for: Period,
        /// Why; it is signed and kept
        #[arg(long, value_name = "TEXT", value_parser = reason)]
        reason: String,
        #[command(flatten)]
        signing: SigningFlags,
    },
    /// The register of exceptions, the soonest to expire first
    #[command(after_help = "Example: laas case exceptions")]
    Exceptions(DoorFlags),
}

impl Case {
    pub fn run(self, global: &Global) -> Result<Exit, Error> {
        match self {
            Self::Check { case, facts, reports } => {
                reports.check_without_cases(&global.workspace())?;
                let argument = laas_workflow::live::check_case(&case, &facts)?;
                reports.write(|| Ok(Report::case(&argument, &[], global.time())))?;
                global.show(&argument, |argument| {
                    view::arguments(std::slice::from_ref(argument)) + &reports.written()
                })?;
                Ok(view::verdict(&argument).into())
            }
            Self::Show { case, door, reports } => {
                reports.check_without_cases(&global.workspace())?;
                let mut door = door.open(global)?;
                let arguments: Vec<Argument> = match case {
                    Some(id) => vec![Standing::of(&mut door, &id)?.argument],
                    None => door.get("/v1/cases")?,
                };
                reports.write(|| match arguments.as_slice() {
                    [only] => Ok(Report::case(
                        only,
                        &door.get::<Vec<_>>("/v1/exceptions")?,
                        global.time(),
                    )),
                    _ => Err(Error::request("a report is about one case", "name it")),
                })?;
                global.show(&json!({"results": arguments}), |_| {
                    view::arguments(&arguments) + &reports.written()
                })?;
                Ok(arguments
                    .iter()
                    .map(view::verdict)
                    .max()
                    .map_or(Exit::Indeterminate, Exit::from))
            }
            Self::Submit {
                file,
                source,
                subject,
                digest,
                property,
                dep,
                independence,
                valid_for,
                signing,
            } => {
                let mut door = signing.door.open(global)?;
                let (properties, deps) =
                    (property.into_iter().collect(), dep.into_iter().collect());
                let evidence = signing::evidence(
                    &door.get("/v1/policy")?,
                    &file,
                    Offer { source, subject, digest, properties, independence, deps },
                )?;
                let result = evidence.result;
                let stored = signing.submit(
                    global,
                    &mut door,
                    &[Role::Source],
                    Record::Evidence(evidence),
                    valid_for,
                )?;
                if !global.json {
                    crate::output::print(&format!("The file's result is `{result}`.\n"))?;
                }
                Ok(match result {
                    laas_gate::live::TestResult::Pass => stored,
                    laas_gate::live::TestResult::Indeterminate if stored == Exit::Pass => {
                        Exit::Indeterminate
                    }
                    _ => Exit::Fail,
                })
            }
            Self::Promote { case, rung, pin, valid_for, reason, mut signing } => {
                let mut door = signing.door.open(global)?;
                let standing = Standing::of(&mut door, &case)?;
                signing.holder.get_or_insert_with(|| standing.case.owner.to_string());
                let record = standing.promotion(rung, pin.into_iter().collect(), reason)?;
                signing.submit(global, &mut door, &[Role::Approver], record, valid_for)
            }
            Self::Except { case, target, kind, failure, task, valid_for, reason, signing } => {
                let mut door = signing.door.open(global)?;
                let record =
                    Standing::of(&mut door, &case)?.exception(kind, target, task, failure, reason);
                signing.submit(global, &mut door, &[Role::Approver], record, valid_for)
            }
            Self::Exceptions(door) => {
                list(global, &door.open(global)?.get::<Vec<_>>("/v1/exceptions")?, view::exceptions)
            }
        }
    }
}
