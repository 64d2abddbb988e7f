//! Holds the stamps in a plan's results against the plan.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use laas_counts::canonical::canonical;
use laas_engine::qualify::Claim;
use laas_evalset::{Reading, find_files, quoted_list};
use laas_evidence::{
    Component, Dependency, Digest, Name, Section, Verifier, base_model, base_models,
    declared_models,
};
use laas_policy::VerifierKind;
use laas_runner::{Asked, Stamp};

use crate::Error;
use crate::analysis::Input;
use crate::model_names::{bare, is_planned_model};
use crate::qualify::{Plan, Planned};

type Dependencies = BTreeMap<String, Dependency>;

/// A run has the one that its task needs, and a plan may have both.
const PROMPTS: [&str; 2] = ["adapter.prompt", "adapter.answer_prompt"];

/// Each file under these paths, with its stamp if it has one.
pub(crate) fn stamps(paths: &[PathBuf]) -> Result<Vec<(PathBuf, Option<Stamp>)>, Error> {
    let mut stamps = Vec::new();
    for path in paths {
        for file in find_files(path)? {
            stamps.push((file.path.clone(), Stamp::read(&file.path)?));
        }
    }
    Ok(stamps)
}

/// Refuses results that are stamped for other parties, and dates those that are stamped for these.
pub(crate) fn apply_stamps(
    planned: &mut Planned,
    (section, claim): (Section, &Claim),
    stamps: &[(PathBuf, Option<Stamp>)],
) -> Result<(), Error> {
    let (mut times, mut models) = (Vec::new(), BTreeMap::<_, BTreeSet<_>>::new());
    for (path, stamp) in stamps {
        let Some(stamp) = stamp else {
            times.push(None);
            continue;
        };
        check_actor(path, stamp, claim)?;
        let (verifier, actor) = match &stamp.asked {
            Asked::Planned { verifier, actor } => (*verifier, *actor),
            Asked::Unplanned { adapter, files } => {
                let fitting =
                    claim.verifier.parts().iter().filter(|it| fits(it, (adapter, files), stamp));
                match Vec::from_iter(fitting).as_slice() {
                    [] if holds_only_others(path, &claim.verifier) => continue,
                    [] => {
                        let fault =
                            "it was made with another model, prompt or program than the plan's";
                        return Err(Error::content(
                            path,
                            fault,
                            "get new results with `laas run --plan`",
                        ));
                    }
                    [_] if base_models(adapter)
                        .any(|own| base_models(&claim.actor.depends_on).any(|its| its == own)) =>
                    {
                        let help = "run a model of another family";
                        return Err(Error::content(
                            path,
                            "it was made by asking the actor's model",
                            help,
                        ));
                    }
                    [only] => {
                        check_not_swapped(path, stamp)?;
                        let member = Some(&only.id).filter(|_| !claim.verifier.members.is_empty());
                        models.entry(member).or_default().extend(stamp.model.clone());
                    }
                    _ => {}
                }
                // Verdicts are no newer than their run, whatever the plan declares.
                planned.rerun_at = planned.rerun_at.map(|declared| declared.min(stamp.ran_at));
                times.push(None);
                continue;
            }
        };
        let member = member_with(verifier, path, &claim.verifier);
        let is_foreign = verifier != claim.verifier.fingerprint() && member.is_none();
        if is_foreign && holds_only_others(path, &claim.verifier) {
            continue;
        }
        // The mapping would change what the member said, and running the stack applies none.
        let is_mapping =
            |name: &String| name.starts_with("mapping.") && !name.starts_with(Verifier::SCORECARD);
        if member.is_some() && claim.verifier.whole.depends_on.keys().any(is_mapping) {
            let help = "put the threshold or the values in the member's adapter, and run it again";
            return Err(Error::content(
                path,
                "a mapping makes other verdicts than its member gave",
                help,
            ));
        }
        if is_foreign || actor != claim.actor.fingerprint() && section != Section::NegativeSuite {
            let fault =
                "it is stamped for a verifier or actor with other dependencies than the plan's";
            return Err(Error::content(path, fault, "get new results with `laas run --plan`"));
        }
        check_not_swapped(path, stamp)?;
        times.push(Some(stamp.ran_at));
        models.entry(member).or_default().extend(stamp.model.clone());
        for Component { id, .. } in &claim.verifier.members {
            models
                .entry(Some(id))
                .or_default()
                .extend(stamp.member_models.get(id.as_str()).cloned());
        }
        // A stack that was run as one has its own rows, which need no joining.
        if member.is_none() {
            let own = vec![claim.verifier.whole.id.to_string()];
            planned.input.selection = planned.input.selection.clone().of_only(own);
        }
    }
    for (member, named) in models {
        match (member, one_model(named)?) {
            (None, model) => planned.provenance.model = model,
            (Some(id), model) => {
                planned.provenance.member_models.extend(model.map(|it| (id.to_string(), it)))
            }
        }
    }
    // What was observed overrules what the plan declares.
    if let Some(Some(oldest)) = times.into_iter().min() {
        planned.rerun_at = Some(oldest);
        planned.provenance.rerun_at = Some(oldest.to_string());
        planned.provenance.observed = true;
    }
    Ok(())
}

/// Phi says nothing of the plan's actor if another model stood in for it.
fn check_actor(path: &Path, stamp: &Stamp, claim: &Claim) -> Result<(), Error> {
    let Some(named) = &stamp.actor_model else { return Ok(()) };
    let is_another = declared_models(&claim.actor.depends_on)
        .next()
        .is_some_and(|own| !is_planned_model(named, own));
    if is_another || stamp.model.as_deref().map(base_model) == Some(base_model(named)) {
        let fault = format!(
            "the actor was answered by `{named}`, which is the verifier's model or not the plan's"
        );
        return Err(Error::content(
            path,
            fault,
            "make the actor's endpoint serve the plan's model, and use `--renew`",
        ));
    }
    Ok(())
}

/// The verdicts that are left would qualify a model that may no longer be served.
fn check_not_swapped(path: &Path, stamp: &Stamp) -> Result<(), Error> {
    stamp.swapped_to.as_ref().map_or(Ok(()), |other| {
        let help =
            "run it again once the first model is served, or use `--renew` to measure the new one";
        Err(Error::content(
            path,
            format!("some cases were answered by another model, `{other}`"),
            help,
        ))
    })
}

/// The models that a part's replies named.
fn answered_by<'a>(plan: &'a Plan, part: &'a Component) -> impl Iterator<Item = &'a String> {
    let sections = plan.sections.values().map(|it| &it.provenance);
    sections.flat_map(|it| it.model.iter().chain(it.member_models.get(part.id.as_str())))
}

/// Refuses replies that name another model than the one that the plan's claim is about.
fn check_is_declared(plan: &Plan) -> Result<(), Error> {
    for part in plan.claim.verifier.parts() {
        let Some(own) = declared_models(&part.depends_on).next() else { continue };
        if let Some(other) =
            answered_by(plan, part).find(|it| !it.is_empty() && !is_planned_model(it, own))
        {
            let fault = format!("`{}` depends on `{own}`, and was answered by `{other}`", part.id);
            let help = "make the endpoint serve that model and use `--renew`, or write the served name in `depends_on`";
            return Err(Error::request(fault, help));
        }
    }
    Ok(())
}

/// Refuses a judge of another family whose replies name the actor's model, as after a router's fallback.
fn check_not_the_actor(plan: &Plan) -> Result<(), Error> {
    let (actor, verifier) = (&plan.claim.actor, &plan.claim.verifier);
    let own = base_models(&actor.depends_on);
    let own = Vec::from_iter(own.chain([base_model(actor.lineage.as_str())]));
    let is_actors = |model: &&String| {
        let ends_a_word = |rest: &str| !rest.starts_with(char::is_alphabetic);
        own.iter().any(|it| base_model(model).strip_prefix(it).is_some_and(ends_a_word))
    };
    for part in verifier
        .parts()
        .iter()
        .filter(|it| bare(it.lineage.as_str()) != bare(actor.lineage.as_str()))
    {
        if let Some(model) = answered_by(plan, part).find(is_actors) {
            let fault = format!(
                "`{}` was answered by `{model}`, which is the actor's model or of its family",
                part.id
            );
            return Err(Error::request(
                fault,
                "make the endpoint serve the plan's model, and use `--renew`",
            ));
        }
    }
    Ok(())
}

/// Whether two sets of dependencies have the same adapter.
fn agree(a: &Dependencies, b: &Dependencies) -> bool {
    let mut names = a.keys().chain(b.keys()).filter(|name| name.starts_with("adapter."));
    names.all(|name| {
        let [a, b] = [a, b].map(|it| it.get(name));
        a == b || PROMPTS.contains(&&**name) && a.and(b).is_none()
    })
}

/// Whether a run without a plan could have been of this verifier, by all that the plan says of it.
fn fits(
    verifier: &Component,
    (adapter, files): (&Dependencies, &BTreeSet<Digest>),
    stamp: &Stamp,
) -> bool {
    let declared = &verifier.depends_on;
    if declared.keys().any(|name| name.starts_with("adapter.")) {
        return agree(declared, adapter);
    }
    // A listed file that the run did not use may have been edited since.
    let was_used = |(name, dependency): (&String, &Dependency)| match dependency {
        Dependency::File(digest) if !name.starts_with("mapping.") => {
            files.contains(digest) || adapter.values().any(|it| it == dependency)
        }
        _ => true,
    };
    if !declared.iter().all(was_used) {
        return false;
    }
    let Some(Dependency::Value(asked_for)) = adapter.get("adapter.model") else { return true };
    let is_its_model = declared_models(declared).next().is_none_or(|model| {
        stamp.model.iter().chain([asked_for]).any(|name| bare(name) == bare(model))
    });
    verifier.kind == VerifierKind::Model && is_its_model
}

/// The member that has this fingerprint when it is run by itself, and whose rows the file has.
/// A fingerprint has no id in it, so two members' adapters could change places.
fn member_with<'a>(fingerprint: Digest, path: &Path, verifier: &'a Verifier) -> Option<&'a Name> {
    let named = std::cell::LazyCell::new(|| verifiers_in(path).unwrap_or_default());
    let has_rows =
        |member: &Component| named.iter().flatten().all(|id| *id == canonical(member.id.as_str()));
    let alone = |member: &Component| Verifier {
        whole: member.clone(),
        members: Vec::new(),
        ..verifier.clone()
    };
    verifier
        .members
        .iter()
        .find(|member| alone(member).fingerprint() == fingerprint && has_rows(member))
        .map(|member| &member.id)
}

/// Whether a file has only the rows of verifiers that a stack was chosen from, and does not use.
fn holds_only_others(path: &Path, stack: &Verifier) -> bool {
    let is_other = |id: &Option<String>| {
        id.as_ref().is_some_and(|id| stack.components().all(|it| canonical(it.id.as_str()) != *id))
    };
    !stack.members.is_empty() && verifiers_in(path).is_some_and(|ids| ids.iter().all(is_other))
}

fn verifiers_in(path: &Path) -> Option<Vec<Option<String>>> {
    let input = Input { paths: vec![path.to_owned()], ..Input::default() };
    let counts = input.open().ok()?.count(&input.query(Reading::Attempts, None, Vec::new()));
    Some(counts.ok()?.verifiers)
}

/// Refuses a plan whose files were answered by different models, or through different adapters.
pub(crate) fn check_one_model(plan: &Plan) -> Result<(), Error> {
    one_model(plan.sections.values().filter_map(|it| it.provenance.model.clone()))?;
    for Component { id, .. } in &plan.claim.verifier.members {
        let named =
            plan.sections.values().filter_map(|it| it.provenance.member_models.get(id.as_str()));
        one_model(named.cloned())?;
    }
    check_not_the_actor(plan)?;
    check_is_declared(plan)?;
    let mut seen = Vec::<(PathBuf, Dependencies)>::new();
    let sections = plan.sections.values().filter(|_| plan.claim.verifier.members.is_empty());
    for planned in sections {
        for (path, stamp) in stamps(&planned.input.paths)? {
            let Some(Stamp { asked: Asked::Unplanned { adapter, .. }, .. }) = stamp else {
                continue;
            };
            if let Some((other, _)) = seen.iter().find(|(_, it)| !agree(it, &adapter)) {
                let fault = format!("it was made with other settings than `{}`", other.display());
                return Err(Error::content(&path, fault, "get both from one verifier"));
            }
            seen.push((path, adapter));
        }
    }
    Ok(())
}

pub(super) fn one_model(named: impl IntoIterator<Item = String>) -> Result<Option<String>, Error> {
    let mut models: BTreeSet<_> = named.into_iter().collect();
    if models.len() > 1 {
        let fault = format!("the verdicts come from several models: {}", quoted_list(models));
        return Err(Error::request(fault, "get them all again from one, with `--renew`"));
    }
    Ok(models.pop_first())
}
