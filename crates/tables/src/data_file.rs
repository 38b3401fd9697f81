//! Reading a table's Parquet file: finding the table's columns in it, adding those that the log holds, and
//! leaving out deleted rows.

use std::{collections::HashMap, ops::Range, sync::Arc};

use arrow::{
    array::{
        ArrayRef, BooleanArray, BooleanBufferBuilder, RecordBatch, RecordBatchOptions, UInt32Array,
        new_null_array,
    },
    compute::{filter_record_batch, take},
    datatypes::{DataType, Field, FieldRef, Fields, Schema, SchemaRef},
};
use fatwood_formats::{
    Batches, Error, ReadRequest, Result, Source, Usage,
    schema::variant,
    table::{parquet, with_field_names},
};
use roaring::RoaringTreemap;
use serde::{Deserialize, Serialize};

/// The key of a schema's metadata under which tasks get the [`Identity`] of each column.
const IDENTITIES: &str = "fatwood.identities";

/// How a column, or a field inside one, is found in a file, whatever the table calls it today.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Identity {
    /// The field id, which alone counts in a file that has ids.
    pub id: Option<i32>,
    /// The names that it may have in any other file.
    pub names: Vec<String>,
    /// Whether a name matches in any letter case.
    pub ignores_case: bool,
    /// The identities of a struct's fields, of a list's element, or of a map's key and value.
    pub children: Vec<Identity>,
}

/// What a table's log says about one of its files.
#[derive(Default)]
pub(crate) struct DataFile {
    /// An array of one value for each column that has that value in all rows, by the column's name.
    pub constants: HashMap<String, ArrayRef>,
    /// The positions of the rows that are deleted.
    pub deleted: Option<Arc<RoaringTreemap>>,
}

/// Where one column of a request gets its values.
enum Origin {
    /// The column at this position among those that are read.
    Read(usize),
    /// An array of one value.
    Constant(ArrayRef),
}

/// A table's schema, which carries the identity of each of its `columns` to tasks.
pub(crate) fn schema(columns: Fields, identities: &[Identity]) -> Result<SchemaRef> {
    let identities = serde_json::to_string(identities).map_err(Error::refused)?;
    let metadata = [(IDENTITIES.to_owned(), identities)];
    Ok(Arc::new(Schema::new_with_metadata(columns, metadata)))
}

/// The identity of each column of a table's [`schema`].
pub(crate) fn identities(table: &Schema) -> Result<Vec<Identity>> {
    let identities = table.metadata().get(IDENTITIES).map_or("", String::as_str);
    serde_json::from_str(identities).map_err(Error::refused)
}

impl DataFile {
    /// Reads a range of `file`. The request's full schema must come from [`schema`].
    pub fn read(&self, file: &Source, request: &ReadRequest) -> Result<Batches> {
        let in_file = self.columns_in(file, &request.full_schema)?;
        let mut origins = Vec::new();
        let mut wanted = Vec::new();
        let mut usage = Vec::new();
        for (position, column) in request.schema.fields().iter().enumerate() {
            let Some(stored) = in_file.get(column.name()) else {
                let value = self.constants.get(column.name()).cloned();
                let value = value.unwrap_or_else(|| new_null_array(column.data_type(), 1));
                origins.push(Origin::Constant(value));
                continue;
            };
            origins.push(Origin::Read(wanted.len()));
            wanted.push(stored.clone());
            usage.push(match request.usage.get(position) {
                // It names fields as the table does.
                Some(usage) if stored.data_type() == column.data_type() => usage.clone(),
                _ => Usage::Values,
            });
        }

        let mut stored_request = request.clone();
        stored_request.schema = Arc::new(Schema::new(wanted));
        stored_request.full_schema =
            Arc::new(Schema::new(Fields::from_iter(in_file.values().cloned())));
        stored_request.usage = if request.usage.is_empty() {
            Vec::new()
        } else {
            usage
        };
        stored_request.predicate = request.predicate.as_ref().and_then(|predicate| {
            predicate.renamed(&|column| Some(in_file.get(column)?.name().clone()))
        });
        let flat_position = |column: usize| match origins[column] {
            Origin::Read(position) => {
                let stored = stored_request.schema.field(position).data_type();
                (stored == request.schema.field(column).data_type()).then_some(position)
            }
            Origin::Constant(_) => None,
        };
        let filters = request.filters.iter();
        stored_request.filters = filters
            .filter_map(|filter| filter.moved(flat_position))
            .collect();

        let batches = match &self.deleted {
            Some(deleted) if !deleted.is_empty() => {
                let (positions, batches) = parquet::read_with_positions(file, &stored_request)?;
                without_deleted(batches, positions, deleted.clone())
            }
            _ => parquet::read(file, &stored_request)?,
        };
        let schema = request.schema.clone();
        Ok(Box::new(
            batches.map(move |batch| assemble(&schema, &origins, &batch?)),
        ))
    }

    /// The columns of `table` that are read from `file`, by their names in the table. Each has the table's
    /// types, and the names that the file has for it and for its fields.
    fn columns_in(&self, file: &Source, table: &Schema) -> Result<HashMap<String, FieldRef>> {
        let identities = identities(table)?;
        let file_schema = parquet::schema(file)?;
        let finder = Finder::new(file_schema.fields());

        let mut columns = HashMap::new();
        for (column, identity) in table.fields().iter().zip(&identities) {
            if !self.constants.contains_key(column.name())
                && let Some(stored) = finder.find(identity)
            {
                let data_type = with_stored_names(column.data_type(), identity, stored.data_type());
                let field = Field::new(stored.name(), data_type, true);
                columns.insert(column.name().clone(), Arc::new(field));
            }
        }
        Ok(columns)
    }
}

/// The fields of a file, or of one of its structs, by all that may identify them.
pub(crate) struct Finder<'a> {
    by_id: HashMap<i32, &'a FieldRef>,
    /// The keys are in lower case.
    by_name: HashMap<String, &'a FieldRef>,
}

impl<'a> Finder<'a> {
    pub fn new(fields: &'a Fields) -> Self {
        let id = |field: &Field| field.metadata().get(parquet::FIELD_ID)?.parse().ok();
        Self {
            by_id: fields
                .iter()
                .filter_map(|field| Some((id(field)?, field)))
                .collect(),
            by_name: fields
                .iter()
                .rev()
                .map(|field| (field.name().to_lowercase(), field))
                .collect(),
        }
    }

    /// The field that has this identity, if there is one.
    pub fn find(&self, identity: &Identity) -> Option<&'a FieldRef> {
        match identity.id {
            Some(id) if !self.by_id.is_empty() => self.by_id.get(&id).copied(),
            _ => identity.names.iter().find_map(|name| {
                let field = *self.by_name.get(&name.to_lowercase())?;
                (identity.ignores_case || field.name() == name).then_some(field)
            }),
        }
    }
}

/// The type `in_table`, with the names that its fields have in the `stored` type. A field that is not
/// there gets a name that none has.
fn with_stored_names(in_table: &DataType, identity: &Identity, stored: &DataType) -> DataType {
    let child = |field: &FieldRef, identity: &Identity, stored: &Field| {
        let data_type = with_stored_names(field.data_type(), identity, stored.data_type());
        Field::clone(field).with_data_type(data_type)
    };
    match (in_table, &identity.children[..], stored) {
        (DataType::Struct(fields), children, DataType::Struct(stored))
            if !variant::is(in_table) =>
        {
            let finder = Finder::new(stored);
            let renamed = |(field, identity)| match finder.find(identity) {
                Some(found) => child(field, identity, found).with_name(found.name()),
                None => Field::clone(field).with_name(format!("\0{}", field.name())),
            };
            DataType::Struct(fields.iter().zip(children).map(renamed).collect())
        }
        (DataType::List(item), [identity], stored) if let Some(stored) = item_of(stored) => {
            DataType::List(Arc::new(child(item, identity, stored)))
        }
        (DataType::Map(entries, is_sorted), children, DataType::Map(stored, _))
            if let (DataType::Struct(pair), DataType::Struct(stored)) =
                (entries.data_type(), stored.data_type()) =>
        {
            let sides = pair.iter().zip(children).zip(stored);
            let pair = sides.map(|((side, identity), stored)| child(side, identity, stored));
            let entries = Field::clone(entries).with_data_type(DataType::Struct(pair.collect()));
            DataType::Map(Arc::new(entries), *is_sorted)
        }
        _ => in_table.clone(),
    }
}

/// The field of the items in any kind of list. A file's Arrow schema may ask for any.
pub(crate) fn item_of(list: &DataType) -> Option<&FieldRef> {
    match list {
        DataType::List(item)
        | DataType::LargeList(item)
        | DataType::FixedSizeList(item, _)
        | DataType::ListView(item)
        | DataType::LargeListView(item) => Some(item),
        _ => None,
    }
}

/// A batch of `schema`, from one that has been read.
fn assemble(schema: &SchemaRef, origins: &[Origin], batch: &RecordBatch) -> Result<RecordBatch> {
    let mut columns = Vec::with_capacity(origins.len());
    for (field, origin) in schema.fields().iter().zip(origins) {
        columns.push(match origin {
            Origin::Read(position) => with_field_names(batch.column(*position), field.data_type())?,
            Origin::Constant(value) => {
                take(value, &UInt32Array::from(vec![0; batch.num_rows()]), None)?
            }
        });
    }
    let options = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
    Ok(RecordBatch::try_new_with_options(
        schema.clone(),
        columns,
        &options,
    )?)
}

/// Leaves the `deleted` rows out of `batches`, whose rows have these `positions` in their file.
fn without_deleted(
    batches: Batches,
    mut positions: Vec<Range<u64>>,
    deleted: Arc<RoaringTreemap>,
) -> Batches {
    positions.reverse();
    Box::new(batches.map(move |batch| {
        let batch = batch?;
        let mut is_kept = BooleanBufferBuilder::new(batch.num_rows());
        while is_kept.len() < batch.num_rows() {
            let next = positions
                .pop()
                .ok_or_else(|| Error::malformed("the file has more rows than its footer says"))?;
            let offset = is_kept.len();
            let end = next
                .end
                .min(next.start + (batch.num_rows() - offset) as u64);
            is_kept.append_n((end - next.start) as usize, true);

            let mut deleted = deleted.iter();
            deleted.advance_to(next.start);
            for position in deleted.take_while(|&position| position < end) {
                is_kept.set_bit(offset + (position - next.start) as usize, false);
            }
            if end < next.end {
                positions.push(end..next.end);
            }
        }
        let is_kept = BooleanArray::new(is_kept.finish(), None);
        Ok(filter_record_batch(&batch, &is_kept)?)
    }))
}
