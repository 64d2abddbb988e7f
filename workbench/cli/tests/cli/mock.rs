//! A chat endpoint on loopback, answering as the Chat Completions API documents.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::time::Instant;

use serde_json::{Value, json};

#[derive(Clone)]
pub struct Request {
    pub head: String,
    pub body: Value,
    pub at: Instant,
}

impl Request {
    pub fn prompt(&self) -> &str {
        self.body["messages"].as_array().unwrap().last().unwrap()["content"].as_str().unwrap()
    }
}

/// Every request, and how often each prompt has come.
type Seen = Mutex<(Vec<Request>, HashMap<String, usize>)>;

pub struct Mock {
    pub url: String,
    seen: Arc<Seen>,
}

pub fn response(status: u16, headers: &str, body: &str) -> String {
    format!(
        "HTTP/1.1 {status} -\r\n{headers}content-type: application/json\r\ncontent-length: {}\r\n\r\n{body}",
        body.len()
    )
}

pub fn completion(message: Value, finish_reason: &str) -> String {
    let choice = json!({"index": 0, "message": message, "finish_reason": finish_reason});
    let usage = json!({"prompt_tokens": 10, "completion_tokens": 1, "total_tokens": 11});
    response(
        200,
        "",
        &json!({"object": "chat.completion", "choices": [choice], "usage": usage}).to_string(),
    )
}

pub fn says(content: &str) -> String {
    completion(json!({"role": "assistant", "content": content, "refusal": null}), "stop")
}

impl Mock {
    /// `answer` is given each request and how often its prompt came before, and returns raw HTTP.
    pub fn start(answer: impl Fn(&Request, usize) -> String + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let mock = Self {
            url: format!("http://{}/v1", listener.local_addr().unwrap()),
            seen: Arc::default(),
        };
        let shared = Arc::new((answer, Arc::clone(&mock.seen)));
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let shared = Arc::clone(&shared);
                std::thread::spawn(move || while serve(&stream, &shared.0, &shared.1).is_some() {});
            }
        });
        mock
    }

    pub fn seen(&self) -> Vec<Request> {
        self.seen.lock().unwrap().0.clone()
    }
}

fn serve(
    mut stream: &TcpStream,
    answer: &impl Fn(&Request, usize) -> String,
    seen: &Seen,
) -> Option<()> {
    let (mut reader, mut head) = (BufReader::new(stream), String::new());
    while !head.ends_with("\r\n\r\n") {
        reader.read_line(&mut head).ok().filter(|&read| read > 0)?;
    }
    let mut body =
        vec![0; head.lines().find_map(|line| line.strip_prefix("content-length: "))?.parse().ok()?];
    reader.read_exact(&mut body).ok()?;
    let request = Request { head, body: serde_json::from_slice(&body).ok()?, at: Instant::now() };
    let mut seen = seen.lock().unwrap();
    let times = seen.1.entry(request.body["messages"].to_string()).or_default();
    let before = std::mem::replace(times, *times + 1);
    seen.0.push(request.clone());
    drop(seen);
    let reply = answer(&request, before);
    stream.write_all(reply.as_bytes()).ok().filter(|()| !reply.contains("connection: close"))
}
