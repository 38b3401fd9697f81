//! The calls of `spark.catalog`.

use super::{Empty, types::DataType};

messages! {
    Catalog {
        one of kind: CatalogKind {
            CurrentDatabase(message Empty) = 1,
            SetCurrentDatabase(message Database) = 2,
            ListDatabases(message Pattern) = 3,
            ListTables(message Listing) = 4,
            ListFunctions(message Listing) = 5,
            ListColumns(message TableIn) = 6,
            GetDatabase(message Database) = 7,
            GetTable(message TableIn) = 8,
            GetFunction(message FunctionIn) = 9,
            DatabaseExists(message Database) = 10,
            TableExists(message TableIn) = 11,
            FunctionExists(message FunctionIn) = 12,
            CreateExternalTable(message NewExternalTable) = 13,
            CreateTable(message NewTable) = 14,
            DropTempView(message View) = 15,
            DropGlobalTempView(message View) = 16,
            RecoverPartitions(message Table) = 17,
            IsCached(message Table) = 18,
            CacheTable(message Table) = 19,
            UncacheTable(message Table) = 20,
            ClearCache(message Empty) = 21,
            RefreshTable(message Table) = 22,
            RefreshByPath(message Empty) = 23,
            CurrentCatalog(message Empty) = 24,
            SetCurrentCatalog(message CatalogName) = 25,
            ListCatalogs(message Pattern) = 26,
            DropTable(message OldTable) = 27,
            DropView(message OldView) = 28,
            CreateDatabase(message NewDatabase) = 29,
            DropDatabase(message OldDatabase) = 30,
            ListPartitions(message Table) = 31,
            ListViews(message Listing) = 32,
            GetTableProperties(message Table) = 33,
            GetCreateTableString(message Table) = 34,
            TruncateTable(message Table) = 35,
            AnalyzeTable(message Table) = 36,
        }
    }

    CatalogName {
        catalog_name: string = 1,
    }

    Database {
        db_name: string = 1,
    }

    Table {
        table_name: string = 1,
    }

    View {
        view_name: string = 1,
    }

    Pattern {
        pattern: optional string = 1,
    }

    Listing {
        db_name: optional string = 1,
        pattern: optional string = 2,
    }

    TableIn {
        table_name: string = 1,
        db_name: optional string = 2,
    }

    FunctionIn {
        function_name: string = 1,
        db_name: optional string = 2,
    }

    NewTable {
        table_name: string = 1,
        path: optional string = 2,
        source: optional string = 3,
        description: optional string = 4,
        schema: message DataType = 5,
        options: map = 6,
    }

    NewExternalTable {
        table_name: string = 1,
        path: optional string = 2,
        source: optional string = 3,
        schema: message DataType = 4,
        options: map = 5,
    }

    NewDatabase {
        db_name: string = 1,
        if_not_exists: bool = 2,
        properties: map = 3,
    }

    OldTable {
        table_name: string = 1,
        if_exists: bool = 2,
    }

    OldView {
        view_name: string = 1,
        if_exists: bool = 2,
    }

    OldDatabase {
        db_name: string = 1,
        if_exists: bool = 2,
        cascade: bool = 3,
    }
}
