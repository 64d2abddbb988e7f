//! From a count table's lines to the counts that a scan of its rows would give.

use std::collections::BTreeMap;

use laas_counts::canonical::canonical;
use laas_counts::{Answer, CaseCounts, Cell, Counts, Origin, Sample, Tally, Truth};
use laas_evidence::Digest;

use super::lines::{Kind, Line, Version};
use super::{CountTable, unsound};
use crate::cases::{check_epochs_share_ids, one_case};
use crate::clusters::settle_clusters;
use crate::groups::Scopes;
use crate::lookalikes::{may_hold_inputs, may_name_cases};
use crate::scan::{Catalog, Layout, Role, left_out};
use crate::{
    ContentDigests, Dataset, FailureMark, Query, ScanError, Table, column, normalize_name,
};

impl CountTable<'_> {
    /// The counts, and digests of what the rows say. Those are not comparable with a scan's.
    pub fn count(&self, query: &Query) -> Result<(Counts, ContentDigests), ScanError> {
        let (layout, categories) = (self.layout(query)?, self.request.categories());
        let position = |(name, _): &(String, Role)| {
            categories.iter().position(|held| held == name).ok_or_else(|| self.not_counted(name))
        };
        let positions = layout.categories.iter().map(position).collect::<Result<Vec<_>, _>>()?;
        if layout.demands.todays_rules {
            self.request.check_covers(&self.columns)?;
        }
        let sliced: Vec<_> = query.slice_by.iter().map(|name| normalize_name(name)).collect();
        self.check_selection(query, &sliced)?;

        let spellings = self.spellings(&categories)?;
        let as_counted = |column: &str, value: Option<&str>| {
            let key = (column.to_owned(), value.unwrap_or_default().to_owned());
            spellings.get(&key).copied().unwrap_or_default()
        };

        let (catalog, mut tallies) = (Catalog::new(&layout, query), Vec::new());
        let mut filtered = Vec::new();
        let mut checksums: [BTreeMap<(u8, u8), u128>; 2] = Default::default();
        for line in self.lines(Kind::RowsWith) {
            let (checksum, values) = (line.key.split_last())
                .filter(|(_, values)| values.len() == categories.len())
                .and_then(|(checksum, values)| Some((checksum.parse::<u128>().ok()?, values)))
                .filter(|_| line.count > 0)
                .ok_or_else(|| self.unreadable(line))?;
            let values = positions.iter().filter_map(|&at| values.get(at));
            let values: Vec<_> = values.map(String::as_bytes).collect();
            let meaning = catalog.interpret(&values, || self.dataset.place(line.row))?;
            filtered.extend(meaning.filtered.map(|rows| (rows, line.count)));
            if let Some(tag) = meaning.tag {
                let Cell { truth, answer, own_truth } = tag.cell();
                for (sums, said) in checksums.iter_mut().zip([answer as u8, own_truth as u8]) {
                    let sum = sums.entry((truth as u8, said)).or_default();
                    *sum = sum.wrapping_add(checksum);
                }
                tallies.push((tag, line.count));
            }
        }
        let found = catalog.finish()?;
        left_out::check(filtered.iter().map(|(rows, count)| (rows.as_ref(), *count)), &layout)?;
        let scopes = Scopes::new(&found.groups, sliced.len());
        let mut groups = scopes.arrange(scopes.samples(tallies.into_iter()), &sliced);
        for group in &mut groups {
            let verifier = group.verifier.as_deref().filter(|_| layout.has(&Role::Verifier));
            let verifier = as_counted(column::VERIFIER_ID, verifier);
            let tier = group.tier.map(|tier| tier.number().to_string()).unwrap_or_default();
            let scope = |column, value| [verifier, &tier, column, value];
            self.complete(&mut group.sample, scope("", ""), &layout)?;
            for slice in &mut group.slices {
                let scope = scope(&slice.column, as_counted(&slice.column, slice.value.as_deref()));
                self.complete(&mut slice.sample, scope, &layout)?;
            }
        }

        let origin = Origin {
            dataset_sha256: self.digest(),
            selection: query.selection.clone(),
            mapping: None,
            counted_by: Some(Box::new(self.counted_by()?)),
        };
        let [verdicts, attempts] = checksums.map(|sums| Digest::of(format!("{sums:?}")));
        let counts = Counts { groups, ..found.outline(&layout, origin) };
        if !layout.has_cluster && layout.demands.todays_rules {
            check_epochs_share_ids(&found.groups, &counts)?;
        }
        Ok((counts, ContentDigests { verdicts, attempts }))
    }

    /// How the engine spelled each column's canonical values. Had it two spellings of one, it could
    /// have missed a repeated id or split a cluster.
    fn spellings(
        &self,
        categories: &[String],
    ) -> Result<BTreeMap<(String, String), &str>, ScanError> {
        let mut spellings = BTreeMap::new();
        for (column, value) in
            self.lines(Kind::RowsWith).iter().flat_map(|l| categories.iter().zip(&l.key))
        {
            let key = (column.clone(), canonical(value).into_owned());
            if let Some(other) =
                spellings.insert(key, value.as_str()).filter(|other| other != value)
            {
                return Err(ScanError::CheckFailed {
                    table: self.request.table.clone(),
                    fault: "spellings of one value",
                    count: 2,
                    example: Some(format!("{other:?} and {value:?}")),
                });
            }
        }
        Ok(spellings)
    }

    /// What a scan of the table itself would read, so that no column that matters is left out.
    fn layout(&self, query: &Query) -> Result<Layout, ScanError> {
        if !query.selection.all_of.is_empty() {
            return Err(ScanError::NeedsRows { job: "a stack" });
        }
        let unignored = self.columns.iter().filter(|name| !self.request.ignores(name));
        let categories = self.request.categories();
        let is_kept = |name: &&String| {
            !self.request.ignores(name) || categories.contains(&normalize_name(name))
        };
        let kept = self.columns.iter().filter(is_kept).cloned().collect();
        let table = Table::new(self.request.table.clone(), Digest::of(""), kept, Vec::new());
        // Tables of the first version were accepted with such columns, and must still open.
        let mut rows = Dataset::new(vec![Box::new(table)], None)?
            .ruling_out(|_| self.version == Version::Trimmed);
        rows.demands = self.dataset.demands;
        let todays_rules = rows.demands.todays_rules;
        let may_repeat = |name: &str| !self.request.has(column::CLUSTER) && may_name_cases(name);
        let needs_rows = |name: &&String| {
            FailureMark::of(name).is_some()
                || may_hold_inputs(name)
                || todays_rules && (may_repeat(name) || normalize_name(name) == column::SCORE)
        };
        if let Some(column) =
            unignored.filter(|_| self.version != Version::Trimmed).find(needs_rows)
        {
            let (file, column) = (self.request.table.clone(), column.clone());
            let cause = "it may show failed calls or copies, which only a scan can find".to_owned();
            let fix = "leave it out in a view, where a failed call has the verdict `error` and copies share a `cluster`; if it shows neither, add it to `--ignore` of `laas sql`";
            return Err(ScanError::UnusableColumn { file, column, cause, fix });
        }
        let layout = Layout::new(&rows, query)?;
        if layout.has_cluster && !self.request.has(column::CLUSTER) {
            return Err(self.not_counted(column::CLUSTER));
        }
        Ok(layout)
    }

    /// Clusters cannot be cut up afterwards, so they must have been counted for these very rows.
    fn check_selection(&self, query: &Query, sliced: &[String]) -> Result<(), ScanError> {
        let (request, wanted) = (&self.request, &query.selection);
        if !request.has_clusters() {
            return Ok(());
        }
        if let Some(name) = sliced.iter().find(|name| !request.sliced().contains(name)) {
            return Err(self.not_counted(name));
        }
        let same_actor = request.actor.as_deref().map(canonical)
            == wanted.actor.as_deref().map(canonical)
            || !request.has(column::ACTOR_ID);
        let comparable = |filters: &BTreeMap<String, String>| -> BTreeMap<_, _> {
            filters
                .iter()
                .map(|(name, value)| (normalize_name(name), canonical(value).into_owned()))
                .collect()
        };
        if same_actor && comparable(&wanted.filters) == comparable(&request.filters) {
            return Ok(());
        }
        let actor = request.actor.iter().map(|actor| format!("--actor {actor}"));
        let filters = request.filters.iter().map(|(name, value)| format!("--where {name}={value}"));
        Err(ScanError::OtherSelection { made_with: actor.chain(filters).collect() })
    }

    /// Adds the clusters and repeats of a sample whose rows have been counted.
    fn complete(
        &self,
        sample: &mut Sample,
        scope: [&str; 4],
        layout: &Layout,
    ) -> Result<(), ScanError> {
        if self.request.has_clusters() {
            sample.clusters = self.profiles(Kind::Clusters, scope, &sample.tally, layout)?;
            settle_clusters(sample);
        }
        if self.request.has(column::EPOCH) {
            sample.cases = CaseCounts::default();
            for (epochs, copies) in self.profiles(Kind::Cases, scope, &sample.tally, layout)? {
                // Two epochs of each kind show all that more could.
                let cells = epochs
                    .iter()
                    .flat_map(|(cell, n)| std::iter::repeat_n(cell, n.min(2) as usize));
                sample.cases += one_case(cells) * copies;
            }
        }
        Ok(())
    }

    /// Each kind of cluster or case in a scope, with its copies. They must add up to `tally`.
    fn profiles(
        &self,
        kind: Kind,
        scope: [&str; 4],
        tally: &Tally,
        layout: &Layout,
    ) -> Result<Vec<(Tally, u64)>, ScanError> {
        let order = |line: &Line| line.key.iter().map(String::as_str).take(scope.len()).cmp(scope);
        let lines = self.lines(kind);
        let within = lines.partition_point(|l| order(l).is_lt())
            ..lines.partition_point(|l| order(l).is_le());
        let (mut profiles, mut total) = (BTreeMap::<Tally, u64>::new(), Tally::default());
        let differs =
            || unsound(self.dataset, format!("its `{kind}` lines do not add up to its rows"));
        for line in lines.get(within).unwrap_or_default() {
            let words =
                line.key.last().filter(|_| line.key.len() == scope.len() + 1 && line.count > 0);
            let cells = words
                .and_then(|words| words.split(' ').map(|word| cell_rows(word, layout)).collect());
            let cells: Vec<_> = cells.ok_or_else(|| self.unreadable(line))?;
            for &(cell, rows) in &cells {
                let room = tally.rows() - total.rows();
                total.add(
                    cell,
                    line.count.checked_mul(rows).filter(|n| *n <= room).ok_or_else(differs)?,
                );
            }
            *profiles.entry(cells.into_iter().collect()).or_default() += line.count;
        }
        if total == *tally { Ok(profiles.into_iter().collect()) } else { Err(differs()) }
    }

    fn not_counted(&self, column: &str) -> ScanError {
        ScanError::NotCounted { table: self.request.table.clone(), column: column.to_owned() }
    }

    fn unreadable(&self, line: &Line) -> ScanError {
        unsound(self.dataset, format!("{} cannot be read", self.dataset.place(line.row)))
    }
}

/// Reads `wrong/pass/=3`. A label that the job does not read is left unknown, as the scan leaves it.
fn cell_rows(word: &str, layout: &Layout) -> Option<(Cell, u64)> {
    let (labels, rows) = word.split_once('=')?;
    let [truth, answer, own] = labels.split('/').collect::<Vec<_>>().try_into().ok()?;
    let read = |label: &str, role| !label.is_empty() && layout.has(&role);
    let truth_of = |label, role| {
        if read(label, role) { Truth::from_label(label) } else { Some(Truth::Unknown) }
    };
    let cell = Cell {
        truth: truth_of(truth, Role::Truth)?,
        answer: if read(answer, Role::Verdict) {
            Answer::from_label(answer)?
        } else {
            Answer::Missing
        },
        own_truth: truth_of(own, Role::OwnTruth)?,
    };
    Some((cell, rows.parse().ok().filter(|rows| *rows > 0)?))
}
