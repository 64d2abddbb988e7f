//! Which edits make a program another verifier.

use laas_runner::{Adapter, Settings};

/// Whether an edit to `file` changes the fingerprint of `command`, beside a `check.py` of this text.
fn is_noticed(command: &str, script: &str, file: &str) -> bool {
    let folder = tempfile::tempdir().unwrap();
    let write = |name: &str, text: &str| {
        let path = folder.path().join("judge").join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, text).unwrap();
    };
    write("check.py", script);
    write("middle.py", "import rules");
    let settings = Settings { command: Some(command.into()), ..Settings::default() };
    let [before, after] = ["1", "2"].map(|text| {
        write(file, text);
        Adapter::new(&settings, &folder.path().join("judge")).unwrap().dependencies()
    });
    before != after
}

#[test]
fn what_a_program_imports_or_reads_is_part_of_it() {
    for (script, file) in [
        ("import json, rules", "rules.py"),
        ("from middle import decide", "rules.py"),
        ("from checks.limits import most", "checks/inner/other.py"),
        ("importlib.import_module(name)", "plugin.py"),
        ("sys.path.insert(0, '../lib')\nimport shared", "../lib/shared.py"),
        ("const rules = require('./lib/rules')", "lib/rules.js"),
        (". \"$HERE/rules.sh\"", "rules.sh"),
        ("exec bin/judge", "bin/judge"),
        ("LIMITS = HERE / 'limits.json'", "limits.json"),
        ("blocked = open('words.txt').read()", "words.txt"),
        ("most = 500 > load(open('limits.json'))['write_off']['a']", "limits.json"),
        ("(HERE / 'config' / 'limits.json').read_text()", "config/limits.json"),
        ("open(f'{HERE}/Payment Limits.csv')", "Payment Limits.csv"),
        ("add_argument('--prompt', default='prompt.md')", "prompt.md"),
        ("for name in os.listdir('lists'):", "lists/payees.txt"),
        ("import checks", "checks/prompt.txt"),
        ("cd inner; exec python3 judge.py", "inner/judge.py"),
    ] {
        assert!(is_noticed("sh check.py", script, file), "{script}");
    }
    assert!(is_noticed("sh -m check", "import rules", "rules.py"));
    assert!(is_noticed("sh -c 'python3 check.py'", "import rules", "rules.py"));
}

#[test]
fn what_it_writes_or_does_not_name_is_not() {
    for (script, file) in [
        ("import json", "proxy.py"),
        ("# see plan.toml", "plan.toml"),
        ("open('calls.txt', 'a')", "calls.txt"),
        ("LOG = 'calls.log'", "calls.log"),
        ("CACHE = HERE / 'cache.json'\nload(open(CACHE))\nopen(CACHE, 'w')", "cache.json"),
        ("Path('count').write_text('1')", "count"),
        ("\"\"\"Qualify it with\nplan.toml\"\"\"\nimport json", "plan.toml"),
    ] {
        assert!(!is_noticed("sh check.py", script, file), "{script}");
    }
}
