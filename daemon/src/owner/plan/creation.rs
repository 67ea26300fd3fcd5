//! The plans that need no tree: deploying the contracts, and creating one.

use alloy::primitives::U256;
use companion_contracts::demo::{DEMO_USD, build_demo_pool, get_demo_contract};
use companion_contracts::deployment::Contract;
use companion_contracts::standards::IToken;
use companion_contracts::transaction::TransactionRequest;
use companion_contracts::v1::{IPoolSeeder, NewTree};
use companion_core::DAY;
use companion_core::action::TokenAmount;
use companion_core::asset::format_ether;
use companion_core::error::{Result, build_argument_error};
use companion_core::mandate::{Capability, Limit, Mandate};
use companion_core::names::encode_label;
use companion_core::restrictions::Restrictions;
use companion_core::text::format_list;
use companion_platform::clock::get_unix_time;

use super::Planner;
use crate::owner::deposit::{Deposit, Target};
use crate::owner::descriptions;
use crate::owner::request::Request;
use crate::owner::task::{OwnerTask, estimate_deployments};

/// The default `perDay` is the capital limit divided by this, and at least one whole token.
const DEFAULT_PER_DAY_DIVISOR: u64 = 10;

impl Planner<'_> {
    pub(super) async fn plan_creation(
        &self,
        limit: &str,
        funding: &str,
        label: Option<String>,
        changes: Option<Restrictions>,
        gas: Option<String>,
    ) -> Result<Request> {
        let (usdc, assets, operator) = (self.get_usdc(), &self.chain.network.assets, self.require_operator()?);
        if let Some(tree) = self.tree {
            return Err(build_argument_error(
                format!("This home already has root {}.", tree.get_root().id),
                "Fund that one, or use another --home.",
            ));
        }
        let limit = usdc
            .check_unit_given(limit)
            .and_then(|()| usdc.parse_amount(limit))
            .map_err(|refusal| refusal.with_argument_name("limit"))?;
        let funding = usdc.parse_amount(funding).map_err(|refusal| refusal.with_argument_name("funding"))?;
        if funding > limit {
            let message = format!(
                "The funding, {}, is above the capital limit, {}.",
                usdc.format_amount(funding),
                usdc.format_amount(limit)
            );
            return Err(build_argument_error(message, "Deposit less, or raise the limit."));
        }
        let per_day = (limit / U256::from(DEFAULT_PER_DAY_DIVISOR)).max(U256::from(10).pow(U256::from(usdc.decimals)));
        let default = Mandate {
            capabilities: [Capability::Delegate, Capability::Pay, Capability::Restrict, Capability::Reclaim].into(),
            expires_at: (get_unix_time() / DAY + 365) * DAY,
            limits: [(usdc.address, Limit { max_per_action: limit, approval_above: None, per_day: Some(per_day) })]
                .into(),
            payees: None,
        };
        let mandate = changes.unwrap_or_default().parse_changes(assets)?.apply_to_mandate(default, assets)?;
        let gas = self.get_operator_ether(gas).await?;
        let mut description = vec![
            format!(
                "You deposit {} into a new vault that you own. You can pause it, or take everything back, at any time.",
                usdc.format_amount(funding)
            ),
            format!("Your deposits, less withdrawals, may come to at most {}.", usdc.format_amount(limit)),
        ];
        description.extend(descriptions::describe_mandate(&mandate, assets));
        description.push(format!(
            "The daemon's key, {operator}, acts for your agents. It gets {} from you for network fees.",
            format_ether(gas)
        ));
        let creation_gas = self.chain.measure_gas_schedule().await?.estimate_tree_creation(&mandate);
        description.push(format!("Creating the vault costs {}.", self.describe_cost(creation_gas).await?));
        let mut tasks = self.plan_missing_contracts(&self.chain.deployment.contracts, &mut description).await?;
        let tree = NewTree {
            // One tree for each owner and key, so that no repeat can deposit twice.
            salt: operator.into_word(),
            label: encode_label(label.as_deref().unwrap_or("root"))
                .map_err(|refusal| refusal.with_argument_name("label"))?,
            operator,
            token: usdc.address,
            capitalLimit: limit.to(),
            funding,
            mandate: (&mandate).into(),
            permit: Default::default(),
        };
        tasks.push(OwnerTask::Deposit(Deposit::new(
            Target::NewTree(Box::new(tree)),
            TokenAmount { asset: usdc.address, amount: funding },
            gas,
        )));
        Ok(Request::new("Set up a budget for your agents", description, None, tasks))
    }

    pub(super) async fn plan_deploy(&self, seed: Option<String>) -> Result<Request> {
        let (seeder, mut description) = (get_demo_contract("PoolSeeder"), Vec::new());
        let contracts: Vec<Contract> =
            self.chain.deployment.contracts.iter().chain([&*DEMO_USD, &seeder]).cloned().collect();
        let mut tasks = self.plan_missing_contracts(&contracts, &mut description).await?;
        if let Some(amount) = seed.map(|amount| self.get_usdc().parse_amount(&amount)).transpose()? {
            let (pool, amount_display) = (build_demo_pool(self.chain.network), self.get_usdc().format_amount(amount));
            description.push(format!(
                "{amount_display} of yours and as much free DEMO-USD go into their Uniswap pool, for good."
            ));
            let allow = |token| {
                OwnerTask::Call(TransactionRequest::from_call(
                    token,
                    &IToken::approveCall { spender: seeder.address, value: amount },
                ))
            };
            let fill = IPoolSeeder::seedCall { pool, amount0: amount, amount1: amount };
            tasks.extend([
                OwnerTask::Faucet(amount),
                allow(self.get_usdc().address),
                allow(DEMO_USD.address),
                OwnerTask::Call(TransactionRequest::from_call(seeder.address, &fill)),
            ]);
        }
        if tasks.is_empty() {
            description.push("Every contract is already on this network.".into());
        }
        Ok(Request::new("Deploy the contracts", description, None, tasks))
    }

    async fn describe_cost(&self, gas: u64) -> Result<String> {
        let (base_fee, tip) = self.chain.get_gas_prices().await?;
        Ok(format!("about {gas} gas, now {}", format_ether(U256::from(gas) * U256::from(base_fee + tip))))
    }

    async fn plan_missing_contracts(
        &self,
        contracts: &[Contract],
        description: &mut Vec<String>,
    ) -> Result<Vec<OwnerTask>> {
        let missing = self.chain.list_missing_contracts(contracts).await?;
        if !missing.is_empty() {
            let gas = estimate_deployments(&missing, self.chain.measure_gas_schedule().await?);
            description.push(format!(
                "This network lacks {} of the contracts ({}). Deploying them, once and for everyone, costs {}.",
                missing.len(),
                format_list(missing.iter().map(|contract| &contract.name)),
                self.describe_cost(gas).await?,
            ));
        }
        Ok(missing.into_iter().map(|contract| OwnerTask::Deploy(contract.name.clone())).collect())
    }
}
