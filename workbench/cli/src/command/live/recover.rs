//! `laas gate`: backups, moves, and recovering from a copy or a wrong clock.

use std::path::PathBuf;

use clap::Subcommand;
use laas_engine::text::count;
use laas_report::{Report, printable};
use laas_server::{GateState, StateAddress};
use laas_workflow::Error;
use serde_json::json;

use super::LocationFlags;
use crate::command::registry::reason;
use crate::flags::Global;

fn file(text: &str) -> Result<PathBuf, &'static str> {
    match StateAddress::parse(text.as_ref()) {
        Ok(StateAddress::Folder(path)) => Ok(path),
        _ => Err("this is a file; a database is named with `--state`"),
    }
}

#[derive(Subcommand)]
pub enum Recover {
    /// Write a whole copy of the gate's state to a new file, even while it runs
    #[command(after_help = "Example: laas gate backup gate-monday.sqlite")]
    Backup {
        /// A new file; it holds the gate's secret, so keep it private
        #[arg(value_parser = file)]
        file: PathBuf,
        #[command(flatten)]
        location: LocationFlags,
    },
    /// Move the state from its folder to a database that has none, and shut what is left behind
    #[command(
        after_help = "Example: laas gate move postgres://owner@db.example/gate --serving-role gate"
    )]
    Move {
        /// The database, as a role that may create a schema in it
        #[arg(value_name = "URL")]
        to: PathBuf,
        /// Let this role of the database serve, and do no more
        #[arg(long, value_name = "ROLE")]
        serving_role: Option<String>,
        #[command(flatten)]
        location: LocationFlags,
    },
    /// Take on a backup or a copied state; if it lacks entries, every grant and token is void
    #[command(
        after_help = "Example: laas gate restore gate-monday.sqlite --state /var/lib/laas --reason 'disk failed'"
    )]
    Restore {
        /// A backup, for a folder or database that has no state [default: the state that is there]
        #[arg(value_parser = file)]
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
            Self::Move { to, serving_role, location } => {
                let to = StateAddress::parse(&to)?;
                let entries = location
                    .location(global)?
                    .open(false)?
                    .move_to(&to, serving_role.as_deref())?;
                let state = to.to_string();
                global.show(&json!({"state": state, "entries": entries}), |_| {
                    format!(
                        "Moved the state to {}, up to entry {}.\n",
                        printable(&state),
                        count(entries)
                    )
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
