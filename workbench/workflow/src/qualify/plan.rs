//! The qualification plan: a TOML file, checked and resolved against the files beside it.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use laas_counts::{Scope, Selection};
use laas_engine::backtest::{self, MIN_WRONG_CASES, Weights};
use laas_engine::qualify::{Acceptance, Claim, Provenance};
use laas_engine::{EscapeRate, independence, negative};
use laas_evalset::{column, normalize_name};
use laas_evidence::{Actor, Digest, Section};
use laas_policy::{NO_LINEAGE, Tier, VerifierKind, same_name};
use laas_runner::Adapter;
use laas_stats::Rate;
use toml::Value;

use super::parties::ListedFiles;
use super::plan_file::{PlanFile, SectionTable};
use crate::analysis::Input;
use crate::files::{folder_of, read_text};
use crate::outcome_columns::{check_outcomes, outcome_columns, sources};
use crate::search::ScorecardFile;
use crate::{Error, Mapping};

const MAX_VALID_DAYS: u32 = 3650;

/// Where a section's verdicts come from.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Source {
    /// Files of results.
    Data,
    /// A file of cases to run the verifier on.
    Cases(PathBuf),
    /// A finished audit, by its name.
    Audit(String),
    /// The certifying rows of the search that wrote this scorecard.
    Search(PathBuf),
}

/// One section's data.
pub(crate) struct Planned {
    pub input: Input,
    /// Where its rows come from. Only `data` gives the input its paths from the start.
    pub source: Source,
    /// How to read a file of cases. The input's own mapping is for the results.
    pub case_mapping: Mapping,
    pub provenance: Provenance,
    /// Whether the plan says that its rows were drawn without regard to verdicts.
    pub is_random: bool,
    pub rerun_at: Option<Timestamp>,
}

/// A plan that makes sense.
pub(crate) struct Plan {
    pub claim: Claim,
    pub sections: BTreeMap<Section, Planned>,
    /// For each section, the columns in which its rows may lie outside the scope.
    pub unlimited_columns: BTreeMap<Section, Vec<String>>,
    pub backtest: backtest::Settings,
    pub independence: independence::Settings,
    pub negative_suite: negative::Settings,
    /// How many verifiers the plan says that there were to choose from.
    pub candidates: Option<u64>,
    pub min_wrong_cases: u64,
    /// A set that the verifier was tuned on outside this workspace.
    pub tuned_on: Option<Input>,
    /// Whether the plan says that it is a random sample.
    pub is_tuning_random: bool,
    pub listed_files: ListedFiles,
    /// How its members are combined, if not simply as a stack.
    pub scorecard: Option<ScorecardFile>,
    pub verifier_adapter: Option<Adapter>,
    pub actor_adapter: Option<Adapter>,
}

pub(super) struct Reader<'a> {
    path: &'a Path,
    pub base: &'a Path,
    pub listed_files: RefCell<ListedFiles>,
}

impl Plan {
    pub fn load(path: &Path) -> Result<Self, Error> {
        let reader = Reader { path, base: folder_of(path), listed_files: RefCell::default() };
        let text = read_text(path)?;
        let file: PlanFile = toml::from_str(&text).map_err(|cause| {
            let line = cause
                .span()
                .and_then(|span| text.get(..span.start))
                .map(|before| before.split('\n').count());
            let place = line.map(|line| format!("line {line}: ")).unwrap_or_default();
            reader.refuse(
                format!("{place}{}", cause.message()),
                match cause.message().contains("version number") {
                    true => "write a version in three parts, such as 1.0.0",
                    false => "docs/qualification.md shows a complete plan",
                },
            )
        })?;
        reader.plan(file)
    }

    /// The digest of each section's cases to run, its labels and the `split=` folders beside it, where they can be read.
    pub fn case_files(&self) -> BTreeMap<String, Digest> {
        let digest = |(section, planned): (&Section, &Planned)| {
            let Source::Cases(path) = &planned.source else { return None };
            let (paths, mapping) = (vec![path.clone()], planned.case_mapping.clone());
            let digest = Input { paths, mapping, ..Input::default() }.open().ok()?.digest().ok()?;
            Some((format!("the cases of [{section}]"), digest))
        };
        let labels = |(section, planned): (&Section, &Planned)| {
            let files = planned.input.mapping.labels.iter();
            let digests = files.map(|it| std::fs::read(&it.file).ok().map(Digest::of));
            let digests = digests.collect::<Option<Vec<_>>>().filter(|all| !all.is_empty())?;
            Some((format!("the labels of [{section}]"), Digest::of_json(&digests)))
        };
        // They are judged too, as rows that the plan did not select.
        let other_splits = |(section, Planned { input, .. }): (&Section, &Planned)| {
            let paths =
                crate::folders::beside(&input.paths, |name| name == laas_counts::Scope::SPLIT);
            let input = Input { paths, ..input.clone() };
            let digest = (!input.paths.is_empty()).then(|| input.open().ok()?.digest().ok())??;
            Some((format!("the other splits of [{section}]"), digest))
        };
        let sections = || self.sections.iter();
        let own = sections().filter_map(digest).chain(sections().filter_map(labels));
        own.chain(sections().filter_map(other_splits)).collect()
    }

    /// All that its data is judged by beyond its claim, by the name that a plan gives it.
    pub fn settings(&self) -> BTreeMap<String, Digest> {
        let Self { backtest, independence, negative_suite: suite, .. } = self;
        let of_section = |section| {
            let planned = self.sections.get(&section);
            Digest::of_json(&planned.map(|it| (&it.provenance.holdout, it.is_random)))
        };
        let cluster_sizes = [backtest.max_cluster_size, independence.max_cluster_size];
        let all = [
            ("[backtest]", of_section(Section::Backtest)),
            ("[independence]", of_section(Section::Independence)),
            ("[negative_suite]", of_section(Section::NegativeSuite)),
            ("[tuning]", Digest::of_json(&self.tuned_on.is_some())),
            ("weights", Digest::of_json(&backtest.weights)),
            ("max_cluster_size", Digest::of_json(&cluster_sizes)),
            ("candidates", Digest::of_json(&self.candidates)),
            ("min_wrong_cases", Digest::of_json(&self.min_wrong_cases)),
            ("covers", Digest::of_json(&BTreeSet::from_iter(&suite.covers))),
            ("min_per_category", Digest::of_json(&suite.min_per_category)),
            ("min_controls", Digest::of_json(&suite.min_controls)),
        ];
        let reading = self.sections.iter().map(|(section, planned)| {
            let Provenance { labelled_by, rerun_at, .. } = &planned.provenance;
            // A file of labels is known by its content, wherever the command is run from.
            let mappings = [&planned.input.mapping, &planned.case_mapping].map(|mapping| {
                let mut mapping = mapping.clone();
                mapping.labels.iter_mut().for_each(|labels| labels.file = Default::default());
                toml::to_string(&mapping).unwrap_or_else(|cause| cause.to_string())
            });
            let name = format!("the mapping, `labelled_by` or `rerun_at` of [{section}]");
            (name, Digest::of_json(&(mappings, labelled_by, rerun_at)))
        });
        all.into_iter().map(|(name, digest)| (name.to_owned(), digest)).chain(reading).collect()
    }
}

impl Reader<'_> {
    pub fn refuse(&self, fault: impl Into<String>, help: &str) -> Error {
        Error::content(self.path, fault, help)
    }

    fn plan(&self, mut file: PlanFile) -> Result<Plan, Error> {
        if file.target_ct < Tier::CT2 {
            return Err(
                self.refuse("`target_ct` is below 2", "CT0 and CT1 need no qualified verifier")
            );
        }
        if !(1..=MAX_VALID_DAYS).contains(&file.valid_for_days) {
            return Err(self.refuse(
                "`valid_for_days` is out of range",
                &format!("write 1 to {MAX_VALID_DAYS}"),
            ));
        }
        for table in [&mut file.backtest, &mut file.independence, &mut file.negative_suite] {
            table.iter_mut().for_each(|table| table.base = Some(self.base.to_owned()));
        }
        let scorecard = self.scorecard(&mut file)?;
        let (mut verifier, verifier_adapter) =
            self.verifier(&file.verifier, scorecard.as_ref().map(|it| &it.card))?;
        let actor_adapter = file
            .actor
            .adapter
            .as_ref()
            .map(|settings| Adapter::new(settings, self.base).map_err(Error::from))
            .transpose()?;
        let mut depends_on = self.dependencies(&file.actor.depends_on)?;
        depends_on.extend(actor_adapter.iter().flat_map(Adapter::dependencies));
        let actor =
            Actor { id: file.actor.id.clone(), lineage: file.actor.lineage.clone(), depends_on };
        if verifier.whole.kind == VerifierKind::Model
            && same_name(actor.lineage.as_str(), NO_LINEAGE)
        {
            return Err(self.refuse(
                "the actor has no lineage",
                "a model's independence rests on it; name its family",
            ));
        }
        let selection = Selection {
            verifier: Some(verifier.whole.id.to_string()),
            all_of: verifier.members.iter().map(|member| member.id.to_string()).collect(),
            actor: Some(actor.id.to_string()),
            ..Selection::default()
        };

        let tables = [
            (Section::Backtest, &file.backtest),
            (Section::Independence, &file.independence),
            (Section::NegativeSuite, &file.negative_suite),
        ];
        let given =
            tables.into_iter().filter_map(|(section, table)| Some((section, table.as_ref()?)));
        let sections =
            given.map(|(section, table)| Ok((section, self.section(section, table, &selection)?)));
        let mut sections: BTreeMap<_, _> = sections.collect::<Result<_, Error>>()?;
        scorecard.iter().for_each(|file| join_rows(&mut sections, file));
        verifier.whole.depends_on.extend(self.verdict_rules(&sections)?);
        let all =
            tables.iter().filter_map(|(section, table)| table.as_ref().zip(sections.get(section)));
        let (scope, acceptance) = (self.scope(all)?, self.acceptance(&file)?);
        let mut unlimited_columns = BTreeMap::new();
        for (section, table) in tables {
            let own = self.scope(table.as_ref().zip(sections.get(&section)).into_iter())?;
            unlimited_columns.insert(section, own.wider_in(&scope).map(str::to_owned).collect());
        }
        let decides = file.verifier.decides.as_deref().map(|text| text.trim().to_owned());
        if decides.as_ref().is_some_and(|text| {
            text.is_empty() || verifier.whole.kind != VerifierKind::Deterministic
        }) {
            let help = "it states the property that a deterministic check decides exactly";
            return Err(
                self.refuse("`decides` is empty, or the verifier is not deterministic", help)
            );
        }
        let tuned_on = file
            .tuning
            .as_ref()
            .map(|table| match table.data {
                Some(_) => self.input(table, &Selection::default()),
                None => {
                    Err(self.refuse("`[tuning]` has no `data`", "give a path or a list of paths"))
                }
            })
            .transpose()?;

        let [backtest, independence, suite] =
            [file.backtest, file.independence, file.negative_suite].map(Option::unwrap_or_default);
        let by = backtest.weighted_column();
        // However the rows were drawn, those of them that got a label may not have been.
        let only_labelled =
            sections.get(&Section::Backtest).is_some_and(|Planned { input, .. }| {
                outcome_columns(&input.mapping)
                    .iter()
                    .any(|name| input.selection.filters.contains_key(name))
            });
        if only_labelled
            && acceptance.max_escalation_rate.or(acceptance.max_false_block_rate).is_some()
        {
            let help = "label every row, or leave the limit out";
            return Err(self.refuse(
                "the labelled rows alone cannot show how many are blocked or escalated",
                help,
            ));
        }
        let decided_on = match backtest.weights.is_some()
            || backtest.audit.is_some()
            || (backtest.sampling.is_some() && !only_labelled)
        {
            true => EscapeRate::EscapesPerAction,
            false => EscapeRate::EscapesPerCommit,
        };
        let weights = backtest.weights.map(|shares| Weights::new(by, shares)).transpose();
        Ok(Plan {
            sections,
            unlimited_columns,
            backtest: backtest::Settings {
                max_cluster_size: backtest.max_cluster_size,
                weights: weights.map_err(|cause| Error::in_file(self.path, &cause))?,
                decided_on,
                ..Default::default()
            },
            independence: independence::Settings {
                judging: false,
                max_cluster_size: independence.max_cluster_size,
                alpha: None,
            },
            negative_suite: negative::Settings {
                covers: suite.covers.unwrap_or_default(),
                min_per_category: self.at_least(
                    "min_per_category",
                    suite.min_per_category,
                    negative::MIN_PER_CATEGORY,
                )?,
                min_controls: self.at_least(
                    "min_controls",
                    suite.min_controls,
                    negative::MIN_CONTROLS,
                )?,
                must_repeat: verifier.whole.kind == VerifierKind::Deterministic,
                alpha: None,
            },
            candidates: backtest
                .candidates
                .map(|given| self.at_least("candidates", Some(given), 1))
                .transpose()?,
            min_wrong_cases: self.at_least(
                "min_wrong_cases",
                backtest.min_wrong_cases,
                MIN_WRONG_CASES,
            )?,
            tuned_on,
            is_tuning_random: file.tuning.is_some_and(|table| table.sampling.is_some()),
            listed_files: self.listed_files.take(),
            scorecard,
            verifier_adapter,
            actor_adapter,
            claim: Claim {
                verifier,
                actor,
                claim_class: file.claim_class,
                scope,
                decides,
                acceptance,
                target_ct: file.target_ct,
                valid_for_days: file.valid_for_days,
                report: file.report,
            },
        })
    }

    /// The `where` and the folders of these sections.
    fn scope<'a>(
        &self,
        sections: impl Iterator<Item = (&'a SectionTable, &'a Planned)>,
    ) -> Result<Scope, Error> {
        let mut limits = Vec::new();
        for (table, Planned { input, provenance, .. }) in sections {
            let partitions = table.partitions();
            let distinct = |values: &[String]| BTreeSet::from_iter(values).len();
            let combination =
                |path: usize| Vec::from_iter(partitions.iter().map(|(_, values)| values.get(path)));
            let read = BTreeSet::from_iter((0..table.paths().len()).map(combination)).len().max(1);
            if read < partitions.iter().map(|(_, values)| distinct(values)).product() {
                let help = "a scope covers every combination of its values; add the other folders, or write a plan for each";
                return Err(self.refuse(
                    "the folders in `data` are only some combinations of their columns",
                    help,
                ));
            }
            limits.extend(partitions);
            let limiting = input
                .selection
                .filters
                .iter()
                .filter(|(name, _)| !provenance.holdout.contains_key(*name));
            limits.extend(limiting.map(|(name, value)| (name.clone(), vec![value.clone()])));
        }
        let mut scope = Scope::default();
        match limits
            .into_iter()
            .find(|(name, values)| !scope.limit(name, values.iter().map(String::as_str)))
        {
            Some((name, _)) => Err(self.refuse(
                format!("no action can have every value of `{name}` that the sections select"),
                "`where` limits the scope; pick rows without doing that by `holdout`",
            )),
            None => Ok(scope),
        }
    }

    /// The criteria may stand at the top of the plan, or with the backtest that they are judged on.
    fn acceptance(&self, file: &PlanFile) -> Result<Acceptance, Error> {
        let top = [file.max_false_block_rate, file.max_escalation_rate, file.max_regression];
        let Some(table) = &file.backtest else {
            let no_rows = || {
                self.refuse("acceptance criteria need a `[backtest]`", "add one, or remove them")
            };
            return top.iter().all(Option::is_none).then(Acceptance::default).ok_or_else(no_rows);
        };
        let stricter =
            |a: Option<Rate>, b| a.into_iter().chain(b).min_by(|a, b| a.get().total_cmp(&b.get()));
        Ok(Acceptance {
            max_false_block_rate: stricter(file.max_false_block_rate, table.max_false_block_rate),
            max_escalation_rate: stricter(file.max_escalation_rate, table.max_escalation_rate),
            max_regression: stricter(file.max_regression, table.max_regression),
        })
    }

    fn at_least(&self, key: &str, given: Option<u64>, least: u64) -> Result<u64, Error> {
        let too_low = || {
            self.refuse(
                format!("`{key}` is below {least}"),
                "a plan may raise a minimum, never lower it",
            )
        };
        Some(given.unwrap_or(least)).filter(|&value| value >= least).ok_or_else(too_low)
    }

    fn section(
        &self,
        section: Section,
        table: &SectionTable,
        selection: &Selection,
    ) -> Result<Planned, Error> {
        if let Some(key) = table.misplaced_key(section) {
            let beside = if table.search.is_some() { " beside `search`" } else { "" };
            let fault = format!("`{key}` does not belong in `[{section}]`{beside}");
            return Err(self.refuse(fault, "move or remove it"));
        }
        if table.sources() > 1 {
            let fault =
                format!("`[{section}]` has several of `data`, `cases`, `audit` and `search`");
            return Err(self.refuse(fault, "each takes the place of the others, so keep one"));
        }
        let labelled_by = table.labelled_by.clone().filter(|source| !source.trim().is_empty());
        if labelled_by.is_none() && section != Section::NegativeSuite {
            return Err(self.refuse(
                format!("`[{section}]` has no `labelled_by`"),
                "say where the labels came from",
            ));
        }
        let covers = table.covers.as_deref().unwrap_or_default();
        if section == Section::NegativeSuite
            && (covers.is_empty() || covers.iter().any(|name| name.trim().is_empty()))
        {
            return Err(self.refuse(
                "`[negative_suite]` covers nothing",
                "name the fault categories in `covers`",
            ));
        }
        let rerun_at = table.rerun_at.as_ref().map(|value| {
            let text = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
            let unreadable = |_| {
                self.refuse(
                    format!("`rerun_at` is `{text}`"),
                    "write a time such as 2027-03-01T09:30:00Z",
                )
            };
            text.parse::<Timestamp>().map_err(unreadable)
        });
        let rerun_at = rerun_at.transpose()?;
        let input = self.input(table, selection)?;
        let only_labelled =
            check_outcomes(&input.mapping, &input.selection, section == Section::Backtest)?;
        if only_labelled
            && table.weights.is_some()
            && !outcome_columns(&input.mapping).contains(&table.weighted_column())
        {
            let help = "weight by `verifier_verdict`, or leave `weights` out";
            return Err(
                self.refuse("these weights cannot make up for labelling only some rows", help)
            );
        }
        if table.weights.iter().flat_map(BTreeMap::values).any(|share| share.is_zero()) {
            return Err(self.refuse(
                "a weight of 0 leaves rows out of the bound, and not out of the other checks",
                "give each value its share of production, or narrow the scope with `where`",
            ));
        }
        // Having a label says nothing about an action, so asking for one limits no scope.
        let limits_scope = |name: &str| {
            table.filters.keys().any(|given| normalize_name(given) == name)
                && name != Scope::SPLIT
                && !super::whose::picks_own_rows(name)
                && !outcome_columns(&input.mapping).iter().any(|outcome| outcome == name)
        };
        let holdout = input
            .selection
            .filters
            .clone()
            .into_iter()
            .filter(|(name, _)| !limits_scope(name))
            .collect();
        let named = table.paths().iter().filter_map(Value::as_str).chain(table.cases.as_deref());
        let provenance = Provenance {
            files: laas_results::Context::of(&Vec::from_iter(named.map(PathBuf::from))).files,
            labelled_by,
            rerun_at: rerun_at.map(|time| time.to_string()),
            observed: false,
            audit: table.audit.clone(),
            model: None,
            member_models: BTreeMap::new(),
            holdout,
        };
        let source = match (&table.cases, &table.audit, &table.search) {
            (Some(file), ..) => Source::Cases(self.base.join(file)),
            (_, Some(name), _) => Source::Audit(name.clone()),
            (.., Some(file)) => Source::Search(self.base.join(file)),
            (None, None, None) => Source::Data,
        };
        Ok(Planned {
            input,
            source,
            case_mapping: self.mapping("case_mapping", table.case_mapping.as_ref())?,
            provenance,
            is_random: table.sampling.is_some(),
            rerun_at,
        })
    }

    fn mapping(&self, key: &str, given: Option<&Value>) -> Result<Mapping, Error> {
        let unreadable = |cause: toml::de::Error| {
            self.refuse(format!("`{key}`: {}", cause.message()), "see docs/importing.md")
        };
        Ok(match given {
            None => Mapping::default(),
            Some(Value::String(file)) => Mapping::load(&self.base.join(file))?,
            Some(inline) => {
                inline.clone().try_into::<Mapping>().map_err(unreadable)?.relative_to(self.base)
            }
        })
    }

    fn input(&self, table: &SectionTable, selection: &Selection) -> Result<Input, Error> {
        let paths = table.paths().iter().map(|path| Some(self.base.join(path.as_str()?)));
        let paths = paths
            .collect::<Option<Vec<PathBuf>>>()
            .filter(|paths| !paths.is_empty() || table.data.is_none() && table.sources() > 0);
        let paths = paths.ok_or_else(|| {
            self.refuse(
                "a section has no `data`",
                "give a path, a list of paths, or `cases` to run",
            )
        })?;
        let mapping = match (&table.mapping, &table.searched.1) {
            (None, Some(searched)) => searched.clone(),
            (given, _) => self.mapping("mapping", given.as_ref())?,
        };
        let source = |name: &str| sources(&mapping, name);
        let labels = source(column::GROUND_TRUTH);
        if [column::VERDICT, column::SCORE, column::VERIFIER_TRUTH]
            .into_iter()
            .flat_map(source)
            .any(|s| labels.contains(&s))
        {
            return Err(self.refuse(
                "the labels are mapped from the verifier's own output",
                "use labels from another source",
            ));
        }
        let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        let given = table.filters.iter().chain(&table.holdout);
        if let Some((name, _)) =
            given.clone().find(|(_, value)| value.is_array() || value.is_table())
        {
            return Err(self.refuse(
                format!("`{name}` is selected by more than one value"),
                "give one value, and write a plan for each",
            ));
        }
        if given.clone().any(|(name, _)| normalize_name(name) == column::EPOCH) {
            return Err(self.refuse(
                "`where` or `holdout` picks one epoch",
                "the other epochs are the same cases, so all of them count",
            ));
        }
        let mut filters = BTreeMap::new();
        for (name, value) in given.map(|(name, value)| (normalize_name(name), text(value))) {
            if filters.insert(name.clone(), value).is_some() {
                return Err(self.refuse(
                    format!("`{name}` is selected on twice"),
                    "name it once, in `where` or in `holdout`",
                ));
            }
        }
        let selection = Selection { filters, ..selection.clone() };
        Ok(Input { paths, mapping, selection, ..Input::default() })
    }
}

/// Has each section's verdicts come from the card. An independence run has attempts, not verdicts.
fn join_rows(sections: &mut BTreeMap<Section, Planned>, file: &ScorecardFile) {
    for (_, Planned { input, source, .. }) in
        sections.iter_mut().filter(|(section, _)| **section != Section::Independence)
    {
        let split = file
            .certificate
            .as_ref()
            .and_then(|it| it.split)
            .filter(|_| matches!(source, Source::Search(_)));
        input.selection = input.selection.clone().joined_by(file.card.clone(), split);
    }
}
