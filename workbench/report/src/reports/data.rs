//! Which rows a result was made from, and how to make it again.

use laas_engine::Clustering;
use laas_evidence::EvidenceId;
use laas_results::shell_word;

use super::*;

const FILES_NAMED: usize = 8;
const MAPPING_LINES_SHOWN: usize = 60;

pub(super) fn facts(files: &[String], origin: &Origin) -> Facts {
    let mut names: Vec<_> = files.iter().take(FILES_NAMED).map(code).collect();
    names.extend((files.len() > FILES_NAMED).then(|| format!("{} in all", files.len())));
    Facts::new()
        .with_any("Files", (!files.is_empty()).then(|| names.join(", ")))
        .with("Digest", code(origin.dataset_sha256))
        .and(rows(origin))
}

/// Which rows of the set were counted, and by what.
pub(super) fn rows(origin: &Origin) -> Facts {
    let chosen = &origin.selection;
    let mut rows: Vec<_> = match chosen.all_of.as_slice() {
        [] => chosen.verifier.iter().map(|id| format!("verifier {}", code(id))).collect(),
        members => members.iter().map(|id| format!("member {}", code(id))).collect(),
    };
    rows.extend(
        chosen.split.map(|split| format!("the cases that seed {} kept for certifying", split.seed)),
    );
    rows.extend(chosen.actor.iter().map(|id| format!("actor {}", code(id))));
    rows.extend(chosen.filters.iter().map(|(column, value)| code(format!("{column}={value}"))));
    let rows =
        if rows.is_empty() { "All".to_owned() } else { format!("Those of {}", rows.join(", ")) };
    Facts::new().with("Rows counted", rows).with_any("Counted elsewhere", &origin.counted_by)
}

pub(super) fn clusters(clusters: Clustering) -> Cell {
    let Clustering { count: number, smallest, largest, max_size, max_size_known } = clusters;
    let sizes = match smallest == largest {
        true => count(largest),
        false => format!("{} to {}", count(smallest), count(largest)),
    };
    let limit = match max_size_known {
        true => format!("the bound assumes that none could have more than {}", count(max_size)),
        false => "the largest possible size was not declared, so nothing can pass".to_owned(),
    };
    Cell::detailed(format!("{}, each of {sizes} rows", count(number)), limit)
}

/// The same as a fact that is given even when there are none.
pub(super) fn clustering(found: Option<Clustering>) -> Facts {
    let none = "None declared. Every row is taken to be independent.";
    Facts::new().with("Clusters", found.map_or(none.into(), clusters))
}

pub(super) fn mapping(origin: &Origin) -> Vec<Block> {
    let Some(mapping) = &origin.mapping else { return Vec::new() };
    let mut lines: Vec<_> = mapping.lines().take(MAPPING_LINES_SHOWN).map(str::to_owned).collect();
    lines.extend(mapping.lines().nth(MAPPING_LINES_SHOWN).map(|_| "# and more".to_owned()));
    vec![Block::paragraph("The columns were read with this mapping."), Block::Verbatim(lines)]
}

/// A command line in the making.
pub(super) struct Command(Vec<String>);

impl Command {
    pub fn new(name: &str, files: &[String]) -> Self {
        let mut words = vec![format!("laas {name}")];
        match files.len() {
            1..=FILES_NAMED => words.extend(files.iter().map(|file| shell_word(file))),
            _ => words.push("DATA".to_owned()),
        }
        Self(words)
    }

    /// Adds the flag once for each value.
    pub fn flag(mut self, flag: &str, values: impl IntoIterator<Item = impl ToString>) -> Self {
        self.0.extend(values.into_iter().map(|value| match value.to_string() {
            value if value.starts_with('-') => format!("--{flag}={}", shell_word(&value)),
            value => format!("--{flag} {}", shell_word(&value)),
        }));
        self
    }

    pub fn switch(mut self, flag: &str, on: bool) -> Self {
        self.0.extend(on.then(|| format!("--{flag}")));
        self
    }

    pub fn line(&self) -> String {
        self.0.join(" ")
    }

    pub fn choosing(self, origin: &Origin) -> Self {
        let chosen = &origin.selection;
        let stack = Some(chosen.all_of.join(",")).filter(|members| !members.is_empty());
        let card = chosen.scorecard.as_ref().map(|_| "scorecard.toml");
        self.flag("verifier", chosen.verifier.iter().filter(|_| stack.is_none()))
            .flag("all-of", stack.filter(|_| card.is_none()))
            .flag("scorecard", card)
            .flag("actor", &chosen.actor)
            .flag("where", chosen.filters.iter().map(|(column, value)| format!("{column}={value}")))
            .flag("mapping", origin.mapping.as_ref().map(|_| "mapping.toml"))
    }

    /// The section that tells a reviewer how to get the same evidence.
    pub fn to_check(&self, evidence: impl Iterator<Item = (String, EvidenceId)>) -> Vec<Block> {
        vec![
            Block::paragraph(
                "Run this beside the data, under the same policy. An evidence id is the digest of \
                 a whole result, so if the ids that it prints match these, every figure does.",
            ),
            Block::Verbatim(vec![self.line()]),
            Block::Facts(evidence.map(|(name, id)| (capitalized(name), code(id))).collect()),
        ]
    }
}
