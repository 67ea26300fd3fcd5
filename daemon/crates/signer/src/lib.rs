//! The only module that signs for the daemon. It signs an operation only once the journal has it.

pub mod encryption;
pub mod mnemonic;
pub mod seed;

use std::collections::HashMap;
use std::sync::Arc;

use alloy::primitives::aliases::U40;
use alloy::primitives::{Address, B256, Bytes, U256};
use alloy::signers::SignerSync;
use alloy::signers::local::Secp256k1Signer;
use alloy::sol_types::{Eip712Domain, SolStruct};
use companion_contracts::deployment::Deployment;
use companion_contracts::network::Network;
use companion_contracts::standards::{SignedAuthorization, TransferWithAuthorization};
use companion_contracts::transaction::sign_transaction;
use companion_contracts::v1::{
    Authorization, Intent, SignedIntent, encode_approval_proof, encode_intent, encode_vault_signature,
};
use companion_core::authorization::TrackedAuthorization;
use companion_core::error::{Code, Result};
use companion_core::history::ChainEvent;
use companion_core::ledger::build_refund_authorization;
use companion_core::ledger::outbox::{Call, Fees};
use companion_core::operation::Operation;
use companion_core::tree::{Node, Tree};
use companion_store::journal::{JournalCipher, Stored};
use parking_lot::Mutex;
use ring::{aead, hkdf, hmac};
use zeroize::Zeroizing;

use self::mnemonic::Mnemonic;

/// Every key of one home on one network.
pub struct Keys {
    network: &'static Network,
    controller_domain: Eip712Domain,
    operator: Arc<Secp256k1Signer>,
    secret: hkdf::Prk,
    key_mac: hmac::Key,
    /// By vault, since deriving a public key costs as much as signing.
    agents: Mutex<HashMap<Address, Arc<Secp256k1Signer>>>,
}

impl Keys {
    /// Derives the keys of `mnemonic` for `network`, which sign for the controller of `deployment`.
    pub fn new(mnemonic: &Mnemonic, network: &'static Network, deployment: &Deployment) -> anyhow::Result<Self> {
        let seed = mnemonic.derive_seed();
        let secret = extract_secret(&seed);
        let key_mac = secret.expand(&[b"operation keys"], hmac::HMAC_SHA256).expect("the length is fixed").into();
        let operator = Arc::new(seed.derive_account(0)?);
        let controller_domain = deployment.build_domain(network.chain_id);
        Ok(Self { network, controller_domain, operator, secret, key_mac, agents: Mutex::default() })
    }

    /// The cipher of this home's journal.
    pub fn derive_journal_cipher(&self) -> JournalCipher {
        expand_journal_cipher(&self.secret)
    }

    /// The root's agent, which also pays for gas.
    pub fn get_operator_address(&self) -> Address {
        self.operator.address()
    }

    /// The on-chain key of an `operationKey`. It needs no journal, so a lost journal repeats no key.
    pub fn derive_operation_id(&self, caller: Address, operation_key: &str) -> B256 {
        B256::from_slice(hmac::sign(&self.key_mac, &[&caller[..], operation_key.as_bytes()].concat()).as_ref())
    }

    /// An HMAC of `text` that only this home can compute, for values that must survive a restart without being stored.
    pub fn compute_mac(&self, text: &str) -> B256 {
        self.derive_operation_id(Address::ZERO, text)
    }

    /// The agent of a child.
    pub fn derive_child_agent(&self, parent: Address, label: &str, epoch: u32) -> Address {
        self.derive_child_key(parent, label, epoch).address()
    }

    /// The address of the ephemeral account of operation `id`.
    pub fn derive_ephemeral_address(&self, id: B256) -> Address {
        self.derive_ephemeral_key(id).address()
    }

    /// Refuses a node whose agent is not one of this home's keys.
    pub fn check_agent(&self, tree: &Tree, node: &Node) -> Result<()> {
        self.get_agent_signer(tree, node).map(drop)
    }

    /// The intent of an admitted operation. Signing is deterministic, so the same record gives the same bytes.
    pub fn sign_intent(&self, operation: &Stored<Arc<Operation>>, tree: &Tree) -> Result<SignedIntent> {
        let admission = operation.state.as_admission().expect("only an admitted operation is signed");
        let (action, params) = operation.action.as_ref().and_then(encode_intent).expect("its action is relayed");
        let (vault, key, deadline) = (operation.header.vault, operation.header.id, U40::from(admission.spend.deadline));
        let intent = Intent { vault, epoch: admission.epoch, key, deadline, action: action as u8, params };
        let digest = intent.eip712_signing_hash(&self.controller_domain);
        let signature = sign_digest(&*self.get_agent_signer(tree, tree.require_node(vault)?)?, digest);
        Ok(SignedIntent { intent, signature, approval: encode_approval_proof(operation) })
    }

    /// Signs one of a purchase's authorizations: to the seller, or for a refund to the vault.
    pub fn sign_authorization(
        &self,
        operation: &Stored<Arc<Operation>>,
        authorization: &TrackedAuthorization,
        tree: &Tree,
    ) -> Result<SignedAuthorization> {
        let terms = operation.get_terms().expect("a paid purchase has terms");
        let is_refund = operation
            .get_ephemeral_account()
            .and_then(|account| account.refund)
            .is_some_and(|it| it.replay_key == authorization.replay_key);
        let vault = operation.header.vault;
        let message = build_transfer(authorization, if is_refund { vault } else { terms.payee }, terms.price.amount);
        if message.from != vault {
            return Ok(self.sign_as_ephemeral_account(operation.header.id, message));
        }
        let digest = message.eip712_signing_hash(&self.network.get_token_domain());
        let epoch = operation.state.as_admission().expect("only an admitted operation is signed").epoch;
        let consent = Authorization { digest, epoch }.eip712_signing_hash(&self.controller_domain);
        let agent_signature = sign_digest(&*self.get_agent_signer(tree, tree.require_node(vault)?)?, consent);
        let signature = encode_vault_signature(&message, &agent_signature, &encode_approval_proof(operation));
        Ok(SignedAuthorization { message, signature })
    }

    /// Signs the refund from the ephemeral account that `funding` funded. It can only pay the vault, so it needs no
    /// journal record.
    pub fn sign_refund(&self, funding: &ChainEvent) -> SignedAuthorization {
        let authorization = build_refund_authorization(funding.counterparty, funding.key);
        self.sign_as_ephemeral_account(funding.key, build_transfer(&authorization, funding.vault, funding.amount))
    }

    /// One of the operator's transactions, with its hash.
    pub fn sign_transaction(&self, nonce: u64, call: &Call, fees: Fees) -> (B256, Bytes) {
        sign_transaction(&self.operator, self.network.chain_id, nonce, call, U256::ZERO, fees)
    }

    fn sign_as_ephemeral_account(&self, id: B256, message: TransferWithAuthorization) -> SignedAuthorization {
        let signature =
            sign_digest(&self.derive_ephemeral_key(id), message.eip712_signing_hash(&self.network.get_token_domain()));
        SignedAuthorization { message, signature }
    }

    fn get_agent_signer(&self, tree: &Tree, node: &Node) -> Result<Arc<Secp256k1Signer>> {
        let signer = match tree.get_parent(node) {
            None => self.operator.clone(),
            Some(parent) => {
                let derive = || Arc::new(self.derive_child_key(parent.vault, &node.label, tree.info.epoch));
                self.agents.lock().entry(node.vault).or_insert_with(derive).clone()
            }
        };
        if signer.address() == node.agent {
            return Ok(signer);
        }
        Err(Code::NodeInactive.with_message(
            format!("The agent of \"{}\" is {}, and this daemon does not hold its key.", node.get_name(), node.agent),
            "Use the daemon that does. If there is none, a key may be stolen: tell the owner.",
        ))
    }

    /// The key of a child's agent. Only the demo, which simulates a stolen key, needs it outside this module.
    pub fn derive_child_key(&self, parent: Address, label: &str, epoch: u32) -> Secp256k1Signer {
        self.derive_key(&[b"child", &parent[..], &epoch.to_be_bytes(), label.as_bytes()].concat())
    }

    fn derive_ephemeral_key(&self, id: B256) -> Secp256k1Signer {
        self.derive_key(&[b"pocket", &id[..]].concat())
    }

    fn derive_key(&self, purpose: &[u8]) -> Secp256k1Signer {
        let mut key = Zeroizing::new([0; 32]);
        let info = [&self.network.chain_id.to_be_bytes(), purpose];
        self.secret.expand(&info, hkdf::HKDF_SHA256).and_then(|it| it.fill(&mut *key)).expect("the length is fixed");
        Secp256k1Signer::from_slice(&*key).expect("all but 2^-128 of 32-byte strings are keys")
    }
}

/// The cipher of the journal of a home with this `mnemonic`, on any network.
pub fn derive_journal_cipher(mnemonic: &Mnemonic) -> JournalCipher {
    expand_journal_cipher(&extract_secret(&mnemonic.derive_seed()))
}

fn extract_secret(seed: &seed::Seed) -> hkdf::Prk {
    hkdf::Salt::new(hkdf::HKDF_SHA256, b"companion").extract(seed.expose_secret())
}

fn expand_journal_cipher(secret: &hkdf::Prk) -> JournalCipher {
    JournalCipher::new(secret.expand(&[b"journal"], &aead::CHACHA20_POLY1305).expect("the length is fixed").into())
}

/// Signs `digest` and returns r, s, v.
pub fn sign_digest(signer: &Secp256k1Signer, digest: B256) -> Bytes {
    signer.sign_hash_sync(&digest).expect("a valid key signs any digest").as_bytes().into()
}

fn build_transfer(authorization: &TrackedAuthorization, to: Address, value: U256) -> TransferWithAuthorization {
    let (from, nonce) = (authorization.replay_key.account, authorization.replay_key.key);
    TransferWithAuthorization {
        from,
        to,
        value,
        validAfter: U256::ZERO,
        validBefore: U256::from(authorization.deadline),
        nonce,
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use companion_contracts::network::NETWORKS;

    use super::encryption::{EncryptedSecret, RANDOM_KEY_ITERATIONS};
    use super::*;

    const PHRASE: &str = "test test test test test test test test test test test junk";

    fn build_keys(network_index: usize) -> Keys {
        Keys::new(&Mnemonic::parse_phrase(PHRASE).unwrap(), &NETWORKS[network_index], Deployment::get_current())
            .unwrap()
    }

    #[test]
    fn the_operator_is_the_first_standard_account() {
        assert_eq!(build_keys(0).get_operator_address().to_string(), "0xf39Fd6e51aad88F6F4ce6aB8827279cffFb92266");
    }

    #[test]
    fn every_input_of_a_derivation_changes_its_result() {
        let keys = build_keys(0);
        let [first, second] = [1, 2].map(Address::repeat_byte);
        let agents = [
            keys.derive_child_agent(first, "a", 0),
            keys.derive_child_agent(second, "a", 0),
            keys.derive_child_agent(first, "b", 0),
            keys.derive_child_agent(first, "a", 1),
            build_keys(1).derive_child_agent(first, "a", 0),
            keys.derive_ephemeral_address(B256::ZERO),
            keys.derive_ephemeral_address(B256::repeat_byte(1)),
        ];
        assert_eq!(HashSet::from(agents).len(), agents.len());
        let ids =
            [(first, "a"), (second, "a"), (first, "b")].map(|(caller, key)| keys.derive_operation_id(caller, key));
        assert_eq!(HashSet::from(ids).len(), ids.len());
        assert_eq!(build_keys(0).derive_operation_id(first, "a"), ids[0]);
    }

    #[test]
    fn a_typed_phrase_is_normalized_and_never_repeated_in_an_error() {
        let typed = format!("1. {}\r\n", PHRASE.to_uppercase().replace(' ', ",\t"));
        assert_eq!(Mnemonic::parse_phrase(&typed).unwrap().expose_secret(), PHRASE);
        let error = Mnemonic::parse_phrase(&PHRASE.replace("junk", "zebra")).err().unwrap().to_string();
        assert!(error.contains("12 words") && !error.contains("zebra"), "{error}");
    }

    #[test]
    fn a_secret_decrypts_only_with_its_passphrase() {
        let encrypted = EncryptedSecret::new(PHRASE, "right", RANDOM_KEY_ITERATIONS);
        assert_eq!(*encrypted.decrypt_secret("right").unwrap(), PHRASE);
        assert!(encrypted.decrypt_secret("wrong").is_err());
    }
}
