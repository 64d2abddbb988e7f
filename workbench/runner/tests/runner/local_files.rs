//! Which edits make a program another verifier.

use laas_runner::{Adapter, Settings};

/// Whether an edit to `file` changes the fingerprint of a command that names `script`.
fn is_noticed(script: &str, file: &str) -> bool {
    let folder = tempfile::tempdir().unwrap();
    let write = |name: &str, text: &str| {
        let path = folder.path().join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, text).unwrap();
    };
    ["check.py", "judge/check.py", "env/pyvenv.cfg"].iter().for_each(|name| write(name, ""));
    let settings = Settings { command: Some(format!("sh {script}")), ..Settings::default() };
    let [before, after] = ["1", "2"].map(|text| {
        write(file, text);
        Adapter::new(&settings, folder.path()).unwrap().dependencies()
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
