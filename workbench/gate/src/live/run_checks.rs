//! Whether an action's run and tool are those that were qualified, observed and pinned.

use laas_evidence::{Actor, Dependency, Digest};

use super::{Action, Code, Finding, Knowledge, Manifest, Situation};

impl Action {
    /// Why it is not part of the run with this digest.
    fn outside_run(&self, expected: &str) -> Option<Finding> {
        let own = self.circumstances.manifest.map(|digest| digest.to_string());
        (own.as_deref() != Some(expected)).then(|| {
            let own = own.as_deref().unwrap_or("not given");
            let why = format!("its run manifest is {own}, and the evidence is for {expected}");
            Code::RevalidationRequired.on(Manifest::fact_of(&self.actor)).because(why)
        })
    }

    /// How its manifest shows another actor than the one that was qualified.
    pub(crate) fn unlike(&self, qualified: &Actor) -> Option<Finding> {
        let stated = |name: &str| match qualified.depends_on.get(name)? {
            Dependency::Value(value) => Some(value.as_str()),
            Dependency::File(_) => None,
        };
        let models = self.circumstances.model.as_ref().zip(stated("model"));
        let other_model = models.filter(|(now, then)| now.as_str() != *then).map(|(now, then)| {
            let why = format!("its run's model is `{now}`, and it was qualified with `{then}`");
            Code::RevalidationRequired.on(format!("{}.model", self.actor)).because(why)
        });
        other_model.or_else(|| self.outside_run(stated(Manifest::DEPENDENCY)?))
    }

    /// Evidence can depend on an observed manifest, so that binds every action, even once expired.
    pub(crate) fn outside_observed_run(&self, knowledge: &Knowledge) -> Option<Finding> {
        self.outside_run(&knowledge.facts.get(&Manifest::fact_of(&self.actor))?.record.to_string())
    }

    /// Why its tool is not the one that was pinned: by the rules, or else when it was first seen.
    pub(crate) fn tool_change(
        &self,
        signed: Option<Digest>,
        situation: &Situation,
    ) -> Option<Finding> {
        let (pinned, now) = (signed.or(situation.first_definition)?, self.circumstances.definition);
        let why = match now {
            Some(now) if now == pinned => return None,
            Some(now) => format!(
                "its description or schema has changed; once a person has read it, the rules can \
                 accept it with `definition = \"{now}\"`"
            ),
            None => "its definition is pinned, and the request's `manifest` gives none".into(),
        };
        Some(Code::ToolChanged.on(&self.tool).because(why))
    }
}
