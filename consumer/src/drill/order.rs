//! The orders that a history is delivered in. Each is computed as it goes, so none takes memory. Pure.

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Order {
    Once,
    /// Every event twice, the copies anywhere.
    Shuffled {
        seed: u64,
    },
    /// Last to first, twice. It turns every pair of events around, which a shuffle may not.
    Reversed,
}

impl Order {
    pub fn deliveries(self, events: u64) -> u64 {
        if self == Self::Once { events } else { 2 * events }
    }

    /// The numbers of the events, as they are delivered.
    pub fn numbers(self, events: u64) -> impl Iterator<Item = u64> {
        (0..self.deliveries(events)).map(move |turn| match self {
            Self::Once => turn,
            Self::Shuffled { seed } => permute(turn, 2 * events, seed) % events,
            Self::Reversed => events - 1 - turn % events,
        })
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Once => "in order",
            Self::Shuffled { .. } => "shuffled",
            Self::Reversed => "reversed",
        }
    }
}

/// A Feistel network permutes a range of a power of four. Going on until the value is below `count` permutes that.
fn permute(mut value: u64, count: u64, seed: u64) -> u64 {
    let half_bits = (count.ilog2() / 2 + 1).max(3);
    let mask = (1 << half_bits) - 1;
    loop {
        let (mut left, mut right) = (value >> half_bits, value & mask);
        for round in 0..6 {
            (left, right) = (right, left ^ (mix(mix(seed ^ mix(round)) ^ right) & mask));
        }
        value = left << half_bits | right;
        if value < count {
            return value;
        }
    }
}

/// Our own, and not a library's generator, so that a seed means the same in every release.
fn mix(value: u64) -> u64 {
    (0..3).fold(value.wrapping_add(1), |value, _| (value ^ value >> 29).wrapping_mul(0x9e37_79b9_7f4a_7c15)) >> 7
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    #[test]
    fn a_shuffle_delivers_each_event_exactly_twice() {
        for events in [1, 2, 3, 31, 32, 33, 1000] {
            let mut numbers: Vec<_> = Order::Shuffled { seed: events }.numbers(events).collect();
            numbers.sort_unstable();
            assert_eq!(numbers, (0..2 * events).map(|turn| turn / 2).collect::<Vec<_>>());
        }
    }

    #[test]
    fn seeds_reach_every_order() {
        let orders: HashSet<Vec<_>> = (0..2000).map(|seed| Order::Shuffled { seed }.numbers(3).collect()).collect();
        assert_eq!(orders.len(), 90);
    }
}
