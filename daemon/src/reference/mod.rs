//! Checks that the generated files are up to date. `COMPANION_UPDATE=1 cargo test reference` rewrites them.

mod results;

use std::path::Path;

use companion_api::errors::get_http_status;
use companion_contracts::demo::DEMO_USD;
use companion_contracts::deployment::Deployment;
use companion_core::error::Code;
use serde_json::{Value, json};

use crate::config::Config;
use crate::tools::table::{Effect, TOOLS, build_catalogue};

const MARKER: &str = "<!-- What follows is generated from the source, and a test keeps it true. -->\n";
/// Documented once, above the tools.
const COMMON_ARGUMENTS: [&str; 3] = ["as", "operationKey", "waitSeconds"];

fn check_file(file: &str, expected: impl FnOnce(&str) -> String) {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(file);
    let actual = std::fs::read_to_string(&path).unwrap();
    let expected = expected(&actual);
    if std::env::var_os("COMPANION_UPDATE").is_some() {
        std::fs::write(path, expected).unwrap();
    } else {
        assert!(actual == expected, "{file} is out of date; run COMPANION_UPDATE=1 cargo test reference");
    }
}

fn check_page(file: &str, generated: &str) {
    check_file(file, |page| {
        format!("{}{MARKER}\n{generated}", page.split_once(MARKER).expect("the page has the marker").0)
    });
}

fn format_table(heading: &[&str], rows: impl IntoIterator<Item = Vec<String>>) -> String {
    let lines = rows.into_iter().map(|cells| format!("| {} |\n", cells.join(" | ")));
    format!("| {} |\n|{}\n{}", heading.join(" | "), "---|".repeat(heading.len()), lines.collect::<String>())
}

fn format_arguments(schema: &Value, skipped: &[&str]) -> String {
    let properties =
        schema["properties"].as_object().unwrap().iter().filter(|(name, _)| !skipped.contains(&name.as_str()));
    let row = |(name, field): (&String, &Value)| {
        let is_required = schema["required"].as_array().is_some_and(|names| names.contains(&json!(name)));
        let kind = field["type"].as_str().unwrap().to_owned() + if is_required { ", required" } else { "" };
        vec![format!("`{name}`"), kind, field["description"].as_str().unwrap().to_owned()]
    };
    let rows: Vec<_> = properties.map(row).collect();
    if rows.is_empty() { String::new() } else { format!("\n{}", format_table(&["Argument", "Type", "Meaning"], rows)) }
}

#[test]
fn the_launcher_lists_the_tool_table() {
    check_file("launcher/catalogue.json", |_| format!("{:#}\n", build_catalogue()));
}

#[test]
fn tool_reference_is_up_to_date() {
    let sections = TOOLS.iter().map(|tool| {
        let is_operation = matches!(tool.effect, Effect::Spends | Effect::Narrows);
        let (mark, skipped) = if is_operation { (" ◆", &COMMON_ARGUMENTS[..]) } else { ("", &COMMON_ARGUMENTS[..1]) };
        let description = tool.listing["description"].as_str().unwrap();
        format!(
            "## {}{mark}\n\n{description}\n{}\n",
            tool.name,
            format_arguments(&tool.listing["inputSchema"], skipped)
        )
    });
    let tighten = crate::tools::table::find_tool("tightenPolicy").unwrap();
    let restrictions = format_arguments(&tighten.listing["inputSchema"]["properties"]["restrictions"], &[]);
    check_page("docs/tools.md", &format!("{}## restrictions\n{restrictions}", sections.collect::<String>()));
}

#[test]
fn config_reference_is_up_to_date() {
    let rows = Config::describe_keys().into_iter().map(|(key, meaning)| vec![format!("`{key}`"), meaning]);
    check_page("docs/config.md", &format_table(&["Key", "Meaning"], rows));
}

#[test]
fn error_reference_is_up_to_date() {
    let row = |(code, meaning): &(Code, &str)| {
        vec![format!("`{code}`"), get_http_status(*code).to_string(), meaning.trim().to_owned()]
    };
    check_page("docs/errors.md", &format_table(&["Code", "HTTP", "Meaning"], Code::ALL.iter().map(row)));
}

#[test]
fn the_manifests_predict_the_contracts() {
    for network in ["sepolia", "base-sepolia"] {
        check_file(&format!("deployments/{network}.json"), |manifest| {
            let mut manifest: Value = serde_json::from_str(manifest).unwrap();
            let contracts = Deployment::get_current()
                .contracts
                .iter()
                .map(|it| (it.name.clone(), json!({"address": it.address.to_string(), "codeHash": it.code_hash})));
            manifest["status"] =
                "Predicted CREATE2 addresses, not yet deployed by us. `companion deploy` deploys what is missing."
                    .into();
            manifest["contracts"] =
                contracts.chain([(DEMO_USD.name.clone(), json!({"address": DEMO_USD.address.to_string()}))]).collect();
            format!("{manifest:#}\n")
        });
    }
}
