//! The functions that give a variant with a part added, changed or removed.

use std::collections::BTreeMap;

use arrow::array::{ArrayRef, AsArray};
use datafusion_common::Result as Computed;
use parquet_variant::{MAX_NESTING_DEPTH, ObjectFieldBuilder, Variant, VariantBuilderExt};

use super::path::{Path, Step};
use crate::{
    Result,
    library::{Invocation, latest::Latest},
    semantics::{
        Call, Typed,
        variants::{Encoded, at, too_deep},
    },
};

/// How many nulls one index may add to an array.
const MAX_PADDING: usize = 1 << 20;

/// A variant that can be changed. Only the arrays and objects on the way to a change are opened.
enum Tree<'a> {
    Closed(Variant<'a, 'a>),
    Array(Vec<Tree<'a>>),
    Object(BTreeMap<String, Tree<'a>>),
}

/// Changes a tree at the end of a path, with the value that the call gives.
type Edit = for<'a> fn(&mut Tree<'a>, &[Step], Variant<'a, 'a>) -> Result<(), String>;

/// `variant_set(variant, path, value, create_if_missing)`, which by default makes whatever is missing on
/// the way.
pub(super) fn set(f: Invocation) -> Result<Typed> {
    with_value(f.with_defaults(3, [Typed::literal(true)]), |call| {
        let mut paths = Latest::new();
        call.each(
            |(whole, written, value, creates): (Variant, &str, Variant, bool)| {
                let path = paths.get(written, Path::new);
                edited(whole, written, path, |tree, steps| {
                    if creates || tree.find(steps)?.is_some() {
                        tree.put(steps, value, false)?;
                    }
                    Ok(())
                })
            },
        )
    })
}

/// `variant_insert(variant, path, value)`, which moves an array's later items, and replaces no field.
pub(super) fn insert(f: Invocation) -> Result<Typed> {
    with_value(f, |call| {
        edit_each(call, |tree, steps, value| tree.put(steps, value, true))
    })
}

/// `variant_array_append(variant, path, value)`, which changes nothing if the path leads nowhere.
pub(super) fn append(f: Invocation) -> Result<Typed> {
    with_value(f, |call| {
        edit_each(call, |tree, steps, value| {
            match tree.find(steps)?.map(Tree::opened) {
                Some(Tree::Array(items)) => items.push(Tree::Closed(value)),
                Some(_) => return Err("the path leads to no array".into()),
                None => {}
            }
            Ok(())
        })
    })
}

/// `variant_delete(variant, path, ...)`. A path that is null, or leads nowhere, is passed over.
pub(super) fn delete(f: Invocation) -> Result<Typed> {
    for position in 1..f.arguments.len() {
        f.check_path(position)?;
    }
    let result = f.variant();
    f.kernel(result, |call| {
        let values = call.array(0)?;
        let paths = Vec::from_iter((1..call.arguments.len()).map(|position| call.texts(position)));
        call.rows(|row| {
            let mut tree = Tree::Closed(at(values.as_struct(), row)?);
            let mut written = paths.iter().filter_map(|path| path(row));
            let removed = written.try_for_each(|path| tree.remove(&Path::new(path)?.0));
            Some(removed.and_then(|()| tree.encoded()))
        })
    })
}

/// `variant_strip_nulls(variant, include_arrays)`.
pub(super) fn strip_nulls(f: Invocation) -> Result<Typed> {
    let result = f.variant();
    f.with_defaults(1, [Typed::literal(true)])
        .kernel(result, |call| {
            call.each(|(value, includes_arrays): (Variant, bool)| {
                let mut tree = Tree::Closed(value);
                tree.strip_nulls(includes_arrays);
                tree.encoded()
            })
        })
}

/// Plans a call whose first arguments are a variant, a path and a value.
fn with_value(f: Invocation, run: fn(&Call) -> Computed<ArrayRef>) -> Result<Typed> {
    f.check_path(1)?;
    let result = f.variant();
    let mut arguments = f.arguments.clone();
    arguments[2] = f.arg(2).cast(&result)?;
    f.with_arguments(arguments).kernel(result, run)
}

fn edit_each(call: &Call, edit: Edit) -> Computed<ArrayRef> {
    let mut paths = Latest::new();
    call.each(|(whole, written, value): (Variant, &str, Variant)| {
        let path = paths.get(written, Path::new);
        edited(whole, written, path, |tree, steps| edit(tree, steps, value))
    })
}

/// `whole` after an `edit` at a `path`, which the call has as `written`.
fn edited<'a>(
    whole: Variant<'a, 'a>,
    written: &str,
    path: &Result<Path, String>,
    edit: impl FnOnce(&mut Tree<'a>, &[Step]) -> Result<(), String>,
) -> Result<Encoded, String> {
    let Path(steps) = path.as_ref().map_err(Clone::clone)?;
    let mut tree = Tree::Closed(whole);
    edit(&mut tree, steps).map_err(|why| format!("at {written:.60}: {why}"))?;
    tree.encoded()?.checked()
}

impl<'a> Tree<'a> {
    /// This tree, with its items or fields at hand if it has any.
    fn opened(&mut self) -> &mut Self {
        match self {
            Self::Closed(Variant::List(items)) => {
                *self = Self::Array(items.iter().map(Self::Closed).collect());
            }
            Self::Closed(Variant::Object(fields)) => {
                let field = |(name, value): (&str, _)| (name.to_owned(), Self::Closed(value));
                *self = Self::Object(fields.iter().map(field).collect());
            }
            _ => {}
        }
        self
    }

    /// The part that `steps` lead to, or `None` if a field or an item is missing. A step into a value of
    /// another kind is an error.
    fn find(&mut self, steps: &[Step]) -> Result<Option<&mut Self>, String> {
        let Some((step, rest)) = steps.split_first() else {
            return Ok(Some(self));
        };
        let part = match (self.opened(), step) {
            (Self::Object(fields), Step::Key(name)) => fields.get_mut(name),
            (Self::Array(items), Step::Index(index)) => items.get_mut(*index),
            _ => return Err(mismatch(step)),
        };
        part.map_or(Ok(None), |part| part.find(rest))
    }

    /// Puts `value` where `steps` lead. If it `is_new`, it takes the place of no other.
    fn put(&mut self, steps: &[Step], value: Variant<'a, 'a>, is_new: bool) -> Result<(), String> {
        if steps.len() > MAX_NESTING_DEPTH {
            return Err(too_deep());
        }
        let Some((step, rest)) = steps.split_first() else {
            return Err("the path must lead to a field or an item".into());
        };
        let missing = || match rest.first() {
            Some(Step::Key(_)) => Self::Object(BTreeMap::new()),
            Some(Step::Index(_)) => Self::Array(Vec::new()),
            None => Self::Closed(Variant::Null),
        };
        let inserts_here = is_new && rest.is_empty();
        let part = match (self.opened(), step) {
            (Self::Object(fields), Step::Key(name)) => {
                if inserts_here && fields.contains_key(name) {
                    return Err(format!("the object has the key '{name}' already"));
                }
                fields.entry(name.clone()).or_insert_with(missing)
            }
            (Self::Array(items), &Step::Index(index)) => {
                if index.saturating_sub(items.len()) > MAX_PADDING {
                    return Err(format!(
                        "the index is over {MAX_PADDING} past the array's end"
                    ));
                }
                if index >= items.len() {
                    items.resize_with(index, || Self::Closed(Variant::Null));
                    items.push(missing());
                } else if inserts_here {
                    items.insert(index, missing());
                }
                &mut items[index]
            }
            _ => return Err(mismatch(step)),
        };
        if rest.is_empty() {
            *part = Self::Closed(value);
            return Ok(());
        }
        part.put(rest, value, is_new)
    }

    fn remove(&mut self, steps: &[Step]) -> Result<(), String> {
        let Some((last, leading)) = steps.split_last() else {
            return Err("variant_delete takes the path of a field or an item".into());
        };
        let parent = self.find(leading).unwrap_or(None);
        match (parent.map(Self::opened), last) {
            (Some(Self::Object(fields)), Step::Key(name)) => {
                fields.remove(name);
            }
            (Some(Self::Array(items)), &Step::Index(index)) if index < items.len() => {
                items.remove(index);
            }
            _ => {}
        }
        Ok(())
    }

    fn strip_nulls(&mut self, includes_arrays: bool) {
        let is_null = |tree: &Self| matches!(tree, Self::Closed(Variant::Null));
        match self.opened() {
            Self::Array(items) => {
                items.retain(|item| !(includes_arrays && is_null(item)));
                for item in items {
                    item.strip_nulls(includes_arrays);
                }
            }
            Self::Object(fields) => {
                fields.retain(|_, field| !is_null(field));
                for field in fields.values_mut() {
                    field.strip_nulls(includes_arrays);
                }
            }
            Self::Closed(_) => {}
        }
    }

    fn encoded(self) -> Result<Encoded, String> {
        Encoded::build(|builder| {
            self.append_to(builder);
            Ok(())
        })
    }

    fn append_to(self, builder: &mut impl VariantBuilderExt) {
        match self {
            Self::Closed(value) => builder.append_value(value),
            Self::Array(items) => {
                let mut list = builder.new_list();
                for item in items {
                    item.append_to(&mut list);
                }
                list.finish();
            }
            Self::Object(fields) => {
                let mut object = builder.new_object();
                for (name, field) in fields {
                    field.append_to(&mut ObjectFieldBuilder::new(&name, &mut object));
                }
                object.finish();
            }
        }
    }
}

/// The error for a `step` into a value that has no such parts.
fn mismatch(step: &Step) -> String {
    match step {
        Step::Key(name) => format!("what should have the field '{name}' is no object"),
        Step::Index(index) => format!("what should have the item {index} is no array"),
    }
}
