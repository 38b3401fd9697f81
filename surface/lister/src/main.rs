//! `lister CRATE.json` prints a line for each public item. The lines do not change when an item
//! moves between private modules, and one does change when an addition would break a program.

use std::{collections::BTreeSet, env, error::Error, fs};

use regex_lite::{Captures, Regex};
use rustdoc_types::{Attribute, Crate, Id, Item, ItemEnum, StructKind};

fn main() -> Result<(), Box<dyn Error>> {
    let path = env::args().nth(1).ok_or("give a file of rustdoc's JSON")?;
    let api = public_api::Builder::from_rustdoc_json(&path)
        .omit_blanket_impls(true)
        .build()?;
    let docs: Crate = serde_json::from_slice(&fs::read(&path)?)?;
    let lines = Vec::from_iter(
        api.items()
            .map(|item| item.to_string() + &closed_set(&docs, item.id().0)),
    );
    let modules = BTreeSet::from_iter(
        lines
            .iter()
            .filter_map(|line| line.strip_prefix("pub mod ")),
    );

    let qualified = Regex::new(r"\b([a-z_0-9]+)((?:::[a-z_0-9]+)*)::([A-Z])")?;
    let shorten = |path: &Captures| match &path[1] {
        "alloc" | "core" | "std"
            if path[2].is_empty() || ["::error", "::fmt", "::io::error"].contains(&&path[2]) =>
        {
            format!("std{}::{}", path[2].replace("io::error", "io"), &path[3])
        }
        "alloc" | "core" | "std" => path[3].to_owned(),
        name if modules.contains(&*format!("{name}{}", &path[2])) => path[0].to_owned(),
        name => format!("{name}::{}", &path[3]),
    };
    // These are unstable, or follow from private fields without anyone's intent.
    let unpromised = Regex::new(
        r"^impl.* !|\b(Freeze|UnsafeUnpin|StructuralPartialEq|(Ref)?UnwindSafe) for |::(inline_schema|json_schema|schema_id|schema_name)\(",
    )?;
    let in_prelude = Regex::new(r"::prelude::\w+(<.*>)?::")?;
    let promised = lines
        .iter()
        .filter(|line| !unpromised.is_match(line) && !in_prelude.is_match(line));
    // `public_api` leaves out the colon of a bound on an associated type.
    let bound = Regex::new(r"\b(Item|IntoIter)([a-z_]+::)")?;
    let tidy = |line| {
        qualified
            .replace_all(&bound.replace_all(line, "$1: $2"), shorten)
            .into_owned()
    };
    for line in BTreeSet::from_iter(promised.map(|line| tidy(line))) {
        println!("{line}");
    }
    Ok(())
}

/// What a program may rely on to be complete: a trait's required items, an enum's variants, or a
/// struct's fields.
fn closed_set(docs: &Crate, id: u32) -> String {
    let Some(item) = docs
        .index
        .get(&Id(id))
        .filter(|item| !item.attrs.contains(&Attribute::NonExhaustive))
    else {
        return String::new();
    };
    let members = |ids: &[Id]| Vec::from_iter(ids.iter().map(|id| &docs.index[id]));
    let members = match &item.inner {
        ItemEnum::Trait(own) => members(&own.items)
            .into_iter()
            .filter(|item| is_required(item))
            .collect(),
        ItemEnum::Enum(own) if !own.has_stripped_variants => members(&own.variants),
        ItemEnum::Struct(own)
            if let StructKind::Plain {
                fields,
                has_stripped_fields: false,
            } = &own.kind =>
        {
            members(fields)
        }
        ItemEnum::Variant(own)
            if let rustdoc_types::VariantKind::Struct {
                fields,
                has_stripped_fields: false,
            } = &own.kind =>
        {
            members(fields)
        }
        _ => return String::new(),
    };
    let names = BTreeSet::from_iter(
        members
            .into_iter()
            .filter_map(|member| member.name.as_deref()),
    );
    format!(" {{ {} }}", Vec::from_iter(names).join(", "))
}

fn is_required(item: &Item) -> bool {
    match &item.inner {
        ItemEnum::Function(function) => !function.has_body,
        ItemEnum::AssocConst { value, .. } => value.is_none(),
        _ => true,
    }
}
