//! An in-memory cache of seller behaviour. It is only an optimization: each offer is still evaluated.

use std::collections::HashSet;

use parking_lot::Mutex;
use url::{Origin, Url};

const MAX_CACHED_ORIGINS: usize = 1000;

#[derive(Default)]
pub(crate) struct SellerCache {
    vault_rejecting_origins: Mutex<HashSet<Origin>>,
}

impl SellerCache {
    /// Whether the origin of `url` has rejected a vault as payer, so that a purchase should use an ephemeral account.
    pub(crate) fn is_rejecting_vaults(&self, url: &Url) -> bool {
        self.vault_rejecting_origins.lock().contains(&url.origin())
    }

    pub(crate) fn record_vault_rejection(&self, url: &Url) {
        let mut origins = self.vault_rejecting_origins.lock();
        if origins.len() >= MAX_CACHED_ORIGINS {
            origins.clear();
        }
        origins.insert(url.origin());
    }
}
