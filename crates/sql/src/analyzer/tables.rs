//! What a name, a path or a table function in `FROM` stands for.

use std::{path::Path, sync::Arc};

use arrow::datatypes::DataType::Int64;
use datafusion_common::ScalarValue;
use datafusion_expr::Expr;
use fatwood_formats::Files;
use fatwood_functions::{expr::fold_constant, library::CATALOG, types::STRING};

use super::{Analyzer, Relation, calls::plain_arguments};
use crate::{
    Error, Result,
    catalog::{Definition, View, has_database},
    environment::{TIMESTAMP_AS_OF, Unresolved, VERSION_AS_OF},
    logical::{Range, Step},
    parser::{
        self,
        ast::{self, SelectItem, SetExpr, SetQuantifier},
    },
    plan::{CORRELATED_VIEW, FileSource, Operation, TemporaryView},
};

impl Analyzer {
    /// The table that `parts` name: a `WITH` table, a path, a view or a table, or a format and a
    /// path.
    pub(super) fn named(&mut self, parts: &[&ast::Ident]) -> Result<Relation> {
        match parts {
            [name]
                if name.value == parser::PIPED_ROWS
                    && let Some(rows) = &self.lexical.piped =>
            {
                Ok(Relation::clone(rows))
            }
            [name]
                if name.quote_style != Some('\'')
                    && let Some(rows) = self.common_table(&name.value) =>
            {
                rows?.alias(&name.value, &[])
            }
            [path] if is_path(path) => self.files(&self.path(&path.value).into()),
            [name] => self.qualified_table(&name.value),
            [catalog, rest @ ..]
                if rest.len() == 2 && catalog.value.eq_ignore_ascii_case(CATALOG) =>
            {
                self.named(rest)
            }
            [format, path] if self.is_format(format) => {
                self.files(&self.path(&path.value).format(&format.value).into())
            }
            _ => self.qualified_table(&joined(parts)),
        }
    }

    /// The table that `parts` name, as it was at `version`.
    pub(super) fn named_as_of(
        &mut self,
        parts: &[&ast::Ident],
        version: &ast::TableVersion,
    ) -> Result<Relation> {
        use ast::TableVersion::*;
        let (clause, option, value) = match version {
            // This is how the parser is given a version.
            ForSystemTimeAsOf(value) => ("VERSION AS OF", VERSION_AS_OF, value),
            TimestampAsOf(value) => ("TIMESTAMP AS OF", TIMESTAMP_AS_OF, value),
            other => return Err(Error::Plan(format!("{other} is not supported"))),
        };
        let name = joined(parts);
        let has_no_versions = || {
            Error::Plan(format!(
                "{name} keeps no older versions; {clause} needs a Delta or an Iceberg table"
            ))
        };

        let Some(mut source) = self.source_named(parts)? else {
            self.named(parts)?;
            return Err(has_no_versions());
        };
        let kind = self.environment.table_source(&source.files)?;
        if !kind.is_some_and(|kind| kind.about().has_option(option)) {
            self.files(&source)?;
            return Err(has_no_versions());
        }
        let value = self.text_argument(clause, value)?;
        source.files = source.files.option(option, value);
        let rows = self.files(&source)?;
        match parts.last() {
            Some(name) if source.table.is_some() => rows.alias(&name.value, &[]),
            _ => Ok(rows),
        }
    }

    /// The files that `parts` name, if those are a path, a format and a path, or a table of the catalog.
    fn source_named(&self, parts: &[&ast::Ident]) -> Result<Option<FileSource>> {
        let environment = &self.environment;
        let files = match parts {
            [path] if is_path(path) => self.path(&path.value),
            [catalog, rest @ ..]
                if rest.len() == 2 && catalog.value.eq_ignore_ascii_case(CATALOG) =>
            {
                return self.source_named(rest);
            }
            [format, path] if self.is_format(format) => {
                self.path(&path.value).format(&format.value)
            }
            _ => {
                let name = joined(parts);
                let is_hidden = environment
                    .views
                    .contains_key(&environment.full_name(&name));
                return match environment.definition(&name) {
                    Some(Definition::Table(table)) if !is_hidden => {
                        environment.source_of(&name, table).map(Some)
                    }
                    _ => Ok(None),
                };
            }
        };
        Ok(Some(files.into()))
    }

    /// Whether the first of two names is that of a format, and not of a database.
    fn is_format(&self, name: &ast::Ident) -> bool {
        !has_database(&self.environment.catalog, &name.value)
            && self.environment.formats.input(&name.value).is_ok()
    }

    /// The table or view `name`, whose columns can be named with it, and with its database too.
    pub(super) fn qualified_table(&mut self, name: &str) -> Result<Relation> {
        // Such a view is a DataFrame in a subquery, whose columns keep their own tables.
        if name.starts_with(CORRELATED_VIEW) {
            return self.table(name);
        }
        let full_name = self.environment.full_name(name);
        let own_name = parser::own_name(&full_name);
        let mut rows = self.table(name)?.alias(own_name, &[])?;
        if own_name != full_name {
            for column in &mut rows.columns {
                column.qualifiers.push(full_name.clone());
            }
        }
        Ok(rows)
    }

    /// The files at `path`. Inside a stored view, a relative path starts from the view's folder.
    fn path(&self, path: &str) -> Files {
        let path = &*crate::at_home(path);
        let is_local = !path.contains("://") && path != "-";
        match &self.lexical.folder {
            Some(folder) if is_local => Files::new(Path::new(folder).join(path)),
            _ => Files::new(path),
        }
    }

    /// The table called `name`, or the files there if it looks like a path and names no table or
    /// view.
    pub(super) fn table_or_path(&mut self, name: &str) -> Result<Relation> {
        match self.source_called(name)? {
            Some(source) if source.table.is_none() => self.files(&source),
            _ => self.table(name),
        }
    }

    /// The files of the catalog's table `name`, or those at a path, which may have the name of a table source
    /// and a dot before it. `None` for a view and for an unknown name.
    pub(crate) fn source_called(&self, name: &str) -> Result<Option<FileSource>> {
        let environment = &self.environment;
        if environment.views.contains_key(&name.to_lowercase()) {
            return Ok(None);
        }
        match environment.definition(name) {
            Some(Definition::Table(table)) => return environment.source_of(name, table).map(Some),
            Some(_) => return Ok(None),
            None => {}
        }
        if let Some((source, path)) = environment.table_source_and_path(name)
            && !Path::new(name).exists()
        {
            return Ok(Some(self.path(path).format(source).into()));
        }
        Ok(name.contains(['/', '.']).then(|| self.path(name).into()))
    }

    /// A cached table, a temporary view, or what the catalog has.
    pub(super) fn table(&mut self, name: &str) -> Result<Relation> {
        let environment = self.environment.clone();
        let folded = environment.full_name(name);
        if let Some(view) = environment
            .cached
            .get(&folded)
            .or(environment.views.get(&folded))
        {
            let enclosing = if name.starts_with(CORRELATED_VIEW) {
                self.lexical.outer.clone()
            } else {
                Vec::new()
            };
            let enclosing = std::mem::replace(&mut self.enclosing, enclosing);
            let rows =
                self.expand_definition(name, |this| this.analyze(&view.plan, &view.side_table));
            self.enclosing = enclosing;
            return rows;
        }
        match environment.definition(name) {
            Some(Definition::Table(table)) => {
                let rows = self.files(&environment.source_of(name, table)?)?;
                if environment.formats.input(&table.format)?.about().is_table {
                    return Ok(rows);
                }
                self.with_fixed_lengths(rows, &table.schema)
            }
            Some(Definition::View(view)) => self.stored_view(name, view),
            _ => Err(environment.unknown_table(name)),
        }
    }

    /// Resolves a temporary view's query, with the parameters and the database that it was made with. The caller
    /// restores the environment.
    pub(super) fn temporary_view(&mut self, view: &TemporaryView) -> Result<Relation> {
        let environment = Arc::make_mut(&mut self.environment);
        environment.parameters = view.parameters.clone();
        environment.database = view.database.clone();
        let mut rows = self.query(&view.query)?;
        // A temporary view of files may gain the columns that late records have.
        let keeps_all_columns = rows.names().starts_with(&view.selected) && view.columns.is_empty();
        if !keeps_all_columns {
            rows = rows.selecting(&view.selected)?;
        }
        rows.alias(&view.name, &view.columns)
    }

    /// Resolves a view of the catalog, with the columns that it had when it was stored.
    fn stored_view(&mut self, name: &str, view: &View) -> Result<Relation> {
        let query = parser::query(&view.sql, view.double_quotes)?;
        let ends = self.fixed_ends_of_query(&query);
        let folder = Some(view.folder.clone());
        let stored = Unresolved::source(
            &self.environment.only_stored().using(&view.database),
            Operation::Sql { query, folder },
        );
        let rows = self.expand_definition(name, |this| {
            let mut rows = this.analyze(&stored.plan, &stored.side_table)?;
            if view.selected.is_empty() {
                return Ok(rows);
            }
            ends.restore_names(&mut rows, &view.selected);
            rows.selecting(&view.selected)
        });
        match rows {
            Err(Error::Plan(why)) if self.depth == 0 => {
                Err(Error::Plan(format!("in the view {name}: {why}")))
            }
            rows => rows?.alias(name, &view.columns),
        }
    }

    fn fixed_ends_of_query(&self, query: &ast::Query) -> FixedEnds {
        if query.pipe_operators.is_empty() {
            self.fixed_ends(&query.body)
        } else {
            FixedEnds::default()
        }
    }

    /// Counts the columns at each end of the result of `body` that no `*` or generator can shift.
    fn fixed_ends(&self, body: &SetExpr) -> FixedEnds {
        use SetQuantifier::{AllByName, ByName, DistinctByName};
        let is_one_column = |item: &&SelectItem| match item {
            SelectItem::UnnamedExpr(expr) | SelectItem::ExprWithAlias { expr, .. } => {
                self.generator_call(expr).is_none()
            }
            _ => false,
        };
        match body {
            SetExpr::Select(select) => {
                let items = &select.projection;
                FixedEnds {
                    leading: items.iter().take_while(is_one_column).count(),
                    trailing: items.iter().rev().take_while(is_one_column).count(),
                }
            }
            SetExpr::Query(query) => self.fixed_ends_of_query(query),
            SetExpr::SetOperation {
                set_quantifier: ByName | AllByName | DistinctByName,
                left,
                ..
            } => FixedEnds {
                leading: self.fixed_ends(left).leading,
                trailing: 0,
            },
            SetExpr::SetOperation { left, .. } => self.fixed_ends(left),
            _ => FixedEnds::default(),
        }
    }

    /// Resolves `range(…)`, `read(…)` or a function in SQL. Generators are not handled here.
    pub(super) fn table_function(
        &mut self,
        name: &str,
        arguments: &[ast::FunctionArg],
    ) -> Result<Relation> {
        match (name, arguments) {
            ("range", [_, ..]) if arguments.len() <= 4 => self.range_table(arguments),
            ("read", [path, options @ ..]) => self.read_table(path, options),
            _ if self.is_sql_function(name) => self.call_table_function(name, arguments, &[]),
            _ => Err(Error::Plan(format!(
                "{name} with these arguments makes no table; \
                 range(END), range(START, END, STEP), read(PATH) and explode(ARRAY) do"
            ))),
        }
    }

    /// `range(end)`, or `range(start, end)` with perhaps a step and a number of partitions.
    fn range_table(&mut self, arguments: &[ast::FunctionArg]) -> Result<Relation> {
        let mut numbers = Vec::new();
        for argument in plain_arguments(arguments)? {
            let value = self.constant(&argument)?;
            let is_number = value.data_type.is_numeric() || value.data_type == STRING;
            let whole = is_number.then(|| value.try_cast(&Int64)).transpose()?;
            let whole = whole.map(|whole| fold_constant(whole.expr)).transpose()?;
            let Some(Expr::Literal(ScalarValue::Int64(Some(number)), _)) = whole else {
                return Err(Error::Plan("range takes whole numbers".into()));
            };
            numbers.push(number);
        }

        let range = match numbers[..] {
            [end] => Range::new(0, end, 1, None)?,
            [start, end] => Range::new(start, end, 1, None)?,
            [start, end, step] => Range::new(start, end, step, None)?,
            [start, end, step, partitions] => {
                let partitions = Step::check(partitions.try_into().unwrap_or(0))?;
                Range::new(start, end, step, Some(partitions))?
            }
            _ => unreachable!("range has one to four arguments"),
        };
        self.computed("range", &Range::schema(), Arc::new(range))
    }

    /// `read(path, option => value, …)`.
    fn read_table(
        &mut self,
        path: &ast::FunctionArg,
        options: &[ast::FunctionArg],
    ) -> Result<Relation> {
        let path = plain_arguments(std::slice::from_ref(path))?.remove(0);
        let path = self.text_argument("read", &path)?;
        let mut files = self.path(&path);
        for option in options {
            let ast::FunctionArg::Named {
                name,
                arg: ast::FunctionArgExpr::Expr(value),
                ..
            } = option
            else {
                return Err(Error::Plan(
                    "read takes a path, and then options such as delimiter => ';'".into(),
                ));
            };
            let value = self.text_argument("read", value)?;
            files = if name.value.eq_ignore_ascii_case("format") {
                files.format(&value)
            } else {
                files.option(&name.value, value)
            };
        }
        self.files(&files.into())
    }

    /// The value of a constant argument of the table function `function`, as text.
    fn text_argument(&mut self, function: &str, argument: &ast::Expr) -> Result<String> {
        let value = self.constant(argument)?.cast(&STRING)?;
        match value.as_text() {
            Some(text) => Ok(text.to_owned()),
            None => Err(Error::Plan(format!("{function} takes no null"))),
        }
    }
}

/// The parts of a name, with dots between them.
fn joined(parts: &[&ast::Ident]) -> String {
    Vec::from_iter(parts.iter().map(|part| &*part.value)).join(".")
}

/// Whether a name that stands alone is a path.
fn is_path(name: &ast::Ident) -> bool {
    name.quote_style == Some('\'') || name.value.contains(['/', '.'])
}

/// How many columns at each end of a query's result are there whatever its tables hold.
#[derive(Default)]
struct FixedEnds {
    leading: usize,
    trailing: usize,
}

impl FixedEnds {
    /// Gives the columns at the ends of `rows` the `names` that a view stored for them. An item
    /// without an alias is named as the parser prints it, which may differ between releases.
    fn restore_names(&self, rows: &mut Relation, names: &[String]) {
        let mut shown: Vec<_> = rows.shown_mut().collect();
        for (column, name) in shown.iter_mut().zip(names).take(self.leading) {
            **column = column.renamed(name);
        }
        let from_end = shown.iter_mut().rev().zip(names.iter().rev());
        for (column, name) in from_end.take(self.trailing) {
            **column = column.renamed(name);
        }
    }
}
