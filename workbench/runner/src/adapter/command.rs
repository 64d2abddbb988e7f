//! A program that reads one case a line and answers one a line. It is started without a shell.
//!
//! Cases are streamed to it and its input is then closed, so it works whether or not it flushes.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;
use std::thread;

use laas_evidence::{Dependency, Digest};

use super::footprint::{Footprint, Site};
use super::session::{Session, Stop};
use super::settings::Limits;
use crate::RunError;
use crate::call::{Deliver, Questions, Task};
use crate::pace::Pace;
use crate::replies::Raw;

/// After a failure a process gets this many cases, and after each success twice as many. A program
/// that reads all its input first would otherwise be sent every case again at every failure.
const CASES_AFTER_FAILURE: usize = 256;

pub(super) struct Program {
    path: PathBuf,
    arguments: Vec<String>,
    folder: PathBuf,
    facts: Vec<(String, Dependency)>,
    pub footprint: Footprint,
}

impl Program {
    pub fn new(command: &str, ignored: &[String], base: &Path) -> Result<Self, RunError> {
        let words = shlex::split(command).unwrap_or_default();
        let unreadable = || {
            RunError::setting(
                "the command is empty or has an open quote",
                "write it as you would in a shell",
            )
        };
        let (name, arguments) = words.split_first().ok_or_else(unreadable)?;
        let folder = std::path::absolute(base).map_err(RunError::io(base))?;
        let absent = |_| {
            RunError::setting(
                format!("there is no program `{name}`"),
                "check its path, and that it is executable",
            )
        };
        let path = which::which_in(name, std::env::var_os("PATH"), &folder).map_err(absent)?;

        let mut named = vec![("program".to_owned(), path.clone())];
        // The script that an interpreter runs is the real program.
        for (at, argument) in arguments.iter().enumerate() {
            let value = argument.split_once('=').filter(|_| argument.starts_with('-'));
            let value = value.map_or(&**argument, |(_, value)| value);
            let file = folder.join(value);
            if file.is_file() && !ignored.iter().any(|it| it == value) {
                let name = file.file_name().unwrap_or_default().display();
                named.push((format!("argument_{}.{name}", at + 1), file));
            }
        }
        let (names, named): (Vec<_>, _) = named.into_iter().unzip();
        let site =
            Site { folder: folder.clone(), words: words.clone(), named, ignored: ignored.to_vec() };
        let footprint = Footprint::of(&site)?;
        let files = names.into_iter().zip((0..).map_while(|at| footprint.of_named(at)));
        let variables = footprint.variables.iter();
        let facts = [("command".to_owned(), Digest::of_json(&words))]
            .into_iter()
            .chain(files)
            .chain(footprint.of_the_rest().map(|digest| ("folder".to_owned(), digest)))
            .chain(variables.map(|(name, digest)| (format!("environment.{name}"), *digest)));
        let facts = facts.map(|(name, digest)| (name, Dependency::File(digest))).collect();
        Ok(Self { path, arguments: arguments.to_vec(), folder, facts, footprint })
    }

    pub fn dependencies(&self) -> &[(String, Dependency)] {
        &self.facts
    }

    pub fn ask(
        &self,
        task: Task,
        questions: &Questions,
        limits: Limits,
        pace: &Arc<Pace>,
        deliver: Deliver,
    ) -> Result<(), RunError> {
        let processes = limits.concurrency.unwrap_or(1);
        let work = |first: usize| {
            let mut left = (first..questions.count).step_by(processes);
            let mut search = Search::default();
            while left.len() > 0 && !pace.stopped() {
                let given = left.clone().take(search.next_size());
                let size = given.len();
                let mut command = Command::new(&self.path);
                command.args(&self.arguments).current_dir(&self.folder);
                let session = Session::start(command, task, given, questions.clone(), pace.clone());
                let session = session.map_err(RunError::io(&self.path))?;
                let (settled, stop) = session.collect(limits.reply_time(), pace, deliver);
                left.by_ref().take(settled).for_each(drop);
                match stop {
                    None => search.succeeded(size),
                    Some(Stop { why, .. }) if size == 1 => {
                        left.next().into_iter().for_each(|at| deliver(at, Raw::failure(why)));
                        search.found();
                    }
                    Some(Stop { unanswered, .. }) => search.failed(unanswered),
                }
            }
            Ok(())
        };
        thread::scope(|scope| {
            let workers: Vec<_> =
                (0..processes).map(|first| scope.spawn(move || work(first))).collect();
            workers.into_iter().try_for_each(|worker| {
                worker.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
            })
        })
    }
}

/// How many cases to give the next process. A program that does not flush loses its last replies
/// when it dies, so a case is blamed only when it fails by itself.
#[derive(Default)]
struct Search {
    /// A case that fails is among this many of the next.
    suspects: usize,
    /// Whether the first of them has been ruled out. It is the one, if the program flushes.
    first_was_tried: bool,
    /// There is no limit until something fails.
    most: Option<usize>,
}

impl Search {
    fn next_size(&self) -> usize {
        match self.suspects {
            0 => self.most.unwrap_or(usize::MAX),
            _ if !self.first_was_tried => 1,
            suspects => suspects.div_ceil(2),
        }
    }

    fn succeeded(&mut self, size: usize) {
        if self.suspects == 0 {
            self.most = self.most.map(|most| most.saturating_mul(2));
        }
        self.suspects = self.suspects.saturating_sub(size);
        self.first_was_tried = self.suspects > 0;
    }

    fn failed(&mut self, unanswered: usize) {
        (self.suspects, self.most) = (unanswered.max(1), Some(CASES_AFTER_FAILURE));
    }

    fn found(&mut self) {
        *self = Self { most: Some(CASES_AFTER_FAILURE), ..Self::default() };
    }
}
