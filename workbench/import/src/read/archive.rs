//! A zip archive that unpacks to no more than the limits allow.

use std::io::{self, Cursor, Read, Write};

use zip::ZipArchive;

use crate::{Fault, limits};

pub(crate) struct Archive<'a> {
    zip: ZipArchive<Cursor<&'a [u8]>>,
    names: Vec<String>,
}

impl<'a> Archive<'a> {
    /// Checks the sizes that the archive states, before anything is unpacked.
    pub fn open(bytes: &'a [u8]) -> Result<Self, Fault> {
        let mut zip = ZipArchive::new(Cursor::new(bytes)).map_err(damaged)?;
        let (mut names, mut total) = (Vec::new(), 0);
        for at in 0..zip.len() {
            let entry = zip.by_index_raw(at).map_err(damaged)?;
            if entry.size() > limits::ENTRY_BYTES {
                let what = "bytes unpacked from one entry";
                return Err(Fault::Limit { what, limit: limits::ENTRY_BYTES });
            }
            total += entry.size();
            names.push(String::from_utf8_lossy(entry.name_raw()).into_owned());
        }
        if total > limits::ARCHIVE_BYTES {
            return Err(Fault::Limit { what: "bytes unpacked", limit: limits::ARCHIVE_BYTES });
        }
        Ok(Self { zip, names })
    }

    /// The entries' names, by position.
    pub fn names(&self) -> &[String] {
        &self.names
    }

    pub fn read(&self, at: usize) -> Result<Vec<u8>, Fault> {
        let mut bytes = Vec::new();
        self.unpack(at, &mut bytes).map(|()| bytes)
    }

    /// Checks every entry's size and checksum, for a reader that would not.
    pub fn verify(&self) -> Result<(), Fault> {
        (0..self.names.len()).try_for_each(|at| self.unpack(at, &mut io::sink()))
    }

    fn unpack(&self, at: usize, out: &mut impl Write) -> Result<(), Fault> {
        let mut zip = self.zip.clone();
        let entry = zip.by_index(at).map_err(damaged)?;
        let stated = entry.size();
        if io::copy(&mut entry.take(stated + 1), out).map_err(damaged)? == stated {
            Ok(())
        } else {
            Err(damaged("an entry is not the size that it states"))
        }
    }
}

fn damaged(cause: impl std::fmt::Display) -> Fault {
    Fault::malformed("a zip archive", cause)
}
