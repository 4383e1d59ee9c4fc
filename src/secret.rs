//! New secrets and passwords.

/// 192 bits from the system, in hex, which every provider, URL and shell takes as it is.
pub fn generate() -> anyhow::Result<String> {
    let mut bytes = [0; 24];
    getrandom::fill(&mut bytes).map_err(anyhow::Error::msg)?;
    Ok(hex::encode(bytes))
}
