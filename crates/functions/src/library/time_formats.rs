//! The options `dateFormat`, `timestampFormat` and `timestampNTZFormat`. The functions of JSON and CSV
//! read and write such values as text, and convert them here, wherever they lie in a nested value.

use std::sync::Arc;

use arrow::{
    array::{Array, ArrayRef, make_array},
    datatypes::{
        DataType::{self, *},
        Field, FieldRef,
    },
};
use datafusion_common::Result as Computed;
use serde::{Deserialize, Serialize};

use super::{date_patterns::Pattern, options::Options};
use crate::{
    Result,
    semantics::{Call, Moment, convert},
    types::{NTZ, STRING, stored},
};

/// The pattern for each kind of value that has one.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct TimeFormats {
    date: Option<Pattern>,
    instant: Option<Pattern>,
    local: Option<Pattern>,
}

impl TimeFormats {
    pub const OPTIONS: [&str; 3] = ["dateFormat", "timestampFormat", "timestampNTZFormat"];

    pub fn of(options: &Options) -> Result<Self> {
        let [date, instant, local] = Self::OPTIONS.map(|name| options.get(name).map(Pattern::new));
        Ok(Self {
            date: date.transpose()?,
            instant: instant.transpose()?,
            local: local.transpose()?,
        })
    }

    /// These formats, with those of ISO 8601 for the timestamps that have none.
    pub fn or_iso(self) -> Result<Self> {
        let iso = |zone: &str| Pattern::new(&format!("yyyy-MM-dd'T'HH:mm:ss.SSS{zone}"));
        Ok(Self {
            date: self.date,
            instant: self.instant.or(Some(iso("XXX")?)),
            local: self.local.or(Some(iso("")?)),
        })
    }

    fn pattern_for(&self, data_type: &DataType) -> Option<&Pattern> {
        match data_type {
            Date32 => self.date.as_ref(),
            Timestamp(_, Some(_)) => self.instant.as_ref(),
            Timestamp(_, None) => self.local.as_ref(),
            _ => None,
        }
    }

    /// `declared`, with text in the place of each type that has a pattern.
    pub fn with_text(&self, declared: &DataType) -> DataType {
        let inner = |field: &FieldRef| {
            Arc::new(Field::clone(field).with_data_type(self.with_text(field.data_type())))
        };
        match declared {
            List(item) => List(inner(item)),
            Struct(fields) => Struct(fields.iter().map(inner).collect()),
            // A key must not become null, so it keeps its type.
            Map(entries, is_sorted) if let Struct(pair) = entries.data_type() => {
                let pair = Struct(vec![pair[0].clone(), inner(&pair[1])].into());
                Map(
                    Field::clone(entries).with_data_type(pair).into(),
                    *is_sorted,
                )
            }
            _ if self.pattern_for(declared).is_some() => STRING,
            _ => declared.clone(),
        }
    }

    /// `values`, which are of the `declared` type, as the type [`Self::with_text`] gives.
    pub fn write(&self, values: &ArrayRef, declared: &DataType) -> Computed<ArrayRef> {
        each_leaf(values, &stored(&self.with_text(declared)), &|leaves, _| {
            let pattern = self
                .pattern_for(leaves.data_type())
                .expect("it becomes text");
            let moments = convert(leaves, &moment_type(leaves.data_type()), false)?;
            Call::unary(moments, STRING).each_text(|at: Moment, text| pattern.write(text, &at))
        })
    }

    /// The reverse of [`Self::write`]. Text that does not match its pattern gives a null.
    pub fn read(&self, values: &ArrayRef, declared: &DataType) -> Computed<ArrayRef> {
        each_leaf(values, &stored(declared), &|texts, result| {
            let pattern = self.pattern_for(result).expect("it was text");
            let call = Call::unary(texts.clone(), moment_type(result));
            let zone = call.zone();
            convert(
                &call.each(|text: &str| pattern.parse(text, &zone))?,
                result,
                true,
            )
        })
    }
}

/// The type in which a pattern sees a date or a timestamp.
fn moment_type(data_type: &DataType) -> DataType {
    match data_type {
        Date32 => NTZ,
        other => other.clone(),
    }
}

/// `values` as the type `result`, which is nested alike. `change` converts each part that is not nested
/// and has another type.
fn each_leaf(
    values: &ArrayRef,
    result: &DataType,
    change: &dyn Fn(&ArrayRef, &DataType) -> Computed<ArrayRef>,
) -> Computed<ArrayRef> {
    let fields = match result {
        _ if values.data_type() == result => return Ok(values.clone()),
        List(field) | Map(field, _) => std::slice::from_ref(field),
        Struct(fields) => &fields[..],
        _ => return change(values, result),
    };
    let data = values.to_data();
    let mut children = Vec::new();
    for (child, field) in data.child_data().iter().zip(fields) {
        children.push(each_leaf(&make_array(child.clone()), field.data_type(), change)?.to_data());
    }
    let builder = data.into_builder().data_type(result.clone());
    Ok(make_array(builder.child_data(children).build()?))
}
