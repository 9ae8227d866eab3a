//! A metastore's table, read and written as Spark does.
//!
//! Spark keeps its schema and buckets in table parameters. Hive's own bucket fields mean another hash.

use std::path::{Path, PathBuf};

use arrow::datatypes::{FieldRef, Fields};
use bucketry_layout::{BucketSpec, Compression, Layout, names, refuse, types};
use bucketry_store::location;
use serde::{Deserialize, Serialize};
use serde_json::Value as Json;

use super::value::{Parameters, Struct, Value};
use crate::{Entry, Result, TableDefinition, TableName, ViewDefinition};

/// The ids of the fields that we use, from `hive_metastore.thrift`.
pub mod id {
    pub const NAME: i16 = 1;
    pub const DATABASE: i16 = 2;
    pub const OWNER: i16 = 3;
    pub const STORAGE: i16 = 7;
    pub const PARTITION_KEYS: i16 = 8;
    pub const PARAMETERS: i16 = 9;
    pub const VIEW_TEXT: i16 = 11;
    pub const KIND: i16 = 12;

    pub const COLUMNS: i16 = 1;
    pub const LOCATION: i16 = 2;
    pub const INPUT_FORMAT: i16 = 3;
    pub const OUTPUT_FORMAT: i16 = 4;
    pub const HIVE_BUCKETS: i16 = 6;
    pub const SERDE: i16 = 7;
    pub const HIVE_BUCKET_COLUMNS: i16 = 8;
    pub const HIVE_SORT_COLUMNS: i16 = 9;
    pub const STORAGE_PARAMETERS: i16 = 10;

    pub const SERDE_CLASS: i16 = 2;
    pub const SERDE_PARAMETERS: i16 = 3;
    pub const COLUMN_TYPE: i16 = 2;
}

const PROVIDER: &str = "spark.sql.sources.provider";
const SCHEMA: &str = "spark.sql.sources.schema";
const PARTITION_PROVIDER: &str = "spark.sql.partitionProvider";
const OWN: &str = "bucketry.layout";
const VERSION: u32 = 1;
/// The longest value of a parameter.
const PART: usize = 4000;
const PARQUET: &str = "org.apache.hadoop.hive.ql.io.parquet";

/// What Spark has no place for.
#[derive(Default, Serialize, Deserialize)]
struct Own {
    version: u32,
    sort_by: Vec<String>,
    cluster_by: Vec<String>,
    target_size: Option<u64>,
}

#[derive(Clone, Default)]
pub struct Table(pub Struct);

impl Table {
    pub fn storage(&self) -> Struct {
        self.0.part(id::STORAGE)
    }

    fn parameters(&self) -> Parameters {
        self.0.parameters(id::PARAMETERS)
    }

    /// Spark's options for the table, by their names in lower case.
    fn options(&self) -> Parameters {
        let options = self.storage().part(id::SERDE).parameters(id::SERDE_PARAMETERS);
        options.into_iter().map(|(key, value)| (key.to_ascii_lowercase(), value)).collect()
    }

    fn is_sparks(&self) -> bool {
        self.parameters().get(PROVIDER).is_some_and(|provider| !provider.eq_ignore_ascii_case("hive"))
    }

    pub fn location(&self) -> Result<PathBuf> {
        let path = self.options().remove("path").filter(|_| self.is_sparks());
        Ok(location::parse(path.as_deref().unwrap_or(self.storage().text(id::LOCATION)))?)
    }

    /// Whether Spark reads the registered partitions, rather than all folders.
    pub fn registers_partitions(&self) -> bool {
        let by_catalog =
            !self.is_sparks() || self.parameters().get(PARTITION_PROVIDER).is_some_and(|by| by == "catalog");
        by_catalog && self.0.parts(id::PARTITION_KEYS).next().is_some()
    }

    pub fn registering_partitions(self, by_catalog: bool) -> Self {
        let mut parameters = self.parameters();
        parameters.remove(PARTITION_PROVIDER);
        parameters.extend(by_catalog.then(|| (PARTITION_PROVIDER.to_owned(), "catalog".to_owned())));
        Self(self.0.with(id::PARAMETERS, &parameters))
    }

    /// Spark's JSON of each column. Older versions cut it into parts.
    fn spark_columns(&self) -> Option<Json> {
        let parameters = self.parameters();
        let parts = (0..).map_while(|at| parameters.get(&format!("{SCHEMA}.part.{at}")));
        serde_json::from_str(&parameters.get(SCHEMA).into_iter().chain(parts).cloned().collect::<String>()).ok()
    }

    fn numbered(&self, name: &str) -> Vec<String> {
        let parameters = self.parameters();
        (0..).map_while(|at| parameters.get(&format!("{SCHEMA}.{name}.{at}")).cloned()).collect()
    }

    fn check_is_parquet(&self, name: &TableName) -> Result<()> {
        let (parameters, storage) = (self.parameters(), self.storage());
        let format = match parameters.get("table_type").or(parameters.get(PROVIDER).filter(|_| self.is_sparks())) {
            _ if parameters.get("transactional").is_some_and(|flag| flag.eq_ignore_ascii_case("true")) => "Hive ACID",
            Some(format) => format,
            None => storage.text(id::INPUT_FORMAT).rsplit('.').next().unwrap_or_default(),
        };
        if !format.to_ascii_lowercase().contains("parquet") || format.contains("Hoodie") {
            refuse!("{name} is stored as {format}, and Bucketry reads only plain Parquet tables");
        }
        Ok(())
    }

    fn fields(&self) -> Result<Fields> {
        if let Some(schema) = self.spark_columns() {
            return Ok(types::schema_from_json(&schema)?);
        }
        let storage = self.storage();
        let columns = storage.parts(id::COLUMNS).chain(self.0.parts(id::PARTITION_KEYS));
        columns
            .map(|column| Ok(types::field(column.text(id::NAME), types::parse_type(column.text(id::COLUMN_TYPE))?)))
            .collect()
    }

    fn layout(&self, name: &TableName) -> Result<Layout> {
        let (parameters, options) = (self.parameters(), self.options());
        let own = match parameters.get(OWN).map(|text| serde_json::from_str::<Own>(text)) {
            None => Own::default(),
            Some(Ok(own)) if own.version == VERSION => own,
            _ => refuse!("the property {OWN} of {name} is damaged, or needs a newer Bucketry"),
        };
        let count = parameters.get(&format!("{SCHEMA}.numBuckets")).and_then(|count| count.parse().ok());
        let buckets =
            count.filter(|_| self.is_sparks()).map(|count| BucketSpec::new(self.numbered("bucketCol"), count));
        let hive_keys = self.0.parts(id::PARTITION_KEYS).map(|key| key.text(id::NAME).to_owned());
        let codec = options.get("compression").or(parameters.get("parquet.compression"));
        Ok(Layout {
            partition_by: if self.is_sparks() { self.numbered("partCol") } else { hive_keys.collect() },
            sort_by: if buckets.is_some() { self.numbered("sortCol") } else { own.sort_by },
            buckets: buckets.transpose()?,
            cluster_by: own.cluster_by,
            compression: codec.and_then(|codec| codec.parse().ok()).unwrap_or_default(),
            target_size: own.target_size,
            max_records_per_file: options
                .get("maxrecordsperfile")
                .and_then(|count| count.parse().ok())
                .filter(|&count| count > 0),
        })
    }

    /// Why Bucketry would put a row in another bucket than the table's other writers do.
    fn foreign_buckets(&self, layout: &Layout) -> Option<String> {
        if self.storage().number(id::HIVE_BUCKETS) > 0 && layout.buckets.is_none() {
            return Some("it has Hive's own buckets, whose hash is not Spark's".to_owned());
        }
        let is_padded = |column: &&Json| {
            let kinds = [&column["type"], &column["metadata"]["__CHAR_VARCHAR_TYPE_STRING"]];
            kinds.iter().any(|kind| kind.as_str().is_some_and(|kind| kind.starts_with("char(")))
                && layout.bucket_columns().iter().any(|key| column["name"] == key.as_str())
        };
        let schema = self.spark_columns()?;
        Some(format!(
            "its key {} is a CHAR, which Spark pads before it hashes",
            schema["fields"].as_array()?.iter().find(is_padded)?["name"]
        ))
    }

    pub fn entry(&self, name: &TableName) -> Result<Entry> {
        if self.0.text(id::KIND) == "VIRTUAL_VIEW" {
            let database =
                self.parameters().get("view.catalogAndNamespace.part.1").and_then(|name| crate::Name::new(name).ok());
            return Ok(Entry::View(ViewDefinition {
                query: self.0.text(id::VIEW_TEXT).to_owned(),
                database: database.unwrap_or(name.database.clone()),
                columns: self.fields()?.iter().map(|field| field.name().clone()).collect(),
            }));
        }
        self.check_is_parquet(name)?;
        let (fields, location) = (self.fields()?, self.location()?);
        let layout = self.layout(name)?.bind(&fields)?;
        let is_managed = self.0.text(id::KIND) == "MANAGED_TABLE";
        Ok(Entry::Table(TableDefinition {
            read_only: self.foreign_buckets(&layout),
            managed_at: is_managed.then(|| location.clone()),
            ..TableDefinition::new((!is_managed).then_some(location), layout.arrange(&fields)?, layout)
        }))
    }

    pub fn new(name: &TableName) -> Self {
        let storage = Struct::default()
            .with(id::HIVE_BUCKETS, Value::I32(-1))
            .with(id::HIVE_BUCKET_COLUMNS, &[] as &[String])
            .with(id::HIVE_SORT_COLUMNS, Vec::<Struct>::new())
            .with(id::STORAGE_PARAMETERS, &Parameters::new());
        let table = Struct::default()
            .with(id::NAME, name.table.as_str())
            .with(id::DATABASE, name.database.as_str())
            .with(id::OWNER, std::env::var("USER").unwrap_or("bucketry".into()).as_str());
        Self(table.with(id::STORAGE, storage))
    }

    /// The table as Spark is to see it, but for Hive's own lists of columns. All else that it has is kept.
    pub fn defined_as(&self, table: &TableDefinition, root: &Path) -> Self {
        let (layout, root) = (&table.layout, location::for_hadoop(root));
        let mut parameters = self.parameters();
        let is_stale = |key: &str| {
            key.starts_with(SCHEMA)
                || key.starts_with("spark.sql.statistics.")
                || ["COLUMN_STATS_ACCURATE", "numRows", "numFiles", "rawDataSize", "totalSize", "EXTERNAL"]
                    .contains(&key)
        };
        parameters.retain(|key, _| !is_stale(key));
        let mut set = |key: &str, value: &dyn ToString| drop(parameters.insert(key.to_owned(), value.to_string()));
        set(PROVIDER, &"parquet");
        // Without it the server takes the table for managed, and DROP TABLE deletes the files.
        table.location.iter().for_each(|_| set("EXTERNAL", &"TRUE"));
        let (sort_by, bucket_sort) = if layout.buckets.is_some() {
            (Vec::new(), &layout.sort_by[..])
        } else {
            (layout.sort_by.clone(), &[][..])
        };
        let own =
            Own { version: VERSION, sort_by, cluster_by: layout.cluster_by.clone(), target_size: layout.target_size };
        set(OWN, &serde_json::to_string(&own).unwrap_or_default());
        layout.buckets.iter().for_each(|buckets| set(&format!("{SCHEMA}.numBuckets"), &buckets.count()));
        let schema: Vec<char> = self.schema_json(&table.fields).to_string().chars().collect();
        let parts: Vec<String> = schema.chunks(PART).map(String::from_iter).collect();
        let lists = [
            ("numParts", "part", &parts[..]),
            ("numPartCols", "partCol", &layout.partition_by),
            ("numBucketCols", "bucketCol", layout.bucket_columns()),
            ("numSortCols", "sortCol", bucket_sort),
        ];
        for (count, name, items) in lists.into_iter().filter(|list| !list.2.is_empty()) {
            if let ("part", [whole]) = (name, items) {
                set(SCHEMA, whole);
                continue;
            }
            set(&format!("{SCHEMA}.{count}"), &items.len());
            items.iter().enumerate().for_each(|(at, item)| set(&format!("{SCHEMA}.{name}.{at}"), item));
        }

        let serde = self.storage().part(id::SERDE);
        let mut options = serde.parameters(id::SERDE_PARAMETERS);
        options.retain(|key, _| {
            !["path", "compression", "maxrecordsperfile"].contains(&key.to_ascii_lowercase().as_str())
        });
        // Without `path` Spark reads the table as empty.
        options.extend([("path".into(), root.clone()), ("serialization.format".into(), "1".into())]);
        options.extend(
            (layout.compression != Compression::Snappy).then(|| ("compression".into(), layout.compression.to_string())),
        );
        options.extend(layout.max_records_per_file.map(|count| ("maxRecordsPerFile".into(), count.to_string())));
        let serde = serde.with(id::SERDE_CLASS, &*format!("{PARQUET}.serde.ParquetHiveSerDe"));
        let storage = self
            .storage()
            .with(id::LOCATION, &*root)
            .with(id::INPUT_FORMAT, &*format!("{PARQUET}.MapredParquetInputFormat"))
            .with(id::OUTPUT_FORMAT, &*format!("{PARQUET}.MapredParquetOutputFormat"))
            .with(id::SERDE, serde.with(id::SERDE_PARAMETERS, &options));
        let kind = if table.location.is_some() { "EXTERNAL_TABLE" } else { "MANAGED_TABLE" };
        Self(self.0.clone().with(id::STORAGE, storage).with(id::PARAMETERS, &parameters).with(id::KIND, kind))
    }

    /// A column that keeps its name and type keeps its comment and the like too.
    fn schema_json(&self, fields: &Fields) -> Json {
        let (mut schema, old) = (types::schema_to_json(fields), self.spark_columns().unwrap_or_default());
        let known = types::schema_from_json(&old).unwrap_or_default();
        for (at, field) in fields.iter().enumerate() {
            if let Some(before) = known.iter().position(|before| before == field) {
                schema["fields"][at] = old["fields"][before].clone();
            }
        }
        schema
    }

    /// The table with Hive's own lists of columns, or `None` if it has those already.
    pub fn with_hive_columns(&self, table: &TableDefinition) -> Option<Self> {
        let storage = self.storage();
        let before: Vec<_> = storage.parts(id::COLUMNS).chain(self.0.parts(id::PARTITION_KEYS)).collect();
        let column = |name: &str, kind: &str| {
            let known = before.iter().find(|known| names::same(known.text(id::NAME), name));
            let known =
                known.map_or_else(|| Struct::default().with(id::NAME, &*name.to_lowercase()), |&known| known.clone());
            let is_text = kind == "string" && known.text(id::COLUMN_TYPE).contains("char(");
            if is_text { known } else { known.with(id::COLUMN_TYPE, kind) }
        };
        let kind = |field: &FieldRef| types::sql_name(field.data_type());
        let is_hives = |field: &FieldRef| {
            !field.name().contains([',', ':', ';'])
                && !["timestamp_ntz", "interval ", "`"].iter().any(|own| kind(field).contains(own))
        };
        let (stored, keys) = table.fields.split_at(table.fields.len() - table.layout.partition_by.len());
        let columns = match stored.iter().all(is_hives) {
            true => stored.iter().map(|field| column(field.name(), &kind(field))).collect(),
            // As Spark does with columns that Hive cannot describe.
            false => vec![column("col", "array<string>")],
        };
        let keys: Vec<_> = keys.iter().map(|key| column(key.name(), kind(key).trim_end_matches("_ntz"))).collect();
        let is_same = storage.parts(id::COLUMNS).eq(&columns) && self.0.parts(id::PARTITION_KEYS).eq(&keys);
        let storage = storage.clone().with(id::COLUMNS, columns);
        (!is_same).then(|| Self(self.0.clone().with(id::STORAGE, storage).with(id::PARTITION_KEYS, keys)))
    }
}
