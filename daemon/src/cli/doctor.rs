//! `companion doctor`: read-only checks. Each failure message includes its fix.

use std::path::Path;

use alloy::primitives::{Address, U256};
use anyhow::{Context as _, Result, anyhow, bail, ensure};
use companion_api::workers::WorkerChecks;
use companion_chain::{Chain, DeploymentStatus};
use companion_core::DAY;
use companion_core::asset::format_ether;
use companion_core::policy::mandates::check_active;
use companion_core::text::format_date;
use companion_core::tree::Tree;
use companion_mcp::home::check_private_permissions;
use companion_platform::clock::get_unix_time;
use companion_platform::files::read_text;
use companion_runtime::follower::MAX_HEAD_AGE;
use companion_runtime::guardrails::read_guardrails;
use companion_runtime::history::Cursor;
use companion_runtime::warnings::{LOW_GAS_CHILD_COUNT, PRUNED_NODE_MESSAGE, describe_gaps};
use companion_signer::derive_journal_cipher;
use companion_signer::mnemonic::Mnemonic;
use companion_store::home::{CONFIG_FILE, JOURNAL_FILE};
use companion_store::journal::Journal;
use serde::Serialize;
use serde_json::json;

use super::context::Context;
use super::terminal::{ReportedError, print_json, print_table};
use crate::daemon;
use crate::install::clients::Client;
use crate::install::service::{Unit, get_linger_command};
use crate::install::{capture_output, wsl};

#[derive(Default, Serialize)]
struct Report {
    checks: Vec<CheckResult>,
}

#[derive(Serialize)]
struct CheckResult {
    name: String,
    /// `ok`, `warn` or `fail`.
    status: &'static str,
    detail: String,
}

pub(super) async fn run_doctor(context: Result<Context>, is_json_output: bool) -> Result<()> {
    let mut report = Report::default();
    let context = match context {
        Ok(context) => context,
        Err(error) => {
            report.record_required("config", Err(error));
            return report.print_report(is_json_output);
        }
    };
    report.record_required("modes", check_modes(context.home.path()));
    let free_space = format!("{} MiB are free", context.home.get_free_bytes() >> 20);
    if context.home.path().exists() {
        report.record_required(
            "disk",
            context.home.describe_low_disk().map_or(Ok(free_space), |message| Err(anyhow!(message))),
        );
    }
    let is_configured = report.record_required("config", check_config(&context));
    let operator = Mnemonic::load_from_home(&context.home).and_then(|mnemonic| {
        Ok(mnemonic.context("this home has no key yet; run `companion setup`")?.derive_operator()?.address())
    });
    let operator = report.record_check("key", operator, |operator| format!("the operator is {operator}"));
    if is_configured {
        let reached = report
            .record_check("rpc", context.connect_chain().await, |(chain, _)| chain.rpc.get_node_label().to_owned());
        if let Some((chain, devnet)) = reached {
            report.check_chain(&context, &chain, operator).await;
            if let Some(devnet) = devnet {
                devnet.stop_anvil().await;
            }
        }
        if context.config.inference.is_some() {
            report.check_workers(&context, true).await?;
        }
    }
    let stopped = || anyhow!("it is not running; run `companion start` or `companion service install`");
    report.record_advisory("daemon", context.is_running().await.then(|| "it is running".into()).ok_or_else(stopped));
    report.record_advisory("mcp", check_registration(&context));
    if Unit::get_path().is_ok_and(|path| path.exists()) {
        report.record_advisory("linger", check_linger());
    }
    if wsl::get_distribution().is_some() {
        let no_systemd_error = || {
            anyhow!(
                "WSL runs no systemd; put `[boot]` and `systemd=true` in /etc/wsl.conf, then run `wsl.exe --shutdown`"
            )
        };
        report.record_advisory(
            "wsl-systemd",
            Path::new("/run/systemd/system").exists().then(|| "it is running".into()).ok_or_else(no_systemd_error),
        );
        report.record_advisory("wsl-idle", check_idle_shutdown());
    }
    report.print_report(is_json_output)
}

pub(super) async fn check_workers(context: &Context) -> Result<()> {
    let mut report = Report::default();
    report.check_workers(context, false).await?;
    report.print_report(context.is_json_output)
}

impl Report {
    async fn check_chain(&mut self, context: &Context, chain: &Chain, operator: Option<Address>) {
        let (network, head) = (chain.network, chain.get_head().await.context("check rpcUrl"));
        let Some(head) = self.record_check("chain", head, |head| {
            format!("{} ({}), block {}", network.name, network.chain_id, head.number)
        }) else {
            return;
        };
        let skew = get_unix_time().abs_diff(head.timestamp);
        let skew_error = || {
            anyhow!(
                "the latest block is {skew} s from this machine's time; set the clock (WSL: `sudo hwclock -s`), or change rpcUrl"
            )
        };
        self.record_required(
            "clock",
            (skew <= MAX_HEAD_AGE).then(|| format!("within {skew} s of the latest block")).ok_or_else(skew_error),
        );
        let code = chain.check_deployment().await.map_err(Into::into).and_then(|deployment| match deployment {
            DeploymentStatus::Complete => Ok("the contracts are this release's".into()),
            DeploymentStatus::Missing => {
                bail!("the contracts are not on this network yet; run `companion deploy` or `companion setup`")
            }
            DeploymentStatus::CodeMismatch(contract) => bail!("{contract} has other code; check rpcUrl"),
        });
        let (true, Some(operator)) = (self.record_required("code", code), operator) else { return };
        let tree = load_home_tree(context, chain, operator).await;
        let Some(tree) = self
            .record_check("binding", tree, |tree| format!("root {} of owner {}", tree.get_root().id, tree.info.owner))
        else {
            return;
        };
        let gas = async {
            let (balance, (base_fee, tip)) = (chain.get_ether_balance(operator).await?, chain.get_gas_prices().await?);
            let low_gas = LOW_GAS_CHILD_COUNT * chain.measure_gas_schedule().await?.estimate_child_gas();
            let is_enough = balance > U256::from(low_gas) * U256::from(base_fee + tip);
            ensure!(is_enough, "the operator has only {}; send ether to {operator}", format_ether(balance));
            Ok(format_ether(balance))
        };
        self.record_required("gas", gas.await);
        self.record_required("guardrails", check_guardrails(context, chain, &tree).await);
        self.record_advisory("logs", check_logs(chain, &tree).await);
        self.record_advisory("history", check_history(context).await);
        let expiry = tree.get_root().mandate.expires_at;
        self.record_required(
            "state",
            check_active(&tree, get_unix_time(), tree.get_root()).map(|()| "active".into()).map_err(|it| {
                anyhow!(
                    "{} {}",
                    it.message,
                    it.hint.replace("Ask the owner to resume it", "Run `companion owner resume`")
                )
            }),
        );
        let expiry_warning =
            || anyhow!("the mandate ends at {}; extend expiresAt with `companion owner mandate`", format_date(expiry));
        self.record_advisory(
            "expiry",
            (expiry > get_unix_time() + 7 * DAY).then(|| format_date(expiry)).ok_or_else(expiry_warning),
        );
    }

    /// With `asks_daemon`, uses a running daemon's results, since a service has other groups and environment variables.
    async fn check_workers(&mut self, context: &Context, asks_daemon: bool) -> Result<()> {
        let daemon_reply = if asks_daemon { context.get_json("/v1/worker-checks").await.ok() } else { None };
        let checks = match daemon_reply {
            Some(WorkerChecks { checks }) => checks,
            None => context.config.build_worker_setup(&context.home)?.run_checks().await,
        };
        for check in checks {
            self.record_required(&check.name, check.problem.map_or(Ok(String::new()), |message| Err(anyhow!(message))));
        }
        Ok(())
    }

    fn record_check<T>(&mut self, name: &str, outcome: Result<T>, describe: impl FnOnce(&T) -> String) -> Option<T> {
        let (status, detail) =
            outcome.as_ref().map_or_else(|error| ("fail", format!("{error:#}")), |found| ("ok", describe(found)));
        self.checks.push(CheckResult { name: name.to_owned(), status, detail });
        outcome.ok()
    }

    fn record_required(&mut self, name: &str, outcome: Result<String>) -> bool {
        self.record_check(name, outcome, String::clone).is_some()
    }

    fn record_advisory(&mut self, name: &str, outcome: Result<String>) {
        if !self.record_required(name, outcome) {
            self.checks.last_mut().expect("it was just added").status = "warn";
        }
    }

    fn print_report(self, is_json_output: bool) -> Result<()> {
        let is_healthy = self.checks.iter().all(|check| check.status != "fail");
        if is_json_output {
            print_json(&json!({"ok": is_healthy, "checks": self.checks}));
        } else {
            print_table(
                self.checks.into_iter().map(|it| [it.status.to_owned(), it.name, it.detail.replace('\n', " ")]),
            );
        }
        if is_healthy { Ok(()) } else { Err(ReportedError.into()) }
    }
}

/// Checks that the files in `home` are private. The config file is exempt: the directory's mode already protects it.
fn check_modes(home: &Path) -> Result<String> {
    for entry in
        std::fs::read_dir(home).into_iter().flatten().flatten().filter(|entry| entry.file_name() != CONFIG_FILE)
    {
        check_private_permissions(&entry.path(), &entry.metadata()?)?;
    }
    Ok(format!("{} is private", home.display()))
}

fn check_config(context: &Context) -> Result<String> {
    daemon::check_config(&context.home, &context.config)?;
    Ok(context.config_file.as_ref().map_or("no file, so the defaults apply".into(), |file| file.display().to_string()))
}

async fn load_home_tree(context: &Context, chain: &Chain, operator: Address) -> Result<Tree> {
    let root = match context.home.read_binding()?.and_then(|binding| binding.root) {
        Some(root) => root,
        None => {
            let owner: Option<Address> = context.home.read_json(companion_store::home::OWNER_FILE)?;
            let tree = chain.list_operated_trees(operator, owner).await?.pop();
            tree.context("no tree has this operator; run `companion setup`")?.root
        }
    };
    let tree = chain
        .read_partial_tree(&root.to_string(), &[])
        .await?
        .context("this chain lacks the home's tree; check rpcUrl")?;
    ensure!(
        tree.info.operator == operator,
        "the tree's operator is now {}; use that key's home, or `companion owner rebind`",
        tree.info.operator
    );
    Ok(tree)
}

async fn check_guardrails(context: &Context, chain: &Chain, tree: &Tree) -> Result<String> {
    match read_guardrails(&context.home, chain, &tree.info).await?.get_load_error() {
        Some(load_error) => bail!("{load_error} Run `companion owner guardrails`"),
        None => Ok("the owner's, or the defaults".into()),
    }
}

async fn check_logs(chain: &Chain, tree: &Tree) -> Result<String> {
    ensure!(!chain.is_pruned(&tree.info).await?, PRUNED_NODE_MESSAGE);
    Ok("the node has them from the tree's creation".into())
}

async fn check_history(context: &Context) -> Result<String> {
    if let (true, Some(mnemonic)) = (context.home.has_file(JOURNAL_FILE)?, Mnemonic::load_from_home(&context.home)?) {
        let journal =
            Journal::open_read_only(&context.home.get_file_path(JOURNAL_FILE), derive_journal_cipher(&mnemonic));
        if let Some(message) = Cursor::load_cursor(&journal).await?.and_then(|cursor| describe_gaps(cursor.get_gaps()))
        {
            bail!(message);
        }
    }
    Ok("no gap is known".into())
}

fn check_registration(context: &Context) -> Result<String> {
    let sides = [false].into_iter().chain(wsl::get_distribution().map(|_| true));
    let mut registered = Vec::new();
    for (client, is_on_windows) in sides.flat_map(|side| Client::ALL.map(|client| (client, side))) {
        let Ok(file) = client.get_config_path(is_on_windows) else { continue };
        let Some(launch) = client.find_entry(&file)? else { continue };
        let is_current = launch.args.iter().any(|argument| Path::new(argument) == context.home.path())
            && (is_on_windows || Path::new(&launch.command).exists());
        ensure!(
            is_current,
            "{} names another home or launcher; run `companion mcp install {}{}`",
            file.display(),
            client.as_str(),
            if is_on_windows { " --wsl" } else { "" }
        );
        registered.push(client.as_str());
    }
    ensure!(!registered.is_empty(), "no client has the launcher; run `companion mcp install`");
    Ok(registered.join(", "))
}

fn check_linger() -> Result<String> {
    let user = rustix::process::getuid().as_raw().to_string();
    let lingers = capture_output("loginctl", &["show-user", &user, "--property=Linger", "--value"])
        .is_ok_and(|answer| answer == "yes");
    ensure!(lingers, "the service stops when you log out; run `{}`", get_linger_command());
    Ok("the service outlasts your login".into())
}

fn check_idle_shutdown() -> Result<String> {
    let settings =
        wsl::find_windows_profile().and_then(|profile| read_text(&profile.join(".wslconfig"))).unwrap_or_default();
    let stays_up = settings.lines().any(|line| line.replace(' ', "").eq_ignore_ascii_case("instanceIdleTimeout=-1"));
    ensure!(
        stays_up,
        r"WSL stops when its last terminal closes; put `[general]` and `instanceIdleTimeout=-1` in %USERPROFILE%\.wslconfig"
    );
    Ok("WSL stays up".into())
}
