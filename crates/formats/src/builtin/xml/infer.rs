//! The columns of some rows. Text is typed as a cell of CSV is, an element with attributes or children is
//! a struct, and one that is repeated is an array.

use arrow_schema::{DataType, Field, Fields, Schema};
use indexmap::IndexMap;

use super::{VALUE, rows::Block};
use crate::{
    Error, Result,
    cells::{Buffers, Candidates, CellOptions, Texts},
    schema::unique_names,
};

/// In a field's metadata: the name in the file, where the column had to be named otherwise.
pub(super) const NAME: &str = "xml.name";
/// In a field's metadata: the notation of its numbers or dates.
pub(super) const NOTATION: &str = "xml.notation";
const MAX_NAMES: usize = 10_000;

/// What all the nodes of one name in one place have been so far.
pub(super) struct Shape {
    texts: Candidates,
    has_text: bool,
    /// Whether some parent has had more than one of them.
    is_repeated: bool,
    children: IndexMap<String, Shape>,
}

impl Shape {
    pub fn new(options: &CellOptions, name: &str) -> Self {
        Self {
            texts: Candidates::new(options, name, None),
            has_text: false,
            is_repeated: false,
            children: IndexMap::new(),
        }
    }

    pub fn add_rows(&mut self, block: &Block, options: &CellOptions) -> Result<()> {
        self.add(block, &block.rows, options)
    }

    /// Widens the shape to hold these `nodes` of `block`.
    fn add(&mut self, block: &Block, nodes: &[usize], options: &CellOptions) -> Result<()> {
        let texts = Texts(
            nodes
                .iter()
                .map(|&node| Some(block.text(node)?.into()))
                .collect(),
        );
        self.has_text |= texts.0.iter().any(Option::is_some);
        self.texts
            .add_all(&options.respelled(&texts, None), 0, &mut Buffers::default());

        let mut nodes_by_child = vec![Vec::new(); self.children.len()];
        for &parent in nodes {
            for child in block.children(parent) {
                let name = block.name(child);
                let index = self.children.get_index_of(name).unwrap_or_else(|| {
                    nodes_by_child.push(Vec::new());
                    self.children
                        .insert_full(name.to_owned(), Self::new(options, name))
                        .0
                });
                let is_again = nodes_by_child[index]
                    .last()
                    .is_some_and(|&last| last > parent);
                self.children[index].is_repeated |= is_again;
                nodes_by_child[index].push(child);
            }
            if self.children.len() > MAX_NAMES {
                return Err(Error::refused(format!(
                    "the children of {} have over {MAX_NAMES} different names",
                    block.name(parent)
                )));
            }
        }
        for (shape, nodes) in self.children.values_mut().zip(&nodes_by_child) {
            shape.add(block, nodes, options)?;
        }
        Ok(())
    }

    /// The columns of a table whose rows have this shape.
    pub fn schema(&self, saw_everything: bool) -> Schema {
        Schema::new(self.fields(saw_everything))
    }

    /// A field for each child, and one for the text if there is any.
    fn fields(&self, saw_everything: bool) -> Fields {
        let names = unique_names(self.children.keys().cloned());
        let mut fields = Vec::new();
        for ((in_file, shape), name) in self.children.iter().zip(names) {
            let mut field = shape.field(&name, saw_everything);
            if *in_file != name {
                field
                    .metadata_mut()
                    .insert(NAME.to_owned(), in_file.clone());
            }
            fields.push(field);
        }
        if self.has_text {
            fields.push(self.text_field(VALUE, saw_everything));
        }
        fields.into()
    }

    fn field(&self, name: &str, saw_everything: bool) -> Field {
        let one = if self.children.is_empty() {
            self.text_field(name, saw_everything)
        } else {
            Field::new(name, DataType::Struct(self.fields(saw_everything)), true)
        };
        if self.is_repeated {
            Field::new_list(name, one.with_name(Field::LIST_FIELD_DEFAULT_NAME), true)
        } else {
            one
        }
    }

    fn text_field(&self, name: &str, saw_everything: bool) -> Field {
        let inferred = self.texts.clone().inferred_type(saw_everything);
        let mut field = inferred.field(name);
        field
            .metadata_mut()
            .insert(NOTATION.to_owned(), inferred.notation.name());
        field
    }
}
