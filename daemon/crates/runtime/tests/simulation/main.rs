//! Runs the real drivers, follower, indexer, sender and journal against a fake clock, chain and seller, through crashes,
//! lag and reorgs. `scripts/mutate` plants bugs in the real code and checks that this catches each.
//!
//! `COMPANION_SEEDS=5..6` selects the seeds. A seed fixes the orders and the rates of faults. SQLite runs on threads of its
//! own, so the interleaving can differ between two runs of one seed.

mod chain;
mod daemon;
mod node;
mod seller;
mod world;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use companion_core::operation::{Status, Step};
use companion_runtime::Runtime;
use companion_store::home::Home;
use rand::Rng;

use self::chain::{Block, FUNDS, PER_DAY, VAULTS, get_token};
use self::world::{ORDER_COUNT, SharedWorld, World, get_payee, get_unix_time};

const STEP_SECONDS: u64 = 3;
const FAULTY_STEP_COUNT: usize = 300;
const MAX_RECOVERY_STEP_COUNT: usize = 400;

/// Runs `life` on a new Tokio runtime, whose end kills every task of the daemon.
fn run_until_crash<T>(life: impl Future<Output = T>) -> T {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build().unwrap();
    // While a blocking task runs, Tokio does not skip ahead in time whenever all tasks wait for SQLite.
    let (_keep_alive, stopped) = std::sync::mpsc::channel::<()>();
    runtime.spawn_blocking(move || stopped.recv());
    runtime.block_on(life)
}

async fn run_step(runtime: &Runtime, world: &SharedWorld) {
    world.0.lock().advance_time(STEP_SECONDS);
    for _ in 0..STEP_SECONDS {
        tokio::time::advance(Duration::from_secs(1)).await;
        // The daemon's tasks run while this waits for SQLite.
        runtime.journal.get_last_event_id().await.unwrap();
        runtime.journal.flush_writes().await.unwrap();
    }
    check_holds(runtime, &world.0.lock());
}

/// What the policy would still let out, and all that is signed and can still be used, must fit the snapshot's balance.
fn check_holds(runtime: &Runtime, world: &World) {
    let _ = runtime.ledger.with_policy(|policy| {
        let block = &world.chain.blocks_by_hash[&policy.tree.block.hash];
        for node in policy.tree.nodes() {
            let live = world.signatures.iter().filter(|it| {
                it.from == node.vault
                    && it.deadline > get_unix_time()
                    && !block.transfers.contains_key(&(it.from, it.key))
            });
            let signed: u64 = live.map(|it| (it.key, it.amount)).collect::<HashMap<_, _>>().values().sum();
            let spendable: u64 = policy.get_spendable_amount(node, get_token()).to();
            assert!(spendable <= block.get_balance(node.vault).saturating_sub(signed), "overspend of the balance");
        }
        Ok(())
    });
}

async fn check_signatures_are_stored(runtime: &Runtime, world: &SharedWorld) {
    let keys: Vec<_> =
        world.0.lock().signatures.iter().filter(|it| VAULTS.contains(&it.from)).map(|it| it.key).collect();
    for key in keys.into_iter().collect::<std::collections::HashSet<_>>() {
        let operation = runtime.journal.load_operation(key).await.unwrap();
        assert!(operation.is_some_and(|it| it.state.is_admitted()), "a signature left before its record was stored");
    }
}

async fn run_until_idle(runtime: &Runtime, world: &SharedWorld) {
    for step_index in 0..MAX_RECOVERY_STEP_COUNT {
        run_step(runtime, world).await;
        if step_index > 20 && runtime.journal.load_open_operations().await.unwrap().is_empty() {
            return;
        }
    }
    panic!("stuck: {:?}", runtime.journal.load_open_operations().await.unwrap()[0]);
}

/// Without faults everything must end by itself, and a new payment must go through. Returns how many orders were paid.
async fn check_recovery(runtime: &Arc<Runtime>, world: &SharedWorld) -> usize {
    run_until_idle(runtime, world).await;
    let orders = world.0.lock().orders.clone();
    {
        let chain = &mut world.0.lock().chain;
        let mut block = chain.build_next_block(get_unix_time());
        *block.balances.entry(VAULTS[0]).or_default() += orders[ORDER_COUNT].price;
        chain.push_block(block);
    }
    tokio::spawn(daemon::submit_order(runtime.clone(), ORDER_COUNT, orders[ORDER_COUNT]));
    run_until_idle(runtime, world).await;
    // Whoever holds a signature now tries it.
    let head: Arc<Block> = {
        let world = &mut *world.0.lock();
        world.chain.public_pool.extend(&world.signatures);
        world.chain.mine_block(get_unix_time(), || true);
        world.chain.get_head().clone()
    };
    let mut paid_count = 0;
    for (index, order) in orders.iter().enumerate() {
        assert!(head.get_balance(get_payee(index)) <= order.price, "double payment of order {index}");
    }
    for (index, order) in orders.iter().enumerate() {
        let operation = runtime.journal.load_operation(daemon::build_header(runtime, index, *order).id).await.unwrap();
        let is_paid = head.get_balance(get_payee(index)) > 0;
        let is_confirmed = operation
            .as_ref()
            .is_some_and(|it| it.get_status() == Status::Confirmed && it.get_next_step() == Step::Done);
        assert_eq!(is_confirmed, is_paid, "false status of order {index}: {operation:?}");
        assert!(is_paid || index < ORDER_COUNT, "stuck: a new payment failed: {operation:?}");
        paid_count += usize::from(is_paid);
    }
    let total: u64 = VAULTS.into_iter().chain((0..orders.len()).map(get_payee)).map(|it| head.get_balance(it)).sum();
    assert_eq!(total, head.balances.values().sum::<u64>(), "money is stranded in an ephemeral account");
    let spent = FUNDS[1] - head.get_balance(VAULTS[1]);
    assert!(spent <= PER_DAY, "overspend of the daily limit");
    let (held, counted) = runtime
        .ledger
        .with_policy(|policy| {
            let held = VAULTS.map(|vault| policy.spending.get_held_amount(vault, get_token()).to::<u64>());
            Ok((held, policy.spending.get_daily_spending(VAULTS[1], get_token(), policy.now).unwrap().to::<u64>()))
        })
        .unwrap();
    assert_eq!((held, counted), ([0, 0], spent), "a hold has leaked, or the day is miscounted");
    paid_count
}

/// Returns how many orders were paid, and how often the daemon crashed.
fn run_simulation(seed: u64) -> (usize, usize) {
    let directory = tempfile::tempdir().unwrap();
    let home = Home::open(&directory.path().join("home")).unwrap();
    let world = SharedWorld(Arc::new(World::new(seed, daemon::set_up_home(&home)).into()));
    let (mut step_count, mut crash_count) = (0, 0);
    while step_count < FAULTY_STEP_COUNT {
        crash_count += 1;
        run_until_crash(async {
            let runtime = daemon::start_daemon(&home, &world).await;
            check_signatures_are_stored(&runtime, &world).await;
            let crash_signal = world.0.lock().crash_signal.clone();
            let run_steps = async {
                while step_count < FAULTY_STEP_COUNT && !world.0.lock().draw_fault(0.01) {
                    step_count += 1;
                    // One step in eight has a call.
                    let index = world.0.lock().random.random_range(0..8 * ORDER_COUNT);
                    if index < ORDER_COUNT {
                        tokio::spawn(daemon::submit_order(runtime.clone(), index, world.0.lock().orders[index]));
                    }
                    run_step(&runtime, &world).await;
                }
            };
            tokio::select! {
                biased;
                () = crash_signal.notified() => {}
                () = run_steps => {}
            }
        });
    }
    world.0.lock().has_faults = false;
    (run_until_crash(async { check_recovery(&daemon::start_daemon(&home, &world).await, &world).await }), crash_count)
}

#[test]
fn money_stays_exact_through_crashes_lag_and_reorgs() {
    let range = std::env::var("COMPANION_SEEDS").unwrap_or("0..8".into());
    let (first, end) = range.split_once("..").expect("COMPANION_SEEDS is like 0..8");
    let (mut seed_count, mut paid_count, mut crash_count) = (0, 0, 0);
    for seed in first.parse().unwrap()..end.parse().unwrap() {
        println!("seed {seed}");
        let (paid, crashes) = run_simulation(seed);
        (seed_count, paid_count, crash_count) = (seed_count + 1, paid_count + paid, crash_count + crashes);
    }
    println!("{seed_count} seeds: {paid_count} orders paid, {crash_count} crashes");
    assert!(paid_count > 3 * seed_count, "only {paid_count} orders were paid, too few to test anything");
}
