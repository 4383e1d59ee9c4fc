//! Every metric. A label's value is a name from the config or one of a fixed few, never text from an event.

use std::sync::LazyLock;
use std::time::Duration;

use opentelemetry::metrics::{Counter, Gauge, Histogram, Meter};
use opentelemetry::{KeyValue, global};

const SECONDS: [f64; 14] = [0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 10.0, 60.0, 600.0];

pub struct Metric<I, const N: usize> {
    instrument: LazyLock<I>,
    labels: [&'static str; N],
}

fn meter() -> Meter {
    global::meter("hookonce")
}

macro_rules! metrics {
    ($($constant:ident: $kind:ident $name:literal [$($label:ident),*] $about:literal;)*) => {
        $(#[doc = $about]
        pub static $constant: Metric<metrics!(@type $kind), { [$(stringify!($label)),*].len() }> = Metric {
            instrument: LazyLock::new(|| metrics!(@build $kind $name).with_description($about).build()),
            labels: [$(stringify!($label)),*],
        };)*
    };
    (@type count) => { Counter<u64> };
    (@type seconds) => { Histogram<f64> };
    (@type level) => { Gauge<f64> };
    (@build count $name:literal) => { meter().u64_counter($name) };
    (@build seconds $name:literal) => { meter().f64_histogram($name).with_unit("s").with_boundaries(SECONDS.into()) };
    (@build level $name:literal) => { meter().f64_gauge($name) };
}

metrics! {
    READY: level "hookonce.ready" [role] "1 while a role of this process can do its work";
    REQUESTS: count "hookonce.requests" [source, status] "Requests to ingest";
    REQUEST_TIME: seconds "hookonce.request.duration" [source] "From a request's headers to its answer";
    EVENTS: count "hookonce.events" [consumer, handler, outcome] "Committed outcomes, of retries too";
    BATCH_TIME: seconds "hookonce.batch.duration" [consumer] "One transaction of live events";
    DELAY: seconds "hookonce.delay" [consumer] "From receipt to commit, for the oldest event of each batch";
    CALLS: count "hookonce.calls" [consumer, destination, outcome] "Attempts of outbound calls";
    CALL_TIME: seconds "hookonce.call.duration" [consumer, destination] "One attempt of an outbound call";
    POLLS: count "hookonce.polls" [source, outcome] "Polls of a provider's lists";
    FETCHES: count "hookonce.fetches" [source, outcome] "Fetches for hints";
    LAG: level "hookonce.lag" [consumer] "From the console: records that a consumer has yet to read";
    HELD: level "hookonce.held" [consumer, state] "From the console: events, tasks and calls that are waiting or dead";
    QUEUED: level "hookonce.tasks.queued" [consumer] "From the console: tasks that a worker has yet to run";
    TASK_AGE: level "hookonce.tasks.age.seconds" [consumer, task] "From the console: how long the next task has been due";
    POLL_AGE: level "hookonce.poll.age.seconds" [source] "From the console: how far a source's reconciliation is behind";
    TROUBLES: level "hookonce.troubles" [kind] "From the console: open troubles, as its alerts name them";
}

impl<I, const N: usize> Metric<I, N> {
    fn attributes(&self, values: [&str; N]) -> [KeyValue; N] {
        std::array::from_fn(|index| KeyValue::new(self.labels[index], values[index].to_owned()))
    }
}

impl<const N: usize> Metric<Counter<u64>, N> {
    pub fn add(&self, count: u64, labels: [&str; N]) {
        self.instrument.add(count, &self.attributes(labels));
    }
}

impl<const N: usize> Metric<Histogram<f64>, N> {
    pub fn record(&self, time: Duration, labels: [&str; N]) {
        self.instrument.record(time.as_secs_f64(), &self.attributes(labels));
    }
}

impl<const N: usize> Metric<Gauge<f64>, N> {
    pub fn set(&self, level: f64, labels: [&str; N]) {
        self.instrument.record(level, &self.attributes(labels));
    }
}
