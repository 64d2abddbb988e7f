//! How a plan's mappings turn a verifier's output into a verdict. That is part of the verifier.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use laas_counts::canonical::canonical;
use laas_evalset::{column, normalize_name};
use laas_evidence::{Dependency, Section, Verifier};
use laas_import::{ValueTables, Words};

use super::plan::{Plan, Planned, Reader, Source};
use crate::analysis::Input;
use crate::outcome_columns::sources;
use crate::{Error, Mapping};

/// One section's way from output to verdict, in words that do not depend on how it was typed.
#[derive(Default)]
struct Reading {
    thresholds: Vec<String>,
    /// The comparisons among its values, which are thresholds by another name.
    comparisons: BTreeSet<String>,
    rules: Vec<String>,
    /// Whether it gives one of the standard's own verdicts another meaning, or a scorecard another score.
    rewrites: bool,
}

fn listed(words: &Words) -> String {
    let words: BTreeSet<_> = words.iter().map(|word| canonical(word).to_lowercase()).collect();
    Vec::from_iter(words).join("|")
}

fn entry<'a, T>(entries: &'a BTreeMap<String, T>, name: &str) -> Option<&'a T> {
    entries.iter().find(|(key, _)| normalize_name(key) == name).map(|(_, entry)| entry)
}

impl Reading {
    fn of(Input { mapping, selection, .. }: &Input) -> Self {
        let Mapping {
            threshold,
            lower_is_better,
            verifiers,
            columns,
            constants,
            values,
            missing,
            ..
        } = mapping;
        let mut reading = Self::default();
        reading.threshold("score", *threshold, *lower_is_better);
        let output = if threshold.is_some() { column::SCORE } else { column::VERDICT };
        reading.source(output, entry(columns, output).iter().flat_map(|sources| sources.iter()));
        reading
            .rules
            .extend(entry(constants, output).map(|value| format!("{output} is {}", listed(value))));
        reading.values(output, entry(values, output));
        if selection.scorecard.iter().flat_map(|card| &card.members).any(|it| it.score.is_some()) {
            let known = reading.rules.len();
            let sources =
                entry(columns, column::SCORE).into_iter().flat_map(|sources| sources.iter());
            reading.source(column::SCORE, sources);
            reading.rewrites |= reading.rules.len() > known;
        }
        let ours = |id: &&String| {
            selection
                .verifier
                .iter()
                .chain(&selection.all_of)
                .any(|name| canonical(name) == canonical(id))
        };
        for (id, own) in verifiers.iter().filter(|(id, _)| ours(id)) {
            reading.threshold(
                id,
                own.threshold.or(*threshold),
                own.lower_is_better.unwrap_or(*lower_is_better),
            );
            reading.source(id, own.verdict.as_deref().or(own.score.as_deref()).into_iter());
            reading.values(id, own.values.as_ref());
        }
        // A missing verdict can only count against the verifier, unless it hides a value from a rule.
        if !missing.is_empty() && !reading.rules.is_empty() {
            reading.rules.push(format!("missing {}", listed(missing)));
        }
        reading
    }

    fn threshold(&mut self, of: &str, at: Option<f64>, lower_is_better: bool) {
        let comparison = if lower_is_better { "<=" } else { ">=" };
        self.thresholds.extend(at.map(|at| format!("{of} {comparison} {at}")));
    }

    fn source<'a>(&mut self, of: &str, sources: impl Iterator<Item = &'a str>) {
        let sources = sources.map(normalize_name).filter(|source| source != of);
        self.rules.extend(sources.map(|source| format!("{of} from {source}")));
    }

    fn values(&mut self, of: &str, tables: Option<&ValueTables>) {
        for table in tables.iter().flat_map(|tables| &tables.0) {
            let when = table
                .when
                .iter()
                .map(|(name, words)| format!("when {} is {}", normalize_name(name), listed(words)));
            let labels = table
                .labels
                .iter()
                .map(|(label, words)| format!("{} = {}", label.to_lowercase(), listed(words)));
            self.rules.push(format!("{of}: {}", Vec::from_iter(when.chain(labels)).join(", ")));
            for (label, words) in &table.labels {
                self.rewrites |= ["pass", "fail", "abstain"].iter().any(|own| {
                    !label.eq_ignore_ascii_case(own)
                        && words.iter().any(|it| it.eq_ignore_ascii_case(own))
                });
                let compared = words.iter().filter(|word| word.starts_with(['<', '>']));
                self.comparisons.extend(compared.map(|word| {
                    format!("{of} {} {}", label.to_lowercase(), word.replace(' ', ""))
                }));
            }
        }
    }
}

/// Whether a plan's verdicts could differ from its adapter's: a mapping cuts a score, or rewrites what
/// the adapter gave. One that only spells out a file's own words for a verdict does not.
pub(crate) fn maps_replies(plan: &Plan) -> bool {
    let mut judging =
        plan.sections.iter().filter(|(section, _)| **section != Section::Independence);
    judging.any(|(_, planned)| {
        let Reading { thresholds, comparisons, rules, rewrites } = Reading::of(&planned.input);
        rewrites
            || !thresholds.is_empty()
            || !comparisons.is_empty()
            || !rules.is_empty() && matches!(planned.source, Source::Cases(_))
    })
}

/// An adapter gives the verifier's own verdict. Where a file has that, a mapping that takes another
/// column in its place judges something that a gate would not run.
pub(super) fn check_own_verdicts(input: &Input, plan: &Path) -> Result<(), Error> {
    let Some(other) =
        sources(&input.mapping, column::VERDICT).into_iter().find(|it| it != column::VERDICT)
    else {
        return Ok(());
    };
    let as_stored = Input { paths: input.paths.clone(), ..Input::default() }.open();
    if !as_stored.is_ok_and(|it| it.has_column(column::VERDICT)) {
        return Ok(());
    }
    let fault =
        format!("a mapping takes `{other}` in place of the file's own `{}`", column::VERDICT);
    let help = "a gate would use the adapter's verdict; judge that one, or drop the column that the adapter does not give";
    Err(Error::content(plan, fault, help))
}

impl Reader<'_> {
    /// What the mappings add to the verifier's dependencies. Sections may spell verdicts in their own
    /// ways, but a cut on a score has to be the same one throughout.
    pub fn verdict_rules(
        &self,
        sections: &BTreeMap<Section, Planned>,
    ) -> Result<Vec<(String, Dependency)>, Error> {
        let judging = sections.iter().filter(|(section, _)| **section != Section::Independence);
        let readings: Vec<_> = judging.map(|(_, planned)| Reading::of(&planned.input)).collect();
        if readings
            .array_windows()
            .any(|[a, b]| (&a.thresholds, &a.comparisons) != (&b.thresholds, &b.comparisons))
        {
            return Err(self.refuse(
                "the backtest and the suite do not have the same threshold",
                "give both the verifier's",
            ));
        }
        let rules = readings.iter().filter(|reading| !reading.rules.is_empty());
        let rules: BTreeSet<_> = rules.map(|reading| reading.rules.join("; ")).collect();
        let threshold =
            readings.first().map(|reading| reading.thresholds.join(", ")).unwrap_or_default();
        let named = [
            (Verifier::THRESHOLD, threshold),
            (Verifier::VERDICT, Vec::from_iter(rules).join(" / ")),
        ];
        let given = named.into_iter().filter(|(_, value)| !value.is_empty());
        Ok(given.map(|(name, value)| (name.to_owned(), Dependency::Value(value))).collect())
    }
}
