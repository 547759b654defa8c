//! The published schemas, generated from the types that read and write each format.

use acpd_rpc::control::{self, Cursor, Status};
use acpd_transcript::FORMAT_VERSION;
use acpd_transcript::payload::Kind;
use schemars::SchemaGenerator;
use serde_json::{Map, Value, json};

const DIALECT: &str = "https://json-schema.org/draft/2020-12/schema";

/// Each file of `schemas/`, by name.
pub fn all() -> Vec<(&'static str, Value)> {
    vec![
        ("transcript.schema.json", transcript()),
        ("control.schema.json", control()),
        ("manifest.schema.json", schemars::schema_for!(acpd_asr::bundle::Manifest).to_value()),
        ("receipt.schema.json", schemars::schema_for!(acpd_asr::receipt::Receipt).to_value()),
        ("openapi.json", crate::http::openapi()),
    ]
}

fn transcript() -> Value {
    let mut generator = SchemaGenerator::default();
    let records = Kind::schemas(&mut generator).into_iter().map(|(kind, payload)| match kind.is_system() {
        true => json!({
            "properties": { "type": { "const": "system" }, "subtype": { "const": kind.name() }, "systemPayload": payload },
            "required": ["subtype", "systemPayload"],
        }),
        false => json!({ "properties": { "type": { "const": kind.name() }, "data": payload }, "required": ["data"] }),
    });
    json!({
        "$schema": DIALECT,
        "title": format!("One line of an acpd transcript, format version {FORMAT_VERSION}"),
        "type": "object",
        "required": ["seq", "time", "type"],
        "properties": {
            "seq": { "type": "integer", "minimum": 0, "description": "Rises through a session and its ancestors. Also the SSE event id." },
            "time": { "type": "integer", "description": "Milliseconds since the Unix epoch." },
            "type": { "type": "string" },
            "subtype": { "type": "string", "description": "The type of a system record, or the kind of a session_update." },
            "promptId": { "type": "string" },
            "clientId": { "type": "string" },
            "envelope": { "type": "object", "description": "Members of the agent's frame that JSON-RPC does not define." },
        },
        "oneOf": records.collect::<Vec<_>>(),
        "$defs": generator.take_definitions(true),
    })
}

fn control() -> Value {
    let mut generator = SchemaGenerator::default();
    let methods = control::schemas(&mut generator).into_iter();
    let methods: Map<String, Value> = methods
        .map(|(name, params, result)| (name.into(), json!({ "params": params, "result": result })))
        .collect();
    json!({
        "$schema": DIALECT,
        "title": format!("The control methods of an acpd session child, version {}", control::VERSION),
        "x-methods": methods,
        "x-notifications": {
            control::STATUS: generator.subschema_for::<Option<Status>>(),
            control::CURSOR: generator.subschema_for::<Cursor>(),
        },
        "$defs": generator.take_definitions(true),
    })
}
