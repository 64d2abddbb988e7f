//! What a scope says of other scopes, against the actions that each one covers.

use laas_counts::Scope;

/// Every scope over two columns. An empty list leaves its column unlimited.
fn scopes() -> Vec<Scope> {
    let limits: [&[&str]; 5] = [&[], &["a"], &["b"], &["a", "b"], &[Scope::ANY]];
    let scope = |channels: &[&str], regions: &[&str]| {
        let mut scope = Scope::default();
        for (column, values) in [("channel", channels), ("region", regions)] {
            assert!(values.is_empty() || scope.limit(column, values.iter().copied()));
        }
        scope
    };
    limits.iter().flat_map(|channels| limits.map(|regions| scope(channels, regions))).collect()
}

/// Every action over those columns, with a value that no scope names and a blank one.
fn actions() -> Vec<[(&'static str, &'static str); 2]> {
    let values = ["a", "b", "c", ""];
    values.iter().flat_map(|&c| values.map(|r| [("channel", c), ("region", r)])).collect()
}

#[test]
fn scopes_contain_and_meet_each_other_as_their_actions_do() {
    for one in scopes() {
        for other in scopes() {
            let mut inside = actions();
            inside.retain(|action| other.covers(action));
            let shared = inside.iter().filter(|action| one.covers(*action)).count();
            assert_eq!(one.contains(&other), shared == inside.len(), "{one}; {other}");
            assert_eq!(one.meets(&other), shared > 0, "{one}; {other}");
        }
    }
}

#[test]
fn an_action_whose_value_is_unknown_is_neither_inside_nor_outside() {
    let mut scope = Scope::default();
    scope.limit("channel", ["domestic"]);
    let place = |action: &[(&str, &str)]| (scope.covers(action), scope.excludes(action));
    assert_eq!(place(&[("Channel", " domestic")]), (true, false));
    assert_eq!(place(&[("channel", "abroad")]), (false, true));
    let twice = [("channel", "domestic"), ("Channel", "abroad")];
    for unknown in [&[][..], &[("channel", " ")], &twice] {
        assert_eq!(place(unknown), (false, false), "{unknown:?}");
    }
}
