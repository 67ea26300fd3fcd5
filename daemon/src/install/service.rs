//! The systemd user unit.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use companion_platform::files::write_atomically;
use companion_signer::mnemonic::PASSPHRASE_FILE;
use companion_store::home::Home;

use super::{capture_output, find_own_path, get_config_directory};

const TEMPLATE: &str = include_str!("../../../deployments/companion.service");
const NAME: &str = "companion.service";
/// A service does not get these from the user's shell, and workers and links need them.
const INHERITED_VARIABLES: [&str; 3] = ["PATH", "DOCKER_HOST", "WSL_DISTRO_NAME"];

/// The unit for one home.
pub(crate) struct Unit {
    /// The file's content.
    pub text: String,
}

impl Unit {
    /// Fills in the template for this program.
    pub(crate) fn new(home: &Home, config: Option<&Path>, enables_writes: bool) -> Result<Self> {
        let format_path = |path: &Path| path.display().to_string();
        let mut arguments = vec!["start".to_owned(), "--home".into(), format_path(home.path())];
        arguments.extend(
            config.map(format_path).into_iter().chain(enables_writes.then(|| "--enable-sepolia-writes".into())),
        );
        let program = format_path(&find_own_path()?);
        ensure!(
            !(arguments.concat() + &program).contains(char::is_control),
            "a unit cannot name a path with a control character"
        );
        let command = arguments.iter().fold(quote_argument(&program), |line, word| {
            format!("{line} {}", quote_argument(&word.replace('$', "$$")))
        });
        let variables = INHERITED_VARIABLES
            .iter()
            .chain(&companion_platform::web::NETWORK_VARIABLES)
            .filter_map(|name| Some(quote_argument(&format!("{name}={}", std::env::var(name).ok()?))));
        let setting = |line: &str| match line.split_once('=') {
            Some(("ExecStart", _)) => format!("ExecStart={command}\n"),
            Some(("Environment", _)) => format!("Environment={}\n", variables.clone().collect::<Vec<_>>().join(" ")),
            Some(("LoadCredential", _)) => {
                format!(
                    "LoadCredential={PASSPHRASE_FILE}:{}\n",
                    format_path(&home.get_file_path(PASSPHRASE_FILE)).replace('%', "%%")
                )
            }
            _ => format!("{line}\n"),
        };
        Ok(Self { text: TEMPLATE.lines().map(setting).collect() })
    }

    /// The path of the user's unit file.
    pub(crate) fn get_path() -> Result<PathBuf> {
        Ok(get_config_directory()?.join("systemd/user").join(NAME))
    }

    /// Writes, enables and restarts the unit, and returns its path.
    pub(crate) fn install_unit(&self) -> Result<PathBuf> {
        let path = Self::get_path()?;
        path.parent().map(std::fs::create_dir_all).transpose()?;
        write_atomically(&path, self.text.as_bytes())?;
        for arguments in [&["--user", "daemon-reload"][..], &["--user", "enable", NAME], &["--user", "restart", NAME]] {
            capture_output("systemctl", arguments).with_context(|| {
                format!(
                    "{} is written but not running; see `companion doctor` and `journalctl --user -u companion`",
                    path.display()
                )
            })?;
        }
        Ok(path)
    }
}

/// The command that keeps the service running after a logout. On WSL it fails without the user's name.
pub(crate) fn get_linger_command() -> String {
    let user = capture_output("id", &["-un"]).unwrap_or_else(|_| rustix::process::getuid().as_raw().to_string());
    format!("loginctl enable-linger {user}")
}

fn quote_argument(word: &str) -> String {
    format!("\"{}\"", word.replace('\\', r"\\").replace('"', "\\\"").replace('%', "%%").replace('\n', r"\n"))
}
