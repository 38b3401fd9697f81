//! `lister CRATE.json` prints a line for each public item. The lines do not change when an item
//! moves between private modules, and one does change when an addition would break a program.
//!
//! `lister CRATE.json INNER.json` also lists what the crate re-exports from an inner crate, as if
//! it were the crate's own. So no line changes when an item moves to that crate.

use std::{collections::BTreeSet, env, error::Error, fs};

use regex_lite::{Captures, Regex};
use rustdoc_types::{Attribute, Crate, Id, Item, ItemEnum, StructKind, VariantKind};

fn main() -> Result<(), Box<dyn Error>> {
    let path = env::args().nth(1).ok_or("give a file of rustdoc's JSON")?;
    let mut listing = list(&path)?;
    if let Some(inner_path) = env::args().nth(2) {
        let inner = list(&without_hidden_items(&inner_path)?)?;
        listing.inline(&inner)?;
    }
    for line in listing.lines {
        println!("{line}");
    }
    Ok(())
}

/// A line for each item that a crate promises.
struct Listing {
    crate_name: String,
    lines: BTreeSet<String>,
}

impl Listing {
    /// Replaces each re-export of a type or a trait of `inner` by its declaration, and adds the
    /// members and implementations that `inner` has.
    fn inline(&mut self, inner: &Self) -> Result<(), Box<dyn Error>> {
        let inner_root = format!("{}::", inner.crate_name);
        let root = format!("{}::", self.crate_name);
        let declaration = Regex::new(&format!(r"pub (?:enum|struct|trait) ({root}(\w+))"))?;

        let rename = |line: &String| line.replace(&inner_root, &root);
        self.lines = self.lines.iter().map(rename).collect();
        for line in inner.lines.iter().map(rename) {
            if line.starts_with("pub mod ") {
                continue;
            }
            let Some(declared) = declaration.captures(&line) else {
                self.lines.insert(line);
                continue;
            };
            for path in self.take_re_exports(&declared[2]) {
                self.lines.insert(line.replacen(&declared[1], &path, 1));
            }
        }
        Ok(())
    }

    /// Removes the lines that re-export an item called `name`, and gives their paths.
    fn take_re_exports(&mut self, name: &str) -> Vec<String> {
        let ending = format!("::{name}");
        let mut paths = Vec::new();
        self.lines
            .retain(|line| match line.strip_prefix("pub use ") {
                Some(path) if path.ends_with(&ending) => {
                    paths.push(path.to_owned());
                    false
                }
                _ => true,
            });
        paths
    }
}

/// Copies the rustdoc JSON at `path` without the items that are marked `#[doc(hidden)]`, and gives
/// the copy's path. Unlike rustdoc, it keeps an item of a hidden module that is re-exported.
fn without_hidden_items(path: &str) -> Result<String, Box<dyn Error>> {
    let mut docs: Crate = serde_json::from_slice(&fs::read(path)?)?;
    let hidden = Attribute::Other("#[doc(hidden)]".into());
    docs.index.retain(|_, item| !item.attrs.contains(&hidden));

    // An inherent `impl` goes with the last of its members.
    let shown: BTreeSet<Id> = docs.index.keys().copied().collect();
    docs.index.retain(|_, item| match &item.inner {
        ItemEnum::Impl(block) if block.trait_.is_none() => {
            block.items.iter().any(|id| shown.contains(id))
        }
        _ => true,
    });

    let copy = format!("{path}.shown");
    fs::write(&copy, serde_json::to_vec(&docs)?)?;
    Ok(copy)
}

/// Lists the crate whose rustdoc JSON is at `path`.
fn list(path: &str) -> Result<Listing, Box<dyn Error>> {
    let api = public_api::Builder::from_rustdoc_json(path)
        .omit_blanket_impls(true)
        .build()?;
    let docs: Crate = serde_json::from_slice(&fs::read(path)?)?;
    let lines: Vec<String> = api
        .items()
        .map(|item| item.to_string() + &closed_set(&docs, item.id().0))
        .collect();
    let public_modules: BTreeSet<&str> = lines
        .iter()
        .filter_map(|line| line.strip_prefix("pub mod "))
        .collect();

    // These are unstable, or follow from private fields without anyone's intent.
    let unpromised = Regex::new(concat!(
        r"^impl.* !",
        r"|\b(Freeze|UnsafeUnpin|StructuralPartialEq|(Ref)?UnwindSafe) for ",
        r"|::(inline_schema|json_schema|schema_id|schema_name)\(",
    ))?;
    let in_prelude = Regex::new(r"::prelude::\w+(<.*>)?::")?;
    // `public_api` leaves out the colon of a bound on an associated type.
    let bound_without_colon = Regex::new(r"\b(Item|IntoIter)([a-z_]+::)")?;
    // The groups are a crate, its modules, and the first letter of an item's name.
    let qualified_path = Regex::new(r"\b([a-z_0-9]+)((?:::[a-z_0-9]+)*)::([A-Z])")?;

    let mut promised = BTreeSet::new();
    for line in &lines {
        if unpromised.is_match(line) || in_prelude.is_match(line) {
            continue;
        }
        let line = bound_without_colon.replace_all(line, "$1: $2");
        let line =
            qualified_path.replace_all(&line, |path: &Captures| shorten(path, &public_modules));
        promised.insert(line.into_owned());
    }
    let crate_name = docs.index[&docs.root].name.clone();
    Ok(Listing {
        crate_name: crate_name.ok_or("the crate has no name")?,
        lines: promised,
    })
}

/// Drops the modules from a qualified path, unless they are public ones of the listed crate.
///
/// An item of the standard library loses its whole path, unless it is at the root or in `error`,
/// `fmt` or `io::error`.
fn shorten(path: &Captures, public_modules: &BTreeSet<&str>) -> String {
    let crate_name = &path[1];
    let modules = &path[2];
    let initial = &path[3];

    if matches!(crate_name, "alloc" | "core" | "std") {
        return match modules {
            "" | "::error" | "::fmt" => format!("std{modules}::{initial}"),
            "::io::error" => format!("std::io::{initial}"),
            _ => initial.to_owned(),
        };
    }
    let module_path = format!("{crate_name}{modules}");
    if public_modules.contains(module_path.as_str()) {
        format!("{module_path}::{initial}")
    } else {
        format!("{crate_name}::{initial}")
    }
}

/// Lists in braces what a program may rely on to be complete: a trait's required items, an enum's
/// variants, or a struct's fields. Empty for an item that has no such set.
fn closed_set(docs: &Crate, id: u32) -> String {
    let Some(item) = docs.index.get(&Id(id)) else {
        return String::new();
    };
    if item.attrs.contains(&Attribute::NonExhaustive) {
        return String::new();
    }

    let member_ids = match &item.inner {
        ItemEnum::Trait(definition) => &definition.items,
        ItemEnum::Enum(definition) if !definition.has_stripped_variants => &definition.variants,
        ItemEnum::Struct(definition) => match &definition.kind {
            StructKind::Plain {
                fields,
                has_stripped_fields: false,
            } => fields,
            _ => return String::new(),
        },
        ItemEnum::Variant(definition) => match &definition.kind {
            VariantKind::Struct {
                fields,
                has_stripped_fields: false,
            } => fields,
            _ => return String::new(),
        },
        _ => return String::new(),
    };
    let names: BTreeSet<&str> = member_ids
        .iter()
        .map(|id| &docs.index[id])
        .filter(|member| is_required(member))
        .filter_map(|member| member.name.as_deref())
        .collect();
    format!(" {{ {} }}", Vec::from_iter(names).join(", "))
}

/// False only for a trait's method or constant that has a default.
fn is_required(item: &Item) -> bool {
    match &item.inner {
        ItemEnum::Function(function) => !function.has_body,
        ItemEnum::AssocConst { value, .. } => value.is_none(),
        _ => true,
    }
}
