//! Tools that pay sellers and addresses.

use base64::Engine as _;
use companion_api::operations::OperationResult;
use companion_api::requests::payments::*;
use companion_api::trees::{PaymentService, ServiceList};
use companion_core::action::Action;
use companion_core::asset::parse_address;
use companion_core::error::{Code, Result, build_argument_error};
use companion_core::evidence::LogPattern;
use companion_core::operation::Operation;
use companion_core::purchase::{Purchase, WebRequest};
use companion_core::text::{format_list, quote_text};
use companion_payments::parse_request;
use serde_json::json;

use super::call::{Call, parse_asset_amount, require_nonzero};
use super::table::RunTool;

impl RunTool for GetPaymentServices {
    type Output = ServiceList;

    async fn run_tool(self, call: &Call) -> Result<ServiceList> {
        let usdc = call.get_runtime().get_assets().get_usdc();
        let services = call.get_runtime().settings.services.iter().map(|service| PaymentService {
            id: service.id.clone(),
            url: service.url.to_string(),
            pay_to: service.pay_to.map(|payee| payee.to_string()),
            asset: usdc.symbol.clone(),
            max_amount: service.max_amount.to_string(),
            max_amount_display: usdc.format_amount(service.max_amount),
        });
        Ok(ServiceList { services: services.collect() })
    }
}

impl RunTool for PurchaseService {
    type Output = OperationResult;

    async fn run_tool(self, call: &Call) -> Result<OperationResult> {
        let (services, context) = (&call.get_runtime().settings.services, call.load_context().await?);
        let max_price =
            parse_asset_amount(call.get_runtime().get_assets().get_usdc(), ("maxAmount", &self.max_amount))?;
        let plan = async |header| {
            let service = services.iter().find(|service| service.id == self.service_id).ok_or_else(|| {
                let known = format_list(services.iter().map(|service| &service.id));
                let message = format!(
                    "serviceId: there is no service {}. The services are: {known}.",
                    quote_text(&self.service_id)
                );
                Code::NotFound.with_message(message, "Use one of them, or fetchPaid for any other URL.")
            })?;
            let purchase = Purchase::new(WebRequest::from_url(service.url.clone()), max_price, Some(service.clone()));
            Ok(Operation::new(header, None, Some(purchase)))
        };
        let pattern = LogPattern::from_purchase(max_price);
        call.run_operation(&context, json!([self.service_id, max_price]), pattern, plan).await
    }
}

impl RunTool for FetchPaid {
    type Output = OperationResult;

    async fn run_tool(self, call: &Call) -> Result<OperationResult> {
        let (runtime, mut headers) = (call.get_runtime(), self.headers.unwrap_or_default());
        let max_price = parse_asset_amount(runtime.get_assets().get_usdc(), ("maxAmount", &self.max_amount))?;
        let is_json = self.body.as_deref().is_some_and(|body| {
            body.trim_start().starts_with(['{', '[']) && serde_json::from_str::<serde::de::IgnoredAny>(body).is_ok()
        });
        if is_json && !headers.keys().any(|name| name.trim().eq_ignore_ascii_case("content-type")) {
            headers.insert("content-type".into(), "application/json".into());
        }
        let body = match (self.body, self.body_base64) {
            (text, None) => text.unwrap_or_default().into_bytes(),
            (None, Some(encoded)) => {
                base64::engine::general_purpose::STANDARD.decode(encoded.trim()).map_err(|_| {
                    build_argument_error("bodyBase64 is not base64.", "Use the standard alphabet, with padding.")
                })?
            }
            (Some(_), Some(_)) => {
                return Err(build_argument_error("Both body and bodyBase64 are given.", "Give one of them."));
            }
        };
        let (request, context) =
            (parse_request(&self.url, self.method.as_deref(), headers, body.into())?, call.load_context().await?);
        let plan = async |header| {
            // A configured service authorizes only its exact request, not others that carry the agent's own data.
            let service =
                runtime.settings.services.iter().find(|service| request == WebRequest::from_url(service.url.clone()));
            let purchase = Purchase::new(request.clone(), max_price, service.cloned());
            runtime.sellers.get_address_scope(&purchase, &request.url)?;
            Ok(Operation::new(header, None, Some(purchase)))
        };
        call.run_operation(&context, (&request, max_price), LogPattern::from_purchase(max_price), plan).await
    }
}

impl RunTool for SendPayment {
    type Output = OperationResult;

    async fn run_tool(self, call: &Call) -> Result<OperationResult> {
        let payee = parse_address(&self.recipient).map_err(|error| error.with_argument_name("recipient"))?;
        let price = require_nonzero("amount", call.parse_money(("asset", &self.asset), ("amount", &self.amount))?)?;
        call.run_action(&call.load_context().await?, Action::Pay { payee, price }).await
    }
}
