//! Requests that have no answer.

use laas_policy::Tier;

/// Why no result could be given.
#[derive(Debug, thiserror::Error, miette::Diagnostic)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each message says what its variant and fields are")]
pub enum EngineError {
    #[error("the bundle sets no escape-rate tolerance for {0}")]
    #[diagnostic(help("choose a tier that has one; the built-in bundle has CT2, CT3 and CT4"))]
    NoTolerance(Tier),

    #[error("the set has no `ct` column, so no tolerance applies")]
    #[diagnostic(help("say which tier the verifier is to gate, for example with `--ct 3`"))]
    TierNeeded,

    #[error("a cluster has {largest} rows, more than the declared maximum of {declared}")]
    #[diagnostic(help("declare the largest size that a cluster could have"))]
    ClusterTooLarge { largest: u64, declared: u64 },

    #[error("the reserve leaves nothing of the tolerance of {0}")]
    #[diagnostic(help(
        "keep a part of it, such as a quarter, for the person who answers escalations"
    ))]
    ReserveTooLarge(Tier),

    #[error("the weights add up to {0}, not 1")]
    #[diagnostic(help("give each stratum its share of production, such as 0.9 and 0.1"))]
    WeightsSum(f64),

    #[error("stratum `{0}` is given more than one weight")]
    RepeatedWeight(String),

    #[error("`{column}` has the value `{value}`, which has no weight")]
    #[diagnostic(help("give every stratum a weight"))]
    UnweightedStratum { column: String, value: String },

    #[error("no two parties with these error rates can have a phi of {0}")]
    #[diagnostic(help("error rates lie strictly between 0 and 1, and unequal ones cap phi"))]
    ImpossiblePhi(f64),

    #[error("the verifier passed none of the first rows that were drawn from the pool")]
    #[diagnostic(help("an audit labels passed actions; check how verdicts are read"))]
    NothingToAudit,

    #[error("a label is of an action that the audit never handed out")]
    NotHandedOut,

    #[error("no drift alarm fits a tolerance of {tolerance} and a horizon of {horizon} cases")]
    #[diagnostic(help("the tolerance must be below 0.5, and the horizon at least 1 over it"))]
    NoAlarm { tolerance: f64, horizon: u64 },
}
