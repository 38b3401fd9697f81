//! Data types, literals and storage levels.

use super::Empty;

messages! {
    DataType {
        one of kind: TypeKind {
            Null(message Empty) = 1,
            Binary(message Empty) = 2,
            Boolean(message Empty) = 3,
            Byte(message Empty) = 4,
            Short(message Empty) = 5,
            Integer(message Empty) = 6,
            Long(message Empty) = 7,
            Float(message Empty) = 8,
            Double(message Empty) = 9,
            Decimal(message DecimalType) = 10,
            String(message StringType) = 11,
            Char(message TextLength) = 12,
            VarChar(message TextLength) = 13,
            Date(message Empty) = 14,
            Timestamp(message Empty) = 15,
            TimestampNtz(message Empty) = 16,
            CalendarInterval(message Empty) = 17,
            YearMonthInterval(message IntervalType) = 18,
            DayTimeInterval(message IntervalType) = 19,
            Array(message ArrayType) = 20,
            Struct(message StructType) = 21,
            Map(message MapType) = 22,
            Udt(message UserType) = 23,
            Unparsed(message UnparsedType) = 24,
            Variant(message Empty) = 25,
            Geometry(message Empty) = 26,
            Geography(message Empty) = 27,
            Time(message TimeType) = 28,
            TimestampNtzNanos(message Empty) = 29,
            TimestampLtzNanos(message Empty) = 30,
        }
    }

    DecimalType {
        scale: optional int32 = 1,
        precision: optional int32 = 2,
    }

    StringType {
        collation: string = 2,
    }

    TextLength {
        length: int32 = 1,
    }

    TimeType {
        precision: optional int32 = 1,
    }

    IntervalType {
        start_field: optional int32 = 1,
        end_field: optional int32 = 2,
    }

    ArrayType {
        element_type: message DataType = 1,
        contains_null: bool = 2,
    }

    MapType {
        key_type: message DataType = 1,
        value_type: message DataType = 2,
        value_contains_null: bool = 3,
    }

    StructType {
        fields: repeated message StructField = 1,
    }

    StructField {
        name: string = 1,
        data_type: message DataType = 2,
        nullable: bool = 3,
        metadata: optional string = 4,
    }

    UserType {
        python_class: optional string = 3,
    }

    UnparsedType {
        data_type_string: string = 1,
    }

    Literal {
        one of kind: LiteralKind {
            Null(message DataType) = 1,
            Binary(bytes) = 2,
            Boolean(bool) = 3,
            Byte(int32) = 4,
            Short(int32) = 5,
            Integer(int32) = 6,
            Long(int64) = 7,
            Float(float) = 10,
            Double(double) = 11,
            Decimal(message DecimalLiteral) = 12,
            String(string) = 13,
            Date(int32) = 16,
            Timestamp(int64) = 17,
            TimestampNtz(int64) = 18,
            CalendarInterval(message CalendarLiteral) = 19,
            YearMonthInterval(int32) = 20,
            DayTimeInterval(int64) = 21,
            Array(message ArrayLiteral) = 22,
            Map(message MapLiteral) = 23,
            Time(message TimeLiteral) = 26,
        }
    }

    DecimalLiteral {
        value: string = 1,
    }

    CalendarLiteral {
        months: int32 = 1,
        days: int32 = 2,
        microseconds: int64 = 3,
    }

    TimeLiteral {
        nano: int64 = 1,
    }

    ArrayLiteral {
        element_type: message DataType = 1,
        elements: repeated message Literal = 2,
    }

    MapLiteral {
        keys: repeated message Literal = 3,
        values: repeated message Literal = 4,
    }

    StorageLevel {
        use_disk: bool = 1,
        use_memory: bool = 2,
        use_off_heap: bool = 3,
        deserialized: bool = 4,
        replication: int32 = 5,
    }
}
