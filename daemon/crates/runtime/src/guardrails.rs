//! Stores and loads the guardrails that the owner signed.

use std::sync::Arc;

use alloy::primitives::Bytes;
use companion_chain::Chain;
use companion_chain::rpc::RpcError;
use companion_contracts::v1::Eip712Message;
use companion_core::DAY;
use companion_core::approval::{GuardrailRules, OwnerMessage};
use companion_core::error::{Code, Result, build_argument_error};
use companion_core::policy::guardrails::Guardrails;
use companion_core::tree::Tree;
use companion_core::tree_info::TreeInfo;
use companion_store::home::{GUARDRAILS_FILE, Home, build_storage_error};
use serde::{Deserialize, Serialize};

use crate::approvals::verify_owner_signature;
use crate::shared_ledger::SharedLedger;

const MAX_RULES_BYTES: usize = 256 << 10;

/// Guardrails with the owner's signature, as they are sent and stored.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct SignedGuardrails {
    /// The JSON text.
    pub rules: String,
    /// Unix milliseconds, and their version. Only a later one replaces it, so that old rules cannot be sent again.
    pub issued_at: u64,
    /// The version that they replace, zero for none. Without it they replace any.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub replaces: Option<u64>,
    /// The owner's signature of `GuardrailChange`, or of `GuardrailRules` if `replaces` is `None`.
    pub signature: Bytes,
}

/// Keeps the guardrails file and the rules in force in step.
pub struct GuardrailStore {
    home: Home,
    chain: Arc<Chain>,
    ledger: Arc<SharedLedger>,
    is_dev: bool,
    /// Held across each read or write of the file and the matching change of the ledger, so that they cannot disagree.
    file_lock: tokio::sync::Mutex<()>,
}

impl GuardrailStore {
    pub(crate) fn new(home: Home, chain: Arc<Chain>, ledger: Arc<SharedLedger>, is_dev: bool) -> Self {
        Self { home, chain, ledger, is_dev, file_lock: Default::default() }
    }

    /// Replaces the guardrails.
    pub async fn set_guardrails(&self, signed: SignedGuardrails) -> Result<()> {
        if signed.rules.len() > MAX_RULES_BYTES {
            return Err(build_argument_error(
                format!("Guardrails are at most {} KiB.", MAX_RULES_BYTES >> 10),
                "Shorten the lists.",
            ));
        }
        let guardrails = Guardrails::parse_new_rules(&signed.rules)?;
        let tree = self.ledger.get_tree()?;
        verify_owner_signature(&self.chain, &tree, &signed.build_message(&tree.info), signed.signature.clone()).await?;
        let _file_lock = self.file_lock.lock().await;
        let version = self.get_version();
        signed.replaces.map_or(Ok(()), |replaces| check_version(replaces, version))?;
        if signed.issued_at <= version || (signed.issued_at / 1000).abs_diff(self.ledger.get_unix_time()) > DAY {
            return Err(Code::Forbidden.with_message("These guardrails are out of date.", "Sign them again."));
        }
        // No `await` separates the two changes, so a cancelled call makes both or neither.
        self.home.write_json(GUARDRAILS_FILE, &signed).map_err(build_storage_error)?;
        let guardrails = self.apply_guardrail_defaults(guardrails);
        self.ledger.update_state(|ledger| ledger.rules.guardrails = guardrails);
        Ok(())
    }

    /// The version of the guardrails in force: zero if there are none, or if they are damaged.
    pub fn get_version(&self) -> u64 {
        let is_damaged = self.ledger.read_state(|ledger| ledger.rules.guardrails.get_load_error().is_some());
        if is_damaged { 0 } else { get_stored_version(&self.home) }
    }

    /// Puts the stored guardrails in force. If they are damaged or not the owner's, everything stays blocked.
    pub(crate) async fn load_guardrails(&self, tree: &Tree) -> Result<(), RpcError> {
        let _file_lock = self.file_lock.lock().await;
        let guardrails = read_guardrails(&self.home, &self.chain, &tree.info).await?;
        if let Some(load_error) = guardrails.get_load_error() {
            tracing::error!("{load_error} Run `companion owner guardrails`");
        }
        self.ledger.update_state(|ledger| ledger.rules.guardrails = self.apply_guardrail_defaults(guardrails));
        Ok(())
    }

    fn apply_guardrail_defaults(&self, guardrails: Guardrails) -> Guardrails {
        if self.is_dev { guardrails.with_dev_defaults() } else { guardrails }
    }
}

impl SignedGuardrails {
    /// Reads the signed guardrails from `home`. `None` if the file does not exist.
    pub fn read_file(home: &Home) -> anyhow::Result<Option<Self>> {
        home.read_json(GUARDRAILS_FILE)
    }

    fn build_message(&self, tree: &TreeInfo) -> OwnerMessage {
        let rules = GuardrailRules { root: tree.root, rules: self.rules.clone(), issued_at: self.issued_at };
        OwnerMessage::from_guardrails(rules, self.replaces)
    }
}

/// Reads the guardrails in `home`. If they are invalid, returns deny-all guardrails with the load error. An RPC error
/// says nothing about the file, so it is propagated.
pub async fn read_guardrails(home: &Home, chain: &Chain, tree: &TreeInfo) -> Result<Guardrails, RpcError> {
    let close = |cause: &str| {
        Guardrails::from_load_error(format!(
            "{GUARDRAILS_FILE} is damaged: {cause}. Every payment is blocked until the owner signs guardrails again."
        ))
    };
    let signed = match SignedGuardrails::read_file(home) {
        Ok(Some(signed)) => signed,
        Ok(None) => return Ok(Guardrails::default()),
        Err(error) => return Ok(close(&error.root_cause().to_string())),
    };
    let digest = signed.build_message(tree).compute_digest(&chain.get_controller_domain());
    Ok(match chain.verify_signature(tree.owner, digest, signed.signature).await? {
        Some(_) => Guardrails::from_json(&signed.rules).unwrap_or_else(|error| close(&error.message)),
        None => close("it does not have the owner's signature"),
    })
}

/// The version of the guardrails file in `home`: zero if there is none, or if it cannot be read.
pub fn get_stored_version(home: &Home) -> u64 {
    SignedGuardrails::read_file(home).ok().flatten().map_or(0, |signed| signed.issued_at)
}

/// Fails with `GuardrailsChanged` unless `replaces`, the version that a change is based on, equals `current`.
pub fn check_version(replaces: u64, current: u64) -> Result<()> {
    if replaces == current {
        return Ok(());
    }
    Err(Code::GuardrailsChanged.with_message(
        "The guardrails have changed since these rules were written, and signing them would undo that change.",
        "Load the current guardrails, and make your change again.",
    ))
}
