//! What a section's files show beside the rows that are judged. A plan picks rows and members, and
//! must not thereby hide what the same files hold against them.

use std::collections::BTreeSet;

use laas_counts::{Counts, Scope};
use laas_engine::qualify::{Claim, Treatment};
use laas_evalset::{Dataset, Query, Reading, column, quoted_list};
use laas_evidence::{Name, Section};
use laas_policy::VerifierKind;

use super::Planned;
use crate::Error;

#[derive(Default)]
pub(super) struct CrossChecks {
    /// Its rows together with those that `holdout` or `split` left out, if any were. For an exact
    /// check, other actors' rows too.
    pub unselected_too: Option<Counts>,
    /// Each member of a stack alone, and the stack without each member.
    pub parts: Vec<(Vec<Name>, Counts)>,
}

impl CrossChecks {
    pub fn read(
        (dataset, asked): (&Dataset, &Query),
        section: Section,
        planned: &Planned,
        claim: &Claim,
    ) -> Result<Self, Error> {
        let query = Query { listed: 0, ..asked.clone() };
        let mut wider = query.clone();
        let is_exact = claim.treatment() == Treatment::ExactCheck;
        wider.selection.filters.retain(|name, value| {
            name == column::VERIFIER_VERSION
                || (value == Scope::ANY && !is_exact)
                || !planned.provenance.holdout.contains_key(name)
        });
        if is_exact && dataset.has_column(column::ACTOR_ID) {
            wider.selection.actor = None;
        }
        let is_wider = wider.selection != query.selection;
        let is_model = |id: &Name| {
            claim.verifier.members.iter().any(|it| it.id == *id && it.kind == VerifierKind::Model)
        };
        let is_judged = |members: &Vec<Name>| match section {
            Section::Independence => matches!(members.as_slice(), [only] if is_model(only)),
            _ => !query.selection.all_of.is_empty() && dataset.has_column(column::VERDICT),
        };
        let parts = parts(claim).into_iter().filter(is_judged).map(|members| {
            let selection =
                query.selection.clone().of_only(members.iter().map(Name::to_string).collect());
            Ok((members, dataset.count(&Query { selection, ..query.clone() })?))
        });
        check_one_version_each(dataset, &query, claim)?;
        Ok(Self {
            unselected_too: is_wider.then(|| dataset.count(&wider)).transpose()?,
            parts: parts.collect::<Result<_, Error>>()?,
        })
    }
}

fn parts(claim: &Claim) -> BTreeSet<Vec<Name>> {
    let ids = || claim.verifier.members.iter().map(|member| member.id.clone());
    let without = |left_out: Name| ids().filter(|id| *id != left_out).collect();
    ids().map(|id| vec![id]).chain(ids().map(without)).filter(|part| !part.is_empty()).collect()
}

/// A member has no version to select by, and a good version's rows would dilute a bad one's.
fn check_one_version_each(dataset: &Dataset, query: &Query, claim: &Claim) -> Result<(), Error> {
    let versioned = claim.verifier.members.iter().filter(|_| {
        dataset.has_column(column::VERIFIER_VERSION) && !query.selection.all_of.is_empty()
    });
    for member in versioned {
        let counts = dataset.count(&Query {
            reading: if query.reading == Reading::Attempts {
                Reading::Attempts
            } else {
                Reading::Outputs
            },
            selection: query.selection.clone().of_only(vec![member.id.to_string()]),
            slice_by: vec![column::VERIFIER_VERSION.to_owned()],
            ..query.clone()
        })?;
        let slices = counts.groups.iter().flat_map(|group| &group.slices);
        let versions = BTreeSet::from_iter(slices.filter_map(|slice| slice.value.as_ref()));
        if versions.len() > 1 {
            let fault = format!(
                "the member `{}` has rows of several versions: {}",
                member.id,
                quoted_list(versions)
            );
            return Err(Error::request(fault, "keep only the version that the stack will run"));
        }
    }
    Ok(())
}
