//! Which signed records a gate takes in.

use jiff::Timestamp;
use laas_evidence::{Digest, Independence, Name, Role, TrustedKey};
use laas_policy::Tier;
use serde::{Deserialize, Serialize};

use super::admission::CaseExaminer;
use super::approval::CANNOT_ANSWER;
use super::gate_view::GateView;
use super::knowledge::{Revocable, StoredRecord};

use super::rules::Defeater;
use super::spelling::may_be_same;
use super::{
    ActionKeys, Approval, Code, Context, Effect, EffectOutcome, Evidence, Exception, ExceptionKind,
    Finding, Intake, Knowledge, Policy, Promotion, Record, Scalar, Signed, StandingEnvelope, Task,
    Terms, TestResult, authority, exception, is_alarm,
};

const LAPSED: &str = "it had expired when it arrived, so it clears nothing; sign it again";

/// What a review asks, or asked before it closed.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Question {
    /// What it asks about.
    pub context: Context,
    /// What that action does.
    pub keys: Option<ActionKeys>,
    /// See [`Action::parts`](super::Action::parts).
    #[serde(default)]
    pub parts: Vec<Digest>,
    /// See [`Action::gist`](super::Action::gist).
    #[serde(default)]
    pub gist: Option<super::Gist>,
    /// See [`State::who_may_answer`](super::State::who_may_answer).
    #[serde(default)]
    pub answerers: Option<Vec<Name>>,
    /// When it was opened, if an earlier review of the same context had closed by then.
    pub reopened_at: Option<Timestamp>,
}

/// What the host's state says about a record that has arrived.
#[derive(Clone, Copy)]
pub struct Arrival<'a> {
    /// For a promotion, what its case's error budget has spent.
    pub budget_spent: u64,
    /// For an answer, the question of its context, and whether that review is still open.
    pub review: Option<(&'a Question, bool)>,
    /// For an exception, the task that it names.
    pub task: Option<&'a Task>,
    /// Names a principal as the host does in its requests.
    pub conceal: &'a dyn Fn(&str) -> String,
}

/// Why a record was turned away.
#[derive(Debug, thiserror::Error)]
#[error("{}: {}", .0.code, .0.message)]
pub struct Refusal(pub Finding);

fn refuse<T>(code: Code, target: impl ToString, why: impl Into<String>) -> Result<T, Refusal> {
    Err(Refusal(code.on(target).because(why.into())))
}

impl GateView<'_> {
    /// How evidence is about something other than what is observed now.
    fn misses(&self, evidence: &Evidence) -> Option<Finding> {
        let claims = self.policy.rules.claims();
        let subjects = claims
            .filter_map(|claim| claim.subject.as_ref())
            .filter(|s| s.names(&evidence.subject.reference));
        let mut digests =
            subjects.filter_map(|subject| self.fact(&subject.fact)).map(|fact| &fact.record);
        let (named, passes) =
            (evidence.subject.digest.as_str(), evidence.result == TestResult::Pass);
        let is_other =
            |now: &&Scalar| !now.reads(named) && (passes || !may_be_same(&now.to_string(), named));
        if let Some(current) = digests.find(is_other) {
            return Some(
                Code::SubjectMismatch
                    .on(&evidence.subject.reference)
                    .because(format!("its digest is now {current}")),
            );
        }
        evidence.deps.iter().find_map(|(name, then)| {
            let now = self
                .fact(name)
                .map(|fact| &fact.record)
                .filter(|now| if passes { *now != then } else { now.differs_from(then) })?;
            Some(Code::RevalidationRequired.on(name).because(format!("it is now {now}")))
        })
    }
}

/// What would keep a record from counting, or why it is turned away.
type Admitted = Result<Option<Finding>, Refusal>;

/// One record as it arrives.
struct Incoming<'a> {
    moment: GateView<'a>,
    signed: &'a Signed,
    arrival: Arrival<'a>,
    intake: Intake,
}

impl Policy {
    /// Whether a record may be added to the gate's knowledge. If so, it is given its [`Intake`].
    ///
    /// Evidence and grants are judged at each decision, so most are taken in, and what would keep
    /// one from counting now comes back as a finding.
    pub fn accept(
        &self,
        signed: &mut Signed,
        knowledge: &Knowledge,
        arrival: Arrival,
        now: Timestamp,
    ) -> Result<Option<Finding>, Refusal> {
        let intake = Intake { registry_size: self.size(), authentic: true, ..Intake::default() };
        let mut new =
            Incoming { moment: GateView::new(self, knowledge, now), signed, arrival, intake };
        let finding = match &signed.statement.record {
            Record::Facts(facts) => new.facts(facts),
            Record::Evidence(evidence) => Ok(new.evidence(evidence)),
            Record::Approval(answer) => new.answer(answer),
            Record::StandingEnvelope(envelope) => new.envelope(envelope),
            Record::Exception(granted) => new.exception(granted),
            Record::Promotion(promotion) => new.promotion(promotion),
            Record::Revocation { target, .. } => new.revocation(*target),
            Record::Reconciliation(effect) => new.reconciliation(effect),
            Record::Verdict(_) => refuse(
                Code::InputInvalid,
                signed.id,
                "a pass goes with its proposal, and a refusal needs its verifier's key",
            ),
        }?;
        signed.intake = Some(new.intake);
        Ok(finding)
    }
}

impl<'a> Incoming<'a> {
    fn holder(&self, role: Role) -> Option<&'a TrustedKey> {
        let policy = self.moment.policy;
        policy.holder(self.signed.signer, role).filter(|holder| !policy.is_actor(holder))
    }

    /// One that has can still bring bad news, and can clear none.
    fn has_expired(&self) -> bool {
        self.signed.statement.expires <= self.moment.now
    }

    fn held<T>(&self, record: T) -> StoredRecord<T> {
        let Signed { id, signer, statement, .. } = self.signed;
        let (issued, expires, intake) = (statement.issued, statement.expires, self.intake.clone());
        StoredRecord {
            id: *id,
            signer: *signer,
            issued,
            expires,
            revision: u64::MAX,
            intake: Some(intake),
            record,
        }
    }

    /// Notes whether the signer reviews this use of a tool, by any actor if none is given.
    fn reviewer(&mut self, actor: Option<&Name>, tool: &Name) -> Option<Finding> {
        let (policy, rules) = (self.moment.policy, &self.moment.policy.rules);
        let actors = rules
            .actors
            .iter()
            .filter(|(id, own)| actor.map_or(own.tools.contains(tool), |named| named == *id));
        let mut roles = actors.map(|(id, _)| &rules.review_for(rules.case_for(id, tool)).role);
        self.intake.authentic = (self.holder(Role::Approver))
            .is_some_and(|holder| roles.any(|role| policy.reviews(holder, role.as_ref())));
        (!self.intake.authentic).then(|| Code::ApprovalUnauthorized.on(tool))
    }

    fn bind(&mut self, stated: Option<&Terms>, defaults: Terms) {
        let stated = stated.cloned().unwrap_or_default().concealed(self.arrival.conceal);
        let dated = self.moment.policy.dated(stated, self.signed.statement.issued);
        self.intake.terms = Some(dated.or(Terms { rules: None, ..defaults }));
    }

    fn facts(&mut self, facts: &std::collections::BTreeMap<String, Option<Scalar>>) -> Admitted {
        let (GateView { policy, knowledge, .. }, issued) =
            (self.moment, self.signed.statement.issued);
        let Some(observer) = self.holder(Role::Observer) else {
            let why = "facts need the key of an observer who is not an actor";
            return refuse(Code::Unauthenticated, self.signed.id, why);
        };
        // One fact that is not its to state must not lose the bad news beside it.
        let moment = self.moment;
        let foreign = facts.iter().filter_map(|(name, value)| {
            let clears = is_alarm(name) && *value == Some(Scalar::Bool(false));
            let lapsed =
                (clears && self.has_expired()).then(|| Code::Stale.on(name).because(LAPSED));
            moment.foreign_fact(name, value.as_ref(), &observer.name).or(lapsed)
        });
        let foreign = Vec::from_iter(foreign);
        self.intake.left_out = foreign.iter().map(|finding| finding.target.clone()).collect();
        match foreign.into_iter().next() {
            Some(first) if self.intake.left_out.len() == facts.len() => return Err(Refusal(first)),
            Some(first) => return Ok(Some(first)),
            None => {}
        }
        // Bad news under a mistyped name would otherwise be lost in silence.
        let unread =
            |name: &&String| !policy.reads(name) && !knowledge.dependencies.contains(*name);
        let unread = (facts.keys().find(unread))
            .map(|name| Code::Unknown.on(name).because("nothing reads a fact of this name"));
        let late = facts.iter().find(|(name, value)| {
            let raises = is_alarm(name) && **value == Some(Scalar::Bool(true));
            let differs = knowledge.facts.get(*name).map(|known| &known.record) != value.as_ref();
            self.moment.is_late(name, issued) && differs && !raises
        });
        let late = late.map(|(name, _)| Code::Stale.on(name).because("the gate has a newer value"));
        let mut claims = policy
            .rules
            .cases
            .iter()
            .flat_map(|case| case.claims.iter().map(move |claim| (case, claim)));
        let untestable = claims.find_map(|(case, claim)| {
            let is_untestable = |it: &&Defeater| {
                let value = facts.get(&it.fact).and_then(Option::as_ref);
                value.is_some() && it.holds(value, &case.pins, moment.edition).is_none()
            };
            let defeater = claim.defeaters.iter().find(is_untestable)?;
            Some(Code::Unknown.on(&defeater.fact).because("it is not of its defeater's type"))
        });
        Ok(unread.or(late).or(untestable))
    }

    fn evidence(&mut self, evidence: &Evidence) -> Option<Finding> {
        let policy = self.moment.policy;
        let unauthentic = policy.source_of(evidence, self.signed.signer).err();
        let other_policy =
            evidence.policy_digest != policy.digest() && !evidence.result.is_failure();
        let fault = unauthentic.or(other_policy.then_some(Code::PolicyMismatch));
        let missed = fault.map(|code| code.on(&evidence.source)).or(self.moment.misses(evidence));
        // A run that did not pass, and claims too much, still holds what its source can know.
        let source = policy.rules.sources.get(&evidence.source);
        let known = source.map(|source| &evidence.properties & &source.may_establish);
        let properties =
            known.filter(|known| !known.is_empty()).unwrap_or(evidence.properties.clone());
        let modest = Evidence { independence: Independence::I0, properties, ..evidence.clone() };
        let fails = evidence.result != TestResult::Pass
            && policy.source_of(&modest, self.signed.signer).is_ok();
        self.intake.authentic = unauthentic.is_none() || fails;
        // So that a finding on a failure always means that it does not count.
        if fails && evidence.result.is_failure() {
            return self.moment.misses(evidence);
        }
        self.repeat(evidence).filter(|_| unauthentic.is_none()).or(missed)
    }

    /// Why a pass that was read from a file that the gate has seen adds nothing.
    fn repeat(&self, evidence: &Evidence) -> Option<Finding> {
        let first = self.moment.first_submission(evidence)?;
        let mut claims = self.moment.policy.rules.claims();
        let too_old = claims.any(|claim| {
            claim.subject.as_ref().is_some_and(|s| s.names(&evidence.subject.reference))
                && !claim.properties.is_disjoint(&evidence.properties)
                && claim.max_age.is_some_and(|age| age.after(first.issued) <= self.moment.now)
        });
        let aged = too_old.then_some((Code::Stale, "and is past a claim's `max_age`"));
        let (code, how) = self.moment.redating(first, evidence).or(aged)?;
        let why = format!("the same file was handed in before, {how}; it takes a new run");
        (evidence.result == TestResult::Pass)
            .then(|| code.on(&evidence.subject.reference).because(why))
    }

    /// A late approval counts for nothing. A late rejection is still bad news.
    fn answer(&mut self, answer: &Approval) -> Admitted {
        let issued = self.signed.statement.issued;
        let asked = self.arrival.review.filter(|(asked, _)| asked.context.action == answer.action);
        let in_time = asked
            .is_some_and(|(asked, open)| open && asked.reopened_at.is_none_or(|at| at <= issued));
        let review = asked.map(|(asked, _)| asked);
        if answer.approved && !in_time {
            let why = "no review that this answers is open; propose the action again";
            return refuse(Code::ApprovalExpired, &answer.tool, why);
        }
        self.intake.keys = review.and_then(|open| open.keys);
        self.intake.parts = review.map(|asked| asked.parts.clone()).unwrap_or_default();
        self.intake.gist = review.and_then(|asked| asked.gist.clone());
        let context = review.map(|open| &open.context);
        let tool = context.map_or(&answer.tool, |context| &context.tool);
        let unauthorized =
            self.reviewer(context.map(|context| &context.actor), tool).map(|found| {
                found.because(
                    "this answer does not count, since its signer is not in the review role",
                )
            });
        let is_signer =
            |name: &Name| self.holder(Role::Approver).is_some_and(|it| it.name == name.as_str());
        let answerers = review.and_then(|asked| asked.answerers.as_ref());
        let unqualified =
            answer.approved && answerers.is_some_and(|all| !all.iter().any(is_signer));
        Ok(unauthorized
            .or(unqualified.then(|| Code::ApprovalUnauthorized.on(tool).because(CANNOT_ANSWER))))
    }

    fn envelope(&mut self, envelope: &StandingEnvelope) -> Admitted {
        let (policy, tool) = (self.moment.policy, &envelope.tool);
        if !policy.rules.actors.contains_key(&envelope.actor) || !policy.can_enforce(envelope) {
            let why =
                "the rules have no such actor or tool, or do not say where to read what it limits";
            return refuse(Code::ApprovalScope, tool, why);
        }
        self.bind(envelope.terms.as_ref(), Terms::default());
        let unauthorized = self.reviewer(Some(&envelope.actor), tool);
        let grant = super::grant::Grant {
            max_uses: envelope.max_uses,
            ..self.moment.grant(&self.held(()), None)
        };
        let lapse = self.moment.lapses(&grant, None).first().copied();
        let lapse = lapse.map(|lapse| Code::ApprovalContext.on(tool).because(lapse.reason()));
        Ok(unauthorized.or(lapse))
    }

    fn exception(&mut self, granted: &Exception) -> Admitted {
        let Some(case) = self.moment.policy.rules.case(granted.case.as_str()) else {
            return refuse(Code::OutOfScope, &granted.case, "the rules have no such case");
        };
        let task = self.arrival.task.filter(|task| task.pin == self.moment.policy.pin());
        self.bind(granted.terms.as_ref(), task.and_then(|t| t.terms.clone()).unwrap_or_default());
        // A deferral is meant to cover nothing.
        let misfit =
            exception::misfit(granted, case).filter(|_| granted.kind != ExceptionKind::Defer);
        let lapse = self.moment.exception_lapse(&self.held(granted.clone()), case, None);
        let lapse =
            lapse.map(|why| Code::ExceptionInvalid.on(&granted.target).because(why.reason()));
        Ok(misfit.map(|code| code.on(&granted.target)).or(lapse))
    }

    fn promotion(&self, promotion: &Promotion) -> Admitted {
        let (statement, owner) = (&self.signed.statement, self.holder(Role::Approver));
        let objection = match self.moment.policy.rules.case(promotion.case.as_str()) {
            None => Some("the rules have no such case".to_owned()),
            Some(case) if owner.is_none_or(|holder| holder.name != case.owner.as_str()) => {
                Some(format!("only `{}` may promote the case, with an approver's key", case.owner))
            }
            Some(_) if self.has_expired() => Some("the promotion has expired".to_owned()),
            Some(case) => {
                let spent = self.arrival.budget_spent;
                let examiner = self.moment.examiner(case, spent, Tier::CT0, None);
                let examiner = CaseExaminer { pins: &promotion.pins, ..examiner };
                authority::objection(&examiner, promotion, statement.issued)
            }
        };
        objection.map_or(Ok(None), |why| refuse(Code::PromotionRefused, &promotion.case, why))
    }

    /// With a finding, it says only that the effect is unknown, and whether it did harm.
    fn reconciliation(&self, effect: &Effect) -> Admitted {
        if self.holder(Role::Observer).or(self.holder(Role::Approver)).is_none() {
            let why = "a reconciliation needs an observer's or an approver's key";
            return refuse(Code::Unauthenticated, &effect.receipt, why);
        }
        let last = self.moment.knowledge.reconciled.get(&effect.receipt);
        let why = match last.is_some_and(|last| self.signed.statement.issued < *last) {
            _ if effect.outcome == EffectOutcome::Unknown => return Ok(None),
            true => "the gate has a newer reconciliation of this effect",
            false if self.has_expired() => LAPSED,
            false => return Ok(None),
        };
        let stale = Code::Stale.on(&effect.receipt).because(why);
        if effect.harmful { Ok(Some(stale)) } else { Err(Refusal(stale)) }
    }

    fn revocation(&self, target: Digest) -> Admitted {
        let (signer, validator) = (self.signed.signer, self.holder(Role::Validator));
        let (code, why) = match self.moment.knowledge.records.get(&target) {
            None => (Code::InputInvalid, "the gate holds no such record"),
            Some(Revocable::No) => (Code::NonWaivable, "a record of that kind cannot be revoked"),
            Some(Revocable::Failure) if !self.moment.policy.may_withdraw(signer) => {
                (Code::IndependenceLow, "withdrawing a failure takes a key of class I3 or above")
            }
            Some(Revocable::ActorChange) if validator.is_none() => (
                Code::Unauthenticated,
                "only a validator may answer for a changed actor; sign as one",
            ),
            Some(Revocable::Failure | Revocable::ActorChange) if self.has_expired() => {
                (Code::Stale, LAPSED)
            }
            Some(Revocable::Grant(author))
                if *author != signer && self.holder(Role::Approver).or(validator).is_none() =>
            {
                (Code::Unauthenticated, "only its signer, an approver or a validator may revoke it")
            }
            Some(_) => return Ok(None),
        };
        refuse(code, target, why)
    }
}
