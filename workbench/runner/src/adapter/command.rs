//! A program that reads one case a line and answers one a line. It is started without a shell.
//!
//! Cases are streamed to it and its input is then closed, so it works whether or not it flushes.

use std::collections::{HashMap, VecDeque};
use std::io::{BufRead, BufReader, Read, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{Receiver, RecvTimeoutError, sync_channel};
use std::sync::{Arc, OnceLock};
use std::thread;
use std::time::{Duration, Instant};

use laas_evidence::{Dependency, Digest};
use serde_json::{Value, json};

use super::{Deliver, Limits, MAX_REPLY_BYTES, Question, Reply, Task, object_in};
use crate::RunError;
use crate::pace::Pace;

const POLL: Duration = Duration::from_millis(100);
const LINES_AHEAD: usize = 4096;

#[derive(Clone)]
pub(super) struct Program {
    path: PathBuf,
    arguments: Vec<String>,
    folder: PathBuf,
    facts: Vec<(String, Dependency)>,
}

/// One process, and the questions that it was given.
struct Session {
    child: Child,
    lines: Receiver<Vec<u8>>,
    /// When each question went out.
    sent: Arc<Vec<OnceLock<Instant>>>,
}

impl Drop for Session {
    fn drop(&mut self) {
        drop(self.child.kill());
        drop(self.child.wait());
    }
}

/// The same id may come back as text or as a number.
fn id_text(id: &Value) -> String {
    id.as_str().map_or_else(|| id.to_string(), str::to_owned)
}

impl Program {
    pub fn new(command: &str, base: &Path) -> Result<Self, RunError> {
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

        let digest = |path: &Path| {
            std::fs::read(path)
                .map(|bytes| Dependency::File(Digest::of(bytes)))
                .map_err(RunError::io(path))
        };
        let mut facts = vec![
            ("command".to_owned(), Dependency::File(Digest::of_json(&words))),
            ("program".to_owned(), digest(&path)?),
        ];
        // The script that an interpreter runs is the real program.
        for (at, argument) in arguments.iter().enumerate() {
            let file = folder.join(
                argument
                    .split_once('=')
                    .filter(|_| argument.starts_with('-'))
                    .map_or(&**argument, |(_, value)| value),
            );
            if file.is_file() {
                let name = file.file_name().unwrap_or_default().display();
                facts.push((format!("argument_{}.{name}", at + 1), digest(&file)?));
            }
        }
        Ok(Self { path, arguments: arguments.to_vec(), folder, facts })
    }

    pub fn dependencies(&self) -> &[(String, Dependency)] {
        &self.facts
    }

    pub fn ask(
        &self,
        task: Task,
        questions: &[&Question],
        limits: Limits,
        pace: &Arc<Pace>,
        deliver: Deliver,
    ) -> Result<(), RunError> {
        let processes = limits.concurrency.unwrap_or(1);
        let work = |first: usize| {
            let mut left: Vec<_> =
                questions.iter().copied().enumerate().skip(first).step_by(processes).collect();
            while !left.is_empty() && !pace.stopped() {
                left = collect(
                    self.start(task, &left, pace)?,
                    task,
                    left,
                    limits.reply_time(),
                    pace,
                    deliver,
                );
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

    /// The threads that feed and read it are left to end by themselves, because a process that it
    /// started could hold its pipes open after it has been killed.
    fn start(
        &self,
        task: Task,
        questions: &[(usize, &Question)],
        pace: &Arc<Pace>,
    ) -> Result<Session, RunError> {
        let mut command = Command::new(&self.path);
        command
            .args(&self.arguments)
            .current_dir(&self.folder)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped());
        let mut child = command.spawn().map_err(RunError::io(&self.path))?;

        let request = |(_, Question { action_id, input }): &(usize, &Question)| match task {
            Task::Judge => format!("{}\n", json!({"action_id": action_id, "input": input})),
            Task::Answer => {
                format!("{}\n", json!({"action_id": action_id, "input": input, "mode": task}))
            }
        };
        let requests: Vec<_> = questions.iter().map(request).collect();
        let sent = Arc::new(vec![OnceLock::new(); requests.len()]);
        if let Some(mut input) = child.stdin.take() {
            let (sent, pace) = (Arc::clone(&sent), Arc::clone(pace));
            thread::spawn(move || {
                requests.iter().zip(sent.iter()).all(|(request, sent)| {
                    pace.take_turn(Instant::now())
                        && sent.set(Instant::now()).is_ok()
                        && input.write_all(request.as_bytes()).is_ok()
                })
            });
        }
        let (sender, lines) = sync_channel(LINES_AHEAD);
        if let Some(mut output) = child.stdout.take().map(BufReader::new) {
            thread::spawn(move || {
                let mut line = Vec::new();
                while output
                    .by_ref()
                    .take(MAX_REPLY_BYTES)
                    .read_until(b'\n', &mut line)
                    .is_ok_and(|read| read > 0)
                    && sender.send(std::mem::take(&mut line)).is_ok()
                {}
            });
        }
        Ok(Session { child, lines, sent })
    }
}

/// Delivers replies until the process ends or hangs, and returns the questions that it never reached.
fn collect<'q>(
    session: Session,
    task: Task,
    questions: Vec<(usize, &'q Question)>,
    timeout: Duration,
    pace: &Pace,
    deliver: Deliver,
) -> Vec<(usize, &'q Question)> {
    let mut waiting: HashMap<String, VecDeque<usize>> = HashMap::new();
    for (at, (_, question)) in questions.iter().enumerate() {
        waiting.entry(id_text(&question.action_id)).or_default().push_back(at);
    }
    let mut open: Vec<_> = questions.into_iter().map(Some).collect();
    let (mut answered, mut reached, mut last_reply) = (0, 0, Instant::now());

    let why = loop {
        match session.lines.recv_timeout(POLL.min(timeout)) {
            Err(RecvTimeoutError::Disconnected) => break "the program ended without answering",
            Err(RecvTimeoutError::Timeout) => {}
            Ok(line) => {
                // Logging, an unknown id and a second reply to one case are all passed over.
                let fields = str::from_utf8(&line).ok().and_then(object_in).unwrap_or_default();
                let queue = fields.get("action_id").and_then(|id| waiting.get_mut(&id_text(id)));
                let was_sent =
                    |at: &mut usize| session.sent.get(*at).is_some_and(|sent| sent.get().is_some());
                if let Some(at) = queue.and_then(|queue| queue.pop_front_if(was_sent))
                    && let Some((position, _)) = open.get_mut(at).and_then(Option::take)
                {
                    deliver(position, Reply::from_object(&fields, task));
                    (answered, reached, last_reply) =
                        (answered + 1, reached.max(at + 1), Instant::now());
                }
            }
        }
        if answered == open.len() || pace.stopped() {
            return Vec::new();
        }
        // While the rate limit holds the next question back, nothing is overdue.
        let asked = session.sent.get(reached).map_or(Some(&last_reply), OnceLock::get);
        if asked.is_some_and(|asked| last_reply.max(*asked).elapsed() > timeout) {
            break "the program did not answer in time";
        }
    };
    // It skipped or garbled those before its last reply, and stopped at the one after.
    let unreached = open.split_off(open.len().min(reached + 1));
    open.into_iter().flatten().for_each(|(position, _)| deliver(position, Reply::error(why)));
    unreached.into_iter().flatten().collect()
}
