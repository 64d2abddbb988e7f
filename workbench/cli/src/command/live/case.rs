//! `laas case`

use std::path::PathBuf;

use clap::Subcommand;
use laas_evidence::{Digest, Name, Role};
use laas_gate::live::rules::Rung;
use laas_gate::live::{Argument, Exception, ExceptionKind, Period, Record, Scalar};
use laas_report::Report;
use laas_workflow::Error;
use laas_workflow::live::signing::{CaseStanding, by_name};
use serde_json::json;

use super::submit::Submit;
use super::{ClientFlags, SigningFlags, TermsFlags, fact, list, named};
use crate::command::registry::reason;
use crate::flags::Global;
use crate::output::{Exit, Summary};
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
        gate: ClientFlags,
        #[command(flatten)]
        reports: ReportFlags,
    },
    /// Sign and hand in a test run, an in-toto statement, an ML-BOM or a review
    Submit(Submit),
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
        /// Only for this open task's action
        #[arg(long, value_name = "ID")]
        task: Option<String>,
        /// The most actions that it covers [default: 1 with --task, or else 100]
        #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
        max_uses: Option<u32>,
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
    /// The register of exceptions, the soonest to expire first
    #[command(after_help = "Example: laas case exceptions")]
    Exceptions(ClientFlags),
}

impl Case {
    pub fn run(self, global: &Global) -> Result<Exit, Error> {
        match self {
            Self::Check { case, facts, reports } => {
                reports.check_without_cases(&global.workspace())?;
                let argument = laas_workflow::live::check_case(&case, &facts)?;
                reports.show(global, &argument, Report::case(&argument, &[], global.time()))
            }
            Self::Show { case, gate, reports } => {
                reports.check_without_cases(&global.workspace())?;
                let gate = gate.open(global)?;
                let arguments: Vec<Argument> = match case {
                    Some(id) => vec![CaseStanding::of(&gate, &id)?.argument],
                    None => gate.cases()?,
                };
                let register = if reports.wanted() { gate.exceptions()? } else { Vec::new() };
                let case = |argument| Report::case(argument, &register, global.time());
                let cases: Vec<_> = arguments.iter().map(case).collect();
                match cases.as_slice() {
                    [only] => reports.write(only)?,
                    _ if reports.wanted() => {
                        return Err(Error::request("a report is about one case", "name it"));
                    }
                    _ => {}
                }
                let worst = cases.iter().map(Report::verdict).max();
                let texts: Vec<_> = cases.into_iter().map(Summary::into_text).collect();
                global.show(&json!({"results": arguments}), |_| match worst {
                    None => "The signed rules have no cases.\n".to_owned(),
                    Some(_) => texts.join("\n") + &reports.written(),
                })?;
                Ok(worst.map_or(Exit::Indeterminate, Exit::from))
            }
            Self::Submit(submit) => submit.run(global),
            Self::Promote { case, rung, pin, valid_for, reason, mut signing } => {
                let gate = signing.gate.open(global)?;
                let standing = CaseStanding::of(&gate, &case)?;
                signing.holder.get_or_insert_with(|| standing.case.owner.to_string());
                let record = standing.promotion(rung, by_name(pin)?, reason)?;
                signing.submit(global, &gate, &[Role::Approver], record, valid_for)
            }
            Self::Except {
                case,
                target,
                kind,
                failure,
                task,
                max_uses,
                terms,
                valid_for,
                reason,
                signing,
            } => {
                let gate = signing.gate.open(global)?;
                let standing = CaseStanding::of(&gate, &case)?;
                let exception = standing.exception(kind, target, task, failure, reason);
                let terms = terms.under(standing.pin);
                let record = Record::Exception(Exception { max_uses, terms, ..exception });
                signing.submit(global, &gate, &[Role::Approver], record, valid_for)
            }
            Self::Exceptions(gate) => {
                list(global, &gate.open(global)?.exceptions()?, Report::exceptions)
            }
        }
    }
}
