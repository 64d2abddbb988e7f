//! Which rows a user asked for.

use laas_counts::Selection;
use laas_counts::canonical::canonical;
use laas_evalset::{ANY_VALUE, column, normalize_name};

use crate::Error;

/// The choice in one spelling, so that equal requests give evidence with equal ids.
pub fn selection(
    verifier: Option<&str>,
    actor: Option<&str>,
    all_of: &[String],
    filters: &[(String, String)],
) -> Result<Selection, Error> {
    let spell = |text: &str| canonical(text).into_owned();
    let selection = Selection {
        verifier: verifier.map(spell),
        all_of: all_of.iter().map(|id| spell(id)).collect(),
        actor: actor.map(spell),
        filters: filters.iter().map(|(name, value)| (normalize_name(name), spell(value))).collect(),
    };
    if selection.filters.len() < filters.len() {
        return Err(Error::request(
            "`--where` names one column twice",
            "a row has only one value in a column",
        ));
    }
    let drops_failures =
        |name: &&str| selection.filters.get(*name).is_some_and(|value| value == ANY_VALUE);
    if let Some(name) = [column::VERDICT, column::SCORE].into_iter().find(drops_failures) {
        return Err(Error::request(
            format!(
                "`{name}={ANY_VALUE}` would leave out the calls that failed, which could hide escapes"
            ),
            "run those cases again",
        ));
    }
    Ok(selection)
}
