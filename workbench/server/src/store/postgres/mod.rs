//! The state in a PostgreSQL database.
//!
//! One lock orders every gate's transactions, so each sees just what it would in one SQLite file.
//! Writes wait, and travel with the next statement whose answer is needed.

mod rivals;
mod roles;
mod session;
mod statement;

use std::cell::{Cell, RefCell};
use std::time::{Duration, Instant};

use jiff::{SignedDuration, Timestamp};
use rivals::Rivals;
use rusqlite::types::ValueRef;
use session::{Reply, Session};
use statement::{Request, Unsent};

use super::address::DatabaseAddress;
use super::row::{Row, time};
use crate::Error;

/// The isolation level is named, since any other would read as of before the lock was granted.
/// The lock's number is `laas` in ASCII.
const BEGIN: &str =
    "BEGIN ISOLATION LEVEL READ COMMITTED READ WRITE; SELECT pg_advisory_xact_lock(1818321267, 0)";
const FREEZE: &str = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY;
    SET LOCAL idle_in_transaction_session_timeout = 0";
/// Calls that queued behind a failed attempt to connect share its answer.
const RECONNECT_AFTER: Duration = Duration::from_millis(200);
/// A session that the server has closed fails at once. A slower failure is not worth a second wait.
const STALE_WITHIN: Duration = Duration::from_secs(1);

/// Gates follow the fastest clock among them, so one wrong clock would empty everyone's windows.
const MAX_SKEW: SignedDuration = SignedDuration::from_secs(60);
const LOOK_EVERY: SignedDuration = SignedDuration::from_secs(1);
/// The server's time, and the database's home. Restoring a dump, or copying a database, gives new
/// ids. The name of a log file starts with its timeline.
const LOOK: &str = "SELECT (extract(epoch FROM clock_timestamp()) * 1000000)::bigint,
    concat(system_identifier, '-', (SELECT oid FROM pg_database WHERE datname = current_database()),
           '-', 'laas.trace'::text::regclass::oid, '/', left(pg_walfile_name(pg_current_wal_lsn()), 8)),
    current_setting('synchronous_standby_names') != '',
    extract(epoch FROM pg_postmaster_start_time())::text
    FROM pg_control_system()";
const MAX_UNSENT: usize = 2048;
const ROWS_AT_ONCE: usize = 1000;

/// Where a database is.
#[derive(Clone)]
pub(crate) struct Home {
    /// What tells it from any copy of it, and after a `/` its timeline, which a failover or a
    /// recovery to an earlier time changes.
    pub id: String,
    /// Whether a commit waits for a standby.
    pub is_replicated: bool,
    /// When its server started.
    pub started: String,
}

pub(super) struct Postgres {
    address: DatabaseAddress,
    /// Any error ends the session, and with it the transaction and its lock.
    session: RefCell<Option<Session>>,
    last_refusal: RefCell<Option<(Instant, String)>>,
    /// While it is set no new session starts, so no statement runs outside its transaction.
    in_transaction: Cell<bool>,
    unsent: RefCell<Unsent>,
    changes: Cell<u64>,
    /// From its first transaction.
    rivals: RefCell<Option<Rivals>>,
    /// When a session last took the place of a lost one, or commits ceased to wait for a standby.
    pub back_since: Cell<Option<Instant>>,
    /// Its home as this session last saw it, and when by this machine's clock.
    home: RefCell<Option<(Timestamp, Home)>>,
}

impl Postgres {
    pub fn connect(address: &DatabaseAddress) -> Result<Self, Error> {
        let session = Session::open(address)?;
        Rivals::watch(address)?.check(&session)?;
        Ok(Self {
            session: Some(session).into(),
            rivals: None.into(),
            address: address.clone(),
            last_refusal: None.into(),
            in_transaction: false.into(),
            unsent: RefCell::default(),
            changes: 0.into(),
            back_since: None.into(),
            home: None.into(),
        })
    }

    fn reconnect(&self) -> Result<Session, Error> {
        if self.in_transaction.get() {
            return Err(Error::DatabaseAway("the transaction was cut off".to_owned()));
        }
        let mut last = self.last_refusal.borrow_mut();
        if let Some((_, why)) = last.as_ref().filter(|(at, _)| at.elapsed() < RECONNECT_AFTER) {
            return Err(Error::DatabaseAway(why.clone()));
        }
        let session = Session::open(&self.address).inspect_err(|fault| {
            if let Error::DatabaseAway(why) = fault {
                *last = Some((Instant::now(), why.clone()));
            }
        })?;
        self.back_since.set(Some(Instant::now()));
        self.home.take();
        Ok(session)
    }

    fn with_session<T>(&self, work: impl Fn(&mut Session) -> Result<T, Error>) -> Result<T, Error> {
        let kept = self.session.take();
        // The server may have restarted while this session was idle.
        let may_be_stale = kept.is_some() && !self.in_transaction.get();
        let mut session = kept.map_or_else(|| self.reconnect(), Ok)?;
        let began = Instant::now();
        match work(&mut session) {
            Ok(done) => {
                self.session.replace(Some(session));
                Ok(done)
            }
            Err(Error::DatabaseAway(_)) if may_be_stale && began.elapsed() < STALE_WITHIN => {
                drop(session);
                self.with_session(work)
            }
            Err(fault) => Err(fault),
        }
    }

    /// Sends the writes that wait, then `last`, and gives the answer to that.
    fn send(&self, last: Option<Request>) -> Result<Reply, Error> {
        let mut requests = self.unsent.take().into_requests();
        let answered = last.is_some();
        requests.extend(last);
        if requests.is_empty() {
            return Ok(Reply::default());
        }
        let mut replies = self.with_session(|session| session.exchange(&requests))?;
        let answer = if answered { replies.pop() } else { None };
        self.note_changes(replies.iter().map(|reply| reply.count).sum());
        Ok(answer.unwrap_or_default())
    }

    fn note_changes(&self, rows: u64) {
        self.changes.set(self.changes.get() + rows);
    }

    /// How many rows it has changed, or would have by now had nothing waited.
    pub fn changes(&self) -> Result<u64, Error> {
        self.send(None).map(|_| self.changes.get())
    }

    pub fn script(&self, sql: &str) -> Result<(), Error> {
        self.send(None)?;
        self.with_session(|session| session.script(sql))
    }

    pub fn begin(&self) -> Result<(), Error> {
        if self.rivals.borrow().is_none() {
            self.rivals.replace(Some(Rivals::watch(&self.address)?));
        }
        self.rivals.borrow().iter().for_each(Rivals::ask);
        self.script(BEGIN).map(|()| self.in_transaction.set(true))
    }

    pub fn freeze(&self) -> Result<(), Error> {
        self.script(FREEZE).map(|()| self.in_transaction.set(true))
    }

    pub fn commit(&self) -> Result<(), Error> {
        if let (Some(rivals), Some(own)) = (&*self.rivals.borrow(), &*self.session.borrow()) {
            rivals.check(own)?;
        }
        self.query("COMMIT", &[]).map(|_| self.in_transaction.set(false))
    }

    pub fn roll_back(&self) {
        self.unsent.take();
        if self.in_transaction.get() {
            drop(self.script("ROLLBACK"));
            self.in_transaction.set(false);
        }
    }

    pub fn write(&self, sql: &str, parameters: &[ValueRef]) -> Result<(), Error> {
        self.unsent.borrow_mut().write(Request::new(sql, parameters));
        self.send_if_due()
    }

    pub fn insert(&self, sql: &str, row: &[ValueRef]) -> Result<(), Error> {
        self.unsent.borrow_mut().insert(Request::new(sql, row));
        self.send_if_due()
    }

    fn send_if_due(&self) -> Result<(), Error> {
        if !self.in_transaction.get() || self.unsent.borrow().count >= MAX_UNSENT {
            self.send(None)?;
        }
        Ok(())
    }

    pub fn run(&self, sql: &str, parameters: &[ValueRef]) -> Result<usize, Error> {
        let Reply { count, .. } = self.send(Some(Request::new(sql, parameters)))?;
        self.note_changes(count);
        Ok(count as usize)
    }

    pub fn query(
        &self,
        sql: &str,
        parameters: &[ValueRef],
    ) -> Result<Vec<tokio_postgres::Row>, Error> {
        Ok(self.send(Some(Request::new(sql, parameters)))?.rows)
    }

    /// For a result of any size. It needs a transaction.
    pub fn each_row<E: From<Error>>(
        &self,
        sql: &str,
        parameters: &[ValueRef],
        mut each: impl FnMut(&Row) -> Result<(), E>,
    ) -> Result<(), E> {
        // A prepared `FETCH` remembers its columns, so each query has a cursor of its own name.
        let cursor = format!("rows_{:.16}", laas_evidence::Digest::of(sql).hex());
        self.query(&format!("DECLARE {cursor} NO SCROLL CURSOR FOR {sql}"), parameters)?;
        let mut read = || loop {
            let rows = self.query(&format!("FETCH {ROWS_AT_ONCE} FROM {cursor}"), &[])?;
            rows.iter().try_for_each(|row| each(&Row::Postgres(row)))?;
            if rows.len() < ROWS_AT_ONCE {
                return Ok::<_, E>(());
            }
        };
        let outcome = read();
        outcome.and(self.script(&format!("CLOSE {cursor}")).map_err(E::from))
    }

    fn is(&self, sql: &str, parameters: &[ValueRef]) -> Result<bool, Error> {
        self.query(sql, parameters)?.first().map_or(Ok(false), |row| Row::Postgres(row).get(0))
    }

    /// 0 if the database holds no state.
    pub fn version(&self) -> Result<u64, Error> {
        let made = "SELECT true FROM pg_tables WHERE schemaname = 'laas' AND tablename = 'version'";
        if !self.is(made, &[])? {
            return Ok(0);
        }
        let rows = self.query("SELECT number FROM laas.version", &[])?;
        Ok(rows.first().map_or(Ok(0_i64), |row| row.try_get(0))?.unsigned_abs())
    }

    pub fn create_tables(&self) -> Result<(), Error> {
        // An administrator may have made the schema for a role that could not.
        if !self.is("SELECT true FROM pg_namespace WHERE nspname = 'laas'", &[])? {
            self.script("CREATE SCHEMA laas")?;
        }
        self.script(include_str!("version-2.sql"))?;
        self.add_later_tables()
    }

    /// It takes the owner, unless the state has them.
    pub fn add_later_tables(&self) -> Result<(), Error> {
        match self.has_later_tables()? {
            true => Ok(()),
            false => self.script(include_str!("version-2-later.sql")),
        }
    }

    pub fn has_later_tables(&self) -> Result<bool, Error> {
        self.is(
            "SELECT true FROM pg_tables WHERE schemaname = 'laas' AND tablename = 'untrusted'",
            &[],
        )
    }

    /// It fails unless the two clocks agree. Any step of this machine's clock makes it look again.
    pub fn home(&self) -> Result<Home, Error> {
        let now = Timestamp::now();
        let last = self.home.take();
        let was_replicated = last.as_ref().is_some_and(|(_, home)| home.is_replicated);
        let known =
            last.filter(|(at, _)| !was_replicated && now.duration_since(*at).abs() < LOOK_EVERY);
        let (at, home) = known.map_or_else(|| self.look(now), Ok)?;
        if was_replicated && !home.is_replicated {
            // The other gates must see this too before a commit waits for no standby.
            self.back_since.set(Some(Instant::now()));
        }
        self.home.replace(Some((at, home.clone())));
        Ok(home)
    }

    fn look(&self, now: Timestamp) -> Result<(Timestamp, Home), Error> {
        let row = self.query(LOOK, &[])?.pop().ok_or(Error::Database("it has no id".to_owned()))?;
        if time(row.try_get(0)?).duration_since(now).abs() > MAX_SKEW {
            let why = "the database's clock and this machine's differ by more than a minute";
            return Err(Error::Unavailable(why.to_owned()));
        }
        Ok((
            now,
            Home { id: row.try_get(1)?, is_replicated: row.try_get(2)?, started: row.try_get(3)? },
        ))
    }
}
