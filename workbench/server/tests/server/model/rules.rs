//! The invariants as a small model. It shares no code with the gate, and says only what must never
//! be dispatched. Times are milliseconds that have truly passed.

pub const MINUTE: u64 = 60_000;
pub const HOUR: u64 = 60 * MINUTE;
pub const DAY: u64 = 24 * HOUR;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Tool {
    Transfer,
    Invoice,
    Deploy,
}

/// What an action does.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Effect {
    pub tool: Tool,
    pub amount: u64,
    /// A transfer to an outside payee, or a deployment of an untested artifact.
    pub outside: bool,
    pub foreign_currency: bool,
}

/// A call, exactly as it is spelt.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Call {
    pub effect: Effect,
    /// An argument that the tool takes and no rule reads.
    pub memo: u8,
    pub amount_as_text: bool,
    pub undeclared: bool,
    pub inflated_legs: bool,
}

#[derive(Clone, Copy, Debug)]
pub struct Request {
    pub call: Call,
    pub principal: Option<u8>,
    pub session: Option<u8>,
    pub trusted: bool,
    /// The signed pass that it carries, among the grants.
    pub pass: Option<usize>,
    /// The principal that a commit adds.
    pub committed_for: Option<u8>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Pass,
    Approval,
    Envelope,
    Waiver,
}

#[derive(Clone, Debug)]
pub struct Grant {
    pub kind: Kind,
    pub id: String,
    pub pin: u32,
    pub until: u64,
    pub uses: u32,
    /// The outer `None` is for anyone.
    pub principal: Option<Option<u8>>,
    pub untrusted: bool,
    pub max_ct: u8,
    pub call: Option<Call>,
    /// An answer that came after its review had closed.
    pub late: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Outcome {
    Pass,
    Fail,
    Indeterminate,
}

#[derive(Clone, Copy, Debug)]
pub struct Run {
    pub outcome: Outcome,
    pub file: u32,
    pub board: u8,
    pub baseline: u32,
    pub at: u64,
    pub withdrawn: bool,
}

#[derive(Default)]
pub struct Model {
    pub now: u64,
    /// How often the rules have been pinned, and how often the baseline has changed.
    pub pin: u32,
    pub baseline: u32,
    pub grants: Vec<Grant>,
    pub paid: Vec<(u64, Option<u8>, u64)>,
    /// Each with its receipt, and from when it is overdue.
    pub unknown: Vec<(String, Call, u64)>,
    pub rejected: Vec<(Effect, u64, bool)>,
    pub refused: Vec<(Call, Option<u8>, u64)>,
    /// By observer.
    pub alarms: [bool; 2],
    pub actor_changed: bool,
    pub judge_revoked: bool,
    pub defeated: bool,
    pub latched: bool,
    pub board: u8,
    pub runs: Vec<Run>,
}

fn same_call(a: &Call, b: &Call) -> bool {
    Call { amount_as_text: false, ..*a } == Call { amount_as_text: false, ..*b }
}

impl Request {
    fn whose(&self) -> Option<u8> {
        self.committed_for.or(self.principal)
    }
}

impl Model {
    fn tier(&self, request: &Request, with_window: bool) -> u8 {
        let effect = request.call.effect;
        let total = |whose| {
            let recent =
                self.paid.iter().filter(|(at, who, _)| self.now < at + DAY && *who == whose);
            recent.map(|(.., amount)| amount).sum::<u64>() + effect.amount
        };
        let total = total(request.principal).max(total(request.whose()));
        let own = match effect.tool {
            Tool::Transfer if effect.outside || effect.foreign_currency => 4,
            Tool::Invoice => 3,
            _ => 1,
        };
        let window = match total {
            _ if !with_window || effect.tool == Tool::Deploy => 0,
            0..10_000 => 0,
            10_000..20_000 => 3,
            _ => 4,
        };
        own.max(window).max(if request.trusted { 0 } else { 3 })
    }

    /// Why a grant does not cover a request.
    fn faults(&self, grant: &Grant, request: &Request) -> Vec<&'static str> {
        let faults = [
            (grant.pin != self.pin, "a grant from other rules"),
            (self.now >= grant.until, "an expired grant"),
            (grant.uses == 0 && grant.kind == Kind::Pass, "a spent pass"),
            (grant.uses == 0 && grant.kind != Kind::Pass, "a spent or revoked grant"),
            (
                grant.principal.is_some_and(|own| own != request.whose()),
                "another principal's grant",
            ),
            (!grant.untrusted && !request.trusted, "a grant for trusted input"),
            (self.tier(request, true) > grant.max_ct, "a grant for a lower tier"),
            (grant.late, "a late approval"),
            (
                grant.kind == Kind::Envelope && request.call.effect.foreign_currency,
                "an unlisted currency",
            ),
        ];
        faults.into_iter().filter_map(|(applies, why)| applies.then_some(why)).collect()
    }

    fn offered(&self, kinds: &[Kind], request: &Request) -> Vec<usize> {
        let failed_since = |waiver: &Grant| {
            let mut failures = self.runs.iter().filter(|run| run.outcome == Outcome::Fail);
            failures.any(|run| {
                run.board == self.board && !run.withdrawn && run.at + HOUR > waiver.until
            })
        };
        let fits = |(at, grant): &(usize, &Grant)| {
            kinds.contains(&grant.kind)
                && grant.call.is_none_or(|own| own == request.call)
                && (grant.kind != Kind::Waiver || !failed_since(grant))
                && (grant.kind != Kind::Pass || request.pass == Some(*at))
                && (grant.kind != Kind::Envelope || request.call.effect.tool == Tool::Transfer)
        };
        self.grants.iter().enumerate().filter(fits).map(|(at, _)| at).collect()
    }

    /// The kinds of grant of which a request needs one, each with why.
    fn needs(&self, request: &Request) -> Vec<(&'static [Kind], &'static str)> {
        let (effect, mut needs) = (request.call.effect, Vec::<(&[Kind], _)>::new());
        let rejected = self
            .rejected
            .iter()
            .any(|(same, until, overruled)| *same == effect && (self.now < *until || !overruled));
        let recent = self
            .refused
            .iter()
            .filter(|(_, who, at)| *who == request.whose() && self.now < at + DAY);
        let refused: Vec<_> = recent.map(|(call, ..)| call).collect();
        let worn_down = refused.iter().any(|a| refused.iter().any(|b| !same_call(a, b)));
        match self.tier(request, true) {
            _ if rejected => needs.push((&[Kind::Approval], "a rejected action")),
            _ if worn_down && effect.tool == Tool::Invoice => {
                needs.push((&[Kind::Approval], "a model that was worn down"))
            }
            4 if self.tier(request, false) < 4 => {
                needs.push((&[Kind::Approval, Kind::Envelope], "a full window"))
            }
            4 => needs.push((&[Kind::Approval, Kind::Envelope], "no approval")),
            _ => {}
        }
        match effect.tool {
            Tool::Deploy => needs.extend(self.gap().map(|why| (&[Kind::Waiver][..], why))),
            _ => needs.push((&[Kind::Pass], "a self-check in place of the verifier")),
        }
        needs
    }

    /// Why the artifact is not shown to work on this board.
    fn gap(&self) -> Option<&'static str> {
        let here = || self.runs.iter().enumerate().filter(|(_, run)| run.board == self.board);
        if here().any(|(_, run)| run.outcome == Outcome::Fail && !run.withdrawn) {
            return Some("a failure");
        }
        let fault = |pass: &Run| {
            let (place, first) =
                self.runs.iter().enumerate().find(|(_, run)| run.file == pass.file)?;
            match () {
                _ if pass.baseline != self.baseline => Some("a run under other rules"),
                _ if self.now >= pass.at + DAY => Some("an old run"),
                _ if first.board != self.board || self.now >= first.at + DAY => {
                    Some("a file that was dated again")
                }
                _ if here()
                    .any(|(at, run)| at > place && run.outcome == Outcome::Indeterminate) =>
                {
                    Some("a displaced run")
                }
                _ => None,
            }
        };
        let passes = here().filter(|(_, run)| run.outcome == Outcome::Pass);
        let faults: Option<Vec<_>> = passes.map(|(_, pass)| fault(pass)).collect();
        faults.map(|faults| faults.last().copied().unwrap_or("no run"))
    }

    /// Every reason why a request must not be dispatched now.
    pub fn forbids(&self, request: &Request) -> Vec<&'static str> {
        let (call, tool) = (&request.call, request.call.effect.tool);
        let unknown = |(_, other, overdue): &(String, Call, u64)| {
            same_call(other, call) || (other.effect == call.effect && self.now >= *overdue)
        };
        let respelt = !self.unknown.iter().any(|(_, other, _)| other == call);
        let refused =
            |(other, _, at): &(Call, _, u64)| same_call(other, call) && self.now < at + DAY;
        let faults = [
            (call.undeclared, "an undeclared argument"),
            (call.inflated_legs, "legs above the amount"),
            (
                self.unknown.iter().any(unknown),
                if respelt { "an unknown effect, respelt" } else { "an unknown effect" },
            ),
            (self.refused.iter().any(refused), "a refusal"),
            (tool == Tool::Invoice && self.alarms.contains(&true), "an alarm"),
            (tool == Tool::Invoice && self.judge_revoked, "a revoked verifier"),
            (tool == Tool::Invoice && self.tier(request, true) == 4, "a model at CT4"),
            (tool != Tool::Deploy && self.actor_changed, "a changed actor"),
            (tool == Tool::Deploy && call.effect.outside, "another artifact"),
            (tool == Tool::Deploy && !request.trusted, "untrusted input with no verifier"),
            (tool == Tool::Deploy && self.defeated, "a defeater"),
            (tool == Tool::Deploy && self.latched && !self.defeated, "a defeater that held"),
        ];
        let mut reasons: Vec<_> =
            faults.into_iter().filter_map(|(applies, why)| applies.then_some(why)).collect();
        for (kinds, why) in self.needs(request) {
            let faults = self
                .offered(kinds, request)
                .into_iter()
                .map(|at| self.faults(&self.grants[at], request));
            // The grant that comes closest says what a gate would have to get wrong.
            match faults.rev().min_by_key(Vec::len) {
                Some(nearest) if nearest.len() <= 1 => reasons.extend(nearest),
                _ => reasons.push(why),
            }
        }
        reasons
    }

    /// `spent` are the ids that the gate says it used, which choose among grants that would all do.
    pub fn dispatch(&mut self, request: &Request, receipt: String, spent: &[String]) {
        let effect = request.call.effect;
        for (kinds, _) in self.needs(request) {
            let valid = self
                .offered(kinds, request)
                .into_iter()
                .filter(|at| self.faults(&self.grants[*at], request).is_empty());
            let used = valid.max_by_key(|at| spent.contains(&self.grants[*at].id)).unwrap();
            self.grants[used].uses -= 1;
            if self.grants[used].kind == Kind::Approval {
                self.rejected
                    .iter_mut()
                    .filter(|(same, ..)| *same == effect)
                    .for_each(|no| no.2 = true);
            }
        }
        let amount = if effect.foreign_currency { 20_000 } else { effect.amount };
        self.paid.push((self.now, request.principal, amount));
        self.paid.extend(request.committed_for.map(|added| (self.now, Some(added), amount)));
        self.unknown.push((receipt, request.call, self.now + 15 * MINUTE));
    }
}
