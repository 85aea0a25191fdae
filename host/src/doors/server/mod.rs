//! `stepwell serve`: the HTTP API, MCP and the console, beside a worker.

mod console;
mod files;
mod gate;
mod listener;
mod monitor;
mod openapi;
mod problem;
mod request;
mod stream;
mod webhook;

use std::sync::Arc;

use axum::extract::{RawPathParams, Request};
use axum::response::{IntoResponse, Response};
use axum::routing::{MethodFilter, any, get, on, post, put};
use axum::{Extension, Router, middleware};
use http::{Method, StatusCode, header};
use stepwell::{Code, Error, Result, Stepwell};

use self::gate::{Caller, Gate};
pub use self::listener::Listener;
use self::problem::{Problem, json};
use self::request::Shape;
pub use self::webhook::Notifier;
use super::ops::{self, Operation, Visitor};

const STREAM_PATH: &str = "/v1/runs/{run}/stream";

pub fn router(stepwell: &Stepwell) -> Router {
    struct Routes(Router<Arc<Gate>>);

    impl Visitor for Routes {
        fn visit<O: Operation>(&mut self) {
            let method = MethodFilter::try_from(O::METHOD).expect("routes have the usual methods");
            self.0 = std::mem::take(&mut self.0).route(O::PATH, on(method, perform::<O>));
        }
    }

    let (mut routes, gate) = (Routes(Router::new()), Arc::new(Gate::new(stepwell.clone())));
    ops::visit_all(&mut routes);
    let guarded = (routes.0)
        .route(ops::MODULE_PATH, put(files::add_module))
        .route(ops::UPLOADS_PATH, post(files::upload))
        .route(ops::FILES_PATH, get(files::download))
        .route(&format!("{}/{{*path}}", ops::FILES_PATH), get(files::download))
        .route(STREAM_PATH, get(stream::stream))
        .route("/metrics", get(monitor::metrics))
        .route("/mcp", any(mcp));
    guarded
        .route_layer(middleware::from_fn_with_state(gate.clone(), gate::authenticate))
        .route("/healthz", get(monitor::health))
        .route("/openapi.json", get(async || json(&openapi::document())))
        .method_not_allowed_fallback(async || {
            Problem(Error::new(Code::Usage, "this path does not take this method"))
                .with(StatusCode::METHOD_NOT_ALLOWED)
        })
        .fallback(console::asset)
        .layer(middleware::from_fn_with_state(gate.clone(), gate::screen))
        .with_state(gate)
}

async fn perform<O: Operation>(
    Extension(caller): Extension<Arc<Caller>>,
    path: Result<RawPathParams, axum::extract::rejection::RawPathParamsRejection>,
    request: Request,
) -> Result<Response, Problem> {
    let (fields, _held) = request::fields(&caller, Shape::of::<O>(), path, request).await?;
    let waits = fields["wait"] == true;
    let operation: O = request::decode(fields)?;
    let performed = async move { operation.perform(&caller.stepwell).await };
    // A client that hangs up ends its wait, and cuts no change short.
    let reply = match O::METHOD == Method::GET || waits {
        true => performed.await,
        false => tokio::spawn(performed).await.map_err(Error::internal)?,
    };
    Ok(match reply {
        Ok(reply) => match O::created(&reply) {
            Some(place) => (StatusCode::CREATED, [(header::LOCATION, place)], json(&reply)).into_response(),
            None => json(&reply),
        },
        Err(error) => Problem(error).at_path(O::PATH),
    })
}

async fn mcp(Extension(caller): Extension<Arc<Caller>>, request: Request) -> Result<Response, Problem> {
    let stepwell = caller.stepwell.as_agent("mcp".parse().map_err(Error::internal)?)?;
    let (mut head, body) = request.into_parts();
    // A call can outlive its request, and must not keep its place.
    head.extensions.clear();
    let (bytes, _held) = request::read(&caller, body).await?;
    Ok(super::mcp::answer_http(stepwell, Request::from_parts(head, bytes.into()), request::MAX_JSON.bytes())
        .await)
}
