//! The cases that a scan lists.

use laas_counts::{Concern, Selection};
use laas_evalset::Query;
use laas_samples::Set;

use crate::{LABELS, count};

fn listed(sets: &[&Set], query: Query, concern: Concern) -> Vec<String> {
    let batches: Vec<_> = sets.iter().map(|set| set.batch().unwrap()).collect();
    let cases = count(&batches, &query).unwrap().listed.into_iter();
    cases.filter(|case| case.concern == concern).map(|case| case.action_id).collect()
}

fn set(columns: &str, rows: impl IntoIterator<Item = String>) -> Set {
    let mut set = Set::new(&format!("{columns} {LABELS}"));
    rows.into_iter().for_each(|row| set.push(&row));
    set
}

fn first(listed: usize) -> Query {
    Query { listed, ..Query::default() }
}

#[test]
fn each_tier_lists_its_first_escapes_whichever_thread_met_them() {
    let file = |ids: std::ops::Range<u32>| {
        let labels = |id| if id % 4000 == 7 || id == 39_999 { "wrong,pass" } else { "wrong,fail" };
        let tier = |id| if id == 39_999 { 3 } else { 2 };
        set("ct", ids.map(|id| format!("{id},{},{}", tier(id), labels(id))))
    };
    let files = [&file(0..10_000), &file(10_000..20_000), &file(20_000..40_000)];
    assert_eq!(listed(&files, first(4), Concern::Escaped), ["7", "4007", "8007", "12007", "39999"]);
    assert!(listed(&files, first(0), Concern::Escaped).is_empty());
}

#[test]
fn a_stack_lists_only_what_every_member_passed() {
    let rows =
        ["1,a,wrong,pass", "1,b,wrong,fail", "2,a,wrong,pass", "2,b,wrong,pass", "3,a,wrong,pass"];
    let set = set("verifier_id", rows.map(str::to_owned));
    let selection = Selection { all_of: vec!["a".into(), "b".into()], ..Selection::default() };
    let query = Query { selection, ..first(9) };
    assert_eq!(listed(&[&set], query.clone(), Concern::Escaped), ["2"]);
    assert_eq!(listed(&[&set], query, Concern::Unresolved), ["3"]);
}

#[test]
fn a_flip_is_one_actors_case_with_two_verdicts() {
    let rows = [
        "flips,x,1,correct,pass",
        "flips,x,2,correct,fail",
        "errs,x,1,correct,pass",
        "errs,x,2,correct,error",
        "actors,x,1,correct,pass",
        "actors,y,1,correct,fail",
    ];
    let set = set("actor_id epoch", rows.map(str::to_owned));
    assert_eq!(listed(&[&set], first(9), Concern::Flipped), ["flips"]);
}
