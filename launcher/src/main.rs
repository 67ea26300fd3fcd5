//! `companion-mcp`: a STDIO MCP server that forwards each call to the daemon, and does nothing without it.

mod stdio;

use std::error::Error;
use std::path::PathBuf;
use std::process::ExitCode;

use companion_mcp::home::get_default_home;
use companion_mcp::link::DaemonClient;
use companion_mcp::mcp::McpServer;
use rmcp::ServiceExt;

const USAGE: &str = "Usage: companion-mcp [HOME] [--token-file FILE]

Serves Companion's tools over MCP on standard input and output.

  HOME               The daemon's home directory [default: ~/.companion]
  --token-file FILE  Act as the node whose credential (from `companion token`) is in FILE";

fn main() -> ExitCode {
    match run_launcher() {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("companion-mcp: {error}");
            ExitCode::FAILURE
        }
    }
}

fn run_launcher() -> Result<(), Box<dyn Error>> {
    let (mut home, mut token_file) = (None, None);
    let mut arguments = std::env::args_os().skip(1);
    while let Some(argument) = arguments.next() {
        let mut value = || arguments.next().map(PathBuf::from).ok_or(format!("a value is missing\n\n{USAGE}"));
        match argument.to_str() {
            Some("-h" | "--help") => return print_line(USAGE),
            Some("-V" | "--version") => return print_line(concat!("companion-mcp ", env!("CARGO_PKG_VERSION"))),
            Some("--home") => home = Some(value()?),
            Some("--token-file") => token_file = Some(value()?),
            other if home.is_some() || other.is_some_and(|text| text.starts_with('-')) => {
                return Err(format!("unexpected argument {argument:?}\n\n{USAGE}").into());
            }
            _ => home = Some(argument.into()),
        }
    }
    let link = DaemonClient::new(&home.map_or_else(get_default_home, Ok)?, token_file);
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    runtime.block_on(async {
        McpServer(link).serve(stdio::Stdio::spawn()).await?.waiting().await?;
        Ok(())
    })
}

fn print_line(text: &str) -> Result<(), Box<dyn Error>> {
    println!("{text}");
    Ok(())
}
