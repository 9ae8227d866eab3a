//! Ends a file with a footer that every reader takes.
//!
//! The parquet crate declares IEEE 754 total order for floats, with no way to choose. Polars 1.41 cannot open such a
//! file, and other readers of its age ignore the column's statistics. Ours hold under the older, type-defined order.

use std::io::{self, Write};

use parquet::errors::{ParquetError, Result};
use parquet::file::FOOTER_SIZE;
use parquet::file::writer::SerializedFileWriter;

/// Two cases of the union `ColumnOrder`, in Thrift's compact form.
const TYPE_ORDER: [u8; 3] = [0x1c, 0, 0];
const TOTAL_ORDER: [u8; 3] = [0x2c, 0, 0];

pub struct Sink<W> {
    out: W,
    /// Holds back what follows the last row group.
    end: Option<Vec<u8>>,
}

impl<W: Write + Send> Sink<W> {
    pub(super) fn new(out: W) -> Self {
        Self { out, end: None }
    }

    pub fn finish(mut file: SerializedFileWriter<Self>) -> Result<W> {
        let leaves = file.schema_descr().num_columns();
        file.inner_mut().end = Some(Vec::new());
        let Self { mut out, end } = file.into_inner()?;
        let mut end = end.unwrap_or_default();
        // The orders are the footer's last field, before the byte that ends it.
        let orders = end.len().checked_sub(FOOTER_SIZE + 1).map(|last| end[..last].as_rchunks_mut().1);
        for order in orders.into_iter().flatten().rev().take(leaves) {
            if ![TYPE_ORDER, TOTAL_ORDER].contains(order) {
                return Err(ParquetError::General("a footer does not end in the orders of its columns".into()));
            }
            *order = TYPE_ORDER;
        }
        out.write_all(&end)?;
        Ok(out)
    }
}

impl<W: Write> Write for Sink<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        match &mut self.end {
            Some(end) => end.write(bytes),
            None => self.out.write(bytes),
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        self.out.flush()
    }
}
