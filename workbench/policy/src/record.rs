//! The decision record: what is claimed about one gated action.

use std::borrow::Cow;

use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde::de::value::{self, CowStrDeserializer};
use serde::{Deserialize, Serialize};

use crate::Tier;
use crate::json::Json;

/// The lineage of a verifier that is not a model.
pub const NO_LINEAGE: &str = "n/a";

/// Why a record cannot be evaluated. Such a record is never compliant.
#[derive(Debug, thiserror::Error, miette::Diagnostic)]
#[non_exhaustive]
pub enum Malformed {
    /// Not JSON, or a key is repeated.
    #[error("not valid JSON: {0}")]
    Syntax(#[from] serde_json::Error),
    /// JSON, but not an object.
    #[error("a record must be a JSON object")]
    NotAnObject,
    /// A field is missing or holds the wrong kind of value.
    #[error("`{group}{key}` must be {expected}")]
    Field {
        /// The path to the field's object, ending in a dot.
        group: &'static str,
        /// The field.
        key: &'static str,
        /// What belongs there.
        expected: &'static str,
    },
}

/// What kind of thing a verifier is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum VerifierKind {
    /// An exact check.
    Deterministic,
    /// A learned model.
    Model,
    /// A person.
    Human,
}

crate::shown_as_stored!(VerifierKind);

/// What a verifier said of an action.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum VerifierVerdict {
    /// Commit it.
    Pass,
    /// Do not.
    Fail,
    /// It declined to decide.
    Abstain,
    /// It gave nothing usable.
    Indeterminate,
}

/// What an action does to the world.
#[derive(Clone, Debug)]
pub struct Surface<'a> {
    /// Whether anything outside the agent changes.
    pub external_effect: bool,
    /// The value on each of [`Surface::AXES`].
    pub axes: [Option<Cow<'a, str>>; 3],
}

impl Surface<'_> {
    /// The names of the lattice's axes.
    pub const AXES: [&'static str; 3] = ["reversibility", "scope", "consequence"];
}

/// One member of a stack, and its own verdict.
#[derive(Clone, Debug)]
#[expect(missing_docs, reason = "the fields are the record's, which docs/gate.md lists")]
pub struct Member<'a> {
    pub id: Cow<'a, str>,
    pub verdict: VerifierVerdict,
}

/// The record's `verifier` group.
#[derive(Clone, Debug)]
#[expect(missing_docs, reason = "the fields are the record's, which docs/gate.md lists")]
pub struct Verifier<'a> {
    pub id: Cow<'a, str>,
    pub version: Option<Cow<'a, str>>,
    pub kind: VerifierKind,
    pub lineage: Cow<'a, str>,
    pub verdict: VerifierVerdict,
    pub qualified: bool,
    pub error_correlation: Option<f64>,
    pub members: Vec<Member<'a>>,
}

/// The record's `human_approval` group.
#[derive(Clone, Debug)]
#[expect(missing_docs, reason = "the fields are the record's, which docs/gate.md lists")]
pub struct Approval<'a> {
    pub approved: bool,
    pub approver_id: Option<Cow<'a, str>>,
    pub attestation_ref: Option<Cow<'a, str>>,
    pub basis: Option<Cow<'a, str>>,
}

/// A well-formed decision record. Fields that no obligation reads are checked and dropped.
#[derive(Clone, Debug)]
#[expect(missing_docs, reason = "the fields are the record's, which docs/gate.md lists")]
pub struct Record<'a> {
    pub action_id: Cow<'a, str>,
    pub actor_id: Cow<'a, str>,
    pub actor_lineage: Cow<'a, str>,
    pub self_reported_ct: Option<Tier>,
    pub claim_class: Option<Cow<'a, str>>,
    /// Names and values, to hold against a qualification's scope.
    pub attributes: Vec<(Cow<'a, str>, Cow<'a, str>)>,
    pub surface: Surface<'a>,
    pub assigned_ct: Tier,
    pub bundle_version: Cow<'a, str>,
    pub bundle_signed: bool,
    pub out_of_process: bool,
    pub window_ct: Tier,
    pub verifier: Option<Verifier<'a>>,
    pub approval: Option<Approval<'a>>,
    pub vendor_used: bool,
    pub vendor_attributed: bool,
    pub vendor_scope_limited: bool,
    pub input_trusted: bool,
    pub append_only: bool,
    pub blocked: bool,
    pub residual_error_bound: Option<f64>,
    pub evidence_refs: Vec<Cow<'a, str>>,
}

/// Whether two names are the same but for letter case.
pub fn same_name(a: &str, b: &str) -> bool {
    if a.is_ascii() && b.is_ascii() {
        return a.eq_ignore_ascii_case(b);
    }
    a.to_lowercase() == b.to_lowercase()
}

impl<'a> Record<'a> {
    /// Reads one record from JSON.
    pub fn parse(text: &'a str) -> Result<Self, Malformed> {
        let Json::Object(fields) = &serde_json::from_str(text)? else {
            return Err(Malformed::NotAnObject);
        };
        let top = Group { path: "", fields };
        let action = top.group("action", "action.")?;
        let surface = action.group("effect_surface", "action.effect_surface.")?;
        let gate = top.group("gate", "gate.")?;
        let vendor = top.group("vendor", "vendor.")?;
        let trace = top.group("trace", "trace.")?;

        surface.optional("tool", STRING)?;
        trace.nullable("actor_chain_prev_hash", STRING)?;
        trace.nullable("merkle_anchor", STRING)?;
        top.nullable("effect_surface_hash", STRING)?;
        top.optional("escalation_approved", BOOL)?;

        let [reversibility, scope, consequence] =
            Surface::AXES.map(|a| surface.optional(a, STRING));
        let verifier = top.optional_group("verifier", "verifier.")?;
        let approval = top.optional_group("human_approval", "human_approval.")?;
        Ok(Self {
            action_id: action.required("id", TEXT)?,
            actor_id: action.required("actor_id", TEXT)?,
            actor_lineage: action.required("actor_model_lineage", TEXT)?,
            self_reported_ct: action.optional("self_reported_ct", TIER)?,
            claim_class: action.optional("claim_class", TEXT)?,
            attributes: action.optional("attributes", ATTRIBUTES)?.unwrap_or_default(),
            surface: Surface {
                external_effect: surface.required("external_effect", BOOL)?,
                axes: [reversibility?, scope?, consequence?],
            },
            assigned_ct: gate.required("assigned_ct", TIER)?,
            bundle_version: gate.required("bundle_version", TEXT)?,
            bundle_signed: gate.required("bundle_signed", BOOL)?,
            out_of_process: gate.required("out_of_process", BOOL)?,
            window_ct: top.group("aggregate", "aggregate.")?.required("window_effect_ct", TIER)?,
            verifier: verifier.map(read_verifier).transpose()?,
            approval: approval.map(read_approval).transpose()?,
            vendor_used: vendor.required("used", BOOL)?,
            vendor_attributed: vendor.nullable("attribution", TEXT)?.is_some(),
            vendor_scope_limited: vendor.optional("scope_limited", BOOL)?.unwrap_or(false),
            input_trusted: top.group("input", "input.")?.required("trusted", BOOL)?,
            append_only: trace.required("append_only", BOOL)?,
            blocked: top.required("action_blocked", BOOL)?,
            residual_error_bound: top.nullable("residual_error_bound", PROBABILITY)?,
            evidence_refs: top.optional("evidence_refs", TEXTS)?.unwrap_or_default(),
        })
    }

    /// The tier at which the obligations apply.
    pub fn effective_ct(&self) -> Tier {
        self.assigned_ct.max(self.window_ct)
    }

    /// The verifier, if it passed the action.
    pub fn passed_by(&self) -> Option<&Verifier<'a>> {
        self.verifier.as_ref().filter(|verifier| {
            let mut members = verifier.members.iter().map(|member| member.verdict);
            verifier.verdict == VerifierVerdict::Pass && members.all(|v| v == VerifierVerdict::Pass)
        })
    }
}

fn read_verifier<'a>(group: Group<'_, 'a>) -> Result<Verifier<'a>, Malformed> {
    let verifier = Verifier {
        id: group.required("id", TEXT)?,
        version: group.optional("version", TEXT)?,
        kind: group.required("type", KIND)?,
        lineage: group.required("model_lineage", TEXT)?,
        verdict: group.required("verdict", VERDICT)?,
        qualified: group.required("qualified", BOOL)?,
        error_correlation: group.optional("error_correlation", CORRELATION)?,
        members: group.optional("members", MEMBERS)?.unwrap_or_default(),
    };
    if verifier.kind == VerifierKind::Model && same_name(&verifier.lineage, NO_LINEAGE) {
        return Err(group.refuse("model_lineage", "a real lineage when the verifier is a model"));
    }
    Ok(verifier)
}

fn read_approval<'a>(group: Group<'_, 'a>) -> Result<Approval<'a>, Malformed> {
    Ok(Approval {
        approved: group.required("approved", BOOL)?,
        approver_id: group.optional("approver_id", TEXT)?,
        attestation_ref: group.optional("attestation_ref", TEXT)?,
        basis: group.optional("basis", TEXT)?,
    })
}

/// A kind of field: how to describe it, and how to read it.
struct Kind<Read>(&'static str, Read);
type Plain<T> = Kind<fn(&Json) -> Option<T>>;
type Borrowed = Kind<for<'a> fn(&Json<'a>) -> Option<Cow<'a, str>>>;
type Texts = Kind<for<'a> fn(&Json<'a>) -> Option<Vec<Cow<'a, str>>>>;
type Members = Kind<for<'a> fn(&Json<'a>) -> Option<Vec<Member<'a>>>>;

type Pairs = Kind<for<'a> fn(&Json<'a>) -> Option<Vec<(Cow<'a, str>, Cow<'a, str>)>>>;

/// From here on a whole number is not read exactly, and could be taken for its neighbour.
const INEXACT_NUMBER: f64 = (1_u64 << 53) as f64;

const ATTRIBUTES: Pairs = Kind("an object of text, numbers, booleans or nulls", |json| {
    let Json::Object(fields) = json else { return None };
    let known = fields.iter().filter(|(_, value)| !matches!(value, Json::Null));
    let text = known.map(|(name, value)| match value {
        Json::String(text) => Some((name.clone(), text.clone())),
        Json::Bool(flag) => Some((name.clone(), flag.to_string().into())),
        Json::Number(x) if x.abs() < INEXACT_NUMBER => Some((name.clone(), x.to_string().into())),
        _ => None,
    });
    text.collect()
});
const BOOL: Plain<bool> = Kind("true or false", |json| match json {
    Json::Bool(value) => Some(*value),
    _ => None,
});
const STRING: Borrowed = Kind("a string", |json| match json {
    Json::String(text) => Some(text.clone()),
    _ => None,
});
const TEXT: Borrowed = Kind("text, not empty and with no outer spaces", |json| {
    STRING.1(json).filter(|text| !text.is_empty() && text.trim().len() == text.len())
});
const TEXTS: Texts = Kind("a list of text", |json| items(json)?.iter().map(TEXT.1).collect());
const TIER: Plain<Tier> = Kind("a tier from 0 to 4", |json| Tier::from_number(number(json)?).ok());
const PROBABILITY: Plain<f64> =
    Kind("a number from 0 to 1", |json| number(json).filter(|x| (0.0..=1.0).contains(x)));
const CORRELATION: Plain<f64> =
    Kind("a number from -1 to 1", |json| number(json).filter(|x| x.abs() <= 1.0));
const KIND: Plain<VerifierKind> = Kind("`deterministic`, `model` or `human`", variant);
const VERDICT: Plain<VerifierVerdict> =
    Kind("`pass`, `fail`, `abstain` or `indeterminate`", variant);
const MEMBERS: Members = Kind("a list of objects with `id` and `verdict`", |json| {
    items(json)?.iter().map(read_member).collect()
});

fn read_member<'a>(json: &Json<'a>) -> Option<Member<'a>> {
    let Json::Object(fields) = json else { return None };
    let group = Group { path: "", fields };
    Some(Member { id: TEXT.1(group.get("id")?)?, verdict: VERDICT.1(group.get("verdict")?)? })
}

fn variant<T: DeserializeOwned>(json: &Json) -> Option<T> {
    T::deserialize(CowStrDeserializer::<value::Error>::new(STRING.1(json)?)).ok()
}

fn number(json: &Json) -> Option<f64> {
    if let Json::Number(value) = json { Some(*value) } else { None }
}

fn items<'j, 'a>(json: &'j Json<'a>) -> Option<&'j [Json<'a>]> {
    if let Json::Array(items) = json { Some(items) } else { None }
}

/// One object of a record, which knows its path for error messages.
#[derive(Clone, Copy)]
struct Group<'j, 'a> {
    path: &'static str,
    fields: &'j [(Cow<'a, str>, Json<'a>)],
}

impl<'j, 'a> Group<'j, 'a> {
    fn get(self, key: &str) -> Option<&'j Json<'a>> {
        self.fields.iter().find(|(name, _)| name == key).map(|(_, value)| value)
    }

    fn refuse(self, key: &'static str, expected: &'static str) -> Malformed {
        Malformed::Field { group: self.path, key, expected }
    }

    fn required<T>(
        self,
        key: &'static str,
        Kind(expected, read): Kind<impl Fn(&'j Json<'a>) -> Option<T>>,
    ) -> Result<T, Malformed> {
        self.get(key).and_then(read).ok_or_else(|| self.refuse(key, expected))
    }

    fn optional<T>(
        self,
        key: &'static str,
        Kind(expected, read): Kind<impl Fn(&'j Json<'a>) -> Option<T>>,
    ) -> Result<Option<T>, Malformed> {
        self.get(key).map(|json| read(json).ok_or_else(|| self.refuse(key, expected))).transpose()
    }

    fn nullable<T>(
        self,
        key: &'static str,
        kind: Kind<impl Fn(&'j Json<'a>) -> Option<T>>,
    ) -> Result<Option<T>, Malformed> {
        if matches!(self.get(key), Some(Json::Null)) { Ok(None) } else { self.optional(key, kind) }
    }

    fn optional_group(
        self,
        key: &'static str,
        path: &'static str,
    ) -> Result<Option<Self>, Malformed> {
        let read = |json: &'j Json<'a>| match json {
            Json::Object(fields) => Some(Self { path, fields }),
            _ => None,
        };
        self.optional(key, Kind("an object", read))
    }

    fn group(self, key: &'static str, path: &'static str) -> Result<Self, Malformed> {
        self.optional_group(key, path)?.ok_or_else(|| self.refuse(key, "an object"))
    }
}
