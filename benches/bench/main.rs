//! hookonce beside what it is compared with, in one run, on the same work. `scripts/bench` runs it.

mod calls;
mod console;
mod drain;
mod drill;
mod held;
#[path = "../../tests/it/rig/mod.rs"]
#[allow(dead_code, unused_imports, reason = "the tests use the rest")]
mod rig;
mod work;

use std::collections::BTreeMap;

use clap::{Parser, ValueEnum};

#[derive(Parser)]
struct Arguments {
    /// Default: all
    suites: Vec<Suite>,
    /// One run of each, where the default is three
    #[arg(long)]
    quick: bool,
    #[arg(long)]
    json: bool,
    /// Cargo passes it.
    #[arg(long, hide = true)]
    bench: bool,
}

#[derive(Clone, Copy, ValueEnum)]
enum Suite {
    Drain,
    Held,
    Drill,
    Calls,
    Console,
}

/// The figures of one run, by name.
type Figures = Vec<(&'static str, f64)>;

#[tokio::main]
async fn main() {
    let arguments = Arguments::parse();
    let suites = if arguments.suites.is_empty() { Suite::value_variants() } else { &arguments.suites };
    drain::warm_up().await;
    let mut all: BTreeMap<&str, Vec<f64>> = BTreeMap::new();
    for suite in suites.iter().flat_map(|suite| std::iter::repeat_n(suite, if arguments.quick { 1 } else { 3 })) {
        let figures = match suite {
            Suite::Drain => drain::beside_a_transaction_per_event().await,
            Suite::Held => held::beside_none().await,
            Suite::Calls => calls::to_a_quick_and_a_slow_receiver().await,
            Suite::Console => console::on_a_large_database().await,
            Suite::Drill => drill::beside_applying().await,
        };
        eprintln!("{figures:.2?}");
        figures.into_iter().for_each(|(name, value)| all.entry(name).or_default().push(value));
    }
    let mut summary = serde_json::Map::new();
    for (name, mut values) in all {
        values.sort_by(f64::total_cmp);
        let (min, median, max) = (values[0], values[values.len() / 2], values[values.len() - 1]);
        summary.insert(name.to_owned(), serde_json::json!({ "median": median, "min": min, "max": max }));
        if !arguments.json {
            println!("{name:<44} {median:>10.2}   ({min:.2} to {max:.2})");
        }
    }
    if arguments.json {
        println!("{:#}", serde_json::Value::Object(summary));
    }
}
