//! Lists of hashed case ids, which the registry names by digest and does not hold.

use std::path::PathBuf;

use laas_evidence::Digest;

use crate::files::{create_folder, write_whole};
use crate::{Error, Workspace};

/// Hashed ids can still be guessed, so the lists are kept out of git and may be deleted.
pub(crate) const CASES: &str = "cases";

impl Workspace {
    fn list_path(&self, list: Digest) -> PathBuf {
        self.root.join(CASES).join(format!("{}.ids", list.hex()))
    }

    pub(crate) fn keep_list(&self, list: &[u8]) -> Result<Digest, Error> {
        let digest = Digest::of(list);
        if std::fs::read(self.list_path(digest)).is_ok_and(|kept| kept == list) {
            return Ok(digest);
        }
        create_folder(&self.root.join(CASES))?;
        write_whole(&self.root.join(CASES).join(".gitignore"), b"*\n", false)?;
        write_whole(&self.list_path(digest), list, true).map(|()| digest)
    }

    /// Nothing, when it is gone or has been changed.
    pub(crate) fn kept_list(&self, digest: Digest) -> Option<Vec<u8>> {
        std::fs::read(self.list_path(digest)).ok().filter(|list| Digest::of(list) == digest)
    }
}
