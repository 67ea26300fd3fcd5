//! Reports a panic in a detached task, so that the daemon stops instead of leaving that task's work undone.

use std::panic::AssertUnwindSafe;
use std::sync::LazyLock;

use futures_util::FutureExt;
use tokio::sync::watch;

/// The name of the first critical task that panicked.
static PANICKED_TASK: LazyLock<watch::Sender<Option<&'static str>>> = LazyLock::new(watch::Sender::default);

/// Spawns a task that may end by itself, and whose panic ends `wait_for_panic`.
pub fn spawn_critical_task(name: &'static str, task: impl Future<Output = ()> + Send + 'static) {
    tokio::spawn(async move {
        if AssertUnwindSafe(task).catch_unwind().await.is_err() {
            PANICKED_TASK.send_modify(|panicked| _ = panicked.get_or_insert(name));
        }
    });
}

/// Waits until a critical task has panicked, and returns its name.
pub async fn wait_for_panic() -> &'static str {
    let mut receiver = PANICKED_TASK.subscribe();
    let name = receiver.wait_for(Option::is_some).await.expect("the sender is static");
    name.expect("the predicate checked it")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_panic_is_reported_with_the_name_of_its_task() {
        spawn_critical_task("a task that ends", async {});
        spawn_critical_task("a task that panics", async { panic!("a broken invariant") });
        assert_eq!(wait_for_panic().await, "a task that panics");
    }
}
