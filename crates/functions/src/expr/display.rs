//! Expressions as `EXPLAIN` prints them.

use arrow::datatypes::{DataType, Field, Schema};
use datafusion_common::ScalarValue;

use super::{Application, Case, Expr, Literal, Operation};
use crate::{
    semantics::{Arithmetic, render},
    stack::with_room,
    types::sql_name,
};

impl Expr {
    /// A column for the expression's values, which is named by its [text](Self::text).
    pub fn field(&self, schema: &Schema) -> Field {
        Field::new(self.text(schema), self.data_type(schema), true)
    }

    /// The expression as SQL writes it, with the names that `schema` gives its columns.
    pub fn text(&self, schema: &Schema) -> String {
        match self {
            Self::Column(position) => schema.field(*position).name().clone(),
            Self::Literal(literal) => literal.text(),
            Self::Subquery(number, _) => format!("subplan {number}"),
            Self::Apply(application) => with_room(|| application.text(schema)),
        }
    }

    /// The [texts](Self::text) of `exprs`, with commas between them.
    pub fn list_text<'a>(exprs: impl IntoIterator<Item = &'a Self>, schema: &Schema) -> String {
        let texts: Vec<String> = exprs.into_iter().map(|expr| expr.text(schema)).collect();
        texts.join(", ")
    }
}

impl Literal {
    /// The value as SQL writes it.
    pub fn text(&self) -> String {
        let Self(value) = self;
        let is_quoted = value.data_type().is_string()
            || matches!(
                value,
                ScalarValue::Date32(_) | ScalarValue::TimestampMicrosecond(..)
            );
        match value.to_array().ok().and_then(|array| render(&array, 0)) {
            None => "NULL".into(),
            Some(text) if is_quoted => format!("'{text}'"),
            Some(text) => text,
        }
    }
}

impl Application {
    fn text(&self, schema: &Schema) -> String {
        let operand = |position: usize| {
            let operand = &self.operands[position];
            match operand {
                Expr::Apply(inner) if inner.needs_parentheses() => {
                    format!("({})", operand.text(schema))
                }
                _ => operand.text(schema),
            }
        };
        let not = |is_negated: bool| if is_negated { "NOT " } else { "" };

        if let Some(symbol) = self.infix_symbol() {
            return format!("{} {symbol} {}", operand(0), operand(1));
        }
        match &self.operation {
            Operation::Binary(_) => unreachable!("it has a symbol"),
            Operation::Not => format!("NOT {}", operand(0)),
            Operation::Negative => format!("-{}", operand(0)),
            Operation::IsNull => format!("{} IS NULL", operand(0)),
            Operation::IsNotNull => format!("{} IS NOT NULL", operand(0)),
            Operation::Cast { is_try } => cast_text(&operand(0), &self.result, *is_try),
            Operation::Case { has_subject } => {
                case_text(Case::of(&self.operands, *has_subject), schema)
            }
            Operation::InList { is_negated } => {
                let list = Expr::list_text(&self.operands[1..], schema);
                format!("{} {}IN ({list})", operand(0), not(*is_negated))
            }
            Operation::Like {
                is_negated,
                ignores_case,
            } => {
                let like = if *ignores_case { "ILIKE" } else { "LIKE" };
                format!("{} {}{like} {}", operand(0), not(*is_negated), operand(1))
            }
            Operation::Call(function) => {
                let arguments = Expr::list_text(&self.operands, schema);
                format!("{}({arguments})", function.name())
            }
        }
    }

    /// The symbol between the two operands, if the operation is an operator or checked arithmetic.
    fn infix_symbol(&self) -> Option<String> {
        match &self.operation {
            Operation::Binary(operator) => Some(operator.to_string()),
            Operation::Call(function) if self.operands.len() == 2 => {
                Arithmetic::named(function.name()).map(|operation| operation.symbol().to_owned())
            }
            _ => None,
        }
    }

    fn needs_parentheses(&self) -> bool {
        let is_enclosed = matches!(
            self.operation,
            Operation::Call(_) | Operation::Cast { .. } | Operation::Case { .. }
        );
        !is_enclosed || self.infix_symbol().is_some()
    }
}

fn cast_text(value: &str, to: &DataType, is_try: bool) -> String {
    let keyword = if is_try { "TRY_CAST" } else { "CAST" };
    format!("{keyword}({value} AS {})", sql_name(to))
}

fn case_text(case: Case, schema: &Schema) -> String {
    let mut text = "CASE".to_owned();
    if let Some(subject) = case.subject {
        text += &format!(" {}", subject.text(schema));
    }
    for [when, then] in case.branches {
        text += &format!(" WHEN {} THEN {}", when.text(schema), then.text(schema));
    }
    if let Some(otherwise) = case.otherwise {
        text += &format!(" ELSE {}", otherwise.text(schema));
    }
    text + " END"
}
