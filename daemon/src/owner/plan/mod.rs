//! Converts an `OwnerAction` into tasks for the owner's wallet, with a human-readable description.

mod creation;
mod pool;

use std::collections::BTreeSet;

use alloy::ens::namehash;
use alloy::primitives::utils::parse_ether;
use alloy::primitives::{Address, U256};
use alloy::sol_types::SolCall;
use companion_chain::Chain;
use companion_contracts::standards::IEns;
use companion_contracts::transaction::TransactionRequest;
use companion_contracts::v1::{IController, INameResolver};
use companion_core::action::TokenAmount;
use companion_core::approval::GuardrailRules;
use companion_core::asset::{Asset, format_ether, parse_address};
use companion_core::error::{Code, Result, build_argument_error};
use companion_core::policy::guardrails::Guardrails;
use companion_core::text::{format_date, format_list, quote_text};
use companion_core::tree::{Node, Tree};
use companion_platform::clock::get_unix_time;
use companion_runtime::guardrails::check_version;

use super::deposit::{Deposit, Target};
use super::exit::Exit;
use super::request::Request;
use super::task::OwnerTask;
use super::{OwnerAction, descriptions};

/// By default the operator gets the ether for this many funded children, within `DEFAULT_GAS_RANGE`.
const DEFAULT_GAS_CHILD_COUNT: u128 = 40;
const MILLIETHER: u128 = 1_000_000_000_000_000;
const DEFAULT_GAS_RANGE: std::ops::RangeInclusive<u128> = 10 * MILLIETHER..=250 * MILLIETHER;

/// The inputs for planning an owner action.
pub(crate) struct Planner<'a> {
    /// The chain client.
    pub chain: &'a Chain,
    /// The tree to act on, if there is one. An excerpt with the action's `list_named_nodes` is sufficient.
    pub tree: Option<&'a Tree>,
    /// This home's key, if it has one.
    pub operator: Option<Address>,
    /// The version of the guardrails in force.
    pub guardrails_version: u64,
}

impl Planner<'_> {
    /// Checks an action and plans it. Nothing is signed.
    pub(crate) async fn plan_action(&self, action: OwnerAction) -> Result<Request> {
        let is_allowed_after_exit =
            matches!(action, OwnerAction::Withdraw { .. } | OwnerAction::Exit { .. } | OwnerAction::Deploy { .. });
        if self.tree.is_some_and(|tree| tree.info.exited) && !is_allowed_after_exit {
            return Err(Code::NodeInactive
                .with_message("This tree was exited, which is for good.", "Run `companion setup` with a new --home."));
        }
        match action {
            OwnerAction::Create { limit, funding, label, mandate, gas } => {
                self.plan_creation(&limit, &funding, label, mandate, gas).await
            }
            OwnerAction::Deploy { seed } => self.plan_deploy(seed).await,
            OwnerAction::Fund { amount, asset, gas } => self.plan_deposit(self.parse_money(asset, &amount)?, gas),
            OwnerAction::Withdraw { amount, asset, node, to } => {
                self.plan_withdrawal(self.parse_money(asset, &amount)?, node, to)
            }
            OwnerAction::Limit { amount } => {
                self.get_usdc().check_unit_given(&amount)?;
                let (limit, root) = (self.get_usdc().parse_amount(&amount)?, self.require_tree()?.info.root);
                let description = format!(
                    "Your deposits, less withdrawals, may come to at most {}.",
                    self.get_usdc().format_amount(limit)
                );
                self.plan_controller_call(
                    "Set the capital limit",
                    vec![description],
                    &IController::setCapitalLimitCall { root, limit: limit.to() },
                )
            }
            OwnerAction::Mandate { mandate } => {
                let (root, assets) = (self.require_tree()?.get_root(), &self.chain.network.assets);
                if let Some(expiry) = mandate.expires_at.filter(|expiry| *expiry <= get_unix_time()) {
                    let message = format!("expiresAt: {} has passed.", format_date(expiry));
                    return Err(build_argument_error(
                        message,
                        "Give a later moment in Unix seconds. To stop the tree now, use pause.",
                    ));
                }
                let mandate = mandate.parse_changes(assets)?.apply_to_mandate(root.mandate.clone(), assets)?;
                let call = IController::setRootMandateCall { root: root.vault, mandate: (&mandate).into() };
                let mut description = descriptions::describe_mandate(&mandate, assets);
                if self.require_tree()?.info.node_count > 1 {
                    description.push("Existing sub-agents keep the limits and the expiry that they were made with. A narrower mandate binds them at once; a wider one reaches only new ones.".into());
                }
                self.plan_controller_call("Change the mandate", description, &call)
            }
            OwnerAction::Guardrails { rules, replaces } => {
                check_version(replaces.unwrap_or(self.guardrails_version), self.guardrails_version)?;
                self.plan_guardrails(rules)
            }
            OwnerAction::Pause { node } => self.plan_set_paused(node, true),
            OwnerAction::Resume { node } => self.plan_set_paused(node, false),
            OwnerAction::Revoke { node } => {
                let node = self.resolve_node(Some(node))?;
                if node.path.is_empty() {
                    return Err(build_argument_error("The root cannot be revoked.", "Use pause, rebind or exit."));
                }
                let description = format!(
                    "\"{}\" and everything below it can never act again. Their funds stay until they are reclaimed or withdrawn.",
                    node.get_name()
                );
                self.plan_controller_call(
                    "Revoke a node",
                    vec![description],
                    &IController::revokeCall { vault: node.vault },
                )
            }
            OwnerAction::Rebind { operator, gas } => self.plan_rebind(operator, gas).await,
            OwnerAction::Name { name } => self.plan_ens_name(name.trim().to_ascii_lowercase()).await,
            OwnerAction::Pool { asset, price, band, fee } => {
                self.plan_pool(asset, price.unwrap_or(1.0), band.unwrap_or(2.0), fee)
            }
            OwnerAction::Exit { to, tokens } => self.plan_exit(to, tokens.unwrap_or_default()),
        }
    }

    fn plan_deposit(&self, money: TokenAmount, gas: Option<String>) -> Result<Request> {
        let (info, gas) = (&self.require_tree()?.info, parse_gas(gas.as_deref().unwrap_or("0"))?);
        let (amount_display, remaining_capacity) =
            (self.format_money(money), info.capital_limit.saturating_sub(info.net_deposits));
        if money.asset == info.assets[0] && money.amount > remaining_capacity {
            let message = format!(
                "{amount_display} is more than the {} that the capital limit leaves room for.",
                self.get_usdc().format_amount(remaining_capacity)
            );
            return Err(build_argument_error(message, "Deposit less, or first run `companion owner limit`."));
        }
        self.check_tree_asset(money.asset)?;
        let description = [format!("You deposit {amount_display} into the root's vault, {}.", info.root)]
            .into_iter()
            .chain(describe_operator_gas(info.operator, gas));
        let deposit = Deposit::new(Target::Root(info.root), money, gas);
        let has_schedule =
            !money.amount.is_zero() && self.require_tree()?.get_root().mandate.get_per_day(money.asset).is_some();
        let tasks =
            has_schedule.then_some(OwnerTask::Checkpoint(info.root)).into_iter().chain([OwnerTask::Deposit(deposit)]);
        Ok(Request::new("Add funds", description.collect(), Some(info.owner), tasks.collect()))
    }

    fn plan_withdrawal(
        &self,
        TokenAmount { asset, amount }: TokenAmount,
        node: Option<String>,
        to: Option<String>,
    ) -> Result<Request> {
        let (node, (to, recipient_display), amount_display) =
            (self.resolve_node(node)?, self.resolve_recipient(to)?, self.format_money(TokenAmount { asset, amount }));
        let balance = node.get_holding(asset).balance;
        if self.require_tree()?.info.assets.contains(&asset) && amount > balance {
            let message = format!(
                "{amount_display} is more than the {} that \"{}\" holds.",
                self.format_money(TokenAmount { asset, amount: balance }),
                node.get_name()
            );
            return Err(Code::InsufficientVaultBalance.with_message(message, "Withdraw less."));
        }
        let description = format!("{amount_display} goes from \"{}\" to {recipient_display}.", node.get_name());
        self.plan_controller_call(
            "Withdraw",
            vec![description],
            &IController::withdrawCall { vault: node.vault, asset, amount, to },
        )
    }

    fn plan_guardrails(&self, rules: String) -> Result<Request> {
        let (info, parsed) = (&self.require_tree()?.info, Guardrails::parse_new_rules(&rules)?);
        let mut description = vec![format!("These rules replace all guardrails: {}", parsed.to_json())];
        let unknown =
            parsed.list_paths().filter(|path| self.tree.is_some_and(|tree| tree.find_by_path(path).is_none()));
        description.extend(unknown.map(|path| {
            format!("No node is named \"{path}\" yet, so its rules bind nothing for now. Check the spelling.")
        }));
        description.push("Signing them costs nothing.".into());
        let issued_at = jiff::Timestamp::now().as_millisecond().unsigned_abs();
        let message = GuardrailRules { root: info.root, rules, issued_at };
        let mut request =
            Request::new("Set the guardrails", description, Some(info.owner), vec![OwnerTask::Guardrails(message)]);
        request.replaces = Some(self.guardrails_version);
        Ok(request)
    }

    fn plan_set_paused(&self, node: Option<String>, paused: bool) -> Result<Request> {
        let node = self.resolve_node(node)?;
        let (title, effect) =
            if paused { ("Pause", "can do nothing until you resume it") } else { ("Resume", "can act again") };
        let description = format!("\"{}\", with everything below it, {effect}. No money moves.", node.get_name());
        self.plan_controller_call(title, vec![description], &IController::setPausedCall { vault: node.vault, paused })
    }

    async fn plan_rebind(&self, operator: Option<String>, gas: Option<String>) -> Result<Request> {
        let (info, gas) = (&self.require_tree()?.info, self.get_operator_ether(gas).await?);
        if operator.is_none() && self.operator == Some(info.operator) {
            let hint = format!(
                "A stolen key needs replacing: run this with a new --home and --root {}.",
                self.require_tree()?.get_root().id
            );
            return Err(build_argument_error("This home's key already is the operator.", hint));
        }
        let operator = operator.map_or_else(|| self.require_operator(), |text| self.parse_recipient(&text))?;
        let mut description = vec![
            format!("{operator} replaces {} as the key that acts for the root.", info.operator),
            "Every existing child is disabled for good. The new key can reclaim their funds.".into(),
        ];
        description.extend(describe_operator_gas(operator, gas));
        let draft = TransactionRequest {
            value: gas,
            ..TransactionRequest::from_call(
                self.chain.deployment.controller,
                &IController::rebindCall { root: info.root, operator },
            )
        };
        Ok(Request::new("Replace the operator", description, Some(info.owner), vec![OwnerTask::Call(draft)]))
    }

    async fn plan_ens_name(&self, name: String) -> Result<Request> {
        let (info, network, resolver) =
            (&self.require_tree()?.info, self.chain.network, self.chain.deployment.name_resolver);
        let registry = network
            .ens_registry
            .ok_or_else(|| build_argument_error(format!("{} has no ENS.", network.name), "Use Sepolia for names."))?;
        if !name.is_empty()
            && self.chain.call_view(registry, &IEns::ownerCall { node: namehash(&name) }).await? != info.owner
        {
            let message = format!(
                "In ENS's registry, {} does not belong to the tree's owner, {}.",
                quote_text(&name),
                info.owner
            );
            return Err(build_argument_error(
                message,
                "Use a name that this account manages, and that is not wrapped.",
            ));
        }
        let mut tasks = vec![OwnerTask::Call(TransactionRequest::from_call(
            resolver,
            &INameResolver::bindCall { root: info.root, registry, name: name.clone() },
        ))];
        let description = if name.is_empty() {
            "The tree loses its ENS name.".to_owned()
        } else {
            tasks.push(OwnerTask::Call(TransactionRequest::from_call(
                registry,
                &IEns::setResolverCall { node: namehash(&name), resolver },
            )));
            format!(
                "{}, which you must own, gets a new resolver and loses its other records. It then leads to the root's vault, and the names below it to the children.",
                quote_text(&name)
            )
        };
        Ok(Request::new(
            "Name the tree",
            vec![description, "Funds and rights do not depend on the name.".into()],
            Some(info.owner),
            tasks,
        ))
    }

    fn plan_exit(&self, to: Option<String>, extra: Vec<String>) -> Result<Request> {
        let (info, assets, (to, recipient_display)) =
            (&self.require_tree()?.info, &self.chain.network.assets, self.resolve_recipient(to)?);
        let extra = extra.iter().map(|token| Ok(assets.parse_asset(token)?.address)).collect::<Result<Vec<_>>>()?;
        let tokens: BTreeSet<Address> = info.assets.iter().copied().chain(extra).collect();
        let description = vec![
            "The whole tree stops for good, and its liquidity positions are closed.".into(),
            format!(
                "All the {} in its {} vaults goes to {recipient_display}.",
                format_list(tokens.iter().map(|token| assets.get_asset(*token).symbol)),
                info.node_count
            ),
        ];
        let task = OwnerTask::Exit(Exit::new(info.number, info.root, to, tokens.into_iter().collect()));
        Ok(Request::new("Stop everything and take the money back", description, Some(info.owner), vec![task]))
    }

    fn plan_controller_call(&self, title: &str, description: Vec<String>, call: &impl SolCall) -> Result<Request> {
        Ok(Request::new(
            title,
            description,
            Some(self.require_tree()?.info.owner),
            vec![OwnerTask::Call(TransactionRequest::from_call(self.chain.deployment.controller, call))],
        ))
    }

    fn require_tree(&self) -> Result<&Tree> {
        self.tree.ok_or_else(|| {
            Code::NoRoot
                .with_message("This home has no tree yet.", "Run `companion setup`, or name a tree with --root.")
        })
    }

    fn resolve_node(&self, name: Option<String>) -> Result<&Node> {
        self.require_tree().and_then(|tree| tree.resolve_node(name.as_deref().unwrap_or("root"), tree.get_root()))
    }

    fn require_operator(&self) -> Result<Address> {
        self.operator.ok_or_else(|| build_argument_error("This home has no key yet.", "Run `companion prepare-root`."))
    }

    fn resolve_recipient(&self, to: Option<String>) -> Result<(Address, String)> {
        let owner = self.require_tree()?.info.owner;
        let to = to.map_or(Ok(owner), |text| self.parse_recipient(&text))?;
        Ok((
            to,
            if to == owner {
                format!("your own wallet, {to}")
            } else {
                format!("{to}, which is NOT the owner's wallet")
            },
        ))
    }

    fn parse_recipient(&self, text: &str) -> Result<Address> {
        self.chain.network.check_recipient(parse_address(text)?)
    }

    /// The wei for a new operator: `given`, or else the current cost of `DEFAULT_GAS_CHILD_COUNT` children, clamped.
    async fn get_operator_ether(&self, given: Option<String>) -> Result<U256> {
        if let Some(text) = given {
            return parse_gas(&text);
        }
        let (schedule, (base_fee, tip)) =
            tokio::try_join!(self.chain.measure_gas_schedule(), self.chain.get_gas_prices())?;
        let cost = (DEFAULT_GAS_CHILD_COUNT * u128::from(schedule.estimate_child_gas())).saturating_mul(base_fee + tip);
        Ok(U256::from(cost.clamp(*DEFAULT_GAS_RANGE.start(), *DEFAULT_GAS_RANGE.end()).next_multiple_of(MILLIETHER)))
    }

    fn check_tree_asset(&self, asset: Address) -> Result<()> {
        let symbol = self.chain.network.assets.get_asset(asset).symbol;
        let refuse = || {
            build_argument_error(
                format!("{symbol} is not an asset of this tree."),
                "First give it a maxPerAction with `companion owner mandate`.",
            )
        };
        self.require_tree()?.info.assets.contains(&asset).then_some(()).ok_or_else(refuse)
    }

    /// Parses `amount` of `asset`. If `asset` is `None`, uses the symbol in `amount`, or else USDC.
    fn parse_money(&self, asset: Option<String>, amount: &str) -> Result<TokenAmount> {
        let unit = amount.trim_start_matches(|c: char| c.is_ascii_digit() || c == '.' || c == ' ');
        let asset = match asset {
            Some(asset) => self.chain.network.assets.parse_asset(&asset)?,
            None => self.chain.network.assets.parse_asset(unit).unwrap_or_else(|_| self.get_usdc().clone()),
        };
        Ok(TokenAmount { asset: asset.address, amount: asset.parse_amount(amount)? })
    }

    fn format_money(&self, money: TokenAmount) -> String {
        self.chain.network.assets.format_amount(money.asset, money.amount)
    }

    fn get_usdc(&self) -> &Asset {
        self.chain.network.assets.get_usdc()
    }
}

fn parse_gas(text: &str) -> Result<U256> {
    let number = text.trim().trim_end_matches(|c: char| "ETHeth ".contains(c));
    let wei = parse_ether(number).ok().filter(|_| !number.starts_with('-'));
    wei.ok_or_else(|| {
        build_argument_error(
            format!("gas: {} is not an amount of ether.", quote_text(text)),
            "Write it like \"0.01 ETH\".",
        )
    })
}

fn describe_operator_gas(operator: Address, gas: U256) -> Option<String> {
    (!gas.is_zero()).then(|| format!("The operator, {operator}, gets {} from you for network fees.", format_ether(gas)))
}
