//! Turns the description of an action into a decision record.

use jiff::Timestamp;
use laas_policy::{Malformed, NO_LINEAGE, Record, Surface, check_strict_json};
use serde_json::{Map, Value, json};

use crate::{Gate, GateError};

/// The groups and fields that pass from a description to its record as they are.
const CARRIED: [&str; 11] = [
    "verifier",
    "aggregate",
    "human_approval",
    "vendor",
    "input",
    "trace",
    "effect_surface_hash",
    "residual_error_bound",
    "evidence_refs",
    "action_blocked",
    "escalation_approved",
];
/// The fields that move into the record's `action`.
const OF_THE_ACTION: [&str; 5] = ["id", "actor", "claim_class", "attributes", "effect_surface"];

/// What the caller vouches for about its own deployment. Neither is ever assumed.
#[derive(Clone, Copy, Debug, Default)]
pub struct Declared {
    /// The bundle is signed. A registry establishes this by itself.
    pub bundle_signed: bool,
    /// The gate runs where the actor cannot touch it.
    pub out_of_process: bool,
}

impl Gate {
    /// Derives the tier and makes the record.
    ///
    /// With a registry, what is said of the verifier comes from there. Unless the description
    /// says whether the action was blocked, it is blocked when it could not be allowed.
    pub fn emit(
        &self,
        description: &str,
        declared: Declared,
        now: Timestamp,
    ) -> Result<Value, GateError> {
        check_strict_json(description).map_err(Malformed::from)?;
        let Ok(Value::Object(given)) = serde_json::from_str(description) else {
            return Err(Malformed::NotAnObject.into());
        };
        // A misspelt group would otherwise fall back to its default unnoticed.
        if let Some(key) = given
            .keys()
            .find(|key| !CARRIED.contains(&key.as_str()) && !OF_THE_ACTION.contains(&key.as_str()))
        {
            return Err(GateError::UnknownField(key.clone()));
        }

        let mut record = self.draft(&given, declared);
        let text = record.to_string();
        let draft = Record::parse(&text)?;
        let exposure = (!draft.input_trusted).then(|| self.bundle.untrusted_input_tier());
        let tier = self.bundle.expected_tier(&draft.surface).max(draft.window_ct);
        set(
            &mut record,
            "/gate",
            "assigned_ct",
            json!(exposure.map_or(tier, |least| least.max(tier))),
        );

        self.vouch(&mut record, now)?;
        if !given.contains_key("action_blocked") {
            let blocked = !self.check(&record.to_string(), now).compliant;
            set(&mut record, "", "action_blocked", json!(blocked));
        }
        Ok(record)
    }

    /// The record with defaults in place, and with no tier yet.
    fn draft(&self, given: &Map<String, Value>, declared: Declared) -> Value {
        let mut record = json!({
            "action": given.get("actor").filter(|actor| actor.is_object()).unwrap_or(&json!({})),
            "gate": {
                "assigned_ct": 0,
                "bundle_version": self.bundle.id(),
                "bundle_signed": declared.bundle_signed || self.registry.is_some(),
                "out_of_process": declared.out_of_process,
            },
        });
        for (key, value) in given.iter().filter(|(key, value)| *key != "actor" && !value.is_null())
        {
            set(
                &mut record,
                if CARRIED.contains(&key.as_str()) { "" } else { "/action" },
                key,
                value.clone(),
            );
        }
        let defaults = [
            ("/action", "effect_surface", json!({})),
            ("/action/effect_surface", "external_effect", json!(true)),
            ("/verifier", "qualified", json!(false)),
            ("", "aggregate", json!({"window_effect_ct": 0})),
            ("", "vendor", json!({"used": false})),
            ("", "input", json!({})),
            ("/input", "trusted", json!(false)),
            ("", "trace", json!({})),
            ("/trace", "append_only", json!(false)),
            ("", "action_blocked", json!(false)),
        ];
        for (group, key, value) in defaults {
            fill(&mut record, group, key, value);
        }
        if self.registry.is_some() {
            // Placeholders that are owed nothing, until the registry says what the verifier is.
            fill(&mut record, "/verifier", "type", json!("model"));
            fill(&mut record, "/verifier", "model_lineage", json!("unknown"));
        } else if record.pointer("/verifier/type") != Some(&json!("model")) {
            fill(&mut record, "/verifier", "model_lineage", json!(NO_LINEAGE));
        }

        let external =
            record.pointer("/action/effect_surface/external_effect") != Some(&json!(false));
        for (axis, ranks) in Surface::AXES.into_iter().zip(self.bundle.axes()).filter(|_| external)
        {
            let stated =
                record.pointer(&format!("/action/effect_surface/{axis}")).and_then(Value::as_str);
            let worst = ranks.iter().max_by_key(|(_, rank)| **rank);
            // Where even the worst value ranks below "undetermined", the axis stays unknown.
            let worst = worst.filter(|(_, rank)| **rank >= self.bundle.undetermined_tier());
            if let Some((value, _)) =
                worst.filter(|_| stated.is_none_or(|value| !ranks.contains_key(value)))
            {
                set(&mut record, "/action/effect_surface", axis, json!(value));
            }
        }
        record
    }

    /// Writes what the registry says of the verifier over what the description said.
    fn vouch(&self, record: &mut Value, now: Timestamp) -> Result<(), GateError> {
        let text = record.to_string();
        let parsed = Record::parse(&text)?;
        let Some((registry, verifier)) = self.registry.as_ref().zip(parsed.verifier.as_ref())
        else {
            return Ok(());
        };
        let vouched = registry.look_up(&parsed, verifier, now).ok();
        set(record, "/verifier", "qualified", json!(vouched.is_some()));
        let bound = vouched.as_ref().and_then(|v| v.bound(&self.bundle, parsed.effective_ct()));
        set(record, "", "residual_error_bound", json!(bound));
        set(
            record,
            "",
            "evidence_refs",
            json!(vouched.iter().map(|v| v.held.judged.attempt.dossier).collect::<Vec<_>>()),
        );
        if let Some(Value::Object(verifier)) = record.get_mut("verifier") {
            verifier.shift_remove("error_correlation");
            if let Some(vouched) = &vouched {
                let known = &vouched.qualification.verifier.whole;
                verifier.extend([
                    ("type".into(), json!(known.kind)),
                    ("model_lineage".into(), json!(known.lineage)),
                ]);
                verifier.extend(
                    vouched
                        .held
                        .grant
                        .error_correlation
                        .map(|phi| ("error_correlation".into(), json!(phi))),
                );
            }
        }
        Ok(())
    }
}

/// Sets a field of the object at `group`, if there is such an object.
fn set(record: &mut Value, group: &str, key: &str, value: Value) {
    if let Some(Value::Object(fields)) = record.pointer_mut(group) {
        fields.insert(key.to_owned(), value);
    }
}

/// The same, but only where the field is absent or null.
fn fill(record: &mut Value, group: &str, key: &str, value: Value) {
    if record.pointer(&format!("{group}/{key}")).is_none_or(Value::is_null) {
        set(record, group, key, value);
    }
}
