//! hookonce with a handler in Rust. It has every command:
//!
//! ```sh
//! export $(scripts/services up) HOOKONCE_CONFIG=examples/refunds/hookonce.toml
//! cargo run --example refunds -- run &
//! cargo run --example refunds -- send shop examples/refunds/events.jsonl --times 3
//! cargo run --example refunds -- trace ord_1
//! ```

mod refund;

fn main() -> std::process::ExitCode {
    hookonce::App::new().handler("refund", refund::Refund).run()
}
