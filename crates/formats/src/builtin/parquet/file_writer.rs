//! A Parquet file whose statistics every reader understands.
//!
//! The `parquet` crate says that floats are in IEEE 754's total order, which Polars 1 and other
//! readers of the format's earlier versions refuse. It cannot be told otherwise, so the footer is
//! held back, and says "the type's own order" instead.

use std::io::{self, Write};

use parquet::{
    column::writer::ColumnCloseResult,
    errors::{ParquetError, Result},
    file::{
        properties::WriterPropertiesPtr,
        statistics::{Statistics, ValueStatistics},
        writer::SerializedFileWriter,
    },
    schema::types::TypePtr,
};

/// A column's order is a Thrift union of empty structs, which takes three bytes. The first names
/// the member.
const TYPE_ORDER: [u8; 3] = [0x1c, 0, 0];
const TOTAL_ORDER: [u8; 3] = [0x2c, 0, 0];
/// The orders are the footer's last field. After them come its end, its length and the magic
/// number.
const BYTES_AFTER_ORDERS: usize = 1 + 4 + 4;

/// The `parquet` crate's file writer, with a [`finish`](Self::finish) that rewrites the columns'
/// orders.
pub(super) struct FileWriter<W: Write + Send> {
    pub inner: SerializedFileWriter<HeldBack<W>>,
}

/// A sink that can be made to keep what it is given.
pub(super) struct HeldBack<W> {
    sink: W,
    /// While this is set, bytes are added to it and do not reach the sink.
    held: Option<Vec<u8>>,
}

impl<W: Write + Send> FileWriter<W> {
    pub fn new(sink: W, schema: TypePtr, properties: WriterPropertiesPtr) -> Result<Self> {
        Ok(Self {
            inner: SerializedFileWriter::new(HeldBack { sink, held: None }, schema, properties)?,
        })
    }

    /// Writes the footer.
    pub fn finish(mut self) -> Result<()> {
        let leaves = self.inner.schema_descr().num_columns();
        self.inner.inner_mut().held = Some(Vec::new());
        let HeldBack { mut sink, held } = self.inner.into_inner()?;
        let mut tail = held.unwrap_or_default();

        let orders_end = tail.len() - BYTES_AFTER_ORDERS;
        let orders_start = orders_end - TYPE_ORDER.len() * leaves;
        for order in tail[orders_start..orders_end].chunks_mut(TYPE_ORDER.len()) {
            if *order != TYPE_ORDER && *order != TOTAL_ORDER {
                return Err(ParquetError::General(
                    "the footer does not end with the columns' orders".into(),
                ));
            }
            order.copy_from_slice(&TYPE_ORDER);
        }

        sink.write_all(&tail)?;
        Ok(sink.flush()?)
    }
}

/// Makes the bounds of a column of floats hold in the type's own order.
///
/// That order has no place for NaN, and engines that take it for the largest number would skip it.
/// So a chunk with one gets no bounds.
pub(super) fn with_portable_statistics(mut chunk: ColumnCloseResult) -> Result<ColumnCloseResult> {
    fn portable<T: Copy + Default + PartialEq + std::ops::Neg<Output = T>>(
        statistics: &ValueStatistics<T>,
        has_nan: bool,
    ) -> ValueStatistics<T> {
        // The two zeros are equal in the type's own order, so bounds must take in both.
        let zero = T::default();
        let min = statistics
            .min_opt()
            .map(|&min| if min == zero { -zero } else { min });
        let max = statistics
            .max_opt()
            .map(|&max| if max == zero { zero } else { max });
        let nulls = statistics.null_count_opt();
        let portable = if has_nan {
            ValueStatistics::new(None, None, None, nulls, false)
        } else {
            ValueStatistics::new(min, max, None, nulls, false)
        };
        portable.with_backwards_compatible_min_max(statistics.is_min_max_backwards_compatible())
    }

    let Some(statistics) = chunk.metadata.statistics() else {
        return Ok(chunk);
    };
    let has_nan = statistics.nan_count_opt().is_some_and(|count| count > 0);
    let statistics = match statistics {
        Statistics::Float(floats) => Statistics::Float(portable(floats, has_nan)),
        Statistics::Double(doubles) => Statistics::Double(portable(doubles, has_nan)),
        _ => return Ok(chunk),
    };
    chunk.metadata = chunk
        .metadata
        .into_builder()
        .set_statistics(statistics)
        .build()?;
    if has_nan {
        chunk.column_index = None;
    }
    Ok(chunk)
}

impl<W: Write> Write for HeldBack<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        match &mut self.held {
            Some(held) => held.write(bytes),
            None => self.sink.write(bytes),
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
