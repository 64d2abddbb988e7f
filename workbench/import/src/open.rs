//! From paths to a dataset: read each file, join the labels, apply the mapping.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use arrow_array::{ArrayRef, StringArray, new_null_array};
use arrow_schema::DataType;
use itertools::Itertools;
pub use laas_counts::InputFile;
use laas_counts::canonical::canonical;
use laas_evalset::{
    Dataset, FoundFile, FoundSet, ScanError, Source, column, find_set, in_every_source,
    input_columns, may_hold_inputs, normalize_name, quoted_list, stored,
};
use laas_evidence::Digest;
use rayon::prelude::*;

use crate::apply::failed_calls::{Writer, without_failed_calls};
use crate::apply::mapped;
use crate::cells::{Batch, check_constant, filled, has_column, row_count};
use crate::derived::{Derived, Recipe};
use crate::mapping::{are_of_one_field, without_file_prefix};
use crate::nested::with_fields;
use crate::read::{self, Hints, Opened, Options, Stated};
use crate::{Fault, ImportError, Mapping, MemoryTable, constants, join, pivot, resaved_ids, whole};

/// How the name of a column starts that stands for one which may have been the input.
pub(crate) const DIGEST_OF: &str = "input_digest_of_";
const IDENTIFIERS: [&str; 2] = [column::ACTION_ID, column::CLUSTER];

/// An eval set, and what went into it.
pub(crate) struct Assembled {
    pub dataset: Dataset,
    pub files: Vec<InputFile>,
    pub passed_over: Vec<String>,
    pub unused_labels: u64,
    /// Whether its ground truth is from a harness's log, where a missing one is no random gap.
    pub is_graded_by_log: bool,
    /// What its files say of their judge.
    pub judge: Vec<(String, String)>,
}

/// Opens files and folders as one eval set.
pub fn open(paths: &[PathBuf], mapping: &Mapping) -> Result<Dataset, ImportError> {
    open_with(paths, &[], mapping, &[])
}

/// The same, with tables in memory after the files. `filtered` are the columns that will select rows.
pub fn open_with(
    paths: &[PathBuf],
    tables: &[MemoryTable],
    mapping: &Mapping,
    filtered: &[&str],
) -> Result<Dataset, ImportError> {
    let Assembled { dataset, passed_over, unused_labels, .. } =
        assemble(paths, tables, mapping, filtered)?;
    if unused_labels > 0 {
        log::warn!("labels with no result, which are not counted: {unused_labels}");
    }
    if !passed_over.is_empty() {
        log::warn!("passed over {}", quoted_list(passed_over));
    }
    Ok(dataset)
}

pub(crate) fn assemble(
    paths: &[PathBuf],
    tables: &[MemoryTable],
    mapping: &Mapping,
    filtered: &[&str],
) -> Result<Assembled, ImportError> {
    mapping.check()?;
    let wanted: Vec<_> = mapping.mentioned_columns().chain(filtered.iter().copied()).collect();
    // A verifier is asked with its input, and graded against `expected`, as they were written.
    let kept = mapping.kept_whole.iter().map(String::as_str).collect();
    let whole = [mapping.sources_of(column::INPUT), mapping.sources_of("expected"), kept].concat();
    let id = mapping.sources_of(column::ACTION_ID).first().copied().unwrap_or_default();
    let mut hints = Hints::new(mapping.mentioned_columns(), id, &whole);
    hints.labels = mapping
        .label_patterns()
        .filter(|it| {
            !mapping.is_recorded && !it.starts_with(['<', '>']) && it.parse::<f64>().is_err()
        })
        .collect();
    let truth = mapping.sources_of(column::GROUND_TRUTH).first().copied().unwrap_or_default();
    let found = find_set(paths)?;
    let sizes = found.files.iter().filter_map(|file| file.path.metadata().ok());
    let options = Options {
        encoding: mapping.text_encoding()?,
        sheet: mapping.sheet.as_deref(),
        rows_key: mapping.rows_key.as_deref(),
        hints: &hints,
        lower_is_better: (mapping.threshold.is_some() || mapping.is_converting)
            .then_some(mapping.lower_is_better),
        truth: without_file_prefix(truth),
        set_bytes: sizes.map(|file| file.len()).sum(),
    };
    let mut passed_over: Vec<_> =
        found.passed_over.iter().map(|p| p.display().to_string()).collect();
    let opened = open_files(found, options, &wanted, mapping)?;
    let all = |is: fn(&Stated) -> bool| tables.is_empty() && opened.iter().all(|it| is(&it.stated));
    let writer = match (all(|it| it.is_run), all(|it| it.is_run || it.is_log)) {
        (true, _) => Writer::Run,
        (_, true) => Writer::Harness,
        _ => Writer::Unknown,
    };
    let mut failures = whole::stated_failures(&opened);
    let judge = opened.iter().flat_map(|it| it.stated.judge.clone());
    let judge = judge
        .filter(|_| !mapping.sources_of(column::VERIFIER_VERSION).is_empty())
        .unique()
        .collect();
    let mut is_graded_by_log = false;
    // Among Parquet files alone, ids and clusters need only be equal to each other.
    let are_parquet = opened.iter().all(|opened| opened.format == read::PARQUET);
    let identifiers =
        IDENTIFIERS.iter().filter(|_| !are_parquet).flat_map(|name| mapping.sources_of(name));
    let compared: Vec<_> =
        identifiers.chain(filtered.iter().copied()).map(normalize_name).collect();
    let (mut sources, mut files) = (Vec::<Box<dyn Source>>::new(), Vec::new());
    for Opened { source, format, stated } in opened {
        let Stated { other_sheets, is_log, pandas_period_columns, .. } = stated;
        let file = source.name().to_owned();
        if let Some(column) =
            pandas_period_columns.into_iter().find(|name| compared.contains(&normalize_name(name)))
        {
            let cause = "pandas stored its periods or durations as bare numbers".to_owned();
            let fix = "save it with `.astype(str)`";
            return Err(ScanError::UnusableColumn { file, column, cause, fix }.into());
        }
        is_graded_by_log |= is_log && has_column(source.as_ref(), options.truth);
        if is_graded_by_log && mapping.selects_by_label(filtered) {
            return Err(ImportError::File { file, fault: Fault::LabelledPartOfLog });
        }
        passed_over.extend(other_sheets.iter().map(|sheet| format!("sheet {sheet} of {file}")));
        files.push(InputFile { file, format, rows: row_count(&*source) });
        sources.push(source);
    }
    for table in tables {
        sources.push(Box::new(table.with_fields(&wanted, mapping)?.source()?));
    }
    check_identifiers(&sources, mapping, are_parquet)?;
    if let Some(pivot) = mapping.pivot.as_ref().filter(|_| !sources.is_empty()) {
        sources =
            vec![with_fields(pivot::pivot(sources, pivot, mapping, &wanted)?, &wanted, mapping)?];
    }
    constants::check(&sources, mapping)?;
    let mut unused_labels = 0;
    if let Some(labels) = &mapping.labels {
        let options = Options { sheet: labels.sheet.as_deref(), rows_key: None, ..options };
        let found = find_set(std::slice::from_ref(&labels.file))?;
        let opened = open_files(found, options, &wanted, mapping)?;
        let its_failures = whole::stated_failures(&opened);
        let Ok([Opened { source, stated, .. }]) = <[_; 1]>::try_from(opened) else {
            return Err(Fault::SeveralLabelFiles.in_file(labels.file.display()));
        };
        // Either file may have the verdicts, and either the ground truth.
        let has = |name: &str| has_column(source.as_ref(), without_file_prefix(name));
        failures = failures.max(its_failures.filter(|_| mapping.outputs().any(has)));
        is_graded_by_log |= stated.is_log && has(options.truth);
        if is_graded_by_log && mapping.selects_by_label(filtered) {
            return Err(Fault::LabelledPartOfLog.in_file(source.name()));
        }
        constants::check_tier(source.as_ref(), mapping)?;
        (sources, unused_labels) = join::join(sources, source, labels, mapping, filtered)?;
    }
    // A file of failed calls may have no verdicts at all, and a threshold would give it some.
    if mapping.threshold.is_some() && !mapping.sources_of(column::VERDICT).is_empty() {
        in_every_source(&sources, column::VERDICT, |it| has_column(it, column::VERDICT))?;
    }
    let sources = sources.into_iter().map(|source| mapped(source, mapping, filtered));
    let mut sources = without_failed_calls(sources.collect::<Result<_, _>>()?, mapping, writer)?;
    let failures =
        failures.filter(|_| !mapping.is_recorded && !mapping.sources_of(column::ERROR).is_empty());
    failures.map_or(Ok(()), |stated| whole::check_failures_are_shown(&sources, stated))?;
    let is_input_open = !mapping.sources_of(column::INPUT).is_empty()
        && sources.iter().all(|source| input_columns(source.as_ref()).is_empty());
    if mapping.is_converting && is_input_open {
        sources = sources.into_iter().map(with_input_digests).collect();
    }
    let dataset = Dataset::new(sources, mapping.recorded()?)?;
    let mut dataset =
        dataset.ruling_out(|name| mapping.is_recorded || mapping.sources_of(name).is_empty());
    dataset.demands_mut().todays_rules = !mapping.is_recorded;
    if !dataset.has_column(column::CLUSTER) {
        mapping.check_id_is_of_a_case()?;
    }
    Ok(Assembled {
        dataset,
        files,
        passed_over,
        unused_labels: unused_labels as u64,
        is_graded_by_log,
        judge,
    })
}

fn open_files(
    found: FoundSet,
    options: Options,
    wanted: &[&str],
    mapping: &Mapping,
) -> Result<Vec<Opened>, ImportError> {
    let varying = found.varying_columns();
    let open = |FoundFile { path, partition }| {
        let mut opened = read::file(&path, options)?;
        let Stated { judge, graders, columns, .. } = &mut opened.stated;
        let is_read = |name: &str| {
            mapping
                .outputs()
                .any(|it| it == "success" || are_of_one_field(without_file_prefix(it), name))
        };
        let read = graders.drain(..).filter(|(name, _)| is_read(name)).unique();
        judge.extend(read.map(|(name, settings)| (format!("{name}.options"), settings)));
        let source = with_stated(with_fields(opened.source, wanted, mapping)?, columns);
        for (name, value) in partition.iter().filter(|(name, _)| varying.contains(*name)) {
            // Some tools believe the folder and some the file.
            let fix = "move the file, or drop the column from it";
            check_constant(source.as_ref(), name, value, ("the value in its folder's name", fix))?;
        }
        Ok(Opened { source: with_folders(source, partition), ..opened })
    };
    // Collected in two steps, so that the error is that of the first bad file whatever the timing.
    let opened: Vec<Result<_, ImportError>> = found.files.into_par_iter().map(open).collect();
    let opened = opened.into_iter().collect::<Result<Vec<_>, _>>()?;
    whole::check(&opened, &options.hints.id, mapping)?;
    Ok(whole::with_listed_failures(opened, &options.hints.id))
}

/// Adds what a file says of all its rows as columns such as `file.ct`, which cannot be overlooked.
fn with_stated(source: Box<dyn Source>, stated: &[(String, String)]) -> Box<dyn Source> {
    let stated = stated.iter().unique_by(|(name, _)| name);
    let recipes = stated.map(|(name, value)| (name.clone(), Recipe::constant(Some(value))));
    Derived::adding_any(source, recipes.collect())
}

/// Adds the digest of each column that may be the input, so that its repeats can be found once the
/// text has been left behind.
fn with_input_digests(source: Box<dyn Source>) -> Box<dyn Source> {
    let columns = source.columns().iter().enumerate().filter(|(at, name)| {
        let is_text = source
            .data_type(*at)
            .is_none_or(|kind| !kind.is_primitive() && !matches!(kind, DataType::Struct(_)));
        is_text && may_hold_inputs(name) && !name.starts_with(DIGEST_OF)
    });
    let recipes = columns.map(|(at, name)| {
        let digests = move |batch: &Batch| {
            let Some(text) = stored::as_text(batch.cells(at)?.array) else {
                return Ok(new_null_array(&DataType::Utf8, batch.rows));
            };
            let cells =
                text.iter().map(|cell| filled(cell).filter(|it| it.parse::<f64>().is_err()));
            let digests = cells.map(|cell| Some(Digest::of(&*canonical(cell?)).hex()));
            Ok(Arc::new(StringArray::from_iter(digests)) as ArrayRef)
        };
        (format!("{DIGEST_OF}{name}"), Recipe::new(vec![at], digests))
    });
    let recipes = recipes.collect();
    Derived::adding_any(source, recipes)
}

/// Adds the `column=value` folders that a file is in as columns, unless it has them itself.
fn with_folders(source: Box<dyn Source>, mut folders: BTreeMap<String, String>) -> Box<dyn Source> {
    folders.retain(|name, _| !has_column(source.as_ref(), name));
    if folders.is_empty() {
        return source;
    }
    let recipes = folders.iter().map(|(name, value)| (name.clone(), Recipe::constant(Some(value))));
    Box::new(
        Derived::adding(source, recipes)
            .with_digest(move |file| Ok(Digest::of_json(&(file, &folders)))),
    )
}

fn check_identifiers(
    sources: &[Box<dyn Source>],
    mapping: &Mapping,
    are_parquet: bool,
) -> Result<(), ImportError> {
    for name in IDENTIFIERS.into_iter().filter(|_| sources.len() > 1) {
        let parts = mapping.sources_of(name);
        for part in &parts {
            let columns = resaved_ids::columns(sources.iter().map(AsRef::as_ref), part);
            if !are_parquet || resaved_ids::is_worth_checking(&columns) {
                resaved_ids::check(&columns, name == column::ACTION_ID || parts.len() > 1)?;
            }
        }
    }
    Ok(())
}
