//! One life of the daemon: the real services and journal, on a Tokio runtime whose time the simulation advances.

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use alloy::primitives::{Address, U256, keccak256};
use companion_chain::Chain;
use companion_chain::rpc::Rpc;
use companion_contracts::deployment::Deployment;
use companion_contracts::v1::Eip712Message;
use companion_core::action::{Action, TokenAmount};
use companion_core::approval::{GuardrailRules, OwnerMessage};
use companion_core::evidence::LogPattern;
use companion_core::operation::{Operation, OperationHeader};
use companion_core::purchase::{Purchase, WebRequest};
use companion_platform::limiter::ConnectionBudget;
use companion_runtime::follower::Follower;
use companion_runtime::guardrails::SignedGuardrails;
use companion_runtime::{Runtime, Settings, evidence, history, sender};
use companion_signer::mnemonic::Mnemonic;
use companion_signer::{Keys, sign_digest};
use companion_store::home::{GUARDRAILS_FILE, Home, JOURNAL_FILE};
use companion_store::journal::{Journal, Write};

use crate::chain::{CONTROLLER, VAULTS, get_network, get_token};
use crate::node;
use crate::seller::Seller;
use crate::world::{Order, Route, SharedWorld, get_payee, get_unix_time};

static MNEMONIC: LazyLock<Mnemonic> =
    LazyLock::new(|| Mnemonic::parse_phrase("test test test test test test test test test test test junk").unwrap());
/// It lists no contracts, so that no code is checked.
static DEPLOYMENT: Deployment =
    Deployment { contracts: Vec::new(), controller: CONTROLLER, lens: CONTROLLER, name_resolver: CONTROLLER };

/// Binds `home` to the tree, with guardrails that allow everything. Returns the agents of `VAULTS`.
pub(crate) fn set_up_home(home: &Home) -> [Address; 2] {
    let chain_id = get_network().chain_id;
    home.write_binding(chain_id, CONTROLLER, Some(VAULTS[0])).unwrap();
    let rules = r#"{"allowDomains": ["*"], "allowRecipients": ["*"], "allowPockets": true}"#;
    let message = OwnerMessage::Guardrails(GuardrailRules { root: VAULTS[0], rules: rules.into(), issued_at: 1 });
    let signature =
        sign_digest(&MNEMONIC.derive_operator().unwrap(), message.compute_digest(&DEPLOYMENT.build_domain(chain_id)));
    home.write_json(
        GUARDRAILS_FILE,
        &SignedGuardrails { rules: rules.into(), issued_at: 1, replaces: None, signature },
    )
    .unwrap();
    let keys = Keys::new(&MNEMONIC, get_network(), &DEPLOYMENT).unwrap();
    [keys.get_operator_address(), keys.derive_child_agent(VAULTS[0], "child", 0)]
}

pub(crate) async fn start_daemon(home: &Home, world: &SharedWorld) -> Arc<Runtime> {
    let keys = Keys::new(&MNEMONIC, get_network(), &DEPLOYMENT).unwrap();
    let journal = Journal::open(&home.get_file_path(JOURNAL_FILE), keys.derive_journal_cipher()).await.unwrap();
    // SQLite's thread outlives a simulated crash. This write waits for a commit that it may still be running.
    journal.enqueue_writes([Write::from_meta("started", &get_unix_time())]);
    journal.flush_writes().await.unwrap();
    let settings = Settings {
        writes_enabled: true,
        is_dev: false,
        services: Vec::new(),
        child_gas_wei: None,
        connections: ConnectionBudget { inbound: 100, outbound: 100 },
        fee_ceiling: u64::MAX.into(),
        clock: get_unix_time,
        describe_operation: Arc::new(|_| serde_json::json!({})),
    };
    let rpc = Rpc::from_transports([("https://node.test".parse().unwrap(), node::build_transport(world.clone()))]);
    let chain = Chain::new(rpc, get_network(), &DEPLOYMENT);
    let runtime =
        Runtime::start_services(home.clone(), settings, chain, journal, keys, Box::new(Seller(world.clone())))
            .await
            .unwrap();
    tokio::spawn(Follower::new(&runtime, None).run_follower());
    tokio::spawn(history::run_indexer(runtime.clone()));
    tokio::spawn(evidence::run_verifier(runtime.clone()));
    tokio::spawn(sender::run_sender(runtime.clone()));
    runtime.polls.request_poll();
    runtime
}

pub(crate) fn build_header(runtime: &Runtime, index: usize, order: Order) -> OperationHeader {
    let (key, vault) = (format!("order-{index}"), VAULTS[order.vault_index]);
    let path = ["", "child"][order.vault_index];
    OperationHeader {
        id: runtime.keys.derive_operation_id(vault, &key),
        fingerprint: keccak256(&key),
        key,
        kind: "order".into(),
        caller: path.into(),
        actor: path.into(),
        vault,
        created_at: get_unix_time(),
    }
}

/// Calls the daemon as a tool does. A refusal is a valid outcome.
pub(crate) async fn submit_order(runtime: Arc<Runtime>, index: usize, order: Order) {
    let header = build_header(&runtime, index, order);
    let price = TokenAmount { asset: get_token(), amount: U256::from(order.price) };
    let operation = if order.route == Route::Intent {
        Operation::new(header.clone(), Some(Action::Pay { payee: get_payee(index), price }), None)
    } else {
        let request = WebRequest::from_url(format!("https://seller-{index}.test/{index}").parse().unwrap());
        Operation::new(header.clone(), None, Some(Purchase::new(request, price, None)))
    };
    let pattern = LogPattern::from_purchase(price);
    let _ =
        runtime.operations.submit_operation(header, &pattern, async { Ok(operation) }, Duration::from_secs(40)).await;
}
