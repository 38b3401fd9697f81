//! Running a statement.

use std::{fmt, sync::Arc};

use fatwood_functions::stack::with_deep_stack;

use super::NO_PARAMETERS;
use crate::{
    Column, DataFrame, Result, Session,
    catalog::Definition,
    environment::{Environment, Settings, Unresolved},
    parser::{self, Command, Quotes, Source, Variable, ast, identifiers, variables},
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

    /// The statement's text, with its variables replaced. Empty if that is not known.
    #[doc(hidden)]
    pub fn text(&self) -> &str {
        self.source.as_ref().map_or("", |source| &source.text)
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
                | DescribeDatabase(_)
                | DescribeHistory { .. }
                | Vacuum { .. }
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
            Command::Declare(_) | Command::Use(_) => true,
            Command::ExplainAnalyze(_) | Command::Execute(_) | Command::Vacuum { .. } => false,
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
        self.run_with(parameters, &[])
    }

    /// Runs the statement with these `parameters`, and with `views` that only it sees.
    #[doc(hidden)]
    pub fn run_with(
        &self,
        parameters: impl IntoIterator<Item = (impl AsRef<str>, impl Into<Column>)>,
        views: &[(String, DataFrame)],
    ) -> Result<DataFrame> {
        let mut run = Run::new(&self.session)?;
        for (name, rows) in views {
            Arc::make_mut(&mut run.environment).set_view(name, rows.unresolved()?.clone());
        }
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
        if self.environment.is_spark_client
            && let Some(rows) = self.list_as_spark(command)?
        {
            return Ok(rows);
        }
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
                return self.describe_table(name, *is_extended);
            }
            Command::DescribeQuery(query) => return self.describe(&self.query(query)?, Vec::new()),
            Command::DescribeDatabase(name) => return self.describe_database(name),
            Command::Set(key, None) => return self.show_settings(key.as_deref()),
            Command::DescribeFunction(name) => return self.describe_function(name),
            Command::Summarize(query) => return super::summary::summarize(&self.query(query)?),
            Command::Execute(immediate) => return self.execute(immediate),
            Command::DescribeHistory { name, limit } => return self.history(name, *limit),
            Command::Vacuum {
                name,
                retention,
                is_dry_run,
            } => return self.vacuum(name, *retention, *is_dry_run),

            // Commands that change something, and give no rows.
            Command::Copy(copy) => self.copy(copy)?,
            Command::Use(name) => self.use_database(name)?,
            Command::CreateDatabase {
                name,
                if_not_exists,
                notes,
            } => self.create_database(name, *if_not_exists, notes)?,
            Command::DropDatabase {
                name,
                if_exists,
                cascades,
            } => self.drop_database(name, *if_exists, *cascades)?,
            Command::AlterDatabase(name, change) => self.alter_database(name, change)?,
            Command::Alter(name, alteration) => self.alter(name, alteration)?,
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
            Command::Insert(target, query) => self.insert_query(target, query)?,
            Command::Delete(rows) => self.delete(rows)?,
            Command::Update(rows, values) => self.update(rows, values)?,
            Command::Merge(merge) => self.merge(merge)?,
            Command::Optimize(optimization) => self.optimize(optimization)?,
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
                    .change(|environment| environment.cached.remove(&environment.full_name(name)));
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
    pub(super) fn start(&self, source: Operation) -> Result<DataFrame> {
        DataFrame::start(self.session, Unresolved::source(&self.environment, source))
    }

    /// Fails unless `name` is a table, a view or a path that can be planned.
    pub(super) fn check_exists(&self, name: &str) -> Result<()> {
        self.table(name).map(drop)
    }

    /// The catalog's definition of `name`, unless a temporary view hides it.
    pub(super) fn stored(&self, name: &str) -> Option<&Definition> {
        if self.has_temporary_view(name) {
            return None;
        }
        self.environment.definition(name)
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
}
