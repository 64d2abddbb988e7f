//! The flags that say how to read a file that is not laid out as an eval set.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use clap::Args;
use laas_evalset::normalize_name;
use laas_workflow::import::{LabelsFile, Pivot, ValueTable, ValueTables, Words};
use laas_workflow::{Error, Mapping};

type Assignment = (String, String);

#[derive(Args, Clone)]
#[command(next_help_heading = "Reading other layouts")]
pub struct MappingFlags {
    /// A TOML file that maps the file's columns and values; the flags below add to it
    #[arg(long, value_name = "FILE")]
    mapping: Option<PathBuf>,
    /// Take a column from SOURCE. A,B makes a composite id; nothing leaves it out (repeatable)
    #[arg(long, value_name = "NAME=SOURCE", value_parser = assignment)]
    column: Vec<Assignment>,
    /// Say which values stand for a label, as in ground_truth:wrong=no,0 (repeatable)
    #[arg(long, value_name = "COLUMN:LABEL=VALUES", value_parser = labelled_values)]
    value: Vec<(String, Assignment)>,
    /// Values that stand for no label, verdict or score, such as NA
    #[arg(long, value_name = "VALUES", value_delimiter = ',', allow_negative_numbers = true)]
    missing: Vec<String>,
    /// Give every row this value in a column, as in actor_id=my-agent (repeatable)
    #[arg(long, value_name = "NAME=VALUE", value_parser = assignment, hide_short_help = true)]
    constant: Vec<Assignment>,
    /// Pass the rows whose `score` is at least X. A tie passes; no score is no verdict
    #[arg(long, value_name = "X", allow_negative_numbers = true)]
    threshold: Option<f64>,
    /// Low scores are the good ones
    #[arg(long)]
    lower_is_better: bool,
    /// A verifier's own column: its verdicts or, with a threshold, its scores (repeatable)
    #[arg(long, value_name = "ID=SOURCE", value_parser = assignment, hide_short_help = true)]
    verifier_column: Vec<Assignment>,
    /// A second file that holds the labels
    #[arg(long, value_name = "FILE")]
    labels: Option<PathBuf>,
    /// The columns to join the labels on; OURS=THEIRS where the names differ [default: the id's]
    #[arg(long, value_name = "COLUMNS", value_delimiter = ',', hide_short_help = true)]
    labels_on: Vec<String>,
    /// Accept labels of cases that have no result
    #[arg(long, hide_short_help = true)]
    allow_unused_labels: bool,
    /// The file has a row for each score: the columns of its name and of its value
    #[arg(long, value_name = "NAME=VALUE", value_parser = assignment, hide_short_help = true)]
    pivot: Option<Assignment>,
    /// The columns that say which case a score is of [default: the id's, the actor's and the epoch's]
    #[arg(
        long,
        value_name = "COLUMNS",
        value_delimiter = ',',
        requires = "pivot",
        hide_short_help = true
    )]
    pivot_on: Vec<String>,
    /// The sheet of a workbook
    #[arg(long, value_name = "NAME", hide_short_help = true)]
    sheet: Option<String>,
    /// The key of a JSON object that holds the rows, with dots for an inner one [default: samples]
    #[arg(long, value_name = "KEY", hide_short_help = true)]
    rows_key: Option<String>,
    /// The encoding of text that has no byte-order mark [default: utf-8]
    #[arg(long, value_name = "NAME", hide_short_help = true)]
    encoding: Option<String>,
}

impl MappingFlags {
    pub fn resolve(&self) -> Result<Mapping, Error> {
        let file = self.mapping.as_deref().map(Mapping::load).transpose()?;
        let mut mapping = file.unwrap_or_default();
        mapping.encoding = self.encoding.clone().or(mapping.encoding);
        mapping.sheet = self.sheet.clone().or(mapping.sheet);
        mapping.rows_key = self.rows_key.clone().or(mapping.rows_key);
        if let Some((name, value)) = &self.pivot {
            let (name, on) = (name.split(',').collect(), self.pivot_on.iter().collect());
            mapping.pivot = Some(Pivot { name, value: value.clone(), on });
        }
        mapping.threshold = self.threshold.or(mapping.threshold);
        mapping.lower_is_better |= self.lower_is_better;
        mapping.missing =
            mapping.missing.iter().chain(self.missing.iter().map(String::as_str)).collect();

        let columns =
            self.column.iter().map(|(name, sources)| (name, sources.split(',').collect()));
        replace(&mut mapping.columns, columns, "--column")?;
        let constants = self.constant.iter().map(|(name, value)| (name, Words::from_iter([value])));
        replace(&mut mapping.constants, constants, "--constant")?;
        self.add_values(&mut mapping)?;
        self.add_verifiers(&mut mapping)?;
        self.add_labels(&mut mapping)?;
        Ok(mapping)
    }

    /// A flag adds to the file's lists, since they may say which calls failed.
    fn add_values(&self, mapping: &mut Mapping) -> Result<(), Error> {
        for (column, (label, values)) in &self.value {
            let column = normalize_name(column);
            let name = mapping.values.keys().find(|name| normalize_name(name) == column);
            let tables = mapping.values.entry(name.cloned().unwrap_or(column.clone()));
            let tables = tables.or_insert_with(|| ValueTables(vec![ValueTable::default()]));
            let Some(table) = tables.0.first_mut().filter(|table| table.when.is_empty()) else {
                return Err(Error::request(
                    format!(
                        "the values of `{column}` depend on another column, so `--value` cannot add to them"
                    ),
                    "add the value to the right table of the mapping file",
                ));
            };
            let listed = table.labels.entry(label.to_lowercase()).or_default();
            *listed = listed.iter().chain(values.split(',')).collect();
        }
        Ok(())
    }

    fn add_verifiers(&self, mapping: &mut Mapping) -> Result<(), Error> {
        let mut given = BTreeSet::new();
        for (id, source) in &self.verifier_column {
            if !given.insert(id) {
                return Err(named_twice("--verifier-column", id));
            }
            let own = mapping.verifiers.entry(id.clone()).or_default();
            let is_scored = mapping.threshold.or(own.threshold).is_some() && own.verdict.is_none();
            *if is_scored { &mut own.score } else { &mut own.verdict } = Some(source.clone());
        }
        Ok(())
    }

    fn add_labels(&self, mapping: &mut Mapping) -> Result<(), Error> {
        if let Some(file) = &self.labels {
            mapping.labels.get_or_insert_with(LabelsFile::default).file = file.clone();
        }
        let Some(labels) = &mut mapping.labels else {
            return if self.allow_unused_labels || !self.labels_on.is_empty() {
                Err(Error::request("there is no labels file to join", "add `--labels FILE`"))
            } else {
                Ok(())
            };
        };
        labels.allow_unused |= self.allow_unused_labels;
        if !self.labels_on.is_empty() {
            let pairs = self.labels_on.iter().map(|on| on.split_once('=').unwrap_or((on, on)));
            labels.on = pairs.clone().map(|(ours, _)| ours).collect();
            labels.keys = pairs.map(|(_, theirs)| theirs).collect();
        }
        Ok(())
    }
}

/// Puts a flag's entries in place of the mapping file's for the same columns.
fn replace<'a, T>(
    entries: &mut BTreeMap<String, T>,
    given: impl Iterator<Item = (&'a String, T)>,
    flag: &str,
) -> Result<(), Error> {
    let mut new = BTreeMap::new();
    for (name, entry) in given {
        if new.insert(normalize_name(name), entry).is_some() {
            return Err(named_twice(flag, name));
        }
    }
    entries.retain(|name, _| !new.contains_key(&normalize_name(name)));
    entries.extend(new);
    Ok(())
}

fn named_twice(flag: &str, name: &str) -> Error {
    Error::request(format!("`{flag}` names `{name}` twice"), "keep one of them")
}

/// The value may be empty.
pub fn assignment(text: &str) -> Result<Assignment, String> {
    let parts = text.split_once('=').filter(|(name, _)| !name.trim().is_empty());
    let (name, value) = parts.ok_or("it needs a name, `=` and a value")?;
    Ok((name.trim().to_owned(), value.trim().to_owned()))
}

fn labelled_values(text: &str) -> Result<(String, Assignment), String> {
    let (column, rest) = text.split_once(':').ok_or("write it as COLUMN:LABEL=VALUES")?;
    Ok((column.to_owned(), assignment(rest)?))
}
