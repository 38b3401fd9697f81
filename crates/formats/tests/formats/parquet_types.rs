//! Parquet's types that Arrow's writer does not make, written here column by column.

use std::sync::Arc;

use parquet::{
    data_type::{DataType, FixedLenByteArrayType, Int32Type, Int96, Int96Type},
    file::{metadata::KeyValue, properties::WriterProperties, writer::SerializedFileWriter},
    schema::parser::parse_message_type,
};

use crate::folder::Folder;

/// A folder with `a.parquet`, which has one required column.
fn folder_of<T: DataType>(column: &str, values: &[T::T], spark_version: Option<&str>) -> Folder {
    let schema = parse_message_type(&format!("message m {{ required {column}; }}")).unwrap();
    let notes = spark_version.map(|version| {
        vec![KeyValue::new(
            "org.apache.spark.version".into(),
            version.to_owned(),
        )]
    });
    let properties = WriterProperties::builder()
        .set_key_value_metadata(notes)
        .build();
    let mut writer =
        SerializedFileWriter::new(Vec::new(), Arc::new(schema), Arc::new(properties)).unwrap();
    let mut group = writer.next_row_group().unwrap();
    let mut chunk = group.next_column().unwrap().unwrap();
    chunk.typed::<T>().write_batch(values, None, None).unwrap();
    chunk.close().unwrap();
    group.close().unwrap();
    Folder::with(&[("a.parquet", writer.into_inner().unwrap())])
}

fn table_of<T: DataType>(column: &str, values: &[T::T], spark_version: Option<&str>) -> String {
    folder_of::<T>(column, values, spark_version)
        .table("a.parquet")
        .unwrap()
}

#[test]
fn an_int96_is_an_instant_even_beyond_the_range_of_nanoseconds() {
    const JULIAN_DAY_OF_1970: u32 = 2_440_588;
    let midnight = |days: u32| Int96::from(vec![0, 0, JULIAN_DAY_OF_1970 + days]);
    let found = table_of::<Int96Type>("int96 t", &[midnight(1), midnight(2_932_896)], None);
    assert_eq!(
        found,
        "t TIMESTAMP|1970-01-02T00:00:00Z|9999-12-31T00:00:00Z"
    );
}

#[test]
fn an_interval_never_loses_its_months() {
    let with_months = |months: u32| {
        let value = [months, 3, 4000].map(u32::to_le_bytes).concat();
        folder_of::<FixedLenByteArrayType>(
            "fixed_len_byte_array(12) i (INTERVAL)",
            &[value.into()],
            None,
        )
    };
    assert_eq!(
        with_months(0).table("a.parquet").unwrap(),
        "i INTERVAL DAY TO SECOND|PT259204S"
    );
    assert!(
        with_months(14)
            .table("a.parquet")
            .unwrap_err()
            .to_string()
            .contains("counts months")
    );
}

#[test]
fn a_uuid_is_text() {
    let value = Vec::from_iter(0..16_u8);
    let found = table_of::<FixedLenByteArrayType>(
        "fixed_len_byte_array(16) u (UUID)",
        &[value.into()],
        None,
    );
    assert_eq!(found, "u STRING|00010203-0405-0607-0809-0a0b0c0d0e0f");
}

#[test]
fn a_date_in_sparks_legacy_calendar_keeps_its_fields() {
    let dates =
        |version| table_of::<Int32Type>("int32 d (DATE)", &[-141_428, -141_427], Some(version));
    assert_eq!(dates("2.4.8"), "d DATE|1582-10-04|1582-10-15");
    assert_eq!(dates("3.5.0"), "d DATE|1582-10-14|1582-10-15");
}

#[test]
fn a_list_of_dremios_in_a_columns_metadata_is_skipped() {
    let folder = folder_of::<Int32Type>("int32 n", &[7], None);
    let mut file = std::fs::read(folder.path("a.parquet")).unwrap();
    // The metadata ends with field 13, which counts the pages of each encoding: lastly, one of
    // dictionary keys.
    let last_field_ends = [0x15, 0x10, 0x15, 0x02, 0x00, 0x00];
    let last_field = file
        .windows(6)
        .rposition(|bytes| bytes == last_field_ends)
        .unwrap();
    let end = last_field + 5;
    // Field 15, a list of one struct, which holds a page's header and its length.
    let dremio_field = [
        0x29, 0x1C, 0x1C, 0x15, 0x00, 0x15, 0x02, 0x3C, 0x15, 0x02, 0x00, 0x00, 0x15, 0x02, 0x00,
    ];
    file.splice(end..end, dremio_field);
    let length_at = file.len() - 8;
    file[length_at] += dremio_field.len() as u8;
    assert!(
        parquet::file::reader::SerializedFileReader::new(bytes::Bytes::from(file.clone())).is_err()
    );
    assert_eq!(
        Folder::with(&[("a.parquet", file)])
            .table("a.parquet")
            .unwrap(),
        "n INT|7"
    );
}
