//! Formats a receipt: JSON on stdin, text on stdout. It needs no SDK and no grant.

use serde::Deserialize;

#[derive(Deserialize)]
struct Refund {
    order: String,
    item: String,
    cents: u32,
    reference: String,
}

fn main() -> serde_json::Result<()> {
    let Refund { order, item, cents, reference } = serde_json::from_reader(std::io::stdin().lock())?;
    print!("Refunded {}.{:02} for order {order} ({item}), reference {reference}", cents / 100, cents % 100);
    Ok(())
}
