//! The tokio peer. Usage: bench-tokio WORKLOAD WORKERS [SIZE]. It prints "METRIC VALUE UNIT" lines.
//! WORKERS 0 is the current_thread runtime. The tables use the work-stealing one, as cogo is one.
mod parallel;
mod servers;

use std::future::Future;
use std::pin::Pin;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::Arc;
use std::time::{Duration, Instant};
use tokio::sync::{mpsc, Mutex, Notify};

static COUNT: AtomicU64 = AtomicU64::new(0);

fn report(name: &str, v: f64, unit: &str) {
    println!("{name} {v:.4} {unit}");
}

fn ns_per(t0: Instant, n: u64) -> f64 {
    t0.elapsed().as_nanos() as f64 / n as f64
}

/// One field of /proc/self/status.
fn status_kb(key: &str) -> f64 {
    let s = std::fs::read_to_string("/proc/self/status").unwrap();
    s.split_once(key).unwrap().1.split_whitespace().next().unwrap().parse().unwrap()
}

fn cpu_ns() -> f64 {
    let mut t = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    unsafe { libc::clock_gettime(libc::CLOCK_PROCESS_CPUTIME_ID, &mut t) };
    t.tv_sec as f64 * 1e9 + t.tv_nsec as f64
}

/// Runs f(0..n) as n tasks and returns their results.
async fn fan_out<F>(n: u64, f: impl Fn(u64) -> F) -> Vec<F::Output>
where
    F: Future + Send + 'static,
    F::Output: Send,
{
    let handles: Vec<_> = (0..n).map(|i| tokio::spawn(f(i))).collect();
    let mut out = Vec::with_capacity(handles.len());
    for h in handles {
        out.push(h.await.unwrap());
    }
    out
}

async fn yields(tasks: u64) -> f64 {
    const TOTAL: u64 = 2_000_000;
    let t0 = Instant::now();
    let counts = fan_out(tasks, |_| async move {
        let mut n = 0;
        while n < TOTAL / tasks {
            tokio::task::yield_now().await;
            n += 1;
        }
        n
    });
    assert_eq!(counts.await.iter().sum::<u64>(), TOTAL);
    ns_per(t0, TOTAL)
}

async fn spawn() -> f64 {
    const TOTAL: u64 = 1_000_000;
    const BATCH: u64 = 1000;
    let done: &Notify = Box::leak(Box::default());
    let t0 = Instant::now();
    for _ in 0..TOTAL / BATCH {
        for _ in 0..BATCH {
            tokio::spawn(async move {
                if (COUNT.fetch_add(1, Relaxed) + 1) % BATCH == 0 {
                    done.notify_one();
                }
            });
        }
        done.notified().await;
    }
    assert_eq!(COUNT.load(Relaxed), TOTAL);
    ns_per(t0, TOTAL)
}

/// A JoinHandle is tokio's way to return a value; leaves need no box.
fn skynet_node(num: u64, size: u64) -> Pin<Box<dyn Future<Output = u64> + Send>> {
    Box::pin(async move {
        let kids: [_; 10] = std::array::from_fn(|i| {
            let first = num + i as u64 * (size / 10);
            match size {
                10 => tokio::spawn(async move { first }),
                _ => tokio::spawn(skynet_node(first, size / 10)),
            }
        });
        let mut sum = 0;
        for k in kids {
            sum += k.await.unwrap();
        }
        sum
    })
}

async fn skynet() -> f64 {
    let t0 = Instant::now();
    assert_eq!(skynet_node(0, 1_000_000).await, 499_999_500_000);
    let ms = ns_per(t0, 1_000_000);
    report("skynet_peak", status_kb("VmHWM:") / 1024.0, "MiB");
    ms
}

/// tokio has no unbuffered channel: capacity 1.
async fn pingpong() -> f64 {
    const TRIPS: u64 = 1_000_000;
    let (ping_tx, mut ping_rx) = mpsc::channel::<u64>(1);
    let (pong_tx, mut pong_rx) = mpsc::channel::<u64>(1);
    let t0 = Instant::now();
    tokio::spawn(async move {
        while let Some(v) = ping_rx.recv().await {
            pong_tx.send(v + 1).await.unwrap();
        }
    });
    let mut v = 0;
    for _ in 0..TRIPS {
        ping_tx.send(v).await.unwrap();
        v = pong_rx.recv().await.unwrap();
    }
    assert_eq!(v, TRIPS);
    ns_per(t0, TRIPS)
}

/// tokio has no MPMC queue: the consumers share an mpsc receiver under a mutex.
async fn mpmc() -> f64 {
    const EACH: u64 = 1_000_000;
    let (tx, rx) = mpsc::channel::<u64>(128);
    let rx = Arc::new(Mutex::new(rx));
    let t0 = Instant::now();
    let sums = fan_out(8, |id| {
        let (tx, rx) = (tx.clone(), rx.clone());
        async move {
            let mut sum = 0;
            for i in 0..EACH {
                if id < 4 {
                    tx.send(i).await.unwrap();
                } else {
                    sum += rx.lock().await.recv().await.unwrap();
                }
            }
            sum
        }
    });
    assert_eq!(sums.await.iter().sum::<u64>(), 4 * EACH * (EACH - 1) / 2);
    ns_per(t0, 4 * EACH)
}

async fn mutex() -> f64 {
    const TASKS: u64 = 64;
    const EACH: u64 = 50_000;
    let n: &Mutex<u64> = Box::leak(Box::default());
    let t0 = Instant::now();
    fan_out(TASKS, |_| async move {
        for _ in 0..EACH {
            *n.lock().await += 1;
        }
    })
    .await;
    assert_eq!(*n.lock().await, TASKS * EACH);
    ns_per(t0, TASKS * EACH)
}

async fn timers() -> f64 {
    const TASKS: u64 = 10_000;
    const EACH: usize = 20;
    let c0 = cpu_ns();
    let late = fan_out(TASKS, |id| async move {
        let (mut seed, mut total, mut late) = (id + 1, 0, [0i64; EACH]);
        for slot in &mut late {
            seed = seed.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
            let ms = 1 + (seed >> 33) % 50;
            let t0 = Instant::now();
            tokio::time::sleep(Duration::from_millis(ms)).await;
            *slot = t0.elapsed().as_nanos() as i64 - ms as i64 * 1_000_000;
            total += ms;
        }
        COUNT.fetch_add(total, Relaxed);
        late
    })
    .await;
    let cpu = cpu_ns() - c0;
    assert_eq!(COUNT.load(Relaxed), 5102995);
    let mut late = late.concat();
    late.sort_unstable();
    report("timers_p50", late[late.len() / 2] as f64 / 1e3, "us");
    report("timers_p99", late[late.len() * 99 / 100] as f64 / 1e3, "us");
    cpu / late.len() as f64
}

async fn parked(n: u64) -> f64 {
    let never: &Notify = Box::leak(Box::default());
    let before = status_kb("VmRSS:") + status_kb("VmPTE:");
    for _ in 0..n {
        tokio::spawn(async move {
            COUNT.fetch_add(1, Relaxed);
            never.notified().await;
        });
    }
    while COUNT.load(Relaxed) < n {
        tokio::task::yield_now().await;
    }
    (status_kb("VmRSS:") + status_kb("VmPTE:") - before) * 1024.0 / n as f64
}

async fn run(args: Vec<String>) {
    let w = args[1].as_str();
    let (v, unit) = match w {
        "yield2" => (yields(2).await, "ns"),
        "yield1000" => (yields(1000).await, "ns"),
        "spawn" => (spawn().await, "ns"),
        "skynet" => (skynet().await, "ms"),
        "pingpong" => (pingpong().await, "ns"),
        "mpmc" => (mpmc().await, "ns"),
        "mutex" => (mutex().await, "ns"),
        "timers" => (timers().await, "ns"),
        "parked" => (parked(100_000).await, "B"),
        "pipeline" => (parallel::pipeline(args[3].parse().unwrap()).await, "us"),
        "sort" => (parallel::sort().await, "ms"),
        "http" => return servers::serve_each(|c| servers::answer(c, false, &[])).await,
        "http_deadlines" => return servers::serve_each(|c| servers::answer(c, true, &[])).await,
        "proxy" => return servers::serve_each(servers::relay).await,
        "fanout" => return servers::fanout().await,
        _ => panic!("unknown workload {w}"),
    };
    report(w.trim_end_matches(char::is_numeric), v, unit);
    std::process::exit(0);
}

fn main() {
    let args: Vec<String> = std::env::args().collect();
    assert!(args.len() >= 3, "usage: bench-tokio WORKLOAD WORKERS [SIZE]");
    let workers: usize = args[2].parse().unwrap();
    let mut b = match workers {
        0 => tokio::runtime::Builder::new_current_thread(),
        _ => tokio::runtime::Builder::new_multi_thread(),
    };
    b.worker_threads(workers.max(1));
    // Only the driver a workload needs: with I/O on, each yield round polls epoll.
    match args[1].as_str() {
        "timers" => b.enable_time(),
        "http" | "proxy" => b.enable_io(),
        "http_deadlines" | "fanout" => b.enable_all(),
        _ => &mut b,
    };
    // Spawned, so that the workload runs on a worker and not on the main thread.
    let rt = b.build().unwrap();
    rt.block_on(rt.spawn(run(args))).unwrap();
}
