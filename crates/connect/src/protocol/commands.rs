//! Commands, which change something.

use super::{
    Empty,
    expressions::InlineFunction,
    relations::{CachedRemote, InlineTableFunction},
};

messages! {
    Command {
        one of kind: CommandKind {
            RegisterFunction(message InlineFunction) = 1,
            WriteOperation(message Write) = 2,
            CreateDataframeView(message NewView) = 3,
            WriteOperationV2(message WriteTo) = 4,
            SqlCommand(message SqlCommand) = 5,
            WriteStreamOperationStart(message Empty) = 6,
            StreamingQueryCommand(message Empty) = 7,
            GetResourcesCommand(message Empty) = 8,
            StreamingQueryManagerCommand(message Empty) = 9,
            RegisterTableFunction(message InlineTableFunction) = 10,
            StreamingQueryListenerBusCommand(message Empty) = 11,
            RegisterDataSource(message Empty) = 12,
            CreateResourceProfileCommand(message Empty) = 13,
            CheckpointCommand(message Checkpoint) = 14,
            RemoveCachedRemoteRelationCommand(message Remove) = 15,
            MergeIntoTableCommand(message MergeInto) = 16,
            MlCommand(message Empty) = 17,
            ExecuteExternalCommand(message Empty) = 18,
            PipelineCommand(message Empty) = 19,
        }
    }

    /// Clients before Spark 4 give the text, and later ones a relation.
    SqlCommand {
        sql: string = 1,
        input: encoded Relation = 6,
    }

    NewView {
        input: encoded Relation = 1,
        name: string = 2,
        is_global: bool = 3,
        replace: bool = 4,
    }

    /// The `mode` is, from 1: append, overwrite, fail if it exists, ignore.
    Write {
        input: encoded Relation = 1,
        source: optional string = 2,
        mode: int32 = 5,
        partitioning_columns: repeated string = 7,
        options: map = 9,
        with_schema_evolution: bool = 11,
        one of target: WriteTarget {
            Path(string) = 3,
            Table(message SaveTable) = 4,
        }
    }

    /// A `save_method` of 2 inserts by position.
    SaveTable {
        table_name: string = 1,
        save_method: int32 = 2,
    }

    /// The `mode` is, from 1: create, overwrite, overwrite partitions, append, replace, create or replace.
    WriteTo {
        input: encoded Relation = 1,
        table_name: string = 2,
        provider: optional string = 3,
        partitioning_columns: repeated encoded Expression = 4,
        options: map = 5,
        table_properties: map = 6,
        mode: int32 = 7,
        overwrite_condition: encoded Expression = 8,
        with_schema_evolution: bool = 10,
    }

    MergeInto {
        target_table_name: string = 1,
        source_table_plan: encoded Relation = 2,
        merge_condition: encoded Expression = 3,
        match_actions: repeated encoded Expression = 4,
        not_matched_actions: repeated encoded Expression = 5,
        not_matched_by_source_actions: repeated encoded Expression = 6,
        with_schema_evolution: bool = 7,
    }

    Checkpoint {
        relation: encoded Relation = 1,
        eager: bool = 3,
    }

    Remove {
        relation: message CachedRemote = 1,
    }
}
