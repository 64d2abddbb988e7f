//! The parts that hosts add to a model's name.

use std::collections::BTreeMap;

use crate::Dependency;

const PROVIDERS: &str = "ai amazon anthropic apac azure bedrock cohere deepseek eu fireworks gemini global google groq \
    hf huggingface litellm meta mistral ollama openai openrouter together us vertex vllm xai";

/// The models that a party lists among its dependencies, under any of the usual keys.
pub fn declared_models(depends_on: &BTreeMap<String, Dependency>) -> impl Iterator<Item = &str> {
    const KEYS: [&str; 6] =
        ["model", "judge_model", "actor_model", "model_name", "model_id", "llm"];
    let named =
        depends_on.iter().filter(|(name, _)| KEYS.iter().any(|it| name.eq_ignore_ascii_case(it)));
    named.filter_map(|(_, value)| match value {
        Dependency::Value(model) => Some(model.as_str()),
        Dependency::File(_) => None,
    })
}

/// The same, and the one that its adapter asks for, each as its [`base_model`].
pub fn base_models(depends_on: &BTreeMap<String, Dependency>) -> impl Iterator<Item = String> {
    let asked = match depends_on.get("adapter.model") {
        Some(Dependency::Value(model)) => Some(model.as_str()),
        _ => None,
    };
    declared_models(depends_on).chain(asked).map(base_model)
}

/// A name in lower case without the provider that comes before a colon or a dot, as in `openai:gpt-4o`.
pub fn without_provider(name: &str) -> Option<&str> {
    let (provider, rest) = name.split_once([':', '.'])?;
    (PROVIDERS.split_whitespace().any(|it| it == provider) && rest.starts_with(char::is_alphabetic))
        .then_some(rest)
}

/// A model's name without the date at its end.
pub fn undated(model: &str) -> &str {
    let is_date = |text: &str| {
        let part = |at: usize| text.get(at..at + 2).unwrap_or_default();
        let is_month = |at| ("01"..="12").contains(&part(at));
        let is_day = |at| {
            is_month(at) && ("01"..="31").contains(&part(at + 2 + usize::from(text.len() == 10)))
        };
        let is_year = |at| ("20"..="39").contains(&part(at));
        match &*text.replace(|c: char| c.is_ascii_digit(), "0") {
            // `0613` and `2407` are dates, and a size or a training step such as `1000` is none.
            "0000" => is_day(0) && text != "1024" || is_year(0) && is_month(2),
            "00000000" => part(0) == "20" && is_day(4),
            "0000-00" => part(0) == "20" && is_month(5),
            "0000-00-00" => part(0) == "20" && is_day(5),
            _ => false,
        }
    };
    let mut marks = model.match_indices(['-', '@', '_']).map(|(at, _)| at);
    let dated = marks.find(|at| model.get(at + 1..).is_some_and(is_date));
    dated.and_then(|at| model.get(..at)).unwrap_or(model)
}

/// What all hosts' names, snapshots and fine-tunes of one model have in common.
pub fn base_model(model: &str) -> String {
    let lower = model.trim().to_lowercase();
    let name = lower.rsplit('/').next().unwrap_or_default();
    // OpenAI's fine-tunes are `ft:BASE:OWNER:…`.
    let name = name.strip_prefix("ft:").and_then(|it| it.split(':').next()).unwrap_or(name);
    let name = std::iter::successors(Some(name), |it| without_provider(it)).last().unwrap_or(name);
    // Bedrock ends a name with a revision such as `-v2:0`.
    let is_revision =
        |it: &str| it.contains(':') && it.chars().all(|c| c.is_ascii_digit() || c == ':');
    let name = name.rsplit_once("-v").filter(|(_, it)| is_revision(it)).map_or(name, |it| it.0);
    let name = [".gguf", ":latest", "-latest", "@latest"]
        .iter()
        .fold(name, |it, end| it.trim_end_matches(end));
    undated(name).replace(['.', '_', ':', ' '], "-")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hosts_spell_one_model_in_many_ways() {
        for name in [
            "anthropic/claude-3.5-sonnet",
            "claude-3-5-sonnet-latest",
            "claude-3-5-sonnet@20241022",
            "us.anthropic.claude-3-5-sonnet-20241022-v2:0",
            "ft:Claude-3-5-Sonnet-2024-10-22:acme::9",
        ] {
            assert_eq!(base_model(name), "claude-3-5-sonnet", "{name}");
        }
        assert_eq!(base_model("deepseek-v3"), "deepseek-v3");
    }
}
