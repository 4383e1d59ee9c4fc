//! Slows down the guessing of tokens. It is given the time.
//!
//! An address that is over its limit is refused right tokens too, or it could go on guessing at full speed. One that
//! only repeats the same wrong token, as a forgotten script does, learns nothing, and shuts nobody out.

use std::collections::HashMap;
use std::net::{IpAddr, Ipv6Addr};
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use hookonce_schemas::names::sha256_hex;

const BURST: u32 = 20;
const ONE_MORE_EVERY: Duration = Duration::from_secs(3);
/// Any further addresses share one limit.
const SENDERS_MAX: usize = 10_000;

struct Sender {
    /// When all its wrong tokens will have been forgiven.
    clear_at: Instant,
    first_hash: String,
    has_tried_another: bool,
}

#[derive(Default)]
pub struct Guesses(Mutex<HashMap<Option<IpAddr>, Sender>>);

impl Guesses {
    /// Whether the sender may learn that its token is right or, if it is given here, wrong.
    pub fn admit(&self, address: IpAddr, wrong: Option<&str>, now: Instant) -> bool {
        let mut senders = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        senders.retain(|_, it| it.clear_at > now);
        let key = Some(network(address)).filter(|it| senders.len() < SENDERS_MAX || senders.contains_key(&Some(*it)));
        let is_over = |it: &Sender| it.clear_at > now + ONE_MORE_EVERY * (BURST - 1);
        let Some(hash) = wrong.map(sha256_hex) else {
            return !senders.get(&key).is_some_and(|it| is_over(it) && it.has_tried_another);
        };
        let sender = senders.entry(key).or_insert_with(|| Sender {
            clear_at: now,
            first_hash: hash.clone(),
            has_tried_another: false,
        });
        sender.has_tried_another |= hash != sender.first_hash;
        let is_admitted = !is_over(sender);
        sender.clear_at += ONE_MORE_EVERY * u32::from(is_admitted);
        is_admitted
    }
}

/// Whoever has one IPv6 address has the 2^64 around it.
fn network(address: IpAddr) -> IpAddr {
    match address.to_canonical() {
        IpAddr::V6(address) => Ipv6Addr::from_bits(address.to_bits() >> 64 << 64).into(),
        other => other,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_guesser_gets_twenty_tries_and_then_one_in_three_seconds() {
        let (guesses, start) = (Guesses::default(), Instant::now());
        let admit = |address: &str, wrong: Option<&str>, second| {
            guesses.admit(address.parse().unwrap(), wrong, start + Duration::from_secs(second))
        };
        let admitted = |address, second| (0..100).filter(|n| admit(address, Some(&n.to_string()), second)).count();
        assert_eq!([admitted("::1:1", 0), admitted("::1:2", 2), admitted("::1:3", 9)], [20, 0, 3]);
        assert!(!admit("::1:1", None, 9) && admit("127.0.0.1", None, 9) && admit("::1:1", None, 12));

        assert_eq!((0..100).filter(|_| admit("127.0.0.1", Some("old"), 20)).count(), 20);
        assert!(admit("127.0.0.1", None, 20), "one wrong token, however often, shuts nobody out");
        assert!(!admit("127.0.0.1", Some("new"), 20) && !admit("127.0.0.1", None, 20));
    }
}
