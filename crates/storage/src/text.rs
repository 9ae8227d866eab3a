//! CSV and JSON files as a source.
//!
//! Types come from the first rows. A later value that does not fit fails the read with [`Error::Misfit`], and the
//! caller opens the source again with `thorough`, which looks at every row first. So no value is ever lost.

mod blocks;
mod build;
mod csv;
mod dates;
mod evidence;
mod grid;
mod json;
mod nested;
mod numbers;
mod sniff;

use std::sync::{Arc, Once};

use arrow::array::new_null_array;
use arrow::datatypes::Fields;
use blocks::{Block, Blocks};
use bucketry_layout::text::Tz;
use bucketry_layout::{refuse, types};
use build::Reading;
pub use dates::DateOrder;
use evidence::Survey;
use grid::Grid;

use crate::dataset::{Columns, Partitions};
use crate::folder::DataFile;
use crate::source::{Batch, Morsel, Morsels};
use crate::{Error, Observer, Resources, Result, Source};

/// The first rows, from which types come.
const SURVEYED_ROWS: usize = 8192;

/// What a user can say about text files. All of it is optional.
#[derive(Debug, Clone, Default, serde::Serialize, serde::Deserialize)]
pub struct TextOptions {
    /// The types of some or all columns.
    #[serde(with = "types::as_json")]
    pub schema: Fields,
    /// Reads every column that has no declared type as strings.
    pub all_text: bool,
    pub delimiter: Option<u8>,
    /// What stands before a quote inside quotes, where that is not another quote.
    pub escape: Option<u8>,
    pub header: Option<bool>,
    pub null_value: Option<String>,
    /// A label such as `latin1`. Without one, text is UTF-8 or has a byte-order mark.
    pub encoding: Option<String>,
    pub skip_rows: Option<usize>,
    pub date_order: Option<DateOrder>,
    /// `.` or `,`.
    pub decimal_separator: Option<u8>,
}

impl TextOptions {
    /// The same options as words of a command line.
    pub fn flags(&self) -> Vec<String> {
        let character = |byte: Option<u8>| byte.map(|byte| char::from(byte).to_string());
        let typed = self.schema.iter().map(|field| {
            format!("{} {}", bucketry_layout::names::quoted(field.name()), types::sql_name(field.data_type()))
        });
        let valued = [
            ("schema", Some(typed.collect::<Vec<_>>().join(", ")).filter(|list| !list.is_empty())),
            ("delimiter", character(self.delimiter)),
            ("escape", character(self.escape)),
            ("header", self.header.map(|header| header.to_string())),
            ("null-value", self.null_value.clone()),
            ("encoding", self.encoding.clone()),
            ("skip-rows", self.skip_rows.map(|rows| rows.to_string())),
            ("date-order", self.date_order.map(|order| ["dmy", "mdy", "ymd"][order as usize].to_owned())),
            ("decimal-separator", character(self.decimal_separator)),
        ];
        let flags = valued.into_iter().filter_map(|(name, value)| Some(format!("--{name}={}", value?)));
        flags.chain(self.all_text.then(|| "--all-text".to_owned())).collect()
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum Format {
    Csv,
    Json,
}

/// How one file is cut into records and cells.
enum Syntax {
    Csv(csv::Table),
    Json(json::Style),
}

impl Syntax {
    fn boundary(&self, text: &[u8]) -> Option<usize> {
        match self {
            Self::Csv(table) => table.dialect.boundary(text),
            Self::Json(style) => style.boundary(text),
        }
    }

    /// The next rows of a block, or `None` at its end.
    fn grid<'a>(&'a self, block: &'a mut Block) -> Result<Option<Grid<'a>>> {
        match self {
            Self::Csv(table) => table.grid(block),
            Self::Json(style) => style.grid(block),
        }
    }
}

pub struct TextSource {
    /// Each with its position among the partitions.
    files: Vec<(DataFile, usize)>,
    format: Format,
    options: TextOptions,
    partitions: Partitions,
    fields: Fields,
    /// How each stored column is read.
    readings: Vec<Reading>,
    thorough: bool,
    zone: Tz,
    observer: Arc<dyn Observer>,
    warned: Once,
}

impl TextSource {
    pub fn open(
        files: Vec<DataFile>,
        format: Format,
        options: &crate::source::FileOptions,
        resources: &Resources,
    ) -> Result<Self> {
        let crate::source::FileOptions { text, known, zone, thorough } = options;
        let declared = |name: &str| {
            [&text.schema, known]
                .into_iter()
                .find_map(|fields| Some(fields[types::position(fields, name)?].data_type().clone()))
        };
        let (partitions, positions) = Partitions::of(&files, Columns::Inferred(&declared), true, *zone)?;
        let declared = |name: &str| declared(name).or(text.all_text.then_some(arrow::datatypes::DataType::Utf8));
        let files = files.into_iter().zip(positions.into_iter().flatten()).collect();
        let mut source = Self {
            files,
            format,
            options: text.clone(),
            partitions,
            fields: Fields::empty(),
            readings: Vec::new(),
            thorough: *thorough,
            zone: *zone,
            observer: resources.observer.clone(),
            warned: Once::new(),
        };
        let mut survey = source.survey(resources)?;
        let mut decided = survey.decide(&declared, text);
        let lacks_named = |fields: &Fields| {
            let is_missing = |name: &str| {
                types::position(fields, name).or(types::position(&source.partitions.fields, name)).is_none()
            };
            text.schema.iter().find(|field| is_missing(field.name())).cloned()
        };
        if !source.thorough
            && !decided.as_ref().is_ok_and(|(fields, _)| !fields.is_empty() && lacks_named(fields).is_none())
        {
            source.thorough = true;
            survey = source.survey(resources)?;
            decided = survey.decide(&declared, text);
        }
        let (stored, readings) = decided?;
        survey.warnings(&declared).for_each(|warning| resources.observer.warn(&warning));
        let first = source.files[0].0.location();
        if stored.is_empty() {
            refuse!("{} holds no rows or columns", first.display());
        }
        if let Some(field) = lacks_named(&stored) {
            types::find(&stored, field.name()).map_err(|cause| {
                Error::from(cause).within(format_args!("--schema does not fit {}", first.display()))
            })?;
        }
        let kept = stored
            .iter()
            .zip(readings)
            .filter(|(field, _)| types::position(&source.partitions.fields, field.name()).is_none());
        let (fields, readings): (Vec<_>, _) = kept.map(|(field, reading)| (field.clone(), reading)).unzip();
        source.fields = types::fields_to_spark(&fields.iter().chain(&source.partitions.fields).cloned().collect())?;
        source.readings = readings;
        Ok(source)
    }

    /// Keeps one of `count` shares of the files, and the types that were found from all.
    pub(crate) fn share(mut self, share: usize, count: usize) -> Self {
        self.files = self.files.into_iter().skip(share).step_by(count).collect();
        self
    }

    /// Every block of every file, with its syntax and partition.
    fn blocks(&self) -> impl Iterator<Item = Result<(Block, Arc<Syntax>, usize)>> + Send {
        self.files.iter().flat_map(move |(file, partition)| {
            let open = || {
                let mut blocks = Blocks::open(file, self.options.encoding.as_deref())?;
                let syntax = match self.format {
                    Format::Csv => Syntax::Csv(sniff::table(&mut blocks, &self.options)?),
                    Format::Json => Syntax::Json(json::Style::sniff(&mut blocks, &self.options)?),
                };
                Ok((blocks, Arc::new(syntax)))
            };
            let mut opened = Some(open());
            std::iter::from_fn(move || {
                let next = opened.take()?.and_then(|(mut blocks, syntax): (Blocks, Arc<Syntax>)| {
                    let Some(block) = blocks.next(|text| syntax.boundary(text))? else { return Ok(None) };
                    opened = Some(Ok((blocks, syntax.clone())));
                    Ok(Some((block, syntax, *partition)))
                });
                next.transpose()
            })
        })
    }

    fn survey(&self, resources: &Resources) -> Result<Survey> {
        if self.thorough {
            resources.observer.stage("finding column types", self.weight());
        }
        let blocks = self.blocks().take(if self.thorough { usize::MAX } else { 1 });
        let surveys = resources.fold(blocks, |survey: &mut Survey, at, (mut block, syntax, _)| {
            if let Syntax::Csv(table) = syntax.as_ref() {
                survey.add_names(&table.names, at);
            }
            let mut rows = 0;
            while (self.thorough || rows < SURVEYED_ROWS)
                && let Some(grid) = syntax.grid(&mut block)?
            {
                survey.add(&grid, at, &self.options)?;
                rows += grid.rows();
            }
            resources.observer.advance(block.weight);
            Ok(())
        })?;
        Ok(Survey::merge(surveys))
    }

    fn batch(&self, grid: &Grid, columns: &[usize], partition: usize) -> Result<Batch> {
        if let Some(start) = grid.left_out {
            let warning = || {
                format!(
                    "{}: this row is left out, like any other whose cells are all empty or repeat the header",
                    grid.block.place(start)
                )
            };
            self.warned.call_once(|| self.observer.warn(&warning()));
        }
        let misfit = |message: String| {
            if self.thorough { bucketry_layout::Error(message).into() } else { Error::Misfit(message) }
        };
        // Nearly always a column stands where it stood in the first file.
        let position = |at: usize| {
            let is_named = |name: &String| bucketry_layout::names::same(name, self.fields[at].name());
            if grid.names.get(at).is_some_and(is_named) { Some(at) } else { grid.names.iter().position(is_named) }
        };
        if (0..self.fields.len()).filter_map(position).count() < grid.names.len() {
            return Err(misfit(format!("{} has a column that earlier rows lack", grid.place(0))));
        }
        let stored = columns.iter().filter(|&&at| at < self.readings.len()).map(|&at| match position(at) {
            Some(column) => {
                self.readings[at].build(grid, column, &self.fields[at], &self.options, self.zone).map_err(misfit)
            }
            None => Ok(new_null_array(self.fields[at].data_type(), grid.rows())),
        });
        let wanted = columns.iter().map(|&at| self.fields[at].clone()).collect();
        Ok(Batch {
            columns: self.partitions.complete(partition, &wanted, stored.collect::<Result<_>>()?, grid.rows())?,
            rows: grid.rows(),
        })
    }
}

impl Source for TextSource {
    fn fields(&self) -> Fields {
        self.fields.clone()
    }

    fn morsels(&self, columns: &[usize]) -> Result<Morsels<'_>> {
        let columns: Arc<[usize]> = columns.into();
        Ok(Box::new(self.blocks().map(move |next| {
            let ((mut block, syntax, partition), columns) = (next?, columns.clone());
            let weight = block.weight;
            let batches = std::iter::from_fn(move || {
                Some(syntax.grid(&mut block).transpose()?.and_then(|grid| self.batch(&grid, &columns, partition)))
            });
            Ok(Morsel { task: 0, weight, batches: Box::new(batches) })
        })))
    }

    fn weight(&self) -> Option<u64> {
        Some(self.files.iter().map(|(file, _)| file.size).sum())
    }
}
