//! Refuses a mapping that contradicts itself, or has a part that would be ignored.

use std::collections::BTreeSet;

use laas_evalset::{column, normalize_name, quoted_list};

use super::{
    Mapping, ValueTables, VerifierColumns, are_of_one_field, can_be_mapped, invalid, named,
};
use crate::ImportError;
use crate::apply::labels::labels_of;
use crate::apply::pattern::ANY_OTHER;

impl Mapping {
    pub(crate) fn check(&self) -> Result<(), ImportError> {
        self.check_columns().map_err(invalid)?;
        self.check_verdicts().map_err(invalid)?;
        self.check_truth_is_independent().map_err(invalid)
    }

    /// Whether the rows that share one part of an id are repeats of a case is known only to the user.
    pub(crate) fn check_id_is_of_a_case(&self) -> Result<(), ImportError> {
        let parts = self.sources_of(column::ACTION_ID);
        let repeats =
            [column::EPOCH, column::ACTOR_ID].into_iter().flat_map(|name| self.sources_of(name));
        let repeats: Vec<_> = repeats.map(normalize_name).collect();
        let is_settled = self.sources_of(column::CLUSTER).is_empty()
            && !parts.iter().any(|part| repeats.contains(&normalize_name(part)));
        if parts.len() < 2 || self.is_recorded || is_settled {
            return Ok(());
        }
        Err(invalid(format_args!(
            "with {} in `action_id`, repeats of a case would count as new cases. Name the part that they share with `--column cluster=PART`, or say that there are none with `--column cluster=`",
            quoted_list(parts)
        )))
    }

    /// A verifier that is compared with itself has no escapes.
    fn check_truth_is_independent(&self) -> Result<(), String> {
        let mut tables = named(&self.values, column::GROUND_TRUTH).into_iter().flat_map(|t| &t.0);
        let conditional = tables.any(|table| !table.when.is_empty());
        if conditional || named(&self.constants, column::GROUND_TRUTH).is_some() {
            return Ok(());
        }
        let own = self.verifiers.values().flat_map(|v| [&v.verdict, &v.score, &v.verifier_truth]);
        let shared = [column::VERDICT, column::SCORE, column::VERIFIER_TRUTH];
        // The file's own `score` matters only once a threshold reads it.
        let used = |name: &&str| match *name {
            _ if named(&self.columns, name).is_some() => true,
            column::SCORE => self.threshold.is_some() && self.verifiers.is_empty(),
            _ => self.threshold.is_none() && self.verifiers.is_empty(),
        };
        let shared = shared.into_iter().filter(used).flat_map(|name| self.sources_of(name));
        let mut outputs = shared.chain(own.flatten().map(String::as_str));
        let is_same = |a: &str, b: &str| {
            if self.is_recorded {
                normalize_name(a) == normalize_name(b)
            } else {
                are_of_one_field(a, b)
            }
        };
        let is_truth = |name: &str| {
            self.sources_of(column::GROUND_TRUTH).iter().any(|truth| is_same(truth, name))
        };
        let mut groups = [column::ACTOR_ID, column::VERIFIER_ID, column::CT]
            .into_iter()
            .flat_map(|name| self.sources_of(name));
        if let Some(name) = groups.find(|name| is_truth(name) && !self.is_recorded) {
            return Err(format!(
                "`{name}` is the truth, so it cannot say which rows are judged together"
            ));
        }
        match outputs.find(|output| is_truth(output)) {
            Some(name) => {
                Err(format!("`{name}` cannot be both the truth and the verifier's output"))
            }
            None => Ok(()),
        }
    }

    fn check_columns(&self) -> Result<(), String> {
        distinct(self.columns.keys().chain(self.constants.keys()))?;
        distinct(self.values.keys())?;
        for (name, sources) in &self.columns {
            let name = normalize_name(name);
            let single = labels_of(&name).is_some() || name == column::SCORE;
            if single && sources.iter().count() > 1 {
                return Err(format!("`{name}` comes from one column, not several"));
            }
            // A slip here would leave out a cluster or an epoch without a word.
            if !can_be_mapped(&name)
                && !sources.is_empty()
                && !sources.iter().map(normalize_name).eq([name.clone()])
            {
                return Err(format!(
                    "`{name}` is not one of {}; other columns keep their own names",
                    quoted_list(column::ALL.into_iter().chain([column::INPUT, column::ERROR]))
                ));
            }
        }
        for (name, value) in &self.constants {
            let name = normalize_name(name);
            let allowed = [column::CT, column::VERIFIER_ID, column::ACTOR_ID, column::STRATUM];
            // A file of known-bad cases has no labels. Calling every case correct is no evidence.
            let known_bad = name == column::GROUND_TRUTH && value.iter().eq(["wrong"]);
            if !allowed.contains(&name.as_str()) && !known_bad {
                return Err(format!("`{name}` cannot be a constant with that value"));
            }
            if value.iter().count() != 1 {
                return Err(format!("the constant `{name}` needs exactly one value"));
            }
        }
        if let Some(labels) = self.labels.as_ref().filter(|labels| !labels.keys.is_empty())
            && labels.keys.iter().count() != self.join_columns().len()
        {
            return Err("the labels file needs one key for each column joined on".to_owned());
        }
        if self.pivot.as_ref().is_some_and(|p| p.name.is_empty() || p.value.trim().is_empty()) {
            return Err(
                "a pivot needs the column of the scores' names and that of their values".into()
            );
        }
        self.values
            .iter()
            .try_for_each(|(name, tables)| self.check_tables(&normalize_name(name), tables))
    }

    fn check_verdicts(&self) -> Result<(), String> {
        let set =
            |name| named(&self.columns, name).is_some() || named(&self.constants, name).is_some();
        let own_thresholds = self.verifiers.values().filter_map(|verifier| verifier.threshold);
        if own_thresholds.chain(self.threshold).any(|threshold| !threshold.is_finite()) {
            return Err("a threshold must be a finite number".to_owned());
        }
        if self.verifiers.is_empty() {
            return Ok(());
        }
        let own = [column::VERIFIER_ID, column::VERDICT, column::SCORE, column::VERIFIER_TRUTH];
        if let Some(name) = own.into_iter().find(|name| set(name)) {
            return Err(format!("`{name}` cannot be mapped when verifiers have their own columns"));
        }
        // Evidence recomputes by the rules of its day.
        let is_used =
            |by: fn(&VerifierColumns) -> bool| self.is_recorded || self.verifiers.values().any(by);
        if self.threshold.is_some()
            && !is_used(|v| v.score.is_some() && v.verdict.is_none() && v.threshold.is_none())
        {
            return Err("the threshold applies to no verifier: it needs one with a `score`, and no verdict or threshold of its own".to_owned());
        }
        if named(&self.values, column::VERDICT).is_some()
            && !is_used(|v| v.verdict.is_some() && v.values.is_none())
        {
            return Err("the values of `verifier_verdict` apply to no verifier; list a failed call's score in `missing`".to_owned());
        }
        self.verifiers.iter().try_for_each(|(id, verifier)| {
            self.check_verifier(verifier).map_err(|cause| format!("verifier `{id}`: {cause}"))
        })
    }

    fn check_verifier(&self, verifier: &VerifierColumns) -> Result<(), String> {
        let VerifierColumns { verdict, score, verifier_truth, threshold, lower_is_better, values } =
            verifier;
        let fault = if verdict.is_none() && score.is_none() && verifier_truth.is_none() {
            "it needs a `verdict`, `score` or `verifier_truth` column"
        } else if threshold.is_some() && verdict.is_some() {
            "the verdict comes from a threshold or from a column, not both"
        } else if threshold.is_some() && score.is_none() {
            "a threshold needs a `score`"
        } else if lower_is_better.is_some() && threshold.or(self.threshold).is_none() {
            "`lower_is_better` needs a threshold"
        } else if values.is_some() && verdict.is_none() {
            "`values` needs a `verdict`"
        } else {
            return values.iter().try_for_each(|tables| self.check_tables(column::VERDICT, tables));
        };
        Err(fault.to_owned())
    }

    fn check_tables(&self, name: &str, ValueTables(tables): &ValueTables) -> Result<(), String> {
        let labels = labels_of(name).ok_or_else(|| format!("`{name}` has no labels to map"))?;
        if tables.iter().rev().skip(1).any(|table| table.when.is_empty()) {
            return Err(format!("only the last table of values for `{name}` may have no `when`"));
        }
        for (label, values) in tables.iter().flat_map(|table| &table.labels) {
            if !labels.contains(&label.as_str()) {
                return Err(format!(
                    "`{label}` is not a label of `{name}`: use {}",
                    quoted_list(labels)
                ));
            }
            // A timeout or a garbled cell would otherwise count as the verifier catching an error.
            let cannot_flatter = match label.as_str() {
                "correct" | "pass" => false,
                "error" | "unlabelled" => true,
                _ => name == column::GROUND_TRUTH || self.is_recorded,
            };
            if !cannot_flatter && values.iter().any(|value| value == ANY_OTHER) {
                let unknown = labels.last().unwrap_or(&"");
                return Err(format!(
                    "an unknown value cannot be `{label}`: list the values that are, and give `*` to `{unknown}`"
                ));
            }
        }
        Ok(())
    }

    /// The results' columns that a labels file is joined on.
    pub(crate) fn join_columns(&self) -> Vec<&str> {
        match self.labels.as_ref().filter(|labels| !labels.on.is_empty()) {
            Some(labels) => labels.on.iter().collect(),
            None => self.sources_of(column::ACTION_ID),
        }
    }
}

fn distinct<'a>(mut names: impl Iterator<Item = &'a String>) -> Result<(), String> {
    let mut seen = BTreeSet::new();
    let repeated = names.find(|name| !seen.insert(normalize_name(name)));
    repeated.map_or(Ok(()), |name| Err(format!("`{name}` is mapped twice")))
}
