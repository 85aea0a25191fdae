//! Copies stdin to stdout.

use std::io::{self, Read, Write};

fn main() -> io::Result<()> {
    let mut input = Vec::new();
    io::stdin().read_to_end(&mut input)?;
    let mut stdout = io::stdout();
    stdout.write_all(&input)?;
    stdout.flush()
}
