//! `companion key`, `backup` and `restore`.

use std::io::{IsTerminal, stdin};
use std::path::PathBuf;

use anyhow::{Context as _, Result, ensure};
use clap::{Args, Subcommand};
use companion_chain::rpc::Rpc;
use companion_core::names::format_path;
use companion_core::text::quote_text;
use companion_platform::files::read_secret;
use companion_signer::mnemonic::Mnemonic;
use serde_json::json;
use zeroize::Zeroizing;

use super::context::Context;
use super::terminal::{obtain_secret, print_json, prompt_confirmation};
use crate::backup;

#[derive(Subcommand)]
pub(super) enum Key {
    /// Print the recovery words
    Export {
        /// Do not ask first
        #[arg(long, short)]
        yes: bool,
    },
    /// Put recovery words into a home that has no key
    Import {
        /// A file with the words [default: a prompt, or standard input]
        file: Option<PathBuf>,
    },
}

#[derive(Args)]
pub(super) struct Archive {
    /// The backup file
    #[arg(default_value = "companion-backup.tar")]
    file: PathBuf,
    /// The passphrase that seals its key [default: COMPANION_BACKUP_PASSPHRASE, or a prompt]
    #[arg(long, value_name = "FILE")]
    passphrase_file: Option<PathBuf>,
}

impl Key {
    pub(super) fn run_command(self, context: &Context) -> Result<()> {
        let typed = match self {
            Self::Export { yes } => {
                let question = "Whoever sees these words can spend as your agents do. Show them?";
                ensure!(yes || !stdin().is_terminal() || prompt_confirmation(question)?, "nothing was shown");
                return print_mnemonic(context);
            }
            Self::Import { file: Some(file) } => read_secret(&file)?,
            Self::Import { .. } if stdin().is_terminal() => {
                rpassword::prompt_password("Type the recovery words: ")?.into()
            }
            Self::Import { .. } => Zeroizing::new(std::io::read_to_string(stdin())?),
        };
        let (mnemonic, _lock) = (Mnemonic::parse_phrase(&typed)?, context.home.lock()?);
        mnemonic.save_to_home(&context.home)?;
        say!("The operator is {}. `companion start` finds its tree by itself.", mnemonic.derive_operator()?.address());
        Ok(())
    }
}

impl Archive {
    pub(super) async fn create_backup(&self, context: &Context) -> Result<()> {
        let mnemonic = load_mnemonic(context)?;
        ensure!(!self.file.exists(), "{} exists; choose another name", self.file.display());
        let passphrase = self.read_passphrase(true)?;
        ensure!(
            passphrase.chars().count() >= 8,
            "the passphrase is all that protects the key; give at least 8 characters"
        );
        let devnet = context.find_devnet_url().await.map(|url| Rpc::new(vec![url]));
        backup::create_backup(
            &context.home,
            &mnemonic,
            context.config_file.as_deref(),
            devnet.as_ref(),
            &passphrase,
            &self.file,
        )
        .await?;
        say!("Saved {}. Its key is sealed; its journal is not, so keep the file private.", self.file.display());
        Ok(())
    }

    pub(super) async fn restore_backup(&self, context: &Context) -> Result<()> {
        let dropped = backup::restore_backup(&context.home, &self.read_passphrase(false)?, &self.file).await?;
        say!(
            "Restored {}. At its start the daemon reads from the chain what happened since.",
            context.home.path().display()
        );
        say!("Node tokens and dashboard sessions were dropped; issue them again.");
        for record in dropped {
            let key = quote_text(record.key.as_deref().unwrap_or_default());
            say!(
                "Dropped {} {key} of \"{}\", which was not signed yet. Repeat it with the same key.",
                record.kind,
                format_path(&record.actor)
            );
        }
        Ok(())
    }

    fn read_passphrase(&self, is_new: bool) -> Result<Zeroizing<String>> {
        obtain_secret("the backup's passphrase", self.passphrase_file.as_deref(), "COMPANION_BACKUP_PASSPHRASE", is_new)
    }
}

pub(super) fn print_mnemonic(context: &Context) -> Result<()> {
    let mnemonic = load_mnemonic(context)?;
    if context.is_json_output {
        print_json(&json!({"words": mnemonic.expose_secret()}))
    } else {
        say!("{}", mnemonic.expose_secret())
    }
    Ok(())
}

fn load_mnemonic(context: &Context) -> Result<Mnemonic> {
    Mnemonic::load_from_home(&context.home)?
        .with_context(|| format!("{} has no key; check --home", context.home.path().display()))
}
