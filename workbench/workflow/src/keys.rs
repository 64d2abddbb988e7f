//! Private keys, which live outside every workspace and are readable by their owner only.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::Duration;

use laas_evidence::{PublicKey, Role, SecretKey, TrustedKey, TrustedKeys};
use laas_registry::Ledger;

use crate::files::{create_folder, read_text, write_whole};
use crate::{Error, program};

/// A gate holds its state's lock while it signs, and a database takes that back after 15 seconds.
const SIGNING_TIMEOUT: Duration = Duration::from_secs(10);

fn sign_with(command: &str, message: &[u8]) -> Result<Vec<u8>, String> {
    program::run(None, command, &[], message, SIGNING_TIMEOUT)
}

/// Reads a trust file.
pub fn read_trust(path: &Path) -> Result<TrustedKeys, Error> {
    read_text(path)?.parse().map_err(|cause| Error::in_file(path, &cause))
}

/// The folder of a user's private keys.
#[derive(Clone, Debug)]
pub struct KeyStore(Option<PathBuf>);

impl KeyStore {
    /// The keys in this folder, or in `laas/keys` under the user's configuration folder.
    pub fn at(folder: Option<PathBuf>) -> Self {
        Self(folder.or_else(|| Some(dirs::config_dir()?.join("laas").join("keys"))))
    }

    /// Where the private half of a key is kept.
    pub fn path_of(&self, key: PublicKey) -> Result<PathBuf, Error> {
        Ok(self.folder()?.join(format!("{}.key", key.hex())))
    }

    /// A folder beside the keys, for other things that are the user's own and outlast a workspace.
    pub fn beside(&self, name: &str) -> Result<PathBuf, Error> {
        Ok(self.folder()?.join(name))
    }

    pub(crate) fn folder(&self) -> Result<&Path, Error> {
        self.0.as_deref().ok_or_else(|| {
            Error::request("there is no folder for private keys", "set `LAAS_KEY_DIR`")
        })
    }

    /// Refuses a folder that would be committed or copied along with a workspace.
    pub(crate) fn check_outside(&self, workspace: &Path) -> Result<(), Error> {
        let folder = self.folder()?;
        if resolved(folder)?.starts_with(resolved(workspace)?) {
            let fault = format!("the key folder `{}` is inside the workspace", folder.display());
            return Err(Error::request(fault, "set `LAAS_KEY_DIR` to a folder outside it"));
        }
        Ok(())
    }

    /// Makes and stores a key.
    pub(crate) fn generate(&self) -> Result<SecretKey, Error> {
        let folder = self.folder()?;
        let key = SecretKey::generate().map_err(|cause| Error::in_file(folder, &cause))?;
        self.keep(&key).map(|()| key)
    }

    /// From now on, signs for this key through a program, once that has shown that it can.
    pub fn link(&self, key: PublicKey, command: &str) -> Result<(), Error> {
        let path = self.path_of(key)?;
        if path.exists() && !self.held([key], "such")?.is_held_elsewhere() {
            return Err(Error::content(&path, "it holds this key's secret", "remove it first"));
        }
        self.keep(&SecretKey::held_by(key, command, sign_with)?)
    }

    fn keep(&self, key: &SecretKey) -> Result<(), Error> {
        create_folder(self.folder()?)?;
        write_whole(&self.path_of(key.public())?, key.reveal().as_bytes(), true)
    }

    /// A key that is held here and may write to this registry.
    pub(crate) fn validator(&self, ledger: &Ledger) -> Result<SecretKey, Error> {
        let keys = ledger.keys().map(|state| state.key.key);
        self.held(keys.filter(|&key| ledger.is_validator(key)), "validator")
    }

    /// The one holder's key that is here and has the first of these roles that any has.
    pub(crate) fn signer(
        &self,
        ledger: &Ledger,
        roles: &[Role],
        holder: Option<&str>,
    ) -> Result<SecretKey, Error> {
        let current = ledger.keys().filter(|state| !state.revoked).map(|state| state.key.clone());
        self.signer_among(&Vec::from_iter(current), roles, holder)
    }

    /// The same, of the keys that may sign now.
    pub fn signer_among(
        &self,
        current: &[TrustedKey],
        roles: &[Role],
        holder: Option<&str>,
    ) -> Result<SecretKey, Error> {
        let here = |key: &&TrustedKey| {
            holder.is_none_or(|name| key.name == name)
                && self.path_of(key.key).is_ok_and(|path| path.exists())
        };
        let current = || current.iter().filter(here);
        let with =
            |role: &Role| current().filter(|key| key.roles.contains(role)).collect::<Vec<_>>();
        let keys = roles.iter().map(with).find(|keys| !keys.is_empty()).unwrap_or_default();
        let names: BTreeSet<_> = keys.iter().map(|key| key.name.as_str()).collect();
        if names.len() > 1 {
            let names = Vec::from_iter(names).join(", ");
            return Err(Error::request(
                format!("several of your keys could sign this: {names}"),
                "choose one with `--as NAME`",
            ));
        }
        let role = roles.first().unwrap_or(&Role::Validator).to_string();
        let whose = holder.map(|name| format!("`{name}` ")).unwrap_or_default();
        self.held(keys.iter().map(|key| key.key), &format!("{whose}{role}"))
    }

    /// The private half of the first of these keys that is here.
    pub fn held(
        &self,
        keys: impl IntoIterator<Item = PublicKey>,
        kind: &str,
    ) -> Result<SecretKey, Error> {
        for key in keys {
            let path = self.path_of(key)?;
            if path.exists() {
                check_private(&path)?;
                return SecretKey::read(&read_text(&path)?, key, sign_with)
                    .map_err(|cause| Error::in_file(&path, &cause));
            }
        }
        Err(Error::request(
            format!("`{}` holds no {kind} key of this registry", self.folder()?.display()),
            "set `LAAS_KEY_DIR`, or run `laas key new` and have a validator `laas key add` it",
        ))
    }
}

/// A path with its links followed as far as it exists.
fn resolved(path: &Path) -> Result<PathBuf, Error> {
    let absolute = std::path::absolute(path).map_err(Error::io("find", path))?;
    let resolve =
        |part: &Path| Some(part.canonicalize().ok()?.join(absolute.strip_prefix(part).ok()?));
    Ok(absolute.ancestors().find_map(resolve).unwrap_or_else(|| absolute.clone()))
}

/// Kubernetes keeps a Secret's files in a folder such as `..2027_01_02_10_00_00.123`, which only
/// their pod can see.
#[cfg(unix)]
fn is_in_secret_volume(path: &Path) -> bool {
    let real = path.canonicalize().unwrap_or_default();
    real.parent()
        .and_then(Path::file_name)
        .is_some_and(|name| name.as_encoded_bytes().starts_with(b".."))
}

fn check_private(path: &Path) -> Result<(), Error> {
    #[cfg(unix)]
    {
        use std::os::unix::fs::PermissionsExt;
        let mode = path.metadata().map_err(Error::io("read", path))?.permissions().mode() & 0o777;
        let forbidden = if is_in_secret_volume(path) { 0o022 } else { 0o077 };
        // 0440 is how a key that root owns is handed to a service's group.
        if mode & forbidden != 0 && mode != 0o440 {
            return Err(Error::content(
                path,
                "others can read this private key",
                "run `chmod 600` on it",
            ));
        }
    }
    Ok(())
}
