//! Builds a table in a temporary folder.

use std::{fs, sync::Arc};

use arrow::{
    array::{ArrayRef, Int64Array, RecordBatch, StringArray},
    datatypes::{Field, Schema},
};
use fatwood_formats::{Files, table::parquet::FIELD_ID};
use parquet::{arrow::ArrowWriter, file::properties::WriterProperties};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::avro;

/// A table. Its snapshot `n` has the sequence number `n`, and is made `n` seconds after 1970.
pub struct Table {
    _folder: TempDir,
    pub root: String,
    pub metadata: Value,
    /// The entries of the next manifest list.
    pub manifests: Vec<Value>,
    files_written: usize,
    version: i64,
}

/// A column of a Parquet file.
pub type Column = (Field, ArrayRef);

pub fn column(id: i32, name: &str, values: ArrayRef) -> Column {
    let field = Field::new(name, values.data_type().clone(), true);
    let metadata = [(FIELD_ID.to_owned(), id.to_string())];
    (field.with_metadata(metadata), values)
}

/// The column `id` of [`Table::simple`].
pub fn ids(values: impl IntoIterator<Item = i64>) -> Column {
    column(1, "id", Arc::new(Int64Array::from_iter_values(values)))
}

/// The column `wood` of [`Table::simple`].
pub fn woods(values: &[Option<&str>]) -> Column {
    column(2, "wood", Arc::new(StringArray::from(values.to_vec())))
}

pub fn field(id: i32, name: &str, field_type: impl Into<Value>) -> Value {
    json!({"id": id, "name": name, "required": false, "type": field_type.into()})
}

/// `file` with some more fields of its manifest entry set.
pub fn with(mut file: Value, fields: Value) -> Value {
    for (name, value) in fields.as_object().unwrap() {
        file[name] = value.clone();
    }
    file
}

/// `file` with the bounds of the field `id`, which has no nulls.
pub fn bounded(file: Value, id: i32, lower: &[u8], upper: &[u8]) -> Value {
    let statistics = json!({
        "lower_bounds": [{"key": id, "value": lower}],
        "upper_bounds": [{"key": id, "value": upper}],
        "null_value_counts": [{"key": id, "value": 0}],
    });
    with(file, statistics)
}

impl Table {
    pub fn new(fields: &[Value]) -> Self {
        let folder = TempDir::new().unwrap();
        let root = format!("{}/a [table] 100%25", folder.path().display());
        fs::create_dir_all(format!("{root}/metadata")).unwrap();
        fs::create_dir_all(format!("{root}/data")).unwrap();
        let metadata = json!({
            "format-version": 2,
            "location": format!("file:{root}"),
            "current-schema-id": 0,
            "schemas": [{"type": "struct", "schema-id": 0, "fields": fields}],
            "partition-specs": [{"spec-id": 0, "fields": []}],
            "current-snapshot-id": -1,
            "snapshots": [],
            "snapshot-log": [],
        });
        Self {
            _folder: folder,
            root,
            metadata,
            manifests: Vec::new(),
            files_written: 0,
            version: 0,
        }
    }

    /// A table of a number `id` and a text `wood`.
    pub fn simple() -> Self {
        Self::new(&[field(1, "id", "long"), field(2, "wood", "string")])
    }

    pub fn files(&self) -> Files {
        Files::new(&self.root)
    }

    fn push(&mut self, list: &str, item: Value) {
        self.metadata[list].as_array_mut().unwrap().push(item);
    }

    pub fn evolve(&mut self, fields: &[Value]) {
        let id = self.metadata["schemas"].as_array().unwrap().len();
        let schema = json!({"type": "struct", "schema-id": id, "fields": fields});
        self.push("schemas", schema);
        self.metadata["current-schema-id"] = id.into();
    }

    /// Adds a partition spec of one field, and returns its id.
    pub fn partition_by(&mut self, source_id: i32, transform: &str) -> usize {
        let id = self.metadata["partition-specs"].as_array().unwrap().len();
        let field = json!({"source-id": source_id, "name": "part", "transform": transform});
        self.push("partition-specs", json!({"spec-id": id, "fields": [field]}));
        id
    }

    /// Writes a new file, and returns its URL.
    fn write(&mut self, folder: &str, extension: &str, content: &[u8]) -> String {
        self.files_written += 1;
        let path = format!("{}/{folder}/{}.{extension}", self.root, self.files_written);
        fs::write(&path, content).unwrap();
        format!("file:{path}")
    }

    /// Writes a data file with many row groups and pages, and returns what a manifest says of it.
    pub fn data(&mut self, columns: Vec<Column>) -> Value {
        let (fields, arrays): (Vec<_>, Vec<_>) = columns.into_iter().unzip();
        let batch = RecordBatch::try_new(Arc::new(Schema::new(fields)), arrays).unwrap();
        let properties = WriterProperties::builder()
            .set_max_row_group_row_count(Some((batch.num_rows() / 10).max(100)))
            .set_data_page_row_count_limit((batch.num_rows() / 50).max(20))
            .set_write_batch_size(20)
            .build();
        let mut writer =
            ArrowWriter::try_new(Vec::new(), batch.schema(), Some(properties)).unwrap();
        writer.write(&batch).unwrap();
        let content = writer.into_inner().unwrap();
        json!({
            "content": 0,
            "file_path": self.write("data", "parquet", &content),
            "file_format": "PARQUET",
            "record_count": batch.num_rows(),
            "file_size_in_bytes": content.len(),
        })
    }

    /// Writes a file that deletes rows, each of which is a data file and a position.
    pub fn position_deletes(&mut self, rows: &[(&Value, i64)]) -> Value {
        let paths = rows.iter().map(|(file, _)| file["file_path"].as_str());
        let positions = Int64Array::from_iter_values(rows.iter().map(|row| row.1));
        let file = self.data(vec![
            column(
                2_147_483_546,
                "file_path",
                Arc::new(StringArray::from_iter(paths)),
            ),
            column(2_147_483_545, "pos", Arc::new(positions)),
        ]);
        with(file, json!({"content": 1}))
    }

    pub fn equality_deletes(&mut self, key: &[i32], columns: Vec<Column>) -> Value {
        with(
            self.data(columns),
            json!({"content": 2, "equality_ids": key}),
        )
    }

    /// Adds a manifest to the next snapshot. A file may have its entry's `status` and `sequence_number`,
    /// and the value of its partition as `part`.
    pub fn add_manifest(&mut self, spec_id: usize, files: &[Value]) {
        let entry = |file: &Value| {
            json!({
                "status": file["status"].as_i64().unwrap_or(1),
                "sequence_number": file["sequence_number"],
                "data_file": with(file.clone(), json!({"partition": {"part": file["part"]}})),
            })
        };
        let is_text = files.iter().any(|file| file["part"].is_string());
        let partition = match (spec_id, is_text) {
            (0, _) => json!([]),
            (_, true) => json!([{"name": "part", "type": ["null", "string"]}]),
            (_, false) => json!([{"name": "part", "type": ["null", "long"]}]),
        };
        let entries = Vec::from_iter(files.iter().map(entry));
        let content = avro::file(&manifest_schema(&partition), &entries);
        let path = self.write("metadata", "avro", &content);
        self.manifests.push(json!({
            "manifest_path": path,
            "added_files_count": files.len(),
            "partition_spec_id": spec_id,
            "sequence_number": self.version + 1,
        }));
    }

    /// Commits a snapshot that adds `files`, which are in the partition spec `spec_id`.
    pub fn commit(&mut self, spec_id: usize, files: &[Value]) {
        self.add_manifest(spec_id, files);
        let schema = json!({"type": "record", "name": "manifest_file", "fields": [
            {"name": "manifest_path", "type": "string"},
            {"name": "added_files_count", "type": "int"},
            {"name": "partition_spec_id", "type": "int"},
            {"name": "sequence_number", "type": "long"},
        ]});
        let list = self.write("metadata", "avro", &avro::file(&schema, &self.manifests));

        let id = self.version + 1;
        let moment = json!({"snapshot-id": id, "timestamp-ms": id * 1000});
        let parent = self.metadata["current-snapshot-id"].as_i64();
        let snapshot = json!({
            "parent-snapshot-id": parent.filter(|&id| id > 0),
            "schema-id": self.metadata["current-schema-id"],
            "manifest-list": list,
            "summary": {"operation": "append"},
        });
        self.push("snapshots", with(snapshot, moment.clone()));
        self.push("snapshot-log", moment);
        self.metadata["current-snapshot-id"] = id.into();
        self.save();
    }

    /// Writes the next version of the metadata.
    pub fn save(&mut self) {
        self.version += 1;
        let path = format!("{}/metadata/v{}.metadata.json", self.root, self.version);
        fs::write(path, self.metadata.to_string()).unwrap();
    }
}

fn manifest_schema(partition_fields: &Value) -> Value {
    let by_field_id = |name: &str, value_type: &str| {
        let pair = json!({"type": "record", "name": format!("{name}_pair"), "fields": [
            {"name": "key", "type": "int"},
            {"name": "value", "type": value_type},
        ]});
        json!({"name": name, "type": ["null", {"type": "array", "logicalType": "map", "items": pair}]})
    };
    let data_file = json!({"type": "record", "name": "r2", "fields": [
        {"name": "content", "type": "int"},
        {"name": "file_path", "type": "string"},
        {"name": "file_format", "type": "string"},
        {"name": "partition", "type": {"type": "record", "name": "r102", "fields": partition_fields}},
        {"name": "record_count", "type": "long"},
        {"name": "file_size_in_bytes", "type": "long"},
        by_field_id("null_value_counts", "long"),
        by_field_id("lower_bounds", "bytes"),
        by_field_id("upper_bounds", "bytes"),
        {"name": "key_metadata", "type": ["null", "bytes"]},
        {"name": "equality_ids", "type": ["null", {"type": "array", "items": "int"}]},
        {"name": "referenced_data_file", "type": ["null", "string"]},
    ]});
    json!({"type": "record", "name": "manifest_entry", "fields": [
        {"name": "status", "type": "int"},
        {"name": "sequence_number", "type": ["null", "long"]},
        {"name": "data_file", "type": data_file},
    ]})
}
