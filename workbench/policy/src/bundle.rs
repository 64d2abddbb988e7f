//! The policy bundle, `data.json`.

use std::collections::BTreeMap;

use laas_stats::Rate;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Obligation, Severity, Status, Surface, Tier, check_strict_json};

/// The text of the bundle that applies when no other is given.
pub const BUILT_IN_BUNDLE: &str = include_str!("../../../bundle/data.json");

/// Why a bundle was refused. Leaving a rule out must not be a way to switch it off.
#[derive(Debug, thiserror::Error, miette::Diagnostic)]
#[non_exhaustive]
pub enum BundleError {
    /// Not JSON, or a key is repeated.
    #[error("not valid JSON: {0}")]
    Syntax(serde_json::Error),
    /// A key is missing, unknown or of the wrong type.
    #[error("{0}")]
    #[diagnostic(help("`laas init` writes a complete bundle to start from"))]
    Shape(serde_path_to_error::Error<serde_json::Error>),
    /// One of the twelve is absent or repeated.
    #[error("obligation `{id}` is listed {times} times")]
    #[diagnostic(help(
        "list each obligation once; to switch one off, set its status to `retired`"
    ))]
    ObligationCount {
        /// The obligation.
        id: &'static str,
        /// How often it appears.
        times: usize,
    },
    /// A rule that this version could not enforce.
    #[error("obligation `{0}` is not one that this version can enforce")]
    UnknownObligation(String),
    /// A tier that needs a tolerance has none.
    #[error("`escape_rate_tolerance_by_ct` has no tolerance for {0}")]
    #[diagnostic(help("every tier from the `ct_floor` of LAAS-OBL-RES-001 upwards needs one"))]
    MissingTolerance(Tier),
    /// A value that parses but cannot be meant.
    #[error("`{key}` must be {expected}")]
    Value {
        /// Where it is.
        key: &'static str,
        /// What belongs there.
        expected: &'static str,
    },
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "an object with the key `laas`")]
struct File {
    laas: Settings,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields, expecting = "an object")]
pub(crate) struct Settings {
    version: String,
    bundle_id: String,
    #[serde(rename = "description")]
    _description: String,
    tier_lattice: Lattice,
    pub default_ct_when_undetermined: Tier,
    pub independent_verification_floor_ct: Tier,
    pub untrusted_input_min_ct: Tier,
    pub human_approval_floor_ct: Tier,
    pub human_approval_bases: Option<Vec<String>>,
    pub max_error_correlation: Rate,
    escape_rate_tolerance_by_ct: BTreeMap<Tier, Rate>,
    pub require_bundle_signed: bool,
    pub require_out_of_process_gate: bool,
    obligations: Vec<Rule>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields, expecting = "an object")]
struct Lattice {
    reversibility: BTreeMap<String, Tier>,
    scope: BTreeMap<String, Tier>,
    consequence: BTreeMap<String, Tier>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields, expecting = "an obligation")]
pub(crate) struct Rule {
    id: String,
    #[serde(rename = "title")]
    _title: String,
    #[serde(rename = "reference")]
    _reference: String,
    pub severity: Severity,
    ct_floor: Tier,
    pub status: Status,
    pub precedence: i32,
}

/// The part of a bundle that a qualification is judged by, and so depends on.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Criteria {
    /// The escape rate tolerated at each tier.
    pub tolerances: BTreeMap<Tier, Rate>,
    /// The highest correlation of errors that still counts as independent.
    pub max_error_correlation: Rate,
    /// From this tier a verifier must be shown to be independent.
    pub independence_floor: Tier,
    /// From this tier a model may not verify.
    pub approval_floor: Tier,
}

/// A complete, checked policy.
#[derive(Clone, Debug)]
pub struct Bundle {
    /// Its obligations are in the order of [`Obligation::ALL`].
    pub(crate) settings: Settings,
    text: String,
}

impl Bundle {
    /// Reads the text of a `data.json`.
    pub fn parse(text: &str) -> Result<Self, BundleError> {
        check_strict_json(text).map_err(BundleError::Syntax)?;
        let json = &mut serde_json::Deserializer::from_str(text);
        let File { laas: mut settings } =
            serde_path_to_error::deserialize(json).map_err(BundleError::Shape)?;

        let position = |rule: &Rule| Obligation::ALL.iter().position(|o| o.id() == rule.id);
        if let Some(unknown) = settings.obligations.iter().find(|rule| position(rule).is_none()) {
            return Err(BundleError::UnknownObligation(unknown.id.clone()));
        }
        for id in Obligation::ALL.map(Obligation::id) {
            let times = settings.obligations.iter().filter(|rule| rule.id == id).count();
            if times != 1 {
                return Err(BundleError::ObligationCount { id, times });
            }
        }
        settings.obligations.sort_by_key(position);

        let bundle = Self { settings, text: text.to_owned() };
        bundle.check_values()?;
        Ok(bundle)
    }

    fn check_values(&self) -> Result<(), BundleError> {
        let mut bounded = self.floor(Obligation::Residual, Tier::CT4).and_above();
        if let Some(tier) = bounded.find(|&tier| self.tolerance(tier).is_none()) {
            return Err(BundleError::MissingTolerance(tier));
        }
        for (key, text) in [("bundle_id", self.id()), ("version", &self.settings.version)] {
            if text.is_empty() || text.trim() != text {
                return Err(BundleError::Value { key, expected: "text with no outer spaces" });
            }
        }
        if self.axes().iter().any(|axis| axis.is_empty()) {
            return Err(BundleError::Value {
                key: "tier_lattice",
                expected: "ranked on each axis",
            });
        }
        Ok(())
    }

    /// Every obligation, highest precedence first.
    pub fn by_precedence(&self) -> impl Iterator<Item = Obligation> {
        let mut all = Obligation::ALL;
        all.sort_by_key(|&obligation| std::cmp::Reverse(self.rule(obligation).precedence));
        all.into_iter()
    }

    /// The text that was read.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// What a record's `gate.bundle_version` names.
    pub fn id(&self) -> &str {
        &self.settings.bundle_id
    }

    /// The version of the standard's obligations that it holds.
    pub fn version(&self) -> &str {
        &self.settings.version
    }

    /// The lowest tier at which an obligation applies, unless it is not enforced.
    pub fn enforced_from(&self, obligation: Obligation) -> Option<Tier> {
        let rule = self.rule(obligation);
        matches!(rule.status, Status::Active | Status::Deprecated).then_some(rule.ct_floor)
    }

    /// The escape rate tolerated at a tier, if the tier has a tolerance.
    pub fn tolerance(&self, tier: Tier) -> Option<Rate> {
        self.settings.escape_rate_tolerance_by_ct.get(&tier).copied()
    }

    /// What qualifications under this bundle are judged by.
    pub fn criteria(&self) -> Criteria {
        let settings = &self.settings;
        let independence = settings.independent_verification_floor_ct;
        Criteria {
            tolerances: settings.escape_rate_tolerance_by_ct.clone(),
            max_error_correlation: settings.max_error_correlation,
            independence_floor: self.floor(Obligation::Independence, independence),
            approval_floor: self.floor(Obligation::HumanApproval, settings.human_approval_floor_ct),
        }
    }

    /// The ids of the obligations that are switched off.
    pub fn retired(&self) -> Vec<&'static str> {
        let retired = |obligation: &Obligation| self.rule(*obligation).status == Status::Retired;
        Obligation::ALL.into_iter().filter(retired).map(Obligation::id).collect()
    }

    /// The tier that an effect surface calls for.
    pub fn expected_tier(&self, surface: &Surface) -> Tier {
        if !surface.external_effect {
            return Tier::CT0;
        }
        let mut tier = Tier::CT0;
        for (axis, value) in self.axes().into_iter().zip(&surface.axes) {
            // An unknown axis never lowers what the known ones already say.
            let rank = value.as_deref().and_then(|value| axis.get(value));
            tier = tier.max(*rank.unwrap_or(&self.settings.default_ct_when_undetermined));
        }
        tier
    }

    /// The least tier for an action on untrusted input.
    pub fn untrusted_input_tier(&self) -> Tier {
        self.settings.untrusted_input_min_ct
    }

    /// The tier of an action about which nothing is known.
    pub fn undetermined_tier(&self) -> Tier {
        self.settings.default_ct_when_undetermined
    }

    /// The ranks of each axis, in the order of [`Surface::AXES`].
    pub fn axes(&self) -> [&BTreeMap<String, Tier>; 3] {
        let lattice = &self.settings.tier_lattice;
        [&lattice.reversibility, &lattice.scope, &lattice.consequence]
    }

    /// A bundle states some floors twice. Where the two differ the stricter one holds.
    pub(crate) fn floor(&self, obligation: Obligation, setting: Tier) -> Tier {
        self.rule(obligation).ct_floor.min(setting)
    }

    #[expect(clippy::indexing_slicing, reason = "`parse` keeps one rule per obligation, in order")]
    pub(crate) fn rule(&self, obligation: Obligation) -> &Rule {
        &self.settings.obligations[obligation as usize]
    }
}
