//! Expressions that a program builds. They are the trees that SQL is parsed into, and never text.

pub mod functions;
mod operators;
mod window;

use std::{fmt, sync::Arc};

pub use window::Window;

use crate::{
    Error, Result,
    parser::{
        self, Quotes,
        ast::{
            self, BinaryOperator, Expr, Ident, SelectItem, helpers::attached_token::AttachedToken,
        },
    },
};

/// An expression over the columns of a DataFrame. It is checked by the step that uses it.
///
/// `+ - * / % & | !` work on it, and take plain values too: `col("km") * 2 + 1`.
///
/// ```
/// use fatwood_sql::prelude::*;
///
/// let parity = when((col("id") % 2).eq(0), "even").otherwise("odd").alias("parity");
/// let rows = Session::local()?.range(2).select([parity])?.collect()?;
/// assert_eq!(rows[1].get::<String>("parity")?, "odd");
/// # Ok::<(), fatwood_sql::Error>(())
/// ```
#[derive(Clone)]
#[must_use]
pub struct Column {
    /// Builds the syntax tree. SQL text is parsed only when the column is used, by the rules of
    /// that session.
    build: Arc<Build>,
    /// How many operators deep the expression is.
    depth: usize,
    /// The direction and the place of nulls, for when the column is a sort key.
    order: ast::OrderByOptions,
}

/// A function that builds a column's syntax tree, given what the session's double quotes mark.
type Build = dyn Fn(Quotes) -> Result<SelectItem> + Send + Sync;

/// A [`Column`], a column's name, or a number, which stands for itself.
pub trait IntoColumn {
    /// Converts this value to a column.
    fn into_column(self) -> Column;
}

/// An unfinished `CASE`, which [`when`](functions::when) starts. Without
/// [`otherwise`](Self::otherwise), it gives a null if no condition holds.
#[derive(Clone, Debug)]
#[must_use]
pub struct Case(
    /// Each condition followed by its value, and last the value of `ELSE`, if there is one.
    Vec<Column>,
);

impl Column {
    fn from_item(build: impl Fn(Quotes) -> Result<SelectItem> + Send + Sync + 'static) -> Self {
        Self {
            build: Arc::new(build),
            depth: 0,
            order: Default::default(),
        }
    }

    /// A column that is a fixed expression.
    pub(crate) fn leaf(expr: Expr) -> Self {
        Self::from_item(move |_| Ok(SelectItem::UnnamedExpr(expr.clone())))
    }

    /// A column that is this syntax tree. As a sort key, it has this `order`.
    #[doc(hidden)]
    pub fn of_syntax(item: SelectItem, order: ast::OrderByOptions) -> Self {
        Self {
            order,
            ..Self::from_item(move |_| Ok(item.clone()))
        }
    }

    /// The column's syntax tree, with double quotes around text.
    #[doc(hidden)]
    pub fn syntax(&self) -> Result<SelectItem> {
        self.item(Quotes::Text)
    }

    /// The column with exactly this name, in which dots and backticks mean nothing special.
    pub(crate) fn named(name: &str) -> Self {
        Self::leaf(Expr::Identifier(Ident::new(name)))
    }

    /// A column that `combine` builds from the expressions of `parts`, which it gets in order.
    fn from_parts(
        parts: Vec<Self>,
        combine: impl Fn(Vec<Expr>) -> Expr + Send + Sync + 'static,
    ) -> Self {
        let depth = 1 + parts.iter().map(|part| part.depth).max().unwrap_or(0);
        if depth > parser::MAX_CHAIN {
            let too_deep = |_| {
                Err(Error::Plan(format!(
                    "a column chains more than {} operators",
                    parser::MAX_CHAIN
                )))
            };
            return Self {
                depth,
                ..Self::from_item(too_deep)
            };
        }

        let build = move |quotes: Quotes| {
            let exprs = parts
                .iter()
                .map(|part| part.argument(quotes))
                .collect::<Result<_>>()?;
            Ok(SelectItem::UnnamedExpr(combine(exprs)))
        };
        Self {
            depth,
            ..Self::from_item(build)
        }
    }

    /// Applies a unary operator, which `change` builds around this column's expression.
    fn map(self, change: impl Fn(Box<Expr>) -> Expr + Send + Sync + 'static) -> Self {
        Self::from_parts(vec![self], move |mut parts| {
            change(operand(parts.remove(0)))
        })
    }

    fn binary(self, op: BinaryOperator, other: impl Into<Self>) -> Self {
        Self::from_parts(vec![self, other.into()], move |mut sides| Expr::BinaryOp {
            left: operand(sides.remove(0)),
            op: op.clone(),
            right: operand(sides.remove(0)),
        })
    }

    /// The column as an item of a `SELECT` list.
    pub(crate) fn item(&self, quotes: Quotes) -> Result<SelectItem> {
        fatwood_functions::stack::with_deep_stack(|| (self.build)(quotes))
    }

    /// The column as one expression with its alias, if it has one.
    pub(crate) fn aliased(&self, quotes: Quotes) -> Result<ast::ExprWithAlias> {
        match self.item(quotes)? {
            SelectItem::UnnamedExpr(expr) => Ok(ast::ExprWithAlias { expr, alias: None }),
            SelectItem::ExprWithAlias { expr, alias } => Ok(ast::ExprWithAlias {
                expr,
                alias: Some(alias),
            }),
            SelectItem::Wildcard(_) => Ok(ast::ExprWithAlias {
                expr: Expr::Wildcard(AttachedToken::empty()),
                alias: None,
            }),
            several => Err(Error::Plan(format!(
                "{several} is several columns, where one is needed"
            ))),
        }
    }

    /// The column as one expression, without its alias.
    pub(crate) fn expr(&self, quotes: Quotes) -> Result<Expr> {
        Ok(self.aliased(quotes)?.expr)
    }

    /// The column as a function's argument. It keeps its alias, which names a struct's field.
    fn argument(&self, quotes: Quotes) -> Result<Expr> {
        let ast::ExprWithAlias { expr, alias } = self.aliased(quotes)?;
        Ok(match alias {
            Some(name) => Expr::Named {
                expr: expr.into(),
                name,
            },
            None => expr,
        })
    }

    /// The column as a key of `ORDER BY`.
    pub(crate) fn sort_key(&self, quotes: Quotes) -> Result<ast::OrderByExpr> {
        // The key goes in parentheses, since a bare number would be read as a position.
        Ok(ast::OrderByExpr {
            expr: Expr::Nested(self.expr(quotes)?.into()),
            options: self.order.clone(),
            with_fill: None,
        })
    }

    /// Gives the column a name.
    pub fn alias(self, name: &str) -> Self {
        let alias = Ident::new(name);
        let inner = self.clone();
        Self {
            build: Arc::new(move |quotes| {
                Ok(SelectItem::ExprWithAlias {
                    expr: inner.expr(quotes)?,
                    alias: alias.clone(),
                })
            }),
            ..self
        }
    }

    /// Converts the values to another type: a [`DataType`](crate::DataType), or text such as
    /// `DECIMAL(9,2)`. A value that does not fit is an error.
    pub fn cast(self, to: impl fmt::Display) -> Self {
        self.cast_as(ast::CastKind::Cast, to.to_string())
    }

    /// Converts the values to another type as [`cast`](Self::cast) does, but gives a null for a
    /// value that does not fit.
    pub fn try_cast(self, to: impl fmt::Display) -> Self {
        self.cast_as(ast::CastKind::TryCast, to.to_string())
    }

    fn cast_as(self, kind: ast::CastKind, to: String) -> Self {
        self.map(move |expr| Expr::Cast {
            kind: kind.clone(),
            expr,
            data_type: parser::type_named(to.clone()),
            format: None,
        })
    }

    /// The field `name` of a struct.
    #[doc(alias = "getField")]
    pub fn field(self, name: &str) -> Self {
        let step = ast::AccessExpr::Dot(Expr::Identifier(Ident::new(name)));
        self.map(move |root| Expr::CompoundFieldAccess {
            root: Expr::Nested(root).into(),
            access_chain: vec![step.clone()],
        })
    }

    /// An array's item at `index`, counted from 0, or a map's value for that key.
    #[doc(alias = "getItem")]
    pub fn get(self, index: impl Into<Self>) -> Self {
        Self::from_parts(vec![self, index.into()], |mut parts| {
            Expr::CompoundFieldAccess {
                root: operand(parts.remove(0)),
                access_chain: vec![ast::AccessExpr::Subscript(ast::Subscript::Index {
                    index: parts.remove(0),
                })],
            }
        })
    }

    /// Whether the value is null.
    pub fn is_null(self) -> Self {
        self.map(Expr::IsNull)
    }

    /// Whether the value is not null.
    pub fn is_not_null(self) -> Self {
        self.map(Expr::IsNotNull)
    }

    /// Whether the value equals one of `values`.
    #[doc(alias = "isin")]
    pub fn is_in(self, values: impl IntoIterator<Item: Into<Self>>) -> Self {
        let parts = [self]
            .into_iter()
            .chain(values.into_iter().map(Into::into))
            .collect();
        Self::from_parts(parts, |mut list| {
            if list.len() > 1 {
                Expr::InList {
                    expr: operand(list.remove(0)),
                    list,
                    negated: false,
                }
            } else {
                Expr::value(ast::Value::Boolean(false))
            }
        })
    }

    /// Whether the value is from `low` to `high`, both included.
    pub fn between(self, low: impl Into<Self>, high: impl Into<Self>) -> Self {
        Self::from_parts(vec![self, low.into(), high.into()], |parts| {
            let [expr, low, high] = <[Expr; 3]>::try_from(parts)
                .expect("there are three")
                .map(operand);
            Expr::Between {
                expr,
                negated: false,
                low,
                high,
            }
        })
    }

    /// Makes the column an ascending sort key, with nulls first. That is the default.
    pub fn asc(mut self) -> Self {
        self.order.sort = Some(ast::OrderBySort::Asc);
        self
    }

    /// Makes the column a descending sort key, with nulls last.
    pub fn desc(mut self) -> Self {
        self.order.sort = Some(ast::OrderBySort::Desc);
        self
    }

    /// Makes the column a sort key that puts nulls first.
    pub fn nulls_first(mut self) -> Self {
        self.order.nulls_first = Some(true);
        self
    }

    /// Makes the column a sort key that puts nulls last.
    pub fn nulls_last(mut self) -> Self {
        self.order.nulls_first = Some(false);
        self
    }
}

impl Case {
    /// Adds a branch, which gives `value` if `condition` is the first that holds.
    pub fn when(mut self, condition: impl IntoColumn, value: impl Into<Column>) -> Self {
        self.0.extend([condition.into_column(), value.into()]);
        self
    }

    /// Ends the `CASE`, and gives it a name.
    pub fn alias(self, name: &str) -> Column {
        Column::from(self).alias(name)
    }

    /// Ends the `CASE` with the value that it gives if no condition holds.
    pub fn otherwise(mut self, value: impl Into<Column>) -> Column {
        self.0.push(value.into());
        self.into()
    }
}

impl From<Case> for Column {
    fn from(Case(parts): Case) -> Self {
        Self::from_parts(parts, case_of)
    }
}

impl IntoColumn for Column {
    fn into_column(self) -> Column {
        self
    }
}

impl IntoColumn for Case {
    fn into_column(self) -> Column {
        self.into()
    }
}

/// Implements [`IntoColumn`] for types of text, as the name of a column.
macro_rules! text_into_column {
    ($($text:ty),*) => {$(
        impl IntoColumn for $text {
            fn into_column(self) -> Column {
                functions::col(&self)
            }
        }
    )*};
}
text_into_column!(&str, &&str, String, &String);

/// Implements [`IntoColumn`] for types of numbers, as literals.
macro_rules! number_into_column {
    ($($number:ty),*) => {$(
        impl IntoColumn for $number {
            fn into_column(self) -> Column {
                self.into()
            }
        }
    )*};
}
number_into_column!(i32, i64, u32, u64, usize, f64);

impl fmt::Debug for Column {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Column")
    }
}

/// `expr` as an operator's operand: without an alias, and in parentheses if it needs them, since a
/// column is named as it prints.
fn operand(expr: Expr) -> Box<Expr> {
    Box::new(match expr {
        Expr::Named { expr, .. } => *operand(*expr),
        Expr::BinaryOp { .. } | Expr::UnaryOp { .. } | Expr::Between { .. } => {
            Expr::Nested(expr.into())
        }
        plain => plain,
    })
}

/// The `CASE` of conditions that are each followed by their value, and then perhaps of a value for `ELSE`.
pub fn case_of(mut parts: Vec<Expr>) -> Expr {
    let else_result = if parts.len() % 2 == 1 {
        parts.pop().map(Box::new)
    } else {
        None
    };
    let mut parts = parts.into_iter();
    let mut conditions = Vec::new();
    while let (Some(condition), Some(result)) = (parts.next(), parts.next()) {
        conditions.push(ast::CaseWhen { condition, result });
    }
    Expr::Case {
        case_token: AttachedToken::empty(),
        end_token: AttachedToken::empty(),
        operand: None,
        conditions,
        else_result,
    }
}
