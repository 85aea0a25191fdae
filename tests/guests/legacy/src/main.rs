//! Built for preview 1. Prints its input in capitals, then its arguments, then its environment.

use std::{env, io};

fn main() -> io::Result<()> {
    print!("{}", io::read_to_string(io::stdin())?.to_ascii_uppercase());
    env::args().skip(1).for_each(|argument| print!(" {argument}"));
    env::vars().for_each(|(name, value)| print!(" {name}={value}"));
    Ok(())
}
