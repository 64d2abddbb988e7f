//! Turns returned rows into a step, or refuses all of them.

use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;

use laas_counts::Truth;
use laas_counts::canonical::{canonical, folded, is_placeholder};
use laas_engine::audit::{Item, Labels, Reason};
use laas_evalset::{is_among, normalize_name};
use laas_results::inert;

use super::folder::{Folder, State};
use super::resaved::{is_resaved, is_resaved_id};
use super::returned::{self, CODE, Returned};
use crate::{Error, Mapping};

/// What `audit add` leaves to its user.
pub struct Addition {
    /// Labelled sheets, whole or in part.
    pub sheets: Vec<PathBuf>,
    /// How to read them.
    pub mapping: Mapping,
    /// Who labelled the rows that do not say.
    pub labeller: Option<String>,
    /// Whether these labels replace all others.
    pub settles: bool,
    /// Why they change a label that nobody disputed.
    pub reason: Option<String>,
    /// Whether the open sheet's missing labels are to count against the verifier.
    pub closes: bool,
}

/// The actions that were handed out, by their codes and by their ids.
struct HandedOut {
    ids: Vec<String>,
    by_code: HashMap<String, usize>,
    by_id: HashMap<String, usize>,
    /// Whether no audit here is of another pool, so that an id is enough.
    is_alone: bool,
}

impl HandedOut {
    fn new(folder: &Folder, others: &[State]) -> Result<Self, Error> {
        let items = folder.audit.items();
        let ids =
            items.iter().map(|item| Ok(folder.row(item)?.id)).collect::<Result<Vec<_>, Error>>()?;
        let spelt = |spell: fn(&str) -> String| {
            ids.iter().map(move |id| canonical(&spell(id)).into_owned()).zip(0..)
        };
        Ok(Self {
            by_code: items.iter().map(|item| folder.code(item)).zip(0..).collect(),
            by_id: spelt(inert).chain(spelt(str::to_owned)).collect(),
            ids,
            is_alone: others.iter().all(|it| {
                it.design.origin.dataset_sha256 == folder.state.design.origin.dataset_sha256
            }),
        })
    }

    fn find(&self, row: &Returned) -> Result<usize, Error> {
        let (code, id) = (canonical(&row.code).to_lowercase(), canonical(&row.id));
        let by_id = self.by_id.get(&*id).copied();
        let fits = |at: &usize| {
            by_id == Some(*at)
                || self.ids.get(*at).is_some_and(|own| {
                    // Two ids may be one number, as `07` and `7` are.
                    is_resaved_id(own, &id)
                        && (by_id.is_none()
                            || own.parse::<f64>().is_ok_and(|it| id.parse() == Ok(it)))
                })
        };
        // Ids may recur from one pool to the next, so only a code shows whose sheet this is.
        if code.is_empty() && !self.is_alone {
            let help = "keep that column of the sheet, which ties a label to this audit; nothing was added";
            return Err(Error::request(format!("{} has no `{CODE}`", row.place), help));
        }
        let found =
            if code.is_empty() { by_id } else { self.by_code.get(&code).copied().filter(fits) };
        found.ok_or_else(|| {
            let with = if by_id.is_some() { format!(" with the code `{code}`") } else { String::new() };
            Error::request(
                format!("{}: this audit never handed out `{id}`{with}", row.place),
                "labels of rows that it did not draw would bias it; keep each row whole; nothing was added",
            )
        })
    }
}

/// What some files bring.
pub(super) struct Taken {
    /// The labels that the audit does not have yet.
    pub labels: Vec<Labels>,
    pub is_of_open_sheet: bool,
    /// Whether they call any passed action wrong, for the first time or not.
    pub has_escapes: bool,
}

impl Folder {
    pub(super) fn new_labels(
        &mut self,
        addition: &Addition,
        others: &[State],
    ) -> Result<Taken, Error> {
        let handed_out = HandedOut::new(self, others)?;
        let (mut given, mut unnamed) = (BTreeMap::new(), HashMap::<_, Vec<_>>::new());
        let (mut is_of_open_sheet, mut has_escapes) = (false, false);
        for path in &addition.sheets {
            let rows = returned::read(path, &addition.mapping, &self.state)?;
            if !addition.closes && rows.iter().all(|row| row.label.trim().is_empty()) {
                let help =
                    "fill in `ground_truth` and save it; in Label Studio, name the choice `label`";
                return Err(Error::content(path, "it has no label", help));
            }
            for row in rows {
                if [&row.code, &row.id, &row.label].iter().all(|cell| cell.trim().is_empty()) {
                    continue;
                }
                let at = handed_out.find(&row)?;
                is_of_open_sheet |=
                    self.audit.items().get(at).map(|it| it.sheet) == self.audit.open_sheet();
                let (truth, item) = (row.truth()?, self.audit.items().get(at));
                if truth != Some(Truth::Wrong) || row.code.trim().is_empty() {
                    item.map_or(Ok(()), |item| self.check_cells(item, &row, truth))?;
                }
                let Some(truth) = truth else { continue };
                let name = labeller_of(&row, addition.labeller.as_deref())?;
                self.check_labeller(name.as_deref(), &row, addition.settles)?;
                if truth == Truth::Correct && !addition.settles {
                    self.check_reliable(name.as_deref(), others)?;
                }
                // Files that label the same action, and name nobody, are by different people.
                let name = name.unwrap_or_else(|| {
                    let (files, file) = (unnamed.entry(at).or_default(), path.canonicalize().ok());
                    let known = files.iter().position(|earlier| *earlier == file);
                    files.extend(known.is_none().then_some(file));
                    format!("unnamed {}", known.map_or(files.len(), |at| at + 1))
                });
                let labeller = (!addition.settles).then(|| self.labeller(name));
                let Some(item) = self.audit.items().get(at) else { continue };
                let is_passed = matches!(item.reason, Reason::Passed { .. });
                has_escapes |= is_passed && truth == Truth::Wrong;
                if is_passed && truth == Truth::Correct && item.labels.is_empty() {
                    self.check_against(others, item, &row)?;
                }
                // Its formats name one annotator in different ways.
                let annotation = canonical(&row.annotation).into_owned();
                let is_known =
                    !annotation.is_empty() && !self.state.annotations.insert((at, annotation));
                if is_known && !addition.settles && item.labels.values().any(|it| *it == truth) {
                    continue;
                }
                if addition.settles && !item.is_labelled(self.state.design.labellers) {
                    let fault =
                        format!("{}: `{}` has yet to get the labels to settle", row.place, row.id);
                    return Err(Error::request(
                        fault,
                        "add them without `--settle`; nothing was added",
                    ));
                }
                let earlier = labeller.and_then(|it| item.labels.get(&it).copied());
                let is_change = match labeller {
                    // A sheet may come again after its labels were settled, as it was or corrected.
                    Some(_) => earlier.is_some_and(|it| it != truth) && item.settled != Some(truth),
                    None => item.would_overrule(truth) && addition.reason.is_none(),
                };
                if is_change || *given.entry((labeller, at)).or_insert(truth) != truth {
                    let fault = format!("{}: `{}` already has the other label", row.place, row.id);
                    let help = "for a second opinion say `--labeller NAME`; to change a label on the \
                                record, `--settle --reason TEXT`; nothing was added";
                    return Err(Error::request(fault, help));
                }
                if labeller.map_or(item.settled == Some(truth) && !item.is_disputed(), |_| {
                    earlier.is_some()
                }) {
                    given.remove(&(labeller, at));
                }
            }
        }
        let mut labels = BTreeMap::new();
        for ((labeller, at), truth) in given {
            let Labels { correct, wrong, .. } =
                labels.entry(labeller).or_insert_with(|| Labels { labeller, ..Labels::default() });
            if truth == Truth::Correct { correct } else { wrong }.push(at as u32);
        }
        Ok(Taken { labels: labels.into_values().collect(), is_of_open_sheet, has_escapes })
    }

    fn check_labeller(
        &self,
        name: Option<&str>,
        row: &Returned,
        settles: bool,
    ) -> Result<(), Error> {
        let design = &self.state.design;
        let (fault, help) = match name {
            None if design.labellers > 1 && !settles => {
                ("names no labeller, so two could be one person", "say `--labeller NAME`")
            }
            None if design.seeded_faults > 0 && !settles => (
                "names no labeller, and each is judged by their own seeded faults",
                "say `--labeller NAME`",
            ),
            Some(name) if folded(&design.verifier_id) == folded(name) => {
                ("was labelled by the verifier", "its own labels cannot show its mistakes")
            }
            _ => return Ok(()),
        };
        Err(Error::request(format!("{} {fault}", row.place), help))
    }

    /// One person's catches say nothing of another's, and anyone may be behind a label with no name.
    fn check_reliable(&self, name: Option<&str>, others: &[State]) -> Result<(), Error> {
        let own = &self.state.design;
        let bears = |it: &&State| own.seeded_faults == 0 && (name.is_some() || it.is_beside(own));
        let beside = others.iter().filter(bears);
        let tests = beside.flat_map(|it| {
            it.missed_by.iter().map(|(who, missed)| (who, (*missed, &it.design.name)))
        });
        let latest = BTreeMap::from_iter(tests);
        match latest
            .into_iter()
            .find(|(who, (missed, _))| *missed && name.is_none_or(|it| it == *who))
        {
            Some((who, (_, audit))) => Err(Error::request(
                format!(
                    "`{who}` missed seeded faults in the audit `{audit}`, and this one allows for none"
                ),
                "audit with `--seeded-faults`, or name another labeller with `--labeller`; nothing was added",
            )),
            None => Ok(()),
        }
    }

    /// A label is of the action that its labeller saw, so that must be the one that was handed out.
    /// Nor may anything else on a row call it wrong, unless its label does.
    fn check_cells(
        &self,
        item: &Item,
        returned: &Returned,
        truth: Option<Truth>,
    ) -> Result<(), Error> {
        if let Some(tab) = returned.named_on.as_ref().filter(|_| truth != Some(Truth::Wrong)) {
            return Err(Error::request(
                format!(
                    "{}: the tab `{tab}` also names `{}`, and may call it wrong",
                    returned.place, returned.id
                ),
                "put what it says in `ground_truth` or `notes`, or save it as a file of its own; nothing was added",
            ));
        }
        let own = self.cells(&self.row(item)?);
        for (column, text) in returned.cells.iter().filter(|(_, it)| !it.trim().is_empty()) {
            let shown = own.iter().find(|(name, _)| normalize_name(name) == normalize_name(column));
            let (fault, help) = match shown {
                Some((_, cell)) if is_resaved(cell, text) => continue,
                _ if truth != Some(Truth::Wrong) && returned::objects(text) => (
                    format!("it is not labelled wrong, and `{column}` says otherwise"),
                    "save each person's labels as a file of their own, with `--labeller`; nothing was added",
                ),
                Some(_) if truth.is_some() => (
                    format!(
                        "its `{column}` is not what this audit handed out for `{}`",
                        returned.id
                    ),
                    "label this audit's own sheet, and put remarks and corrections in `notes`; nothing was added",
                ),
                _ => continue,
            };
            return Err(Error::request(format!("{}: {fault}", returned.place), help));
        }
        Ok(())
    }

    /// Starting again must not lose an escape that another audit of the verifier has found.
    fn check_against(
        &self,
        others: &[State],
        item: &Item,
        returned: &Returned,
    ) -> Result<(), Error> {
        let (own, row) = (&self.state.design, self.row(item)?);
        match others.iter().find(|other| other.has_as_wrong(&row, own)) {
            Some(State { design, .. }) => Err(Error::request(
                format!(
                    "{}: the audit `{}` has `{}` as wrong",
                    returned.place, design.name, row.id
                ),
                "label it so, or correct that audit with `--settle --reason TEXT`; nothing was added",
            )),
            None => Ok(()),
        }
    }
}

/// Who labelled a row. One person under two names would be taken for a second opinion.
fn labeller_of(row: &Returned, given: Option<&str>) -> Result<Option<String>, Error> {
    let named = |name: &str| Some(folded(name).into_owned()).filter(|it| !names_nobody(it));
    match (named(&row.labeller), given.and_then(named)) {
        (Some(own), Some(given)) if own != given => Err(Error::request(
            format!("{}: it is labelled by `{own}`, and `--labeller` says `{given}`", row.place),
            format!(
                "leave `--labeller` out, and call that person `{own}` in every file; nothing was added"
            ),
        )),
        (own, given) => Ok(own.or(given)),
    }
}

/// Whether a name is empty, or a marker of no value.
pub(super) fn names_nobody(name: &str) -> bool {
    name.is_empty() || is_placeholder(name) || is_among(&folded(name), "none na n/a unknown -")
}
