//! Connections that can be used again.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use bytes::Bytes;
use http_body_util::Full;
use hyper::client::conn::http1::SendRequest;
use parking_lot::Mutex;
use tokio::task::AbortHandle;

use super::Route;

const MAX_PER_ORIGIN: usize = 256;
const SWEEP_EVERY: Duration = Duration::from_secs(5);

pub struct Connection {
    pub sender: SendRequest<Full<Bytes>>,
    pub driver: AbortHandle,
    /// Whether its peer has a private address.
    pub private: bool,
    pub idle_since: Instant,
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.driver.abort();
    }
}

#[derive(Default)]
pub struct Pool(Mutex<Idle>);

#[derive(Default)]
struct Idle {
    /// The most recently used of each origin comes last.
    by_origin: HashMap<url::Origin, Vec<Connection>>,
    swept: Option<Instant>,
}

impl Pool {
    pub fn take(&self, route: &Route) -> Option<Connection> {
        let mut idle = self.0.lock();
        let connections = idle.by_origin.get_mut(&route.target.url().origin())?;
        let usable = connections.iter().rposition(|connection| {
            !connection.sender.is_closed()
                && connection.idle_since.elapsed() <= route.max_idle
                && (route.private || !connection.private)
        })?;
        Some(connections.remove(usable))
    }

    pub fn put(&self, route: &Route, mut connection: Connection) {
        connection.idle_since = Instant::now();
        let mut idle = self.0.lock();
        if idle.swept.is_none_or(|swept| swept.elapsed() > SWEEP_EVERY) {
            idle.swept = Some(connection.idle_since);
            idle.by_origin.retain(|_, connections| {
                connections.retain(|connection| connection.idle_since.elapsed() < SWEEP_EVERY);
                !connections.is_empty()
            });
        }
        let connections = idle.by_origin.entry(route.target.url().origin()).or_default();
        if connections.len() == MAX_PER_ORIGIN {
            connections.remove(0);
        }
        connections.push(connection);
    }
}
