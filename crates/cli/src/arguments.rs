//! The command line's words, and the library's options that they stand for.

use std::path::PathBuf;

use arrow::datatypes::Fields;
use bucketry::text::{Tz, parse_zone};
use bucketry::{BucketCount, Compression, DateOrder, LayoutRequest, SaveMode, TextOptions, size, types};
use clap::builder::BoolishValueParser;
use clap::{Args, Parser, Subcommand, ValueEnum};

/// Writes, queries and repairs Parquet tables that are partitioned, bucketed and sorted as Spark's are.
#[derive(Parser)]
#[command(name = "bucketry", version, after_help = "Example:\n  bucketry demo")]
pub struct Arguments {
    #[command(subcommand)]
    pub command: Command,
    #[command(flatten)]
    pub global: Global,
}

#[derive(Args)]
#[command(next_help_heading = "Options of every command")]
pub struct Global {
    /// Where the catalog and the managed tables are [default: ./warehouse]
    #[arg(long, global = true, env = "BUCKETRY_WAREHOUSE", hide_env_values = true, value_name = "PATH|URL")]
    pub warehouse: Option<PathBuf>,
    /// A Hive Metastore to use as the catalog, as thrift://HOST:PORT
    #[arg(long, global = true, env = "BUCKETRY_METASTORE", hide_env_values = true, value_name = "URL")]
    pub metastore: Option<String>,
    /// A scheduler whose executors are to do the work
    #[arg(long, global = true, env = "BUCKETRY_CLUSTER", hide_env_values = true, value_name = "HOST:PORT")]
    pub cluster: Option<String>,
    /// The most memory to use, such as 512MB [default: 60% of the machine's or its cgroup's]
    #[arg(long, global = true, env = "BUCKETRY_MEMORY", value_name = "SIZE", value_parser = size::parse)]
    pub memory: Option<u64>,
    /// The threads that do the work [default: the cores of the machine or its cgroup]
    #[arg(long, global = true, env = "BUCKETRY_THREADS", value_name = "N", value_parser = clap::value_parser!(u16).range(1..=1024))]
    pub threads: Option<u16>,
    /// Where to spill what does not fit in memory
    #[arg(long, global = true, env = "BUCKETRY_TEMP_DIR", value_name = "PATH")]
    pub temp_dir: Option<PathBuf>,
    /// Spark's spark.sql.session.timeZone
    #[arg(long, global = true, env = "BUCKETRY_TIME_ZONE", value_name = "ZONE", default_value = "UTC", value_parser = parse_zone, allow_hyphen_values = true)]
    pub time_zone: Tz,
    /// Where locks and staged files go [default: beside each table's folder]
    #[arg(long, global = true, env = "BUCKETRY_STATE_DIR", hide_env_values = true, value_name = "PATH|URL")]
    pub state_dir: Option<PathBuf>,
    /// Believe the names of other tools' bucket files without checking their rows
    #[arg(long, global = true, env = "BUCKETRY_TRUST_LAYOUT", value_parser = BoolishValueParser::new())]
    pub trust_layout: bool,
    /// How results are printed
    #[arg(long, global = true, env = "BUCKETRY_FORMAT", value_enum, default_value = "table", ignore_case = true)]
    pub format: Format,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Format {
    Table,
    Csv,
    Json,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Engine {
    Spark,
    Athena,
}

#[derive(Subcommand)]
pub enum Command {
    /// Tell the whole story on generated bank data
    #[command(after_help = "Example:\n  bucketry demo --warehouse ./bank")]
    Demo {
        /// The number of transactions
        #[arg(long, default_value_t = 4_000_000, value_parser = clap::value_parser!(u64).range(100..=2_000_000_000))]
        rows: u64,
    },
    /// Run Spark SQL, or with no statements start a shell
    #[command(after_help = "Example:\n  bucketry sql \"EXPLAIN SELECT * FROM bank.txn WHERE account_id = 42\"")]
    Sql {
        /// Statements, separated by semicolons
        #[arg(conflicts_with = "file")]
        statements: Option<String>,
        /// A file of statements
        #[arg(short, long)]
        file: Option<PathBuf>,
    },
    #[command(flatten)]
    Task(Task),
    /// Print the script that completes commands and options in a shell
    #[command(after_help = "Example:\n  bucketry completions bash > bucketry.bash")]
    Completions { shell: clap_complete::Shell },
}

/// The commands that end in one report.
#[derive(Subcommand)]
pub enum Task {
    /// Write files or tables as a partitioned, bucketed and sorted table
    #[command(
        after_help = "Example:\n  bucketry write txn.csv --to bank.txn --bucket-by account_id --sort-by account_id"
    )]
    Write(Box<Write>),
    /// Show a table's columns and layout, or the DDL that registers it elsewhere
    #[command(after_help = "Example:\n  bucketry describe bank.txn --ddl spark")]
    Describe {
        /// A table or a path
        target: String,
        /// Print the statements that register the table in this engine
        #[arg(long, value_enum, ignore_case = true)]
        ddl: Option<Engine>,
    },
    /// Register another tool's folder as an external table, finding its layout if none is given
    #[command(after_help = "Example:\n  bucketry adopt /lake/txn --as bank.txn")]
    Adopt {
        /// The table's folder
        path: String,
        /// The table's name
        #[arg(long = "as", value_name = "TABLE")]
        name: String,
        #[command(flatten)]
        layout: Box<LayoutArguments>,
    },
    /// Find what is wrong with a layout, why, and the command that fixes it. Exits with 3 if it finds anything
    #[command(after_help = "Example:\n  bucketry doctor bank.txn --html report.html")]
    Doctor {
        /// A table, a path or a database
        target: String,
        /// Also read the rows, to check their buckets and their order
        #[arg(long)]
        verify: bool,
        /// Also write the report as one web page
        #[arg(long, value_name = "FILE")]
        html: Option<PathBuf>,
        /// What to measure files against [default: the table's own, or 256MB]
        #[arg(long, value_name = "SIZE", value_parser = size::parse)]
        target_size: Option<u64>,
    },
    /// Merge small files, split huge ones and put misplaced rows right, keeping the layout
    #[command(after_help = "Example:\n  bucketry compact bank.txn --where \"branch = 'Oslo'\"")]
    Compact {
        /// A table or a path
        target: String,
        /// The size of a file on disk [default: the table's own, or 256MB]
        #[arg(long, value_name = "SIZE", value_parser = size::parse)]
        target_size: Option<u64>,
        /// A SQL condition on partition columns
        #[arg(long = "where", value_name = "FILTER")]
        filter: Option<String>,
        /// Say what would be done, and change nothing
        #[arg(long)]
        dry_run: bool,
    },
    /// Change a table's partitions, buckets, order or codec in one commit, keeping what is not named
    #[command(after_help = "Example:\n  bucketry rewrite bank.txn --buckets 64")]
    Rewrite {
        /// A table or a path
        target: String,
        /// Write a copy to this path or new table, and leave the table as it is
        #[arg(long, value_name = "PATH", conflicts_with = "in_place")]
        to: Option<String>,
        /// Change an external table or a path, which another catalog may describe
        #[arg(long)]
        in_place: bool,
        /// Predict the files and their sizes, and write nothing
        #[arg(long)]
        dry_run: bool,
        /// Wider types for some columns, such as 'id BIGINT'
        #[arg(long, value_parser = types::parse_columns)]
        schema: Option<Fields>,
        #[command(flatten)]
        layout: Box<LayoutArguments>,
    },
    /// Finish a commit that was cut off, and delete leftovers and retired folders
    #[command(after_help = "Example:\n  bucketry vacuum bank.txn")]
    Vacuum {
        /// A table or a path
        target: String,
        /// Also move stray, empty and damaged files out of the table
        #[arg(long)]
        quarantine: bool,
    },
    /// Recommend a layout, from a sample of the rows and the queries that will read them
    #[command(after_help = "Example:\n  bucketry advise txn.csv accounts.csv --queries nightly.sql")]
    Advise {
        /// Each is one table: a file, a folder, a glob or a table's name
        #[arg(required = true, value_name = "SOURCE")]
        sources: Vec<String>,
        /// A file of SQL queries, in which a file or a folder goes by its name without an extension
        #[arg(long, value_name = "FILE")]
        queries: Option<PathBuf>,
        /// The queries themselves
        #[arg(long, value_name = "STATEMENTS", conflicts_with = "queries")]
        sql: Option<String>,
        /// The size of a file on disk [default: 256MB]
        #[arg(long, value_name = "SIZE", value_parser = size::parse)]
        target_size: Option<u64>,
        #[command(flatten)]
        text: TextArguments,
    },
}

#[derive(Args)]
pub struct Write {
    /// Parquet, CSV, TSV or JSON files, folders, globs or tables
    #[arg(required = true, value_name = "SOURCE")]
    pub sources: Vec<String>,
    /// A table, or a path (anything with a slash, or ending in .parquet)
    #[arg(long, value_name = "TARGET")]
    pub to: String,
    /// If the target exists: error, append, overwrite, overwrite-partitions or ignore
    #[arg(long, default_value = "error")]
    pub mode: SaveMode,
    /// Let an overwrite change the buckets or partitioning of an external table or a path
    #[arg(long)]
    pub in_place: bool,
    /// Predict the files and their sizes, and write nothing
    #[arg(long)]
    pub dry_run: bool,

    #[command(flatten)]
    pub layout: LayoutArguments,
    #[command(flatten)]
    pub text: TextArguments,
}

#[derive(Args)]
#[command(next_help_heading = "Layout")]
pub struct LayoutArguments {
    /// A folder for each value of these columns. An empty list removes what a table has
    #[arg(long, value_name = "COLUMNS")]
    partition_by: Option<Vec<String>>,
    /// Spread rows over buckets by Spark's hash of these columns
    #[arg(long, value_name = "COLUMNS")]
    bucket_by: Option<Vec<String>>,
    /// The number of buckets [default: auto, a power of two that brings a bucket nearest to the target size]
    #[arg(long, value_name = "N|auto", allow_negative_numbers = true)]
    buckets: Option<BucketCount>,
    /// Copy another table's buckets, so that the two join without a shuffle
    #[arg(long, value_name = "TABLE", conflicts_with = "buckets")]
    pub like: Option<String>,
    /// Sort each file by these columns
    #[arg(long, value_name = "COLUMNS")]
    sort_by: Option<Vec<String>>,
    /// Order rows along a Hilbert curve, so that a filter on any of these columns skips most row groups
    #[arg(long, value_name = "COLUMNS")]
    cluster_by: Option<Vec<String>>,
    /// The size of a file on disk [default: 256MB, or up to 1GB for a bucket]
    #[arg(long, value_name = "SIZE", value_parser = size::parse)]
    target_size: Option<u64>,
    /// The most rows in a file
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..=i64::MAX as u64))]
    max_records_per_file: Option<u64>,

    /// The most partition folders that one write may make [default: 10000]
    #[arg(long, value_name = "N")]
    pub max_partitions: Option<usize>,
    /// snappy, zstd, gzip or none [default: snappy]
    #[arg(long, value_name = "CODEC")]
    compression: Option<Compression>,
}

impl LayoutArguments {
    pub fn request(&self) -> LayoutRequest {
        let columns = |given: &Option<Vec<String>>| {
            given.as_ref().map(|lists| lists.iter().flat_map(|list| bucketry::names::split_comma_list(list)).collect())
        };
        LayoutRequest {
            partition_by: columns(&self.partition_by),
            bucket_by: columns(&self.bucket_by),
            buckets: self.buckets,
            sort_by: columns(&self.sort_by),
            cluster_by: columns(&self.cluster_by),
            compression: self.compression,
            target_size: self.target_size,
            max_records_per_file: self.max_records_per_file,
        }
    }
}

#[derive(Args)]
#[command(next_help_heading = "Text sources")]
pub struct TextArguments {
    /// The types of some or all columns, such as 'id BIGINT, zip STRING'. It can also widen Parquet columns
    #[arg(long, value_parser = types::parse_columns)]
    schema: Vec<Fields>,
    /// Read every column that --schema does not name as a string
    #[arg(long)]
    all_text: bool,
    /// What separates cells [default: whichever of , ; | and tab fits]
    #[arg(long, value_name = "CHAR", value_parser = character)]
    delimiter: Option<u8>,
    /// What stands before a quote inside quotes [default: another quote]
    #[arg(long, value_name = "CHAR", value_parser = character)]
    escape: Option<u8>,
    /// Whether the first line names the columns
    #[arg(long, value_name = "yes|no", value_parser = BoolishValueParser::new(), hide_possible_values = true)]
    header: Option<bool>,
    /// A cell that means no value, in any column
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    null_value: Option<String>,
    /// Such as windows-1252 [default: UTF-8, or what a byte-order mark says]
    #[arg(long)]
    encoding: Option<String>,
    /// The number of lines above the header
    #[arg(long, value_name = "N")]
    skip_rows: Option<usize>,
    /// How to read 01/02/2024: dmy, mdy or ymd
    #[arg(long, value_name = "ORDER")]
    date_order: Option<DateOrder>,
    /// How to read 1,234
    #[arg(long, value_name = "CHAR", value_parser = [".", ","])]
    decimal_separator: Option<String>,
}

fn character(text: &str) -> Result<u8, &'static str> {
    match text.as_bytes() {
        b"\\t" | b"tab" => Ok(b'\t'),
        &[byte] if byte != b'\n' && byte != b'\r' => Ok(byte),
        _ => Err("give one ASCII character, or the word tab"),
    }
}

impl From<TextArguments> for TextOptions {
    fn from(given: TextArguments) -> Self {
        Self {
            // Where a column is named twice, the later type counts.
            schema: given.schema.iter().rev().flatten().cloned().collect(),
            all_text: given.all_text,
            delimiter: given.delimiter,
            escape: given.escape,
            header: given.header,
            null_value: given.null_value,
            encoding: given.encoding,
            skip_rows: given.skip_rows,
            date_order: given.date_order,
            decimal_separator: given.decimal_separator.and_then(|separator| separator.bytes().next()),
        }
    }
}
