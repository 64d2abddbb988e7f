//! When two descriptions are of one party. Only something that both state can tell them apart.

use std::collections::{BTreeMap, BTreeSet};

use laas_policy::{VerifierKind, same_name};

use crate::{Actor, Component, Dependency, Digest, Verifier, undated};

type Dependencies = BTreeMap<String, Dependency>;

/// How the names of an adapter's settings begin, and those of a mapping's.
const ADAPTER: &str = "adapter.";
const MAPPING: &str = "mapping.";

fn under<'a>(
    prefix: &'a str,
    all: &'a Dependencies,
) -> impl Iterator<Item = (&'a String, &'a Dependency)> {
    all.iter().filter(move |(name, _)| name.starts_with(prefix))
}

/// An adapter's settings are complete, so there one that is absent has its default.
fn adapters_differ(one: &Dependencies, other: &Dependencies) -> bool {
    [one, other].iter().all(|all| under(ADAPTER, all).next().is_some())
        && under(ADAPTER, one).ne(under(ADAPTER, other))
}

/// Letter case, outer spaces and the spelling of a number make no other value. Nor does a model's
/// provider or date, where only one gives it.
fn is_same_value(name: &str, own: &Dependency, its: &Dependency) -> bool {
    let (Dependency::Value(own), Dependency::Value(its)) = (own, its) else {
        return own.digest() == its.digest();
    };
    if !name.contains("version")
        && own.starts_with("0.")
        && own.parse::<f64>().is_ok_and(|it| its.parse() == Ok(it))
    {
        return true;
    }
    // A version such as 1.10 is not 1.1, so only zeros after a whole number are dropped.
    let [own, its] = [own, its].map(|text| match text.trim().split_once('.') {
        Some((whole, zeros)) if zeros.bytes().all(|it| it == b'0') => whole,
        _ => text.trim(),
    });
    // Two providers may each have a model of one name, so only one that is left out is ignored.
    let adds_provider = |long: &str, short: &str| {
        let starts = long.match_indices(['/', ':']).map(|(at, _)| at + 1).chain([0]);
        let mut names = starts.filter_map(|at| long.get(at..));
        names.any(|it| {
            same_name(it, short) || same_name(undated(it), short) || same_name(it, undated(short))
        })
    };
    same_name(own, its)
        || ((name.contains("model") || name == "llm")
            && (adds_provider(own, its) || adds_provider(its, own)))
}

impl Dependency {
    /// The digest of its text, whether a file holds that or the plan does.
    pub fn digest(&self) -> Digest {
        match self {
            Self::Value(text) => Digest::of(text),
            Self::File(digest) => *digest,
        }
    }
}

/// Whether no dependency has another value in the other list.
fn agree<'a>(
    mut some: impl Iterator<Item = (&'a String, &'a Dependency)>,
    other: &Dependencies,
) -> bool {
    some.all(|(name, own)| other.get(name).is_none_or(|its| is_same_value(name, own, its)))
}

/// Whether one list is the other with at most some dependencies added. An empty one says nothing.
fn one_has_all(one: &Dependencies, other: &Dependencies) -> bool {
    let has_all = |long: &Dependencies, short: &Dependencies| {
        let mut stated = short.keys().filter(|name| !name.starts_with(MAPPING)).peekable();
        stated.peek().is_some() && stated.all(|name| long.contains_key(name))
    };
    has_all(one, other) || has_all(other, one)
}

impl Component {
    /// Whether nothing that either states shows them to differ. A stack's member has no version,
    /// and may list fewer dependencies than it does alone.
    pub fn could_be(&self, other: &Self) -> bool {
        self.is_named_like(other)
            && same_name(self.lineage.as_str(), other.lineage.as_str())
            && agree(self.depends_on.iter(), &other.depends_on)
    }

    /// Whether both list the same dependencies, with the same values.
    fn lists_the_same(&self, other: &Self) -> bool {
        self.kind == other.kind
            && self.depends_on.keys().eq(other.depends_on.keys())
            && agree(self.depends_on.iter(), &other.depends_on)
    }

    /// The same, however their outputs are read or their family is called.
    pub fn is_alike(&self, other: &Self) -> bool {
        self.is_named_like(other) && self.agrees_with(other)
    }

    /// Whether they are of one kind, and no dependency has another value in the other. A lineage
    /// tells them apart only where they do not both name their model.
    pub fn agrees_with(&self, other: &Self) -> bool {
        let names_model = |part: &Self| {
            ["model", "adapter.model"].iter().any(|it| part.depends_on.contains_key(*it))
        };
        let is_described = names_model(self) && names_model(other);
        self.kind == other.kind
            && (is_described || same_name(self.lineage.as_str(), other.lineage.as_str()))
            && agree(self.stated(), &other.depends_on)
            && !adapters_differ(&self.depends_on, &other.depends_on)
    }

    /// What it depends on, but for how its output is read.
    fn stated(&self) -> impl Iterator<Item = (&String, &Dependency)> {
        self.depends_on.iter().filter(|(name, _)| !name.starts_with(MAPPING))
    }

    /// Another id is only a new name where one lists all that the other does. Two people may well
    /// follow one guide, and two judges share a threshold.
    fn is_named_like(&self, other: &Self) -> bool {
        let is_renamed = self.kind == other.kind
            && self.kind != VerifierKind::Human
            && one_has_all(&self.depends_on, &other.depends_on)
            && agree(self.stated(), &other.depends_on);
        self.id == other.id || is_renamed
    }

    fn value(&self, name: &str) -> &str {
        match self.depends_on.get(name) {
            Some(Dependency::Value(text)) => text,
            _ => "",
        }
    }
}

impl Verifier {
    /// The dependency that holds a mapping's cuts, as in `score >= 0.6, other <= 2`.
    pub const THRESHOLD: &str = "mapping.threshold";
    /// The dependency that says which column and values a mapping takes verdicts from.
    pub const VERDICT: &str = "mapping.verdict";

    /// The dependency that holds the digest of a scorecard's points, unless it is only a threshold.
    pub const POINTS: &str = "mapping.scorecard.points";
    /// The dependency that holds its commit cut, written as a mapping's would be.
    pub const COMMIT: &str = "mapping.scorecard.commit";

    /// Whether the two differ at most in their version number or their name.
    pub fn is_same_as(&self, other: &Self) -> bool {
        let mut members = self.members.iter().zip(&other.members);
        (self.whole.could_be(&other.whole) || !self.members.is_empty())
            && self.whole.lists_the_same(&other.whole)
            && self.members.len() == other.members.len()
            && members.all(|(own, its)| own.could_be(its) && own.lists_the_same(its))
    }

    /// Whether they differ at most in that, in dependencies that only one lists, and in their mappings.
    pub fn is_alike(&self, other: &Self) -> bool {
        let covers = |some: &[Component], others: &[Component]| {
            some.iter().all(|one| others.iter().any(|it| it.is_alike(one)))
        };
        self.parts().len() == other.parts().len()
            && agree(self.whole.stated(), &other.whole.depends_on)
            && covers(self.parts(), other.parts())
            && covers(other.parts(), self.parts())
    }

    /// Whether they are alike, and list the same dependencies.
    pub fn differs_only_in_reading(&self, other: &Self) -> bool {
        let same = |(own, its): (&Component, &Component)| own.stated().eq(its.stated());
        self.is_alike(other) && self.components().zip(other.components()).all(same)
    }

    /// Whether nothing that it states gives a reason to think that it does better than one that
    /// failed. Other points or a stricter cut do; another spelling of verdicts does not.
    pub fn may_fail_like(&self, failed: &Self) -> bool {
        let [own, its] = [self, failed].map(|it| &it.whole);
        self.is_alike(failed)
            && own.depends_on.get(Self::POINTS) == its.depends_on.get(Self::POINTS)
            && comparisons(own.value(Self::VERDICT)) == comparisons(its.value(Self::VERDICT))
            && is_as_lax(self.cuts(), failed.cuts())
    }

    fn cuts(&self) -> &str {
        self.whole.value(if self.is_scorecard() { Self::COMMIT } else { Self::THRESHOLD })
    }
}

/// The values such as `>=0.8` in a mapping's rules.
fn comparisons(rules: &str) -> BTreeSet<&str> {
    let words = rules.split(['|', ',', ';', '/']);
    words.filter_map(|word| word.get(word.find(['<', '>'])?..)).map(str::trim).collect()
}

/// Whether each of these cuts passes all that the other's does.
fn is_as_lax(cuts: &str, others: &str) -> bool {
    let passes_all = |cut: &str, other: &str| {
        let ((test, at), (same_test, then)) = (cut.rsplit_once(' ')?, other.rsplit_once(' ')?);
        let (at, then) = (at.parse::<f64>().ok()?, then.parse().ok()?);
        (test == same_test).then(|| if test.ends_with("<=") { at >= then } else { at <= then })
    };
    let [cuts, others] = [cuts, others].map(|all| Vec::from_iter(all.split(", ")));
    cuts.len() == others.len()
        && cuts.iter().zip(others).all(|(a, b)| *a == b || passes_all(a, b) == Some(true))
}

impl Actor {
    /// Whether they have one id, in any letter case.
    pub fn is_named_like(&self, other: &Self) -> bool {
        same_name(self.id.as_str(), other.id.as_str())
    }

    /// Whether they have one id or one lists all that the other does, and no dependency has another
    /// value in the other.
    pub fn is_alike(&self, other: &Self) -> bool {
        let is_renamed = one_has_all(&self.depends_on, &other.depends_on);
        (self.is_named_like(other) || is_renamed)
            && agree(self.depends_on.iter(), &other.depends_on)
            && !adapters_differ(&self.depends_on, &other.depends_on)
    }

    /// Whether it says all that another description does. Only some plans need an adapter for it.
    pub fn says_all_of(&self, other: &Self) -> bool {
        let mut listed = other.depends_on.iter().filter(|(name, _)| !name.starts_with(ADAPTER));
        self.lineage == other.lineage
            && listed.all(|(name, value)| self.depends_on.get(name) == Some(value))
            && !adapters_differ(&self.depends_on, &other.depends_on)
    }
}
