//! Where a query's text calls a function. Plans hold no places, so a query that has failed in a call is
//! analysed once more to find it.

use datafusion_common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion_expr::Expr;
use fatwood_functions::semantics::Typed;
use sqlparser::{ast::Spanned, tokenizer::Location};

use super::Analyzer;
use crate::{Result, environment::Unresolved, parser::ast};

/// A call, with the smallest written expression that makes it. That may be larger than the call, as
/// for a cast that an operator adds.
#[derive(Clone)]
pub(crate) struct WrittenCall {
    pub arguments: Vec<Expr>,
    pub text: String,
    /// Where the expression is. Its first leaf may be all that the parser has a place for.
    pub place: Location,
}

/// The different calls of one function that have been met so far.
#[derive(Clone)]
pub(super) struct CallSearch {
    function: String,
    found: Vec<WrittenCall>,
}

impl Analyzer {
    /// The calls of `function` in the plan that this analyzer has been given before.
    pub fn written_calls(&self, function: &str, plan: &Unresolved) -> Result<Vec<WrittenCall>> {
        let mut analyzer = Self::new(&self.environment, self.inputs.clone());
        analyzer.call_search = Some(CallSearch {
            function: function.to_owned(),
            found: Vec::new(),
        });
        analyzer.analyze(&plan.plan, &plan.side_table)?;
        Ok(analyzer
            .call_search
            .map_or(Vec::new(), |search| search.found))
    }

    /// Notes the wanted calls in `value`, which is what `written` has been resolved to.
    pub(super) fn note_calls(&mut self, written: &ast::Expr, value: &Typed) {
        let Some(CallSearch { function, found }) = &mut self.call_search else {
            return;
        };
        // The places in a stored view or in a function count in a text that the user does not see.
        if self.lexical.folder.is_some() || self.lexical.arguments.is_some() {
            return;
        }
        let walk = value.expr.apply(|part| {
            if let Expr::ScalarFunction(call) = part
                && call.name() == function
                && found.iter().all(|known| known.arguments != call.args)
            {
                found.push(WrittenCall {
                    arguments: call.args.clone(),
                    // The parser knows `DIV` by another name.
                    text: written.to_string().replace(" // ", " DIV "),
                    place: written.span().start,
                });
            }
            Ok(TreeNodeRecursion::Continue)
        });
        walk.expect("no step of the walk fails");
    }
}
