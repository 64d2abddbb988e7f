//! What differs between a recorded party and the one that a plan describes.

use std::collections::{BTreeMap, BTreeSet};

use laas_engine::qualify::Claim;
use laas_evidence::{Actor, Component, Dependency, Name, Verifier};

/// What a party depends on, by the name that a plan gives it.
type Facts = BTreeMap<String, Dependency>;

fn facts(
    prefix: &str,
    lineage: &Name,
    depends_on: &Facts,
) -> impl Iterator<Item = (String, Dependency)> {
    let listed = depends_on
        .iter()
        .map(move |(name, value)| (format!("{prefix}.depends_on.{name}"), value.clone()));
    listed.chain([(format!("{prefix}.lineage"), Dependency::Value(lineage.to_string()))])
}

fn verifier_facts(verifier: &Verifier) -> Facts {
    let of = |prefix: String, part: &Component| {
        let kind = (format!("{prefix}.type"), Dependency::Value(part.kind.to_string()));
        facts(&prefix, &part.lineage, &part.depends_on).chain([kind]).collect::<Vec<_>>()
    };
    let members = verifier
        .members
        .iter()
        .flat_map(|member| of(format!("verifier.members.{}", member.id), member));
    of("verifier".to_owned(), &verifier.whole).into_iter().chain(members).collect()
}

fn actor_facts(actor: &Actor) -> Facts {
    facts("actor", &actor.lineage, &actor.depends_on).collect()
}

/// The names of what differs in a claim's verifier, and in its actor.
pub(crate) fn changes(verifier: &Verifier, actor: &Actor, claim: &Claim) -> [Vec<String>; 2] {
    [
        differences(verifier_facts(verifier), verifier_facts(&claim.verifier)),
        differences(actor_facts(actor), actor_facts(&claim.actor)),
    ]
}

fn differences(then: Facts, now: Facts) -> Vec<String> {
    let names: BTreeSet<_> = then.keys().chain(now.keys()).collect();
    names.into_iter().filter(|name| then.get(*name) != now.get(*name)).cloned().collect()
}
