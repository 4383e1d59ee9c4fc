//! A step in an event's trace. Steps are in different processes, and a `traceparent` leads from one to the next.

use std::collections::HashMap;
use std::sync::OnceLock;

use opentelemetry::propagation::TextMapPropagator;
use opentelemetry::trace::{Span as _, SpanKind, Status, Tracer, TracerProvider};
use opentelemetry::{Context, KeyValue, Value};
use opentelemetry_sdk::propagation::TraceContextPropagator;
use opentelemetry_sdk::trace::{self, SdkTracer, SdkTracerProvider};

static TRACER: OnceLock<SdkTracer> = OnceLock::new();

pub(crate) fn start_tracing(provider: &SdkTracerProvider) {
    let _ = TRACER.set(provider.tracer("hookonce"));
}

pub fn is_sampled(traceparent: &str) -> bool {
    traceparent.ends_with("-01")
}

/// It ends when it is dropped.
pub struct Span(trace::Span);

impl Span {
    /// `None` unless traces are exported and this one is sampled.
    pub fn root(name: &str, subject: &str, kind: SpanKind) -> Option<Self> {
        Self::start(TRACER.get()?, name, subject, kind, &Context::new())
    }

    pub fn after(traceparent: &str, name: &str, subject: &str, kind: SpanKind) -> Option<Self> {
        let tracer = TRACER.get().filter(|_| is_sampled(traceparent))?;
        let parent =
            TraceContextPropagator::new().extract(&HashMap::from([("traceparent".to_owned(), traceparent.to_owned())]));
        Self::start(tracer, name, subject, kind, &parent)
    }

    fn start(tracer: &SdkTracer, name: &str, subject: &str, kind: SpanKind, parent: &Context) -> Option<Self> {
        let span = tracer.span_builder(format!("{name} {subject}")).with_kind(kind).start_with_context(tracer, parent);
        span.is_recording().then_some(Self(span))
    }

    pub fn traceparent(&self) -> String {
        format!("00-{}-{}-01", self.0.span_context().trace_id(), self.0.span_context().span_id())
    }

    /// Never a body or a secret.
    pub fn note(&mut self, name: &'static str, value: impl Into<Value>) {
        self.0.set_attribute(KeyValue::new(name, value));
    }

    pub fn fail(&mut self, why: impl ToString) {
        self.0.set_status(Status::error(why.to_string()));
    }
}
