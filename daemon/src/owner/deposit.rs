//! A deposit's steps: a permit or an allowance for exactly its amount, and then the transaction.

use alloy::dyn_abi::TypedData;
use alloy::primitives::{Address, Signature, U256};
use alloy::sol_types::SolStruct;
use companion_api::owner::Step;
use companion_chain::Chain;
use companion_contracts::standards::{IToken, eip2612};
use companion_contracts::transaction::TransactionRequest;
use companion_contracts::v1::{self as abi, IController, NewTree};
use companion_core::DAY;
use companion_core::action::TokenAmount;
use companion_core::error::{Code, Result, build_argument_error};
use companion_core::gas::GasSchedule;
use companion_platform::clock::get_unix_time;
use serde::{Deserialize, Serialize};

/// The controller is allowed exactly the amount, so the same transaction cannot deposit twice.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Deposit {
    pub(super) target: Target,
    money: TokenAmount,
    /// Wei for the operator.
    pub(super) gas: U256,
    /// The account that `permit` and `was_offered` are about.
    account: Address,
    /// The signed permit, with the token nonce that it was signed for.
    permit: Option<(abi::Permit, U256)>,
    /// Whether the last transaction that was handed to the wallet is the deposit itself, and not an allowance.
    pub(super) was_offered: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) enum Target {
    NewTree(Box<NewTree>),
    Root(Address),
}

impl Deposit {
    pub(super) fn new(target: Target, money: TokenAmount, gas: U256) -> Self {
        Self { target, money, gas, account: Address::ZERO, permit: None, was_offered: false }
    }

    pub(super) async fn get_step(&mut self, chain: &Chain, account: Address) -> Result<Step> {
        let (TokenAmount { asset, amount }, spender) = (self.money, chain.deployment.controller);
        let amount_display = chain.network.assets.format_amount(asset, amount);
        if std::mem::replace(&mut self.account, account) != account {
            (self.permit, self.was_offered) = (None, false);
        }

        let allowance = chain.call_view(asset, &IToken::allowanceCall { owner: account, spender }).await?;
        let permit = self.build_permit(chain, account).await?;
        let is_current = |(signed, nonce): &&(abi::Permit, U256)| {
            permit.as_ref().is_some_and(|it| it.nonce == *nonce && signed.deadline > U256::from(get_unix_time() + 600))
        };
        let signed = self.permit.as_ref().filter(is_current).map(|(signed, _)| signed.clone());
        if !amount.is_zero() && allowance != amount && signed.is_none() {
            self.check_balance(chain, account).await?;
            // A deposit that was offered before may still be mined, until another transaction is offered.
            self.was_offered &= permit.is_some();
            let words = format!("Allow exactly {amount_display} to be deposited.");
            return Ok(match permit {
                Some(permit) => Step::Signature {
                    words,
                    typed_data: Box::new(TypedData::from_struct(&permit, Some(chain.network.get_token_domain()))),
                },
                // Tokens like USDT change an allowance only from zero.
                None => {
                    let value = if allowance.is_zero() { amount } else { U256::ZERO };
                    Step::Transaction {
                        words,
                        transaction: TransactionRequest::from_call(asset, &IToken::approveCall { spender, value }),
                    }
                }
            });
        }
        self.was_offered = true;
        let permit = signed.unwrap_or_default();
        let draft = match &self.target {
            Target::NewTree(tree) => TransactionRequest::from_call(
                spender,
                &IController::createTreeCall { tree: NewTree { permit, ..(**tree).clone() } },
            ),
            Target::Root(root) => {
                TransactionRequest::from_call(spender, &IController::fundCall { root: *root, asset, amount, permit })
            }
        };
        Ok(Step::Transaction {
            words: format!("Deposit {amount_display}."),
            transaction: TransactionRequest { value: self.gas, ..draft },
        })
    }

    /// Refuses an account that has less than the amount.
    pub(super) async fn check_balance(&self, chain: &Chain, account: Address) -> Result<()> {
        let TokenAmount { asset, amount } = self.money;
        let balance = chain.call_view(asset, &IToken::balanceOfCall { account }).await?;
        if balance >= amount {
            return Ok(());
        }
        let show = |amount| chain.network.assets.format_amount(asset, amount);
        Err(build_argument_error(
            format!("{account} has only {}, and this needs {}.", show(balance), show(amount)),
            "Get more from a faucet, or choose another account.",
        ))
    }

    /// The gas of a deposit that creates a tree. Any other costs little, and its wallet estimates it.
    pub(super) fn estimate_gas(&self, schedule: GasSchedule) -> u64 {
        match &self.target {
            Target::NewTree(tree) => schedule.estimate_tree_creation(&tree.mandate.clone().into()),
            Target::Root(_) => 0,
        }
    }

    /// Builds the EIP-2612 permit. `None` unless the token is USDC and `owner` has no code, so it signs with r, s and
    /// v.
    async fn build_permit(&self, chain: &Chain, owner: Address) -> Result<Option<eip2612::Permit>> {
        let TokenAmount { asset, amount } = self.money;
        if asset != chain.network.assets.get_usdc().address
            || !chain.get_codes([owner].into_iter()).await?[0].is_empty()
        {
            return Ok(None);
        }
        let nonce = chain.call_view(asset, &IToken::noncesCall { owner }).await?;
        // Rounded to whole days, so that the message is unchanged when its signature is verified.
        let deadline = U256::from((chain.get_head().await?.timestamp.max(get_unix_time()) / DAY + 2) * DAY);
        Ok(Some(eip2612::Permit { owner, spender: chain.deployment.controller, value: amount, nonce, deadline }))
    }

    pub(super) async fn accept_permit(&mut self, chain: &Chain, account: Address, signature: &[u8]) -> Result<()> {
        let refuse =
            || Code::Forbidden.with_message(format!("That is not this permit, signed by {account}."), "Sign it again.");
        let message = self.build_permit(chain, account).await?.ok_or_else(refuse)?;
        let digest = message.eip712_signing_hash(&chain.network.get_token_domain());
        let signature = Signature::from_raw(signature).ok().map(Signature::normalized_s);
        let signature =
            signature.filter(|it| it.recover_address_from_prehash(&digest).ok() == Some(account)).ok_or_else(refuse)?;
        let (v, r, s) = (27 + u8::from(signature.v()), signature.r().into(), signature.s().into());
        self.permit = Some((abi::Permit { deadline: message.deadline, v, r, s }, message.nonce));
        Ok(())
    }
}
