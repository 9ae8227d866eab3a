//! Turns a column of cells into an array. A cell that its type would change is a fault, never a null.

use std::sync::Arc;

use arrow::array::{ArrayRef, BinaryArray, BooleanArray, NullBufferBuilder, PrimitiveArray};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::compute::cast;
use arrow::datatypes::*;
use bucketry_layout::text::Tz;
use bucketry_layout::types;

use super::dates::{self, DateOrder, Moment};
use super::grid::{Form, Grid, is_null_word};
use super::numbers::{self, Number};
use super::{TextOptions, nested};
use crate::column::append;

const POWERS: [f64; 16] = [1e0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15];

/// How the cells of a column are spelled.
#[derive(Debug, Clone, Copy)]
pub struct Reading {
    pub separator: u8,
    /// Whether the survey met no `.` or `,` that could settle `separator`, so that a number with one is news.
    pub is_separator_open: bool,
    pub order: DateOrder,
    /// The orders that fit the survey as well as `order`. A date that one of them reads differently is news.
    pub rival_orders: [Option<DateOrder>; 2],
    /// Whether the user or the table chose the type. If so `007` is a number, and a long fraction a double.
    pub is_declared: bool,
    /// Whether the survey met no value, so that any value is news.
    pub is_unseen: bool,
}

pub fn boolean(cell: &[u8]) -> Option<bool> {
    [("true", true), ("false", false)]
        .iter()
        .find(|(word, _)| cell.eq_ignore_ascii_case(word.as_bytes()))
        .map(|word| word.1)
}

/// The cells of one column.
struct Cells<'a> {
    grid: &'a Grid<'a>,
    column: usize,
    null_value: Option<&'a str>,
}

impl Cells<'_> {
    /// Parses each cell with `quick`, and else trimmed with `full`. Fails with the row of a cell that neither takes.
    fn primitive<T: ArrowPrimitiveType>(
        &self,
        data_type: &DataType,
        quick: impl Fn(&[u8]) -> Option<T::Native>,
        full: impl Fn(&[u8]) -> Option<T::Native>,
    ) -> Result<ArrayRef, usize> {
        let (mut values, mut nulls) = (vec![T::Native::default(); self.grid.rows()], Vec::new());
        for (row, (value, cell)) in values.iter_mut().zip(self.grid.column(self.column, self.null_value)).enumerate() {
            match cell.map(|(cell, _)| (quick(cell), cell)) {
                Some((Some(parsed), _)) => *value = parsed,
                Some((None, cell)) if !is_null_word(cell.trim_ascii()) => {
                    *value = full(cell.trim_ascii()).ok_or(row)?;
                }
                _ => nulls.push(row),
            }
        }
        Ok(Arc::new(PrimitiveArray::<T>::new(values.into(), self.nulls(&nulls)).with_data_type(data_type.clone())))
    }

    fn bytes(&self) -> ArrayRef {
        let size = self.grid.spans(self.column).map(|span| span.len()).sum();
        let (mut data, mut offsets) = (Vec::with_capacity(size), Vec::with_capacity(self.grid.rows() + 1));
        let (text, mut nulls) = (self.grid.text.as_ref(), Vec::new());
        offsets.push(0);
        let cells = self.grid.column(self.column, self.null_value).zip(self.grid.spans(self.column));
        for (row, (cell, span)) in cells.enumerate() {
            match cell {
                Some(_) => append(&text[span.start..], span.len(), &mut data),
                None => nulls.push(row),
            }
            offsets.push(data.len() as i32);
        }
        Arc::new(BinaryArray::new(OffsetBuffer::new(offsets.into()), data.into(), self.nulls(&nulls)))
    }

    fn nulls(&self, rows: &[usize]) -> Option<NullBuffer> {
        let mut nulls = NullBufferBuilder::new_with_len(self.grid.rows());
        rows.iter().for_each(|&row| nulls.set_bit(row, false));
        nulls.finish()
    }
}

impl Reading {
    /// Fails with a message that names the file, line, column and value.
    pub fn build(
        self,
        grid: &Grid,
        column: usize,
        field: &Field,
        options: &TextOptions,
        zone: Tz,
    ) -> Result<ArrayRef, String> {
        let cells = Cells { grid, column, null_value: options.null_value.as_deref() };
        self.array(&cells, field.data_type(), zone).map_err(|row| {
            let cell = grid.column(column, None).nth(row).flatten().map_or(&[][..], |(cell, _)| cell);
            let shown: String = String::from_utf8_lossy(cell).chars().take(60).collect();
            format!(
                "{}: '{shown}' in column '{}' cannot be stored as {} without change. Mend it, choose another type \
                 with --schema, or pass --null-value if it means no value.",
                grid.place(row),
                field.name(),
                types::sql_name(field.data_type())
            )
        })
    }

    fn moment(self, cell: &[u8]) -> Option<Moment> {
        let moment = Moment::parse(cell, self.order)?;
        // Every order reads an ISO date alike, so the commonest spelling is parsed once.
        let is_certain = cell.get(..10).and_then(dates::iso_date).is_some()
            || self
                .rival_orders
                .iter()
                .flatten()
                .filter_map(|&rival| Moment::parse(cell, rival))
                .all(|other| other == moment);
        is_certain.then_some(moment)
    }

    fn array(self, cells: &Cells, data_type: &DataType, zone: Tz) -> Result<ArrayRef, usize> {
        use DataType::*;
        let Self { separator, is_separator_open, is_declared, is_unseen, .. } = self;
        let is_news = |(cell, form): (&[u8], Form)| match data_type {
            Utf8 | Binary if is_declared => false,
            _ if is_unseen => form != Form::Bare || !is_null_word(cell.trim_ascii()),
            // A JSON string is text, even if it holds digits or more JSON.
            _ => {
                !is_declared
                    && form == Form::String
                    && (data_type.is_numeric() || data_type.is_nested() || *data_type == Boolean)
            }
        };
        if (is_unseen || !cells.grid.forms.is_empty())
            && let Some(row) =
                cells.grid.column(cells.column, cells.null_value).position(|cell| cell.is_some_and(is_news))
        {
            return Err(row);
        }
        let number = |cell: &[u8]| {
            if is_separator_open && numbers::has_separator(cell) {
                return None;
            }
            Number::parse(cell, separator).filter(|number| is_declared || !number.is_code)
        };
        let plain = |cell: &[u8], max_digits: usize| {
            numbers::plain(cell, separator, max_digits).filter(|&(_, _, scale)| scale == 0 || !is_separator_open)
        };
        macro_rules! integer {
            ($kind:ty) => {
                cells.primitive::<$kind>(
                    data_type,
                    |cell| match numbers::plain(cell, separator, 18)? {
                        (negative, digits, 0) => if negative { -digits } else { digits }.try_into().ok(),
                        _ => None,
                    },
                    |cell| number(cell).filter(|number| is_declared || number.is_whole)?.scaled(0)?.try_into().ok(),
                )
            };
        }
        // Up to 15 digits and their power of ten are exact in a double, so one division rounds rightly.
        let quick_float = |cell: &[u8]| {
            let (negative, digits, scale) = plain(cell, 15)?;
            Some(digits as f64 / POWERS[scale] * if negative { -1.0 } else { 1.0 })
        };
        let full_float = |cell: &[u8]| {
            numbers::special_float(cell)
                .or_else(|| number(cell).filter(|number| is_declared || number.fits_double())?.float())
        };
        match data_type {
            Int8 => integer!(Int8Type),
            Int16 => integer!(Int16Type),
            Int32 => integer!(Int32Type),
            Int64 => integer!(Int64Type),
            Float64 => cells.primitive::<Float64Type>(data_type, quick_float, full_float),
            Float32 => {
                let narrow = |wide: f64| Some(wide as f32).filter(|narrow| narrow.is_finite() == wide.is_finite());
                cells.primitive::<Float32Type>(
                    data_type,
                    |cell| narrow(quick_float(cell)?),
                    |cell| narrow(full_float(cell)?),
                )
            }
            &Decimal128(precision, scale) => {
                let fits = |digits: &i128| Decimal128Type::is_valid_decimal_precision(*digits, precision);
                let quick = |cell: &[u8]| {
                    let (negative, digits, own) = plain(cell, 18)?;
                    let factor = 10i64.checked_pow((scale as usize).checked_sub(own)? as u32)?;
                    Some(i128::from(if negative { -digits } else { digits }) * i128::from(factor)).filter(fits)
                };
                cells.primitive::<Decimal128Type>(data_type, quick, |cell| number(cell)?.scaled(scale).filter(fits))
            }
            Date32 => {
                let is_day =
                    |moment: &Moment| moment.time.is_none_or(|time| is_declared && time == chrono::NaiveTime::MIN);
                let full = |cell: &[u8]| Some(self.moment(cell).filter(is_day)?.date.to_epoch_days());
                cells.primitive::<Date32Type>(data_type, |cell| Some(dates::iso_date(cell)?.to_epoch_days()), full)
            }
            Timestamp(_, instants) => {
                let parse =
                    |cell: &[u8]| Some(self.moment(cell)?.instant(if instants.is_some() { zone } else { Tz::UTC }));
                cells.primitive::<TimestampMicrosecondType>(data_type, parse, parse)
            }
            Boolean => {
                let digit =
                    |cell: &[u8]| [b"0", b"1"].iter().position(|digit| is_declared && *digit == cell).map(|at| at == 1);
                let parse = |cell: &[u8]| boolean(cell).or_else(|| digit(cell)).map(i8::from);
                let flags = cells.primitive::<Int8Type>(&Int8, parse, parse)?;
                Ok(Arc::new(BooleanArray::from_unary(
                    arrow::array::AsArray::as_primitive::<Int8Type>(&flags),
                    |flag| flag != 0,
                )))
            }
            Utf8 | Binary => cast(&cells.bytes(), data_type).map_err(|_| 0),
            _ => nested::build(cells.grid.column(cells.column, cells.null_value), data_type, is_declared),
        }
    }
}
