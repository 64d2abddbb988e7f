//! What a later search shows against a certificate cannot be shed.

use laas_samples::Set;

use super::{SEARCH, judges, refunds, renamed};

/// Three cases in ten turn out to be wrong, which is more than were known.
fn corrected(mut set: Set) -> Set {
    let missed = set.rows.iter_mut().filter(|row| row[0].ends_with(['1', '2', '3']));
    missed.for_each(|row| row[3] = "wrong".into());
    set
}

#[test]
fn a_stack_that_a_search_chose_is_revoked_like_any_card() {
    let (sandbox, mut bare) = (refunds(), judges());
    bare.columns.pop();
    bare.rows.iter_mut().for_each(|row| drop(row.pop()));
    let search = "search judges.parquet --ct 2 --min-throughput 0.3 --out scorecard.toml";
    sandbox.put("judges", &bare).run(search).exits(0);
    sandbox.qualify(0);
    sandbox.put("mended", &corrected(bare)).run("search mended.parquet --ct 2");
    sandbox.run("status").exits(1).says("revoked");
}

#[test]
fn corrected_labels_count_without_the_cards_members() {
    for (is_corrected, code) in [(false, 0), (true, 1)] {
        for job in ["search", "tune"] {
            let (sandbox, mut one) = (refunds(), judges());
            sandbox.run(SEARCH).exits(0);
            sandbox.qualify(0);
            let at = one.columns.iter().position(|name| *name == "verifier_id").unwrap();
            one.rows.retain(|row| row[at] == "history");
            let one = if is_corrected { corrected(one) } else { one };
            sandbox.put("one", &one).run(&format!("{job} one.parquet --ct 2"));
            sandbox.run("status").exits(code);
        }
    }
}

#[test]
fn a_new_split_of_an_outdated_set_does_not_qualify() {
    let sandbox = refunds();
    sandbox.run(SEARCH).exits(0);
    sandbox.put("mended", &corrected(judges())).run("search mended.parquet --ct 2");
    sandbox.run(&format!("{SEARCH} --seed 1")).exits(0);
    sandbox.run("qualify plan.toml").exits(2).says("Qualify a search of");
}

#[test]
fn a_card_is_revoked_under_other_ids_and_on_the_cases_of_its_own_backtest() {
    let with_inputs = |mut set: Set| {
        set.columns.push("input".into());
        set.rows.iter_mut().for_each(|row| row.push(format!("Refund {}", row[0])));
        set
    };
    let sandbox = refunds();
    sandbox.put("judges", &with_inputs(judges())).run(SEARCH).exits(0);
    sandbox.qualify(0);
    sandbox.put("mended", &renamed(corrected(with_inputs(judges())), "new-"));
    sandbox.run("search mended.parquet --ct 2").says("is revoked");

    let (sandbox, fresh) = (refunds(), renamed(judges(), "new-"));
    sandbox.run(&format!("{SEARCH} --reserve 0.01")).exits(0);
    sandbox.edit("plan.toml", "search = \"scorecard.toml\"", "data = 'fresh.parquet'");
    sandbox.edit("plan.toml", "[verifier]\n", "[verifier]\nscorecard = 'scorecard.toml'\n");
    sandbox.put("fresh", &fresh).qualify(0);
    sandbox.put("mended", &corrected(fresh)).run("search mended.parquet --ct 2").says("is revoked");
}

#[test]
fn a_part_of_a_set_that_was_searched_has_no_certificate() {
    let (sandbox, mut both) = (refunds(), judges());
    both.rows.extend(renamed(judges(), "feb-").rows);
    sandbox.put("both", &both).run("search both.parquet --ct 2 --strata channel").exits(0);
    sandbox.run(SEARCH).exits(0);
    sandbox.run("qualify plan.toml").exits(2).says("but not all of them");
}

#[test]
fn a_card_is_tried_on_a_later_set_that_names_its_strata_otherwise() {
    for name in ["stratum", "unused"] {
        let (sandbox, mut more) = (refunds(), judges());
        sandbox.run(SEARCH).exits(0);
        sandbox.qualify(0);
        more.rows.extend(renamed(corrected(judges()), "feb-").rows);
        more.columns.iter_mut().filter(|it| *it == "channel").for_each(|it| *it = name.into());
        sandbox.put("more", &more).run("search more.parquet --ct 2").says("is revoked");
    }
}

#[test]
fn an_input_that_only_another_judges_row_has_is_refused() {
    let mut set = judges();
    let at = set.columns.iter().position(|name| *name == "verifier_id").unwrap();
    set.columns.push("input".into());
    for row in &mut set.rows {
        row.push(if row[at] == "history" { format!("Refund {}", row[0]) } else { String::new() });
    }
    let sandbox = refunds();
    sandbox
        .put("judges", &set)
        .run("tune judges.parquet --ct 2 --verifier wording")
        .exits(3)
        .says("input");
}

#[test]
fn a_certificate_does_not_outlast_its_members_failure_on_its_cases() {
    let (sandbox, mut worse) = (refunds(), judges());
    sandbox.run(SEARCH).exits(0);
    let at = worse.columns.iter().position(|name| *name == "verifier_verdict").unwrap();
    worse
        .rows
        .iter_mut()
        .filter(|row| !row[0].ends_with('1'))
        .for_each(|row| row[at] = "pass".into());
    let stack =
        sandbox.read("plan.toml").replace("search = \"scorecard.toml\"", "data = 'worse.parquet'");
    sandbox.write("stack.toml", stack.replace("refund-scorecard", "stack"));
    sandbox.put("worse", &worse).run("qualify stack.toml").exits(1);
    sandbox.run("qualify plan.toml").exits(2).says("Qualify a search of");
}
