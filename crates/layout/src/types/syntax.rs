//! Types as Spark's SQL spells them: `decimal(10,2)`, `array<struct<a:int>>`.

use arrow::datatypes::{DataType, Fields, IntervalUnit, TimeUnit};

use super::{MAX_NESTING, TIMESTAMP_NTZ, array_of, field, fields_to_spark, map_of, map_parts, timestamp, to_spark};
use crate::{Error, Result, names, refuse};

/// The name that Spark prints for a type.
pub fn sql_name(data_type: &DataType) -> String {
    use DataType::*;
    let name = match data_type {
        Null => "void",
        Boolean => "boolean",
        Int8 => "tinyint",
        Int16 => "smallint",
        Int32 => "int",
        Int64 => "bigint",
        Float32 => "float",
        Float64 => "double",
        Date32 => "date",
        Utf8 => "string",
        Binary => "binary",
        Timestamp(_, Some(_)) => "timestamp",
        Timestamp(_, None) => "timestamp_ntz",
        Interval(IntervalUnit::YearMonth) => "interval year to month",
        Duration(_) => "interval day to second",
        Interval(IntervalUnit::DayTime) => "interval day",
        Interval(IntervalUnit::MonthDayNano) => "interval",
        Decimal128(precision, scale) => return format!("decimal({precision},{scale})"),
        List(element) => return format!("array<{}>", sql_name(element.data_type())),
        Map(entry, _) => {
            let (key, value) = map_parts(entry);
            return format!("map<{},{}>", sql_name(key), sql_name(value));
        }
        Struct(fields) => {
            let members = fields.iter().map(|f| format!("{}:{}", identifier(f.name()), sql_name(f.data_type())));
            return format!("struct<{}>", members.collect::<Vec<_>>().join(","));
        }
        other => return to_spark(other).map_or_else(|_| other.to_string(), |spark| sql_name(&spark)),
    };
    name.to_owned()
}

pub(super) fn identifier(name: &str) -> String {
    let plain = !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    if plain { name.to_owned() } else { names::quoted(name) }
}

/// Reads one type.
pub fn parse_type(text: &str) -> Result<DataType> {
    let mut reader = Reader { rest: text };
    let data_type = reader.data_type(0)?;
    reader.end()?;
    Ok(data_type)
}

/// Reads a list such as `id BIGINT, zip STRING`.
pub fn parse_columns(text: &str) -> Result<Fields> {
    let mut reader = Reader { rest: text };
    let fields = reader.fields(0)?;
    reader.end()?;
    fields_to_spark(&fields)
}

struct Reader<'a> {
    rest: &'a str,
}

impl Reader<'_> {
    fn unexpected(&self, wanted: &str) -> Error {
        let found: String = self.rest.trim().chars().take(30).collect();
        Error(format!("expected {wanted} at '{found}'. Columns are written like: id BIGINT, price DECIMAL(10,2)"))
    }

    fn end(&self) -> Result<()> {
        if self.rest.trim().is_empty() { Ok(()) } else { Err(self.unexpected("a comma or the end")) }
    }

    fn take(&mut self, symbol: char) -> bool {
        self.rest.trim_start().strip_prefix(symbol).map(|rest| self.rest = rest).is_some()
    }

    fn expect(&mut self, symbol: char) -> Result<()> {
        if self.take(symbol) { Ok(()) } else { Err(self.unexpected(&format!("'{symbol}'"))) }
    }

    fn word(&mut self) -> String {
        let text = self.rest.trim_start();
        let (word, rest) = text.split_at(text.find(|c: char| !c.is_alphanumeric() && c != '_').unwrap_or(text.len()));
        self.rest = rest;
        word.to_owned()
    }

    fn name(&mut self) -> Result<String> {
        if !self.take('`') {
            return Some(self.word()).filter(|word| !word.is_empty()).ok_or_else(|| self.unexpected("a column name"));
        }
        let mut name = String::new();
        loop {
            let (part, rest) = self.rest.split_once('`').ok_or_else(|| self.unexpected("a closing back quote"))?;
            name.push_str(part);
            self.rest = rest.strip_prefix('`').unwrap_or(rest);
            if !rest.starts_with('`') {
                return Ok(name);
            }
            name.push('`');
        }
    }

    fn number(&mut self) -> Result<u32> {
        self.word().parse().map_err(|_| self.unexpected("a number"))
    }

    fn fields(&mut self, depth: usize) -> Result<Fields> {
        let mut fields = Vec::new();
        loop {
            let name = self.name()?;
            self.take(':');
            fields.push(field(name, self.data_type(depth)?));
            if !self.take(',') {
                return Ok(fields.into());
            }
        }
    }

    fn data_type(&mut self, depth: usize) -> Result<DataType> {
        if depth > MAX_NESTING {
            refuse!("a type nests more than {MAX_NESTING} deep");
        }
        let word = self.word().to_ascii_lowercase();
        Ok(match word.as_str() {
            "boolean" | "bool" => DataType::Boolean,
            "tinyint" | "byte" => DataType::Int8,
            "smallint" | "short" => DataType::Int16,
            "int" | "integer" => DataType::Int32,
            "bigint" | "long" => DataType::Int64,
            "float" | "real" => DataType::Float32,
            "double" => DataType::Float64,
            "date" => DataType::Date32,
            "binary" => DataType::Binary,
            "timestamp" | "timestamp_ltz" => timestamp(),
            "timestamp_ntz" => TIMESTAMP_NTZ,
            "string" | "varchar" | "text" => {
                if self.take('(') {
                    self.word();
                    self.expect(')')?;
                }
                DataType::Utf8
            }
            "char" => refuse!("CHAR(n) is not supported, because Spark pads it with spaces. Use STRING."),
            "decimal" | "dec" | "numeric" => self.decimal()?,
            "interval" => self.interval()?,
            "array" | "map" | "struct" => {
                let close = if word == "map" && self.take('(') { ')' } else { self.expect('<').map(|()| '>')? };
                let nested = match word.as_str() {
                    "array" => array_of(self.data_type(depth + 1)?),
                    "struct" => DataType::Struct(self.fields(depth + 1)?),
                    _ => {
                        let key = self.data_type(depth + 1)?;
                        self.expect(',')?;
                        map_of(key, self.data_type(depth + 1)?)
                    }
                };
                self.expect(close)?;
                nested
            }
            "" => return Err(self.unexpected("a type")),
            _ => refuse!("'{word}' is not a supported type. Use Spark's names, such as BIGINT, STRING or DATE."),
        })
    }

    fn decimal(&mut self) -> Result<DataType> {
        let (mut precision, mut scale) = (10, 0);
        if self.take('(') {
            precision = self.number()?;
            if self.take(',') {
                scale = self.number()?;
            }
            self.expect(')')?;
        }
        if !(1..=38).contains(&precision) || scale > precision {
            refuse!("DECIMAL({precision},{scale}) is not valid: the precision is 1 to 38, and the scale at most that");
        }
        Ok(DataType::Decimal128(precision as u8, scale as i8))
    }

    fn interval(&mut self) -> Result<DataType> {
        let unit = self.word().to_ascii_lowercase();
        let before = self.rest;
        if self.word().eq_ignore_ascii_case("to") {
            self.word();
        } else {
            self.rest = before;
        }
        match unit.as_str() {
            "year" | "month" => Ok(DataType::Interval(IntervalUnit::YearMonth)),
            "day" | "hour" | "minute" | "second" => Ok(DataType::Duration(TimeUnit::Microsecond)),
            _ => Err(self.unexpected("an interval unit")),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn printed_types_are_read_back() {
        for text in
            ["decimal(38,10)", "map<string,array<struct<a:int,`b ``c`:timestamp_ntz>>>", "interval day to second"]
        {
            assert_eq!(sql_name(&parse_type(text).unwrap()), text);
        }
    }

    #[test]
    fn bad_column_lists_name_their_fault() {
        let fault = |text: &str| parse_columns(text).unwrap_err().0;
        assert!(fault("id BIGGINT").contains("'biggint'"));
        assert!(fault("id int, ID int").contains("two columns"));
        assert!(fault(&format!("a {}", "array<".repeat(10_000))).contains("nests"));
    }
}
