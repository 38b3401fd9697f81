//! The steps over one DataFrame.

use crate::{
    Column, DataFrame, IntoColumn, Result,
    functions::expr,
    plan::{Operation, tagged_column},
};

impl DataFrame {
    /// This DataFrame's column `name`, which a join does not confuse with another DataFrame's
    /// column of that name.
    ///
    /// The result may be used with any DataFrame that has this very column, and is an error with
    /// any other.
    pub fn col(&self, name: &str) -> Column {
        let plan = self.unresolved().ok().map(|unresolved| &unresolved.plan);
        Column::leaf(tagged_column(plan, self.origin_of(name), name))
    }

    /// Computes `columns` for each row, in place of the present columns. With an aggregate among
    /// them, the result is one row.
    #[track_caller]
    pub fn select(&self, columns: impl IntoIterator<Item: IntoColumn>) -> Result<Self> {
        let columns = to_columns(columns);
        self.then_build("select", |quotes, _| {
            let items = columns.iter().map(|column| column.item(quotes));
            Ok(Operation::Project(items.collect::<Result<_>>()?))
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
        self.then_build("filter", |quotes, _| {
            Ok(Operation::Filter(condition.expr(quotes)?.into()))
        })
    }

    /// Adds a column at the end, or replaces the one of that name.
    #[doc(alias = "withColumn")]
    #[track_caller]
    pub fn with_column(&self, name: &str, value: impl IntoColumn) -> Result<Self> {
        let value = value.into_column();
        self.then_build("with_column", |quotes, _| {
            Ok(Operation::WithColumn {
                name: name.to_owned(),
                value: value.expr(quotes)?.into(),
            })
        })
    }

    /// Gives a column another name.
    #[doc(alias = "withColumnRenamed")]
    #[track_caller]
    pub fn rename(&self, old: &str, new: &str) -> Result<Self> {
        let old = old.to_owned();
        let new = new.to_owned();
        self.then("rename", Operation::Rename { old, new })
    }

    /// Gives all the columns new names, by position.
    #[doc(alias = "toDF")]
    #[track_caller]
    pub fn to_df(&self, names: impl IntoIterator<Item: AsRef<str>>) -> Result<Self> {
        let alias = Operation::Alias {
            table: String::new(),
            columns: to_strings(names),
        };
        self.then("to_df", alias)
    }

    /// Leaves out `columns`, each of which must exist.
    #[track_caller]
    pub fn drop(&self, columns: impl IntoIterator<Item: IntoColumn>) -> Result<Self> {
        let columns = to_columns(columns);
        self.then_build("drop", |quotes, _| {
            let columns = columns.iter().map(|column| column.expr(quotes));
            Ok(Operation::Drop(columns.collect::<Result<_>>()?))
        })
    }

    /// Gives the DataFrame a table name, so that `name.column` finds its columns in a join.
    #[doc(alias = "as")]
    #[track_caller]
    pub fn alias(&self, name: &str) -> Result<Self> {
        let alias = Operation::Alias {
            table: name.to_owned(),
            columns: Vec::new(),
        };
        self.then("alias", alias)
    }

    /// Keeps one copy of each distinct row.
    #[track_caller]
    pub fn distinct(&self) -> Result<Self> {
        self.then("distinct", Operation::Distinct(Vec::new()))
    }

    /// Keeps one row, which may be any, of each group of rows that agree on `columns`. With no
    /// columns, whole rows are compared.
    #[doc(alias = "dropDuplicates")]
    #[track_caller]
    pub fn drop_duplicates(&self, columns: impl IntoIterator<Item: AsRef<str>>) -> Result<Self> {
        self.then("drop_duplicates", Operation::Distinct(to_strings(columns)))
    }

    /// Orders all rows by `keys`. [`Column::desc`] reverses a key.
    #[doc(alias = "orderBy")]
    #[track_caller]
    pub fn sort(&self, keys: impl IntoIterator<Item: IntoColumn>) -> Result<Self> {
        let keys = to_columns(keys);
        self.then_build("sort", |quotes, _| {
            let keys = keys.iter().map(|key| key.sort_key(quotes));
            Ok(Operation::Sort(keys.collect::<Result<_>>()?))
        })
    }

    /// Pins the present order of the rows. Without it, the optimiser may drop a sort that a later
    /// step, such as a grouping or a join, does not ask for.
    #[track_caller]
    pub fn in_order(&self) -> Result<Self> {
        self.then("in_order", Operation::InOrder)
    }

    /// Keeps only the first `rows` rows.
    #[track_caller]
    pub fn limit(&self, rows: usize) -> Result<Self> {
        self.then("limit", Operation::Limit(rows))
    }

    /// Skips the first `rows` rows.
    #[track_caller]
    pub fn offset(&self, rows: usize) -> Result<Self> {
        self.then("offset", Operation::Offset(rows))
    }

    /// Keeps each row with the probability `fraction`. The same seed picks the same rows, as long
    /// as they are cut into the same partitions.
    #[track_caller]
    pub fn sample(&self, fraction: f64, seed: u64) -> Result<Self> {
        self.then("sample", Operation::Sample { fraction, seed })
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
        self.then_build("repartition", |quotes, _| {
            let keys = keys
                .iter()
                .map(|key| key.expr(quotes))
                .collect::<Result<_>>()?;
            Ok(Operation::Repartition { partitions, keys })
        })
    }

    /// Joins neighbouring partitions until there are at most this many, with no shuffle.
    #[track_caller]
    pub fn coalesce(&self, partitions: usize) -> Result<Self> {
        self.then("coalesce", Operation::Coalesce(partitions))
    }

    /// Says how the next join is to treat this DataFrame: `broadcast`, `shuffle_hash` or `merge`.
    #[track_caller]
    pub fn hint(&self, strategy: &str) -> Result<Self> {
        self.then("hint", Operation::Hint(strategy.to_lowercase()))
    }

    /// Lets SQL use this DataFrame as the view `name`, until the session ends.
    #[doc(alias = "createOrReplaceTempView")]
    pub fn create_or_replace_temp_view(&self, name: &str) -> Result<()> {
        self.session.set_view(name, self.unresolved()?.clone());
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
