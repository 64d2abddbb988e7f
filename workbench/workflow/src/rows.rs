//! Reads one thing about each row of an eval set, beside its id.

use arrow_array::ArrayRef;
use laas_counts::canonical::canonical;
use laas_evalset::{Dataset, Source, column, input_columns, input_digests, stored};

use crate::Error;

fn texts(array: &ArrayRef) -> Result<Vec<String>, Error> {
    let cells = stored::text(array)
        .map_err(|cause| Error::request(cause.to_string(), "store it as text"))?;
    Ok(cells.iter().map(|cell| canonical(cell.unwrap_or_default()).into_owned()).collect())
}

/// Shows `visit` each id with what `read` makes of the row's `columns`, in files that have them.
fn each(
    dataset: &Dataset,
    columns: impl Fn(&dyn Source) -> Vec<usize>,
    read: impl Fn(&dyn Source, &[ArrayRef]) -> Result<Vec<String>, Error>,
    mut visit: impl FnMut(String, String),
) -> Result<(), Error> {
    for source in dataset.sources().iter().map(AsRef::as_ref) {
        let others = columns(source);
        let Some(id) = source.position(column::ACTION_ID).filter(|_| !others.is_empty()) else {
            continue;
        };
        for arrays in source.values(&[vec![id], others].concat()) {
            if let [ids, rest @ ..] = arrays?.as_slice() {
                let rows = texts(ids)?.into_iter().zip(read(source, rest)?);
                rows.for_each(|(id, it)| visit(id, it));
            }
        }
    }
    Ok(())
}

/// Each row's value in a column.
pub(crate) fn values(
    dataset: &Dataset,
    column: &str,
    visit: impl FnMut(String, String),
) -> Result<(), Error> {
    let columns = |source: &dyn Source| Vec::from_iter(source.position(column));
    each(dataset, columns, |_, arrays| arrays.first().map_or(Ok(Vec::new()), texts), visit)
}

/// The digest of each row's input in hex, which is empty where it shows none.
pub(crate) fn inputs(dataset: &Dataset, visit: impl FnMut(String, String)) -> Result<(), Error> {
    let columns =
        |source: &dyn Source| input_columns(source).into_iter().map(|(_, at)| at).collect();
    let digests = |source: &dyn Source, arrays: &[ArrayRef]| {
        Ok(input_digests(source, arrays)?
            .iter()
            .map(|it| it.unwrap_or_default().to_owned())
            .collect())
    };
    each(dataset, columns, digests, visit)
}
