//! A quick, seeded pass over the targets of `scripts/fuzz`.

#[path = "../../fuzz/targets.rs"]
pub mod targets;

const NASTY: [&str; 12] =
    ["\0", "é", "\\ud800", "\\u0000", "\"", "'", "[[[[", "1e999999999", "-9223372036854775808", "\n", "${", "="];

#[test]
fn no_parser_panics_on_damaged_input() {
    for target in targets::TARGETS {
        let (seeds, mut random) = ((target.seeds)(), fastrand::Rng::with_seed(1));
        let good = seeds.iter().filter(|seed| (target.run)(seed)).count();
        assert!(good * 3 > seeds.len(), "{}: only {good} of {} seeds get through", target.name, seeds.len());
        for _ in 0..2000 {
            let mut input = random.choice(&seeds).unwrap().clone();
            for _ in 0..random.usize(1..4) {
                let start = random.usize(..=input.len());
                let end = input.len().min(start + random.usize(..12));
                let new =
                    [random.choice(NASTY).unwrap().into(), vec![random.u8(..)], input[start..end].repeat(3), vec![]];
                input.splice(start..end, random.choice(new).unwrap());
            }
            let outcome = std::panic::catch_unwind(|| (target.run)(&input));
            assert!(outcome.is_ok(), "{}: {:?}", target.name, String::from_utf8_lossy(&input));
        }
    }
}
