//! Sends fragments between the client, the scheduler and executors. Ballista's own nodes go to its own codec.

use std::sync::Arc;

use arrow::ipc::reader::StreamReader;
use arrow::ipc::writer::StreamWriter;
use ballista_core::serde::BallistaPhysicalExtensionCodec;
use datafusion::common::{Result, internal_datafusion_err};
use datafusion::execution::TaskContext;
use datafusion_proto::physical_plan::{PhysicalExtensionCodec, PhysicalProtoConverterExtension};

use super::fragment::{Fragment, Order};
use super::worker::Worker;
use crate::exec::Plan;

/// No protobuf message starts with a zero. Then come three numbers, the schema and the job.
const MARK: &[u8] = b"\0bucketry-stage-1";

/// Without a worker, fragments can be passed on but not run.
#[derive(Default)]
pub struct Codec {
    worker: Option<Arc<Worker>>,
    ballista: BallistaPhysicalExtensionCodec,
}

impl Codec {
    pub fn new(worker: Worker) -> Self {
        Self { worker: Some(worker.into()), ..Self::default() }
    }
}

impl std::fmt::Debug for Codec {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Codec")
    }
}

impl PhysicalExtensionCodec for Codec {
    fn try_decode(
        &self,
        bytes: &[u8],
        inputs: &[Plan],
        context: &TaskContext,
        converter: &dyn PhysicalProtoConverterExtension,
    ) -> Result<Plan> {
        let Some(own) = bytes.strip_prefix(MARK) else {
            return self.ballista.try_decode(bytes, inputs, context, converter);
        };
        let cut_off = || internal_datafusion_err!("a stage is cut off");
        let (numbers, rest) = own.split_at_checked(24).ok_or_else(cut_off)?;
        let number = |at: usize| u64::from_le_bytes(numbers.as_chunks().0[at]);
        let (schema, job) = rest.split_at_checked(number(2) as usize).ok_or_else(cut_off)?;
        let order = Order { job: job.into(), fingerprint: number(0), stage: number(1) as usize };
        Ok(Fragment::plan(order, inputs.to_vec(), StreamReader::try_new(schema, None)?.schema(), self.worker.clone()))
    }

    fn try_encode(
        &self,
        plan: Plan,
        bytes: &mut Vec<u8>,
        converter: &dyn PhysicalProtoConverterExtension,
    ) -> Result<()> {
        let Some(Fragment { order, .. }) = plan.downcast_ref() else {
            return self.ballista.try_encode(plan, bytes, converter);
        };
        let schema = StreamWriter::try_new(Vec::new(), &plan.schema())?.into_inner()?;
        let numbers = [order.fingerprint, order.stage as u64, schema.len() as u64].map(u64::to_le_bytes);
        bytes.extend([MARK, numbers.as_flattened(), &schema, &order.job].concat());
        Ok(())
    }
}
