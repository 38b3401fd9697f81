//! Decoding rows into an Arrow batch, a column at a time.

use std::{collections::HashMap, sync::Arc};

use arrow_array::{ArrayRef, ListArray, RecordBatch, RecordBatchOptions, StructArray};
use arrow_buffer::{NullBuffer, OffsetBuffer};
use arrow_schema::{DataType, Field, FieldRef, Fields};

use super::{
    VALUE,
    infer::{NAME, NOTATION},
    rows::Block,
};
use crate::{
    Error, ReadRequest, Result,
    cells::{CellOptions, Column, Notation, Texts},
    lines::TextFile,
};

/// One value of a column: a node of the block, or `None` for a null.
type Slot = Option<usize>;

struct Decoder<'a> {
    file: &'a TextFile,
    block: &'a Block,
    options: &'a CellOptions,
    /// Whether the types are the user's, and not inferred.
    is_given: bool,
}

/// The nodes that some parents have for one field.
#[derive(Clone, Default)]
struct Children {
    nodes: Vec<usize>,
    /// For each of the nodes, the position of its parent.
    parents: Vec<usize>,
}

pub(super) fn batch(
    file: &TextFile,
    block: &Block,
    request: &ReadRequest,
    options: &CellOptions,
) -> Result<RecordBatch> {
    let decoder = Decoder {
        file,
        block,
        options,
        is_given: request.is_schema_given,
    };
    let rows: Vec<Slot> = block.rows.iter().copied().map(Some).collect();
    let columns = decoder.columns(request.full_schema.fields(), request.schema.fields(), &rows)?;
    let options = RecordBatchOptions::new().with_row_count(Some(rows.len()));
    Ok(RecordBatch::try_new_with_options(
        request.schema.clone(),
        columns,
        &options,
    )?)
}

impl Decoder<'_> {
    /// The error for a `node` that does not fit the schema.
    fn misfit(&self, node: usize, why: &str) -> Error {
        let why = format!("{} {why}", self.block.name(node));
        let error = if self.is_given {
            Error::malformed(why)
        } else {
            Error::schema_conflict(why)
        };
        self.file.locate(error, self.block.offset(node))
    }

    /// The name by which `field` is found. A user's is found in any case.
    fn key(&self, field: &Field) -> String {
        let name = field.metadata().get(NAME).unwrap_or(field.name());
        if self.is_given {
            name.to_lowercase()
        } else {
            name.clone()
        }
    }

    /// An array for each of the `wanted` fields of `parents`, which have `all` fields.
    fn columns(&self, all: &Fields, wanted: &Fields, parents: &[Slot]) -> Result<Vec<ArrayRef>> {
        let positions: HashMap<String, usize> =
            all.iter().map(|field| self.key(field)).zip(0..).collect();
        let is_value = |field: &FieldRef| field.name().eq_ignore_ascii_case(VALUE);
        let takes_text = self.is_given || all.iter().any(is_value);

        let mut by_field = vec![Children::default(); all.len()];
        for (position, parent) in parents.iter().enumerate() {
            let Some(parent) = *parent else { continue };
            if !takes_text && self.block.text(parent).is_some() {
                return Err(self.misfit(parent, "has text, unlike those before it"));
            }
            for child in self.block.children(parent) {
                let name = self.block.name(child);
                let field = match positions.get(name) {
                    None if self.is_given => positions.get(&name.to_lowercase()),
                    None => return Err(self.misfit(child, "is a new name")),
                    found => found,
                };
                if let Some(&field) = field {
                    by_field[field].nodes.push(child);
                    by_field[field].parents.push(position);
                }
            }
        }

        let column = |field: &FieldRef| {
            let children = &by_field[positions[&self.key(field)]];
            match field.data_type() {
                _ if is_value(field) => self.texts(field, parents),
                DataType::List(item) => self.lists(field, item, children, parents.len()),
                _ => self.column(field, &self.one_each(children, parents.len())?),
            }
        };
        wanted.iter().map(column).collect()
    }

    /// The one node that each of so many `parents` has among `children`.
    fn one_each(&self, children: &Children, parents: usize) -> Result<Vec<Slot>> {
        let mut slots = vec![None; parents];
        for (&node, &parent) in children.nodes.iter().zip(&children.parents) {
            if slots[parent].replace(node).is_some() {
                return Err(self.misfit(node, "is repeated, and its column is no array"));
            }
        }
        Ok(slots)
    }

    /// A list for each of so many `parents`, which is null for one that has none of `children`.
    fn lists(
        &self,
        field: &Field,
        item: &FieldRef,
        children: &Children,
        parents: usize,
    ) -> Result<ArrayRef> {
        let mut lengths = vec![0; parents];
        for &parent in &children.parents {
            lengths[parent] += 1;
        }
        let nulls: NullBuffer = lengths.iter().map(|&length| length > 0).collect();
        let slots: Vec<Slot> = children.nodes.iter().copied().map(Some).collect();
        // An error about an item names the list.
        let items = self.column(&Field::clone(item).with_name(field.name()), &slots)?;
        let offsets = OffsetBuffer::from_lengths(lengths);
        Ok(Arc::new(ListArray::try_new(
            item.clone(),
            offsets,
            items,
            Some(nulls),
        )?))
    }

    fn column(&self, field: &Field, slots: &[Slot]) -> Result<ArrayRef> {
        if let DataType::Struct(fields) = field.data_type() {
            let nulls: NullBuffer = slots.iter().map(Option::is_some).collect();
            let children = self.columns(fields, fields, slots)?;
            return Ok(Arc::new(StructArray::try_new(
                fields.clone(),
                children,
                Some(nulls),
            )?));
        }
        // A user who names a plain type for an element with attributes wants its text.
        let is_lost = |child: usize| !(self.is_given && self.block.name(child).starts_with('_'));
        let has_children = |&node: &usize| self.block.children(node).any(is_lost);
        match slots.iter().flatten().copied().find(has_children) {
            Some(node) => Err(self.misfit(
                node,
                "has attributes or children, and its column is no struct",
            )),
            None => self.texts(field, slots),
        }
    }

    /// Decodes the texts of `slots` into the type of `field`.
    fn texts(&self, field: &Field, slots: &[Slot]) -> Result<ArrayRef> {
        let is_temporal = field.data_type().is_temporal();
        let notation = match field
            .metadata()
            .get(NOTATION)
            .and_then(|name| Notation::named(name))
        {
            Some(Notation::Unseen) | None if self.is_given && is_temporal => {
                Notation::AmbiguousDate
            }
            Some(Notation::Unseen) if self.is_given => Notation::Plain,
            found => found.unwrap_or_default(),
        };
        let column = Column {
            field,
            position: 0,
            notation,
            is_given: self.is_given,
        };
        let text = |slot: &Slot| Some(self.block.text((*slot)?)?.into());
        let texts = Texts(slots.iter().map(text).collect());
        let dates: &[usize] = if is_temporal { &[0] } else { &[] };
        column.decode(
            &self.options.respelled(&texts, Some(dates)),
            &mut |row, _, error| {
                let offset = slots[row].map_or(0, |node| self.block.offset(node));
                Err(self.file.locate(error, offset))
            },
        )
    }
}
