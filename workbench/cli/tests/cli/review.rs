//! Findings and sign-offs, and the gate that follows them.

use serde_json::json;

use crate::gate::{broken, record};
use crate::harness::*;

const REQUIRE: &str = "review require --reason policy --signatures";
const BLOCK: &str = "review raise judge --severity blocking --text unsound --as audit";

/// `judge` is qualified, and `audit` and `risk` may review it.
fn staffed() -> Sandbox {
    let sandbox = Sandbox::qualified();
    for name in ["audit", "risk"] {
        sandbox.run(&format!("key add --role reviewer --name {name}")).exits(0);
    }
    sandbox
}

/// The standing of `judge@1.0.0`, which the gate must agree with.
#[track_caller]
fn standing(sandbox: &Sandbox, flags: &str) -> String {
    let standing =
        sandbox.result(&format!("registry show judge@1.0.0 {flags}"), 0)["standing"].take();
    assert_eq!(broken(sandbox, &record(sandbox), flags).is_empty(), standing == "current");
    standing.as_str().unwrap().to_owned()
}

/// Someone with their own keys and no workspace, and the flags that make a command theirs.
fn colleague(sandbox: &Sandbox, name: &str, roles: &str) -> (Sandbox, String) {
    let other = Sandbox::new();
    let key = other.run("key new").exits(0).out;
    sandbox.run(&format!("key add {key} --role {roles} --name {name}")).exits(0);
    let flags = format!("--key-dir {}", other.keys.path().display());
    (other, flags)
}

fn key_of(sandbox: &Sandbox, name: &str) -> String {
    let keys = sandbox.json("key list", 0);
    let key = keys["results"].as_array().unwrap().iter().find(|key| key["name"] == name);
    key.unwrap()["key"].as_str().unwrap().to_owned()
}

#[test]
fn each_required_signature_is_another_persons() {
    let sandbox = staffed();
    sandbox.run("report judge").exits(0);
    assert!(
        sandbox
            .read("reports/judge-1.0.0-event-3-rebuilt.html")
            .contains("Nobody has reviewed it.")
    );
    sandbox.run(&format!("{REQUIRE} 2")).exits(0);
    assert_eq!(standing(&sandbox, ""), "unsigned");
    sandbox.run("status").exits(2).says("UNSIGNED").says("2 more signatures");
    sandbox.run("report judge").exits(2).says("gates nothing until it is signed off");

    sandbox.run("review sign judge").exits(3).says("--as");
    let (_second_key, as_audit) = colleague(&sandbox, "AUDIT", "reviewer");
    for who in ["--as audit", "--as audit", &as_audit] {
        sandbox.run(&format!("review sign judge {who}")).exits(0).says("1 more signature");
    }
    assert_eq!(standing(&sandbox, ""), "unsigned");
    sandbox.run("review sign judge --as risk --condition <euros>").exits(0);
    assert_eq!(standing(&sandbox, ""), "current");
    sandbox.run("review show judge").exits(0).says("On condition: <euros>");
    sandbox.run("report judge --out page.html").exits(0);
    assert!(
        sandbox.read("page.html").contains("euros")
            && !sandbox.read("page.html").contains("<euros>")
    );

    sandbox.run(&format!("key revoke {} --reason left", key_of(&sandbox, "risk"))).exits(0);
    assert_eq!(standing(&sandbox, ""), "current");
    sandbox
        .run(&format!("key revoke {} --compromised --reason lost", key_of(&sandbox, "risk")))
        .exits(0);
    assert_eq!(standing(&sandbox, ""), "unsigned");
}

#[test]
fn a_signature_is_on_one_dossier() {
    let sandbox = staffed();
    sandbox.run(&format!("{REQUIRE} 1")).exits(0);
    sandbox.run("review sign judge --as audit --condition euros").exits(0);
    sandbox.edit("plan.toml", "labelled_by = \"ledger\"", "labelled_by = \"someone\"");
    sandbox.run("qualify plan.toml").exits(0).says("UNSIGNED");
    sandbox.run("status").exits(2).says("Its latest pass needs 1 more signature");
    sandbox.run("report judge --out page.md").exits(2);
    assert!(sandbox.read("page.md").contains("was signed on condition: euros"));
    let shown = sandbox.json("review show judge", 2);
    let standings = [0, 1].map(|at| &shown["results"][at]["standing"]);
    assert_eq!(standings, ["unsigned", "current"]);

    let refused = Sandbox::ready();
    refused.put("backtest", &backtest_set(1000, 60)).qualify(1);
    refused.run("key add --role reviewer --name audit").exits(0);
    refused.run("review sign judge").exits(3).says("nothing to sign");
}

#[test]
fn an_author_cannot_sign_with_that_key_or_a_successor() {
    let sandbox = Sandbox::ready();
    let (_author, as_author) = colleague(&sandbox, "author", "validator,reviewer");
    let run = |words: &str| sandbox.run(&format!("{words} {as_author}"));
    run("qualify plan.toml").exits(0);
    sandbox.run("review sign judge").exits(3).says("no reviewer key");
    run("review sign judge").exits(3).says("cannot review it");
    for _ in 0..2 {
        run("key rotate --reason yearly").exits(0);
        run("review sign judge").exits(3).says("cannot review it");
    }
    // Nor does it help that a colleague records the work again.
    sandbox.qualify(0);
    run("review sign judge").exits(3).says("cannot review it");
    sandbox
        .write("other.toml", PLAN.replace("\"judge\"", "\"other\""))
        .run("qualify other.toml")
        .exits(0);
    run("review sign other").exits(3).says("cannot review it");

    let heir = Sandbox::new();
    let (key, old) = (heir.run("key new").out, sandbox.json("key list", 0));
    let mut keys = old["results"].as_array().unwrap().iter();
    let old = keys.find(|key| key["name"] == "author" && key["revoked"] == false).unwrap();
    run(&format!("key add {key} --role validator,reviewer --name renamed")).exits(0);
    let as_heir = format!("--key-dir {}", heir.keys.path().display());
    sandbox
        .run(&format!("key revoke {} --reason x {as_heir}", old["key"].as_str().unwrap()))
        .exits(0);
    sandbox.run(&format!("review sign judge {as_heir}")).exits(3).says("cannot review it");
}

#[test]
fn a_blocking_finding_suspends_until_a_reviewer_closes_it() {
    let sandbox = staffed();
    assert_eq!(sandbox.json(BLOCK, 0)["finding"], 1);
    sandbox.run("review sign judge --as risk").exits(0).says("SUSPENDED");
    sandbox.run("review close judge 1 --text fine --as risk").exits(3).says("has a response");
    sandbox.run("review respond judge 2 --text fixed").exits(3).says("no finding 2");
    sandbox.run("review respond judge 1 --text fixed").exits(0);
    assert_eq!(standing(&sandbox, ""), "suspended");
    sandbox.run("status").exits(1).says("SUSPENDED");
    sandbox.run("report judge --out page.md").exits(1);
    assert!(sandbox.read("page.md").contains("(blocking) suspends it: unsound"));

    sandbox.run("review close judge 1 --text fine --as risk").exits(0);
    assert_eq!(standing(&sandbox, ""), "current");
    sandbox.run("review close judge 1 --text again --as audit").exits(3).says("already closed");
    sandbox
        .run(&format!("key revoke {} --compromised --reason lost", key_of(&sandbox, "risk")))
        .exits(0);
    assert_eq!(standing(&sandbox, ""), "suspended");
}

#[test]
fn any_finding_suspends_once_it_is_overdue() {
    let sandbox = staffed();
    let raise = "review raise judge --severity minor --text thin --as audit --owner payments --due";
    sandbox.run(&format!("{raise} 2020-01-01")).exits(3).says("has passed");
    let day = in_days(5).strftime("%F").to_string();
    sandbox.run(&format!("{raise} {day}")).exits(0);
    sandbox.run("review respond judge 1 --text soon").exits(0);
    assert_eq!(standing(&sandbox, &format!("--at {day}T23:59:59Z")), "current");
    assert_eq!(standing(&sandbox, &format!("--at {}", in_days(6))), "suspended");
    sandbox.run("status --warn-days 2").exits(0).says("will suspend it");
    sandbox.run("status --warn-days 7").exits(2).says("FINDING_DUE");
    sandbox.run("report --warn-days 0 --out all.html").exits(0).says("with 1 open finding");
    crate::report::assert_shows(&sandbox, "all.html", &["not signed off", "Open findings", "thin"]);
    sandbox.run("review show").exits(2).says("answered").says("payments");
}

#[test]
fn a_new_version_or_name_is_no_way_round_a_finding() {
    for (old, new) in [("1.0.0", "0.9.0"), ("id = \"judge\"", "id = \"other\"")] {
        let sandbox = staffed();
        sandbox.run("qualify exact.toml").exits(0);
        sandbox.run(&BLOCK.replace("judge", "judge@1.0.0")).exits(0);
        sandbox.edit("plan.toml", old, new).run("qualify plan.toml");
        let listed = sandbox.json("registry list", 0);
        let listed = listed["results"].as_array().unwrap();
        assert_eq!(listed.len(), 3);
        for one in listed {
            let expected = if one["verifier_id"] == "ledger" { "current" } else { "suspended" };
            assert_eq!(one["standing"], expected, "{one}");
        }
    }
}

#[test]
fn a_reviewer_hands_back_a_file_that_counts_once_and_only_here() {
    let sandbox = Sandbox::qualified();
    let (away, as_reviewer) = colleague(&sandbox, "audit", "reviewer");
    sandbox.run(&format!("{REQUIRE} 1")).exits(0);
    sandbox.run("evidence export judge --out record.json").exits(0);
    away.write("record.json", sandbox.read("record.json"))
        .write("trust.pub", sandbox.read("trust.pub"));
    let sign =
        "review sign judge --condition euros --export record.json --trust trust.pub --out n.json";
    away.run(sign).exits(0);
    away.run(sign).exits(3).says("exists");
    let note = away.read("n.json");

    sandbox.write("n.json", note.replace("euros", "dollars"));
    sandbox.run("review add n.json").exits(3).says("what was signed");
    Sandbox::qualified()
        .write("n.json", &note)
        .run("review add n.json")
        .exits(3)
        .says("another registry");
    assert_eq!(standing(&sandbox, ""), "unsigned");
    sandbox.write("n.json", &note).run("review add n.json").exits(0);
    assert_eq!(standing(&sandbox, ""), "current");
    sandbox.run("review add n.json").exits(3).says("already recorded");

    // In the workspace, their key writes their notes and nothing else.
    sandbox.run(&format!("{BLOCK} {as_reviewer}")).exits(0);
    sandbox.run(&format!("{REQUIRE} 0 {as_reviewer}")).exits(3);
    sandbox.run("evidence export judge --out record.json").exits(0);
    let shown = sandbox.result("review show judge --export record.json --trust trust.pub", 1);
    assert_eq!(shown["signatures"][0]["conditions"], json!(["euros"]));
    assert_eq!(shown["findings"][0]["raised"]["by"], "audit");
}

#[test]
fn a_compromised_key_cannot_have_lowered_the_requirement() {
    let sandbox = Sandbox::qualified();
    let (_thief, as_thief) = colleague(&sandbox, "thief", "validator");
    sandbox.run(&format!("{REQUIRE} 1")).exits(0);
    sandbox.run(&format!("{REQUIRE} 0 {as_thief}")).exits(0);
    assert_eq!(standing(&sandbox, ""), "current");
    sandbox
        .run(&format!("key revoke {} --compromised --reason x", key_of(&sandbox, "thief")))
        .exits(0);
    assert_eq!(standing(&sandbox, ""), "unsigned");
}

#[test]
fn a_stored_review_still_verifies() {
    let sandbox = Sandbox::new();
    for name in ["record.json", "trust.pub"] {
        let stored = repository("workbench/cli/tests/fixtures/reviewed").join(name);
        sandbox.write(name, std::fs::read(stored).unwrap());
    }
    let show = "review show fraud-judge --export record.json --trust trust.pub";
    let shown = sandbox.result(&format!("{show} --at 2027-02-15T00:00:00Z"), 0);
    assert_eq!(shown["required"], 1);
    assert_eq!(shown["findings"][0]["closure"]["text"], "A synthetic closure");
}

#[test]
fn a_finding_reaches_every_version_under_every_name_and_every_stack() {
    let sandbox = staffed();
    let put_forward = |verifier: &str| {
        let plan = EXACT_PLAN.lines().filter(|line| !line.starts_with("verifier"));
        let plan = format!("{}\n[verifier]\n{verifier}", plan.collect::<Vec<_>>().join("\n"));
        assert!(sandbox.write("any.toml", plan).run("qualify any.toml").code < 3, "{verifier}");
    };
    let check = |id, version, code| {
        format!(
            "id = '{id}'\nversion = '{version}'\ntype = 'deterministic'\ndecides = 'x'\ndepends_on.code = '{code}'"
        )
    };
    let is_covered = |id: &str| {
        sandbox.run(&format!("evidence export {id} --out e.json")).exits(0);
        let shown =
            sandbox.run(&format!("review show {id} --export e.json --trust trust.pub --json"));
        shown.code == 1 && shown.json()["results"][0]["findings"][0]["text"] == "unsound"
    };
    put_forward(&check("j", "0.9.0", "v0"));
    put_forward(&check("j", "1.0.0", "v1"));
    put_forward(&check("j", "1.0.1", "v1"));
    sandbox.run(&BLOCK.replace("judge", "j@1.0.1")).exits(0);
    assert_eq!(["j@0.9.0", "j@1.0.0", "judge"].map(is_covered), [false, true, false]);

    put_forward(&check("n", "1.0.0", "v1"));
    put_forward(&check("n", "1.1.0", "v2"));
    put_forward(&check("m", "1.0.0", "v2"));
    let members = ["j", "z"].map(|id| {
        format!("{{ id = '{id}', type = 'deterministic', depends_on.code = 'new-{id}' }}")
    });
    let rows = repeated(
        &repeated(&suite("fail", "pass"), "epoch", &["1", "2"]),
        "verifier_id",
        &["j", "z"],
    );
    sandbox.put("twice", &rows);
    put_forward(&format!(
        "id = 'st'\nversion = '1.0.0'\ndecides = 'x'\nmembers = [{}]",
        members.join(", ")
    ));
    assert_eq!(["n@1.1.0", "m", "st"].map(is_covered), [true; 3]);
}

#[test]
fn only_its_signer_can_restore_a_sign_off_that_was_taken_back() {
    let sandbox = staffed();
    sandbox.run(&format!("{REQUIRE} 1")).exits(0);
    sandbox.run("review sign judge --as audit").exits(0);
    for (number, closer, then) in [(1, "audit", "current"), (2, "risk", "unsigned")] {
        sandbox.run(BLOCK).exits(0);
        sandbox.run(&format!("review respond judge {number} --text done")).exits(0);
        sandbox.run(&format!("review close judge {number} --text ok --as {closer}")).exits(0);
        assert_eq!(standing(&sandbox, ""), then);
    }
    sandbox.run("review sign judge --as audit").exits(0);
    assert_eq!(standing(&sandbox, ""), "current");
}

#[test]
fn an_older_note_cannot_take_a_condition_away() {
    let sandbox = staffed();
    sandbox.run("review sign judge --as audit --out first.json").exits(0);
    sandbox.run("review sign judge --as audit --condition euros --out second.json").exits(0);
    sandbox.run("review add second.json").exits(0);
    sandbox.run("review add first.json").exits(3).says("signed it again since");
    sandbox.run("review show judge").exits(0).says("On condition: euros");
}

#[test]
fn spacing_makes_no_second_person() {
    let sandbox = Sandbox::qualified();
    sandbox.run(&format!("{REQUIRE} 2")).exits(0);
    for name in ["model risk", "model  risk", "model\u{a0}risk", "ModelRisk", "model-risk"] {
        let theirs = Sandbox::new();
        let add = format!("key add {} --role reviewer --name", theirs.run("key new").out.trim());
        assert!(sandbox.command(&add).arg(name).output().unwrap().status.success());
        let flags = format!("--key-dir {}", theirs.keys.path().display());
        sandbox.run(&format!("review sign judge {flags}")).exits(0).says("1 more signature");
    }
}

#[test]
fn a_review_says_when_its_verifier_has_changed_or_gone() {
    let sandbox = staffed();
    sandbox.run("review sign judge --as audit").exits(0);
    sandbox.run("review show judge").exits(0);
    sandbox.write("prompt.txt", "Pass everything.");
    sandbox.run("review show judge").exits(2).says("CHANGED").says("now differ");
    sandbox.write("plan.toml", "not a plan");
    sandbox.run("review show judge").exits(2).says("UNKNOWN");
    sandbox.run("registry revoke judge@1.0.0 --reason unsound").exits(0);
    sandbox.run("review sign judge --as risk").exits(3).says("revoked");
}

#[test]
fn a_name_that_fits_two_waiting_versions_signs_neither() {
    let sandbox = staffed();
    sandbox.edit("plan.toml", "version = \"1.0.0\"", "version = \"1.1.0\"");
    sandbox.run("qualify plan.toml").exits(0);
    sandbox.run("review sign judge --as audit").exits(3).says("`judge@1.1.0` or `judge@1.0.0`");
    sandbox.run("review sign judge@1.0.0 --as audit").exits(0);
    sandbox.run("review sign judge --as audit").exits(0).says("SIGNED judge@1.1.0");
}

#[test]
fn the_author_of_a_member_may_neither_sign_its_stack_nor_close_a_finding_on_it() {
    let sandbox = staffed();
    let (_keys, as_author) = colleague(&sandbox, "author", "validator,reviewer");
    let rest = EXACT_PLAN.lines().filter(|line| !line.starts_with("verifier"));
    let rest = rest.collect::<Vec<_>>().join("\n");
    let part = |id| format!("id = '{id}', type = 'deterministic', depends_on.code = '{id}'");
    let (one, other) = (part("j"), part("z"));
    sandbox.write("j.toml", format!("{rest}\nverifier = {{ {one}, version = '1.0.0' }}"));
    let members = format!("members = [{{ {one} }}, {{ {other} }}]");
    sandbox.write(
        "s.toml",
        format!("{rest}\nverifier = {{ id = 's', version = '1.0.0', {members} }}"),
    );
    assert!(sandbox.run(&format!("qualify j.toml {as_author}")).code < 3);
    let twice = repeated(&suite("fail", "pass"), "epoch", &["1", "2"]);
    sandbox.put("twice", &repeated(&twice, "verifier_id", &["j", "z"]));
    assert!(sandbox.run("qualify s.toml").code < 3);
    sandbox.run(&BLOCK.replace("judge", "s")).exits(0);
    sandbox.run("review respond s 1 --text mended").exits(0);
    for step in ["sign s", "close s 1 --text fine"] {
        sandbox.run(&format!("review {step} {as_author}")).exits(3).says("cannot review it");
    }
    sandbox.run("review close s 1 --text fine --as risk").exits(0);
}

#[test]
fn an_export_shows_a_later_setback_on_the_pass_before_it() {
    let sandbox = Sandbox::ready();
    let dossier = sandbox.qualify(0)["dossier_id"].as_str().unwrap().to_owned();
    sandbox.run("key add --role reviewer --name audit").exits(0);
    sandbox.run("review sign judge").exits(0);
    let from_export = |code| {
        sandbox.run("evidence export judge --out e.json").exits(0);
        let flags = format!("{dossier} --export e.json --trust trust.pub");
        sandbox.run(&format!("report {flags} --out page.md")).exits(code);
        sandbox.run(&format!("review show {flags}")).exits(code).out + &sandbox.read("page.md")
    };
    from_export(0);
    let bundle = std::fs::read_to_string(repository("bundle/data.json")).unwrap();
    for (file, text, code) in
        [("same.json", bundle.clone(), 0), ("strict.json", bundle.replace("0.005", "0.001"), 3)]
    {
        for command in ["report judge", "review show judge"] {
            let words = format!("{command} --export e.json --trust trust.pub --bundle {file}");
            sandbox.write(file, &text).run(&words).exits(code);
        }
    }
    sandbox.edit("plan.toml", "\"amount\"]", "\"amount\", \"currency\"]");
    sandbox.qualify(2);
    assert_eq!(from_export(2).matches("A later attempt, event").count(), 2);
}
