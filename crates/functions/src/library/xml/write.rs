//! Structs as XML, for `to_xml`. A field is an element, an attribute or the text of its struct's element,
//! as its name says. An array repeats its element, and a map is written as a struct is.

use arrow::{
    array::{Array, ArrayRef, AsArray, StringViewArray},
    buffer::{NullBuffer, OffsetBuffer},
    datatypes::DataType::{self, *},
};
use datafusion_common::Result as Computed;
use serde::{Deserialize, Serialize};

use super::{Dialect, document::is_name};
use crate::{
    library::{csv::spell_bytes, fold::Checked},
    semantics::{Call, render_all},
    types::map_parts,
};

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Writer {
    pub declared: DataType,
    pub dialect: Dialect,
    pub row_tag: String,
    /// The name of the items of an array that is itself an item.
    pub item_tag: String,
    /// If this is empty, a value is one line, with a line break at its end.
    pub indent: String,
}

/// A column in which all that is not nested has become text.
struct Column {
    nulls: Option<NullBuffer>,
    values: Values,
}

enum Values {
    Texts(StringViewArray),
    Lists(OffsetBuffer<i32>, Box<Column>),
    Structs(Vec<(String, Column)>),
    Maps(OffsetBuffer<i32>, StringViewArray, Box<Column>),
}

/// One value of a column, with the name under which it is written.
#[derive(Clone, Copy)]
struct Member<'a> {
    name: &'a str,
    column: &'a Column,
    row: usize,
}

impl Column {
    fn of(array: &ArrayRef, declared: &DataType) -> Computed<Self> {
        let values = match declared {
            List(item) => {
                let lists = array.as_list::<i32>();
                let items = Self::of(lists.values(), item.data_type())?;
                Values::Lists(lists.offsets().clone(), Box::new(items))
            }
            Struct(fields) => {
                let mut members = Vec::new();
                for (field, child) in fields.iter().zip(array.as_struct().columns()) {
                    members.push((field.name().clone(), Self::of(child, field.data_type())?));
                }
                Values::Structs(members)
            }
            _ if let Some((key_type, value_type)) = map_parts(declared) => {
                let maps = array.as_map();
                let keys = render_all(maps.keys(), key_type)?;
                let values = Self::of(maps.values(), value_type)?;
                Values::Maps(maps.offsets().clone(), keys, Box::new(values))
            }
            Binary => {
                let values = array.as_binary::<i32>().iter();
                Values::Texts(values.map(|bytes| bytes.map(spell_bytes)).collect())
            }
            _ => Values::Texts(render_all(array, declared)?),
        };
        let nulls = array.logical_nulls();
        Ok(Self { nulls, values })
    }
}

impl<'a> Member<'a> {
    fn is_null(self) -> bool {
        let nulls = self.column.nulls.as_ref();
        nulls.is_some_and(|nulls| nulls.is_null(self.row))
    }

    /// The fields of a struct or the entries of a map, or else the items of an array, each named `item_name`.
    fn members(self, item_name: &'a str) -> Vec<Self> {
        let member = |name, column, row| Self { name, column, row };
        let rows_in = |offsets: &[i32]| offsets[self.row] as usize..offsets[self.row + 1] as usize;
        match &self.column.values {
            Values::Texts(_) => Vec::new(),
            Values::Lists(offsets, items) => rows_in(offsets)
                .map(|row| member(item_name, items, row))
                .collect(),
            Values::Structs(fields) => {
                let fields = fields.iter();
                fields
                    .map(|(name, column)| member(name, column, self.row))
                    .collect()
            }
            Values::Maps(offsets, keys, values) => rows_in(offsets)
                .map(|row| member(keys.value(row), values, row))
                .collect(),
        }
    }
}

impl Writer {
    pub fn write(&self, call: &Call) -> Computed<ArrayRef> {
        let formats = &self.dialect.formats;
        let values = formats.write(&call.array(0)?, &self.declared)?;
        let column = Column::of(&values, &formats.with_text(&self.declared))?;
        call.text_rows(|row, xml| {
            let whole = Member {
                name: &self.row_tag,
                column: &column,
                row,
            };
            (!whole.is_null()).then(|| -> Checked {
                self.write_element(xml, whole, 0)?;
                if self.indent.is_empty() {
                    xml.push('\n');
                }
                Ok(())
            })
        })
    }

    /// Whether a value is written at all. A null is written only if there is a text for it.
    fn is_written(&self, value: &Member) -> bool {
        !value.is_null() || self.dialect.null.is_some()
    }

    /// The text of a value, unless it is nested.
    fn text_of<'a>(&'a self, value: Member<'a>) -> Option<&'a str> {
        match &value.column.values {
            _ if value.is_null() => self.dialect.null.as_deref(),
            Values::Texts(texts) => Some(texts.value(value.row)),
            _ => None,
        }
    }

    fn write_text(&self, xml: &mut String, value: Member, is_attribute: bool) -> Checked {
        let Some(text) = self.text_of(value) else {
            return Err(format!(
                "to_xml cannot write the nested {} as text",
                value.name
            ));
        };
        if text.contains(|character| character < ' ' && !"\t\n\r".contains(character)) {
            return Err(format!(
                "to_xml: {} has a control character, which XML cannot hold",
                value.name
            ));
        }
        push_escaped(xml, text, is_attribute);
        Ok(())
    }

    fn write_element(&self, xml: &mut String, value: Member, depth: usize) -> Checked {
        xml.extend(["<", checked_name(value.name)?]);
        if self.text_of(value).is_some() {
            xml.push('>');
            self.write_text(xml, value, false)?;
            xml.extend(["</", value.name, ">"]);
            return Ok(());
        }

        let is_array = matches!(value.column.values, Values::Lists(..));
        let mut content = Vec::new();
        for member in value.members(&self.item_tag) {
            let is_own_text = member.name == self.dialect.value_tag;
            match member.name.strip_prefix(&self.dialect.attribute_prefix) {
                _ if !self.is_written(&member) => {}
                _ if is_array => content.push(member),
                Some(name) if !is_own_text => {
                    xml.extend([" ", checked_name(name)?, "=\""]);
                    self.write_text(xml, member, true)?;
                    xml.push('"');
                }
                _ if matches!(member.column.values, Values::Lists(..)) && !member.is_null() => {
                    let items = member.members(member.name).into_iter();
                    content.extend(items.filter(|item| self.is_written(item)));
                }
                _ => content.push(member),
            }
        }
        if content.is_empty() {
            xml.push_str("/>");
            return Ok(());
        }

        xml.push('>');
        let mut has_elements = false;
        for member in content {
            if member.name == self.dialect.value_tag {
                self.write_text(xml, member, false)?;
            } else {
                has_elements = true;
                self.break_line(xml, depth + 1);
                self.write_element(xml, member, depth + 1)?;
            }
        }
        if has_elements {
            self.break_line(xml, depth);
        }
        xml.extend(["</", value.name, ">"]);
        Ok(())
    }

    fn break_line(&self, xml: &mut String, depth: usize) {
        if !self.indent.is_empty() {
            xml.push('\n');
            xml.extend(std::iter::repeat_n(&*self.indent, depth));
        }
    }
}

fn checked_name(name: &str) -> Checked<&str> {
    if is_name(name) {
        return Ok(name);
    }
    Err(format!("to_xml: '{name:.60}' cannot be a name in XML"))
}

/// Appends text, with a reference for each character that would otherwise be read as markup, or not be kept.
pub(super) fn push_escaped(xml: &mut String, text: &str, is_attribute: bool) {
    for character in text.chars() {
        match character {
            '<' => xml.push_str("&lt;"),
            '&' => xml.push_str("&amp;"),
            '>' if xml.ends_with(']') => xml.push_str("&gt;"),
            '\r' => xml.push_str("&#xd;"),
            '"' if is_attribute => xml.push_str("&quot;"),
            '\n' if is_attribute => xml.push_str("&#xa;"),
            '\t' if is_attribute => xml.push_str("&#x9;"),
            _ => xml.push(character),
        }
    }
}
