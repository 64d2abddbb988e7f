//! The caller cannot choose its window.

use jiff::Timestamp;
use laas_evidence::Name;
use laas_gate::live::rules::Window;
use laas_gate::live::{Action, Amount, Missing, WindowGap};

use crate::tokenizer::Key;
use crate::{Error, Transaction};

/// One party's running total.
#[derive(Clone, Copy)]
struct Total {
    key: Key,
    own: Amount,
    /// With what is left in the windows that this one has taken over from.
    whole: Amount,
}

/// The running totals that one action adds to.
#[derive(Default)]
pub(crate) struct Totals<'a> {
    window: Option<&'a Window>,
    /// Its principal's or else its actor's, and that of any principal that its commit adds.
    principals: Vec<Total>,
    session: Option<Total>,
    /// What earlier rules or a restore left out, which is made up for by the most that it could be.
    missing: Vec<Missing>,
    /// When the last of that is over.
    pub estimated_until: Option<Timestamp>,
}

impl Totals<'_> {
    fn at_most(&self, stored: Amount) -> Amount {
        let full = self.window.map(Window::full).unwrap_or_default();
        let estimates = self.missing.iter().map(|missing| match missing {
            Missing::Amounts => full,
            Missing::Sessions => stored,
            Missing::Worth(factor) => stored.times(*factor).unwrap_or(full),
        });
        estimates.fold(stored, Ord::max)
    }

    /// A state of version 1 has only sessions' totals, so a session's is never passed over.
    pub fn across_sessions(&self) -> Amount {
        let totals = self.principals.iter().chain(&self.session).map(|total| total.whole);
        self.at_most(totals.max().unwrap_or_default())
    }

    /// With no session, all of a principal's actions are one.
    pub fn in_session(&self) -> Amount {
        match (self.window, self.session) {
            (Some(window), _) if window.session_thresholds.is_empty() => Amount::default(),
            (_, Some(total)) if !self.missing.contains(&Missing::Sessions) => {
                self.at_most(total.whole)
            }
            _ => self.across_sessions(),
        }
    }
}

impl<'a> Transaction<'a> {
    /// `session` is its token.
    pub(crate) fn totals(
        &self,
        action: &Action,
        session: Option<&str>,
    ) -> Result<Totals<'a>, Error> {
        let rules = self.policy.rules();
        let class = rules.tools.get(&action.tool).and_then(|tool| tool.effect_class.as_ref());
        let Some((class, window)) = class.and_then(|class| rules.windows.get_key_value(class))
        else {
            return Ok(Totals::default());
        };
        let total = |party: &str| {
            let key_in =
                |class: &Name| self.key_for(action, &[party.as_bytes(), class.as_str().as_bytes()]);
            let key = key_in(class);
            let own = self.store.window_total(key)?;
            let mut whole = own;
            for earlier in self.policy.inherited_windows(class, self.now) {
                whole = whole.plus(self.store.window_total(key_in(earlier))?);
            }
            Ok::<_, Error>(Total { key, own, whole })
        };
        let known = &action.circumstances;
        let actor = || self.tokenizer.party(action.actor.as_str(), None);
        let proposed = known.principal.clone().unwrap_or_else(actor);
        let added = known.committed_for.iter().filter(|added| **added != proposed);
        let principals = [&proposed].into_iter().chain(added).map(|party| total(party));
        let forgotten = self.forgot_at.map(|at| (Missing::Amounts, window.period.after(at)));
        let mut gaps = Vec::from_iter(forgotten.filter(|(_, until)| self.now < *until));
        let has_reads =
            || rules.tools.values().any(|t| t.read_only && t.effect_class.as_ref() == Some(class));
        for WindowGap { missing, pin, until } in self.policy.window_gaps(class, self.now) {
            gaps.extend(
                self.store.dispatched_before(pin, has_reads())?.then_some((missing, until)),
            );
        }
        Ok(Totals {
            window: Some(window),
            principals: principals.collect::<Result<_, _>>()?,
            session: session.map(total).transpose()?,
            missing: gaps.iter().map(|(missing, _)| *missing).collect(),
            estimated_until: gaps.iter().map(|(_, until)| *until).max(),
        })
    }

    /// An amount that could not be read might have been anything, so it fills the window.
    pub(crate) fn add_to_totals(
        &self,
        totals: &Totals,
        amount: Option<Amount>,
    ) -> Result<(), Error> {
        let Some(window) = totals.window else { return Ok(()) };
        let (amount, until) =
            (amount.unwrap_or_else(|| window.full()), window.period.after(self.now));
        let session = totals.session.iter().filter(|_| !window.session_thresholds.is_empty());
        (totals.principals.iter().chain(session)).try_for_each(|total| {
            self.store.add_to_window((total.key, total.own), amount, self.tail.sequence, until)
        })
    }
}
