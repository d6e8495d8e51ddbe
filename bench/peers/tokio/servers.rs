//! The servers that load.c starts. common/http.h describes the exchange.
use std::future::Future;
use std::io;
use std::os::unix::io::FromRawFd;
use std::sync::Mutex;
use std::time::{Duration, Instant};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Semaphore;
use tokio::time::timeout;

const TIMEOUT: Duration = Duration::from_secs(60);
const REQUEST: &[u8] = b"GET / HTTP/1.1\r\nHost: localhost\r\n\r\n";
const REPLY: &[u8] = b"HTTP/1.1 200 OK\r\nContent-Length: 13\r\n\r\nHello, World!";

/// Accepts from the listener that load.c passes as descriptor 3.
pub async fn serve_each<F>(handler: impl Fn(TcpStream) -> F)
where
    F: Future<Output = io::Result<()>> + Send + 'static,
{
    let inherited = unsafe { std::net::TcpListener::from_raw_fd(3) };
    inherited.set_nonblocking(true).unwrap();
    let listener = TcpListener::from_std(inherited).unwrap();
    loop {
        let (connection, _) = listener.accept().await.unwrap();
        tokio::spawn(handler(connection));
    }
}

fn compute_as_asked(request: &[u8]) {
    let digits = request["GET /".len()..].iter().take_while(|byte| byte.is_ascii_digit());
    let us = digits.fold(0, |us, digit| us * 10 + (digit - b'0') as u64);
    if us > 0 {
        let t0 = Instant::now();
        while t0.elapsed() < Duration::from_micros(us) {}
    }
}

/// Serves one connection. Before each reply it asks the upstreams, if there are any.
pub async fn answer(mut c: TcpStream, deadlines: bool, pools: &'static [Pool]) -> io::Result<()> {
    let (mut buf, mut have) = ([0; 1024], 0);
    loop {
        let read = c.read(&mut buf[have..]);
        match if deadlines { timeout(TIMEOUT, read).await?? } else { read.await? } {
            0 => return Ok(()),
            got => have += got,
        }
        if !buf[..have].ends_with(b"\r\n\r\n") {
            continue;
        }
        compute_as_asked(&buf);
        if !pools.is_empty() {
            timeout(TIMEOUT, gather(pools)).await?;
        }
        let write = c.write_all(REPLY);
        if deadlines { timeout(TIMEOUT, write).await?? } else { write.await? }
        have = 0;
    }
}

async fn dial_upstream() -> TcpStream {
    let port: u16 = std::env::var("UPSTREAM_PORT").unwrap().parse().unwrap();
    let c = TcpStream::connect((std::net::Ipv4Addr::LOCALHOST, port)).await.unwrap();
    c.set_nodelay(true).unwrap();
    c
}

pub async fn relay(mut client: TcpStream) -> io::Result<()> {
    tokio::io::copy_bidirectional(&mut client, &mut dial_upstream().await).await.map(drop)
}

/// The idle connections to one upstream, taken oldest first as from a channel.
pub struct Pool {
    available: Semaphore,
    idle: Mutex<std::collections::VecDeque<TcpStream>>,
}

async fn ask_upstream(pool: &Pool) {
    let _permit = pool.available.acquire().await.unwrap();
    let mut c = pool.idle.lock().unwrap().pop_front().unwrap();
    // With room to spare the read is a short one, after which tokio skips the next try.
    let (mut buf, mut have) = ([0; 64], 0);
    c.write_all(REQUEST).await.unwrap();
    while have < REPLY.len() {
        let got = c.read(&mut buf[have..]).await.unwrap();
        assert!(got > 0);
        have += got;
    }
    assert_eq!(&buf[..have], REPLY);
    pool.idle.lock().unwrap().push_back(c);
}

async fn gather(pools: &'static [Pool]) {
    let calls: [_; 8] = std::array::from_fn(|i| tokio::spawn(ask_upstream(&pools[i])));
    for call in calls {
        call.await.unwrap();
    }
}

pub async fn fanout() {
    let mut pools = Vec::new();
    for _ in 0..8 {
        let mut idle = std::collections::VecDeque::new();
        for _ in 0..256 {
            idle.push_back(dial_upstream().await);
        }
        pools.push(Pool { available: Semaphore::new(idle.len()), idle: Mutex::new(idle) });
    }
    let pools: &'static [Pool] = pools.leak();
    serve_each(|c| answer(c, false, pools)).await
}
