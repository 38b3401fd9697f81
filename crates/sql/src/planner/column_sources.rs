//! What the columns of a plan are made from, by which a [`BadValue`] is followed back to its file.

use std::{
    collections::{BTreeSet, HashMap},
    time::{Duration, Instant},
};

use datafusion_common::tree_node::TreeNodeRecursion;
use datafusion_expr::Expr as Logical;
use fatwood_core::Context;
use fatwood_functions::expr::{BadValue, Cell, Ingredient};

use super::{
    Plan,
    node::{Kind, Node},
    row_search::RowSearch,
};

/// For how long the files are searched for a bad value's row.
const SEARCH_TIME: Duration = Duration::from_secs(10);

/// The scans of a plan, and how its other columns are defined. It relies on each column having a name
/// of its own.
#[derive(Default)]
pub(crate) struct ColumnSources {
    /// What each column is computed from.
    definitions: HashMap<String, Vec<Ingredient>>,
    /// For each column that only passes on the values of others, the names of those.
    aliases: HashMap<String, Vec<String>>,
    scans: Vec<RowSearch>,
}

/// The row of a file that has given some of a failed call's values.
pub(crate) struct SourceRow<'a> {
    /// Such as `a.csv, line 7`.
    pub place: String,
    pub cells: Vec<&'a Cell>,
}

impl ColumnSources {
    pub fn of(plan: &Plan) -> Self {
        let mut sources = Self::default();
        let walk = plan.logical.apply_with_subqueries(|node| {
            for expr in node.expressions() {
                if let Logical::Alias(alias) = expr {
                    let ingredients = Ingredient::of_logical(&alias.expr);
                    sources.definitions.entry(alias.name).or_insert(ingredients);
                }
            }
            Ok(TreeNodeRecursion::Continue)
        });
        walk.expect("no step of the walk fails");

        sources.add(&plan.physical.root);
        for subplan in &plan.physical.subplans {
            sources.add(&subplan.root);
        }
        sources
    }

    /// Adds `node` and all beneath it. Returns whether the last of the scans reaches up to it.
    fn add(&mut self, node: &Node) -> bool {
        let mut is_over_scan = false;
        for input in &node.inputs {
            is_over_scan = self.add(input);
        }

        let names = node.schema.fields().iter().map(|field| field.name());
        if let Some(select) = node.as_select() {
            let input = &node.inputs[0].schema;
            for (name, value) in names.zip(&select.values) {
                match value.as_column() {
                    Some(position) => self.add_alias(name, input.field(position).name()),
                    None => {
                        let definition = self.definitions.entry(name.clone());
                        definition.or_insert_with(|| Ingredient::of(value, input));
                    }
                }
            }
            if is_over_scan && let Some(scan) = self.scans.last_mut() {
                return scan.follow(select, &node.schema);
            }
        } else if let Kind::Union = node.kind {
            for (position, name) in names.enumerate() {
                for input in &node.inputs {
                    self.add_alias(name, input.schema.field(position).name());
                }
            }
        } else if let Kind::Scan(files) = &node.kind {
            self.scans
                .push(RowSearch::new((**files).clone(), node.schema.clone()));
            return true;
        }
        false
    }

    fn add_alias(&mut self, name: &str, source: &str) {
        if name != source {
            let sources = self.aliases.entry(name.to_owned()).or_default();
            sources.push(source.to_owned());
        }
    }

    /// These ingredients, with each column that the plan computes replaced by what it is made from.
    pub fn expanded(&self, ingredients: &[Ingredient]) -> BTreeSet<Ingredient> {
        let mut waiting = ingredients.to_vec();
        let mut replaced = BTreeSet::new();
        let mut expanded = BTreeSet::new();
        while let Some(ingredient) = waiting.pop() {
            match &ingredient {
                Ingredient::Column(name) if let Some(definition) = self.definitions.get(name) => {
                    if replaced.insert(name.clone()) {
                        waiting.extend(definition.iter().cloned());
                    }
                }
                _ => {
                    expanded.insert(ingredient);
                }
            }
        }
        expanded
    }

    /// `column`, and all the columns whose values it passes on.
    fn names_of<'a>(&'a self, column: &'a str) -> BTreeSet<&'a str> {
        let mut waiting = vec![column];
        let mut names = BTreeSet::new();
        while let Some(name) = waiting.pop() {
            if names.insert(name) {
                let sources = self.aliases.get(name).into_iter().flatten();
                waiting.extend(sources.map(String::as_str));
            }
        }
        names
    }

    /// For each scan that has given the failed call a value, a row that gives the values of `bad`.
    pub fn rows_of<'a>(&self, bad: &'a BadValue, context: &Context) -> Vec<SourceRow<'a>> {
        let deadline = Instant::now() + SEARCH_TIME;
        let mut rows = Vec::new();
        for scan in &self.scans {
            let mut wanted = Vec::new();
            for cell in &bad.cells {
                let names = self.names_of(&cell.column);
                let value = names.iter().find_map(|name| scan.columns.get(*name));
                wanted.extend(value.map(|value| (value, cell)));
            }
            // The values that are at fault are likely to be the rarest, so they are compared first.
            wanted.sort_by_key(|(_, cell)| !cell.is_used);

            let used = wanted
                .iter()
                .filter(|(value, cell)| cell.is_used && !value.columns().is_empty());
            let cells: Vec<&Cell> = used.map(|(_, cell)| *cell).collect();
            if !cells.is_empty()
                && let Some(place) = scan.place_of(&wanted, bad.partition, context, deadline)
            {
                rows.push(SourceRow { place, cells });
            }
        }
        rows
    }
}
