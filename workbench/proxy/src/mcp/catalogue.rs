//! A server's tools, as it describes them.

use std::collections::BTreeMap;

use laas_evidence::{Digest, Name};
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::message::{Message, parse};
use super::schema::Schema;
use super::upstream::Upstream;

/// These run the server's code and bring its text to the model, so each is gated as a tool of its
/// method's name. With it are the capability that offers it and the arguments that it takes.
pub(super) const READS: [(&str, &str, &[&str]); 2] =
    [("resources/read", "resources", &["uri"]), ("prompts/get", "prompts", &["name", "arguments"])];
const MAX_PAGES: usize = 1000;

#[derive(Default)]
pub(super) struct Catalogue {
    pub tools: Vec<(Name, Map<String, Value>)>,
    pub digests: BTreeMap<Name, Digest>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Page {
    tools: Vec<Map<String, Value>>,
    next_cursor: Option<String>,
}

impl Catalogue {
    /// Leaves out a tool that the rules could not name, or could take for something else.
    pub fn fetch(upstream: &Upstream) -> Result<Self, String> {
        let (mut all, mut params) = (Self::default(), json!({}));
        for _ in 0..MAX_PAGES {
            let reply = upstream.ask(Message::call("tools/list", &params))?;
            let page: Page = parse(&reply.result).ok_or("the server did not list its tools")?;
            for tool in page.tools {
                let given = tool.get("name").and_then(Value::as_str).unwrap_or_default();
                let usable = |name: &Name| {
                    name.as_str() == given && READS.iter().all(|(method, ..)| *method != given)
                };
                let Some(name) = given.parse().ok().filter(usable) else { continue };
                if all.digests.insert(name.clone(), digest_of(&tool)).is_some() {
                    return Err(format!("the server lists `{name}` twice"));
                }
                all.tools.push((name, tool));
            }
            let Some(cursor) = page.next_cursor else { return Ok(all) };
            params = json!({"cursor": cursor});
        }
        Err("the server's list of tools does not end".to_owned())
    }

    /// The schema of a tool's arguments. There is none for a tool that the server does not list.
    pub fn schema(&self, name: &str) -> Option<Schema<'_>> {
        let (_, tool) = self.tools.iter().find(|(known, _)| known.as_str() == name)?;
        Some(Schema(tool.get("inputSchema").unwrap_or(&Value::Null)))
    }
}

/// Of all that a model is shown, or a host acts on. `_meta` and icons may differ on each listing.
fn digest_of(tool: &Map<String, Value>) -> Digest {
    let shown = tool.iter().filter(|(key, _)| !["_meta", "icons"].contains(&key.as_str()));
    Digest::of_json(&BTreeMap::from_iter(shown))
}
