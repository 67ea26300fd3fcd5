//! Cookies that sellers set, such as a session that one payment buys. No caller ever sees them.

use std::collections::HashMap;

use alloy::primitives::Address;
use cookie_store::{Cookie, CookieStore, RawCookie};
use reqwest::header::{HeaderMap, SET_COOKIE};
use url::Url;

/// The minimum that browsers support (RFC 6265, section 6.1).
const MAX_COOKIE_BYTES: usize = 4096;
const MAX_COOKIES_PER_JAR: usize = 50;
/// Above this count, the least recently changed jar is evicted.
const MAX_JARS: usize = 4096;

/// The paying vault and the seller's origin.
pub type JarId = (Address, String);

/// One jar for each vault and origin. A cookie never leaves its jar, whatever domain it names.
#[derive(Default)]
pub struct CookieJars {
    /// Each jar with the `change_count` of its last change.
    jars: HashMap<JarId, (CookieStore, u64)>,
    change_count: u64,
}

impl CookieJars {
    /// Restores the `stored` jars, which are ordered from least to most recently changed.
    pub fn new(stored: Vec<(Address, String, Vec<Cookie<'static>>)>) -> Self {
        let mut jars = Self::default();
        for (vault, origin, cookies) in stored {
            let Ok(store) =
                CookieStore::from_cookies(cookies.into_iter().map(Ok::<_, std::convert::Infallible>), false);
            jars.change_count += 1;
            jars.jars.insert((vault, origin), (store, jars.change_count));
        }
        jars
    }

    /// The value of the `Cookie` header for a request of `vault` to `url`, if it has cookies there.
    pub fn get_header(&self, vault: Address, url: &Url) -> Option<String> {
        let (store, _) = self.jars.get(&get_jar_id(vault, url))?;
        let pairs: Vec<_> = store.get_request_values(url).map(|(name, value)| format!("{name}={value}")).collect();
        (!pairs.is_empty()).then(|| pairs.join("; "))
    }

    /// Takes the `Set-Cookie` headers of a reply from `url`. Returns each jar that changed, with its cookies now.
    pub fn store_reply(
        &mut self,
        vault: Address,
        url: &Url,
        headers: &HeaderMap,
    ) -> Vec<(JarId, Vec<Cookie<'static>>)> {
        let lines = headers.get_all(SET_COOKIE).iter().filter(|line| line.len() <= MAX_COOKIE_BYTES);
        let new_cookies: Vec<_> =
            lines.filter_map(|line| RawCookie::parse(line.to_str().ok()?.to_owned()).ok()).collect();
        if new_cookies.is_empty() {
            return Vec::new();
        }
        let id = get_jar_id(vault, url);
        let (mut store, _) = self.jars.remove(&id).unwrap_or_default();
        for cookie in new_cookies {
            let is_known = store.iter_unexpired().any(|known| known.name() == cookie.name());
            if is_known || store.iter_unexpired().count() < MAX_COOKIES_PER_JAR {
                store.store_response_cookies(std::iter::once(cookie), url);
            }
        }
        let cookies: Vec<_> = store.iter_unexpired().take(MAX_COOKIES_PER_JAR).cloned().collect();
        let Ok(store) =
            CookieStore::from_cookies(cookies.iter().cloned().map(Ok::<_, std::convert::Infallible>), false);
        self.change_count += 1;
        self.jars.insert(id.clone(), (store, self.change_count));
        let mut changes = vec![(id, cookies)];
        if self.jars.len() > MAX_JARS
            && let Some(oldest) = self.jars.iter().min_by_key(|(_, (_, changed))| *changed).map(|(id, _)| id.clone())
        {
            self.jars.remove(&oldest);
            changes.push((oldest, Vec::new()));
        }
        changes
    }
}

fn get_jar_id(vault: Address, url: &Url) -> JarId {
    (vault, url.origin().ascii_serialization())
}
