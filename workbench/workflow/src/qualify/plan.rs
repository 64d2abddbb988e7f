//! The qualification plan: a TOML file, checked and resolved against the files beside it.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use laas_counts::Selection;
use laas_engine::backtest::{self, MIN_WRONG_CASES, Weights};
use laas_engine::qualify::{Claim, Provenance};
use laas_engine::{independence, negative};
use laas_evalset::{column, normalize_name};
use laas_evidence::{Actor, Component, Dependency, Digest, Name, Section, Verifier};
use laas_policy::{NO_LINEAGE, Tier, VerifierKind, same_name};
use laas_runner::Adapter;
use toml::Value;

use super::plan_file::{MemberTable, PlanFile, SectionTable, VerifierTable};
use crate::analysis::Input;
use crate::files::{MAX_RECORDS_BYTES, folder_of, read_bytes, read_text};
use crate::{Error, Mapping};

const MAX_VALID_DAYS: u32 = 3650;
/// A dependency with one of these in its name shows that a verifier is not an exact check.
const SIGNS_OF_A_MODEL: [&str; 3] = ["model", "prompt", "llm"];

/// One section's data.
pub(crate) struct Planned {
    pub input: Input,
    /// Cases to run the verifier on. The input has no paths until that is done.
    pub cases: Option<PathBuf>,
    pub provenance: Provenance,
    pub rerun_at: Option<Timestamp>,
}

/// A plan that makes sense.
pub(crate) struct Plan {
    pub claim: Claim,
    pub sections: BTreeMap<Section, Planned>,
    pub backtest: backtest::Settings,
    pub independence: independence::Settings,
    pub negative_suite: negative::Settings,
    pub candidates: u64,
    pub min_wrong_cases: u64,
    /// A set that the verifier was tuned on outside this workspace.
    pub tuned_on: Option<Input>,
    pub verifier_adapter: Option<Adapter>,
    pub actor_adapter: Option<Adapter>,
}

struct Reader<'a> {
    path: &'a Path,
    base: &'a Path,
}

impl Plan {
    pub fn load(path: &Path) -> Result<Self, Error> {
        let reader = Reader { path, base: folder_of(path) };
        let text = read_text(path)?;
        let file: PlanFile = toml::from_str(&text).map_err(|cause| {
            let line = cause
                .span()
                .and_then(|span| text.get(..span.start))
                .map(|before| before.split('\n').count());
            let place = line.map(|line| format!("line {line}: ")).unwrap_or_default();
            reader.refuse(
                format!("{place}{}", cause.message()),
                "docs/qualification.md shows a complete plan",
            )
        })?;
        reader.plan(file)
    }
}

impl Reader<'_> {
    fn refuse(&self, fault: impl Into<String>, help: &str) -> Error {
        Error::content(self.path, fault, help)
    }

    fn plan(&self, file: PlanFile) -> Result<Plan, Error> {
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
        let mut verifier = self.verifier(&file.verifier)?;
        let [verifier_adapter, actor_adapter] =
            [&file.verifier.adapter, &file.actor.adapter].map(|settings| {
                settings.as_ref().map(|settings| Adapter::new(settings, self.base)).transpose()
            });
        let (verifier_adapter, actor_adapter) = (verifier_adapter?, actor_adapter?);
        if let Some(adapter) = &verifier_adapter {
            if !verifier.members.is_empty()
                || (adapter.is_chat() && verifier.whole.kind != VerifierKind::Model)
            {
                let help = "a chat adapter is a model's; run a stack's members one by one";
                return Err(self.refuse("this verifier cannot have that adapter", help));
            }
            verifier.whole.depends_on.extend(adapter.dependencies());
        }
        let mut depends_on = self.dependencies(&file.actor.depends_on)?;
        depends_on.extend(actor_adapter.iter().flat_map(Adapter::dependencies));
        let actor = Actor { id: file.actor.id, lineage: file.actor.lineage, depends_on };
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
            filters: BTreeMap::new(),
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
        let sections = sections.collect::<Result<_, Error>>()?;
        verifier.whole.depends_on.extend(self.threshold(&sections)?);
        let tuned_on = file
            .tuning
            .as_ref()
            .map(|table| self.input(table, &Selection::default()))
            .transpose()?;

        let [backtest, independence, suite] =
            [file.backtest, file.independence, file.negative_suite].map(Option::unwrap_or_default);
        let by = normalize_name(backtest.weights_by.as_deref().unwrap_or(column::STRATUM));
        let weights = backtest.weights.map(|shares| Weights::new(by, shares)).transpose();
        Ok(Plan {
            sections,
            backtest: backtest::Settings {
                max_cluster_size: backtest.max_cluster_size,
                weights: weights.map_err(|cause| Error::in_file(self.path, &cause))?,
                ..Default::default()
            },
            independence: independence::Settings {
                judging: false,
                max_cluster_size: independence.max_cluster_size,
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
            },
            candidates: self.at_least("candidates", backtest.candidates, 1)?,
            min_wrong_cases: self.at_least(
                "min_wrong_cases",
                backtest.min_wrong_cases,
                MIN_WRONG_CASES,
            )?,
            tuned_on,
            verifier_adapter,
            actor_adapter,
            claim: Claim {
                verifier,
                actor,
                claim_class: file.claim_class,
                target_ct: file.target_ct,
                valid_for_days: file.valid_for_days,
                report: file.report,
            },
        })
    }

    /// A threshold that turns scores into verdicts is part of the verifier.
    fn threshold(
        &self,
        sections: &BTreeMap<Section, Planned>,
    ) -> Result<Option<(String, Dependency)>, Error> {
        let judging = sections.iter().filter(|(section, _)| **section != Section::Independence);
        let mut thresholds = judging.map(|(_, planned)| {
            let Mapping { threshold, lower_is_better, verifiers, .. } = &planned.input.mapping;
            let own = verifiers.iter().filter_map(|(id, v)| {
                Some((
                    id.as_str(),
                    v.threshold.or(*threshold)?,
                    v.lower_is_better.unwrap_or(*lower_is_better),
                ))
            });
            let ours = |id: &str| {
                planned
                    .input
                    .selection
                    .verifier
                    .iter()
                    .chain(&planned.input.selection.all_of)
                    .any(|name| name == id)
            };
            let all = threshold
                .map(|at| ("score", at, *lower_is_better))
                .into_iter()
                .chain(own.filter(|(id, ..)| ours(id)));
            all.map(|(name, at, lower)| format!("{name} {} {at}", if lower { "<=" } else { ">=" }))
                .collect::<Vec<_>>()
                .join(", ")
        });
        let first = thresholds.next().unwrap_or_default();
        if thresholds.any(|other| other != first) {
            return Err(self.refuse(
                "the backtest and the suite do not have the same threshold",
                "give both the verifier's",
            ));
        }
        Ok((!first.is_empty()).then(|| ("mapping.threshold".to_owned(), Dependency::Value(first))))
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

    fn verifier(&self, table: &VerifierTable) -> Result<Verifier, Error> {
        let mut members = table
            .members
            .iter()
            .map(|member| self.component(member))
            .collect::<Result<Vec<_>, _>>()?;
        members.sort_by(|a, b| a.id.cmp(&b.id));
        // A stack is owed only what its least trusted member is owed.
        let least_trusted = [VerifierKind::Model, VerifierKind::Human, VerifierKind::Deterministic];
        let derived = least_trusted
            .into_iter()
            .find(|kind| members.iter().any(|member| member.kind == *kind));
        let kind = match (table.kind, derived) {
            (Some(stated), Some(derived)) if stated != derived => {
                return Err(self.refuse(
                    format!("the stack has a {derived} member"),
                    "leave the stack's `type` out",
                ));
            }
            (stated, derived) => stated.or(derived).ok_or_else(|| {
                self.refuse(
                    "the verifier has no `type`",
                    "write `deterministic`, `model` or `human`",
                )
            })?,
        };
        let families = members.iter().filter(|member| member.kind == VerifierKind::Model);
        let families = families.map(|member| member.lineage.as_str()).collect::<Vec<_>>().join("+");
        let lineage = table.lineage.clone().or_else(|| families.parse().ok());
        let whole = MemberTable {
            id: table.id.clone(),
            kind,
            lineage,
            depends_on: table.depends_on.clone(),
        };
        Ok(Verifier { whole: self.component(&whole)?, version: table.version.clone(), members })
    }

    fn component(&self, table: &MemberTable) -> Result<Component, Error> {
        let MemberTable { id, kind, lineage, depends_on } = table;
        let family = lineage.clone().filter(|lineage| !same_name(lineage.as_str(), NO_LINEAGE));
        let is_sign = |key: &&String| {
            key.split(|c: char| !c.is_alphabetic()).any(|word| {
                SIGNS_OF_A_MODEL.iter().any(|sign| same_name(word.trim_end_matches('s'), sign))
            })
        };
        let sign = family
            .as_ref()
            .map(|_| "lineage")
            .or(depends_on.keys().find(is_sign).map(String::as_str));
        if let Some(sign) = sign.filter(|_| *kind == VerifierKind::Deterministic) {
            let fault = format!("`{id}` is called deterministic but has a `{sign}`");
            return Err(self.refuse(fault, "anything that asks a model has `type = \"model\"`"));
        }
        let lineage = family
            .or_else(|| NO_LINEAGE.parse::<Name>().ok().filter(|_| *kind != VerifierKind::Model));
        let lineage = lineage.ok_or_else(|| {
            self.refuse(format!("the model `{id}` has no `lineage`"), "name its family")
        })?;
        Ok(Component {
            id: id.clone(),
            kind: *kind,
            lineage,
            depends_on: self.dependencies(depends_on)?,
        })
    }

    fn dependencies(
        &self,
        table: &BTreeMap<String, Value>,
    ) -> Result<BTreeMap<String, Dependency>, Error> {
        let resolve = |(name, value): (&String, &Value)| {
            let dependency = match (value, value.get("file").and_then(Value::as_str)) {
                (Value::Table(fields), Some(file)) if fields.len() == 1 => Dependency::File(
                    Digest::of(read_bytes(&self.base.join(file), MAX_RECORDS_BYTES)?),
                ),
                (Value::Table(_) | Value::Array(_), _) => {
                    let fault = format!("dependency `{name}` is neither a value nor a file");
                    return Err(self.refuse(
                        fault,
                        "write `name = \"value\"` or `name = { file = \"path\" }`",
                    ));
                }
                (Value::String(text), _) => Dependency::Value(text.clone()),
                (other, _) => Dependency::Value(other.to_string()),
            };
            Ok((name.clone(), dependency))
        };
        table.iter().map(resolve).collect()
    }

    fn section(
        &self,
        section: Section,
        table: &SectionTable,
        selection: &Selection,
    ) -> Result<Planned, Error> {
        if let Some(key) = table.misplaced_key(section) {
            return Err(self
                .refuse(format!("`{key}` does not belong in `[{section}]`"), "move or remove it"));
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
        let provenance = Provenance {
            labelled_by,
            rerun_at: rerun_at.map(|time| time.to_string()),
            observed: false,
        };
        let cases = table.cases.as_ref().map(|file| self.base.join(file));
        Ok(Planned { input: self.input(table, selection)?, cases, provenance, rerun_at })
    }

    fn input(&self, table: &SectionTable, selection: &Selection) -> Result<Input, Error> {
        let listed = table
            .data
            .as_ref()
            .map(|data| data.as_array().map_or(std::slice::from_ref(data), Vec::as_slice));
        let paths =
            listed.unwrap_or_default().iter().map(|path| Some(self.base.join(path.as_str()?)));
        let paths = paths
            .collect::<Option<Vec<PathBuf>>>()
            .filter(|paths| !paths.is_empty() || table.cases.is_some());
        let paths = paths.ok_or_else(|| {
            self.refuse(
                "a section has no `data`",
                "give a path, a list of paths, or `cases` to run",
            )
        })?;
        let mapping = match &table.mapping {
            None => Mapping::default(),
            Some(Value::String(file)) => Mapping::load(&self.base.join(file))?,
            Some(inline) => {
                let unreadable = |cause: toml::de::Error| {
                    self.refuse(format!("`mapping`: {}", cause.message()), "see docs/importing.md")
                };
                inline.clone().try_into::<Mapping>().map_err(unreadable)?.relative_to(self.base)
            }
        };
        let source = |name: &str| {
            let mapped = mapping.columns.iter().find(|(target, _)| normalize_name(target) == name);
            mapped.map_or(vec![name.to_owned()], |(_, sources)| {
                sources.iter().map(normalize_name).collect()
            })
        };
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
        let filters =
            table.filters.iter().map(|(column, value)| (column.clone(), text(value))).collect();
        let selection = Selection { filters, ..selection.clone() };
        Ok(Input { paths, mapping, selection, ..Input::default() })
    }
}
