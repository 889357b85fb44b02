use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use schemars::{Schema, json_schema};
use serde_json::{Value, json};

use super::{Event, Heartbeat, Kill, Loss, Signal, Sizing, Start, Stop, Summary, Usage, Warning};

/// The JSON Schema of one event. It accepts types, fields and values from later releases.
pub fn schema() -> Schema {
    let mut generator = SchemaSettings::draft2020_12()
        .with_transform(RecursiveTransform(forbid_null))
        .into_generator();
    let bodies = [
        ("start", generator.subschema_for::<Start>()),
        ("stop", generator.subschema_for::<Stop>()),
        ("kill", generator.subschema_for::<Kill>()),
        ("warning", generator.subschema_for::<Warning>()),
        ("summary", generator.subschema_for::<Summary>()),
        ("signal", generator.subschema_for::<Signal>()),
        ("loss", generator.subschema_for::<Loss>()),
        ("heartbeat", generator.subschema_for::<Heartbeat>()),
        ("usage", generator.subschema_for::<Usage>()),
        ("size", generator.subschema_for::<Sizing>()),
    ];
    let types: Vec<_> = bodies.iter().map(|(name, _)| *name).collect();
    let mut rules = vec![json!({
        "required": ["type"],
        "properties": { "type": { "type": "string", "examples": types } },
    })];
    rules.extend(bodies.iter().map(|(name, body)| {
        json!({ "if": { "properties": { "type": { "const": name } } }, "then": body })
    }));

    let mut root = generator.into_root_schema_for::<Event>();
    root.insert("title".into(), "oomwhy event".into());
    root.insert("allOf".into(), rules.into());
    root
}

/// An `Option` is left out, never `null`.
fn forbid_null(schema: &mut Schema) {
    if let Some(Value::Array(types)) = schema.get("type")
        && let [only, null] = types.as_slice()
        && null == "null"
    {
        schema.insert("type".into(), only.clone());
    }
    if let Some(Value::Array(choices)) = schema.get("anyOf")
        && let [Value::Object(only), null] = choices.as_slice()
        && null == json_schema!({ "type": "null" }).as_value()
    {
        let only = only.clone();
        schema.remove("anyOf");
        schema.ensure_object().extend(only);
    }
}
