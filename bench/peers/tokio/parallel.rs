//! Tasks that do real work, so that a second core must help.
use crate::ns_per;
use std::future::Future;
use std::pin::Pin;
use std::time::Instant;
use tokio::sync::mpsc;

/// Takes about a microsecond for 500 steps, and returns 1.
fn compute_steps(seed: u64, steps: u64) -> u64 {
    let mut state = seed + 1;
    for _ in 0..steps {
        state ^= state << 13;
        state ^= state >> 7;
        state ^= state << 17;
    }
    state.min(1)
}

pub async fn pipeline(microseconds: u64) -> f64 {
    const STAGES: u64 = 4;
    let items = 50_000 / microseconds;
    let t0 = Instant::now();
    let (source, mut last) = mpsc::channel::<u64>(64);
    for _ in 0..STAGES {
        let (output, next) = mpsc::channel(64);
        let mut input = std::mem::replace(&mut last, next);
        tokio::spawn(async move {
            while let Some(item) = input.recv().await {
                output.send(item + compute_steps(item, 500 * microseconds)).await.unwrap();
            }
        });
    }
    tokio::spawn(async move {
        for i in 0..items {
            source.send(i).await.unwrap();
        }
    });
    for i in 0..items {
        assert_eq!(last.recv().await, Some(i + STAGES));
    }
    ns_per(t0, 1000 * items)
}

fn partition(keys: &mut [u32]) -> (&mut [u32], &mut [u32]) {
    let pivot = keys[(keys.len() - 1) / 2];
    let (mut low, mut high) = (0, keys.len() - 1);
    loop {
        while keys[low] < pivot {
            low += 1;
        }
        while keys[high] > pivot {
            high -= 1;
        }
        if low >= high {
            return keys.split_at_mut(high + 1);
        }
        keys.swap(low, high);
        (low, high) = (low + 1, high - 1);
    }
}

fn sort_alone(keys: &mut [u32]) {
    if keys.len() > 1 {
        let (lower, upper) = partition(keys);
        sort_alone(lower);
        sort_alone(upper);
    }
}

fn sort_range(keys: &'static mut [u32]) -> Pin<Box<dyn Future<Output = ()> + Send>> {
    Box::pin(async move {
        if keys.len() <= 2048 {
            return sort_alone(keys);
        }
        let (lower, upper) = partition(keys);
        let other = tokio::spawn(sort_range(lower));
        sort_range(upper).await;
        other.await.unwrap();
    })
}

pub async fn sort() -> f64 {
    let mut seed = 1u64;
    let mut keys = vec![0u32; 2_000_000];
    for key in &mut keys {
        seed = seed.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        *key = (seed >> 33) as u32;
    }
    let sum = |keys: &[u32]| keys.iter().map(|&key| key as u64).sum::<u64>();
    let before = sum(&keys);
    // A spawned task cannot borrow. Every one has been joined before the keys are used again.
    let lent = unsafe { std::slice::from_raw_parts_mut(keys.as_mut_ptr(), keys.len()) };
    let t0 = Instant::now();
    sort_range(lent).await;
    let ms = ns_per(t0, 1_000_000);
    assert!(keys.windows(2).all(|pair| pair[0] <= pair[1]) && sum(&keys) == before);
    ms
}
