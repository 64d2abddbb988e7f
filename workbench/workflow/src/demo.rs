//! The synthetic samples that are compiled into the binary.

use std::path::{Path, PathBuf};

use include_dir::{Dir, include_dir};

use crate::Error;
use crate::files::create_folder;

static SAMPLES: Dir = include_dir!("$CARGO_MANIFEST_DIR/../../datasets");

/// The folder for a demo: the one asked for, which must be empty, or else a new one.
pub fn choose_folder(asked: Option<PathBuf>) -> Result<PathBuf, Error> {
    let is_free = |path: &PathBuf| {
        !path.exists() || path.read_dir().is_ok_and(|mut entries| entries.next().is_none())
    };
    let numbered = (2..1000).map(|number| format!("laas-demo-{number}"));
    let folder = asked.or_else(|| {
        std::iter::once("laas-demo".to_owned()).chain(numbered).map(PathBuf::from).find(is_free)
    });
    folder.filter(is_free).ok_or_else(|| {
        Error::request("the demo's folder is not empty", "name a new or empty folder")
    })
}

/// Copies the samples into a workspace.
pub fn write_samples(root: &Path) -> Result<(), Error> {
    let folder = root.join("datasets");
    create_folder(&folder)?;
    SAMPLES.extract(&folder).map_err(Error::io("write", &folder))
}
