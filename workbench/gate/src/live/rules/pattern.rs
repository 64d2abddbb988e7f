//! Names with `*` in them. A pattern is a permission, so a `*` matches only what cannot take a
//! name somewhere else or add a second one to it.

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
    let faults = [
        (pattern.is_empty() || pattern.trim() != pattern, "is empty, or has outer spaces"),
        (pattern.contains("**"), "has `**`; one `*` at the end matches every depth"),
        (pattern.contains('*') && pattern.contains(".."), "has both `*` and `..`"),
        (foreign || pattern.starts_with('^'), "has a wildcard other than `*`"),
    ];
    faults.into_iter().find_map(|(applies, fault)| applies.then_some(fault))
}

fn matches(pattern: &str, name: &str) -> bool {
    let (closed, open_ended) = pattern.strip_suffix('*').map_or((pattern, false), |p| (p, true));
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
    rests.into_iter().any(|rest| if open_ended { stays_inside(rest) } else { rest.is_empty() })
}

/// What a `*` before the end can leave. `*@corp.test` must not match `a@b.test,c@corp.test`.
fn after_a_word(text: &str) -> impl Iterator<Item = &str> {
    let in_word = |c: char| c.is_alphanumeric() || "-_+.'".contains(c);
    std::iter::successors(Some(text), move |rest| rest.strip_prefix(in_word))
}

/// `staging/../prod` and `staging/a,prod/b` start with `staging/`, and are not in it.
fn stays_inside(ending: &str) -> bool {
    // A tool may drop invisible marks, or decode its argument twice, before it resolves a path.
    let seen = laas_counts::canonical::as_it_looks(ending).to_ascii_lowercase();
    let climbs = ["..", "%2e", "%25"].iter().any(|step| seen.contains(step));
    !climbs && !ending.contains(|c: char| c.is_control() || ",;|\u{2028}\u{2029}".contains(c))
}
