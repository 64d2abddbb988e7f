//! Run manifests, and the first definition that each tool was seen with.

use laas_evidence::{Digest, Name};
use laas_gate::live::Action;
use laas_results::live::SeenManifest;

use crate::api::{ChangedTools, ToolList};
use crate::proposal::Prepared;
use crate::trace::Trace;
use crate::{Error, Transaction};

impl Transaction<'_> {
    /// Stores a call's manifest, and names it and its tool's definition in the action.
    pub(crate) fn note_manifest(&self, call: &Prepared, action: &mut Action) -> Result<(), Error> {
        // A commit starts from its proposal's, which says nothing of the tool as it is now.
        action.circumstances.definition = None;
        let Some(run) = &call.run else { return Ok(()) };
        let manifest = self.policy.manifest(action.actor.clone(), run.clone());
        let digest = manifest.digest();
        action.circumstances.manifest = Some(digest);
        action.circumstances.model.clone_from(&run.model);
        action.circumstances.definition = run.tools.get(&action.tool).copied();
        self.store.add_manifest(digest, &manifest, self.now)
    }

    pub(crate) fn first_definition(&self, action: &Action) -> Result<Option<Digest>, Error> {
        self.store.first_definition(&action.actor, &action.tool)
    }

    /// Pins each of the rules' tools that is new, and names those that are not as pinned.
    pub(crate) fn check_tools(&self, list: &ToolList) -> Result<ChangedTools, Error> {
        let mut changed: Vec<Name> = Vec::new();
        for (name, &now) in &list.tools {
            let Some(tool) = self.policy.rules().tools.get(name) else { continue };
            // What the rules last signed still holds if later rules leave it out.
            let pinned = tool.definition.or(self.store.first_definition(&list.actor, name)?);
            self.store.set_first_definition(&list.actor, name, pinned.unwrap_or(now))?;
            changed.extend(pinned.is_some_and(|pinned| pinned != now).then(|| name.clone()));
        }
        Ok(ChangedTools { changed })
    }
}

impl Trace {
    /// Every manifest that a decision has named, the oldest first.
    pub fn manifests(&self) -> Result<Vec<SeenManifest>, Error> {
        let seen = self.store.manifests()?.into_iter();
        let named = seen.map(|(first_seen, manifest)| SeenManifest {
            digest: manifest.digest(),
            first_seen,
            manifest,
        });
        Ok(named.collect())
    }
}
