//! Private keys, which live outside every workspace and are readable by their owner only.

use std::path::{Path, PathBuf};

use laas_evidence::{PublicKey, SecretKey, TrustedKeys};
use laas_registry::Ledger;

use crate::Error;
use crate::files::{create_folder, read_text, write_whole};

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

    fn folder(&self) -> Result<&Path, Error> {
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
        create_folder(folder)?;
        write_whole(&self.path_of(key.public())?, key.reveal().as_bytes(), true)?;
        Ok(key)
    }

    /// A key that is held here and may write to this registry.
    pub(crate) fn validator(&self, ledger: &Ledger) -> Result<SecretKey, Error> {
        for key in ledger.keys().map(|state| state.key.key).filter(|&key| ledger.is_validator(key))
        {
            let path = self.path_of(key)?;
            if path.exists() {
                check_private(&path)?;
                return read_text(&path)?.parse().map_err(|cause| Error::in_file(&path, &cause));
            }
        }
        Err(Error::request(
            format!("`{}` holds no validator key of this registry", self.folder()?.display()),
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

fn check_private(path: &Path) -> Result<(), Error> {
    #[cfg(unix)]
    {
        use std::os::unix::fs::PermissionsExt;
        if path.metadata().map_err(Error::io("read", path))?.permissions().mode() & 0o077 != 0 {
            return Err(Error::content(
                path,
                "others can read this private key",
                "run `chmod 600` on it",
            ));
        }
    }
    Ok(())
}
