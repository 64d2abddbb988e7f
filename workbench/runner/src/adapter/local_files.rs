//! The files of its own that a program is made of, found by following the names in its text.
//!
//! An edit to any of them makes it another verifier. Taking in a file too many costs a rerun, and
//! leaving one out keeps stale verdicts. So a file counts wherever and however its name is written,
//! unless the program is seen to write it.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex::Regex;

use crate::RunError;

const CODE: &str = "py pyx so js mjs cjs ts mts sh bash rb pl pm lua php R r jl awk jq sql rego";
/// These may name further files.
const SETTINGS: &str = "json yaml yml toml ini cfg conf env";
const OUTPUTS: &str = "log lock pid tmp pyc journal";
const MOST_FILES: usize = 10_000;

/// Whole-line comments, and docstrings.
static REMARKS: LazyLock<Regex> =
    LazyLock::new(|| pattern(r#"(?m)^[ \t]*(#|//).*$|(\A|:)(\s|#.*)*\n?[ \t]*"""(?s:.*?)""""#));
/// What names modules without their extension, or takes a folder whole.
static TAKES_WHOLE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(concat!(
        r"(?m)(^|[;:])\s*(import|from|use|source|include|require\w*)\s.*|\s-m\s+\S+|\bfrom ['\x22].*",
        r"|^.*(require|import|glob|listdir|scandir|iterdir|walk|readdir|Loader)\w*\(.*",
    ))
});
/// A file or a variable that is the target of a write. The name is in whichever group matches.
static WRITTEN: LazyLock<Regex> = LazyLock::new(|| {
    pattern(concat!(
        r#"([\w.-]+)["']?\)*,\s*(?:mode\s*=\s*)?["'][wax][bt+]*["']"#,
        r#"|([\w.-]+?)["']?\)*\.(?:write_text|write_bytes|touch|open\(["'][wax])"#,
        r#"|(?:(?:write|append)File(?:Sync)?\(|FileHandler\()["']?(?:[\w.-]*/)*([\w.-]+)"#,
    ))
});
/// The same in a shell, where `>` is no comparison.
static REDIRECTED: LazyLock<Regex> =
    LazyLock::new(|| pattern(r#"(?:>|\btouch |\btee (?:-a )?)\s*["'$]*(?:[\w.-]*/)*([\w.-]+)"#));
static ASSIGNED: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?m)^\s*(?:const |let |var )?(\w+)\s*=[^=].*"));

#[expect(clippy::expect_used, reason = "the patterns are constants, which the tests run")]
fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("a valid pattern")
}

fn has_extension(path: &Path, among: &str) -> bool {
    path.extension().is_some_and(|found| among.split(' ').any(|it| found == it))
}

fn is_in_name(c: char) -> bool {
    c.is_alphanumeric() || "_-.".contains(c)
}

fn names(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c| !is_in_name(c)).filter(|name| !name.is_empty())
}

/// Installed packages, and the folders in which `laas` keeps what it makes.
fn is_foreign(folder: &Path) -> bool {
    ["node_modules", "__pycache__", ".git"].iter().any(|name| folder.ends_with(name))
        || folder.join("pyvenv.cfg").exists()
        || std::fs::read(folder.join(".gitignore")).is_ok_and(|rules| rules == b"*\n")
}

/// All that the program's text has said so far.
#[derive(Default)]
struct Search {
    text: String,
    named: BTreeSet<String>,
    modules: BTreeSet<String>,
    written: BTreeSet<String>,
    /// Whether it imports by a computed name, which may be any module's.
    imports_any: bool,
    /// Where names are looked for, and whether everything there counts.
    folders: BTreeMap<PathBuf, bool>,
    files: BTreeSet<PathBuf>,
}

impl Search {
    fn look_in(&mut self, folder: &Path, whole: bool) {
        if let Ok(folder) = folder.canonicalize() {
            *self.folders.entry(folder).or_default() |= whole;
        }
    }

    fn read(&mut self, text: &str, home: &Path, is_shell: bool) {
        let text = REMARKS.replace_all(text, "\n");
        self.named.extend(names(&text).map(str::to_owned));
        let modules = TAKES_WHOLE.find_iter(&text).flat_map(|line| names(line.as_str()));
        self.modules.extend(modules.flat_map(|name| name.split('.')).map(str::to_owned));
        self.imports_any |= text.contains("import_module") || text.contains("__import__");

        let writes = if is_shell { &REDIRECTED } else { &WRITTEN };
        let targets = writes.captures_iter(&text).filter_map(|it| it.iter().flatten().last());
        let targets: BTreeSet<_> = targets.map(|name| name.as_str()).collect();
        let assigned = ASSIGNED.captures_iter(&text).map(|it| it.extract());
        let through_variables = assigned.filter(|(_, [variable])| targets.contains(variable));
        let through_variables = through_variables.filter_map(|(line, _)| names(line).last());
        self.written.extend(through_variables.chain(targets.iter().copied()).map(str::to_owned));

        let climbs = ["../", "'..'", "\"..\"", "parent.parent", "parents[", "dirname(os."];
        let levels = if climbs.iter().any(|it| text.contains(it)) { 3 } else { 1 };
        home.ancestors().take(levels).for_each(|folder| self.look_in(folder, false));
        let paths = text.split(|c| !is_in_name(c) && c != '/').map(Path::new);
        let is_system = |path: &Path| {
            ["/dev", "/proc", "/sys", "/usr", "/bin"].iter().any(|it| path.starts_with(it))
        };
        for path in paths.filter(|path| path.is_absolute() && !is_system(path) && path.exists()) {
            let folder = if path.is_dir() { Some(path) } else { path.parent() };
            folder.filter(|it| it.parent().is_some()).inspect(|it| self.look_in(it, false));
        }
        self.text += &text;
    }

    fn consider(&mut self, path: PathBuf, in_whole: bool) {
        let [name, stem] =
            [path.file_name(), path.file_stem()].map(|it| it.unwrap_or_default().to_string_lossy());
        let is_named = self.named.contains(&*name)
            || !name.chars().all(is_in_name) && self.text.contains(&*name);
        let is_taken = in_whole && !name.starts_with('.');
        let is_module = self.modules.contains(&*stem);
        if path.is_dir() {
            if (is_named || is_taken || is_module) && !is_foreign(&path) {
                self.look_in(&path, is_taken || is_module);
            }
            return;
        }
        let is_code = has_extension(&path, CODE);
        let counts = is_named || is_taken || is_code && (is_module || self.imports_any);
        let Some(path) = path.canonicalize().ok().filter(|it| counts && it.is_file()) else {
            return;
        };
        if self.files.insert(path.clone())
            && (is_code || has_extension(&path, SETTINGS) || path.extension().is_none())
        {
            // A compiled program is not text, and names nothing that can be followed.
            let text = std::fs::read_to_string(&path).unwrap_or_default();
            let is_shell = has_extension(&path, "sh bash")
                || text.lines().next().is_some_and(|it| it.starts_with("#!") && it.ends_with("sh"));
            self.read(&text, path.parent().unwrap_or(&path), is_shell);
        }
    }

    fn size(&self) -> [usize; 3] {
        [self.files.len(), self.folders.len(), self.folders.values().filter(|it| **it).count()]
    }
}

/// What a command that runs in `folder` uses, other than the files in `known`.
pub(super) fn used_by(
    command: &[String],
    folder: &Path,
    known: &[PathBuf],
) -> Result<BTreeSet<PathBuf>, RunError> {
    let mut search = Search::default();
    let inherited = std::env::var_os("PYTHONPATH");
    for path in inherited.iter().flat_map(std::env::split_paths) {
        search.look_in(&folder.join(path), false);
    }
    let given =
        command.iter().skip(1).filter(|word| !word.starts_with(['.', '/']) && !word.is_empty());
    given
        .map(|word| folder.join(word))
        .filter(|it| it.is_dir())
        .for_each(|it| search.look_in(&it, true));
    search.read(&command.join(" "), folder, true);

    let mut before = None;
    while before.replace(search.size()) != Some(search.size()) {
        if search.files.len() + search.folders.len() > MOST_FILES {
            let fault = format!("the program uses over {MOST_FILES} files of its own");
            return Err(RunError::setting(fault, "install its libraries outside its folder"));
        }
        for (folder, whole) in search.folders.clone() {
            let entries = folder.read_dir().into_iter().flatten().flatten();
            entries.for_each(|entry| search.consider(entry.path(), whole));
        }
    }
    let known: BTreeSet<_> = known.iter().flat_map(|path| path.canonicalize()).collect();
    let is_output = |path: &Path| {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        has_extension(path, OUTPUTS)
            || search.written.contains(&*name) && !has_extension(path, CODE)
    };
    Ok(search.files.iter().filter(|it| !known.contains(*it) && !is_output(it)).cloned().collect())
}
