//! `laas review`

use std::path::PathBuf;

use clap::{Args, Subcommand};
use jiff::Timestamp;
use jiff::civil::Date;
use laas_evidence::Name;
use laas_registry::{Act, Severity, SignedNote};
use laas_report::{Report, printable};
use laas_results::Results;
use laas_workflow::review::{self, Request};
use laas_workflow::{Error, files, status};
use serde_json::json;

use super::live::named;
use super::registry::{reason, recorded};
use crate::flags::Global;
use crate::output::{Exit, Summary};

#[derive(Subcommand)]
pub enum Review {
    /// Set how many reviewers must sign a qualification before it gates anything
    #[command(after_help = "It applies at once, to earlier qualifications too.\n\n\
                            Example: laas review require --signatures 1 --reason 'Model risk policy'")]
    Require {
        /// How many different people; 0 asks for none
        #[arg(long, value_name = "N")]
        signatures: u8,
        /// Why; it is signed into the log
        #[arg(long, value_name = "TEXT", value_parser = reason)]
        reason: String,
    },
    /// Open a finding, with a reviewer's key
    #[command(after_help = "Example: laas review raise fraud-judge --severity major \
                            --text 'No invoice in French was tried'")]
    Raise {
        /// An id for all of its versions; id@1.2.0, or a dossier's id, for one and any new ones
        verifier: String,
        /// blocking suspends the verifier now; major and minor do once they are overdue
        #[arg(long, value_name = "blocking|major|minor", value_parser = named::<Severity>)]
        severity: Severity,
        /// What is wrong
        #[arg(long, value_parser = reason)]
        text: String,
        /// Who must put it right [default: who put the verifier forward]
        #[arg(long, value_name = "NAME")]
        owner: Option<Name>,
        /// The last day to close it, in UTC [default: in 30 days, or 90 if it is minor]
        #[arg(long, value_name = "YYYY-MM-DD", value_parser = end_of_day)]
        due: Option<Timestamp>,
        #[command(flatten)]
        signing: Signing,
    },
    /// Answer a finding, with a validator's key
    #[command(after_help = "Example: laas review respond fraud-judge 1 --text 'Added 200 of them'")]
    Respond(OnFinding),
    /// Close a finding, with a reviewer's key
    #[command(after_help = "Example: laas review close fraud-judge 1 --text 'Checked the cases'")]
    Close(OnFinding),
    /// Approve a dossier, with the key of a reviewer who is not its author
    #[command(
        after_help = "Example: laas review sign fraud-judge --condition 'Euro payments only'"
    )]
    Sign {
        /// A dossier's id, or a verifier for its latest attempt
        verifier: String,
        /// A condition of your approval, which reports show (repeatable)
        #[arg(long = "condition", value_name = "TEXT", value_parser = reason)]
        conditions: Vec<String>,
        #[command(flatten)]
        signing: Signing,
    },
    /// Record a signed note that a reviewer handed back
    #[command(after_help = "Example: laas review add signed.json")]
    Add {
        /// What `--out` wrote
        file: PathBuf,
    },
    /// Show findings and sign-offs
    #[command(after_help = "Exits 1 when anything shown is suspended, and 2 when anything is \
                            unreviewed, changed, lacks a signature or has an open finding.\n\n\
                            Example: laas review show fraud-judge")]
    Show {
        /// A verifier or a dossier's id [default: the whole registry]
        verifier: Option<String>,
        /// Read an export in place of the workspace; needs --trust
        #[arg(long, value_name = "FILE", requires_all = ["trust", "verifier"])]
        export: Option<PathBuf>,
    },
}

#[derive(Args)]
pub struct OnFinding {
    /// The verifier that it was raised against
    verifier: String,
    /// The finding's number
    number: u64,
    /// What you say
    #[arg(long, value_parser = reason)]
    text: String,
    #[command(flatten)]
    signing: Signing,
}

#[derive(Args)]
pub struct Signing {
    /// Whose key signs, if you hold several
    #[arg(long = "as", value_name = "NAME")]
    holder: Option<String>,
    /// Read an export in place of the workspace; needs --trust and --out
    #[arg(long, value_name = "FILE", requires_all = ["trust", "out"])]
    export: Option<PathBuf>,
    /// Write the signed note to a new file, for `laas review add`, and record nothing
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
}

fn end_of_day(text: &str) -> Result<Timestamp, jiff::Error> {
    format!("{}T00:00:00Z", text.parse::<Date>()?.tomorrow()?).parse()
}

impl Signing {
    fn take(self, global: &Global, named: &str, request: Request) -> Result<(), Error> {
        let (workspace, snapshot) =
            (global.workspace_to_write()?, global.snapshot(self.export.as_ref())?);
        let draft = review::draft(&workspace, &snapshot, named, request, self.holder.as_deref())?;
        let Some(out) = self.out else {
            return show_recorded(global, draft.record(&workspace)?, &draft.signed);
        };
        draft.write(&out, &[workspace.registry()])?;
        let file = out.display().to_string();
        global.show(&json!({"file": file, "note": draft.signed.note}), |_| {
            let add = printable(&files::shell_word(&file));
            format!(
                "It counts for nothing until a validator records it with\n  laas review add {add}\n"
            )
        })
    }
}

/// Says what was recorded, and where that leaves the verifier.
fn show_recorded(global: &Global, sequence: u64, signed: &SignedNote) -> Result<(), Error> {
    let (snapshot, note, now) = (global.workspace().snapshot()?, &signed.note, Timestamp::now());
    let (finding, about) = match &note.act {
        Act::Raise(_) => (Some(note.id()), note.verifier.to_string()),
        Act::Respond { finding, .. } | Act::Close { finding, .. } => {
            (Some(*finding), note.verifier.to_string())
        }
        Act::Sign { dossier, .. } => (None, dossier.to_string()),
    };
    let found = snapshot.ledger().findings().into_iter().find(|it| Some(it.id) == finding);
    // The note is recorded, so a fault in the workspace must not look as if it were not.
    let statuses = status::status(&global.workspace(), now, 0, None).ok();
    let (number, results) =
        (found.map(|it| it.number), review::show(&snapshot, statuses.as_ref(), Some(&about), now)?);
    global.show(&json!({"sequence": sequence, "finding": number, "results": results}), |_| {
        let on = number.map(|number| format!(", on finding {number}")).unwrap_or_default();
        let standing = Report::review_standings(&results, now).into_text();
        format!("Recorded as event {sequence}{on}.\n\n{standing}")
    })
}

impl Review {
    pub fn run(self, global: &Global) -> Result<Exit, Error> {
        match self {
            Self::Require { signatures, reason } => {
                let workspace = global.workspace_to_write()?;
                recorded(global, review::require(&workspace, signatures, reason)?)?;
            }
            Self::Raise { verifier, severity, text, owner, due, signing } => {
                signing.take(global, &verifier, Request::Raise { severity, text, owner, due })?;
            }
            Self::Respond(OnFinding { verifier, number, text, signing }) => {
                signing.take(global, &verifier, Request::Respond { number, text })?;
            }
            Self::Close(OnFinding { verifier, number, text, signing }) => {
                signing.take(global, &verifier, Request::Close { number, text })?;
            }
            Self::Sign { verifier, conditions, signing } => {
                signing.take(global, &verifier, Request::Sign { conditions })?;
            }
            Self::Add { file } => {
                let (sequence, signed) = review::add(&global.workspace_to_write()?, &file)?;
                show_recorded(global, sequence, &signed)?;
            }
            Self::Show { verifier, export } => {
                let (snapshot, at) = (global.snapshot(export.as_ref())?, global.time());
                let statuses =
                    export.is_none().then(|| status::status(&global.workspace(), at, 0, None));
                let results = review::show(
                    &snapshot,
                    statuses.transpose()?.as_ref(),
                    verifier.as_deref(),
                    at,
                )?;
                let results = Results::new(results, |one| one.verdict(at));
                global.show(&results, |_| Report::reviews(&results, at))?;
                return Ok(results.verdict.into());
            }
        }
        Ok(Exit::Pass)
    }
}
