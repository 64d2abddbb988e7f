//! Shadow decisions: made as any other, with windows and budgets of their own.

use std::collections::BTreeMap;

use jiff::Timestamp;
use laas_evidence::Digest;
use laas_gate::live::{Action, Outcome};
use laas_results::live::{ShadowReport, ShadowTally};

use crate::api::Blocked;
use crate::effects::MAX_LISTED;
use crate::tokenizer::Key;
use crate::trace::{Entry, Event, Trace, receipt_id};
use crate::{Error, Transaction};

impl Transaction<'_> {
    /// The key of something that an action adds to. Shadow decisions have their own of each.
    pub(crate) fn key_for(&self, action: &Action, parts: &[&[u8]]) -> Key {
        match action.circumstances.shadow {
            true => self.tokenizer.key(&[parts, &[b"shadow"]].concat()),
            false => self.tokenizer.key(parts),
        }
    }
}

impl Trace {
    /// What enforcement would have done with the shadow decisions since a time.
    pub fn shadow_report(&self, from: Timestamp) -> Result<ShadowReport, Error> {
        let (mut tallies, mut stopped) = (BTreeMap::new(), std::collections::VecDeque::new());
        self.store.each_shadow_entry(from, |text| {
            let Entry { sequence, timestamp, actor_id, event, .. } = serde_json::from_str(&text)?;
            let Event::Shadow(made) = event else { return Ok(()) };
            let (actor, tool) = (actor_id, made.tool);
            let tally = tallies.entry((actor.clone(), tool.clone())).or_insert_with(|| {
                ShadowTally { actor: actor.clone(), tool: tool.clone(), ..ShadowTally::default() }
            });
            *match made.would {
                Outcome::Allow => &mut tally.would_allow,
                Outcome::Escalate => &mut tally.would_escalate,
                Outcome::Block => &mut tally.would_block,
            } += 1;
            if made.would != Outcome::Allow {
                made.codes
                    .iter()
                    .for_each(|code| *tally.codes.entry(code.clone()).or_default() += 1);
                let receipt = receipt_id(sequence, Digest::of(&text));
                let (ct, codes) = (made.effective_ct, made.codes);
                stopped.push_front(Blocked { receipt, at: timestamp, actor, tool, ct, codes });
                stopped.truncate(MAX_LISTED as usize);
            }
            Ok(())
        })?;
        Ok(ShadowReport { results: tallies.into_values().collect(), stopped: stopped.into() })
    }
}
