//! How a lake is opened, and the settings that `SET` changes afterwards.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use bucketry_catalog::Name;
use bucketry_layout::text::{Tz, parse_zone};
use bucketry_layout::{Compression, MAX_BUCKETS, refuse, size};
use bucketry_storage::{Observer, Unobserved};

use crate::{Error, Result};

#[derive(Clone)]
pub struct Config {
    /// A path or a URL.
    pub warehouse: PathBuf,
    /// A Hive Metastore, as `thrift://HOST:PORT`. Without one, the catalog lies in the warehouse.
    pub metastore: Option<String>,
    /// A scheduler, as `HOST:PORT`. Without one, all work is done in this process.
    pub cluster: Option<String>,
    /// In bytes. By default, 60% of the memory of the machine or its cgroup.
    pub memory: Option<u64>,
    /// By default, the cores of the machine or its cgroup.
    pub threads: Option<usize>,
    pub temp_dir: Option<PathBuf>,
    pub time_zone: Tz,
    /// Holds locks and staged files, which otherwise lie beside each table.
    pub state_dir: Option<PathBuf>,
    /// Believes the names of other tools' bucket files without checking their rows.
    pub trust_layout: bool,
    /// Hears progress and warnings, and may cancel.
    pub observer: Arc<dyn Observer>,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            warehouse: "warehouse".into(),
            metastore: None,
            cluster: None,
            memory: None,
            threads: None,
            temp_dir: None,
            time_zone: Tz::UTC,
            state_dir: None,
            trust_layout: false,
            observer: Arc::new(Unobserved),
        }
    }
}

impl Config {
    pub(crate) fn names_warehouse(&self) -> bool {
        self.warehouse != Self::default().warehouse
    }
}

pub(crate) fn default_memory() -> u64 {
    let total = sysinfo::System::new().map_or(0, |mut system| {
        system.refresh_memory();
        system.cgroup_limits().map_or(u64::MAX, |limits| limits.total_memory).min(system.total_memory())
    });
    (total / 5 * 3).max(256 * size::MB)
}

/// The state of a SQL session.
#[derive(Debug, Clone, serde::Serialize, serde::Deserialize)]
pub(crate) struct Settings {
    pub database: Name,
    #[serde(with = "bucketry_layout::text::zone_name")]
    pub zone: Tz,
    pub bucketing: bool,
    /// In bytes. Zero turns broadcasts off.
    pub broadcast_threshold: u64,
    pub shuffle_partitions: usize,
    pub max_records_per_file: Option<u64>,
    pub compression: Option<Compression>,
    pub dynamic_overwrite: bool,
    /// Every value as it was set.
    #[serde(skip)]
    values: BTreeMap<String, String>,
}

const ZONE: &str = "spark.sql.session.timeZone";
const BUCKETING: &str = "spark.sql.sources.bucketing.enabled";
const BROADCAST: &str = "spark.sql.autoBroadcastJoinThreshold";
const PARTITIONS: &str = "spark.sql.shuffle.partitions";
const RECORDS: &str = "spark.sql.files.maxRecordsPerFile";
const CODEC: &str = "spark.sql.parquet.compression.codec";
const OVERWRITE: &str = "spark.sql.sources.partitionOverwriteMode";

/// Settings that would change answers, with the one value that Bucketry behaves by.
const FIXED: [(&str, &str); 5] = [
    ("spark.sql.ansi.enabled", "true"),
    ("spark.sql.caseSensitive", "false"),
    ("spark.sql.timestampType", "timestamp_ltz"),
    ("spark.sql.storeAssignmentPolicy", "ansi"),
    ("spark.sql.decimalOperations.allowPrecisionLoss", "true"),
];

impl Settings {
    pub fn new(zone: Tz) -> Self {
        let shown = [
            (ZONE, zone.name()),
            (BUCKETING, "true"),
            (BROADCAST, "10MB"),
            (PARTITIONS, "200"),
            (RECORDS, "0"),
            (CODEC, "snappy"),
            (OVERWRITE, "static"),
        ];
        Self {
            database: Name::default(),
            zone,
            bucketing: true,
            broadcast_threshold: 10 * size::MB,
            shuffle_partitions: 200,
            max_records_per_file: None,
            compression: None,
            dynamic_overwrite: false,
            values: shown.into_iter().chain(FIXED).map(|(key, value)| (key.to_owned(), value.to_owned())).collect(),
        }
    }

    pub fn values(&self) -> &BTreeMap<String, String> {
        &self.values
    }

    /// Returns false for a key that Bucketry keeps but does not use.
    pub fn set(&mut self, key: &str, value: &str) -> Result<bool> {
        let known = self.values.keys().find(|known| known.eq_ignore_ascii_case(key)).cloned();
        let key = known.as_deref().unwrap_or(key);
        let wrong = |wanted: &str| Error::Invalid(format!("{key} must be {wanted}, not '{value}'"));
        let lower = value.to_ascii_lowercase();
        let mut is_used = true;
        match key {
            ZONE => self.zone = parse_zone(value)?,
            BUCKETING => self.bucketing = lower.parse().map_err(|_| wrong("true or false"))?,
            BROADCAST if value.parse::<i64>().is_ok_and(|bytes| bytes <= 0) => self.broadcast_threshold = 0,
            BROADCAST => self.broadcast_threshold = size::parse(value)?,
            PARTITIONS => {
                let count = value.parse().ok().filter(|count| (1..=MAX_BUCKETS as usize).contains(count));
                self.shuffle_partitions = count.ok_or_else(|| wrong(&format!("from 1 to {MAX_BUCKETS}")))?;
            }
            RECORDS => {
                self.max_records_per_file =
                    value.parse::<i64>().map_err(|_| wrong("a number"))?.try_into().ok().filter(|&count| count > 0)
            }
            CODEC => self.compression = Some(value.parse()?),
            OVERWRITE if lower == "dynamic" || lower == "static" => self.dynamic_overwrite = lower == "dynamic",
            OVERWRITE => return Err(wrong("static or dynamic")),
            _ => match FIXED.iter().find(|(fixed, _)| *fixed == key) {
                Some((_, only)) if *only != lower => {
                    refuse!("{key} = {value} is not supported: Bucketry always behaves as with {only}")
                }
                // Buckets are used wherever they help, whatever this says.
                fixed => is_used = fixed.is_some() || key == "spark.sql.sources.bucketing.autoBucketedScan.enabled",
            },
        }
        // Scripts set credentials for Spark, and SET would print them again.
        let is_secret = ["secret", "password", "token", "key", "credential"]
            .iter()
            .any(|word| key.to_ascii_lowercase().contains(word));
        self.values.insert(key.to_owned(), if is_secret { "*********(redacted)" } else { value }.to_owned());
        Ok(is_used)
    }
}
