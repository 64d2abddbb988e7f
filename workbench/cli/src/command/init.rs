//! `laas init`

use std::fs::File;
use std::io::{ErrorKind, Write};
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
        let key = workspace.init(&self.name)?.key;
        for (name, text) in STARTERS {
            let path = workspace.root.join(name);
            match File::create_new(&path).and_then(|mut file| file.write_all(text.as_bytes())) {
                Err(cause) if cause.kind() != ErrorKind::AlreadyExists => {
                    return Err(Error::Io {
                        action: "write",
                        file: path.display().to_string(),
                        cause,
                    });
                }
                _ => {}
            }
        }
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
