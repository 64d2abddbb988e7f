//! `laas case submit`

use std::ffi::OsString;
use std::path::PathBuf;

use clap::Args;
use laas_evidence::{Independence, Name, Role};
use laas_gate::live::{Period, Record, Scalar, TestResult};
use laas_report::{Report, printable};
use laas_server::api::{Applied, Stored};
use laas_workflow::Error;
use laas_workflow::live::outside::{self, Offer, Reading, TestRun};
use laas_workflow::live::signing::by_name;
use serde::Serialize;

use super::{SigningFlags, fact, named};
use crate::flags::Global;
use crate::output::Exit;

#[derive(Args)]
#[command(
    after_help = "Example: laas case submit replay.xml --source replay --subject k8s-remediator \\\n           --digest build-41 --property incident_replay -- pytest --junitxml replay.xml"
)]
pub struct Submit {
    /// The file; its result is read from it
    file: PathBuf,
    /// A test command to run first; it must write the file, and its exit code is recorded
    #[arg(last = true)]
    command: Vec<OsString>,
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
    /// The exit code of tests that have already run
    #[arg(long, value_name = "CODE", conflicts_with = "command", allow_negative_numbers = true)]
    exit_code: Option<i32>,
    /// I0 to I4
    #[arg(long, value_name = "CLASS", default_value = "I0", value_parser = named::<Independence>)]
    independence: Independence,
    /// How long a pass counts
    #[arg(long, value_name = "PERIOD", default_value = "30d")]
    valid_for: Period,
    #[command(flatten)]
    signing: SigningFlags,
}

#[derive(Serialize)]
struct Submitted<'a> {
    #[serde(flatten)]
    stored: &'a Stored,
    result: TestResult,
    reason: Option<&'a str>,
    exit_code: Option<i32>,
}

impl Submit {
    pub fn run(self, global: &Global) -> Result<Exit, Error> {
        let (signing, roles) = (&self.signing, &[Role::Source]);
        // Tests can take hours, so the key is looked for first, and the gate is not held open.
        let Applied { rules, policy_digest, .. } = {
            let gate = signing.gate.open(global)?;
            signing.key(global, &gate, roles).and_then(|_| gate.policy())?
        };

        let mut words = self.command.into_iter();
        let command = words.next().map(|program| TestRun::Command(program, words.collect()));
        let offer = Offer {
            source: self.source,
            subject: self.subject,
            digest: self.digest,
            properties: self.property.into_iter().collect(),
            independence: self.independence,
            deps: by_name(self.dep)?,
            run: command.or(self.exit_code.map(TestRun::Ended)),
        };
        let Reading { evidence, reason } =
            outside::evidence(&rules, policy_digest, &self.file, offer)?;

        let (result, exit_code, reason) = (evidence.result, evidence.exit_code, reason.as_deref());
        let show = |stored: &Stored| {
            global.show(&Submitted { stored, result, reason, exit_code }, |_| {
                let why = reason.map(|why| format!(": {}", printable(why))).unwrap_or_default();
                format!("{}The file's result is `{result}`{why}.\n", Report::stored(stored).text())
            })
        };
        let (gate, record) = (signing.gate.open(global)?, Record::Evidence(evidence));
        let stored = signing.submit_with(global, &gate, roles, record, self.valid_for, show)?;
        Ok(match result {
            TestResult::Pass => stored,
            TestResult::Indeterminate if stored == Exit::Pass => Exit::Indeterminate,
            // A pipeline must be able to tell a failure that was lost from one that counts.
            TestResult::Fail | TestResult::Error if stored != Exit::Pass => Exit::Error,
            _ => Exit::Fail,
        })
    }
}
