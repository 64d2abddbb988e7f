//! Whom the page answers. `.ci/check_inbox.py` answers reviews on it.

#![expect(clippy::unwrap_used, reason = "a test's helpers fail the test")]

use std::io::{Read, Write};
use std::net::TcpStream;
use std::sync::{Arc, mpsc};

use laas_evidence::SecretKey;
use laas_gate::live::Period;
use laas_inbox::Inbox;
use laas_server::{GateService, NoVerifiers};
use laas_workflow::keys::KeyStore;
use laas_workflow::live::{GateClient, GateLocation, PinOptions, pin};
use laas_workflow::{Workspace, demo};
use tempfile::TempDir;

/// The inbox of a new gate, at which no call waits.
struct Page {
    host: String,
    secret: String,
    _folder: TempDir,
}

impl Page {
    fn serve() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let within = |name| folder.path().join(name);
        let keys = KeyStore::at(Some(within("keys")));
        let workspace =
            Workspace { root: within("work"), bundle_file: None, trust_file: None, keys };
        workspace.init(&"ada".parse().unwrap(), &[]).unwrap();
        demo::write_samples(&workspace.root).unwrap();
        pin(&workspace, &within("work/datasets/gate.toml"), PinOptions::default()).unwrap();

        let state = Some(within("state"));
        let location = GateLocation { workspace, registry: None, state, witnesses: None };
        let service =
            GateService::start(location.create(false).unwrap(), Arc::new(NoVerifiers), None);
        let (gate, key) = (GateClient::Local(service.unwrap()), SecretKey::generate().unwrap());
        let inbox = Inbox { gate, key, valid_for: Period::minutes(5) };
        let (ready, address) = mpsc::channel();
        std::thread::spawn(move || inbox.serve(0, |url| ready.send(url.to_owned()).unwrap()));

        let url = address.recv().unwrap();
        let (host, secret) = url.trim_start_matches("http://").split_once('/').unwrap();
        Self { host: host.to_owned(), secret: secret.to_owned(), _folder: folder }
    }

    /// The whole response.
    fn ask(&self, method: &str, path: &str, headers: &str, form: &str) -> String {
        let (mut stream, mut response) = (TcpStream::connect(&self.host).unwrap(), String::new());
        let own = format!("Content-Length: {}\r\nConnection: close", form.len());
        let request = format!("{method} /{path} HTTP/1.1\r\n{headers}\r\n{own}\r\n\r\n{form}");
        stream.write_all(request.as_bytes()).unwrap();
        stream.read_to_string(&mut response).unwrap();
        response
    }
}

#[test]
fn the_page_is_shown_only_at_its_own_address() {
    let page = Page::serve();
    let own = format!("Host: {}", page.host);
    let shown = page.ask("GET", &page.secret, &own, "");
    assert!(shown.contains("No call waits for a person."), "{shown}");
    assert!(shown.contains("content-security-policy: default-src 'none'"), "{shown}");

    for (path, host) in [("", &*own), (&page.secret, "Host: localhost")] {
        assert!(page.ask("GET", path, host, "").starts_with("HTTP/1.1 403"));
    }
}

#[test]
fn an_answer_must_come_from_the_page_and_a_rejection_needs_a_reason() {
    let page = Page::serve();
    let reject = |origin: &str| {
        let headers = format!("Host: {}\r\nOrigin: {origin}", page.host);
        page.ask("POST", &page.secret, &headers, "ticket=1&answer=reject&reason=+")
    };
    assert!(reject("null").starts_with("HTTP/1.1 403"));
    assert!(reject(&format!("http://{}", page.host)).contains("a rejection needs a reason"));
}
