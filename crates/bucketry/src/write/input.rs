//! The kinds of rows that a write takes.

use std::sync::Arc;

use arrow::array::{RecordBatch, RecordBatchReader};
use arrow::datatypes::{FieldRef, Fields};
use bucketry_layout::{refuse, types};
use bucketry_storage::Source;
use bucketry_storage::source::{self, Conformed, FileOptions, FileSet, Stream};
use bucketry_storage::text::TextOptions;
use bucketry_store::location;

use crate::cluster::Feed;
use crate::table::Table;
use crate::{Error, Frame, Lake, Result, Rows};

#[expect(clippy::large_enum_variant, reason = "there is one for a write")]
pub enum Input {
    /// Files, folders, globs or, where no such file exists, tables.
    Sources(Vec<String>),
    Query(Frame),
    Rows(Rows),
}

impl From<&str> for Input {
    fn from(source: &str) -> Self {
        Self::Sources(vec![source.to_owned()])
    }
}

impl From<Frame> for Input {
    fn from(frame: Frame) -> Self {
        Self::Query(frame)
    }
}

impl From<RecordBatch> for Input {
    fn from(batch: RecordBatch) -> Self {
        Self::Rows(Rows::new(batch.schema(), std::iter::once(Ok(batch))))
    }
}

impl From<Box<dyn RecordBatchReader + Send>> for Input {
    fn from(reader: Box<dyn RecordBatchReader + Send>) -> Self {
        Self::Rows(Rows::new(reader.schema(), reader.map(|batch| Ok(batch?))))
    }
}

pub(crate) struct Opened {
    pub source: Arc<dyn Source>,
    /// The same rows for a cluster, if its executors can get them.
    pub feed: Option<Feed>,
    /// Whether the user arranged the rows in partitions that the files are to follow.
    pub is_arranged: bool,
    /// The size of the files that the rows come from.
    pub stored_bytes: Option<u64>,
    /// The tables among the sources.
    pub tables: Vec<Arc<Table>>,
    /// Whether the user expects every column of those tables.
    pub is_copy: bool,
}

impl Opened {
    fn retyped(self, schema: &Fields) -> Result<Self> {
        if schema.is_empty() {
            return Ok(self);
        }
        let fields = retyped(&self.source.fields(), schema)?;
        Ok(Self { source: Arc::new(Conformed::new(vec![self.source], fields)), ..self })
    }

    pub fn new(source: Arc<dyn Source>) -> Self {
        Self { source, feed: None, is_arranged: false, stored_bytes: None, tables: Vec::new(), is_copy: false }
    }
}

impl Input {
    /// Rows can be opened once, and the other kinds again.
    pub(crate) fn open(&mut self, lake: &Lake, options: &FileOptions) -> Result<Opened> {
        match self {
            Self::Sources(names) if names.is_empty() => refuse!("a write needs at least one source"),
            Self::Sources(names) => {
                let (sets, tables) = lake.find_sources(names)?;
                lake.open_sets(sets, tables, options)
            }
            Self::Query(frame) => frame.opened()?.retyped(&options.text.schema),
            Self::Rows(rows) => {
                let rows = std::mem::replace(rows, Rows::new(rows.schema(), std::iter::empty()));
                let source = Stream::new(rows.schema().fields(), rows.map(|batch| Ok((0, batch?))))?;
                Opened::new(Arc::new(source)).retyped(&options.text.schema)
            }
        }
    }
}

/// Gives typed columns the wider types that `--schema` names.
fn retyped(fields: &Fields, schema: &Fields) -> Result<Fields> {
    schema.iter().try_for_each(|named| types::find(fields, named.name()).map(drop))?;
    let retype = |field: &FieldRef| {
        let Some(at) = types::position(schema, field.name()) else { return Ok(field.clone()) };
        let (name, from, to) = (field.name(), field.data_type(), schema[at].data_type());
        if !types::widens(from, to) {
            let (from, to) = (types::sql_name(from), types::sql_name(to));
            refuse!(
                "--schema can only widen a column that has a type, and {to} cannot hold every {from} of '{name}'. Use CAST in SQL."
            );
        }
        Ok(types::field(name, to.clone()))
    };
    fields.iter().map(retype).collect()
}

impl Lake {
    pub(crate) fn file_options(&self, text: &TextOptions) -> FileOptions {
        FileOptions { text: text.clone(), known: Fields::empty(), zone: self.time_zone(), thorough: false }
    }

    /// Runs `attempt` again, thoroughly, if a text column's first rows misled about its type.
    pub(crate) fn with_text_types<T>(
        &self,
        mut attempt: impl FnMut(bool) -> Result<bucketry_storage::Result<T>>,
    ) -> Result<T> {
        match attempt(false)? {
            Err(bucketry_storage::Error::Misfit(_)) => Ok(attempt(true)??),
            outcome => Ok(outcome?),
        }
    }

    fn find_sources(&self, names: &[String]) -> Result<(Vec<FileSet>, Vec<Arc<Table>>)> {
        let (mut sets, mut tables) = (Vec::new(), Vec::new());
        let paths = names.iter().map(|name| location::parse(name)).collect::<Result<Vec<_>, _>>()?;
        // Neighbours that are files are found together, so that their columns get one type each.
        for run in paths.chunk_by(|a, b| source::names_files(a) && source::names_files(b)) {
            if source::names_files(&run[0]) {
                sets.extend(source::find_files(run, self.time_zone(), &|path| self.folder(path), self.resources())?);
                continue;
            }
            let name = run[0].to_string_lossy();
            let missing = || Error::NotFound(format!("there is no file, folder or table {name}"));
            let table = match self.table(&self.target(&name).map_err(|_| missing())?) {
                Err(Error::NotFound(_)) => return Err(missing()),
                table => Arc::new(table?),
            };
            sets.push(FileSet::Parquet(table.dataset.clone().into()));
            tables.push(table);
        }
        Ok((sets, tables))
    }

    pub(crate) fn open_sets(
        &self,
        sets: Vec<FileSet>,
        tables: Vec<Arc<Table>>,
        options: &FileOptions,
    ) -> Result<Opened> {
        let sources = sets.iter().map(|set| set.open(options, self.resources())).collect::<Result<Vec<_>, _>>()?;
        let mut fields = Conformed::union(sources.clone())?.fields();
        if sets.iter().all(|set| matches!(set, FileSet::Parquet(_))) {
            fields = retyped(&fields, &options.text.schema)?;
        }
        let source = Arc::new(Conformed::new(sources, fields));
        // Each executor would have to read every row to find the types.
        let feed = (!options.thorough).then(|| Feed::Files(sets, options.clone()));
        Ok(Opened { feed, stored_bytes: source.weight(), tables, is_copy: true, ..Opened::new(source) })
    }
}
