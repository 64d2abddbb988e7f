//! An action that was handed out, and what its labellers made of it.

use std::collections::BTreeMap;

use laas_counts::Truth;

/// Why an action is on a sheet.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reason {
    /// The verifier did not block it, so the bet is on it.
    Passed {
        /// Its place in the draw.
        row: usize,
        /// Its group by risk.
        bin: usize,
    },
    /// It hides the verdicts, and shows what the verifier catches.
    Blocked {
        /// Its place in the draw.
        row: usize,
    },
    /// It is the planted fault with this number.
    Seeded(usize),
}

/// An action on a sheet.
#[derive(Clone, Debug)]
pub struct Item {
    /// Why it is there.
    pub reason: Reason,
    /// Its sheet, counted from 0.
    pub sheet: usize,
    /// By labeller.
    pub labels: BTreeMap<u32, Truth>,
    /// The label that replaces those.
    pub settled: Option<Truth>,
    /// Whether settling overruled a label that nobody had disputed.
    pub is_overruled: bool,
    /// Whether a label that came after the settling differs from it.
    is_reopened: bool,
}

impl Item {
    pub(super) fn new(reason: Reason, sheet: usize) -> Self {
        Self {
            reason,
            sheet,
            labels: BTreeMap::new(),
            settled: None,
            is_overruled: false,
            is_reopened: false,
        }
    }

    /// Its place in the draw, unless it was planted.
    pub fn row(&self) -> Option<usize> {
        match self.reason {
            Reason::Passed { row, .. } | Reason::Blocked { row } => Some(row),
            Reason::Seeded(_) => None,
        }
    }

    /// Whether its labellers differ, and nobody has settled it.
    pub fn is_disputed(&self) -> bool {
        self.is_reopened
            || self.settled.is_none() && self.labels.values().min() != self.labels.values().max()
    }

    /// Whether it has all the labels that were asked for.
    pub fn is_labelled(&self, labellers: u32) -> bool {
        self.settled.is_some() || self.labels.len() >= labellers as usize
    }

    /// Whether settling it so would change a label that nobody disputes.
    pub fn would_overrule(&self, truth: Truth) -> bool {
        let standing = self.settled.or(self.labels.values().next().copied());
        !self.is_disputed() && standing.is_some_and(|standing| standing != truth)
    }

    /// The label that counts. It is unknown while one is missing or disputed.
    pub fn truth(&self, labellers: u32) -> Truth {
        let agreed = self.labels.values().next().copied();
        let agreed = agreed.filter(|_| self.is_labelled(labellers) && !self.is_disputed());
        self.settled.filter(|_| !self.is_reopened).or(agreed).unwrap_or(Truth::Unknown)
    }

    /// Whether a label that still stands calls it wrong, even one that is disputed.
    pub(super) fn is_called_wrong(&self) -> bool {
        let is_open = self.settled.is_none() || self.is_reopened;
        self.settled == Some(Truth::Wrong)
            || is_open && self.labels.values().any(|it| *it == Truth::Wrong)
    }

    pub(super) fn label(&mut self, labeller: Option<u32>, truth: Truth) {
        match labeller {
            Some(labeller) => {
                self.is_reopened |= self.settled.is_some_and(|settled| settled != truth);
                self.labels.entry(labeller).or_insert(truth);
            }
            None => {
                self.is_overruled |= self.would_overrule(truth);
                (self.settled, self.is_reopened) = (Some(truth), false);
            }
        }
    }
}
