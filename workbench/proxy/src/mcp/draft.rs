//! Drafts rules from a server's tools. All that the server says of itself goes into comments.

use std::time::Duration;

use laas_evidence::Name;
use laas_workflow::Error;
use serde_json::{Map, Value, json};

use super::catalogue::{Catalogue, READS};
use super::message::{Message, parse};
use super::schema::Schema;
use super::upstream::{Target, Upstream};

const PROTOCOL_VERSION: &str = "2025-11-25";
const TIMEOUT: Duration = Duration::from_secs(120);
const HEADING: &str = r#"# Rules drafted from an MCP server's tools. Each tool is CT4, and so is blocked, until you say what
# it does. Then sign the rules with `laas gate pin`. To a tool that only reads, add
#     read_only = true
# To any other, add its effect surface. The highest of the three sets its tier.
#     reversibility = "reversible"    # reversible, hard or irreversible
#     scope = "single"                # single, multi, org or public
#     consequence = "low"             # none, low, material or high
# If its results can hold a stranger's words, as mail and web pages do, add
#     untrusted_results = true
"#;

/// A JSON string is a TOML one, but for this one character.
fn quoted(text: &str) -> String {
    json!(text).to_string().replace('\u{7f}', "\\u007f")
}

fn list<'a>(names: impl Iterator<Item = &'a str>) -> String {
    format!("[{}]", Vec::from_iter(names.map(quoted)).join(", "))
}

/// Nothing in it can end the comment, or hide from a reader.
fn comment(text: &str) -> String {
    let visible =
        |word: &str| word.escape_debug().to_string().replace("\\'", "'").replace("\\\"", "\"");
    let words = Vec::from_iter(text.split_ascii_whitespace().map(visible)).join(" ");
    let lines = textwrap::Options::new(100).initial_indent("# ").subsequent_indent("#     ");
    textwrap::fill(&words, lines) + "\n"
}

/// The text of a rules file that gives this actor every tool of the server.
pub fn draft_rules(target: &Target, actor: &Name) -> Result<String, Error> {
    let failed =
        |why: String| Error::request(why, "check that it is an MCP server, and starts by itself");
    let upstream = Upstream::start(target, TIMEOUT, Box::new(drop))?;
    let client = json!({"name": "laas", "version": env!("CARGO_PKG_VERSION")});
    let hello =
        json!({"protocolVersion": PROTOCOL_VERSION, "capabilities": {}, "clientInfo": client});
    let reply = upstream.ask(Message::call("initialize", &hello)).map_err(failed)?;
    let agreed: Value = parse(&reply.result).unwrap_or_default();
    let version = agreed.get("protocolVersion").and_then(Value::as_str);
    upstream.agree(version.ok_or_else(|| failed("the server refused the handshake".to_owned()))?);
    upstream.send(&Message::call("notifications/initialized", &json!({})));
    let Catalogue { tools, digests } = Catalogue::fetch(&upstream).map_err(failed)?;

    let offers =
        |capability: &str| agreed.get("capabilities").and_then(|all| all.get(capability)).is_some();
    let reads = READS.iter().filter(|(_, capability, _)| offers(capability));
    let names =
        tools.iter().map(|(name, _)| name.as_str()).chain(reads.clone().map(|(name, ..)| *name));
    let mut text = format!(
        "{HEADING}\n[actors.{}]\ntools = {}\nmax_ct = 4\n\
         trusted_input = true # Until it calls a tool with `untrusted_results`.\n",
        key(actor.as_str()),
        list(names)
    );
    for (name, tool) in &tools {
        text += &format!("\n{}[tools.{}]\n", claims(tool), key(name.as_str()));
        let schema = Schema(tool.get("inputSchema").unwrap_or(&Value::Null));
        text += &format!("arguments = {}\n", list(schema.names().into_iter()));
        text.extend(digests.get(name).map(|digest| format!("definition = \"{digest}\"\n")));
    }
    for (name, capability, takes) in reads {
        text += &format!(
            "\n# Not a tool, but gated as one: fetching one of the server's {capability}.\n[tools.{}]\narguments = {}\n",
            key(name),
            list(takes.iter().copied())
        );
    }
    Ok(text)
}

fn key(name: &str) -> String {
    let bare = name.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c));
    if bare { name.to_owned() } else { quoted(name) }
}

/// What a person accepts by signing the tool's `definition`.
fn claims(tool: &Map<String, Value>) -> String {
    let parts = [
        ("description", "The server says"),
        ("annotations", "It hints"),
        ("inputSchema", "It takes"),
    ];
    let said = parts.into_iter().filter_map(|(field, label)| {
        let value = tool.get(field).filter(|value| !value.is_null())?;
        Some(comment(&format!(
            "{label}: {}",
            value.as_str().map_or_else(|| value.to_string(), str::to_owned)
        )))
    });
    said.collect()
}
