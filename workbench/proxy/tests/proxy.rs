//! The hook, on a gate in this process. `.ci/check_mcp.py` has the MCP proxy with a real client.

#![expect(clippy::unwrap_used, reason = "a test's helpers fail the test")]

use std::sync::Arc;
use std::time::Duration;

use laas_proxy::{Guard, hook};
use laas_server::{GateService, NoVerifiers};
use laas_workflow::keys::KeyStore;
use laas_workflow::live::{GateClient, GateLocation, PinOptions, pin};
use laas_workflow::{Error, Workspace};
use serde_json::{Value, json};
use tempfile::TempDir;

const RULES: &str = r#"
actors.agent = { tools = ["write"], max_ct = 1, trusted_input = true }
tools.write = { arguments = ["path"], reversibility = "reversible", scope = "single", consequence = "low", resources = ["/path"] }
"#;

/// A coding agent that may write files.
struct Agent {
    gate: GateService,
    folder: TempDir,
}

impl Agent {
    fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let within = |name| folder.path().join(name);
        let keys = KeyStore::at(Some(within("keys")));
        let workspace =
            Workspace { root: within("work"), bundle_file: None, trust_file: None, keys };
        workspace.init(&"ada".parse().unwrap(), &[]).unwrap();
        std::fs::write(within("rules.toml"), RULES).unwrap();
        pin(&workspace, &within("rules.toml"), PinOptions::default()).unwrap();

        let state = Some(within("state"));
        let location = GateLocation { workspace, registry: None, state, witnesses: None };
        location.create(false).unwrap();
        let gate = GateService::start(location.open(true).unwrap(), Arc::new(NoVerifiers), None);
        Self { gate: gate.unwrap(), folder }
    }

    fn guard(&self) -> Result<Guard, Error> {
        Ok(Guard {
            gate: GateClient::Local(self.gate.clone()),
            actor: "agent".parse().unwrap(),
            principal: None,
            session: None,
            context: Default::default(),
            run: Default::default(),
            shadow: false,
            wait: Duration::ZERO,
        })
    }

    fn write(&self, stage: &str, path: &str, response: &Value) -> Result<(), String> {
        let event = json!({
            "hook_event_name": stage, "session_id": "s", "tool_use_id": "call-1",
            "tool_name": "write", "tool_input": {"path": path}, "tool_response": response,
        });
        hook::handle(|| self.guard(), false, &self.folder.path().join("hook"), &event.to_string())
    }
}

#[test]
fn a_call_may_be_made_again_only_after_a_response_that_shows_no_failure() {
    let agent = Agent::new();
    let responses = [
        (json!("written"), true),
        (json!({"success": true, "exit_code": 0, "error": null}), true),
        (json!({"success": false}), false),
        (json!({"success": null}), false),
        (json!({"exit_code": 1}), false),
        (json!({"interrupted": true}), false),
        (json!({"error": "disk full"}), false),
    ];
    for (number, (response, may_repeat)) in responses.iter().enumerate() {
        let path = format!("file-{number}");
        agent.write("PreToolUse", &path, &Value::Null).unwrap();
        agent.write("PostToolUse", &path, response).unwrap();
        let again = agent.write("PreToolUse", &path, &Value::Null);
        assert_eq!(again.is_ok(), *may_repeat, "{response}: {again:?}");
    }
}

#[test]
fn a_session_is_not_trusted_after_it_ran_other_input_than_was_decided() {
    let agent = Agent::new();
    agent.write("PreToolUse", "notes", &Value::Null).unwrap();
    let complaint = agent.write("PostToolUse", "keys", &json!("written")).unwrap_err();
    assert!(complaint.contains("the gate was not asked about that call"), "{complaint}");
    let refusal = agent.write("PreToolUse", "diary", &Value::Null).unwrap_err();
    assert!(refusal.contains("untrusted input"), "{refusal}");
}
