//! The arguments of the tools that pay sellers and addresses.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;

/// Lists the paid services that the owner has configured, with the most that each may charge. Buy from them with
/// purchaseService.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct GetPaymentServices {}

/// Buys one result from a service that getPaymentServices lists, paying in USDC from your vault, and returns its
/// content. `status` says whether money moved and `delivery` whether the content came. Repeating the call with the same
/// operationKey returns the stored result and never pays again.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct PurchaseService {
    /// The service's id.
    pub service_id: String,
    /// The most that you will pay: "0.01 USDC", or raw units such as "10000".
    pub max_amount: String,
}

/// Fetches a URL and, if it answers 402 Payment Required (x402 or MPP), pays up to maxAmount in USDC from your vault. A
/// free URL costs nothing. A host that the owner has not allowed waits for their approval before it is contacted.
/// `status` says whether money moved and `delivery` whether the content came.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct FetchPaid {
    /// An https URL.
    pub url: String,
    /// The most that you will pay: "0.01 USDC", or raw units such as "10000".
    pub max_amount: String,
    /// Default GET, or POST with a body.
    pub method: Option<String>,
    /// Request headers by name.
    pub headers: Option<BTreeMap<String, String>>,
    /// The request body, as text. JSON gets the content type application/json unless you set one.
    pub body: Option<String>,
    /// A binary request body, in place of body.
    pub body_base64: Option<String>,
}

/// Sends tokens from your vault to an address. It cannot be undone. A recipient that the owner has not allowed waits for
/// their approval.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct SendPayment {
    /// The address to pay: 0x and 40 hexadecimal digits.
    pub recipient: String,
    /// A symbol such as "USDC", or a token address.
    pub asset: String,
    /// "0.01 USDC", or raw units such as "10000".
    pub amount: String,
}
