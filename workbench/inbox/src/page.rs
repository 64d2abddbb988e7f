//! The page. All that an actor, a proxy or a verifier wrote is shown as text.

use askama::Template;
use laas_counts::canonical::as_it_looks;
use laas_gate::live::Request;
use laas_server::api::Ticket;
use serde_json::Value;

#[derive(Template)]
#[template(path = "inbox.html")]
struct Page {
    approver: String,
    notices: Vec<String>,
    /// There are none to count if the gate cannot be asked.
    reviews: Option<Vec<Card>>,
}

struct Card {
    ticket: String,
    context: String,
    title: String,
    facts: Vec<(&'static str, String)>,
    texts: Vec<(&'static str, String)>,
    findings: Vec<String>,
    /// Whether the call that is shown is the one that an approval would be for.
    sound: bool,
}

/// Spells out what draws nothing or turns text round, so that two payees cannot look alike by it.
fn visible(text: impl ToString) -> String {
    let hides = |c: char| {
        !matches!(c, ' ' | '\n')
            && (c.is_control() || as_it_looks(c.encode_utf8(&mut [0; 4])).is_empty())
    };
    let mut shown = String::new();
    for c in text.to_string().chars() {
        if hides(c) { shown.extend(c.escape_unicode()) } else { shown.push(c) }
    }
    shown
}

impl Card {
    fn of(ticket: &Ticket) -> Self {
        let (receipt, context) = (&ticket.receipt, &ticket.receipt.context);
        let parsed = |text: &str| serde_json::from_str::<Value>(text).unwrap_or_default();
        let call = Request {
            actor: context.actor.clone(),
            tool: context.tool.clone(),
            arguments: parsed(ticket.arguments.get()),
            circumstances: Default::default(),
        };
        let verifier = receipt.verifier.as_ref().map(|picked| {
            let said = serde_json::json!(picked.verdict);
            format!("{}@{}: {}", picked.id, picked.version, said.as_str().unwrap_or("no verdict"))
        });
        let facts = [
            (
                "Principal",
                Some(ticket.principal.as_ref().map_or("none".into(), ToString::to_string)),
            ),
            ("Session", ticket.session.as_ref().map(ToString::to_string)),
            ("Input", Some(if receipt.input_trusted { "trusted" } else { "NOT trusted" }.into())),
            ("Window total, with this call", ticket.window_total.map(String::from)),
            ("Verifier", verifier),
            ("For the group", ticket.role.as_ref().map(ToString::to_string)),
            ("Open until", Some(format!("{:.0}", ticket.expires))),
            ("Ticket", Some(ticket.id.clone())),
        ];
        let texts = [
            ("Arguments", Some(format!("{:#}", call.arguments))),
            (
                "Context from the proxy",
                ticket.context.as_ref().map(|own| format!("{:#}", parsed(own.get()))),
            ),
            ("The verifier's reason", ticket.reason.clone()),
        ];
        let given = |(label, text): (&'static str, Option<String>)| Some((label, visible(text?)));
        Self {
            ticket: ticket.id.clone(),
            context: receipt.context_digest.to_string(),
            title: visible(format!("{} by {} at {}", context.tool, context.actor, context.ct)),
            facts: facts.into_iter().filter_map(given).collect(),
            texts: texts.into_iter().filter_map(given).collect(),
            findings: receipt
                .findings
                .iter()
                .map(|f| visible(format!("{}: {}", f.code, f.message)))
                .collect(),
            sound: call.digest() == context.action && context.digest() == receipt.context_digest,
        }
    }
}

pub(crate) fn render(
    approver: &str,
    notice: Option<String>,
    queue: Result<Vec<Ticket>, String>,
) -> String {
    let trouble = queue.as_ref().err().map(|why| format!("The reviews cannot be listed: {why}"));
    let page = Page {
        approver: visible(approver),
        notices: notice.into_iter().chain(trouble).map(visible).collect(),
        reviews: queue.ok().map(|tickets| tickets.iter().map(Card::of).collect()),
    };
    // Writing to a string cannot fail.
    page.render().unwrap_or_default()
}
