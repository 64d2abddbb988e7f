//! A scorecard in a plan, and a search's certificate as its backtest.

use std::path::Path;

use laas_counts::canonical::canonical;
use laas_counts::{Counts, Scorecard};
use laas_engine::qualify::{Claim, Code, Finding};
use laas_engine::search::Search;
use laas_engine::text::{counted, percent_up};
use laas_engine::{EscapeRate, Verdict};
use laas_evalset::{CaseId, CaseOutcome, normalize_name};
use laas_evidence::{Component, Digest, EvidenceId, Section};
use laas_registry::{Attempt, Entry, Event, Ledger, SearchRecord, Snapshot};
use toml::Value;

use super::plan::{Plan, Reader, Source};
use super::plan_file::{MemberTable, PlanFile, SectionTable, VerifierTable};
use super::whose::is_its_own_member;
use crate::case_lists::CASES;
use crate::files::folder_of;
use crate::overlap::{self, Overlap};
use crate::search::{Certificate, ScorecardFile};
use crate::{Error, Workspace, thinning, tuning, verification};

impl Reader<'_> {
    /// Reads the scorecard that a plan names, and writes out in the plan what that stands for.
    pub fn scorecard(&self, file: &mut PlanFile) -> Result<Option<ScorecardFile>, Error> {
        let searched = file.backtest.as_ref().and_then(|table| table.search.clone());
        let Some(name) = searched.as_ref().or(file.verifier.scorecard.as_ref()) else {
            return Ok(None);
        };
        if file.verifier.scorecard.as_ref().is_some_and(|own| own != name) {
            return Err(self.refuse(
                "`scorecard` and `search` name different files",
                "`search` alone is enough",
            ));
        }
        let (scorecard, folder) =
            (ScorecardFile::load(&self.base.join(name))?, Path::new(name).parent());
        if let Some(table) = file.backtest.as_mut().filter(|_| searched.is_some()) {
            let certificate = scorecard.certificate.as_ref().filter(|it| !it.data.is_empty());
            let none = || {
                self.refuse(
                    format!("`{name}` has no certificate with data in files"),
                    "run `laas search` on files",
                )
            };
            self.add_certified_rows(
                table,
                certificate.ok_or_else(none)?,
                folder.unwrap_or(Path::new("")),
            );
        }
        file.verifier.members = self.members_of(&scorecard.card, &mut file.verifier)?;
        Ok(Some(scorecard))
    }

    /// What the plan says itself is kept, and is held against the search's record later.
    fn add_certified_rows(
        &self,
        table: &mut SectionTable,
        certificate: &Certificate,
        folder: &Path,
    ) {
        let paths = certificate
            .data
            .iter()
            .map(|path| Value::from(folder.join(path).display().to_string()));
        let mapping = certificate.mapping.clone().map(|it| it.relative_to(&self.base.join(folder)));
        table.searched = (paths.collect(), mapping);
        table.max_cluster_size = table.max_cluster_size.or(certificate.max_cluster_size);
        for (name, value) in &certificate.filters {
            if table.filters.keys().all(|given| normalize_name(given) != *name) {
                table.filters.insert(name.clone(), value.clone().into());
            }
        }
    }

    /// The members that the card uses, in its order. A plan that lists none describes them all at once.
    fn members_of(
        &self,
        card: &Scorecard,
        table: &mut VerifierTable,
    ) -> Result<Vec<MemberTable>, Error> {
        let (mut listed, mut adapter) = (std::mem::take(&mut table.members), None);
        let shared_kind = table.kind.filter(|_| listed.is_empty());
        if let (Some(_), [only]) = (shared_kind, card.ids().as_slice()) {
            if !is_its_own_member(&table.id, only) {
                let fault = format!("the scorecard is of `{only}`, and the plan of `{}`", table.id);
                return Err(
                    self.refuse(fault, "use that id, or list it in the verifier's `members`")
                );
            }
            adapter = table.adapter.take();
        }
        let member = |id: String| {
            let own = listed
                .iter()
                .position(|member| canonical(member.id.as_str()) == id)
                .map(|at| listed.remove(at));
            let like_the_whole = || {
                let (lineage, depends_on) = (table.lineage.clone(), table.depends_on.clone());
                Some(MemberTable {
                    id: id.parse().ok()?,
                    kind: shared_kind?,
                    lineage,
                    depends_on,
                    adapter: adapter.take(),
                })
            };
            let unknown = || {
                self.refuse(
                    format!("the scorecard uses `{id}`"),
                    "list it in the verifier's `members`",
                )
            };
            own.or_else(like_the_whole).ok_or_else(unknown)
        };
        card.ids().into_iter().map(member).collect()
    }
}

/// Each recorded search, with the number of its event.
fn searches(ledger: &Ledger) -> impl Iterator<Item = (u64, &SearchRecord)> + Clone {
    ledger.entries().iter().filter_map(|entry| match &entry.event {
        Event::Searched(record) => Some((entry.sequence, &**record)),
        _ => None,
    })
}

/// The recorded search that found a plan's scorecard.
pub(super) struct Found {
    pub search: Search,
    id: EvidenceId,
    /// Whether its certificate is the plan's backtest.
    pub is_backtest: bool,
}

impl Found {
    /// Only the registry is believed about what was certified, since anyone can edit the file.
    pub fn of(
        plan: &Plan,
        snapshot: &Snapshot,
        backtest: Option<&Counts>,
    ) -> Result<Option<Self>, Error> {
        let Some(ScorecardFile { card, certificate }) = &plan.scorecard else { return Ok(None) };
        let id = certificate
            .as_ref()
            .map(|it| it.evidence)
            .filter(|id| snapshot.evidence().any(|held| held == *id));
        let search: Option<Search> = id.map(|id| verification::typed(snapshot, id)).transpose()?;
        let Some(Source::Search(path)) = plan.sections.get(&Section::Backtest).map(|it| &it.source)
        else {
            let same_card = search.filter(|search| search.scorecard.as_ref() == Some(card));
            return Ok(same_card.zip(id).map(|(search, id)| Self {
                search,
                id,
                is_backtest: false,
            }));
        };
        let again = format!(
            "run `laas search` in this workspace, with `--out` in `{}`",
            folder_of(path).display()
        );
        let (Some((search, id)), Some(counts)) =
            (search.filter(|it| it.verdict == Verdict::Pass).zip(id), backtest)
        else {
            return Err(Error::content(
                path,
                "the registry has no search that passed with this scorecard",
                again,
            ));
        };
        let (then, now) = (&search.origin, &counts.origin);
        let rows = counts
            .at(counts.verifiers.first().and_then(Option::as_deref), search.ct)
            .map(|it| it.sample.tally.rows());
        let is_of_actor = then
            .selection
            .actor
            .as_ref()
            .is_none_or(|id| *id == canonical(plan.claim.actor.id.as_str()));
        let filters = now
            .selection
            .filters
            .iter()
            .map(|(name, value)| (name.clone(), canonical(value).into_owned()));
        let differences = [
            (search.scorecard.as_ref() != Some(card), "the scorecard"),
            (then.dataset_sha256 != now.dataset_sha256, "the data"),
            (then.mapping != now.mapping, "the mapping"),
            (
                then.selection.filters != filters.collect() || search.split != now.selection.split,
                "the choice of rows",
            ),
            (
                search.settings.max_cluster_size != plan.backtest.max_cluster_size,
                "`max_cluster_size`",
            ),
            (!is_of_actor || rows != Some(search.n), "the plan's actor alone"),
        ];
        match differences.into_iter().find(|(differs, _)| *differs) {
            Some((_, what)) => Err(Error::content(
                path,
                format!("{what} is not what was certified"),
                "put it back, or search again; `--actor` picks an actor",
            )),
            None => Ok(Some(Self { search, id, is_backtest: true })),
        }
    }

    /// What has been shown against its set since that was first searched, so that a new split of it
    /// sheds nothing. `cases` are the certifying ones.
    pub fn outdated(
        &self,
        workspace: &Workspace,
        ledger: &Ledger,
        claim: &Claim,
        cases: &[CaseOutcome],
    ) -> Option<Finding> {
        let searches = searches(ledger);
        let (_, own) = searches.clone().find(|(_, it)| it.search == self.id)?;
        let of_its_set =
            searches.filter(|(_, it)| it.files == own.files || it.labels == own.labels);
        let (first, _) = of_its_set.clone().next()?;
        let certificates = Vec::from_iter(of_its_set.map(|(_, it)| it.search));
        let mut later = ledger.entries().iter().filter(|entry| entry.sequence > first);
        later.find_map(|Entry { sequence, event, .. }| {
            let (refutes, labels) = match event {
                Event::Searched(it) => (&it.refutes[..], (it.files != own.files).then_some(it.labels.list)),
                Event::Tuned { refutes, labels, .. } => (&refutes[..], labels.as_ref().map(|it| it.list)),
                Event::Attempted(it)
                    if it.claim_class == claim.claim_class && it.actor.is_alike(&claim.actor) =>
                {
                    (&[][..], it.sections.get(&Section::Backtest)?.cases)
                }
                _ => return None,
            };
            if refutes.contains(&self.id) {
                let message = format!(
                    "The set of event {sequence} had these cases, and its rows show that this \
                     scorecard fails."
                );
                return Some(Finding::new(Code::Barred, message));
            }
            // A stack is a card too.
            let is_failed_stack = |it: &Attempt| {
                let record = it.sections.get(&Section::Backtest).filter(|record| record.files != Some(own.files))?;
                let has = |own: &Component| it.verifier.parts().iter().any(|its| its.id == own.id);
                (it.barred_from_ct.is_some_and(|tier| tier <= self.search.ct) && claim.verifier.parts().iter().all(has)).then_some(())?;
                Some(Overlap::new(&workspace.kept_list(record.cases?)?, cases).has_same_labels())
            };
            if refutes.iter().any(|it| certificates.contains(it))
                || matches!(event, Event::Attempted(it) if is_failed_stack(it) == Some(true))
            {
                let message = format!(
                    "The set of event {sequence} had these cases, and its rows show that another \
                     scorecard of this set fails. Qualify a search of that set."
                );
                return Some(Finding::new(Code::BacktestIndeterminate, message));
            }
            let same = Overlap::new(&workspace.kept_list(labels.filter(|it| *it != own.labels.list)?)?, cases);
            let passes = Some(same.passes_called_wrong()).filter(|it| *it > 0)?;
            let message = format!(
                "The set of event {sequence} has other labels, and by those the scorecard passed {} \
                 more. Qualify a search of the labels that are right.",
                counted(passes, "wrong action")
            );
            same.list_corrects_labels().then(|| Finding::new(Code::BacktestIndeterminate, message))
        })
    }

    /// Whether its set is only a part of one that was searched before. The rest may have been left
    /// out for what the judges made of it.
    pub fn narrowed(&self, workspace: &Workspace, ledger: &Ledger) -> Option<Finding> {
        let searches = searches(ledger);
        let (at, own) = searches.clone().find(|(_, it)| it.search == self.id)?;
        let is_part = |earlier: Option<Digest>, own: Option<Digest>| {
            let (list, cases) =
                (workspace.kept_list(earlier?)?, overlap::decode(&workspace.kept_list(own?)?));
            let same = Overlap::new(&list, &cases);
            (same.has_same_labels() && same.shared() < thinning::in_range(&list, &cases))
                .then_some(())
        };
        let mut earlier = searches.filter(|(sequence, it)| {
            *sequence < at
                && it.ct == own.ct
                && it.files != own.files
                && own.verifiers.iter().any(|id| it.verifiers.contains(id))
        });
        earlier.find_map(|(sequence, it)| {
            is_part(Some(it.labels.list), Some(own.labels.list)).or_else(|| is_part(it.labels.inputs, own.labels.inputs))?;
            let message = format!(
                "The set keeps other cases of the search of event {sequence}, but not all of them. \
                 Search them all, and narrow the scope with `--where`. Or judge this scorecard on new cases."
            );
            Some(Finding::new(Code::BacktestIndeterminate, message))
        })
    }

    /// What a reader of the dossier must know of the certificate.
    pub fn findings(&self, plan: &Plan) -> Vec<Finding> {
        let bound = percent_up(self.search.residual_error_bound.unwrap_or(1.0));
        let note = format!(
            "The backtest is a search's certificate. Its rows chose the cut, so a gate relies on no less than the certified bound, {bound}."
        );
        let rates = [plan.backtest.decided_on, self.search.settings.decided_on];
        let undeclared = (rates == [EscapeRate::EscapesPerCommit, EscapeRate::EscapesPerAction]).then(|| {
            let message = "The search certified escapes per action, which holds only for a random sample. If the rows \
                are one, declare `sampling = \"random\"`. If not, search with `--per-commit`.";
            Finding::new(Code::BacktestIndeterminate, message)
        });
        [Finding::new(Code::Caution, note)].into_iter().chain(undeclared).collect()
    }
}

/// What stands against offering searched cases to a scorecard as if they were new to it.
pub(super) fn on_searched_cases(
    workspace: &Workspace,
    ledger: &Ledger,
    file: &ScorecardFile,
    offered: Option<&[CaseId]>,
) -> Option<Finding> {
    ledger.entries().iter().find_map(|entry| {
        let Event::Searched(record) = &entry.event else { return None };
        let is_its_own = file.certificate.as_ref().is_some_and(|it| it.evidence == record.search);
        let Some(list) = workspace.kept_list(record.cases) else {
            let message = format!(
                "The list of the cases that {} was made on is missing from `{CASES}/`, so they cannot be ruled out. \
                 Run the same `laas search` again to restore it.",
                record.search
            );
            return is_its_own.then(|| Finding::new(Code::TuningCasesUnknown, message));
        };
        tuning::overlap(list.as_chunks().0, offered, &record.search.to_string())
    })
}
