//! Flags that several commands share.

use std::path::PathBuf;

use clap::Args;
use jiff::Timestamp;
use laas_engine::Verdict;
use laas_engine::backtest::{Settings, Weights};
use laas_evalset::normalize_name;
use laas_registry::Snapshot;
use laas_report::Report;
use laas_stats::{Alpha, Rate};
use laas_workflow::analysis::Input;
use laas_workflow::keys::KeyStore;
use laas_workflow::{Error, Workspace, keys, verification};
use serde::Serialize;
use serde_json::json;

use crate::mapping_flags::{self, MappingFlags};
use crate::output::{Exit, Summary, pretty_json, print};

#[derive(Args, Clone)]
#[command(next_help_heading = "Every command")]
pub struct Global {
    /// Print JSON in place of the summary
    #[arg(long, global = true)]
    pub json: bool,
    /// The workspace's folder
    #[arg(long, global = true, value_name = "DIR", default_value = ".")]
    pub workspace: PathBuf,
    /// A policy bundle to use in place of the workspace's or the built-in one
    #[arg(long, short = 'b', global = true, value_name = "FILE", alias = "data-json")]
    bundle: Option<PathBuf>,
    /// Trusted public keys [default: the workspace's trust.pub, but never at the gate]
    #[arg(long, global = true, value_name = "FILE")]
    pub trust: Option<PathBuf>,
    /// Evaluate expiry at this RFC 3339 time, in commands that only read
    #[arg(long, global = true, value_name = "TIME")]
    pub at: Option<Timestamp>,
    /// The folder of your private keys [default: laas/keys in your configuration folder]
    #[arg(long, global = true, value_name = "DIR", env = "LAAS_KEY_DIR")]
    pub key_dir: Option<PathBuf>,
}

impl Global {
    pub fn workspace(&self) -> Workspace {
        Workspace {
            root: self.workspace.clone(),
            bundle_file: self.bundle.clone(),
            trust_file: self.trust.clone(),
            keys: KeyStore::at(self.key_dir.clone()),
        }
    }

    /// The registry in an export, or else the workspace's.
    pub fn snapshot(&self, export: Option<&PathBuf>) -> Result<Snapshot, Error> {
        let Some((export, trust)) = export.zip(self.trust.as_ref()) else {
            return self.workspace().snapshot();
        };
        let snapshot = verification::read_export(export, &keys::read_trust(trust)?)?;
        if self.bundle.is_some() && !snapshot.pins(&self.workspace().bundle()?) {
            let fault = "an export is judged by the bundle that it pins, and `--bundle` is another";
            return Err(Error::request(
                fault,
                "leave it out, or run `laas backtest` with it on the data",
            ));
        }
        Ok(snapshot)
    }

    /// The workspace, for a command that signs something, and so cannot choose its own time.
    pub fn workspace_to_write(&self) -> Result<Workspace, Error> {
        match self.at {
            Some(_) => Err(Error::request(
                "`--at` applies only to commands that read",
                "records carry the real time",
            )),
            None => Ok(self.workspace()),
        }
    }

    pub fn time(&self) -> Timestamp {
        self.at.unwrap_or_else(Timestamp::now)
    }

    /// Prints a value as JSON or as its summary.
    pub fn show<T: Serialize + ?Sized, S: Summary>(
        &self,
        value: &T,
        summary: impl FnOnce(&T) -> S,
    ) -> Result<(), Error> {
        print(&if self.json { pretty_json(&value)? } else { summary(value).into_text() })
    }

    /// Prints a refusal, or why a file is unsound. That is a command's answer, not a failure to run it.
    pub fn failed(&self, reason: &dyn ToString) -> Result<Exit, Error> {
        let reason = reason.to_string();
        let said = |_: &_| Report::statement(Verdict::Fail, &reason, None);
        self.show(&json!({"verdict": "fail", "reason": reason}), said).map(|()| Exit::Fail)
    }
}

#[derive(Args)]
#[command(next_help_heading = "Choosing rows")]
pub struct RowFlags {
    /// Only this verifier's rows
    #[arg(long, value_name = "ID")]
    verifier: Option<String>,
    /// Only this actor's rows [default: all, pooled except by `monitor` and `audit`]
    #[arg(long, value_name = "ID")]
    actor: Option<String>,
    /// Treat these verifiers as one check, which passes only what all of them pass
    #[arg(long, value_name = "A,B", value_delimiter = ',', conflicts_with = "verifier")]
    pub all_of: Vec<String>,
    /// Only rows with this value in this column (repeatable)
    #[arg(long = "where", value_name = "COLUMN=VALUE", value_parser = assignment)]
    filters: Vec<(String, String)>,
    #[command(flatten)]
    mapping: MappingFlags,
}

impl RowFlags {
    pub fn input(&self, paths: Vec<PathBuf>) -> Result<Input, Error> {
        let (verifier, actor) = (self.verifier.as_deref(), self.actor.as_deref());
        let selection = laas_workflow::selection(verifier, actor, &self.all_of, &self.filters)?;
        Ok(Input { paths, mapping: self.mapping.resolve()?, selection, ..Input::default() })
    }
}

#[derive(Args)]
#[command(next_help_heading = "The bound")]
pub struct BoundFlags {
    /// The confidence of one-sided bounds
    #[arg(long, value_name = "C", default_value = "0.95", value_parser = confidence)]
    confidence: Alpha,
    /// The most rows that a cluster could have; needed when clusters differ in size
    #[arg(long, value_name = "M", value_parser = clap::value_parser!(u64).range(1..=1 << 32))]
    max_cluster_size: Option<u64>,
}

impl BoundFlags {
    pub fn settings(&self) -> Settings {
        Settings {
            alpha: self.confidence,
            max_cluster_size: self.max_cluster_size,
            ..Settings::default()
        }
    }
}

#[derive(Args)]
#[command(next_help_heading = "The bound")]
pub struct WeightFlags {
    /// Reweight to these shares of production, such as routine=0.9,hard=0.1
    #[arg(long, value_name = "NAME=SHARE,...", value_delimiter = ',', value_parser = weight)]
    weights: Vec<(String, Rate)>,
    /// The column that --weights names values of
    #[arg(long, value_name = "COLUMN", default_value = "stratum", requires = "weights")]
    weights_by: String,
}

impl WeightFlags {
    pub fn weights(&self) -> Result<Option<Weights>, Error> {
        let given = (!self.weights.is_empty())
            .then(|| Weights::new(normalize_name(&self.weights_by), self.weights.clone()));
        Ok(given.transpose()?)
    }
}

/// Reads `0.02` or `2%`.
fn share(text: &str) -> Result<f64, String> {
    let (digits, scale) =
        text.trim().strip_suffix('%').map_or((text, 1.0), |digits| (digits, 100.0));
    digits
        .trim()
        .parse::<f64>()
        .map(|number| number / scale)
        .map_err(|_| "it is not a number".to_owned())
}

pub fn rate(text: &str) -> Result<Rate, String> {
    Rate::try_from(share(text)?).map_err(|cause| cause.to_string())
}

pub fn confidence(text: &str) -> Result<Alpha, String> {
    Alpha::from_confidence(share(text)?).map_err(|cause| cause.to_string())
}

pub fn assignment(text: &str) -> Result<(String, String), String> {
    let given = mapping_flags::assignment(text).ok().filter(|(_, value)| !value.is_empty());
    given.ok_or_else(|| "write it as NAME=VALUE".to_owned())
}

fn weight(text: &str) -> Result<(String, Rate), String> {
    let (name, value) = text.rsplit_once('=').ok_or("write it as NAME=SHARE")?;
    Ok((name.to_owned(), rate(value)?))
}
