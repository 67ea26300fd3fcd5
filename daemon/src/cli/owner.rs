//! Gets the owner's signature: from a keystore in this process, or from a browser wallet on the daemon's page.

use std::path::PathBuf;
use std::time::Duration;

use alloy::primitives::{Address, U256};
use alloy::signers::local::{PrivateKeySigner, Secp256k1Signer};
use anyhow::{Context as _, Result, bail, ensure};
use clap::Args;
use companion_api::owner::{ApprovalSummary, GuardrailStatus, OwnerRequest, SignableApproval};
use companion_chain::wallet::Wallet;
use companion_chain::{Chain, DeploymentStatus};
use companion_contracts::network::{DEV_CHAIN_ID, NETWORKS, Network};
use companion_contracts::v1::Eip712Message;
use companion_core::approval::OwnerMessage;
use companion_core::names::get_root_id;
use companion_core::text::{format_list, quote_text};
use companion_devnet as devnet;
use companion_platform::files::read_text;
use companion_runtime::guardrails::{check_version, get_stored_version};
use companion_signer::mnemonic::Mnemonic;
use companion_signer::sign_digest;
use companion_store::home::{GUARDRAILS_FILE, OWNER_FILE};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::context::{Context, append_query};
use super::terminal::{escape_control_characters, obtain_secret, print_json, prompt_confirmation};
use crate::daemon::Mode;
use crate::owner::{OwnerAction, Planner, open_in_browser};

const POLL_INTERVAL: Duration = Duration::from_millis(500);

/// What an action did, as `--json` prints it.
#[derive(Serialize)]
struct ActionResult {
    transactions: Vec<String>,
    warning: Option<String>,
}

#[derive(Args, Default)]
pub(super) struct SigningOptions {
    /// Sign in this process with an encrypted JSON keystore, in place of a browser wallet
    #[arg(long, global = true, value_name = "FILE")]
    keystore: Option<PathBuf>,
    /// The keystore's password [default: COMPANION_KEYSTORE_PASSWORD, or a prompt]
    #[arg(long, global = true, value_name = "FILE")]
    password_file: Option<PathBuf>,
    /// The tree, by id, vault or ENS name [default: this home's]
    #[arg(long, global = true, value_name = "NODE")]
    root: Option<String>,
    /// Do not ask before signing
    #[arg(long, short, global = true)]
    pub(super) yes: bool,
}

impl SigningOptions {
    pub(super) async fn run_action(&self, context: &Context, action: OwnerAction) -> Result<()> {
        check_units(&action)?;
        let (chain, devnet) = context.connect_chain().await?;
        let outcome = match self.load_signer(context, chain.network).await? {
            Some(signer) => self.sign_with_key(context, Wallet { chain: &chain, signer }, action).await,
            None => context.run_with_daemon(Mode::ReadOnly, self.sign_on_page(context, action)).await,
        };
        if let Some(devnet) = devnet {
            devnet.stop_anvil().await;
        }
        let result = outcome?;
        if context.is_json_output {
            print_json(&result)
        } else {
            say!("{}", result.warning.as_deref().unwrap_or("Done."))
        }
        Ok(())
    }

    pub(super) async fn decide_approval(&self, context: &Context, id: &str, approves: bool) -> Result<()> {
        let path = format!("/v1/approvals/{}", url::form_urlencoded::byte_serialize(id.as_bytes()).collect::<String>());
        let SignableApproval { approval, wallet, .. } = context.get_json(&path).await?;
        let network = Network::find_by_chain_id(wallet.chain_id).context("the daemon's chain is unknown")?;
        let mut description: Vec<String> =
            [approval.summary].into_iter().chain(approval.url).chain([approval.rule]).collect();
        let decided: ApprovalSummary = if let Some(signer) = self.load_signer(context, network).await? {
            let (decision, message) =
                if approves { ("approve", approval.to_sign.approve) } else { ("reject", approval.to_sign.reject) };
            // Describe the signed message itself, so that a compromised daemon cannot misrepresent it.
            description.push(match (&message, approves) {
                (OwnerMessage::Approval(it), true) => describe_allowance(network, it.asset, it.amount, it.payee),
                (OwnerMessage::Exception(it), true) => describe_allowance(network, it.asset, it.amount, it.payee),
                (OwnerMessage::Rejection(_), false) => "You sign a rejection, which is for good.".into(),
                _ => bail!("the daemon asks for a signature of another kind, so nothing was signed"),
            });
            self.confirm_signing(context, &format!("Request {id}"), &description)?;
            let domain = crate::connect::get_home_deployment(&context.home)?.build_domain(network.chain_id);
            let signature = sign_digest(&signer, message.compute_digest(&domain));
            context.post_json(&path, &json!({"decision": decision, "signature": signature})).await?
        } else {
            print_description(context, &format!("Request {id}"), &description);
            wait_for_page(context, &approval.approval_url, &path, |it: &ApprovalSummary| it.state != "pending").await?
        };
        if context.is_json_output {
            print_json(&decided)
        } else {
            say!("It is {}.", decided.state)
        }
        Ok(())
    }

    /// Returns the keystore's signer, or the devnet's owner. `None` means that a browser wallet signs.
    async fn load_signer(&self, context: &Context, network: &Network) -> Result<Option<Secp256k1Signer>> {
        let Some(path) = &self.keystore else {
            return Ok((network.chain_id == DEV_CHAIN_ID || context.find_devnet_url().await.is_some())
                .then(devnet::derive_owner_signer));
        };
        let saved: Value = serde_json::from_str(&read_text(path)?)
            .with_context(|| format!("{} is not a JSON keystore", path.display()))?;
        let cipher = saved
            .get("crypto")
            .or(saved.get("Crypto"))
            .with_context(|| format!("{} is not a JSON keystore", path.display()))?;
        // The library needs a path and the lowercase `crypto` key. The temporary copy stays encrypted.
        let normalized_file = tempfile::NamedTempFile::new()?;
        std::fs::write(&normalized_file, json!({"version": 3, "id": "0".repeat(32), "crypto": cipher}).to_string())?;
        let password = obtain_secret(
            "the keystore's password",
            self.password_file.as_deref(),
            "COMPANION_KEYSTORE_PASSWORD",
            false,
        )?;
        let key = PrivateKeySigner::decrypt_keystore(&normalized_file, password.as_bytes()).ok();
        let key = key.with_context(|| format!("the password is wrong, or {} is damaged", path.display()))?;
        Ok(Some(Secp256k1Signer::from_bytes(&key.to_bytes())?))
    }

    async fn sign_with_key(&self, context: &Context, wallet: Wallet<'_>, action: OwnerAction) -> Result<ActionResult> {
        let (home, chain) = (&context.home, wallet.chain);
        let needs_key = matches!(action, OwnerAction::Create { .. } | OwnerAction::Rebind { operator: None, .. });
        let operator =
            needs_key.then(|| Mnemonic::load_or_create(home)?.derive_operator()).transpose()?.map(|key| key.address());
        let needs_tree = !matches!(action, OwnerAction::Create { .. } | OwnerAction::Deploy { .. });
        let own_root = async || match operator {
            Some(operator) if chain.check_deployment().await? == DeploymentStatus::Complete => anyhow::Ok(
                chain.list_operated_trees(operator, Some(wallet.get_address())).await?.first().map(|it| it.root),
            ),
            _ => Ok(None),
        };
        let query = match self.resolve_tree_query(context, chain, needs_tree.then(|| wallet.get_address())).await? {
            None => own_root().await?.map(|existing_root| existing_root.to_string()),
            named => named,
        };
        let tree = match query {
            Some(query) => {
                let missing = || format!("{} has no tree {}; check --root", chain.network.name, quote_text(&query));
                Some(chain.read_partial_tree(&query, &action.list_named_nodes()).await?.with_context(missing)?)
            }
            None => None,
        };
        let guardrails_version = match &action {
            OwnerAction::Guardrails { .. } if context.is_running().await => {
                context.get_json::<GuardrailStatus>("/v1/guardrails").await?.version
            }
            _ => get_stored_version(home),
        };
        let mut request =
            Planner { chain, tree: tree.as_ref(), operator, guardrails_version }.plan_action(action).await?;
        if let Some(owner) = request.owner.filter(|owner| *owner != wallet.get_address()) {
            bail!("{} is not the tree's owner, {owner}; use the owner's --keystore", wallet.get_address());
        }
        if request.count_remaining_tasks() == 0 {
            print_description(context, &request.title, &request.description);
        } else {
            self.confirm_signing(
                context,
                &format!("{} on {}, as {}", request.title, chain.network.name, wallet.get_address()),
                &request.description,
            )?;
        }
        if needs_key {
            home.write_json(OWNER_FILE, &wallet.get_address())?;
        }
        let report = |progress: &str| eprintln!("{progress}");
        match request.run_with_wallet(&wallet, report).await? {
            Some(signed) if context.is_running().await => {
                drop(context.post_json::<Value>("/v1/guardrails", &json!(signed)).await?)
            }
            Some(signed) => {
                check_version(guardrails_version, get_stored_version(home))?;
                home.write_json(GUARDRAILS_FILE, &signed)?;
            }
            None => context.refresh_daemon().await,
        }
        if home.read_binding()?.is_none_or(|binding| binding.root.is_none())
            && let Some(root) = own_root().await?
        {
            home.write_binding(chain.network.chain_id, chain.deployment.controller, Some(root))?;
        }
        Ok(ActionResult {
            transactions: request.transactions.iter().map(ToString::to_string).collect(),
            warning: request.warning,
        })
    }

    async fn sign_on_page(&self, context: &Context, action: OwnerAction) -> Result<ActionResult> {
        let mut request: OwnerRequest =
            context.post_json(&append_query("/v1/requests", "root", self.root.as_deref()), &json!(action)).await?;
        print_description(context, &request.title, &request.words);
        if request.remaining > 0 {
            let path = format!("/v1/requests/{}", request.id);
            request = wait_for_page(context, &request.url, &path, |it: &OwnerRequest| it.remaining == 0).await?;
            ensure!(request.state != "replaced", "{}", request.warning.unwrap_or_default());
        }
        Ok(ActionResult { transactions: request.transactions, warning: request.warning })
    }

    /// Selects the tree: `--root`, else the home's, else `rootId`, else the only one of `owner` that is not exited.
    async fn resolve_tree_query(
        &self,
        context: &Context,
        chain: &Chain,
        owner: Option<Address>,
    ) -> Result<Option<String>> {
        let bound = context.home.read_binding()?.and_then(|binding| binding.root).map(|root| root.to_string());
        let named = self.root.clone().or(bound).or(context.config.root_id.as_ref().map(ToString::to_string));
        let (None, Some(owner)) = (&named, owner) else { return Ok(named) };
        let trees =
            chain.list_account_trees(owner).await?.into_iter().filter(|tree| tree.owner == owner && !tree.exited);
        let ids: Vec<u64> = trees.map(|tree| get_root_id(tree.number)).collect();
        ensure!(
            ids.len() == 1,
            "this home has no tree; choose with --root among those of {owner}: {}",
            format_list(&ids)
        );
        Ok(Some(ids[0].to_string()))
    }

    fn confirm_signing(&self, context: &Context, title: &str, description: &[String]) -> Result<()> {
        print_description(context, title, description);
        ensure!(self.yes || prompt_confirmation("Sign?")?, "nothing was signed");
        Ok(())
    }
}

/// Rejects amounts without a unit, since a user who types 10 means ten tokens, not ten raw units.
fn check_units(action: &OwnerAction) -> Result<()> {
    let amounts = match action {
        OwnerAction::Create { limit, funding, .. } => vec![limit, funding],
        OwnerAction::Fund { amount, .. } | OwnerAction::Withdraw { amount, .. } | OwnerAction::Limit { amount } => {
            vec![amount]
        }
        OwnerAction::Deploy { seed } => seed.iter().collect(),
        _ => Vec::new(),
    };
    Ok(amounts.into_iter().try_for_each(|amount| NETWORKS[0].assets.get_usdc().check_unit_given(amount))?)
}

fn describe_allowance(network: &Network, asset: Address, amount: U256, payee: Address) -> String {
    let payee_suffix = if payee.is_zero() { String::new() } else { format!(" to {payee}") };
    format!("Your signature allows up to {}{payee_suffix}, once.", network.assets.format_amount(asset, amount))
}

fn print_description(context: &Context, title: &str, description: &[String]) {
    let output = description.iter().fold(escape_control_characters(title), |output, sentence| {
        format!("{output}\n  {}", escape_control_characters(sentence))
    });
    if context.is_json_output { eprintln!("{output}") } else { say!("{output}") }
}

/// Opens `url` in the browser, and polls `path` until `is_done` accepts its response. Survives daemon restarts.
async fn wait_for_page<T: DeserializeOwned>(
    context: &Context,
    url: &str,
    path: &str,
    is_done: impl Fn(&T) -> bool,
) -> Result<T> {
    eprintln!("Sign with your wallet at {url}");
    open_in_browser(url);
    loop {
        match context.get_json(path).await {
            Ok(state) if is_done(&state) => {
                // A daemon that runs only for this command must first answer the page.
                tokio::time::sleep(POLL_INTERVAL).await;
                return Ok(state);
            }
            Err(error) if context.is_running().await && context.get_json::<T>(path).await.is_err() => {
                return Err(error);
            }
            _ => tokio::time::sleep(POLL_INTERVAL).await,
        }
    }
}
