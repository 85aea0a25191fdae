//! Health, and metrics for Prometheus.

use std::sync::Arc;
use std::time::Duration;

use axum::Extension;
use axum::extract::State;
use axum::response::{IntoResponse, Response};
use http::{StatusCode, header};
use prometheus_client::metrics::counter::{ConstCounter, Counter};
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::{ConstGauge, Gauge};
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;
use serde_json::json;
use stepwell::Error;

use super::gate::{Caller, Gate};
use super::problem::{Problem, json};
use crate::doors::ops::CLOSING;

const HEALTHY_WITHIN: Duration = Duration::from_secs(5);

pub struct Meters {
    requests: Family<[(&'static str, String); 2], Counter>,
    seconds: Histogram,
}

impl Default for Meters {
    fn default() -> Self {
        Self { requests: Family::default(), seconds: Histogram::new(exponential_buckets(0.001, 4.0, 10)) }
    }
}

impl Meters {
    pub fn count(&self, route: &str, status: u16, seconds: f64) {
        self.requests.get_or_create(&[("route", route.into()), ("status", status.to_string())]).inc();
        self.seconds.observe(seconds);
    }
}

/// It needs no token, and so says nothing of the cause.
pub async fn health(State(gate): State<Arc<Gate>>) -> Response {
    let (status, word) = match tokio::time::timeout(HEALTHY_WITHIN, gate.stepwell.ping()).await {
        _ if CLOSING.is_cancelled() => (StatusCode::SERVICE_UNAVAILABLE, "draining"),
        Ok(Ok(())) => (StatusCode::OK, "ok"),
        _ => (StatusCode::SERVICE_UNAVAILABLE, "no ledger"),
    };
    (status, json(&json!({ "status": word }))).into_response()
}

pub async fn metrics(
    State(gate): State<Arc<Gate>>,
    Extension(caller): Extension<Arc<Caller>>,
) -> Result<Response, Problem> {
    let (load, open) = (caller.stepwell.load().await?, Family::<[(&str, &str); 1], Gauge>::default());
    for (status, count) in load.open {
        open.get_or_create(&[("status", status.as_str())]).set(count);
    }
    let mut all = Registry::with_prefix("stepwell");
    all.register("http_requests", "Requests that this server has answered", gate.meters.requests.clone());
    all.register("http_request_seconds", "How long they took, waits included", gate.meters.seconds.clone());
    all.register("runs_open", "Runs that have not ended", open);
    all.register("runs_submitted", "Runs in the ledger's life", ConstCounter::new(load.runs as u64));
    all.register("effects", "Effects in the ledger's life", ConstCounter::new(load.effects as u64));
    all.register("workers", "Workers that are enrolled", ConstGauge::new(load.workers));
    all.register(
        "queue_lag_seconds",
        "How long the next step has been due",
        ConstGauge::new(load.lag_ms as f64 / 1000.0),
    );
    let mut text = String::new();
    prometheus_client::encoding::text::encode(&mut text, &all).map_err(Error::internal)?;
    Ok(([(header::CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")], text)
        .into_response())
}
