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
    pub fn append(
        &mut self,
        digest: Digest,
        event: &Event,
        key: &SecretKey,
    ) -> Result<(), RegistryError> {
        self.tree.push(line_for(self.size() + 1, digest, event));
        self.digests.push(digest);
        let envelope = Envelope::seal(PAYLOAD_TYPE, &canonical_json(&self.checkpoint()), key)
            .map_err(|cause| RegistryError::Refused(cause.to_string()))?;
        self.signed_checkpoint = String::from_utf8_lossy(&canonical_json(&envelope)).into_owned();
        Ok(())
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
            return refuse("it has fewer events, so it is an older copy or was rolled back");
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

/// The test vectors that Certificate Transparency publishes for RFC 6962.
#[cfg(test)]
mod tests {
    use super::*;

    const LEAVES: [&str; 8] =
        ["", "\0", "\x10", " !", "01", "@ABC", "PQRSTUVW", "`abcdefghijklmno"];
    const ROOTS: [&str; 8] = [
        "6e340b9cffb37a989ca544e6bb780a2c78901d3fb33738768511a30617afa01d",
        "fac54203e7cc696cf0dfcb42c92a1d9dbaf70ad9e621f4bd8d98662f00e3c125",
        "aeb6bcfe274b70a14fb067a5e5578264db0fa9b51af5e0ba159158f329e06e77",
        "d37ee418976dd95753c1c73862b9398fa2a2cf9b4ff0fdfe8b30cd95209614b7",
        "4e3bbb1f7b478dcfe71fb631631519a3bca12c9aefca1612bfce4c13a86264d4",
        "76e67dadbcdf1e10e1b74ddc608abd2f98dfb16fbce75277b5232a127f2087ef",
        "ddb89be403809e325750d3d263cd78929c2942b7942a34b77e122c9594a74c8c",
        "5dc9da79a70659a9ad559cb701ded9a2ab9d823aad2f4960cfe370eff4604328",
    ];

    fn log(size: usize) -> Log {
        let mut log = Log::default();
        LEAVES[..size].iter().for_each(|leaf| log.tree.push(leaf.to_string()));
        log
    }

    #[test]
    fn roots_match() {
        assert_eq!(std::array::from_fn(|at| log(at + 1).checkpoint().root.hex()), ROOTS);
    }

    #[test]
    fn proofs_match() {
        let inclusion = [
            "96a296d224f285c67bee93c30f8a309157f0daa35dc5b87e410b78630a09cfc7",
            "5f083f0a1a33ca076a95279832580db3e0ef4584bdff1f54c8a360f50de3031e",
            "6b47aaf29ee3c2af9af889bc1fb9254dabd31177f16232dd6aab035ca39bf6e4",
        ];
        assert_eq!(log(8).prove_inclusion(1).unwrap().hashes, inclusion);
        let consistency = [
            "0ebc5d3437fbe2db158b9f126a1d118e308181031d0a949f8dededebc558ef6a",
            "ca854ea128ed050b41b35ffc1b87b8eb2bde461e9e3b5596ece6b9d5975a0ae0",
            ROOTS[3],
        ];
        assert_eq!(log(8).prove_consistency(&log(6).checkpoint()).unwrap().hashes, consistency);
    }

    #[test]
    fn only_a_true_earlier_root_is_consistent() {
        for (new, old) in (1..=8).flat_map(|new| (1..=new).map(move |old| (new, old))) {
            let earlier = log(old).checkpoint();
            assert!(log(new).prove_consistency(&earlier).is_ok());
            let forked = Checkpoint { root: Digest::of("other"), ..earlier };
            assert!(log(new).prove_consistency(&forked).is_err(), "{old} to {new}");
        }
    }
}
