//! Accepting connections, and bounding how many there are and how long each lives.

use std::convert::Infallible;
use std::net::IpAddr;
use std::pin::pin;
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::Router;
use axum::http::Request;
use axum::response::{IntoResponse, Response};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{Semaphore, watch};
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsAcceptor;

use crate::metrics::Metrics;
use crate::{Config, Problem};

/// How many connections over the limit are being told so at once. Any more are just closed.
const OVERFLOW: usize = 256;
/// How long a connection over the limit has for its handshake, and then for its request.
const OVERFLOW_TIMEOUT: Duration = Duration::from_secs(1);
/// After this a connection is asked to close, which also ends one that never reads its answers.
const LIFETIME: Duration = Duration::from_secs(300);
/// The largest request head, and the size of a connection's read buffer.
const BUFFER: usize = 16 << 10;

/// The address at the other end of a request's connection, in the request's extensions.
#[derive(Clone, Copy)]
pub struct Peer(pub(crate) IpAddr);

impl std::fmt::Debug for Peer {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Peer").finish_non_exhaustive()
    }
}

/// What is served on one address.
pub(crate) struct Site {
    routes: TowerToHyperService<Router>,
    tls: Option<TlsAcceptor>,
    metrics: Arc<Metrics>,
    max_connections: usize,
    request_timeout: Duration,
}

/// One accepted connection.
struct Visit {
    peer: Peer,
    admitted: bool,
    patience: Duration,
    stop: watch::Receiver<()>,
}

impl Site {
    pub(crate) fn new(
        config: &Config,
        routes: Router,
        tls: Option<TlsAcceptor>,
        metrics: Arc<Metrics>,
    ) -> Arc<Self> {
        let Config { max_connections, request_timeout, .. } = *config;
        // Giving the router its state builds each route once, not on every request.
        let routes = TowerToHyperService::new(routes.with_state(()));
        Arc::new(Self { routes, tls, metrics, max_connections, request_timeout })
    }

    pub(crate) async fn accept(
        self: Arc<Self>,
        listener: TcpListener,
        mut stop: watch::Receiver<()>,
    ) {
        let places = Arc::new(Semaphore::new(self.max_connections.min(Semaphore::MAX_PERMITS)));
        let overflow = Arc::new(Semaphore::new(OVERFLOW));
        loop {
            let (stream, address) = tokio::select! {
                _ = stop.changed() => return,
                accepted = listener.accept() => match accepted {
                    Ok(accepted) => accepted,
                    Err(error) if error.kind() == std::io::ErrorKind::ConnectionAborted => continue,
                    Err(error) => {
                        tracing::warn!(%error, "cannot accept a connection; check the open-file limit");
                        sleep(Duration::from_millis(250)).await;
                        continue;
                    }
                },
            };
            let place = places.clone().try_acquire_owned();
            let admitted = place.is_ok();
            if !admitted {
                self.metrics.turned_away.inc();
            }
            let Ok(place) = place.or_else(|_| overflow.clone().try_acquire_owned()) else {
                continue;
            };
            let patience = if admitted { self.request_timeout } else { OVERFLOW_TIMEOUT };
            let visit = Visit { peer: Peer(address.ip()), admitted, patience, stop: stop.clone() };
            let site = self.clone();
            tokio::spawn(async move {
                site.metrics.connections.inc();
                site.handshake(stream, visit).await;
                site.metrics.connections.dec();
                drop(place);
            });
        }
    }

    async fn handshake(&self, stream: TcpStream, visit: Visit) {
        // Without this, small answers wait for the client's delayed acknowledgement.
        let _ = stream.set_nodelay(true);
        let Some(tls) = &self.tls else { return self.serve(stream, visit).await };
        if let Ok(Ok(stream)) = timeout(visit.patience, Box::pin(tls.accept(stream))).await {
            Box::pin(self.serve(stream, visit)).await;
        }
    }

    async fn serve(&self, stream: impl AsyncRead + AsyncWrite + Unpin, visit: Visit) {
        let Visit { peer, admitted, patience, mut stop } = visit;
        let service = service_fn(|request| self.answer(request, peer, admitted));
        let connection = http1::Builder::new()
            .timer(TokioTimer::new())
            .header_read_timeout(patience)
            .max_buf_size(BUFFER)
            .keep_alive(admitted)
            .serve_connection(TokioIo::new(stream), service);
        // A connection's error is its client's doing, and is not worth a line in the log.
        let mut connection = pin!(connection);
        tokio::select! {
            _ = &mut connection => return,
            _ = stop.changed() => {}
            () = sleep(LIFETIME) => {}
        }
        connection.as_mut().graceful_shutdown();
        let _ = timeout(2 * patience, connection).await;
    }

    async fn answer(
        &self,
        mut request: Request<Incoming>,
        peer: Peer,
        admitted: bool,
    ) -> Result<Response, Infallible> {
        let start = Instant::now();
        request.extensions_mut().insert(peer);
        let response = match admitted {
            true => self.routes.call(request).await?,
            false => Problem::overloaded().into_response(),
        };
        self.metrics.record(response.status(), start.elapsed());
        Ok(response)
    }
}
