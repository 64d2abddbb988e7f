//! An audit's folder. It holds ids and case text, so git ignores it and the registry has none of it.
//!
//! Only `audit.json` ever changes, and it is replaced in one step. Sheets follow from it, so a kill
//! loses no label, and the next command writes any sheet that is missing.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::{BufRead, BufReader, BufWriter, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use jiff::Timestamp;
use laas_counts::{Answer, Truth};
use laas_engine::audit::{Audit, Design, Drawn, Item, Reason, Step};
use laas_evidence::Digest;
use laas_policy::Bundle;
use laas_registry::{AuditShows, RegistryError};
use laas_runner::Stamp;
use serde::{Deserialize, Serialize};

use super::pool::Row;
use crate::files::{MAX_RECORDS_BYTES, read_bytes, write_whole};
use crate::{Error, Workspace};

pub(super) const SCHEMA: &str = "laas.audit/v1";
pub(super) const AUDITS: &str = "audits";
const STATE: &str = "audit.json";
/// A line for each drawn or planted row, in no order.
const ROWS: &str = "rows.jsonl";
/// For each drawn row in order: where its line is, its risk, its coin, its verdict, and if it is a copy.
const DRAWS: &str = "draws.bin";
const DRAW_BYTES: usize = 26;
const LONGEST_NAME: usize = 100;

/// One command's additions.
#[derive(Serialize, Deserialize)]
pub(crate) struct Logged {
    pub at: Timestamp,
    pub reason: Option<String>,
    pub step: Step,
    /// What the audit then showed, for a step that the registry is to know of.
    pub shows: Option<AuditShows>,
}

/// All that is known of an audit.
#[derive(Serialize, Deserialize)]
pub(crate) struct State {
    pub schema: String,
    pub design: Design,
    /// The pool's paths as they were given, and as they are from the workspace.
    pub named: Vec<PathBuf>,
    pub pool: Vec<PathBuf>,
    pub stamps: Vec<(PathBuf, Option<Stamp>)>,
    /// The values of the pool's columns that say whose a row is, for a plan to be held to.
    #[serde(default)]
    pub marks: BTreeMap<String, BTreeSet<String>>,
    /// The earliest time that a column gives its verdicts, for a plan without `rerun_at` and for one with it.
    #[serde(default)]
    pub dated: [Option<(Timestamp, String)>; 2],
    pub draws_sha256: Digest,
    /// The columns of a sheet, each with its place among a row's cells.
    pub shown: Vec<(usize, String)>,
    pub hidden: Vec<String>,
    /// Where the line of each planted fault is.
    pub seeded: Vec<u64>,
    /// By their numbers.
    pub labellers: Vec<String>,
    /// Label Studio's numbers for the labels that were taken, each with its action.
    pub annotations: BTreeSet<(usize, String)>,
    /// The pool's actions that are labelled wrong, for other audits to be held to.
    pub wrong: BTreeMap<String, Option<Digest>>,
    /// See [`Row::values`], for the same actions.
    #[serde(default)]
    pub wrong_values: BTreeMap<String, BTreeSet<Digest>>,
    /// For each labeller whom its planted faults have tested, whether they missed any.
    #[serde(default)]
    pub missed_by: BTreeMap<String, bool>,
    pub handed_out_at: Timestamp,
    pub log: Vec<Logged>,
}

/// An audit that is locked for one command.
pub(crate) struct Folder {
    pub path: PathBuf,
    pub state: State,
    pub audit: Audit,
    lines: Vec<u64>,
    /// Its lock is the audit's.
    rows: File,
}

impl Workspace {
    pub(super) fn audits(&self) -> PathBuf {
        let path = self.root.join(AUDITS);
        path.strip_prefix(".").unwrap_or(&path).to_owned()
    }

    pub(super) fn audit_folder(&self, name: &str) -> Result<PathBuf, Error> {
        let is_plain = name.starts_with(char::is_alphanumeric)
            && name.chars().all(|c| c.is_alphanumeric() || "._-".contains(c))
            && name.len() <= LONGEST_NAME;
        let help = "use up to 100 letters, digits, dots, hyphens and underscores";
        let refusal = || Error::request(format!("`{name}` cannot name an audit"), help);
        is_plain.then(|| self.audits().join(name)).ok_or_else(refusal)
    }

    /// Every audit here, oldest first.
    pub(crate) fn audit_states(&self) -> Result<Vec<State>, Error> {
        let entries = self.audits().read_dir().into_iter().flatten().flatten();
        let folders =
            entries.filter_map(|entry| self.audit_folder(entry.file_name().to_str()?).ok());
        let states = folders.filter(|it| it.join(STATE).exists()).map(|it| State::read(&it));
        let mut states = states.collect::<Result<Vec<_>, _>>()?;
        states.sort_by_key(|state| state.design.started_at.parse::<Timestamp>().ok());
        Ok(states)
    }
}

fn damaged(path: &Path, cause: impl ToString) -> Error {
    Error::content(path, cause.to_string(), "restore the audit's folder from a copy")
}

impl State {
    /// What its labels show now.
    pub(super) fn shows(&self) -> AuditShows {
        self.log.iter().rev().find_map(|logged| logged.shows).unwrap_or_default()
    }

    pub(super) fn read(folder: &Path) -> Result<Self, Error> {
        let path = folder.join(STATE);
        let value =
            serde_json::from_slice::<serde_json::Value>(&read_bytes(&path, MAX_RECORDS_BYTES)?);
        let value = value.map_err(|cause| damaged(&path, cause))?;
        let schema = value.get("schema").and_then(|it| it.as_str()).unwrap_or_default();
        RegistryError::check_format(&path.display().to_string(), schema, SCHEMA)?;
        serde_json::from_value(value).map_err(|cause| damaged(&path, cause))
    }

    pub(super) fn write(&self, folder: &Path) -> Result<(), Error> {
        let path = folder.join(STATE);
        write_whole(&path, &serde_json::to_vec(self).map_err(|cause| damaged(&path, cause))?, false)
    }
}

/// Writes the rows of a new audit, from any thread.
pub(super) struct RowWriter {
    path: PathBuf,
    file: Mutex<(BufWriter<File>, u64)>,
}

impl RowWriter {
    pub fn create(folder: &Path) -> Result<Self, Error> {
        let path = folder.join(ROWS);
        let file = File::create(&path).map_err(Error::io("write", &path))?;
        Ok(Self { path, file: Mutex::new((BufWriter::new(file), 0)) })
    }

    /// Gives the place of its line.
    pub fn add(&self, row: &Row) -> Result<u64, Error> {
        let line = serde_json::to_string(row).map_err(|cause| damaged(&self.path, cause))? + "\n";
        let (file, length) = &mut *self.file.lock().unwrap_or_else(PoisonError::into_inner);
        file.write_all(line.as_bytes()).map_err(Error::io("write", &self.path))?;
        Ok(std::mem::replace(length, *length + line.len() as u64))
    }

    pub fn sync(&self) -> Result<(), Error> {
        let (file, _) = &mut *self.file.lock().unwrap_or_else(PoisonError::into_inner);
        file.flush()
            .and_then(|()| file.get_ref().sync_all())
            .map_err(Error::io("write", &self.path))
    }

    /// Stores the order of the draw too, and gives its digest.
    pub fn finish(&self, draws: &[(Drawn, u64)]) -> Result<Digest, Error> {
        self.sync()?;
        let encode = |(Drawn { answer, risk, coin, is_copy }, line): &(Drawn, u64)| {
            let numbers = [*line, risk.to_bits(), coin.to_bits()].map(u64::to_le_bytes);
            numbers.into_iter().flatten().chain([*answer as u8, u8::from(*is_copy)])
        };
        let bytes: Vec<_> = draws.iter().flat_map(encode).collect();
        write_whole(&self.path.with_file_name(DRAWS), &bytes, false).map(|()| Digest::of(bytes))
    }
}

impl Folder {
    /// Waits for any other command on the audit.
    pub fn open(workspace: &Workspace, name: &str) -> Result<Self, Error> {
        let path = workspace.audit_folder(name)?;
        if !path.exists() {
            let fault = format!("there is no audit `{name}` in `{}`", workspace.audits().display());
            return Err(Error::request(fault, "`laas audit start` begins one"));
        }
        let rows = File::open(path.join(ROWS)).and_then(|rows| rows.lock().map(|()| rows));
        let (rows, state) =
            (rows.map_err(Error::io("read", &path.join(ROWS)))?, State::read(&path)?);
        let bytes = read_bytes(&path.join(DRAWS), MAX_RECORDS_BYTES)?;
        if Digest::of(&bytes) != state.draws_sha256 {
            return Err(damaged(&path.join(DRAWS), "it has changed since the audit began"));
        }
        let decode = |[numbers @ .., answer, is_copy]: &[u8; DRAW_BYTES]| {
            let numbers: &[_; 3] = numbers.as_chunks().0.try_into().ok()?;
            let [line, risk, coin] = numbers.map(u64::from_le_bytes);
            let ([risk, coin], answer) =
                ([risk, coin].map(f64::from_bits), *Answer::ALL.get(usize::from(*answer))?);
            Some((Drawn { answer, risk, coin, is_copy: *is_copy != 0 }, line))
        };
        let (drawn, lines) = bytes.as_chunks().0.iter().filter_map(decode).unzip();
        let steps: Vec<_> = state.log.iter().map(|logged| logged.step.clone()).collect();
        let audit = Audit::replay(state.design.clone(), drawn, &steps)?;
        Ok(Self { path, state, audit, lines, rows })
    }

    /// Gives up its lock.
    pub(super) fn into_state(self) -> State {
        self.state
    }

    /// Makes a step durable.
    pub(super) fn take(
        &mut self,
        step: Step,
        reason: Option<String>,
        bundle: &Bundle,
    ) -> Result<(), Error> {
        let (before, at) = (self.audit.items().len(), Timestamp::now());
        let (had_ended, in_favour) =
            (self.audit.ending().is_some(), BTreeSet::from_iter(self.audit.in_favour()));
        self.audit.take(step.clone())?;
        let shows = AuditShows {
            failed_from_ct: self.audit.failed_from(bundle),
            has_escapes: self.audit.has_escapes(),
            missed_faults: self.audit.missed_faults(),
            weakened: !in_favour.is_subset(&self.audit.in_favour().collect()),
        };
        let is_news = shows != AuditShows { weakened: false, ..self.state.shows() };
        let shows = (is_news || had_ended || self.audit.ending().is_some()).then_some(shows);
        self.state.log.push(Logged { at, reason, step, shows });
        let wrong = self
            .audit
            .items()
            .iter()
            .filter(|it| it.row().is_some() && self.audit.truth(it) == Truth::Wrong);
        let wrong = wrong.map(|item| self.row(item)).collect::<Result<Vec<_>, _>>()?;
        self.state.wrong = wrong.iter().map(|row| (row.id.clone(), row.content())).collect();
        self.state.wrong_values = wrong.iter().map(|row| (row.id.clone(), row.values())).collect();
        let planted = self.audit.items().iter().filter(|it| it.row().is_none());
        for (labeller, truth) in planted.flat_map(|it| &it.labels) {
            let missed = *truth == Truth::Correct;
            let name = self.state.labellers.get(*labeller as usize);
            if let Some(name) = name.filter(|_| missed || self.audit.missed_faults() == Some(false))
            {
                *self.state.missed_by.entry(name.clone()).or_default() |= missed;
            }
        }
        if self.audit.items().len() > before {
            self.state.handed_out_at = at;
        }
        self.state.write(&self.path)
    }

    /// A labeller's number, which is new if the name is.
    pub(super) fn labeller(&mut self, name: String) -> u32 {
        let known = &mut self.state.labellers;
        let at = known.iter().position(|held| *held == name).unwrap_or(known.len());
        known.extend((at == known.len()).then_some(name));
        at as u32
    }

    pub(super) fn row(&self, item: &Item) -> Result<Row, Error> {
        let line = match item.reason {
            Reason::Passed { row, .. } | Reason::Blocked { row } => self.lines.get(row),
            Reason::Seeded(at) => self.state.seeded.get(at),
        };
        read_row(&self.path, &self.rows, line.copied().unwrap_or(u64::MAX))
    }

    /// Every drawn row in order, without its cells.
    pub fn drawn_rows(&self) -> Result<Vec<Row>, Error> {
        let bare = |row: Row| Row { cells: Vec::new(), ..row };
        self.lines.iter().map(|line| read_row(&self.path, &self.rows, *line).map(bare)).collect()
    }
}

/// The rows of a folder that is still being made.
pub(super) fn rows_at(folder: &Path, lines: impl Iterator<Item = u64>) -> Result<Vec<Row>, Error> {
    let file = File::open(folder.join(ROWS)).map_err(Error::io("read", &folder.join(ROWS)))?;
    lines.map(|line| read_row(folder, &file, line)).collect()
}

fn read_row(folder: &Path, mut file: &File, line: u64) -> Result<Row, Error> {
    let mut read = || {
        let mut text = String::new();
        file.seek(SeekFrom::Start(line))?;
        BufReader::with_capacity(1024, file).read_line(&mut text)?;
        Ok::<_, std::io::Error>(serde_json::from_str(&text)?)
    };
    read().map_err(|cause| damaged(&folder.join(ROWS), cause))
}
