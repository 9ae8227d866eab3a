//! Spark's JSON form of a schema, which it keeps in footers and catalogs.

use arrow::datatypes::{DataType, Fields};
use serde_json::{Value, json};

use super::{array_of, field, map_of, map_parts, parse_type, sql_name};
use crate::{Error, Result};

pub fn schema_to_json(fields: &Fields) -> Value {
    let fields = fields.iter().map(
        |field| json!({"name": field.name(), "type": type_to_json(field.data_type()), "nullable": true, "metadata": {}}),
    );
    json!({"type": "struct", "fields": fields.collect::<Vec<_>>()})
}

fn type_to_json(data_type: &DataType) -> Value {
    match data_type {
        DataType::Int8 => json!("byte"),
        DataType::Int16 => json!("short"),
        DataType::Int32 => json!("integer"),
        DataType::Int64 => json!("long"),
        DataType::Struct(fields) => schema_to_json(fields),
        DataType::List(element) => {
            json!({"type": "array", "elementType": type_to_json(element.data_type()), "containsNull": true})
        }
        DataType::Map(entry, _) => {
            let (key, value) = map_parts(entry);
            json!({"type": "map", "keyType": type_to_json(key), "valueType": type_to_json(value), "valueContainsNull": true})
        }
        other => json!(sql_name(other)),
    }
}

/// Stores columns as Spark's JSON, for `#[serde(with = ...)]`.
pub mod as_json {
    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    use super::{Fields, schema_from_json, schema_to_json};

    pub fn serialize<S: Serializer>(fields: &Fields, serializer: S) -> Result<S::Ok, S::Error> {
        schema_to_json(fields).serialize(serializer)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Fields, D::Error> {
        schema_from_json(&Deserialize::deserialize(deserializer)?).map_err(serde::de::Error::custom)
    }
}

pub fn schema_from_json(schema: &Value) -> Result<Fields> {
    let malformed = || Error(format!("not a Spark schema: {schema}"));
    let convert =
        |column: &Value| Ok(field(column["name"].as_str().ok_or_else(malformed)?, type_from_json(&column["type"])?));
    schema["fields"].as_array().ok_or_else(malformed)?.iter().map(convert).collect()
}

fn type_from_json(value: &Value) -> Result<DataType> {
    match (value.as_str(), value["type"].as_str()) {
        (Some(name), _) => parse_type(name),
        (_, Some("array")) => Ok(array_of(type_from_json(&value["elementType"])?)),
        (_, Some("map")) => Ok(map_of(type_from_json(&value["keyType"])?, type_from_json(&value["valueType"])?)),
        _ => Ok(DataType::Struct(schema_from_json(value)?)),
    }
}
