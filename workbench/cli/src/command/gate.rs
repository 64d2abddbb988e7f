//! `laas gate`

use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use clap::Subcommand;
use laas_engine::text::{count, counted};
use laas_gate::{Decision, Declared};
use laas_report::Report;
use laas_workflow::{Error, files, gate};

use crate::flags::Global;
use crate::output::{Exit, pretty_json, print, written};

#[derive(Subcommand)]
pub enum Gate {
    /// Decide on decision records by a registry; exits 0 only if every one is allowed
    #[command(
        after_help = "Example: laas gate check record.json --registry registry --trust trust.pub"
    )]
    Check {
        /// One JSON record, an array or JSON Lines; `-` is standard input
        records: PathBuf,
        /// Believe this registry, and nothing that a record claims of its verifier; needs --trust
        #[arg(long, value_name = "DIR", requires = "trust")]
        registry: Option<PathBuf>,
        /// An earlier checkpoint; a registry that was rolled back or forked since is refused
        #[arg(long, value_name = "FILE", requires = "registry")]
        since: Option<PathBuf>,
    },
    /// Apply the obligations to records, taking their claims as they stand; allows nothing
    #[command(
        after_help = "Exits 0 if all comply, as a properly blocked action does.\n\nExample: laas gate lint records.jsonl"
    )]
    Lint {
        /// One JSON record, an array or JSON Lines; `-` is standard input
        records: PathBuf,
    },
    /// Turn the description of an action into a decision record
    #[command(
        after_help = "Example: laas gate emit action.json --registry registry --trust trust.pub --out record.json"
    )]
    Emit {
        /// The description, as JSON [default: standard input]
        action: Option<PathBuf>,
        /// The reference emitter's name for ACTION
        #[arg(long, short, value_name = "FILE", conflicts_with = "action", hide_short_help = true)]
        input: Option<PathBuf>,
        /// Write the record here and not to standard output
        #[arg(long, short, value_name = "FILE", alias = "output")]
        out: Option<PathBuf>,
        /// Take what is said of the verifier from this registry; needs --trust
        #[arg(long, value_name = "DIR", requires = "trust")]
        registry: Option<PathBuf>,
        /// Declare that the bundle is signed; a registry establishes it
        #[arg(long)]
        bundle_signed: bool,
        /// Declare that the gate runs where the actor cannot touch it
        #[arg(long)]
        out_of_process: bool,
    },
    #[command(flatten)]
    Operate(super::live::operate::Operate),
    #[command(flatten)]
    Sign(super::live::sign::Sign),
}

fn open(
    global: &Global,
    registry: Option<&Path>,
    since: Option<&Path>,
) -> Result<laas_gate::Gate, Error> {
    if registry.is_none() && global.trust.is_some() {
        return Err(Error::request(
            "`--trust` was given with no registry to verify",
            "add `--registry DIR`",
        ));
    }
    gate::open(&global.workspace(), registry.zip(global.trust.as_deref()), since)
}

impl Gate {
    pub fn run(self, global: &Global) -> Result<Exit, Error> {
        match self {
            Self::Operate(command) => command.run(global),
            Self::Sign(command) => command.run(global),
            Self::Check { registry: None, .. } => Err(Error::request(
                "`gate check` needs `--registry DIR --trust FILE`, since a record's own claims prove nothing",
                "`laas gate lint` applies the obligations without a registry",
            )),
            Self::Lint { .. } if global.trust.is_some() => Err(Error::request(
                "`gate lint` verifies nothing, so it takes no `--trust`",
                "use `laas gate check` with `--registry DIR`",
            )),
            Self::Lint { records } => check(global, &records, &open(global, None, None)?),
            Self::Check { records, registry, since } => {
                check(global, &records, &open(global, registry.as_deref(), since.as_deref())?)
            }
            Self::Emit { action, input, out, registry, bundle_signed, out_of_process } => {
                let gate = open(global, registry.as_deref(), None)?;
                let source = action.or(input).unwrap_or_else(|| "-".into());
                let declared = Declared { bundle_signed, out_of_process };
                let record = pretty_json(&gate.emit(
                    &files::read_text(&source)?,
                    declared,
                    global.time(),
                )?)?;
                let inputs: Vec<_> =
                    [Some(source), registry, global.trust.clone()].into_iter().flatten().collect();
                out.map_or_else(
                    || print(&record),
                    |path| files::write_output(&path, record.as_bytes(), &inputs),
                )?;
                Ok(Exit::Pass)
            }
        }
    }
}

fn check(global: &Global, records: &Path, gate: &laas_gate::Gate) -> Result<Exit, Error> {
    let render = |position, decision: &Decision, out: &mut Vec<u8>| match global.json {
        true => decision.write_json_line(out),
        false => out.extend(Report::gate_decision(position, decision).text().bytes()),
    };
    let (mut out, mut outcome) = (BufWriter::with_capacity(1 << 16, io::stdout().lock()), Ok(()));
    let mut write_bytes = |bytes: &[u8]| {
        if outcome.is_ok() {
            outcome = out.write_all(bytes);
        }
    };
    let linting = global.trust.is_none();
    let accepted =
        |decision: &Decision| if linting { decision.compliant } else { decision.allowed };
    let (total, refused) =
        gate::check(gate, records, global.time(), accepted, render, &mut write_bytes)?;
    let mut write = |text: &str| write_bytes(text.as_bytes());
    if !global.json {
        if total > 1 {
            write(&format!(
                "\n{} of {} {}.\n",
                count((total - refused) as u64),
                counted(total as u64, "record"),
                if linting { "compliant" } else { "allowed" }
            ));
        }
        if linting {
            write(
                "The records' claims were not verified, so nothing is allowed. `laas gate check` decides that.\n",
            );
        }
        if let retired @ [_, ..] = gate.bundle().retired().as_slice() {
            write(&format!("The bundle has retired {}.\n", retired.join(", ")));
        }
    }
    written(outcome.and_then(|()| out.flush()))?;
    Ok(if refused == 0 { Exit::Pass } else { Exit::Fail })
}
