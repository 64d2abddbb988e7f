//! `laas attest`

use std::path::{Path, PathBuf};

use clap::Subcommand;
use jiff::Timestamp;
use laas_evidence::Role;
use laas_report::Report;
use laas_server::attest::{Attestation, Attested, Scope};
use laas_server::trace::Signers;
use laas_workflow::{Error, files, live};

use super::{LocationFlags, or_unsound};
use crate::flags::Global;
use crate::output::{Exit, pretty_json};

#[derive(Subcommand)]
pub enum Attest {
    /// Draw a period's sample, with every blocked outcome, and sign it as the gate
    #[command(
        after_help = "Example: laas attest build --from 2027-01-01T00:00:00Z --out attestation.json"
    )]
    Build {
        /// The start of the period, in RFC 3339 [default: the start of the trace]
        #[arg(long, value_name = "TIME")]
        from: Option<Timestamp>,
        /// Its end [default: now]
        #[arg(long, value_name = "TIME")]
        until: Option<Timestamp>,
        /// With --seed, allowed decisions to sample at each of CT3 and CT4; lower tiers get a tenth
        #[arg(long, value_name = "N", default_value_t = 200, value_parser = clap::value_parser!(u64).range(1..))]
        size: u64,
        /// Text that the auditor chose once the period was over [default: take every decision]
        #[arg(long, value_name = "TEXT")]
        seed: Option<String>,
        /// End the period with the last of these, which the auditor held when they chose the seed
        #[arg(long, value_name = "FILE")]
        anchors: Option<PathBuf>,
        /// A new file
        #[arg(long, value_name = "FILE")]
        out: PathBuf,
        /// Sign with this holder's gate key, if you have several
        #[arg(long = "as", value_name = "NAME")]
        holder: Option<String>,
        #[command(flatten)]
        location: LocationFlags,
    },
    /// Verify an attestation and add your signature, as an auditor, to its root
    #[command(
        after_help = "Example: laas attest countersign attestation.json --anchors anchors.jsonl"
    )]
    Countersign {
        #[command(flatten)]
        check: Check,
        /// The seed that you chose; a sample needs it, and the --anchors that you held then
        #[arg(long, value_name = "TEXT")]
        seed: Option<String>,
    },
    /// Verify an attestation offline; exits 2 if it is sound but no trusted auditor has signed it
    #[command(after_help = "Example: laas attest verify attestation.json --trust keys.pub")]
    Verify(Check),
}

#[derive(clap::Args)]
pub struct Check {
    /// The attestation
    file: PathBuf,
    /// Anchors that were kept elsewhere, which it must agree with
    #[arg(long, value_name = "FILE")]
    anchors: Option<PathBuf>,
    /// Accept this registry's gate and auditor keys too [default: the workspace's, if it has one]
    #[arg(long, value_name = "DIR")]
    registry: Option<PathBuf>,
}

fn write(path: &Path, attestation: &Attestation) -> Result<(), Error> {
    files::write_output(path, pretty_json(attestation)?.as_bytes(), &[])
}

fn show(global: &Global, attested: &Attested) -> Result<Exit, Error> {
    global.show(attested, Report::attestation)?;
    Ok(if attested.auditors.is_empty() { Exit::Indeterminate } else { Exit::Pass })
}

impl Attest {
    pub fn run(self, global: &Global) -> Result<Exit, Error> {
        let outcome = match self {
            Self::Build { from, until, size, seed, anchors, out, holder, location } => {
                let scope = Scope {
                    period: from.unwrap_or(Timestamp::MIN)..until.unwrap_or(Timestamp::MAX),
                    seed,
                    last_anchor: live::read_anchors(anchors.as_deref())?.pop(),
                    size,
                };
                build(global, &location.location(global)?, &scope, holder.as_deref(), &out)
            }
            Self::Countersign { check, seed } => check.run(global, true, seed.as_deref()),
            Self::Verify(check) => check.run(global, false, None),
        };
        or_unsound(global, outcome)
    }
}

fn build(
    global: &Global,
    location: &live::GateLocation,
    scope: &Scope,
    holder: Option<&str>,
    out: &Path,
) -> Result<Exit, Error> {
    if out.exists() {
        return Err(Error::request(
            format!("`{}` already exists, and may have been countersigned", out.display()),
            "choose a new name",
        ));
    }
    let key = location.key(&[Role::Gate], holder)?;
    let anchored = |state: &mut laas_server::Transaction| {
        state.anchor(&key).map(|()| state.policy().bundle().clone())
    };
    let bundle = location.open(false)?.transact(anchored)?;
    let (attestation, origin) =
        (location.trace()?.attest(scope, &bundle, &key)?, location.origin()?);
    let attested = attestation.verify(
        &Signers { trusted: &origin.trusted, ledger: Some(origin.snapshot()?.ledger()) },
        &[],
    )?;
    write(out, &attestation)?;
    show(global, &attested).map(|_| Exit::Pass)
}

impl Check {
    fn run(self, global: &Global, countersign: bool, seed: Option<&str>) -> Result<Exit, Error> {
        let workspace = global.workspace();
        let has_registry = self.registry.is_some() || workspace.registry().exists();
        let location =
            live::GateLocation { workspace, registry: self.registry, state: None, witnesses: None };
        let (trusted, snapshot) =
            (location.workspace.trust()?, has_registry.then(|| location.snapshot()).transpose()?);
        let signers = Signers {
            trusted: &trusted,
            ledger: snapshot.as_ref().map(|snapshot| snapshot.ledger()),
        };
        let (mut attestation, kept) =
            (live::read_attestation(&self.file)?, live::read_anchors(self.anchors.as_deref())?);
        if !countersign {
            return show(global, &attestation.verify(&signers, &kept)?);
        }
        let key = location.workspace.keys.held(signers.keys(Role::Auditor), "auditor")?;
        let attested = attestation.countersign(&signers, &kept, seed, &key)?;
        write(&self.file, &attestation)?;
        show(global, &attested)
    }
}
