//! A mandate as users write it: only what differs from the one that it starts from.

use std::collections::{BTreeMap, BTreeSet};

use alloy_primitives::{Address, U256};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::asset::{Assets, parse_address};
use super::error::{ApiError, Result, build_argument_error};
use super::mandate::{Capability, Limit, MAX_ASSETS, MAX_PAYEES, Mandate, NEVER};

/// Limits to set. What is left out stays as it is, or for a new child is inherited.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Restrictions {
    /// What the node may do. A new child gets only "pay" when this is left out.
    pub capabilities: Option<Vec<Capability>>,
    /// The assets it may hold and move, as symbols or addresses.
    pub allowed_assets: Option<Vec<String>>,
    /// When its rights end, in Unix seconds.
    pub expires_at: Option<u64>,
    /// The only addresses it may pay.
    pub payees: Option<Vec<String>>,
    /// The most that one action may move, by asset: {"USDC": "0.05 USDC"}. "0" allows nothing.
    pub max_per_action: Option<BTreeMap<String, String>>,
    /// By asset, the amount above which the owner must approve.
    pub approval_above: Option<BTreeMap<String, String>>,
    /// By asset, the most that may leave this one vault in 24 hours. Never inherited.
    pub per_day: Option<BTreeMap<String, String>>,
}

/// `Restrictions` in normalized form. An inner `None` removes a limit, which only the owner can do.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct MandateChanges {
    capabilities: Option<BTreeSet<Capability>>,
    allowed_assets: Option<BTreeSet<Address>>,
    expires_at: Option<u64>,
    payees: Option<PayeeRule>,
    max_per_action: BTreeMap<Address, U256>,
    approval_above: BTreeMap<Address, Option<U256>>,
    per_day: BTreeMap<Address, Option<U256>>,
    /// Raised only when the changes are applied, so that a key which was used with such an amount still replays.
    #[serde(skip)]
    unit_error: Option<ApiError>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
enum PayeeRule {
    Anyone,
    Only(BTreeSet<Address>),
}

impl Restrictions {
    /// Parses the symbols, amounts and addresses into `MandateChanges`.
    pub fn parse_changes(&self, assets: &Assets) -> Result<MandateChanges> {
        if self.expires_at.is_some_and(|expiry| expiry > NEVER) {
            return Err(build_argument_error("expiresAt is too large.", "Give it in Unix seconds, not milliseconds."));
        }
        let allowed_assets = self.allowed_assets.as_ref().map(|names| {
            let addresses = names.iter().map(|name| Ok(assets.parse_asset(name)?.address));
            addresses.collect::<Result<_>>().map_err(|error| error.with_argument_name("allowedAssets"))
        });
        let payees = self
            .payees
            .as_deref()
            .map(|payees| parse_payees(payees).map_err(|error| error.with_argument_name("payees")));
        let caps = parse_amounts("maxPerAction", &self.max_per_action, assets)?.into_iter().map(|(asset, cap)| {
            let needed =
                || build_argument_error("maxPerAction cannot be \"none\".", "Give an amount; \"0\" allows nothing.");
            Ok((asset, cap.ok_or_else(needed)?))
        });
        Ok(MandateChanges {
            capabilities: self.capabilities.as_ref().map(|list| list.iter().copied().collect()),
            allowed_assets: allowed_assets.transpose()?,
            expires_at: self.expires_at,
            payees: payees.transpose()?,
            max_per_action: caps.collect::<Result<_>>()?,
            approval_above: parse_amounts("approvalAbove", &self.approval_above, assets)?,
            per_day: parse_amounts("perDay", &self.per_day, assets)?,
            unit_error: self.check_units(assets).err(),
        })
    }

    fn check_units(&self, assets: &Assets) -> Result<()> {
        let limits = [
            ("maxPerAction", &self.max_per_action),
            ("approvalAbove", &self.approval_above),
            ("perDay", &self.per_day),
        ];
        for (field, amounts) in limits {
            for (asset, amount) in amounts.iter().flatten() {
                assets.parse_asset(asset)?.check_unit_given(amount).map_err(|error| error.with_argument_name(field))?;
            }
        }
        Ok(())
    }
}

impl MandateChanges {
    /// The mandate of a new child of a node whose limits in force are `parent`.
    pub fn build_child_mandate(&self, parent: &Mandate, assets: &Assets) -> Result<Mandate> {
        let mut inherited = parent.clone();
        inherited.capabilities.retain(|capability| *capability == Capability::Pay);
        inherited.limits.values_mut().for_each(|limit| limit.per_day = None);
        self.apply_to_mandate(inherited, assets)
    }

    /// Returns `mandate` with these changes. The policy checks separately that the result is narrower.
    pub fn apply_to_mandate(&self, mut mandate: Mandate, assets: &Assets) -> Result<Mandate> {
        self.unit_error.clone().map_or(Ok(()), Err)?;
        if let Some(capabilities) = &self.capabilities {
            mandate.capabilities.clone_from(capabilities);
        }
        mandate.expires_at = self.expires_at.unwrap_or(mandate.expires_at);
        match &self.payees {
            Some(PayeeRule::Only(payees)) => mandate.payees = Some(payees.clone()),
            Some(PayeeRule::Anyone) => mandate.payees = None,
            None => {}
        }
        if let Some(allowed) = &self.allowed_assets {
            let kept = |&asset| (asset, mandate.limits.get(&asset).copied().unwrap_or_default());
            mandate.limits = allowed.iter().map(kept).collect();
        }
        for (&asset, &cap) in &self.max_per_action {
            self.get_limit_mut(&mut mandate, asset, assets)?.max_per_action = cap;
        }
        for (&asset, &threshold) in &self.approval_above {
            self.get_limit_mut(&mut mandate, asset, assets)?.approval_above = threshold;
        }
        for (&asset, &per_day) in &self.per_day {
            self.get_limit_mut(&mut mandate, asset, assets)?.per_day = per_day;
        }
        if mandate.limits.len() > MAX_ASSETS {
            return Err(build_argument_error(
                format!("A mandate has at most {MAX_ASSETS} assets."),
                "Shorten allowedAssets.",
            ));
        }
        Ok(mandate)
    }

    fn get_limit_mut<'m>(&self, mandate: &'m mut Mandate, asset: Address, assets: &Assets) -> Result<&'m mut Limit> {
        if self.allowed_assets.as_ref().is_some_and(|allowed| !allowed.contains(&asset)) {
            let message =
                format!("There is a limit for {}, which allowedAssets leaves out.", assets.get_asset(asset).symbol);
            return Err(build_argument_error(message, "Add the asset to allowedAssets, or drop its limit."));
        }
        Ok(mandate.limits.entry(asset).or_default())
    }
}

fn parse_payees(payees: &[String]) -> Result<PayeeRule> {
    match payees {
        [only] if only == "*" => Ok(PayeeRule::Anyone),
        _ if payees.len() > MAX_PAYEES => {
            Err(build_argument_error(format!("at most {MAX_PAYEES} fit."), "Shorten the list."))
        }
        _ => payees.iter().map(|payee| parse_address(payee)).collect::<Result<_>>().map(PayeeRule::Only),
    }
}

fn parse_amounts(
    field: &str,
    amounts: &Option<BTreeMap<String, String>>,
    assets: &Assets,
) -> Result<BTreeMap<Address, Option<U256>>> {
    let mut parsed = BTreeMap::new();
    for (name, text) in amounts.iter().flatten() {
        let asset = assets.parse_asset(name).map_err(|error| error.with_argument_name(field))?;
        let amount = (text != "none").then(|| asset.parse_amount(text)).transpose();
        if parsed.insert(asset.address, amount.map_err(|error| error.with_argument_name(field))?).is_some() {
            return Err(build_argument_error(
                format!("{field} names {} twice.", asset.symbol),
                "Give each asset once.",
            ));
        }
    }
    Ok(parsed)
}
