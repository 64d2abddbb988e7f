//! The folders of witnesses that a user has named.
//!
//! A database names its gates' witnesses too, but a snapshot lacks those that came after it.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};

/// Lists `own` in the usual folder, if that can be written, and gives all the rest.
pub(super) fn others(usual: PathBuf, own: &Path) -> Vec<PathBuf> {
    let (list, own) = (usual.join("other-folders"), std::path::absolute(own).unwrap_or_default());
    let listed = std::fs::read_to_string(&list).unwrap_or_default();
    let mut folders = BTreeSet::from_iter(listed.lines().map(PathBuf::from));
    folders.extend(std::path::absolute(&usual));
    if !folders.remove(&own) {
        drop(std::fs::create_dir(usual));
        let file = File::options().create(true).append(true).open(list);
        drop(file.and_then(|mut file| file.write_all(format!("{}\n", own.display()).as_bytes())));
    }
    Vec::from_iter(folders)
}
