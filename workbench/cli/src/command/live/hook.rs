//! `laas gate hook`

use std::io::Write;
use std::path::Path;
use std::sync::mpsc::channel;
use std::time::Duration;

use clap::Args;
use laas_gate::live::Period;
use laas_report::printable;
use laas_workflow::{Error, files};

use super::guard::GuardFlags;
use crate::flags::Global;
use crate::output::Exit;

/// An agent takes a hook that outlasts its timeout for no objection, so this one gives up first.
const DECIDE_WITHIN: Duration = Duration::from_secs(45);

/// An event holds all that a tool gave back.
const MAX_EVENT_BYTES: u64 = 1 << 30;

#[derive(Args)]
#[command(after_help = "Example: laas gate hook --actor coder --server http://127.0.0.1:8750")]
pub struct Hook {
    #[command(flatten)]
    guard: GuardFlags,
}

impl Hook {
    /// Agents go ahead on any exit code but 2, so every fault ends in that one.
    pub fn run(self, global: &Global) -> Exit {
        let limit = DECIDE_WITHIN + self.guard.wait.map(Period::length).unwrap_or_default();
        let (shadow, global, (sender, outcome)) = (self.guard.shadow, global.clone(), channel());
        let decide = move || {
            let start = || {
                let event = files::read_text_within(Path::new("-"), MAX_EVENT_BYTES)?;
                Ok::<_, Error>((global.workspace().keys.beside("hook")?, event))
            };
            let started = start().map_err(|cause| format!("The hook cannot work: {cause}"));
            let handled = started.and_then(|(memory, event)| {
                laas_proxy::hook::handle(|| self.guard.open(&global), shadow, &memory, &event)
            });
            drop(sender.send(handled));
        };
        drop(std::thread::Builder::new().spawn(decide));
        let late = |_| Err("The call was not made: the gate gave no decision in time".to_owned());
        let Err(why) = outcome.recv_timeout(limit).unwrap_or_else(late) else { return Exit::Pass };
        let start =
            if shadow { "SHADOW: the call goes ahead. Enforcement would say: " } else { "" };
        let lines = Vec::from_iter(why.lines().map(printable)).join("\n");
        drop(writeln!(std::io::stderr(), "{start}{lines}"));
        if shadow { Exit::Pass } else { Exit::Indeterminate }
    }
}
