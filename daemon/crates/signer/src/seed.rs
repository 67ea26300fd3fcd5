//! The BIP-39 seed of a mnemonic, and its standard accounts.

use std::num::NonZeroU32;

use alloy::signers::k256::ecdsa::SigningKey;
use alloy::signers::local::Secp256k1Signer;
use anyhow::Result;
use coins_bip32::xkeys::XPriv;
use ring::pbkdf2;
use zeroize::Zeroizing;

const ROUNDS: NonZeroU32 = NonZeroU32::new(2048).unwrap();

/// A BIP-39 seed. Deriving it is slow by design, so it is derived once for all keys at startup.
pub struct Seed(Zeroizing<[u8; 64]>);

impl Seed {
    /// Derives the seed of `phrase`, a valid English mnemonic with single spaces between its words.
    pub fn new(phrase: &str) -> Self {
        let mut seed = Zeroizing::new([0; 64]);
        pbkdf2::derive(pbkdf2::PBKDF2_HMAC_SHA512, ROUNDS, b"mnemonic", phrase.as_bytes(), &mut *seed);
        Self(seed)
    }

    /// The account that wallets show at this index.
    pub fn derive_account(&self, index: u32) -> Result<Secp256k1Signer> {
        let key = XPriv::root_from_seed(self.expose_secret(), None)?
            .derive_path(format!("m/44'/60'/0'/0/{index}").as_str())?;
        Ok(Secp256k1Signer::from_slice(&AsRef::<SigningKey>::as_ref(&key).to_bytes())?)
    }

    pub(super) fn expose_secret(&self) -> &[u8] {
        &*self.0
    }
}
