//! Columns such as `judge_model` that say whose a row is. The plan speaks for one verifier, actor and
//! claim class, and another's good rows would dilute its bad ones.

use std::collections::{BTreeMap, BTreeSet};

use laas_counts::canonical::{canonical, folded, is_placeholder};
use laas_engine::qualify::Claim;
use laas_evalset::{Dataset, Names, Query, Reading, column, normalize_name, quoted_list, words};
use laas_evidence::{Component, Dependency, Name, Verifier, base_model};
use laas_policy::{NO_LINEAGE, VerifierKind};

use super::{Planned, Source};
use crate::model_names::is_planned_model;
use crate::outcome_columns::sources;
use crate::search::UNNAMED;
use crate::selection::versions_in;
use crate::{Error, Mapping, folders};

/// Whether a mapping leaves it open whose the rows are.
fn is_open(names: Names, mapping: &Mapping) -> bool {
    let column = match names {
        Names::Actor | Names::ActorModel | Names::ActorLineage | Names::ActorVersion => {
            column::ACTOR_ID
        }
        Names::ClaimClass | Names::Party => return true,
        _ => column::VERIFIER_VERSION,
    };
    !sources(mapping, column).is_empty()
}

/// Whether selecting on a column picks the plan's own rows, and so neither limits the scope nor
/// leaves out any that are like them.
pub(super) fn picks_own_rows(column: &str) -> bool {
    Names::of(column).is_some_and(|names| !names.is_loose())
}

/// Whether a card's only member is the verifier itself, and no part of it.
pub(super) fn is_its_own_member(verifier: &Name, member: &str) -> bool {
    member == UNNAMED || canonical(member) == canonical(verifier.as_str())
}

/// Only then is the version of its rows the plan's own. Other members have none.
fn is_one_judge(Verifier { whole, members, .. }: &Verifier) -> bool {
    members.len() <= 1 && members.iter().all(|it| is_its_own_member(&whole.id, it.id.as_str()))
}

fn models(depends_on: &BTreeMap<String, Dependency>) -> impl Iterator<Item = &str> {
    let named = depends_on.iter().filter(|(name, _)| {
        name.to_lowercase().contains("model") || name.eq_ignore_ascii_case("llm")
    });
    named.filter_map(|(_, value)| match value {
        Dependency::Value(model) => Some(model.as_str()),
        Dependency::File(_) => None,
    })
}

/// Refuses selected rows that such a column shows not to be the plan's.
pub(super) fn check(
    (dataset, query): (&Dataset, &Query),
    mapping: &Mapping,
    claim: &Claim,
) -> Result<(), Error> {
    let columns = dataset.sources().iter().flat_map(|source| source.columns());
    let mut shown = Vec::new();
    for name in BTreeSet::from_iter(columns.map(|name| normalize_name(name))) {
        // A certificate's rows cannot be selected again, so their version is only checked.
        let is_read = match name == column::VERIFIER_VERSION {
            true => claim.verifier.members.is_empty() || !is_one_judge(&claim.verifier),
            false => column::ALL.contains(&name.as_str()),
        };
        let is_unsettled = |names: &Names| {
            is_open(*names, mapping)
                && !(*names == Names::Actor && dataset.has_column(column::ACTOR_ID))
        };
        let Some(names) = Names::of(&name).filter(|names| !is_read && is_unsettled(names)) else {
            continue;
        };
        let is_joined = !query.selection.all_of.is_empty();
        let verifier = &claim.verifier;
        for part in if is_joined { verifier.parts() } else { std::slice::from_ref(&verifier.whole) }
        {
            let mut own = Query { slice_by: vec![name.clone()], listed: 0, ..query.clone() };
            if is_joined {
                own.selection = own.selection.of_only(vec![part.id.to_string()]);
                if own.reading != Reading::Attempts {
                    own.reading = Reading::Outputs;
                }
            }
            let counts = match dataset.count(&own) {
                // It may well be a column of text, or of many users' ids.
                Err(_) if names.is_loose() => continue,
                counts => counts?,
            };
            let slices = counts.groups.iter().flat_map(|group| &group.slices);
            let values = match names.is_loose() {
                false => versions_in(&counts),
                true => slices.filter_map(|slice| slice.value.as_deref()).collect(),
            };
            if !are_its_own(names, &values, part, claim)
                || contradicts((&name, names), &values, part, claim)
            {
                let help = match names {
                    Names::Party | Names::Judge => {
                        "map it to `verifier_id` or `actor_id`, or keep only the plan's own rows; if a judge's \
                         column is of all its own, say `mapping = { columns = { verifier_version = [] } }`"
                            .into()
                    }
                    Names::Actor | Names::ActorModel | Names::ActorLineage | Names::ActorVersion => format!(
                        "pick the plan's own with `where = {{ {name} = \"…\" }}`; if all are its actor's, say so with \
                         `mapping = {{ columns = {{ actor_id = [] }} }}`"
                    ),
                    Names::ClaimClass => {
                        format!("pick the plan's own with `where = {{ {name} = \"…\" }}`")
                    }
                    _ => format!(
                        "pick the plan's own with `where = {{ {name} = \"…\" }}`; if all are its own, say so with \
                         `mapping = {{ columns = {{ verifier_version = [] }} }}`"
                    ),
                };
                let fault = format!(
                    "not all rows are the plan's own: `{name}` holds {}",
                    quoted_list(values)
                );
                return Err(Error::request(fault, help));
            }
            shown.extend(values.into_iter().map(|value| (names, value.to_owned())));
        }
    }
    check_models_differ(&shown)
}

/// Refuses rows whose columns give the verifier its actor's model, whatever the plan says of them.
pub(super) fn check_models_differ(shown: &[(Names, String)]) -> Result<(), Error> {
    let of = |party: Names| {
        let own = shown.iter().filter(move |(names, it)| *names == party && !is_placeholder(it));
        own.map(|(_, model)| base_model(model)).filter(|it| !["", "none"].contains(&&**it))
    };
    of(Names::Model).find(|own| of(Names::ActorModel).any(|its| its == *own)).map_or(
        Ok(()),
        |model| {
            let fault =
                format!("the rows show that the verifier and the actor are one model, `{model}`");
            Err(Error::request(
                fault,
                "use a model of another family, a deterministic check or a person",
            ))
        },
    )
}

/// Refuses data that lies in another party's folder, such as `verifier_version=0.9.0`, or in some of
/// its epochs.
pub(super) fn check_folders(planned: &Planned, claim: &Claim) -> Result<(), Error> {
    // The results of a run lie beside the plan, wherever that is.
    if matches!(planned.source, Source::Cases(_)) {
        return Ok(());
    }
    folders::check_has_all_epochs(&planned.input.paths)?;
    let is_anothers = |(name, value): &(String, String)| {
        let values = BTreeSet::from([value.as_str()]);
        let mut parts = claim.verifier.components();
        Names::of(name)
            .filter(|it| is_open(*it, &planned.input.mapping))
            .is_some_and(|it| !parts.any(|part| are_its_own(it, &values, part, claim)))
    };
    folders::shared(&planned.input.paths).into_iter().find(is_anothers).map_or(
        Ok(()),
        |(name, value)| {
            let fault = format!("the rows are not the plan's own: they lie in `{name}={value}`");
            Err(Error::request(
                fault,
                "name the folder of the plan's verifier, actor and claim class",
            ))
        },
    )
}

/// Whether a column such as `judge_prompt_version` has another value than the dependency of that name.
fn contradicts(
    (column, names): (&str, Names),
    values: &BTreeSet<&str>,
    part: &Component,
    claim: &Claim,
) -> bool {
    let depends_on = match names {
        Names::OtherVersion => &part.depends_on,
        Names::ActorVersion => &claim.actor.depends_on,
        _ => return false,
    };
    let without_party = column.split_once(['_', '.']).map(|(_, rest)| rest);
    let mut named = depends_on
        .iter()
        .filter(|(key, _)| [Some(column), without_party].contains(&Some(&*normalize_name(key))));
    let spelt = |text: &str| folded(text.trim_start_matches(['v', 'V'])).into_owned();
    named.any(|(_, own)| matches!(own, Dependency::Value(own) if values.iter().any(|it| spelt(it) != spelt(own))))
}

fn kind_named(value: &str) -> Option<VerifierKind> {
    words(&value.to_lowercase()).find_map(|word| match word {
        "model" | "llm" | "ai" => Some(VerifierKind::Model),
        "human" | "person" | "manual" => Some(VerifierKind::Human),
        "deterministic" | "rule" | "rules" | "code" | "regex" => Some(VerifierKind::Deterministic),
        _ => None,
    })
}

fn are_its_own(names: Names, values: &BTreeSet<&str>, part: &Component, claim: &Claim) -> bool {
    let version = claim.verifier.version.to_string();
    let is = |value: &str, own: &str| folded(value) == folded(own);
    // A lineage may be given with its provider, or as one of its models.
    let is_like = |value: &str, own: &str| {
        let [value, own] = [value, own].map(str::to_lowercase);
        value.contains(&own) || own.contains(&value)
    };
    let is_version = |value: &str| {
        let given = value.trim_start_matches(['v', 'V']);
        ["", ".0", ".0.0"].iter().any(|rest| format!("{given}{rest}") == version)
    };
    let is_none = |value: &str| is_placeholder(value) || is(value, NO_LINEAGE) || is(value, "none");
    let is_stack = !claim.verifier.members.is_empty();
    let only = Vec::from_iter(values.iter().copied());
    match (names, only.as_slice()) {
        (Names::Judge, [value]) => {
            let ids = claim.verifier.components().map(|it| it.id.as_str());
            is_none(value)
                || ids.chain([part.lineage.as_str()]).any(|own| is(value, own))
                || models(&part.depends_on).any(|own| is_planned_model(value, own))
                // It may be a column of verdicts.
                || laas_counts::Answer::from_label(value).is_some()
        }
        (Names::Party | Names::Judge, [_, _, ..]) => {
            let ids = [part.id.as_str(), claim.actor.id.as_str(), &version];
            let mut own = ids
                .into_iter()
                .chain(models(&part.depends_on))
                .chain(models(&claim.actor.depends_on));
            !own.any(|own| only.iter().any(|value| is(value, own)))
        }
        (_, [_, _, ..]) => false,
        // A stack's rows may describe any of its members.
        (Names::Kind | Names::Lineage, _) if *part == claim.verifier.whole && is_stack => true,
        (Names::Model | Names::Lineage | Names::ActorLineage, [value]) if is_none(value) => true,
        (Names::Kind, [value]) => kind_named(value).is_none_or(|kind| kind == part.kind),
        (Names::Model | Names::Lineage, [value]) if part.kind != VerifierKind::Model => {
            is_like(value, part.id.as_str())
                || is(value, part.lineage.as_str())
                || kind_named(value) == Some(part.kind)
        }
        (Names::Lineage, [value]) => is_like(value, part.lineage.as_str()),
        (Names::ActorLineage, [value]) => is_like(value, claim.actor.lineage.as_str()),
        (Names::Version, [value]) => !is_one_judge(&claim.verifier) || is_version(value),
        (Names::Verifier, [value]) => {
            claim.verifier.components().any(|it| is(value, it.id.as_str()))
        }
        (Names::Actor, [value]) => is(value, claim.actor.id.as_str()),
        (Names::Model | Names::ActorModel, [value]) => {
            let (party, other) = match names {
                Names::Model => (&part.depends_on, &claim.actor.depends_on),
                _ => (&claim.actor.depends_on, &part.depends_on),
            };
            let names_it = |party| models(party).any(|own| is_planned_model(value, own));
            names_it(party) || models(party).next().is_none() && !names_it(other)
        }
        (Names::ClaimClass, [value]) => is(value, claim.claim_class.as_str()),
        _ => true,
    }
}
