//! Slows down the guessing of tokens. It is given the time.
//!
//! An address that has guessed too often is refused right tokens too, or it could go on guessing at full speed. To
//! repeat a wrong token, as a forgotten script does, teaches nothing. So that shuts nobody else out.

use std::collections::{HashMap, VecDeque};
use std::net::{IpAddr, Ipv6Addr};
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use hookonce_schemas::names::sha256_hex;

const BURST: u32 = 20;
const ONE_MORE_EVERY: Duration = Duration::from_secs(3);
/// Any further addresses share one limit.
const SENDERS_MAX: usize = 10_000;
const REMEMBERED_MAX: usize = 16;

/// When all that it was charged for will have been forgiven.
#[derive(Clone, Copy)]
struct Allowance(Instant);

impl Allowance {
    fn is_spent(self, now: Instant) -> bool {
        self.0 > now + ONE_MORE_EVERY * (BURST - 1)
    }

    /// Whether any was left.
    fn charge(&mut self, now: Instant) -> bool {
        let was_left = !self.is_spent(now);
        self.0 = self.0.max(now) + ONE_MORE_EVERY * u32::from(was_left);
        was_left
    }
}

struct Sender {
    guesses: Allowance,
    repeats: Allowance,
    /// The hashes of the tokens that it was last told are wrong.
    wrong: VecDeque<String>,
}

#[derive(Default)]
pub struct Guesses(Mutex<HashMap<Option<IpAddr>, Sender>>);

impl Guesses {
    /// Whether the sender may learn that its token is right or, if it is given here, wrong.
    pub fn admit(&self, address: IpAddr, wrong: Option<&str>, now: Instant) -> bool {
        let mut senders = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        senders.retain(|_, it| it.guesses.0.max(it.repeats.0) > now);
        let key = Some(network(address)).filter(|it| senders.len() < SENDERS_MAX || senders.contains_key(&Some(*it)));
        let Some(hash) = wrong.map(sha256_hex) else {
            return !senders.get(&key).is_some_and(|it| it.guesses.is_spent(now));
        };
        let new = || Sender { guesses: Allowance(now), repeats: Allowance(now), wrong: VecDeque::new() };
        let sender = senders.entry(key).or_insert_with(new);
        if sender.wrong.contains(&hash) {
            return sender.repeats.charge(now);
        }
        let is_admitted = sender.guesses.charge(now);
        if is_admitted {
            sender.wrong.truncate(REMEMBERED_MAX - 1);
            sender.wrong.push_front(hash);
        }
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
        let admitted = |address: &str, second| {
            (0..100).filter(|n| admit(address, Some(&format!("{address} {n}")), second)).count()
        };
        assert_eq!([admitted("::1:1", 0), admitted("::1:2", 2), admitted("::1:3", 9)], [20, 0, 3]);
        assert!(!admit("::1:1", None, 9) && admit("127.0.0.1", None, 9) && admit("::1:1", None, 12));

        // Two forgotten scripts and a typo.
        let tries = (0..100).map(|n| ["old", "older", "typo"][if n == 50 { 2 } else { n % 2 }]);
        assert_eq!(tries.filter(|it| admit("127.0.0.1", Some(it), 20)).count(), 23);
        assert!(admit("127.0.0.1", None, 20));
    }
}
