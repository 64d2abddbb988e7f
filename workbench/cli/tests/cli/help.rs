//! Help, completions and man pages.

use clap::Command;

use crate::harness::{Sandbox, repository};

/// Each command that does something, with the words that name it.
fn leaves(command: &Command, above: &str) -> Vec<(String, Command)> {
    let name = format!("{above}{}", command.get_name());
    match command.has_subcommands() {
        true => command.get_subcommands().flat_map(|c| leaves(c, &format!("{name} "))).collect(),
        false => vec![(name, command.clone())],
    }
}

#[test]
fn every_command_has_an_example_that_parses() {
    laas_workbench::definition().debug_assert();
    let trusted = std::fs::read_to_string(repository("trust.pub")).unwrap();
    let key = trusted.split(' ').next().unwrap();
    for (name, command) in leaves(&laas_workbench::definition(), "") {
        let help = command.get_after_help().map(ToString::to_string).unwrap_or_default();
        let examples = help.split_once("Example").unwrap_or_default().1.replace("\\\n", " ");
        let examples: Vec<_> =
            examples.lines().filter_map(|l| Some(&l[l.find(&name)?..])).collect();
        assert!(!examples.is_empty(), "`{name}` has no example");
        for example in examples {
            let words = shlex::split(&example.replace("$KEY", key)).unwrap();
            let words = words.iter().take_while(|word| ![">", "|"].contains(&word.as_str()));
            if let Err(cause) = laas_workbench::definition().try_get_matches_from(words) {
                panic!("{example}\n{cause}");
            }
        }
    }
}

#[test]
fn completions_and_man_pages_cover_every_command() {
    let sandbox = Sandbox::new();
    for shell in ["bash", "zsh", "fish", "powershell"] {
        sandbox.run(&format!("completions {shell}")).exits(0).says("max-cluster-size");
    }
    sandbox.run("man pages/man1").exits(0);
    for (name, _) in leaves(&laas_workbench::definition(), "") {
        let page = sandbox.read(&format!("pages/man1/{}.1", name.replace(' ', "-")));
        assert!(page.contains("Example"), "{page}");
    }
    sandbox.run("man pages/man1/laas.1").exits(3).says("cannot write to");
}

#[test]
fn the_help_lists_every_command_once_under_a_task() {
    let help = Sandbox::new()
        .run("--help")
        .exits(0)
        .says("Measure a verifier: backtest Bound")
        .says("--json")
        .out;
    for command in laas_workbench::definition().get_subcommands() {
        let listed =
            help.lines().filter(|line| line.starts_with(&format!("  {} ", command.get_name())));
        assert_eq!(listed.count(), 1, "{}", command.get_name());
    }
}

#[test]
fn a_new_workspace_has_a_plan_and_rules_that_work() {
    let sandbox = Sandbox::new();
    sandbox.run("init").exits(0).says("plan.toml");
    sandbox.run("qualify plan.toml").exits(3).says("datasets/backtest.parquet");
    sandbox.put("datasets/backtest", &crate::harness::backtest_set(1000, 0));
    assert_eq!(sandbox.qualify(0)["ct_ceiling"], 2);
    sandbox.run("gate pin gate.toml").exits(0);

    let other = Sandbox::new();
    other.write("plan.toml", "mine").run("init").exits(0);
    assert_eq!(other.read("plan.toml"), "mine");
}

#[test]
fn an_address_in_the_wrong_place_shows_no_password() {
    for address in
        ["POSTGRES://gate:s3cret@db/laas", "gate:s3cret@db/laas", "Host=db;Password=s3cret"]
    {
        for words in ["gate queue ", "gate backup ", "registry verify --registry="] {
            let run = Sandbox::new().run(&format!("{words}{address}")).exits(3);
            assert!(!run.err.contains("s3cret"), "{}", run.err);
        }
    }
}
