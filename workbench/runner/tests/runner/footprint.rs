//! Which edits make a program another verifier.

use laas_runner::{Adapter, Settings};

/// Whether an edit to `file` changes the fingerprint of a command that names `script`.
fn is_noticed(script: &str, file: &str) -> bool {
    is_noticed_among(&[], script, file)
}

fn is_noticed_among(others: &[(&str, &str)], script: &str, file: &str) -> bool {
    let above = tempfile::tempdir().unwrap();
    let folder = above.path().join("work");
    let write = |name: &str, text: &str| {
        let path = folder.join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, text).unwrap();
    };
    ["check.py", "judge/check.py", "env/pyvenv.cfg"].iter().for_each(|name| write(name, ""));
    others.iter().for_each(|(name, text)| write(name, text));
    let settings = Settings { command: Some(format!("sh {script}")), ..Settings::default() };
    let [before, after] = ["1", "2"].map(|text| {
        write(file, text);
        Adapter::new(&settings, &folder).unwrap().dependencies()
    });
    before != after
}

#[test]
fn a_folder_of_its_own_counts_whole() {
    for file in ["judge/rules.py", "judge/prompt.md", "judge/model/weights.bin", "judge/.env"] {
        assert!(is_noticed("judge/check.py", file), "{file}");
    }
    for file in ["other.py", "judge/calls.log", "judge/__pycache__/rules.pyc"] {
        assert!(!is_noticed("judge/check.py", file), "{file}");
    }
}

#[test]
fn in_a_shared_folder_all_code_counts() {
    for script in ["check.py", "-m check"] {
        for file in ["rules.py", "lib/inner/rules.js", "Makefile"] {
            assert!(is_noticed(script, file), "{file}");
        }
        for file in ["plan.toml", "record.json", "env/lib/installed.py", ".git/hooks/a.sh"] {
            assert!(!is_noticed(script, file), "{file}");
        }
    }
}

#[test]
fn whatever_a_script_could_refer_to_counts() {
    for (code, file) in [
        (r#"json.load(open("limits.json"))["write_off"]"#, "limits.json"),
        (r#"open("Payment Limits.csv")"#, "Payment Limits.csv"),
        (r#"Path(__file__).parent / "config" / name"#, "config/limits.json"),
        (r#"open(f"{HERE}/limits.json")"#, "limits.json"),
        (r#"open(f"limits_{region}.json")"#, "limits_eu.json"),
        (r#"open(name + ".json")"#, "eu.json"),
        (r#"open("%s.yaml" % name)"#, "eu.yaml"),
        (r#"glob("*.rules")"#, "a.rules"),
        (r#"glob("rules/*")"#, "rules/deep/er/still/a"),
        (r#"from_pretrained("./model")"#, "model/config.json"),
        (r#"require("./r")"#, "r.json"),
        (r#"open("../shared/limits.json")"#, "../shared/limits.json"),
        (r#"require("../shared/limits")"#, "../shared/limits.js"),
        ("read(`${__dirname}/../limits.json`)", "../limits.json"),
        ("cat ${LIMITS:-../limits.txt}", "../limits.txt"),
        (r#"sys.path.append("../shared")"#, "../shared/rules.py"),
        (r#"sys.path.insert(0, str(HERE.parent / "shared"))"#, "../shared/rules.py"),
        (r#"glob("../shared/*.rules")"#, "../shared/a.rules"),
        (r#"open(f"../{region}.json")"#, "../eu.json"),
        ("from rules import LIMIT", "../rules.py"),
        ("from shared import rules", "../shared/rules.py"),
        (r#"open(".config/limits")"#, ".config/limits"),
        (r#"shelve.open("store")"#, "store.dat"),
        (r#"Path.cwd().parent / "shared" / "limits.json""#, "../shared/limits.json"),
        ("from dotenv import load_dotenv", ".env"),
    ] {
        for script in ["check.py", "judge/check.py"] {
            assert!(is_noticed_among(&[(script, code)], script, file), "{script}: {code}");
        }
    }
    let chain = [
        ("run.sh", "exec python3 ${JUDGE:-check.py}"),
        ("check.py", "import re, \\\n rules as r"),
        ("rules.py", "load('m.j2')"),
        ("m.j2", "{% include 'm.yaml' %}"),
        ("m.yaml", "rubrics: texts"),
    ];
    assert!(is_noticed_among(&chain, "run.sh", "texts/a.md"));
    assert!(is_noticed_among(
        &[("check.py", "connect('r.db')"), ("r.db", "")],
        "check.py",
        "r.db-wal"
    ));
    for prefix in ["-c", "@", "sqlite:///"] {
        for file in ["../limits", "limits"] {
            assert!(is_noticed(&format!("check.py {prefix}{file}"), file), "{prefix}{file}");
        }
    }
    assert!(is_noticed("check.py -I../lib", "../lib/Rules.pm"));
    assert!(is_noticed("check.py rules", "rules/a.txt"));
}

#[test]
fn what_only_other_code_or_a_comment_names_does_not_count() {
    let script = "# reads cases.jsonl\nopen(f'rules/{name}.json')\nreply.json()\ncase['input']";
    let files = [("check.py", script), ("make_cases.py", "open('cases.jsonl', 'w')")];
    for file in ["cases.jsonl", "record.json", "input/a.csv"] {
        assert!(!is_noticed_among(&files, "check.py", file), "{file}");
    }
}

#[test]
fn references_are_followed_from_code_outside_the_folder() {
    let python =
        [("run.sh", "python3 ../j/check.py"), ("../j/check.py", "from rules import LIMIT")];
    let node = [("run.js", "require('../j/a')"), ("../j/a.js", "require('./b')")];
    assert!(is_noticed_among(&python, "run.sh", "../j/rules.py"));
    assert!(is_noticed_among(&node, "run.js", "../j/b.js"));
    assert!(!is_noticed_among(&python, "run.sh", "../j/notes.txt"));
}

#[test]
fn a_script_is_read_whatever_its_name_or_size() {
    let bare = [("../tools/judge", "#!/usr/bin/env python3\nfrom rules import LIMIT")];
    assert!(is_noticed_among(&bare, "../tools/judge", "../tools/rules.py"));
    let bundle = format!("{}\nread('../limits.json')", " ".repeat(1 << 20));
    assert!(is_noticed_among(&[("judge.js", &bundle)], "judge.js", "../limits.json"));
}

#[cfg(unix)]
#[test]
fn an_installed_launcher_is_not_the_script() {
    use std::os::unix::fs::PermissionsExt;
    let root = tempfile::tempdir().unwrap();
    let (launcher, folder) =
        (root.path().join("node_modules/npm/cli.js"), root.path().join("work"));
    for made in [launcher.parent().unwrap(), &folder] {
        std::fs::create_dir_all(made).unwrap();
    }
    std::fs::write(&launcher, "#!/usr/bin/env node").unwrap();
    std::fs::set_permissions(&launcher, std::fs::Permissions::from_mode(0o755)).unwrap();
    let settings =
        Settings { command: Some(format!("{} start", launcher.display())), ..Settings::default() };
    let [before, after] = ["1", "2"].map(|text| {
        std::fs::write(folder.join("judge.js"), text).unwrap();
        Adapter::new(&settings, &folder).unwrap().dependencies()
    });
    assert_ne!(before, after);
}
