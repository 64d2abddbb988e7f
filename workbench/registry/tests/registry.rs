//! The store and its ledger, without the jobs that usually write them.

use std::collections::BTreeMap;
use std::path::PathBuf;

use jiff::{SignedDuration, Timestamp};
use laas_evidence::{
    Actor, Basis, Component, Dependency, Document, EvidenceId, EvidenceKind, Name, SecretKey,
    Section, TrustedKeys, Verifier,
};
use laas_policy::{BUILT_IN_BUNDLE, Bundle, Tier, VerifierKind};
use laas_registry::{
    Attempt, Event, Export, Grant, PartRecord, Publisher, RegistryError, Scope, Snapshot, Standing,
};
use tempfile::TempDir;

struct Registry {
    folder: TempDir,
    key: SecretKey,
    trusted: TrustedKeys,
}

#[cfg(test)]
impl Registry {
    fn new() -> Self {
        let (folder, key) = (TempDir::new().unwrap(), SecretKey::generate().unwrap());
        let path = folder.path().join("registry");
        let founder = Publisher::create(&path, &key, "test", &bundle(), Timestamp::now()).unwrap();
        Self { folder, key, trusted: founder.to_string().parse().unwrap() }
    }

    fn path(&self) -> PathBuf {
        self.folder.path().join("registry")
    }

    fn load(&self) -> Result<Snapshot, RegistryError> {
        Snapshot::load(&self.path(), &self.trusted)
    }

    fn append(&self, event: Event, evidence: &[Document]) -> Result<u64, RegistryError> {
        let mut publisher = Publisher::open(&self.path(), &self.trusted, event.topic())?;
        publisher.append(event, evidence, None, &self.key, Timestamp::now())
    }

    /// Records a pass at CT3 by the first of `ids`, with the rest as its members, after `edit`.
    fn attempt(&self, ids: &[&str], edit: impl FnOnce(&mut Attempt)) -> EvidenceId {
        let dossier = Document::new(EvidenceKind::Dossier, &Timestamp::now());
        let members = ids[1..].iter().map(|id| component(id)).collect();
        let mut attempt = Attempt {
            verifier: Verifier {
                whole: component(ids[0]),
                version: "1.0.0".parse().unwrap(),
                members,
            },
            actor: Actor { id: name("agent"), lineage: name("alder"), depends_on: BTreeMap::new() },
            claim_class: name("payments"),
            scope: Scope::default(),
            decides: None,
            target_ct: Tier::CT3,
            criteria: bundle().criteria(),
            dossier: dossier.id(),
            evidence: Vec::new(),
            grant: Some(Grant {
                ct_ceiling: Tier::CT3,
                independence_basis: Basis::DistinctLineageLowCorrelation,
                residual_error_bounds: [(Tier::CT3, 0.004)].into(),
                error_correlation: Some(0.1),
                expires_at: Timestamp::now() + SignedDuration::from_hours(24),
            }),
            barred_from_ct: None,
            escape_rates_above: BTreeMap::new(),
            looks: Vec::new(),
            sections: BTreeMap::new(),
            parts: Vec::new(),
            slips: Vec::new(),
            unscoped_fails_from_ct: None,
            tuned_on: None,
            unlike: Default::default(),
            settings: BTreeMap::new(),
            plan: None,
        };
        edit(&mut attempt);
        self.append(Event::Attempted(Box::new(attempt)), std::slice::from_ref(&dossier)).unwrap();
        dossier.id()
    }
}

#[cfg(test)]
fn bundle() -> Bundle {
    Bundle::parse(BUILT_IN_BUNDLE).unwrap()
}

#[cfg(test)]
fn name(text: &str) -> Name {
    text.parse().unwrap()
}

fn component(id: &str) -> Component {
    let depends_on = [("model".to_owned(), Dependency::Value(format!("model of {id}")))].into();
    Component { id: name(id), kind: VerifierKind::Model, lineage: name("birch"), depends_on }
}

#[cfg(test)]
fn ceiling(snapshot: &Snapshot, id: &str) -> Result<Tier, Standing> {
    let known = &snapshot.ledger().qualifications_of(&name(id))[0];
    known.best(&bundle().criteria(), Timestamp::now()).map(|held| held.ct_ceiling)
}

#[test]
fn a_changed_missing_or_extra_file_is_noticed() {
    let registry = Registry::new();
    registry.attempt(&["judge"], |_| ());
    for folder in ["events", "evidence"].map(|folder| registry.path().join(folder)) {
        for path in folder.read_dir().unwrap().map(|entry| entry.unwrap().path()) {
            let bytes = std::fs::read(&path).unwrap();
            std::fs::write(&path, [&bytes[..], b" "].concat()).unwrap();
            assert!(registry.load().is_err(), "{} changed", path.display());
            std::fs::remove_file(&path).unwrap();
            assert!(registry.load().is_err(), "{} removed", path.display());
            std::fs::write(&path, bytes).unwrap();
        }
    }
    assert_eq!(ceiling(&registry.load().unwrap(), "judge"), Ok(Tier::CT3));
    std::fs::write(registry.path().join("events/extra.json"), "{}").unwrap();
    assert!(registry.load().is_err());
}

#[test]
fn another_key_can_neither_write_to_it_nor_vouch_for_it() {
    let (ours, theirs) = (Registry::new(), Registry::new());
    assert!(matches!(Snapshot::load(&ours.path(), &theirs.trusted), Err(RegistryError::Untrusted)));
    let event = Event::KeyRevoked { key: ours.key.public(), compromised: true };
    let intruder = Registry { key: theirs.key, ..ours };
    assert!(matches!(intruder.append(event, &[]), Err(RegistryError::NotAValidator(_))));
}

#[test]
fn a_members_failure_in_a_stack_lowers_its_ceiling_in_an_export_too_until_it_is_withdrawn() {
    let registry = Registry::new();
    registry.attempt(&["judge"], |_| ());
    registry.attempt(&["rules"], |_| ());
    let dossier = registry.attempt(&["both", "judge", "rules"], |attempt| {
        let (section, barred_from_ct) = (Section::Backtest, Some(Tier::CT3));
        attempt.parts.push(PartRecord {
            members: vec![name("judge")],
            section,
            escapes: 9,
            barred_from_ct,
        });
    });
    let snapshot = registry.load().unwrap();
    let ceilings = ["judge", "rules", "both"].map(|id| ceiling(&snapshot, id));
    assert_eq!(ceilings, [Ok(Tier::CT2), Ok(Tier::CT3), Ok(Tier::CT3)]);
    let export = serde_json::to_string(&Export::new(&snapshot, &name("judge")).unwrap()).unwrap();
    let exported = Export::verify("export", &export, &registry.trusted).unwrap();
    assert_eq!(ceiling(&exported, "judge"), Ok(Tier::CT2));

    assert!(registry.append(Event::Withdrawn { verifier: name("judge"), dossier }, &[]).is_err());
    registry.append(Event::Withdrawn { verifier: name("both"), dossier }, &[]).unwrap();
    assert_eq!(ceiling(&registry.load().unwrap(), "judge"), Ok(Tier::CT3));
}

#[test]
fn a_failure_under_another_name_bars_a_pass_before_it_and_after_it() {
    let registry = Registry::new();
    let as_judge =
        |attempt: &mut Attempt| attempt.verifier.whole.depends_on = component("judge").depends_on;
    registry.attempt(&["before"], as_judge);
    registry.attempt(&["judge"], |it| (it.grant, it.barred_from_ct) = (None, Some(Tier::CT2)));
    registry.attempt(&["after"], as_judge);
    registry.attempt(&["another"], |_| ());
    let snapshot = registry.load().unwrap();
    let ceilings = ["before", "after", "another"].map(|id| ceiling(&snapshot, id));
    assert_eq!(ceilings, [Err(Standing::Barred), Err(Standing::Barred), Ok(Tier::CT3)]);
}
