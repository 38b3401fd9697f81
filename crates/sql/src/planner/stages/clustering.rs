//! Which rows are sure to be in the same partition, and how that passes through each operator.

use std::{
    collections::{HashMap, HashSet},
    ops::Range,
    sync::Arc,
};

use datafusion_common::ScalarValue;
use fatwood_execution::plan::{Join, JoinKind, Operator, Source};
use fatwood_functions::expr::Expr;

/// Says that rows which agree on some keys are in one partition.
#[derive(Clone)]
pub(super) struct Clustering {
    /// For each key, the expressions that have its value. There is at least one key.
    keys: Vec<Vec<Expr>>,
    /// How the hashes of the keys fall into partitions, if a hash shuffle brought the rows together.
    layout: Option<Arc<Layout>>,
}

/// The reducers of a hash shuffle, and those that each task reads.
pub(super) struct Layout {
    pub reducers: usize,
    pub tasks: Vec<Range<usize>>,
}

impl Clustering {
    pub fn new(keys: impl IntoIterator<Item = Expr>, layout: Option<Layout>) -> Self {
        Self {
            keys: keys.into_iter().map(|key| vec![key]).collect(),
            layout: layout.map(Arc::new),
        }
    }

    /// Whether rows that agree on all of `keys` are in one partition.
    pub fn covers(&self, keys: &[Expr]) -> bool {
        let keys: HashSet<&Expr> = keys.iter().collect();
        let is_among_keys = |forms: &Vec<Expr>| forms.iter().any(|form| keys.contains(form));
        self.keys.iter().all(is_among_keys)
    }

    /// The layout, if the rows are hashed by exactly these keys. Another side that is hashed alike
    /// then lines up with them.
    pub fn layout_by(&self, keys: &[Expr]) -> Option<Arc<Layout>> {
        let mut pairs = self.keys.iter().zip(keys);
        if self.keys.len() == keys.len() && pairs.all(|(forms, key)| forms.contains(key)) {
            self.layout.clone()
        } else {
            None
        }
    }

    /// What still holds of the output of `operator`, which has one input.
    pub fn after(&self, operator: &Operator) -> Option<Self> {
        match operator {
            Operator::Sort { .. }
            | Operator::Window(_)
            | Operator::GroupLimit(_)
            | Operator::Limit { .. } => Some(self.clone()),
            Operator::Select(select) => self.projected(&select.values),
            // Grouping sets blank some keys, so what held for those holds no longer.
            Operator::Aggregate(aggregate) if aggregate.sets.is_empty() => {
                self.projected(&aggregate.keys)
            }
            Operator::Explode { column, .. } => self.rewritten(|form| {
                if form.columns().contains(column) {
                    Vec::new()
                } else {
                    vec![form.clone()]
                }
            }),
            _ => None,
        }
    }

    /// What holds of the output of `join`, from what holds of its `left` and its `right` input. It
    /// holds by a side whose columns the join never fills with nulls.
    pub fn after_join(join: &Join, left: Option<&Self>, right: Option<&Self>) -> Option<Self> {
        use JoinKind::*;

        // The output's columns, as each side numbers them. The others are no key of that side.
        let no_key = Expr::literal(ScalarValue::Null);
        let mut of_left = vec![no_key; join.columns.len()];
        let mut of_right = of_left.clone();
        for (position, source) in join.columns.iter().enumerate() {
            match *source {
                Source::Left(column) => of_left[position] = Expr::Column(column),
                Source::Right(column) => of_right[position] = Expr::Column(column),
                Source::Mark => {}
            }
        }

        match join.kind {
            Left | LeftSemi | LeftAnti | LeftMark => left?.projected(&of_left),
            Right | RightSemi | RightAnti | RightMark => right?.projected(&of_right),
            Full => None,
            Inner => {
                let right = right?;
                let [of_left, of_right] = [&of_left, &of_right].map(|side| Projected::to(side));
                right.rewritten(|form| {
                    let mut forms = of_right.forms_of(form);
                    for (left_key, right_key) in join.key_pairs() {
                        if right_key == form {
                            forms.extend(of_left.forms_of(left_key));
                        }
                    }
                    forms
                })
            }
        }
    }

    /// What holds of the output of a projection to `values`.
    fn projected(&self, values: &[Expr]) -> Option<Self> {
        let projected = Projected::to(values);
        self.rewritten(|form| projected.forms_of(form))
    }

    /// Replaces each form of each key by those that `new_forms` gives. `None` if a key has none left.
    fn rewritten(&self, new_forms: impl Fn(&Expr) -> Vec<Expr>) -> Option<Self> {
        let mut keys = Vec::new();
        for forms in &self.keys {
            let mut rewritten = Vec::new();
            for form in forms.iter().flat_map(&new_forms) {
                if !rewritten.contains(&form) {
                    rewritten.push(form);
                }
            }
            if rewritten.is_empty() {
                return None;
            }
            keys.push(rewritten);
        }
        Some(Self {
            keys,
            layout: self.layout.clone(),
        })
    }
}

/// The values of a projection, with the positions at which each stands.
struct Projected<'a>(HashMap<&'a Expr, Vec<usize>>);

impl<'a> Projected<'a> {
    fn to(values: &'a [Expr]) -> Self {
        let mut positions: HashMap<&Expr, Vec<usize>> = HashMap::new();
        for (position, value) in values.iter().enumerate() {
            positions.entry(value).or_default().push(position);
        }
        Self(positions)
    }

    /// The expressions over the projection's output that have the value of `key`.
    fn forms_of(&self, key: &Expr) -> Vec<Expr> {
        // A constant tells no rows apart, and a draw has another value each time.
        let used = key.columns();
        if used.is_empty() || key.is_volatile() {
            return Vec::new();
        }

        let positions = self.0.get(key).into_iter().flatten();
        let mut forms: Vec<Expr> = positions.copied().map(Expr::Column).collect();

        let position_of = |column| Some(self.0.get(&Expr::Column(column))?[0]);
        if used.iter().all(|&column| position_of(column).is_some()) {
            forms.push(key.renumbered(|column| position_of(column).expect("it is kept")));
        }
        forms
    }
}
