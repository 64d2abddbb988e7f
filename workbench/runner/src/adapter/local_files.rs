//! The files that count as a program besides those that its command names.
//!
//! No reading of its text could find all that it uses, so they go by where they are. A folder of its
//! own counts whole. In one that it shares with plans, records and results, only code does.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use walkdir::{DirEntry, WalkDir};

use crate::RunError;

const CODE: &str = "py pyx so js mjs cjs ts mts sh bash rb pl pm lua php R r jl awk jq rego";
/// These say what a command such as `make judge` runs.
const RECIPES: [&str; 4] = ["Makefile", "justfile", "package.json", "pyproject.toml"];
/// What changes with every run.
const OUTPUTS: &str = "log pyc journal";
/// Folders with one of these in them hold installed packages, or what a build made.
const FOREIGN: [&str; 3] = ["pyvenv.cfg", "conda-meta", "CACHEDIR.TAG"];
const MOST_FILES: usize = 10_000;

fn has_extension(path: &Path, among: &str) -> bool {
    path.extension().is_some_and(|found| among.split(' ').any(|it| found == it))
}

fn is_own(entry: &DirEntry) -> bool {
    let (name, path) = (entry.file_name().to_string_lossy(), entry.path());
    let is_foreign = || {
        name.starts_with('.')
            || name == "node_modules"
            || FOREIGN.iter().any(|mark| path.join(mark).exists())
            // This is how `laas` marks the folders that it makes.
            || std::fs::read(path.join(".gitignore")).is_ok_and(|rules| rules == b"*\n")
    };
    entry.depth() == 0 || !entry.file_type().is_dir() || !is_foreign()
}

/// For a command that runs in `folder`, and names the files in `named`.
pub(super) fn beside(named: &[PathBuf], folder: &Path) -> Result<BTreeSet<PathBuf>, RunError> {
    let folder = folder.canonicalize().map_err(RunError::io(folder))?;
    let named: BTreeSet<_> = named.iter().flat_map(|path| path.canonicalize()).collect();
    let scripts = named.iter().filter(|path| has_extension(path, CODE));
    let mut homes: BTreeSet<_> = scripts.filter_map(|script| script.parent()).collect();
    if homes.is_empty() {
        homes.insert(&folder);
    }
    let mut files = BTreeSet::new();
    for home in homes {
        let is_whole = home != folder && home.starts_with(&folder);
        let entries = WalkDir::new(home).follow_links(true).into_iter().filter_entry(is_own);
        let counts = |path: &PathBuf| {
            let is_code = has_extension(path, CODE) || RECIPES.iter().any(|it| path.ends_with(it));
            (is_code || is_whole && !has_extension(path, OUTPUTS))
                && path.is_file()
                && !named.contains(path)
        };
        files
            .extend(entries.flatten().map(DirEntry::into_path).filter(counts).take(MOST_FILES + 1));
    }
    if files.len() > MOST_FILES {
        let fault =
            format!("the program's folder has over {MOST_FILES} files that count as part of it");
        return Err(RunError::setting(
            fault,
            "give its script a folder of its own, such as `judge/`",
        ));
    }
    Ok(files)
}
