//! A loopback HTTP/1.1 server that records what it receives, and deduplicates nothing.

use std::collections::{HashMap, VecDeque};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::{Arc, Condvar, Mutex, MutexGuard};
use std::thread;

use rustls::pki_types::PrivatePkcs8KeyDer;
use rustls::{ServerConfig, ServerConnection, StreamOwned};

use super::PATIENCE;

/// A value whose changes can be awaited.
#[derive(Default)]
struct Watched<T>(Mutex<T>, Condvar);

impl<T> Watched<T> {
    fn lock(&self) -> MutexGuard<'_, T> {
        self.0.lock().unwrap()
    }

    fn change<R>(&self, change: impl FnOnce(&mut T) -> R) -> R {
        let result = change(&mut self.lock());
        self.1.notify_all();
        result
    }

    fn reaches(&self, reached: impl Fn(&T) -> bool) -> bool {
        !self.1.wait_timeout_while(self.lock(), PATIENCE, |value| !reached(value)).unwrap().1.timed_out()
    }
}

/// Holds a reply back until it is opened.
#[derive(Clone, Default)]
pub struct Gate(Arc<Watched<bool>>);

impl Gate {
    pub fn open(&self) {
        self.0.change(|open| *open = true);
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Fault {
    HangUp,
    CutShort,
}

#[derive(Clone)]
enum Body {
    Counted,
    Whole(Vec<u8>),
    Chunks(Vec<Vec<u8>>),
    Echo,
}

/// Unless it is given a body, the reply to the second request for `/pay` says `/pay 2`.
#[derive(Clone)]
pub struct Reply {
    status: u16,
    headers: String,
    body: Body,
    gate: Option<Gate>,
    fault: Option<Fault>,
}

impl Reply {
    pub fn status(status: u16) -> Self {
        Self { status, headers: String::new(), body: Body::Counted, gate: None, fault: None }
    }

    pub fn body(body: impl Into<Vec<u8>>) -> Self {
        Self { body: Body::Whole(body.into()), ..Self::status(200) }
    }

    /// A chunked body, each piece of which is written on its own.
    pub fn chunks(pieces: impl IntoIterator<Item = impl Into<Vec<u8>>>) -> Self {
        Self { body: Body::Chunks(pieces.into_iter().map(Into::into).collect()), ..Self::status(200) }
    }

    /// Repeats the request's target, headers and body, as the body and as the header `x-echo`.
    pub fn echo() -> Self {
        Self { body: Body::Echo, ..Self::status(200) }
    }

    pub fn with_status(self, status: u16) -> Self {
        Self { status, ..self }
    }

    pub fn header(self, name: &str, value: &str) -> Self {
        Self { headers: format!("{}{name}: {value}\r\n", self.headers), ..self }
    }

    pub fn redirect(status: u16, to: &str) -> Self {
        Self::status(status).header("location", to)
    }

    /// Takes the request, and closes the connection without a word.
    pub fn hang_up() -> Self {
        Self { fault: Some(Fault::HangUp), ..Self::status(200) }
    }

    /// Answers 200, and closes the connection a byte before the body's end.
    pub fn cut_short() -> Self {
        Self { fault: Some(Fault::CutShort), ..Self::status(200) }
    }

    fn on_the_wire(&self, request: &Received, number: usize) -> Vec<Vec<u8>> {
        let head =
            |more: &str| format!("HTTP/1.1 {} Test\r\n{}{more}\r\n", self.status, self.headers).into_bytes();
        let whole = |more: &str, body: &[u8]| {
            let length = body.len() + usize::from(self.fault == Some(Fault::CutShort));
            vec![[&head(&format!("{more}content-length: {length}\r\n")), body].concat()]
        };
        match &self.body {
            Body::Counted => whole("", format!("{} {number}", request.target).as_bytes()),
            Body::Whole(body) => whole("", body),
            Body::Echo => {
                let headers: String = request.headers.values().map(|value| format!("{value} ")).collect();
                let echo = format!("{} {headers}{}", request.target, request.body);
                whole(&format!("x-echo: {echo}\r\n"), echo.as_bytes())
            }
            Body::Chunks(pieces) => {
                let chunk =
                    |piece: &Vec<u8>| [format!("{:x}\r\n", piece.len()).as_bytes(), piece, b"\r\n"].concat();
                let chunks = pieces.iter().map(chunk).chain([b"0\r\n\r\n".to_vec()]);
                std::iter::once(head("transfer-encoding: chunked\r\n")).chain(chunks).collect()
            }
        }
    }
}

#[derive(Clone, Debug)]
pub struct Received {
    pub method: String,
    /// The path and query, as they were spelt.
    pub target: String,
    /// Names are in lower case.
    pub headers: HashMap<String, String>,
    pub body: String,
}

#[derive(Default)]
struct State {
    scripts: HashMap<String, VecDeque<Reply>>,
    otherwise: Option<Reply>,
    received: Vec<Received>,
    connections: usize,
    closed: bool,
}

impl State {
    fn count(&self, target: &str) -> usize {
        self.received.iter().filter(|request| request.target == target).count()
    }
}

pub struct Server {
    pub address: SocketAddr,
    scheme: &'static str,
    state: Arc<Watched<State>>,
}

impl Server {
    pub fn start() -> Self {
        Self::listen(None)
    }

    /// An https server, and the PEM of the one authority that vouches for it.
    pub fn start_tls() -> (Self, String) {
        let mut authority = rcgen::CertificateParams::default();
        authority.is_ca = rcgen::IsCa::Ca(rcgen::BasicConstraints::Unconstrained);
        authority.distinguished_name.push(rcgen::DnType::CommonName, "test authority");
        let authority =
            rcgen::CertifiedIssuer::self_signed(authority, rcgen::KeyPair::generate().unwrap()).unwrap();
        let key = rcgen::KeyPair::generate().unwrap();
        let names = rcgen::CertificateParams::new(["127.0.0.1".to_owned()]).unwrap();
        let certificate = names.signed_by(&key, &authority).unwrap();
        let provider = rustls::crypto::aws_lc_rs::default_provider();
        let config = ServerConfig::builder_with_provider(provider.into())
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_no_client_auth()
            .with_single_cert(vec![certificate.into()], PrivatePkcs8KeyDer::from(key.serialize_der()).into())
            .unwrap();
        (Self::listen(Some(config.into())), authority.pem())
    }

    fn listen(tls: Option<Arc<ServerConfig>>) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let scheme = if tls.is_some() { "https" } else { "http" };
        let server = Self { address: listener.local_addr().unwrap(), scheme, state: Arc::default() };
        let state = server.state.clone();
        thread::spawn(move || {
            for stream in listener.incoming().flatten().take_while(|_| !state.lock().closed) {
                state.change(|state| state.connections += 1);
                let (state, tls) = (state.clone(), tls.clone());
                thread::spawn(move || match tls {
                    Some(tls) => serve(StreamOwned::new(ServerConnection::new(tls).unwrap(), stream), &state),
                    None => serve(stream, &state),
                });
            }
        });
        server
    }

    pub fn url(&self, path: &str) -> String {
        format!("{}://{}{path}", self.scheme, self.address)
    }

    /// Queues replies for a target. Once they are used up, it answers 200.
    pub fn script(&self, target: &str, replies: impl IntoIterator<Item = Reply>) {
        self.state.lock().scripts.entry(target.to_owned()).or_default().extend(replies);
    }

    /// Replaces the 200 for requests that have no reply queued.
    pub fn otherwise(&self, reply: Reply) {
        self.state.lock().otherwise = Some(reply);
    }

    /// Queues a 200 that waits for the gate.
    pub fn hold(&self, target: &str) -> Gate {
        let gate = Gate::default();
        self.script(target, [Reply { gate: Some(gate.clone()), ..Reply::status(200) }]);
        gate
    }

    #[track_caller]
    pub fn wait_for(&self, target: &str, count: usize) {
        assert!(
            self.state.reaches(|state| state.count(target) >= count),
            "request {count} for {target} never came"
        );
    }

    pub fn received(&self, target: &str) -> Vec<Received> {
        self.state.lock().received.iter().filter(|request| request.target == target).cloned().collect()
    }

    /// The request for a target that must have come exactly once.
    #[track_caller]
    pub fn only(&self, target: &str) -> Received {
        let [request] = self.received(target).try_into().expect("exactly one request");
        request
    }

    pub fn count(&self, target: &str) -> usize {
        self.state.lock().count(target)
    }

    /// The target of every request, in the order of arrival.
    pub fn targets(&self) -> Vec<String> {
        self.state.lock().received.iter().map(|request| request.target.clone()).collect()
    }

    pub fn connections(&self) -> usize {
        self.state.lock().connections
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.state.lock().closed = true;
        // Wakes the thread that accepts.
        let _ = TcpStream::connect(self.address);
    }
}

fn serve(stream: impl Read + Write, state: &Watched<State>) -> io::Result<()> {
    let mut stream = BufReader::new(stream);
    loop {
        let request = read_request(&mut stream)?;
        let target = request.target.clone();
        let (reply, number) = state.change(|state| {
            state.received.push(request.clone());
            let scripted = state.scripts.get_mut(&target).and_then(VecDeque::pop_front);
            (scripted.or(state.otherwise.clone()).unwrap_or(Reply::status(200)), state.count(&target))
        });
        let released = reply.gate.as_ref().is_none_or(|gate| gate.0.reaches(|open| *open));
        if !released || reply.fault == Some(Fault::HangUp) {
            return Ok(());
        }
        for piece in reply.on_the_wire(&request, number) {
            stream.get_mut().write_all(&piece)?;
            stream.get_mut().flush()?;
        }
        if reply.fault.is_some() {
            return Ok(());
        }
    }
}

fn read_request(stream: &mut impl BufRead) -> io::Result<Received> {
    let first = read_line(stream)?;
    let [method, target, _] = first.split(' ').collect::<Vec<_>>()[..] else {
        return Err(io::ErrorKind::InvalidData.into());
    };
    let mut headers = HashMap::new();
    while let Some((name, value)) = read_line(stream)?.split_once(':') {
        // A repeated header stays visible.
        headers
            .entry(name.to_ascii_lowercase())
            .and_modify(|earlier| *earlier = format!("{earlier}, {}", value.trim()))
            .or_insert_with(|| value.trim().to_owned());
    }
    assert!(!headers.contains_key("transfer-encoding"), "a journalled body has a known length");
    let mut body = vec![0; headers.get("content-length").map_or(0, |length| length.parse().unwrap())];
    stream.read_exact(&mut body)?;
    Ok(Received {
        method: method.into(),
        target: target.into(),
        headers,
        body: String::from_utf8(body).unwrap(),
    })
}

fn read_line(stream: &mut impl BufRead) -> io::Result<String> {
    stream.lines().next().unwrap_or(Err(io::ErrorKind::UnexpectedEof.into()))
}
