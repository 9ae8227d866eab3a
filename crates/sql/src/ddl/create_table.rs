//! `CREATE TABLE`, with Spark's layout clauses and Redshift's `DISTKEY` and `SORTKEY`.

use arrow::datatypes::{DataType, FieldRef};
use bucketry_layout::{LayoutRequest, refuse, size, types};
use sqlparser::tokenizer::Token;

use super::Reader;
use crate::{CreateTable, Error, Result};

impl Reader<'_> {
    pub(super) fn create_table(&mut self, replace: bool) -> Result<CreateTable> {
        self.expect("EXTERNAL TABLE|TABLE")?;
        let mut table = CreateTable {
            replace,
            if_not_exists: self.take("IF NOT EXISTS"),
            name: self.name()?,
            ..CreateTable::default()
        };
        let mut columns = Vec::new();
        if self.peek() == Token::LParen && !self.sees_query() {
            columns = self.list(|reader| reader.column(&mut table.layout))?;
        }
        while self.clause(&mut table, &mut columns)? {}
        if self.take("AS") || self.sees_query() {
            if !columns.is_empty() {
                refuse!("CREATE TABLE ... AS SELECT takes its columns from the query. Leave out the column list.");
            }
            table.query = Some(self.query()?);
        }
        // The key of a folder that is adopted can be found from its rows.
        let adopts = table.location.is_some() && table.query.is_none() && columns.is_empty();
        if table.layout.buckets.is_some() && table.layout.bucket_by.is_none() && !adopts {
            refuse!("INTO n BUCKETS needs a key: add CLUSTERED BY (...)");
        }
        table.columns = types::fields_to_spark(&columns.into())?;
        Ok(table)
    }

    /// Reads one clause, and returns false if none comes next.
    fn clause(&mut self, table: &mut CreateTable, columns: &mut Vec<FieldRef>) -> Result<bool> {
        let layout = &mut table.layout;
        if self.take("USING|STORED AS") {
            let format = self.identifier()?;
            if !format.eq_ignore_ascii_case("parquet") {
                refuse!("tables are Parquet, so the format {format} is not supported. Write USING parquet.");
            }
        } else if self.take("PARTITIONED BY") {
            layout.partition_by = Some(self.list(|reader| {
                let name = reader.identifier()?;
                if !matches!(reader.peek(), Token::Comma | Token::RParen) {
                    columns.push(types::field(&name, reader.data_type()?));
                }
                Ok(name)
            })?);
        } else if self.take("CLUSTERED BY|DISTKEY") {
            layout.bucket_by = Some(self.list(Self::identifier)?);
        } else if self.take("SORTED BY|COMPOUND SORTKEY|SORTKEY") {
            layout.sort_by = Some(self.list(|reader| {
                let name = reader.identifier()?;
                if reader.take("DESC") {
                    refuse!("cannot sort by {name} DESC: Spark's sorted buckets are ascending");
                }
                reader.take("ASC");
                Ok(name)
            })?);
        } else if self.take("INTO") {
            layout.buckets = Some(self.constant()?.unwrap_or_default().parse()?);
            self.expect("BUCKETS")?;
        } else if self.take("LOCATION") {
            table.location = Some(self.string()?);
        } else if self.take("OPTIONS|TBLPROPERTIES") {
            self.list(|reader| reader.option(table))?;
        } else if self.take("COMMENT") {
            self.string()?;
        } else {
            return Ok(self.take("DISTSTYLE KEY|DISTSTYLE EVEN|DISTSTYLE AUTO"));
        }
        Ok(true)
    }

    fn option(&mut self, table: &mut CreateTable) -> Result<()> {
        let key = self.string().or_else(|_| Ok::<_, Error>(self.name()?.join(".")))?;
        let _ = self.parser.consume_token(&Token::Eq);
        let value = self.constant()?.unwrap_or_default();
        match key.to_ascii_lowercase().as_str() {
            "path" => table.location = Some(value),
            "compression" | "parquet.compression" => table.layout.compression = Some(value.parse()?),
            "targetsize" => table.layout.target_size = Some(size::parse(&value)?),
            "clusterby" => table.layout.cluster_by = Some(bucketry_layout::names::split_comma_list(&value)),
            "maxrecordsperfile" => {
                let count: u64 =
                    value.parse().map_err(|_| Error(format!("maxRecordsPerFile must be a number, not '{value}'")))?;
                table.layout.max_records_per_file = Some(count).filter(|&count| count > 0);
            }
            _ => refuse!(
                "the table option '{key}' is not supported. The options are path, compression, targetSize, clusterBy and maxRecordsPerFile."
            ),
        }
        Ok(())
    }

    fn column(&mut self, layout: &mut LayoutRequest) -> Result<FieldRef> {
        let (name, data_type) = (self.identifier()?, self.data_type()?);
        loop {
            if self.take("DISTKEY") {
                layout.bucket_by.get_or_insert_default().push(name.clone());
            } else if self.take("SORTKEY") {
                layout.sort_by.get_or_insert_default().push(name.clone());
            } else if self.take("COMMENT") {
                self.string()?;
            } else if self.take("ENCODE") {
                self.identifier()?;
            } else if !self.take("NOT NULL") {
                // As in Spark, a Parquet table's columns are nullable whatever is declared.
                return Ok(types::field(name, data_type));
            }
        }
    }

    fn data_type(&mut self) -> Result<DataType> {
        if self.take("DOUBLE PRECISION") {
            return Ok(DataType::Float64);
        }
        let ((), text) = self.with_text(|reader| {
            let mut depth = 0;
            let ends =
                |reader: &Self| ["NOT", "COMMENT", "DISTKEY", "SORTKEY", "ENCODE"].iter().any(|word| reader.sees(word));
            while reader.peek() != Token::EOF
                && (depth > 0 || !(matches!(reader.peek(), Token::Comma | Token::RParen) || ends(reader)))
            {
                depth += match reader.parser.next_token().token {
                    Token::LParen | Token::Lt => 1,
                    Token::RParen | Token::Gt => -1,
                    Token::ShiftRight => -2,
                    _ => 0,
                };
            }
            Ok(())
        })?;
        types::parse_type(&text)
    }
}
