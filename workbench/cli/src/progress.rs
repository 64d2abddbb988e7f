//! Progress on standard error, which only a terminal shows.

use std::ops::ControlFlow;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};
use laas_evalset::scan_progress;

/// A job that is quicker than this shows nothing.
const PATIENCE: Duration = Duration::from_millis(500);
const REFRESH: Duration = Duration::from_millis(100);

fn style(template: &str) -> ProgressStyle {
    ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_bar())
}

/// Runs a job that asks a verifier, with a bar for its replies.
pub fn with_progress<T>(job: impl FnOnce(laas_runner::Progress) -> T) -> T {
    let replies = style("{wide_bar} {human_pos}/{human_len}, {eta} left");
    let bar = ProgressBar::no_length().with_style(replies.clone());
    let report = |done, total| {
        if bar.length() != Some(total) || done < bar.position() {
            bar.set_style(replies.clone());
            bar.reset();
            bar.set_length(total);
        }
        bar.set_position(done);
        ControlFlow::Continue(())
    };
    watching(&bar, || job(&report))
}

/// Runs a job that reads eval sets, with a count of the rows if it takes a while.
pub fn while_scanning<T>(job: impl FnOnce() -> T) -> T {
    watching(&ProgressBar::no_length(), job)
}

/// Shows the scan on `bar`, except while it is counting replies.
fn watching<T>(bar: &ProgressBar, job: impl FnOnce() -> T) -> T {
    if bar.is_hidden() {
        return job();
    }
    let (working, finished) = mpsc::channel::<()>();
    let watch = move || {
        let mut wait = PATIENCE;
        while finished.recv_timeout(wait) == Err(RecvTimeoutError::Timeout) {
            wait = REFRESH;
            if bar.length().is_none_or(|replies| bar.position() >= replies) {
                bar.set_style(style("{spinner} {msg} ({elapsed})"));
                bar.set_message(scan_message());
                bar.tick();
            }
        }
    };
    let outcome = std::thread::scope(|scope| {
        scope.spawn(watch);
        let _working = working;
        job()
    });
    bar.finish_and_clear();
    outcome
}

fn scan_message() -> String {
    use laas_engine::text::count;
    match scan_progress() {
        (_, 0) => "Opening the data".to_owned(),
        (read, rows) if read < rows => format!("Read {} of {} rows", count(read), count(rows)),
        (_, rows) => format!("Working on {} rows", count(rows)),
    }
}
