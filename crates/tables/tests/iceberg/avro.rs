//! Writes JSON values as an Avro file. Bytes are given as arrays of numbers.

use serde_json::Value;

const SYNC: &[u8; 16] = b"0123456789abcdef";

pub fn file(schema: &Value, records: &[Value]) -> Vec<u8> {
    let mut out = b"Obj\x01".to_vec();
    long(1, &mut out);
    bytes(b"avro.schema", &mut out);
    bytes(schema.to_string().as_bytes(), &mut out);
    long(0, &mut out);
    out.extend(SYNC);
    for record in records {
        let mut block = Vec::new();
        encode(schema, record, &mut block);
        long(1, &mut out);
        bytes(&block, &mut out);
        out.extend(SYNC);
    }
    out
}

fn encode(schema: &Value, value: &Value, out: &mut Vec<u8>) {
    // The only unions are those of null and another type.
    if let Some(union) = schema.as_array() {
        long((!value.is_null()).into(), out);
        if !value.is_null() {
            encode(&union[1], value, out);
        }
        return;
    }
    match schema.as_str().or(schema["type"].as_str()).unwrap() {
        "int" | "long" => long(value.as_i64().unwrap(), out),
        "string" => bytes(value.as_str().unwrap().as_bytes(), out),
        "bytes" => bytes(
            &serde_json::from_value::<Vec<u8>>(value.clone()).unwrap(),
            out,
        ),
        "record" => {
            for field in schema["fields"].as_array().unwrap() {
                encode(&field["type"], &value[field["name"].as_str().unwrap()], out);
            }
        }
        "array" => {
            for item in value.as_array().unwrap() {
                long(1, out);
                encode(&schema["items"], item, out);
            }
            long(0, out);
        }
        other => panic!("no encoding for {other}"),
    }
}

fn long(number: i64, out: &mut Vec<u8>) {
    let mut zigzag = ((number << 1) ^ (number >> 63)) as u64;
    while zigzag >= 0x80 {
        out.push(zigzag as u8 | 0x80);
        zigzag >>= 7;
    }
    out.push(zigzag as u8);
}

fn bytes(content: &[u8], out: &mut Vec<u8>) {
    long(content.len() as i64, out);
    out.extend(content);
}
