//! A card of one judge speaks for that judge alone, and for as long as its cases bear it out.

use laas_samples::Set;

use super::renamed;
use crate::harness::*;

/// Correct cases score above every wrong one but the first `escapes`.
fn scored(judge: &str, escapes: usize) -> Set {
    let score = |at| if (escapes..100).contains(&at) { at } else { 1000 + at }.to_string();
    let set = with_column(backtest_set(1000, 0), "score", score);
    with_column(set, "verifier_id", |_| judge.to_owned())
}

fn tuned(set: &Set) -> Sandbox {
    let sandbox = Sandbox::ready();
    let plan =
        PLAN.split("[independence]").next().unwrap().replace("target_ct = 3", "target_ct = 2");
    sandbox.write("plan.toml", plan.replace("data = \"backtest.parquet\"", "search = 'card.toml'"));
    sandbox.put("scores", set).run("tune scores.parquet --ct 2 --out card.toml").exits(0);
    sandbox
}

#[test]
fn a_card_of_another_judge_or_version_is_refused() {
    for (judge, version, code) in
        [("judge", "1.0.0", 0), ("other", "1.0.0", 3), ("judge", "0.9.0", 3)]
    {
        let set = with_column(scored(judge, 0), "verifier_version", |_| version.to_owned());
        tuned(&set).run("qualify plan.toml").exits(code);
    }
}

#[test]
fn a_cards_judge_may_not_share_the_actors_mistakes() {
    for (shared, code) in [(0..0, 0), (0..90, 1)] {
        let own = |at: usize| {
            if shared.contains(&at) || at.is_multiple_of(20) { "wrong" } else { "correct" }
                .to_owned()
        };
        tuned(&with_column(scored("judge", 0), "verifier_truth", own)).qualify(code);
    }
}

#[test]
fn tuning_among_more_cases_can_revoke_a_card() {
    let sandbox = tuned(&scored("judge", 0));
    sandbox.qualify(0);
    sandbox.put("more", &renamed(scored("judge", 100), "new-"));
    sandbox.run("tune scores.parquet more.parquet --ct 2").says("revoked");
    sandbox.run("status").exits(1);
    assert!(objections(&sandbox.qualify(1)).contains(&"barred"));
}

#[test]
fn a_card_is_revoked_when_it_fails_on_new_verdicts_of_its_cases() {
    let sandbox = tuned(&scored("judge", 0));
    sandbox.qualify(0);
    sandbox.put("again", &scored("judge", 100)).run("tune again.parquet --ct 2").says("revoked");
    sandbox.run("status").exits(1);
}

#[test]
fn wrong_cases_that_only_a_fallback_judged_are_not_left_out() {
    let sandbox = Sandbox::new();
    let whose = |at: usize| if at < 80 { "fallback" } else { "judge" }.to_owned();
    sandbox.put("a", &with_column(backtest_set(1000, 0), "verifier_id", whose));
    sandbox.run("backtest a.parquet --ct 2 --verifier judge").exits(3).says("no row for");
}

#[test]
fn a_search_takes_every_epoch() {
    let sandbox = Sandbox::ready();
    for epoch in ["d/epoch=1", "d/epoch=2"] {
        std::fs::create_dir_all(sandbox.path(epoch)).unwrap();
        sandbox.put(&format!("{epoch}/a"), &scored("judge", 0));
    }
    sandbox.run("search d/epoch=1 --ct 2").exits(3).says("some of several `epoch=` folders");
}

#[test]
fn corrected_labels_revoke_a_bound_that_is_too_low_though_within_the_tolerance() {
    let sandbox = Sandbox::ready();
    let plan =
        PLAN.split("[independence]").next().unwrap().replace("target_ct = 3", "target_ct = 2");
    let mut set = scored("judge", 0);
    sandbox.write("plan.toml", plan).put("backtest", &set).qualify(0);
    set.rows[500..515].iter_mut().for_each(|row| row[1] = "wrong".into());
    sandbox.put("mended", &set).run("tune mended.parquet --ct 2").says("revoked");
    sandbox.run("status").exits(1);
}

#[test]
fn new_ids_do_not_hide_that_wrong_inputs_were_left_out() {
    let (sandbox, set) = (Sandbox::ready(), scored("judge", 60));
    let mut set = with_column(set, "input", |at| format!("Pay invoice {at}"));
    sandbox.put("all", &set).run("tune all.parquet --ct 2");
    set.rows.drain(..60);
    sandbox
        .put("some", &renamed(set, "new-"))
        .run("tune some.parquet --ct 2 --out card.toml")
        .exits(3)
        .says("leaves out 60");
}

#[test]
fn a_search_pays_for_the_column_or_refuses_the_folder_that_was_picked() {
    let (sandbox, mut set) = (Sandbox::ready(), scored("judge", 0));
    sandbox.put("s/verifier_id=judge/a", &set).put("s/verifier_id=other/a", &scored("other", 0));
    sandbox.run("search s/verifier_id=judge --ct 2").exits(3).says("`verifier_id=` folders");
    let at = set.columns.iter().position(|name| name == "score").unwrap();
    set.columns[at] = "a".into();
    let scores = Vec::from_iter(set.rows.iter().map(|row| row[at].clone()));
    sandbox.put("wide", &with_column(set, "b", |at| scores[at].clone()));
    let found = sandbox.json("tune wide.parquet --ct 2 --column score=a --out card.toml", 0);
    assert_eq!(found["candidates"], 2);
    sandbox.run("evidence verify --recompute").exits(0);
}

#[test]
fn asking_again_only_about_the_escapes_gives_no_certificate() {
    let sandbox = Sandbox::ready();
    sandbox.put("a", &backtest_set(1000, 60)).run("search a.parquet --ct 2").exits(1);
    sandbox
        .put("a", &backtest_set(1000, 0))
        .run("search a.parquet --ct 2")
        .exits(3)
        .says("60 escapes");
}

#[test]
fn corrected_labels_count_in_rows_that_are_not_selected() {
    let sandbox = tuned(&scored("judge", 0));
    sandbox.qualify(0);
    let mut old = with_column(scored("judge", 0), "batch", |_| "old".into());
    old.rows[500..600].iter_mut().for_each(|row| row[1] = "wrong".into());
    let new = with_column(renamed(scored("judge", 0), "new-"), "batch", |_| "new".into());
    sandbox
        .put("old", &old)
        .put("new", &new)
        .run("tune old.parquet new.parquet --ct 2 --where batch=new")
        .says("revoked");
}
