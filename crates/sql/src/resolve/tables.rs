//! What a name, a path or a table function in `FROM` stands for.

use std::sync::Arc;

use fatwood_formats::Files;

use super::{Node, Relation, Resolver, calls::plain_arguments};
use crate::{
    Error, Result,
    catalog::{Definition, View},
    plan::{Range, Step},
    session::Environment,
    syntax::{
        self,
        ast::{self, SelectItem, SetExpr, SetQuantifier},
    },
    types::canonical::STRING,
};

impl Resolver {
    /// A path in quotes, a format and a path, or a name.
    pub(super) fn named(&mut self, parts: &[&ast::Ident]) -> Result<Relation> {
        match parts {
            [name]
                if name.quote_style != Some('\'')
                    && let Some(rows) = self.common_table(&name.value) =>
            {
                rows?.alias(&name.value, &[])
            }
            [path] if path.quote_style == Some('\'') || path.value.contains(['/', '.']) => {
                self.files(&self.path(&path.value).into())
            }
            [name] => self.table(&name.value)?.alias(&name.value, &[]),
            [database, name] if database.value.eq_ignore_ascii_case("default") => {
                self.table(&name.value)?.alias(&name.value, &[])
            }
            [format, path]
                if self
                    .environment
                    .context
                    .formats()
                    .input(&format.value)
                    .is_ok() =>
            {
                self.files(&self.path(&path.value).format(&format.value).into())
            }
            _ => Err(Error::Plan(format!(
                "unknown database '{}'; put a path in single quotes",
                parts[0].value
            ))),
        }
    }

    fn path(&self, path: &str) -> Files {
        let folder = self
            .lexical
            .folder
            .as_ref()
            .filter(|_| !path.contains("://") && path != "-");
        folder.map_or_else(
            || Files::new(path),
            |folder| Files::new(std::path::Path::new(folder).join(path)),
        )
    }

    pub fn table_or_path(&mut self, name: &str) -> Result<Relation> {
        let Environment { views, catalog, .. } = &*self.environment;
        let folded = name.to_lowercase();
        match name.contains(['/', '.'])
            && !views.contains_key(&folded)
            && !catalog.contains_key(&folded)
        {
            true => self.files(&self.path(name).into()),
            false => self.table(name),
        }
    }

    /// A cached table, a temporary view, or what the catalog has.
    pub fn table(&mut self, name: &str) -> Result<Relation> {
        let environment = self.environment.clone();
        let folded = name.to_lowercase();
        if let Some(view) = environment
            .cached
            .get(&folded)
            .or(environment.views.get(&folded))
        {
            return self.deeper(name, |this| this.node(view));
        }
        match environment.catalog.get(&folded) {
            Some(Definition::Table(table)) => {
                let rows = self.files(&table.source(name, &environment)?)?;
                self.with_fixed_lengths(rows, &table.schema)
            }
            Some(Definition::View(view)) => self.stored_view(name, view),
            None => Err(environment.unknown_table(name)),
        }
    }

    fn stored_view(&mut self, name: &str, view: &View) -> Result<Relation> {
        let query = syntax::query(&view.sql, view.double_quotes)?;
        let folder = view.folder.clone();
        let (leading, trailing) = self.fixed_ends(&query.body);
        let stored = Node::source(Some(&self.environment.only_stored()), move |this| {
            this.within(
                |lexical| lexical.folder = Some(folder.clone()),
                |this| this.query(&query),
            )
        });
        let rows = self.deeper(name, |this| {
            let mut rows = this.node(&stored)?;
            // An item without an alias is named as the parser prints it, which may differ between
            // releases.
            let mut shown: Vec<_> = rows.shown_mut().collect();
            for (column, name) in shown.iter_mut().zip(&view.selected).take(leading) {
                **column = column.renamed(name);
            }
            for (column, name) in shown
                .iter_mut()
                .rev()
                .zip(view.selected.iter().rev())
                .take(trailing)
            {
                **column = column.renamed(name);
            }
            rows.selecting(&view.selected)
        });
        match rows {
            Err(Error::Plan(why)) if self.depth == 0 => {
                Err(Error::Plan(format!("in the view {name}: {why}")))
            }
            rows => rows?.alias(name, &view.columns),
        }
    }

    /// How many columns at each end of a query's result are there whatever its tables hold.
    fn fixed_ends(&self, body: &SetExpr) -> (usize, usize) {
        use SetQuantifier::{AllByName, ByName, DistinctByName};
        let is_one_column = |item: &&SelectItem| match item {
            SelectItem::UnnamedExpr(expr) | SelectItem::ExprWithAlias { expr, .. } => {
                self.generator_call(expr).is_none()
            }
            _ => false,
        };
        match body {
            SetExpr::Select(select) => {
                let items = || select.projection.iter();
                (
                    items().take_while(is_one_column).count(),
                    items().rev().take_while(is_one_column).count(),
                )
            }
            SetExpr::Query(query) => self.fixed_ends(&query.body),
            SetExpr::SetOperation {
                set_quantifier: ByName | AllByName | DistinctByName,
                left,
                ..
            } => (self.fixed_ends(left).0, 0),
            SetExpr::SetOperation { left, .. } => self.fixed_ends(left),
            _ => (0, 0),
        }
    }

    pub(super) fn table_function(
        &mut self,
        name: &str,
        arguments: &[ast::FunctionArg],
    ) -> Result<Relation> {
        let text = |this: &mut Self, expr: &ast::Expr| {
            let value = this.constant(expr)?.cast(&STRING)?;
            value
                .as_text()
                .map(str::to_owned)
                .ok_or_else(|| Error::Plan(format!("{name} takes no null")))
        };
        match (name, arguments) {
            ("range", [_, ..]) if arguments.len() <= 4 => {
                let number = |expr| {
                    text(self, &expr)?
                        .parse::<i64>()
                        .map_err(|_| Error::Plan("range takes whole numbers".into()))
                };
                let range = match plain_arguments(arguments)?
                    .into_iter()
                    .map(number)
                    .collect::<Result<Vec<_>>>()?[..]
                {
                    [end] => Range::new(0, end, 1, None),
                    [start, end, ref rest @ ..] => {
                        let partitions = rest
                            .get(1)
                            .map(|&count| Step::check(count.try_into().unwrap_or(0)));
                        Range::new(
                            start,
                            end,
                            rest.first().copied().unwrap_or(1),
                            partitions.transpose()?,
                        )
                    }
                    [] => unreachable!("there is one"),
                };
                self.computed("range", &Range::schema(), Arc::new(range?))
            }
            ("read", [path, options @ ..]) => {
                let path = text(self, &plain_arguments(std::slice::from_ref(path))?[0])?;
                let files =
                    options
                        .iter()
                        .try_fold(self.path(&path), |files, option| match option {
                            ast::FunctionArg::Named {
                                name,
                                arg: ast::FunctionArgExpr::Expr(value),
                                ..
                            } if name.value.eq_ignore_ascii_case("format") => {
                                Ok(files.format(&text(self, value)?))
                            }
                            ast::FunctionArg::Named {
                                name,
                                arg: ast::FunctionArgExpr::Expr(value),
                                ..
                            } => Ok(files.option(&name.value, text(self, value)?)),
                            _ => Err(Error::Plan(
                                "read takes a path, and then options such as delimiter => ';'"
                                    .into(),
                            )),
                        });
                self.files(&files?.into())
            }
            _ => Err(Error::Plan(format!(
                "{name} with these arguments makes no table; range(END), range(START, END, STEP), read(PATH) and explode(ARRAY) do"
            ))),
        }
    }
}
