//! The owner's rules on where requests and money may go. They narrow a mandate and never replace it.

use std::collections::BTreeMap;

use alloy_primitives::Address;
use serde::{Deserialize, Serialize};
use url::{Host, Url};

use super::ApprovalRequirement;
use crate::approval::Subject;
use crate::asset::parse_address;
use crate::error::{ApiError, Code, Result, build_argument_error};
use crate::names::{encode_label, format_path, is_within};
use crate::purchase::Purchase;
use crate::text::quote_text;

/// Rules by the path of the subtree that they cover. Block lists add up along a node's lineage; for everything else the
/// nearest node that sets the field decides.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Guardrails {
    rule_sets: BTreeMap<String, RuleSet>,
    /// Why the owner's rules cannot be read. While it is set, every URL and payee is refused.
    load_error: Option<String>,
}

/// The rules for one subtree.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
struct RuleSet {
    allow_domains: Option<Vec<Domain>>,
    block_domains: Vec<Domain>,
    allow_recipients: Option<Vec<Recipient>>,
    block_recipients: Vec<Recipient>,
    allow_services: Option<Vec<String>>,
    block_services: Vec<String>,
    unlisted: Option<Unlisted>,
    allow_pockets: Option<bool>,
    #[serde(skip_serializing)]
    nodes: BTreeMap<String, RuleSet>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
enum Unlisted {
    Ask,
    Deny,
}

/// A host with all its subdomains, or `*`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String")]
struct Domain(String);

/// An address, or `*`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
struct Recipient(Option<Address>);

/// The result of a guardrail check that does not deny.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// It is listed.
    Allow,
    /// The owner must approve. The string describes the rule.
    Unlisted(String),
}

impl Guardrails {
    /// Parses the JSON that the owner signs.
    pub fn from_json(json: &str) -> Result<Self> {
        let build_error =
            |reason: String| build_argument_error(format!("guardrails: {reason}"), "docs/limits.md lists the fields.");
        let mut top: RuleSet = serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_str(json))
            .map_err(|error| build_error(error.to_string()))?;
        let mut sets = std::mem::take(&mut top.nodes);
        for (path, set) in &sets {
            if path == "root" || !set.nodes.is_empty() || path.split('.').any(|label| encode_label(label).is_err()) {
                return Err(build_error(format!(
                    "{} in nodes must be a dotted path, with no nodes of its own",
                    quote_text(path)
                )));
            }
        }
        sets.insert(String::new(), top);
        Ok(Self { rule_sets: sets, load_error: None })
    }

    /// Parses rules that the owner is about to sign, and refuses a domain that no URL can have. `parse` lets such a
    /// domain through, so that it does not invalidate the other rules of a file that is already signed.
    pub fn parse_new_rules(json: &str) -> Result<Self> {
        let guardrails = Self::from_json(json)?;
        match guardrails.find_invalid_domain() {
            Some(domain) => {
                Err(build_argument_error(format!("guardrails: {}", describe_invalid_domain(domain)), "Correct it."))
            }
            None => Ok(guardrails),
        }
    }

    /// A listed domain that is neither `*`, an IP address nor made of DNS labels, and so matches nothing.
    pub fn find_invalid_domain(&self) -> Option<&str> {
        let is_label = |label: &str| {
            !label.is_empty() && label.bytes().all(|byte| byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'_'))
        };
        let domains =
            self.rule_sets.values().flat_map(|set| set.allow_domains.iter().flatten().chain(&set.block_domains));
        domains
            .map(|domain| domain.0.as_str())
            .find(|name| *name != "*" && !name.starts_with('[') && !name.split('.').all(is_label))
    }

    /// Why the owner's rules cannot be read, if they cannot.
    pub fn get_load_error(&self) -> Option<&str> {
        self.load_error.as_deref()
    }

    /// On a local chain, loopback URLs and all recipients are allowed unless the owner says otherwise.
    pub fn with_dev_defaults(mut self) -> Self {
        let top = self.rule_sets.entry(String::new()).or_default();
        top.allow_domains
            .get_or_insert_with(|| ["localhost", "127.0.0.1", "[::1]"].map(|host| Domain(host.into())).into());
        top.allow_recipients.get_or_insert_with(|| vec![Recipient(None)]);
        self
    }

    /// Rules that refuse everything with `load_error`, for when the owner's cannot be read.
    pub fn from_load_error(load_error: String) -> Self {
        Self { rule_sets: BTreeMap::new(), load_error: Some(load_error) }
    }

    /// Evaluates `url` for the node at `path`. The owner's configuration has already allowed the URL of a `service`.
    pub fn evaluate_url(&self, path: &str, url: &Url, service: Option<&str>) -> Result<Verdict> {
        let host = url.host_str().unwrap_or_default().trim_end_matches('.');
        let covers = |domains: &Vec<Domain>| domains.iter().any(|domain| domain.matches_host(host));
        self.check_not_blocked(path, url, service)?;
        let Some(id) = service else {
            let is_listed =
                self.find_nearest_rule(path, |set| set.allow_domains.as_ref()).is_some_and(|(_, list)| covers(list));
            return self.build_verdict(path, is_listed, format!("{host} is not on the owner's allowDomains list."));
        };
        let has = |ids: &Vec<String>| ids.iter().any(|listed| listed.eq_ignore_ascii_case(id));
        let is_listed =
            self.find_nearest_rule(path, |set| set.allow_services.as_ref()).is_none_or(|(_, list)| has(list));
        self.build_verdict(path, is_listed, format!("The service \"{id}\" is not on the owner's allowServices list."))
    }

    /// Returns a `GUARDRAIL` error if the domain of `url` or any of `services` is blocked for the node at `path`.
    pub fn check_not_blocked<'s>(
        &self,
        path: &str,
        url: &Url,
        services: impl IntoIterator<Item = &'s str>,
    ) -> Result<()> {
        let host = url.host_str().unwrap_or_default().trim_end_matches('.');
        self.check_block_list(path, host, "blockDomains", |set| {
            set.block_domains.iter().any(|domain| domain.matches_host(host))
        })?;
        services.into_iter().try_for_each(|id| {
            let has = |set: &RuleSet| set.block_services.iter().any(|listed| listed.eq_ignore_ascii_case(id));
            self.check_block_list(path, &format!("The service \"{id}\""), "blockServices", has)
        })
    }

    /// The paths that have rules of their own.
    pub fn list_paths(&self) -> impl Iterator<Item = &str> {
        self.rule_sets.keys().map(String::as_str)
    }

    /// The services that the rules name.
    pub fn list_services(&self) -> impl Iterator<Item = &String> {
        self.rule_sets.values().flat_map(|set| set.allow_services.iter().flatten().chain(&set.block_services))
    }

    /// Evaluates a payee. One that an allowed seller named needs no listing, unless the owner keeps a list.
    pub fn evaluate_recipient(&self, path: &str, payee: Address, purchase: Option<&Purchase>) -> Result<Verdict> {
        let has = |list: &Vec<Recipient>| list.iter().any(|listed| listed.0.is_none_or(|listed| listed == payee));
        self.check_block_list(path, &payee.to_string(), "blockRecipients", |set| has(&set.block_recipients))?;
        let list = self.find_nearest_rule(path, |set| set.allow_recipients.as_ref());
        let is_listed = purchase.is_some_and(|purchase| purchase.service.is_some())
            || list.map_or(purchase.is_some(), |(_, list)| has(list));
        self.build_verdict(path, is_listed, format!("{payee} is not on the owner's allowRecipients list."))
    }

    /// Whether the owner has opted in to ephemeral accounts for the node at `path`.
    pub fn allows_ephemeral_accounts(&self, path: &str) -> bool {
        self.find_nearest_rule(path, |set| set.allow_pockets.as_ref()).is_some_and(|(_, allowed)| *allowed)
    }

    /// All the rule sets, by the name of the node that each was set for.
    pub fn to_json(&self) -> serde_json::Value {
        serialize_rule_sets(self.rule_sets.iter())
    }

    /// The rule sets that bind a node, by the name of the node that each was set for.
    pub fn describe_rules(&self, path: &str) -> serde_json::Value {
        serialize_rule_sets(self.iter_lineage(path))
    }

    /// The rule sets that apply to `path`, nearest first.
    fn iter_lineage<'g>(&'g self, path: &str) -> impl Iterator<Item = (&'g String, &'g RuleSet)> {
        self.rule_sets.iter().rev().filter(move |(top, _)| is_within(path, top))
    }

    fn find_nearest_rule<'g, T>(
        &'g self,
        path: &str,
        field: impl Fn(&'g RuleSet) -> Option<&'g T>,
    ) -> Option<(&'g str, &'g T)> {
        self.iter_lineage(path).find_map(|(top, set)| Some((format_path(top), field(set)?)))
    }

    fn check_block_list(&self, path: &str, what: &str, list: &str, blocks: impl Fn(&RuleSet) -> bool) -> Result<()> {
        if let Some(load_error) = &self.load_error {
            let hint =
                "Ask the owner to sign the guardrails again, with `companion owner guardrails` or the dashboard.";
            return Err(Code::Guardrail.with_message(load_error, hint));
        }
        match self.iter_lineage(path).find(|(_, set)| blocks(set)) {
            Some((top, _)) => Err(build_guardrail_error(format!(
                "{what} is on the owner's {list} list for \"{}\".",
                format_path(top)
            ))),
            None => Ok(()),
        }
    }

    fn build_verdict(&self, path: &str, is_listed: bool, rule: String) -> Result<Verdict> {
        match self.find_nearest_rule(path, |set| set.unlisted.as_ref()) {
            _ if is_listed => Ok(Verdict::Allow),
            Some((top, Unlisted::Deny)) => {
                Err(build_guardrail_error(format!("{rule} \"{top}\" denies what is unlisted.")))
            }
            _ => Ok(Verdict::Unlisted(rule)),
        }
    }
}

impl Verdict {
    /// The approval that the verdict requires, if any.
    pub fn into_approval_requirement(self, subject: Subject) -> Option<ApprovalRequirement> {
        match self {
            Self::Allow => None,
            Self::Unlisted(rule) => Some(ApprovalRequirement { subject, rule }),
        }
    }
}

impl Domain {
    fn matches_host(&self, host: &str) -> bool {
        self.0 == "*" || host.strip_suffix(&self.0).is_some_and(|rest| rest.is_empty() || rest.ends_with('.'))
    }
}

impl TryFrom<String> for Domain {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let name = text.trim().trim_start_matches("*.").trim_end_matches('.');
        match Host::parse(name) {
            Ok(host) if name == "*" || !name.contains('*') => Ok(Self(host.to_string())),
            _ => Err(describe_invalid_domain(&text)),
        }
    }
}

impl TryFrom<String> for Recipient {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        (text != "*").then(|| parse_address(&text)).transpose().map(Self).map_err(|error| error.message)
    }
}

impl From<Recipient> for String {
    fn from(recipient: Recipient) -> Self {
        recipient.0.map_or_else(|| "*".to_owned(), |address| address.to_string())
    }
}

fn describe_invalid_domain(text: &str) -> String {
    format!("{} is not a domain; write it like \"example.com\", with no scheme, port or path", quote_text(text))
}

fn serialize_rule_sets<'g>(sets: impl Iterator<Item = (&'g String, &'g RuleSet)>) -> serde_json::Value {
    let sets = sets.map(|(top, set)| {
        let mut fields = serde_json::json!(set);
        if let Some(fields) = fields.as_object_mut() {
            fields.retain(|name, value| {
                !(value.is_null() || name.starts_with("block") && value == &serde_json::json!([]))
            });
        }
        (format_path(top).to_owned(), fields)
    });
    sets.collect()
}

fn build_guardrail_error(message: String) -> ApiError {
    Code::Guardrail.with_message(message, "Only the owner can change guardrails. Do not look for a way around them.")
}

#[cfg(test)]
mod tests {
    use super::*;

    const RULES: &str = r#"{
        "allowDomains": ["Example.com"], "blockDomains": ["*.ads.example.com"],
        "nodes": {
            "risk": {"allowDomains": ["bücher.test"], "blockServices": ["premium"]},
            "risk.trader": {"unlisted": "deny"}
        }
    }"#;

    fn evaluate_test_url(path: &str, url: &str, service: Option<&str>) -> &'static str {
        match Guardrails::from_json(RULES).unwrap().evaluate_url(path, &url.parse().unwrap(), service) {
            Ok(Verdict::Allow) => "allow",
            Ok(Verdict::Unlisted(_)) => "ask",
            Err(_) => "deny",
        }
    }

    #[test]
    fn urls_use_the_nearest_allow_list_and_all_block_lists() {
        for (path, url, service, expected) in [
            ("", "https://example.com/", None, "allow"),
            ("", "https://API.example.com./x", None, "allow"),
            ("", "https://notexample.com/", None, "ask"),
            ("", "https://example.com.evil.test/", None, "ask"),
            ("", "https://example.com@evil.test/", None, "ask"),
            ("", "https://x.ads.example.com./", None, "deny"),
            ("riskier", "https://example.com/", None, "allow"),
            ("risk", "https://example.com/", None, "ask"),
            ("risk.analyst", "https://xn--bcher-kva.test/", None, "allow"),
            ("risk.analyst", "https://ads.example.com/", Some("research"), "deny"),
            ("risk.trader", "https://example.com/", None, "deny"),
            ("risk.trader", "https://seller.test/", Some("research"), "allow"),
            ("risk.trader", "https://seller.test/", Some("premium"), "deny"),
        ] {
            assert_eq!(evaluate_test_url(path, url, service), expected, "{path} {url}");
        }
    }

    #[test]
    fn unlisted_recipient_requires_approval_by_default() {
        let verdict = Guardrails::default().evaluate_recipient("", Address::repeat_byte(1), None);
        assert!(matches!(verdict, Ok(Verdict::Unlisted(_))));
    }

    #[test]
    fn new_rules_with_a_domain_that_matches_nothing_are_refused() {
        for domain in ["b.test;", "a.test,b.test", ".b.test", "a..test", "(b.test)"] {
            let json = serde_json::json!({"nodes": {"risk": {"blockDomains": [domain]}}}).to_string();
            assert!(Guardrails::parse_new_rules(&json).unwrap_err().message.contains(domain), "{domain}");
            assert!(Guardrails::from_json(&json).is_ok(), "{domain}");
        }
        let valid = r#"{"allowDomains": ["*", "*.a.test", "bücher.test", "_x.a-b.test.", "127.0.0.1", "[::1]"]}"#;
        assert!(Guardrails::parse_new_rules(valid).is_ok());
    }

    #[test]
    fn parse_errors_name_the_json_path() {
        for (json, json_path) in [
            (r#"{"allowDomain": []}"#, "allowDomain"),
            (r#"{"allowDomains": ["https://example.com/x"]}"#, "allowDomains[0]"),
            (r#"{"nodes": {"risk": {"blockRecipients": ["bob"]}}}"#, "nodes.risk.blockRecipients[0]"),
            (r#"{"nodes": {"Risk!": {}}}"#, "Risk!"),
        ] {
            assert!(Guardrails::from_json(json).unwrap_err().message.contains(json_path), "{json}");
        }
    }
}
