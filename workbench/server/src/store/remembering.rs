//! The reads and writes that go through a transaction's cache.

use jiff::Timestamp;
use laas_evidence::Digest;
use laas_gate::live::Amount;
use rusqlite::types::Value;

use super::Store;
use super::cache::{Cache, OpenReviews};
use super::row::micros;
use crate::Error;
use crate::tokenizer::Key;

/// The gate's own row keeps it only for tasks that have been removed.
const LAST_TASK: &str = "SELECT max(number) FROM
    (SELECT last_task AS number FROM gate UNION ALL SELECT max(number) FROM tasks) AS used";
/// PostgreSQL only. The keys come as one run of bytes. `EXISTS` might be planned as a whole scan.
const READ_AHEAD: &str = "SELECT key, (SELECT total FROM windows WHERE name = key), coalesce(
        (SELECT true FROM pending WHERE action = key),
        (SELECT true FROM untrusted WHERE name = key),
        (SELECT true FROM refusals WHERE action = key LIMIT 1),
        (SELECT true FROM effects WHERE call = key AND succeeded IS NULL LIMIT 1),
        (SELECT true FROM effects WHERE effect = key AND succeeded IS NULL LIMIT 1),
        (SELECT true FROM effect_parts WHERE part = key LIMIT 1), false)
    FROM (SELECT substr(?1::bytea, at, 16) FROM generate_series(1, length(?1::bytea), 16) AS at) AS keys (key)";

fn amount(total: Option<Key>) -> Amount {
    Amount(total.map_or(0, u128::from_be_bytes))
}

impl Store {
    /// Reads at once all that `lookups` asks for by key. What it is told meanwhile is not true, so
    /// it must write and keep nothing. A file answers at once, and gains nothing by this.
    pub fn read_ahead(&self, lookups: impl FnOnce() -> Result<(), Error>) -> Result<(), Error> {
        if self.server().is_none() {
            return Ok(());
        }
        self.cache.borrow_mut().wanted = Some(Vec::new());
        let listed = lookups();
        let mut keys = self.cache.borrow_mut().wanted.take().unwrap_or_default();
        keys.sort_unstable();
        keys.dedup();
        if listed.is_err() || keys.is_empty() {
            return listed;
        }
        let rows =
            self.rows::<(Key, Option<Key>, bool)>(READ_AHEAD, [Value::Blob(keys.concat())])?;
        let mut cache = self.cache.borrow_mut();
        for (key, total, used) in rows {
            cache.windows.entry(key).or_insert((amount(total), amount(total)));
            cache.unused.extend((!used).then_some(key));
        }
        Ok(())
    }

    /// Whether these keys are known to have no pending task, refusal, unknown effect or distrust.
    pub(super) fn are_unused(&self, keys: &[Key]) -> bool {
        let Cache { wanted, unused, .. } = &mut *self.cache.borrow_mut();
        wanted.iter_mut().for_each(|wanted| wanted.extend(keys));
        wanted.is_some() || keys.iter().all(|key| unused.contains(key))
    }

    /// Must come with every write of one of those.
    pub(super) fn note_used(&self, keys: &[Key]) {
        let unused = &mut self.cache.borrow_mut().unused;
        for key in keys {
            unused.remove(key);
        }
    }

    pub fn window_total(&self, window: Key) -> Result<Amount, Error> {
        if let Some(wanted) = &mut self.cache.borrow_mut().wanted {
            wanted.push(window);
            return Ok(Amount::default());
        }
        if let Some((_, total)) = self.cache.borrow().windows.get(&window) {
            return Ok(*total);
        }
        let total = amount(self.value("SELECT total FROM windows WHERE name = ?", [window])?);
        self.cache.borrow_mut().windows.insert(window, (total, total));
        Ok(total)
    }

    pub(super) fn set_window_total(&self, window: Key, total: Amount) -> Result<(), Error> {
        let before = self.window_total(window)?;
        self.cache.borrow_mut().windows.entry(window).or_insert((before, before)).1 = total;
        Ok(())
    }

    /// Counts this number as used, and gives the highest that was before.
    pub(super) fn use_task_number(&self, number: u64) -> Result<u64, Error> {
        let known = self.cache.borrow().last_task;
        let last = known.map_or_else(|| self.count(LAST_TASK, ()), Ok)?;
        self.cache.borrow_mut().last_task = Some(last.max(number));
        Ok(last)
    }

    /// Must come before tasks that end by this time are removed, so that no number is used again.
    pub(super) fn keep_task_number(&self, ended: Timestamp) -> Result<(), Error> {
        let update = format!(
            "UPDATE gate SET last_task = ({LAST_TASK})
             WHERE EXISTS (SELECT 1 FROM tasks WHERE deadline <= ?)"
        );
        self.write(&update, [micros(ended)])
    }

    pub(super) fn with_open_reviews<T>(
        &self,
        pin: Digest,
        now: Timestamp,
        read: impl FnOnce(&OpenReviews) -> T,
    ) -> Result<T, Error> {
        let known = self.cache.borrow_mut().reviews.take();
        let open = match known {
            Some((under, at, open)) if (under, at) == (pin, now) => open,
            _ => {
                let query = "SELECT task, role, context FROM reviews WHERE expires > ? AND pin = ?";
                let rows =
                    self.rows::<(String, String, [u8; 32])>(query, (micros(now), pin.bytes()))?;
                rows.into_iter()
                    .map(|(task, role, context)| (task, (role, context.into())))
                    .collect()
            }
        };
        let found = read(&open);
        self.cache.borrow_mut().reviews = Some((pin, now, open));
        Ok(found)
    }

    /// Writes what has changed, and forgets it all.
    pub(super) fn write_cache(&self) -> Result<(), Error> {
        let Cache { windows, .. } = self.cache.take();
        let upsert =
            "INSERT INTO windows VALUES (?1, ?2) ON CONFLICT (name) DO UPDATE SET total = ?2";
        windows.into_iter().try_for_each(|(window, (stored, now))| match now {
            _ if now == stored => Ok(()),
            Amount(0) => self.write("DELETE FROM windows WHERE name = ?", [window]),
            Amount(total) => self.write(upsert, (window, total.to_be_bytes())),
        })
    }
}
