//! Generates schemas that every MCP client can read, and coerces the arguments that those clients send.

use companion_core::error::{Result, build_argument_error};
use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::table::Effect;

/// String arguments that may be sent as numbers. Amounts are excluded, since their unit would be ambiguous.
const IDENTIFIER_ARGUMENTS: [&str; 9] =
    ["as", "nodeId", "nodeIds", "childId", "rootId", "query", "cursor", "operationKey", "serviceId"];
/// String arguments that often hold JSON, which clients then send unquoted.
const JSON_ARGUMENTS: [&str; 3] = ["body", "outputSchema", "output"];

/// A tool's entry in `tools/list`: one flat object, with no references, unions, formats or boolean schemas.
pub(super) fn build_listing<T: JsonSchema>(name: &str, effect: Effect) -> Value {
    let settings = SchemaSettings::draft07().with(|settings| settings.inline_subschemas = true);
    let mut schema = settings.into_generator().into_root_schema_for::<T>().to_value();
    simplify_schema(&mut schema);
    let description = schema["description"].take();
    let mut properties = schema["properties"].as_object().cloned().unwrap_or_default();
    let mut required = schema["required"].as_array().cloned().unwrap_or_default();
    let mut add = |name: &str, kind: &str, description: &str| {
        properties.insert(name.into(), json!({"type": kind, "description": description}));
    };
    if matches!(effect, Effect::Spends | Effect::Narrows) {
        add("operationKey", "string", "Any text of 1 to 128 characters. New for a new action; the same for a retry.");
        add("waitSeconds", "integer", "How long to wait for the outcome. Default 40, at most 280.");
    }
    add("as", "string", "A descendant to act as, under its limits: an id or a dotted path.");
    required.extend((effect == Effect::Spends).then(|| json!("operationKey")));
    json!({
        "name": name,
        "description": description,
        "inputSchema": {"type": "object", "properties": properties, "required": required},
        "annotations": {
            "readOnlyHint": effect == Effect::Reads,
            "destructiveHint": effect != Effect::Reads,
            "idempotentHint": effect != Effect::Controls,
            "openWorldHint": effect == Effect::Spends,
        },
    })
}

/// Normalises `value` to `schema`: drops null and empty optional fields, and parses JSON inside a string.
pub(super) fn coerce_argument(name: &str, value: &mut Value, schema: &Value) -> Result<()> {
    match (schema["type"].as_str().unwrap_or_default(), &*value) {
        ("string", Value::Number(_)) if IDENTIFIER_ARGUMENTS.contains(&name) => *value = value.to_string().into(),
        ("string", other) if JSON_ARGUMENTS.contains(&name) && !other.is_string() => *value = value.to_string().into(),
        ("string", Value::Number(number)) => {
            let message =
                format!("{name}: {number} must be a string. An amount is \"0.01 USDC\" or, in raw units, \"10000\".");
            return Err(build_argument_error(message, "Put it in quotes."));
        }
        ("integer" | "boolean" | "object" | "array", Value::String(text)) => {
            *value = serde_json::from_str(text).unwrap_or_else(|_| value.clone());
        }
        _ => {}
    }
    match value {
        Value::Array(items) => items.iter_mut().try_for_each(|item| coerce_argument(name, item, &schema["items"])),
        Value::Object(fields) => {
            let is_required =
                |key: &str| schema["required"].as_array().is_some_and(|keys| keys.iter().any(|it| it == key));
            // An empty string is a valid header value.
            let is_blank = |field: &Value| name != "headers" && field.as_str().is_some_and(|text| text.is_empty());
            fields.retain(|key, field| !field.is_null() && (is_required(key) || !is_blank(field)));
            fields.iter_mut().try_for_each(|(key, field)| match schema["properties"].get(key) {
                Some(known) => coerce_argument(key, field, known),
                None => coerce_argument(&format!("{name}.{key}"), field, &schema["additionalProperties"]),
            })
        }
        _ => Ok(()),
    }
}

/// Deserializes `arguments` into `T`. The error names the invalid argument.
pub(super) fn parse_arguments<T: DeserializeOwned>(arguments: serde_json::Map<String, Value>) -> Result<T> {
    serde_path_to_error::deserialize(Value::Object(arguments)).map_err(|error| {
        let reason: String = error.to_string().chars().take(600).collect();
        build_argument_error(
            format!("Wrong arguments: {reason}."),
            "Correct them as the tool's schema says, and call again.",
        )
    })
}

fn simplify_schema(schema: &mut Value) {
    let Some(fields) = schema.as_object_mut() else { return };
    if let Some(Value::Array(kinds)) = fields.get_mut("type") {
        fields["type"] = kinds.swap_remove(0);
    }
    if let Some(Value::String(description)) = fields.get_mut("description") {
        *description = description.replace('\n', " ");
    }
    fields.retain(|key, value| {
        !matches!(key.as_str(), "format" | "minimum" | "maximum" | "default") && !value.is_boolean()
    });
    for (key, value) in fields {
        match (key.as_str(), value) {
            ("properties", Value::Object(properties)) => properties.values_mut().for_each(simplify_schema),
            ("items" | "additionalProperties", nested) => simplify_schema(nested),
            ("enum", Value::Array(choices)) => choices.retain(|choice| !choice.is_null()),
            _ => {}
        }
    }
}
