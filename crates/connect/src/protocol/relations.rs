//! Relations, which are the steps of a DataFrame.

use super::{
    Empty,
    catalog::Catalog,
    expressions::{Alias, InlineFunction, SortOrder},
    types::{DataType, Literal},
};

messages! {
    Relation {
        common: message Common = 1,
        one of kind: RelationKind {
            Read(message Read) = 2,
            Project(message Project) = 3,
            Filter(message Filter) = 4,
            Join(message Join) = 5,
            SetOp(message SetOperation) = 6,
            Sort(message Sort) = 7,
            Limit(message Limit) = 8,
            Aggregate(message Aggregate) = 9,
            Sql(message Sql) = 10,
            LocalRelation(message LocalRelation) = 11,
            Sample(message Sample) = 12,
            Offset(message Offset) = 13,
            Deduplicate(message Deduplicate) = 14,
            Range(message Range) = 15,
            SubqueryAlias(message SubqueryAlias) = 16,
            Repartition(message Repartition) = 17,
            ToDf(message ToDf) = 18,
            WithColumnsRenamed(message Renames) = 19,
            ShowString(message Show) = 20,
            Drop(message DropColumns) = 21,
            Tail(message Limit) = 22,
            WithColumns(message WithColumns) = 23,
            Hint(message Hint) = 24,
            Unpivot(message Unpivot) = 25,
            ToSchema(message ToSchema) = 26,
            RepartitionByExpression(message RepartitionBy) = 27,
            MapPartitions(message MapPartitions) = 28,
            CollectMetrics(message Observe) = 29,
            Parse(message Parse) = 30,
            GroupMap(message GroupMap) = 31,
            CoGroupMap(message CoGroupMap) = 32,
            WithWatermark(message Empty) = 33,
            ApplyInPandasWithState(message Empty) = 34,
            HtmlString(message Html) = 35,
            CachedLocalRelation(message CachedLocal) = 36,
            CachedRemoteRelation(message CachedRemote) = 37,
            CommonInlineUserDefinedTableFunction(message InlineTableFunction) = 38,
            AsOfJoin(message Empty) = 39,
            CommonInlineUserDefinedDataSource(message Empty) = 40,
            WithRelations(message WithRelations) = 41,
            Transpose(message Transpose) = 42,
            UnresolvedTableValuedFunction(message TableFunction) = 43,
            LateralJoin(message LateralJoin) = 44,
            ChunkedCachedLocalRelation(message ChunkedLocal) = 45,
            RelationChanges(message Empty) = 46,
            NearestByJoin(message NearestJoin) = 47,
            Zip(message Empty) = 48,
            FillNa(message FillNa) = 90,
            DropNa(message DropNa) = 91,
            Replace(message Replace) = 92,
            Summary(message Summary) = 100,
            Crosstab(message TwoColumns) = 101,
            Describe(message Describe) = 102,
            Cov(message TwoColumns) = 103,
            Corr(message TwoColumns) = 104,
            ApproxQuantile(message Quantiles) = 105,
            FreqItems(message FrequentItems) = 106,
            SampleBy(message SampleBy) = 107,
            Catalog(message Catalog) = 200,
            MlRelation(message Empty) = 300,
        }
    }

    Common {
        plan_id: optional int64 = 2,
    }

    Read {
        is_streaming: bool = 3,
        one of kind: ReadKind {
            NamedTable(message NamedTable) = 1,
            DataSource(message DataSource) = 2,
        }
    }

    NamedTable {
        unparsed_identifier: string = 1,
        options: map = 2,
    }

    DataSource {
        format: optional string = 1,
        schema: optional string = 2,
        options: map = 3,
        paths: repeated string = 4,
        predicates: repeated string = 5,
    }

    /// The `format` is, from 1: CSV, JSON, XML.
    Parse {
        input: encoded Relation = 1,
        format: int32 = 2,
        schema: message DataType = 3,
        options: map = 4,
    }

    Sql {
        query: string = 1,
        args: repeated message NamedLiteral = 2,
        pos_args: repeated message Literal = 3,
        named_arguments: repeated message NamedExpression = 4,
        pos_arguments: repeated encoded Expression = 5,
    }

    /// An entry of a map from names to literals.
    NamedLiteral {
        key: string = 1,
        value: message Literal = 2,
    }

    /// An entry of a map from names to expressions.
    NamedExpression {
        key: string = 1,
        value: encoded Expression = 2,
    }

    WithRelations {
        root: encoded Relation = 1,
        references: repeated encoded Relation = 2,
    }

    LocalRelation {
        data: optional bytes = 1,
        schema: optional string = 2,
    }

    CachedLocal {
        hash: string = 3,
    }

    ChunkedLocal {
        data_hashes: repeated string = 1,
        schema_hash: optional string = 2,
    }

    CachedRemote {
        relation_id: string = 1,
    }

    Range {
        start: optional int64 = 1,
        end: int64 = 2,
        step: int64 = 3,
        num_partitions: optional int32 = 4,
    }

    TableFunction {
        function_name: string = 1,
        arguments: repeated encoded Expression = 2,
    }

    InlineTableFunction {
        function_name: string = 1,
        arguments: repeated encoded Expression = 3,
        python_udtf: message PythonTableFunction = 4,
    }

    PythonTableFunction {
        return_type: message DataType = 1,
        eval_type: int32 = 2,
        command: bytes = 3,
        python_ver: string = 4,
    }

    Project {
        input: encoded Relation = 1,
        expressions: repeated encoded Expression = 3,
    }

    WithColumns {
        input: encoded Relation = 1,
        aliases: repeated message Alias = 2,
    }

    Renames {
        input: encoded Relation = 1,
        rename_columns_map: map = 2,
        renames: repeated message Rename = 3,
    }

    Rename {
        col_name: string = 1,
        new_col_name: string = 2,
    }

    DropColumns {
        input: encoded Relation = 1,
        columns: repeated encoded Expression = 2,
        column_names: repeated string = 3,
    }

    ToDf {
        input: encoded Relation = 1,
        column_names: repeated string = 2,
    }

    ToSchema {
        input: encoded Relation = 1,
        schema: message DataType = 2,
    }

    SubqueryAlias {
        input: encoded Relation = 1,
        alias: string = 2,
    }

    Filter {
        input: encoded Relation = 1,
        condition: encoded Expression = 2,
    }

    Sort {
        input: encoded Relation = 1,
        order: repeated message SortOrder = 2,
        is_global: optional bool = 3,
    }

    Limit {
        input: encoded Relation = 1,
        limit: int32 = 2,
    }

    Offset {
        input: encoded Relation = 1,
        offset: int32 = 2,
    }

    Deduplicate {
        input: encoded Relation = 1,
        column_names: repeated string = 2,
        within_watermark: optional bool = 4,
    }

    Sample {
        input: encoded Relation = 1,
        lower_bound: double = 2,
        upper_bound: double = 3,
        with_replacement: optional bool = 4,
        seed: optional int64 = 5,
    }

    SampleBy {
        input: encoded Relation = 1,
        col: encoded Expression = 2,
        fractions: repeated message Fraction = 3,
        seed: optional int64 = 5,
    }

    Fraction {
        stratum: message Literal = 1,
        fraction: double = 2,
    }

    Repartition {
        input: encoded Relation = 1,
        num_partitions: int32 = 2,
        shuffle: optional bool = 3,
    }

    RepartitionBy {
        input: encoded Relation = 1,
        partition_exprs: repeated encoded Expression = 2,
        num_partitions: optional int32 = 3,
    }

    Hint {
        input: encoded Relation = 1,
        name: string = 2,
        parameters: repeated encoded Expression = 3,
    }

    /// The `join_type` is, from 1: inner, full, left, right, anti, semi, cross.
    Join {
        left: encoded Relation = 1,
        right: encoded Relation = 2,
        join_condition: encoded Expression = 3,
        join_type: int32 = 4,
        using_columns: repeated string = 5,
    }

    LateralJoin {
        left: encoded Relation = 1,
        right: encoded Relation = 2,
        join_condition: encoded Expression = 3,
        join_type: int32 = 4,
    }

    NearestJoin {
        left: encoded Relation = 1,
        right: encoded Relation = 2,
        ranking_expression: encoded Expression = 3,
        num_results: int32 = 4,
        join_type: string = 5,
        direction: string = 7,
    }

    /// The `set_op_type` is, from 1: intersect, union, except.
    SetOperation {
        left_input: encoded Relation = 1,
        right_input: encoded Relation = 2,
        set_op_type: int32 = 3,
        is_all: optional bool = 4,
        by_name: optional bool = 5,
        allow_missing_columns: optional bool = 6,
    }

    /// The `group_type` is, from 1: plain, rollup, cube, pivot, grouping sets.
    Aggregate {
        input: encoded Relation = 1,
        group_type: int32 = 2,
        grouping_expressions: repeated encoded Expression = 3,
        aggregate_expressions: repeated encoded Expression = 4,
        pivot: message Pivot = 5,
        grouping_sets: repeated message GroupingSet = 6,
    }

    Pivot {
        col: encoded Expression = 1,
        values: repeated message Literal = 2,
    }

    GroupingSet {
        grouping_set: repeated encoded Expression = 1,
    }

    Unpivot {
        input: encoded Relation = 1,
        ids: repeated encoded Expression = 2,
        values: message UnpivotValues = 3,
        variable_column_name: string = 4,
        value_column_name: string = 5,
    }

    UnpivotValues {
        values: repeated encoded Expression = 1,
    }

    Transpose {
        input: encoded Relation = 1,
        index_columns: repeated encoded Expression = 2,
    }

    Observe {
        input: encoded Relation = 1,
        name: string = 2,
        metrics: repeated encoded Expression = 3,
    }

    MapPartitions {
        input: encoded Relation = 1,
        func: message InlineFunction = 2,
    }

    GroupMap {
        input: encoded Relation = 1,
        grouping_expressions: repeated encoded Expression = 2,
        func: message InlineFunction = 3,
    }

    CoGroupMap {
        input: encoded Relation = 1,
        input_grouping_expressions: repeated encoded Expression = 2,
        other: encoded Relation = 3,
        other_grouping_expressions: repeated encoded Expression = 4,
        func: message InlineFunction = 5,
    }

    Show {
        input: encoded Relation = 1,
        num_rows: int32 = 2,
        truncate: int32 = 3,
        vertical: bool = 4,
    }

    Html {
        input: encoded Relation = 1,
        num_rows: int32 = 2,
        truncate: int32 = 3,
    }

    FillNa {
        input: encoded Relation = 1,
        cols: repeated string = 2,
        values: repeated message Literal = 3,
    }

    DropNa {
        input: encoded Relation = 1,
        cols: repeated string = 2,
        min_non_nulls: optional int32 = 3,
    }

    Replace {
        input: encoded Relation = 1,
        cols: repeated string = 2,
        replacements: repeated message Replacement = 3,
    }

    Replacement {
        old_value: message Literal = 1,
        new_value: message Literal = 2,
    }

    Summary {
        input: encoded Relation = 1,
        statistics: repeated string = 2,
    }

    Describe {
        input: encoded Relation = 1,
        cols: repeated string = 2,
    }

    TwoColumns {
        input: encoded Relation = 1,
        col1: string = 2,
        col2: string = 3,
    }

    Quantiles {
        input: encoded Relation = 1,
        cols: repeated string = 2,
        probabilities: repeated double = 3,
        relative_error: double = 4,
    }

    FrequentItems {
        input: encoded Relation = 1,
        cols: repeated string = 2,
        support: optional double = 3,
    }
}
