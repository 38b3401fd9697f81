//! Expressions, and the functions that a client sends with them.

use super::{
    Empty,
    types::{DataType, Literal},
};

messages! {
    Expression {
        one of kind: ExpressionKind {
            Literal(message Literal) = 1,
            UnresolvedAttribute(message Attribute) = 2,
            UnresolvedFunction(message Function) = 3,
            ExpressionString(message SqlExpression) = 4,
            UnresolvedStar(message Star) = 5,
            Alias(message Alias) = 6,
            Cast(message Cast) = 7,
            UnresolvedRegex(message Regex) = 8,
            SortOrder(message SortOrder) = 9,
            LambdaFunction(message Lambda) = 10,
            Window(message Window) = 11,
            UnresolvedExtractValue(message ExtractValue) = 12,
            UpdateFields(message UpdateFields) = 13,
            UnresolvedNamedLambdaVariable(message LambdaVariable) = 14,
            CommonInlineUserDefinedFunction(message InlineFunction) = 15,
            CallFunction(message CallFunction) = 16,
            NamedArgumentExpression(message NamedArgument) = 17,
            MergeAction(message MergeAction) = 19,
            SubqueryExpression(message Subquery) = 21,
            DirectShufflePartitionId(message Empty) = 22,
        }
    }

    Attribute {
        unparsed_identifier: string = 1,
        plan_id: optional int64 = 2,
    }

    Function {
        function_name: string = 1,
        arguments: repeated encoded Expression = 2,
        is_distinct: bool = 3,
    }

    CallFunction {
        function_name: string = 1,
        arguments: repeated encoded Expression = 2,
    }

    SqlExpression {
        expression: string = 1,
    }

    Star {
        unparsed_target: optional string = 1,
        plan_id: optional int64 = 2,
    }

    Regex {
        col_name: string = 1,
        plan_id: optional int64 = 2,
    }

    Alias {
        expr: encoded Expression = 1,
        name: repeated string = 2,
        metadata: optional string = 3,
    }

    /// An `eval_mode` of 1 is that of Spark without ANSI rules, and 3 that of `try_cast`.
    Cast {
        expr: encoded Expression = 1,
        eval_mode: int32 = 4,
        one of target: CastTarget {
            Type(message DataType) = 2,
            TypeStr(string) = 3,
        }
    }

    /// A `direction` of 2 descends, and a `null_ordering` of 1 puts nulls first.
    SortOrder {
        child: encoded Expression = 1,
        direction: int32 = 2,
        null_ordering: int32 = 3,
    }

    Lambda {
        function: encoded Expression = 1,
        arguments: repeated message LambdaVariable = 2,
    }

    LambdaVariable {
        name_parts: repeated string = 1,
    }

    Window {
        window_function: encoded Expression = 1,
        partition_spec: repeated encoded Expression = 2,
        order_spec: repeated message SortOrder = 3,
        frame_spec: message Frame = 4,
    }

    /// A `frame_type` of 1 counts rows, and one of 2 is a range of values.
    Frame {
        frame_type: int32 = 1,
        lower: message Boundary = 2,
        upper: message Boundary = 3,
    }

    Boundary {
        one of kind: BoundaryKind {
            CurrentRow(bool) = 1,
            Unbounded(bool) = 2,
            Value(encoded Expression) = 3,
        }
    }

    ExtractValue {
        child: encoded Expression = 1,
        extraction: encoded Expression = 2,
    }

    UpdateFields {
        struct_expression: encoded Expression = 1,
        field_name: string = 2,
        value_expression: encoded Expression = 3,
    }

    NamedArgument {
        key: string = 1,
        value: encoded Expression = 2,
    }

    InlineFunction {
        function_name: string = 1,
        arguments: repeated encoded Expression = 3,
        is_distinct: bool = 7,
        one of function: FunctionKind {
            PythonUdf(message PythonFunction) = 4,
            ScalarScalaUdf(message Empty) = 5,
            JavaUdf(message Empty) = 6,
        }
    }

    PythonFunction {
        output_type: message DataType = 1,
        eval_type: int32 = 2,
        command: bytes = 3,
        python_ver: string = 4,
    }

    /// The `action_type` is, from 1: delete, insert, insert all, update, update all.
    MergeAction {
        action_type: int32 = 1,
        condition: encoded Expression = 2,
        assignments: repeated message Assignment = 3,
    }

    Assignment {
        key: encoded Expression = 1,
        value: encoded Expression = 2,
    }

    /// The `subquery_type` is, from 1: scalar, exists, a table as an argument, in.
    Subquery {
        plan_id: int64 = 1,
        subquery_type: int32 = 2,
        table_arg_options: message TableArgument = 3,
        in_subquery_values: repeated encoded Expression = 4,
    }

    TableArgument {
        partition_spec: repeated encoded Expression = 1,
        order_spec: repeated message SortOrder = 2,
        with_single_partition: optional bool = 3,
    }
}
