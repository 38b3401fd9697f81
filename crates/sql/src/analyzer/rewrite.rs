//! Replacing the parts of a resolved expression, as when a part has become a column.

use datafusion_common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion_expr::Expr;
use fatwood_functions::error::Translate;

use crate::Result;

/// Replaces each part of `expr` for which `replacement` gives something. It works from the top
/// down, and does not look inside a replacement.
pub(super) fn rewrite(
    expr: &mut Expr,
    mut replacement: impl FnMut(&Expr) -> Result<Option<Expr>>,
) -> Result<()> {
    // The walk can fail only with DataFusion's error, so ours is kept aside.
    let mut outcome = Ok(());
    let rewritten = std::mem::take(expr).transform_down(|expr| {
        Ok(match replacement(&expr) {
            Ok(Some(new)) => Transformed::new(new, true, TreeNodeRecursion::Jump),
            Ok(None) => Transformed::no(expr),
            Err(error) => {
                outcome = Err(error);
                Transformed::new(expr, false, TreeNodeRecursion::Stop)
            }
        })
    });
    *expr = rewritten.planned()?.data;
    outcome
}

/// Puts the second of each pair wherever `expr` has the first. Literals are never replaced.
pub(super) fn substitute(expr: &mut Expr, pairs: &[(Expr, Expr)]) -> Result<()> {
    rewrite(expr, |expr| {
        let pair = pairs
            .iter()
            .find(|(old, _)| old == expr && old.as_literal().is_none());
        Ok(pair.map(|(_, new)| new.clone()))
    })
}
