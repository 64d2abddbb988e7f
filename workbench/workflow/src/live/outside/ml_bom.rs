//! CycloneDX bills of materials for models.

use serde_json::Value;

use super::json::{items, parse, text_at};
use super::shown::{Refusal, Shown, doubt};

/// `digest` is that of the model that it is offered for.
pub(super) fn read(text: &str, digest: Option<&str>) -> Result<Shown, Refusal> {
    let bom = parse(text)?;
    if text_at(&bom, "/bomFormat") != "CycloneDX" {
        return Err("it is not a CycloneDX document".into());
    }
    // `metadata.component` is what a BOM describes. Where that is a model, any other is its part.
    let described = bom.pointer("/metadata/component");
    let parts: Vec<_> = described.into_iter().chain([&bom]).flat_map(parts_in_use).collect();
    let models: Vec<_> = match described.filter(|component| is_model(component)) {
        Some(model) => vec![model],
        None => parts.iter().copied().filter(|component| is_model(component)).collect(),
    };

    let compositions = items(&bom, "/compositions");
    let offered =
        models.iter().filter(|model| hashes(model).any(|it| digest.is_none_or(|d| d == it)));
    // A composition speaks only of the components that it names, and not of their parts.
    let named = offered.filter_map(|model| model.get("bom-ref")).any(|reference| {
        let mut lists = compositions
            .iter()
            .flat_map(|it| [items(it, "/assemblies"), items(it, "/dependencies")]);
        lists.any(|list| list.contains(reference))
    });
    let reason = if compositions.iter().any(|it| text_at(it, "/aggregate") != "complete") {
        Some("it has a composition that is not `complete`")
    } else if !named && parts.iter().all(|it| it.get("name").is_none() || models.contains(it)) {
        Some(
            "it lists no components beside the model, and no `complete` composition names the model",
        )
    } else if !named && models.len() > 1 {
        Some("it lists several models, and no `complete` composition names this one")
    } else {
        None
    };
    let subjects = models.into_iter().flat_map(hashes).collect();
    Ok(Shown { shortfall: reason.map(doubt), subjects: Some(subjects), ..Shown::default() })
}

fn is_model(component: &Value) -> bool {
    text_at(component, "/type") == "machine-learning-model"
}

/// The components below this one, at any depth, that are there at run time. The parser limits depth.
fn parts_in_use(whole: &Value) -> Vec<&Value> {
    let in_use = |part: &&Value| part.get("scope").is_none_or(|scope| scope == "required");
    let parts = items(whole, "/components").iter().filter(in_use);
    parts.flat_map(|part| [part].into_iter().chain(parts_in_use(part))).collect()
}

fn hashes(model: &Value) -> impl Iterator<Item = String> {
    items(model, "/hashes").iter().map(|hash| {
        let algorithm = text_at(hash, "/alg").replace("SHA-", "sha");
        format!("{algorithm}:{}", text_at(hash, "/content").to_lowercase())
    })
}
