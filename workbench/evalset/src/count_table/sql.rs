//! The query that makes a count table.
//!
//! Its text is part of the stored format: a count table carries the query's digest, and is read
//! only if the same request gives the same text again.

use laas_counts::canonical::canonical;
use laas_counts::{Answer, SqlEngine, Truth};
use laas_evidence::Digest;
use serde_json::json;

use super::dialect::Dialect;
use super::lines::{Check, Kind, Version};
use super::request::{CountRequest, LABELS};
use super::sql_values::{SPACES, SqlValues, UNCOMPOSED};
use crate::{ANY_VALUE, ScanError, column};

const SCOPE: &str = "verifier, tier, slice_column, slice_value";

impl CountRequest {
    /// The query, as one statement with no closing semicolon.
    pub fn sql(&self) -> Result<String, ScanError> {
        self.check_covers(&self.columns)?;
        self.sql_of(Version::Canonical)
    }

    pub(super) fn sql_of(&self, version: Version) -> Result<String, ScanError> {
        self.check()?;
        let (dialect, body) = (Dialect(self.engine), self.body(version));
        let header = dialect.text(&json!([version, Digest::of(&body), self]).to_string());
        Ok(format!("{body}\nUNION ALL SELECT '{}', {header}, 0\n", Kind::Request))
    }

    pub(super) fn query_digest(&self, version: Version) -> Digest {
        Digest::of(self.body(version))
    }

    fn body(&self, version: Version) -> String {
        let (dialect, categories) = (Dialect(self.engine), self.categories());
        Writer { request: self, version, dialect, categories }.body()
    }
}

/// Makes a column's expression from its alias and its name.
type Respelling<'a> = &'a dyn Fn(&str, &str) -> String;

struct Writer<'a> {
    request: &'a CountRequest,
    version: Version,
    dialect: Dialect,
    categories: Vec<String>,
}

impl Writer<'_> {
    fn body(&self) -> String {
        let (request, dialect) = (self.request, self.dialect);
        let parts: Vec<_> = request.table.split('.').map(|part| dialect.name(part)).collect();
        let snapshot = request.time_travel.then(|| dialect.at_snapshot(&request.snapshot));
        let table = [Some(parts.join(".")), snapshot].into_iter().flatten().collect::<Vec<_>>();
        let table = table.join(" ");
        let all = self.list(self.categories.iter().map(String::as_str));
        let (names, described) = dialect.column_names(&table);

        let mut steps = vec![match self.version {
            Version::Trimmed => self.trimmed_steps(&table, &all),
            Version::Canonical => self.canonical_steps(&table, &all),
        }];
        let mut lines = vec![
            format!(
                "SELECT '{}' AS laas_line, {names} AS laas_key, CAST(0 AS BIGINT) AS laas_count\n  FROM {described}",
                Kind::Columns
            ),
            self.line(Kind::Rows, "''", "count(*)", &table),
            self.line(
                Kind::RowsWith,
                &format!("{all}, CAST(checksum AS STRING)"),
                "n",
                "laas_counted",
            ),
        ];
        lines.extend(
            Check::all(self.version, request.engine).map(|check| self.check(check, &table)),
        );
        if request.has_clusters() {
            steps.push(self.scoped());
            lines.push(self.profiles(Kind::Clusters, "unit"));
        }
        if request.has(column::EPOCH) {
            lines.push(self.profiles(Kind::Cases, "actor, id"));
        }
        format!("WITH {}\n{}", steps.join(",\n"), lines.join("\nUNION ALL "))
    }

    /// What the query calls a column of categories, or empty text if the table has none.
    fn category(&self, name: &str) -> String {
        let at = self.categories.iter().position(|held| held == name);
        at.map_or("''".to_owned(), |at| format!("c{at}"))
    }

    fn list<'n>(&self, names: impl IntoIterator<Item = &'n str>) -> String {
        let present = names.into_iter().filter(|name| self.request.has(name));
        present.map(|name| self.category(name)).collect::<Vec<_>>().join(", ")
    }

    /// What the query calls each column that it reads, and the column.
    fn aliases(&self) -> impl Iterator<Item = (String, &str)> {
        let unit =
            if self.request.has(column::CLUSTER) { column::CLUSTER } else { column::ACTION_ID };
        let categories = self.categories.iter().map(|name| (self.category(name), name.as_str()));
        [("id".into(), column::ACTION_ID), ("unit".into(), unit)].into_iter().chain(categories)
    }

    fn stored(&self, name: &str) -> String {
        self.dialect.name(self.request.spelling(name).unwrap_or(name))
    }

    /// `laas_rows` and `laas_counted`. Rows are counted by their categories as they are stored, so
    /// that only the few different ones have to be respelled.
    fn canonical_steps(&self, table: &str, all: &str) -> String {
        let categories: Vec<_> = self.aliases().skip(2).collect();
        let stored =
            categories.iter().map(|(alias, name)| (format!("stored_{alias}"), self.stored(name)));
        let stored: Vec<_> = stored.collect();
        let keys = stored.iter().map(|(alias, _)| alias.as_str()).collect::<Vec<_>>().join(", ");
        let uncomposed = match self.request.engine {
            SqlEngine::Spark => {
                let names = if self.request.has(column::CLUSTER) {
                    "concat_ws(' ', id, unit)"
                } else {
                    "id"
                };
                // The pattern is slow, and ASCII text cannot match it.
                let matches = SqlValues(self.dialect).matches(names, UNCOMPOSED);
                format!("octet_length({names}) > length({names}) AND {matches}")
            }
            SqlEngine::Duckdb => "false".to_owned(),
        };
        let unit = if self.request.has(column::CLUSTER) { "unit" } else { "id" };
        let sums = ["n", "checksum", "no_id", "no_cluster", "uncomposed"]
            .map(|sum| (sum.to_owned(), sum.to_owned()));
        let totals = sums.each_ref().map(|(sum, _)| format!("sum({sum})"));
        let named = sums.iter().zip(&totals).map(|((sum, _), total)| format!("{total} AS {sum}"));
        [
            self.respelled("laas_rows", &self.aliases().collect::<Vec<_>>(), |_, name| self.stored(name), &stored, table),
            format!(
                "laas_stored AS (\n  SELECT {keys}, count(*) AS n, {} AS checksum,\n    \
                 count_if(id = '') AS no_id, count_if({unit} = '') AS no_cluster,\n    \
                 count_if({uncomposed}) AS uncomposed\n  FROM laas_rows GROUP BY {keys})",
                self.dialect.sum_of_checksums("id", self.version),
            ),
            self.respelled("laas_kinds", &categories, |alias, _| format!("stored_{alias}"), &sums, "laas_stored"),
            // Spark reads the rows once for all of this step's users only if each needs every sum.
            format!(
                "laas_counted AS (\n  SELECT {all}, {}\n  FROM laas_kinds GROUP BY {all}\n  HAVING coalesce({}, 1) <> 0)",
                named.collect::<Vec<_>>().join(", "),
                totals.join(" + "),
            ),
        ]
        .join(",\n")
    }

    /// Steps that end in `name`, with each of `columns` as text that is equal where the scan's is.
    /// A missing value is empty. The `carried` expressions come through under their aliases.
    fn respelled(
        &self,
        name: &str,
        columns: &[(String, &str)],
        source: impl Fn(&str, &str) -> String,
        carried: &[(String, String)],
        from: &str,
    ) -> String {
        let values = SqlValues(self.dialect);
        let spelled = |alias: &str, name: &str| match alias {
            "id" | "unit" => values.identity(alias),
            _ if LABELS.contains(&name) => format!("lower({alias})"),
            _ => values.spelled(alias),
        };
        let folded = |alias: &str, name: &str| match (alias, name) {
            ("unit", column::CLUSTER) => values.folded(alias),
            _ => alias.to_owned(),
        };
        let stages: [(_, Respelling); 4] = [
            ("_text", &|alias, name| values.text(&source(alias, name))),
            ("_visible", &|alias, _| values.as_it_looks(alias)),
            ("_spelled", &spelled),
            ("", &folded),
        ];
        let (mut steps, mut from) = (Vec::new(), from.to_owned());
        for (suffix, make) in stages {
            let made =
                columns.iter().map(|(alias, name)| format!("{} AS {alias}", make(alias, name)));
            let carry = |(alias, first): &(String, String)| {
                if steps.is_empty() { format!("{first} AS {alias}") } else { alias.clone() }
            };
            let columns = made.chain(carried.iter().map(carry)).collect();
            steps.push(step(&format!("{name}{suffix}"), columns, &from));
            from = format!("{name}{suffix}");
        }
        steps.join(",\n")
    }

    /// The same steps for [`Version::Trimmed`].
    fn trimmed_steps(&self, table: &str, all: &str) -> String {
        format!(
            "{},\nlaas_counted AS (\n  SELECT {all}, count(*) AS n, {} AS checksum,\n    \
             count_if(id = '') AS no_id, count_if(unit = '') AS no_cluster\n  \
             FROM laas_rows GROUP BY {all})",
            step("laas_rows", self.trimmed_columns(), table),
            self.dialect.sum_of_checksums("id", self.version),
        )
    }

    fn trimmed_columns(&self) -> Vec<String> {
        let (spaces, no_break) = (self.dialect.text(SPACES), self.dialect.text("\u{a0}\u{202f}"));
        let column = |(alias, name): (String, &str)| {
            let name_as_stored = self.stored(name);
            let text =
                format!("trim(BOTH {spaces} FROM coalesce(CAST({name_as_stored} AS STRING), ''))");
            match alias.as_str() {
                "id" | "unit" => format!("{text} AS {alias}"),
                _ if LABELS.contains(&name) => format!("lower({text}) AS {alias}"),
                _ => format!("translate({text}, {no_break}, '  ') AS {alias}"),
            }
        };
        self.aliases().map(column).collect()
    }

    fn line(&self, kind: Kind, key: &str, count: &str, from: &str) -> String {
        let key = self.dialect.json_list(key);
        format!("SELECT '{kind}', {key}, CAST({count} AS BIGINT)\n  FROM {from}")
    }

    /// A line that is there even when nothing is wrong: how many faults, and one value at fault.
    fn check(&self, check: Check, table: &str) -> String {
        let by_id = |owners: &[&str], having: &str| {
            let owners = self.list(owners.iter().copied());
            let keys = if owners.is_empty() { "id".to_owned() } else { format!("{owners}, id") };
            let faulty = format!("SELECT id FROM laas_rows GROUP BY {keys} HAVING {having}");
            ("min(id)", "count(*)", format!("({faulty}) AS faulty"))
        };
        let (example, count, from) = match check {
            Check::MissingId => ("''", "sum(no_id)", "laas_counted".to_owned()),
            Check::MissingCluster => ("''", "sum(no_cluster)", "laas_counted".to_owned()),
            Check::UnknownLabel => ("min(label)", "sum(n)", self.unknown_labels()),
            Check::RepeatedId => {
                by_id(&[column::VERIFIER_ID, column::ACTOR_ID, column::EPOCH], "count(*) > 1")
            }
            Check::ClusterField if self.request.has(column::CLUSTER) => {
                ("''", "0", "(SELECT 1) AS one".to_owned())
            }
            Check::ClusterField => {
                let types = self.dialect.column_types(table);
                (
                    "''",
                    "count(*)",
                    format!("({types}) AS described WHERE lower(kind) LIKE '%cluster%'"),
                )
            }
            Check::UncomposedName => ("''", "sum(uncomposed)", "laas_counted".to_owned()),
            Check::SplitCluster => {
                let has = |name| self.request.has(name);
                if has(column::CLUSTER) && (has(column::ACTOR_ID) || has(column::EPOCH)) {
                    by_id(&[column::VERIFIER_ID], "min(unit) <> max(unit)")
                } else {
                    // Each id has one row for each verifier, or is its own cluster.
                    ("''", "0", "(SELECT 1) AS one".to_owned())
                }
            }
        };
        let key = format!("'{check}', coalesce({example}, '')");
        self.line(Kind::Check, &key, &format!("coalesce({count}, 0)"), &from)
    }

    fn unknown_labels(&self) -> String {
        let unknown = LABELS.into_iter().filter(|name| self.request.has(name)).map(|name| {
            let labels: Vec<_> = match name {
                column::VERDICT => Answer::ALL.map(Answer::label).into(),
                _ => Truth::ALL.into_iter().filter_map(Truth::label).collect(),
            };
            let value = self.category(name);
            format!("WHEN {value} NOT IN ('', '{}') THEN {value}", labels.join("', '"))
        });
        let unknown = unknown.collect::<Vec<_>>().join("\n    ");
        format!(
            "(SELECT n, CASE\n    {unknown}\n    END AS label FROM laas_counted) AS labelled \
             WHERE label IS NOT NULL"
        )
    }

    /// The selected rows, once for each sample that they are in: with and without their tier, whole
    /// and in each slice.
    fn scoped(&self) -> String {
        let (request, dialect) = (self.request, self.dialect);
        let sliced = request.sliced();
        let names = std::iter::once("").chain(sliced.iter().map(String::as_str));
        let names: Vec<_> =
            names.map(|name| format!("SELECT {} AS slice_column", dialect.text(name))).collect();
        let values = sliced
            .iter()
            .map(|name| format!(" WHEN {} THEN {}", dialect.text(name), self.category(name)));
        let tiers = if request.has(column::CT) { " UNION ALL SELECT 1" } else { "" };
        let actor = request.actor.iter().filter(|_| request.has(column::ACTOR_ID));
        let filters = request.filters.iter().map(|(name, value)| (name.as_str(), value));
        let conditions = actor.map(|actor| (column::ACTOR_ID, actor)).chain(filters);
        let conditions = conditions.map(|(name, value)| self.condition(name, value));
        // However a tier is spelt, it ends in its digit.
        format!(
            "laas_scoped AS (\n  SELECT id, unit, {} AS actor, {} AS verifier, \
             right({}, tier_digits) AS tier, slice_column,\n    \
             CASE slice_column WHEN '' THEN ''{} END AS slice_value,\n    \
             concat_ws('/', {}) AS labels\n  \
             FROM laas_rows\n  CROSS JOIN (SELECT 0 AS tier_digits{tiers}) AS tiers\n  \
             CROSS JOIN ({}) AS slices\n  WHERE true{})",
            self.category(column::ACTOR_ID),
            self.category(column::VERIFIER_ID),
            self.category(column::CT),
            values.collect::<String>(),
            LABELS.map(|name| self.category(name)).join(", "),
            names.join(" UNION ALL "),
            conditions.collect::<String>(),
        )
    }

    fn condition(&self, name: &str, value: &str) -> String {
        let (held, values) = (self.category(name), SqlValues(self.dialect));
        match self.version {
            Version::Trimmed => format!(" AND {held} = {}", self.dialect.text(value)),
            Version::Canonical if value == ANY_VALUE => format!(" AND {held} <> ''"),
            Version::Canonical => {
                let wanted = self.dialect.text(&canonical(value));
                format!(" AND {} = {}", values.identity(&held), values.identity(&wanted))
            }
        }
    }

    /// For each sample, how many of its clusters or cases have each mix of labels.
    fn profiles(&self, kind: Kind, unit: &str) -> String {
        let profile = self.dialect.sorted_words("labels || '=' || CAST(n AS STRING)");
        let from = format!(
            "(\n    SELECT {SCOPE}, {profile} AS profile FROM (\n      \
             SELECT {SCOPE}, {unit}, labels, count(*) AS n\n      \
             FROM laas_scoped GROUP BY {SCOPE}, {unit}, labels) AS alike\n    \
             GROUP BY {SCOPE}, {unit}) AS profiled\n  GROUP BY {SCOPE}, profile"
        );
        self.line(kind, &format!("{SCOPE}, profile"), "count(*)", &from)
    }
}

fn step(name: &str, columns: Vec<String>, from: &str) -> String {
    format!("{name} AS (\n  SELECT\n    {}\n  FROM {from})", columns.join(",\n    "))
}
