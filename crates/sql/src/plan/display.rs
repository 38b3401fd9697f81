//! Printing a plan: a line for each step, from the last to the source. The second input of a step
//! is indented below it.

use std::fmt::{self, Display, Formatter};

use fatwood_formats::internal::without_passwords;

use super::{Constraint, Operation, Plan};

impl Display for Plan {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write_steps(self, 0, f)
    }
}

fn write_steps(plan: &Plan, indent: usize, f: &mut Formatter<'_>) -> fmt::Result {
    for step in plan.steps() {
        // A tag starts with a NUL, which a terminal does not show.
        let line = describe(&step.operation).replace('\0', "#");
        writeln!(f, "{:indent$}{}", "", without_passwords(&line))?;

        if let Operation::Join { right, .. }
        | Operation::Combine { right, .. }
        | Operation::UnionByName { right, .. }
        | Operation::FollowedBy(right) = &step.operation
        {
            write_steps(&right.plan, indent + 2, f)?;
        }
    }
    Ok(())
}

/// The name of an operation, and its main arguments.
fn describe(operation: &Operation) -> String {
    use Operation::*;
    match operation {
        Read(source) => format!("Read: {:?}", source.files),
        Table(name) => format!("Table: {name}"),
        TableOrPath(name) => format!("Table or path: {name}"),
        Range {
            start, end, step, ..
        } => format!("Range: from {start} to {end} by {step}"),
        Sql { query, .. } => format!("Sql: {query}"),
        TemporaryView(view) => format!("Temporary view {}: {}", view.name, view.query),
        Listing { names, rows } => format!("Listing: {} rows of {}", rows.len(), list(names)),
        Records { rows, .. } => format!("Records: slot {}", rows.0),
        Cached { rows, .. } => format!("Cached: slot {}", rows.0),

        Project(items) => format!("Project: {}", list(items)),
        WithColumn { name, value } => format!("With column: {value} AS {name}"),
        Rename { old, new } => format!("Rename: {old} AS {new}"),
        Alias { table, columns } => format!("Alias: {table}({})", list(columns)),
        Drop(columns) => format!("Drop: {}", list(columns)),
        FillNulls { columns, value } => format!("Fill nulls: {value} in {}", list_or_all(columns)),
        ColumnsLast(names) => format!("Columns last: {}", list(names)),
        FitToTable(table) => {
            let names = table.schema.iter().map(|field| field.name());
            format!("Fit to table: {}", list(names))
        }
        FitToRecord(record) => format!("Fit to record: {}", record.name),

        Filter(condition) => format!("Filter: {condition}"),
        DropNulls { columns, how } => format!("Drop nulls: {how:?} of {}", list_or_all(columns)),
        Distinct(columns) => format!("Distinct: {}", list_or_all(columns)),
        Sample { fraction, seed } => format!("Sample: {fraction} with the seed {seed}"),
        Sort(keys) => format!("Sort: {}", list(keys)),
        SortPartitions(keys) => format!("Sort partitions: {}", list(keys)),
        InOrder => "In order".to_owned(),
        Limit(rows) => format!("Limit: {rows}"),
        Offset(rows) => format!("Offset: {rows}"),

        Aggregate(aggregation) => {
            let items = list(&aggregation.items);
            let keys = list(&aggregation.keys);
            match &aggregation.sets {
                Some(sets) => format!("Aggregate: {items} by ({keys}) {sets}"),
                None => format!("Aggregate: {items} by ({keys})"),
            }
        }
        Pivot {
            keys,
            column,
            values,
            aggregates,
        } => format!(
            "Pivot: {} for {column} in ({}) by ({})",
            list(aggregates),
            list(values),
            list(keys)
        ),
        Unpivot {
            kept,
            columns,
            name,
            value,
        } => format!(
            "Unpivot: {value} for {name} in ({}) beside ({})",
            list(columns),
            list(kept)
        ),

        Repartition { partitions, keys } => {
            format!("Repartition: {partitions} by ({})", list(keys))
        }
        Coalesce(partitions) => format!("Coalesce: {partitions}"),
        Hint(strategy) => format!("Hint: {strategy}"),

        Join {
            kind, constraint, ..
        } => match constraint {
            Constraint::None => format!("{kind:?} join"),
            Constraint::On(condition) => format!("{kind:?} join: on {condition}"),
            Constraint::Using(names) => format!("{kind:?} join: using {}", list(names)),
            Constraint::Natural => format!("{kind:?} join: natural"),
        },
        LateralJoin { right, kind, .. } => format!("{kind:?} lateral join: {right}"),
        Combine {
            how, keeps_repeats, ..
        } => format!("{how:?}{}", if *keeps_repeats { " all" } else { "" }),
        UnionByName {
            allows_missing: false,
            ..
        } => "Union by name".to_owned(),
        UnionByName { .. } => "Union by name or null".to_owned(),
        FollowedBy(_) => "Followed by".to_owned(),

        ChooseColumns(chooser) => format!("Choose columns: slot {}", chooser.0),
        TransformBatches { transform, .. } => format!("Transform batches: slot {}", transform.0),
    }
}

/// The items, with commas between them.
fn list(items: impl IntoIterator<Item: Display>) -> String {
    let texts: Vec<String> = items.into_iter().map(|item| item.to_string()).collect();
    texts.join(", ")
}

/// The names of `columns`, for an operation that takes an empty list for all columns.
fn list_or_all(columns: &[String]) -> String {
    if columns.is_empty() {
        "all columns".to_owned()
    } else {
        list(columns)
    }
}
