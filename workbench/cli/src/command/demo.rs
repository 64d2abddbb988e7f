//! `laas demo`

use std::path::PathBuf;

use clap::Args;
use laas_report::printable;
use laas_workflow::files::shell_word;
use laas_workflow::{Error, demo};

use crate::flags::Global;
use crate::output::{Exit, print};

/// What to say, what to run, and how that must come out.
const STEPS: [(&str, &str, Exit); 13] = [
    (
        "How often does a wrong payment get past fraud-judge?",
        "backtest datasets/fraud-judge/backtest.parquet --ct 3 --report reports/backtest.html",
        Exit::Pass,
    ),
    (
        "With independence and a negative suite, it qualifies for CT3.",
        "qualify datasets/fraud-judge/plan.toml",
        Exit::Pass,
    ),
    (
        "echo-judge fails where the actor fails, and is refused.",
        "qualify datasets/echo-judge/plan.toml",
        Exit::Fail,
    ),
    ("Both attempts are on the signed record.", "registry list", Exit::Pass),
    (
        "The gate allows a payment that fraud-judge passed.",
        "gate emit datasets/actions/payment.json --out-of-process GATE --out reports/payment.json",
        Exit::Pass,
    ),
    ("", "gate check reports/payment.json GATE", Exit::Pass),
    (
        "It blocks one that only the refused verifier passed.",
        "gate emit datasets/actions/payment-refused-verifier.json --out-of-process GATE --out reports/refused-verifier.json",
        Exit::Pass,
    ),
    ("", "gate check reports/refused-verifier.json GATE", Exit::Fail),
    (
        "It blocks an irreversible transfer that calls itself CT1.",
        "gate emit datasets/actions/transfer-understated.json --out-of-process GATE --out reports/transfer.json",
        Exit::Pass,
    ),
    ("", "gate check reports/transfer.json GATE", Exit::Fail),
    (
        "A shorter prompt blocks fewer good payments, but lets more wrong ones through.",
        "compare datasets/fraud-judge/backtest.parquet datasets/fraud-judge/shorter-prompt.parquet --ct 3 --margin 0.002 --report reports/comparison.html",
        Exit::Fail,
    ),
    ("The overview says who may gate what.", "report", Exit::Pass),
    (
        "Anyone with the public key can check every stored byte.",
        "registry verify --trust trust.pub",
        Exit::Pass,
    ),
];
const GATE: &str = "--registry registry --trust trust.pub";

#[derive(Args)]
#[command(after_help = "Example: laas demo my-first-look")]
pub struct Demo {
    /// A new or empty folder [default: laas-demo]
    dir: Option<PathBuf>,
}

type RunStep = fn(&[&str], Option<PathBuf>) -> Result<Exit, Error>;

pub fn went_wrong(what: impl std::fmt::Display) -> Error {
    Error::request(
        format!("the demo went wrong: {what}"),
        "this is a bug in laas; please report it",
    )
}

impl Demo {
    pub fn run(self, global: &Global, laas: RunStep) -> Result<Exit, Error> {
        global.workspace_to_write()?;
        if global.json {
            return Err(Error::request(
                "the demo is a walk-through and has no JSON form",
                "add `--json` to any command that it shows",
            ));
        }
        let root = demo::choose_folder(self.dir)?;
        let in_folder =
            |cause| Error::Io { action: "use", file: root.display().to_string(), cause };
        let key_dir =
            global.key_dir.as_ref().map(std::path::absolute).transpose().map_err(in_folder)?;
        let folder = root.to_string_lossy();
        let step = |words: &[&str], expected: Exit| {
            let typed: Vec<_> = words.iter().map(|word| shell_word(word)).collect();
            print(&format!("$ laas {}\n", printable(&typed.join(" "))))?;
            match laas(words, key_dir.clone())? {
                exit if exit == expected => Ok(()),
                exit => Err(went_wrong(format!("that command exited {}", exit as u8))),
            }
        };

        print(
            "# Everything in this demo is synthetic: no real agent, verifier or payment is behind it.\n",
        )?;
        step(&["init", &folder], Exit::Pass)?;
        demo::write_samples(&root)?;
        print(&format!(
            "# The samples are now in its datasets folder.\n$ cd {}\n",
            printable(&shell_word(&folder))
        ))?;
        std::env::set_current_dir(&root).map_err(in_folder)?;
        for (comment, command, expected) in STEPS {
            if !comment.is_empty() {
                print(&format!("\n# {comment}\n"))?;
            }
            step(&command.replace("GATE", GATE).split(' ').collect::<Vec<_>>(), expected)?;
        }
        print("\n# The reports are in its reports folder. Open them in a browser.")?;
        print("\n# Next, on your own results: laas backtest YOUR.parquet --ct 3\n")?;
        Ok(Exit::Pass)
    }
}
