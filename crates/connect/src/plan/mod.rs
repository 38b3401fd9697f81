//! From a client's relation to a DataFrame.
//!
//! Expressions become the syntax trees that SQL is parsed into, and relations become the steps of an
//! unresolved plan, so the one analyzer settles all names and types. Each file adds the methods for one
//! family of relations.

mod catalog;
mod cells;
mod columns;
mod csv;
mod csv_values;
mod expressions;
mod fields;
mod files;
mod grouping;
mod joins;
mod json;
mod local;
mod malformed;
mod missing;
mod operators;
mod options;
mod python;
mod rows;
mod show;
mod statements;
mod statistics;
mod time_formats;
mod windows;

use std::{
    collections::HashMap,
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher},
};

pub(crate) use catalog::{NewTable, create_table};
use fatwood_functions::stack::with_room;
use fatwood_sql::{Column, DataFrame, Session, functions::expr};
pub(crate) use files::files_at;
pub(crate) use options::Options;
pub(crate) use python::{foreign_function, foreign_table_function};
pub(crate) use time_formats::TimeFormat;

use crate::{
    error::{Result, invalid, unsupported},
    protocol::{
        Encoded, decode,
        relations::{Relation, RelationKind},
        required,
    },
    session::{Cached, Client, Known},
};

/// How deep relations and expressions may nest, in all.
const MAX_DEPTH: usize = 2_000;

/// Turns the relations of one request into DataFrames.
pub(crate) struct Translator<'a> {
    pub client: &'a Client,
    /// A copy of the client's session, which also has the functions and the subqueries of this request.
    pub session: Session,
    pub known: Known,
    /// The metrics that `observe` has asked for.
    pub observations: Vec<Observation>,
    /// The relations that subqueries and statements refer to, by the ids of their plans.
    references: HashMap<i64, Encoded>,
    /// The name under which each Python function of this request has been registered, by its pickle.
    functions: HashMap<(i32, Vec<u8>), String>,
    /// The DataFrame whose columns the subquery in hand may use.
    outer: Option<DataFrame>,
    /// The id of the relation in hand.
    plan_id: Option<i64>,
    /// Whether a read lists its files even if the session remembers them.
    lists_again: bool,
    depth: usize,
}

/// One row of aggregates, which the client wants beside the result of an action.
pub(crate) struct Observation {
    pub name: String,
    pub metrics: DataFrame,
}

impl<'a> Translator<'a> {
    pub fn new(client: &'a Client) -> Self {
        Self {
            client,
            session: client.engine.fork(),
            known: Known::default(),
            observations: Vec::new(),
            references: HashMap::new(),
            functions: HashMap::new(),
            outer: None,
            plan_id: None,
            lists_again: false,
            depth: 0,
        }
    }

    /// The DataFrame of a relation. One that appears twice in a request gives the same DataFrame.
    pub fn relation(&mut self, encoded: &Encoded) -> Result<DataFrame> {
        let relation: Relation = decode(encoded)?;
        let kind = required(relation.kind, "a relation")?;
        let Some(id) = relation.common.and_then(|common| common.plan_id) else {
            return self.deeper(|this| this.by_kind(kind, encoded));
        };
        if let Some((same, rows)) = self.known.frames.get(&id)
            && same == encoded
        {
            return self.source(rows.clone());
        }

        let cached = self.client.frames.lock().cached.get(&id).cloned();
        let rows = match cached.filter(|cached| cached.relation == encoded) {
            Some(cached) => self.cached(id, cached, kind)?,
            None => self.with_id(id, kind, encoded)?,
        };
        self.known
            .frames
            .insert(id, (encoded.clone(), rows.clone()));
        Ok(rows)
    }

    /// The DataFrame of the relation that has the plan id `id`.
    fn with_id(&mut self, id: i64, kind: RelationKind, encoded: &Encoded) -> Result<DataFrame> {
        let outer_id = self.plan_id.replace(id);
        let outer_seed = self.session.draw_seed();
        let rows = self.deeper(|this| this.by_kind(kind, encoded));
        self.plan_id = outer_id;
        self.session.set_draw_seed(outer_seed);
        rows
    }

    /// The column that `text` computes. A call such as `uuid()` in it has no seed from the client, and must
    /// give the same values in every request.
    fn parsed_column(&self, text: &str) -> Column {
        if let Some(id) = self.plan_id {
            let hasher = BuildHasherDefault::<DefaultHasher>::new();
            self.session
                .set_draw_seed(Some(hasher.hash_one((&self.client.server_id, id))));
        }
        expr(text)
    }

    /// The kept rows of a relation. As in Spark, they are computed anew once a table that they come from
    /// has changed, or this session has written to their folder.
    fn cached(&mut self, id: i64, mut cached: Cached, kind: RelationKind) -> Result<DataFrame> {
        let changes = self.client.frames.lock().changes;
        if cached.changes != changes {
            let mut fresh = Translator::new(self.client);
            fresh.references = self.references.clone();
            fresh.depth = self.depth;
            fresh.lists_again = self
                .client
                .frames
                .lock()
                .has_written_to(&cached.files, cached.changes);
            // A table that has been dropped leaves the rows as they are.
            if let Ok(rows) = fresh.with_id(id, kind, &cached.relation)
                && rows.input_files()? != cached.files
            {
                cached.files = rows.input_files()?;
                cached.rows = rows.cache()?;
                cached.known = fresh.known;
            }
            cached.changes = changes;
            self.client.frames.lock().cached.insert(id, cached.clone());
        }

        for (id, known) in cached.known.frames {
            self.known.frames.entry(id).or_insert(known);
        }
        for (origin, field) in cached.known.fields {
            self.known.fields.entry(origin).or_insert(field);
        }
        self.source(cached.rows)
    }

    /// Does `work` one level further inside the request.
    fn deeper<R>(&mut self, work: impl FnOnce(&mut Self) -> Result<R>) -> Result<R> {
        if self.depth >= MAX_DEPTH {
            return Err(invalid(format!(
                "the plan is nested more than {MAX_DEPTH} deep; add many columns in one select, or checkpoint it"
            )));
        }
        self.depth += 1;
        let outcome = with_room(|| work(self));
        self.depth -= 1;
        outcome
    }

    /// Rows that have been made apart from this request, as the start of further steps.
    fn source(&self, rows: DataFrame) -> Result<DataFrame> {
        let rows = rows.in_session(&self.session);
        match &self.outer {
            Some(outer) => rows.inside(outer),
            None => Ok(rows),
        }
    }

    fn by_kind(&mut self, kind: RelationKind, encoded: &Encoded) -> Result<DataFrame> {
        use RelationKind::*;
        let source = match kind {
            // Sources.
            Read(read) => self.read(read, encoded),
            Parse(parse) => self.parse(parse, encoded),
            Sql(sql) => self.query(sql, &[]),
            LocalRelation(local) => self.local(local.data.as_slice(), local.schema.as_deref()),
            CachedLocalRelation(local) => self.uploaded(&local.hash),
            ChunkedCachedLocalRelation(local) => self.uploaded_in_chunks(local),
            CachedRemoteRelation(remote) => self.remote(&remote.relation_id),
            Range(range) => self.range(range),
            Catalog(call) => self.catalog(call, encoded),

            // Steps that run at once, and give rows that the server holds.
            ShowString(show) => self.show(show),
            HtmlString(show) => self.html(show),
            Tail(tail) => self.tail(tail),
            Transpose(transpose) => self.transpose(transpose),

            step => return self.step(step),
        };
        self.source(source?)
    }

    fn step(&mut self, kind: RelationKind) -> Result<DataFrame> {
        use RelationKind::*;
        match kind {
            WithRelations(with) => self.with_relations(with),
            UnresolvedTableValuedFunction(call) => {
                self.table_function(&call.function_name, &call.arguments)
            }
            CommonInlineUserDefinedTableFunction(call) => self.python_table_function(call),

            Project(project) => self.project(project),
            WithColumns(with) => self.with_columns(with),
            WithColumnsRenamed(renames) => self.rename(renames),
            Drop(drop) => self.drop_columns(drop),
            ToDf(names) => self.relation(&names.input)?.to_df(names.column_names),
            ToSchema(to) => self.fit_to_schema(to),
            SubqueryAlias(alias) => self.relation(&alias.input)?.alias(&alias.alias),

            Filter(filter) => self.filter(filter),
            Sort(sort) => self.sort(sort),
            Limit(limit) => self
                .relation(&limit.input)?
                .limit(rows::count(limit.limit)?),
            Offset(offset) => self
                .relation(&offset.input)?
                .offset(rows::count(offset.offset)?),
            Deduplicate(keys) if keys.within_watermark != Some(true) => self
                .relation(&keys.input)?
                .drop_duplicates(keys.column_names),
            Sample(sample) => self.sample(sample),
            SampleBy(sample) => self.sample_by(sample),
            Repartition(repartition) => self.repartition(repartition),
            RepartitionByExpression(repartition) => self.repartition_by(repartition),
            Hint(hint) => self.hint(hint),

            Join(join) => self.join(join),
            LateralJoin(join) => self.lateral_join(join),
            NearestByJoin(join) => self.nearest_join(join),
            SetOp(operation) => self.set_operation(operation),
            Aggregate(aggregate) => self.aggregate(aggregate),
            Unpivot(unpivot) => self.unpivot(unpivot),
            CollectMetrics(observe) => self.observe(observe),

            MapPartitions(map) => self.map_partitions(map),
            GroupMap(map) => self.map_groups(map),
            CoGroupMap(map) => self.map_cogroups(map),

            FillNa(fill) => self.fill_missing(fill),
            DropNa(drop) => self.drop_missing(drop),
            Replace(replace) => self.replace(replace),
            Summary(summary) => self.summary(&summary.input, &[], &summary.statistics),
            Describe(describe) => self.describe(describe),
            Crosstab(columns) => self.crosstab(columns),
            Cov(columns) => self.covariance(columns),
            Corr(columns) => self.correlation(columns),
            ApproxQuantile(quantiles) => self.quantiles(quantiles),
            FreqItems(items) => self.frequent_items(items),

            MlRelation(_) => unsupported("MLlib"),
            AsOfJoin(_) => unsupported("this join; write ASOF JOIN in SQL"),
            Zip(_) => unsupported("DataFrame.zip; select the columns of both sides in one step"),
            RelationChanges(_) => unsupported("reading a table's changes"),
            CommonInlineUserDefinedDataSource(_) => unsupported("Python data sources"),
            _ => unsupported("streaming"),
        }
    }
}
