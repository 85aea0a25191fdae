//! A loopback server for steps to call. It counts what comes.
//!
//! `/stall` takes a second, unless it has seen the idempotency key. `/hold` is answered once the shop is released.
//! `/once` fails the first time that it is asked with a query.

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use axum::extract::{Request, State};
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

pub struct Shop {
    pub url: String,
    counter: Arc<Counter>,
    _open: tokio_util::sync::DropGuard,
}

#[derive(Default)]
struct Counter {
    requests: AtomicUsize,
    keys: Mutex<HashSet<http::HeaderValue>>,
    released: CancellationToken,
}

impl Shop {
    pub fn open() -> Self {
        let (counter, closed) = (Arc::new(Counter::default()), CancellationToken::new());
        let socket = socket2::Socket::from(std::net::TcpListener::bind("127.0.0.1:0").unwrap());
        socket
            .listen(4096)
            .and_then(|()| socket.set_nonblocking(true))
            .and_then(|()| socket.set_tcp_nodelay(true))
            .unwrap();
        let listener = std::net::TcpListener::from(socket);
        let url = format!("http://{}/", listener.local_addr().unwrap());
        let (router, until) =
            (axum::Router::new().fallback(answer).with_state(counter.clone()), closed.clone());
        let serve = async move {
            let listener = tokio::net::TcpListener::from_std(listener).unwrap();
            until.run_until_cancelled(axum::serve(listener, router).into_future()).await;
        };
        std::thread::spawn(|| {
            tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(serve)
        });
        Self { url, counter, _open: closed.drop_guard() }
    }

    pub fn requests(&self) -> usize {
        self.counter.requests.load(Ordering::Relaxed)
    }

    pub fn release(&self) {
        self.counter.released.cancel();
    }
}

async fn answer(State(counter): State<Arc<Counter>>, request: Request) -> (http::StatusCode, &'static str) {
    let (head, body) = request.into_parts();
    axum::body::to_bytes(body, usize::MAX).await.unwrap();
    counter.requests.fetch_add(1, Ordering::Relaxed);
    match head.uri.path() {
        "/stall" if counter.keys.lock().insert(head.headers["idempotency-key"].clone()) => {
            tokio::time::sleep(Duration::from_secs(1)).await
        }
        "/once" if counter.keys.lock().insert(head.uri.to_string().parse().unwrap()) => {
            return (http::StatusCode::SERVICE_UNAVAILABLE, "");
        }
        "/hold" => counter.released.cancelled().await,
        _ => {}
    }
    (http::StatusCode::OK, "ok")
}
