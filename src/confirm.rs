//! Asks a person before what cannot be taken back. A script is never asked.

use std::io::{self, IsTerminal};

use anyhow::{Result, ensure};

pub fn is_possible() -> bool {
    io::stdin().is_terminal()
}

/// Fails unless the answer is yes.
pub fn ask(question: &str) -> Result<()> {
    if !is_possible() {
        return Ok(());
    }
    eprint!("{question} [y/N] ");
    let mut answer = String::new();
    io::stdin().read_line(&mut answer)?;
    ensure!(["y", "yes"].contains(&answer.trim().to_lowercase().as_str()), "nothing was changed");
    Ok(())
}
