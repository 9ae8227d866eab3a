//! What a table is, for people and as DDL for other engines.

use std::path::PathBuf;

use arrow::datatypes::{DataType, Fields};
use bucketry_catalog::{Name, TableName};
use bucketry_layout::names::{literal, quoted};
use bucketry_layout::{Compression, Layout, refuse, size, types};
use bucketry_store::location;

use crate::table::Table;
use crate::target::Target;
use crate::{Lake, Result, Rows};

#[derive(Debug, Clone)]
pub struct Description {
    /// `None` for a bare path.
    name: Option<TableName>,
    pub location: PathBuf,
    pub is_managed: bool,
    /// Partition columns come last.
    pub fields: Fields,
    pub layout: Layout,
    pub partitions: usize,
    pub files: usize,
    pub rows: u64,
    pub bytes: u64,
}

impl Lake {
    pub fn describe(&self, target: &str) -> Result<Description> {
        Ok(Description::of(&self.table(&self.target(target)?)?))
    }
}

/// A table's name for a file or a folder.
pub(crate) fn name_of(path: &std::path::Path) -> Name {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let stem = name.split('.').find(|part| !part.is_empty()).unwrap_or_default();
    let plain: String = stem.chars().take(100).map(|c| if c.is_ascii_alphanumeric() { c } else { '_' }).collect();
    Name::new(&plain).or_else(|_| Name::new(&format!("t{plain}"))).unwrap_or_default()
}

fn list(columns: &[String]) -> String {
    columns.iter().map(|column| quoted(column)).collect::<Vec<_>>().join(", ")
}

fn columns(fields: &[arrow::datatypes::FieldRef], type_name: impl Fn(&DataType) -> String) -> String {
    fields
        .iter()
        .map(|field| format!("  {} {}", quoted(field.name()), type_name(field.data_type())))
        .collect::<Vec<_>>()
        .join(",\n")
}

impl Description {
    pub(crate) fn of(table: &Table) -> Self {
        let dataset = &table.dataset;
        Self {
            name: if let Target::Table(name) = &table.target { Some(name.clone()) } else { None },
            location: table.folder.root().to_owned(),
            is_managed: table.definition.location.is_none(),
            fields: table.definition.fields.clone(),
            layout: table.definition.layout.clone(),
            partitions: if dataset.partitions.fields.is_empty() { 0 } else { dataset.partitions.folders.len() },
            files: dataset.members.len(),
            rows: dataset.rows(),
            bytes: dataset.bytes(),
        }
    }

    /// The table's name, or for a bare path its folder's.
    pub fn name(&self) -> String {
        self.name.as_ref().map_or_else(|| name_of(&self.location).to_string(), TableName::to_string)
    }

    fn for_spark(&self) -> String {
        location::for_hadoop(&self.location)
    }

    fn quoted_name(&self) -> String {
        self.name.as_ref().map_or_else(|| quoted(name_of(&self.location).as_str()), TableName::quoted)
    }

    /// One statement. Spark's `SORTED BY` needs buckets, so an order without them stands only in our own.
    pub(crate) fn create_table(&self, for_spark: bool) -> String {
        let layout = &self.layout;
        let spark_type = |data_type: &DataType| {
            let name = types::sql_name(data_type);
            if data_type.is_nested() { name } else { name.to_uppercase() }
        };
        let mut lines = vec![
            format!("CREATE TABLE {} (\n{})", self.quoted_name(), columns(&self.fields, spark_type)),
            "USING parquet".to_owned(),
        ];
        let mut options = Vec::new();
        options.extend(
            (layout.compression != Compression::Snappy).then(|| format!("compression '{}'", layout.compression)),
        );
        options.extend(layout.max_records_per_file.map(|count| format!("maxRecordsPerFile '{count}'")));
        options.extend(layout.target_size.filter(|_| !for_spark).map(|bytes| format!("targetSize '{bytes}'")));
        let curve = bucketry_layout::names::comma_list(&layout.cluster_by);
        options.extend((!for_spark && !curve.is_empty()).then(|| format!("clusterBy {}", literal(&curve))));
        lines.extend((!options.is_empty()).then(|| format!("OPTIONS ({})", options.join(", "))));
        lines.extend(
            (!layout.partition_by.is_empty()).then(|| format!("PARTITIONED BY ({})", list(&layout.partition_by))),
        );
        lines.extend(layout.buckets.iter().map(|buckets| format!("CLUSTERED BY ({})", list(buckets.columns()))));
        let shows_order = !layout.sort_by.is_empty() && (layout.buckets.is_some() || !for_spark);
        lines.extend(shows_order.then(|| format!("SORTED BY ({})", list(&layout.sort_by))));
        lines.extend(layout.buckets.iter().map(|buckets| format!("INTO {} BUCKETS", buckets.count())));
        lines.extend(
            (for_spark || !self.is_managed)
                .then(|| format!("LOCATION {}", literal(self.for_spark().trim_start_matches("file:")))),
        );
        lines.join("\n")
    }

    fn script(&self, create: String) -> String {
        let database = self.name.iter().map(|name| &name.database).filter(|database| **database != Name::default());
        let database = database.map(|database| format!("CREATE DATABASE IF NOT EXISTS {}", quoted(database.as_str())));
        let repair =
            (!self.layout.partition_by.is_empty()).then(|| format!("MSCK REPAIR TABLE {}", self.quoted_name()));
        database.chain([create]).chain(repair).map(|statement| statement + ";\n").collect()
    }

    /// The statements that register the table in Spark, buckets included.
    pub fn spark_ddl(&self) -> String {
        self.script(self.create_table(true))
    }

    /// The statements that register the table in Athena, once `LOCATION` is where the folder lies in S3.
    pub fn athena_ddl(&self) -> Result<String> {
        let layout = &self.layout;
        if let Some(field) = self.fields.iter().find(|field| {
            types::has_leaf(field.data_type(), |leaf| matches!(leaf, DataType::Interval(_) | DataType::Duration(_)))
        }) {
            refuse!("Athena's tables have no interval type, which column '{}' needs", field.name());
        }
        let athena_type = |data_type: &DataType| {
            types::sql_name(&types::map_leaves(data_type, &mut |leaf| {
                if *leaf == types::TIMESTAMP_NTZ { types::timestamp() } else { leaf.clone() }
            }))
        };
        let (stored, partitions) = self.fields.split_at(self.fields.len() - layout.partition_by.len());
        let mut lines =
            vec![format!("CREATE EXTERNAL TABLE {} (\n{})", self.quoted_name(), columns(stored, athena_type))];
        lines.extend(
            (!partitions.is_empty()).then(|| format!("PARTITIONED BY (\n{})", columns(partitions, athena_type))),
        );
        lines.extend(
            layout
                .buckets
                .iter()
                .map(|buckets| format!("CLUSTERED BY ({}) INTO {} BUCKETS", list(buckets.columns()), buckets.count())),
        );
        lines.push(format!("STORED AS PARQUET\nLOCATION {}", literal(&format!("{}/", self.location.display()))));
        lines.extend(layout.buckets.iter().map(|_| "TBLPROPERTIES ('bucketing_format' = 'spark')".to_owned()));
        Ok(self.script(lines.join("\n")))
    }

    /// The rows of Spark's `DESCRIBE`, or with `extended` of `DESCRIBE EXTENDED`.
    pub fn to_rows(&self, extended: bool) -> Rows {
        let pair = |left: &str, right: String| [Some(left.to_owned()), Some(right), Some(String::new())];
        let column = |field: &arrow::datatypes::FieldRef| {
            [Some(field.name().clone()), Some(types::sql_name(field.data_type())), None]
        };
        let (layout, mut rows): (_, Vec<_>) = (&self.layout, self.fields.iter().map(column).collect());
        if !layout.partition_by.is_empty() {
            rows.push(pair("# Partition Information", String::new()));
            rows.push(["# col_name", "data_type", "comment"].map(|word| Some(word.to_owned())));
            rows.extend(self.fields[self.fields.len() - layout.partition_by.len()..].iter().map(column));
        }
        if extended {
            rows.extend([pair("", String::new()), pair("# Detailed Table Information", String::new())]);
            if let Some(name) = &self.name {
                rows.extend([
                    pair("Catalog", "spark_catalog".into()),
                    pair("Database", name.database.to_string()),
                    pair("Table", name.table.to_string()),
                ]);
            }
            rows.extend([
                pair("Type", if self.is_managed { "MANAGED" } else { "EXTERNAL" }.into()),
                pair("Provider", "parquet".into()),
            ]);
            if let Some(buckets) = &layout.buckets {
                rows.extend([
                    pair("Num Buckets", buckets.count().to_string()),
                    pair("Bucket Columns", format!("[{}]", list(buckets.columns()))),
                ]);
            }
            rows.extend(
                (layout.buckets.is_some() || !layout.sort_by.is_empty())
                    .then(|| pair("Sort Columns", format!("[{}]", list(&layout.sort_by)))),
            );
            rows.extend(
                (!layout.cluster_by.is_empty())
                    .then(|| pair("Clustering Columns", format!("[{}]", list(&layout.cluster_by)))),
            );
            rows.push(pair("Statistics", format!("{} bytes, {} rows", self.bytes, self.rows)));
            rows.push(pair("Location", self.for_spark()));
            if !layout.partition_by.is_empty() {
                rows.extend([
                    pair("Partition Provider", "Catalog".into()),
                    pair("Partitions", self.partitions.to_string()),
                ]);
            }
            rows.extend([pair("Files", self.files.to_string()), pair("Compression", layout.compression.to_string())]);
            rows.extend(layout.target_size.map(|bytes| pair("Target Size", size::format(bytes))));
        }
        Rows::of_text(["col_name", "data_type", "comment"], rows)
    }
}
