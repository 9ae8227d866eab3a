//! Puts the rows of a write's kind of source into a plan.

use std::sync::Arc;

use bucketry_layout::types;
use bucketry_storage::source::Batch;
use bucketry_storage::{Resources, Source};
use datafusion::common::Result;
use datafusion::execution::TaskContext;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::stream::RecordBatchReceiverStream;

use super::scan::one_nan;
use super::{Batches, Node, Operator, batch, resources};
use crate::error::engine;

/// Opens the source of one partition.
pub type Open = Arc<dyn Fn(usize, &Resources) -> crate::Result<Arc<dyn Source>> + Send + Sync>;

pub struct Read {
    pub name: String,
    pub columns: Vec<usize>,
    pub open: Open,
}

impl Operator for Read {
    fn describe(&self, _node: &Node, _analyzed: bool) -> Vec<String> {
        vec![format!("Scan {}", self.name)]
    }

    fn execute(&self, node: &Node, partition: usize, context: Arc<TaskContext>) -> Result<Batches> {
        let (schema, columns, open) = (node.schema(), self.columns.clone(), self.open.clone());
        let mut builder = RecordBatchReceiverStream::builder(schema.clone(), 2);
        let (sender, resources) = (builder.tx(), resources(&context)?);
        builder.spawn_blocking(move || {
            let source = open(partition, &resources)?;
            for morsel in source.morsels(&columns).map_err(engine)? {
                for next in morsel.map_err(engine)?.batches {
                    let Batch { columns, rows } = resources.check_cancelled().and(next).map_err(engine)?;
                    let typed = columns
                        .iter()
                        .zip(schema.fields())
                        .map(|(array, field)| types::conform(array, field.data_type()).map(one_nan));
                    let rows = batch(&schema, typed.collect::<Result<_, _>>().map_err(engine)?, rows);
                    if sender.blocking_send(rows).is_err() {
                        return Ok(());
                    }
                }
            }
            Ok(())
        });
        Ok(builder.build())
    }
}
