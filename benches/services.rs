//! The real servers under bounded load on loopback: `cargo bench --bench services`.
//!
//! The load generator shares the machine's cores with the server, and reads memory from /proc.

use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant, SystemTime};

use rayon::prelude::*;
use star_protocol::http::{RANDOMNESS_REQUEST, REPORTS};
use star_protocol::voprf::{Blinded, SecretKey};
use star_protocol::{EpochLength, Task};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

const CONNECTIONS: usize = 256;
const ROUND: Duration = Duration::from_secs(2);

fn star(folder: &Path, arguments: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_star"));
    command.args(arguments.split(' ')).current_dir(folder).stderr(Stdio::null());
    command
}

struct Server(Child, String);

impl Server {
    fn start(folder: &Path, arguments: &str) -> Self {
        let mut child = star(folder, &format!("serve {arguments} --listen 0"))
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let url = BufReader::new(child.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        Self(child, url.trim_start_matches("http://").into())
    }

    fn resident_mebibytes(&self) -> f64 {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.0.id())).unwrap();
        let line = status.lines().find(|line| line.starts_with("VmRSS")).unwrap();
        line.split_whitespace().nth(1).unwrap().parse::<f64>().unwrap() / 1024.0
    }

    /// Successes and refusals a second. Each connection sends again as soon as it is answered.
    fn load(&self, connections: usize, requests: &Arc<Vec<Vec<u8>>>) -> [f64; 2] {
        let (counts, next) =
            (Arc::new([const { AtomicUsize::new(0) }; 2]), Arc::new(AtomicUsize::new(0)));
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        for _ in 0..connections {
            let (address, requests, counts, next) =
                (self.1.clone(), requests.clone(), counts.clone(), next.clone());
            runtime.spawn(async move {
                loop {
                    let Ok(mut stream) = TcpStream::connect(&address).await else { continue };
                    while let Some(ok) = exchange(
                        &mut stream,
                        &requests[next.fetch_add(1, Relaxed) % requests.len()],
                    )
                    .await
                    {
                        counts[usize::from(!ok)].fetch_add(1, Relaxed);
                    }
                }
            });
        }
        let read_after = |time| {
            runtime.block_on(async { tokio::time::sleep(time).await });
            (Instant::now(), [0, 1].map(|i| counts[i].load(Relaxed)))
        };
        let ((start, before), (end, after)) = (read_after(ROUND / 4), read_after(ROUND));
        [0, 1].map(|i| (after[i] - before[i]) as f64 / (end - start).as_secs_f64())
    }

    fn overload(&self, name: &str, connections: usize, requests: &Arc<Vec<Vec<u8>>>) {
        let rounds: Vec<_> =
            (0..8).map(|_| (self.load(connections, requests), self.resident_mebibytes())).collect();
        let [served, refused] = [0, 1].map(|i| median(rounds.iter().map(|round| round.0[i])));
        let memory: Vec<_> = rounds.iter().map(|round| format!("{:.0}", round.1)).collect();
        println!("{name}, {connections} connections: {served:.0}/s served, {refused:.0}/s refused");
        println!(
            "  offered {:.1}x what it served; MiB after each round: {}",
            1.0 + refused / served,
            memory.join(" ")
        );
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

/// Whether the answer was a success, or `None` if the connection has closed.
async fn exchange(stream: &mut TcpStream, request: &[u8]) -> Option<bool> {
    stream.write_all(request).await.ok()?;
    let mut answer = Vec::with_capacity(1024);
    loop {
        stream.read_buf(&mut answer).await.ok().filter(|&read| read > 0)?;
        let Some(end) = answer.windows(4).position(|bytes| bytes == b"\r\n\r\n") else { continue };
        let length = str::from_utf8(&answer[..end])
            .ok()?
            .lines()
            .find_map(|line| line.strip_prefix("content-length: "));
        if answer.len() >= end + 4 + length.map_or(0, |length| length.parse().unwrap()) {
            return Some(answer[9] == b'2');
        }
    }
}

fn post(path: &str, media_type: &str, body: &[u8]) -> Vec<u8> {
    let head = format!(
        "POST {path} HTTP/1.1\r\nContent-Type: {media_type}\r\nContent-Length: {}\r\n\r\n",
        body.len()
    );
    [head.as_bytes(), body].concat()
}

fn median(values: impl Iterator<Item = f64>) -> f64 {
    let mut values: Vec<_> = values.collect();
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

fn compare(name: &str, baseline: &str, mut round: impl FnMut() -> [f64; 2]) {
    let rounds: Vec<_> = (0..5).map(|_| round()).collect();
    let [ours, theirs] = [0, 1].map(|i| median(rounds.iter().map(|round| round[i])));
    println!("{name}: {ours:.0}/s, {:.0}% of {baseline} at {theirs:.0}/s", 100.0 * ours / theirs);
}

fn collector(folder: &Path, task: &Task) {
    assert!(
        star(folder, "simulate --task t --key t/randomness.key --zipf 50000 --values 100 --out r")
            .status()
            .unwrap()
            .success()
    );
    let reports = std::fs::read(folder.join("r")).unwrap();
    let uploads = Arc::new(
        reports
            .chunks(task.layout().report_len())
            .map(|r| post("/v1/reports", REPORTS, r))
            .collect(),
    );
    let health = Arc::new(vec![b"GET /healthz HTTP/1.1\r\n\r\n".to_vec()]);
    let server = Server::start(folder, "collector --task t --store store");
    compare("durable single-report uploads", "/healthz", || {
        [&uploads, &health].map(|r| server.load(CONNECTIONS, r)[0])
    });

    let mut store =
        star_server::Store::open(&star_server::Location::new(folder.join("store")), None).unwrap();
    let stored: u64 = store.epochs().unwrap().iter().map(|epoch| epoch.reports).sum();
    let bytes: u64 =
        ["store", "store-wal"].iter().map(|name| folder.join(name).metadata().unwrap().len()).sum();
    println!(
        "stored: {} bytes a report of {}, over {stored} reports",
        bytes / stored,
        task.layout().report_len()
    );
    server.overload("collector", 10 * CONNECTIONS, &uploads);
}

fn randomness(folder: &Path, epoch_length: EpochLength) {
    let path = format!("/v1/epochs/{}/evaluate", epoch_length.epoch_at(SystemTime::now()));
    let (server, key) = (
        Server::start(folder, "randomness --key t/randomness.key"),
        SecretKey::derive(&[1; 32], b"").unwrap(),
    );
    let blinded = |elements| Blinded::new(&vec!["value"; elements], &mut rand::rng()).unwrap();
    let requests =
        |elements| Arc::new(vec![post(&path, RANDOMNESS_REQUEST, blinded(elements).request())]);
    for elements in [1, 8] {
        let (blinded, requests) = (blinded(elements), requests(elements));
        compare(
            &format!("randomness requests of {elements} element(s)"),
            "all cores in process",
            || {
                let (start, count) = (Instant::now(), 24_000 / (elements + 3));
                (0..count)
                    .into_par_iter()
                    .for_each(|_| drop(key.evaluate(blinded.request(), &mut rand::rng()).unwrap()));
                let in_process = count as f64 / start.elapsed().as_secs_f64();
                [server.load(CONNECTIONS, &requests)[0], in_process]
            },
        );
    }
    server.overload("randomness, 64 elements a request", CONNECTIONS, &requests(64));
}

fn main() {
    // Under the build folder, because the system's temporary one may be in memory.
    let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    assert!(
        star(folder.path(), "init t --threshold 50 --layers value --epoch-length 366d")
            .status()
            .unwrap()
            .success()
    );
    let task =
        Task::from_toml(&std::fs::read_to_string(folder.path().join("t/task.toml")).unwrap())
            .unwrap();
    collector(folder.path(), &task);
    randomness(folder.path(), task.spec().epoch_length);
}
