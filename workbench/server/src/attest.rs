//! A signed sample of one period's trace, which an auditor checks with no access to the gate.
//!
//! The anchors say how many decisions each stratum had, and each decision carries its place in its
//! stratum. The places to sample follow from those counts and a seed. So a reader can tell that
//! every blocked outcome is there, and that the rest were not picked by hand. A gate that chose the
//! seed could try several, so the seed is the auditor's, or else every decision is taken.

use std::collections::{BTreeMap, BTreeSet};

use ct_merkle::{InclusionProof, RootHash};
use jiff::Timestamp;
use laas_evidence::{Digest, Envelope, PublicKey, Role, SecretKey, canonical_json};
use laas_policy::{Bundle, Obligation};
pub use laas_results::live::{Attested, Coverage, Summary};
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::Error;
use crate::store::Leaf;
use crate::trace::{Anchor, Decided, Entry, Event, STRATA, Signers, Span, Trace, Tree};

const SUMMARY_TYPE: &str = "application/vnd.laas.attestation.v1+json";
const COUNTERSIGNATURE_TYPE: &str = "application/vnd.laas.countersignature.v1+json";
/// CT0 to CT2 are sampled at one part in this many of the size for CT3 and CT4.
const LOWER_TIER_SHARE: u64 = 10;
/// The most decisions that are taken whole for want of a seed.
const MAX_UNSAMPLED: u64 = 100_000;

/// The file.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Attestation {
    /// A [`Summary`], signed by the gate.
    pub summary: Envelope,
    /// Every anchor of the period.
    pub anchors: Vec<Envelope>,
    /// In the order of the trace.
    pub sample: Vec<Sampled>,
    /// Auditors' signatures on the summary, and so on the sample's root.
    pub countersignatures: Vec<Envelope>,
}

/// One entry, and the proof that its anchor covers it.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Sampled {
    /// The entry's exact text.
    pub entry: String,
    /// The hashes of its RFC 6962 inclusion proof, in hex.
    pub proof: String,
}

/// Which part of a trace to attest, and how.
pub struct Scope {
    /// It is widened to whole anchors.
    pub period: std::ops::Range<Timestamp>,
    /// The auditor chooses it once the period is over. With none, every decision is taken.
    pub seed: Option<String>,
    /// The last anchor that the auditor held when they chose the seed. The period ends with it.
    pub last_anchor: Option<Envelope>,
    /// See [`Summary::size`].
    pub size: u64,
}

fn unsound<T>(fault: impl Into<String>) -> Result<T, Error> {
    Err(Error::Unsound(fault.into()))
}

/// The stratum and place of each decision that is due: one from each of a number of equal slices.
fn due(first: &Anchor, last: &Anchor, seed: &str, size: u64) -> impl Iterator<Item = (usize, u64)> {
    let ranges = first.decisions_before.into_iter().zip(last.decisions_after).enumerate();
    ranges.flat_map(move |(stratum, (start, end))| {
        let population = end.saturating_sub(start);
        let slices = population.min(quota(stratum, size));
        let edge = move |slice: u64| {
            (u128::from(slice) * u128::from(population) / u128::from(slices)) as u64
        };
        (0..slices).map(move |slice| {
            let draw = Digest::of(format!("{seed} {stratum} {slice}")).bytes();
            let draw = u64::from_be_bytes(draw.first_chunk().copied().unwrap_or_default());
            (stratum, start + edge(slice) + draw % (edge(slice + 1) - edge(slice)))
        })
    })
}

/// Whether the seed decides which decisions are left out.
fn rests_on_seed(summary: &Summary) -> bool {
    let mut strata = summary.decisions.iter().enumerate();
    strata.any(|(stratum, population)| quota(stratum, summary.size) < *population)
}

fn quota(stratum: usize, size: u64) -> u64 {
    match stratum {
        0..=2 => size.div_ceil(LOWER_TIER_SHARE),
        3 | 4 => size,
        _ => u64::MAX,
    }
}

fn populations(first: &Anchor, last: &Anchor) -> [u64; STRATA] {
    let mut decisions = last.decisions_after;
    decisions
        .iter_mut()
        .zip(first.decisions_before)
        .for_each(|(after, before)| *after = after.saturating_sub(before));
    decisions
}

fn why_not(obligation: Obligation, bundle: &Bundle) -> String {
    match (bundle.enforced_from(obligation), obligation) {
        (None, _) => "the bundle does not enforce it".to_owned(),
        (_, Obligation::SelfReport) => "no actor reported a tier".to_owned(),
        (_, Obligation::Aggregation) => "no action added to a window".to_owned(),
        (_, Obligation::UntrustedInput) => "no action had untrusted input".to_owned(),
        (_, Obligation::Vendor) => "no tool used a vendor".to_owned(),
        (Some(floor), Obligation::Independence | Obligation::Qualification) => {
            format!("no action relied on a verifier at {floor} or above")
        }
        (Some(floor), _) => format!("no action reached {floor}"),
    }
}

impl Trace {
    /// Draws and signs the sample of the anchored entries in a period.
    pub fn attest(
        &self,
        scope: &Scope,
        bundle: &Bundle,
        key: &SecretKey,
    ) -> Result<Attestation, Error> {
        let opened =
            self.anchors()?.into_iter().map(|envelope| Ok((Anchor::open(&envelope)?.0, envelope)));
        let mut opened = opened.collect::<Result<Vec<_>, Error>>()?;
        if let Some(held) = &scope.last_anchor {
            let at = opened.iter().position(|(_, own)| own == held);
            opened.truncate(
                at.ok_or(Error::NotFound("anchor in the trace as the last one given"))? + 1,
            );
        }
        // A clock that was put back leaves anchors out of order, and a run has no gaps.
        let overlaps = |(anchor, _): &(Anchor, Envelope)| {
            anchor.until >= scope.period.start && anchor.from <= scope.period.end
        };
        opened.truncate(opened.iter().rposition(overlaps).map_or(0, |last| last + 1));
        let (run, anchors): (Vec<_>, Vec<_>) =
            opened.into_iter().skip_while(|anchor| !overlaps(anchor)).unzip();
        let (first, last) =
            run.first().zip(run.last()).ok_or(Error::NotFound("period in the trace"))?;
        let all: u64 = populations(first, last).iter().sum();
        let (seed, size) = match &scope.seed {
            Some(seed) => (seed.clone(), scope.size),
            None if all <= MAX_UNSAMPLED => (String::new(), scope.size.max(all * LOWER_TIER_SHARE)),
            None => {
                return Err(Error::Malformed(format!(
                    "the period has {all} decisions, too many to take whole; give the auditor its anchors, and ask them for a `--seed`"
                )));
            }
        };
        let due: BTreeSet<_> = due(first, last, &seed, size).collect();

        let (mut sample, mut chosen, mut covered) = (Vec::new(), Tree::new(), BTreeMap::new());
        let mut seen = 0;
        for anchor in &run {
            let (mut span, mut wanted) = (Span::after(anchor.decisions_before), Vec::new());
            for (at, leaf) in self.store.leaves(anchor.first, anchor.last)?.iter().enumerate() {
                let Leaf { sequence, hash, stratum, obligations, .. } = *leaf;
                let place = stratum
                    .map(usize::from)
                    .and_then(|stratum| Some((stratum, *span.decisions.get(stratum)?)));
                span.push(leaf);
                // The first entry that an obligation applied to comes too.
                if place.is_some_and(|place| due.contains(&place)) || obligations & !seen != 0 {
                    seen |= obligations;
                    let applied =
                        Obligation::ALL.into_iter().filter(|o| obligations & o.bit() != 0);
                    applied
                        .for_each(|obligation| _ = covered.entry(obligation).or_insert(sequence));
                    chosen.push(hash.bytes());
                    wanted.push((at, sequence));
                }
            }
            for (at, sequence) in wanted {
                let entry = self.store.entry_text(sequence)?.unwrap_or_default();
                sample.push(Sampled {
                    entry,
                    proof: hex::encode(span.tree.prove_inclusion(at).as_bytes()),
                });
            }
        }
        let coverage = |obligation: Obligation| {
            let coverage = covered.get(&obligation).map_or_else(
                || Coverage::NotApplicable(why_not(obligation, bundle)),
                |at| Coverage::Entry(*at),
            );
            (obligation.id().to_owned(), coverage)
        };
        let summary = Summary {
            gate: last.gate.clone(),
            from: first.from,
            until: last.until,
            last_anchor: last.digest(),
            seed,
            size,
            decisions: populations(first, last),
            root: Span::root(&chosen),
            obligations: Obligation::ALL.map(coverage).into(),
        };
        let summary = Envelope::seal(SUMMARY_TYPE, &canonical_json(&summary), key)?;
        Ok(Attestation { summary, anchors, sample, countersignatures: Vec::new() })
    }
}

fn open<T: DeserializeOwned>(
    envelope: &Envelope,
    payload_type: &str,
    what: &str,
) -> Result<(T, PublicKey), Error> {
    let (payload, signer) = envelope
        .open(payload_type)
        .or_else(|cause| unsound(format!("{what} is unsound: {cause}")))?;
    Ok((
        serde_json::from_slice(&payload)
            .or_else(|cause| unsound(format!("{what} cannot be read: {cause}")))?,
        signer,
    ))
}

impl Attestation {
    /// Checks it with nothing but keys. `kept` are anchors that the auditor got by another route.
    pub fn verify(&self, signers: &Signers, kept: &[Envelope]) -> Result<Attested, Error> {
        let (summary, gate_key): (Summary, _) = open(&self.summary, SUMMARY_TYPE, "the summary")?;
        if !signers.accept(gate_key, Role::Gate, true) {
            return unsound("the summary is not signed by a trusted gate key");
        }
        let run = Anchor::open_run(&self.anchors, signers)?;
        Anchor::check_against(&run, kept, false)?;
        let ends = run.first().zip(run.last()).filter(|(first, last)| {
            (&summary.gate, summary.from, summary.until) == (&last.gate, first.from, last.until)
                && (summary.last_anchor, summary.decisions)
                    == (last.digest(), populations(first, last))
        });
        let Some((first, last)) = ends.filter(|_| summary.size > 0) else {
            return unsound("the anchors are not those of the summary's period");
        };

        let mut chosen = Tree::new();
        let entries = self.sample.iter().map(|sampled| {
            chosen.push(Digest::of(&sampled.entry).bytes());
            sampled.check(&run)
        });
        let entries = entries.collect::<Result<BTreeMap<_, _>, _>>()?;
        let places: BTreeSet<_> =
            entries.values().map(|decided| (decided.stratum(), decided.stratum_index)).collect();
        if let Some((stratum, place)) =
            due(first, last, &summary.seed, summary.size).find(|place| !places.contains(place))
        {
            let what = if stratum == STRATA - 1 {
                "blocked outcome".to_owned()
            } else {
                format!("sampled CT{stratum} decision")
            };
            return unsound(format!("a {what} is missing: number {} of its kind", place + 1));
        }
        if Span::root(&chosen) != summary.root {
            return unsound("the sample is not the one that was signed");
        }
        let applied = run.iter().fold(0, |bits, anchor| bits | anchor.obligations_applied);
        let unaccounted = Obligation::ALL.into_iter().find(|obligation| {
            match summary.obligations.get(obligation.id()) {
                Some(Coverage::Entry(at)) => {
                    !entries.get(at).is_some_and(|decided| decided.applied(*obligation))
                }
                Some(Coverage::NotApplicable(_)) => applied & obligation.bit() != 0,
                None => true,
            }
        });
        if let Some(obligation) = unaccounted {
            return unsound(format!("{} is not accounted for", obligation.id()));
        }

        let mut auditors = Vec::new();
        for envelope in &self.countersignatures {
            let (signed, auditor): (Summary, _) =
                open(envelope, COUNTERSIGNATURE_TYPE, "a countersignature")?;
            if signed != summary {
                return unsound("a countersignature is for another sample");
            }
            // A key that can sign for a gate is not independent of it.
            let independent = signers.accept(auditor, Role::Auditor, true)
                && !signers.accept(auditor, Role::Gate, false);
            auditors.extend(Some(auditor).filter(|key| independent && !auditors.contains(key)));
        }
        let sampled = std::array::from_fn(|stratum| {
            places.range((stratum, 0)..(stratum + 1, 0)).count() as u64
        });
        let gate_chose_seed =
            rests_on_seed(&summary) && summary.seed == summary.last_anchor.to_string();
        auditors.retain(|_| !gate_chose_seed);
        Ok(Attested { summary, sampled, auditors, gate_chose_seed })
    }

    /// Verifies it, and adds an auditor's signature. If it is a sample, `seed` is the one that the
    /// auditor chose, and `kept` are the anchors that they held when they chose it.
    pub fn countersign(
        &mut self,
        signers: &Signers,
        kept: &[Envelope],
        seed: Option<&str>,
        key: &SecretKey,
    ) -> Result<Attested, Error> {
        let Attested { summary, auditors, gate_chose_seed, .. } = self.verify(signers, kept)?;
        if rests_on_seed(&summary) {
            if gate_chose_seed || seed != Some(&summary.seed) {
                return unsound(
                    "the sample was not drawn by a seed that you chose; give yours with `--seed`",
                );
            }
            let last = self.anchors.last();
            if !kept.iter().any(|anchor| Some(anchor) == last) {
                return unsound(
                    "the period ends after the `--anchors` that you held, so the gate could have shaped it to your seed",
                );
            }
        }
        if !auditors.contains(&key.public()) {
            self.countersignatures.push(Envelope::seal(
                COUNTERSIGNATURE_TYPE,
                &canonical_json(&summary),
                key,
            )?);
        }
        let attested = self.verify(signers, kept)?;
        let counts = attested.auditors.contains(&key.public());
        counts.then_some(attested).ok_or(Error::Forbidden(
            "the key is not that of an auditor who is independent of the gate",
        ))
    }
}

impl Sampled {
    /// The decision, if an anchor covers it.
    fn check(&self, run: &[Anchor]) -> Result<(u64, Box<Decided>), Error> {
        let Ok(Entry { sequence, event: Event::Decision(decided), .. }) =
            serde_json::from_str(&self.entry)
        else {
            return unsound("a sampled entry is not a decision");
        };
        let anchor = run
            .get(run.partition_point(|anchor| anchor.last < sequence))
            .filter(|anchor| anchor.first <= sequence);
        let proof = hex::decode(&self.proof)
            .ok()
            .and_then(|bytes| InclusionProof::try_from_bytes(bytes).ok());
        let covered = anchor.zip(proof).is_some_and(|(anchor, proof)| {
            let root = RootHash::<sha2::Sha256>::new(
                anchor.root.bytes().into(),
                (anchor.last - anchor.first).saturating_add(1),
            );
            root.verify_inclusion(&Digest::of(&self.entry).bytes(), sequence - anchor.first, &proof)
                .is_ok()
        });
        if covered {
            Ok((sequence, decided))
        } else {
            unsound(format!("entry {sequence} is not one that was anchored"))
        }
    }
}
