//! Running a statement. The commands that only list or describe are here too.

use std::{collections::BTreeSet, fmt, sync::Arc};

use fatwood_functions::{
    stack::with_deep_stack,
    types::{declared, sql_name},
};

use super::NO_PARAMETERS;
use crate::{
    Column, DataFrame, Error, Result, Session,
    catalog::{Definition, Table},
    environment::{Environment, Settings, Unresolved},
    parser::{self, Command, Quotes, Shown, Source, Variable, ast, identifiers, variables},
    plan::Operation,
};

/// One statement of a [script](Session::script).
#[must_use = "nothing happens until it is run"]
pub struct Statement {
    session: Session,
    command: Command,
    source: Option<Source>,
    /// What double quotes marked when the script was parsed.
    quotes: Quotes,
}

/// One execution of a statement.
pub(crate) struct Run<'a> {
    pub session: &'a Session,
    /// The session's state when the statement started, with the statement's parameters.
    pub environment: Arc<Environment>,
}

impl Statement {
    pub(super) fn new(
        session: &Session,
        command: Command,
        source: Option<Source>,
        quotes: Quotes,
    ) -> Self {
        Self {
            session: session.clone(),
            command,
            source,
            quotes,
        }
    }

    /// The line of its script on which the statement starts, from 1.
    #[doc(hidden)]
    pub fn line(&self) -> usize {
        self.source.as_ref().map_or(1, |source| source.line)
    }

    /// Whether the statement gives rows, as a query, `SHOW` and `DESCRIBE` do. Any other statement
    /// gives a DataFrame with no columns. So does an `EXECUTE IMMEDIATE` whose text proves to be no query.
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
                | DescribeFunction(_)
                | Summarize(_)
                | Set(_, None)
        ) || matches!(&self.command, Execute(immediate) if immediate.into.is_empty())
    }

    /// Whether the statement is a query, so that running it only plans its rows.
    #[doc(hidden)]
    pub fn is_query(&self) -> bool {
        matches!(self.command, Command::Query(_))
    }

    /// Whether the statement is `EXPLAIN`, whose one row is the plan.
    #[doc(hidden)]
    pub fn is_explain(&self) -> bool {
        matches!(
            self.command,
            Command::Explain(_) | Command::ExplainAnalyze(_)
        )
    }

    /// Whether the statement runs no task, and changes nothing that outlasts the session.
    #[doc(hidden)]
    pub fn is_harmless(&self) -> bool {
        match &self.command {
            Command::CreateView(view) => view.is_temporary,
            Command::CreateTable(table) => table.is_temporary,
            Command::CreateFunction(function) => function.is_temporary,
            Command::Declare(_) | Command::UseDefault => true,
            Command::ExplainAnalyze(_) | Command::Execute(_) => false,
            other => self.has_rows() || matches!(other, Command::Set(..) | Command::Define { .. }),
        }
    }

    /// Runs the statement. A query is only planned.
    pub fn run(&self) -> Result<DataFrame> {
        self.run_params(NO_PARAMETERS)
    }

    /// Runs the statement, with a value for each `:name` in its text. A query is only planned.
    pub fn run_params(
        &self,
        parameters: impl IntoIterator<Item = (impl AsRef<str>, impl Into<Column>)>,
    ) -> Result<DataFrame> {
        let mut run = Run::new(&self.session)?;
        for (name, value) in parameters {
            let value = value.into().expr(run.environment.settings.quotes)?;
            Arc::make_mut(&mut run.environment)
                .parameters
                .insert(name.as_ref().to_lowercase(), value);
        }
        with_deep_stack(|| match &self.source {
            Some(source) if identifiers::may_have(&source.text) => {
                run.command(&run.parse_one(&source.in_place(), self.quotes)?)
            }
            _ => run.command(&self.command),
        })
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
    /// Takes a snapshot of the session, with its catalog brought up to date.
    pub fn new(session: &'a Session) -> Result<Self> {
        Ok(Self {
            session,
            environment: session.environment().refreshed()?,
        })
    }

    /// Parses one statement, with the names that its `IDENTIFIER` clauses stand for at present.
    pub(super) fn parse_one(&self, text: &str, quotes: Quotes) -> Result<Command> {
        let evaluate = |name: &ast::Expr| self.constant_text(name, "IDENTIFIER");
        let text = identifiers::with_names(text, quotes, &evaluate)?;
        super::only_statement(parser::script(&text, quotes)?)
    }

    pub(super) fn command(&self, command: &Command) -> Result<DataFrame> {
        match command {
            // Commands that give rows.
            Command::Query(query) => return self.query(query),
            Command::Explain(query) => {
                let plan = self.query(query)?.explain()?;
                return self.listing(["plan"], [[plan]]);
            }
            Command::ExplainAnalyze(query) => {
                let plan = self.query(query)?.explain_analyze()?;
                return self.listing(["plan"], [[plan]]);
            }
            Command::Show(shown) => return self.show(shown),
            Command::Describe { name, is_extended } => {
                let definition = if *is_extended {
                    self.stored(name)
                } else {
                    None
                };
                return self.describe(&self.table(name)?, definition);
            }
            Command::DescribeQuery(query) => return self.describe(&self.query(query)?, None),
            Command::Set(key, None) => return self.show_settings(key.as_deref()),
            Command::DescribeFunction(name) => return self.describe_function(name),
            Command::Summarize(query) => return super::summary::summarize(&self.query(query)?),
            Command::Execute(immediate) => return self.execute(immediate),

            // Commands that change something, and give no rows.
            Command::Copy(copy) => self.copy(copy)?,
            Command::UseDefault => {}
            Command::CreateFunction(function) => self.create_function(function)?,
            Command::DropFunction {
                name,
                is_temporary,
                if_exists,
            } => self.drop_function(name, *is_temporary, *if_exists)?,
            Command::Declare(variables) => self.declare(variables)?,
            Command::Assign(assignment) => self.set_variables(assignment)?,
            Command::DropVariable { name, if_exists } => self.drop_variable(name, *if_exists)?,
            Command::Define { name, value } => {
                let variable = Variable {
                    value: value.clone(),
                    is_sql: true,
                };
                self.session.set_variable(name, variable)?;
            }
            Command::Set(key, Some(value)) => {
                let key = key.as_deref().unwrap_or_default();
                self.session.set(key, value)?;
            }
            Command::CreateTable(table) => {
                let rows = match &table.query {
                    Some(query) => Some(self.query(query)?),
                    None => None,
                };
                self.create_table(table, rows)?;
            }
            Command::CreateView(view) => self.create_view(view)?,
            Command::Insert(target, query) => self.insert(target, None, self.query(query)?)?,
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
            Command::Uncache { name: None, .. } => {
                self.session
                    .change(|environment| environment.cached.clear());
            }
            Command::Uncache {
                name: Some(name),
                if_exists,
            } => {
                if !if_exists {
                    self.check_exists(name)?;
                }
                self.session
                    .change(|environment| environment.cached.remove(&name.to_lowercase()));
            }
            Command::Refresh(name) => {
                self.check_exists(name)?;
                self.session.recache();
            }
        }
        self.listing([], [])
    }

    /// Plans a query.
    pub(super) fn query(&self, query: &ast::Query) -> Result<DataFrame> {
        self.start(Operation::Sql {
            query: query.clone().into(),
            folder: None,
        })
    }

    /// The rows of the table, view or path `name`.
    pub(super) fn table(&self, name: &str) -> Result<DataFrame> {
        self.start(Operation::TableOrPath(name.to_owned()))
    }

    /// A DataFrame of `source`, in the statement's environment.
    fn start(&self, source: Operation) -> Result<DataFrame> {
        DataFrame::start(self.session, Unresolved::source(&self.environment, source))
    }

    /// Fails unless `name` is a table, a view or a path that can be planned.
    fn check_exists(&self, name: &str) -> Result<()> {
        self.table(name).map(drop)
    }

    /// The catalog's definition of `name`, unless a temporary view hides it.
    pub(super) fn stored(&self, name: &str) -> Option<&Definition> {
        if self.has_temporary_view(name) {
            return None;
        }
        self.environment.catalog.get(&name.to_lowercase())
    }

    /// A DataFrame of text, with the columns `names`.
    pub(super) fn listing<const N: usize>(
        &self,
        names: [&str; N],
        rows: impl IntoIterator<Item = [String; N]>,
    ) -> Result<DataFrame> {
        self.start(Operation::Listing {
            names: names.map(str::to_owned).into(),
            rows: rows.into_iter().map(Vec::from).collect(),
        })
    }

    /// Runs `SET` with no value: lists the variable or setting `key`, or else all settings.
    fn show_settings(&self, key: Option<&str>) -> Result<DataFrame> {
        let environment = &self.environment;
        if let Some(key) = key
            && let Some((name, variable)) = environment
                .variables
                .get_key_value(variables::without_prefix(key))
        {
            return self.listing(["key", "value"], [[name.clone(), variable.value.clone()]]);
        }

        let wanted = key.map(Settings::find).transpose()?;
        let rows = environment
            .settings
            .written
            .iter()
            .filter(|(name, _)| wanted.is_none_or(|wanted| wanted == **name))
            .map(|(name, value)| [name.to_string(), value.clone()]);
        self.listing(["key", "value"], rows)
    }

    /// Runs `SHOW`.
    fn show(&self, shown: &Shown) -> Result<DataFrame> {
        match shown {
            Shown::Tables | Shown::Views => {
                let Environment { views, catalog, .. } = &*self.environment;
                let stored = catalog
                    .iter()
                    .filter_map(|(name, definition)| Some((name, kind_of(definition)?)));
                let temporary = views.keys().map(|name| (name, "temporary view"));
                let rows = stored
                    .chain(temporary)
                    .filter(|(_, kind)| matches!(shown, Shown::Tables) || kind.ends_with("view"))
                    .map(|(name, kind)| [name.clone(), kind.into()]);
                self.listing(["name", "kind"], rows)
            }
            Shown::Functions => {
                let names = BTreeSet::from_iter(self.environment.function_names());
                self.listing(["function"], names.into_iter().map(|name| [name.into()]))
            }
            Shown::Columns(table) => {
                let names = self.table(table)?.columns()?;
                self.listing(["col_name"], names.into_iter().map(|name| [name]))
            }
            Shown::Partitions(table) => self.show_partitions(table),
        }
    }

    /// The distinct values of a table's partition columns, in order.
    fn show_partitions(&self, name: &str) -> Result<DataFrame> {
        let rows = self.table(name)?;
        let table = self
            .stored(name)
            .and_then(|definition| definition.as_table(name).ok());
        let keys = match table {
            Some(table) if !table.partition_by.is_empty() => &table.partition_by,
            _ => return Err(Error::Plan(format!("{name} is not partitioned"))),
        };
        let keys: Vec<Column> = keys.iter().map(|key| Column::named(key)).collect();
        rows.select(keys.clone())?.distinct()?.sort(keys)
    }

    /// Lists the columns of `rows` with their types, and then the details of `definition`.
    fn describe(&self, rows: &DataFrame, definition: Option<&Definition>) -> Result<DataFrame> {
        let schema = rows.arrow_schema()?;
        let details = match definition {
            None | Some(Definition::Function(_)) => Vec::new(),
            Some(Definition::View(view)) => vec![("query", view.sql.clone())],
            Some(Definition::Table(table)) => self.table_details(table)?,
        };
        let columns = schema
            .fields()
            .iter()
            .map(|field| [field.name().clone(), sql_name(&declared::type_of(field))]);
        let details = details
            .into_iter()
            .map(|(name, value)| [format!("# {name}"), value]);
        self.listing(["col_name", "data_type"], columns.chain(details))
    }

    /// The labels and values that `DESCRIBE EXTENDED` adds for a table.
    fn table_details(&self, table: &Table) -> Result<Vec<(&'static str, String)>> {
        let mut details = vec![
            ("format", table.format.clone()),
            ("location", self.environment.path_of(table)?),
        ];
        if !table.partition_by.is_empty() {
            details.push(("partitioned by", table.partition_by.join(", ")));
        }
        if let Some(statistics) = table.statistics {
            let size = format!("{} rows, {} bytes", statistics.rows, statistics.bytes);
            details.push(("statistics", size));
        }
        Ok(details)
    }
}

/// What `SHOW TABLES` calls an entry of the catalog, unless that is a function.
fn kind_of(definition: &Definition) -> Option<&'static str> {
    match definition {
        Definition::Table(table) if table.is_managed => Some("managed table"),
        Definition::Table(_) => Some("external table"),
        Definition::View(_) => Some("view"),
        Definition::Function(_) => None,
    }
}
