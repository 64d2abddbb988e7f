//! Why a decision came out as it did.

use std::borrow::Cow;
use std::cmp::Ordering;
use std::str::FromStr;

use laas_evidence::Digest;
use laas_policy::Obligation;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// What to do next. Where findings differ, the first in this order wins.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "lowercase")]
pub enum Next {
    /// Give up the task.
    Stop,
    /// Try another component or a more independent source.
    Switch,
    /// Refresh the evidence and ask again.
    Retry,
    /// Ask again later.
    Defer,
    /// Wait for a person.
    Escalate,
    /// Commit the action.
    Act,
}

macro_rules! codes {
    ($($variant:ident $name:literal $next:ident $message:literal)*) => {
        /// A stable name for a kind of finding.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, derive_more::Display)]
        #[display("{}", self.name())]
        pub enum Code {
            $(#[doc = $message] $variant,)*
            /// One of the standard's obligations is not met. Its id is the code.
            Obligation(Obligation),
        }

        impl Code {
            fn all() -> impl Iterator<Item = Self> {
                [$(Self::$variant),*].into_iter().chain(Obligation::ALL.map(Self::Obligation))
            }

            /// Its name, what it calls for, and what it means.
            fn meaning(self) -> (&'static str, Next, &'static str) {
                match self {
                    $(Self::$variant => ($name, Next::$next, $message),)*
                    Self::Obligation(unmet) => (unmet.id(), Next::Stop, "an obligation is not met"),
                }
            }
        }
    };
}

codes! {
    InputInvalid "INPUT_INVALID" Stop "the arguments are not what the tool takes, or could be read in two ways"
    OutOfScope "OUT_OF_SCOPE" Stop "the gate abstains outside its rules"
    ToolChanged "TOOL_CHANGED" Stop "the tool's description or schema is not the one that was pinned"
    DeadlinePassed "DEADLINE_PASSED" Stop "the task's deadline has passed"
    AuthorityLow "AUTHORITY_LOW" Stop "nothing executes below the supervised rung"
    Contradicted "CONTRADICTED" Stop "a failure stands against the claim"
    RiskOpen "RISK_OPEN" Stop "nobody has accepted this risk"
    Rejected "REJECTED" Stop "a reviewer rejected the action"
    RetryExhausted "RETRY_EXHAUSTED" Stop "the task has no retries left"
    RecheckFailed "RECHECK_FAILED" Stop "the receipt does not hold for this action now"
    ReceiptConsumed "RECEIPT_CONSUMED" Stop "the receipt has been committed"
    EffectMismatch "EFFECT_MISMATCH" Stop "what was executed is not what was allowed"
    PromotionRefused "PROMOTION_REFUSED" Stop "the case cannot be promoted"
    ComponentIneligible "COMPONENT_INELIGIBLE" Switch "the case does not cover this component"
    IndependenceLow "INDEPENDENCE_LOW" Switch "evidence is not independent enough"
    SourceUnknown "SOURCE_UNKNOWN" Retry "evidence names a source that the rules do not have"
    Unauthenticated "UNAUTHENTICATED" Retry "it is not signed by a current key of its source"
    Overclaim "OVERCLAIM" Retry "evidence claims more than its source or key can know"
    SubjectMismatch "SUBJECT_MISMATCH" Retry "evidence is about another artifact"
    PolicyMismatch "POLICY_MISMATCH" Retry "evidence was gathered under another policy"
    RevalidationRequired "REVALIDATION_REQUIRED" Retry "something that the evidence depends on has changed"
    Stale "STALE" Retry "evidence has expired or is too old"
    Displaced "DISPLACED" Retry "a later run did not pass"
    PassSpent "PASS_SPENT" Retry "the signed pass has been used"
    PassContext "PASS_CONTEXT" Retry "the signed pass is bound to something else"
    Unknown "UNKNOWN" Retry "something that it depends on is not observed"
    PropertyMissing "PROPERTY_MISSING" Retry "no admitted pass covers a property"
    Defeated "DEFEATED" Retry "a defeater holds"
    ReviewUnavailable "REVIEW_UNAVAILABLE" Defer "no reviewer can answer before the deadline"
    ProviderError "PROVIDER_ERROR" Defer "the verifier could not be reached"
    EffectUnknown "EFFECT_UNKNOWN" Defer "the outcome of the same action is not known yet"
    ClockBehind "CLOCK_BEHIND" Defer "the gate's clock went back, so it cannot tell what has expired"
    RefusalsSpent "REFUSALS_SPENT" Stop "the verifier has refused too many calls for its pass to be enough"
    VerdictLost "VERDICT_LOST" Act "the verifier was asked about this call before, and what it said is not known"
    Abstained "ABSTAINED" Escalate "the verifier left the decision to a person who is qualified to make it"
    ApprovalRequired "APPROVAL_REQUIRED" Escalate "a person must approve the action"
    ApprovalContext "APPROVAL_CONTEXT" Escalate "an approval was for another context"
    ApprovalScope "APPROVAL_SCOPE" Escalate "an approval does not reach this far"
    ApprovalExpired "APPROVAL_EXPIRED" Escalate "an approval has expired"
    ApprovalConsumed "APPROVAL_CONSUMED" Escalate "an approval has been used"
    ApprovalUnauthorized "APPROVAL_UNAUTHORIZED" Escalate "an approval's signer may not give it"
    WindowIncomplete "WINDOW_INCOMPLETE" Act "amounts may be missing from the window, so its total is an upper estimate"
    Latched "LATCHED" Act "the claim demoted the case, which has not been promoted since"
    CaseInactive "CASE_INACTIVE" Act "the case has expired or has no current promotion"
    ExceptionInvalid "EXCEPTION_INVALID" Act "an exception has the wrong kind, binding, time or grantor"
    NonWaivable "NON_WAIVABLE" Act "this admits no exception"
}

impl Code {
    /// The code as receipts write it.
    pub fn name(self) -> &'static str {
        self.meaning().0
    }

    /// This code, said of something.
    pub fn on(self, target: impl ToString) -> Finding {
        let (_, next, message) = self.meaning();
        Finding {
            code: self,
            target: target.to_string(),
            message: message.into(),
            calls_for: Some(next).filter(|next| *next != Next::Act),
            covered_by: None,
        }
    }
}

/// By name, which is the order of a receipt's findings.
impl Ord for Code {
    fn cmp(&self, other: &Self) -> Ordering {
        self.name().cmp(other.name())
    }
}

impl PartialOrd for Code {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl FromStr for Code {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        Self::all().find(|code| code.name() == name).ok_or_else(|| format!("no code is `{name}`"))
    }
}

laas_evidence::stored_as_text!(Code, "^[A-Z]");

/// One reason.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub struct Finding {
    /// The kind of finding.
    pub code: Code,
    /// The claim, risk, tool or verifier that it is about.
    pub target: String,
    /// What is wrong.
    pub message: Cow<'static, str>,
    /// Null when it does not block by itself: it warns, explains, lowers the rung or is covered.
    pub calls_for: Option<Next>,
    /// The exception that covers it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub covered_by: Option<Digest>,
}

impl Finding {
    #[must_use]
    pub(crate) fn because(self, message: impl Into<Cow<'static, str>>) -> Self {
        Self { message: message.into(), ..self }
    }

    pub(crate) fn is(&self, code: Code) -> bool {
        self.code == code
    }

    pub(crate) fn only_explaining(self) -> Self {
        Self { calls_for: None, ..self }
    }
}
