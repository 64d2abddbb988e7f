//! Whom an attempt's bad news is about. It follows what was judged, whatever that is called now.

use laas_counts::Scope;
use laas_evidence::{Actor, Component, Digest, Name, Section, Verifier};
use laas_policy::{Tier, VerifierKind, same_name};

use crate::{Attempt, PartRecord, Slips};

impl Attempt {
    /// Whether it shows a failure of its verifier, or of some of its members.
    pub fn shows_a_failure(&self) -> bool {
        self.barred_from_ct.is_some()
            || self.parts.iter().any(|part| part.barred_from_ct.is_some())
            || self.is_of_one_lineage()
    }

    /// Whether it has anything that counts against later attempts until it is withdrawn.
    pub(crate) fn holds_back_others(&self) -> bool {
        self.shows_a_failure()
            || !self.slips.is_empty()
            || self.sections.values().any(|record| record.all_cases_fail)
    }

    /// Whether it says that a model is of its actor's own family.
    fn is_of_one_lineage(&self) -> bool {
        let is_kin = |part: &Component| {
            part.kind == VerifierKind::Model
                && same_name(part.lineage.as_str(), self.actor.lineage.as_str())
        };
        self.verifier.parts().iter().any(is_kin)
    }

    /// The lowest tier that its shown failures bar for these parties. A suite's passes carry over to
    /// another actor, and so its misses do too.
    pub fn bars(&self, verifier: &Verifier, actor: &Actor, claim_class: &Name) -> Option<Tier> {
        if !same_name(self.claim_class.as_str(), claim_class.as_str()) {
            return None;
        }
        let for_actor = |tier: Option<Tier>, is_of_suite: bool| match self.actor.is_alike(actor) {
            true => tier,
            false if is_of_suite => {
                Some(tier?.max(self.criteria.independence_floor.min(Tier::CT3)))
            }
            false => None,
        };
        let escaped = |section| self.sections.get(&section).is_some_and(|it| it.escapes > Some(0));
        let missed = escaped(Section::NegativeSuite);
        let is_about_it = self.is_about(verifier)
            || ((missed || escaped(Section::Backtest)) && self.escapes_apply_to(verifier));
        let of_whole = for_actor(self.barred_from_ct.filter(|_| is_about_it), missed);
        let of_parts = self.parts_that_are(verifier).filter_map(|part| {
            for_actor(part.barred_from_ct, part.section == Section::NegativeSuite)
        });
        // Calling one of them by another family does not part them.
        let is_renamed = (&self.verifier.whole.lineage, &self.actor.lineage)
            != (&verifier.whole.lineage, &actor.lineage);
        let are_kin = self.is_of_one_lineage() && is_renamed && verifier.is_alike(&self.verifier);
        let of_lineage = for_actor(are_kin.then_some(Tier::CT2), false);
        of_parts.chain(of_whole).chain(of_lineage).min()
    }

    /// The times that it saw this check slip, alone or in a stack, within a claim class and for all
    /// that is known within a scope. Any at all show that the check is not exact there, whoever the
    /// actor. `sorted` has the files whose rows have been seen to lie outside a limited scope.
    pub fn slips_of(
        &self,
        check: &Verifier,
        claim_class: &Name,
        (scope, sorted): (&Scope, &[Digest]),
    ) -> u64 {
        if !same_name(self.claim_class.as_str(), claim_class.as_str()) {
            return 0;
        }
        let is_its = |slips: &&Slips| match &slips.member {
            Some(id) => self.has_as_members(check, |member| member == id),
            None => self.is_about(check),
        };
        let may_be_inside = |slips: &&Slips| {
            scope.is_unlimited() || (scope.meets(&slips.within) && !sorted.contains(&slips.files))
        };
        let in_files = self.slips.iter().filter(is_its).filter(may_be_inside).map(|it| it.rows);
        // An audit, or an attempt of an earlier format, has only the escapes of the rows that it judged.
        let is_about_it = self.is_about(check) || self.escapes_apply_to(check);
        let of_whole = self.sections.values().filter(|_| is_about_it).filter_map(|it| it.escapes);
        let judged =
            self.parts_that_are(check).map(|part| part.escapes).fold(of_whole.sum(), u64::max);
        in_files.sum::<u64>().max(if scope.contains(&self.scope) { judged } else { 0 })
    }

    /// A change that may change nothing leaves a failure standing, until it is seen to change verdicts.
    fn is_about(&self, verifier: &Verifier) -> bool {
        verifier.is_same_as(&self.verifier)
            || (verifier.may_fail_like(&self.verifier)
                && !self.unlike.contains(&verifier.fingerprint()))
    }

    /// Whether what escaped its verifier would escape this other one. A scorecard may pass what a
    /// member fails, and fail what all of them pass.
    pub(crate) fn escapes_apply_to(&self, other: &Verifier) -> bool {
        let is_alone = !other.members.is_empty()
            && other.members.iter().all(|it| it.could_be(&self.verifier.whole));
        !self.verifier.is_scorecard()
            && (self.has_as_members(other, |_| true) || (is_alone && !other.is_scorecard()))
    }

    fn parts_that_are(&self, verifier: &Verifier) -> impl Iterator<Item = &PartRecord> {
        self.parts
            .iter()
            .filter(|part| self.has_as_members(verifier, |id| part.members.contains(id)))
    }

    /// Whether a verifier is made only of some of its members, so that what escaped those would
    /// escape it. A new version of the same stack is left to [`Self::is_about`].
    fn has_as_members(&self, verifier: &Verifier, among: impl Fn(&Name) -> bool) -> bool {
        let Verifier { whole, members, .. } = &self.verifier;
        let is_member = |part| members.iter().any(|it| among(&it.id) && it.could_be(part));
        let is_a_later_version =
            verifier.whole.id == whole.id && verifier.members.len() == members.len();
        !is_a_later_version && !verifier.is_scorecard() && verifier.parts().iter().all(is_member)
    }
}
