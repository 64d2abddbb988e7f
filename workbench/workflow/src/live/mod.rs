//! The live gate's jobs: sign its rules, start it, and hand it signed records.

mod archive;
mod bom;
mod client;
mod export;
pub mod outside;
mod pinning;
mod plans;
pub mod signing;
mod webhook;
mod witness_folders;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

pub use archive::{FolderArchive, ProgramArchive, read_anchors};
pub use bom::cyclonedx;
pub use client::{GateClient, RemoteGate};
pub use export::{export_inputs, export_trace};
use laas_evidence::{Role, SecretKey};
use laas_gate::live::rules::Case;
use laas_gate::live::{Argument, Period, Rules, Scalar};
use laas_registry::Snapshot;
use laas_server::attest::Attestation;
use laas_server::trace::Trace;
use laas_server::{Anchoring, GateState, Origin, StateAddress, StateOptions, system_clock};
pub use pinning::{PinOptions, is_pinned, pin};
pub use plans::Plans;
use serde::de::DeserializeOwned;
pub use webhook::Webhook;

use crate::files::{MAX_RECORDS_BYTES, folder_of, read_bytes, read_text};
use crate::{Error, Workspace};

/// Where a gate's registry and state are.
pub struct GateLocation {
    /// The user's keys, and the registry and trust file unless others are named.
    pub workspace: Workspace,
    /// Another registry.
    pub registry: Option<PathBuf>,
    /// A folder or a `postgres://` address. The default is a folder for this registry in the user's data folder.
    pub state: Option<PathBuf>,
    /// Where a new witness goes. The default is beside the user's keys.
    pub witnesses: Option<PathBuf>,
}

impl GateLocation {
    /// The registry and the keys to verify it by.
    pub fn origin(&self) -> Result<Origin, Error> {
        let registry = self.registry.clone().unwrap_or_else(|| self.workspace.registry());
        // A pipe can be read only once.
        let trust_file = self.workspace.trust_file.clone().filter(|file| file.is_file());
        Ok(Origin { registry, trusted: self.workspace.trust()?, trust_file })
    }

    /// The registry, verified.
    pub fn snapshot(&self) -> Result<Snapshot, Error> {
        Ok(self.origin()?.snapshot()?)
    }

    /// The state holds a secret and payloads, so by default it is outside every workspace.
    pub fn state(&self) -> Result<StateAddress, Error> {
        if let Some(given) = &self.state {
            return Ok(StateAddress::parse(given)?);
        }
        let data = dirs::data_local_dir().ok_or_else(|| {
            Error::request("there is no folder for the gate's state", "give `--state`")
        })?;
        // A state must be found even while its registry has only partly arrived.
        let verified = || self.snapshot().map(|snapshot| snapshot.checkpoint().origin);
        let origin = Snapshot::origin_in(&self.origin()?.registry).map_or_else(verified, Ok)?;
        Ok(data.join("laas").join(format!("gate-{:.16}", origin.hex())).into())
    }

    /// What the state is opened with. `protected` is as in [`StateOptions`].
    pub fn options(&self, protected: bool) -> Result<StateOptions, Error> {
        let origin = self.origin()?;
        if self.workspace.bundle_file.is_some()
            && !origin.snapshot()?.pins(&self.workspace.bundle()?)
        {
            return Err(crate::gate::unsigned_bundle());
        }
        let beside_keys = || self.workspace.keys.beside("witnesses");
        let (address, witnesses) =
            (self.state()?, self.witnesses.clone().map_or_else(beside_keys, Ok)?);
        let usual = beside_keys().ok();
        Ok(StateOptions {
            other_witnesses: usual.map_or(Vec::new(), |it| witness_folders::others(it, &witnesses)),
            address,
            origin,
            witnesses,
            protected,
            clock: system_clock(),
        })
    }

    /// Opens the state, and makes it if there is none. A registry's second state would know nothing
    /// of what its first has spent, so one is made only `afresh`.
    pub fn create(&self, afresh: bool) -> Result<GateState, Error> {
        let options = self.options(false)?;
        if !afresh && !GateState::is_first(&options)? && !GateState::exists(&options.address)? {
            return Err(Error::request(
                format!(
                    "this registry has had a gate's state, and there is none in `{}`",
                    options.address
                ),
                "name it with `--state`, or use `laas gate move` or `laas gate restore`; `--afresh` makes another, which knows nothing of what was spent",
            ));
        }
        Ok(GateState::create(options)?)
    }

    /// Makes the first state that this registry has had, in a folder, and says whether it did.
    pub fn create_if_new(&self) -> Result<bool, Error> {
        let options = self.options(false)?;
        let is_new = matches!(options.address, StateAddress::Folder(_))
            && GateState::is_first(&options)?
            && !GateState::exists(&options.address)?;
        is_new.then(|| GateState::create(options)).transpose()?;
        Ok(is_new)
    }

    /// Opens a state that exists.
    pub fn open(&self, protected: bool) -> Result<GateState, Error> {
        Ok(GateState::open(self.options(protected)?)?)
    }

    /// The trace, for reading.
    pub fn trace(&self) -> Result<Trace, Error> {
        Ok(Trace::open(&self.state()?)?)
    }

    /// A key of the user's that has this role, and this name if one is given.
    pub fn key(&self, roles: &[Role], holder: Option<&str>) -> Result<SecretKey, Error> {
        self.workspace.keys.signer(self.snapshot()?.ledger(), roles, holder)
    }

    /// Signs with the user's gate key, and with another of theirs once that is revoked.
    pub fn anchoring(&self, holder: Option<String>, every: Period) -> Result<Anchoring, Error> {
        let mut anchoring = Anchoring::new(self.key(&[Role::Gate], holder.as_deref())?, every);
        let keys = self.workspace.keys.clone();
        anchoring.successor = Some(Box::new(move |current| {
            keys.signer_among(current, &[Role::Gate], holder.as_deref())
                .map_err(|why| why.to_string())
        }));
        Ok(anchoring)
    }
}

/// Reads and checks an assurance case.
pub fn read_case(path: &Path) -> Result<Case, Error> {
    Case::from_toml(&read_text(path)?).map_err(|cause| Error::in_file(path, &cause))
}

/// Reads one flat JSON object of facts. A null is a fact that is not known.
fn read_facts(path: &Path) -> Result<BTreeMap<String, Option<Scalar>>, Error> {
    read_json(path, "write one flat object of facts")
}

/// Tests a case's defeaters on the facts in a JSON file, and stores nothing.
pub fn check_case(case: &Path, facts: &Path) -> Result<Argument, Error> {
    let known = read_facts(facts)?.into_iter().filter_map(|(name, value)| Some((name, value?)));
    Ok(Argument::dry_run(&read_case(case)?, &known.collect()))
}

/// Reads a rules file and the cases that it lists.
pub(crate) fn read_rules(path: &Path) -> Result<Rules, Error> {
    let rules = Rules::from_toml(&read_text(path)?, |case| read_case(&folder_of(path).join(case)));
    rules.map_err(|error| match error {
        Error::Gate(cause) => Error::in_file(path, &cause),
        other => other,
    })
}

/// Reads a small JSON file in which no key is repeated.
fn read_json<T: DeserializeOwned>(path: &Path, help: &str) -> Result<T, Error> {
    let text = read_text(path)?;
    laas_policy::parse_strict_json(&text)
        .map_err(|cause| Error::content(path, cause.to_string(), help))
}

/// Reads an attestation. One that cannot be read is unsound, as one that was altered is.
pub fn read_attestation(path: &Path) -> Result<Attestation, Error> {
    let read = serde_json::from_slice(&read_bytes(path, MAX_RECORDS_BYTES)?);
    Ok(read.map_err(|cause| {
        laas_server::Error::Unsound(format!("`{}` is not an attestation: {cause}", path.display()))
    })?)
}
