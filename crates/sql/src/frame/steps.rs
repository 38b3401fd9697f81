//! The steps over one DataFrame.

use crate::{
    Column, DataFrame, Error, IntoColumn, Result,
    functions::expr,
    plan::{Step, Strategy},
    resolve::{Attribute, Selection},
    semantics::Typed,
    syntax::ast::{self, Expr, Ident, SelectItem},
};

pub(super) fn all(columns: impl IntoIterator<Item: IntoColumn>) -> Vec<Column> {
    columns.into_iter().map(IntoColumn::into_column).collect()
}

pub(super) fn texts(names: impl IntoIterator<Item: AsRef<str>>) -> Vec<String> {
    names
        .into_iter()
        .map(|name| name.as_ref().to_owned())
        .collect()
}

impl DataFrame {
    /// One of its columns, which stays apart from another DataFrame's of that name in a join.
    ///
    /// It may be used with any DataFrame that has this very column, and is an error with any other.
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

    /// These columns, in place of its own. With an aggregate among them, it gives one row.
    #[track_caller]
    pub fn select(&self, columns: impl IntoIterator<Item: IntoColumn>) -> Result<Self> {
        let columns = all(columns);
        self.then("select", move |resolver, rows| {
            let items = columns
                .iter()
                .map(|column| column.item(&resolver.environment))
                .collect::<Result<Vec<_>>>()?;
            resolver.selection(rows, Selection::of(&items))
        })
    }

    /// The same, for columns that are written in SQL.
    #[doc(alias = "selectExpr")]
    #[track_caller]
    pub fn select_expr(&self, columns: impl IntoIterator<Item: AsRef<str>>) -> Result<Self> {
        self.select(columns.into_iter().map(|sql| expr(sql.as_ref())))
    }

    /// The rows for which `condition` is true. [`expr`] makes one from SQL.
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
        let (name, value) = (name.to_owned(), value.into_column().alias(name));
        self.then("with_column", move |resolver, rows| {
            let items = [
                SelectItem::Wildcard(Default::default()),
                value.item(&resolver.environment)?,
            ];
            let mut rows = resolver.selection(rows, Selection::of(&items))?;
            let new = rows.columns.pop().expect("it has just been added");
            match rows.columns.iter().any(|column| column.is_named(&name)) {
                true => rows
                    .columns
                    .iter_mut()
                    .filter(|column| column.is_named(&name))
                    .for_each(|old| *old = new.clone()),
                false => rows.columns.push(new),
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
            let found = rows.find(&old)?.clone();
            rows.columns
                .iter_mut()
                .filter(|column| column.column == found.column && column.is_named(&old))
                .for_each(|column| *column = column.renamed(&new));
            Ok(rows)
        })
    }

    /// Gives all its columns new names.
    #[doc(alias = "toDF")]
    #[track_caller]
    pub fn to_df(&self, names: impl IntoIterator<Item: AsRef<str>>) -> Result<Self> {
        let names = texts(names);
        self.then("to_df", move |_, rows| rows.alias("", &names))
    }

    /// Leaves these columns out.
    #[track_caller]
    pub fn drop(&self, columns: impl IntoIterator<Item: IntoColumn>) -> Result<Self> {
        let columns = all(columns);
        self.then("drop", move |resolver, mut rows| {
            for column in &columns {
                let written = column.expr(&resolver.environment)?;
                let name = crate::resolve::item_name(&written);
                // A bare name drops every column that has it.
                let is_bare = matches!(written, Expr::Identifier(_))
                    && rows.shown().any(|column| column.is_named(&name));
                let value = (!is_bare)
                    .then(|| resolver.expr(&written, &crate::resolve::Scope::of(&rows.columns)))
                    .transpose()?;
                if rows
                    .columns
                    .extract_if(.., |known: &mut Attribute| {
                        known.is_named(&name)
                            && value.as_ref().is_none_or(|value| *value == known.value())
                    })
                    .count()
                    == 0
                {
                    return Err(Error::Plan(format!("{name} is not a column of its own")));
                }
            }
            Ok(rows)
        })
    }

    /// Names it as a table, so that `name.column` finds its columns in a join.
    #[doc(alias = "as")]
    #[track_caller]
    pub fn alias(&self, name: &str) -> Result<Self> {
        let name = name.to_owned();
        self.then("alias", move |_, rows| rows.alias(&name, &[]))
    }

    /// Each different row once.
    #[track_caller]
    pub fn distinct(&self) -> Result<Self> {
        self.then("distinct", |_, rows| rows.distinct())
    }

    /// One of the rows that agree on `columns`, whichever.
    #[doc(alias = "dropDuplicates")]
    #[track_caller]
    pub fn drop_duplicates(&self, columns: impl IntoIterator<Item: AsRef<str>>) -> Result<Self> {
        let names = texts(columns);
        self.then("drop_duplicates", move |resolver, mut rows| {
            let keys = names
                .iter()
                .map(|name| Ok(rows.find(name)?.value()))
                .collect::<Result<Vec<_>>>()?;
            if keys.is_empty() {
                return rows.distinct();
            }
            let number = resolver.number_within(&mut rows, keys)?;
            rows.filter(number.compare(datafusion::logical_expr::Operator::Eq, Typed::literal(1))?)
        })
    }

    /// Orders all rows. [`Column::desc`] reverses a key.
    #[doc(alias = "orderBy")]
    #[track_caller]
    pub fn sort(&self, keys: impl IntoIterator<Item: IntoColumn>) -> Result<Self> {
        let keys = all(keys);
        self.then("sort", move |resolver, rows| {
            let order = keys
                .iter()
                .map(|key| key.sort_key(&resolver.environment))
                .collect::<Result<Vec<ast::OrderByExpr>>>()?;
            resolver.sorted(rows, &order)
        })
    }

    /// Its first rows.
    #[track_caller]
    pub fn limit(&self, rows: usize) -> Result<Self> {
        self.then("limit", move |_, input| input.limit(0, Some(rows)))
    }

    /// All but its first rows.
    #[track_caller]
    pub fn offset(&self, rows: usize) -> Result<Self> {
        self.then("offset", move |_, input| input.limit(rows, None))
    }

    /// Each row with this chance. The same seed picks the same rows, while they are cut into the
    /// same partitions.
    #[track_caller]
    pub fn sample(&self, fraction: f64, seed: u64) -> Result<Self> {
        self.then("sample", move |resolver, rows| match fraction {
            0.0..=1.0 => resolver.sample(
                rows,
                Typed::literal(fraction),
                Some(Typed::literal(seed.cast_signed())),
            ),
            _ => Err(Error::Plan(format!(
                "the fraction must be from 0 to 1, and not {fraction}"
            ))),
        })
    }

    /// A row for each item of the array in a column, which the item replaces. A row with none is
    /// left out.
    #[track_caller]
    pub fn explode(&self, column: &str) -> Result<Self> {
        self.with_column(column, crate::functions::explode(Column::named(column)))
    }

    /// Deals its rows evenly into this many partitions.
    #[track_caller]
    pub fn repartition(&self, partitions: usize) -> Result<Self> {
        self.repartition_by(partitions, [""; 0])
    }

    /// The same, with the rows that agree on `keys` together. A join or a grouping on those needs
    /// no other shuffle.
    #[track_caller]
    pub fn repartition_by(
        &self,
        partitions: usize,
        keys: impl IntoIterator<Item: IntoColumn>,
    ) -> Result<Self> {
        let keys = all(keys);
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

    /// Says how the next join is to treat it: `broadcast`, `shuffle_hash` or `merge`.
    #[track_caller]
    pub fn hint(&self, strategy: &str) -> Result<Self> {
        let name = strategy.to_lowercase();
        self.then("hint", move |_, rows| {
            let unknown = || {
                Error::Plan(format!(
                    "unknown hint '{name}'; the hints are broadcast, shuffle_hash and merge"
                ))
            };
            Ok(rows.under(Step::Hint(Strategy::named(&name).ok_or_else(unknown)?)))
        })
    }

    /// Lets SQL use it by this name, until the session ends.
    #[doc(alias = "createOrReplaceTempView")]
    pub fn create_or_replace_temp_view(&self, name: &str) -> Result<()> {
        self.resolved()
            .map(|_| self.session.set_view(name, self.node()))
    }
}
