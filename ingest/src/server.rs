//! An HTTP server with the limits that `axum::serve` lacks: a header deadline, a cap on connections and
//! on their buffers, and a deadline for shutting down.

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::server::graceful::GracefulShutdown;
use hyper_util::service::TowerToHyperService;
use tokio::net::TcpListener;
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;

/// More wait in the kernel's backlog.
const CONNECTIONS_MAX: usize = 10_000;
/// Also the most that a request's headers can take; more gets 431.
const BUFFER_BYTES_MAX: usize = 64 << 10;
/// Long enough for a request that is waiting on the broker.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(5);

/// Each request has its peer's `SocketAddr` as an extension.
pub async fn serve(listener: TcpListener, router: Router, header_timeout: Duration, stop: CancellationToken) {
    let (seats, graceful) = (Arc::new(Semaphore::new(CONNECTIONS_MAX)), GracefulShutdown::new());
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(header_timeout).max_buf_size(BUFFER_BYTES_MAX);
    let accept = || async { (seats.clone().acquire_owned().await, listener.accept().await) };
    while let Some((seat, accepted)) = stop.run_until_cancelled(accept()).await {
        match accepted {
            Ok((stream, peer)) => {
                let _ = stream.set_nodelay(true);
                let routes = TowerToHyperService::new(router.clone());
                let service = service_fn(move |mut request: http::Request<Incoming>| {
                    request.extensions_mut().insert(peer);
                    routes.call(request)
                });
                let connection = graceful.watch(http.serve_connection(TokioIo::new(stream), service));
                tokio::spawn(async move {
                    let _seat = seat;
                    let _ = connection.await;
                });
            }
            Err(error) => {
                // Out of file descriptors, most likely. Trying again at once would spin.
                tracing::warn!(%error, "cannot accept a connection");
                tokio::time::sleep(Duration::from_millis(250)).await;
            }
        }
    }
    drop(listener);
    let _ = tokio::time::timeout(DRAIN_TIMEOUT, graceful.shutdown()).await;
}
