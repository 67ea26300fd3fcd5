//! The `companion` command: its arguments, and which module serves each.

#[macro_use]
mod terminal;

mod activity;
mod context;
mod demo;
mod doctor;
mod mcp;
mod mcp_client;
mod owner;
mod owner_actions;
mod recovery;
mod reports;
mod run;
mod setup;
mod token;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::{Args, CommandFactory, Parser, Subcommand};

use self::context::Context;
use self::terminal::ReportedError;
use crate::owner::OwnerAction;

/// Money that AI agents can spend and hand down, inside limits that hold on chain.
#[derive(Parser)]
#[command(name = "companion", version, after_help = "New here? Run `companion demo`, then `companion setup`.")]
struct Arguments {
    /// The private runtime directory [default: ~/.companion]
    #[arg(long, global = true, value_name = "DIR", help_heading = "Global options")]
    home: Option<PathBuf>,
    /// The config file [default: config.json in the home]
    #[arg(long, global = true, value_name = "FILE", help_heading = "Global options")]
    config: Option<PathBuf>,
    /// Print data as JSON
    #[arg(long, global = true, help_heading = "Global options")]
    json: bool,
    #[command(subcommand)]
    command: Command,
}

#[derive(Args)]
struct ConfigFile {
    /// The config file [default: config.json in the home]
    #[arg(value_name = "CONFIG")]
    config_file: Option<PathBuf>,
}

#[derive(Subcommand)]
enum Command {
    /// Show the main job, start to finish, on a throw-away local chain
    Demo {
        /// Leave it running until Ctrl-C
        #[arg(long)]
        keep: bool,
    },
    /// Guided first run: a limit, a deposit and a backup
    Setup(setup::Setup),
    /// Run the daemon; without a flag it signs nothing
    Start(run::Start),
    /// Call any tool and print its JSON result
    Call {
        /// The tool's name [default: list the tools]
        tool: Option<String>,
        /// Its arguments as JSON, or - to read them from standard input
        #[arg(value_name = "JSON")]
        arguments: Option<String>,
    },
    /// Show the daemon, the budget and what needs attention
    Status,
    /// Show the vaults and their balances
    Tree {
        /// A node of this tree, or any public tree
        node: Option<String>,
    },
    /// Show what happened, with totals by node
    Activity(activity::Activity),
    /// Show what waits for the owner
    Approvals {
        /// Also the latest decided ones
        #[arg(long)]
        all: bool,
    },
    /// Print events as JSON Lines
    Events {
        /// Keep printing new ones, also across restarts of the daemon
        #[arg(long, short)]
        follow: bool,
        /// Start after the event with this id
        #[arg(long, value_name = "ID", default_value_t = 0)]
        after: u64,
    },
    /// Open the dashboard with a one-time link
    Dashboard {
        /// Only print the link
        #[arg(long)]
        no_open: bool,
    },
    /// Issue a credential that acts as one node; list or end credentials
    Token(token::Token),
    /// Use one of the owner's powers, with a browser wallet or a keystore
    Owner {
        #[command(flatten)]
        signing: owner::SigningOptions,
        #[command(subcommand)]
        action: owner_actions::Action,
    },
    /// Deploy the contracts where they are missing
    Deploy {
        #[command(flatten)]
        config: ConfigFile,
        #[command(flatten)]
        signing: owner::SigningOptions,
        /// Also put this much USDC, and as much DEMO-USD, into their pool for good
        #[arg(long, value_name = "AMOUNT")]
        seed: Option<String>,
    },
    /// Create the key and print the operator's address
    PrepareRoot(ConfigFile),
    /// Print, register or test the launcher for an MCP client
    Mcp(mcp::Mcp),
    /// Run the daemon as a systemd user service
    #[command(subcommand)]
    Service(run::Service),
    /// Check everything, and give the cure for each failure
    Doctor(ConfigFile),
    /// Check what workers need
    CheckCodex(ConfigFile),
    /// Build the worker image and print its id
    WorkerImage {
        /// The Codex binary for Linux
        codex: PathBuf,
        /// Its SHA-256
        sha256: String,
        /// The image to build on
        #[arg(long, value_name = "IMAGE")]
        base: Option<String>,
    },
    /// Show or take in the recovery words
    #[command(subcommand)]
    Key(recovery::Key),
    /// Save the key, journal and settings to one file; safe while the daemon runs
    Backup(recovery::Archive),
    /// Fill a home from a backup
    Restore(recovery::Archive),
    /// Run the local chain alone
    Devnet(run::Devnet),
    /// Run the demo x402 seller
    Seller(run::Seller),
    /// Print a shell's completions
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
}

/// Runs the command line of this process.
pub fn main() -> ExitCode {
    // Whatever creates a file in the home, SQLite and anvil included, makes it private.
    rustix::process::umask(rustix::fs::Mode::from_raw_mode(0o077));
    // A core dump would hold the keys, and a limit on its size does not bind a `core_pattern` that is a pipe, as on WSL.
    #[cfg(target_os = "linux")]
    rustix::process::set_dumpable_behavior(rustix::process::DumpableBehavior::NotDumpable)
        .expect("any process may do this");
    let arguments = Arguments::parse();
    let is_server = matches!(arguments.command, Command::Start(_) | Command::Seller(_));
    terminal::init_logging(is_server);
    let mut builder = match arguments.command {
        Command::Start(_) | Command::Demo { .. } => tokio::runtime::Builder::new_multi_thread(),
        _ => tokio::runtime::Builder::new_current_thread(),
    };
    let outcome = builder.enable_all().build().map_err(Into::into).and_then(|runtime| {
        let outcome = runtime.block_on(dispatch_command(arguments));
        runtime.shutdown_background();
        outcome
    });
    match outcome {
        Ok(()) => return ExitCode::SUCCESS,
        Err(error) if error.is::<ReportedError>() => {}
        Err(error) => eprintln!("error: {}", terminal::escape_lines(&format!("{error:#}"))),
    }
    ExitCode::FAILURE
}

async fn dispatch_command(Arguments { home, config, json, command }: Arguments) -> Result<()> {
    let named = |file: &ConfigFile| file.config_file.clone().or(config.clone());
    let open = |file| Context::open(home.clone(), file, json);
    let context = || open(config.clone());
    match command {
        Command::Demo { keep } => demo::run_demo(home.clone(), config.as_deref(), keep).await,
        Command::Setup(setup) => setup.run_command(&context()?).await,
        Command::Start(start) => start.run_command(open(named(&start.config))?).await,
        Command::Call { tool: None, .. } => reports::list_tools(json),
        Command::Call { tool: Some(tool), arguments } => reports::call_tool(&context()?, &tool, arguments).await,
        Command::Status => reports::show_status(&context()?).await,
        Command::Tree { node } => reports::show_tree(&context()?, node).await,
        Command::Activity(activity) => activity.run_command(&context()?).await,
        Command::Approvals { all } => reports::show_approvals(&context()?, all).await,
        Command::Events { follow, after } => activity::stream_events(&context()?, follow, after).await,
        Command::Dashboard { no_open } => reports::open_dashboard(&context()?, no_open).await,
        Command::Token(token) => token.run_command(&context()?).await,
        Command::Owner { signing, action } => action.run_command(&context()?, &signing).await,
        Command::Deploy { config, signing, seed } => {
            signing.run_action(&open(named(&config))?, OwnerAction::Deploy { seed }).await
        }
        Command::PrepareRoot(file) => setup::prepare_root(&open(named(&file))?),
        Command::Mcp(mcp) => mcp.run_command(&context()?).await,
        Command::Service(run::Service::Install(install)) => install.run_command(&open(named(&install.config))?),
        Command::Doctor(file) => doctor::run_doctor(open(named(&file)), json).await,
        Command::CheckCodex(file) => doctor::check_workers(&open(named(&file))?).await,
        Command::WorkerImage { codex, sha256, base } => {
            run::build_worker_image(&context()?, &codex, &sha256, base).await
        }
        Command::Key(key) => key.run_command(&context()?),
        Command::Backup(archive) => archive.create_backup(&context()?).await,
        Command::Restore(archive) => archive.restore_backup(&context()?).await,
        Command::Devnet(devnet) => devnet.run_command(config.as_deref()).await,
        Command::Seller(seller) => seller.run_command(&open(named(&seller.config))?).await,
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Arguments::command(), "companion", &mut script);
            say!("{}", String::from_utf8(script)?);
            Ok(())
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_arguments_are_consistent() {
        Arguments::command().debug_assert();
    }
}
