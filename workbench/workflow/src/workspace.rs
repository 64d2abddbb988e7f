//! A team's folder of policy, data, registry and reports.

use std::path::{Path, PathBuf};

use jiff::Timestamp;
use laas_evidence::{Name, Role, SecretKey, TrustedKey, TrustedKeys};
use laas_policy::{BUILT_IN_BUNDLE, Bundle};
use laas_registry::{Publisher, RegistryError, Snapshot};

use crate::Error;
use crate::files::{create_folder, read_text, write_whole};
use crate::keys::{KeyStore, read_trust};

const BUNDLE: &str = "bundle/data.json";
pub(crate) const TRUST: &str = "trust.pub";

/// Where a job finds its policy, registry and keys. The folder need not be a workspace yet.
#[derive(Clone, Debug)]
pub struct Workspace {
    /// The folder.
    pub root: PathBuf,
    /// A bundle to use in place of the folder's.
    pub bundle_file: Option<PathBuf>,
    /// Trusted keys to use in place of the folder's.
    pub trust_file: Option<PathBuf>,
    /// The user's private keys.
    pub keys: KeyStore,
}

impl Workspace {
    /// The registry's folder.
    pub fn registry(&self) -> PathBuf {
        self.root.join("registry")
    }

    /// The folder's own trust file.
    pub fn own_trust_file(&self) -> PathBuf {
        self.root.join(TRUST)
    }

    /// The bundle's file, unless the built-in one applies.
    pub fn bundle_path(&self) -> Option<PathBuf> {
        // A broken link is a bundle that cannot be read, not the absence of one.
        let own = Some(self.root.join(BUNDLE)).filter(|path| path.symlink_metadata().is_ok());
        self.bundle_file.clone().or(own)
    }

    /// The given bundle, or else the folder's, or else the built-in one.
    pub fn bundle(&self) -> Result<Bundle, Error> {
        match self.bundle_path() {
            Some(path) => {
                Bundle::parse(&read_text(&path)?).map_err(|cause| Error::in_file(&path, &cause))
            }
            None => Bundle::parse(BUILT_IN_BUNDLE)
                .map_err(|cause| Error::in_file(Path::new(BUNDLE), &cause)),
        }
    }

    /// The given trusted keys, or else the folder's.
    pub fn trust(&self) -> Result<TrustedKeys, Error> {
        if self.trust_file.is_none() && !self.registry().exists() {
            return Err(RegistryError::Absent(self.registry().display().to_string()).into());
        }
        read_trust(&self.trust_file.clone().unwrap_or_else(|| self.own_trust_file()))
    }

    /// The registry, verified.
    pub fn snapshot(&self) -> Result<Snapshot, Error> {
        Ok(Snapshot::load(&self.registry(), &self.trust()?)?)
    }

    /// The registry, locked for writing, and a key to sign with.
    pub(crate) fn publisher(
        &self,
        verifier: Option<&Name>,
    ) -> Result<(Publisher, SecretKey), Error> {
        let publisher = Publisher::open(&self.registry(), &self.trust()?, verifier)?;
        let key = self.keys.validator(publisher.ledger())?;
        Ok((publisher, key))
    }

    /// The signed policy, which is what recorded evidence is judged by. Judging must never change
    /// it, so a bundle with other criteria is refused.
    pub(crate) fn signed_bundle(&self, publisher: &Publisher) -> Result<Bundle, Error> {
        let (signed, criteria) = (publisher.bundle()?, self.bundle()?.criteria());
        signed.filter(|signed| signed.criteria() == criteria).ok_or_else(|| {
            Error::request(
                "the bundle's tolerances or limits are not those that the registry signed",
                "to make it the policy that every gate applies, run `laas registry pin`",
            )
        })
    }

    /// Makes the folder a workspace with a new key and these starter files, by name. Files that are
    /// already there are kept. The registry comes last, so a run that fails can be repeated.
    pub fn init(&self, holder: &Name, starters: &[(&str, &str)]) -> Result<TrustedKey, Error> {
        if let Some(taken) =
            [self.registry(), self.own_trust_file()].iter().find(|path| path.exists())
        {
            let fault = format!("`{}` already exists", taken.display());
            return Err(Error::request(
                fault,
                "use that workspace as it is, or choose another folder",
            ));
        }
        let bundle = self.bundle()?;
        self.keys.check_outside(&self.root)?;
        for folder in ["bundle", "datasets", "reports"] {
            create_folder(&self.root.join(folder))?;
        }
        for (name, text) in [(BUNDLE, bundle.text())].iter().chain(starters) {
            if self.root.join(name).symlink_metadata().is_err() {
                write_whole(&self.root.join(name), text.as_bytes(), false)?;
            }
        }
        let key = self.keys.generate()?;
        let founder = TrustedKey::new(key.public(), [Role::Validator].into(), holder.to_string());
        write_whole(&self.own_trust_file(), format!("{founder}\n").as_bytes(), false)
            .and_then(|()| {
                let now = Timestamp::now();
                Ok(Publisher::create(&self.registry(), &key, holder.as_str(), &bundle, now)?)
            })
            .inspect_err(|_| {
                if !self.registry().exists() {
                    drop(std::fs::remove_file(self.own_trust_file()));
                }
            })
    }
}
