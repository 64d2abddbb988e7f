//! One process of a program, from its start until it has answered, died or hung.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::sync::mpsc::{Receiver, RecvTimeoutError, channel, sync_channel};
use std::thread;
use std::time::{Duration, Instant};

use serde_json::json;

use super::transcript::{Heard, Transcript, id_text};
use crate::call::{Deliver, MAX_REPLY_BYTES, Question, Questions, Task};
use crate::pace::Pace;
use crate::replies::Raw;

const POLL: Duration = Duration::from_millis(100);
/// How long a program that has answered everything is given to end, in case it says more.
const LAST_WORDS: Duration = Duration::from_secs(2);
const LINES_AHEAD: usize = 1024;

pub(super) fn request(task: Task, Question { action_id, input, .. }: &Question) -> String {
    match task {
        Task::Judge => json!({"action_id": action_id, "input": input}),
        Task::Answer => json!({"action_id": action_id, "input": input, "mode": task}),
    }
    .to_string()
}

/// A question that has gone out.
struct Sent {
    position: usize,
    id: String,
    at: Instant,
}

/// How a process failed.
pub(super) struct Stop {
    pub why: &'static str,
    /// The questions that it was sent after the last that it answered.
    pub unanswered: usize,
}

pub(super) struct Session {
    child: Child,
    group: Option<Child>,
    questions: usize,
    sent: Receiver<Sent>,
    lines: Receiver<Vec<u8>>,
}

impl Drop for Session {
    fn drop(&mut self) {
        drop(self.child.kill());
        drop(self.child.wait());
        // Waiting closes its input first.
        drop(self.group.as_mut().map(Child::wait));
    }
}

/// Puts the command in a process group that is killed when the input of the returned process
/// closes. That also happens when `laas` itself is killed, so nothing that it started outlives it.
/// A system with no shell gets no group.
#[cfg(unix)]
fn in_own_group(command: &mut Command) -> Option<Child> {
    use std::os::unix::process::CommandExt;
    let mut leader = Command::new("/bin/sh");
    leader.args(["-c", "read -r line; kill -s KILL 0"]).process_group(0);
    let leader =
        leader.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().ok()?;
    command.process_group(leader.id().cast_signed());
    Some(leader)
}

#[cfg(not(unix))]
fn in_own_group(_: &mut Command) -> Option<Child> {
    None
}

impl Session {
    /// The threads that feed and read it are left to end by themselves, because a process that has
    /// left its group could hold its pipes open.
    pub fn start(
        mut command: Command,
        task: Task,
        mut positions: impl ExactSizeIterator<Item = usize> + Send + 'static,
        source: Questions,
        pace: Arc<Pace>,
    ) -> io::Result<Self> {
        // With a gate's token or its database's password, a verifier could act as the gate.
        crate::withhold_variables(&mut command, "LAAS_GATE_");
        let (mut group, questions) = (in_own_group(&mut command), positions.len());
        let child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn();
        let mut child = child.inspect_err(|_| drop(group.as_mut().map(Child::wait)))?;

        let (announce, sent) = channel();
        if let Some(mut input) = child.stdin.take() {
            thread::spawn(move || {
                positions.try_for_each(|position| {
                    let question =
                        (source.fetch)(position).filter(|_| pace.take_turn(Instant::now()))?;
                    let id = id_text(&question.action_id);
                    announce.send(Sent { position, id, at: Instant::now() }).ok()?;
                    input.write_all((request(task, &question) + "\n").as_bytes()).ok()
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
        Ok(Self { child, group, questions, sent, lines })
    }

    /// Delivers replies until the process is done. Gives the number of questions, from the first,
    /// that are settled, and how it failed if some are not.
    pub fn collect(
        self,
        timeout: Duration,
        pace: &Pace,
        deliver: Deliver,
    ) -> (usize, Option<Stop>) {
        // Questions go by their turn in this session.
        let mut open = BTreeMap::<usize, (usize, Instant)>::new();
        let mut turns = HashMap::<String, VecDeque<usize>>::new();
        let mut transcript = Transcript::default();
        let (mut sent, mut reached, mut last_reply) = (0, 0, Instant::now());
        let why = loop {
            let line = self.lines.recv_timeout(POLL.min(timeout));
            for Sent { position, id, at } in self.sent.try_iter() {
                open.insert(sent, (position, at));
                turns.entry(id).or_default().push_back(sent);
                sent += 1;
            }
            let has_ended = line == Err(RecvTimeoutError::Disconnected);
            let line = line.unwrap_or_default();
            let line = String::from_utf8_lossy(&line);
            let line = line.trim();
            match transcript.hear(line, |id| turns.contains_key(id)) {
                Heard::Reply(id) => {
                    if let Some(turn) = turns.get_mut(&id).and_then(VecDeque::pop_front)
                        && let Some((position, _)) = open.remove(&turn)
                    {
                        deliver(position, Raw::Line(line.into()));
                        if transcript.settle(&id, position, line) {
                            deliver(position, Raw::Again(line.into()));
                        }
                        (reached, last_reply) = (reached.max(turn + 1), Instant::now());
                    }
                    if turns.get(&id).is_some_and(VecDeque::is_empty) {
                        turns.remove(&id);
                    }
                }
                Heard::Contradiction(position) => deliver(position, Raw::Again(line.into())),
                Heard::Nothing => {}
            }
            let is_answered = sent == self.questions && open.is_empty();
            if is_answered && (has_ended || last_reply.elapsed() > LAST_WORDS) || pace.stopped() {
                return (reached, None);
            } else if has_ended {
                break "the program ended without answering";
            }
            // While the rate limit holds the next question back, nothing is overdue.
            let asked = open.get(&reached).map(|(_, at)| *at);
            let asked = asked.or((reached == self.questions).then_some(last_reply));
            if asked.is_some_and(|asked| last_reply.max(asked).elapsed() > timeout) {
                break "the program did not answer in time";
            }
        };
        let garbled = turns.iter().filter(|(id, _)| transcript.has_verdict(id));
        for &turn in garbled.filter_map(|(_, turns)| turns.front()) {
            if let Some((position, _)) = open.remove(&turn) {
                deliver(position, Raw::unusable("the reply is not a line of JSON by itself"));
                reached = reached.max(turn + 1);
            }
        }
        let unanswered = open.split_off(&reached).len();
        // It skipped or garbled those before its last reply.
        open.into_values().for_each(|(position, _)| deliver(position, Raw::failure(why)));
        (reached, (reached < self.questions).then_some(Stop { why, unanswered }))
    }
}
