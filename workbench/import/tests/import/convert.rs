//! Writing Parquet, and proposing a mapping.

use laas_import::{Mapping, convert, preview};

use crate::support::{Folder, HEADER, assert_refused, cells, open};

#[test]
fn every_row_is_written_and_accounted_for() {
    let folder = Folder::new();
    folder.write("labels.csv", "action_id,ground_truth\na,Wrong\nb,\nd,wrong\ne,wrong\nz,wrong\n");
    let text = "action_id,ct,verifier_verdict,prompt\na,CT3,PASS,x\nb,3,,x\nc,3,fail,x\nd,3,,x\ne,2.0,error,x\n";
    let mapping = "labels = { file = 'labels.csv', allow_unused = true }";
    let mapping = Mapping::from_toml(mapping, folder.path()).unwrap();
    let out = folder.path().join("out.parquet");
    let account = convert(&[folder.write("a.csv", text)], &mapping, &out).unwrap();

    assert_eq!((account.files[0].rows, account.rows, account.unused_labels), (5, 5, 1));
    assert_eq!(
        [account.kept, account.unmatched, account.unlabelled, account.unreadable],
        [1, 1, 1, 2]
    );
    let written = open(&out, "").unwrap();
    assert!(!written.has_column("prompt"));
    assert_eq!(
        cells(&written, &["action_id", "ct", "ground_truth", "verifier_verdict"]),
        ["a 3 wrong pass", "b 3 - error", "c 3 - fail", "d 3 wrong error", "e 2 wrong error"]
    );
}

#[test]
fn a_set_that_is_refused_writes_nothing() {
    let folder = Folder::new();
    let out = folder.write("out.parquet", "earlier");
    for (text, said) in [
        (format!("{HEADER}\na,wrong,pass\na,wrong,pass"), "repeated"),
        (format!("{HEADER},cluster_id\na,wrong,pass,k"), "cluster_id"),
        (format!("{HEADER},score\na,wrong,pass,high"), "not a number"),
        (format!("{HEADER},verifier_truth\na,wrong,pass,yes"), "`yes`"),
    ] {
        assert_refused(convert(&[folder.write("a.csv", text)], &Mapping::default(), &out), &[said]);
    }
    assert_eq!(std::fs::read(&out).unwrap(), b"earlier");
    assert_eq!(std::fs::read_dir(folder.path()).unwrap().count(), 2);
}

#[test]
fn an_input_is_never_overwritten() {
    let folder = Folder::new();
    let files = [folder.write("a.csv", format!("{HEADER}\na,wrong,pass"))];
    assert_refused(
        convert(&files, &Mapping::default(), &files[0]),
        &["one of the files being read"],
    );
}

#[test]
fn a_proposal_names_columns_and_leaves_polarity_open() {
    let folder = Folder::new();
    let text = "Case ID,Human label,LLM judge\n1,yes,true\n2,no,true\n3,yes,\n";
    let shown = preview(&[folder.write("a.csv", text)], &Mapping::default()).unwrap();
    assert_eq!(shown.columns[1].values, [("yes".to_owned(), 2), ("no".to_owned(), 1)]);
    assert_eq!((shown.columns[2].filled, shown.columns[2].empty), (2, 1));

    let proposal = shown.proposal.unwrap();
    assert_refused(folder.read("a.csv", text, &proposal), &["`no`, `yes`"]);
    let filled = proposal
        .replace("correct = []", "correct = ['yes']")
        .replace("wrong = []", "wrong = ['no']")
        .replace("pass = []", "pass = [true]");
    let dataset = folder.read("a.csv", text, &filled).unwrap();
    assert_eq!(crate::support::labels(&dataset), ["1 correct pass", "2 wrong pass", "3 correct -"]);

    let unnamed = folder.write("c.csv", "Branch,Payment\nx,1\nx,2\n");
    let proposal = preview(&[unnamed], &Mapping::default()).unwrap().proposal.unwrap();
    assert!(proposal.contains("action_id = \"Payment\""), "{proposal}");

    let ready = folder.write("b.csv", format!("{HEADER}\na,wrong,pass"));
    assert_eq!(preview(&[ready], &Mapping::default()).unwrap().proposal, None);
}

#[test]
fn only_a_regular_file_is_replaced() {
    let folder = Folder::new();
    let files = [folder.write("a.csv", format!("{HEADER}\na,wrong,pass"))];
    assert_refused(convert(&files, &Mapping::default(), folder.path()), &["not a regular file"]);
}
