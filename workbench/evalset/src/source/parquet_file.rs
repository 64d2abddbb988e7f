//! A Parquet file as a source of rows.

use std::path::Path;
use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_schema::{DataType, Field, Schema};
use itertools::Itertools;
use laas_evidence::Digest;
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReader,
    ParquetRecordBatchReaderBuilder,
};
use parquet::basic::Encoding;
use parquet::errors::ParquetError;
use parquet::file::FOOTER_SIZE;
use parquet::file::metadata::{
    ColumnChunkMetaData, FooterTail, ParquetMetaDataReader, ParquetStatisticsPolicy,
};
use parquet::file::reader::{ChunkReader, Length};

use super::damage::{ROWS_DIFFER, corrupt, guarded};
use super::steady_file::{SteadyFile, SteadyReader};
use super::{BATCH_ROWS, Batches, Pages, Piece, Source, Usage, private_field, split};
use crate::ScanError;

/// A row group is shared among threads once it is larger than this.
const PIECE_ROWS: usize = 1 << 20;
/// Real files need a bit or so for each distinct id. A footer that claims far more rows than that
/// is damaged, and must not size any allocation.
const MAX_ROWS_PER_BYTE: u64 = 10_000;

/// A Parquet file whose footer has been read.
pub struct ParquetFile {
    file: Arc<SteadyFile>,
    metadata: ArrowReaderMetadata,
    columns: Vec<String>,
}

impl ParquetFile {
    /// Reads the footer.
    pub fn open(path: &Path) -> Result<Self, ScanError> {
        let file = SteadyFile::new(path)?;
        let options = ArrowReaderOptions::new()
            .with_skip_arrow_metadata(true)
            .with_column_stats_policy(ParquetStatisticsPolicy::SkipAll)
            .with_size_stats_policy(ParquetStatisticsPolicy::SkipAll);
        let reader = file.reader()?;
        let metadata = guarded(&file, || {
            ArrowReaderMetadata::load(&reader, options.clone())
                .or_else(|error| without_private_fields(&reader, options.clone()).ok_or(error))
                .and_then(|metadata| without_zero_offsets(metadata, options))
        })?;

        let footer = metadata.metadata();
        let mut sizes =
            footer.row_groups().iter().map(|group| u64::try_from(group.num_rows()).ok());
        let rows = sizes.try_fold(0_u64, |sum, rows| sum.checked_add(rows?));
        let stated = u64::try_from(footer.file_metadata().num_rows()).ok();
        if rows != stated || rows.is_none_or(|rows| rows / MAX_ROWS_PER_BYTE > file.length()) {
            return Err(corrupt(&file, "its row counts do not add up"));
        }
        let columns = metadata.schema().fields().iter().map(|field| field.name().clone()).collect();
        Ok(Self { file, metadata, columns })
    }

    /// The value that its writer stored under `key`.
    pub fn property(&self, key: &str) -> Option<&str> {
        let properties = self.metadata.metadata().file_metadata().key_value_metadata()?;
        properties.iter().find(|property| property.key == key)?.value.as_deref()
    }

    fn batch_reader(
        &self,
        input: SteadyReader,
        piece: Piece,
        columns: &[(usize, Usage)],
    ) -> Result<ParquetRecordBatchReader, ParquetError> {
        let (footer, leaves) = (self.metadata.metadata(), self.metadata.parquet_schema());
        let chunks = footer.row_group(piece.part).columns().iter().enumerate();
        let coded = chunks.filter(|(_, chunk)| is_dictionary_coded(chunk));
        let coded: Vec<_> = coded.map(|(leaf, _)| leaves.get_column_root_idx(leaf)).collect();

        let fields = self.metadata.schema().fields().iter().enumerate().map(|(at, field)| {
            let category = columns.contains(&(at, Usage::Category)) && coded.contains(&at);
            let data_type = match field.data_type() {
                text @ (DataType::Utf8 | DataType::Binary) if category => {
                    DataType::Dictionary(Box::new(DataType::Int32), Box::new(text.clone()))
                }
                DataType::Utf8 => DataType::Utf8View,
                DataType::Binary => DataType::BinaryView,
                other => other.clone(),
            };
            Field::clone(field).with_data_type(data_type)
        });
        let schema = Arc::new(Schema::new(fields.collect::<Vec<_>>()));
        let options = ArrowReaderOptions::new().with_schema(schema);
        let metadata = ArrowReaderMetadata::try_new(Arc::clone(footer), options)?;

        let mut builder = ParquetRecordBatchReaderBuilder::new_with_metadata(input, metadata)
            .with_projection(ProjectionMask::roots(leaves, columns.iter().map(|(at, _)| *at)))
            .with_row_groups(vec![piece.part])
            .with_batch_size(BATCH_ROWS);
        if piece.offset > 0 {
            builder = builder.with_offset(piece.offset);
        }
        // The last piece reads on to the end, so that rows the footer omits are noticed.
        if piece.offset + piece.rows < footer.row_group(piece.part).num_rows() as usize {
            builder = builder.with_limit(piece.rows);
        }
        builder.build()
    }
}

impl Source for ParquetFile {
    fn name(&self) -> &str {
        &self.file.name
    }

    fn columns(&self) -> &[String] {
        &self.columns
    }

    fn pieces(&self) -> Vec<Piece> {
        let groups = self.metadata.metadata().row_groups().iter().enumerate();
        // Each piece walks the page headers before it, so a group gets only a few.
        let most = |rows: usize| PIECE_ROWS.max(rows.div_ceil(4 * rayon::current_num_threads()));
        let sizes = groups.map(|(part, group)| (part, group.num_rows() as usize));
        sizes.flat_map(|(part, rows)| split(part, rows, most(rows))).collect()
    }

    fn read(&self, piece: Piece, columns: &[(usize, Usage)]) -> Result<Batches<'_>, ScanError> {
        let input = self.file.reader()?;
        let mut reader = guarded(&self.file, || self.batch_reader(input, piece, columns))?;
        // The reader gives each column once, in the file's order.
        let given = columns.iter().map(|(at, _)| *at).sorted().dedup().collect_vec();
        let order: Vec<_> =
            columns.iter().map(|(at, _)| given.partition_point(|g| g < at)).collect();

        let mut remaining = piece.rows;
        let mut next = move || {
            let batch = guarded(&self.file, || reader.next().transpose())?;
            let left = remaining.checked_sub(batch.as_ref().map_or(0, RecordBatch::num_rows));
            remaining = left
                .filter(|&left| left == 0 || batch.is_some())
                .ok_or_else(|| corrupt(&self.file, ROWS_DIFFER))?;
            Ok(batch.map(|batch| order.iter().map(|&at| Arc::clone(batch.column(at))).collect()))
        };
        Ok(Box::new(std::iter::from_fn(move || next().transpose())))
    }

    fn pages(&self, piece: Piece, columns: &[usize]) -> Result<Vec<Option<Pages>>, ScanError> {
        let (input, leaves) = (self.file.reader()?, self.metadata.parquet_schema());
        let group = self.metadata.metadata().row_group(piece.part);
        let pages = |&at: &usize| {
            let leaf =
                (0..leaves.num_columns()).find(|&leaf| leaves.get_column_root_idx(leaf) == at);
            let (chunk, field) = (group.columns().get(leaf?)?, self.metadata.schema().field(at));
            Pages::can_read(chunk, field.data_type())
                .then(|| Pages::new(&input, group, chunk, piece))
        };
        columns.iter().map(|at| pages(at).transpose()).collect()
    }

    fn data_type(&self, column: usize) -> Option<DataType> {
        self.metadata.schema().fields().get(column).map(|field| field.data_type().clone())
    }

    fn digest(&self, abandoned: &dyn Fn() -> bool) -> Result<Option<Digest>, ScanError> {
        self.file.digest(abandoned)
    }
}

fn without_private_fields(
    reader: &SteadyReader,
    options: ArrowReaderOptions,
) -> Option<ArrowReaderMetadata> {
    let end = reader.len().checked_sub(FOOTER_SIZE as u64)?;
    let tail = reader.get_bytes(end, FOOTER_SIZE).ok()?;
    let length = FooterTail::try_from(tail.as_ref()).ok()?.metadata_length();
    let footer = reader.get_bytes(end.checked_sub(length as u64)?, length).ok()?;
    let footer = ParquetMetaDataReader::decode_metadata(&private_field::renumbered(&footer)?);
    ArrowReaderMetadata::try_new(Arc::new(footer.ok()?), options).ok()
}

/// Some writers record "no dictionary" as the offset 0, where only the file's magic number can be.
fn without_zero_offsets(
    metadata: ArrowReaderMetadata,
    options: ArrowReaderOptions,
) -> Result<ArrowReaderMetadata, ParquetError> {
    let is_zero = |chunk: &ColumnChunkMetaData| chunk.dictionary_page_offset() == Some(0);
    if !metadata.metadata().row_groups().iter().flat_map(|group| group.columns()).any(is_zero) {
        return Ok(metadata);
    }
    let mut footer = metadata.metadata().as_ref().clone().into_builder();
    let mut groups = footer.take_row_groups();
    for chunk in groups.iter_mut().flat_map(|group| group.columns_mut()).filter(|c| is_zero(c)) {
        *chunk = chunk.clone().into_builder().set_dictionary_page_offset(None).build()?;
    }
    ArrowReaderMetadata::try_new(Arc::new(footer.set_row_groups(groups).build()), options)
}

/// Reading plain pages as a dictionary is correct but slow, so this only has to be a good guess.
fn is_dictionary_coded(chunk: &ColumnChunkMetaData) -> bool {
    let dictionary = [Encoding::RLE_DICTIONARY, Encoding::PLAIN_DICTIONARY];
    match chunk.page_encoding_stats_mask() {
        Some(pages) => dictionary.into_iter().any(|encoding| pages.is_only(encoding)),
        None => chunk.encodings().any(|encoding| dictionary.contains(&encoding)),
    }
}
