//! The type that suits a document, for `schema_of_xml`.

use std::collections::BTreeMap;

use arrow::{
    array::{Array, StringViewArray},
    datatypes::DataType::{self, *},
};
use datafusion_common::Result as Computed;

use super::{
    Dialect,
    document::{Document, Kind, NodeId},
};
use crate::types::{STRING, array_of, struct_of};

/// What is known of a type so far.
enum Shape {
    /// This is `Null` for a value that is empty.
    Scalar(DataType),
    Array(Box<Self>),
    Struct(BTreeMap<String, Self>),
}

struct Inference<'a> {
    document: &'a Document,
    dialect: &'a Dialect,
    timestamp: &'a DataType,
}

/// The struct that holds a document. `timestamp` is the type of timestamps in the query's zone.
pub(super) fn type_of(
    document: &Document,
    dialect: &Dialect,
    timestamp: &DataType,
) -> Computed<DataType> {
    let inference = Inference {
        document,
        dialect,
        timestamp,
    };
    let fields = inference.fields(document.outermost_element())?;
    Ok(Shape::Struct(fields).data_type())
}

impl Inference<'_> {
    fn shape(&self, node: NodeId) -> Computed<Shape> {
        let is_structure = |part| match self.document.kind(part) {
            Kind::Attribute => self.dialect.has_attributes,
            kind => kind == Kind::Element,
        };
        if self.document.parts(node).any(is_structure) {
            return Ok(Shape::Struct(self.fields(node)?));
        }
        Ok(Shape::Scalar(self.scalar(&self.document.text(node))?))
    }

    /// The fields of an element. A name that comes more than once is an array.
    fn fields(&self, element: NodeId) -> Computed<BTreeMap<String, Shape>> {
        let mut fields = BTreeMap::new();
        for part in self.document.parts(element) {
            match self.document.kind(part) {
                Kind::Attribute if !self.dialect.has_attributes => continue,
                Kind::Text if self.document.text(part).trim_ascii().is_empty() => continue,
                _ => {}
            }
            let name = self.dialect.field_name(self.document, part);
            let mut shape = self.shape(part)?;
            if let Some(earlier) = fields.remove(&name) {
                shape = self.common(earlier, Shape::Array(Box::new(shape)));
            }
            fields.insert(name, shape);
        }
        Ok(fields)
    }

    fn scalar(&self, text: &str) -> Computed<DataType> {
        let Some(text) = self.dialect.value_in(text).filter(|text| !text.is_empty()) else {
            return Ok(Null);
        };
        let texts = StringViewArray::from(vec![text]);
        for candidate in [Int64, Float64, Boolean, Date32, self.timestamp.clone()] {
            // A double is read with commas or a letter at its end, but is not inferred from those.
            let is_doubtful = text.contains(',') || text.ends_with(['d', 'D', 'f', 'F']);
            if candidate == Float64 && is_doubtful {
                continue;
            }
            if self.dialect.parse(&texts, &candidate)?.is_valid(0) {
                return Ok(candidate);
            }
        }
        Ok(STRING)
    }

    /// The shape that holds the values of two others.
    fn common(&self, first: Shape, second: Shape) -> Shape {
        match (first, second) {
            (Shape::Scalar(Null), other) | (other, Shape::Scalar(Null)) => other,
            (Shape::Array(first), Shape::Array(second)) => {
                Shape::Array(Box::new(self.common(*first, *second)))
            }
            (Shape::Array(item), other) | (other, Shape::Array(item)) => {
                Shape::Array(Box::new(self.common(*item, other)))
            }
            (Shape::Struct(mut fields), Shape::Struct(others)) => {
                for (name, other) in others {
                    let own = fields.remove(&name).unwrap_or(Shape::Scalar(Null));
                    fields.insert(name, self.common(own, other));
                }
                Shape::Struct(fields)
            }
            (fields @ Shape::Struct(_), own_text) | (own_text, fields @ Shape::Struct(_)) => {
                let only_text = BTreeMap::from([(self.dialect.value_tag.clone(), own_text)]);
                self.common(fields, Shape::Struct(only_text))
            }
            (Shape::Scalar(first), Shape::Scalar(second)) => Shape::Scalar(match (first, second) {
                (first, second) if first == second => first,
                (Int64, Float64) | (Float64, Int64) => Float64,
                (Date32, Timestamp(..)) | (Timestamp(..), Date32) => self.timestamp.clone(),
                _ => STRING,
            }),
        }
    }
}

impl Shape {
    fn data_type(self) -> DataType {
        match self {
            Self::Scalar(Null) => STRING,
            Self::Scalar(data_type) => data_type,
            Self::Array(item) => array_of(item.data_type()),
            Self::Struct(fields) => struct_of(
                fields
                    .into_iter()
                    .map(|(name, shape)| (name, shape.data_type())),
            ),
        }
    }
}
