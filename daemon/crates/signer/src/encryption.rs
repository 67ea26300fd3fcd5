//! Encrypts the mnemonic at rest: ChaCha20-Poly1305 under a key derived from a passphrase with PBKDF2.

use std::num::NonZeroU32;

use alloy::primitives::{B256, Bytes};
use anyhow::{Result, anyhow, ensure};
use ring::aead::{Aad, CHACHA20_POLY1305, LessSafeKey, Nonce, UnboundKey};
use ring::pbkdf2;
use serde::{Deserialize, Serialize};
use zeroize::Zeroizing;

/// PBKDF2 iterations for a passphrase that a person chose.
pub const PASSPHRASE_ITERATIONS: NonZeroU32 = NonZeroU32::new(600_000).unwrap();
/// PBKDF2 iterations for a passphrase of 256 random bits, where key stretching would only slow startup.
pub const RANDOM_KEY_ITERATIONS: NonZeroU32 = NonZeroU32::MIN;

/// The content of a key file.
#[derive(Debug, Serialize, Deserialize)]
pub struct EncryptedSecret {
    version: u8,
    iterations: NonZeroU32,
    salt: B256,
    ciphertext: Bytes,
}

impl EncryptedSecret {
    /// Encrypts `secret` under `passphrase` with a random salt.
    pub fn new(secret: &str, passphrase: &str, iterations: NonZeroU32) -> Self {
        let salt = B256::from(rand::random::<[u8; 32]>());
        let mut text = secret.as_bytes().to_vec();
        let (key, nonce) = derive_cipher(passphrase, salt, iterations);
        key.seal_in_place_append_tag(nonce, Aad::empty(), &mut text).expect("the secret is short");
        Self { version: 1, iterations, salt, ciphertext: text.into() }
    }

    /// Decrypts the secret. Fails if `passphrase` is wrong, the file is corrupt or its version is unknown.
    pub fn decrypt_secret(&self, passphrase: &str) -> Result<Zeroizing<String>> {
        ensure!(self.version == 1, "the key was sealed by a later release; upgrade Companion");
        let mut text = Zeroizing::new(self.ciphertext.to_vec());
        let (key, nonce) = derive_cipher(passphrase, self.salt, self.iterations);
        let secret = key.open_in_place(nonce, Aad::empty(), &mut text);
        let secret = secret.map_err(|_| anyhow!("the passphrase is wrong, or the sealed key is damaged"))?;
        Ok(std::str::from_utf8(secret)?.to_owned().into())
    }
}

/// Each salt gives a key that encrypts once, so a fixed nonce is safe.
fn derive_cipher(passphrase: &str, salt: B256, iterations: NonZeroU32) -> (LessSafeKey, Nonce) {
    let mut key = Zeroizing::new([0; 32]);
    pbkdf2::derive(pbkdf2::PBKDF2_HMAC_SHA256, iterations, &salt[..], passphrase.as_bytes(), &mut *key);
    let key = UnboundKey::new(&CHACHA20_POLY1305, &*key).expect("the key has the cipher's length");
    (LessSafeKey::new(key), Nonce::assume_unique_for_key([0; 12]))
}
