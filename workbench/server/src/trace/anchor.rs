//! Signed Merkle roots, each over the entries of every chain since the one before.

use ct_merkle::mem_backed_tree::MemoryBackedTree;
use jiff::Timestamp;
use laas_evidence::{Digest, Envelope, PublicKey, Role, SecretKey, TrustedKeys, canonical_json};
use laas_registry::Ledger;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use sha2::Sha256;

use super::STRATA;
use crate::archive::Place;
use crate::store::Leaf;
use crate::{Error, Transaction};

const PAYLOAD_TYPE: &str = "application/vnd.laas.anchor.v1+json";
/// An anchor is made once this many entries wait for one, which bounds the pause to make it.
pub(crate) const MAX_SPAN: u64 = 2048;

/// An RFC 6962 tree whose leaves are entries' hashes.
pub(crate) type Tree = MemoryBackedTree<Sha256, [u8; 32]>;

/// A gate's commitment to one stretch of its trace.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Anchor {
    /// The gate's id.
    pub gate: String,
    /// From 1.
    pub number: u64,
    /// The digest of the anchor before.
    pub previous: Option<Digest>,
    /// The first entry that it covers.
    pub first: u64,
    /// The last.
    pub last: u64,
    /// When the anchor before was made, or for the first, when the trace began.
    #[schemars(with = "String")]
    pub from: Timestamp,
    /// When it was made.
    #[schemars(with = "String")]
    pub until: Timestamp,
    /// The root of those entries' tree.
    pub root: Digest,
    /// How many decisions each stratum had before them: allowed at CT0 to CT4, and then blocked.
    pub decisions_before: [u64; STRATA],
    /// How many it had after them. These show an auditor when one is left out.
    pub decisions_after: [u64; STRATA],
    /// The bits of the obligations that applied to any of them.
    pub obligations_applied: u16,
}

/// Whose signatures a reader accepts.
pub struct Signers<'a> {
    /// Keys that it was given.
    pub trusted: &'a TrustedKeys,
    /// A verified registry, whose keys it accepts as well.
    pub ledger: Option<&'a Ledger>,
}

impl Signers<'_> {
    /// The keys that may sign in a role now.
    pub fn keys(&self, role: Role) -> impl Iterator<Item = PublicKey> {
        let known = self.ledger.into_iter().flat_map(Ledger::keys);
        let current = known.filter(move |state| !state.revoked && state.key.roles.contains(&role));
        current.map(|state| state.key.key).chain(self.trusted.in_role(role))
    }

    /// A key that was replaced in good order still answers for what it signed. A compromised
    /// one answers only for anchors that a later one builds on.
    pub(crate) fn accept(&self, key: PublicKey, role: Role, is_last: bool) -> bool {
        let known = self.ledger.and_then(|ledger| ledger.keys().find(|state| state.key.key == key));
        let in_role = self.trusted.grants(key, role)
            || known.is_some_and(|state| state.key.roles.contains(&role));
        in_role && !(is_last && known.is_some_and(|state| state.compromised))
    }
}

impl Anchor {
    /// Whether these can be all that a file of this name held. An archive's names give a number.
    pub fn fit_name(envelopes: &[Envelope], name: &str) -> bool {
        let is_at = |place: Place, one| Self::open(one).is_ok_and(|it| it.0.number == place.number);
        Place::of(name).is_none_or(|place| envelopes.iter().any(|one| is_at(place, one)))
    }

    /// What entries and the next anchor call it.
    pub fn digest(&self) -> Digest {
        Digest::of_json(self)
    }

    pub(crate) fn open(envelope: &Envelope) -> Result<(Self, PublicKey), Error> {
        let unsound = |cause: &dyn std::fmt::Display| {
            Error::Unsound(format!("an anchor is unsound: {cause}"))
        };
        let (payload, signer) = envelope.open(PAYLOAD_TYPE).map_err(|cause| unsound(&cause))?;
        Ok((serde_json::from_slice(&payload).map_err(|cause| unsound(&cause))?, signer))
    }

    /// Opens anchors that must each follow the last, and be signed by a gate.
    pub(crate) fn open_run(envelopes: &[Envelope], signers: &Signers) -> Result<Vec<Self>, Error> {
        let mut run: Vec<Self> = Vec::with_capacity(envelopes.len());
        for envelope in envelopes {
            let (anchor, signer) = Self::open(envelope)?;
            let fault = match run.last() {
                _ if !signers.accept(signer, Role::Gate, run.len() + 1 == envelopes.len()) => {
                    "is not signed by a trusted gate key"
                }
                Some(before) if !anchor.follows(before) => "does not follow the one before it",
                _ if anchor.last < anchor.first => "covers no entries",
                _ => {
                    run.push(anchor);
                    continue;
                }
            };
            return Err(Error::Unsound(format!("anchor {} {fault}", anchor.number)));
        }
        Ok(run)
    }

    fn follows(&self, before: &Self) -> bool {
        (self.previous, self.first, self.number)
            == (
                Some(before.digest()),
                before.last.saturating_add(1),
                before.number.saturating_add(1),
            )
            && (&self.gate, self.from, self.decisions_before)
                == (&before.gate, before.until, before.decisions_after)
    }

    /// Checks a run against anchors that were kept elsewhere. With `whole`, each must be in it.
    pub(crate) fn check_against(run: &[Self], kept: &[Envelope], whole: bool) -> Result<(), Error> {
        let first = run.first().map_or(1, |anchor| anchor.number);
        let mut compared = kept.is_empty();
        for envelope in kept {
            let (outside, _) = Self::open(envelope)?;
            let own =
                outside.number.checked_sub(first).and_then(|at| run.get(usize::try_from(at).ok()?));
            compared |= own.is_some();
            if own.map_or(whole, |own| *own != outside) {
                let number = outside.number;
                return Err(Error::Unsound(format!(
                    "anchor {number} is not the one that was kept, so the trace was cut short or rewritten"
                )));
            }
        }
        compared.then_some(()).ok_or_else(|| {
            Error::Unsound("none of the anchors that were kept is of this period".to_owned())
        })
    }
}

/// What a stretch of entries adds up to.
#[derive(Default)]
pub(crate) struct Span {
    pub tree: Tree,
    pub decisions: [u64; STRATA],
    pub obligations: u16,
}

impl Span {
    pub fn after(decisions: [u64; STRATA]) -> Self {
        Self { decisions, ..Self::default() }
    }

    pub fn push(&mut self, &Leaf { hash, stratum, obligations, .. }: &Leaf) {
        self.tree.push(hash.bytes());
        self.obligations |= obligations;
        stratum
            .and_then(|at| self.decisions.get_mut(usize::from(at)))
            .into_iter()
            .for_each(|count| *count += 1);
    }

    pub fn root(tree: &Tree) -> Digest {
        <[u8; 32]>::from(*tree.root().as_bytes()).into()
    }
}

impl Transaction<'_> {
    pub(crate) fn unanchored(&self) -> u64 {
        self.tail.sequence.saturating_sub(self.tail.anchored.map_or(0, |(last, _)| last))
    }

    pub(crate) fn check_gate_key(&self, key: &SecretKey) -> Result<(), Error> {
        let holder = self.policy.holder(key.public(), Role::Gate);
        holder.map(drop).ok_or_else(|| {
            Error::Unavailable(
                "the gate's key is not a current `gate` key of the registry".to_owned(),
            )
        })
    }

    /// Signs a root over every entry that has none yet.
    pub fn anchor(&mut self, key: &SecretKey) -> Result<(), Error> {
        self.check_gate_key(key)?;
        if self.unanchored() == 0 {
            return Ok(());
        }
        let before = self.store.last_anchor()?.as_ref().map(Anchor::open).transpose()?;
        let before = before.map(|(anchor, _)| anchor);
        let (first, decisions_before) =
            before.as_ref().map_or((1, [0; STRATA]), |a| (a.last + 1, a.decisions_after));
        let leaves = self.store.leaves(first, self.tail.sequence)?;
        let began = leaves.first().map_or(self.now, |leaf| leaf.at);
        let mut span = Span::after(decisions_before);
        leaves.iter().for_each(|leaf| span.push(leaf));
        let anchor = Anchor {
            gate: self.gate_id.to_owned(),
            number: before.as_ref().map_or(1, |anchor| anchor.number + 1),
            previous: before.as_ref().map(Anchor::digest),
            first,
            last: self.tail.sequence,
            from: before.map_or(began, |anchor| anchor.until),
            until: self.now,
            root: Span::root(&span.tree),
            decisions_before,
            decisions_after: span.decisions,
            obligations_applied: span.obligations,
        };
        let signed = Envelope::seal(PAYLOAD_TYPE, &canonical_json(&anchor), key)?;
        self.store.add_anchor(anchor.number, anchor.last, anchor.digest(), &signed)?;
        self.tail.anchored = Some((anchor.last, anchor.digest()));
        Ok(())
    }
}
