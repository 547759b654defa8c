//! Work on many files at once. A pool would keep its threads, and their memory, in a daemon that needs them once.

use std::sync::atomic::{AtomicUsize, Ordering};

pub fn cores() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

/// Each thread, the caller's among them, has a `state` of its own and takes the next item when it is free.
/// The results are in no order.
pub fn map<T: Sync, S, R: Send>(
    items: &[T],
    threads: usize,
    state: impl Fn() -> S + Sync,
    work: impl Fn(&S, &T) -> R + Sync,
) -> Vec<R> {
    let next = AtomicUsize::new(0);
    let run = || {
        let (state, items) =
            (state(), std::iter::from_fn(|| items.get(next.fetch_add(1, Ordering::Relaxed))));
        items.map(|item| work(&state, item)).collect::<Vec<R>>()
    };
    std::thread::scope(|scope| {
        let others: Vec<_> = (1..threads.min(items.len())).map(|_| scope.spawn(run)).collect();
        let mut results = run();
        others.into_iter().for_each(|thread| results.append(&mut joined(thread)));
        results
    })
}

pub fn joined<T>(thread: std::thread::ScopedJoinHandle<T>) -> T {
    thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}
