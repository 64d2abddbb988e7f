//! Labels in a file of their own.

use crate::harness::*;
use crate::ordinary_files::counts;

#[test]
fn a_label_of_one_actor_or_epoch_is_not_given_to_another() {
    let sandbox = Sandbox::new();
    for (column, flags) in
        [("actor_id", ""), ("epoch", "--labels-on action_id"), ("model", "--column actor_id=model")]
    {
        sandbox.write(
            "results.csv",
            format!("action_id,{column},verifier_verdict\na,1,pass\na,2,pass\n"),
        );
        sandbox.write("labels.csv", format!("action_id,{column},ground_truth\na,1,correct\n"));
        assert_eq!(
            counts(&sandbox, &format!("results.csv --labels labels.csv --ct 2 {flags}")),
            [2, 0, 1]
        );
    }
}

#[test]
fn each_verifier_needs_a_result_for_each_label() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "results.csv",
        "action_id,verifier_id,verifier_verdict\n1,a,pass\n2,a,fail\n1,b,pass\n",
    );
    sandbox.write("labels.csv", "action_id,ground_truth\n1,correct\n2,wrong\n");
    let command = "backtest results.csv --labels labels.csv --ct 2 --verifier b";
    sandbox.run(command).exits(3).says("no result of `b` matches `2`");
    sandbox.run(&format!("{command} --allow-unused-labels")).exits(2);
    sandbox
        .edit("results.csv", "verifier_id", "actor_id")
        .run(command)
        .exits(3)
        .says("no result of `b` matches `2`");
    sandbox.edit("results.csv", "1,a,pass\n", "").run(command).exits(2);
}

#[test]
fn labels_that_tell_another_story_are_refused() {
    let sandbox = Sandbox::new();
    for (column, flags) in [("model", "--where model=2"), ("cluster", ""), ("ct", "")] {
        sandbox.write("results.csv", format!("action_id,{column},verifier_verdict\na,2,pass\n"));
        for (value, exit) in [("2.0", 2), ("", 2), ("1", 3)] {
            sandbox.write(
                "labels.csv",
                format!("action_id,{column},ground_truth\na,{value},correct\n"),
            );
            sandbox
                .run(&format!("backtest results.csv --labels labels.csv --ct 2 {flags}"))
                .exits(exit);
        }
    }
    sandbox.write("labels.csv", "action_id,actor_id,ground_truth\na,alder,correct\n");
    let command = "backtest results.csv --labels labels.csv --ct 2 --constant actor_id";
    sandbox.run(&format!("{command}=alder")).exits(2);
    sandbox.run(&format!("{command}=birch")).exits(3).says("is not the results' actor");
}

#[test]
fn repeats_of_a_labelled_case_are_not_new_cases() {
    let sandbox = Sandbox::new();
    sandbox.write("results.csv", "id,run,verifier_verdict\n1,a,pass\n2,a,fail\n1,b,pass\n");
    sandbox.write("labels.csv", "id,ground_truth\n1,correct\n2,wrong\n");
    let command =
        "backtest results.csv --ct 2 --labels labels.csv --labels-on id --column action_id=id";
    sandbox
        .run(&format!("{command},run"))
        .exits(3)
        .says("joined to a second id on `results.csv` row 4");
    sandbox
        .run(&format!("{command},run --column cluster=id"))
        .exits(3)
        .says("no result of `b` matches `2`");
    sandbox.run(&format!("{command},run --column cluster=id --allow-unused-labels")).exits(2);
    sandbox.write("both.csv", "id,epoch_idx,ground_truth,verifier_verdict\n1,0,wrong,fail\n");
    sandbox
        .run("backtest both.csv --ct 2 --column action_id=id,epoch_idx")
        .exits(3)
        .says("would count as new cases");
    sandbox.edit("both.csv", "epoch_idx", "trial");
    sandbox.run("backtest both.csv --ct 2 --column action_id=id,trial").exits(3);
    sandbox.run("backtest both.csv --ct 2 --column action_id=id,trial --column cluster=").exits(2);
}

#[test]
fn rows_with_one_id_and_two_inputs_are_not_joined() {
    let sandbox = Sandbox::new();
    sandbox.write("a.csv", "action_id,input,verifier_verdict\n1,pay 5,pass\n");
    sandbox.write("b.csv", "action_id,input,ground_truth\n1,pay 6,correct\n");
    sandbox.run("backtest a.csv --ct 2 --labels b.csv").exits(3).says("what the labels file has");
    sandbox.run("backtest a.csv --ct 2 --labels b.csv --column input=results.input").exits(2);
    sandbox.write("c.csv", "action_id,input,verifier_id,ground_truth,verifier_verdict\n1,pay 5,a,wrong,pass\n1,pay 6,b,wrong,fail\n");
    sandbox.run("backtest c.csv --ct 2 --all-of a,b").exits(3).says("input");
}

#[test]
fn a_tier_or_an_actor_counts_in_either_file_and_under_a_like_name() {
    let sandbox = Sandbox::new();
    sandbox.write("a.csv", "action_id,actor_id,verifier_verdict\n1,new,pass\n");
    for (name, value, exit) in [
        ("ct", "3", 3),
        ("tier", "3", 3),
        ("tier", "gold", 2),
        ("model", "old", 3),
        ("actorId", "new", 2),
    ] {
        sandbox.write("b.csv", format!("action_id,ground_truth,{name}\n1,correct,{value}\n"));
        sandbox.run("backtest a.csv --labels b.csv --constant ct=2").exits(exit);
    }
    sandbox.edit("b.csv", "actorId", "model").edit("b.csv", "new", "labeller");
    sandbox.run("backtest a.csv --labels b.csv --labels-on action_id --ct 2").exits(2);
}

#[test]
fn the_labels_are_believed_under_the_sets_own_name_and_in_their_folders() {
    let sandbox = Sandbox::new();
    sandbox.write("a.csv", "action_id,level,verifier_verdict\n1,2,pass\n");
    sandbox.write("ct=3/b.csv", "action_id,ground_truth\n1,wrong\n");
    let command = "backtest a.csv --labels ct=3/b.csv";
    sandbox.run(&format!("{command} --column ct=level")).exits(3).says("what the labels file has");
    assert_eq!(sandbox.result(command, 2)["ct"], 3);
}

#[test]
fn a_label_is_not_unused_because_its_id_has_other_capitals() {
    let sandbox = Sandbox::new();
    sandbox.write("a.csv", "action_id,verifier_verdict\nc1,fail\nc2,pass\n");
    sandbox.write("b.csv", "action_id,ground_truth\nc1,wrong\nC2,wrong\n");
    sandbox
        .run("backtest a.csv --labels b.csv --allow-unused-labels --ct 2")
        .exits(3)
        .says("`c2`, `C2` may be one");
}

#[test]
fn a_labels_file_that_is_one_page_of_several_is_refused() {
    let sandbox = Sandbox::new();
    sandbox.write("a.csv", "action_id,ground_truth\n1,wrong\n");
    let rows = r#"[{"action_id": 1, "verifier_verdict": "fail"}]"#;
    for beside in [r#""total": 2"#, r#""isLast": false"#, r#""request_counts": {"total": 2}"#] {
        sandbox.write("b.json", format!(r#"{{"samples": {rows}, {beside}}}"#));
        sandbox.run("backtest a.csv --labels b.json --ct 2").exits(3).says("only some of the rows");
    }
}

#[test]
fn a_catch_that_becomes_a_pass_with_a_new_label_is_unresolved() {
    let sandbox = Sandbox::new();
    for (name, first) in [("a.csv", "wrong,fail"), ("b.csv", "correct,pass")] {
        let row = |at| if at < 40 { first } else { "correct,pass" };
        sandbox.write(name, super::table("ground_truth,verifier_verdict", row));
    }
    let compare = "compare a.csv b.csv --ct 2 --margin 0.01";
    assert_eq!(
        sandbox.run(&format!("{compare} --json")).exits(2).json()["results"][0]["unresolved"],
        40
    );
    sandbox.run(&format!("{compare} --new-actor")).exits(0);
}

#[test]
fn verdicts_in_the_second_file_must_be_of_the_same_parties() {
    let sandbox = Sandbox::new();
    for column in ["verifier_id", "verifier_version", "judge_model", "actor_id", "epoch"] {
        sandbox.write("truth.csv", format!("action_id,{column},ground_truth\na,1,wrong\n"));
        for (value, exit) in [(1, 2), (2, 3)] {
            sandbox.write(
                "said.csv",
                format!("action_id,{column},verifier_verdict\na,{value},fail\n"),
            );
            sandbox.run("backtest truth.csv --labels said.csv --ct 2").exits(exit);
        }
    }
}
