//! Gets verdicts from the verifier itself: for `run`, and for a plan that names cases.

mod stamps;

use std::path::{Path, PathBuf};

use jiff::{SignedDuration, Timestamp};
use laas_engine::qualify::{Claim, Dossier};
use laas_evidence::{Actor, Digest, EvidenceId, Section, Verifier};
use laas_policy::VerifierKind;
use laas_registry::{Judged, Ledger, SectionRecord, Snapshot};
use laas_runner::{
    Adapter, Asked, CaseFile, Journal, Limits, Models, Party, Prices, Progress, READING, Run,
    Settings, Summary,
};
use stamps::one_model;
pub(crate) use stamps::{apply_stamps, check_one_model, stamps};

use crate::files::{check_output, create_folder, folder_of, write_output, write_whole};
use crate::qualify::{Plan, Source};
use crate::{Error, Mapping};

/// Journals and results sit beside the plan. They hold ids, so git ignores them.
const RUNS: &str = "runs";

/// Whom to ask.
pub enum Parties {
    /// The adapters of a plan, whose fingerprints are stamped into the results.
    Plan(PathBuf),
    /// A verifier, and for answers an actor, described on the spot.
    Given(Box<(Settings, Option<Settings>)>),
}

/// What a run is for.
pub enum Aim {
    /// To write this eval set. Its journal is kept beside it.
    Results(PathBuf),
    /// To show the replies to this many cases, and save nothing.
    Trial(usize),
}

/// What `run` leaves to its user.
pub struct Request {
    /// A file or a folder, in any format that can be imported.
    pub cases: PathBuf,
    /// How to read it.
    pub mapping: Mapping,
    /// What to do with them.
    pub aim: Aim,
    /// Whom to ask.
    pub parties: Parties,
    /// Whether actor and verifier each attempt the cases, in place of the verifier judging them.
    pub answers: bool,
    /// How many times each case is asked.
    pub repeats: u32,
    /// Overrides of the adapters' limits.
    pub limits: Limits,
    /// Overrides their prices.
    pub prices: Option<Prices>,
    /// Whether to set earlier replies aside.
    pub renew: bool,
    /// Whether only to check the cases and count what would be asked.
    pub dry_run: bool,
}

/// Sends cases to a verifier and writes the eval set.
pub fn run(request: &Request, progress: Progress) -> Result<Summary, Error> {
    let given = |settings: &Settings| {
        let adapter = Adapter::new(settings, Path::new("."))?;
        let mut dependencies = adapter.dependencies();
        let fingerprint = Digest::of_json(&dependencies);
        dependencies.remove(READING);
        Ok::<_, Error>(Party {
            adapter,
            fingerprint,
            asking_fingerprint: Digest::of_json(&dependencies),
        })
    };
    let (verifier, actor, claim) = match &request.parties {
        Parties::Given(settings) => {
            (given(&settings.0)?, settings.1.as_ref().map(given).transpose()?, None)
        }
        Parties::Plan(path) => {
            let plan = Plan::load(path)?;
            let (verifier, actor) = parties(&plan, path, request.answers)?;
            (verifier, actor, Some(plan.claim))
        }
    };
    if request.answers && actor.is_none() {
        return Err(Error::request(
            "answers need an actor as well as a verifier",
            "add `--actor-command`, or use `--plan`",
        ));
    }
    let limited = |party: Party| {
        Ok::<_, Error>(Party {
            adapter: party.adapter.overridden(request.limits, request.prices)?,
            ..party
        })
    };
    let (verifier, actor) = (limited(verifier)?, actor.map(limited).transpose()?);

    let inputs = std::slice::from_ref(&request.cases);
    let cases = CaseFile::read(&request.cases, &request.mapping)?;
    let run = Run::new(&cases, &verifier, actor.as_ref(), request.repeats)?;
    let out = match &request.aim {
        Aim::Results(out) => out,
        Aim::Trial(cases) => return Ok(run.trial(*cases)?),
    };
    check_output(out, inputs)?;
    let is_named = |kind| out.extension().is_some_and(|it| it.eq_ignore_ascii_case(kind));
    if ["csv", "tsv", "json", "jsonl", "ndjson", "xlsx"].into_iter().any(is_named) {
        let help = format!("name it `{}`", out.with_extension("parquet").display());
        return Err(Error::request(
            "results are Parquet, which can say who gave the verdicts",
            help,
        ));
    }
    let mut journal = Journal::open(&out.with_added_extension("journal"), request.dry_run)?;
    if request.renew {
        journal.renew()?;
    } else if claim.is_none() {
        run.set_aside_finished(&mut journal)?;
    }
    if request.dry_run {
        return Ok(run.check(&mut journal)?);
    }
    let summary = run.ask(&mut journal, progress)?;
    let verifier_id = claim.as_ref().map(|claim| claim.verifier.whole.id.as_str());
    let unplanned = || Asked::Unplanned {
        adapter: verifier.adapter.dependencies(),
        files: verifier.adapter.files().collect(),
    };
    let results =
        run.results(&journal, verifier_id, claim.as_ref().map_or_else(unplanned, planned))?;
    write_output(out, &results, inputs).map(|()| summary)
}

fn planned(claim: &Claim) -> Asked {
    Asked::Planned { verifier: claim.verifier.fingerprint(), actor: claim.actor.fingerprint() }
}

/// A verifier's fingerprint, whichever way its replies are read.
fn asking_verifier(mut verifier: Verifier) -> Digest {
    verifier.whole.depends_on.retain(|name, _| name != READING && !name.starts_with("mapping."));
    verifier.fingerprint()
}

fn asking_actor(mut actor: Actor) -> Digest {
    actor.depends_on.remove(READING);
    actor.fingerprint()
}

fn parties(plan: &Plan, path: &Path, answers: bool) -> Result<(Party, Option<Party>), Error> {
    let party = |name: &str, adapter: &Option<Adapter>, fingerprint, asking_fingerprint| {
        let absent = || {
            Error::content(
                path,
                format!("it has no `[{name}.adapter]`"),
                "docs/running.md shows one",
            )
        };
        Ok::<_, Error>(Party {
            adapter: adapter.clone().ok_or_else(absent)?,
            fingerprint,
            asking_fingerprint,
        })
    };
    let (verifier, actor) = (plan.claim.verifier.fingerprint(), plan.claim.actor.fingerprint());
    let asking = asking_actor(plan.claim.actor.clone());
    let actor = answers.then(|| party("actor", &plan.actor_adapter, actor, asking)).transpose()?;
    let asking = asking_verifier(plan.claim.verifier.clone());
    Ok((party("verifier", &plan.verifier_adapter, verifier, asking)?, actor))
}

/// Where a plan keeps the results that have this digest.
pub(crate) fn results_path(plan: &Path, digest: Digest) -> PathBuf {
    folder_of(plan).join(RUNS).join(format!("{}.parquet", digest.hex()))
}

/// The cases of one section of a plan.
pub(crate) struct SectionRun<'a> {
    pub plan: &'a Plan,
    pub path: &'a Path,
    pub section: Section,
    pub cases: &'a Path,
}

impl SectionRun<'_> {
    fn with_run<T>(
        &self,
        read_only: bool,
        work: impl FnOnce(&Run, &mut Journal) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let mapping = self.plan.sections.get(&self.section).map(|it| it.case_mapping.clone());
        let (claim, cases) =
            (&self.plan.claim, CaseFile::read(self.cases, &mapping.unwrap_or_default())?);
        let (verifier, actor) =
            parties(self.plan, self.path, self.section == Section::Independence)?;
        let twice = self.section == Section::NegativeSuite
            && claim.verifier.whole.kind == VerifierKind::Deterministic;
        let run = Run::new(&cases, &verifier, actor.as_ref(), 1 + u32::from(twice))?;
        let run = run.beside(self.plan.sections.values().flat_map(|it| match &it.source {
            Source::Cases(path) => vec![path.clone()],
            _ => it.input.paths.clone(),
        }));
        let (folder, stem) =
            (folder_of(self.path).join(RUNS), self.path.file_stem().unwrap_or_default());
        if !read_only {
            create_folder(&folder)?;
            write_whole(&folder.join(".gitignore"), b"*\n", false)?;
        }
        work(
            &run,
            &mut Journal::open(
                &folder.join(format!("{}.{}.journal", stem.display(), self.section)),
                read_only,
            )?,
        )
    }

    /// Checks the cases, and counts the replies that they need.
    pub fn check(&self) -> Result<Summary, Error> {
        self.with_run(true, |run, journal| Ok(run.check(journal)?))
    }

    /// Asks for what is missing or has lapsed, and gives the path of the results.
    pub fn obtain(
        &self,
        ledger: &Ledger,
        renew: bool,
        progress: Progress,
    ) -> Result<(PathBuf, Summary), Error> {
        self.with_run(false, |run, journal| {
            if renew {
                journal.renew()?;
            }
            journal.forget_until(self.lapsed_at(ledger));
            let summary = run.ask(journal, progress)?;
            // An outage says nothing about the verifier, and must not cost it an attempt.
            if summary.errors == summary.total {
                let causes: Vec<_> = summary.causes.into_keys().collect();
                let fault =
                    format!("no case of `[{}]` got an answer: {}", self.section, causes.join("; "));
                return Err(Error::request(
                    fault,
                    "nothing was recorded; `laas run CASES --plan PLAN --try 3` shows the replies",
                ));
            }
            let claim = &self.plan.claim;
            let verifier_id = Some(claim.verifier.whole.id.as_str());
            let results = run.results(journal, verifier_id, planned(claim))?;
            let path = results_path(self.path, Digest::of(&results));
            write_whole(&path, &results, false).map(|()| (path, summary))
        })
    }

    /// Replies given by this time have expired, or were revoked.
    fn lapsed_at(&self, ledger: &Ledger) -> Timestamp {
        let (claim, now) = (&self.plan.claim, Timestamp::now());
        let attempts = ledger
            .qualifications_of(&claim.verifier.whole.id)
            .iter()
            .flat_map(|known| &known.attempts);
        // Reading replies in a new way does not bring back those that have lapsed.
        let asking = asking_verifier(claim.verifier.clone());
        let ours = attempts.filter(|it| asking_verifier(it.attempt.verifier.clone()) == asking);
        let records =
            ours.filter_map(|judged| Some((judged, judged.attempt.sections.get(&self.section)?)));
        // A revocation that is in the log has happened, whatever its signer's clock said.
        let end = |(judged, record): (&Judged, &SectionRecord)| match judged.verdicts_revoked {
            true => Some(judged.ended_at.unwrap_or(now).max(record.recorded_at).min(now)),
            false => Some(record.valid_until).filter(|&end| end <= now),
        };
        let term = SignedDuration::from_hours(24 * i64::from(claim.valid_for_days));
        let too_old = now.checked_sub(term).unwrap_or(now);
        let latest = records.max_by_key(|(judged, record)| {
            (record.recorded_at, judged.verdicts_revoked, std::cmp::Reverse(record.valid_until))
        });
        latest.and_then(end).map_or(too_old, |end| end.max(too_old))
    }
}

/// The models that answered when a verifier was qualified, as far as `laas` asked their endpoints.
pub fn qualified_models(snapshot: &Snapshot, dossier: EvidenceId) -> Result<Models, Error> {
    let sections = crate::verification::typed::<Dossier>(snapshot, dossier)?.provenance;
    let own = one_model(sections.values().filter_map(|section| section.model.clone()))?;
    // The backtest comes first, and its models are the ones that the bound is of.
    Ok(Models {
        own,
        of_members: sections.into_values().rev().flat_map(|it| it.member_models).collect(),
    })
}
