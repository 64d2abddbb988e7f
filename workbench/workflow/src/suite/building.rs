//! Makes known-bad cases and controls from good cases.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use laas_counts::Truth;
use laas_engine::negative::{GIVEN, MADE_UP, MIN_CONTROLS};
use laas_evalset::{column, input_digest};
use laas_evidence::Digest;
use laas_results::suite::{Built, Made};
use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};
use serde_json::Value;

use super::faults::{self, Recipe, Step, UNCHANGED};
use super::{Case, Source, lot};
use crate::files::check_output;
use crate::{Error, Mapping};

/// A change that is drawn at random may happen to change nothing, so it is drawn this many times.
const DRAWS: usize = 8;

/// What `suite build` leaves to its user.
pub struct Building {
    /// The good cases.
    pub cases: PathBuf,
    /// How to read them.
    pub mapping: Mapping,
    /// The file of faults.
    pub faults: PathBuf,
    /// The suite.
    pub out: PathBuf,
    /// How many cases to make of each fault and each harmless change.
    pub per_fault: u64,
    /// Decides every draw.
    pub seed: u64,
}

/// An input on its way through a recipe's steps.
struct Draft<'a> {
    source: &'a Source,
    input: Value,
    rng: ChaCha8Rng,
}

struct Builder<'a> {
    request: &'a Building,
    good: &'a [Source],
    /// The inputs of the good cases, and of those that are kept from the last build.
    given: BTreeSet<Digest>,
    /// The recipe that made each input so far.
    made: BTreeMap<Digest, &'a Recipe>,
    cases: Vec<Case>,
}

/// Writes a suite. Of a suite that is already there, only the cases that are as built are replaced.
pub fn build(request: &Building) -> Result<Built, Error> {
    let inputs = [request.cases.clone(), request.faults.clone()];
    check_output(&request.out, &inputs)?;
    let (recipes, mut cases) = (faults::read(&request.faults)?, Case::read_all(&request.out)?);
    cases.retain(|case| !case.is_as_built());
    let (kept, kept_inputs) =
        (cases.len() as u64, BTreeSet::from_iter(cases.iter().map(Case::digest)));

    let mut good = Source::read_all(&request.cases, &request.mapping, |_| true)?;
    let (rows, has_labels) =
        (good.len(), good.iter().any(|it| it.columns.contains_key(column::GROUND_TRUTH)));
    // An input that is not labelled correct in one row is not good in another.
    let in_rows = good.iter().filter(|it| has_labels && it.truth() != Some(Truth::Correct));
    let in_suite = cases.iter().filter(|case| case.truth() != Some(Truth::Correct));
    let doubted: BTreeSet<_> =
        in_rows.map(|it| it.digest).chain(in_suite.map(Case::digest)).collect();
    let mut given = BTreeSet::new();
    good.sort_by(|a, b| (a.digest, &a.id).cmp(&(b.digest, &b.id)));
    good.retain(|source| !doubted.contains(&source.digest) && given.insert(source.digest));
    if good.is_empty() {
        let help =
            "an input is good if neither this file nor the suite gives it a label but `correct`";
        return Err(Error::content(&request.cases, "it has no good case", help));
    }

    given.extend(&kept_inputs);
    let mut builder = Builder { request, good: &good, given, made: BTreeMap::new(), cases };
    let unchanged = builder.in_order(UNCHANGED).into_iter();
    let unchanged = unchanged.filter(|source| !kept_inputs.contains(&source.digest));
    let unchanged = unchanged.take(request.per_fault.max(MIN_CONTROLS) as usize);
    let unchanged: Vec<_> = unchanged
        .map(|it| it.to_case(it.input.clone(), Truth::Correct, UNCHANGED, GIVEN))
        .collect();
    let already = good.iter().filter(|source| kept_inputs.contains(&source.digest)).count();
    let cases = (unchanged.len() + already) as u64;
    let mut controls = vec![Made { name: UNCHANGED.into(), cases, ..Made::default() }];
    let mut faults = Vec::new();
    for recipe in &recipes {
        let list = if recipe.truth == Truth::Wrong { &mut faults } else { &mut controls };
        list.push(builder.make(recipe)?);
    }
    builder.cases.extend(unchanged);
    Case::write_all(builder.cases, &request.out, &inputs)?;
    Ok(Built {
        file: request.out.display().to_string(),
        seed: request.seed,
        good_cases: good.len() as u64,
        passed_over: (rows - good.len()) as u64,
        kept,
        faults,
        controls,
    })
}

impl<'a> Builder<'a> {
    fn in_order(&self, purpose: &str) -> Vec<&'a Source> {
        let mut sources = Vec::from_iter(self.good);
        sources.sort_by_cached_key(|source| lot(self.request.seed, purpose, source.digest));
        sources
    }

    /// Each good case gives one case at most, since two from one would not be two tests.
    fn make(&mut self, recipe: &'a Recipe) -> Result<Made, Error> {
        let Building { seed, per_fault, faults, .. } = self.request;
        let mut made = Made { name: recipe.name.clone(), ..Made::default() };
        let (mut sources, mut batch) =
            (self.in_order(&recipe.name).into_iter(), *per_fault as usize);
        while made.cases < *per_fault && sources.len() > 0 {
            let start = |source: &'a Source| Draft {
                source,
                input: source.input.clone(),
                rng: ChaCha8Rng::from_seed(lot(*seed, &recipe.name, source.digest).bytes()),
            };
            let mut drafts: Vec<_> = sources.by_ref().take(batch).map(start).collect();
            for step in &recipe.steps {
                drafts = self.take_step(step, drafts, &mut made)?;
            }
            for draft in drafts {
                if made.cases < *per_fault {
                    self.admit(draft, recipe, &mut made)?;
                }
            }
            // A program that passes over most cases is then started only a few times.
            batch = batch.saturating_mul(2);
        }
        if made.cases == 0 {
            let Made { name, did_not_apply, changed_nothing, copies, .. } = made;
            let fault = format!(
                "`{name}` made no case: it did not apply to {did_not_apply}, left {changed_nothing} \
                 as they were, and made copies of {copies}"
            );
            return Err(Error::content(
                faults,
                fault,
                "its places are pointers into a case's `input`",
            ));
        }
        Ok(made)
    }

    /// Every step must change something, or a case would lack part of its fault.
    fn take_step(
        &self,
        step: &Step,
        mut drafts: Vec<Draft<'a>>,
        made: &mut Made,
    ) -> Result<Vec<Draft<'a>>, Error> {
        let results = match step {
            Step::Program(program) => {
                let seeded = drafts.iter_mut().map(|draft| (draft.rng.random(), &draft.input));
                program.apply(&Vec::from_iter(seeded))?
            }
            Step::Change(change) => Vec::from_iter(drafts.iter_mut().map(|draft| {
                let (Draft { input, rng, .. }, mut last) = (draft, None);
                let draws = (0..DRAWS).filter_map(|_| change.apply(input, self.good, rng));
                for changed in draws {
                    if input_digest(last.insert(changed)) != input_digest(input) {
                        break;
                    }
                }
                last
            })),
        };
        let changed = drafts.into_iter().zip(results).filter_map(|(draft, result)| {
            made.did_not_apply += u64::from(result.is_none());
            let input = result?;
            let is_changed = input_digest(&input) != input_digest(&draft.input);
            made.changed_nothing += u64::from(!is_changed);
            is_changed.then_some(Draft { input, ..draft })
        });
        Ok(changed.collect())
    }

    fn admit(&mut self, draft: Draft, recipe: &'a Recipe, made: &mut Made) -> Result<(), Error> {
        let digest = input_digest(&draft.input);
        match self.made.get(&digest) {
            _ if digest == draft.source.digest => made.changed_nothing += 1,
            Some(other) if other.truth != recipe.truth => {
                let fault = format!(
                    "the control `{}` and the fault `{}` make the same case of `{}`",
                    other.name, recipe.name, draft.source.id
                );
                return Err(Error::content(
                    &self.request.faults,
                    fault,
                    "one of them is not what it says",
                ));
            }
            None if !self.given.contains(&digest) => {
                self.made.insert(digest, recipe);
                self.cases.push(draft.source.to_case(
                    draft.input,
                    recipe.truth,
                    &recipe.name,
                    MADE_UP,
                ));
                made.cases += 1;
            }
            _ => made.copies += 1,
        }
        Ok(())
    }
}
