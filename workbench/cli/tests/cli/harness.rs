//! A folder to run commands in, and a plan that passes until a test changes it.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use laas_samples::Set;
use serde_json::Value;
use tempfile::TempDir;

pub const LABELS: &str = "ground_truth verifier_verdict";

pub const PLAN: &str = r#"
claim_class = "payments"
target_ct = 3
valid_for_days = 90

[verifier]
id = "judge"
version = "1.0.0"
type = "model"
lineage = "birch"
depends_on = { model = "birch-2", prompt = { file = "prompt.txt" } }

[actor]
id = "agent"
lineage = "alder"
depends_on = { model = "alder-3" }

[backtest]
data = "backtest.parquet"
sampling = "random"
labelled_by = "ledger"

[independence]
data = "hard.parquet"
labelled_by = "ledger"

[negative_suite]
data = "negative.parquet"
covers = ["payee", "amount"]
"#;

pub const EXACT_PLAN: &str = r#"
claim_class = "payments"
target_ct = 4
verifier = { id = "ledger", version = "1.0.0", type = "deterministic", decides = "the payee is on the invoice", depends_on = { code = "v1" } }
actor = { id = "agent", lineage = "alder", depends_on = { model = "alder-3" } }
negative_suite = { data = "twice.parquet", covers = ["payee"] }
"#;

/// `n` rows, of which 100 are wrong and `escapes` of those got through.
pub fn backtest_set(n: usize, escapes: usize) -> Set {
    Set::new(LABELS)
        .with(escapes, "wrong,pass")
        .with(100 - escapes, "wrong,fail")
        .with(n - 100, "correct,pass")
}

pub fn joint_set([both, actor, verifier, neither]: [usize; 4]) -> Set {
    let set = Set::new("ground_truth verifier_truth")
        .with(both, "wrong,wrong")
        .with(actor, "wrong,correct");
    set.with(verifier, "correct,wrong").with(neither, "correct,correct")
}

pub fn suite(bad: &str, control: &str) -> Set {
    let set =
        Set::new("stratum ground_truth verifier_verdict").with(10, &format!("Payee,wrong,{bad}"));
    set.with(10, &format!("amount,wrong,{bad}")).with(30, &format!(",correct,{control}"))
}

/// The same rows once for each value of a new column.
pub fn repeated(set: &Set, column: &str, values: &[&str]) -> Set {
    let rows = values.iter().flat_map(|value| {
        set.rows.iter().map(move |row| [&row[..], &[value.to_string()]].concat())
    });
    Set { columns: [&set.columns[..], &[column.to_owned()]].concat(), rows: rows.collect() }
}

/// A new column, from each row's position.
pub fn with_column(mut set: Set, column: &str, value: impl Fn(usize) -> String) -> Set {
    set.columns.push(column.to_owned());
    set.rows.iter_mut().enumerate().for_each(|(at, row)| row.push(value(at)));
    set
}

pub fn shared(path: &str) -> String {
    let path =
        Path::new(&std::env::var("LAAS_SHARED_DATA").expect("set LAAS_SHARED_DATA")).join(path);
    assert!(path.exists(), "{} is missing", path.display());
    path.display().to_string()
}

pub fn repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").join(path)
}

pub fn in_days(days: i64) -> jiff::Timestamp {
    jiff::Timestamp::now() + jiff::SignedDuration::from_hours(24 * days)
}

#[track_caller]
pub fn assert_close(actual: &Value, expected: f64) {
    let actual = actual.as_f64().unwrap_or(f64::NAN);
    assert!(
        (actual - expected).abs() <= 1e-9 * expected.abs() + 1e-15,
        "got {actual}, expected {expected}"
    );
}

pub struct Run {
    pub code: i32,
    pub out: String,
    pub err: String,
}

impl Run {
    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, code, "{}{}", self.out, self.err);
        self
    }

    /// Looks in both streams, whatever the line breaks.
    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        let all =
            format!("{}{}", self.out, self.err).split_whitespace().collect::<Vec<_>>().join(" ");
        assert!(all.contains(text), "`{text}` is not in:\n{}{}", self.out, self.err);
        self
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.out).unwrap_or_else(|_| panic!("{}{}", self.out, self.err))
    }
}

pub struct Sandbox {
    pub folder: TempDir,
    pub keys: TempDir,
}

impl Sandbox {
    pub fn new() -> Self {
        Self { folder: TempDir::new().unwrap(), keys: TempDir::new().unwrap() }
    }

    /// A workspace in which `plan.toml` earns CT3 and `exact.toml` earns CT4.
    pub fn ready() -> Self {
        let sandbox = Self::new();
        sandbox.run("init").exits(0);
        sandbox
            .write("plan.toml", PLAN)
            .write("exact.toml", EXACT_PLAN)
            .write("prompt.txt", "Judge it.");
        sandbox.put("backtest", &backtest_set(1000, 0)).put("hard", &joint_set([10, 90, 90, 810]));
        sandbox.put("negative", &suite("fail", "pass"));
        sandbox.put("twice", &repeated(&suite("fail", "pass"), "epoch", &["1", "2"]));
        sandbox
    }

    /// The same, with `plan.toml` qualified.
    pub fn qualified() -> Self {
        let sandbox = Self::ready();
        sandbox.qualify(0);
        sandbox
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> &Self {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), content).unwrap();
        self
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    /// Writes `NAME.parquet`.
    pub fn put(&self, name: &str, set: &Set) -> &Self {
        self.write(&format!("{name}.parquet"), set.parquet().unwrap())
    }

    #[track_caller]
    pub fn edit(&self, name: &str, old: &str, new: &str) -> &Self {
        assert!(self.read(name).contains(old), "{name} has no `{old}`");
        self.write(name, self.read(name).replace(old, new))
    }

    /// Every file below a folder, by its path from the desk.
    pub fn files(&self, folder: &str) -> BTreeMap<String, Vec<u8>> {
        let mut files = BTreeMap::new();
        for entry in fs::read_dir(self.path(folder)).unwrap().map(Result::unwrap) {
            let name = format!("{folder}/{}", entry.file_name().display());
            match fs::read(entry.path()) {
                Ok(bytes) => drop(files.insert(name, bytes)),
                Err(_) => files.extend(self.files(&name)),
            }
        }
        files
    }

    /// Puts the registry back as [`Sandbox::files`] saw it.
    pub fn restore(&self, files: &BTreeMap<String, Vec<u8>>) {
        fs::remove_dir_all(self.path("registry")).unwrap();
        for (name, bytes) in files {
            self.write(name, bytes);
        }
    }

    pub fn command(&self, words: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_laas"));
        command
            .args(words.split_whitespace())
            .current_dir(&self.folder)
            .env("LAAS_KEY_DIR", self.keys.path())
            .env("LAAS_GATE_STATE", self.keys.path().join("gate-state"));
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    pub fn run(&self, words: &str) -> Run {
        let output = self.command(words).output().unwrap();
        let [out, err] =
            [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        Run { code: output.status.code().unwrap(), out, err }
    }

    #[track_caller]
    pub fn json(&self, words: &str, code: i32) -> Value {
        self.run(&format!("{words} --json")).exits(code).json()
    }

    /// The first result of a command.
    #[track_caller]
    pub fn result(&self, words: &str, code: i32) -> Value {
        self.json(words, code)["results"][0].take()
    }

    #[track_caller]
    pub fn qualify(&self, code: i32) -> Value {
        self.json("qualify plan.toml", code)
    }
}

/// The codes of the findings that stand against a tier.
pub fn objections(dossier: &Value) -> Vec<&str> {
    let findings =
        dossier["findings"].as_array().unwrap().iter().filter(|f| f["effect"] != "warning");
    findings.map(|finding| finding["code"].as_str().unwrap()).collect()
}
