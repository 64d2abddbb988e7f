//! A run manifest as a CycloneDX bill of materials.

use laas_evidence::Digest;
use laas_gate::live::Manifest;
use laas_results::live::SeenManifest;
use serde_json::{Value, json};

fn hashes(digest: Digest) -> Value {
    json!([{"alg": "SHA-256", "content": digest.hex()}])
}

/// The actor is the subject, and it depends on each other part. The same manifest at one gate
/// always gives the same document.
pub fn cyclonedx(SeenManifest { digest, first_seen, manifest }: &SeenManifest) -> Value {
    let Manifest { actor, rules, run } = manifest;
    let data = |reference: String, name: &str, digest| json!({"type": "data", "bom-ref": reference, "name": name, "hashes": hashes(digest)});
    let model = (run.model.iter())
        .map(|name| json!({"type": "machine-learning-model", "bom-ref": "model", "name": name}));
    let prompt = run.prompt.map(|digest| data("prompt".into(), "prompt", digest));
    let tools = run.tools.iter().map(|(name, id)| data(format!("tool:{name}"), name.as_str(), *id));
    let rules = data("rules".into(), "gate rules", rules.digest);
    let components = Vec::from_iter(model.chain(prompt).chain(tools).chain([rules]));
    let references = Vec::from_iter(components.iter().filter_map(|part| part.get("bom-ref")));
    json!({
        "bomFormat": "CycloneDX",
        "specVersion": "1.6",
        "version": 1,
        "metadata": {
            "timestamp": first_seen,
            "component": {"type": "application", "bom-ref": "run", "name": actor, "hashes": hashes(*digest)},
        },
        "components": components,
        "dependencies": [{"ref": "run", "dependsOn": references}],
    })
}
