//! `lister CRATE.json` prints a line for each public item. The lines do not change when an item
//! moves between private modules, and one does change when an addition would break a program.

use std::{collections::BTreeSet, env, error::Error, fs};

use regex_lite::{Captures, Regex};
use rustdoc_types::{Attribute, Crate, Id, Item, ItemEnum, StructKind, VariantKind};

fn main() -> Result<(), Box<dyn Error>> {
    let path = env::args().nth(1).ok_or("give a file of rustdoc's JSON")?;
    let api = public_api::Builder::from_rustdoc_json(&path)
        .omit_blanket_impls(true)
        .build()?;
    let docs: Crate = serde_json::from_slice(&fs::read(&path)?)?;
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
    for line in promised {
        println!("{line}");
    }
    Ok(())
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
