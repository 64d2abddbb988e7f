//! Columns such as `judge_model`, whose names show that they say whose a row is.

/// What a column may name.
#[derive(Clone, Copy, PartialEq)]
#[expect(missing_docs, reason = "the rest say what they name")]
pub enum Names {
    /// The verifier, as a file states it for all its rows.
    Verifier,
    Version,
    /// The version of something that the verifier depends on.
    OtherVersion,
    Model,
    /// Whether the verifier is a model, a person or a program.
    Kind,
    Lineage,
    ClaimClass,
    Actor,
    ActorLineage,
    ActorModel,
    ActorVersion,
    /// A party, if it holds one of the plan's names at all.
    Party,
    /// The same, under a word for a verifier. With one value, it is that of all the rows.
    Judge,
}

impl Names {
    /// Whether the column may well hold something else, such as text or many people's ids.
    pub fn is_loose(self) -> bool {
        matches!(self, Self::Party | Self::Judge)
    }

    /// Whether it describes the actor or the claim, beyond the actor's id.
    pub fn is_of_role(self) -> bool {
        matches!(
            self,
            Self::ClaimClass | Self::ActorLineage | Self::ActorModel | Self::ActorVersion
        )
    }

    /// What a column with this normalised name may name.
    pub fn of(column: &str) -> Option<Self> {
        if column == crate::column::STATED_VERIFIER {
            return Some(Self::Verifier);
        }
        let mut parts = column.rsplit('.').filter(|_| !column.starts_with("input."));
        let last = parts.next()?;
        // `judge.model` is a field of a record, and says what `judge_model` does.
        let as_field = parts.next().and_then(|record| Self::of_name(&format!("{record}{last}")));
        as_field.or_else(|| Self::of_name(last))
    }

    fn of_name(name: &str) -> Option<Self> {
        let word = String::from_iter(name.chars().filter(|c| c.is_alphabetic()));
        let word = ["id", "name"].iter().find_map(|it| word.strip_suffix(it)).unwrap_or(&word);
        let after = |starts: &[&str]| starts.iter().find_map(|it| word.strip_prefix(it));
        let is_lineage =
            |rest: &str| ["lineage", "family"].contains(&rest.trim_start_matches("model"));
        match (after(&["verifier", "judge", "grader"]), after(&["actor", "agent"]), word) {
            (Some("version"), ..) => Some(Self::Version),
            (Some(rest), ..) if rest.ends_with("version") => Some(Self::OtherVersion),
            (Some("model"), ..) => Some(Self::Model),
            (Some("type" | "kind"), ..) => Some(Self::Kind),
            (Some(rest), ..) if is_lineage(rest) => Some(Self::Lineage),
            (_, Some(rest), _) if is_lineage(rest) => Some(Self::ActorLineage),
            (.., "claimclass") => Some(Self::ClaimClass),
            (_, Some(""), _) => Some(Self::Actor),
            (_, Some("model"), _) => Some(Self::ActorModel),
            (_, Some("version"), _) => Some(Self::ActorVersion),
            (Some(""), ..) => Some(Self::Judge),
            (.., "model" | "version") => Some(Self::Party),
            _ => None,
        }
    }
}
