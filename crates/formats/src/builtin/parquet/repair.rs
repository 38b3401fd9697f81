//! Repairs of what some writers get wrong in a footer.

use std::sync::Arc;

use parquet::{
    arrow::ARROW_SCHEMA_META_KEY,
    basic::{ConvertedType, SortOrder, Type},
    errors::Result,
    file::{
        metadata::{ColumnChunkMetaData, FileMetaData, ParquetMetaData, ParquetMetaDataBuilder},
        statistics::Statistics,
    },
    schema::types::{SchemaDescriptor, Type as Node, TypePtr},
};

/// The bytes `PAR1` come first, so no page starts before this.
const FIRST_PAGE: i64 = 4;

/// The footer with its faults mended. An `INTERVAL` becomes its 12 plain bytes, of which the
/// library would drop the months.
pub(super) fn repaired(footer: ParquetMetaData) -> Result<ParquetMetaData> {
    let file_metadata = footer.file_metadata();
    let rows = footer
        .row_groups()
        .iter()
        .map(|group| group.num_rows().max(0))
        .fold(0, i64::saturating_add);
    // An Arrow schema says whether an interval counts months or days, and its writer stores no
    // other part.
    let is_from_arrow = file_metadata
        .key_value_metadata()
        .into_iter()
        .flatten()
        .any(|note| note.key == ARROW_SCHEMA_META_KEY);
    let mut root = file_metadata.schema_descr().root_schema_ptr();
    if !is_from_arrow {
        root = with_plain_intervals(&root)?;
    }
    // The library would copy all the row groups to change one.
    let mut chunks = footer.row_groups().iter().flat_map(|group| group.columns());
    if rows == file_metadata.num_rows()
        && *root == *file_metadata.schema()
        && !chunks.any(|chunk| has_signed_byte_bounds(chunk) || has_false_dictionary(chunk))
    {
        return Ok(footer);
    }

    let file_metadata = FileMetaData::new(
        file_metadata.version(),
        rows,
        file_metadata.created_by().map(str::to_owned),
        file_metadata.key_value_metadata().cloned(),
        Arc::new(SchemaDescriptor::new(root)),
        file_metadata.column_orders().cloned(),
    );

    let mut old = footer.into_builder();
    let mut groups = old.take_row_groups();
    for chunk in groups.iter_mut().flat_map(|group| group.columns_mut()) {
        repair_chunk(chunk)?;
    }
    Ok(ParquetMetaDataBuilder::new(file_metadata)
        .set_row_groups(groups)
        .set_page_index(old.take_page_index())
        .build())
}

/// Drops the statistics and the dictionary offset of a column chunk, if they would mislead.
fn repair_chunk(chunk: &mut ColumnChunkMetaData) -> Result<()> {
    if has_signed_byte_bounds(chunk) {
        *chunk = chunk.clone().into_builder().clear_statistics().build()?;
    }
    if has_false_dictionary(chunk) {
        *chunk = chunk
            .clone()
            .into_builder()
            .set_dictionary_page_offset(None)
            .build()?;
    }
    Ok(())
}

/// Some writers give the offset 0 where there is no dictionary.
fn has_false_dictionary(chunk: &ColumnChunkMetaData) -> bool {
    chunk
        .dictionary_page_offset()
        .is_some_and(|offset| offset < FIRST_PAGE)
}

/// Whether a chunk's bounds are in the wrong order for its type. The deprecated `min` and `max`
/// were found by signed comparison, which is not the order of bytes or unsigned numbers.
fn has_signed_byte_bounds(chunk: &ColumnChunkMetaData) -> bool {
    let has_other_order = match chunk.column_type() {
        Type::BYTE_ARRAY | Type::FIXED_LEN_BYTE_ARRAY => true,
        Type::INT32 | Type::INT64 => chunk.column_descr().sort_order() == SortOrder::UNSIGNED,
        _ => false,
    };
    let is_deprecated = |bounds: &Statistics| {
        bounds.is_min_max_deprecated()
            && bounds.min_bytes_opt().or(bounds.max_bytes_opt()).is_some()
    };
    has_other_order && chunk.statistics().is_some_and(is_deprecated)
}

/// `node` with each `INTERVAL` in it as plain bytes of a fixed length.
fn with_plain_intervals(node: &TypePtr) -> Result<TypePtr> {
    Ok(match &**node {
        Node::GroupType { basic_info, fields } => {
            let fields = fields
                .iter()
                .map(with_plain_intervals)
                .collect::<Result<_>>()?;
            Arc::new(Node::GroupType {
                basic_info: basic_info.clone(),
                fields,
            })
        }
        Node::PrimitiveType {
            basic_info,
            type_length,
            ..
        } if basic_info.converted_type() == ConvertedType::INTERVAL => {
            let bytes = Node::primitive_type_builder(basic_info.name(), Type::FIXED_LEN_BYTE_ARRAY);
            Arc::new(
                bytes
                    .with_repetition(basic_info.repetition())
                    .with_length(*type_length)
                    .build()?,
            )
        }
        _ => node.clone(),
    })
}
