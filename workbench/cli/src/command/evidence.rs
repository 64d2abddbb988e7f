//! `laas evidence`

use std::path::PathBuf;

use clap::Subcommand;
use laas_registry::Export;
use laas_report::{Report, printable};
use laas_workflow::lifecycle::{self, Reference};
use laas_workflow::{Error, files, recomputing, verification};
use serde_json::{Value, json};

use super::registry::{show_verified, verified};
use crate::flags::Global;
use crate::output::{Exit, pretty_json};

#[derive(Subcommand)]
pub enum Evidence {
    /// Print one piece of evidence, with who recorded it and when
    #[command(after_help = "Example: laas evidence show 3fa9c1")]
    Show {
        /// Its id, or the first six or more digits of its digest
        id: String,
        /// Read an export in place of the workspace; needs --trust
        #[arg(long, value_name = "FILE", requires = "trust")]
        export: Option<PathBuf>,
    },
    /// Check signatures and digests, and optionally that the numbers follow from the data
    #[command(after_help = "Example: laas evidence verify --recompute --trust trust.pub")]
    Verify {
        /// The evidence, where a dossier stands for all that it cites [default: everything]
        ids: Vec<String>,
        /// Make the results again from their data and recorded settings
        #[arg(long)]
        recompute: bool,
        /// Where the data is (repeatable) [default: where its plan says]
        #[arg(long, value_name = "PATH", requires = "recompute", num_args = 1..)]
        data: Vec<PathBuf>,
        /// Read an export in place of the workspace; needs --trust
        #[arg(long, value_name = "FILE", requires = "trust")]
        export: Option<PathBuf>,
    },
    /// Write one verifier's whole record to a file that verifies without the workspace
    #[command(after_help = "Example: laas evidence export fraud-judge --out fraud-judge.json")]
    Export {
        /// The verifier's id
        verifier: Reference,
        /// The file to write
        #[arg(long, value_name = "FILE")]
        out: PathBuf,
    },
}

impl Evidence {
    pub fn run(self, global: &Global) -> Result<Exit, Error> {
        let workspace = global.workspace();
        let open = |export: Option<PathBuf>| global.snapshot(export.as_ref());
        match self {
            Self::Show { id, export } => {
                let snapshot = open(export)?;
                let id = verification::resolve(&snapshot, &id)?;
                let entry = verification::first_recorded(&snapshot, id);
                let recorded = entry.map(|e| json!({"sequence": e.sequence, "recorded_at": e.recorded_at, "signer": e.signer}));
                let mut shown = json!({"evidence_id": id, "recorded": recorded});
                if let (Value::Object(shown), Value::Object(content)) =
                    (&mut shown, verification::content(&snapshot, id)?)
                {
                    shown.extend(content);
                }
                let text = pretty_json(&shown)?;
                global.show(&shown, |_| {
                    text.lines().map(|line| printable(line) + "\n").collect::<String>()
                })?;
            }
            Self::Verify { ids, recompute, data, export } => {
                let Some(snapshot) = verified(global, open(export))? else { return Ok(Exit::Fail) };
                let named = ids
                    .iter()
                    .map(|id| verification::resolve(&snapshot, id))
                    .collect::<Result<Vec<_>, _>>()?;
                let ids = if named.is_empty() { snapshot.evidence().collect() } else { named };
                if recompute {
                    let outcome = recomputing::recompute(&snapshot, &ids, &data, &workspace.root)?;
                    global.show(&outcome, Report::recomputed)?;
                    return Ok(outcome.verdict.into());
                }
                ids.iter().try_for_each(|id| verification::content(&snapshot, *id).map(drop))?;
                show_verified(global, &snapshot)?;
            }
            Self::Export { verifier, out } => {
                let snapshot = workspace.snapshot()?;
                lifecycle::show(&snapshot, &verifier, global.time())?;
                let export = pretty_json(&Export::new(&snapshot, verifier.id())?)?;
                files::write_output(
                    &out,
                    export.as_bytes(),
                    &[workspace.registry(), workspace.own_trust_file()],
                )?;
                let file = out.display().to_string();
                let check = format!(
                    "laas evidence verify --export {} --trust trust.pub",
                    files::shell_word(&file)
                );
                global.show(&json!({"file": file}), |_| {
                    format!(
                        "An auditor who has your public key checks it with\n  {}\n",
                        printable(&check)
                    )
                })?;
            }
        }
        Ok(Exit::Pass)
    }
}
