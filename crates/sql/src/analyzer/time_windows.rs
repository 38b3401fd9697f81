//! `window(time, …)` and `session_window(time, gap)`. Each adds a column of its own name to the rows of its
//! `SELECT`, which is a struct of a `start` and an `end`.

use datafusion_common::ScalarValue;
use datafusion_expr::{Expr, Operator, WindowFrame, WindowFrameBound, WindowFrameUnits};
use fatwood_functions::{
    library::CallClauses,
    semantics::{Arithmetic, Typed},
    types::{self, CALENDAR_INTERVAL, STRING},
};

use super::{
    Analyzer, Attribute, Relation, Scope, Selection,
    calls::{arguments, function_name},
    group::refuse_aggregates,
    relation::Visibility,
};
use crate::{
    Error, Result,
    parser::ast::{self, Expr as Sql, GroupByExpr, SelectItem},
};

pub(super) fn is_time_window(name: &str) -> bool {
    matches!(name, "window" | "session_window")
}

/// The call that `expr` is, or takes a field of, if it is one of these two functions.
fn call_in(expr: &Sql) -> Option<&ast::Function> {
    match expr {
        Sql::Function(call) if is_time_window(&function_name(call)) => Some(call),
        Sql::Nested(inner) | Sql::CompoundFieldAccess { root: inner, .. } => call_in(inner),
        _ => None,
    }
}

impl Analyzer {
    /// Adds the column of the window that is a key or an item of `selection`, if one is. Gives the call as
    /// it is written, with that column.
    pub(super) fn add_time_window(
        &mut self,
        rows: &mut Relation,
        selection: &Selection,
    ) -> Result<Option<(String, Typed)>> {
        let keys = match selection.group {
            Some(GroupByExpr::Expressions(keys, _)) => &keys[..],
            _ => &[],
        };
        let items = selection.items.iter().filter_map(|item| match item {
            SelectItem::UnnamedExpr(expr) | SelectItem::ExprWithAlias { expr, .. } => Some(expr),
            _ => None,
        });
        let Some(call) = keys.iter().chain(items).find_map(call_in) else {
            return Ok(None);
        };
        let name = function_name(call);
        if self.environment.functions.contains_key(&name) {
            return Ok(None);
        }

        let mut values = Vec::new();
        for value in self.exprs(&arguments(call)?, &Scope::of(&rows.columns))? {
            values.push(refuse_aggregates(value, &name)?);
        }
        let Some(time) = values.first_mut() else {
            return Err(Error::Plan(format!(
                "{name} takes a timestamp and a length of time"
            )));
        };
        if time.data_type.is_nested() {
            *time = self.call_context().call("window_time", [time.clone()])?;
        } else if time.data_type != types::NTZ {
            *time = time
                .clone()
                .cast(&types::timestamp(&self.environment.settings.zone))?;
        }
        *rows = rows.clone().filter(time.clone().null_test(false))?;

        let window = if name == "window" {
            self.fixed_window(rows, values)?
        } else {
            self.session_window(rows, values, keys)?
        };
        let column = self.compute(rows, vec![(name.clone(), window)])?.remove(0);
        rows.columns.retain(|old| !old.is_named(&name));
        rows.columns.push(Attribute {
            visibility: Visibility::ByName,
            ..column.clone()
        });
        Ok(Some((call.to_string().to_lowercase(), column.value())))
    }

    /// The column that [`Self::add_time_window`] has added for `call`.
    pub(super) fn time_window_of(&self, call: &ast::Function) -> Result<Typed> {
        match self.lexical.time_window.as_deref() {
            Some((written, column)) if *written == call.to_string().to_lowercase() => {
                Ok(column.clone())
            }
            _ => Err(Error::Plan(format!(
                "{} must be a key of GROUP BY or an item, and a SELECT can have only one such window",
                function_name(call)
            ))),
        }
    }

    /// The window of each row. A row that lies in several is repeated.
    fn fixed_window(&mut self, rows: &mut Relation, arguments: Vec<Typed>) -> Result<Typed> {
        let windows = self.call_context().call("#window", arguments)?;
        if types::items(&windows.data_type).is_none() {
            return Ok(windows);
        }
        let bounds = self.generate(rows, windows, false)?;
        Ok(Typed::structure(
            bounds.iter().map(Attribute::named_value).collect(),
        ))
    }

    /// The session of each row, among the rows that agree on the other `keys`. A session lasts while each
    /// row comes within the gap of an earlier one.
    fn session_window(
        &mut self,
        rows: &mut Relation,
        arguments: Vec<Typed>,
        keys: &[Sql],
    ) -> Result<Typed> {
        let (Ok([time, mut gap]), true) = (
            <[Typed; 2]>::try_from(arguments),
            keys.iter().any(|key| call_in(key).is_some()),
        ) else {
            return Err(Error::Plan(
                "session_window takes a timestamp and a gap, and must be a key of GROUP BY".into(),
            ));
        };
        if gap.data_type == STRING {
            gap = gap.cast(&CALENDAR_INTERVAL)?;
        }
        let end = Arithmetic::Add.apply(time.clone(), gap, &self.environment.settings.zone)?;
        let bounds = self.compute(rows, vec![("time".into(), time), ("end".into(), end)])?;
        let (time, end) = (bounds[0].value(), bounds[1].value());
        *rows = rows
            .clone()
            .filter(end.clone().compare(Operator::Gt, time.clone())?)?;

        let mut partition = Vec::new();
        for key in keys.iter().filter(|key| call_in(key).is_none()) {
            if let Sql::Value(_) = key {
                return Err(Error::Plan(
                    "beside session_window, GROUP BY takes names and no positions".into(),
                ));
            }
            let key = refuse_aggregates(self.expr(key, &Scope::of(&rows.columns))?, "GROUP BY")?;
            partition.push(Typed::comparable_each([key])?.remove(0).normalised().expr);
        }
        let mut greatest =
            |value: Typed,
             partition: &[Expr],
             frame: Option<(WindowFrameUnits, WindowFrameBound)>| {
                let (order, frame) = match frame {
                    Some((units, end)) => {
                        let start = WindowFrameBound::Preceding(ScalarValue::UInt64(None));
                        (
                            vec![time.expr.clone().sort(true, true)],
                            WindowFrame::new_bounds(units, start, end),
                        )
                    }
                    None => (Vec::new(), WindowFrame::new(None)),
                };
                let over = CallClauses {
                    window: Some((partition.to_vec(), order, frame)),
                    ..CallClauses::default()
                };
                let mut result = self.call_context().call_over("max", vec![value], over)?;
                self.windows(rows, vec![&mut result.expr])?;
                Ok::<_, Error>(result)
            };

        let before_this_row = (
            WindowFrameUnits::Rows,
            WindowFrameBound::Preceding(1_u64.into()),
        );
        let end_so_far = greatest(end.clone(), &partition, Some(before_this_row))?;
        let goes_on = time.clone().compare(Operator::LtEq, end_so_far)?;
        let own_start = Typed::case([(goes_on, Typed::null())], time.clone())?;
        // Of rows that tie, only one may have started the session.
        let up_to_this_time = (WindowFrameUnits::Range, WindowFrameBound::CurrentRow);
        let start = greatest(own_start, &partition, Some(up_to_this_time))?;
        partition.push(start.expr.clone());
        let end = greatest(end, &partition, None)?;
        Ok(Typed::structure(vec![
            ("start".into(), start),
            ("end".into(), end),
        ]))
    }
}
