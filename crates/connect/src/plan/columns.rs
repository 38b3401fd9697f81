//! The steps that choose, add, rename and convert columns.

use fatwood_sql::{
    Column, DataFrame, DataType, Schema,
    functions::{call, col, lit, when},
    internal::{
        ast::{self, Expr, Ident},
        column_at, in_backticks,
    },
};

use super::{
    Translator,
    expressions::{column, kind_of, unnamed},
    fields::is_never_null,
};
use crate::{
    data::{literals::tree_of, names::are_alike, types::columns_of},
    error::{Error, Result, invalid, unsupported},
    protocol::{
        relations::{DropColumns, Project, Renames, ToSchema, WithColumns},
        types::TypeKind,
    },
};

/// One column of a DataFrame, which is referred to by its position, since names may repeat.
pub struct Existing {
    pub name: String,
    pub data_type: DataType,
    pub tree: Expr,
}

impl Existing {
    pub fn value(&self) -> Column {
        column(self.tree.clone())
    }
}

pub fn each_column(rows: &DataFrame) -> Result<Vec<Existing>> {
    let schema = rows.schema()?;
    let columns = rows.columns()?.into_iter().zip(schema.fields()).enumerate();
    let existing = columns.map(|(position, (name, field))| Existing {
        tree: column_at(position, &name),
        data_type: field.data_type().clone(),
        name,
    });
    Ok(existing.collect())
}

impl Translator<'_> {
    pub fn project(&mut self, project: Project) -> Result<DataFrame> {
        let input = if project.input.is_empty() {
            self.source(self.session.range(1))?
        } else {
            self.relation(&project.input)?
        };
        let rows = input.select(self.items(&project.expressions, &input)?)?;
        self.declare_items(&rows, &project.expressions)?;
        Ok(rows)
    }

    /// Adds columns, or puts them in the place of those that have their names.
    pub fn with_columns(&mut self, with: WithColumns) -> Result<DataFrame> {
        let input = self.relation(&with.input)?;
        let mut names = input.columns()?;
        let mut items = Vec::from_iter(each_column(&input)?.iter().map(Existing::value));
        for alias in &with.aliases {
            let name = alias.name.join(".");
            let value = column(unnamed(self.expression(&alias.expr, &input)?)).alias(&name);
            if !names.iter().any(|known| are_alike(known, &name)) {
                names.push(name.clone());
                items.push(value.clone());
            }
            for (item, _) in items
                .iter_mut()
                .zip(&names)
                .filter(|(_, known)| are_alike(known, &name))
            {
                *item = value.clone();
            }
        }
        let rows = input.select(items)?;

        let mut fields = self.fields_of(&rows)?;
        for alias in with.aliases {
            let is_required = is_never_null(&kind_of(&alias.expr)?);
            for field in fields
                .iter_mut()
                .filter(|field| alias.name.contains(&field.name))
            {
                field.metadata = alias.metadata.clone().or(field.metadata.take());
                field.nullable &= !is_required;
            }
        }
        self.declare(&rows, fields)?;
        Ok(rows)
    }

    /// Renames columns, one after the other. A name that no column has is ignored.
    pub fn rename(&mut self, renames: Renames) -> Result<DataFrame> {
        let input = self.relation(&renames.input)?;
        let mut columns = each_column(&input)?;
        let in_order = renames
            .renames
            .into_iter()
            .map(|rename| (rename.col_name, rename.new_col_name));
        for (old, new) in renames.rename_columns_map.into_iter().chain(in_order) {
            for column in columns
                .iter_mut()
                .filter(|column| are_alike(&column.name, &old))
            {
                column.name = new.clone();
            }
        }
        input.select(
            columns
                .iter()
                .map(|column| column.value().alias(&column.name)),
        )
    }

    /// Leaves columns out. One that is not there is ignored.
    pub fn drop_columns(&mut self, dropped: DropColumns) -> Result<DataFrame> {
        let input = self.relation(&dropped.input)?;
        let mut rows = input.clone();
        for expression in &dropped.columns {
            // In parentheses, a name that several columns have is ambiguous, as it is in Spark.
            let without = self
                .expression(expression, &input)
                .and_then(|tree| rows.drop([column(Expr::Nested(tree.into()))]));
            match without {
                Ok(without) => rows = without,
                Err(Error::Plan(why)) if !why.contains("ambiguous") => {}
                Err(error) => return Err(error),
            }
        }
        if dropped.column_names.is_empty() {
            return Ok(rows);
        }
        let mut kept = each_column(&rows)?;
        kept.retain(|column| {
            !dropped
                .column_names
                .iter()
                .any(|name| are_alike(name, &column.name))
        });
        rows.select(kept.iter().map(Existing::value))
    }

    /// `DataFrame.to`: matches columns and fields by name, and casts them.
    pub fn fit_to_schema(&mut self, to: ToSchema) -> Result<DataFrame> {
        let input = self.relation(&to.input)?;
        let wanted = columns_of(to.schema.as_deref())?;
        let by_name = |name: &str| col(&in_backticks(name));
        let rows = input.select(fitted_fields(by_name, &input.schema()?, &wanted)?)?;
        if let Some(TypeKind::Struct(columns)) = to.schema.and_then(|schema| schema.kind) {
            self.declare(&rows, columns.fields)?;
        }
        Ok(rows)
    }
}

/// A value for each of the `wanted` fields, from the `present` one of its name, which `value_of` gives.
fn fitted_fields(
    value_of: impl Fn(&str) -> Column,
    present: &Schema,
    wanted: &Schema,
) -> Result<Vec<Column>> {
    let mut values = Vec::new();
    for field in wanted.fields() {
        let value = match present
            .fields()
            .iter()
            .find(|known| are_alike(known.name(), field.name()))
        {
            Some(known) => fitted(value_of(known.name()), known.data_type(), field.data_type())?,
            None => lit(None::<i32>).cast(field.data_type()),
        };
        values.push(value.alias(field.name()));
    }
    Ok(values)
}

/// `value`, which has the type `from`, in the type `to`.
fn fitted(value: Column, from: &DataType, to: &DataType) -> Result<Column> {
    Ok(match (from, to) {
        _ if from == to => value,
        (DataType::Struct(present), DataType::Struct(wanted)) => {
            let fields = fitted_fields(|name| value.clone().field(name), present, wanted)?;
            when(value.is_not_null(), call("struct", fields)).into()
        }
        (DataType::Array(from), DataType::Array(to)) => {
            let item = Ident::new(format!("item{}", fastrand::u32(..)));
            let body = fitted(column(Expr::Identifier(item.clone())), from, to)?;
            let lambda = Expr::Lambda(ast::LambdaFunction {
                params: ast::OneOrManyWithParens::One(ast::LambdaFunctionParameter {
                    name: item,
                    data_type: None,
                }),
                body: tree_of(body)?.into(),
                syntax: ast::LambdaSyntax::Arrow,
            });
            call("transform", [value, column(lambda)])
        }
        (DataType::Map(_, values), DataType::Map(..))
            if matches!(**values, DataType::Struct(_)) =>
        {
            return unsupported("changing the fields of the structs in a map");
        }
        (DataType::String, _) => {
            return Err(invalid(format!(
                "a STRING column cannot become a {to}; cast it"
            )));
        }
        _ => value.cast(to),
    })
}
