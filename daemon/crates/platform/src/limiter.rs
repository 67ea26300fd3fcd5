//! Shares the process's open files between callers, so that one caller's flood starves no other.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::sync::Notify;

/// For the journal, the chain's nodes, workers and idle connections.
const RESERVED_FILES: u64 = 192;
/// More connections than this are never needed, whatever the system allows.
const MAX_OPEN_FILES: u64 = 65_536;

/// How many connections the limit on open files allows.
#[derive(Clone, Copy, Debug)]
pub struct ConnectionBudget {
    /// From clients to the daemon.
    pub inbound: usize,
    /// From the daemon to sellers.
    pub outbound: usize,
}

impl ConnectionBudget {
    /// Raises the soft limit on open files as far as the hard one allows, and divides it.
    pub fn raise_file_limit() -> Self {
        let limit = getrlimit(Resource::Nofile);
        let ceiling = limit.maximum.map_or(MAX_OPEN_FILES, |maximum| maximum.min(MAX_OPEN_FILES));
        let raised = Rlimit { current: Some(ceiling), ..limit };
        let file_count = setrlimit(Resource::Nofile, raised).map_or(limit.current.unwrap_or(ceiling), |()| ceiling);
        let available = file_count.saturating_sub(RESERVED_FILES).max(12) as usize;
        Self { inbound: available * 2 / 3, outbound: available / 3 }
    }
}

/// A pool of permits in which a caller gets another only while it holds fewer than remain free. So `n` callers that
/// flood it still leave one part in `n + 1` to the next.
pub struct FairLimiter {
    capacity: usize,
    max_per_caller: usize,
    counts: Mutex<Counts>,
    released: Notify,
}

#[derive(Default)]
struct Counts {
    total: usize,
    by_caller: HashMap<String, usize>,
}

/// One permit of a `FairLimiter`, which is returned when it is dropped.
pub struct Permit {
    limiter: Arc<FairLimiter>,
    caller: String,
}

impl FairLimiter {
    /// A pool of `capacity` permits, of which no caller holds more than `max_per_caller`.
    pub fn new(capacity: usize, max_per_caller: usize) -> Arc<Self> {
        Arc::new(Self { capacity, max_per_caller, counts: Mutex::default(), released: Notify::new() })
    }

    /// A permit for `caller`, or else the number that it already holds.
    pub fn try_acquire_permit(self: &Arc<Self>, caller: &str) -> Result<Permit, usize> {
        let mut counts = self.counts.lock();
        let held = counts.by_caller.get(caller).copied().unwrap_or(0);
        if held >= self.max_per_caller.min(self.capacity - counts.total) {
            return Err(held);
        }
        counts.total += 1;
        counts.by_caller.insert(caller.to_owned(), held + 1);
        Ok(Permit { limiter: self.clone(), caller: caller.to_owned() })
    }

    /// Waits for a permit for `caller`.
    pub async fn acquire_permit(self: &Arc<Self>, caller: &str) -> Permit {
        loop {
            let released = self.released.notified();
            if let Ok(permit) = self.try_acquire_permit(caller) {
                return permit;
            }
            released.await;
        }
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        let mut counts = self.limiter.counts.lock();
        counts.total -= 1;
        let held = counts.by_caller.get_mut(&self.caller).expect("a permit is counted until it is dropped");
        *held -= 1;
        if *held == 0 {
            counts.by_caller.remove(&self.caller);
        }
        drop(counts);
        self.limiter.released.notify_waiters();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn acquire_all_permits(limiter: &Arc<FairLimiter>, caller: &str) -> Vec<Permit> {
        std::iter::from_fn(|| limiter.try_acquire_permit(caller).ok()).collect()
    }

    #[test]
    fn flooding_callers_leave_permits_to_the_next() {
        let limiter = FairLimiter::new(256, 512);
        let floods = ["a", "b", "c", "d"].map(|caller| acquire_all_permits(&limiter, caller));
        assert_eq!(floods.each_ref().map(Vec::len), [128, 64, 32, 16]);
        assert!(limiter.try_acquire_permit("sibling").is_ok());
        drop(floods);
        assert_eq!(acquire_all_permits(&limiter, "d").len(), 128);
    }

    #[tokio::test]
    async fn a_waiting_caller_gets_a_released_permit() {
        let limiter = FairLimiter::new(100, 1);
        let first = limiter.acquire_permit("a").await;
        assert_eq!(limiter.try_acquire_permit("a").err(), Some(1));
        let (_second, ()) = tokio::join!(limiter.acquire_permit("a"), async { drop(first) });
        assert_eq!(limiter.counts.lock().total, 1);
    }
}
