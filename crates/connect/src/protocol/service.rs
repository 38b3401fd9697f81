//! The requests and responses of each call.

use super::{
    Empty,
    commands::Command,
    relations::CachedRemote,
    types::{DataType, Literal, StorageLevel},
};

messages! {
    /// The two fields with which every request starts.
    Caller {
        session_id: string = 1,
        user_context: message User = 2,
    }

    User {
        user_id: string = 1,
    }

    Plan {
        one of kind: PlanKind {
            Root(encoded Relation) = 1,
            Command(message Command) = 2,
        }
    }

    ExecutePlanRequest {
        plan: message Plan = 3,
        request_options: repeated message RequestOption = 5,
        operation_id: optional string = 6,
        tags: repeated string = 7,
        client_observed_server_side_session_id: optional string = 8,
    }

    RequestOption {
        reattach_options: message Reattaching = 1,
    }

    Reattaching {
        reattachable: bool = 1,
    }

    ExecutePlanResponse {
        session_id: string = 1,
        observed_metrics: repeated message Observed = 6,
        schema: message DataType = 7,
        operation_id: string = 12,
        response_id: string = 13,
        server_side_session_id: string = 15,
        one of kind: ResponseKind {
            ArrowBatch(message ArrowBatch) = 2,
            SqlCommandResult(message SqlResult) = 5,
            ResultComplete(message Empty) = 14,
            CheckpointCommandResult(message CheckpointResult) = 19,
        }
    }

    ArrowBatch {
        row_count: int64 = 1,
        data: bytes = 2,
        start_offset: optional int64 = 3,
    }

    SqlResult {
        relation: encoded Relation = 1,
    }

    CheckpointResult {
        relation: message CachedRemote = 1,
    }

    Observed {
        name: string = 1,
        values: repeated message Literal = 2,
        keys: repeated string = 3,
        plan_id: int64 = 4,
    }

    ReattachExecuteRequest {
        operation_id: string = 3,
        last_response_id: optional string = 5,
    }

    ReleaseExecuteRequest {
        operation_id: string = 3,
        release_until: message ReleaseUntil = 6,
    }

    ReleaseUntil {
        response_id: string = 1,
    }

    ReleaseExecuteResponse {
        session_id: string = 1,
        operation_id: optional string = 2,
        server_side_session_id: string = 3,
    }

    InterruptRequest {
        operation_tag: optional string = 5,
        operation_id: optional string = 6,
    }

    InterruptResponse {
        session_id: string = 1,
        interrupted_ids: repeated string = 2,
        server_side_session_id: string = 3,
    }

    ReleaseSessionResponse {
        session_id: string = 1,
        server_side_session_id: string = 2,
    }

    CloneSessionRequest {
        new_session_id: optional string = 4,
    }

    CloneSessionResponse {
        session_id: string = 1,
        server_side_session_id: string = 2,
        new_session_id: string = 3,
        new_server_side_session_id: string = 4,
    }

    AnalyzePlanRequest {
        client_observed_server_side_session_id: optional string = 17,
        one of kind: Question {
            Schema(message OfPlan) = 4,
            Explain(message OfPlan) = 5,
            TreeString(message TreeOfPlan) = 6,
            IsLocal(message OfPlan) = 7,
            IsStreaming(message OfPlan) = 8,
            InputFiles(message OfPlan) = 9,
            SparkVersion(message Empty) = 10,
            DdlParse(message Ddl) = 11,
            SameSemantics(message Empty) = 12,
            SemanticHash(message Empty) = 13,
            Persist(message Persist) = 14,
            Unpersist(message OfRelation) = 15,
            GetStorageLevel(message OfRelation) = 16,
            JsonToDdl(message Json) = 18,
        }
    }

    OfPlan {
        plan: message Plan = 1,
    }

    TreeOfPlan {
        plan: message Plan = 1,
        level: optional int32 = 2,
    }

    OfRelation {
        relation: encoded Relation = 1,
    }

    Persist {
        relation: encoded Relation = 1,
        storage_level: message StorageLevel = 2,
    }

    Ddl {
        ddl_string: string = 1,
    }

    Json {
        json_string: string = 1,
    }

    AnalyzePlanResponse {
        session_id: string = 1,
        server_side_session_id: string = 15,
        one of kind: Answer {
            Schema(message SchemaAnswer) = 2,
            Explain(message ExplainAnswer) = 3,
            TreeString(message TreeAnswer) = 4,
            IsLocal(message LocalAnswer) = 5,
            IsStreaming(message Empty) = 6,
            InputFiles(message FilesAnswer) = 7,
            SparkVersion(message VersionAnswer) = 8,
            DdlParse(message TypeAnswer) = 9,
            Persist(message Empty) = 12,
            Unpersist(message Empty) = 13,
            GetStorageLevel(message LevelAnswer) = 14,
            JsonToDdl(message Ddl) = 16,
        }
    }

    SchemaAnswer {
        schema: message DataType = 1,
    }

    ExplainAnswer {
        explain_string: string = 1,
    }

    TreeAnswer {
        tree_string: string = 1,
    }

    LocalAnswer {
        is_local: bool = 1,
    }

    FilesAnswer {
        files: repeated string = 1,
    }

    VersionAnswer {
        version: string = 1,
    }

    TypeAnswer {
        parsed: message DataType = 1,
    }

    LevelAnswer {
        storage_level: message StorageLevel = 1,
    }

    ConfigRequest {
        operation: message ConfigOperation = 3,
        client_observed_server_side_session_id: optional string = 8,
    }

    ConfigOperation {
        one of kind: ConfigKind {
            Set(message SetPairs) = 1,
            Get(message Keys) = 2,
            GetWithDefault(message Pairs) = 3,
            GetOption(message Keys) = 4,
            GetAll(message Prefix) = 5,
            Unset(message Keys) = 6,
            IsModifiable(message Keys) = 7,
        }
    }

    SetPairs {
        pairs: repeated message KeyValue = 1,
        silent: optional bool = 2,
    }

    Pairs {
        pairs: repeated message KeyValue = 1,
    }

    Keys {
        keys: repeated string = 1,
    }

    Prefix {
        prefix: optional string = 1,
    }

    KeyValue {
        key: string = 1,
        value: optional string = 2,
    }

    ConfigResponse {
        session_id: string = 1,
        pairs: repeated message KeyValue = 2,
        warnings: repeated string = 3,
        server_side_session_id: string = 4,
    }

    AddArtifactsRequest {
        one of kind: ArtifactKind {
            Batch(message Artifacts) = 3,
            BeginChunk(message LongArtifact) = 4,
            Chunk(message Chunk) = 5,
        }
    }

    Artifacts {
        artifacts: repeated message ShortArtifact = 1,
    }

    ShortArtifact {
        name: string = 1,
        data: message Chunk = 2,
    }

    LongArtifact {
        name: string = 1,
        total_bytes: int64 = 2,
        initial_chunk: message Chunk = 4,
    }

    Chunk {
        data: bytes = 1,
        crc: int64 = 2,
    }

    AddArtifactsResponse {
        artifacts: repeated message ArtifactSummary = 1,
        session_id: string = 2,
        server_side_session_id: string = 3,
    }

    ArtifactSummary {
        name: string = 1,
        is_crc_successful: bool = 2,
    }

    ArtifactStatusesRequest {
        names: repeated string = 4,
    }

    ArtifactStatusesResponse {
        statuses: repeated message NamedStatus = 1,
        session_id: string = 2,
        server_side_session_id: string = 3,
    }

    /// An entry of a map from names to statuses.
    NamedStatus {
        key: string = 1,
        value: message ArtifactStatus = 2,
    }

    ArtifactStatus {
        exists: bool = 1,
    }

    FetchErrorDetailsRequest {
        error_id: string = 3,
    }

    FetchErrorDetailsResponse {
        root_error_idx: optional int32 = 1,
        errors: repeated message ErrorDetails = 2,
        server_side_session_id: string = 3,
        session_id: string = 4,
    }

    ErrorDetails {
        error_type_hierarchy: repeated string = 1,
        message: string = 2,
    }

    /// Google's `rpc.Status`, which travels in the trailers of a call that has failed.
    RpcStatus {
        code: int32 = 1,
        message: string = 2,
        details: repeated message Packed = 3,
    }

    /// Google's `Any`.
    Packed {
        type_url: string = 1,
        value: bytes = 2,
    }

    /// Google's `rpc.ErrorInfo`.
    ErrorInfo {
        reason: string = 1,
        domain: string = 2,
        metadata: map = 3,
    }
}
