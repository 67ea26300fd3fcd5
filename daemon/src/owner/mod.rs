//! Owner actions. The wallet page and `--keystore` execute the same plan; this module holds no key.

mod action;
mod deposit;
mod descriptions;
mod dev_root;
mod exit;
mod plan;
pub(crate) mod request;
pub(crate) mod request_store;
mod signing;
mod task;
mod tracking;

pub(crate) use self::action::{OwnerAction, parse_mandate};
pub(crate) use self::dev_root::create_dev_root;
pub(crate) use self::plan::Planner;

/// Tries to show a page in the user's browser, which under WSL is the one on Windows. The opener inherits no stdio.
pub(crate) fn open_in_browser(url: &str) -> bool {
    match std::env::var("BROWSER") {
        Ok(browser) if !browser.is_empty() => open::with_detached(url, browser).is_ok(),
        _ => open::that_detached(url).is_ok(),
    }
}
