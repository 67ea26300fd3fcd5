//! Generates the JSON Schema of every result, and from it `docs/results.md` and the dashboard's types.

use companion_api::errors::ErrorResult;
use companion_api::{owner, reports, workers};
use companion_workers::record::TranscriptEntry;
use schemars::generate::SchemaSettings;
use serde_json::{Map, Value, json};

use super::{check_file, check_page, format_table};
use crate::tools::table::TOOLS;

/// One schema document: `tools` and `routes` refer to its `$defs`.
fn build_schemas() -> Value {
    let mut generator = SchemaSettings::draft2020_12().for_serialize().into_generator();
    let tools: Map<_, _> =
        TOOLS.iter().map(|tool| (tool.name.into(), (tool.build_output_schema)(&mut generator).into())).collect();
    let routes = json!({
        "GET /v1/status": generator.subschema_for::<reports::DaemonStatus>(),
        "GET /v1/totals": generator.subschema_for::<reports::Totals>(),
        "GET /v1/credentials": generator.subschema_for::<reports::CredentialList>(),
        "POST /v1/credentials": generator.subschema_for::<reports::CredentialChange>(),
        "GET /v1/approvals": generator.subschema_for::<owner::ApprovalList>(),
        "GET /v1/approvals/ID": generator.subschema_for::<owner::SignableApproval>(),
        "POST /v1/approvals/ID": generator.subschema_for::<owner::ApprovalSummary>(),
        "GET /v1/guardrails": generator.subschema_for::<owner::GuardrailStatus>(),
        "/v1/requests": generator.subschema_for::<owner::OwnerRequest>(),
        "GET /v1/worker-checks": generator.subschema_for::<workers::WorkerChecks>(),
    });
    generator.subschema_for::<TranscriptEntry>();
    generator.subschema_for::<ErrorResult>();
    let mut definitions = Value::Object(generator.take_definitions(true));
    definitions.as_object_mut().unwrap().sort_keys();
    json!({"$schema": generator.settings().meta_schema, "tools": tools, "routes": routes, "$defs": definitions})
}

fn iter_entries(object: &Value) -> impl Iterator<Item = (&String, &Value)> {
    object.as_object().into_iter().flatten()
}

/// Each property of an object's `schema`, with its TypeScript type and whether it is always present.
fn list_fields(schema: &Value) -> Vec<(&String, String, bool)> {
    let describe = |(name, field)| {
        let is_required = schema["required"].as_array().is_some_and(|names| names.contains(&json!(name)));
        // An optional field is omitted, not null, unless its description says when it is.
        let is_nullable = is_required || get_description(field).starts_with("Null ");
        let kind = format_type(field);
        (name, if is_nullable { kind } else { kind.replace(" | null", "") }, is_required)
    };
    iter_entries(&schema["properties"]).map(describe).collect()
}

/// The TypeScript type of `schema`, for the keywords that schemars emits.
fn format_type(schema: &Value) -> String {
    let join = |items: &Value, format_item: &dyn Fn(&Value) -> String| {
        items.as_array().unwrap().iter().map(format_item).collect::<Vec<_>>().join(" | ")
    };
    let format_kind = |kind: &Value| match kind.as_str().unwrap() {
        "integer" => "number".into(),
        "array" => format!("{}[]", format_type(&schema["items"])),
        "object" if schema.get("properties").is_none() => {
            format!("Record<string, {}>", format_type(&schema["additionalProperties"]))
        }
        "object" => {
            let fields = list_fields(schema)
                .into_iter()
                .map(|(name, kind, is_required)| format!("{name}{}: {kind};", if is_required { "" } else { "?" }));
            format!("{{ {} }}", fields.collect::<Vec<_>>().join(" "))
        }
        other => other.into(),
    };
    let format_keyword = |(keyword, value): (&String, &Value)| match keyword.as_str() {
        "$ref" => value.as_str()?.rsplit('/').next().map(String::from),
        "const" => Some(value.to_string()),
        "enum" => Some(join(value, &Value::to_string)),
        "oneOf" | "anyOf" if schema.get("properties").is_none() => Some(join(value, &format_type)),
        _ => None,
    };
    iter_entries(schema).find_map(format_keyword).unwrap_or_else(|| match &schema["type"] {
        Value::Null => "unknown".into(),
        Value::Array(_) => join(&schema["type"], &format_kind),
        kind => format_kind(kind),
    })
}

fn get_description(schema: &Value) -> String {
    schema["description"].as_str().unwrap_or_default().replace('\n', " ")
}

#[test]
fn output_schemas_are_up_to_date() {
    check_file("docs/results.schema.json", |_| format!("{:#}\n", build_schemas()));
}

#[test]
fn dashboard_types_are_up_to_date() {
    let schemas = build_schemas();
    let declare = |(name, schema): (&String, &Value)| {
        format!(
            "  type {name} = {};\n",
            format_type(schema).replace("{ ", "{\n    ").replace("; }", ";\n  }").replace("; ", ";\n    ")
        )
    };
    let types: String = iter_entries(&schemas["$defs"]).map(declare).collect();
    let results: String = iter_entries(&schemas["tools"])
        .map(|(name, schema)| format!("    {name}: {};\n", format_type(schema)))
        .collect();
    let header = "// Generated from the daemon's result types by `COMPANION_UPDATE=1 cargo test reference`.";
    check_file("daemon/dashboard/api.d.ts", |_| {
        format!("{header}\n\ndeclare namespace Api {{\n{types}  interface ToolResults {{\n{results}  }}\n}}\n")
    });
}

#[test]
fn result_reference_is_up_to_date() {
    let schemas = build_schemas();
    let format_cell = |kind: String| format!("`{}`", kind.replace('|', "\\|"));
    let calls = iter_entries(&schemas["tools"]).chain(iter_entries(&schemas["routes"]));
    let index = format_table(
        &["Call", "Result"],
        calls.map(|(name, schema)| vec![format!("`{name}`"), format_cell(format_type(schema))]),
    );
    let format_section = |(name, schema): (&String, &Value)| {
        let fields = list_fields(schema);
        // A `…Display` field is described once, at the top of the page.
        let is_listed =
            |name: &str| name.strip_suffix("Display").is_none_or(|raw| schema["properties"].get(raw).is_none());
        let rows = fields.iter().filter(|field| is_listed(field.0)).map(|(name, kind, is_required)| {
            let display_mark = if schema["properties"].get(format!("{name}Display")).is_some() { " ◇" } else { "" };
            let label = format!("`{name}{}`{display_mark}", if *is_required { "" } else { "?" });
            vec![label, format_cell(kind.clone()), get_description(&schema["properties"][name])]
        });
        let body = if fields.is_empty() {
            format!("`{}`\n", format_type(schema))
        } else {
            format_table(&["Field", "Type", "Meaning"], rows)
        };
        format!(
            "\n## {name}\n\n{}{body}",
            Some(get_description(schema)).filter(|it| !it.is_empty()).map_or(String::new(), |it| it + "\n\n")
        )
    };
    check_page("docs/results.md", &(index + &iter_entries(&schemas["$defs"]).map(format_section).collect::<String>()));
}
