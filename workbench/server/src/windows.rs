//! The running totals of the cumulative windows.

use laas_gate::live::rules::Window;
use laas_gate::live::{Action, Amount};

use crate::{Error, Session};

type Key = [u8; 16];

impl<'a> Session<'a> {
    /// The window that an action adds to, for one principal and session.
    pub(crate) fn window_of(&self, action: &Action, party: &str) -> Option<(Key, &'a Window)> {
        let rules = self.policy.rules();
        let class = rules.tools.get(&action.tool)?.effect_class.as_ref()?;
        Some((
            self.tokenizer.key(&[party.as_bytes(), class.as_str().as_bytes()]),
            rules.windows.get(class)?,
        ))
    }

    pub(crate) fn window_total(&self, key: Key) -> Result<Amount, Error> {
        let total = self.store.value("SELECT total FROM windows WHERE name = ?", [key])?;
        Ok(Amount(total.map_or(0, u128::from_be_bytes)))
    }

    fn set_total(&self, key: Key, Amount(total): Amount) -> Result<(), Error> {
        match total {
            0 => self.store.run("DELETE FROM windows WHERE name = ?", [key]),
            _ => self.store.run(
                "INSERT INTO windows VALUES (?1, ?2) ON CONFLICT DO UPDATE SET total = ?2",
                (key, total.to_be_bytes()),
            ),
        }
        .map(drop)
    }

    /// An amount that could not be read might have been anything, so it fills the window.
    pub(crate) fn add_to_window(
        &self,
        (key, window): (Key, &Window),
        before: Amount,
        amount: Option<Amount>,
    ) -> Result<(), Error> {
        let highest = || window.thresholds.iter().map(|threshold| threshold.total).max();
        let amount = amount.or_else(highest).unwrap_or_default();
        let item = (
            window.period.after(self.now).as_microsecond(),
            self.tail.sequence as i64,
            key,
            amount.0.to_be_bytes(),
        );
        self.store.run("INSERT INTO window_items VALUES (?, ?, ?, ?)", item)?;
        self.set_total(key, before.plus(amount))
    }

    /// A backlog is left for the next transaction, and meanwhile only keeps totals high.
    pub(crate) fn expire_window_items(&self) -> Result<(), Error> {
        let due = "SELECT expires, sequence, name, amount FROM window_items WHERE expires <= ? LIMIT 2000";
        for (expires, sequence, key, amount) in
            self.store.rows::<(i64, i64, Key, Key)>(due, [self.micros()])?
        {
            self.store.run(
                "DELETE FROM window_items WHERE expires = ? AND sequence = ?",
                [expires, sequence],
            )?;
            self.set_total(
                key,
                Amount(self.window_total(key)?.0.saturating_sub(u128::from_be_bytes(amount))),
            )?;
        }
        Ok(())
    }
}
