//! Rows that this process holds, as a table.

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::stats::Precision;
use datafusion::common::{Result, Statistics};
use datafusion::logical_expr::{Expr, TableType};

use crate::dialect::engine_schema;
use crate::exec::read::Read;
use crate::exec::{Node, Plan};

pub struct Held {
    pub name: String,
    /// Its weight is its number of rows.
    pub rows: Arc<dyn bucketry_storage::Source>,
}

impl std::fmt::Debug for Held {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.name)
    }
}

#[async_trait]
impl TableProvider for Held {
    fn schema(&self) -> SchemaRef {
        engine_schema(&self.rows.fields())
    }

    fn table_type(&self) -> TableType {
        TableType::Temporary
    }

    async fn scan(
        &self,
        _session: &dyn Session,
        columns: Option<&[usize]>,
        _filters: &[Expr],
        _limit: Option<usize>,
    ) -> Result<Plan> {
        let columns = columns.map_or_else(|| (0..self.rows.fields().len()).collect(), <[_]>::to_vec);
        let (schema, source) = (Arc::new(self.schema().project(&columns)?), self.rows.clone());
        let rows = source.weight().unwrap_or(0) as usize;
        let statistics = Statistics::new_unknown(&schema)
            .with_num_rows(Precision::Inexact(rows))
            .with_total_byte_size(Precision::Inexact(rows * (1 + 16 * columns.len())));
        let read = Read { name: self.name.clone(), columns, open: Arc::new(move |_, _| Ok(source.clone())) };
        Ok(Node::new(read, Vec::new(), schema, 1).with_statistics(statistics.into()).plan())
    }
}
