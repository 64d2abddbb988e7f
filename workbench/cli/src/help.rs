//! The first page of `--help`, with the commands grouped by task.

/// The commands in the order of the work.
const TASKS: [(&str, &[&str]); 6] = [
    ("Start", &["demo", "init"]),
    ("Get an eval set", &["plan", "import", "run", "suite", "sql"]),
    (
        "Measure a verifier",
        &["backtest", "audit", "independence", "tune", "search", "compare", "monitor"],
    ),
    (
        "Qualify it, and check the record",
        &["qualify", "status", "report", "review", "registry", "evidence", "key"],
    ),
    ("Gate actions", &["mcp", "gate", "case", "trace", "attest"]),
    ("Set up your shell", &["completions", "man"]),
];

/// Clap lists all commands under one heading, so the groups are written out here.
pub fn with_help_by_task(all: clap::Command) -> clap::Command {
    let group = |(task, names): (&str, &[&str])| {
        let listed = names.iter().filter_map(|name| all.find_subcommand(name));
        let lines = listed.map(|command| {
            format!(
                "  {:<14}{}\n",
                command.get_name(),
                command.get_about().map(ToString::to_string).unwrap_or_default()
            )
        });
        format!("{task}:\n{}\n", lines.collect::<String>())
    };
    let groups = TASKS.map(group).concat();
    all.help_template(format!("{{about-with-newline}}\n{{usage-heading}} {{usage}}\n\n{groups}Every command:\n{{options}}{{after-help}}"))
}
