//! Finds the widest range of blocks for which a node gives logs.

use std::time::Duration;

use tokio::time::Instant;

/// The highest limit of the public nodes.
const MAX_WIDTH: u64 = 50_000;
/// A rejection expires: it may have been for the size of one response, or from a node that is no longer in use.
const REJECTION_TTL: Duration = Duration::from_secs(120);

/// Bisects between the widest accepted range and the narrowest rejected one.
pub(super) struct RangeLimit {
    accepted: u64,
    rejected: Option<(u64, Instant)>,
    width: u64,
}

impl RangeLimit {
    pub(super) fn new() -> Self {
        Self { accepted: 0, rejected: None, width: MAX_WIDTH }
    }

    /// The maximum block count of the next request.
    pub(super) fn get_width(&self) -> u64 {
        self.width
    }

    pub(super) fn record_accepted_width(&mut self, width: u64) {
        self.rejected.take_if(|(_, at)| at.elapsed() > REJECTION_TTL);
        self.accepted = self.accepted.max(width);
        self.width = match self.rejected {
            Some((refused, _)) => self.accepted.midpoint(refused).max(self.accepted),
            None => self.width.max(self.accepted * 2).min(MAX_WIDTH),
        };
    }

    pub(super) fn record_rejected_width(&mut self, width: u64) {
        if width <= self.accepted {
            self.accepted = 0;
        }
        self.rejected = Some((width, Instant::now()));
        self.width = self.accepted.midpoint(width).max(1);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Reads `block_count` blocks from a node that takes `cap` at once, and returns the number of requests.
    fn count_requests(limit: &mut RangeLimit, mut block_count: u64, cap: u64) -> u64 {
        let mut request_count = 0;
        while block_count > 0 {
            let width = limit.get_width().min(block_count);
            request_count += 1;
            if width > cap {
                limit.record_rejected_width(width);
            } else {
                limit.record_accepted_width(width);
                block_count -= width;
            }
        }
        request_count
    }

    #[test]
    fn any_cap_is_found_in_a_few_requests() {
        for cap in [1, 2, 7, 199, 200, 1000, 10_000, 49_999, 50_000] {
            let request_count = count_requests(&mut RangeLimit::new(), 250 * cap, cap);
            assert!(request_count <= 250 + 20, "{request_count} requests under a cap of {cap}");
        }
    }

    #[tokio::test(start_paused = true)]
    async fn the_width_increases_after_a_rejection_expires() {
        let mut limit = RangeLimit::new();
        count_requests(&mut limit, 10_000, 200);
        tokio::time::advance(REJECTION_TTL * 2).await;
        count_requests(&mut limit, 200_000, MAX_WIDTH);
        assert_eq!(limit.get_width(), MAX_WIDTH);
    }
}
