//! All that counts as a program besides its command: files and environment variables.
//!
//! A folder of its own counts whole. One that it shares with plans, records and results changes for
//! other reasons, so there the code counts, and whatever the program's text could refer to.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::Read;
use std::path::{Component, Path, PathBuf};

use laas_evidence::Digest;
use walkdir::{DirEntry, WalkDir};

use super::references::{References, Style};
use crate::RunError;

const MODULES: &str = "py pyx so js mjs cjs ts mts rb pl pm lua php R r jl awk jq rego";
const SHELL: &str = "sh bash";
pub(super) const SETTINGS: &str = "yaml yml ini cfg conf env properties";
/// These hold rows, in which a name is no reference.
const TABLES: &str = "csv tsv jsonl ndjson parquet";
/// These say what a command such as `make judge` runs.
const RECIPES: &str = "Makefile justfile package.json pyproject.toml";
/// These say which libraries are installed.
const LOCKS: &str = "requirements.txt uv.lock poetry.lock Pipfile.lock package-lock.json yarn.lock \
                     pnpm-lock.yaml Gemfile.lock";
/// What changes with every run.
const OUTPUTS: &str = "log pyc";
/// Folders with one of these in them hold installed packages, what a build made, or a registry.
const FOREIGN: [&str; 4] = ["pyvenv.cfg", "conda-meta", "CACHEDIR.TAG", "events/000001.json"];
const SYSTEM: &str = "/bin /dev /etc/ssl /lib /proc /run /sbin /sys /usr/bin /usr/lib /usr/local/bin /var/log /var/tmp";
/// Variables that differ from one shell or machine to the next.
const AMBIENT: &str = "PATH HOME PWD OLDPWD USER LOGNAME SHELL TERM TMPDIR HOSTNAME LANG";
/// A variable whose name ends in one of these is a secret, which may be replaced.
const SECRET: &str = "KEY KEY_ID TOKEN SECRET PASSWORD CREDENTIALS";
const MOST_FILES: usize = 10_000;
/// How far down a name is looked for. A folder that is named counts to any depth.
const DEPTH: usize = 3;
const MOST_TEXT_BYTES: u64 = 1 << 20;

fn is_among(word: &str, among: &str) -> bool {
    among.split_whitespace().any(|it| it == word)
}

fn name(path: &Path) -> &str {
    path.file_name().and_then(|it| it.to_str()).unwrap_or_default()
}

pub(super) fn has_extension(path: &Path, among: &str) -> bool {
    path.extension().and_then(|it| it.to_str()).is_some_and(|found| is_among(found, among))
}

fn is_script(path: &Path) -> bool {
    has_extension(path, MODULES) || has_extension(path, SHELL)
}

/// Whether a file is a script by its first line. A version manager's stand-in is none of the user's.
fn has_shebang(path: &Path) -> bool {
    let mut start = [0; 2];
    let read = File::open(path).and_then(|mut file| file.read_exact(&mut start));
    read.is_ok() && start == *b"#!" && !is_shim(path) && !is_of_the_system(path)
}

fn is_shim(file: &Path) -> bool {
    file.parent().is_some_and(|it| name(it) == "shims")
}

fn is_of_the_system(path: &Path) -> bool {
    SYSTEM.split(' ').any(|it| path.starts_with(it))
}

fn is_foreign(folder: &Path) -> bool {
    name(folder).starts_with('.')
        || name(folder) == "node_modules"
        || FOREIGN.iter().any(|mark| folder.join(mark).exists())
        // This is how `laas` marks the folders that it makes.
        || std::fs::read(folder.join(".gitignore")).is_ok_and(|rules| rules == b"*\n")
}

/// `MATCH_KEY=invoice_id` names a field and `MAX_TOKEN=512` a limit, so neither is a secret.
pub(super) fn is_secret(name: &str, value: &str) -> bool {
    let name = name.to_uppercase();
    let is_word = value.len() < 24
        && value.chars().all(|c| c.is_alphabetic() || "_., ".contains(c))
        || value.parse::<u32>().is_ok_and(|it| it < 10_000_000);
    let may_be_field = (name.ends_with("KEY") || name.ends_with("TOKEN")) && !name.contains("API");
    SECRET.split(' ').any(|it| name.ends_with(it)) && !(is_word && may_be_field)
}

/// Logs, a run's results, and plans.
pub(super) fn is_ours(file: &Path) -> bool {
    let is_plan = || {
        std::fs::read_to_string(file)
            .is_ok_and(|it| it.contains("claim_class") && it.contains("target_ct"))
    };
    let is_journal = || {
        let mut start = Vec::new();
        let read = File::open(file).and_then(|it| it.take(64).read_to_end(&mut start));
        read.is_ok() && (start.is_empty() || start.starts_with(br#"{"schema":"laas."#))
    };
    has_extension(file, OUTPUTS)
        || has_extension(file, "journal") && is_journal()
        || file.with_added_extension("journal").exists()
        || has_extension(file, "toml") && is_plan()
}

pub(super) fn below(folder: &Path, depth: usize) -> impl Iterator<Item = PathBuf> + use<> {
    let entries = WalkDir::new(folder).max_depth(depth).follow_links(true).into_iter();
    let is_own =
        |it: &DirEntry| it.depth() == 0 || !it.file_type().is_dir() || !is_foreign(it.path());
    entries.filter_entry(is_own).flatten().skip(1).map(DirEntry::into_path)
}

/// Where a command runs, and what it names.
#[derive(Clone)]
pub(super) struct Site {
    pub folder: PathBuf,
    pub words: Vec<String>,
    /// The program, and then the files among its arguments.
    pub named: Vec<PathBuf>,
    /// Files, folders and variables that its user says have no effect on its verdicts.
    pub ignored: Vec<String>,
}

/// Each one's name, and the digest of its value.
type Variables = BTreeMap<String, Digest>;

pub(crate) struct Footprint {
    pub(super) site: Site,
    /// By their real paths, with those that the command names.
    pub files: BTreeMap<PathBuf, Digest>,
    /// Those of them that it names or refers to, and that do not merely lie beside it.
    pub used: BTreeSet<PathBuf>,
    pub variables: Variables,
    /// The logs that its text names. It may write them or read them.
    pub logs: BTreeSet<PathBuf>,
}

impl Footprint {
    pub(super) fn of(site: &Site) -> Result<Self, RunError> {
        let real = |path: &PathBuf| path.canonicalize().map_err(RunError::io(path));
        let named = site.named.iter().map(real).collect::<Result<_, _>>()?;
        let site = Site { folder: real(&site.folder)?, named, ..site.clone() };
        let mut logs = BTreeSet::new();
        let ([files, used], variables) = site.reach(&mut logs)?;
        let files = files.into_iter().map(|file| {
            let digest = Digest::of(std::fs::read(&file).map_err(RunError::io(&file))?);
            Ok::<_, RunError>((file, digest))
        });
        Ok(Self { files: files.collect::<Result<_, _>>()?, used, variables, logs, site })
    }

    /// The digest of a file that the command names, by its place among those.
    pub fn of_named(&self, at: usize) -> Option<Digest> {
        self.files.get(self.site.named.get(at)?).copied()
    }

    /// One digest of all other files. It goes by names and not paths, so that they can be moved.
    pub fn of_the_rest(&self) -> Option<Digest> {
        let rest = self.files.iter().filter(|(file, _)| !self.site.named.contains(file));
        let mut rest = Vec::from_iter(rest.map(|(file, digest)| (name(file), digest)));
        rest.sort_unstable();
        (!rest.is_empty()).then(|| Digest::of_json(&rest))
    }

    /// Its files from the working folder, and its variables.
    pub fn listed(&self) -> impl Iterator<Item = String> {
        let variables = self.variables.keys().map(|name| format!("${name}"));
        self.files.keys().map(|file| self.shown(file)).chain(variables)
    }

    pub fn shown(&self, file: &Path) -> String {
        file.strip_prefix(&self.site.folder).unwrap_or(file).display().to_string()
    }

    /// Refuses a program that is no longer the one that was fingerprinted.
    pub fn check_unchanged(&self) -> Result<(), RunError> {
        let now = Self::of(&self.site)?.files;
        let all = self.files.keys().chain(now.keys());
        let mut changed = all.filter(|file| self.files.get(*file) != now.get(*file));
        changed.next().map_or(Ok(()), |file| Err(RunError::Changed(self.shown(file))))
    }
}

impl Site {
    pub fn is_ignored(&self, file: &Path) -> bool {
        let within = file.strip_prefix(&self.folder).unwrap_or(file);
        let names = |it: &String| {
            let it = Path::new(it.trim_start_matches("./"));
            !it.as_os_str().is_empty() && within.ancestors().any(|above| above.ends_with(it))
        };
        self.ignored.iter().any(names)
    }

    /// Whether a file is the user's, and not an installed one.
    fn holds(&self, file: &Path) -> bool {
        let mut folders = file.ancestors().skip(1).take_while(|it| *it != self.folder);
        file.starts_with(&self.folder) && !folders.any(is_foreign)
    }

    /// The variables that could change a verdict.
    fn environment(&self) -> Vec<(String, String)> {
        let is_setting = |(name, value): &(String, String)| {
            name != "_"
                && !is_among(name, AMBIENT)
                && !is_secret(name, value)
                && !name.starts_with("LAAS_")
                && !self.ignored.contains(name)
                && !self.words.iter().any(|word| word.starts_with(&format!("{name}=")))
        };
        let all = std::env::vars_os()
            .map(|(name, value)| (name.display().to_string(), value.display().to_string()));
        all.filter(is_setting).collect()
    }

    /// Whether it is an installed program such as `npm`, which runs the user's own.
    fn is_launcher(&self, file: &Path) -> bool {
        self.named.first().is_some_and(|it| it == file)
            && file.iter().any(|it| it == "node_modules")
            && !self.holds(file)
    }

    /// The folders of the scripts that the command names.
    pub fn homes(&self) -> BTreeSet<&Path> {
        let program = self.named.first().filter(|it| self.holds(it));
        let scripts =
            self.named.iter().filter(|it| is_script(it) && !self.is_launcher(it)).chain(program);
        scripts.filter_map(|script| script.parent()).collect()
    }

    /// The files that count, those that are used, and the variables that their text names, with their values' digests.
    fn reach(
        &self,
        logs: &mut BTreeSet<PathBuf>,
    ) -> Result<([BTreeSet<PathBuf>; 2], Variables), RunError> {
        let mut homes = self.homes();
        let has_no_script = homes.is_empty();
        homes.extend(has_no_script.then_some(&*self.folder));
        let mut files = BTreeSet::from_iter(self.named.iter().cloned());
        for &home in &homes {
            let is_whole = home != self.folder && home.starts_with(&self.folder);
            let is_code = |it: &Path| {
                is_script(it) || [RECIPES, LOCKS].iter().any(|all| is_among(name(it), all))
            };
            self.add(&mut files, below(home, usize::MAX).filter(|it| is_whole || is_code(it)))?;
        }

        homes.insert(&self.folder);
        let mut near: BTreeSet<_> = homes.iter().flat_map(|home| below(home, DEPTH)).collect();
        let recipes = RECIPES.split(' ').map(|it| self.folder.join(it)).filter(|_| has_no_script);
        let mut unread = Vec::from_iter(self.named.iter().cloned().chain(recipes));
        // A wrapper such as `timeout` finds its program as the shell would.
        let wrapped = self.words.iter().skip(1).filter_map(|word| which::which(word).ok());
        unread.extend(self.add(&mut files, wrapped.filter(|it| has_shebang(it)))?);
        let (mut read, mut variables, environment) =
            (BTreeSet::new(), BTreeMap::new(), self.environment());
        let mut visited = BTreeSet::new();
        let mut texts = vec![(self.words.join("\n"), Style::Bare, self.folder.clone())];
        loop {
            while let Some((text, style, home)) = texts.pop() {
                let places = |path: &str| {
                    let from_home =
                        ["~/", "$HOME/", "${HOME}/"].iter().find_map(|it| path.strip_prefix(it));
                    let from_home = from_home.and_then(|it| Some(std::env::home_dir()?.join(it)));
                    [&self.folder, &home]
                        .map(|base| from_home.clone().unwrap_or_else(|| base.join(path)))
                };
                let found =
                    References::of(&text, style, |it| places(it).iter().any(|it| it.is_file()));
                let spelt = found
                    .paths
                    .iter()
                    .chain(&found.searched)
                    .flat_map(|it| places(it).map(|place| (it, place)));
                let spelt = spelt.filter(|(path, place)| self.may_be_read(path.as_ref(), place));
                let named =
                    near.iter().filter(|it| found.names(name(it)) || is_imported(it, &found));
                let above = found.searched.iter().filter(|it| it.ends_with(".."));
                let above = above.flat_map(|it| places(it)).flat_map(|it| below(&it, 1));
                let above = above.filter(|it| it.is_file() && found.names(name(it)));
                let all = spelt.map(|(_, place)| place).chain(named.cloned()).chain(above);
                let all = all.flat_map(|it| below(&it, usize::MAX).chain([it]));
                let all = all.inspect(|it| {
                    logs.extend(has_extension(it, "log").then(|| it.canonicalize().ok()).flatten())
                });
                unread.extend(self.add(&mut files, all)?);
                // A variable's value may be a path in turn.
                for (name, value) in
                    environment.iter().filter(|(name, _)| found.reads_variable(name))
                {
                    if variables.insert(name.clone(), Digest::of(value)).is_none() {
                        texts.push((value.clone(), Style::Bare, home.clone()));
                    }
                }
            }
            let Some(file) = unread.pop() else { return Ok(([files, read], variables)) };
            if read.insert(file.clone()) {
                let home = file.parent().unwrap_or(&self.folder).to_owned();
                // A script elsewhere finds its own modules and files beside it.
                if (is_script(&file) || has_shebang(&file))
                    && !home.starts_with(&self.folder)
                    && visited.insert(home.clone())
                {
                    near.extend(below(&home, DEPTH));
                }
                texts.extend(self.text_of(&file, &near).map(|(text, style)| (text, style, home)));
            }
        }
    }

    /// Whether a path that is spelt out leads to a file of the user's, or to a folder that a search
    /// by name does not reach.
    pub fn may_be_read(&self, path: &Path, place: &Path) -> bool {
        let names = path.components().filter(|it| matches!(it, Component::Normal(_))).count();
        let leads_out = path.starts_with("..") && names > 0 || path.is_absolute() && names > 1;
        let is_above = || place.canonicalize().is_ok_and(|it| self.folder.starts_with(it));
        !is_of_the_system(path) && (place.is_file() || leads_out && place.is_dir() && !is_above())
    }

    /// Gives the real paths of those that count.
    fn add(
        &self,
        files: &mut BTreeSet<PathBuf>,
        paths: impl Iterator<Item = PathBuf>,
    ) -> Result<Vec<PathBuf>, RunError> {
        // SQLite keeps a database's latest changes beside it.
        let with_changes = |file: PathBuf| {
            let changes = file.with_file_name(format!("{}-wal", name(&file)));
            changes
                .metadata()
                .is_ok_and(|it| it.len() > 0)
                .then_some(changes)
                .filter(|_| !self.is_ignored(&file))
                .into_iter()
                .chain([file])
        };
        let counted = paths
            .flat_map(with_changes)
            .filter(|it| it.is_file() && !is_ours(it) && !self.is_ignored(it));
        let counted = Vec::from_iter(counted.flat_map(|it| it.canonicalize()).take(4 * MOST_FILES));
        files.extend(counted.iter().cloned());
        if files.len() > MOST_FILES {
            return Err(RunError::setting(
                format!(
                    "over {MOST_FILES} files count as part of the program, such as `{}`",
                    counted.last().unwrap_or(&self.folder).display()
                ),
                "give its script a folder of its own, such as `judge/`, or list folders under `ignore`",
            ));
        }
        Ok(counted)
    }

    /// The lines of a file that may refer to others. For a compiled program of the user's, that is
    /// the names that it holds.
    fn text_of(&self, file: &Path, near: &BTreeSet<PathBuf>) -> Option<(String, Style)> {
        let is_program = self.named.first().is_some_and(|it| it == file);
        let is_own_program = is_program && file.starts_with(&self.folder);
        let is_small = file.metadata().ok()?.len() <= MOST_TEXT_BYTES;
        // A version manager's stand-in for an interpreter names all that it has installed, as `npm` does.
        if is_shim(file)
            || self.is_launcher(file)
            || has_extension(file, TABLES)
            || name(file).starts_with("README")
            || !is_small && !is_own_program && !is_script(file)
        {
            return None;
        }
        let bytes = std::fs::read(file).ok()?;
        let text = String::from_utf8_lossy(&bytes);
        if text.contains('\0') {
            let names = near.iter().map(|it| name(it)).filter(|it| it.contains('.'));
            let held = names.filter(|it| is_own_program && text.contains(it));
            return Some((Vec::from_iter(held).join("\n"), Style::Bare));
        }
        let is_bare = [SHELL, SETTINGS].iter().any(|kinds| has_extension(file, kinds))
            || file.extension().is_none()
            || is_among(name(file), RECIPES);
        // A comment, or a line that runs `laas`, names cases and results.
        let is_aside = |line: &str| {
            (is_bare || is_script(file))
                && ["#", "//"].iter().any(|it| line.trim_start().starts_with(it))
                || line
                    .split_whitespace()
                    .any(|word| word.trim_start_matches(['"', '@', '`']) == "laas")
        };
        let lines = Vec::from_iter(text.lines().filter(|line| !is_aside(line)));
        Some((lines.join("\n"), if is_bare { Style::Bare } else { Style::Quoted }))
    }
}

fn is_imported(file: &Path, found: &References) -> bool {
    let stem = file.file_stem().and_then(|it| it.to_str()).unwrap_or_default();
    let is_package = is_among(stem, "__init__ __main__ index");
    let module = file.parent().filter(|_| is_package).map_or(stem, name);
    has_extension(file, MODULES) && found.imports(module)
}
