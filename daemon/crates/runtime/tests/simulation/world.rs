//! All that outlives a crash of the daemon, apart from its home: the clock, the chain and the signatures that have left.

use std::cell::Cell;
use std::sync::Arc;
use std::time::Duration;

use alloy::primitives::Address;
use parking_lot::Mutex;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use tokio::sync::Notify;

use crate::chain::{Chain, Transfer};

pub(crate) const ORDER_COUNT: usize = 16;

thread_local! {
    /// Unix seconds. A simulation runs on one thread.
    static NOW: Cell<u64> = const { Cell::new(0) };
}

/// How an order is paid.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Route {
    Intent,
    Authorization,
    EphemeralAccount,
    /// The seller rejects the vault's authorization, and the daemon switches to an ephemeral account.
    RejectedVault,
}

/// One payment, which the caller may repeat under its key at any time.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Order {
    pub(crate) vault_index: usize,
    pub(crate) price: u64,
    pub(crate) route: Route,
}

pub(crate) struct World {
    pub(crate) random: StdRng,
    pub(crate) has_faults: bool,
    pub(crate) orders: Vec<Order>,
    /// The agents of `VAULTS`. The first is also the operator and the owner.
    pub(crate) agents: [Address; 2],
    pub(crate) chain: Chain,
    /// Every signature that has left the daemon.
    pub(crate) signatures: Vec<Transfer>,
    /// Notified to kill the daemon.
    pub(crate) crash_signal: Arc<Notify>,
}

#[derive(Clone)]
pub(crate) struct SharedWorld(pub(crate) Arc<Mutex<World>>);

pub(crate) fn get_unix_time() -> u64 {
    NOW.get()
}

/// Each order has its own payee, whose balance shows how often it was paid.
pub(crate) fn get_payee(order_index: usize) -> Address {
    Address::repeat_byte(order_index as u8 + 1)
}

impl World {
    pub(crate) fn new(seed: u64, agents: [Address; 2]) -> Self {
        NOW.set(1_800_000_000);
        let mut random = StdRng::seed_from_u64(seed);
        let routes = [Route::Intent, Route::Authorization, Route::EphemeralAccount, Route::RejectedVault];
        let build_order = |index: usize| Order {
            vault_index: index % 2,
            price: random.random_range(5..45),
            route: routes[index / 2 % 4],
        };
        let orders = (0..=ORDER_COUNT).map(build_order).collect();
        let chain = Chain::new(get_unix_time());
        Self { random, has_faults: true, orders, agents, chain, signatures: Vec::new(), crash_signal: Arc::default() }
    }

    /// Whether a fault of this `probability` occurs.
    pub(crate) fn draw_fault(&mut self, probability: f64) -> bool {
        self.has_faults && self.random.random_bool(probability)
    }

    /// Records that `transfers` have left the daemon, which may be killed at this very moment.
    pub(crate) fn record_signatures(&mut self, transfers: &[Transfer]) {
        self.signatures.extend(transfers);
        if self.draw_fault(0.05) {
            self.crash_signal.notify_one();
        }
    }

    /// Advances the clock by `seconds`, in which the chain may grow, reorganize or be sent transactions.
    pub(crate) fn advance_time(&mut self, seconds: u64) {
        NOW.set(NOW.get() + seconds);
        // A front-run, or a seller that settles late.
        if self.draw_fault(0.03) {
            self.chain.public_pool.extend(self.signatures.choose(&mut self.random));
        }
        // Someone else uses the operator's nonce.
        if self.draw_fault(0.01) {
            self.chain.operator_pool.insert(self.chain.get_head().operator_nonce, Vec::new());
        }
        if get_unix_time() >= self.chain.get_head().timestamp + 12 {
            if self.draw_fault(0.15) {
                let removed = self.chain.remove_blocks(self.random.random_range(1..5));
                self.chain.public_pool.extend(removed.into_iter().filter(|_| self.random.random_bool(0.3)));
            }
            self.chain.mine_block(get_unix_time(), || !self.has_faults || self.random.random_bool(0.8));
        }
    }
}

impl SharedWorld {
    /// Runs `handle` as a peer's reply to a request. The request may be late, and `None` means that the reply was lost.
    pub(crate) async fn run_exchange<T>(&self, handle: impl FnOnce(&mut World) -> T) -> Option<T> {
        if self.0.lock().draw_fault(0.2) {
            tokio::time::sleep(Duration::from_secs(4)).await;
        }
        let mut world = self.0.lock();
        Some(handle(&mut world)).filter(|_| !world.draw_fault(0.04))
    }
}
