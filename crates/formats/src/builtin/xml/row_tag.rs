//! Which elements are rows.

use std::collections::HashMap;

use arrow_schema::Schema;
use indexmap::IndexMap;
use quick_xml::events::Event;
use serde::{Deserialize, Serialize};

use super::rows::Parser;
use crate::{
    Error, Result,
    lines::{RecordSize, TextFile},
};

/// The key of the [`RowTag`] in a schema's metadata.
const KEY: &str = "xml.rows";
/// So much of a file is looked at to find its rows.
const DETECTED_BYTES: u64 = 1 << 20;

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct RowTag {
    pub name: String,
    /// If the name was detected: how many elements enclose a row. Any other element that lies as deep
    /// shows that the guess was wrong.
    pub depth: Option<usize>,
}

/// The elements of one name at one depth.
#[derive(Default)]
struct Kind {
    count: usize,
    /// Whether some element holds more than one of them.
    is_repeated: bool,
    /// The number of the element that holds the last of them.
    parent: usize,
    /// Whether one of them has attributes.
    has_attributes: bool,
}

impl RowTag {
    pub fn named(name: &str) -> Self {
        Self {
            name: name.to_owned(),
            depth: None,
        }
    }

    /// Whether the element `name` is a row. A name without a prefix matches one with any.
    pub fn matches(&self, name: &str) -> bool {
        name == self.name
            || name
                .split_once(':')
                .is_some_and(|(_, local)| local == self.name)
    }

    pub fn to_metadata(&self) -> HashMap<String, String> {
        HashMap::from([(KEY.to_owned(), serde_json::json!(self).to_string())])
    }

    pub fn noted_in(schema: &Schema) -> Option<Self> {
        serde_json::from_str(schema.metadata().get(KEY)?).ok()
    }

    /// Goes down from the root for as long as there is only one element. If that holds several of one
    /// name and nothing else, they are the rows. If no element is repeated at all, it is the one row.
    ///
    /// `None` if the root is empty. Anything else is a question for the user.
    pub fn detect(file: TextFile, max_size: RecordSize) -> Result<Option<Self>> {
        let levels = kinds_by_depth(file, max_size)?;
        let is_lone = |kinds: &&IndexMap<String, Kind>| kinds.len() == 1 && kinds[0].count == 1;
        let wrappers = levels.iter().take_while(is_lone).count();
        let at = |depth: usize| {
            let (name, _) = levels[depth].first()?;
            Some(Self {
                name: name.clone(),
                depth: Some(depth),
            })
        };
        if levels.get(wrappers).is_some_and(|kinds| kinds.len() == 1) {
            return Ok(at(wrappers));
        }

        let all_kinds = levels.iter().flatten();
        let repeated = all_kinds.filter(|(_, kind)| kind.is_repeated);
        let mut names: Vec<&str> = repeated.map(|(name, _)| &**name).take(8).collect();
        if names.is_empty() && wrappers > 0 {
            return Ok(match levels.get(wrappers) {
                Some(_) => at(wrappers - 1),
                None if wrappers == 1 => None,
                // The innermost is a row if it has attributes, and otherwise the only column of one.
                None if levels[wrappers - 1][0].has_attributes => at(wrappers - 1),
                None => at(wrappers - 2),
            });
        }
        if levels.is_empty() {
            return Ok(None);
        }
        let (outer, _) = levels[wrappers.saturating_sub(1)]
            .first()
            .expect("a level has a name");
        names.push(outer);
        Err(Error::refused(format!(
            "set the option rowTag to the name of the elements that are rows, such as {}",
            names.join(" or ")
        )))
    }
}

/// For each depth, the kinds of elements that the start of `file` has there.
fn kinds_by_depth(file: TextFile, max_size: RecordSize) -> Result<Vec<IndexMap<String, Kind>>> {
    let mut parser = Parser::new(file, max_size)?;
    let mut levels: Vec<IndexMap<String, Kind>> = Vec::new();
    // The numbers of the open elements, after that of the document.
    let mut open = vec![1];
    let mut buffer = Vec::new();
    let mut number = 1;
    while parser.offset() < DETECTED_BYTES {
        number += 1;
        parser.start_record();
        match parser.next(&mut buffer)? {
            Event::Start(element) => {
                let depth = open.len() - 1;
                if levels.len() == depth {
                    levels.push(IndexMap::new());
                }
                let kind = levels[depth]
                    .entry(element.name().0.to_owned())
                    .or_default();
                kind.count += 1;
                kind.is_repeated |= kind.parent == open[depth];
                kind.parent = open[depth];
                kind.has_attributes |= element.attributes().next().is_some();
                open.push(number);
            }
            Event::End(_) => open.truncate(open.len() - 1),
            Event::Eof => break,
            _ => {}
        }
    }
    Ok(levels)
}
