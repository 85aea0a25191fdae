//! `wasi:http/outgoing-handler`, through the journal.
//!
//! Wasmtime keeps the plain data types. The parts that move bytes are replaced, so that a request reaches the
//! journal whole, during the guest's own call, and a response reaches the guest whole.

mod draft;

use std::sync::Arc;

use bytes::Bytes;
use http_body_util::{BodyExt, Empty, Full};
use wasmtime::StoreContextMut;
use wasmtime::component::{Linker, Resource, ResourceType};
use wasmtime_wasi::p2::DynOutputStream;
use wasmtime_wasi_http::p2::bindings::http::types::{ErrorCode, Scheme};
use wasmtime_wasi_http::p2::body::HostIncomingBody;
use wasmtime_wasi_http::p2::types::{HostIncomingResponse, HostOutgoingRequest, HostOutgoingResponse};
use wasmtime_wasi_http::{FieldMap, RequestOptions, WasiBody, WasiHttpHooks};

pub use self::draft::{Awaited, SharedDraft};
use super::engine::WASI;
use super::guest::Guest;
use super::poll::Timed;
use crate::journal::Timeouts;
use crate::model::effect::{Answer, NetError, Request};
use crate::net::Patience;

const MAX_URL_BYTES: usize = 64 << 10;

type Store<'a> = StoreContextMut<'a, Guest>;
/// What a WIT function that can fail returns.
type Fallible<T, E = ()> = wasmtime::Result<(Result<T, E>,)>;

struct OutgoingBody {
    draft: SharedDraft,
    stream_taken: bool,
}

struct FutureResponse {
    draft: SharedDraft,
    taken: bool,
}

pub fn add_to_linker(linker: &mut Linker<Guest>) -> wasmtime::Result<()> {
    let mut types = linker.instance(&format!("wasi:http/types@{WASI}"))?;
    types.resource("outgoing-body", ResourceType::host::<OutgoingBody>(), |mut store, rep| {
        store.data_mut().table.delete(Resource::<OutgoingBody>::new_own(rep))?.draft.abort();
        Ok(())
    })?;
    types.resource(
        "future-incoming-response",
        ResourceType::host::<FutureResponse>(),
        |mut store, rep| {
            store.data_mut().table.delete(Resource::<FutureResponse>::new_own(rep))?.draft.release();
            Ok(())
        },
    )?;
    types.func_wrap("[method]outgoing-request.body", body)?;
    // A step serves no requests.
    types.func_wrap(
        "[method]outgoing-response.body",
        |_, _: (Resource<HostOutgoingResponse>,)| -> Fallible<Resource<OutgoingBody>> { Ok((Err(()),)) },
    )?;
    types.func_wrap("[method]outgoing-body.write", write)?;
    types.func_wrap("[static]outgoing-body.finish", finish)?;
    types.func_wrap(
        "[method]future-incoming-response.subscribe",
        |mut store: Store<'_>, (future,): (Resource<FutureResponse>,)| {
            let table = &mut store.data_mut().table;
            Timed::Response(table.get(&future)?.draft.clone()).push(table)
        },
    )?;
    types.func_wrap("[method]future-incoming-response.get", |mut store: Store<'_>, (future,)| {
        Ok((get(store.data_mut(), &future)?,))
    })?;
    linker.instance(&format!("wasi:http/outgoing-handler@{WASI}"))?.func_wrap("handle", handle)
}

fn content_length(headers: &FieldMap) -> Option<usize> {
    headers.get(http::header::CONTENT_LENGTH)?.to_str().ok()?.parse().ok()
}

fn body(
    mut store: Store<'_>,
    (handle,): (Resource<HostOutgoingRequest>,),
) -> Fallible<Resource<OutgoingBody>> {
    let guest = store.data_mut();
    let request = guest.table.get_mut(&handle)?;
    // The placeholder says that the entry in `drafts` is this request's, and not that of one whose handle it reuses.
    if request.body.replace(Empty::new().map_err(Into::into).boxed_unsync()).is_some() {
        return Ok((Err(()),));
    }
    let draft = SharedDraft::open(&guest.journal, content_length(&request.headers))?;
    guest.drafts.insert(handle.rep(), draft.clone());
    Ok((Ok(guest.table.push(OutgoingBody { draft, stream_taken: false })?),))
}

fn write(mut store: Store<'_>, (handle,): (Resource<OutgoingBody>,)) -> Fallible<Resource<DynOutputStream>> {
    let table = &mut store.data_mut().table;
    let body = table.get_mut(&handle)?;
    if std::mem::replace(&mut body.stream_taken, true) {
        return Ok((Err(()),));
    }
    let stream: DynOutputStream = Box::new(body.draft.clone());
    Ok((Ok(table.push_child(stream, &handle)?),))
}

fn finish(
    mut store: Store<'_>,
    (body, trailers): (Resource<OutgoingBody>, Option<Resource<FieldMap>>),
) -> Fallible<(), ErrorCode> {
    let table = &mut store.data_mut().table;
    let draft = table.delete(body)?.draft;
    if trailers
        .map(|trailers| table.delete(trailers))
        .transpose()?
        .is_some_and(|trailers| !trailers.is_empty())
    {
        draft.abort();
        return Ok((Err(ErrorCode::HttpRequestTrailerSectionSize(Some(0))),));
    }
    Ok((draft.finish()?,))
}

fn handle(
    mut store: Store<'_>,
    (handle, options): (Resource<HostOutgoingRequest>, Option<Resource<RequestOptions>>),
) -> Fallible<Resource<FutureResponse>, ErrorCode> {
    let guest = store.data_mut();
    let options = options.map(|options| guest.table.delete(options)).transpose()?.unwrap_or_default();
    let response =
        Patience { first_byte: options.first_byte_timeout, between_bytes: options.between_bytes_timeout };
    let opened = guest.drafts.remove(&handle.rep());
    let request = guest.table.delete(handle)?;
    let draft = match opened.filter(|_| request.body.is_some()) {
        Some(draft) => draft,
        None => {
            let draft = SharedDraft::open(&guest.journal, content_length(&request.headers))?;
            if let Err(short) = draft.finish()? {
                return Ok((Err(short),));
            }
            draft
        }
    };
    let head = match head(request) {
        Ok(head) => head,
        Err(invalid) => return Ok((Err(invalid),)),
    };
    let future = guest.table.push(FutureResponse { draft: draft.clone(), taken: false })?;
    draft.hand_over(head, Timeouts { connect: options.connect_timeout, response })?;
    Ok((Ok(future),))
}

/// The request without its body.
fn head(request: HostOutgoingRequest) -> Result<Request, ErrorCode> {
    let method: http::Method = request.method.try_into().map_err(|_| ErrorCode::HttpRequestMethodInvalid)?;
    let scheme = match &request.scheme {
        Some(Scheme::Http) => "http",
        Some(Scheme::Https) | None => "https",
        Some(Scheme::Other(other)) => other,
    };
    let authority = request
        .authority
        .filter(|authority| !authority.is_empty())
        .ok_or(ErrorCode::HttpRequestUriInvalid)?;
    let url = format!("{scheme}://{authority}{}", request.path_with_query.unwrap_or_default());
    if url.len() > MAX_URL_BYTES {
        return Err(ErrorCode::HttpRequestUriTooLong);
    }
    let headers = request
        .headers
        .iter()
        .map(|(name, value)| (name.to_string(), value.as_bytes().to_vec().into()))
        .collect();
    Ok(Request { method: method.as_str().to_ascii_uppercase(), url, headers, body: Vec::new() })
}

type Got = Option<Result<Result<Resource<HostIncomingResponse>, ErrorCode>, ()>>;

fn get(guest: &mut Guest, future: &Resource<FutureResponse>) -> wasmtime::Result<Got> {
    let future = guest.table.get_mut(future)?;
    let Some(answer) = future.draft.answer() else { return Ok(None) };
    if std::mem::replace(&mut future.taken, true) {
        return Ok(Some(Err(())));
    }
    let response = answer.and_then(incoming);
    Ok(Some(Ok(match response {
        Ok(response) => Ok(guest.table.push(response)?),
        Err(code) => Err(code),
    })))
}

/// Lends a response's body to the guest without copying it.
struct Lent(crate::journal::Revealed);

impl AsRef<[u8]> for Lent {
    fn as_ref(&self) -> &[u8] {
        if let Answer::Response(response) = &*self.0.answer { &response.body } else { &[] }
    }
}

fn incoming(revealed: crate::journal::Revealed) -> Result<HostIncomingResponse, ErrorCode> {
    let answer = Arc::clone(&revealed.answer);
    let response = match &*answer {
        Answer::Response(response) => response,
        Answer::Failed(error) => return Err(error_code(*error)),
        Answer::Denied(_) => return Err(ErrorCode::HttpRequestDenied),
        _ => return Err(ErrorCode::HttpResponseIncomplete),
    };
    let headers = (response.headers.iter())
        .filter_map(|(name, value)| Some((name.parse().ok()?, http::HeaderValue::from_bytes(value).ok()?)))
        .collect::<http::HeaderMap>();
    let body = Full::new(Bytes::from_owner(Lent(revealed))).map_err(Into::into).boxed_unsync();
    Ok(HostIncomingResponse {
        status: response.status,
        headers: FieldMap::new_immutable(&mut NoHooks, headers),
        body: Some(HostIncomingBody::new(body)),
    })
}

fn error_code(error: NetError) -> ErrorCode {
    use wasmtime_wasi_http::p2::bindings::http::types::DnsErrorPayload;
    match error {
        NetError::PrivateAddress => ErrorCode::DestinationIpProhibited,
        NetError::Dns => ErrorCode::DnsError(DnsErrorPayload { rcode: None, info_code: None }),
        NetError::Connect => ErrorCode::ConnectionRefused,
        NetError::ConnectTimeout => ErrorCode::ConnectionTimeout,
        NetError::Certificate => ErrorCode::TlsCertificateError,
        NetError::Tls => ErrorCode::TlsProtocolError,
        NetError::Terminated => ErrorCode::ConnectionTerminated,
        NetError::ResponseTimeout => ErrorCode::ConnectionReadTimeout,
        NetError::Protocol => ErrorCode::HttpProtocolError,
    }
}

/// Wasmtime's own way out, which is never linked, and refuses all the same.
pub struct NoHooks;

type Task<T> = Box<dyn Future<Output = wasmtime_wasi_http::Result<T>> + Send>;

impl WasiHttpHooks for NoHooks {
    fn send_request(
        &mut self,
        _: http::Request<WasiBody>,
        _: Option<RequestOptions>,
        _: Task<()>,
    ) -> Task<(http::Response<WasiBody>, Task<()>)> {
        Box::new(async { Err(wasmtime_wasi_http::Error::HttpRequestDenied) })
    }
}
