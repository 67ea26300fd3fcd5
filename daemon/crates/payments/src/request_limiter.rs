//! Bounds the memory that one caller's requests can take, so that it starves no other caller.

use std::collections::HashMap;
use std::sync::Arc;

use companion_core::error::{Code, Result};
use parking_lot::Mutex;
use tokio::sync::Semaphore;

const MAX_REQUESTS: usize = 512;
const MAX_LARGE_REPLIES: usize = 4;

/// Held by each of a caller's requests in progress. A large reply also acquires a permit of the semaphore.
pub type RequestPermit = Arc<Semaphore>;

/// One semaphore per caller path. Its reference count tracks the caller's requests in progress.
#[derive(Default)]
pub struct RequestLimiter(Mutex<HashMap<String, RequestPermit>>);

impl RequestLimiter {
    /// Admits one more request of `caller`, or fails with `RateLimited` if it has `MAX_REQUESTS` in progress.
    pub fn acquire_permit(&self, caller: &str) -> Result<RequestPermit> {
        let mut semaphores = self.0.lock();
        semaphores.retain(|_, semaphore| Arc::strong_count(semaphore) > 1);
        let semaphore =
            semaphores.entry(caller.to_owned()).or_insert_with(|| Arc::new(Semaphore::new(MAX_LARGE_REPLIES)));
        if Arc::strong_count(semaphore) > MAX_REQUESTS {
            let message = format!("This caller already has {MAX_REQUESTS} requests to sellers in progress.");
            return Err(
                Code::RateLimited.with_message(message, "Wait for some to end, then call again with the same key.")
            );
        }
        Ok(semaphore.clone())
    }
}
