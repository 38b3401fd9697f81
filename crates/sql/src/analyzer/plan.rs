//! The way into the analyzer: each step of an unresolved plan in turn, and what each operation
//! means.

use std::{
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher},
    sync::Arc,
};

use fatwood_functions::{library::Seeds, stack::with_deep_stack};

use super::{Analyzer, Lexical, Relation, Selection, columns, join::join_type};
use crate::{
    Error, Result,
    environment::SideTable,
    logical::{Range, Step, Strategy},
    plan::{Operation, Plan, RightInput, SetOperation},
};

impl Analyzer {
    /// Analyses each step of `plan`, from the source on.
    pub fn analyze(&mut self, plan: &Plan, side_table: &SideTable) -> Result<Relation> {
        let ancestry: Vec<&Plan> = plan.ancestry().collect();
        let mut rows = None;
        for prefix in ancestry.into_iter().rev() {
            rows = Some(self.analyze_last_step(prefix, side_table, rows)?);
        }
        Ok(rows.expect("there is a step"))
    }

    /// Analyses only the last step of `plan`. `input` is what the step before it gave.
    pub fn analyze_last_step(
        &mut self,
        plan: &Plan,
        side_table: &SideTable,
        input: Option<Relation>,
    ) -> Result<Relation> {
        let step = plan.last_step();
        let outer_environment = self.environment.clone();
        let outer_seeds = self.seeds.clone();
        // A view in SQL keeps the environment and the seeds of the query that uses it, so it draws
        // other random values in each query.
        if let Some(environment) = step.environment {
            self.environment = side_table.environments[environment].clone();
            self.seeds = Arc::new(Seeds::new(self.environment.draw_seed.unwrap_or(step.seed)));
        }
        let surroundings = Lexical {
            outer: self.enclosing.clone(),
            ..Lexical::default()
        };
        let outcome = with_deep_stack(|| {
            self.within(
                |lexical| *lexical = surroundings,
                |this| this.last_operation(plan, side_table, input),
            )
        });
        self.environment = outer_environment;
        self.seeds = outer_seeds;

        let rows = outcome?;
        let hasher = BuildHasherDefault::<DefaultHasher>::new();
        for column in &rows.columns {
            self.note_origin(column, hasher.hash_one((step.seed, &column.folded)));
        }
        Ok(rows)
    }

    /// Applies the operation of the last step of `plan` to `input`, which a source lacks.
    fn last_operation(
        &mut self,
        plan: &Plan,
        side_table: &SideTable,
        input: Option<Relation>,
    ) -> Result<Relation> {
        let input = || input.expect("only a source has no input");
        match &plan.last_step().operation {
            Operation::Read(source) => self.files(source),
            Operation::Table(name) => self.qualified_table(name),
            Operation::TableOrPath(name) => self.table_or_path(name),
            Operation::Range {
                start,
                end,
                step,
                partitions,
            } => {
                let range = Range::new(
                    *start,
                    *end,
                    *step,
                    partitions.map(Step::check).transpose()?,
                )?;
                self.computed("range", &Range::schema(), Arc::new(range))
            }
            Operation::Sql { query, folder } => self.within(
                |lexical| lexical.folder = folder.clone(),
                |this| this.query(query),
            ),
            Operation::TemporaryView(view) => self.temporary_view(view),
            Operation::Listing { names, rows } => self.listing(names, rows),
            Operation::Records { schema, rows } => {
                self.computed("rows", schema, side_table.computed_rows[*rows].clone())
            }
            Operation::Cached {
                schema,
                rows,
                names,
                origins,
            } => {
                let cache = side_table.computed_rows[*rows].clone();
                let rows = self.computed("cache", schema, cache)?.alias("", names)?;
                self.restore_origins(&rows, origins);
                Ok(rows)
            }

            Operation::Project(items) => {
                self.or_with_earlier_columns(plan, side_table, input(), |this, rows| {
                    this.selection(rows, Selection::of(items))
                })
            }
            Operation::WithColumn { name, value } => self.with_column(input(), name, value),
            Operation::Rename { old, new } => columns::rename(input(), old, new),
            Operation::Alias { table, columns } => input().alias(table, columns),
            Operation::Drop(columns) => self.drop_columns(input(), columns),
            Operation::FillNulls { columns, value } => self.fill_nulls(input(), columns, value),
            Operation::ColumnsLast(names) => columns::move_last(input(), names),
            Operation::FitToTable(table) => {
                self.fit_to_table(input(), table, &side_table.partition_values[table.fixed])
            }
            Operation::FitToRecord(record) => self.fit_to_record(input(), record),

            Operation::Filter(condition) => {
                self.or_with_earlier_columns(plan, side_table, input(), |this, rows| {
                    this.filter(rows, condition)
                })
            }
            Operation::DropNulls { columns, how } => self.drop_nulls(input(), columns, *how),
            Operation::Distinct(columns) => {
                self.keeping_origins(input(), |this, rows| this.distinct_on(rows, columns))
            }
            Operation::Sample { fraction, seed } => self.seeded_sample(input(), *fraction, *seed),
            Operation::Sort(keys) => {
                self.or_with_earlier_columns(plan, side_table, input(), |this, rows| {
                    this.sorted(rows, keys)
                })
            }
            Operation::SortPartitions(keys) => {
                self.or_with_earlier_columns(plan, side_table, input(), |this, rows| {
                    this.sorted_partitions(rows, keys)
                })
            }
            Operation::InOrder => Ok(input().under(Step::Ordered)),
            Operation::Limit(rows) => input().limit(0, Some(*rows)),
            Operation::Offset(rows) => input().limit(*rows, None),

            Operation::Aggregate(aggregation) => self.aggregation(input(), aggregation),
            Operation::Pivot {
                keys,
                column,
                values,
                aggregates,
            } => {
                let by = std::slice::from_ref(&**column);
                self.pivot(input(), Some(keys), by, values, aggregates)
            }
            Operation::Unpivot {
                kept,
                columns,
                name,
                value,
            } => self.unpivot(
                input(),
                Some(kept),
                columns,
                name,
                std::slice::from_ref(value),
                true,
            ),

            Operation::Repartition { partitions, keys } => {
                self.repartition(input(), Some(*partitions), keys)
            }
            Operation::Coalesce(partitions) => Ok(input().under(Step::coalesce(*partitions)?)),
            Operation::Hint(name) => match Strategy::named(name) {
                Some(strategy) => Ok(input().under(Step::Hint(strategy))),
                None => Err(Error::Plan(format!(
                    "unknown hint '{name}'; the hints are broadcast, shuffle_hash and merge"
                ))),
            },

            Operation::Join {
                right,
                kind,
                constraint,
            } => {
                let left = tagged(input(), plan.input().expect("a join is no source"));
                let right = tagged(self.right_input(right, side_table)?, &right.plan);
                self.join(left, join_type(*kind), right, constraint)
            }
            Operation::LateralJoin {
                right,
                kind,
                constraint,
            } => self.join_laterally(input(), join_type(*kind), right, constraint),
            Operation::Combine {
                right,
                how,
                keeps_repeats,
            } => {
                let right = self.right_input(right, side_table)?;
                self.keeping_origins(input(), |this, left| {
                    this.combine(left, *how, *keeps_repeats, right)
                })
            }
            Operation::UnionByName {
                right,
                allows_missing,
            } => {
                let right = self.right_input(right, side_table)?;
                self.keeping_origins(input(), |this, left| {
                    let (left, right) = this.by_name(left, right, *allows_missing)?;
                    this.combine(left, SetOperation::Union, true, right)
                })
            }
            Operation::FollowedBy(right) => {
                let right = self.right_input(right, side_table)?;
                self.followed_by(input(), right)
            }

            Operation::ChooseColumns(chooser) => {
                self.choose_columns(input(), &side_table.choosers[*chooser])
            }
            Operation::TransformBatches { transform, schema } => {
                self.transform_batches(input(), &side_table.transforms[*transform], schema.as_ref())
            }
        }
    }

    /// Analyses the second input of a step anew, so that the two sides have distinct columns even
    /// if they are the same DataFrame.
    fn right_input(&mut self, right: &RightInput, side_table: &SideTable) -> Result<Relation> {
        let side_table = &side_table.nested[right.side_table];
        self.expand_definition("a DataFrame", |this| this.analyze(&right.plan, side_table))
    }
}

/// Qualifies each column of a join's side by the tag of its `plan`, by which `DataFrame::col` finds
/// it.
fn tagged(mut side: Relation, plan: &Plan) -> Relation {
    let tag = plan.tag();
    for column in &mut side.columns {
        column.qualifiers.push(tag.clone());
    }
    side
}
