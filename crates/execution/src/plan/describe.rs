//! Operators as `EXPLAIN` and the reports print them.

use arrow::datatypes::{Field, Schema};
use fatwood_functions::expr::Expr;

use super::{
    Aggregate, AggregateCall, Bound, Frame, Join, Operator, Pick, Plan, Select, SortKey, Window,
    WindowCall,
};

impl Plan {
    /// The node's own operator, on one line.
    pub fn describe(&self) -> String {
        let inputs: Vec<&Schema> = self.inputs.iter().map(|input| &*input.schema).collect();
        self.operator.describe(&inputs, &self.schema)
    }
}

impl Operator {
    pub fn name(&self) -> &'static str {
        match self {
            Self::Feed { .. } => "Feed",
            Self::Select(select) if select.filter.is_some() => "Filter",
            Self::Select(_) => "Projection",
            Self::Aggregate(_) => "Aggregate",
            Self::Join(join) if join.has_keys() => "HashJoin",
            Self::Join(_) => "NestedLoopJoin",
            Self::Sort { .. } => "Sort",
            Self::Window(_) => "Window",
            Self::GroupLimit(_) => "GroupLimit",
            Self::Limit { .. } => "Limit",
            Self::Explode { .. } => "Explode",
        }
    }

    /// The operator on one line, with the names that the schemas of its `inputs` and its `output`
    /// give the columns.
    pub fn describe(&self, inputs: &[&Schema], output: &Schema) -> String {
        let details = match self {
            Self::Feed {
                label,
                is_broadcast: true,
            } => return format!("Broadcast: {label}"),
            Self::Feed { label, .. } => return label.clone(),
            Self::Select(select) => select.text(inputs[0], output),
            Self::Aggregate(aggregate) => aggregate.text(inputs[0], output),
            Self::Join(join) => join.text(inputs[0], inputs[1]),
            Self::Sort { keys, limit: None } => order_text(keys, inputs[0]),
            Self::Sort {
                keys,
                limit: Some(limit),
            } => format!("{}, limit={limit}", order_text(keys, inputs[0])),
            Self::Window(window) => window.text(inputs[0]),
            Self::GroupLimit(group_limit) => format!(
                "groups=[{}], by={}, count={}",
                Expr::list_text(&group_limit.groups, inputs[0]),
                order_text(std::slice::from_ref(&group_limit.first_key), inputs[0]),
                group_limit.count
            ),
            Self::Limit { skip, fetch: None } => format!("skip={skip}"),
            Self::Limit {
                skip,
                fetch: Some(fetch),
            } => format!("skip={skip}, fetch={fetch}"),
            Self::Explode { column, is_outer } => {
                let outer = if *is_outer { ", outer" } else { "" };
                format!("{}{outer}", inputs[0].field(*column).name())
            }
        };
        format!("{}: {details}", self.name())
    }
}

impl Select {
    fn text(&self, input: &Schema, output: &Schema) -> String {
        if let Some(filter) = &self.filter {
            return filter.text(input);
        }
        let mut items = Vec::new();
        for (value, field) in self.values.iter().zip(output.fields()) {
            let text = value.text(input);
            if text == *field.name() {
                items.push(text);
            } else {
                items.push(format!("{text} AS {}", field.name()));
            }
        }
        items.join(", ")
    }
}

impl Aggregate {
    fn text(&self, input: &Schema, output: &Schema) -> String {
        let calls: Vec<String> = if self.mode == super::Mode::Final {
            // The arguments are no columns of this input.
            let results = &output.fields()[self.key_count()..];
            results.iter().map(|field| field.name().clone()).collect()
        } else {
            self.calls.iter().map(|call| call.text(input)).collect()
        };
        let mut text = format!(
            "mode={:?}, keys=[{}], calls=[{}]",
            self.mode,
            Expr::list_text(&self.keys, input),
            calls.join(", ")
        );
        if !self.sets.is_empty() {
            text += &format!(", grouping_sets={}", self.sets.len());
        }
        text
    }
}

impl AggregateCall {
    fn text(&self, input: &Schema) -> String {
        let distinct = if self.is_distinct { "DISTINCT " } else { "" };
        let mut arguments = Expr::list_text(&self.arguments, input);
        if !self.order.is_empty() {
            arguments += &format!(" ORDER BY {}", order_text(&self.order, input));
        }
        let mut text = format!("{}({distinct}{arguments})", self.function.name());
        if let Some(filter) = &self.filter {
            text += &format!(" FILTER (WHERE {})", filter.text(input));
        }
        text
    }
}

impl Join {
    /// The equalities between the keys of the inputs `left` and `right`.
    pub fn keys_text(&self, left: &Schema, right: &Schema) -> String {
        let equals = if self.nulls_match { "<=>" } else { "=" };
        let equalities: Vec<String> = self
            .key_pairs()
            .map(|(a, b)| format!("{} {equals} {}", a.text(left), b.text(right)))
            .collect();
        equalities.join(", ")
    }

    fn text(&self, left: &Schema, right: &Schema) -> String {
        let mut text = format!("kind={:?}", self.kind);
        if self.has_keys() {
            text += &format!(", on=[{}]", self.keys_text(left, right));
        }
        if let Some(filter) = &self.filter {
            let fields = left.fields().iter().chain(right.fields());
            let both: Vec<Field> = fields.map(|field| (**field).clone()).collect();
            text += &format!(", filter={}", filter.text(&Schema::new(both)));
        }
        text
    }
}

impl Window {
    fn text(&self, input: &Schema) -> String {
        let calls: Vec<String> = self.calls.iter().map(|call| call.text(input)).collect();
        format!(
            "partition_by=[{}], order_by=[{}], calls=[{}]",
            Expr::list_text(&self.partition_by, input),
            order_text(&self.order_by, input),
            calls.join(", ")
        )
    }
}

impl WindowCall {
    fn text(&self, input: &Schema) -> String {
        match self {
            Self::Ranking(ranking) => format!("{ranking:?}"),
            Self::Aggregate(call, frame) => format!("{} {}", call.text(input), frame.text()),
            Self::Value { value, pick, .. } => {
                let row = match pick {
                    Pick::Offset(offset) => format!("at {offset:+} rows"),
                    Pick::Nth(position, frame) => {
                        format!("in row {} {}", position + 1, frame.text())
                    }
                    Pick::Last(frame) => format!("in the last row {}", frame.text()),
                };
                format!("{} {row}", value.text(input))
            }
        }
    }
}

impl Frame {
    fn text(&self) -> String {
        let bound = |bound: &Bound, unbounded: &str| match bound {
            Bound::Unbounded => unbounded.to_owned(),
            Bound::Rows(count) => format!("{count:+} rows"),
            Bound::Groups(count) => format!("{count:+} groups"),
            Bound::Value {
                distance,
                is_following,
            } => {
                let direction = if *is_following {
                    "following"
                } else {
                    "preceding"
                };
                format!("{} {direction}", distance.text())
            }
        };
        let start = bound(&self.start, "the start");
        let end = bound(&self.end, "the end");
        format!("from {start} to {end}")
    }
}

fn order_text(keys: &[SortKey], input: &Schema) -> String {
    let key_text = |key: &SortKey| {
        let direction = match (key.is_descending, key.nulls_first) {
            (false, true) => "",
            (false, false) => " NULLS LAST",
            (true, false) => " DESC",
            (true, true) => " DESC NULLS FIRST",
        };
        key.value.text(input) + direction
    };
    let texts: Vec<String> = keys.iter().map(key_text).collect();
    texts.join(", ")
}
