//! Several sources as one numbered run of rows.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};

use laas_evidence::Digest;
use rayon::prelude::*;

use crate::lookalikes::GUARDED;
use crate::partition::{Shape, configured_budget};
use crate::scan::{Spelling, Spellings};
use crate::{Piece, Place, ScanError, Source, column, normalize_name};

/// Rows are numbered in 32 bits.
const MAX_ROWS: u64 = u32::MAX as u64;

/// A piece, and where it lies in the whole set.
#[derive(Clone, Copy)]
pub(crate) struct PlacedPiece {
    pub source: usize,
    pub piece: Piece,
    pub first_row: u32,
}

enum Job {
    Digest(usize),
    Read(PlacedPiece),
}

/// What a job needs of a set's rows, beyond being readable.
#[derive(Clone, Copy, Debug, Default)]
pub struct Demands {
    /// Rows were not selected by their outcome, and no word in doubt counts as an answer. Only
    /// evidence that is recomputed by the rules of its day goes without.
    pub todays_rules: bool,
    /// Each verifier has one `verifier_version`.
    pub one_version: bool,
    /// If only labelled rows are selected, they are a random sample.
    pub random_labels: bool,
}

/// An eval set.
#[derive(Clone)]
pub struct Dataset {
    sources: Arc<[Box<dyn Source>]>,
    first_rows: Vec<u32>,
    pieces: Vec<PlacedPiece>,
    rows: u32,
    budget: usize,
    pub(crate) mapping: Option<String>,
    pub(crate) ruled_out: Vec<&'static str>,
    pub(crate) demands: Demands,
    pub(crate) id_spelling: Spelling,
    /// How the ids are written, once they have been scanned.
    pub(crate) spellings: OnceLock<Spellings>,
    /// The same rows, with their ids hashed in other spellings.
    pub(crate) respelled: OnceLock<Vec<Dataset>>,
}

impl Dataset {
    /// The rows of these sources, one after another. `mapping` is recorded in the evidence.
    pub fn new(sources: Vec<Box<dyn Source>>, mapping: Option<String>) -> Result<Self, ScanError> {
        let (mut first_rows, mut pieces, mut rows) = (Vec::new(), Vec::new(), 0_u32);
        for (at, source) in sources.iter().enumerate() {
            first_rows.push(rows);
            for piece in source.pieces() {
                pieces.push(PlacedPiece { source: at, piece, first_row: rows });
                let more = u32::try_from(piece.rows).ok().and_then(|more| rows.checked_add(more));
                rows = more.ok_or(ScanError::Limit { what: "rows", limit: MAX_ROWS })?;
            }
        }
        Ok(Self {
            sources: sources.into(),
            first_rows,
            pieces,
            rows,
            budget: configured_budget()?,
            mapping,
            ruled_out: Vec::new(),
            demands: Demands::default(),
            id_spelling: Spelling::Canonical,
            spellings: OnceLock::new(),
            respelled: OnceLock::new(),
        })
    }

    /// Sets the bytes that kept rows may take before they go to disk, in place of `LAAS_MEMORY_MB`.
    #[must_use]
    pub fn with_memory_budget(self, budget: usize) -> Self {
        Self { budget, ..self }
    }

    /// Says which of the optional columns the set is known not to have under any name.
    #[must_use]
    pub fn ruling_out(self, is_ruled_out: impl Fn(&str) -> bool) -> Self {
        let optional =
            GUARDED.into_iter().chain([column::INPUT, column::ERROR, column::VERIFIER_VERSION]);
        Self { ruled_out: optional.filter(|name| is_ruled_out(name)).collect(), ..self }
    }

    /// Adds to what its rows must meet.
    pub fn demands_mut(&mut self) -> &mut Demands {
        &mut self.demands
    }

    /// How to partition this many items.
    pub(crate) fn shape<T>(&self, items: usize) -> Shape {
        Shape::new::<T>(items, self.budget)
    }

    /// How many rows there are, selected or not.
    pub fn rows(&self) -> u32 {
        self.rows
    }

    /// Whether any file has this column. For a count table, see [`crate::CountTable::has_column`].
    pub fn has_column(&self, name: &str) -> bool {
        let name = normalize_name(name);
        self.sources.iter().any(|source| source.position(&name).is_some())
    }

    /// The same rows, with their ids hashed in another spelling.
    pub(crate) fn respelled_as(&self, id_spelling: Spelling) -> Self {
        let (spellings, respelled) = Default::default();
        Self { id_spelling, spellings, respelled, ..self.clone() }
    }

    /// Its files, in order.
    pub fn sources(&self) -> &[Box<dyn Source>] {
        &self.sources
    }

    #[expect(clippy::indexing_slicing, reason = "pieces are made from the list of sources")]
    pub(crate) fn source(&self, at: usize) -> &dyn Source {
        self.sources[at].as_ref()
    }

    /// Where a person would find the row with this number.
    pub fn place(&self, row: u32) -> Place {
        let at = self.first_rows.partition_point(|&first| first <= row).saturating_sub(1);
        let position = row - self.first_rows.get(at).unwrap_or(&0);
        let source = self.source(at);
        source.place(position.into())
    }

    /// Reads every piece and takes every file's digest, all in parallel. Returns each thread's
    /// state and the digest of the set.
    ///
    /// Of several errors the earliest in the files is the one reported, whatever the timing.
    pub(crate) fn visit<State: Send>(
        &self,
        start: impl Fn() -> Result<State, ScanError> + Sync,
        read: impl Fn(&mut State, PlacedPiece) -> Result<(), ScanError> + Sync,
        stopped: impl Fn() -> bool + Sync,
    ) -> Result<(Vec<State>, Digest), ScanError> {
        // A digest cannot be shared among threads, so each starts before its file's rows.
        let mut pieces = self.pieces.iter().copied().peekable();
        let mut jobs = Vec::new();
        for at in 0..self.sources.len() {
            jobs.push(Job::Digest(at));
            jobs.extend(std::iter::from_fn(|| pieces.next_if(|s| s.source == at)).map(Job::Read));
        }

        crate::source::keep_freed_memory();
        crate::progress::start(self.rows);
        let (next_job, first_failed) = (AtomicUsize::new(0), AtomicUsize::new(usize::MAX));
        let work = |_| {
            let (mut state, mut digests) =
                (start().map_err(|error| (0, Box::new(error)))?, Vec::new());
            loop {
                let at = next_job.fetch_add(1, Relaxed);
                let abandoned = || first_failed.load(Relaxed) != usize::MAX || stopped();
                let done =
                    match jobs.get(at).filter(|_| at < first_failed.load(Relaxed) && !stopped()) {
                        None => return Ok((state, digests)),
                        Some(Job::Read(placed)) => read(&mut state, *placed)
                            .map(|()| crate::progress::advance(placed.piece.rows)),
                        Some(Job::Digest(source)) => self
                            .source(*source)
                            .digest(&abandoned)
                            .map(|digest| digests.extend(digest)),
                    };
                if let Err(error) = done {
                    first_failed.fetch_min(at, Relaxed);
                    return Err((at, Box::new(error)));
                }
            }
        };
        let threads = rayon::current_num_threads().min(jobs.len());
        let mut outcomes: Vec<_> = (0..threads).into_par_iter().with_max_len(1).map(work).collect();
        outcomes.sort_by_key(|outcome| outcome.as_ref().err().map(|(at, _)| *at));
        let outcomes = outcomes.into_iter().collect::<Result<Vec<_>, _>>().map_err(|(_, e)| *e)?;

        let (states, digests): (Vec<_>, Vec<_>) = outcomes.into_iter().unzip();
        let mut digests = digests.concat();
        digests.sort_unstable();
        let digest =
            if let [only] = digests.as_slice() { *only } else { Digest::of_json(&digests) };
        Ok((states, digest))
    }
}
