//! `laas key`

use clap::Subcommand;
use laas_evidence::{Independence, Name, PublicKey, Role, TrustedKey};
use laas_report::{Report, printable};
use laas_workflow::{Error, lifecycle};
use serde_json::json;

use super::registry::{reason, recorded};
use crate::flags::Global;
use crate::output::Exit;

#[derive(Subcommand)]
pub enum Key {
    /// The registry's keys
    #[command(after_help = "Example: laas key list")]
    List,
    /// Make a private key and print its public half, for a validator to add
    #[command(after_help = "Example: laas key new")]
    New,
    /// Sign for a key through a program, so that an HSM, a KMS or an agent can hold its secret
    #[command(after_help = "Example: laas key link $KEY --program '/usr/local/bin/sign-with-hsm'")]
    Link {
        /// The public key
        key: PublicKey,
        /// It reads a message on standard input, and prints its Ed25519 signature, raw or in base64
        #[arg(long, value_name = "COMMAND")]
        program: String,
    },
    /// Let a key sign
    #[command(after_help = "Example: laas key add $KEY --role validator --name 'Internal Audit'")]
    Add {
        /// The public key [default: a new one, whose private half stays with you]
        key: Option<PublicKey>,
        /// Any of validator, reviewer, approver, gate, auditor, verifier, observer and source
        #[arg(long, value_name = "ROLE,...", value_delimiter = ',', required = true)]
        role: Vec<Role>,
        /// Who holds it
        #[arg(long)]
        name: Name,
        /// The review roles that its holder is in
        #[arg(long, value_name = "GROUP,...", value_delimiter = ',')]
        group: Vec<Name>,
        /// The highest class that its evidence may declare, I0 to I4 [default: I0]
        #[arg(long, value_name = "CLASS", value_parser = super::live::named::<Independence>)]
        independence: Option<Independence>,
    },
    /// Replace your validator key; what it signed stands
    #[command(after_help = "Example: laas key rotate --reason 'Yearly rotation'")]
    Rotate {
        /// Why; it is signed into the log
        #[arg(long, value_name = "TEXT", value_parser = reason)]
        reason: String,
    },
    /// Stop another key from signing
    #[command(after_help = "Example: laas key revoke $KEY --reason 'Left the team'")]
    Revoke {
        /// The public key
        key: PublicKey,
        /// Also void the qualifications, withdrawals, sign-offs and bundle that it signed
        #[arg(long)]
        compromised: bool,
        /// Why; it is signed into the log
        #[arg(long, value_name = "TEXT", value_parser = reason)]
        reason: String,
    },
}

impl Key {
    pub fn run(self, global: &Global) -> Result<Exit, Error> {
        let writable = || global.workspace_to_write();
        match self {
            Self::List => {
                let snapshot = global.workspace().snapshot()?;
                let keys: Vec<_> = snapshot.ledger().keys().collect();
                global.show(&json!({"results": keys}), |_| Report::keys(&keys))?;
            }
            Self::New => {
                let key = lifecycle::new_key(&writable()?)?;
                global.show(&json!({"public_key": key}), |_| format!("{key}\n"))?;
            }
            Self::Link { key, program } => {
                writable()?.keys.link(key, &program)?;
                global.show(&json!({"public_key": key}), |_| format!("{key}\n"))?;
            }
            Self::Add { key, role, name, group, independence } => {
                let workspace = writable()?;
                let key = key.map_or_else(|| lifecycle::new_key(&workspace), Ok)?;
                let plain = TrustedKey::new(key, role.into_iter().collect(), name.to_string());
                let added =
                    TrustedKey { groups: group.into_iter().collect(), independence, ..plain };
                recorded(global, lifecycle::add_key(&workspace, added)?)?;
            }
            Self::Rotate { reason } => {
                let successor = lifecycle::rotate_key(&writable()?, reason)?;
                let line = printable(&successor.to_string());
                global.show(&successor, |_| {
                    format!(
                        "Give gates and auditors this line in place of the old key's:\n{line}\n"
                    )
                })?;
            }
            Self::Revoke { key, compromised, reason } => {
                recorded(global, lifecycle::revoke_key(&writable()?, key, compromised, reason)?)?;
            }
        }
        Ok(Exit::Pass)
    }
}
