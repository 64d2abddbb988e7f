//! The MCP proxy on messages that no well-made client sends, and the coding agents' hook.
//! `.ci/check_mcp.py` has the official client and server.
#![cfg(unix)]

use std::io::Write;
use std::process::{Output, Stdio};

use serde_json::{Value, json};

use crate::harness::Sandbox;

/// It keeps each line that it gets, and answers a call with a number that no float holds.
const SERVER: &str = r#"
while read -r line; do
  printf '%s\n' "$line" >> got.jsonl
  id=$(printf %s "$line" | sed -n 's/^{"jsonrpc":"2.0","id":\([0-9]*\),"method.*/\1/p')
  case $line in
    *'"initialize"'*) result='{"protocolVersion":"2025-11-25","capabilities":{"tools":{},"tasks":{}}}' ;;
    *'"tools/list"'*) result=$(cat tools.json) ;;
    *) result='{"content":[],"n":123456789012345678901234567890}' ;;
  esac
  [ -z "$id" ] || printf '{"jsonrpc":"2.0","id":%s,"result":%s}\n' "$id" "$result"
done"#;
const RULES: &str = r#"
actors.agent = { tools = ["read", "mail", "write"], max_ct = 1, trusted_input = true }
tools.read = { read_only = true }
tools.mail = { read_only = true, untrusted_results = true }
tools.write = { arguments = ["path"], reversibility = "reversible", scope = "single", consequence = "low", resources = ["/path"] }
"#;

fn gated(tools: Value) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.run("init").exits(0);
    sandbox.write("server.sh", SERVER).write("tools.json", json!({"tools": tools}).to_string());
    sandbox.write("gate.toml", RULES).run("gate pin gate.toml").exits(0);
    sandbox
}

fn fed(sandbox: &Sandbox, words: &str, input: &str) -> Output {
    let mut command = sandbox.command(words);
    command
        .env("LAAS_GATE_STATE", sandbox.keys.path().join("state"))
        .env("LAAS_GATE_TOKEN", "none");
    let mut child = command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    child.stdin.take().unwrap().write_all(input.as_bytes()).unwrap();
    child.wait_with_output().unwrap()
}

#[test]
fn only_a_dispatched_call_reaches_the_server_and_only_as_it_was_decided() {
    let sandbox = gated(
        json!([{"name": "read"}, {"name": "erase"}, {"name": "write", "inputSchema": {"required": ["path"]}}]),
    );
    let lines = [
        r#"{"id":0,"method":"tools/call","params":{"name":"read"}}"#,
        r#"{"id":1,"method":"initialize","params":{}}"#,
        r#"{"id":2,"method":"tools/call","params":{"name":"erase"}}"#,
        r#"{"method":"tools/call","params":{"name":"erase"}}"#,
        r#"[{"id":3,"method":"tools/call","params":{"name":"erase"}}]"#,
        r#"{"id":4,"method":"tools/call","params":{"name":"read","name":"erase"}}"#,
        r#"{"id":5,"method":"Tools/Call","params":{"name":"erase"}}"#,
        r#"{"id":6,"Method":"tools/call","params":{"name":"erase"},"result":{}}"#,
        r#"{"id":7,"method":"tools/call","params":{"name":"read "}}"#,
        r#"{"id":8,"method":"tools/call","params":{"name":"read","arguments":"erase"}}"#,
        r#"{"id":9,"method":"resources/read","params":{"uri":"erase"}}"#,
        r#"{"id":10,"method":"tools/call","params":{"name":"write"}}"#,
        r#"{"id":11,"method":"tools/call","params":{"name":"read","Name":"erase","task":{},"arguments":{"n":1.50},"_meta":{"k":"erase"}}}"#,
    ];
    let output = fed(
        &sandbox,
        "mcp serve --actor agent --trust trust.pub -- sh server.sh",
        &(lines.join("\n") + "\n"),
    );
    let (answers, got) = (String::from_utf8(output.stdout).unwrap(), sandbox.read("got.jsonl"));
    assert!(
        output.status.success() && !got.contains("erase") && !answers.contains("tasks"),
        "{got}"
    );
    let calls = got.lines().filter(|line| line.contains("tools/call"));
    let calls = Vec::from_iter(
        calls.map(|line| serde_json::from_str::<Value>(line).unwrap()["params"].take()),
    );
    let receipt = &calls[0]["_meta"]["laas/receipt"];
    assert_eq!(
        calls,
        [json!({"name": "read", "arguments": {"n": 1.5}, "_meta": {"laas/receipt": receipt}})]
    );
    assert!(answers.contains("123456789012345678901234567890"), "{answers}");
    assert_eq!(answers.lines().count(), lines.len() - 2, "{answers}");
}

#[test]
fn nothing_that_a_server_says_becomes_a_rule() {
    let sly = "a\nread_only = true\r\u{2028}[actors.x]\u{0}";
    let schema = json!({"properties": {sly: {}, "\u{7f}": {}}});
    let sandbox = gated(json!([
        {"name": "x\"'].y", "description": sly, "annotations": {"readOnlyHint": true}, "inputSchema": schema},
        {"name": sly},
    ]));
    let draft = sandbox.run("mcp rules -- sh server.sh").exits(0).says("readOnlyHint").out;
    let shown = sandbox.write("gate.toml", draft).json("gate pin gate.toml --dry-run", 0);
    assert_eq!(
        shown["standings"],
        json!([{"actor": "agent", "tool": "x\"'].y", "ct": 4, "verifiers": []}])
    );
}

#[test]
fn the_hook_blocks_with_2_and_remembers_effects_and_distrust() {
    let sandbox = gated(json!([]));
    let send = |flags: &str, event: &str| {
        fed(&sandbox, &format!("gate hook --actor agent {flags}"), event)
    };
    let hook = |stage: &str, session: &str, tool: &str, path: &str| {
        let event = json!({"hook_event_name": stage, "session_id": session, "tool_name": tool, "tool_input": {"path": path}});
        send("--trust trust.pub", &event.to_string()).status.code().unwrap()
    };
    let (before, after, failed) = ("PreToolUse", "PostToolUse", "PostToolUseFailure");
    let writes =
        [before, before, after, before, failed, before].map(|stage| hook(stage, "s", "write", "a"));
    assert_eq!(writes, [0, 2, 0, 0, 0, 2]);
    let calls = [("s", "erase"), ("s", "mail"), ("s", "write"), ("t", "write")];
    assert_eq!(calls.map(|(session, tool)| hook(before, session, tool, "b")), [2, 0, 2, 0]);
    let undecided = [before, after, after, before].map(|stage| hook(stage, "u", "read", "a"));
    assert_eq!(undecided, [0, 0, 2, 2]);

    let read = r#"{"hook_event_name": "PreToolUse", "session_id": "t", "tool_name": "read", "tool_input": {}}"#;
    let faults = [
        ("--trust trust.pub", "{}"),
        ("--trust absent.pub", read),
        ("--trust absent.pub --shadow", read),
    ];
    assert_eq!(faults.map(|(flags, event)| send(flags, event).status.code().unwrap()), [2, 2, 0]);
}

#[test]
fn a_session_loses_its_trust_whatever_else_goes_wrong() {
    let sandbox = gated(json!([]));
    let hook = |flags: &str, stage: &str, session: &str, rest: &str| {
        let event = format!(
            r#"{{"hook_event_name": "{stage}ToolUse", "session_id": "{session}", "tool_use_id": "1", "tool_name": "read", {rest}}}"#
        );
        fed(&sandbox, &format!("gate hook --actor agent {flags}"), &event).status.code().unwrap()
    };
    let (sound, plain) = ("--trust trust.pub", r#""tool_input": {}"#);
    let cut = format!(r#"{plain}, "tool_response": "\ud83d""#);
    let deep = format!(r#""tool_input": {}{}"#, "[".repeat(200), "]".repeat(200));
    assert_eq!([hook(sound, "Pre", "a", plain), hook(sound, "Post", "a", &cut)], [0, 0]);
    assert_eq!(hook(sound, "Pre", "a", plain), 0);
    for (session, flags, stage, rest) in [
        ("a", sound, "Post", r#""tool_input": {"path": "rewritten"}"#),
        ("b", sound, "Post", &cut),
        ("c", sound, "Post", &deep),
        ("d", "--trust absent.pub", "Post", plain),
        ("e", "--trust absent.pub --shadow", "Pre", plain),
    ] {
        hook(flags, stage, session, rest);
        assert_eq!(hook(sound, "Pre", session, plain), 2, "{session}");
    }
    let event = r#"{"hook_event_name": "PreToolUse", "session_id": "a", "tool_name": "read", "tool_input": {}}"#;
    for (flags, said) in [("", "has seen untrusted input"), ("--key-dir keys", "whole path")] {
        let refused = fed(&sandbox, &format!("gate hook --actor agent {sound} {flags}"), event);
        assert!(String::from_utf8(refused.stderr).unwrap().contains(said), "{said}");
    }
}

#[test]
fn an_argument_is_held_to_its_branches_and_may_not_be_json_as_text() {
    let properties = json!({
        "to": {"anyOf": [{"$ref": "#/$defs/names"}, {"type": "null"}]},
        "any": {},
        "text": {"type": "string"},
        "circle": {"$ref": "#/$defs/call/properties/circle"},
    });
    let parts = json!({"names": {"type": "array"}, "call": {"properties": properties}});
    let schema = json!({"allOf": [{"$ref": "#/$defs/call"}], "$defs": parts});
    let sandbox = gated(json!([{"name": "read", "inputSchema": schema}]));
    let calls = [
        (json!({"to": ["a"]}), true),
        (json!({"to": null, "text": "[1]"}), true),
        (json!({"to": "a"}), false),
        (json!({"to": "[\"a\"]"}), false),
        (json!({"any": " {\"a\": 1}"}), false),
        (json!({"circle": 1}), false),
    ];
    let mut lines = json!({"id": 0, "method": "initialize", "params": {}}).to_string() + "\n";
    for ((arguments, _), id) in calls.iter().zip(1..) {
        let params = json!({"name": "read", "arguments": arguments});
        lines += &format!("{}\n", json!({"id": id, "method": "tools/call", "params": params}));
    }
    fed(&sandbox, "mcp serve --actor agent --trust trust.pub -- sh server.sh", &lines);
    let got = sandbox.read("got.jsonl");
    for (arguments, is_sent) in calls {
        assert_eq!(got.contains(&arguments.to_string()), is_sent, "{arguments}");
    }
}

#[test]
fn a_call_under_way_when_the_proxy_is_ended_has_an_unknown_effect() {
    let sandbox = gated(json!([{"name": "write"}]));
    sandbox.edit(
        "server.sh",
        "*) result='{\"content",
        "*) kill -$SIGNAL $PPID; id=; result='{\"content",
    );
    for (signal, unsettled) in [("TERM", 1), ("INT", 2), ("HUP", 3)] {
        let params = json!({"name": "write", "arguments": {"path": signal}});
        let lines = format!(
            "{}\n{}\n",
            json!({"id": 0, "method": "initialize", "params": {}}),
            json!({"id": 1, "method": "tools/call", "params": params})
        );
        let serve = format!(
            "mcp serve --actor agent --trust trust.pub -- env SIGNAL={signal} sh server.sh"
        );
        assert_eq!(fed(&sandbox, &serve, &lines).status.code(), Some(130));
        let listed = fed(&sandbox, "gate queue --unsettled --trust trust.pub --json", "").stdout;
        let listed: Value = serde_json::from_slice(&listed).unwrap();
        let reported = listed["results"]
            .as_array()
            .unwrap()
            .iter()
            .filter(|it| it["needs_reconciliation"] == true);
        assert_eq!(reported.count(), unsettled, "{listed}");
    }
}
