//! The funded root of `--dev`, made by the same steps as any owner's.

use std::time::Duration;

use alloy::primitives::Address;
use anyhow::{Context, Result};
use companion_chain::Chain;
use companion_chain::wallet::Wallet;
use companion_core::mandate::{Capability, NEVER};
use companion_core::restrictions::Restrictions;
use companion_core::tree::Tree;
use tokio::time::sleep;

use crate::owner::{OwnerAction, Planner};

/// Several daemons may share a devnet, so the owner's nonces can conflict.
const RETRIES: usize = 7;

/// Makes the root for an operator that has none.
pub(crate) async fn create_dev_root(chain: &Chain, operator: Address) -> Result<()> {
    let wallet = Wallet { chain, signer: companion_devnet::derive_owner_signer() };
    for _ in 0..RETRIES {
        if complete_root(&wallet, operator).await.is_ok() {
            return Ok(());
        }
        sleep(Duration::from_millis(rand::random_range(50..500))).await;
    }
    let outcome = complete_root(&wallet, operator).await;
    outcome.context("cannot create the root on the local chain; is it a `companion devnet`?")
}

/// Executes the root creation steps that are not yet on chain.
async fn complete_root(wallet: &Wallet<'_>, operator: Address) -> Result<()> {
    let chain = wallet.chain;
    if chain.list_account_trees(operator).await?.is_empty() {
        let caps = chain.network.assets.0.iter().map(|it| (it.symbol.clone(), format!("100 {}", it.symbol)));
        let mandate = Some(Restrictions {
            capabilities: Some(Capability::ALL.into()),
            expires_at: Some(NEVER),
            max_per_action: Some(caps.collect()),
            per_day: Some([("USDC".into(), "none".into())].into()),
            ..Restrictions::default()
        });
        let (limit, funding, gas) = ("1000000 USDC".into(), "100 USDC".into(), Some("10".into()));
        run_owner_action(wallet, None, operator, OwnerAction::Deploy { seed: None }).await?;
        run_owner_action(wallet, None, operator, OwnerAction::Create { limit, funding, label: None, mandate, gas })
            .await?;
    }
    let number = chain.list_account_trees(operator).await?.first().context("the root was not created")?.number;
    let tree = chain.get_tree(number).await?.context("the root was not created")?;
    if tree.get_pool().is_err() && tree.info.owner == wallet.get_address() {
        let pool = OwnerAction::Pool { asset: None, price: None, band: None, fee: None };
        run_owner_action(wallet, Some(&tree), operator, pool).await?;
    }
    Ok(())
}

async fn run_owner_action(
    wallet: &Wallet<'_>,
    tree: Option<&Tree>,
    operator: Address,
    action: OwnerAction,
) -> Result<()> {
    let planner = Planner { chain: wallet.chain, tree, operator: Some(operator), guardrails_version: 0 };
    planner.plan_action(action).await?.run_with_wallet(wallet, |_| {}).await.map(drop)
}
