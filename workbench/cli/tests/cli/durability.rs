//! Crashes, full disks and publishers that race.

use std::time::Duration;

use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};

use crate::harness::*;

/// Verifies the registry, and counts the exact verifier's attempts.
fn attempts(sandbox: &Sandbox) -> usize {
    let snapshot = laas_registry::Snapshot::load(
        &sandbox.path("registry"),
        &sandbox.read("trust.pub").parse().unwrap(),
    );
    snapshot.unwrap().ledger().qualifications().map(|known| known.attempts.len()).sum()
}

#[test]
fn every_state_that_a_publish_passes_through_verifies_and_recovers() {
    let sandbox = Sandbox::qualified();
    let before = sandbox.files("registry");
    // Some of this attempt's evidence is new, and some is the first attempt's too.
    sandbox.put("backtest", &backtest_set(1200, 0)).qualify(0);
    let after = sandbox.files("registry");
    let mut steps = vec![
        ("registry/.staging/0", &b"half"[..]),
        ("registry/log.pending", &after["registry/log.txt"]),
    ];
    steps.extend(
        after
            .iter()
            .filter(|(name, _)| !before.contains_key(*name))
            .map(|(name, bytes)| (&**name, &**bytes)),
    );
    assert!(steps.len() > 5);
    for done in 1..=steps.len() {
        sandbox.restore(&before);
        steps[..done].iter().for_each(|(name, bytes)| _ = sandbox.write(name, bytes));
        assert_eq!(attempts(&sandbox), 1);
        sandbox.run("qualify exact.toml").exits(0);
        assert_eq!(attempts(&sandbox), 2);
    }
}

#[test]
fn two_hundred_kills_lose_nothing_that_was_acknowledged() {
    let (sandbox, mut rng) = (Sandbox::ready(), ChaCha8Rng::seed_from_u64(1));
    let (mut recorded, empty) = (0, sandbox.files("registry"));
    for round in 0..200 {
        if round % 20 == 0 {
            sandbox.restore(&empty);
            recorded = 0;
        }
        sandbox.write("exact.toml", EXACT_PLAN.replace("1.0.0", &format!("1.0.{round}")));
        drop(std::fs::remove_dir_all(sandbox.path("registry/.staging")));
        let mut child = sandbox.command("qualify exact.toml").spawn().unwrap();
        // Most kills are aimed at the short time in which the registry is being written.
        let aimed = round % 4 != 0;
        while aimed
            && !sandbox.path("registry/.staging").exists()
            && child.try_wait().unwrap().is_none()
        {
            std::thread::yield_now();
        }
        std::thread::sleep(Duration::from_micros(
            rng.random_range(0..if aimed { 6000 } else { 60_000 }),
        ));
        child.kill().unwrap();
        let acknowledged = usize::from(!child.wait_with_output().unwrap().stdout.is_empty());
        let now = attempts(&sandbox);
        assert!((recorded + acknowledged..=recorded + 1).contains(&now), "round {round}");
        recorded = now;
    }
    sandbox.run("qualify exact.toml").exits(0);
}

/// A limit on file size makes writes fail part way, as a full disk does.
#[cfg(unix)]
#[test]
fn a_write_that_fails_part_way_changes_nothing() {
    let sandbox = Sandbox::ready();
    let before = sandbox.files("registry");
    for blocks in [0, 1, 2, 4] {
        let script = format!("trap '' XFSZ; ulimit -f {blocks}; exec \"$0\" qualify plan.toml");
        let mut limited = std::process::Command::new("sh");
        limited.args(["-c", &script, env!("CARGO_BIN_EXE_laas")]).current_dir(&sandbox.folder);
        assert_eq!(
            limited.env("LAAS_KEY_DIR", sandbox.keys.path()).output().unwrap().status.code(),
            Some(3)
        );
        assert_eq!(sandbox.files("registry"), before);
    }
    sandbox.qualify(0);
}

#[test]
fn eight_publishers_at_once_lose_nothing() {
    let sandbox = Sandbox::ready();
    let start = |n: u32| {
        sandbox.write(&format!("{n}.toml"), EXACT_PLAN.replace("1.0.0", &format!("1.0.{n}")));
        sandbox.command(&format!("qualify {n}.toml")).spawn().unwrap()
    };
    let children: Vec<_> = (0..8).map(start).collect();
    assert!(attempts(&sandbox) <= 8, "a reader sees a whole registry meanwhile");
    assert!(children.into_iter().all(|child| child.wait_with_output().unwrap().status.success()));
    assert_eq!(attempts(&sandbox), 8);
}
