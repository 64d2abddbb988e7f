//! What an audit's labels hold against a verifier, whether or not anyone puts that audit forward.

use std::collections::BTreeMap;

use laas_counts::Scope;
use laas_counts::canonical::folded;
use laas_evidence::{EvidenceId, Name, Verifier};
use laas_policy::Tier;

use crate::{Attempt, AuditResult, AuditSubject, Entry, Event, Judged, Ledger};

/// The parties and the actions that a qualification is for.
#[derive(Clone, Copy)]
#[expect(missing_docs, reason = "the fields are those of a plan")]
pub struct Claimed<'a> {
    pub verifier: &'a Verifier,
    pub actor: &'a Name,
    pub claim_class: &'a Name,
    pub scope: &'a Scope,
    pub is_exact: bool,
}

/// A bar that an audit sets.
#[derive(Clone, Copy, Debug)]
pub struct AuditBar<'a> {
    /// The lowest tier that it bars.
    pub tier: Tier,
    /// The event that first showed it.
    pub entry: &'a Entry,
    /// What that event says.
    pub result: &'a AuditResult,
}

/// Whether two ids may be one verifier's. That of an audit which names none is empty.
pub fn may_be_one(id: &str, other: &str) -> bool {
    // `judge@latest` may be any version of `judge`.
    let adds_version =
        |long: &str, short| long.split_once('@').is_some_and(|(id, _)| folded(id) == folded(short));
    id.is_empty()
        || other.is_empty()
        || folded(id) == folded(other)
        || adds_version(id, other)
        || adds_version(other, id)
}

impl Attempt {
    /// Whether this audit was its backtest.
    pub fn rests_on(&self, audit: EvidenceId) -> bool {
        self.looks.iter().any(|look| look.data == audit.digest)
    }
}

impl Ledger {
    /// Every audit's results, oldest first.
    pub fn audit_results(&self) -> impl DoubleEndedIterator<Item = (&Entry, &AuditResult)> {
        self.entries().iter().filter_map(|entry| match &entry.event {
            Event::AuditResult(result) => Some((entry, &**result)),
            _ => None,
        })
    }

    fn judged(&self) -> impl Iterator<Item = &Judged> {
        self.qualifications().flat_map(|known| &known.attempts)
    }

    /// Whether an audit may be of this claim's verifier, under any name, in that role.
    fn is_about(&self, subject: &AuditSubject, claim: Claimed) -> bool {
        let may_be = |audited: &Option<String>, own: &Name| {
            audited.as_ref().is_none_or(|audited| folded(audited) == folded(own.as_str()))
        };
        let is_named = |verifier: &Verifier| {
            may_be_one(&subject.verifier, verifier.whole.id.as_str())
                && subject
                    .version
                    .as_ref()
                    .is_none_or(|it| it.cmp_precedence(&verifier.version).is_eq())
        };
        let mut named = self.judged().map(|it| &it.attempt).filter(|it| is_named(&it.verifier));
        may_be(&subject.actor, claim.actor)
            && may_be(&subject.claim_class, claim.claim_class)
            && !claim.scope.rules_out(&subject.attributes)
            && (is_named(claim.verifier)
                || named.any(|it| {
                    it.verifier.is_same_as(claim.verifier)
                        || claim.verifier.may_fail_like(&it.verifier)
                        || it.escapes_apply_to(claim.verifier)
                }))
    }

    /// The bars that audits set on a claim. One lasts until its labels are corrected, or a validator
    /// withdraws an attempt that put the audit forward.
    pub fn audit_bars(&self, claim: Claimed) -> Vec<AuditBar<'_>> {
        let mut latest = BTreeMap::<_, AuditBar>::new();
        for (entry, result) in self.audit_results() {
            let earlier = latest.remove(&result.design);
            let bar = result.shows.bars(claim.is_exact).map(|tier| {
                earlier.filter(|it| it.tier == tier).unwrap_or(AuditBar { tier, entry, result })
            });
            latest.extend(bar.map(|bar| (result.design, bar)));
        }
        let is_withdrawn = |AuditBar { result, entry, .. }: &AuditBar| {
            let mut later = self.judged().filter(|it| it.sequence > entry.sequence);
            later.any(|it| it.withdrawn_by.is_some() && it.attempt.rests_on(result.design))
        };
        let bars = latest.into_values().filter(|bar| self.is_about(&bar.result.subject, claim));
        bars.filter(|bar| !is_withdrawn(bar)).collect()
    }

    /// Holds each grant to what audits have shown since. An attempt that came later was judged on that.
    pub(crate) fn bar_audited(&mut self) {
        if self.audit_results().next().is_none() {
            return;
        }
        let bar = |Judged { attempt, sequence, .. }: &Judged| {
            let Attempt { verifier, actor, claim_class, scope, grant, .. } = attempt;
            let is_exact = grant.as_ref()?.is_exact();
            let claim = Claimed { verifier, actor: &actor.id, claim_class, scope, is_exact };
            let weakened = self
                .audit_results()
                .filter(|(_, result)| result.shows.weakened && attempt.rests_on(result.design))
                .map(|(entry, result)| AuditBar { tier: Tier::CT2, entry, result });
            // An audit with no seeded faults took its labellers to miss nothing.
            let mut own =
                self.audit_results().filter(|(_, it)| attempt.rests_on(it.design)).peekable();
            let is_untested =
                own.peek().is_some() && own.all(|(_, it)| it.shows.missed_faults.is_none());
            let tested = self.audit_results().rfind(|(_, it)| {
                it.shows.missed_faults.is_some()
                    && may_be_one(&it.subject.verifier, verifier.whole.id.as_str())
            });
            let missed =
                tested.filter(|(_, it)| is_untested && it.shows.missed_faults == Some(true));
            let missed = missed.map(|(entry, result)| AuditBar { tier: Tier::CT2, entry, result });
            let since = weakened
                .chain(missed)
                .chain(self.audit_bars(claim))
                .filter(|it| it.entry.sequence > *sequence);
            Some((*sequence, since.map(|it| (it.tier, it.result.name.clone())).min()?))
        };
        let mut bars: BTreeMap<_, _> = self.judged().filter_map(bar).collect();
        for judged in self.qualifications.values_mut().flatten().flat_map(|it| &mut it.attempts) {
            judged.audit_bar = bars.remove(&judged.sequence);
        }
    }
}
