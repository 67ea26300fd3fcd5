//! The configuration: flat JSON, with `COMPANION_*` overrides.

use std::path::{Path, PathBuf};

use alloy::primitives::{Address, U256};
use anyhow::{Context, Result, anyhow, bail, ensure};
use companion_api::workers::{Inference, WorkerLimits};
use companion_contracts::network::{NETWORKS, Network};
use companion_core::asset::{Assets, parse_address};
use companion_core::purchase::Service;
use companion_core::text::{format_list, quote_text};
use companion_payments::credentials::SellerCredential;
use companion_payments::guard;
use companion_platform::files::read_text;
use companion_store::home::Home;
use companion_workers::{Setup, WorkerConfig};
use figment::Figment;
use figment::providers::{Env, Serialized};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use url::Url;

/// Every setting. The doc comments are the reference that users read.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub(crate) struct Config {
    /// The home directory, as `--home` gives it. Default: `~/.companion`.
    pub runtime_root: Option<PathBuf>,
    /// `sepolia`, `base-sepolia` or `dev`. Default: the home's network, else the one that `rpcUrl` serves, else
    /// `sepolia`.
    pub network: Option<String>,
    /// One JSON-RPC URL, or a list to fail over across. Nodes must accept batches. Default: the manifest's.
    pub rpc_url: Option<OneOrMany>,
    /// The controller's address. It is only checked, since the contracts have one address everywhere.
    pub controller: Option<String>,
    /// The root's id or vault. Default: the one tree whose operator is this home's key.
    pub root_id: Option<Scalar>,
    /// The loopback port. Default: a free one, which the home then keeps so that links survive restarts.
    pub port: Option<u16>,
    /// Sellers that agents may buy from unasked: a list of `{id, url, payTo, maxAmount}`.
    pub payment_services: Vec<ServiceConfig>,
    /// Headers that the daemon adds for one origin alone: a list of `{origin, header, valueFile}`. No model, log, journal
    /// or backup sees a value.
    pub seller_credentials: Vec<SellerCredentialConfig>,
    /// Wei of relayed gas that each child of the root may use, with its subtree, in all. Default: 0.005 ETH, or the cost
    /// of 20 funded children at the current gas price if that is more.
    pub child_gas_wei: Option<Scalar>,
    /// The ceiling on the operator's fee, in wei per gas. Default: 200 gwei.
    pub max_fee_per_gas_wei: Option<Scalar>,
    /// Run with an event on standard input: a shell command, or a list of a program and its arguments.
    pub notify_command: Option<OneOrMany>,
    /// Where the local chain's packages are kept. Default: `~/.cache/companion`.
    pub cache_dir: Option<PathBuf>,
    /// How workers run: `codex`, `cliproxyapi`, `anthropic` or `openai`. Default: no workers.
    pub inference: Option<Inference>,
    /// The models that workers may use; the first is the default.
    pub models: Vec<String>,
    /// The reasoning effort that workers ask of their model. Default: the model's own.
    pub reasoning_effort: Option<String>,
    /// The worker image, as `companion worker-image` prints it. Needed by `codex` and `cliproxyapi`.
    pub image_id: Option<String>,
    /// `{modelCalls, seconds, tokens, workers}`; see docs/workers.md.
    pub worker_limits: WorkerLimits,
    /// The Codex binary. Default: `codex` on the `PATH`.
    pub codex_binary: Option<PathBuf>,
    /// A Codex home that holds a ChatGPT login and nothing else.
    pub codex_home: Option<PathBuf>,
    /// A file with an OpenAI API key, which `codex` then uses in place of a login.
    pub openai_api_key_file: Option<PathBuf>,
    /// The model endpoint, ending in `/v1`. Default: the provider's own.
    pub upstream: Option<String>,
    /// A file with the token for `upstream`.
    pub provider_token_file: Option<PathBuf>,
}

/// One entry of `paymentServices`.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct ServiceConfig {
    id: String,
    url: String,
    pay_to: String,
    max_amount: Scalar,
}

/// One entry of `sellerCredentials`.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct SellerCredentialConfig {
    origin: String,
    header: String,
    value_file: PathBuf,
}

/// A string, or a list of them.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected a string, or a list of strings")]
pub(crate) enum OneOrMany {
    /// A string.
    One(String),
    /// A list.
    Many(Vec<String>),
}

/// A whole number, or a string.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected a whole number or a string; write large numbers and amounts in quotes")]
pub(crate) enum Scalar {
    /// A number.
    Number(u64),
    /// A string.
    Text(String),
}

impl Config {
    /// Reads the file, if there is one, and then the environment.
    pub(crate) fn load_config(file: Option<&Path>) -> Result<Self> {
        let of_file = file.map(|path| Self::parse_json(&read_text(path)?).with_context(|| path.display().to_string()));
        let figment = Figment::from(Serialized::defaults(of_file.transpose()?.unwrap_or_default()));
        let mut config: Self =
            figment.merge(Self::get_env_overrides()).extract().context("a COMPANION_* variable is wrong")?;
        config.resolve_paths(file.and_then(Path::parent).unwrap_or(Path::new("")))?;
        Ok(config)
    }

    /// Figment's own JSON provider knows neither lines and columns, nor a key that is given twice.
    fn parse_json(text: &str) -> Result<Self> {
        let rule = "the file is one JSON object without comments, and docs/config.md lists its settings";
        ensure!(!text.trim_start().starts_with('['), "expected an object, not a list; {rule}");
        let mut reader = serde_json::Deserializer::from_str(text);
        let config = serde_path_to_error::deserialize(&mut reader).map_err(|error| anyhow!("{error}; {rule}"))?;
        reader.end().map(|()| config).map_err(|error| anyhow!("{error}; {rule}"))
    }

    /// The workers' settings, checked.
    pub(crate) fn build_worker_setup(&self, home: &Home) -> Result<Setup> {
        let Self {
            inference,
            models,
            reasoning_effort,
            image_id,
            worker_limits,
            codex_binary,
            codex_home,
            openai_api_key_file,
            upstream,
            provider_token_file,
            ..
        } = self.clone();
        Setup::new(
            WorkerConfig {
                inference,
                models,
                reasoning_effort,
                image_id,
                worker_limits,
                codex_binary,
                codex_home,
                openai_api_key_file,
                upstream,
                provider_token_file,
            },
            home,
        )
    }

    /// The settings from `COMPANION_*` environment variables.
    pub(crate) fn get_env_overrides() -> Env {
        let overrides = Env::prefixed("COMPANION_").map(|name| to_camel_case(name.as_str()).into());
        let keys = Self::describe_keys();
        overrides.filter(move |name| keys.iter().any(|(key, _)| key == name.as_str())).lowercase(false)
    }

    /// Validates all values, so that an invalid one is rejected before any is used.
    pub(crate) fn check_values(&self) -> Result<()> {
        self.parse_rpc_urls()
            .and(self.get_child_gas_wei(false))
            .and(self.get_fee_ceiling())
            .and(self.get_seller_credentials())?;
        self.parse_services(&self.resolve_network()?.unwrap_or(&NETWORKS[0]).assets).map(drop)
    }

    /// Each key with its description.
    pub(crate) fn describe_keys() -> Vec<(String, String)> {
        let schema = schemars::schema_for!(Self).to_value();
        let described = |(key, field): (&String, &serde_json::Value)| {
            (key.clone(), field["description"].as_str().unwrap_or_default().replace('\n', " "))
        };
        schema["properties"].as_object().into_iter().flatten().map(described).collect()
    }

    /// The network that the config names.
    pub(crate) fn resolve_network(&self) -> Result<Option<&'static Network>> {
        let known = || format_list(NETWORKS.iter().map(|network| &network.name));
        let find = |name: &String| {
            Network::find_by_name(name)
                .with_context(|| format!("network: {} is unknown; use one of {}", quote_text(name), known()))
        };
        self.network.as_ref().map(find).transpose()
    }

    /// The RPC URLs that the config names. They may hold keys, so no error repeats them.
    pub(crate) fn parse_rpc_urls(&self) -> Result<Option<Vec<Url>>> {
        let Some(urls) = self.rpc_url.clone().map(OneOrMany::into_list) else { return Ok(None) };
        ensure!(!urls.is_empty(), "rpcUrl is an empty list; give at least one URL, or leave it out");
        let parse = |(index, text): (usize, &String)| {
            let url = Url::parse(text.trim()).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
            url.with_context(|| format!("rpcUrl (entry {}) is not an http:// or https:// URL; correct it", index + 1))
        };
        urls.iter().enumerate().map(parse).collect::<Result<_>>().map(Some)
    }

    /// The controller that the config names.
    pub(crate) fn parse_controller(&self) -> Result<Option<Address>> {
        Ok(self
            .controller
            .as_deref()
            .map(parse_address)
            .transpose()
            .map_err(|refusal| refusal.with_argument_name("controller"))?)
    }

    /// `paymentServices`, checked.
    pub(crate) fn parse_services(&self, assets: &Assets) -> Result<Vec<Service>> {
        let mut services: Vec<Service> = Vec::new();
        for (index, entry) in self.payment_services.iter().enumerate() {
            let format_key_path = |field: &str| format!("paymentServices[{index}].{field}");
            let is_new = !entry.id.is_empty() && services.iter().all(|service| service.id != entry.id);
            ensure!(
                is_new,
                "{}: {} is empty or used twice; give each service its own id",
                format_key_path("id"),
                quote_text(&entry.id)
            );
            let url = guard::parse_url(&entry.url)
                .and_then(|url| guard::get_address_scope(&url, true).map(|_| url))
                .map_err(|refusal| refusal.with_argument_name(&format_key_path("url")))?;
            let pay_to = parse_address(&entry.pay_to)
                .map_err(|refusal| refusal.with_argument_name(&format_key_path("payTo")))?;
            let max_amount = assets.get_usdc().parse_amount(&entry.max_amount.to_string());
            let max_amount =
                max_amount.map_err(|refusal| anyhow!("{}: {}", format_key_path("maxAmount"), refusal.message))?;
            services.push(Service { id: entry.id.clone(), url, pay_to: Some(pay_to), max_amount });
        }
        Ok(services)
    }

    /// `sellerCredentials`, checked. No error repeats an entry, which may have its secret in the wrong field.
    pub(crate) fn get_seller_credentials(&self) -> Result<Vec<SellerCredential>> {
        let parse_entry = |entry: &SellerCredentialConfig| {
            let url = guard::parse_url(&entry.origin).ok().filter(|url| url.path() == "/" && url.query().is_none());
            let url = url.filter(|url| guard::get_address_scope(url, true).is_ok());
            let url = url.context("origin must be like \"https://api.example.com\", with no path")?;
            let header = entry.header.trim().parse::<reqwest::header::HeaderName>().ok();
            let header = header.filter(|name| !companion_payments::is_reserved_header(name.as_str()));
            let header = header.context("header must be the name of a header that Companion does not set itself")?;
            let credential = SellerCredential { origin: url.origin(), header, value_file: entry.value_file.clone() };
            credential.read_value().map(|_| credential)
        };
        let entries = self.seller_credentials.iter().enumerate();
        entries
            .map(|(index, entry)| parse_entry(entry).with_context(|| format!("sellerCredentials[{index}]")))
            .collect()
    }

    /// The gas allowance, or `None` to follow the gas price. A local chain's gas is free, so its default is ample.
    pub(crate) fn get_child_gas_wei(&self, is_dev: bool) -> Result<Option<U256>> {
        let default = if is_dev { 100 * 10u128.pow(18) } else { 5 * 10u128.pow(15) };
        let allowance = U256::from(parse_wei("childGasWei", &self.child_gas_wei, default)?);
        Ok((is_dev || self.child_gas_wei.is_some()).then_some(allowance))
    }

    /// The maximum fee, in wei per gas.
    pub(crate) fn get_fee_ceiling(&self) -> Result<u128> {
        parse_wei("maxFeePerGasWei", &self.max_fee_per_gas_wei, 200 * 10u128.pow(9))
    }

    /// Makes paths independent of the working directory, which a service does not share with its user.
    fn resolve_paths(&mut self, base: &Path) -> Result<()> {
        let is_program_name = self.codex_binary.as_ref().is_some_and(|path| path.components().count() == 1);
        let paths = [
            Some(&mut self.runtime_root),
            Some(&mut self.cache_dir),
            Some(&mut self.codex_home),
            Some(&mut self.openai_api_key_file),
            Some(&mut self.provider_token_file),
            (!is_program_name).then_some(&mut self.codex_binary),
        ];
        let value_files = self.seller_credentials.iter_mut().map(|entry| &mut entry.value_file);
        for path in paths.into_iter().flatten().flatten().chain(value_files) {
            *path = match path.strip_prefix("~") {
                Ok(rest) => std::env::home_dir().context("HOME is not set, so ~ means nothing")?.join(rest),
                Err(_) => std::path::absolute(base.join(&*path)).context("a path in the config is empty")?,
            };
        }
        Ok(())
    }
}

impl OneOrMany {
    fn into_list(self) -> Vec<String> {
        match self {
            Self::One(one) => vec![one],
            Self::Many(many) => many,
        }
    }
}

/// URLs and commands may hold secrets.
impl std::fmt::Debug for OneOrMany {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str("[hidden]")
    }
}

impl std::fmt::Display for Scalar {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Number(number) => number.fmt(formatter),
            Self::Text(text) => text.trim().fmt(formatter),
        }
    }
}

fn parse_wei(key: &str, value: &Option<Scalar>, default: u128) -> Result<u128> {
    let Some(text) = value.as_ref().map(Scalar::to_string) else { return Ok(default) };
    match text.parse() {
        Ok(wei) if wei < 1 << 100 => Ok(wei),
        _ => bail!("{key}: {} is not a whole number of wei; write it like \"{default}\"", quote_text(&text)),
    }
}

fn to_camel_case(name: &str) -> String {
    let mut words = name.split('_').map(str::to_ascii_lowercase);
    let first = words.next().unwrap_or_default();
    words.fold(first, |text, word| {
        let (initial, rest) = word.split_at_checked(1).unwrap_or((&word, ""));
        text + &initial.to_ascii_uppercase() + rest
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn load_bytes(bytes: &[u8]) -> Result<Config> {
        let file = tempfile::NamedTempFile::new()?;
        std::fs::write(&file, bytes)?;
        Config::load_config(Some(file.path())).and_then(|config| config.check_values().map(|()| config))
    }

    #[test]
    fn files_of_windows_editors_are_read() {
        let text = "\u{feff}{\r\n\"models\": [\"é\"], \"codexHome\": \"codex\"}\r\n";
        let encode_utf16 = |to_bytes: fn(u16) -> [u8; 2]| text.encode_utf16().flat_map(to_bytes).collect::<Vec<_>>();
        for bytes in [text.as_bytes().to_vec(), encode_utf16(u16::to_le_bytes), encode_utf16(u16::to_be_bytes)] {
            let config = load_bytes(&bytes).unwrap();
            assert_eq!(
                (config.models, config.codex_home),
                (vec!["é".into()], Some(std::env::temp_dir().join("codex")))
            );
        }
    }

    #[test]
    fn an_error_names_its_cause_and_no_secret() {
        for (json, expected) in [
            (r#"{"prot": 1}"#, "unknown field `prot`"),
            (r#"{"port": 1, "port": 2}"#, "duplicate field `port`"),
            ("{\n\"port\": \"x\"}", "line 2"),
            ("[]", "one JSON object"),
            ("{} {}", "trailing characters"),
            (r#"{"network": "mainnet"}"#, "network: \"mainnet\" is unknown"),
            (r#"{"rpcUrl": ["https://a.test", "wss://b.test/SECRET"]}"#, "rpcUrl (entry 2)"),
            (r#"{"childGasWei": "0.5"}"#, "childGasWei"),
            (
                r#"{"paymentServices": [{"id": "a", "url": "https://a.test", "payTo": "bob", "maxAmount": 1}]}"#,
                "paymentServices[0].payTo",
            ),
        ] {
            let message = format!("{:#}", load_bytes(json.as_bytes()).unwrap_err());
            assert!(message.contains(expected) && !message.contains("SECRET"), "{json}: {message}");
        }
    }
}
