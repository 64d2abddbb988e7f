//! Tiers, and what the situation does to a decision.

use laas_gate::live::{Knowledge, Next, Receipt, Request, Situation, State, Task};
use serde_json::json;

use crate::{moving, now, policy, request};

fn decide(request: &Request, edit: impl FnOnce(&mut Situation)) -> Receipt {
    let policy = policy();
    let task = Task::open("task".into(), &request.actor, &request.tool, &policy, now());
    let (knowledge, mut situation) = (Knowledge::default(), Situation::fresh(task));
    edit(&mut situation);
    let state = State { policy: &policy, knowledge: &knowledge, situation: &situation };
    laas_gate::decide(request, state, now())
}

#[test]
fn the_tier_is_the_highest_of_the_tool_the_window_and_the_input() {
    let mut untrusted = request("read", json!({}));
    untrusted.circumstances.input_trusted = Some(false);
    let cases = [
        (request("read", json!({})), "0", 0),
        (moving("own/x", 10, &[10, -10]), "989.999999", 1),
        (moving("own/x", 10, &[10, -10]), "990", 3),
        (moving("own/../x", 10, &[10, -10]), "0", 4),
        (request("move", json!({"to": "own/x"})), "0", 4),
        (untrusted, "0", 3),
    ];
    for (request, held, tier) in cases {
        let receipt = decide(&request, |situation| situation.window_total = held.parse().unwrap());
        assert_eq!((receipt.context.ct.number(), receipt.next == Next::Act), (tier, tier < 2));
    }
}

#[test]
fn what_is_unknown_or_overdue_never_acts() {
    let honest = moving("own/x", 10, &[10, -10]);
    assert_eq!(decide(&honest, |situation| situation.effect_unknown = true).next, Next::Defer);
    assert!(decide(&honest, |situation| situation.task.deadline = now()).has("DEADLINE_PASSED"));
    assert!(decide(&request("shell", json!({})), |_| ()).has("OUT_OF_SCOPE"));
    assert!(decide(&moving("own/x", 1, &[10, -10]), |_| ()).has("INPUT_INVALID"));
}
