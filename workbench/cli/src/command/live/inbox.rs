//! `laas gate inbox`

use clap::Args;
use laas_evidence::Role;
use laas_gate::live::Period;
use laas_workflow::Error;

use super::{SigningFlags, announce};
use crate::flags::Global;

#[derive(Args)]
#[command(after_help = "Example: laas gate inbox --server https://gate.example.com")]
pub struct Inbox {
    /// The port on 127.0.0.1 [default: any that is free]
    #[arg(long, value_name = "N", default_value_t = 0, hide_default_value = true)]
    port: u16,
    /// How long the actor has to use an approval
    #[arg(long, value_name = "PERIOD", default_value = "1h")]
    valid_for: Period,
    #[command(flatten)]
    signing: SigningFlags,
}

impl Inbox {
    pub fn run(self, global: &Global) -> Result<(), Error> {
        let gate = self.signing.gate.open(global)?;
        let key = self.signing.key(global, &gate, &[Role::Approver])?;
        laas_inbox::Inbox { gate, key, valid_for: self.valid_for }.serve(self.port, |url| {
            announce(global, url, &format!("Open this address, and keep it to yourself:\n{url}"))
        })
    }
}
