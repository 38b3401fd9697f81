//! Columns are found by field id, whatever has happened to the schema.

use std::sync::Arc;

use arrow::{
    array::{
        ArrayRef, FixedSizeBinaryArray, FixedSizeListArray, Float32Array, Int32Array, ListArray,
        StructArray,
    },
    buffer::OffsetBuffer,
    datatypes::Field,
};
use fatwood_formats::schema;
use serde_json::json;

use crate::{
    reading::{assert_fails, open, rows},
    table::{Column, Table, column, field, ids, with, woods},
};

fn ints(values: &[i32]) -> ArrayRef {
    Arc::new(Int32Array::from(values.to_vec()))
}

fn structs(fields: Vec<Column>) -> ArrayRef {
    let fields = fields
        .into_iter()
        .map(|(field, values)| (Arc::new(field), values));
    Arc::new(StructArray::from(Vec::from_iter(fields)))
}

fn without_id((field, values): Column) -> Column {
    let field = Field::new(field.name(), field.data_type().clone(), true);
    (field, values)
}

#[test]
fn a_table_without_snapshots_has_its_columns_and_no_rows() {
    let map = json!({"type": "map", "key-id": 8, "key": "string", "value-id": 9, "value": "uuid"});
    let list = json!({"type": "list", "element-id": 7, "element": "fixed[3]"});
    let mut table = Table::new(&[
        field(1, "a", "decimal(9, 2)"),
        field(2, "b", "time"),
        field(3, "c", "timestamp"),
        field(4, "d", "timestamptz"),
        field(5, "e", list),
        field(6, "f", map),
    ]);
    table.save();

    let expected = "a DECIMAL(9,2), b TIME, c TIMESTAMP_NTZ, d TIMESTAMP, e ARRAY<BINARY>, \
                    f MAP<STRING, STRING>";
    let input = open(&table.files()).unwrap();
    let columns = input.description().schema.fields();
    assert_eq!(schema::to_text(columns.iter().map(AsRef::as_ref)), expected);
    assert!(rows(&table.files()).is_empty());
}

#[test]
fn columns_are_renamed_swapped_promoted_dropped_and_added_again() {
    let mut table = Table::new(&[
        field(1, "a", "int"),
        field(2, "b", "float"),
        field(3, "c", "int"),
    ]);
    let file = table.data(vec![
        column(1, "a", ints(&[1])),
        column(2, "b", Arc::new(Float32Array::from(vec![0.5]))),
        column(3, "c", ints(&[3])),
    ]);
    table.commit(0, &[file]);
    table.evolve(&[
        field(2, "a", "double"),
        field(1, "b", "long"),
        field(4, "c", "int"),
    ]);
    table.save();
    assert_eq!(rows(&table.files()), ["0.5 1 null"]);
}

#[test]
fn the_fields_of_structs_in_lists_evolve_too() {
    let points = |fields: &[_]| {
        let element = json!({"type": "struct", "fields": fields});
        field(
            1,
            "points",
            json!({"type": "list", "element-id": 2, "element": element}),
        )
    };
    let mut table = Table::new(&[points(&[field(3, "x", "int"), field(4, "y", "int")])]);
    let items = structs(vec![
        column(3, "x", ints(&[1, 2])),
        column(4, "y", ints(&[3, 4])),
    ]);
    let (item, items) = column(2, "element", items);
    let item = Arc::new(item);
    let fixed = FixedSizeListArray::new(item.clone(), 2, items.clone(), None);
    let lists = ListArray::new(item, OffsetBuffer::from_lengths([2]), items, None);
    let file = table.data(vec![column(1, "points", Arc::new(lists))]);
    let other = table.data(vec![column(1, "points", Arc::new(fixed))]);
    table.commit(0, &[file, other]);

    table.evolve(&[points(&[field(4, "x", "long"), field(5, "y", "int")])]);
    table.save();
    assert_eq!(
        rows(&table.files()),
        ["[{x: 3, y: null}, {x: 4, y: null}]"; 2]
    );
}

#[test]
fn a_file_without_ids_needs_a_name_mapping() {
    let mut table = Table::new(&[field(1, "number", "long"), field(2, "wood", "string")]);
    let file = table.data(vec![
        without_id(ids([7])),
        without_id(woods(&[Some("oak")])),
    ]);
    table.commit(0, &[file]);
    assert_fails(&table.files(), "no field ids");

    let mapping =
        json!([{"field-id": 1, "names": ["number", "id"]}, {"field-id": 2, "names": ["wood"]}]);
    table.metadata["properties"] = json!({"schema.name-mapping.default": mapping.to_string()});
    table.save();
    assert_eq!(rows(&table.files()), ["7 oak"]);

    // The column is dropped, and another gets its name in capitals.
    table.evolve(&[field(1, "number", "long"), field(3, "WOOD", "string")]);
    let mapping = json!([{"field-id": 1, "names": ["id"]}, {"field-id": 3, "names": ["WOOD"]}]);
    table.metadata["properties"] = json!({"schema.name-mapping.default": mapping.to_string()});
    table.save();
    assert_eq!(rows(&table.files()), ["7 null"]);
}

#[test]
fn a_uuid_needs_no_annotation_in_its_file() {
    let mut table = Table::new(&[field(1, "key", "uuid")]);
    let bytes = FixedSizeBinaryArray::try_from_iter([255_u128.to_be_bytes()].into_iter()).unwrap();
    let file = table.data(vec![column(1, "key", Arc::new(bytes))]);
    table.commit(0, &[file]);
    assert_eq!(
        rows(&table.files()),
        ["00000000-0000-0000-0000-0000000000ff"]
    );
}

#[test]
fn a_struct_without_ids_is_not_read_as_nulls() {
    let point = json!({"type": "struct", "fields": [field(2, "x", "int")]});
    let mut table = Table::new(&[field(1, "point", point)]);
    let points = structs(vec![without_id(column(2, "x", ints(&[1])))]);
    let file = table.data(vec![column(1, "point", points)]);
    table.commit(0, &[file]);
    assert_fails(&table.files(), "no field ids");
}

#[test]
fn an_identity_partition_fills_a_column_that_a_file_lacks() {
    let mut table = Table::simple();
    let spec = table.partition_by(2, "identity");
    let oak = with(table.data(vec![ids([1, 2])]), json!({"part": "oak"}));
    let unknown = table.data(vec![ids([3])]);
    table.commit(spec, &[oak, unknown]);
    assert_eq!(rows(&table.files()), ["1 oak", "2 oak", "3 null"]);
}
