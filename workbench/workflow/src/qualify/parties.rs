//! The verifier and the actor of a plan, with all that they depend on.

use std::collections::BTreeMap;
use std::path::Path;

use itertools::iproduct;
use laas_counts::Scorecard;
use laas_engine::qualify::Claim;
use laas_engine::search::threshold_card;
use laas_evidence::{Actor, Component, Dependency, Digest, Name, Verifier};
use laas_policy::{NO_LINEAGE, VerifierKind, same_name};
use laas_registry::Attempt;
use laas_runner::Adapter;
use toml::Value;

use super::plan::Reader;
use super::plan_file::{MemberTable, VerifierTable};
use crate::Error;
use crate::files::{MAX_RECORDS_BYTES, read_bytes};

/// A dependency with one of these in its name shows that a verifier is not an exact check.
const SIGNS_OF_A_MODEL: [&str; 3] = ["model", "prompt", "llm"];

impl Reader<'_> {
    /// The verifier, and the way to reach it. A stack or a scorecard is reached through its members.
    pub fn verifier(
        &self,
        table: &VerifierTable,
        card: Option<&Scorecard>,
    ) -> Result<(Verifier, Option<Adapter>), Error> {
        let members = table.members.iter().map(|member| self.reachable(member));
        let (mut members, adapters): (Vec<_>, Vec<_>) = members.collect::<Result<_, _>>()?;
        let stack = Scorecard::all_of(members.iter().map(|member| member.id.to_string()));
        let adapters =
            adapters.into_iter().collect::<Option<Vec<_>>>().filter(|all| !all.is_empty());
        let panel = adapters.map(|adapters| {
            Adapter::combining(card.cloned().unwrap_or(stack), adapters).map_err(Error::from)
        });
        if table.adapter.is_some() && !members.is_empty() {
            return Err(self.refuse("a stack has no adapter of its own", "give each member one"));
        }
        members.sort_by(|a, b| a.id.cmp(&b.id));
        // A stack is owed only what its least trusted member is owed.
        let least_trusted = [VerifierKind::Model, VerifierKind::Human, VerifierKind::Deterministic];
        let derived = least_trusted
            .into_iter()
            .find(|kind| members.iter().any(|member| member.kind == *kind));
        let kind = match (table.kind, derived) {
            (Some(stated), Some(derived)) if stated != derived => {
                return Err(self.refuse(
                    format!("the stack has a {derived} member"),
                    "leave the stack's `type` out",
                ));
            }
            (stated, derived) => stated.or(derived).ok_or_else(|| {
                self.refuse(
                    "the verifier has no `type`",
                    "write `deterministic`, `model` or `human`",
                )
            })?,
        };
        let families = members.iter().filter(|member| member.kind == VerifierKind::Model);
        let families = families.map(|member| member.lineage.as_str()).collect::<Vec<_>>().join("+");
        let lineage = table.lineage.clone().or_else(|| families.parse().ok());
        let whole = MemberTable {
            id: table.id.clone(),
            kind,
            lineage,
            depends_on: table.depends_on.clone(),
            adapter: table.adapter.clone(),
        };
        let (mut whole, own) = self.reachable(&whole)?;
        whole.depends_on.remove(Verifier::SCORECARD);
        whole.depends_on.extend(card.filter(|card| !card.is_stack()).into_iter().flat_map(of_card));
        Ok((
            Verifier { whole, version: table.version.clone(), members },
            own.or(panel.transpose()?),
        ))
    }

    /// One verifier with its adapter, on which it depends too.
    fn reachable(&self, table: &MemberTable) -> Result<(Component, Option<Adapter>), Error> {
        let mut component = self.component(table)?;
        let adapter = table
            .adapter
            .as_ref()
            .map(|settings| Adapter::new(settings, self.base).map_err(Error::from))
            .transpose()?;
        if adapter.as_ref().is_some_and(Adapter::is_chat) && table.kind != VerifierKind::Model {
            return Err(self
                .refuse("this verifier cannot have that adapter", "a chat adapter is a model's"));
        }
        component.depends_on.extend(adapter.iter().flat_map(Adapter::dependencies));
        Ok((component, adapter))
    }

    fn component(&self, table: &MemberTable) -> Result<Component, Error> {
        let MemberTable { id, kind, lineage, depends_on, .. } = table;
        let family = lineage.clone().filter(|lineage| !same_name(lineage.as_str(), NO_LINEAGE));
        let is_sign = |key: &&String| {
            key.split(|c: char| !c.is_alphabetic()).any(|word| {
                SIGNS_OF_A_MODEL.iter().any(|sign| same_name(word.trim_end_matches('s'), sign))
            })
        };
        let sign = family
            .as_ref()
            .map(|_| "lineage")
            .or(depends_on.keys().find(is_sign).map(String::as_str));
        if let Some(sign) = sign.filter(|_| *kind == VerifierKind::Deterministic) {
            let fault = format!("`{id}` is called deterministic but has a `{sign}`");
            return Err(self.refuse(fault, "anything that asks a model has `type = \"model\"`"));
        }
        let lineage = family
            .or_else(|| NO_LINEAGE.parse::<Name>().ok().filter(|_| *kind != VerifierKind::Model));
        let lineage = lineage.ok_or_else(|| {
            self.refuse(format!("the model `{id}` has no `lineage`"), "name its family")
        })?;
        Ok(Component {
            id: id.clone(),
            kind: *kind,
            lineage,
            depends_on: self.dependencies(depends_on)?,
        })
    }

    pub fn dependencies(
        &self,
        table: &BTreeMap<String, Value>,
    ) -> Result<BTreeMap<String, Dependency>, Error> {
        let resolve = |(name, value): (&String, &Value)| {
            let dependency = match (value, value.get("file").and_then(Value::as_str)) {
                (Value::Table(fields), Some(file)) if fields.len() == 1 => {
                    let content = read_bytes(&self.base.join(file), MAX_RECORDS_BYTES)?;
                    Dependency::File(self.listed_files.borrow_mut().add(&content))
                }
                (Value::Table(_) | Value::Array(_), _) => {
                    let fault = format!("dependency `{name}` is neither a value nor a file");
                    return Err(self.refuse(
                        fault,
                        "write `name = \"value\"` or `name = { file = \"path\" }`",
                    ));
                }
                (Value::String(text), _) => {
                    if self.base.join(text).is_file() {
                        self.listed_files.borrow_mut().by_name = Some((name.clone(), text.clone()));
                    }
                    self.listed_files.borrow_mut().add(text.as_bytes());
                    Dependency::Value(text.clone())
                }
                (other, _) => Dependency::Value(other.to_string()),
            };
            Ok((name.clone(), dependency))
        };
        table.iter().map(resolve).collect()
    }
}

/// The files among a plan's dependencies.
#[derive(Default)]
pub(crate) struct ListedFiles {
    /// Each one's digest, by those that another editor or checkout would give it.
    spellings: BTreeMap<Digest, Digest>,
    /// A dependency whose value is only the name of a file, and that value.
    by_name: Option<(String, String)>,
}

impl ListedFiles {
    fn add(&mut self, content: &[u8]) -> Digest {
        const LONGEST_TEXT: usize = 1 << 20;
        let own = Digest::of(content);
        if let Some(text) = str::from_utf8(content).ok().filter(|it| it.len() <= LONGEST_TEXT) {
            let bare = text.trim_start_matches('\u{feff}').trim_end().replace("\r\n", "\n");
            for (mark, end, newline) in
                iproduct!(["", "\u{feff}"], ["", "\n", "\n\n"], ["\n", "\r\n"])
            {
                let spelt = format!("{mark}{bare}{end}").replace('\n', newline);
                self.spellings.insert(Digest::of(spelt), own);
            }
        }
        own
    }

    /// Refuses a file that is listed by its name alone, since an edit to it would go unseen.
    pub(super) fn check(&self, plan: &Path) -> Result<(), Error> {
        let Some((name, file)) = &self.by_name else { return Ok(()) };
        let fault = format!("dependency `{name}` names a file, and would not follow its content");
        Err(Error::content(plan, fault, format!("write `{name} = {{ file = \"{file}\" }}`")))
    }

    /// A claim's parties, with each text as an attempt had it where only line ends differ.
    pub(super) fn as_spelt_in(&self, attempt: &Attempt, claim: &Claim) -> (Verifier, Actor) {
        let theirs = attempt.verifier.components().flat_map(|part| part.depends_on.values());
        let theirs = Vec::from_iter(theirs.chain(attempt.actor.depends_on.values()));
        let (mut verifier, mut actor) = (claim.verifier.clone(), claim.actor.clone());
        let parts = verifier.members.iter_mut().chain([&mut verifier.whole]);
        let lists = parts.map(|part| &mut part.depends_on).chain([&mut actor.depends_on]);
        for own in lists.flat_map(BTreeMap::values_mut) {
            let is_respelt =
                |its: &&&Dependency| self.spellings.get(&its.digest()) == Some(&own.digest());
            if let Some(its) = theirs.iter().find(is_respelt) {
                *own = Dependency::clone(its);
            }
        }
        (verifier, actor)
    }
}

/// A scorecard as dependencies. Its points and its cut are also given apart, so that a laxer cut can
/// be told from another card.
fn of_card(card: &Scorecard) -> impl Iterator<Item = (String, Dependency)> {
    let mut points = Scorecard { commit_at_most: 0.0, block_above: None, ..card.clone() };
    for member in &mut points.members {
        member.id.clear();
        member.score.iter_mut().for_each(|score| score.range.clear());
    }
    let [rising, falling] = [false, true].map(|lower_is_better| {
        points
            == Scorecard { commit_at_most: 0.0, ..threshold_card(String::new(), lower_is_better) }
    });
    let commit = match (rising, falling) {
        (true, _) => format!("score >= {}", -card.commit_at_most),
        (_, true) => format!("score <= {}", card.commit_at_most),
        _ => format!("risk <= {}", card.commit_at_most),
    };
    let points = (!rising && !falling)
        .then(|| (Verifier::POINTS, Dependency::File(Digest::of_json(&points))));
    let whole = (Verifier::SCORECARD, Dependency::File(Digest::of_json(card)));
    let all = [whole, (Verifier::COMMIT, Dependency::Value(commit))].into_iter().chain(points);
    all.map(|(name, dependency)| (name.to_owned(), dependency))
}
