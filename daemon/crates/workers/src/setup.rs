//! How workers are configured, and the checks that come before any money moves.

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::OnceLock;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use companion_api::workers::{Inference, WorkerCheck, WorkerLimits, WorkerSetup};
use companion_core::error::{ApiError, Code, build_argument_error};
use companion_core::text::{format_list, quote_text};
use companion_platform::files::read_secret;
use companion_platform::web;
use companion_store::home::Home;
use parking_lot::Mutex;
use reqwest::{Client, StatusCode};
use tokio::time::Instant;
use url::Url;
use zeroize::Zeroizing;

use super::codex;
use super::container::Containers;

const PROBE_TIMEOUT: Duration = Duration::from_secs(10);

/// How long a successful container handshake is cached, so that it is not repeated before each spawn.
const HANDSHAKE_LIFETIME: Duration = Duration::from_secs(300);
const MAX_MODEL_LIST_BYTES: usize = 8 << 20;

/// The config's keys for workers, which `docs/config.md` describes.
#[allow(missing_docs)]
pub struct WorkerConfig {
    pub inference: Option<Inference>,
    pub models: Vec<String>,
    pub reasoning_effort: Option<String>,
    pub image_id: Option<String>,
    pub worker_limits: WorkerLimits,
    pub codex_binary: Option<PathBuf>,
    pub codex_home: Option<PathBuf>,
    pub openai_api_key_file: Option<PathBuf>,
    pub upstream: Option<String>,
    pub provider_token_file: Option<PathBuf>,
}

/// The validated worker settings.
pub struct Setup {
    pub(super) inference: Option<Inference>,
    pub(super) models: Vec<String>,
    pub(super) effort: Option<String>,
    pub(super) limits: WorkerLimits,
    pub(super) upstream: Option<Url>,
    pub(super) image: Option<String>,
    pub(super) codex_binary: PathBuf,
    pub(super) codex_home: Option<PathBuf>,
    pub(super) home: Home,
    pub(super) catalogue: tokio::sync::OnceCell<PathBuf>,
    /// The name of the config key, and the path that it gives.
    token_file: Option<(&'static str, PathBuf)>,
    client: OnceLock<Client>,
    /// When Codex last reached a container. The lock also keeps two handshakes from sharing a directory.
    handshake_at: tokio::sync::Mutex<Option<Instant>>,
    models_without_reasoning: Mutex<HashSet<String>>,
}

impl Setup {
    /// Reads the config. What can change while the daemon runs is checked at each spawn instead.
    pub fn new(config: WorkerConfig, home: &Home) -> Result<Self> {
        let upstream = config.upstream.as_deref().map(|text| {
            let url = Url::parse(text.trim().trim_end_matches('/'))
                .ok()
                .filter(|url| url.path().ends_with("/v1") && url.username().is_empty());
            let url = url.filter(|url| url.scheme() == "https" || url.scheme() == "http" && web::is_loopback(url));
            url.context("upstream must be an https URL, or http on this machine, that ends in /v1; correct it")
        });
        let token_file = match config.inference {
            Some(Inference::Codex) => config.openai_api_key_file.map(|path| ("openaiApiKeyFile", path)),
            _ => config.provider_token_file.map(|path| ("providerTokenFile", path)),
        };
        Ok(Self {
            inference: config.inference,
            models: config.models,
            effort: config.reasoning_effort,
            limits: config.worker_limits,
            upstream: upstream.transpose()?,
            image: config.image_id,
            codex_binary: config.codex_binary.unwrap_or_else(|| "codex".into()),
            codex_home: config.codex_home,
            home: home.clone(),
            catalogue: Default::default(),
            token_file,
            client: OnceLock::new(),
            handshake_at: Default::default(),
            models_without_reasoning: Mutex::default(),
        })
    }

    /// Checks every prerequisite of the configured harness.
    pub async fn run_checks(&self) -> Vec<WorkerCheck> {
        self.run_model_checks(&self.models).await
    }

    /// Checks the prerequisites of a worker that uses any of `models`.
    async fn run_model_checks(&self, models: &[String]) -> Vec<WorkerCheck> {
        let check = |name: &str, outcome: Result<()>| WorkerCheck {
            name: name.into(),
            problem: outcome.err().map(|error| format!("{error:#}")),
        };
        let Some(inference) = self.inference else {
            return vec![check("inference", Err(anyhow::anyhow!("inference is not set; see docs/workers.md")))];
        };
        let has_models = if self.models.is_empty() {
            Err(anyhow::anyhow!("models is empty; list the models that workers may use"))
        } else {
            Ok(())
        };
        let listed = self.list_models(inference).await;
        let has_models = match &listed {
            Ok(listed) if has_models.is_ok() => self.check_models_exist(models, listed).await,
            _ => has_models,
        };
        let mut checks = vec![check("models", has_models), check("credentials", listed.map(drop))];
        if self.uses_codex() {
            checks.push(check("codex", codex::check_installation(self).await));
            match Containers::connect(&self.home).await {
                Ok(containers) => checks.extend([
                    check("docker", Ok(())),
                    check("image", containers.check_image(self.image.as_deref()).await),
                ]),
                Err(error) => checks.push(check("docker", Err(error))),
            }
            if checks.iter().all(|check| check.problem.is_none()) {
                checks.push(check("container", self.check_handshake().await));
            }
        }
        checks
    }

    /// Returns the harness and the model for a new worker, or an error if `model` is not allowed or a check fails.
    pub async fn admit_worker(&self, model: Option<&str>) -> Result<(Inference, String), ApiError> {
        if let Some(model) =
            model.filter(|model| !self.models.is_empty() && self.models.iter().all(|listed| listed != model))
        {
            return Err(build_argument_error(
                format!("model: {} is not among the owner's models: {}.", quote_text(model), format_list(&self.models)),
                "Use one of them.",
            ));
        }
        let chosen: Vec<String> =
            model.map(String::from).or_else(|| self.models.first().cloned()).into_iter().collect();
        let errors: Vec<String> =
            self.run_model_checks(&chosen).await.into_iter().filter_map(|check| check.problem).collect();
        match self.inference.filter(|_| errors.is_empty()) {
            Some(inference) => Ok((inference, model.unwrap_or(&self.models[0]).to_owned())),
            None => Err(Code::WorkerUnavailable.with_message(
                format!("No worker can start, and no money moved: {}.", errors.join("; ")),
                "Tell the user; `companion check-codex` repeats these checks. createChildVault needs none of this.",
            )),
        }
    }

    /// The settings, and whether every prerequisite is met.
    pub async fn describe_readiness(&self) -> WorkerSetup {
        let checks = self.run_checks().await;
        let missing: Vec<String> = checks.iter().filter_map(|check| check.problem.clone()).collect();
        WorkerSetup {
            ready: missing.is_empty(),
            inference: self.inference,
            models: self.models.clone(),
            worker_limits: self.limits,
            has_shell: self.uses_codex(),
            done: checks.into_iter().filter(|check| check.problem.is_none()).map(|check| check.name).collect(),
            next: missing
                .first()
                .map_or("spawnChild starts a worker.".into(), |reason| format!("Tell the user: {reason}.")),
            missing,
        }
    }

    /// Whether workers run in Codex, with a shell in a container.
    pub fn uses_codex(&self) -> bool {
        matches!(self.inference, Some(Inference::Codex | Inference::Cliproxyapi))
    }

    /// The configured token. A file that is missing or empty is an error, never a reason to use another login.
    pub(super) fn read_token(&self) -> Result<Option<Zeroizing<String>>> {
        let Some((setting, path)) = &self.token_file else { return Ok(None) };
        let token = Zeroizing::new(
            read_secret(path).with_context(|| format!("{setting} cannot be read; correct it"))?.trim().to_owned(),
        );
        ensure!(
            !token.is_empty() && token.bytes().all(|byte| byte.is_ascii_graphic()),
            "{setting}: {} must hold the key alone, on one line",
            path.display()
        );
        Ok(Some(token))
    }

    pub(super) fn build_endpoint_url(&self, route: &str) -> Url {
        let default = if self.inference == Some(Inference::Anthropic) {
            "https://api.anthropic.com/v1"
        } else {
            "https://api.openai.com/v1"
        };
        format!("{}/{route}", self.upstream.as_ref().map_or(default, Url::as_str)).parse().expect("the base is a URL")
    }

    /// Builds the provider's request headers, sorted and with lower-case names.
    pub(super) fn build_headers(&self) -> Result<Vec<(String, String)>> {
        let (token, mut headers) =
            (self.read_token()?, vec![("content-type".to_owned(), "application/json".to_owned())]);
        if self.inference == Some(Inference::Anthropic) {
            headers.push(("anthropic-version".into(), "2023-06-01".into()));
            headers.extend(token.map(|token| ("x-api-key".into(), token.to_string())));
        } else {
            headers.extend(token.map(|token| ("authorization".into(), format!("Bearer {}", *token))));
        }
        headers.sort();
        Ok(headers)
    }

    pub(super) fn build_request(&self, method: reqwest::Method, route: &str) -> Result<reqwest::RequestBuilder> {
        let client = self.client.get_or_init(|| {
            let builder =
                web::create_client_builder().connect_timeout(PROBE_TIMEOUT).pool_idle_timeout(Duration::from_secs(4));
            web::build_client(if self.upstream.as_ref().is_some_and(web::is_loopback) {
                builder.no_proxy()
            } else {
                builder
            })
        });
        Ok(self
            .build_headers()?
            .into_iter()
            .fold(client.request(method, self.build_endpoint_url(route)), |request, (name, value)| {
                request.header(name, value)
            }))
    }

    /// Replaces the token in `text`, since a provider or Codex may echo it.
    pub(super) fn redact_token(&self, text: &str) -> String {
        self.read_token().ok().flatten().map_or_else(|| text.to_owned(), |token| text.replace(token.as_str(), "[key]"))
    }

    /// Whether requests for `model` may ask for reasoning, which they do until it refuses that.
    pub(super) fn is_reasoning_enabled(&self, model: &str) -> bool {
        !self.models_without_reasoning.lock().contains(model)
    }

    pub(super) fn disable_reasoning(&self, model: &str) {
        self.models_without_reasoning.lock().insert(model.to_owned());
    }

    async fn check_handshake(&self) -> Result<()> {
        let mut handshake_at = self.handshake_at.lock().await;
        if handshake_at.is_none_or(|at| at.elapsed() > HANDSHAKE_LIFETIME) {
            codex::check_sandbox(self).await?;
            *handshake_at = Some(Instant::now());
        }
        Ok(())
    }

    /// Refuses a model that the endpoint does not have. A list may leave aliases out, and an endpoint may have no list,
    /// so only a 404 for a model that its list lacks counts.
    async fn check_models_exist(&self, models: &[String], listed: &[String]) -> Result<()> {
        for model in models.iter().filter(|model| !listed.is_empty() && !listed.contains(model)) {
            let id: String = url::form_urlencoded::byte_serialize(model.as_bytes()).collect();
            let result =
                self.build_request(reqwest::Method::GET, &format!("models/{id}"))?.timeout(PROBE_TIMEOUT).send().await;
            let is_missing = result.is_ok_and(|response| response.status() == StatusCode::NOT_FOUND);
            ensure!(!is_missing, "the model endpoint has no model {}; correct models", quote_text(model));
        }
        Ok(())
    }

    /// Checks the credentials, and returns the models that the endpoint lists for them, if it lists any.
    async fn list_models(&self, inference: Inference) -> Result<Vec<String>> {
        let has_token = self.read_token()?.is_some();
        match inference {
            Inference::Codex if !has_token => return codex::check_login(self).await.map(|()| Vec::new()),
            Inference::Cliproxyapi => ensure!(
                has_token && self.upstream.is_some(),
                "cliproxyapi needs upstream and providerTokenFile; set both"
            ),
            _ => ensure!(
                has_token || self.upstream.is_some(),
                "set providerTokenFile, or an upstream that takes x402 payments"
            ),
        }
        let result = self.build_request(reqwest::Method::GET, "models")?.timeout(PROBE_TIMEOUT).send().await;
        match result {
            Ok(response) if response.status() == StatusCode::UNAUTHORIZED => {
                bail!(
                    "the model endpoint rejects the key; correct {}",
                    self.token_file.as_ref().map_or("providerTokenFile", |(setting, _)| setting)
                )
            }
            Ok(response) => {
                let body = web::read_body(response, MAX_MODEL_LIST_BYTES, None).await.bytes;
                let listing: serde_json::Value = serde_json::from_slice(&body).unwrap_or_default();
                let entries = listing["data"].as_array().into_iter().flatten();
                Ok(entries.filter_map(|entry| entry["id"].as_str().map(String::from)).collect())
            }
            Err(error) => {
                bail!("the model endpoint cannot be reached ({}); check upstream", web::describe_error(error))
            }
        }
    }
}
