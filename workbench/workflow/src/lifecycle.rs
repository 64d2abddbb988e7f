//! Listing the registry, and the signed acts that change what it grants.

use std::collections::BTreeSet;
use std::str::FromStr;

use jiff::Timestamp;
use laas_evidence::{Name, PublicKey, TrustedKey, Verifier};
use laas_registry::{Ending, Event, Qualification, Snapshot, Standing};
pub use laas_results::Listing;
use semver::{Version, VersionReq};
use serde::Serialize;

use crate::files::{read_text, write_whole};
use crate::{Error, Workspace};

/// A verifier as a person names it: `id`, `id@1.2.0`, or with a requirement such as `id@^1`.
#[derive(Clone, Debug)]
pub struct Reference {
    id: Name,
    exact: Option<Version>,
    requirement: Option<VersionReq>,
}

impl FromStr for Reference {
    type Err = laas_evidence::NotAName;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        // An id may hold an `@` itself, as a person's address does.
        let versioned = text.rsplit_once('@').and_then(|(id, version)| {
            // A bare `1.2` means 1.2.*, and not every later 1.*.
            let operator = if version.starts_with(|c: char| c.is_ascii_digit()) { "=" } else { "" };
            Some((id, version, format!("{operator}{version}").parse().ok()?))
        });
        Ok(match versioned {
            Some((id, version, requirement)) => Self {
                id: id.parse()?,
                exact: version.parse().ok(),
                requirement: Some(requirement),
            },
            None => Self { id: text.parse()?, exact: None, requirement: None },
        })
    }
}

impl Reference {
    /// The verifier's id.
    pub fn id(&self) -> &Name {
        &self.id
    }

    /// Whether it gives one exact version.
    pub(crate) fn is_exact(&self) -> bool {
        self.exact.is_some()
    }

    /// Whether a verifier is one of those that it allows.
    pub(crate) fn names(&self, verifier: &Verifier) -> bool {
        self.id == verifier.whole.id && self.allows(&verifier.version)
    }

    fn allows(&self, version: &Version) -> bool {
        match (&self.exact, &self.requirement) {
            (Some(exact), _) => exact.cmp_precedence(version).is_eq(),
            (None, requirement) => {
                requirement.as_ref().is_none_or(|requirement| requirement.matches(version))
            }
        }
    }
}

/// Everything that has been put forward, as it stands under the pinned bundle.
pub fn list(snapshot: &Snapshot, at: Timestamp) -> Vec<Listing> {
    let mut listings: Vec<_> = snapshot
        .ledger()
        .qualifications()
        .flat_map(Qualification::by_scope)
        .map(|known| listing(snapshot, &known, at))
        .collect();
    listings.sort_by(|a, b| (&a.verifier_id, &a.version).cmp(&(&b.verifier_id, &b.version)));
    listings
}

/// The highest version that a reference allows, with every attempt.
pub fn show(
    snapshot: &Snapshot,
    reference: &Reference,
    at: Timestamp,
) -> Result<Vec<Listing>, Error> {
    let known = snapshot.ledger().qualifications_of(&reference.id);
    let highest =
        known.iter().map(|q| &q.verifier.version).filter(|version| reference.allows(version)).max();
    let absent = || {
        Error::request(
            format!("the registry has no such version of `{}`", reference.id),
            "`laas registry list` shows what it has",
        )
    };
    let highest = highest.ok_or_else(absent)?;
    let shown = known.iter().filter(|q| q.verifier.version == *highest);
    Ok(shown
        .flat_map(Qualification::by_scope)
        .map(|q| Listing { attempts: q.attempts.clone(), ..listing(snapshot, &q, at) })
        .collect())
}

fn listing(snapshot: &Snapshot, known: &Qualification, at: Timestamp) -> Listing {
    let best = snapshot
        .bundle()
        .map_or(Err(Standing::PolicyChanged), |bundle| known.best(&bundle.criteria(), at));
    let last_granted = known.attempts.iter().rfind(|judged| judged.attempt.grant.is_some());
    let shown = best.ok().map(|held| held.judged).or(last_granted).or(known.attempts.last());
    let grant = shown.and_then(|judged| judged.attempt.grant.as_ref());
    Listing {
        verifier_id: known.verifier.whole.id.clone(),
        version: known.verifier.version.clone(),
        kind: known.verifier.whole.kind,
        lineage: known.verifier.whole.lineage.clone(),
        fingerprint: known.verifier.fingerprint(),
        actor_id: known.actor.id.clone(),
        actor_fingerprint: known.actor.fingerprint(),
        claim_class: known.claim_class.clone(),
        scope: shown.map(|judged| judged.attempt.scope.clone()).unwrap_or_default(),
        decides: shown.and_then(|judged| judged.attempt.decides.clone()),
        standing: best.err().unwrap_or(Standing::Current),
        ct_ceiling: best.ok().map(|held| held.ct_ceiling),
        independence_basis: grant.map(|grant| grant.independence_basis),
        expires_at: grant.map(|grant| grant.expires_at),
        dossier_id: shown.map(|judged| judged.attempt.dossier),
        barred_from_ct: known.bars().map(|(tier, _)| tier).min(),
        attempts: Vec::new(),
    }
}

/// Signs one event that brings no evidence, and gives its number.
pub(crate) fn record(
    workspace: &Workspace,
    event: Event,
    reason: Option<String>,
) -> Result<u64, Error> {
    let (mut publisher, key) = workspace.publisher(event.topic())?;
    Ok(publisher.append(event, &[], reason, &key, Timestamp::now())?)
}

/// An early end, as it was recorded.
#[derive(Serialize)]
pub struct Ended {
    /// The event's number in the log.
    pub sequence: u64,
    /// The other versions whose passes it revoked.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub also_revoked: BTreeSet<String>,
}

/// Revokes what a version has earned or, given a time, makes it expire then at the latest.
pub fn end(
    workspace: &Workspace,
    reference: &Reference,
    (actor, claim_class): (Option<Name>, Option<Name>),
    expires_at: Option<Timestamp>,
    reason: String,
) -> Result<Ended, Error> {
    let inexact = || {
        Error::request(
            "this takes an exact version",
            format!("write it as `{}@1.2.0`", reference.id),
        )
    };
    let version = reference.exact.clone().ok_or_else(inexact)?;
    let before = workspace.snapshot()?;
    let stacks = before.ledger().qualifications().map(|known| &known.verifier);
    let stacks = stacks.filter(|it| it.members.iter().any(|member| member.id == reference.id));
    let stacks = Vec::from_iter(BTreeSet::from_iter(stacks.map(Verifier::pin)));
    if before.ledger().qualifications_of(&reference.id).is_empty() && !stacks.is_empty() {
        let fault =
            format!("`{}` has earned nothing alone, and is a member of others", reference.id);
        return Err(Error::request(fault, format!("end each of those: {}", stacks.join(", "))));
    }
    let named = before.ledger().qualifications().filter(|it| reference.names(&it.verifier));
    let grants = named.flat_map(|it| &it.attempts).filter_map(|it| it.attempt.grant.as_ref());
    let last = grants.map(|grant| grant.expires_at).max().filter(|last| *last > Timestamp::now());
    if let Some(last) = last.filter(|last| expires_at >= Some(*last)) {
        return Err(Error::request(
            format!("it expires at {last} already"),
            "give an earlier time",
        ));
    }
    let ending = Ending { verifier: reference.id.clone(), version, actor, claim_class, expires_at };
    let sequence = record(workspace, Event::Ended(ending), Some(reason))?;
    let revoked = |snapshot: &Snapshot| {
        let others = snapshot.ledger().qualifications().filter(|it| !reference.names(&it.verifier));
        let passes = others.flat_map(|it| &it.attempts).filter(|it| it.attempt.grant.is_some());
        let revoked = passes.filter(|it| it.revoked);
        BTreeSet::from_iter(revoked.map(|it| (it.sequence, it.attempt.verifier.pin())))
    };
    let newly = &revoked(&workspace.snapshot()?) - &revoked(&before);
    Ok(Ended { sequence, also_revoked: newly.into_iter().map(|(_, pin)| pin).collect() })
}

/// Withdraws the failure that a dossier showed.
pub fn withdraw(workspace: &Workspace, dossier: &str, reason: String) -> Result<u64, Error> {
    let snapshot = workspace.snapshot()?;
    let dossier = crate::verification::resolve(&snapshot, dossier)?;
    let owner = snapshot
        .ledger()
        .qualifications()
        .find(|q| q.attempts.iter().any(|j| j.attempt.dossier == dossier));
    let not_one = || {
        Error::request(
            format!("{dossier} is not a dossier"),
            "`laas registry show` gives each attempt's",
        )
    };
    let verifier = owner.ok_or_else(not_one)?.verifier.whole.id.clone();
    record(workspace, Event::Withdrawn { verifier, dossier }, Some(reason))
}

/// Signs the workspace's bundle as the policy, and says whether it was not that already.
pub fn pin(workspace: &Workspace) -> Result<bool, Error> {
    let bundle = workspace.bundle()?;
    let (mut publisher, key) = workspace.publisher(None)?;
    Ok(publisher.pin(&bundle, &key, Timestamp::now())?)
}

/// Makes a key for this user. A validator then adds it.
pub fn new_key(workspace: &Workspace) -> Result<PublicKey, Error> {
    if workspace.registry().exists() {
        workspace.keys.check_outside(&workspace.root)?;
    }
    Ok(workspace.keys.generate()?.public())
}

/// Lets a key sign.
pub fn add_key(workspace: &Workspace, key: TrustedKey) -> Result<u64, Error> {
    record(workspace, Event::KeyAdded(key), None)
}

/// Stops a key from signing, and leaves the revoker in its place in the workspace's trust file.
pub fn revoke_key(
    workspace: &Workspace,
    key: PublicKey,
    compromised: bool,
    reason: String,
) -> Result<u64, Error> {
    let (mut publisher, signer) = workspace.publisher(None)?;
    revoke_as(workspace, &mut publisher, &signer, (key, compromised), reason)
}

/// Replaces the user's validator key with a new one. What the old one signed stands.
pub fn rotate_key(workspace: &Workspace, reason: String) -> Result<TrustedKey, Error> {
    workspace.keys.check_outside(&workspace.root)?;
    let (mut publisher, old) = workspace.publisher(None)?;
    if old.is_held_elsewhere() {
        let help =
            "`laas key link` and `laas key add` its successor, and `laas key revoke` it with that";
        return Err(Error::request(
            "a program holds this key, and its successor would be a file",
            help,
        ));
    }
    let new = workspace.keys.generate()?;
    let held = publisher.ledger().keys().find(|state| state.key.key == old.public());
    let held = held.ok_or(laas_registry::RegistryError::NotAValidator(old.public()))?;
    let successor = TrustedKey { key: new.public(), ..held.key.clone() };
    publisher.append(
        Event::KeyAdded(successor.clone()),
        &[],
        Some(reason.clone()),
        &old,
        Timestamp::now(),
    )?;
    revoke_as(workspace, &mut publisher, &new, (old.public(), false), reason)?;
    Ok(successor)
}

fn revoke_as(
    workspace: &Workspace,
    publisher: &mut laas_registry::Publisher,
    signer: &laas_evidence::SecretKey,
    (key, compromised): (PublicKey, bool),
    reason: String,
) -> Result<u64, Error> {
    let sequence = publisher.append(
        Event::KeyRevoked { key, compromised },
        &[],
        Some(reason),
        signer,
        Timestamp::now(),
    )?;
    let path = workspace.own_trust_file();
    let (trusted, replaced) =
        (read_text(&path)?, [key, signer.public()].map(|key| key.to_string()));
    let kept = trusted
        .lines()
        .filter(|line| !replaced.iter().any(|key| line.trim_start().starts_with(key)));
    let revoker = publisher.ledger().keys().filter(|state| state.key.key == signer.public());
    let lines: Vec<_> =
        kept.map(str::to_owned).chain(revoker.map(|state| state.key.to_string())).collect();
    write_whole(&path, (lines.join("\n") + "\n").as_bytes(), false)?;
    Ok(sequence)
}
