//! When the name that a server or a column gives a model is the one in a plan.

use laas_counts::canonical::folded;
use laas_evidence::{undated, without_provider};

/// A model's name without the provider that a router puts before it.
pub(crate) fn bare(model: &str) -> String {
    folded(model.rsplit('/').next().unwrap_or(model)).to_string()
}

/// Whether `named` adds at most a date to `planned`, but for a provider or a file's ending.
/// It may not drop one, since the undated name may stand for any snapshot.
pub(crate) fn is_planned_model(named: &str, planned: &str) -> bool {
    // Two makers may each have a model of one name.
    let maker = |name: &str| name.rsplit('/').nth(1).map(str::to_lowercase);
    if maker(named).zip(maker(planned)).is_some_and(|(own, its)| own != its) {
        return false;
    }
    let [named, planned] = [named, planned].map(bare);
    let [named, planned] =
        [&named, &planned].map(|it| it.trim_end_matches(".gguf").trim_end_matches(":latest"));
    let fits =
        |named: &str| named == planned || undated(named) == planned && undated(planned) == planned;
    fits(named)
        || without_provider(named).is_some_and(fits)
        || without_provider(planned) == Some(named)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_provider_or_a_date_makes_no_other_model() {
        for (named, planned, is_same) in [
            ("openai/GPT-4o-2024-08-06", "gpt-4o", true),
            ("openai:gpt-4-0613", "gpt-4", true),
            ("claude-sonnet-4-20250514", "claude-sonnet-4", true),
            ("models/birch.gguf", "birch:latest", true),
            ("claude-sonnet-4-5-20250929", "claude-sonnet-4", false),
            ("gpt-4o", "gpt-4o-2024-08-06", false),
            ("gpt-4o", "gpt-4o-mini", false),
            ("gpt-4o", "gpt-4", false),
            ("gpt-4.1", "gpt-4", false),
            ("birch-2-1000", "birch-2", false),
            ("birch-2-99999999", "birch-2", false),
            ("tiny:birch", "birch", false),
            ("birch-2407", "birch", true),
            ("birch-2-4096", "birch-2", false),
            ("other/birch-2", "acme/birch-2", false),
            ("birch:70b", "birch:8b", false),
        ] {
            assert_eq!(is_planned_model(named, planned), is_same, "{named} for {planned}");
        }
    }
}
