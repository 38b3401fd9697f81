//! The steps and the expressions that call Python functions.

use std::sync::Arc;

use fatwood_functions::library::ForeignFunction;
use fatwood_sql::{
    Column, DataFrame,
    functions::{call, col, lit},
    internal::{self, TableFunction, ast::Expr},
};

use super::{
    Translator,
    columns::{Existing, each_column},
    expressions::{column, unnamed},
    operators::set_arguments,
};
use crate::{
    data::types::{columns_of, engine_type},
    error::{Result, invalid, unsupported},
    protocol::{
        Encoded,
        expressions::{FunctionKind, InlineFunction, PythonFunction},
        relations::{CoGroupMap, GroupMap, InlineTableFunction, MapPartitions},
        required,
    },
    python::{self, Request},
    session::Client,
};

/// PySpark's numbers for the functions that give a value for each row.
const SCALAR_KINDS: [i32; 6] = [100, 101, 200, 204, 250, 251];
/// PySpark's numbers for the functions that give a value for each group.
const AGGREGATE_KINDS: [i32; 6] = [202, 203, 217, 252, 253, 254];
/// PySpark's numbers for the functions that give rows for each partition or group.
const MAPPING_KINDS: [i32; 8] = [201, 205, 206, 207, 209, 210, 215, 216];

fn python_part(function: &InlineFunction) -> Result<&PythonFunction> {
    match required(function.function.as_ref(), "a function")? {
        FunctionKind::PythonUdf(python) => Ok(python),
        _ => unsupported(format!("the JVM function {}", function.function_name)),
    }
}

/// The scalar or aggregate function that a client has sent.
pub fn foreign_function(client: &Client, function: &InlineFunction) -> Result<ForeignFunction> {
    let python = python_part(function)?;
    let is_aggregate = AGGREGATE_KINDS.contains(&python.eval_type);
    if !is_aggregate && !SCALAR_KINDS.contains(&python.eval_type) {
        return Err(invalid(format!(
            "{} gives rows, and cannot stand in an expression",
            function.function_name
        )));
    }
    let result = engine_type(python.output_type.as_deref())?;
    let (program, request) =
        client.program(python.command.clone(), &python.python_ver, python.eval_type);
    Ok(python::scalar_function(
        &function.function_name,
        program,
        request,
        is_aggregate,
        &result,
    ))
}

/// The table function that a client has sent.
pub fn foreign_table_function(
    client: &Client,
    function: &InlineTableFunction,
) -> Result<TableFunction> {
    let python = required(function.python_udtf.as_ref(), "a table function")?;
    if python.return_type.is_none() {
        return unsupported(
            "a table function whose columns come from its method analyze; give it a returnType",
        );
    }
    let schema = columns_of(python.return_type.as_deref())?;
    let (program, request) =
        client.program(python.command.clone(), &python.python_ver, python.eval_type);
    Ok(python::table_function(
        &function.function_name,
        program,
        request,
        &schema,
    ))
}

impl Translator<'_> {
    /// The call of a function that comes with it. The function is registered under its name and a number.
    pub fn python_call(&mut self, function: InlineFunction, input: &DataFrame) -> Result<Expr> {
        let python = python_part(&function)?;
        let key = (python.eval_type, python.command.clone());
        let name = match self.functions.get(&key) {
            Some(name) => name.clone(),
            None => format!("{}\0{}", function.function_name, self.functions.len()),
        };
        if self.functions.insert(key, name.clone()).is_none() {
            self.session
                .set_foreign_function(&name, foreign_function(self.client, &function)?);
        }
        let mut tree = internal::call(&name, []);
        set_arguments(
            &mut tree,
            self.arguments(&function.arguments, input)?,
            function.is_distinct,
        );
        Ok(Expr::Function(tree))
    }

    /// Registers a table function for this request, and gives its name.
    pub fn register_table_function(&mut self, function: &InlineTableFunction) -> Result<String> {
        let name = format!("{}\0{:x}", function.function_name, fastrand::u64(..));
        self.session
            .set_table_function(&name, foreign_table_function(self.client, function)?);
        Ok(name)
    }

    pub fn python_table_function(&mut self, function: InlineTableFunction) -> Result<DataFrame> {
        let name = self.register_table_function(&function)?;
        self.table_function(&name, &function.arguments)
    }

    /// `mapInPandas` and `mapInArrow`.
    pub fn map_partitions(&mut self, map: MapPartitions) -> Result<DataFrame> {
        let input = self.relation(&map.input)?;
        self.through_python(&input, map.func, 0)
    }

    /// `applyInPandas` and `applyInArrow`. The function gets a row for each group, which holds the keys
    /// and then the group's rows as an array.
    pub fn map_groups(&mut self, map: GroupMap) -> Result<DataFrame> {
        let rows = self.keyed_rows(&map.input, &map.grouping_expressions, "rows")?;
        self.through_python_by_group(&rows, &["rows"], map.func)
    }

    /// The same for two DataFrames, each of which gives an array.
    pub fn map_cogroups(&mut self, map: CoGroupMap) -> Result<DataFrame> {
        let left = self.keyed_rows(&map.input, &map.input_grouping_expressions, "left")?;
        let right = self.keyed_rows(&map.other, &map.other_grouping_expressions, "right")?;
        if left.columns()?.len() != right.columns()?.len() {
            return Err(invalid(
                "both sides of a cogroup must have the same number of keys",
            ));
        }
        self.through_python_by_group(
            &left.union_by_name_or_null(&right)?,
            &["left", "right"],
            map.func,
        )
    }

    /// The `keys` of each row of a relation, and the whole row as a struct called `name`.
    fn keyed_rows(
        &mut self,
        relation: &Encoded,
        keys: &[Encoded],
        name: &str,
    ) -> Result<DataFrame> {
        let input = self.relation(relation)?;
        let keys = self.expressions(keys, &input)?.into_iter().enumerate();
        let keys =
            keys.map(|(position, key)| column(unnamed(key)).alias(&format!("key{position}")));
        let row = call("struct", each_column(&input)?.iter().map(Existing::value));
        input.select(keys.chain([row.alias(name)]))
    }

    /// Gathers each of the structs `sides` by the other columns of `rows`, and maps the groups.
    fn through_python_by_group(
        &mut self,
        rows: &DataFrame,
        sides: &[&str],
        function: Option<Box<InlineFunction>>,
    ) -> Result<DataFrame> {
        let mut names = rows.columns()?;
        names.retain(|name| !sides.contains(&&**name));
        let mut keys: Vec<Column> = names.iter().map(|name| col(name)).collect();
        let arrays = sides
            .iter()
            .map(|side| call("collect_list", [*side]).alias(side));

        // Even little data may take a function long, so every thread gets some groups. That would
        // lose the order of sorted rows.
        let mut spread = rows.clone();
        if keys.is_empty() {
            keys.push(lit(0).alias("key"));
        } else if !rows.is_sorted()? {
            spread = rows.repartition_by(self.usual_partitions(), keys.clone())?;
        }
        let groups = spread.group_by(keys).agg(arrays)?;
        let groups = groups.select(
            names
                .iter()
                .map(|name| &**name)
                .chain(sides.iter().copied()),
        )?;
        self.through_python(&groups, function, names.len())
    }

    /// Passes the batches of `input`, whose first columns are so many `keys`, through `function`.
    fn through_python(
        &mut self,
        input: &DataFrame,
        function: Option<Box<InlineFunction>>,
        keys: usize,
    ) -> Result<DataFrame> {
        let function = required(function, "a function")?;
        let python = python_part(&function)?;
        if !MAPPING_KINDS.contains(&python.eval_type) {
            return unsupported("streaming");
        }
        let schema = Arc::new(columns_of(python.output_type.as_deref())?.to_arrow());
        let (program, request) =
            self.client
                .program(python.command.clone(), &python.python_ver, python.eval_type);
        let request = Request { keys, ..request };
        let name = function.function_name.clone();
        input.transform_to(schema, move |batches, input, output| {
            python::map_batches(
                &name,
                batches,
                program.clone(),
                request.clone(),
                input,
                output,
            )
        })
    }
}
