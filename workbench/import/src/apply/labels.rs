//! Turns someone's values into labels.

use arrow_array::{Array, StringViewArray};
use foldhash::HashMap;
use laas_counts::canonical::canonical;
use laas_counts::{Answer, Truth};
use laas_evalset::{ScanError, Source, column};

use super::pattern::{
    ANY_OTHER, ending_is_in_doubt, matches_any, matches_any_strictly, meets, start_is_in_doubt,
};
use crate::cells::{Batch, filled, find_column};
use crate::{ValueTables, Words};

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

/// Whether a label rules out an escape, so that giving it wrongly could raise a verdict.
fn flatters(label: &str) -> bool {
    Answer::from_label(label).is_some_and(Answer::blocks) || label == "correct"
}

/// Whether a value that says `wrong` or `pass` is given the opposite label.
fn hides_escape(value: &str, label: &str) -> bool {
    let said = canonical(value).to_lowercase();
    matches!((&*said, label), ("wrong", "correct") | ("pass", "fail"))
}

/// Whether a range takes in a number such as -1 or 999, which is far off its scale and stands for none.
fn takes_a_code(range: &str, value: &str) -> bool {
    let (cut, value) = (
        range.trim_start_matches(['<', '>', '=']).trim().parse::<f64>(),
        value.trim().parse::<f64>(),
    );
    cut.ok().zip(value.ok()).is_some_and(|(cut, value)| {
        range.starts_with('<') && cut > 0.0 && [-1.0, -9.0, -99.0, -999.0, -9999.0].contains(&value)
            || range.starts_with('>')
                && cut * 10.0 < value
                && [99.0, 999.0, 9999.0].contains(&value)
    })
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
    /// Whether a row with no label will be left out, so that one in doubt has to be refused.
    pub selects: bool,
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
        Ok(Self { from, rules, missing: missing.clone(), selects: false })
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
                let fix =
                    "the mapping gives it two labels or its opposite, or leaves it in doubt; list it under one, or under `--missing`";
                cells.refuse(row, value, "one label", fix)
            })?;
            known.insert(key.clone(), label);
            Ok(label)
        };
        (0..batch.rows).map(label).collect()
    }

    /// `cells` are a row's [`Self::inputs`]. Fails with a value that has two labels.
    fn label<'a>(&'a self, cells: &[Option<&'a str>]) -> Result<Option<&'a str>, &'a str> {
        let given = |cell: &Option<&'a str>| {
            filled(*cell).filter(|c| !canonical(c).is_empty() && !matches_any(&self.missing, c))
        };
        let mut cells = cells.iter().map(given);
        let Some(value) = cells.next().flatten() else { return Ok(None) };
        for rule in &self.rules {
            let holds = |((_, wanted), cell): (&(_, Words), Option<&str>)| meets(wanted, cell?);
            let conditions: Vec<_> = rule.when.iter().zip(&mut cells).map(holds).collect();
            if conditions.contains(&Some(false)) {
                continue;
            }
            // Where it is unknown which table applies, so is the label.
            let in_doubt = if self.selects { Err(value) } else { Ok(None) };
            return if conditions.contains(&None) { in_doubt } else { rule.label(value, in_doubt) };
        }
        Ok(Some(value))
    }
}

impl Rule {
    fn is_in_doubt(&self, label: &str, value: &str) -> bool {
        let words = |own: bool| {
            self.labels
                .iter()
                .filter(move |(held, _)| (held == label) == own)
                .map(|(_, words)| words)
        };
        words(true).any(|own| {
            ending_is_in_doubt(own, words(false), value)
                || flatters(label) && start_is_in_doubt(own, words(false), value)
        })
    }

    fn label<'a>(
        &'a self,
        value: &'a str,
        in_doubt: Result<Option<&'a str>, &'a str>,
    ) -> Result<Option<&'a str>, &'a str> {
        let having = |value: &str| -> Vec<_> {
            let labels = self.labels.iter().filter(|(label, values)| match flatters(label) {
                true => matches_any_strictly(values, value),
                false => matches_any(values, value),
            });
            labels.map(|(label, _)| label.as_str()).collect()
        };
        let listed = having(value);
        let is_unlisted = listed.is_empty();
        match (if is_unlisted { having(ANY_OTHER) } else { listed }).as_slice() {
            [] => Ok(Some(value)),
            // "Anything else" does not take the label from a row that says it is wrong.
            [UNLABELLED] if is_unlisted && Truth::from_label(value) == Some(Truth::Wrong) => {
                Ok(Some(value))
            }
            [UNLABELLED] => Ok(None),
            // Only a table that swaps the two can mean a word's opposite by it.
            [label] if hides_escape(value, label) && having(label).iter().all(|it| it == label) => {
                Err(value)
            }
            ["correct"]
                if self
                    .labels
                    .iter()
                    .any(|(_, words)| words.iter().any(|it| takes_a_code(it, value))) =>
            {
                Err(value)
            }
            [label] if self.is_in_doubt(label, value) => in_doubt,
            [label] => Ok(Some(*label)),
            _ => Err(value),
        }
    }
}
