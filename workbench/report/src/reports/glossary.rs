//! The terms that a reader who is not a statistician may not know.

use crate::document::Facts;

pub(super) type Terms = &'static [(&'static str, &'static str)];

pub(super) const PARTIES: Terms = &[
    ("Actor", "The AI agent whose actions are checked."),
    ("Verifier", "The model, program or person that passes or blocks each action."),
    ("Tier", "How much an action can harm, from CT0 to CT4. Higher tiers tolerate fewer escapes."),
    (
        "Indeterminate",
        "The data could not have shown a pass, or missing values hide the answer. It is never \
         treated as a pass.",
    ),
];

pub(super) const ESCAPES: Terms = &[
    (
        "Escape",
        "A wrong action that the verifier passed. The escape rate is a share of all actions.",
    ),
    ("Miss rate", "Escapes as a share of wrong actions."),
    ("False block", "A correct action that the verifier did not pass."),
    (
        "Unresolved row",
        "A row whose missing label or verdict could hide an escape. It counts as one.",
    ),
    (
        "Upper bound",
        "The highest true rate that the data leaves plausible. A one-sided 95% bound falls short \
         of the true rate for at most one sample in twenty. The bound decides, not the observed rate.",
    ),
    (
        "Shown failure",
        "Even the lower bound is above the limit. A failure that is not shown may only need more cases.",
    ),
    (
        "Methods",
        "Clopper-Pearson is exact for independent cases, and Wilson approximates it. Gaffke allows \
         for clusters, and Fay-Feuer for reweighting.",
    ),
];

pub(super) const CLUSTERS: Terms =
    &[("Cluster", "Rows that tend to fail together, such as repeats of one case.")];

pub(super) const PHI: Terms = &[
    (
        "Phi",
        "The correlation of two parties' errors. It is 0 when they are unrelated, and 1 when they \
         are wrong on exactly the same cases.",
    ),
    ("Ceiling of phi", "The most that phi could be, given how often each party is wrong."),
];

pub(super) const QUALIFICATION: Terms = &[
    ("Claim class", "The kind of claim about an action that a verifier is qualified to check."),
    ("Sign-off", "The signed approval of one dossier, by a reviewer who is not its author."),
    ("Tier ceiling", "The highest tier that a verifier may gate."),
    ("Fingerprint", "A digest of everything that a party's behaviour is declared to depend on."),
    ("Lineage", "A model's family. Models of one family tend to share mistakes."),
    (
        "Negative suite",
        "Known-bad cases, all of which must be rejected, and correct controls, which show that the \
         verifier does not reject everything.",
    ),
];

pub(super) fn glossary(groups: &[Terms]) -> Facts {
    let mut terms = groups.concat();
    terms.sort_unstable();
    terms.into_iter().collect()
}
