//! The LLM-Agent Assurance Standard as this product applies it. Nothing here does I/O.
//!
//! [`evaluate`] reads a [`Record`]'s claims as they stand. `laas-gate` first replaces those claims
//! with what a verified registry says.
//!
//! A [`Bundle`] is the policy: which [`Tier`] an effect has, what each tier tolerates, and which
//! [`Obligation`]s are enforced.
//!
//! ```
//! use laas_policy::{BUILT_IN_BUNDLE, Bundle, Tier};
//!
//! let bundle = Bundle::parse(BUILT_IN_BUNDLE)?;
//! assert_eq!(bundle.tolerance(Tier::CT3).map(|rate| rate.get()), Some(0.005));
//! # Ok::<(), laas_policy::BundleError>(())
//! ```

mod bundle;
mod evaluate;
mod json;
mod obligation;
mod record;
mod tier;

pub use bundle::{BUILT_IN_BUNDLE, Bundle, BundleError, Criteria};
pub use evaluate::{Assessment, Violation, evaluate, is_exempt};
pub use json::{check_strict_json, parse_strict_json};
pub use obligation::{Obligation, Severity, Status};
pub use record::{
    Approval, Malformed, Member, NO_LINEAGE, Record, Surface, Verifier, VerifierKind,
    VerifierVerdict, same_name,
};
pub use tier::{NotATier, Tier};

/// Shows each variant of these enums by the name that it is stored under.
#[macro_export]
macro_rules! shown_as_stored {
    ($($name:ty),*) => {$(
        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                serde::Serialize::serialize(self, f)
            }
        }
    )*};
}
