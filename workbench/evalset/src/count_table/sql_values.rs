//! [`laas_counts::canonical`] in SQL. `.ci/check_engines.py` compares the two.
//!
//! Each function takes an expression and gives one. The patterns use only what Java's regular
//! expressions and RE2 share.

use laas_counts::SqlEngine;
use laas_counts::canonical::{INVISIBLE, TYPOGRAPHY};

use super::dialect::Dialect;

/// Unicode's white space.
pub(super) const SPACES: &str = " \t\n\u{b}\u{c}\r\u{85}\u{a0}\u{1680}\u{2000}\u{2001}\u{2002}\u{2003}\u{2004}\
    \u{2005}\u{2006}\u{2007}\u{2008}\u{2009}\u{200a}\u{2028}\u{2029}\u{202f}\u{205f}\u{3000}";
/// Spark cannot compose text. These are the marks, Hangul parts and duplicate letters that
/// composing changes, so text without them is composed already.
pub(super) const UNCOMPOSED: &str = "[\\p{M}\u{374}\u{37e}\u{387}\u{958}-\u{95f}\u{9dc}-\u{9df}\
    \u{1100}-\u{11ff}\u{1f71}-\u{1ffd}\u{2126}\u{212a}\u{212b}\u{2329}\u{232a}\u{f900}-\u{fb4e}\
    \u{2f800}-\u{2fa1d}]";
const UUID: &str = "[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}";

#[derive(Clone, Copy)]
pub(super) struct SqlValues(pub Dialect);

impl SqlValues {
    /// A stored value's text: a decimal without its padding, and nothing for a missing one or NaN.
    pub fn text(self, column: &str) -> String {
        let (text, kind) =
            (format!("CAST({column} AS STRING)"), format!("lower(typeof({column}))"));
        format!(
            "coalesce(CASE WHEN {kind} LIKE 'decimal%' THEN {} \
             WHEN {kind} IN ('float', 'double') AND lower({text}) IN ('nan', '-nan') THEN '' \
             ELSE {text} END, '')",
            self.unpadded(&text)
        )
    }

    pub fn as_it_looks(self, text: &str) -> String {
        let invisible: String =
            INVISIBLE.iter().map(|(low, high)| format!("{low}-{high}")).collect();
        let visible = self.replace(text, &format!("[{invisible}]"), "");
        let spaced = format!("trim({})", self.replace(&visible, &format!("[{SPACES}]+"), " "));
        let composed = match self.0.0 {
            SqlEngine::Spark => spaced,
            SqlEngine::Duckdb => format!("nfc_normalize({spaced})"),
        };
        format!("CASE WHEN {} THEN {composed} ELSE {text} END", self.matches(text, "[^!-~]"))
    }

    /// Settles whole floats, booleans and UUIDs. The result can still be read as the value.
    pub fn spelled(self, text: &str) -> String {
        format!(
            "CASE WHEN {} THEN '0' WHEN {} THEN split_part({text}, '.', 1) \
             WHEN {} THEN lower({text}) ELSE {text} END",
            self.matches(text, "^-0[.]0+$"),
            self.matches(text, "^-?(0|[1-9][0-9]*)[.]0+$"),
            self.matches(text, &format!("(?i)^(true|false|{UUID})$")),
        )
    }

    /// Settles exponents and times too. The result is only for comparing.
    pub fn identity(self, text: &str) -> String {
        let number = self.unpadded(&format!("CAST(TRY_CAST({text} AS DECIMAL(38, 18)) AS STRING)"));
        let time = format!("replace({text}, ' UTC', '')");
        let zone = format!(
            "CASE WHEN length({text}) = 10 THEN ' 00:00:00Z' WHEN {} THEN '' ELSE 'Z' END",
            self.matches(text, ":.*[-+Zz]")
        );
        let micros = match self.0.0 {
            SqlEngine::Spark => format!("unix_micros(TRY_CAST({time} || {zone} AS TIMESTAMP))"),
            SqlEngine::Duckdb => format!("epoch_us(TRY_CAST({time} || {zone} AS TIMESTAMPTZ))"),
        };
        // Most ids pass the first test, and are spared the other five.
        format!(
            "coalesce(CASE WHEN NOT {} THEN {text} WHEN {} THEN {number} WHEN {} THEN 'time ' || CAST({micros} AS STRING) \
             ELSE {} END, {text})",
            self.matches(text, "[.:A-Z]|^-?[0-9]e[-+]|^[0-9]{4}-[0-9]{2}-[0-9]{2}$"),
            self.matches(text, "^-?[0-9]([.][0-9]+[eE][-+]?|[eE][-+])[0-9]+$"),
            self.matches(text, "^[0-9]{4}-[0-9]{2}-[0-9]{2}($|[T ][0-9]{2}:)"),
            self.spelled(text),
        )
    }

    fn without_leading_zeros(self, text: &str) -> String {
        format!(
            "CASE WHEN {} THEN '0' WHEN {} THEN {} ELSE {text} END",
            self.matches(text, "^0+$"),
            self.matches(text, "^0[0-9]+$"),
            self.replace(text, "^0+", ""),
        )
    }

    pub fn folded(self, text: &str) -> String {
        let (set, typed): (String, String) = TYPOGRAPHY.into_iter().unzip();
        format!(
            "translate(lower({}), {}, {})",
            self.without_leading_zeros(text),
            self.0.text(&set),
            self.0.text(&typed)
        )
    }

    pub fn matches(self, text: &str, pattern: &str) -> String {
        let function = match self.0.0 {
            SqlEngine::Spark => "rlike",
            SqlEngine::Duckdb => "regexp_matches",
        };
        format!("{function}({text}, {})", self.0.text(pattern))
    }

    fn replace(self, text: &str, pattern: &str, with: &str) -> String {
        let everywhere = if self.0.0 == SqlEngine::Duckdb { ", 'g'" } else { "" };
        format!("regexp_replace({text}, {}, '{with}'{everywhere})", self.0.text(pattern))
    }

    fn unpadded(self, number: &str) -> String {
        format!(
            "CASE WHEN {} THEN {} ELSE {number} END",
            self.matches(number, "[.][0-9]*$"),
            self.replace(number, "[.]?0+$", "")
        )
    }
}
