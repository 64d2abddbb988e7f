//! What each tool and case may once have been called. Pins only add to this, so reusing an old name
//! takes no bad news from the tool or case that had it.

use std::collections::{BTreeMap, BTreeSet};

use laas_evidence::Name;

use super::Rules;
use super::identity::EffectReading;

#[derive(Default)]
pub(crate) struct Forerunners {
    /// By actor and then tool, every way in which rules have told what a call of it does.
    tools: BTreeMap<Name, BTreeMap<Name, BTreeSet<EffectReading>>>,
    /// By actor, those of the tools that it has lost, even if their names are in use again.
    lost: BTreeMap<Name, BTreeSet<EffectReading>>,
    /// For each case, the others whose actions may be its own.
    cases: BTreeMap<Name, BTreeSet<Name>>,
    /// Every actor and tool that each case has covered.
    case_uses: BTreeMap<Name, BTreeSet<(Name, Name)>>,
}

impl Forerunners {
    pub fn of_tool(
        &self,
        actor: &Name,
        tool: &Name,
    ) -> impl Iterator<Item = &EffectReading> + use<'_> {
        self.tools.get(actor).and_then(|own| own.get(tool)).into_iter().flatten()
    }

    pub fn of_case(&self, id: &Name) -> impl Iterator<Item = &Name> + use<'_> {
        self.cases.get(id).into_iter().flatten()
    }

    /// A tool that an actor has lost, or whose name is another's now, may be any of its tools that acts.
    pub fn follow_tools(&mut self, old: &Rules, new: &Rules) {
        for (actor, rules) in &new.actors {
            let known = self.tools.entry(actor.clone()).or_default();
            let is_lost = |name: &Name| !rules.tools.contains(name) || new.reuses_name(name, old);
            let lost = self.lost.entry(actor.clone()).or_default();
            let gone = known.iter().filter(|(name, _)| is_lost(name));
            lost.extend(gone.flat_map(|(_, readings)| readings.iter().cloned()));
            for name in &rules.tools {
                let own = known.entry(name.clone()).or_default();
                own.insert(EffectReading::of(new, actor, name));
                if new.tools.get(name).is_some_and(|tool| tool.may_get_bad_news()) {
                    own.extend(lost.iter().cloned());
                }
            }
        }
    }

    /// A case may be any that had one of its tools, and any of its actor's that is gone. With a new
    /// tool, it may be any whose tool its actor has lost.
    pub fn follow_cases(&mut self, old: &Rules, rules: &Rules) {
        let has = |rules: &Rules, actor: &Name, tool: &Name| {
            rules.actors.get(actor).is_some_and(|it| it.tools.contains(tool))
        };
        for case in &rules.cases {
            let uses = case.tools.iter().map(|tool| (case.actor.clone(), tool.clone()));
            self.case_uses.entry(case.id.clone()).or_default().extend(uses);
        }
        for case in &rules.cases {
            let is_new = |tool: &Name| !has(old, &case.actor, tool) || rules.reuses_name(tool, old);
            let is_lost =
                |tool: &Name| !has(rules, &case.actor, tool) || rules.reuses_name(tool, old);
            let has_new_tool = case.tools.iter().any(is_new);
            let earlier = self.case_uses.iter().filter(|(id, uses)| {
                let is_gone = rules.case(id.as_str()).is_none();
                uses.iter().any(|(actor, tool)| {
                    match (*actor == case.actor, case.tools.contains(tool)) {
                        (true, true) => true,
                        (true, false) if has_new_tool && is_lost(tool) => true,
                        (same_actor, same_tool) => is_gone && (same_actor || same_tool),
                    }
                })
            });
            let all =
                Vec::from_iter(earlier.flat_map(|(id, _)| self.of_case(id).chain([id])).cloned());
            self.cases.entry(case.id.clone()).or_default().extend(all);
        }
    }
}
