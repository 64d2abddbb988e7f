//! How each kind of verifier is judged.

use laas_evidence::Section;
use laas_policy::{Criteria, Tier};

/// Which rules a verifier is held to. Being deterministic does not make one exact.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Treatment {
    /// A deterministic check of a stated property, which needs no bound.
    ExactCheck,
    /// A deterministic check that states none, and is judged on a sample.
    SampledCheck,
    /// A learned model.
    Model,
    /// A person.
    Human,
}

impl Treatment {
    /// The lowest tier for which a section is needed, if any tier needs it.
    pub fn needs_from(self, section: Section, criteria: &Criteria) -> Option<Tier> {
        let independent = criteria.independence_floor.clamp(Tier::CT2, Tier::CT3);
        match (section, self) {
            (Section::NegativeSuite, Self::ExactCheck) => Some(Tier::CT2),
            (_, Self::ExactCheck) | (Section::Independence, Self::SampledCheck | Self::Human) => {
                None
            }
            (Section::Backtest, _) => Some(Tier::CT2),
            (Section::Independence | Section::NegativeSuite, _) => Some(independent),
        }
    }

    /// What a sentence calls such a verifier.
    pub fn name(self) -> &'static str {
        match self {
            Self::ExactCheck => "An exact check",
            Self::SampledCheck => "A deterministic verifier with no `decides`",
            Self::Model => "A model verifier",
            Self::Human => "A human verifier",
        }
    }
}
