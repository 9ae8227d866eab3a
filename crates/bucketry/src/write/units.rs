//! Finds when a table's files can go to a new layout without a shuffle.

use std::collections::BTreeMap;

use bucketry_storage::compact::Group;
use bucketry_storage::dataset::{Member, Members};
use bucketry_storage::write::{Place, Plan};

use crate::table::Table;
use crate::{Lake, Result};

/// The table's files in groups, each of which holds all the rows of its new files. Bucket `b` of `N` feeds only the
/// buckets of `M` that equal it modulo `gcd(N, M)`.
pub fn without_shuffle(lake: &Lake, table: &Table, plan: &Plan) -> Result<Option<Vec<Group>>> {
    let (old, new) = (&table.definition.layout, &plan.layout);
    let units = num_integer::gcd(old.bucket_count(), new.bucket_count());
    let keeps_key = old.bucket_columns() == new.bucket_columns() && (units > 1 || old.buckets == new.buckets);
    let has_parts = old.buckets.is_some() || !old.partition_by.is_empty();
    if !has_parts || !keeps_key || old.partition_by != new.partition_by || table.definition.fields != plan.fields {
        return Ok(None);
    }
    let mut table = table.clone();
    if old.buckets.is_some() {
        table.check_unknown(lake, |_| true)?;
    }
    let folders = table.dataset.partitions.canonical_folders(lake.time_zone())?;
    let mut groups = BTreeMap::<_, Vec<Member>>::new();
    for (verdict, member) in table.verdicts()?.into_iter().zip(table.dataset.members) {
        let unit = match verdict.bucket {
            _ if member.facts.rows == 0 => continue,
            _ if old.buckets.is_none() => None,
            Some(bucket) if verdict.misplaced == 0 => Some(bucket % units),
            _ => return Ok(None),
        };
        groups.entry((&folders[member.partition], unit)).or_default().push(member);
    }
    let group = |((folder, unit), members): ((&String, Option<u32>), _)| {
        let place = Place { folder: folder.clone(), bucket: unit.filter(|_| units == new.bucket_count()) };
        Group { place, unit, members: Members(members) }
    };
    Ok(Some(groups.into_iter().map(group).collect()))
}
