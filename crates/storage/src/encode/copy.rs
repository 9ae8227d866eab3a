//! Takes over a row group of another file without decoding it.

use parquet::column::writer::ColumnCloseResult;
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::schema::types::ColumnDescriptor;

use super::{Chunk, Encoder, RowGroup, Stored, pages};
use crate::Result;
use crate::parquet_file::ParquetFile;

impl Encoder {
    /// Whether the pages and statistics of a row group mean the same in our file.
    pub fn can_copy(&self, file: &ParquetFile, row_group: usize) -> bool {
        let shape = |leaf: &ColumnDescriptor| {
            let levels = (leaf.max_def_level(), leaf.max_rep_level());
            (leaf.path().clone(), leaf.physical_type(), leaf.type_length(), levels)
        };
        let chunks = file.metadata().row_group(row_group).columns();
        let codec = std::mem::discriminant(&pages::parquet_codec(self.compression));
        file.is_stored_as(&self.fields)
            && chunks.iter().map(|chunk| shape(chunk.column_descr())).eq(self
                .schema
                .columns()
                .iter()
                .map(|leaf| shape(leaf)))
            && chunks.iter().all(|chunk| std::mem::discriminant(&chunk.compression()) == codec)
    }

    /// `file` has its page index loaded.
    pub fn copy(&self, file: &ParquetFile, row_group: usize) -> Result<RowGroup> {
        let (metadata, pages) = (file.metadata(), file.pages_of(row_group));
        let (group, index) = (metadata.row_group(row_group), metadata.page_index_for_row_group(row_group));
        let chunk = |(leaf, theirs): (usize, &ColumnChunkMetaData)| {
            let builder = ColumnChunkMetaData::builder(self.schema.column(leaf))
                .set_compression(theirs.compression())
                .set_encodings(theirs.encodings().collect())
                .set_total_compressed_size(theirs.compressed_size())
                .set_total_uncompressed_size(theirs.uncompressed_size())
                .set_num_values(theirs.num_values())
                .set_dictionary_page_offset(theirs.dictionary_page_offset())
                .set_data_page_offset(theirs.data_page_offset());
            let builder =
                theirs.statistics().cloned().into_iter().fold(builder, |builder, all| builder.set_statistics(all));
            let close = ColumnCloseResult {
                bytes_written: theirs.compressed_size() as u64,
                rows_written: group.num_rows() as u64,
                metadata: builder.build()?,
                bloom_filter: None,
                column_index: index.column_index(leaf).cloned(),
                offset_index: index.offset_index(leaf).cloned(),
            };
            Ok(Chunk { pages: Stored::Elsewhere(pages.clone()), close })
        };
        let chunks = group.columns().iter().enumerate().map(chunk).collect::<Result<_>>()?;
        Ok(RowGroup { rows: group.num_rows() as usize, chunks })
    }
}
