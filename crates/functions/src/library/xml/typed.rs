//! XML as values of a given type, for `from_xml`.
//!
//! As in Spark, a document is read up to its first value that does not fit, and the fields from that one on
//! are null. Values are converted a column at a time, so a batch that has such a value is converted twice:
//! once to find where each document is *cut*, and once more without the nodes after the cuts.

use std::sync::Arc;

use arrow::{
    array::{Array, ArrayRef, AsArray, BinaryArray, MapArray, StringViewArray},
    datatypes::{
        DataType::{self, *},
        Fields,
    },
};
use datafusion_common::{Result as Computed, exec_err};
use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use smallvec::{SmallVec, smallvec};

use super::{
    Dialect,
    document::{Document, Fault, Kind, NodeId},
    write::push_escaped,
};
use crate::{
    library::corrupt_records,
    semantics::{Call, Texts, convert, list, structs},
    types::{STRING, array_of, map_parts, stored},
};

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Reader {
    pub declared: DataType,
    pub dialect: Dialect,
    /// Whether a document that is not read whole is an error.
    pub is_strict: bool,
    /// The position of the field that gets each document that is not read whole.
    pub corrupt_record: Option<usize>,
}

/// The nodes that one value is read from. An array has an item for each, and any other type takes the last.
#[derive(Clone)]
struct Source {
    row: usize,
    nodes: SmallVec<[NodeId; 2]>,
}

impl Source {
    /// The source that has only one `node` of the same document.
    fn only(&self, node: NodeId) -> Self {
        Self {
            row: self.row,
            nodes: smallvec![node],
        }
    }
}

/// The documents of one batch.
struct Batch<'a> {
    dialect: &'a Dialect,
    documents: &'a [Option<Document>],
    /// For each row, the node before which a node must end if it is to be read.
    cuts: Vec<NodeId>,
}

const UNCUT: NodeId = NodeId::MAX;

impl Reader {
    pub fn read(&self, call: &Call) -> Computed<ArrayRef> {
        let texts = call.array(0)?;
        let texts = texts.as_string_view();
        let mut documents = Vec::with_capacity(call.rows);
        let mut sources = Vec::with_capacity(call.rows);
        for (row, text) in texts.iter().enumerate() {
            let document = match text.map(Document::of_first_element) {
                Some(Ok(document)) => Some(document),
                Some(Err(fault)) if self.is_strict || matches!(fault, Fault::Refused(_)) => {
                    return exec_err!("from_xml: {}", fault.describe(texts.value(row)));
                }
                _ => None,
            };
            let nodes = document.iter().map(Document::outermost_element).collect();
            sources.push(Source { row, nodes });
            documents.push(document);
        }

        let Struct(fields) = &self.declared else {
            unreachable!("the type has been checked")
        };
        let mut batch = Batch {
            dialect: &self.dialect,
            documents: &documents,
            cuts: vec![UNCUT; call.rows],
        };
        let mut columns = batch.fields(&sources, fields)?;
        if let Some(row) = batch.cuts.iter().position(|&cut| cut != UNCUT) {
            if self.is_strict {
                let text = texts.value(row);
                return exec_err!("from_xml: a value in '{text:.60}' does not fit its type");
            }
            columns = batch.fields(&sources, fields)?;
        }

        let values = structs(&call.result, columns, texts.logical_nulls(), call.rows)?;
        let Some(position) = self.corrupt_record else {
            return Ok(values);
        };
        corrupt_records::fill(&values, position, texts, |row, _| {
            documents[row].is_none() || batch.cuts[row] != UNCUT
        })
    }
}

impl<'a> Batch<'a> {
    /// The last node of a source, with its document.
    fn node_of(&self, source: &Source) -> Option<(&'a Document, NodeId)> {
        Some((self.documents[source.row].as_ref()?, *source.nodes.last()?))
    }

    /// The attributes, the elements and the texts that are not blank in a source's node, up to the cut.
    fn parts(&self, source: &Source) -> impl Iterator<Item = (&'a Document, NodeId)> + use<'a> {
        let cut = self.cuts[source.row];
        let has_attributes = self.dialect.has_attributes;
        let all = self
            .node_of(source)
            .into_iter()
            .flat_map(|(document, node)| document.parts(node).map(move |part| (document, part)));
        all.filter(move |&(document, part)| {
            let counts = match document.kind(part) {
                Kind::Attribute => has_attributes,
                Kind::Text => !document.text(part).trim_ascii().is_empty(),
                _ => true,
            };
            counts && document.nodes[part].end <= cut
        })
    }

    /// Notes that the value of a source does not fit.
    fn cut_at(&mut self, source: &Source) {
        if let Some((document, node)) = self.node_of(source) {
            // An element's attributes are read together.
            let cut = match document.kind(node) {
                Kind::Attribute => document.nodes[node].parent,
                _ => node,
            };
            self.cuts[source.row] = self.cuts[source.row].min(cut);
        }
    }

    /// A column of the `declared` type, with a value for each source.
    fn column(&mut self, sources: &[Source], declared: &DataType) -> Computed<ArrayRef> {
        if let Some((key_type, value_type)) = map_parts(declared) {
            return self.maps(sources, &stored(declared), key_type, value_type);
        }
        match declared {
            Struct(fields) => {
                let children = self.fields(sources, fields)?;
                let is_present = sources.iter().map(|source| !source.nodes.is_empty());
                let nulls = Some(is_present.collect());
                Ok(structs(&stored(declared), children, nulls, sources.len())?)
            }
            List(item) => self.lists(sources, &stored(declared), item.data_type()),
            _ => self.scalars(sources, declared),
        }
    }

    /// A column for each of a struct's `fields`.
    fn fields(&mut self, sources: &[Source], fields: &Fields) -> Computed<Vec<ArrayRef>> {
        let mut columns = Vec::with_capacity(fields.len());
        for field in fields {
            let name = field.name();
            let attribute_name = name.strip_prefix(&self.dialect.attribute_prefix);
            // Case counts only where it tells two fields apart.
            let namesakes = fields
                .iter()
                .filter(|other| other.name().eq_ignore_ascii_case(name));
            let is_same = match namesakes.count() {
                1 => str::eq_ignore_ascii_case,
                _ => <str as PartialEq>::eq,
            };
            let is_own_text = *name == self.dialect.value_tag;
            let belongs = |&(document, part): &(&Document, NodeId)| match document.kind(part) {
                Kind::Attribute => {
                    attribute_name.is_some_and(|name| is_same(name, document.name(part)))
                }
                Kind::Element => is_same(name, document.name(part)),
                _ => is_own_text,
            };
            let of_field = |source: &Source| Source {
                row: source.row,
                nodes: self
                    .parts(source)
                    .filter(belongs)
                    .map(|(_, part)| part)
                    .collect(),
            };
            let field_sources: Vec<Source> = sources.iter().map(of_field).collect();
            columns.push(self.column(&field_sources, field.data_type())?);
        }
        Ok(columns)
    }

    fn lists(
        &mut self,
        sources: &[Source],
        stored_type: &DataType,
        item_type: &DataType,
    ) -> Computed<ArrayRef> {
        let mut items = Vec::new();
        for source in sources {
            items.extend(source.nodes.iter().map(|&node| source.only(node)));
        }
        if matches!(item_type, List(_)) {
            // An array in an array has an item for each element inside its own.
            for item in &mut items {
                let inner = self
                    .parts(item)
                    .filter(|(document, part)| document.kind(*part) == Kind::Element);
                item.nodes = inner.map(|(_, part)| part).collect();
            }
        }
        let length_of = |source: &Source| (!source.nodes.is_empty()).then_some(source.nodes.len());
        let items = self.column(&items, item_type)?;
        Ok(Arc::new(list(
            stored_type,
            items,
            sources.iter().map(length_of),
        )))
    }

    /// Maps with the keys that a struct would have as its fields. An element with nothing in it is a null.
    fn maps(
        &mut self,
        sources: &[Source],
        stored_type: &DataType,
        key_type: &DataType,
        value_type: &DataType,
    ) -> Computed<ArrayRef> {
        let mut keys = Texts::with_capacity(sources.len());
        let mut values = Vec::new();
        let mut lengths = Vec::with_capacity(sources.len());
        for source in sources {
            let mut entries: IndexMap<String, Source> = IndexMap::new();
            for (document, part) in self.parts(source) {
                entries
                    .entry(self.dialect.field_name(document, part))
                    .and_modify(|value| value.nodes.push(part))
                    .or_insert_with(|| source.only(part));
            }
            lengths.push((!entries.is_empty()).then_some(entries.len()));
            for (key, value) in entries {
                keys.push(&key);
                values.push(value);
            }
        }

        let Map(entries, _) = stored_type else {
            unreachable!("the type is that of a map")
        };
        let keys: ArrayRef = Arc::new(keys.finish(None));
        let sides = vec![
            convert(&keys, key_type, false)?,
            self.column(&values, value_type)?,
        ];
        let pairs = structs(entries.data_type(), sides, None, values.len())?;
        // The maps have the offsets and the nulls that lists of their keys would have.
        let (_, offsets, _, nulls) =
            list(&array_of(STRING), keys, lengths.into_iter()).into_parts();
        let maps = MapArray::try_new(
            entries.clone(),
            offsets,
            pairs.as_struct().clone(),
            nulls,
            false,
        )?;
        Ok(Arc::new(maps))
    }

    /// A column of a type that is not nested.
    fn scalars(&mut self, sources: &[Source], declared: &DataType) -> Computed<ArrayRef> {
        let mut texts = Texts::with_capacity(sources.len());
        let mut is_present = Vec::with_capacity(sources.len());
        let mut content = String::new();
        for source in sources {
            let mut text = None;
            if let Some((document, node)) = self.node_of(source) {
                content.clear();
                push_content(&mut content, document, node);
                text = self.dialect.value_in(&content);
            }
            let text = text.filter(|text| !text.is_empty() || *declared == STRING);
            texts.push(text.unwrap_or_default());
            is_present.push(text.is_some());
        }
        let texts = texts.finish(Some(is_present.into()));
        let values = self.dialect.parse(&texts, declared)?;
        if !declared.is_null() && values.null_count() > texts.null_count() {
            for (position, source) in sources.iter().enumerate() {
                if texts.is_valid(position) && values.is_null(position) {
                    self.cut_at(source);
                }
            }
        }
        Ok(values)
    }
}

impl Dialect {
    /// The name of the field that an attribute, an element or a text is read into.
    pub(super) fn field_name(&self, document: &Document, node: NodeId) -> String {
        match document.kind(node) {
            Kind::Attribute => format!("{}{}", self.attribute_prefix, document.name(node)),
            Kind::Element => document.name(node).to_owned(),
            _ => self.value_tag.clone(),
        }
    }

    /// The `texts` as values of a type that is not nested, with a null for each that does not fit.
    pub(super) fn parse(&self, texts: &StringViewArray, declared: &DataType) -> Computed<ArrayRef> {
        let read_as = self.formats.with_text(declared);
        let spelled: StringViewArray = match read_as {
            STRING => texts.clone(),
            Binary => {
                let bytes_in = |text: &str| hex::decode(text.replace(['[', ' ', ']'], "")).ok();
                let values = texts.iter().map(|text| bytes_in(text?));
                return Ok(Arc::new(BinaryArray::from_iter(values)));
            }
            Float32 | Float64 | Decimal128(..) => texts
                .iter()
                .map(|text| Some(text?.replace(',', "")))
                .collect(),
            _ => texts
                .iter()
                .map(|text| text.filter(|text| may_be(text, &read_as)))
                .collect(),
        };
        let spelled: ArrayRef = Arc::new(spelled);
        self.formats
            .read(&convert(&spelled, &read_as, true)?, declared)
    }
}

/// Whether a text may be of this type. A cast takes more spellings than Spark's reader of XML does.
fn may_be(text: &str, data_type: &DataType) -> bool {
    match data_type {
        Boolean => ["true", "false", "1", "0"]
            .iter()
            .any(|word| word.eq_ignore_ascii_case(text)),
        Date32 => !text.contains(':'),
        _ => true,
    }
}

/// Appends what a node holds: its text, or if it has elements, its content as XML.
fn push_content(content: &mut String, document: &Document, node: NodeId) {
    if let Some(value) = document.own_value(node) {
        return content.push_str(value);
    }
    for part in document.parts(node) {
        match document.kind(part) {
            Kind::Text => content.push_str(&document.text(part)),
            Kind::Element => {
                content.extend(["<", document.name(part)]);
                for attribute in document.parts_of_kind(part, Kind::Attribute) {
                    content.extend([" ", document.name(attribute), "=\""]);
                    push_escaped(content, &document.text(attribute), true);
                    content.push('"');
                }
                content.push('>');
                push_content(content, document, part);
                content.extend(["</", document.name(part), ">"]);
            }
            _ => {}
        }
    }
}
