//! Before a partitioned write: brings each folder's rows together, so that it gets few files.

use arrow::datatypes::Schema;
use fatwood_execution::exchange::Route;
use fatwood_functions::{error::suggest, expr::Expr};

use super::{Compiler, Fragment};
use crate::{Error, Result, planner::Plan};

/// A folder with more than this, in memory, is written by several tasks.
const TASK_BYTES: f64 = 256e6;

impl Compiler<'_> {
    /// Checks the `columns` to partition by, and shuffles `rows` by them.
    pub(super) fn by_folder(
        &mut self,
        rows: Fragment,
        plan: &Plan,
        columns: &[String],
    ) -> Result<Fragment> {
        let schema = rows.plan.schema.clone();
        let keys = columns
            .iter()
            .map(|name| partition_key(name, plan, &schema))
            .collect::<Result<Vec<_>>>()?;
        if let Some(twice) =
            (1..keys.len()).find(|&position| keys[..position].contains(&keys[position]))
        {
            return Err(Error::Plan(format!(
                "column {} is named twice to partition by",
                columns[twice]
            )));
        }
        if keys.len() == schema.fields().len() {
            return Err(Error::Plan(
                "every column is one to partition by, which leaves none for the files".into(),
            ));
        }

        let route = Route::Hash(keys, self.reducers_for(rows.at_most));
        let exchange = self.exchange(&rows, &plan.physical.root, route)?;
        let tasks = self.tasks_for(&[&exchange]);
        exchange.by_reducers_within(&tasks, TASK_BYTES)
    }
}

/// The column of `schema` that the user calls `name`, if a folder's name can hold its values.
fn partition_key(name: &str, plan: &Plan, schema: &Schema) -> Result<Expr> {
    let names = || {
        plan.schema
            .fields()
            .iter()
            .map(|field| field.name().as_str())
    };
    let Some(position) = names().position(|known| known.to_lowercase() == name.to_lowercase())
    else {
        let suggestion = suggest(name, names());
        return Err(Error::Plan(format!(
            "unknown column '{name}' to partition by{suggestion}"
        )));
    };
    let field = schema.field(position);
    if field.data_type().is_nested() || field.data_type().is_binary() {
        return Err(Error::Plan(format!(
            "column {name} is nested or binary, which a folder's name cannot hold"
        )));
    }
    Ok(Expr::Column(position))
}
