//! `laas attest`

use std::path::{Path, PathBuf};

use clap::Subcommand;
use jiff::Timestamp;
use laas_evidence::Role;
use laas_server::attest::{Attestation, Attested, Scope};
use laas_server::trace::Signers;
use laas_workflow::{Error, files, live};

use super::{SiteFlags, or_unsound};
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
        /// Allowed decisions to sample at each of CT3 and CT4; lower tiers get a tenth
        #[arg(long, value_name = "N", default_value_t = 200, value_parser = clap::value_parser!(u64).range(1..))]
        size: u64,
        /// Text that the auditor chose once the period was over [default: the last anchor's digest]
        #[arg(long, value_name = "TEXT")]
        seed: Option<String>,
        /// A new file
        #[arg(long, value_name = "FILE")]
        out: PathBuf,
        /// Sign with this holder's gate key, if you have several
        #[arg(long = "as", value_name = "NAME")]
        holder: Option<String>,
        #[command(flatten)]
        site: SiteFlags,
    },
    /// Verify an attestation and add your signature, as an auditor, to its root
    #[command(
        after_help = "Example: laas attest countersign attestation.json --anchors anchors.jsonl"
    )]
    Countersign(Check),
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
    global.show(attested, laas_report::live::attestation)?;
    Ok(if attested.auditors.is_empty() { Exit::Indeterminate } else { Exit::Pass })
}

impl Attest {
    pub fn run(self, global: &Global) -> Result<Exit, Error> {
        let outcome = match self {
            Self::Build { from, until, size, seed, out, holder, site } => {
                let scope = Scope {
                    period: from.unwrap_or(Timestamp::MIN)..until.unwrap_or(Timestamp::MAX),
                    seed,
                    size,
                };
                build(global, &site.site(global)?, &scope, holder.as_deref(), &out)
            }
            Self::Countersign(check) => check.run(global, true),
            Self::Verify(check) => check.run(global, false),
        };
        or_unsound(global, outcome)
    }
}

fn build(
    global: &Global,
    site: &live::Site,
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
    let key = site.key(&[Role::Gate], holder)?;
    let anchored = |session: &mut laas_server::Session| {
        session.anchor(&key).map(|()| session.policy().bundle().clone())
    };
    let bundle = site.open(false)?.transact(Timestamp::now(), anchored)?;
    let (attestation, origin) = (site.trace()?.attest(scope, &bundle, &key)?, site.origin()?);
    let attested = attestation.verify(
        &Signers { trusted: &origin.trusted, ledger: Some(origin.snapshot()?.ledger()) },
        &[],
    )?;
    write(out, &attestation)?;
    show(global, &attested).map(|_| Exit::Pass)
}

impl Check {
    fn run(self, global: &Global, countersign: bool) -> Result<Exit, Error> {
        let workspace = global.workspace();
        let has_registry = self.registry.is_some() || workspace.registry().exists();
        let site = live::Site { workspace, registry: self.registry, state: None };
        let (trusted, snapshot) =
            (site.workspace.trust()?, has_registry.then(|| site.snapshot()).transpose()?);
        let signers = Signers {
            trusted: &trusted,
            ledger: snapshot.as_ref().map(|snapshot| snapshot.ledger()),
        };
        let (mut attestation, kept) =
            (live::read_attestation(&self.file)?, live::read_anchors(self.anchors.as_deref())?);
        if !countersign {
            return show(global, &attestation.verify(&signers, &kept)?);
        }
        let key = site.workspace.keys.held(signers.keys(Role::Auditor), "auditor")?;
        let attested = attestation.countersign(&signers, &kept, &key)?;
        write(&self.file, &attestation)?;
        show(global, &attested)
    }
}
