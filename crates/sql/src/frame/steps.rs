//! The steps over one DataFrame.

use datafusion_expr::Operator;

use crate::{
    Column, DataFrame, Error, IntoColumn, Result,
    functions::expr,
    logical::{Step, Strategy},
    resolve::{Scope, Selection, item_name},
    syntax::ast::{self, Expr, Ident, SelectItem},
};
use fatwood_functions::semantics::Typed;

impl DataFrame {
    /// This DataFrame's column `name`, which a join does not confuse with another DataFrame's
    /// column of that name.
    ///
    /// The result may be used with any DataFrame that has this very column, and is an error with
    /// any other.
    pub fn col(&self, name: &str) -> Column {
        let tag = format!(
            "{} {}",
            self.node.tag(),
            self.origin_of(name).unwrap_or_default()
        );
        Column::leaf(Expr::CompoundIdentifier(vec![
            Ident::new(tag),
            Ident::new(name),
        ]))
    }

    /// Computes `columns` for each row, in place of the present columns. With an aggregate among
    /// them, the result is one row.
    #[track_caller]
    pub fn select(&self, columns: impl IntoIterator<Item: IntoColumn>) -> Result<Self> {
        let columns = to_columns(columns);
        self.then("select", move |resolver, rows| {
            let items = columns
                .iter()
                .map(|column| column.item(&resolver.environment))
                .collect::<Result<Vec<_>>>()?;
            resolver.selection(rows, Selection::of(&items))
        })
    }

    /// Like [`select`](Self::select), for columns that are written as SQL expressions.
    #[doc(alias = "selectExpr")]
    #[track_caller]
    pub fn select_expr(&self, columns: impl IntoIterator<Item: AsRef<str>>) -> Result<Self> {
        self.select(columns.into_iter().map(|sql| expr(sql.as_ref())))
    }

    /// The rows for which `condition` is true. [`expr`] makes a condition from SQL.
    #[doc(alias = "where")]
    #[track_caller]
    pub fn filter(&self, condition: impl IntoColumn) -> Result<Self> {
        let condition = condition.into_column();
        self.then("filter", move |resolver, rows| {
            resolver.filter(rows, &condition.expr(&resolver.environment.clone())?)
        })
    }

    /// Adds a column at the end, or replaces the one of that name.
    #[doc(alias = "withColumn")]
    #[track_caller]
    pub fn with_column(&self, name: &str, value: impl IntoColumn) -> Result<Self> {
        let value = value.into_column().alias(name);
        let name = name.to_owned();
        self.then("with_column", move |resolver, rows| {
            let items = [
                SelectItem::Wildcard(Default::default()),
                value.item(&resolver.environment)?,
            ];
            let mut rows = resolver.selection(rows, Selection::of(&items))?;
            let new = rows.columns.pop().expect("it has just been added");
            if rows.columns.iter().any(|column| column.is_named(&name)) {
                for column in &mut rows.columns {
                    if column.is_named(&name) {
                        *column = new.clone();
                    }
                }
            } else {
                rows.columns.push(new);
            }
            Ok(rows)
        })
    }

    /// Gives a column another name.
    #[doc(alias = "withColumnRenamed")]
    #[track_caller]
    pub fn rename(&self, old: &str, new: &str) -> Result<Self> {
        let old = old.to_owned();
        let new = new.to_owned();
        self.then("rename", move |_, mut rows| {
            let target = rows.find(&old)?.clone();
            for column in &mut rows.columns {
                if column.column == target.column && column.is_named(&old) {
                    *column = column.renamed(&new);
                }
            }
            Ok(rows)
        })
    }

    /// Gives all the columns new names, by position.
    #[doc(alias = "toDF")]
    #[track_caller]
    pub fn to_df(&self, names: impl IntoIterator<Item: AsRef<str>>) -> Result<Self> {
        let names = to_strings(names);
        self.then("to_df", move |_, rows| rows.alias("", &names))
    }

    /// Leaves out `columns`, each of which must exist.
    #[track_caller]
    pub fn drop(&self, columns: impl IntoIterator<Item: IntoColumn>) -> Result<Self> {
        let columns = to_columns(columns);
        self.then("drop", move |resolver, mut rows| {
            for column in &columns {
                let written = column.expr(&resolver.environment)?;
                let name = item_name(&written);
                // A bare name drops every column that has it.
                let is_bare = matches!(written, Expr::Identifier(_))
                    && rows.shown().any(|column| column.is_named(&name));
                let value = if is_bare {
                    None
                } else {
                    Some(resolver.expr(&written, &Scope::of(&rows.columns))?)
                };

                let count_before = rows.columns.len();
                rows.columns.retain(|column| {
                    let is_dropped = column.is_named(&name)
                        && value.as_ref().is_none_or(|value| *value == column.value());
                    !is_dropped
                });
                if rows.columns.len() == count_before {
                    return Err(Error::Plan(format!("{name} is not a column of its own")));
                }
            }
            Ok(rows)
        })
    }

    /// Gives the DataFrame a table name, so that `name.column` finds its columns in a join.
    #[doc(alias = "as")]
    #[track_caller]
    pub fn alias(&self, name: &str) -> Result<Self> {
        let name = name.to_owned();
        self.then("alias", move |_, rows| rows.alias(&name, &[]))
    }

    /// Keeps one copy of each distinct row.
    #[track_caller]
    pub fn distinct(&self) -> Result<Self> {
        self.then("distinct", |_, rows| rows.distinct())
    }

    /// Keeps one row, which may be any, of each group of rows that agree on `columns`. With no
    /// columns, whole rows are compared.
    #[doc(alias = "dropDuplicates")]
    #[track_caller]
    pub fn drop_duplicates(&self, columns: impl IntoIterator<Item: AsRef<str>>) -> Result<Self> {
        let names = to_strings(columns);
        self.then("drop_duplicates", move |resolver, mut rows| {
            let keys = names
                .iter()
                .map(|name| Ok(rows.find(name)?.value()))
                .collect::<Result<Vec<_>>>()?;
            if keys.is_empty() {
                return rows.distinct();
            }
            let number = resolver.number_within(&mut rows, keys)?;
            let is_first = number.compare(Operator::Eq, Typed::literal(1))?;
            rows.filter(is_first)
        })
    }

    /// Orders all rows by `keys`. [`Column::desc`] reverses a key.
    #[doc(alias = "orderBy")]
    #[track_caller]
    pub fn sort(&self, keys: impl IntoIterator<Item: IntoColumn>) -> Result<Self> {
        let keys = to_columns(keys);
        self.then("sort", move |resolver, rows| {
            let order = keys
                .iter()
                .map(|key| key.sort_key(&resolver.environment))
                .collect::<Result<Vec<ast::OrderByExpr>>>()?;
            resolver.sorted(rows, &order)
        })
    }

    /// Keeps only the first `rows` rows.
    #[track_caller]
    pub fn limit(&self, rows: usize) -> Result<Self> {
        self.then("limit", move |_, input| input.limit(0, Some(rows)))
    }

    /// Skips the first `rows` rows.
    #[track_caller]
    pub fn offset(&self, rows: usize) -> Result<Self> {
        self.then("offset", move |_, input| input.limit(rows, None))
    }

    /// Keeps each row with the probability `fraction`. The same seed picks the same rows, as long
    /// as they are cut into the same partitions.
    #[track_caller]
    pub fn sample(&self, fraction: f64, seed: u64) -> Result<Self> {
        self.then("sample", move |resolver, rows| {
            if !(0.0..=1.0).contains(&fraction) {
                return Err(Error::Plan(format!(
                    "the fraction must be from 0 to 1, and not {fraction}"
                )));
            }
            let seed = Typed::literal(seed.cast_signed());
            resolver.sample(rows, Typed::literal(fraction), Some(seed))
        })
    }

    /// Gives a row for each item of the array in `column`, with the item in place of the array. A
    /// row with no items is left out.
    #[track_caller]
    pub fn explode(&self, column: &str) -> Result<Self> {
        self.with_column(column, crate::functions::explode(Column::named(column)))
    }

    /// Deals the rows evenly into this many partitions.
    #[track_caller]
    pub fn repartition(&self, partitions: usize) -> Result<Self> {
        self.repartition_by(partitions, [""; 0])
    }

    /// Shuffles the rows into this many partitions, with the rows that agree on `keys` together. A
    /// join or a grouping on those keys needs no other shuffle.
    #[track_caller]
    pub fn repartition_by(
        &self,
        partitions: usize,
        keys: impl IntoIterator<Item: IntoColumn>,
    ) -> Result<Self> {
        let keys = to_columns(keys);
        self.then("repartition", move |resolver, rows| {
            let keys = keys
                .iter()
                .map(|key| key.expr(&resolver.environment))
                .collect::<Result<Vec<_>>>()?;
            resolver.repartition(rows, Some(partitions), &keys)
        })
    }

    /// Joins neighbouring partitions until there are at most this many, with no shuffle.
    #[track_caller]
    pub fn coalesce(&self, partitions: usize) -> Result<Self> {
        self.then("coalesce", move |_, rows| {
            Ok(rows.under(Step::coalesce(partitions)?))
        })
    }

    /// Says how the next join is to treat this DataFrame: `broadcast`, `shuffle_hash` or `merge`.
    #[track_caller]
    pub fn hint(&self, strategy: &str) -> Result<Self> {
        let name = strategy.to_lowercase();
        self.then("hint", move |_, rows| {
            let Some(strategy) = Strategy::named(&name) else {
                return Err(Error::Plan(format!(
                    "unknown hint '{name}'; the hints are broadcast, shuffle_hash and merge"
                )));
            };
            Ok(rows.under(Step::Hint(strategy)))
        })
    }

    /// Lets SQL use this DataFrame as the view `name`, until the session ends.
    #[doc(alias = "createOrReplaceTempView")]
    pub fn create_or_replace_temp_view(&self, name: &str) -> Result<()> {
        // A DataFrame that holds an error cannot be a view.
        self.resolved()?;
        self.session.set_view(name, self.node());
        Ok(())
    }
}

pub(super) fn to_columns(columns: impl IntoIterator<Item: IntoColumn>) -> Vec<Column> {
    columns.into_iter().map(IntoColumn::into_column).collect()
}

pub(super) fn to_strings(names: impl IntoIterator<Item: AsRef<str>>) -> Vec<String> {
    names
        .into_iter()
        .map(|name| name.as_ref().to_owned())
        .collect()
}
