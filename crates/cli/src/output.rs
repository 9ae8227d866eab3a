//! Prints results as a table, CSV or JSON. Values are spelled as Spark casts them to strings.

use std::io::{BufWriter, StdoutLock, Write};
use std::sync::Arc;

use arrow::array::{Array, AsArray, RecordBatch};
use arrow::datatypes::{DataType, FieldRef, Fields};
use bucketry::text::{Tz, printable, strings};
use bucketry::{Error, Lake, Rows, Statement};
use serde_json::Value;

use crate::arguments::Format;
use crate::summary::Summary;
use crate::terminal::Terminal;
use crate::{Failure, Result};

/// A table's columns are as wide as this many first rows need, so that a long result is not held in memory.
const MEASURED_ROWS: usize = 10_000;

pub struct Output {
    pub format: Format,
    pub terminal: Arc<Terminal>,
}

type Cells = Vec<Option<String>>;

fn rows_of(batch: &RecordBatch, cells: impl Fn(&dyn Array) -> Result<Cells, Error>) -> Result<Vec<Cells>, Error> {
    let mut columns =
        batch.columns().iter().map(|column| Ok(cells(column)?.into_iter())).collect::<Result<Vec<_>, Error>>()?;
    Ok((0..batch.num_rows()).map(|_| columns.iter_mut().filter_map(Iterator::next).collect()).collect())
}

/// Each value as JSON text. Numbers keep all their digits.
fn json(array: &dyn Array, zone: Tz) -> Result<Cells, Error> {
    let joined =
        |parts: Cells| parts.into_iter().map(|part| part.unwrap_or("null".into())).collect::<Vec<_>>().join(",");
    let each = |value: &dyn Fn(usize) -> Result<String, Error>| {
        (0..array.len()).map(|row| array.is_valid(row).then(|| value(row)).transpose()).collect()
    };
    match array.data_type() {
        DataType::List(_) => each(&|row| Ok(format!("[{}]", joined(json(&array.as_list::<i32>().value(row), zone)?)))),
        DataType::Struct(fields) => {
            let members =
                array.as_struct().columns().iter().map(|member| json(member, zone)).collect::<Result<Vec<_>, _>>()?;
            each(&|row| {
                Ok(object(
                    fields
                        .iter()
                        .map(|field| field.name().as_str())
                        .zip(members.iter().map(|member| member[row].as_deref())),
                ))
            })
        }
        DataType::Map(..) => each(&|row| {
            let entries = array.as_map().value(row);
            let (keys, values) = (strings(entries.column(0), zone)?, json(entries.column(1), zone)?);
            Ok(object(keys.iter().flatten().map(String::as_str).zip(values.iter().map(Option::as_deref))))
        }),
        kind => {
            let is_bare = |text: &str| {
                *kind == DataType::Boolean || (kind.is_numeric() && text.ends_with(|c: char| c.is_ascii_digit()))
            };
            Ok(strings(array, zone)?
                .into_iter()
                .map(|text| text.map(|text| if is_bare(&text) { text } else { Value::from(text).to_string() }))
                .collect())
        }
    }
}

fn object<'a>(members: impl Iterator<Item = (&'a str, Option<&'a str>)>) -> String {
    format!(
        "{{{}}}",
        members
            .map(|(name, value)| format!("{}:{}", Value::from(name), value.unwrap_or("null")))
            .collect::<Vec<_>>()
            .join(",")
    )
}

/// Null is nothing, and an empty string is a pair of quotes.
fn csv_line<'a>(out: &mut impl Write, cells: impl Iterator<Item = Option<&'a str>>) -> std::io::Result<()> {
    let cell = |cell: Option<&str>| match cell {
        Some(text) if text.is_empty() || text.contains([',', '"', '\n', '\r']) => {
            format!("\"{}\"", text.replace('"', "\"\""))
        }
        plain => plain.unwrap_or_default().to_owned(),
    };
    writeln!(out, "{}", cells.map(cell).collect::<Vec<_>>().join(","))
}

fn table(out: &mut impl Write, fields: &Fields, mut rows: impl Iterator<Item = Result<Cells, Error>>) -> Result<()> {
    let first = rows.by_ref().take(MEASURED_ROWS).collect::<Result<Vec<_>, _>>()?;
    if let ([field], [row]) = (&fields[..], &first[..])
        && matches!(field.name().as_str(), "plan" | "createtab_stmt")
    {
        return Ok(row
            .iter()
            .flatten()
            .flat_map(|text| text.lines())
            .try_for_each(|line| writeln!(out, "{}", printable(line)))?);
    }
    let header: Cells = fields.iter().map(|field| Some(field.name().clone())).collect();
    let shown = |cell: &Option<String>| printable(cell.as_deref().unwrap_or("NULL"));
    let width = |at: usize| first.iter().chain([&header]).map(|row| shown(&row[at]).chars().count()).max().unwrap_or(0);
    let widths: Vec<_> = (0..fields.len()).map(width).collect();
    let rule = format!("+{}", widths.iter().map(|width| "-".repeat(width + 2) + "+").collect::<String>());
    let line = |row: &Cells| {
        let cell = |((cell, &width), field): ((_, &usize), &FieldRef)| {
            let text = shown(cell);
            let gap = " ".repeat(width.saturating_sub(text.chars().count()));
            if field.data_type().is_numeric() { format!(" {gap}{text} |") } else { format!(" {text}{gap} |") }
        };
        format!("|{}", row.iter().zip(&widths).zip(fields).map(cell).collect::<String>())
    };
    writeln!(out, "{rule}\n{}\n{rule}", line(&header))?;
    for row in first.iter().cloned().map(Ok).chain(rows) {
        writeln!(out, "{}", line(&row?))?;
    }
    Ok(writeln!(out, "{rule}")?)
}

/// A short result as the text of a table.
pub fn as_table(rows: Rows, zone: Tz) -> Result<String, Error> {
    let (batch, mut text) = (rows.concat()?, Vec::new());
    let rows = rows_of(&batch, |array| Ok(strings(array, zone)?))?;
    // Neither these rows nor a write to memory can fail.
    let _ = table(&mut text, batch.schema().fields(), rows.into_iter().map(Ok));
    Ok(String::from_utf8_lossy(&text).into_owned())
}

/// Whether a statement changes a table or the catalog.
fn is_change(statement: &Statement) -> bool {
    matches!(
        statement,
        Statement::CreateTable(_)
            | Statement::Insert(_)
            | Statement::CreateView { temporary: false, .. }
            | Statement::Drop { .. }
            | Statement::CreateDatabase { .. }
            | Statement::DropDatabase { .. }
            | Statement::Repair { .. }
            | Statement::Optimize { .. }
    )
}

impl Output {
    fn open(&self) -> BufWriter<StdoutLock<'static>> {
        self.terminal.clear();
        BufWriter::new(std::io::stdout().lock())
    }

    pub fn text(&self, text: &str) -> Result<()> {
        let mut out = self.open();
        writeln!(out, "{}", text.trim_end_matches('\n').trim_end_matches(' '))?;
        Ok(out.flush()?)
    }

    pub fn run_script(&self, lake: &Lake, text: &str) -> Result<()> {
        let statements = bucketry::parse(text).map_err(Error::from)?;
        let last_change = statements.iter().rposition(is_change);
        for (at, statement) in statements.into_iter().enumerate() {
            match lake.execute(statement)?.map_or(Ok(()), |rows| self.rows(rows, lake.time_zone())) {
                // A closed pipe alone would count as success.
                Err(Failure::Output(cause)) if last_change.is_some_and(|last| last > at) => {
                    let message = format!("cannot print statement {}'s rows, so the rest did not run: {cause}", at + 1);
                    return Err(Error::Io(message).into());
                }
                outcome => outcome?,
            }
            self.terminal.clear();
        }
        Ok(())
    }

    pub fn rows(&self, rows: Rows, zone: Tz) -> Result<()> {
        let (fields, format) = (rows.schema().fields().clone(), self.format);
        let cells =
            |array: &dyn Array| if format == Format::Json { json(array, zone) } else { Ok(strings(array, zone)?) };
        let mut rows = rows
            .flat_map(|batch| match batch.and_then(|batch| rows_of(&batch, cells)) {
                Ok(rows) => rows.into_iter().map(Ok).collect(),
                Err(error) => vec![Err(error)],
            })
            .peekable();
        // A query that fails at once prints no header.
        rows.next_if(Result::is_err).transpose()?;
        let mut out = self.open();
        match format {
            Format::Table => table(&mut out, &fields, rows)?,
            Format::Csv => {
                csv_line(&mut out, fields.iter().map(|field| Some(field.name().as_str())))?;
                rows.try_for_each(|row| Ok::<_, Failure>(csv_line(&mut out, row?.iter().map(Option::as_deref))?))?;
            }
            Format::Json => {
                write!(out, "[")?;
                for (at, row) in rows.enumerate() {
                    let row = row?;
                    write!(
                        out,
                        "{}{}",
                        if at == 0 { "" } else { ",\n " },
                        object(fields.iter().map(|field| field.name().as_str()).zip(row.iter().map(Option::as_deref)))
                    )?;
                }
                writeln!(out, "]")?;
            }
        }
        Ok(out.flush()?)
    }

    pub fn summary(&self, summary: &Summary) -> Result<()> {
        match self.format {
            Format::Table => self.text(&summary.text),
            Format::Json => self.text(&summary.fields.to_string()),
            Format::Csv => {
                let text = |value: &Value| {
                    (!value.is_null()).then(|| value.as_str().map_or_else(|| value.to_string(), str::to_owned))
                };
                let mut out = self.open();
                if summary.checkup.is_some() && summary.records().is_empty() {
                    writeln!(out, "target,kind,cause,summary,evidence,explanation,command,cost")?;
                }
                for (at, record) in summary.records().iter().filter_map(Value::as_object).enumerate() {
                    if at == 0 {
                        csv_line(&mut out, record.keys().map(|name| Some(name.as_str())))?;
                    }
                    csv_line(&mut out, record.values().map(text).collect::<Cells>().iter().map(Option::as_deref))?;
                }
                Ok(out.flush()?)
            }
        }
    }
}
