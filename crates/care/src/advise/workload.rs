//! How queries use the columns of the tables under advice.

use std::collections::BTreeSet;

use super::Subject;

/// A table's position among the subjects, and a column's among its columns.
pub type Reference = (usize, usize);

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Usage {
    /// With `=` or `IN` and constants.
    Equals,
    Range,
    /// Among the keys of a grouping or a window.
    Grouped,
    Joined(Reference),
}

/// Each query's number, with a column that it uses and how. A join stands once for each of its sides.
#[derive(Debug, Clone, Default)]
pub struct Workload(BTreeSet<(Reference, Usage, usize)>);

impl Workload {
    pub fn add(&mut self, query: usize, column: Reference, usage: Usage) {
        self.0.insert((column, usage, query));
        if let Usage::Joined(other) = usage {
            self.0.insert((other, Usage::Joined(column), query));
        }
    }

    /// Each use of a column, with its query.
    pub(super) fn of(&self, column: Reference) -> impl Iterator<Item = (Usage, usize)> {
        let from = self.0.range((column, Usage::Equals, 0)..);
        from.take_while(move |entry| entry.0 == column).map(|entry| (entry.1, entry.2))
    }

    /// The queries that use a column in any of some ways.
    pub(super) fn count(&self, column: Reference, usages: &[Usage]) -> u64 {
        self.of(column).filter(|(usage, _)| usages.contains(usage)).map(|used| used.1).collect::<BTreeSet<_>>().len()
            as u64
    }

    /// Ids are joined to ids of the same name, and looked up where they repeat. Dates are filtered by range.
    pub(super) fn guess(subjects: &[Subject]) -> Self {
        let columns = || {
            subjects.iter().enumerate().flat_map(|(table, subject)| {
                subject.columns.iter().enumerate().map(move |(at, column)| ((table, at), column))
            })
        };
        // Without the prefix that names its table, as in l_orderkey.
        let id = |name: &str| {
            let name = name.to_lowercase();
            let stem = name
                .split_once('_')
                .filter(|(prefix, rest)| prefix.len() <= 2 && rest.len() > 3)
                .map_or(&*name, |split| split.1);
            (stem.ends_with("id") || stem.ends_with("key")).then(|| stem.to_owned())
        };
        let mut guessed = Self::default();
        for (own, column) in columns() {
            if column.is_time {
                guessed.add(0, own, Usage::Range);
            }
            let Some(stem) = id(&column.name) else { continue };
            guessed.add(0, own, Usage::Equals);
            if columns().any(|(other, wider)| other.0 == own.0 && wider.distinct > 2 * column.distinct) {
                guessed.add(0, own, Usage::Grouped);
            }
            let same = columns()
                .filter(|(other, theirs)| other.0 != own.0 && stem != "id" && id(&theirs.name).as_ref() == Some(&stem));
            same.for_each(|(other, _)| guessed.add(0, own, Usage::Joined(other)));
        }
        guessed
    }
}
