//! What happens at the providers, without end, from a seed: shuffled in blocks, and partly delivered again.

use serde_json::json;

use crate::rig::hmac_hex;

const BLOCK: usize = 200;
const ACCOUNTS: u64 = 500;
pub const ORDER_STEPS: [&str; 3] = ["order.created", "order.paid", "order.refunded"];

#[derive(Debug, Clone)]
pub struct Happening {
    /// Its ID is `e<number>`, and a higher number is newer.
    pub number: u64,
    pub kind: &'static str,
    pub entity: String,
    /// The tables refuse a negative one, which makes a dead letter.
    pub n: i64,
    pub at: u64,
}

impl Happening {
    pub fn id(&self) -> String {
        format!("e{}", self.number)
    }

    pub fn is_stripes(&self) -> bool {
        self.kind == "charge.succeeded"
    }

    pub fn body(&self) -> serde_json::Value {
        let Self { kind, entity, n, at, .. } = self;
        json!({ "id": self.id(), "type": kind, "entity": entity, "at": self.number + 1, "n": n, "created": at, "data": { "object": { "id": entity } } })
    }

    /// The source, the header with the signature, and the body.
    pub fn signed(&self) -> (&'static str, (&'static str, String), String) {
        let body = self.body().to_string();
        if !self.is_stripes() {
            return ("shop", ("X-Signature", hmac_hex("shop secret", &body)), body);
        }
        let signature = format!("t={},v1={}", now(), hmac_hex("whsec_faults", format!("{}.{body}", now())));
        ("stripe", ("Stripe-Signature", signature), body)
    }
}

pub fn now() -> u64 {
    std::time::UNIX_EPOCH.elapsed().unwrap().as_secs()
}

pub struct History {
    random: fastrand::Rng,
    pub all: Vec<Happening>,
}

impl History {
    pub fn new(seed: u64) -> Self {
        Self { random: fastrand::Rng::with_seed(seed), all: Vec::new() }
    }

    /// Lets more happen, and gives the deliveries. A third of Stripe's events get none, and must be polled.
    pub fn next_block(&mut self) -> Vec<Happening> {
        let (random, start) = (&mut self.random, self.all.len());
        while self.all.len() < start + BLOCK {
            let (account, n) = (format!("a{}", random.u64(..ACCOUNTS)), random.i64(..).rem_euclid(100));
            let (kinds, entity, n): (&[_], _, _) = match random.u8(..200) {
                0 => (&["noted"], account, -1),
                1..=2 => (&["charge.succeeded"], account, n),
                3..=14 => (&["receipt.due"], account, n),
                15..=24 => (&ORDER_STEPS, format!("o{}", self.all.len()), n),
                25..=80 => (&["points.added"], account, n),
                // A new account now and then, so that a wrong row is not always overwritten before the audit.
                _ => (&["account.changed"], format!("{}-{}", &account[..2], start / 2000), n),
            };
            for kind in kinds {
                self.all.push(Happening { number: self.all.len() as u64, kind, entity: entity.clone(), n, at: now() });
            }
        }
        let mut deliveries = Vec::new();
        for happening in &self.all[start..] {
            if !happening.is_stripes() || happening.number % 3 != 0 {
                deliveries.extend(vec![happening.clone(); if random.u8(..10) == 0 { 2 } else { 1 }]);
            }
        }
        // Some come again much later.
        let late = std::iter::repeat_with(|| &self.all[random.usize(..self.all.len())]).take(BLOCK / 20);
        deliveries.extend(late.filter(|it| !it.is_stripes()).cloned());
        self.random.shuffle(&mut deliveries);
        deliveries
    }
}
