//! Writes Parquet a row group to a thread, whole or not at all.

use std::fs::File;
use std::io::{self, Seek};
use std::path::Path;

use arrow_array::ArrayRef;
use arrow_schema::SchemaRef;
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_writer::{ArrowColumnWriter, compute_leaves};
use parquet::errors::ParquetError;
use parquet::file::properties::WriterProperties;
use rayon::prelude::*;

use crate::ImportError;

/// Takes the next rows of a row group, as an array for each column.
pub(crate) type Write<'a> = &'a mut dyn FnMut(Vec<ArrayRef>) -> Result<(), ImportError>;

/// `fill` writes the rows of one of `groups`. Gives what it gave for each.
pub(crate) fn write<Group: Sync, Summary: Send>(
    out: &Path,
    schema: &SchemaRef,
    properties: WriterProperties,
    groups: &[Group],
    fill: impl Fn(&Group, Write) -> Result<Summary, ImportError> + Sync,
) -> Result<Vec<Summary>, ImportError> {
    let failed = |cause: ParquetError| ImportError::unwritable(out, cause);
    let folder =
        out.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    // A file with no name leaves nothing behind in the set's folder if the job is interrupted.
    let nameless = tempfile::tempfile_in(folder)
        .map_err(|cause| ImportError::unwritable(out, cause.kind()))?;
    let writer = ArrowWriter::try_new(&nameless, schema.clone(), Some(properties));
    let (mut file, factory) =
        writer.and_then(ArrowWriter::into_serialized_writer).map_err(failed)?;

    let encode = |group: &Group| {
        // The row group's number matters only to encryption.
        let mut columns = factory.create_column_writers(0).map_err(failed)?;
        let summary = fill(group, &mut |arrays| {
            for ((column, field), array) in columns.iter_mut().zip(schema.fields()).zip(&arrays) {
                let leaves = compute_leaves(field, array).map_err(failed)?;
                leaves.iter().try_for_each(|leaf| column.write(leaf)).map_err(failed)?;
            }
            Ok(())
        })?;
        let chunks: Result<Vec<_>, _> = columns.into_iter().map(ArrowColumnWriter::close).collect();
        Ok::<_, ImportError>((chunks.map_err(failed)?, summary))
    };
    let mut summaries = Vec::new();
    // A few at a time, since each waits in memory for its turn.
    for groups in groups.chunks(2 * rayon::current_num_threads()) {
        for encoded in groups.par_iter().map(encode).collect::<Vec<_>>() {
            let ((chunks, summary), mut group) = (encoded?, file.next_row_group().map_err(failed)?);
            chunks
                .into_iter()
                .try_for_each(|chunk| chunk.append_to_row_group(&mut group))
                .map_err(failed)?;
            group.close().map_err(failed)?;
            summaries.push(summary);
        }
    }
    file.close().map_err(failed)?;
    save_as(&nameless, folder, out).map_err(|cause| ImportError::unwritable(out, cause))?;
    Ok(summaries)
}

fn save_as(mut written: &File, folder: &Path, out: &Path) -> io::Result<()> {
    let mut staged = tempfile::Builder::new().make_in(folder, |path| File::create_new(path))?;
    written.rewind()?;
    io::copy(&mut written, staged.as_file_mut())?;
    staged.as_file().sync_all()?;
    Ok(staged.persist(out).map(drop)?)
}
