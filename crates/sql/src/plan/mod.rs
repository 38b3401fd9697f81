//! From SQL text to DataFusion's plans.

mod concat;
mod file_column;
mod names;
mod parse;
mod pushdown;
mod scan;
mod state;
mod tokens;

use std::{collections::BTreeMap, sync::Arc};

use chrono::SubsecRound;
pub(crate) use concat::ConcatExec;
use datafusion::{
    arrow::datatypes::Schema,
    catalog::{
        CatalogProvider, CatalogProviderList, MemoryCatalogProvider, MemoryCatalogProviderList, MemorySchemaProvider,
        SchemaProvider,
    },
    execution::SessionState,
    logical_expr::LogicalPlan,
    physical_plan::ExecutionPlan,
    sql::{parser::Statement, sqlparser::ast},
};
use fatwood_formats::{Depth, Files, Input};
use file_column::FILE_COLUMN;
pub(crate) use parse::{Query, parse};
pub(crate) use scan::{ScanExec, one_partition};
pub(crate) use state::STATE;

use crate::{
    Error, Result, Session,
    error::{Translate, suggest},
    run::block_on,
};

/// A query bound to the schemas of its inputs. It keeps the unbound query, since inference may widen a schema.
pub(crate) struct Plan {
    query: Arc<Query>,
    inputs: BTreeMap<String, Input>,
    pub logical: LogicalPlan,
    pub optimised: LogicalPlan,
    pub physical: Arc<dyn ExecutionPlan>,
    /// The names of the output columns, as the user spells them.
    pub names: Vec<String>,
}

/// Parsers and optimisers recurse as deep as the query nests. Untouched pages of this stack cost nothing.
pub(crate) fn with_deep_stack<R>(work: impl FnOnce() -> R) -> R {
    stacker::maybe_grow(128 << 20, 256 << 20, work)
}

impl Plan {
    pub fn new(session: &Session, query: Query) -> Result<Self> {
        let open = |files: &Files| {
            let files = if query.names_file { files.clone().option("file_column", FILE_COLUMN) } else { files.clone() };
            session.open(&files, Depth::SomeFiles)
        };
        let mut inputs = BTreeMap::new();
        for path in &query.paths {
            inputs.insert(path.clone(), open(&Files::new(path))?);
        }
        for (name, table) in session.tables.iter().filter(|(name, _)| query.table_names.contains(*name)) {
            inputs.insert(name.clone(), open(table)?);
        }
        if !inputs.is_empty() {
            session.defaults.check_options(inputs.values())?;
        }
        let query = Arc::new(query);
        Self::bind(session, &query, &inputs).or_else(|error| {
            // The query may name a column, or need a type, that only the rest of the data shows.
            let may_help = matches!(error, Error::Plan(_));
            Self::rebind(session, &query, &inputs, |input| may_help && input.description().may_lack_columns)
                .ok_or(error)?
        })
    }

    pub fn query(&self) -> &Query {
        &self.query
    }

    /// The same query, with the input that holds `file` inferred from all its data. `None` if that was done already.
    pub fn corrected(&self, session: &Session, file: &str) -> Option<Result<Self>> {
        Self::rebind(session, &self.query, &self.inputs, |input| input.may_hold(file))
    }

    /// The input that holds `file`, and its name in the query.
    pub fn input_of(&self, file: &str) -> Option<(&String, &Input)> {
        self.inputs.iter().find(|(_, input)| input.may_hold(file))
    }

    fn rebind(
        session: &Session,
        query: &Arc<Query>,
        inputs: &BTreeMap<String, Input>,
        is_doubted: impl Fn(&Input) -> bool,
    ) -> Option<Result<Self>> {
        let is_doubted = |input: &Input| input.depth() != Depth::Whole && is_doubted(input);
        let infer = |(name, input): (&String, &Input)| {
            Ok((name.clone(), if is_doubted(input) { input.infer_from_all()? } else { input.clone() }))
        };
        let rebind = || Self::bind(session, query, &inputs.iter().map(infer).collect::<Result<_>>()?);
        inputs.values().any(is_doubted).then(rebind)
    }

    fn bind(session: &Session, query: &Arc<Query>, inputs: &BTreeMap<String, Input>) -> Result<Self> {
        let mut state = STATE.clone();
        state.mark_start_execution();
        // No stored timestamp is finer than this.
        let start = &mut state.execution_props_mut().query_execution_start_time;
        *start = start.map(|now| now.trunc_subsecs(6));
        state.register_catalog_list(catalog(&state, inputs).planned()?);
        let mut folded = query.folded.clone();
        query.names_file.then(|| file_column::hide_from_wildcards(&mut folded, inputs));
        let statement = Statement::Statement(Box::new(ast::Statement::Query(folded)));
        let logical = block_on(state.statement_to_plan(statement))
            .planned()
            .map_err(|error| name_unknown_table(error, session))?;
        let optimised = state.optimize(&logical).planned()?;
        let physical = block_on(state.query_planner().create_physical_plan(&optimised, &state)).planned()?;
        let schemas: Vec<(&str, &Schema)> =
            inputs.iter().map(|(name, input)| (name.as_str(), &*input.description().schema)).collect();
        let names = query.spelling.output_names(logical.schema(), &schemas);
        Ok(Self { query: query.clone(), inputs: inputs.clone(), logical, optimised, physical, names })
    }
}

fn catalog(
    state: &SessionState,
    inputs: &BTreeMap<String, Input>,
) -> datafusion::common::Result<Arc<dyn CatalogProviderList>> {
    let (list, catalog, schema) =
        (MemoryCatalogProviderList::new(), MemoryCatalogProvider::new(), MemorySchemaProvider::new());
    for (name, input) in inputs {
        schema.register_table(name.clone(), Arc::new(scan::FileTable::new(input.clone())))?;
    }
    let defaults = &state.config_options().catalog;
    catalog.register_schema(&defaults.default_schema, Arc::new(schema))?;
    list.register_catalog(defaults.default_catalog.clone(), Arc::new(catalog));
    Ok(Arc::new(list))
}

fn name_unknown_table(error: Error, session: &Session) -> Error {
    let message = error.to_string();
    let Some((name, place)) =
        message.strip_prefix("table 'datafusion.").and_then(|rest| rest.split_once("' not found"))
    else {
        return error;
    };
    let name = name.strip_prefix("public.").unwrap_or(name);
    let known = suggest(name, session.tables.keys().map(String::as_str));
    Error::Plan(format!("unknown table '{name}'{place}; put a path in single quotes, or name it with --table{known}"))
}
