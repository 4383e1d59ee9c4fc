//! libFuzzer's way into `targets`. `scripts/fuzz` builds and runs it, with the target's name in `FUZZ_TARGET`.
#![no_main]

mod targets;

use std::sync::LazyLock;

use targets::{TARGETS, Target};

static CHOSEN: LazyLock<&Target> = LazyLock::new(|| {
    let name = std::env::var("FUZZ_TARGET").expect("FUZZ_TARGET");
    TARGETS.iter().find(|target| target.name == name).expect("the name of a target")
});

libfuzzer_sys::fuzz_target!(
    init: {
        for (number, seed) in (CHOSEN.seeds)().into_iter().enumerate() {
            std::fs::write(format!("corpus/seed-{number}"), seed).expect("a folder named corpus");
        }
    },
    |input: &[u8]| {
        (CHOSEN.run)(input);
    }
);
