//! The files, folders and environment variables that a text could refer to.
//!
//! It goes by names alone, whatever is done with them, since there are too many ways to open a file.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use regex::Regex;

type Pattern = LazyLock<Option<Regex>>;

/// A quoted string, with what marks it as a key before and after it.
static QUOTED: Pattern =
    LazyLock::new(|| Regex::new(r#"(\w\[|\]\[|\.get\()?("[^"]*"|'[^']*'|`[^`]*`)(:)?"#).ok());
/// A part of a name that is filled in when the program runs.
static GAP: Pattern =
    LazyLock::new(|| Regex::new(r"\$?\{[^{}]*\}|\$\w+|%\w|\*+|\?|\[[^\]]*\]").ok());
static VARIABLE: Pattern = LazyLock::new(|| Regex::new(r#"["'$({}.](\w+)"#).ok());
/// A name with gaps says too little unless this much of it is spelt out.
const FEWEST_SPELT: usize = 3;

/// What `require` and its like add to a path.
const ADDED_ENDINGS: [&str; 9] = ["js", "cjs", "mjs", "jsx", "ts", "json", "node", "rb", "lua"];

/// How a text writes a name.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Style {
    /// In quotes, as code does.
    Quoted,
    /// With or without them, as a shell or a settings file does.
    Bare,
}

#[derive(Default)]
pub(super) struct References {
    /// Each may be a whole path.
    pub paths: BTreeSet<String>,
    /// The folders with which paths that have gaps start.
    pub searched: BTreeSet<String>,
    variables: BTreeSet<String>,
    /// Each may be a module.
    words: BTreeSet<String>,
    names: BTreeSet<String>,
    stems: BTreeSet<String>,
    /// How names with gaps start and end.
    shapes: BTreeSet<(String, String)>,
}

/// A word, and the path in it if it is like `-Ilib`, `@args.txt` or `sqlite:///../a.db`.
fn with_unprefixed(word: &str) -> impl Iterator<Item = &str> {
    let after_flag = word.strip_prefix('-').and_then(|it| it.get(1..));
    let leading_out = word.find("../").and_then(|at| word.get(at..));
    let leading_out = leading_out.map(|it| it.trim_end_matches(['`', '}']));
    let rest = [after_flag, leading_out, word.strip_prefix('@'), word.strip_prefix("///")];
    [word].into_iter().chain(rest.into_iter().flatten())
}

impl References {
    /// A path that `is_file` stands for that file alone, and any other for all of its folders.
    pub fn of(text: &str, style: Style, is_file: impl Fn(&str) -> bool) -> Self {
        let mut found = Self::default();
        for line in text.lines() {
            let split = |kept: &'static str| {
                line.split(move |c: char| !c.is_alphanumeric() && !kept.contains(c))
            };
            found.words.extend(split("_").map(str::to_owned));
            let dotted = split("_.").chain(split("_.-")).filter(|word| word.contains('.'));
            found.names.extend(dotted.map(|word| word.trim_end_matches('.').to_owned()));
            let variables = VARIABLE.iter().flat_map(|it| it.captures_iter(line));
            found.variables.extend(variables.filter_map(|it| Some(it.get(1)?.as_str().to_owned())));

            if split("_").any(|word| word == "import") {
                found.add_modules(split("_."), &is_file);
            }

            let quoted = QUOTED.iter().flat_map(|it| it.captures_iter(line));
            let quoted = quoted.filter_map(|it| {
                let text = it.get(2)?.as_str().trim_matches(['"', '\'', '`']);
                (it.get(1).or(it.get(3)).is_none() || text.contains('.')).then_some(text)
            });
            let quoted = Vec::from_iter(quoted);
            // A path may be put together from parts, and a library may add an ending to a name.
            let (joined, lower) = (quoted.join("/"), line.to_lowercase());
            let starts = [
                ("home", "~/"),
                ("parent", "../"),
                ("dirname", "../"),
                ("parent", "../../"),
                ("parent", "../../../"),
                ("", ""),
            ]
            .into_iter();
            let starts = starts
                .filter(|(sign, _)| lower.contains(sign))
                .map(|(_, start)| format!("{start}{joined}"));
            found.paths.extend(starts.filter(|path| is_file(path)));
            let above = quoted.iter().filter(|it| it.contains("../"));
            let above = above.flat_map(|path| ADDED_ENDINGS.map(|it| format!("{path}.{it}")));
            found.paths.extend(above.filter(|path| is_file(path)));
            // How many folders up `parent` or `dirname` lead is not worked out.
            if line.contains("sys.path") && !joined.is_empty() && !joined.contains("..") {
                found.paths.extend(["../", "../../"].map(|above| format!("{above}{joined}")));
            }
            found
                .stems
                .extend(quoted.iter().filter_map(|it| it.rsplit('/').next()).map(str::to_owned));
            let bare = line.split(|c: char| c.is_whitespace() || "=,;:()[]<>|\"'".contains(c));
            let bare = bare.filter(|word| style == Style::Bare || word.contains('/'));
            let bare = bare.flat_map(with_unprefixed);
            let value = line.rsplit([':', '=']).next().filter(|_| style == Style::Bare);
            for path in quoted.into_iter().chain(bare).chain(value.map(str::trim)) {
                if found.paths.insert(path.to_owned()) && !is_file(path) {
                    found.add_parts(path);
                }
            }
        }
        found
    }

    /// Python may have been told in any way to look for these in a folder above.
    fn add_modules<'a>(
        &mut self,
        names: impl Iterator<Item = &'a str>,
        is_file: impl Fn(&str) -> bool,
    ) {
        let names = Vec::from_iter(names.filter(|it| !["", "from", "import"].contains(it)));
        let within = names.windows(2).map(|pair| pair.join("."));
        for module in within.chain(names.iter().map(|it| it.to_string())) {
            for above in ["../", "../../", "../../../"] {
                let path = format!("{above}{}", module.trim_matches('.').replace('.', "/"));
                self.paths.extend(Some(format!("{path}.py")).filter(|it| is_file(it)));
                self.paths.extend(is_file(&format!("{path}/__init__.py")).then_some(path));
            }
        }
    }

    fn add_parts(&mut self, path: &str) {
        let mut path =
            GAP.as_ref().map_or(path.into(), |it| it.replace_all(path, "*")).into_owned();
        let fixed = path.split_once('*').and_then(|(start, _)| start.rsplit_once('/'));
        self.searched
            .extend(fixed.map(|(folder, _)| folder.to_owned()).filter(|it| !it.is_empty()));
        self.searched
            .extend(path.strip_suffix('/').filter(|it| it.ends_with("..")).map(str::to_owned));
        // The rest may be added to it, as in `name + ".json"`.
        if path.starts_with(['.', '_']) && !path.contains('/') {
            path.insert(0, '*');
        } else if path.ends_with(['.', '_']) {
            path.push('*');
        }
        let mut is_in_named_folder = false;
        for part in path.split(['/', '\\']).filter(|part| !["", ".", ".."].contains(part)) {
            match part.split_once('*').zip(part.rsplit_once('*')) {
                None => {
                    self.names.insert(part.to_owned());
                    is_in_named_folder = true;
                }
                Some(((start, _), (_, end)))
                    if !is_in_named_folder && start.len() + end.len() >= FEWEST_SPELT =>
                {
                    self.shapes.insert((start.to_owned(), end.to_owned()));
                }
                Some(_) => {}
            }
        }
    }

    pub fn names(&self, name: &str) -> bool {
        let fits = |(start, end): &(String, String)| name.starts_with(start) && name.ends_with(end);
        self.names.contains(name)
            || name
                .rsplit_once('.')
                .is_some_and(|(stem, _)| !stem.is_empty() && self.stems.contains(stem))
            || self.shapes.iter().any(fits)
            || name == ".env" && self.words.contains("dotenv")
    }

    /// It may be spelt out, be put together from a part such as `JUDGE_`, or be a field of a class
    /// of settings.
    pub fn reads_variable(&self, name: &str) -> bool {
        let is_part = |part: &String| {
            part.len() >= FEWEST_SPELT
                && (part.ends_with('_') && name.starts_with(&part.to_uppercase())
                    || part.starts_with('_') && name.ends_with(part))
        };
        let may_be_field = name.contains('_') || self.words.contains("BaseSettings");
        // These choose which modules run, and whether an `assert` does.
        ["PYTHONPATH", "NODE_PATH", "PYTHONOPTIMIZE"].contains(&name)
            || self.variables.contains(name)
            || self.variables.iter().any(is_part)
            || may_be_field && self.words.contains(&name.to_lowercase())
    }

    pub fn imports(&self, module: &str) -> bool {
        self.words.contains(module)
    }
}
