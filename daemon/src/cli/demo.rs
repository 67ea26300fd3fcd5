//! `companion demo`: the main workflow on a temporary chain, through the real launcher, with each step checked on
//! chain.

use std::path::{Path, PathBuf};

use alloy::primitives::aliases::U40;
use alloy::primitives::{Address, B256};
use alloy::sol_types::SolStruct;
use anyhow::{Context as _, Result, bail, ensure};
use companion_api::errors::{ErrorResult, Outcome};
use companion_api::operations::OperationResult;
use companion_api::owner::SignableApproval;
use companion_chain::Chain;
use companion_chain::wallet::Wallet;
use companion_contracts::standards::IToken;
use companion_contracts::transaction::TransactionRequest;
use companion_contracts::v1::{Eip712Message, IController, Intent, SignedIntent, encode_intent};
use companion_core::action::{Action, TokenAmount};
use companion_core::error::Code;
use companion_core::operation::Status;
use companion_devnet as devnet;
use companion_signer::mnemonic::Mnemonic;
use companion_signer::{Keys, sign_digest};
use companion_store::home::Home;
use serde_json::{Value, json};

use super::context::Context;
use super::mcp_client::McpClient;
use super::reports::print_tree;
use crate::config::Config;
use crate::daemon::{Mode, listen_for_termination};
use crate::install::clients::LaunchCommand;

const CHILD: &str = "analyst";
const UNKNOWN_RECIPIENT: Address = Address::repeat_byte(0x11);

struct Demo<'a> {
    context: &'a Context,
    chain: Chain,
    agent: McpClient,
    /// The child's vault; zero until the child is created.
    vault: Address,
}

pub(super) async fn run_demo(home: Option<PathBuf>, config: Option<&Path>, keep: bool) -> Result<()> {
    let temp_directory = tempfile::Builder::new().prefix("companion-demo-").tempdir()?;
    let home = Home::open(&home.filter(|_| keep).unwrap_or(temp_directory.path().to_owned()))?;
    let context =
        Context::new(home, Config { cache_dir: Config::load_config(config)?.cache_dir, ..Config::default() }, false);
    context.check_home_unused()?;
    let launch = LaunchCommand::new(&context.home, None)?;
    say!("Starting a local chain with Circle's USDC code, a seller and the daemon. The root holds 100 USDC.");
    let run_steps = async {
        let (chain, agent) = (context.connect_chain().await?.0, McpClient::spawn(&launch).await?);
        Demo { context: &context, chain, agent, vault: Address::ZERO }.run_steps().await?;
        if keep {
            let home = shlex::try_quote(&context.home.path().to_string_lossy())?.into_owned();
            say!(
                "\nIt runs until Ctrl-C. In another terminal:\n  companion dashboard --home {home}\n  companion mcp settings --home {home}"
            );
            listen_for_termination()?.await;
        }
        Ok(())
    };
    context.run_with_daemon(Mode::Dev, run_steps).await
}

impl Demo<'_> {
    async fn run_steps(mut self) -> Result<()> {
        say!("\n1. Delegate: an agent gives \"{CHILD}\" 1 USDC, at most 0.50 at a time, and unasked at most 0.05.");
        let restrictions = json!({"maxPerAction": {"USDC": "0.5 USDC"}, "approvalAbove": {"USDC": "0.05 USDC"}});
        let arguments = json!({"name": CHILD, "asset": "USDC", "amount": "1 USDC", "restrictions": restrictions, "operationKey": "delegate"});
        self.vault = self
            .expect_status(Status::Confirmed, "createChildVault", arguments)
            .await?
            .summary
            .details
            .vault
            .unwrap_or_default()
            .parse()?;
        self.check_balance("The child has its own vault", "1 USDC").await?;

        say!("\n2. Buy: the child pays an x402 seller 0.01 USDC.");
        let first_result = self
            .expect_status(Status::Confirmed, "purchaseService", build_purchase_arguments("research", "0.01 USDC"))
            .await?;
        let content = first_result.content.context("the purchase has no content")?.content;
        say!("   {content}");
        self.check_balance("The vault itself paid, and got the content", "0.99 USDC").await?;

        say!("\n3. Retry: the same call again, as after a lost reply.");
        let retry_result = self
            .expect_status(Status::Confirmed, "purchaseService", build_purchase_arguments("research", "0.01 USDC"))
            .await?;
        ensure!(
            retry_result.replayed && retry_result.content.is_some_and(|it| it.content == content),
            "the retry was not a replay"
        );
        self.check_balance("Same content, no second payment", "0.99 USDC").await?;

        say!("\n4. Allow: 0.03 USDC is within every limit.");
        self.expect_status(Status::Confirmed, "purchaseService", build_purchase_arguments("market", "0.03 USDC"))
            .await?;
        self.check_balance("Paid without asking", "0.96 USDC").await?;

        say!("\n5. Ask: a payment of 0.20 USDC waits for the owner.");
        let arguments = json!({"as": CHILD, "recipient": UNKNOWN_RECIPIENT, "asset": "USDC", "amount": "0.2 USDC", "operationKey": "pay"});
        let waiting = self.expect_status(Status::AwaitingApproval, "sendPayment", arguments).await?;
        self.check_balance("Nothing is signed meanwhile", "0.96 USDC").await?;
        self.approve_operation(&waiting.summary.details.approval_id.unwrap_or_default()).await?;
        self.expect_status(Status::Confirmed, "getOperationStatus", json!({"operationKey": "pay", "waitSeconds": 40}))
            .await?;
        self.check_balance("The owner signs, and it goes on by itself", "0.76 USDC").await?;

        say!("\n6. Deny: 0.80 USDC is over the limit.");
        match self
            .agent
            .call_tool::<OperationResult>("purchaseService", build_purchase_arguments("premium", "0.8 USDC"))
            .await?
        {
            Outcome::Refusal(ErrorResult { error }) if error.code == Code::MandateLimit => {
                say!("   {}: {}", error.code, error.message)
            }
            other => bail!("the purchase was not refused: {}", json!(other)),
        }
        self.check_balance("Refused before anything was signed", "0.76 USDC").await?;

        say!("\n7. Theft: someone steals the child's key, bypasses the daemon, and tries to take the 0.76 USDC.");
        say!("   {}", self.simulate_key_theft("0.76 USDC").await?);
        self.check_balance("The limit is in the contract, not in the daemon", "0.76 USDC").await?;

        say!("\n8. End: the agent revokes the child and reclaims what is left.");
        self.expect_status(Status::Confirmed, "revokeSubtree", json!({"nodeId": CHILD})).await?;
        self.expect_status(Status::Confirmed, "reclaimAssets", json!({"nodeId": CHILD})).await?;
        self.check_balance("The money is back in the root", "0 USDC").await?;

        say!("");
        print_tree(&self.context.call_tool("getTree", &json!({})).await?);
        Ok(())
    }

    async fn expect_status(&self, status: Status, tool: &'static str, arguments: Value) -> Result<OperationResult> {
        match self.agent.call_tool::<OperationResult>(tool, arguments).await? {
            Outcome::Result(result) if result.summary.status == status => Ok(*result),
            other => bail!("{tool} should be {status}: {}", json!(other)),
        }
    }

    async fn check_balance(&self, description: &str, balance: &str) -> Result<()> {
        let usdc = self.chain.network.assets.get_usdc();
        let actual_balance = usdc
            .format_amount(self.chain.call_view(usdc.address, &IToken::balanceOfCall { account: self.vault }).await?);
        ensure!(actual_balance == balance, "the child should hold {balance}, and the chain shows {actual_balance}");
        say!("   ✓ {description}. On chain the child holds {actual_balance}.");
        Ok(())
    }

    async fn approve_operation(&self, id: &str) -> Result<()> {
        let path = format!("/v1/approvals/{id}");
        let message = self.context.get_json::<SignableApproval>(&path).await?.approval.to_sign.approve;
        let signature =
            sign_digest(&devnet::derive_owner_signer(), message.compute_digest(&self.chain.get_controller_domain()));
        self.context.post_json::<Value>(&path, &json!({"decision": "approve", "signature": signature})).await.map(drop)
    }

    /// Tries to pay `amount` with the child's key, bypassing the daemon, and returns the revert message.
    async fn simulate_key_theft(&self, amount: &str) -> Result<String> {
        let (network, usdc) = (self.chain.network, self.chain.network.assets.get_usdc());
        let (tree, _) =
            self.chain.find_tree(&self.vault.to_string()).await?.context("the child is not on the chain")?;
        let keys = Keys::new(
            &Mnemonic::load_from_home(&self.context.home)?.context("the demo has no key")?,
            network,
            self.chain.deployment,
        )?;
        let (stolen, epoch) = (keys.derive_child_key(tree.get_root().vault, CHILD, tree.info.epoch), tree.info.epoch);
        let theft = Action::Pay {
            payee: UNKNOWN_RECIPIENT,
            price: TokenAmount { asset: usdc.address, amount: usdc.parse_amount(amount)? },
        };
        let ((action, params), deadline) =
            (encode_intent(&theft).expect("a payment is relayed"), U40::from(tree.block.timestamp + 60));
        let intent =
            Intent { vault: self.vault, epoch, key: B256::repeat_byte(1), deadline, action: action as u8, params };
        let signature = sign_digest(&stolen, intent.eip712_signing_hash(&self.chain.get_controller_domain()));
        let call =
            IController::executeCall { signed: SignedIntent { intent, signature, approval: Default::default() } };
        match (Wallet { chain: &self.chain, signer: devnet::derive_owner_signer() })
            .send_and_confirm(TransactionRequest::from_call(self.chain.deployment.controller, &call))
            .await
        {
            Err(refusal) if refusal.to_string().contains("PerAction") => Ok(refusal.to_string()),
            other => bail!("the chain should refuse the amount: {other:?}"),
        }
    }
}

fn build_purchase_arguments(service: &str, price: &str) -> Value {
    json!({"as": CHILD, "serviceId": service, "maxAmount": price, "operationKey": service})
}
