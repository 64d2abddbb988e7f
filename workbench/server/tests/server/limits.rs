//! Nothing is unbounded, and nobody starves the proxy.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::sync::{Arc, Mutex};

use laas_evidence::Name;
use laas_gate::live::{Next, Reliance, Request};
use laas_policy::VerifierVerdict::Pass;
use laas_server::{Asked, Caller, CallerRole, Verifiers, wait};
use serde_json::{Value, json};

use crate::rig::*;

/// Passes everything, but holds each call on invoice `slow` until its sender is dropped.
struct Held(Mutex<Receiver<()>>, Sender<()>);

impl Verifiers for Held {
    fn reaches(&self, _: &Reliance, _: &Name) -> bool {
        true
    }

    fn ask(
        &self,
        _: &Reliance,
        request: &Request,
        _: &laas_server::Shown,
    ) -> Result<Asked, String> {
        if request.arguments["invoice"] == "slow" {
            _ = self.1.send(());
            _ = self.0.lock().unwrap().recv();
        }
        let verdict = laas_gate::live::Verdict {
            action: request.digest(),
            ..Rig::verdict("judge", &invoice(), Pass)
        };
        Ok(Asked { verdict, actor_fingerprint: None, reason: None, score: None })
    }
}

/// A running gate, what releases its verifier, and what says that the verifier has been reached.
fn holding() -> (Rig, Sender<()>, Receiver<()>) {
    let (mut rig, (release, held), (reach, reached)) =
        (Rig::screened(|_| ()), channel(), channel());
    rig.stop();
    (rig.restarts, rig.verifiers) = (false, Arc::new(Held(held.into(), reach)));
    (rig, release, reached)
}

fn slow() -> Value {
    given(invoice(), json!({"invoice": "slow"}))
}

#[test]
fn copies_of_one_action_are_limited_and_hold_up_no_other() {
    let (mut rig, release, _reached) = holding();
    let (url, token, (answered, statuses)) =
        (rig.url() + "/v1/propose", rig.tokens["proxy"].clone(), channel());
    std::thread::scope(|threads| {
        for _ in 0..80 {
            threads.spawn(|| answered.send(send(&url, &token, Some(&slow().to_string())).0));
        }
        assert!(statuses.iter().take(64).all(|status| status == 503));
        assert!(rig.decide(&invoice()).dispatch);
        drop(release);
        assert!(statuses.iter().take(16).all(|status| status == 200));
    });
}

#[test]
fn a_pass_needs_a_person_while_another_gates_question_has_no_answer() {
    let (mut rig, release, reached) = holding();
    let (url, token) = (rig.url() + "/v1/propose", rig.tokens["proxy"].clone());
    let (_, unheld) = channel();
    rig.verifiers = Arc::new(Held(unheld.into(), channel().0));
    let (other, proxy) = (rig.service().unwrap(), Caller::local(CallerRole::Proxy).unwrap());
    std::thread::scope(|threads| {
        let first = threads.spawn(|| send(&url, &token, Some(&slow().to_string())).0);
        reached.recv().unwrap();
        let second = threads.spawn(|| wait(other.decide(&proxy, from(slow()))).unwrap());
        rig.wait("1m");
        let second = second.join();
        drop(release);
        second.unwrap().is(Next::Escalate, &["VERDICT_LOST"]);
        assert_eq!(first.join().unwrap(), 200);
    });
    wait(other.decide(&proxy, from(slow()))).unwrap().passes();
}

#[test]
fn an_actors_large_bodies_are_limited_and_keep_out_nobody_else() {
    on_one_gate();
    let (mut rig, release, reached) = holding();
    rig.pin(|rules| {
        rules.tools.get_mut("payments.pay_invoice").unwrap().arguments = from(json!("any"))
    });
    let dense = |proposal| given(proposal, json!({"notes": ",".repeat(900_000)}));
    let (url, token) = (rig.url() + "/v1/propose", rig.tokens["actor"].clone());
    std::thread::scope(|threads| {
        let first = threads.spawn(|| send(&url, &token, Some(&dense(slow()).to_string())).0);
        reached.recv().unwrap();
        let (status, answer) = rig.call("actor", "/v1/propose", Some(&dense(invoice())));
        assert!(status == 503 && answer["error"].as_str().unwrap().contains("bodies in flight"));
        assert_eq!(rig.call("actor", "/v1/propose", Some(&invoice())).0, 200);
        assert!(rig.decide(&dense(invoice())).dispatch);
        drop(release);
        assert_eq!(first.join().unwrap(), 200);
    });
}

#[test]
fn one_actor_cannot_hold_every_connection() {
    let (mut rig, ..) = holding();
    let (address, token) = (rig.url().replace("http://", ""), rig.tokens["actor"].clone());
    let open = |_| {
        let (mut stream, mut status) = (TcpStream::connect(&address).unwrap(), [0; 12]);
        let head = format!(
            "POST /v1/propose HTTP/1.1\r\nhost: x\r\nauthorization: Bearer {token}\r\n\r\n"
        );
        stream.write_all(head.as_bytes()).and_then(|()| stream.read_exact(&mut status)).unwrap();
        (stream, status.ends_with(b"503"))
    };
    let streams: Vec<_> = (0..140).map(open).collect();
    assert!(streams.iter().map(|(_, refused)| *refused).eq((0..140).map(|at| at >= 128)));
    assert!(rig.decide(&invoice()).dispatch);
}

#[test]
fn health_is_false_on_a_damaged_registry_and_when_nothing_can_be_cleared() {
    let (mut rig, ..) = holding();
    let becomes = |rig: &mut Rig, status| {
        let pause = || std::thread::sleep(std::time::Duration::from_millis(50));
        assert!((0..600).any(|_| (pause(), rig.call("monitor", "/health", None).0 == status).1));
    };
    becomes(&mut rig, 200);
    let event = rig.origin.registry.join("events/000003.json");
    let whole = std::fs::read(&event).unwrap();
    std::fs::write(&event, &whole[..50]).unwrap();
    becomes(&mut rig, 503);
    assert_eq!(rig.call("proxy", "/v1/decide", Some(&invoice())).0, 503);
    std::fs::write(&event, whole).unwrap();
    becomes(&mut rig, 200);
    rig.pin(|rules| {
        rules.actors.values_mut().for_each(|own| own.tools = vec![name("payments.transfer")])
    });
    rig.revoke_verifier("exact");
    becomes(&mut rig, 503);
}
