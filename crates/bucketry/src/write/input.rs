//! The kinds of rows that a write takes.

use std::sync::Arc;

use arrow::array::{RecordBatch, RecordBatchReader};
use arrow::datatypes::Fields;
use bucketry_layout::refuse;
use bucketry_storage::Source;
use bucketry_storage::source::{self, Conformed, FileOptions, ParquetSource, Stream};

use super::WriteOptions;
use crate::lake::local_path;
use crate::table::Table;
use crate::{Error, Frame, Lake, Result, Rows};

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
    /// Whether the user arranged the rows in partitions that the files are to follow.
    pub is_arranged: bool,
    /// The size of the files that the rows come from.
    pub stored_bytes: Option<u64>,
    /// The tables among the sources.
    pub tables: Vec<Arc<Table>>,
}

impl Input {
    /// Rows can be opened once, and the other kinds again.
    pub(crate) fn open(
        &mut self,
        lake: &Lake,
        options: &WriteOptions,
        known: &Fields,
        thorough: bool,
    ) -> Result<Opened> {
        match self {
            Self::Sources(names) if names.is_empty() => refuse!("a write needs at least one source"),
            Self::Sources(names) => {
                let options =
                    FileOptions { text: options.text.clone(), known: known.clone(), zone: lake.time_zone(), thorough };
                lake.open_sources(names, &options)
            }
            Self::Query(frame) => {
                let (source, is_arranged) = frame.source()?;
                Ok(Opened { source, is_arranged, stored_bytes: None, tables: frame.tables().to_vec() })
            }
            Self::Rows(rows) => {
                let rows = std::mem::replace(rows, Rows::new(rows.schema(), std::iter::empty()));
                let source = Stream::new(rows.schema().fields(), rows.map(|batch| Ok((0, batch?))))?;
                Ok(Opened { source: Arc::new(source), is_arranged: false, stored_bytes: None, tables: Vec::new() })
            }
        }
    }
}

impl Lake {
    fn open_sources(&self, names: &[String], options: &FileOptions) -> Result<Opened> {
        let mut tables = Vec::new();
        let paths = names.iter().map(|name| local_path(name)).collect::<Result<Vec<_>>>()?;
        let mut sources: Vec<Arc<dyn Source>> = Vec::new();
        // Neighbours on disk are opened together, so that their columns get one type each.
        for run in paths.chunk_by(|a, b| source::is_on_disk(a) && source::is_on_disk(b)) {
            if source::is_on_disk(run[0]) {
                sources.extend(source::open_files(run, options, &|path| self.folder(path), self.resources())?);
                continue;
            }
            let missing = || Error::NotFound(format!("there is no file, folder or table {}", run[0]));
            match self.table(&self.target(run[0]).map_err(|_| missing())?) {
                Err(Error::NotFound(_)) => return Err(missing()),
                table => {
                    let table = Arc::new(table?);
                    sources.push(Arc::new(ParquetSource(table.dataset.clone().into())));
                    tables.push(table);
                }
            }
        }
        let source = Arc::new(Conformed::union(sources)?);
        Ok(Opened { stored_bytes: source.weight(), source, is_arranged: false, tables })
    }
}
