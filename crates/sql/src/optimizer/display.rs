//! Logical plans as people read them.

use datafusion_common::{
    Column,
    tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion},
};
use datafusion_expr::{Expr, LogicalPlan};
use fatwood_functions::{error::Translate, expr::Literal, semantics::Arithmetic};

use crate::Result;

/// `plan` as indented text, with arithmetic and literals as SQL writes them.
pub(crate) fn readable(plan: &LogicalPlan) -> Result<String> {
    let mut lines = Vec::new();
    describe(plan, 0, &mut lines).planned()?;
    Ok(lines.join("\n"))
}

/// Appends a line for `node`, and lines for its subqueries and its children.
fn describe(
    node: &LogicalPlan,
    depth: usize,
    lines: &mut Vec<String>,
) -> datafusion_common::Result<TreeNodeRecursion> {
    let original = node.display().to_string();
    let mut line = "  ".repeat(depth);
    let mut rest = &*original;
    for expr in node.expressions() {
        if let Some((before, after)) = rest.split_once(&expr.to_string()) {
            line += before;
            line += &spelled(expr)?.to_string();
            rest = after;
        }
    }
    lines.push(line + rest);
    node.apply_subqueries(|subquery| describe(subquery, depth + 1, lines))?;
    node.apply_children(|child| describe(child, depth + 1, lines))
}

/// Rewrites `expr` so that its literals and arithmetic print as SQL. The result is only for
/// printing.
fn spelled(expr: Expr) -> datafusion_common::Result<Expr> {
    // An unqualified column prints as its bare name, whatever that is.
    let verbatim = |text: String| {
        Ok(Transformed::yes(Expr::Column(Column::new_unqualified(
            text,
        ))))
    };
    let spell = |expr: Expr| match &expr {
        Expr::Literal(value, _) => verbatim(Literal(value.clone()).text()),
        Expr::ScalarFunction(call)
            if let (Some(operation), [left, right]) =
                (Arithmetic::named(call.name()), &call.args[..]) =>
        {
            let [left, right] = [left, right].map(|side| {
                let text = side.to_string();
                if text.contains(' ') {
                    format!("({text})")
                } else {
                    text
                }
            });
            verbatim(format!("{left} {} {right}", operation.symbol()))
        }
        _ => Ok(Transformed::no(expr)),
    };
    expr.transform_up(spell).data()
}
