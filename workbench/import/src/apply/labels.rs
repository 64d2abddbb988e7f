//! Turns someone's values into labels.

use arrow_array::{Array, StringViewArray};
use foldhash::HashMap;
use laas_evalset::{ScanError, Source, column};

use crate::cells::{Batch, filled, find_column};
use crate::{ValueTables, Words};

/// Matches every value that nothing else in its table does.
pub(crate) const ANY_OTHER: &str = "*";
/// The label, in a mapping only, of values that are no ground truth.
const UNLABELLED: &str = "unlabelled";

/// The labels that a column's values can be mapped to.
pub(crate) fn labels_of(name: &str) -> Option<&'static [&'static str]> {
    match name {
        column::GROUND_TRUTH | column::VERIFIER_TRUTH => Some(&["correct", "wrong", UNLABELLED]),
        column::VERDICT => Some(&["pass", "fail", "abstain", "indeterminate", "error"]),
        _ => None,
    }
}

/// Whether `value` is one of `patterns`, whatever its letter case or its spelling as a number.
pub(crate) fn matches_any(patterns: &Words, value: &str) -> bool {
    !patterns.is_empty() && {
        let value = value.to_lowercase();
        patterns.iter().any(|pattern| matches(&pattern.to_lowercase(), &value))
    }
}

/// A pattern is a value, a comparison such as `>=0.5`, or a prefix such as `contrast_*`.
fn matches(pattern: &str, value: &str) -> bool {
    let number = |text: &str| text.trim().parse::<f64>().ok().filter(|n| n.is_finite());
    let (operator, bound) = pattern.split_at(pattern.find(|c| !"<>=".contains(c)).unwrap_or(0));
    let compares = number(value).zip(number(bound)).is_some_and(|(value, bound)| match operator {
        "" | "=" => value == bound,
        "<" => value < bound,
        "<=" => value <= bound,
        ">" => value > bound,
        ">=" => value >= bound,
        _ => false,
    });
    let prefix = pattern.strip_suffix('*').filter(|prefix| !prefix.is_empty());
    pattern == value || compares || prefix.is_some_and(|prefix| value.starts_with(prefix))
}

/// A table of values, with the columns of its conditions found in one source.
struct Rule {
    when: Vec<(usize, Words)>,
    labels: Vec<(String, Words)>,
}

/// How one column of a source becomes labels.
pub(super) struct Labelling {
    from: usize,
    rules: Vec<Rule>,
    missing: Words,
}

impl Labelling {
    pub fn new(
        source: &dyn Source,
        from: usize,
        tables: Option<&ValueTables>,
        missing: &Words,
    ) -> Result<Self, ScanError> {
        let mut rules = Vec::new();
        for table in tables.iter().flat_map(|tables| &tables.0) {
            let when =
                table.when.iter().map(|(name, v)| Ok((find_column(source, name)?, v.clone())));
            let when = when.collect::<Result<_, ScanError>>()?;
            rules.push(Rule { when, labels: table.labels.clone().into_iter().collect() });
        }
        Ok(Self { from, rules, missing: missing.clone() })
    }

    /// The labelled column, and then those of each rule's conditions.
    pub fn inputs(&self) -> Vec<usize> {
        let conditions = self.rules.iter().flat_map(|rule| &rule.when).map(|(at, _)| *at);
        [self.from].into_iter().chain(conditions).collect()
    }

    /// A value that the mapping does not list is left as it is, for the scan to accept or refuse.
    pub fn apply(&self, batch: &Batch) -> Result<StringViewArray, ScanError> {
        let inputs = self.inputs().into_iter().map(|at| batch.cells(at)?.text());
        let inputs = inputs.collect::<Result<Vec<_>, _>>()?;
        let cells = batch.cells(self.from)?;
        let (mut known, mut key) = (HashMap::<Vec<_>, _>::default(), Vec::new());
        let label = |row| {
            key.clear();
            key.extend(inputs.iter().map(|text| text.is_valid(row).then(|| text.value(row))));
            if let Some(&label) = known.get(&key) {
                return Ok(label);
            }
            let label = self.label(&key).map_err(|value| {
                let fix = "the mapping gives it two labels; list it under one";
                cells.refuse(row, value, "one label", fix)
            })?;
            known.insert(key.clone(), label);
            Ok(label)
        };
        (0..batch.rows).map(label).collect()
    }

    /// `cells` are a row's [`Self::inputs`]. Fails with a value that has two labels.
    fn label<'a>(&'a self, cells: &[Option<&'a str>]) -> Result<Option<&'a str>, &'a str> {
        let given =
            |cell: &Option<&'a str>| filled(*cell).filter(|c| !matches_any(&self.missing, c));
        let mut cells = cells.iter().map(given);
        let Some(value) = cells.next().flatten() else { return Ok(None) };
        for rule in &self.rules {
            let holds = |((_, wanted), cell): (&(_, Words), Option<&str>)| {
                Some(matches_any(wanted, cell?) || wanted.iter().any(|word| word == ANY_OTHER))
            };
            let conditions: Vec<_> = rule.when.iter().zip(&mut cells).map(holds).collect();
            if conditions.contains(&Some(false)) {
                continue;
            }
            // Where it is unknown which table applies, so is the label.
            return if conditions.contains(&None) { Ok(None) } else { rule.label(value) };
        }
        Ok(Some(value))
    }
}

impl Rule {
    fn label<'a>(&'a self, value: &'a str) -> Result<Option<&'a str>, &'a str> {
        let having = |value: &str| -> Vec<_> {
            let labels = self.labels.iter().filter(|(_, values)| matches_any(values, value));
            labels.map(|(label, _)| label.as_str()).collect()
        };
        let listed = having(value);
        match (if listed.is_empty() { having(ANY_OTHER) } else { listed }).as_slice() {
            [] => Ok(Some(value)),
            [UNLABELLED] => Ok(None),
            [label] => Ok(Some(label)),
            _ => Err(value),
        }
    }
}
