//! What a client can and cannot make a server hold, over raw sockets.

use std::time::Duration;

use axum::Router;
use axum::extract::Request;
use axum::routing::post;
use star_service::{BodyReader, Config, Problem, Registry, Server, Workers};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::sync::oneshot;
use tokio::task::JoinHandle;

struct Running {
    config: Config,
    stop: oneshot::Sender<()>,
    stopped: JoinHandle<()>,
}

/// A server that answers a body of up to 100 bytes with its length.
async fn start(adjust: impl FnOnce(&mut Config)) -> Running {
    let mut config = Config::new(([127, 0, 0, 1], 0).into());
    adjust(&mut config);
    let server = Server::bind(config).await.unwrap();
    let (config, (stop, stopping)) = (server.config().clone(), oneshot::channel());
    let bodies = BodyReader::new(&config, "text/plain", 100);
    let measure = |request: Request| async move {
        Ok::<_, Problem>(bodies.read(request).await?.as_ref().len().to_string())
    };
    let routes = Router::new().route("/len", post(measure));
    Running {
        config,
        stop,
        stopped: tokio::spawn(
            server.run(routes, Registry::default(), async { drop(stopping.await) }),
        ),
    }
}

impl Running {
    async fn send(&self, text: &str) -> TcpStream {
        send_to(self.config.listen, text).await
    }

    async fn ask(&self, text: &str) -> String {
        answer(self.send(text).await).await
    }

    /// Asks until the answer has `wanted`, since the server sees earlier connections in its own time.
    async fn ask_until(&self, text: &str, wanted: &str) -> String {
        for _ in 0..200 {
            match self.ask(text).await {
                answer if answer.contains(wanted) => return answer,
                _ => tokio::time::sleep(Duration::from_millis(20)).await,
            }
        }
        panic!("no answer had {wanted:?}");
    }
}

async fn send_to(address: std::net::SocketAddr, text: &str) -> TcpStream {
    let mut stream = TcpStream::connect(address).await.unwrap();
    stream.write_all(text.as_bytes()).await.unwrap();
    stream
}

/// Everything until the server closes the connection.
async fn answer(mut stream: TcpStream) -> String {
    let mut bytes = Vec::new();
    let _ = tokio::time::timeout(Duration::from_secs(30), stream.read_to_end(&mut bytes))
        .await
        .unwrap();
    String::from_utf8(bytes).unwrap()
}

fn get(path: &str) -> String {
    format!("GET {path} HTTP/1.1\r\nConnection: close\r\n\r\n")
}

fn post_of(claimed: u64, sent: usize) -> String {
    let head = "POST /len HTTP/1.1\r\nConnection: close\r\nContent-Type: text/plain";
    format!("{head}\r\nContent-Length: {claimed}\r\n\r\n{}", "x".repeat(sent))
}

#[tokio::test]
async fn each_refusal_is_a_problem_document_with_a_stable_type() {
    let server = start(|_| {}).await;
    let chunked = post_of(0, 0).replace("Content-Length: 0", "Transfer-Encoding: chunked");
    for (request, status, name) in [
        (get("/nowhere"), 404, "not-found"),
        (get("/len"), 405, "method-not-allowed"),
        (post_of(1, 1).replace("text/plain", "text/html"), 415, "media-type"),
        (post_of(1 << 60, 0), 413, "too-large"),
        (format!("{chunked}65\r\n{}\r\n0\r\n\r\n", "x".repeat(101)), 413, "too-large"),
        (format!("{chunked}not hex\r\n"), 400, "malformed"),
    ] {
        let answer = server.ask(&request).await;
        assert!(
            answer.starts_with(&format!("HTTP/1.1 {status}"))
                && answer.contains("application/problem+json"),
            "{answer}"
        );
        assert!(answer.contains(&format!(r#""type":"urn:star:problem:{name}""#)), "{answer}");
    }
    assert!(server.ask(&post_of(100, 100)).await.ends_with("\r\n100"));
    assert!(
        server.ask(&get("/metrics")).await.contains("star_http_responses_total{status=\"413\"} 2")
    );
}

#[tokio::test]
async fn silent_and_slow_clients_are_dropped() {
    let server = start(|config| config.request_timeout = Duration::from_millis(200)).await;
    assert_eq!(server.ask("").await, "");
    assert!(!server.ask("GET /healthz HTT").await.contains("200 OK"));
    assert!(server.ask(&post_of(10, 5)).await.contains("urn:star:problem:timeout"));
}

#[tokio::test]
async fn too_many_connections_or_too_many_body_bytes_get_a_503_and_then_service_again() {
    let limits: [fn(&mut Config); 2] =
        [|config| config.max_connections = 1, |config| config.body_memory = 100];
    for limit in limits {
        let server = start(limit).await;
        let hog = server.send(&post_of(100, 99)).await;
        tokio::time::sleep(Duration::from_millis(50)).await;
        let refusal = server.ask_until(&post_of(10, 10), "urn:star:problem:overloaded").await;
        assert!(refusal.starts_with("HTTP/1.1 503") && refusal.contains("retry-after: 1"));
        drop(hog);
        server.ask_until(&post_of(10, 10), "200 OK").await;
    }
}

#[tokio::test]
async fn a_full_queue_of_work_refuses_at_once() {
    let (workers, (release, held)) = (Workers::new(1).unwrap(), std::sync::mpsc::channel::<()>());
    let all = std::thread::available_parallelism().unwrap().get() as u32;
    let (first, second) = tokio::join!(biased; workers.run(all, move || held.recv().is_err()), async {
        let second = workers.run(1, || ()).await;
        drop(release);
        second
    });
    assert!(first.unwrap() && second.is_err());
    assert!(workers.run(1, || ()).await.is_ok());
}

#[tokio::test]
async fn a_stop_lets_a_request_under_way_finish_and_takes_no_new_one() {
    let server = start(|_| {}).await;
    let (mut busy, idle) =
        (server.send(&post_of(10, 5)).await, server.send("GET /healthz HTTP/1.1\r\n\r\n").await);
    server.ask_until(&get("/metrics"), "star_http_connections 3").await;
    server.stop.send(()).unwrap();
    assert!(answer(idle).await.ends_with("ok\n"));
    busy.write_all(b"xxxxx").await.unwrap();
    assert!(answer(busy).await.ends_with("\r\n10"));
    server.stopped.await.unwrap();
    assert!(TcpStream::connect(server.config.listen).await.is_err());
}

#[tokio::test]
async fn metrics_can_be_kept_off_the_public_address() {
    let server = start(|config| config.metrics_listen = Some(config.listen)).await;
    assert!(server.ask(&get("/metrics")).await.starts_with("HTTP/1.1 404"));
    let private =
        answer(send_to(server.config.metrics_listen.unwrap(), &get("/metrics")).await).await;
    assert!(private.contains("star_http_responses_total{status=\"404\"} 1"));
}
