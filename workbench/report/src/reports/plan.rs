//! What comes before a backtest: how many cases to label, and which threshold to use.

use laas_engine::plan::Plan;
use laas_engine::tune::Tuning;

use super::*;

impl Report {
    /// A sample-size plan.
    pub fn plan(plan: &Plan) -> Self {
        let [tolerance, level, power] =
            [plan.residual_tolerance.get(), plan.confidence, plan.power.get()].map(percent_exact);
        let aim = format!(
            "To show an escape rate within {tolerance} ({}) at {level} confidence:",
            plan.ct
        );
        let enough = |cases| format!("{} cases, to pass {power} of the time", count(cases));
        let fewest = plan.min_samples_required.map(|n| count(n) + ", with no escape among them");
        let recommended = plan.recommended_samples.zip(plan.expected_rate).map(|(cases, rate)| {
            format!("{} at a true rate of {}", enough(cases), percent_exact(rate.get()))
        });
        let allowed = plan.n.zip(plan.escapes_allowed).map(|(n, most)| among(most, n, "case"));
        let chance = plan.n.zip(plan.pass_probability);
        let chance = chance.map(|(n, p)| format!("{} on {}", percent(p), counted(n, "case")));
        let audit = plan.audit_labels.zip(plan.audit_pass_probability).map(|(labels, passes)| {
            let when = match plan.expected_rate {
                Some(_) => {
                    format!("on average, to pass {:.0}% of the time", (100.0 * passes).floor())
                }
                None => "if none escapes".to_owned(),
            };
            format!("about {} on passed actions {when}", counted(labels, "label"))
        });
        let facts = Facts::new()
            .with_any("Fewest cases", fewest)
            .with_any("Recommended", recommended)
            .with_any("Escapes allowed", allowed)
            .with_any("Chance of a pass", chance)
            .with_any("By an audit", audit)
            .with_any("For independence", plan.phi_recommended_samples.map(enough))
            .with_any("Chance that phi passes", plan.phi_pass_probability.map(percent));
        let caveat = plan.min_samples_required.map(|_| {
            "Cases must be independent. Where they come in clusters or repeats, count the clusters."
        });
        let notes = plan.notes.iter().map(String::as_str).chain(caveat).map(Block::paragraph);
        Self::short("Sample-size plan", plan.verdict, blocks![Block::line(aim), facts, notes])
    }

    /// The threshold of each verifier.
    pub fn tuning(Results { verdict, results }: &Results<Cited<Tuning>>) -> Self {
        let overall = overall(*verdict, results.iter().map(|result| result.verdict));
        let content = blocks![results.iter().map(tuned), overall.map(Block::line)];
        Self::short("Tuning report", *verdict, content)
    }
}

fn tuned(result: &Cited<Tuning>) -> Vec<Block> {
    let (name, rows) = (named(&result.verifier_id), selected(&result.origin));
    let ruling = Ruling::new(result.verdict, format!("{name} at {}{rows}", result.ct));
    let found = result.threshold.zip(result.false_block_rate).map(|(threshold, blocked)| {
        let facts = Facts::new()
            .with("Threshold", threshold)
            .with("Escapes", among(result.escapes.unwrap_or_default(), result.n, "row"))
            .with("False-block rate", rate(&blocked, "correct actions"));
        blocks![facts, Block::Evidence(result.evidence_id)]
    });
    blocks![ruling.because(result.notes.iter()), found]
}
