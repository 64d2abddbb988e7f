//! One JSON-RPC message. Only these fields are ever written, so no other can mean something else
//! to its reader than it did here.

use std::io::{self, BufRead, Read};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Value, json};

pub(super) const INVALID_REQUEST: i32 = -32600;
pub(super) const NO_SUCH_METHOD: i32 = -32601;
pub(super) const INVALID_PARAMS: i32 = -32602;
pub(super) const INTERNAL: i32 = -32603;
pub(super) const MAX_CLIENT_BYTES: usize = 16 << 20;
pub(super) const MAX_SERVER_BYTES: usize = 256 << 20;

/// Its content is kept as text, so that no number in a result loses digits on the way.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Message {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub id: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub method: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub params: Option<Box<RawValue>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub result: Option<Box<RawValue>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<Box<RawValue>>,
}

fn raw(value: &Value) -> Option<Box<RawValue>> {
    serde_json::value::to_raw_value(value).ok()
}

pub(super) fn parse<T: DeserializeOwned>(content: &Option<Box<RawValue>>) -> Option<T> {
    let text = content.as_ref().map_or("{}", |content| content.get());
    serde_json::from_str(text).ok().filter(|_| text.starts_with('{'))
}

impl Message {
    pub fn from_server(text: &[u8]) -> Option<Self> {
        serde_json::from_slice(text).ok().filter(|_| text.trim_ascii_start().starts_with(b"{"))
    }

    /// A repeated key or a batch is refused. The error is the answer to send.
    pub fn from_client(text: &[u8]) -> Result<Self, Box<Self>> {
        let read = laas_server::api::read::<Self>(text).map_err(|cause| cause.to_string());
        let read = read.and_then(|message| match &message.id {
            Some(id) if !id.is_string() && !id.is_number() => {
                Err("an id is text or a number".into())
            }
            _ => Ok(message),
        });
        read.map_err(|why| {
            let id = Self::from_server(text).and_then(|message| message.id);
            Self { id: id.or(Some(Value::Null)), ..Self::error(INVALID_REQUEST, &why) }.into()
        })
    }

    pub fn call(method: &str, params: &Value) -> Self {
        Self { method: Some(method.to_owned()), params: raw(params), ..Self::default() }
    }

    pub fn result(result: &Value) -> Self {
        Self { result: raw(result), ..Self::default() }
    }

    pub fn error(code: i32, message: &str) -> Self {
        Self { error: raw(&json!({"code": code, "message": message})), ..Self::default() }
    }

    /// Its text, which has no line break.
    pub fn line(&self) -> String {
        #[derive(Serialize)]
        struct Versioned<'a> {
            jsonrpc: &'static str,
            #[serde(flatten)]
            message: &'a Message,
        }
        let text = serde_json::to_string(&Versioned { jsonrpc: "2.0", message: self });
        // JSON can hold these only between its values.
        text.unwrap_or_default().replace(['\n', '\r'], " ")
    }
}

/// Each line of a stream. One that is longer than `limit` is an error.
pub(super) fn lines(
    mut stream: impl BufRead,
    limit: usize,
) -> impl Iterator<Item = io::Result<Vec<u8>>> {
    std::iter::from_fn(move || {
        let mut line = Vec::new();
        match stream.by_ref().take(limit as u64 + 1).read_until(b'\n', &mut line) {
            Ok(0) => None,
            Ok(length) if length > limit => {
                Some(Err(io::Error::other(format!("a message is larger than {} MiB", limit >> 20))))
            }
            read => Some(read.map(|_| line)),
        }
    })
}
