//! What the cells of each column could all be, and the choice of a type from that.

use arrow::datatypes::{DataType, Fields};
use bucketry_layout::{names, refuse, types};

use super::build::{Reading, boolean};
use super::dates::{DateOrder, Moment};
use super::grid::{Form, Grid, is_null_word};
use super::numbers::{self, Number, SEPARATORS};
use super::{TextOptions, nested};
use crate::Result;

/// A reading that has failed so often is not tried again. Fewer failures may be typing errors in a declared column.
const GIVE_UP: u64 = 16;
const ORDERS: [DateOrder; 3] = [DateOrder::DayFirst, DateOrder::MonthFirst, DateOrder::YearFirst];

/// Whether a cell could be a number or a date.
pub fn is_typed(cell: &[u8]) -> bool {
    let cell = cell.trim_ascii();
    SEPARATORS.iter().any(|&separator| Number::parse(cell, separator).is_some())
        || ORDERS.iter().any(|&order| Moment::parse(cell, order).is_some())
}

/// What holds for a column's numbers under one decimal separator.
#[derive(Clone, Copy, Default)]
struct Numbers {
    /// How many cells are no such number.
    misses: u64,
    has_code: bool,
    has_fraction: bool,
    beyond_bigint: bool,
    beyond_double: bool,
    has_special: bool,
    whole_digits: i32,
    scale: i32,
}

impl Numbers {
    fn of(cell: &[u8], separator: u8) -> Self {
        if let Some((_, _, scale)) = numbers::plain(cell, separator, 15) {
            return Self {
                has_fraction: scale > 0,
                whole_digits: (cell.len() - scale) as i32,
                scale: scale as i32,
                ..Self::default()
            };
        }
        let Some(number) = Number::parse(cell, separator) else {
            let has_special = numbers::special_float(cell).is_some();
            return Self { misses: u64::from(!has_special), has_special, ..Self::default() };
        };
        Self {
            has_code: number.is_code,
            has_fraction: !number.is_whole,
            beyond_bigint: number.scaled(0).is_none_or(|value| i64::try_from(value).is_err()),
            beyond_double: !number.fits_double(),
            whole_digits: number.digits.map_or(99, |digits| digits.unsigned_abs().max(1).ilog10() as i32 + 1)
                - number.scale,
            scale: number.scale,
            ..Self::default()
        }
    }

    fn merge(&mut self, other: Self) {
        self.misses += other.misses;
        self.has_code |= other.has_code;
        self.has_fraction |= other.has_fraction;
        self.beyond_bigint |= other.beyond_bigint;
        self.beyond_double |= other.beyond_double;
        self.has_special |= other.has_special;
        (self.whole_digits, self.scale) = (self.whole_digits.max(other.whole_digits), self.scale.max(other.scale));
    }

    /// The type that changes none of the numbers.
    fn data_type(self) -> Option<DataType> {
        match self {
            Self { misses: 1.., .. } | Self { has_code: true, .. } => None,
            Self { has_fraction: false, has_special: false, beyond_bigint, .. } => {
                (!beyond_bigint).then_some(DataType::Int64)
            }
            Self { beyond_double: false, .. } => Some(DataType::Float64),
            _ => (!self.has_special && self.whole_digits + self.scale <= 38)
                .then_some(DataType::Decimal128(38, self.scale as i8)),
        }
    }
}

/// A cell that reads in two ways, and the number of its block.
type Doubt = Option<(usize, String)>;

#[derive(Clone, Default)]
struct Evidence {
    name: String,
    /// The block where the column first appears, and how many columns were known by then.
    first_seen: (usize, usize),
    has_value: bool,
    not_boolean: bool,
    numbers: [Numbers; 2],
    date_misses: [u64; 3],
    has_time: bool,
    values: u64,
    /// The first cell that is neither a number nor a date.
    odd_cell: Doubt,
    number_doubt: Doubt,
    date_doubt: Doubt,
    nested: Option<DataType>,
    allows_decimal_comma: bool,
    /// Spreadsheets use semicolons where the comma is the decimal separator.
    has_semicolons: bool,
}

impl Evidence {
    fn add(&mut self, cell: &[u8], form: Form, doubt: impl Fn() -> Doubt) {
        let cell = cell.trim_ascii();
        if form == Form::Bare && is_null_word(cell) {
            return;
        }
        if form == Form::Nested || self.nested.is_some() {
            let own = if form == Form::Nested { nested::type_of(cell) } else { DataType::Utf8 };
            let before = self.nested.take().unwrap_or(if self.has_value { DataType::Utf8 } else { DataType::Null });
            (self.nested, self.has_value) = (Some(nested::unite(&before, &own)), true);
            return;
        }
        (self.has_value, self.values) = (true, self.values + 1);
        self.not_boolean = self.not_boolean || form != Form::Bare || boolean(cell).is_none();
        for (numbers, separator) in
            self.numbers.iter_mut().zip(SEPARATORS).filter(|(numbers, _)| numbers.misses < GIVE_UP)
        {
            numbers.merge(if form == Form::Bare {
                Numbers::of(cell, separator)
            } else {
                Numbers { misses: 1, ..Numbers::default() }
            });
        }
        if self.number_doubt.is_none() && self.fits_both_separators() && numbers::has_separator(cell) {
            self.number_doubt = doubt();
        }
        let moments =
            [0, 1, 2].map(|at| (self.date_misses[at] < GIVE_UP).then(|| Moment::parse(cell, ORDERS[at])).flatten());
        self.date_misses.iter_mut().zip(&moments).for_each(|(misses, moment)| *misses += u64::from(moment.is_none()));
        if self.odd_cell.is_none()
            && self.numbers.iter().all(|numbers| numbers.misses > 0)
            && !self.date_misses.contains(&0)
        {
            self.odd_cell = doubt();
        }
        self.has_time |= moments.iter().flatten().any(|moment| moment.time.is_some());
        if self.date_doubt.is_none()
            && moments.iter().flatten().any(|moment| Some(moment) != moments.iter().flatten().next())
        {
            self.date_doubt = doubt();
        }
    }

    fn merge(&mut self, other: Self) {
        if other.first_seen < self.first_seen {
            (self.first_seen, self.name) = (other.first_seen, other.name);
        }
        let seen = |known: Option<DataType>, has_value| {
            known.unwrap_or(if has_value { DataType::Utf8 } else { DataType::Null })
        };
        if self.nested.is_some() || other.nested.is_some() {
            self.nested =
                Some(nested::unite(&seen(self.nested.take(), self.has_value), &seen(other.nested, other.has_value)));
        }
        self.has_value |= other.has_value;
        self.not_boolean |= other.not_boolean;
        self.has_time |= other.has_time;
        self.values += other.values;
        self.odd_cell = self.odd_cell.take().into_iter().chain(other.odd_cell).min();
        self.allows_decimal_comma |= other.allows_decimal_comma;
        self.has_semicolons |= other.has_semicolons;
        self.numbers.iter_mut().zip(other.numbers).for_each(|(own, other)| own.merge(other));
        self.date_misses.iter_mut().zip(other.date_misses).for_each(|(own, other)| *own += other);
        self.number_doubt = self.number_doubt.take().into_iter().chain(other.number_doubt).min();
        self.date_doubt = self.date_doubt.take().into_iter().chain(other.date_doubt).min();
    }

    fn fits_both_separators(&self) -> bool {
        self.numbers.iter().all(|numbers| numbers.misses == 0)
    }

    /// The separator that the column's own cells prove.
    fn proven_separator(&self) -> Option<usize> {
        match self.numbers.map(|numbers| numbers.misses == 0) {
            [true, false] => Some(0),
            [false, true] if self.allows_decimal_comma => Some(1),
            _ => None,
        }
    }

    /// `usual` is the separator that the file's other columns prove.
    fn separator(&self, options: &TextOptions, usual: Option<usize>, declared: bool) -> Result<usize> {
        let said = options.decimal_separator.map(|separator| usize::from(separator == b','));
        if let Some(known) = said.or(self.proven_separator()).or((!self.allows_decimal_comma).then_some(0)) {
            return Ok(known);
        }
        let Some((_, cell)) = self.number_doubt.as_ref().filter(|_| self.fits_both_separators()) else {
            return Ok(usize::from(declared && self.numbers[1].misses < self.numbers[0].misses));
        };
        match usual {
            Some(usual) => Ok(usual),
            // Dots alone, in a file with no sign of decimal commas.
            None if !self.numbers[1].has_fraction && !self.has_semicolons => Ok(0),
            None => refuse!(
                "{cell} in column '{}' could be a fraction or thousands. Pass --decimal-separator ',' or '.'.",
                self.name
            ),
        }
    }

    /// The orders that read the most cells. If there are several, they read those cells alike.
    fn date_orders(&self, options: &TextOptions) -> Result<Vec<usize>> {
        if let Some(said) = ORDERS.iter().position(|order| Some(*order) == options.date_order) {
            return Ok(vec![said]);
        }
        let fewest = self.date_misses.iter().min();
        let best: Vec<_> = (0..ORDERS.len()).filter(|&at| Some(&self.date_misses[at]) == fewest).collect();
        match &self.date_doubt {
            Some((_, cell)) if best.len() > 1 => refuse!(
                "{cell} in column '{}' could be more than one date. Pass --date-order dmy, mdy or ymd, or keep it as text with --schema.",
                self.name
            ),
            _ => Ok(best),
        }
    }

    fn decide(
        &self,
        declared: Option<DataType>,
        options: &TextOptions,
        usual: Option<usize>,
    ) -> Result<(DataType, Reading)> {
        let mut reading = Reading {
            separator: b'.',
            is_separator_open: false,
            order: DateOrder::DayFirst,
            rival_orders: [None; 2],
            is_declared: declared.is_some(),
            is_unseen: !self.has_value,
        };
        let mut data_type = declared.or_else(|| self.nested.as_ref().map(nested::finish));
        if !self.has_value {
            reading.separator = options.decimal_separator.unwrap_or(b'.');
            return Ok((data_type.unwrap_or(DataType::Utf8), reading));
        }
        if data_type.as_ref().is_none_or(DataType::is_numeric) {
            let separator = self.separator(options, usual, reading.is_declared)?;
            reading.separator = SEPARATORS[separator];
            reading.is_separator_open = options.decimal_separator.is_none()
                && self.allows_decimal_comma
                && self.fits_both_separators()
                && self.number_doubt.is_none();
            data_type = data_type.or(self.numbers[separator].data_type());
        }
        if data_type.as_ref().map_or(self.date_misses.contains(&0), DataType::is_temporal) {
            let orders = self.date_orders(options)?;
            let order = orders[0];
            reading.order = ORDERS[order];
            reading.rival_orders = [1usize, 2].map(|rank| orders.get(rank).map(|&at| ORDERS[at]));
            let found = if self.has_time { types::timestamp() } else { DataType::Date32 };
            data_type = data_type.or((self.date_misses[order] == 0).then_some(found));
        }
        Ok((data_type.unwrap_or(if self.not_boolean { DataType::Utf8 } else { DataType::Boolean }), reading))
    }
}

/// The evidence of all columns.
#[derive(Default)]
pub struct Survey {
    columns: Vec<Evidence>,
}

impl Survey {
    /// `likely` is tried before the other positions.
    fn column(&mut self, name: &str, likely: usize, first_seen: (usize, usize)) -> &mut Evidence {
        let likely = Some(likely).filter(|&at| self.columns.get(at).is_some_and(|known| known.name == name));
        let at = likely
            .or_else(|| self.columns.iter().position(|known| names::same(&known.name, name)))
            .unwrap_or_else(|| {
                self.columns.push(Evidence { name: name.to_owned(), first_seen, ..Evidence::default() });
                self.columns.len() - 1
            });
        &mut self.columns[at]
    }

    pub fn add_names(&mut self, names: &[String], block: usize) {
        for (at, name) in names.iter().enumerate() {
            self.column(name, at, (block, self.columns.len()));
        }
    }

    pub fn add(&mut self, grid: &Grid, block: usize, options: &TextOptions) -> Result<()> {
        for (at, name) in grid.names.iter().enumerate() {
            let evidence = self.column(name, at, (block, self.columns.len()));
            evidence.allows_decimal_comma |= grid.delimiter != b',';
            evidence.has_semicolons |= grid.delimiter == b';';
            for (row, (cell, form)) in
                grid.column(at, options.null_value.as_deref()).enumerate().filter_map(|(row, cell)| Some((row, cell?)))
            {
                evidence.add(cell, form, || {
                    Some((block, format!("{}: '{}'", grid.place(row), String::from_utf8_lossy(cell))))
                });
            }
        }
        if self.columns.len() > types::MAX_COLUMNS {
            refuse!("{}: there are more columns than the limit of {}", grid.place(0), types::MAX_COLUMNS);
        }
        Ok(())
    }

    pub fn merge(surveys: Vec<Self>) -> Self {
        let mut all = Self::default();
        for evidence in surveys.into_iter().flat_map(|survey| survey.columns) {
            all.column(&evidence.name, evidence.first_seen.1, evidence.first_seen).merge(evidence);
        }
        all.columns.sort_by_key(|evidence| evidence.first_seen);
        all
    }

    /// Names the cells that alone keep a column of numbers or dates from being one.
    pub fn warnings<'a>(&'a self, declared: &'a dyn Fn(&str) -> Option<DataType>) -> impl Iterator<Item = String> + 'a {
        self.columns.iter().filter(|evidence| declared(&evidence.name).is_none()).filter_map(|evidence| {
            let misses = evidence.numbers.iter().map(|numbers| numbers.misses).chain(evidence.date_misses).min()?;
            let (_, cell) = evidence.odd_cell.as_ref().filter(|_| misses < GIVE_UP && 3 * misses <= evidence.values)?;
            Some(format!(
                "{cell} makes column '{}' text. If it means no value, pass --null-value; --schema sets the type.",
                evidence.name
            ))
        })
    }

    pub fn decide(
        &self,
        declared: &dyn Fn(&str) -> Option<DataType>,
        options: &TextOptions,
    ) -> Result<(Fields, Vec<Reading>)> {
        let mut proven = self.columns.iter().filter_map(Evidence::proven_separator);
        let usual = proven.next().filter(|&first| proven.all(|other| other == first));
        let column = |evidence: &Evidence| {
            let (data_type, reading) = evidence.decide(declared(&evidence.name), options, usual)?;
            Ok((types::field(&evidence.name, data_type), reading))
        };
        let (fields, readings): (Vec<_>, _) =
            self.columns.iter().map(column).collect::<Result<Vec<_>>>()?.into_iter().unzip();
        Ok((fields.into(), readings))
    }
}
