//! What a program could read without its text saying so: the other files near it, and the other
//! environment variables.
//!
//! These change for many reasons, so they are no part of a fingerprint. But an old verdict stands in
//! for a new one only while they are as they were.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use laas_evidence::Digest;
use serde_json::Value;
use walkdir::WalkDir;

use super::footprint::{Footprint, SETTINGS, below, has_extension, is_ours, is_secret};

const DEPTH: usize = 6;
/// A larger file goes by its size and its time.
const MOST_READ_BYTES: u64 = 1 << 16;
const LONGEST_PATH: usize = 1024;
const MOST_IN_FOLDER: usize = 10_000;
const REPORTS: &str = "html svg pdf";
/// With [`SETTINGS`], the kinds of file that a program may take up when they appear.
const LOOKED_FOR: &str = "json toml txt";
/// How the variables start that tell one terminal, login or job from the next.
const OF_A_SESSION: &str = "_ PWD OLDPWD TMPDIR HOSTNAME LAAS_ SHLVL TERM COLOR COLUMNS LINES DISPLAY WINDOW TMUX STY SSH_ GPG_ XDG_ XPC_ DBUS_ \
                            GNOME_ KDE_ KONSOLE_ WAYLAND_ ITERM_ KITTY_ WEZTERM_ ALACRITTY_ WT_ VSCODE_ \
                            GITHUB_ RUNNER_ ACTIONS_ CI_ INVOCATION_ID JOURNAL_STREAM SYSTEMD_ PYTEST_ JPY_";

/// The state of each file by its path, and of each variable by its `$NAME`. What the run itself reads
/// or writes has none.
pub(crate) type Surroundings = BTreeMap<String, Option<Digest>>;

fn state(file: &Path) -> Option<Digest> {
    let facts = file.metadata().ok()?;
    let small =
        (1..=MOST_READ_BYTES).contains(&facts.len()).then(|| std::fs::read(file).ok()).flatten();
    let by_time = || {
        Digest::of(format!(
            "{} {:?}",
            facts.len(),
            facts.modified().ok().filter(|_| facts.len() > 0)
        ))
    };
    Some(small.map_or_else(by_time, Digest::of))
}

impl Footprint {
    /// `cases` are files or folders that the program is sent, and so does not read.
    pub fn surroundings(&self, cases: &[&Path]) -> Surroundings {
        let printed = ["/dev/stdout", "/dev/stderr"].map(Path::new);
        let apart = Vec::from_iter(cases.iter().chain(&printed).flat_map(|it| it.canonicalize()));
        let mut folders = self.site.homes();
        folders.insert(&self.site.folder);
        let near: BTreeSet<PathBuf> = folders.into_iter().flat_map(|it| below(it, DEPTH)).collect();
        let files = near.iter().filter(|it| {
            it.is_file()
                && !self.files.contains_key(*it)
                && !is_ours(it)
                && !has_extension(it, REPORTS)
        });
        let files = files.chain(&self.logs).map(|file| {
            let is_apart = apart.iter().any(|it| file.starts_with(it));
            (self.shown(file), state(file).filter(|_| !is_apart))
        });
        let all = std::env::vars_os()
            .map(|(name, value)| (name.display().to_string(), value.display().to_string()));
        let variables = all.filter(|(name, _)| {
            !self.variables.contains_key(name)
                && !OF_A_SESSION.split_whitespace().any(|it| name.starts_with(it))
        });
        // A secret may be replaced, but a program may skip a check for want of one.
        let variables = variables.map(|(name, value)| {
            let state = if is_secret(&name, &value) { value.is_empty().to_string() } else { value };
            (format!("${name}"), Some(Digest::of(state)))
        });
        files.chain(variables).collect()
    }

    /// The state of each file or folder whose path is a value in a case. `known` has those seen so far.
    pub fn named_by(&self, input: &Value, known: &mut BTreeMap<PathBuf, Digest>) -> Vec<Digest> {
        let path = match input {
            Value::Array(all) => {
                return all.iter().flat_map(|it| self.named_by(it, known)).collect();
            }
            Value::Object(all) => {
                return all.values().flat_map(|it| self.named_by(it, known)).collect();
            }
            Value::String(text) if text.len() <= LONGEST_PATH => self.site.folder.join(text),
            _ => return Vec::new(),
        };
        let real = path.exists().then(|| path.canonicalize().ok()).flatten();
        let real = real.filter(|it| self.site.may_be_read(it, it) && !self.site.is_ignored(it));
        let whole = |path: &PathBuf| {
            let all =
                WalkDir::new(path).sort_by_file_name().into_iter().flatten().take(MOST_IN_FOLDER);
            let files = all.filter(|it| it.file_type().is_file());
            let states = files.map(|it| (it.file_name().display().to_string(), state(it.path())));
            Digest::of_json(&Vec::from_iter(states))
        };
        Vec::from_iter(real.map(|path| *known.entry(path).or_insert_with_key(whole)))
    }

    /// Leaves out the logs that have changed since a run began, which are thus the program's own.
    pub fn leave_out_written(&self, began: &mut Surroundings) {
        for log in &self.logs {
            began
                .entry(self.shown(log))
                .and_modify(|it| *it = it.filter(|it| state(log) == Some(*it)));
        }
    }

    /// A file or a variable that differs, and that its user has not said to ignore.
    pub fn change<'a>(&self, then: &'a Surroundings, now: &'a Surroundings) -> Option<&'a String> {
        let covered = BTreeSet::from_iter(self.listed());
        then.keys().chain(now.keys()).find(|name| {
            let path = Path::new(name);
            let differs = match (then.get(*name), now.get(*name)) {
                (Some(None), _) | (_, Some(None)) => false,
                (None, _) => {
                    path.extension().is_none()
                        || [SETTINGS, LOOKED_FOR].iter().any(|kinds| has_extension(path, kinds))
                }
                (then, now) => then != now,
            };
            differs
                && !covered.contains(*name)
                && !self.site.is_ignored(name.trim_start_matches('$').as_ref())
        })
    }
}
