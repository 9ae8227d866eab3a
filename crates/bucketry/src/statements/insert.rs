//! `INSERT`: matches a query's columns to a table's by position, and casts them as Spark's ANSI store assignment does.

use arrow::array::StringArray;
use arrow::datatypes::Fields;
use bucketry_layout::{SaveMode, names, partition, refuse, types};
use bucketry_sql::Insert;

use crate::dialect::Assigned;
use crate::write::Extras;
use crate::{Error, Frame, Lake, Result, WriteOptions};

impl Lake {
    /// The folder levels that the constants of a `PARTITION (...)` clause name.
    pub(super) fn partition_levels(
        &self,
        clause: &[(String, Option<Option<String>>)],
        columns: &Fields,
    ) -> Result<Vec<String>> {
        let mut levels = Vec::new();
        for (name, value) in clause {
            let Some(at) = types::position(columns, name) else { refuse!("'{name}' is not a partition column") };
            if let Some(value) = value {
                let values = partition::values(
                    &StringArray::from(vec![value.as_deref()]),
                    columns[at].data_type(),
                    self.time_zone(),
                )?;
                levels.extend(partition::folders(&[columns[at].name().clone()], &[values], self.time_zone())?);
            }
        }
        Ok(levels)
    }

    pub(super) fn insert(&self, insert: Insert) -> Result<()> {
        let target = self.sql_target(&insert.table)?;
        let table = self.version(&target)?.open(self, &target)?;
        let (fields, levels) =
            (&table.definition.fields, self.partition_levels(&insert.partition, &table.dataset.partitions.fields)?);
        let constant = |name: &str| {
            insert.partition.iter().find(|(known, _)| names::same(known, name)).and_then(|(_, value)| value.clone())
        };
        let frame = Frame::plan(self, insert.query)?;
        let listed: Vec<String> = match insert.columns {
            _ if insert.by_name => frame.names().to_vec(),
            columns if columns.is_empty() => {
                fields.iter().map(|field| field.name().clone()).filter(|name| constant(name).is_none()).collect()
            }
            columns => columns,
        };
        if listed.len() != frame.names().len() {
            refuse!(
                "cannot insert into {target}: the query has {} columns, and it needs {}: {}",
                frame.names().len(),
                listed.len(),
                listed.join(", ")
            );
        }
        for (at, name) in listed.iter().enumerate() {
            types::find(fields, name)
                .map_err(|cause| Error::Invalid(format!("cannot insert into {target}: {cause}")))?;
            if constant(name).is_some() || listed[..at].iter().any(|earlier| names::same(earlier, name)) {
                refuse!("cannot insert into {target}: column '{name}' is given twice");
            }
        }
        let assigned =
            fields.iter().map(|field| match listed.iter().position(|name| names::same(name, field.name())) {
                Some(at) => Assigned::Column(at),
                None => Assigned::Constant(constant(field.name()).flatten()),
            });
        let frame = frame.assign(fields, assigned.collect())?;

        let all_named = levels.len() == table.definition.layout.partition_by.len();
        let is_dynamic = self.settings().read().dynamic_overwrite && !all_named;
        let mode = if insert.overwrite { SaveMode::OverwritePartitions } else { SaveMode::Append };
        let extras = Extras { replaces: (!is_dynamic).then_some(levels), ..Extras::default() };
        self.write_to(frame.into(), &target, &WriteOptions { mode, ..WriteOptions::default() }, &extras).map(drop)
    }
}
