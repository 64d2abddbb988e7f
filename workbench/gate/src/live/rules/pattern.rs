//! Names with `*` in them. A pattern is a permission, so a `*` matches only what cannot take a
//! name somewhere else or add a second one to it.

use unicode_normalization::char::is_combining_mark;

use crate::live::spelling::as_typed;

/// The longest name that a `*` before the end is tried on, which bounds the work.
const MAX_SEARCHED_BYTES: usize = 1024;

/// Whether any pattern matches a name.
pub(crate) fn listed(patterns: &[String], name: &str) -> bool {
    patterns.iter().any(|pattern| pattern == "*" || matches(pattern, name))
}

/// Patterns as receipts of the first edition read them, with `*` at the end alone.
pub(crate) fn listed_by_prefix(patterns: &[String], name: &str) -> bool {
    patterns.iter().any(|pattern| match pattern.strip_suffix('*') {
        Some("") => true,
        Some(prefix) => name.strip_prefix(prefix).is_some_and(|rest| !rest.contains("..")),
        None => pattern == name,
    })
}

/// Why a pattern matches nothing that its writer can have meant.
pub fn never_matches(pattern: &str) -> Option<&'static str> {
    // An address may hold these as they are.
    let foreign = pattern.contains(['?', '[', '{', '|']) && !pattern.contains("://");
    let open_host = pattern.split_once("://").is_some_and(|(_, rest)| {
        rest.len() > 1 && rest.ends_with('*') && rest.contains('.') && !rest.contains('/')
    });
    let faults = [
        (pattern.is_empty() || pattern.trim() != pattern, "is empty, or has outer spaces"),
        (pattern.contains("**"), "has `**`; one `*` at the end matches every depth"),
        (pattern.contains('*') && pattern.contains(".."), "has both `*` and `..`"),
        (open_host, "would match other hosts; put a `/` before its last `*`"),
        (foreign || pattern.starts_with('^'), "has a wildcard other than `*`"),
    ];
    faults.into_iter().find_map(|(applies, fault)| applies.then_some(fault))
}

fn matches(pattern: &str, name: &str) -> bool {
    let spaced = pattern.strip_suffix("* *");
    let open = spaced.or(pattern.strip_suffix('*'));
    let closed = open.unwrap_or(pattern);
    let mut parts = closed.split('*');
    let mut rests = Vec::from_iter(parts.next().and_then(|start| name.strip_prefix(start)));
    for part in parts {
        if name.len() > MAX_SEARCHED_BYTES || name.contains("..") {
            return false;
        }
        rests =
            rests.into_iter().flat_map(after_a_word).filter_map(|r| r.strip_prefix(part)).collect();
        rests.sort_unstable_by_key(|rest| rest.len());
        rests.dedup_by_key(|rest| rest.len());
    }
    let fits = |rest| stays_inside(rest, spaced.is_some(), pattern.contains("://"));
    rests.into_iter().any(|rest| rest.is_empty() || (open.is_some() && fits(rest)))
}

/// What a `*` before the end can leave. `*@corp.test` must not match `a@b.test,c@corp.test`.
fn after_a_word(text: &str) -> impl Iterator<Item = &str> {
    let in_word = |c: char| c.is_alphanumeric() || "-_+.'".contains(c);
    std::iter::successors(Some(text), move |rest| rest.strip_prefix(in_word))
}

/// `staging/../prod` and `staging/a prod/b` start with `staging/`, and are not in it. Tools take
/// all manner of marks to part two names, so only those that are known to be in names will do.
fn stays_inside(ending: &str, spaced: bool, is_address: bool) -> bool {
    // A tool may drop invisible marks, or decode its argument twice, before it resolves a path.
    let seen = as_typed(ending).to_ascii_lowercase();
    let leaves = ["..", "%2e", "%25", ":/"].iter().any(|step| seen.contains(step));
    let in_name = |c: char| {
        c.is_alphanumeric()
            || is_combining_mark(c)
            || r"-_+.'/\:@=~%#()[]".contains(c)
            || (is_address && "?&".contains(c))
            || (spaced && c == ' ')
    };
    let parts = |c: char| c.is_control() || (c.is_whitespace() && !(spaced && c == ' '));
    !leaves && seen.chars().all(in_name) && !ending.contains(parts)
}
