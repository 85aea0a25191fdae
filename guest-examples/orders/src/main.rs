//! Looks an order up. The shop's URL is the argument, the order's number is on stdin, and the
//! order goes to stdout as JSON.

use std::error::Error;
use std::io;

use stepwell_sdk::http;

fn main() -> Result<(), Box<dyn Error>> {
    let shop = std::env::args().nth(1).ok_or("the shop's URL is missing from `args`")?;
    let order = io::read_to_string(io::stdin())?;
    eprintln!("looking up order {order}");
    print!("{}", http::get(format!("{shop}/orders/{order}")).send()?.success()?.text()?);
    Ok(())
}
