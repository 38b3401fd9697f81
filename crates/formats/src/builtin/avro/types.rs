//! The Avro types that SQL lacks, as Spark reads them.

use std::sync::Arc;

use arrow_array::{
    Array, ArrayRef, RecordBatch, StructArray, UInt32Array, UnionArray, cast::AsArray,
};
use arrow_schema::{
    DataType::{self, *},
    Field, UnionFields,
};
use arrow_select::{take::take, zip::zip};

use super::super::leaves;
use crate::{Result, schema::convert};

/// Turns the UUIDs of `batch` into text, and its unions into types that SQL has.
pub(super) fn with_sql_types(batch: &RecordBatch) -> Result<RecordBatch> {
    leaves::map_batch(batch, &with_sql_type)
}

fn with_sql_type(values: &ArrayRef, field: &Field) -> Result<ArrayRef> {
    let is_uuid = field
        .metadata()
        .get("logicalType")
        .is_some_and(|name| name == "uuid");
    match values.data_type() {
        FixedSizeBinary(16) if is_uuid => Ok(leaves::uuids_as_text(values)),
        Union(branches, _) => without_union(values.as_union(), branches),
        _ => Ok(values.clone()),
    }
}

/// Replaces a union. A single branch besides null stands alone, and two integers or two floats
/// become the wider one. Any other branches become the fields `member0`, `member1` and so on.
fn without_union(union: &UnionArray, branches: &UnionFields) -> Result<ArrayRef> {
    // For each branch, an array that is null in the rows of the other branches.
    let mut members = Vec::new();
    for (id, branch) in branches
        .iter()
        .filter(|(_, branch)| !branch.data_type().is_null())
    {
        let place = |row: usize| (union.type_id(row) == id).then(|| union.value_offset(row) as u32);
        let (_, values) = leaves::map(union.child(id), branch, &with_sql_type)?;
        let places = UInt32Array::from_iter((0..union.len()).map(place));
        members.push(take(&values, &places, None)?);
    }

    let types: Vec<&DataType> = members.iter().map(|member| member.data_type()).collect();
    let wider = match types[..] {
        [_] => return Ok(members.remove(0)),
        [Int32, Int64] | [Int64, Int32] => Int64,
        [Float32, Float64] | [Float64, Float32] => Float64,
        _ => {
            let field = |(position, data_type): (usize, &&DataType)| {
                Field::new(format!("member{position}"), (*data_type).clone(), true)
            };
            let fields = types.iter().enumerate().map(field).collect();
            return Ok(Arc::new(StructArray::try_new_with_length(
                fields,
                members,
                union.logical_nulls(),
                union.len(),
            )?));
        }
    };

    let is_first = (0..union.len())
        .map(|row| Some(members[0].is_valid(row)))
        .collect();
    let first = convert(&members[0], &wider)?;
    let second = convert(&members[1], &wider)?;
    Ok(zip(&is_first, &first, &second)?)
}
