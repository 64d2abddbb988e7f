//! Where the SQL of Spark and of DuckDB differ.

use laas_counts::SqlEngine;

use super::lines::Version;

/// One engine's spelling.
#[derive(Clone, Copy)]
pub(super) struct Dialect(pub SqlEngine);

impl Dialect {
    /// A name as one quoted identifier.
    pub fn name(self, name: &str) -> String {
        match self.0 {
            SqlEngine::Spark => format!("`{}`", name.replace('`', "``")),
            SqlEngine::Duckdb => format!("\"{}\"", name.replace('"', "\"\"")),
        }
    }

    /// Text as a value. Spark's settings change what escapes and `${…}` mean, so all but plain
    /// text is written as its bytes.
    pub fn text(self, text: &str) -> String {
        let is_plain = |c: char| (' '..='~').contains(&c) && !"'\\$;".contains(c);
        match self.0 {
            _ if text.chars().all(is_plain) => format!("'{text}'"),
            SqlEngine::Spark => format!("CAST(unhex('{}') AS STRING)", hex::encode(text)),
            SqlEngine::Duckdb => format!("decode(unhex('{}'))", hex::encode(text)),
        }
    }

    /// The clause that reads one snapshot of a table.
    pub fn at_snapshot(self, snapshot: &str) -> String {
        let is_number = snapshot.bytes().all(|byte| byte.is_ascii_digit());
        let version = if is_number { snapshot.to_owned() } else { self.text(snapshot) };
        match self.0 {
            SqlEngine::Spark => format!("VERSION AS OF {version}"),
            SqlEngine::Duckdb => format!("AT (VERSION => {version})"),
        }
    }

    /// A JSON list of these texts.
    pub fn json_list(self, items: &str) -> String {
        match self.0 {
            SqlEngine::Spark => format!("to_json(array({items}))"),
            SqlEngine::Duckdb => format!("CAST(to_json([{items}]) AS STRING)"),
        }
    }

    /// The aggregate that sorts texts and joins them with spaces.
    pub fn sorted_words(self, word: &str) -> String {
        match self.0 {
            SqlEngine::Spark => format!("array_join(array_sort(collect_list({word})), ' ')"),
            SqlEngine::Duckdb => format!("array_to_string(list_sort(list({word})), ' ')"),
        }
    }

    /// The first 60 bits of a text's MD5, which both engines have. It only tells sets apart.
    fn checksum(self, text: &str, spark_type: &str) -> String {
        let digits = format!("substr(md5({text}), 1, 15)");
        match self.0 {
            SqlEngine::Spark => format!("CAST(conv({digits}, 16, 10) AS {spark_type})"),
            SqlEngine::Duckdb => format!("CAST('0x' || {digits} AS BIGINT)"),
        }
    }

    /// The aggregate that adds up the checksums of texts.
    pub fn sum_of_checksums(self, text: &str, version: Version) -> String {
        const HALF: u64 = 1 << 30;
        if (self.0, version) != (SqlEngine::Spark, Version::Canonical) {
            return format!("sum({})", self.checksum(text, "DECIMAL(38, 0)"));
        }
        // Spark's decimals are slow. Each half fits a whole number for 8 billion rows.
        let one = self.checksum(text, "BIGINT");
        format!("CAST(sum({one} DIV {HALF}) AS DECIMAL(20, 0)) * {HALF} + sum({one} % {HALF})")
    }

    /// A query for the text `kind`, which holds the names of the fields inside a table's columns.
    pub fn column_types(self, table: &str) -> String {
        match self.0 {
            SqlEngine::Spark => format!("SELECT typeof(struct(*)) AS kind FROM {table} LIMIT 1"),
            SqlEngine::Duckdb => {
                format!("SELECT column_type AS kind FROM (DESCRIBE SELECT * FROM {table})")
            }
        }
    }

    /// The JSON list of a table's column names, and what to select it from.
    pub fn column_names(self, table: &str) -> (String, String) {
        match self.0 {
            SqlEngine::Spark => (
                "to_json(json_object_keys(to_json(struct(sample.*), map('ignoreNullFields', 'false'))))"
                    .to_owned(),
                format!("(SELECT 1) AS one LEFT JOIN (SELECT * FROM {table} LIMIT 1) AS sample ON true"),
            ),
            SqlEngine::Duckdb => (
                "CAST(to_json(list(column_name)) AS STRING)".to_owned(),
                format!("(DESCRIBE SELECT * FROM {table})"),
            ),
        }
    }
}
