//! What the readers have to say besides a result, such as which files they passed over.

use std::collections::BTreeSet;
use std::io::{self, Write};
use std::sync::Mutex;

use laas_report::printable;
use log::{LevelFilter, Log, Metadata, Record};

/// The notes shown so far. One command can open the same files several times.
struct Notes(Mutex<BTreeSet<String>>);

/// From now on, writes each note once to standard error.
pub fn show_notes() {
    static NOTES: Notes = Notes(Mutex::new(BTreeSet::new()));
    if log::set_logger(&NOTES).is_ok() {
        log::set_max_level(LevelFilter::Warn);
    }
}

impl Log for Notes {
    fn enabled(&self, metadata: &Metadata) -> bool {
        metadata.target().starts_with("laas")
    }

    fn log(&self, record: &Record) {
        let note = record.args().to_string();
        if self.enabled(record.metadata())
            && self.0.lock().is_ok_and(|mut shown| shown.insert(note.clone()))
        {
            drop(writeln!(io::stderr(), "note: {}", printable(&note)));
        }
    }

    fn flush(&self) {}
}
