//! The rows of a file of cases as JSON objects, since a verifier gets its input with its types.

use std::collections::HashSet;
use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::Path;

use arrow_schema::ArrowError;
use encoding_rs::UTF_8;
use laas_evalset::column::{GROUND_TRUTH, INPUT, VERIFIER_TRUTH};
use laas_evalset::{Place, ScanError, Source, normalize_name, stored};
use laas_import::Mapping;
use serde_json::{Map, Value};

use crate::RunError;

/// An input with one of these would show the verifier its answer.
pub(crate) const LABELS: [&str; 2] = [GROUND_TRUTH, VERIFIER_TRUTH];

type Visit<'a> = &'a mut dyn FnMut(Place, Map<String, Value>) -> Result<(), RunError>;

pub(crate) fn for_each(path: &Path, mapping: &Mapping, visit: Visit) -> Result<(), RunError> {
    if *mapping == Mapping::default() && path.is_file() && stream_lines(path, visit)? {
        return Ok(());
    }
    // A mapping would join several sources into one text, as it does for an id.
    let mut mapping = mapping.clone();
    let given = mapping.columns.extract_if(.., |name, _| normalize_name(name) == INPUT).last();
    let inputs = given.as_ref().map_or(vec![INPUT], |(_, sources)| sources.iter().collect());
    let truths = LABELS.iter().flat_map(|name| mapping.sources_of(name)).map(normalize_name);
    for (truth, input) in truths.flat_map(|it| inputs.iter().map(move |input| (it.clone(), input)))
    {
        let input = normalize_name(input);
        if truth == input || within(&truth, &input) {
            let fault =
                format!("the input holds the label `{truth}`, which the verifier must not see");
            return Err(RunError::setting(fault, "make the input of other columns"));
        }
    }
    mapping.kept_whole = inputs.iter().map(|&it| it.to_owned()).collect();
    let dataset = laas_import::open_with(&[path.to_owned()], &[], &mapping, &inputs)?;
    dataset.sources().iter().try_for_each(|source| read_source(source.as_ref(), &inputs, visit))
}

fn within(inner: &str, outer: &str) -> bool {
    inner.strip_prefix(outer).is_some_and(|it| it.starts_with('.'))
}

/// The importer reads JSON's numbers and flags as text, and `"false"` is true to many a program. This
/// gives the cells that were no text, by their row's number and their place among the inputs. It also
/// reads `Infinity` as null, so that is refused.
fn typed_cells(file: &str, inputs: &[&str]) -> Result<HashSet<(u64, usize)>, RunError> {
    const NON_FINITE: &str = r#""\u0000non-finite""#;
    let is_json = [".json", ".jsonl", ".ndjson"].iter().any(|it| file.ends_with(it));
    let text = is_json.then(|| std::fs::read_to_string(file).ok()).flatten().unwrap_or_default();
    let text = &*laas_import::non_finite_as(text.trim_start_matches('\u{feff}'), NON_FINITE);
    let rows = serde_json::from_str::<Vec<Value>>(text)
        .unwrap_or_else(|_| text.lines().map(|line| line.parse().unwrap_or_default()).collect());
    let mut typed = HashSet::new();
    for (fields, row) in rows.iter().zip(1..) {
        for (at, input) in inputs.iter().enumerate() {
            let found = input.split('.').try_fold(fields, |outer, step| {
                let mut fields = outer.as_object()?.iter();
                Some(fields.find(|(key, _)| normalize_name(key) == normalize_name(step))?.1)
            });
            if found.is_some_and(|it| it.to_string().contains(NON_FINITE)) {
                let place = Place { file: file.to_owned(), row }.to_string();
                let fault = format!("its `{input}` has `NaN` or `Infinity`, which JSON lacks");
                return Err(RunError::Case { place, fault });
            }
            typed.extend(found.filter(|it| it.is_boolean() || it.is_number()).map(|_| (row, at)));
        }
    }
    Ok(typed)
}

/// JSON Lines are objects already, and the importer would hold all of them in memory. Says whether
/// the file is in that format, which its first line shows.
fn stream_lines(path: &Path, visit: Visit) -> Result<bool, RunError> {
    let (file, mut started) = (File::open(path).map_err(RunError::io(path))?, false);
    for (line, row) in BufReader::new(file).split(b'\n').zip(1..) {
        let line = line.map_err(RunError::io(path))?;
        let (line, damaged) = UTF_8.decode_with_bom_removal(&line);
        if line.trim().is_empty() {
            continue;
        }
        let fields = laas_policy::parse_strict_json::<Map<String, Value>>(&line);
        let is_case =
            |fields: &Map<_, _>| fields.keys().any(|key: &String| normalize_name(key) == INPUT);
        let is_named_so = path.extension().is_some_and(|it| it == "jsonl");
        // pandas writes a table on one line, with an object or a list for each column.
        let has_id = |fields: &Map<String, Value>| {
            fields.values().any(|it| it.is_string() || it.is_number())
        };
        if !started && !is_named_so && !fields.as_ref().is_ok_and(|it| is_case(it) && has_id(it)) {
            return Ok(false);
        }
        started = true;
        let place = Place { file: path.display().to_string(), row };
        let refuse = |fault| Err(RunError::Case { place: place.to_string(), fault });
        match fields {
            _ if damaged => refuse("it is not valid UTF-8".to_owned()),
            Err(cause) => refuse(format!("it is not one JSON object: {cause}")),
            Ok(fields) => visit(place.clone(), fields),
        }?;
    }
    Ok(true)
}

fn read_source(source: &dyn Source, inputs: &[&str], visit: Visit) -> Result<(), RunError> {
    let names: Vec<_> = source.columns().iter().map(|name| normalize_name(name)).collect();
    let find = |input: &&str| {
        let (file, found) = (source.name().to_owned(), source.columns().to_vec());
        let at = names.iter().position(|name| *name == normalize_name(input));
        at.ok_or_else(|| ScanError::MissingColumn { file, column: (*input).to_owned(), found })
    };
    let parts = inputs.iter().map(find).collect::<Result<Vec<_>, _>>()?;
    // What is inside another column, or around the input, may be the case's text.
    let is_kept = |(at, name): &(usize, &String)| {
        !parts.contains(at)
            && *name != INPUT
            && !names.iter().any(|other| within(name, other))
            && !inputs.iter().any(|input| within(&normalize_name(input), name))
    };
    let kept: Vec<_> = names.iter().enumerate().filter(is_kept).collect();
    let wanted = parts.iter().chain(kept.iter().map(|(at, _)| at));
    let wanted: Vec<_> = wanted.copied().collect();
    let is_repeated = |name: &&String| names.iter().filter(|it| it == name).count() > 1;
    if let Some(name) = wanted.iter().filter_map(|at| names.get(*at)).find(is_repeated) {
        let (file, column) = (source.name().to_owned(), name.clone());
        return Err(ScanError::AmbiguousColumn { file, column }.into());
    }

    let (mut position, typed) = (0, typed_cells(source.name(), inputs)?);
    for arrays in source.values(&wanted) {
        let arrays = arrays?;
        for row in 0..arrays.first().map_or(0, |array| array.len()) {
            let place = source.place(position);
            let cells = arrays.iter().map(|array| stored::to_whole_json(&array.slice(row, 1)));
            let cells = cells.collect::<Result<Vec<_>, _>>();
            let refuse = |cause: ArrowError| RunError::Case {
                place: place.to_string(),
                fault: cause.to_string(),
            };
            let mut cells = cells.map_err(refuse)?.into_iter();
            let parts = cells.by_ref().take(inputs.len()).enumerate().map(|(at, cell)| {
                // A table has no type for JSON, so text that holds some is read.
                match cell.as_str().map(laas_policy::parse_strict_json) {
                    Some(Ok(parsed @ (Value::Object(_) | Value::Array(_)))) => parsed,
                    Some(Ok(parsed)) if typed.contains(&(place.row, at)) => parsed,
                    _ => cell,
                }
            });
            let input = input_from(inputs, parts);
            let fields = kept.iter().map(|(_, name)| (*name).clone()).zip(cells);
            visit(place, fields.chain([(INPUT.to_owned(), input)]).collect())?;
            position += 1;
        }
    }
    Ok(())
}

/// Several columns make an object.
fn input_from(names: &[&str], mut cells: impl Iterator<Item = Value>) -> Value {
    match names {
        [] | [_] => cells.next().filter(|cell| cell != "").unwrap_or_default(),
        _ => names.iter().map(|name| name.replace('.', "_")).zip(cells).collect(),
    }
}
