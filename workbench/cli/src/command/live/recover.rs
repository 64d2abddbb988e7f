//! `laas gate`: backups, and recovering from a copy or a wrong clock.

use std::path::PathBuf;

use clap::Subcommand;
use laas_engine::text::count;
use laas_report::{Report, printable};
use laas_server::GateState;
use laas_workflow::Error;
use serde_json::json;

use super::LocationFlags;
use crate::command::registry::reason;
use crate::flags::Global;

#[derive(Subcommand)]
pub enum Recover {
    /// Write a whole copy of the gate's state to a new file, even while it runs
    #[command(after_help = "Example: laas gate backup gate-monday.sqlite")]
    Backup {
        /// A new file; it holds the gate's secret, so keep it private
        file: PathBuf,
        #[command(flatten)]
        location: LocationFlags,
    },
    /// Take on a backup or a copied state; if it lacks entries, every grant and token is void
    #[command(
        after_help = "Example: laas gate restore gate-monday.sqlite --state /var/lib/laas --reason 'disk failed'"
    )]
    Restore {
        /// A backup, for a folder that has no state [default: the state that is in the folder]
        file: Option<PathBuf>,
        /// Why; it is kept in the trace
        #[arg(long, value_name = "TEXT", value_parser = reason)]
        reason: String,
        #[command(flatten)]
        location: LocationFlags,
    },
    /// Set the gate's time to this machine's clock; if that is earlier, every grant is void
    #[command(after_help = "Example: laas gate clock --reason 'the time server was wrong'")]
    Clock {
        /// Why; it is kept in the trace
        #[arg(long, value_name = "TEXT", value_parser = reason)]
        reason: String,
        #[command(flatten)]
        location: LocationFlags,
    },
}

impl Recover {
    pub fn run(self, global: &Global) -> Result<(), Error> {
        match self {
            Self::Backup { file, location } => {
                let entries = GateState::back_up(&location.location(global)?.state()?, &file)?;
                let file = file.display().to_string();
                global.show(&json!({"file": file, "entries": entries}), |_| {
                    format!("Wrote {}, up to entry {}.\n", printable(&file), count(entries))
                })
            }
            Self::Restore { file, reason, location } => {
                let options = location.location(global)?.options(false)?;
                global
                    .show(&GateState::restore(options, file.as_deref(), reason)?, Report::restored)
            }
            Self::Clock { reason, location } => {
                let set = location.location(global)?.open(false)?.set_clock(reason)?;
                global.show(&set, Report::clock_set)
            }
        }
    }
}
