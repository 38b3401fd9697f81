//! Running a statement, and those that only list or describe.

use std::{fmt, sync::Arc};

use super::{Environment, settings::Settings};
use crate::{
    Column, DataFrame, Error, Result, Session,
    catalog::Definition,
    resolve::Node,
    semantics::Typed,
    syntax::{Command, Shown, Variable, ast, variables, with_deep_stack},
    types::canonical::{STRING, declared, sql_name},
};

/// One statement of a [script](Session::script).
#[must_use = "nothing happens until it is run"]
pub struct Statement {
    session: Session,
    command: Command,
}

/// A statement's session, and that as it is while the statement runs.
pub(crate) struct Run<'a> {
    pub session: &'a Session,
    pub environment: Arc<Environment>,
}

impl Statement {
    pub(super) fn new(session: &Session, command: Command) -> Self {
        Self {
            session: session.clone(),
            command,
        }
    }

    /// Whether it gives rows, as a query, `SHOW` and `DESCRIBE` do. Any other gives a DataFrame
    /// with no columns.
    pub fn has_rows(&self) -> bool {
        use Command::*;
        matches!(
            self.command,
            Query(_)
                | Explain(_)
                | ExplainAnalyze(_)
                | Show(_)
                | Describe { .. }
                | DescribeQuery(_)
                | Set(_, None)
        )
    }

    /// Whether it is `EXPLAIN`, whose one row is the plan.
    #[doc(hidden)]
    pub fn is_explain(&self) -> bool {
        matches!(
            self.command,
            Command::Explain(_) | Command::ExplainAnalyze(_)
        )
    }

    /// Whether running it runs no task, and changes nothing that outlasts the session.
    #[doc(hidden)]
    pub fn is_harmless(&self) -> bool {
        match &self.command {
            Command::CreateView(view) => view.is_temporary,
            Command::CreateTable(table) => table.is_temporary,
            Command::ExplainAnalyze(_) => false,
            other => self.has_rows() || matches!(other, Command::Set(..) | Command::Define { .. }),
        }
    }

    /// Does what it says. A query is only planned.
    pub fn run(&self) -> Result<DataFrame> {
        self.run_params([("", 0); 0])
    }

    /// The same, with a value for each `:name`.
    pub fn run_params(
        &self,
        parameters: impl IntoIterator<Item = (impl AsRef<str>, impl Into<Column>)>,
    ) -> Result<DataFrame> {
        let mut run = Run::new(&self.session)?;
        for (name, value) in parameters {
            let value = value.into().expr(&run.environment)?;
            Arc::make_mut(&mut run.environment)
                .parameters
                .insert(name.as_ref().to_lowercase(), value);
        }
        with_deep_stack(|| run.command(&self.command))
    }
}

impl fmt::Debug for Statement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if self.has_rows() {
            "a query"
        } else {
            "a command"
        })
    }
}

impl<'a> Run<'a> {
    pub fn new(session: &'a Session) -> Result<Self> {
        Ok(Self {
            session,
            environment: session.environment().refreshed()?,
        })
    }

    fn command(&self, command: &Command) -> Result<DataFrame> {
        match command {
            Command::Query(query) => return self.query(query),
            Command::Explain(query) => {
                return self.listing(["plan"], [[self.query(query)?.explain()?]]);
            }
            Command::ExplainAnalyze(query) => {
                return self.listing(["plan"], [[self.query(query)?.analyze()?]]);
            }
            Command::Show(shown) => return self.show(shown),
            Command::Describe { name, is_extended } => {
                return self.describe(
                    &self.table(name)?,
                    self.stored(name).filter(|_| *is_extended),
                );
            }
            Command::DescribeQuery(query) => return self.describe(&self.query(query)?, None),
            Command::Set(Some(key), None)
                if let Some((name, variable)) = self
                    .environment
                    .variables
                    .get_key_value(variables::without_prefix(key)) =>
            {
                return self.listing(["key", "value"], [[name.clone(), variable.value.clone()]]);
            }
            Command::Define { name, value } => self.session.set_variable(
                name,
                Variable {
                    value: value.clone(),
                    is_sql: true,
                },
            )?,
            Command::Set(key, None) => {
                let wanted = key.as_deref().map(Settings::find).transpose()?;
                let settings = self
                    .environment
                    .settings
                    .written
                    .iter()
                    .filter(|(name, _)| wanted.is_none_or(|wanted| wanted == **name));
                return self.listing(
                    ["key", "value"],
                    settings.map(|(name, value)| [name.to_string(), value.clone()]),
                );
            }
            Command::Set(key, Some(value)) => self
                .session
                .set(key.as_deref().unwrap_or_default(), value)?,
            Command::CreateTable(table) => self.create_table(
                table,
                table
                    .query
                    .as_ref()
                    .map(|query| self.query(query))
                    .transpose()?,
            )?,
            Command::CreateView(view) => self.create_view(view)?,
            Command::Insert(target, query) => self.insert(target, self.query(query)?)?,
            Command::Drop {
                name,
                is_view,
                if_exists,
            } => self.drop(name, *is_view, *if_exists)?,
            Command::Truncate(name) => self.truncate(name)?,
            Command::Analyze(name) => self.analyze(name)?,
            Command::Cache {
                name,
                is_lazy,
                query,
            } => self.cache(name, *is_lazy, query.as_deref())?,
            Command::Uncache { name: None, .. } => self
                .session
                .change(|environment| environment.cached.clear()),
            Command::Uncache {
                name: Some(name),
                if_exists,
            } => {
                (!if_exists).then(|| self.table(name)).transpose()?;
                self.session
                    .change(|environment| environment.cached.remove(&name.to_lowercase()));
            }
            Command::Refresh(name) => self.table(name).map(|_| self.session.recache())?,
        }
        self.listing([], [])
    }

    pub(super) fn query(&self, query: &ast::Query) -> Result<DataFrame> {
        let query = query.clone();
        DataFrame::start(
            self.session,
            Node::source(Some(&self.environment), move |resolver| {
                resolver.query(&query)
            }),
        )
    }

    pub(super) fn table(&self, name: &str) -> Result<DataFrame> {
        let name = name.to_owned();
        DataFrame::start(
            self.session,
            Node::source(Some(&self.environment), move |resolver| {
                resolver.table_or_path(&name)
            }),
        )
    }

    /// Unless a temporary view hides it.
    pub(super) fn stored(&self, name: &str) -> Option<&Definition> {
        self.environment
            .catalog
            .get(&name.to_lowercase())
            .filter(|_| !self.environment.views.contains_key(&name.to_lowercase()))
    }

    fn listing<const N: usize>(
        &self,
        names: [&str; N],
        rows: impl IntoIterator<Item = [String; N]>,
    ) -> Result<DataFrame> {
        let names = names.map(str::to_owned);
        let rows: Vec<Vec<Typed>> = rows
            .into_iter()
            .map(|row| row.map(Typed::text).into())
            .collect();
        let resolve = move |resolver: &mut crate::resolve::Resolver| match rows.is_empty() {
            false => resolver.values(&names, rows.clone()),
            true => {
                let nulls = names
                    .iter()
                    .map(|name| Ok((name.clone(), Typed::null().cast(&STRING)?)))
                    .collect::<Result<_>>()?;
                resolver.project(crate::resolve::one_row()?.limit(0, Some(0))?, nulls)
            }
        };
        DataFrame::start(self.session, Node::source(Some(&self.environment), resolve))
    }

    fn show(&self, shown: &Shown) -> Result<DataFrame> {
        let Environment { views, catalog, .. } = &*self.environment;
        let kind = |entry: &Definition| match entry {
            Definition::Table(table) if table.is_managed => "managed table",
            Definition::Table(_) => "external table",
            Definition::View(_) => "view",
        };
        match shown {
            Shown::Tables | Shown::Views => {
                let all = catalog
                    .iter()
                    .map(|(name, entry)| (name, kind(entry)))
                    .chain(views.keys().map(|name| (name, "temporary view")));
                self.listing(
                    ["name", "kind"],
                    all.filter(|(_, kind)| {
                        matches!(shown, Shown::Tables) || kind.ends_with("view")
                    })
                    .map(|(name, kind)| [name.clone(), kind.into()]),
                )
            }
            Shown::Functions => self.listing(
                ["function"],
                self.session.function_names().into_iter().map(|name| [name]),
            ),
            Shown::Columns(name) => self.listing(
                ["col_name"],
                self.table(name)?.columns()?.into_iter().map(|name| [name]),
            ),
            Shown::Partitions(name) => {
                let rows = self.table(name)?;
                let keys = self
                    .stored(name)
                    .and_then(|entry| entry.as_table(name).ok())
                    .map(|table| table.partition_by.clone());
                let keys = keys
                    .filter(|keys| !keys.is_empty())
                    .ok_or_else(|| Error::Plan(format!("{name} is not partitioned")))?;
                let keys: Vec<Column> = keys.iter().map(|key| Column::named(key)).collect();
                rows.select(keys.clone())?.distinct()?.sort(keys)
            }
        }
    }

    fn describe(&self, rows: &DataFrame, entry: Option<&Definition>) -> Result<DataFrame> {
        let schema = rows.arrow_schema()?;
        let details = match entry {
            None => Vec::new(),
            Some(Definition::View(view)) => vec![("query", view.sql.clone())],
            Some(Definition::Table(table)) => {
                let statistics = table.statistics.map(|known| {
                    (
                        "statistics",
                        format!("{} rows, {} bytes", known.rows, known.bytes),
                    )
                });
                let partitions = (!table.partition_by.is_empty())
                    .then(|| ("partitioned by", table.partition_by.join(", ")));
                [
                    ("format", table.format.clone()),
                    ("location", table.path(&self.environment)?),
                ]
                .into_iter()
                .chain(partitions)
                .chain(statistics)
                .collect()
            }
        };
        let columns = schema
            .fields()
            .iter()
            .map(|field| [field.name().clone(), sql_name(&declared::type_of(field))]);
        self.listing(
            ["col_name", "data_type"],
            columns.chain(
                details
                    .into_iter()
                    .map(|(name, value)| [format!("# {name}"), value]),
            ),
        )
    }
}
