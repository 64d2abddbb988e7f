//! A footer with a private field under a number that Parquet has since used.

use laas_import::{Mapping, convert};
use parquet::file::metadata::{ParquetMetaDataReader, ParquetMetaDataWriter};

use crate::support::{Folder, HEADER, labels};

/// A file of one row whose first column has a list of one struct as field 15.
pub fn with_private_field() -> Vec<u8> {
    let folder = Folder::new();
    let out = folder.path().join("a.parquet");
    let csv = folder.write("a.csv", format!("{HEADER}\na,wrong,pass"));
    convert(&[csv], &Mapping::default(), &out).unwrap();
    let file = bytes::Bytes::from(std::fs::read(out).unwrap());

    // A Bloom filter length with a value that can be found again, and then replaced.
    let mut metadata = ParquetMetaDataReader::new().parse_and_finish(&file).unwrap().into_builder();
    let mut groups = metadata.take_row_groups();
    let chunk = &mut groups[0].columns_mut()[0];
    *chunk = chunk.clone().into_builder().set_bloom_filter_length(Some(i32::MIN)).build().unwrap();
    let mut bytes = file.to_vec();
    ParquetMetaDataWriter::new(&mut bytes, &metadata.set_row_groups(groups).build())
        .finish()
        .unwrap();
    let at = bytes.windows(5).rposition(|value| value == [0xff, 0xff, 0xff, 0xff, 0x0f]).unwrap();
    bytes[at - 1] = bytes[at - 1] & 0xf0 | 9;
    bytes[at..at + 5].copy_from_slice(&[0x1c, 0x18, 1, b'x', 0]);
    bytes
}

#[test]
fn a_list_in_place_of_the_bloom_filter_length_is_skipped() {
    let (folder, bytes) = (Folder::new(), with_private_field());
    assert_eq!(labels(&folder.read("a.parquet", bytes, "").unwrap()), ["a wrong pass"]);
}
