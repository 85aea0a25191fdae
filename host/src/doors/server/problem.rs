//! Answers: JSON, and errors as problem+json (RFC 9457).

use axum::response::{IntoResponse, Response};
use http::{HeaderValue, StatusCode, header};
use serde::Serialize;
use stepwell::{Blame, Code, Error};

pub struct Problem(pub Error);

/// An error. `code` is stable, and `hint` says what to do.
#[derive(Serialize, schemars::JsonSchema)]
#[schemars(rename = "Problem")]
pub struct Details {
    title: &'static str,
    status: u16,
    detail: String,
    #[serde(flatten)]
    error: Error,
}

pub fn json(value: &impl Serialize) -> Response {
    match serde_json::to_vec(value) {
        Ok(bytes) => {
            ([(header::CONTENT_TYPE, HeaderValue::from_static("application/json"))], bytes).into_response()
        }
        Err(cause) => Problem(Error::internal(cause)).into_response(),
    }
}

impl Problem {
    fn status(&self) -> StatusCode {
        match self.0.code {
            Code::Usage => StatusCode::BAD_REQUEST,
            Code::Unauthenticated => StatusCode::UNAUTHORIZED,
            Code::TokenRefused | Code::Forbidden | Code::Denied => StatusCode::FORBIDDEN,
            Code::NotFound => StatusCode::NOT_FOUND,
            Code::WrongState | Code::KeyConflict | Code::Ambiguous | Code::AsksMore | Code::EditRefused => {
                StatusCode::CONFLICT
            }
            Code::TooLarge => StatusCode::PAYLOAD_TOO_LARGE,
            Code::Busy => StatusCode::TOO_MANY_REQUESTS,
            Code::Internal => StatusCode::INTERNAL_SERVER_ERROR,
            code => match code.blame() {
                Blame::Caller => StatusCode::UNPROCESSABLE_ENTITY,
                Blame::Step | Blame::Person => StatusCode::CONFLICT,
                Blame::Host => StatusCode::SERVICE_UNAVAILABLE,
            },
        }
    }

    /// What is missing is not found if the path names it, and is a mistake if a plan does.
    pub fn at_path(self, route: &str) -> Response {
        match (self.0.code, route.split('/').nth(2)) {
            (Code::ModuleUnknown, Some("modules"))
            | (Code::ToolUnknown, Some("tools"))
            | (Code::SecretMissing, Some("secrets")) => self.with(StatusCode::NOT_FOUND),
            _ => self.into_response(),
        }
    }

    pub fn with(self, status: StatusCode) -> Response {
        let Self(error) = self;
        if status.is_server_error() {
            tracing::error!(code = %error.code, "{error}");
        }
        let title = status.canonical_reason().unwrap_or_default();
        let mut response =
            (status, json(&Details { title, status: status.as_u16(), detail: error.message.clone(), error }))
                .into_response();
        let mut set = |name, value| response.headers_mut().insert(name, HeaderValue::from_static(value));
        set(header::CONTENT_TYPE, "application/problem+json");
        match status {
            StatusCode::UNAUTHORIZED => set(header::WWW_AUTHENTICATE, "Bearer"),
            StatusCode::TOO_MANY_REQUESTS => set(header::RETRY_AFTER, "1"),
            _ => None,
        };
        response
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        let status = self.status();
        self.with(status)
    }
}

impl From<Error> for Problem {
    fn from(error: Error) -> Self {
        Self(error)
    }
}
