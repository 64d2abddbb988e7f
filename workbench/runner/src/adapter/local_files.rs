//! The files of its own that a program is made of, found by following the names in its text.
//!
//! An edit to any of them makes it another verifier. Taking in a file too many costs a rerun, and
//! leaving one out keeps stale verdicts, so a name that may be a module counts as one.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use walkdir::{DirEntry, WalkDir};

use crate::RunError;

const CODE: &str = "py pyx so js mjs cjs ts mts sh bash rb pl pm lua php R r jl awk jq sql rego";
const SETTINGS: &str = "json yaml yml toml ini cfg conf";
/// A line with one of these may name a module or a package without its extension.
const IMPORTS: &str = "import from require require_relative source use include load";
/// Signs that a line reads the file that it names, or writes it.
const READS: [&str; 6] = ["open", "read", "load", "cat ", "grep ", "<"];
const WRITES: [&str; 11] =
    ["\"w", "'w", "\"a\"", "'a'", "\"a+", "'a+", "write", "append", "dump", "touch", ">"];
/// Lines that add to where modules are looked for, and that import by a computed name.
const SEARCH_PATHS: [&str; 4] = ["sys.path", "PYTHONPATH", "NODE_PATH", "LOAD_PATH"];
const COMPUTED: [&str; 2] = ["import_module", "__import__"];
const MOST_FILES: usize = 10_000;

fn has_extension(path: &Path, among: &str) -> bool {
    path.extension().is_some_and(|found| among.split(' ').any(|it| found == it))
}

fn names(line: &str) -> impl Iterator<Item = &str> {
    let pieces = line.split(|c: char| !c.is_alphanumeric() && !"_-./".contains(c));
    pieces.filter(|name| name.contains(char::is_alphanumeric) || name.starts_with(".."))
}

/// The code in a folder, without installed packages.
fn code_in(folder: &Path, depth: usize) -> impl Iterator<Item = PathBuf> + use<> {
    let is_own = |entry: &DirEntry| {
        let name = entry.file_name().to_string_lossy();
        let is_installed = name == "node_modules" || entry.path().join("pyvenv.cfg").exists();
        !is_installed && (entry.depth() == 0 || !name.starts_with('.'))
    };
    let entries = WalkDir::new(folder).max_depth(depth).into_iter().filter_entry(is_own);
    entries.flatten().map(DirEntry::into_path).filter(|path| has_extension(path, CODE))
}

#[derive(Default)]
struct Search {
    /// Where names are looked for, besides the folder of the file that holds them.
    roots: BTreeSet<PathBuf>,
    code: BTreeSet<PathBuf>,
    unread: Vec<PathBuf>,
    read: BTreeSet<PathBuf>,
    /// A log or a cache changes with every run, and is no part of the program.
    written: BTreeSet<PathBuf>,
}

impl Search {
    fn add_code(&mut self, path: &Path) {
        let path = path.canonicalize().ok().filter(|path| path.is_file());
        self.unread.extend(path.filter(|path| self.code.insert(path.clone())));
    }

    fn follow(&mut self, text: &str, home: &Path) {
        let is_comment =
            |line: &&str| ["#", "//"].iter().any(|it| line.trim_start().starts_with(it));
        for line in text.lines().filter(|line| !is_comment(line)) {
            let has = |signs: &[&str]| signs.iter().any(|sign| line.contains(sign));
            if has(&SEARCH_PATHS) {
                let bases = self.roots.iter().map(PathBuf::as_path).chain(home.ancestors().take(2));
                let named = |base: &Path| {
                    names(line).chain(["."]).map(|name| base.join(name)).collect::<Vec<_>>()
                };
                let folders = bases.flat_map(named).filter(|path| path.is_dir());
                let folders: Vec<_> = folders.flat_map(|path| path.canonicalize()).collect();
                self.roots.extend(folders.into_iter().filter(|it| it.parent().is_some()));
            }
            if has(&COMPUTED) {
                code_in(home, 1).for_each(|path| self.add_code(&path));
            }
            let imports = has(&COMPUTED)
                || names(line).any(|name| name == "-m" || IMPORTS.split(' ').any(|it| it == name));
            let roots: BTreeSet<_> = self.roots.iter().cloned().chain([home.to_owned()]).collect();
            for (root, name) in roots.iter().flat_map(|it| names(line).map(move |name| (it, name)))
            {
                if imports {
                    self.add_module(root, name);
                }
                // In `$HERE/rules.sh`, the variable is most likely the script's own folder.
                let in_variable = name.split_once('/').filter(|_| line.contains('$'));
                for name in [name].into_iter().chain(in_variable.map(|(_, rest)| rest)) {
                    let Ok(path) = root.join(name).canonicalize() else { continue };
                    let rest = line.replace(name, "").replace("->", "").replace("=>", "");
                    let is_program = name.contains('/') && path.extension().is_none();
                    if has_extension(&path, CODE) {
                        self.add_code(&path);
                    } else if WRITES.iter().any(|sign| rest.contains(sign)) {
                        self.written.insert(path);
                    } else if !path.is_file() || name.starts_with('/') && is_program {
                        continue;
                    } else if is_program {
                        self.add_code(&path);
                    } else if has_extension(&path, SETTINGS) || has(&READS) {
                        self.read.insert(path);
                    }
                }
            }
        }
    }

    /// `rules`, `checks.limits` or `../lib/rules`. A package is taken whole.
    fn add_module(&mut self, root: &Path, name: &str) {
        let module = match name.contains('/') {
            true => Some(name).filter(|name| !name.starts_with('/') && !name.ends_with("./")),
            false => name.split('.').find(|part| !part.is_empty()),
        };
        let Some(path) = module.map(|module| root.join(module)) else { return };
        let files = CODE.split(' ').map(|extension| path.with_added_extension(extension));
        files.chain(code_in(&path, usize::MAX)).for_each(|file| self.add_code(&file));
    }
}

/// What a command that runs in `folder` uses, other than the files in `known`.
pub(super) fn used_by(
    command: &[String],
    folder: &Path,
    known: &[PathBuf],
) -> Result<BTreeSet<PathBuf>, RunError> {
    let inherited = std::env::var_os("PYTHONPATH").unwrap_or_default();
    let roots = std::env::split_paths(&inherited).map(|path| folder.join(path));
    let roots = roots.chain([folder.to_owned()]).flat_map(|path| path.canonicalize());
    let mut search = Search { roots: roots.collect(), ..Search::default() };
    search.follow(&command.join(" "), folder);
    while let Some(path) = search.unread.pop() {
        if search.code.len() > MOST_FILES {
            let fault = format!("the program uses over {MOST_FILES} files of its own");
            return Err(RunError::setting(fault, "install its libraries outside its folder"));
        }
        // A compiled program is not text, and names nothing that can be followed.
        let text = std::fs::read_to_string(&path).unwrap_or_default();
        search.follow(&text, path.parent().unwrap_or(folder));
    }
    let mut files = &search.code | &(&search.read - &search.written);
    for path in known.iter().flat_map(|path| path.canonicalize()) {
        files.remove(&path);
    }
    Ok(files)
}
