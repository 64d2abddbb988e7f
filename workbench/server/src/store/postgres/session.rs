//! One connection to the server. Every wait on it has an end.

use std::collections::HashMap;
use std::pin::pin;
use std::time::Duration;

use futures_util::{FutureExt, TryStreamExt};

use tokio::runtime::Runtime;
use tokio_postgres::config::SslMode;
use tokio_postgres::error::{Severity, SqlState};
use tokio_postgres::{Client, NoTls, Statement};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::statement::{Request, translate};
use crate::Error;
use crate::store::address::DatabaseAddress;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);
/// Longer than `lock_timeout` below.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(25);

/// A gate that hangs loses its lock before the others give up waiting for it. A plan is made once,
/// perhaps while its table is empty, so it must use an index whatever the table's size. That
/// makes reading the one row of `gate` look so costly that the server would start workers for it.
const SETTINGS: &str = "SET search_path = laas, pg_temp;
    SET idle_in_transaction_session_timeout = '15s'; SET lock_timeout = '20s';
    SET tcp_keepalives_idle = 10; SET tcp_keepalives_interval = 5; SET tcp_keepalives_count = 3;
    SET plan_cache_mode = force_generic_plan; SET enable_seqscan = off; SET enable_bitmapscan = off;
    SET enable_hashjoin = off; SET enable_mergejoin = off; SET jit = off;
    SET max_parallel_workers_per_gather = 0;
    SELECT set_config('synchronous_commit', 'on', false)
    WHERE current_setting('synchronous_commit') IN ('off', 'local')";

const ABOUT: &str = "SELECT current_setting('server_encoding'), extract(epoch FROM pg_postmaster_start_time())::text";

pub(super) struct Session {
    client: Client,
    /// When its server started, which tells one server from another.
    pub started: String,
    statements: HashMap<String, Statement>,
    /// It drives the connection only while an answer is awaited. Dropping it closes the socket.
    runtime: Runtime,
}

#[derive(Default)]
pub(super) struct Reply {
    pub rows: Vec<tokio_postgres::Row>,
    pub count: u64,
}

/// A server's details are left out, since they can quote a row.
impl From<tokio_postgres::Error> for Error {
    fn from(error: tokio_postgres::Error) -> Self {
        let Some(said) = error.as_db_error() else {
            let cause = std::error::Error::source(&error).map(|cause| format!(": {cause}"));
            return Self::DatabaseAway(format!("{error}{}", cause.unwrap_or_default()));
        };
        let passing = [SqlState::LOCK_NOT_AVAILABLE, SqlState::READ_ONLY_SQL_TRANSACTION];
        match said.parsed_severity() == Some(Severity::Error) && !passing.contains(said.code()) {
            true => Self::Database(said.message().to_owned()),
            false => Self::DatabaseAway(said.message().to_owned()),
        }
    }
}

fn finish<T>(runtime: &Runtime, work: impl Future<Output = Result<T, Error>>) -> Result<T, Error> {
    let late = |_| Error::DatabaseAway("it did not answer in time".to_owned());
    runtime.block_on(async { tokio::time::timeout(ANSWER_TIMEOUT, work).await }).map_err(late)?
}

impl Session {
    pub fn open(address: &DatabaseAddress) -> Result<Self, Error> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        let runtime = runtime.map_err(|cause| Error::Unavailable(cause.to_string()))?;

        let mut config = address.config.clone();
        if config.get_connect_timeout().is_none() {
            config.connect_timeout(CONNECT_TIMEOUT);
        }
        let (client, started) = finish(&runtime, async {
            let client = if config.get_ssl_mode() == SslMode::Disable {
                let (client, connection) = config.connect(NoTls).await?;
                tokio::spawn(connection);
                client
            } else {
                let tls = MakeRustlsConnect::new(address.tls.config()?);
                let (client, connection) = config.connect(tls).await?;
                tokio::spawn(connection);
                client
            };
            client.batch_execute(SETTINGS).await?;
            let about = client.query_one(ABOUT, &[]).await?;
            if !matches!(about.try_get::<_, &str>(0)?, "UTF8" | "SQL_ASCII") {
                return Err(Error::Database("the database's encoding is not UTF8".to_owned()));
            }

            Ok((client, about.try_get(1)?))
        })?;
        Ok(Self { client, started, statements: HashMap::new(), runtime })
    }

    pub fn takes_writes(&self) -> Result<bool, Error> {
        let query = "SELECT NOT pg_is_in_recovery()";
        finish(&self.runtime, async { Ok(self.client.query_one(query, &[]).await?.try_get(0)?) })
    }

    pub fn script(&self, sql: &str) -> Result<(), Error> {
        finish(&self.runtime, async { Ok(self.client.batch_execute(sql).await?) })
    }

    /// Sends every request before it waits for any answer.
    pub fn exchange(&mut self, requests: &[Request]) -> Result<Vec<Reply>, Error> {
        let Self { client, statements, runtime, .. } = self;
        finish(runtime, async {
            let mut prepared = Vec::with_capacity(requests.len());
            for Request { sql, .. } in requests {
                if !statements.contains_key(sql) {
                    statements.insert(sql.clone(), client.prepare(&translate(sql)).await?);
                }
                prepared.extend(statements.get(sql).cloned());
            }
            let mut sent = Vec::with_capacity(requests.len());
            for (statement, request) in prepared.iter().zip(requests) {
                // The driver sends requests in the order in which they are first polled.
                let mut call = Box::pin(client.query_raw(statement, &request.parameters));
                let early = call.as_mut().now_or_never().transpose()?;
                sent.push((call, early));
            }
            let mut replies = Vec::with_capacity(requests.len());
            for (call, early) in sent {
                let mut stream = pin!(match early {
                    Some(stream) => stream,
                    None => call.await?,
                });
                let rows = stream.as_mut().try_collect().await?;
                replies.push(Reply { rows, count: stream.rows_affected().unwrap_or(0) });
            }
            Ok(replies)
        })
    }
}
