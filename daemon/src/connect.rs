//! Connects to the chain of a home and its config, and binds loopback ports.

use std::net::{Ipv4Addr, TcpListener};
use std::time::Duration;

use alloy::primitives::{Address, address};
use anyhow::{Context, Result, bail, ensure};
use companion_chain::Chain;
use companion_chain::rpc::Rpc;
use companion_contracts::deployment::Deployment;
use companion_contracts::network::{NETWORKS, Network};
use companion_core::text::format_list;
use companion_store::home::Home;
use tokio::time::timeout;
use url::Url;

use crate::config::Config;

/// An earlier system with the same tool names and config keys, and another ABI.
const KANOKI_CONTROLLER: Address = address!("eB2041B486D66aB91140FFcF54B66513D8eC40c8");
const CHAIN_ID_TIMEOUT: Duration = Duration::from_secs(2);
const PORTS_FILE: &str = "ports.json";
/// Below the range that the system hands to outgoing connections, so that a remembered port stays free.
const PORTS: std::ops::Range<u16> = 20_000..32_000;

/// Determines the network, and rejects one that the config contradicts. A bound home needs no RPC call for that;
/// each node's chain id is verified before its responses are used.
pub(crate) async fn connect_chain(home: &Home, config: &Config, urls: Option<Vec<Url>>) -> Result<Chain> {
    check_controller(config)?;
    let (binding, named) = (home.read_binding()?, config.resolve_network()?);
    let bound = binding.and_then(|binding| Network::find_by_chain_id(binding.chain_id));
    let deployment = get_home_deployment(home)?;
    if let Some((named, bound)) = named.zip(bound).filter(|(named, bound)| named.chain_id != bound.chain_id) {
        bail!("network: this home belongs to {}, not {}; use another --home", bound.name, named.name);
    }
    let expected = bound.or(named).or(urls.is_none().then_some(&NETWORKS[0]));
    let urls = urls.map_or_else(|| expected.iter().map(|network| network.rpc_url.parse()).collect(), Ok)?;
    let rpc = Rpc::new(urls);
    if let Some(network) = bound {
        return Ok(Chain::new(rpc, network, deployment));
    }
    let (served, node) =
        rpc.get_chain_id().await.context("the chain cannot be read; check rpcUrl, or use --dev for a local chain")?;
    expected.map_or(Ok(()), |expected| check_chain_id(node, served, expected))?;
    let network = Network::find_by_chain_id(served).with_context(|| {
        let known = format_list(NETWORKS.iter().map(|network| format!("{} ({})", network.name, network.chain_id)));
        format!(
            "{node} serves chain {served}. The contracts are unaudited, so Companion runs only on {known}; correct rpcUrl"
        )
    })?;
    Ok(Chain::new(rpc, network, deployment))
}

/// The deployment that `home` is bound to, or the current one for an unused home.
pub(crate) fn get_home_deployment(home: &Home) -> Result<&'static Deployment> {
    let controller = home.read_binding()?.map_or(Deployment::get_current().controller, |binding| binding.controller);
    Deployment::find_by_controller(controller).with_context(|| {
        format!(
            "this home belongs to the controller at {controller}, which this release does not know; use another --home"
        )
    })
}

/// Rejects a node that reports another chain id. No response is accepted, so that a daemon starts during an outage.
pub(crate) async fn check_served_chain(chain: &Chain) -> Result<()> {
    let served = timeout(CHAIN_ID_TIMEOUT, chain.rpc.get_chain_id()).await.ok().and_then(Result::ok);
    served.map_or(Ok(()), |(served, node)| check_chain_id(node, served, chain.network))
}

/// Refuses a `controller` setting that is not ours.
pub(crate) fn check_controller(config: &Config) -> Result<()> {
    let Some(controller) = config.parse_controller()? else { return Ok(()) };
    ensure!(
        controller != KANOKI_CONTROLLER,
        "controller: {controller} is Kanoki's, whose trees Companion cannot use. Take the funds out with Kanoki, remove \
         controller and rootId from the config, and run `companion setup`"
    );
    ensure!(
        Deployment::find_by_controller(controller).is_some(),
        "controller: {controller} is not this release's, {}; leave the setting out",
        Deployment::get_current().controller
    );
    Ok(())
}

/// Listens on the configured loopback port, or else on the one that this home used last time for this purpose.
pub(crate) fn bind_listener(home: &Home, purpose: &str, configured: Option<u16>) -> Result<TcpListener> {
    if let Some(port) = configured {
        return bind_port(port)
            .with_context(|| format!("port: cannot listen on {port}; stop what uses it, or choose another"));
    }
    let mut ports: std::collections::BTreeMap<String, u16> =
        home.read_json(PORTS_FILE).ok().flatten().unwrap_or_default();
    if let Some(listener) = ports.get(purpose).and_then(|port| bind_port(*port).ok()) {
        return Ok(listener);
    }
    let listener = bind_free_port()?;
    ports.insert(purpose.to_owned(), listener.local_addr()?.port());
    home.write_json(PORTS_FILE, &ports).map(|()| listener)
}

/// Listens on some free loopback port.
pub(crate) fn bind_free_port() -> Result<TcpListener> {
    (0..100).find_map(|_| bind_port(rand::random_range(PORTS)).ok()).context("there is no free loopback port")
}

/// Listens on one loopback port.
pub(crate) fn bind_port(port: u16) -> std::io::Result<TcpListener> {
    TcpListener::bind((Ipv4Addr::LOCALHOST, port))
}

fn check_chain_id(node: &str, served: u64, expected: &Network) -> Result<()> {
    ensure!(
        served == expected.chain_id,
        "{node} serves chain {served}, but this home and config are for {} ({}); correct rpcUrl or network",
        expected.name,
        expected.chain_id
    );
    Ok(())
}
