//! `laas init`

use std::path::PathBuf;

use clap::Args;
use laas_evidence::Name;
use laas_report::printable;
use laas_workflow::{Error, Workspace};
use serde_json::json;

use crate::flags::Global;
use crate::output::Exit;

/// Commented files to edit. One that is already there is kept.
const STARTERS: [(&str, &str); 2] = [
    ("plan.toml", include_str!("../../starters/plan.toml")),
    ("gate.toml", include_str!("../../starters/gate.toml")),
];

#[derive(Args)]
#[command(after_help = "Example: laas init assurance --name 'Model Risk'")]
pub struct Init {
    /// The folder [default: --workspace]
    dir: Option<PathBuf>,
    /// Who holds the new key, as the log will name them
    #[arg(long, default_value = "first validator")]
    name: Name,
}

impl Init {
    pub fn run(self, global: &Global) -> Result<Exit, Error> {
        let workspace = Workspace {
            root: self.dir.unwrap_or_else(|| global.workspace.clone()),
            ..global.workspace_to_write()?
        };
        let key = workspace.init(&self.name, &STARTERS)?.key;
        let paths =
            [workspace.root.clone(), workspace.own_trust_file(), workspace.keys.path_of(key)?];
        let [root, trust, private] = paths.map(|path| path.display().to_string());
        let made = json!({"workspace": root, "public_key": key, "trust_file": trust, "private_key_file": private});
        global.show(&made, |_| {
            let [root, trust, private] = [&root, &trust, &private].map(|path| printable(path));
            format!("Made a workspace in `{root}`. Edit its plan.toml and gate.toml.\nGates and auditors need the public key: {trust}\nKeep and back up the private key:\n  {private}\n")
        })?;
        Ok(Exit::Pass)
    }
}
