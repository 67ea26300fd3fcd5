//! Encrypts the parts of the journal that may hold secrets, so that a copy of the file does not reveal them.

use ring::aead::{Aad, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};
use serde::Serialize;
use serde::de::DeserializeOwned;
use zeroize::Zeroizing;

use super::reads::from_json;

/// ChaCha20-Poly1305 under a key that derives from the home's mnemonic.
pub struct JournalCipher(LessSafeKey);

impl JournalCipher {
    /// A cipher with `key`, which must be used for nothing else.
    pub fn new(key: UnboundKey) -> Self {
        Self(LessSafeKey::new(key))
    }

    /// Returns a random nonce followed by the encrypted JSON of `value`.
    pub(super) fn encrypt_json(&self, value: &(impl Serialize + ?Sized)) -> Vec<u8> {
        let nonce: [u8; NONCE_LEN] = rand::random();
        let mut text = serde_json::to_vec(value).expect("records have only string keys");
        self.0
            .seal_in_place_append_tag(Nonce::assume_unique_for_key(nonce), Aad::empty(), &mut text)
            .expect("a record is below the cipher's size limit");
        [&nonce[..], &text].concat()
    }

    /// Reverses `encrypt_json`. Fails with `Decode` if `sealed` is corrupt or was encrypted under another key.
    pub(super) fn decrypt_json<T: DeserializeOwned>(&self, sealed: &[u8]) -> sqlx::Result<T> {
        let decode_error = || sqlx::Error::Decode("a sealed record does not open under this home's key".into());
        let (nonce, ciphertext) = sealed.split_first_chunk().ok_or_else(decode_error)?;
        let mut buffer = Zeroizing::new(ciphertext.to_vec());
        let text = self.0.open_in_place(Nonce::assume_unique_for_key(*nonce), Aad::empty(), &mut buffer);
        from_json(text.ok().and_then(|text| std::str::from_utf8(text).ok()).ok_or_else(decode_error)?)
    }
}
