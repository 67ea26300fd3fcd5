//! `companion setup` and `companion prepare-root`.

use std::io::IsTerminal;

use anyhow::{Result, ensure};
use clap::Args;
use companion_contracts::network::NETWORKS;
use companion_mcp::home::get_default_home;
use companion_signer::mnemonic::Mnemonic;
use serde_json::json;

use super::context::Context;
use super::owner::SigningOptions;
use super::recovery::print_mnemonic;
use super::terminal::{print_json, prompt_confirmation, prompt_line};
use crate::connect;
use crate::owner::{OwnerAction, parse_mandate};

#[derive(Args)]
pub(super) struct Setup {
    /// The most that may ever be deposited, such as "10 USDC" [default: a question]
    #[arg(long, value_name = "AMOUNT")]
    limit: Option<String>,
    /// What to deposit now [default: a question]
    #[arg(long, value_name = "AMOUNT")]
    funding: Option<String>,
    /// Changes to the default mandate, as JSON or @FILE
    #[arg(long, value_name = "JSON")]
    mandate: Option<String>,
    #[command(flatten)]
    signing: SigningOptions,
}

impl Setup {
    pub(super) async fn run_command(self, context: &Context) -> Result<()> {
        let has_root = context.home.read_binding()?.is_some_and(|binding| binding.root.is_some());
        ensure!(
            !has_root,
            "this home already has a budget; `companion status` shows it, and `companion owner fund` adds to it. After an exit, use a new --home"
        );
        let mandate = self.mandate.as_deref().map(parse_mandate).transpose().map_err(anyhow::Error::msg)?;
        let limit = self
            .limit
            .map_or_else(|| prompt_usdc_amount("What is the most that you will ever put at risk, in USDC?"), Ok)?;
        let funding = self.funding.map_or_else(|| prompt_usdc_amount("How much of that do you deposit now?"), Ok)?;
        self.signing
            .run_action(context, OwnerAction::Create { limit, funding, label: None, mandate, gas: None })
            .await?;
        eprintln!(
            "\nThe recovery words restore this daemon's keys. Your wallet can take the money back even without them."
        );
        if !self.signing.yes && std::io::stdin().is_terminal() && prompt_confirmation("Show them now, to write down?")?
        {
            print_mnemonic(context)?;
        }
        let home = Some(context.home.path()).filter(|home| get_default_home().ok().as_deref() != Some(home));
        let home = home.map(|home| format!(", each with --home '{}'", home.display())).unwrap_or_default();
        eprintln!(
            "\nNext{home}:\n  companion backup FILE                       save the key and the journal\n  \
             companion start --enable-sepolia-writes     run the daemon (or: companion service install)\n  \
             companion mcp install codex                 connect an agent (or: claude, claude-desktop)"
        );
        Ok(())
    }
}

pub(super) fn prepare_root(context: &Context) -> Result<()> {
    connect::check_controller(&context.config)?;
    let operator = Mnemonic::load_or_create(&context.home)?.derive_operator()?.address().to_string();
    context.save_config_path()?;
    if context.is_json_output {
        print_json(&json!({ "operator": operator }))
    } else {
        say!("{operator}")
    }
    Ok(())
}

/// Prompts until the answer is a valid amount. `question` names the unit, so a bare number is USDC.
fn prompt_usdc_amount(question: &str) -> Result<String> {
    loop {
        let answer = prompt_line(question)?;
        let amount = if answer.ends_with(|c: char| c.is_ascii_digit()) { format!("{answer} USDC") } else { answer };
        match NETWORKS[0].assets.get_usdc().parse_amount(&amount) {
            Ok(_) => return Ok(amount),
            Err(_) => eprintln!("Give a number, such as 10 or 2.50."),
        }
    }
}
