//! The records of an Avro file, whose fields are looked up by name.

use arrow::array::{Array, ArrayRef, AsArray, StructArray};
use fatwood_formats::{
    Error, Registry, Result,
    table::{self, store},
};

use crate::iceberg::literal::Literal;

/// Some records. A field that they lack counts as null.
pub(super) struct Records(StructArray);

impl Records {
    /// All records of the file at `path`, in batches.
    pub fn read(path: &str) -> Result<Vec<Self>> {
        let Some(bytes) = store::read(path)? else {
            return Err(Error::refused(
                "the snapshot needs this file, which has been deleted or cannot be seen from this machine",
            ));
        };
        let file = store::open(table::file(path, bytes.len() as u64, &())?).with_content(bytes);
        let batches = Registry::default().reader("avro")?.read_all(&file)?;
        batches.map(|batch| Ok(Self(batch?.into()))).collect()
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn column(&self, name: &str) -> Option<&ArrayRef> {
        self.0.column_by_name(name)
    }

    /// The records in the field `name` of these.
    pub fn nested(&self, name: &str) -> Result<Self> {
        let records = self.column(name).and_then(|values| values.as_struct_opt());
        Ok(Self(records.ok_or_else(|| invalid(name))?.clone()))
    }

    /// The values of all fields of one record.
    pub fn values(&self, row: usize) -> Result<Vec<Option<Literal>>> {
        let columns = self.0.columns().iter();
        columns.map(|values| Literal::at(values, row)).collect()
    }

    pub fn value(&self, name: &str, row: usize) -> Result<Option<Literal>> {
        match self.column(name) {
            Some(values) => Literal::at(values, row).map_err(|_| invalid(name)),
            None => Ok(None),
        }
    }

    pub fn integer<T: TryFrom<i128>>(&self, name: &str, row: usize) -> Result<Option<T>> {
        let value = self.value(name, row)?;
        value.map(|value| integer(&value, name)).transpose()
    }

    pub fn required_integer<T: TryFrom<i128>>(&self, name: &str, row: usize) -> Result<T> {
        self.integer(name, row)?.ok_or_else(|| invalid(name))
    }

    /// The items of a list of integers, which must be there.
    pub fn integers(&self, name: &str, row: usize) -> Result<Vec<i32>> {
        let lists = self
            .column(name)
            .and_then(|lists| lists.as_list_opt::<i32>());
        let items = lists.ok_or_else(|| invalid(name))?.value(row);
        let item = |index| match Literal::at(&items, index)? {
            Some(value) => integer(&value, name),
            None => Err(invalid(name)),
        };
        (0..items.len()).map(item).collect()
    }

    pub fn text(&self, name: &str, row: usize) -> Result<Option<String>> {
        match self.value(name, row)? {
            Some(Literal::Text(text)) => Ok(Some(text)),
            Some(_) => Err(invalid(name)),
            None => Ok(None),
        }
    }

    pub fn required_text(&self, name: &str, row: usize) -> Result<String> {
        self.text(name, row)?.ok_or_else(|| invalid(name))
    }
}

fn integer<T: TryFrom<i128>>(value: &Literal, name: &str) -> Result<T> {
    match value {
        Literal::Integer(number) => T::try_from(*number).map_err(|_| invalid(name)),
        _ => Err(invalid(name)),
    }
}

fn invalid(name: &str) -> Error {
    Error::malformed(format!("the manifest's field {name} is missing or invalid"))
}
