//! Which verifiers a finding covers. It follows what was challenged, whatever that is called now.

use std::collections::BTreeSet;

use laas_evidence::{Name, Verifier};
use laas_policy::VerifierKind;

use super::Finding;
use crate::{Ledger, Qualification};

/// Whether `whole` is `part` under any name and number, or has it as a member.
pub(super) fn includes(whole: &Verifier, part: &Verifier) -> bool {
    whole.is_alike(part) || whole.members.iter().any(|member| member.is_alike(&part.whole))
}

/// Whether one verifier is the other under a new name, or took its place in its plan and kept some
/// of what it depends on.
fn is_renamed(one: &Qualification, other: &Qualification) -> bool {
    let [ours, theirs] = [one, other].map(|it| &it.verifier.whole);
    let plans = |known: &Qualification| {
        BTreeSet::from_iter(known.attempts.iter().filter_map(|it| it.attempt.plan.clone()))
    };
    let is_shared = |(name, value)| theirs.depends_on.get(name) == Some(value);
    one.verifier.is_alike(&other.verifier)
        || (ours.kind == theirs.kind
            && ours.kind != VerifierKind::Human
            && ours.depends_on.iter().any(is_shared)
            && !plans(one).is_disjoint(&plans(other)))
}

/// A finding, with every version of its verifier under every name that it has had.
pub(super) struct Reach<'a> {
    ledger: &'a Ledger,
    pub finding: &'a Finding,
    names: BTreeSet<&'a Name>,
    versions: Vec<&'a Verifier>,
}

impl<'a> Reach<'a> {
    pub fn of(ledger: &'a Ledger, finding: &'a Finding) -> Self {
        let (mut names, mut versions) = (BTreeSet::from([&finding.verifier]), Vec::new());
        let mut unread = vec![&finding.verifier];
        while let Some(name) = unread.pop() {
            for ours in ledger.qualifications_of(name) {
                let same = ledger.qualifications().filter(|it| is_renamed(it, ours));
                unread.extend(same.map(|it| &it.verifier.whole.id).filter(|id| names.insert(*id)));
                versions.push(&ours.verifier);
            }
        }
        Self { ledger, finding, names, versions }
    }

    /// A finding on one version spares only what differs from that, and its reviewer had seen.
    pub fn covers(&self, verifier: &Verifier) -> bool {
        let Finding { challenge, seen, verifier: id, .. } = self.finding;
        let is_related = verifier.components().any(|part| self.names.contains(&part.id))
            || self.versions.iter().any(|ours| includes(verifier, ours));
        let is_spared = |version| {
            let mut named =
                self.versions.iter().filter(|it| (&it.whole.id, &it.version) == (id, version));
            let known = self.ledger.qualifications_of(&verifier.whole.id).iter();
            let mut attempts =
                known.filter(|it| it.verifier == *verifier).flat_map(|it| &it.attempts);
            !named.any(|it| includes(verifier, it)) && attempts.any(|it| it.sequence <= *seen)
        };
        is_related && !challenge.version.as_ref().is_some_and(is_spared)
    }
}

impl Ledger {
    /// The ids whose records it takes to see every finding against a verifier.
    pub(crate) fn challenged_as(&self, id: &Name) -> BTreeSet<Name> {
        let findings = self.findings();
        let reaches = findings.iter().map(|finding| Reach::of(self, finding));
        let ours = self.qualifications_of(id);
        let against = reaches.filter(|reach| ours.iter().any(|it| reach.covers(&it.verifier)));
        against.flat_map(|reach| reach.names).filter(|other| *other != id).cloned().collect()
    }
}
