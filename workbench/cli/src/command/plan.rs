//! `laas plan`

use clap::Args;
use laas_engine::plan::{self, Question};
use laas_policy::Tier;
use laas_report::Report;
use laas_stats::{Alpha, PhiScenario, Rate, attempt_alpha};
use laas_workflow::Error;

use crate::flags::{Global, confidence, rate};
use crate::output::Exit;

#[derive(Args)]
#[command(
    after_help = "Example: laas plan --ct 3 --expected-rate 0.002 --actor-rate 0.1 --verifier-rate 0.1"
)]
pub struct Plan {
    /// The tier to gate
    #[arg(long, value_name = "N")]
    ct: Tier,
    /// The escape rate that you expect
    #[arg(long, value_name = "R", value_parser = rate)]
    expected_rate: Option<Rate>,
    /// The chance of passing that you want
    #[arg(long, value_name = "P", default_value = "0.8", value_parser = power)]
    power: Rate,
    /// Say what a set of this many cases allows
    #[arg(long, short = 'n', visible_alias = "n", value_name = "N", value_parser = clap::value_parser!(u64).range(1..=1 << 40))]
    cases: Option<u64>,
    /// For an audit: the chance that an escape has a riskier score than a correct pass
    #[arg(long, value_name = "AUC", value_parser = rate)]
    score_auc: Option<Rate>,
    /// The confidence of the bound
    #[arg(long, value_name = "C", default_value = "0.95", value_parser = confidence)]
    confidence: Alpha,
    /// How many verifiers you will choose among
    #[arg(long, value_name = "M", default_value_t = 1, value_parser = clap::value_parser!(u64).range(1..=1_000_000))]
    candidates: u64,
    /// Which try this will be since the last pass
    #[arg(long, value_name = "J", default_value_t = 1, value_parser = clap::value_parser!(u64).range(1..=1_000_000))]
    attempt: u64,
    /// How often you expect the actor to be wrong on the hard cases
    #[arg(long, value_name = "R", value_parser = rate, requires = "verifier_rate", help_heading = "Independence")]
    actor_rate: Option<Rate>,
    /// How often you expect the verifier to be wrong on them by itself
    #[arg(long, value_name = "R", value_parser = rate, requires = "actor_rate", help_heading = "Independence")]
    verifier_rate: Option<Rate>,
    /// The correlation of their errors that you expect
    #[arg(
        long,
        value_name = "PHI",
        default_value_t = 0.0,
        requires = "actor_rate",
        allow_negative_numbers = true,
        help_heading = "Independence"
    )]
    expected_phi: f64,
}

fn power(text: &str) -> Result<Rate, String> {
    Some(rate(text)?)
        .filter(|power| (0.01..=0.9999).contains(&power.get()))
        .ok_or_else(|| "write 0.01 to 0.9999".to_owned())
}

impl Plan {
    pub fn judge(&self, global: &Global) -> Result<plan::Plan, Error> {
        let rates = self.actor_rate.zip(self.verifier_rate);
        let question = Question {
            tier: self.ct,
            alpha: attempt_alpha(self.attempt, self.candidates, self.confidence),
            power: self.power,
            expected_rate: self.expected_rate,
            cases: self.cases,
            score_auc: self.score_auc,
            phi: rates.map(|(actor_rate, verifier_rate)| PhiScenario {
                actor_rate,
                verifier_rate,
                phi: self.expected_phi,
            }),
        };
        Ok(plan::plan(question, &global.workspace().bundle()?)?)
    }

    pub fn run(self, global: &Global) -> Result<Exit, Error> {
        let answer = self.judge(global)?;
        global.show(&answer, Report::plan)?;
        Ok(answer.verdict.into())
    }
}
