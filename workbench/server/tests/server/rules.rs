//! Rules that cannot be meant are refused, with the cause named.

use laas_gate::live::rules::Case;
use laas_gate::live::{Rules, Scalar};
use laas_policy::{BUILT_IN_BUNDLE, Bundle};

use serde_json::json;

use crate::rig::{Rig, dataset};

#[test]
fn a_slip_in_the_rules_or_a_case_is_named() {
    let bundle = Bundle::parse(BUILT_IN_BUNDLE).unwrap();
    let rig = Rig::payments(|_| ());
    let registry = rig.origin.snapshot().unwrap();
    for (folder, old, new, fault) in [
        (".", "max_ct = 4", "max_tier = 4", "unknown field `max_tier`"),
        (".", "max_ct = 4", "max_ct = ", "line 8"),
        (".", "arguments = [\"from\", \"to\"", "#", "needs `arguments`"),
        (
            ".",
            "arguments = [\"from\", \"to\"",
            "arguments = \"all\" #",
            "a list of names, or \"any\"",
        ),
        (".", "\"from\", \"to\",", "\"from\",", "`/to` is not in the tool's `arguments`"),
        (".", "amount = \"/amount\"\nlegs", "legs", "each call would add only 1"),
        (".", "currency = \"EUR\"", "currency = \"USD\"", "`currencies` do not list"),
        (".", "currency = \"EUR\"", "", "an `amount` with no `currency`"),
        (".", "operating/*", "operating/**", "has `**`"),
        (".", "operating/*", "operating/?", "a wildcard other than `*`"),
        (
            ".",
            "entry\" }",
            "entry\", rehearsed_at = 2027-01-01, evidence = \"drill\" }",
            "a backtest in the registry",
        ),
        (
            ".",
            "currencies =",
            "observers.nobody = [\"x\"]\ncurrencies =",
            "has no key with that role",
        ),
        ("k8s-remediator", "id = \"G3\"", "id = \"G3\"\nmax_age = \"1s\"", "no evidence to age"),
        (
            "k8s-remediator",
            "id = \"G3\"",
            "id = \"G3\"\nindependence_floor = \"I4\"",
            "no `properties`",
        ),
        ("temperature-sensor", "\"/artifact\"", "\"/image\"", "`/image` is not in the tool's"),
        (".", "\"hard\"", "\"Hard\"", "`reversibility` that is not one of hard,"),
        (".", "resources = [] #", "#", "write `resources = []`"),
        ("temperature-sensor", "predicate_types", "#", "needs `predicate_types`"),
        ("k8s-remediator", "fact = \"budget_remaining\"", "fact = \"budget\"", "no defeater reads"),
        (".", "\"/to\"", "\"to\"", "leading `/`"),
        (".", "at_least = 10_000,", "", "one of `at_least` and `unless_in`"),
        (".", "at_least = 10_000,", "at_least = nan,", "raise[0].at_least"),
        (".", "[windows.payments]", "[windows.payment]", "not in `windows`"),
        (".", "\"24h\"", "\"1 month\"", "a period is written as"),
        (
            ".",
            "read_only = true",
            "read_only = true\nscope = \"org\"",
            "`read_only` and has an effect surface",
        ),
        (".", "[\"ledger.read\",", "[\"ledger.reed\",", "`ledger.reed` is not in `tools`"),
        (
            "k8s-remediator",
            "[\"case.toml\"]",
            "[\"case.toml\", \"case.toml\"]",
            "two cases with one id",
        ),
        ("k8s-remediator", "resources = [\"/namespace\"]", "", "one of its tools names none"),
        (
            "k8s-remediator",
            "may_establish = [\"incident_replay\"]",
            "may_establish = []",
            "no source may establish",
        ),
        ("k8s-remediator", "tool_schema = \"a41f09\"", "", "neither a `value` nor a pin"),
        ("k8s-remediator", "value = 0.99", "value = \"0.99\"", "not a number"),
        (
            "k8s-remediator",
            "fallback = \"advisory\"",
            "fallback = \"autonomous\"",
            "not below the case's rung",
        ),
        ("k8s-remediator", "rationale = \"A person", "# ", "no `rationale`"),
        ("k8s-remediator", "error_budget", "# ", "no `error_budget`"),
        ("k8s-remediator", "allowed = 50", "allowed = 0", "error_budget.allowed"),
        ("k8s-remediator", "id = \"G2\"", "id = \"G1\"", "two claims or risks with one id"),
        ("k8s-remediator", "\"sre-lead\"", "\"k8s-remediator\"", "owned by its own actor"),
    ] {
        let edited = |file: &str| dataset(&format!("{folder}/{file}")).replace(old, new);
        let read = Rules::from_toml(&edited("gate.toml"), |file| Case::from_toml(&edited(file)));
        let said = read
            .and_then(|rules| rules.check(&bundle).and_then(|()| rules.check_new(&registry)))
            .err()
            .map(|fault| fault.to_string())
            .unwrap_or_default();
        assert!(said.contains(fault), "{new}: {said}");
    }
}

#[test]
fn a_typed_fact_is_a_number_only_if_it_reads_back_the_same() {
    let text = |text: &str| Scalar::Text(text.into());
    let typed = ["2", "0.997", "true", "12e45", "007", "\"2\"", "a41f09", "123456789012345678901"]
        .map(Scalar::from);
    let meant = [
        Scalar::Number(2.0),
        Scalar::Number(0.997),
        Scalar::Bool(true),
        text("12e45"),
        text("007"),
        text("2"),
        text("a41f09"),
        text("123456789012345678901"),
    ];
    assert_eq!(typed, meant);
}

#[test]
fn an_amount_is_stored_exactly_and_never_rounded_down() {
    let read = |value| serde_json::from_value::<laas_gate::live::Amount>(value).ok();
    for (given, millionths) in [
        (json!(4_300_000_000.02), 4_300_000_000_020_000),
        (json!("12345678901234567890.000001"), 12_345_678_901_234_567_890_000_001),
        (json!(1e-9), 1),
        (json!(100), 100_000_000),
        (json!(0), 0),
    ] {
        let amount = read(given).unwrap();
        assert_eq!((amount.0, read(json!(amount))), (millionths, Some(amount)));
    }
    assert_eq!(
        [
            json!(-1),
            json!("+1"),
            json!(".5"),
            json!("1e3"),
            json!("1.2.3"),
            json!(true),
            json!(1e40)
        ]
        .map(read),
        [None; 7]
    );
}

#[test]
fn each_tool_that_nobody_could_clear_is_named() {
    let mut rig = Rig::payments(|_| ());
    let named = |rig: &Rig| {
        let obstacles = rig.policy().obstacles(rig.now()).into_iter();
        obstacles
            .map(|obstacle| format!("{}: {}", obstacle.tool, obstacle.why))
            .collect::<Vec<_>>()
            .join("\n")
    };
    assert!(
        named(&rig)
            .starts_with("payments.pay_invoice: it is CT3, and no verifier is now qualified")
    );
    rig.qualify(crate::rig::verifier("judge"), crate::rig::SCREEN, Some(3));
    assert_eq!(named(&rig), "");
    rig.pin(|rules| {
        rules.tools.get_mut("payments.pay_invoice").unwrap().rollback = None;
        rules.tools.get_mut("payments.transfer").unwrap().scope = None;
        let own = rules.actors.get_mut("payments-agent").unwrap();
        (own.max_ct, _) = (laas_policy::Tier::CT3, own.tools.remove(0));
    });
    let expected = "ledger.read: no actor's `tools` list it
payments.pay_invoice: it is CT3, and has no `rollback` plan
payments.transfer: it is CT4, and that is above the actor's `max_ct`";
    assert_eq!(named(&rig), expected);
}

#[test]
fn a_rehearsals_bound_is_no_lower_than_its_evidence_shows() {
    let fixture = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixture-2");
    let trusted = std::fs::read_to_string(fixture.join("trust.pub")).unwrap().parse().unwrap();
    let registry =
        laas_server::Origin { registry: fixture.join("registry"), trusted, trust_file: None }
            .snapshot()
            .unwrap();
    // This backtest's bound is 0.03167.
    let backtest = "ev_backtest_154a74d8306518386ce303787af1989ac44233419cfbf83f9c5fb54de90dfb60";
    let bundle = registry.ledger().bundle().unwrap().to_string();
    for (bound, evidence, fits) in
        [(0.0317, backtest, true), (0.00317, backtest, false), (0.5, &bundle, false)]
    {
        let rollback = serde_json::json!({"plan": "undo", "rehearsed_at": "2027-01-01T00:00:00Z", "residual_error_bound": bound, "evidence": evidence});
        let rules: laas_gate::live::Rules = crate::rig::from(
            serde_json::json!({"tools": {"t": {"arguments": "any", "rollback": rollback}}}),
        );
        assert_eq!(rules.check_new(&registry).is_ok(), fits, "{bound}");
    }
}
