//! Pays a refund, then confirms it.
//!
//! Nothing here guards against a second payment: each execution makes up a new reference. When the
//! confirmation fails and the step is retried, the host replays the payment from its journal.

use std::time::{SystemTime, UNIX_EPOCH};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use stepwell_sdk::{Error, http};
use uuid::Uuid;

#[derive(Deserialize, JsonSchema)]
struct Input {
    shop: String,
    order: String,
    cents: u32,
}

#[derive(Serialize)]
struct Refund<'a> {
    reference: String,
    requested_at_ms: u128,
    order: &'a str,
    cents: u32,
}

#[derive(Deserialize, Serialize, JsonSchema)]
struct Payment {
    id: u64,
    reference: String,
    cents: u32,
}

/// Pays a refund, then confirms it.
#[stepwell_sdk::step]
fn refund(Input { shop, order, cents }: Input) -> Result<Payment, Error> {
    let now =
        SystemTime::now().duration_since(UNIX_EPOCH).map_err(|cause| Error::retryable("clock", cause))?;
    let refund = Refund {
        reference: Uuid::new_v4().to_string(),
        requested_at_ms: now.as_millis(),
        order: &order,
        cents,
    };
    let payment: Payment = http::post(format!("{shop}/refunds")).json(&refund)?.send()?.success()?.json()?;
    eprintln!("payment {} has the reference {}", payment.id, refund.reference);

    stepwell_sdk::progress(0.5, "paid; confirming");
    let confirmed: Payment = http::get(format!("{shop}/refunds/{}", payment.id)).send()?.success()?.json()?;
    stepwell_sdk::metric("refunded_cents", confirmed.cents.into());
    Ok(confirmed)
}
