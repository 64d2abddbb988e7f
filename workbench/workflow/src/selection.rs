//! Which rows a user asked for.

use laas_counts::Selection;
use laas_counts::canonical::canonical;
use laas_evalset::normalize_name;

use crate::outcome_columns::check_outcomes;
use crate::{Error, Mapping};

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
    // A mapping can give those columns other names, so they are checked again when a set is opened.
    check_outcomes(&Mapping::default(), &selection, true)?;
    Ok(selection)
}
