//! The log: one line for each event, then a signed checkpoint of their RFC 6962 Merkle tree.

use ct_merkle::RootHash;
use ct_merkle::mem_backed_tree::MemoryBackedTree;
use laas_evidence::{Digest, Envelope, PublicKey, SecretKey, canonical_json};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use sha2::Sha256;

use crate::{Event, RegistryError};

const PAYLOAD_TYPE: &str = "application/vnd.laas.checkpoint.v1+json";

/// A commitment to the whole log as it stood. One kept elsewhere exposes a rollback or a fork.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Checkpoint {
    /// The digest of the first event, which names the registry.
    pub origin: Digest,
    /// How many events there were.
    pub size: u64,
    /// The root of their tree.
    pub root: Digest,
}

impl Checkpoint {
    /// Reads a signed checkpoint, and says who signed it.
    pub fn open(file: &str, text: &str) -> Result<(Self, PublicKey), RegistryError> {
        let unsound = |cause: &dyn ToString| {
            RegistryError::damaged(
                file,
                format_args!("has no sound checkpoint: {}", cause.to_string()),
            )
        };
        let envelope: Envelope = serde_json::from_str(text).map_err(|cause| unsound(&cause))?;
        let (payload, signer) = envelope.open(PAYLOAD_TYPE).map_err(|cause| unsound(&cause))?;
        Ok((serde_json::from_slice(&payload).map_err(|cause| unsound(&cause))?, signer))
    }
}

/// The hashes that tie a line, or an earlier tree, to a checkpoint, in the order of RFC 6962.
#[derive(Clone, Debug, Serialize)]
pub struct Proof {
    /// For an inclusion proof, the line.
    pub leaf: Option<String>,
    /// The line's index from 0, or the earlier tree's size.
    pub position: u64,
    /// The hashes, in hex.
    pub hashes: Vec<String>,
    /// What they lead to.
    pub checkpoint: Checkpoint,
}

/// A line of the log, taken apart.
pub(crate) struct Line<'a> {
    pub sequence: u64,
    pub text: &'a str,
    pub digest: Digest,
    pub previous: Digest,
    pub topic: Option<&'a str>,
}

#[derive(Clone, Default)]
pub(crate) struct Log {
    tree: MemoryBackedTree<Sha256, String>,
    digests: Vec<Digest>,
    /// The last line of the file.
    pub signed_checkpoint: String,
}

pub(crate) fn line_for(sequence: u64, digest: Digest, event: &Event) -> String {
    let topic = event.topic().map(|name| format!(" {name}")).unwrap_or_default();
    format!("{sequence} {} {}{topic}", digest.hex(), event.kind())
}

impl Log {
    /// Checks that the checkpoint covers exactly these lines, and says who signed it.
    pub fn parse(file: &str, bytes: &[u8]) -> Result<(Self, PublicKey), RegistryError> {
        let altered = || RegistryError::damaged(file, "does not match its checkpoint");
        let text = str::from_utf8(bytes).ok().and_then(|text| text.strip_suffix('\n'));
        let (lines, signed) = text.and_then(|text| text.rsplit_once('\n')).ok_or_else(altered)?;
        let (checkpoint, signer) = Checkpoint::open(file, signed)?;
        // One spelling only, so that not even a space can change unnoticed.
        let respelt =
            serde_json::from_str::<Envelope>(signed).map(|envelope| canonical_json(&envelope));

        let mut log = Self { signed_checkpoint: signed.to_owned(), ..Self::default() };
        for line in lines.split('\n') {
            let digest = line.split(' ').nth(1).and_then(|digits| Digest::from_hex(digits).ok());
            log.digests.push(digest.ok_or_else(altered)?);
            log.tree.push(line.to_owned());
        }
        let exact = respelt.is_ok_and(|respelt| respelt == signed.as_bytes());
        if exact && log.checkpoint() == checkpoint { Ok((log, signer)) } else { Err(altered()) }
    }

    pub fn lines(&self) -> impl Iterator<Item = Line<'_>> {
        let previous = std::iter::once(Digest::of([])).chain(self.digests.iter().copied());
        let lines = self.tree.items().iter().zip(&self.digests).zip(previous).zip(1..);
        lines.map(|(((text, &digest), previous), sequence)| Line {
            sequence,
            text,
            digest,
            previous,
            topic: text.splitn(4, ' ').nth(3),
        })
    }

    pub fn size(&self) -> u64 {
        self.tree.len()
    }

    pub fn last_digest(&self) -> Digest {
        self.digests.last().copied().unwrap_or_else(|| Digest::of([]))
    }

    pub fn checkpoint(&self) -> Checkpoint {
        let root = <[u8; 32]>::from(*self.tree.root().as_bytes()).into();
        let origin = self.digests.first().copied().unwrap_or_else(|| Digest::of([]));
        Checkpoint { origin, size: self.size(), root }
    }

    /// Adds an event's line and signs the new tree.
    pub fn append(&mut self, digest: Digest, event: &Event, key: &SecretKey) {
        self.tree.push(line_for(self.size() + 1, digest, event));
        self.digests.push(digest);
        let envelope = Envelope::seal(PAYLOAD_TYPE, &canonical_json(&self.checkpoint()), key);
        self.signed_checkpoint = String::from_utf8_lossy(&canonical_json(&envelope)).into_owned();
    }

    /// The content of its file.
    pub fn text(&self) -> String {
        format!("{}\n{}\n", self.tree.items().join("\n"), self.signed_checkpoint)
    }

    pub fn prove_inclusion(&self, sequence: u64) -> Option<Proof> {
        let index = usize::try_from(sequence.checked_sub(1)?).ok()?;
        let leaf = self.tree.get(index)?.clone();
        Some(self.proof(Some(leaf), sequence - 1, self.tree.prove_inclusion(index).as_bytes()))
    }

    /// Proves, and checks, that this log is an earlier one with lines added.
    pub fn prove_consistency(&self, earlier: &Checkpoint) -> Result<Proof, RegistryError> {
        let refuse = |reason| Err(RegistryError::NotAnExtension(reason));
        if earlier.origin != self.checkpoint().origin || earlier.size == 0 {
            return refuse("it is a different registry");
        }
        let Some(added) = self.size().checked_sub(earlier.size) else {
            return refuse("it has fewer events, so it was rolled back");
        };
        let proof = self.tree.prove_consistency(added as usize);
        let old_root = RootHash::new(earlier.root.bytes().into(), earlier.size);
        let same_size_differs = added == 0 && *earlier != self.checkpoint();
        if same_size_differs || self.tree.root().verify_consistency(&old_root, &proof).is_err() {
            return refuse("its history differs, so it was forked");
        }
        Ok(self.proof(None, earlier.size, proof.as_bytes()))
    }

    fn proof(&self, leaf: Option<String>, position: u64, hashes: &[u8]) -> Proof {
        let hashes = hashes.chunks(32).map(hex::encode).collect();
        Proof { leaf, position, hashes, checkpoint: self.checkpoint() }
    }
}
