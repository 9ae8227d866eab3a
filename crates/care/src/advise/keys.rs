//! Chooses bucket keys, and gives tables that join one count and one key type.

use std::collections::{BTreeMap, BTreeSet};

use bucketry_layout::size::{self, count, counted, format};

use super::{Adviser, Choice, Column, Reference, SHUFFLE_RATE, TINY, Usage, queries};
use crate::percent;

/// A key needs this many values for each bucket to fill them evenly, and this many in all.
const VALUES_A_BUCKET: u64 = 16;
const LEAST_VALUES: u64 = 256;
/// One value may fill this many buckets' share of the rows, and never more than a fifth of them.
const HOT: f64 = 4.0;

impl Adviser<'_> {
    fn column(&self, (table, column): Reference) -> &Column {
        &self.subjects[table].columns[column]
    }

    fn partition_bytes(&self, table: usize, choice: &Choice) -> u64 {
        self.subjects[table].bytes / choice.partition.map_or(1, |at| self.column((table, at)).distinct)
    }

    /// The seconds that bucketing by a column saves, given the keys that other tables already have.
    fn gain(&self, own: Reference, choices: &[Choice]) -> f64 {
        let shuffle = self.subjects[own.0].bytes as f64 / SHUFFLE_RATE;
        let mut by_query = BTreeMap::<usize, f64>::new();
        for (usage, query) in self.workload.of(own) {
            let gain = match usage {
                Usage::Equals => self.skipping(own.0, 1),
                Usage::Range => 0.0,
                Usage::Grouped => shuffle,
                // A small table is broadcast, and then nothing is shuffled anyway.
                Usage::Joined(other) if self.is_tiny(other.0) => 0.0,
                Usage::Joined(other) if choices[other.0].key.is_some_and(|key| key != other.1) => shuffle / 2.0,
                Usage::Joined(other) => shuffle + self.subjects[other.0].bytes as f64 / SHUFFLE_RATE,
            };
            let best = by_query.entry(query).or_default();
            *best = best.max(gain);
        }
        by_query.values().sum()
    }

    /// Why a column would fill its buckets unevenly.
    fn objection(&self, column: &Column, buckets: u32) -> Option<String> {
        let Column { name, distinct, commonest: (value, share), .. } = column;
        if *distinct < LEAST_VALUES.max(VALUES_A_BUCKET * u64::from(buckets)) {
            return Some(format!(
                "Not bucketed by {name}: its {} values are too few to fill buckets evenly.",
                count(*distinct)
            ));
        }
        (*share > (HOT / f64::from(buckets)).min(0.2)).then(|| {
            format!(
                "Not bucketed by {name}: it is skewed, with the hot key {value} in {} of the rows.",
                percent(*share)
            )
        })
    }

    /// The largest table chooses first, since it has the most to lose.
    pub(super) fn choose_keys(&self, choices: &mut [Choice]) {
        let mut tables: Vec<_> = (0..self.subjects.len()).filter(|&table| !self.is_tiny(table)).collect();
        tables.sort_by_key(|&table| std::cmp::Reverse(self.subjects[table].bytes));
        for &table in &tables {
            let buckets = size::auto_buckets(self.partition_bytes(table, &choices[table]), self.target);
            let columns = self.subjects[table].columns.iter().enumerate();
            let keys = columns.filter(|(at, column)| column.hash.is_some() && choices[table].partition != Some(*at));
            let mut gains: Vec<_> =
                keys.map(|(at, _)| (at, self.gain((table, at), choices))).filter(|key| key.1 > 0.0).collect();
            gains.sort_by(|a, b| b.1.total_cmp(&a.1));
            let choice = &mut choices[table];
            for (rank, (at, gain)) in gains.into_iter().enumerate() {
                let Some(objection) = self.objection(self.column((table, at)), buckets) else {
                    (choice.key, choice.saved_seconds) = (Some(at), choice.saved_seconds + gain);
                    choice.reasons.push(self.why_key((table, at)));
                    break;
                };
                choice.reasons.extend((rank == 0).then_some(objection));
            }
        }
        for &table in &tables {
            if choices[table].key.is_some() && choices[table].buckets == 0 {
                self.size_family(&self.family(table, choices), choices);
            }
        }
    }

    fn why_key(&self, key: Reference) -> String {
        let joins: BTreeSet<_> =
            self.workload.of(key).filter(|used| matches!(used.0, Usage::Joined(_))).map(|used| used.1).collect();
        let uses = [
            ("joined", joins.len() as u64),
            ("grouped", self.workload.count(key, &[Usage::Grouped])),
            ("looked up", self.workload.count(key, &[Usage::Equals])),
        ];
        let uses: Vec<_> = uses
            .iter()
            .filter(|used| used.1 > 0)
            .map(|(how, number)| format!("{how} in {}", queries(*number)))
            .collect();
        let column = self.column(key);
        format!(
            "Bucket by {}: it is {}, and its {} or so values spread evenly.",
            column.name,
            uses.join(", "),
            count(column.distinct)
        )
    }

    /// The keys that joins connect to a table's key, its own first.
    fn family(&self, table: usize, choices: &[Choice]) -> Vec<Reference> {
        let (mut family, mut next): (Vec<_>, _) = (choices[table].key.map(|key| (table, key)).into_iter().collect(), 0);
        while let Some(&member) = family.get(next) {
            for (usage, _) in self.workload.of(member) {
                if let Usage::Joined(other) = usage
                    && choices[other.0].key == Some(other.1)
                    && !family.contains(&other)
                {
                    family.push(other);
                }
            }
            next += 1;
        }
        family
    }

    fn size_family(&self, family: &[Reference], choices: &mut [Choice]) {
        let leader = family[0].0;
        let (bytes, target) = (self.partition_bytes(leader, &choices[leader]), self.target);
        let by_size = size::auto_buckets(bytes, target);
        // A join runs a bucket on a core, as long as that makes no tiny files.
        let by_cores = (2 * self.circumstances.threads as u64)
            .next_power_of_two()
            .min(1 << (bytes / (target / TINY).max(1)).max(1).ilog2());
        let had = self.subjects[leader]
            .layout
            .buckets
            .as_ref()
            .filter(|had| had.columns() == [self.column(family[0]).name.clone()]);
        let suits = |count: &u32| *count >= by_size / 2 && u64::from(*count) <= bytes / (target / TINY).max(1);
        let wanted = by_size.max(by_cores as u32);
        let buckets = had.map(|had| had.count()).filter(suits).unwrap_or(wanted);
        let quotient = bytes as f64 / target as f64;
        let quotient = if quotient < 10.0 { format!("{quotient:.1}") } else { count(quotient.round() as u64) };
        let scope = if choices[leader].partition.is_some() { " a partition" } else { "" };
        let mut arithmetic = format!(
            "{}{scope} / {} = {quotient} files, and the nearest power of two is {}.",
            format(bytes),
            format(target),
            count(by_size.into())
        );
        if buckets != wanted {
            arithmetic += &format!(" The {buckets} that it has are near enough.");
        } else if wanted > by_size {
            arithmetic +=
                &format!(" {wanted} keep {} busy in a join.", counted(self.circumstances.threads as u64, "core"));
        }

        let widest = family.iter().map(|&key| self.column(key)).max_by_key(|column| column.type_name == "bigint");
        for &(table, key) in family {
            let (choice, own) = (&mut choices[table], self.column((table, key)));
            choice.buckets = buckets;
            choice.reasons.push(match table == leader {
                true => format!("{}: {arithmetic}", counted(buckets.into(), "bucket")),
                false => format!(
                    "{}, as {} has: Spark shuffles a join of unequal counts.",
                    counted(buckets.into(), "bucket"),
                    self.subjects[leader].name
                ),
            });
            let Some(other) = widest.filter(|other| other.hash != own.hash) else { continue };
            let widens = other.type_name == "bigint" && own.type_name.ends_with("int");
            choice.cast = widens.then(|| other.type_name.clone());
            choice.reasons.push(format!(
                "{} is {} here and {} in a table that it joins, and the two hash differently. {}",
                own.name,
                own.type_name,
                other.type_name,
                if widens { "The command widens it." } else { "Cast one of them first, or the join will shuffle." }
            ));
        }
    }
}
