//! A shop on a loopback port, for the examples to call.
//!
//! It ignores idempotency keys: every POST to `/refunds` is one more payment. The first request
//! to confirm each payment fails.
//!
//! `shop-service [PORT]` prints its URL and then one line of JSON for each payment that it makes.
//! `GET /refunds` lists them too.

use std::collections::HashSet;
use std::error::Error;

use serde_json::{Value, json};
use tiny_http::{Header, Method, Request, Response, Server};

#[derive(Default)]
struct Shop {
    payments: Vec<Value>,
    asked_to_confirm: HashSet<usize>,
}

impl Shop {
    fn answer(&mut self, request: &mut Request) -> (u16, Value) {
        let url = request.url().to_owned();
        match (request.method(), url.split('/').skip(1).collect::<Vec<_>>().as_slice()) {
            (Method::Get, ["orders", "1042"]) => (200, json!({"item": "kettle", "total": 3450})),
            (Method::Get, ["refunds"]) => (200, json!(self.payments)),
            (Method::Get, ["refunds", id]) => self.confirm(id),
            (Method::Post, ["refunds"]) => self.pay(request),
            _ => (404, json!("not found")),
        }
    }

    fn pay(&mut self, request: &mut Request) -> (u16, Value) {
        let Ok(mut payment @ Value::Object(_)) = serde_json::from_reader(request.as_reader()) else {
            return (400, json!("the body must be a JSON object"));
        };
        payment["id"] = json!(self.payments.len() + 1);
        println!("{payment}");
        self.payments.push(payment.clone());
        (201, payment)
    }

    fn confirm(&mut self, id: &str) -> (u16, Value) {
        match id.parse().ok().filter(|id| (1..=self.payments.len()).contains(id)) {
            None => (404, json!("no such payment")),
            Some(id) if self.asked_to_confirm.insert(id) => (503, json!("not confirmed yet")),
            Some(id) => (200, self.payments[id - 1].clone()),
        }
    }
}

fn main() -> Result<(), Box<dyn Error + Send + Sync>> {
    let port: u16 = std::env::args().nth(1).map_or(Ok(0), |port| port.parse())?;
    let server = Server::http(("127.0.0.1", port))?;
    println!("http://{}", server.server_addr());

    let content_type: Header = "Content-Type: application/json".parse().expect("the header is valid");
    let mut shop = Shop::default();
    for mut request in server.incoming_requests() {
        let (status, body) = shop.answer(&mut request);
        eprintln!("shop: {} {} -> {status}", request.method(), request.url());
        let response = Response::from_string(body.to_string()).with_header(content_type.clone());
        if let Err(cause) = request.respond(response.with_status_code(status)) {
            eprintln!("shop: cannot answer: {cause}");
        }
    }
    Ok(())
}
