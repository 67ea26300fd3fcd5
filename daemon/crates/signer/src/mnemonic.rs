//! Stores the mnemonic, the home's root secret.

use std::path::PathBuf;

use alloy::signers::local::Secp256k1Signer;
use alloy::signers::local::coins_bip39::{English, Entropy, Mnemonic as Bip39Mnemonic};
use anyhow::{Context, Result, anyhow, ensure};
use companion_mcp::proof::generate_random_hex;
use companion_platform::files::read_secret;
use companion_store::home::Home;
use zeroize::Zeroizing;

use super::encryption::{EncryptedSecret, RANDOM_KEY_ITERATIONS};
use super::seed::Seed;

/// The file that holds the encrypted mnemonic.
pub const KEY_FILE: &str = "operator.key";
/// The file that holds the passphrase of `KEY_FILE`, unless systemd passes it as the credential of the same name.
pub const PASSPHRASE_FILE: &str = "passphrase";

/// The BIP-39 mnemonic from which every key of a tree is derived.
pub struct Mnemonic(Zeroizing<String>);

impl Mnemonic {
    /// Normalizes and validates a mnemonic that a person typed. The error never includes its words.
    pub fn parse_phrase(text: &str) -> Result<Self> {
        let lower = Zeroizing::new(text.to_lowercase());
        let words: Vec<&str> = lower.split(|c: char| !c.is_alphabetic()).filter(|word| !word.is_empty()).collect();
        let phrase = Zeroizing::new(words.join(" "));
        Bip39Mnemonic::<English>::new_from_phrase(&phrase).map_err(|_| {
            anyhow!("these {} words are not valid recovery words; check their number, spelling and order", words.len())
        })?;
        Ok(Self(phrase))
    }

    /// Loads and decrypts the mnemonic of `home`, if it has one.
    pub fn load_from_home(home: &Home) -> Result<Option<Self>> {
        let Some(sealed) = home.read_json::<EncryptedSecret>(KEY_FILE)? else { return Ok(None) };
        let credential =
            std::env::var_os("CREDENTIALS_DIRECTORY").map(|path| PathBuf::from(path).join(PASSPHRASE_FILE));
        let path = match credential.filter(|path| path.exists()) {
            Some(path) => path,
            None => home.has_file(PASSPHRASE_FILE).map(|_| home.get_file_path(PASSPHRASE_FILE))?,
        };
        let mnemonic =
            read_secret(&path).and_then(|passphrase| sealed.decrypt_secret(&passphrase)).with_context(|| {
                let file = home.get_file_path(KEY_FILE);
                format!("cannot unseal {}; move it away and run `companion key import` or `restore`", file.display())
            })?;
        Ok(Some(Self(mnemonic)))
    }

    /// Loads the mnemonic of `home`, or generates one for a new home. Fails if a home with a tree has no key file.
    pub fn load_or_create(home: &Home) -> Result<Self> {
        if let Some(mnemonic) = Self::load_from_home(home)? {
            return Ok(mnemonic);
        }
        ensure!(
            home.read_binding()?.is_none_or(|binding| binding.root.is_none()),
            "{} is missing, though this home has a tree; run `companion key import` with the recovery words",
            home.get_file_path(KEY_FILE).display()
        );
        let mnemonic = Self(
            Bip39Mnemonic::<English>::new_from_entropy(Entropy::from(rand::random::<[u8; 32]>())).to_phrase().into(),
        );
        mnemonic.save_to_home(home)?;
        Ok(mnemonic)
    }

    /// Encrypts the mnemonic into `home`. Fails if `home` already has a key.
    pub fn save_to_home(&self, home: &Home) -> Result<()> {
        ensure!(!home.has_file(KEY_FILE)?, "{} already has a key; use a new --home", home.path().display());
        let passphrase = Zeroizing::new(generate_random_hex());
        home.write_file(PASSPHRASE_FILE, passphrase.as_bytes())?;
        home.write_json(KEY_FILE, &EncryptedSecret::new(&self.0, &passphrase, RANDOM_KEY_ITERATIONS))
    }

    /// The operator is the mnemonic's first standard account, so that any wallet can recover its ether.
    pub fn derive_operator(&self) -> Result<Secp256k1Signer> {
        self.derive_seed().derive_account(0)
    }

    /// Derives the seed from which every key is derived.
    pub fn derive_seed(&self) -> Seed {
        Seed::new(&self.0)
    }

    /// The plaintext phrase.
    pub fn expose_secret(&self) -> &str {
        &self.0
    }
}
