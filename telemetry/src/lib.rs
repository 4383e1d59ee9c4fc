//! Traces and metrics, exported as the standard `OTEL_*` variables say, and as text for Prometheus. Until
//! `Telemetry::start`, everything here does nothing.

pub mod metrics;
mod span;

use std::error::Error;
use std::time::Duration;

use opentelemetry::{KeyValue, global};
use opentelemetry_otlp::{MetricExporter, Protocol, SpanExporter, WithExportConfig};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::metrics::SdkMeterProvider;
use opentelemetry_sdk::trace::SdkTracerProvider;
use prometheus::{Registry, TextEncoder};

pub use opentelemetry::trace::SpanKind;
pub use span::{Span, is_sampled};

/// A stop must not wait long for a collector that is away.
const FLUSH_TIMEOUT: Duration = Duration::from_secs(1);
const INSTANCE: &str = "service.instance.id";

#[derive(Clone)]
pub struct Telemetry {
    registry: Registry,
    meters: SdkMeterProvider,
    tracers: Option<SdkTracerProvider>,
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().map(|value| value.trim().to_lowercase()).filter(|value| !value.is_empty())
}

fn exporters_variable(signal: &str, name: &str) -> Option<String> {
    variable(&format!("OTEL_EXPORTER_OTLP_{signal}_{name}")).or(variable(&format!("OTEL_EXPORTER_OTLP_{name}")))
}

/// The exporter's own default would be JSON, which fewer collectors take.
fn protocol(signal: &str) -> Protocol {
    let is_json = exporters_variable(signal, "PROTOCOL").as_deref() == Some("http/json");
    if is_json { Protocol::HttpJson } else { Protocol::HttpBinary }
}

fn resource() -> Resource {
    let is_given = |key: &str| variable("OTEL_RESOURCE_ATTRIBUTES").is_some_and(|it| it.contains(&format!("{key}=")));
    let is_named = variable("OTEL_SERVICE_NAME").is_some() || is_given("service.name");
    let named = (!is_named).then(|| KeyValue::new("service.name", "hookonce"));
    // Without it, the metrics of two replicas would be one series.
    let instance = (!is_given(INSTANCE)).then(|| KeyValue::new(INSTANCE, format!("{:032x}", fastrand::u128(..))));
    Resource::builder().with_attributes(named.into_iter().chain(instance)).build()
}

/// The specification's default is to export to localhost. Here nothing leaves unless a variable asks for it.
fn is_exported(signal: &str) -> Result<bool, String> {
    let own = |name: &str| exporters_variable(signal, name);
    let is_wanted = match variable(&format!("OTEL_{signal}_EXPORTER")) {
        _ if variable("OTEL_SDK_DISABLED").as_deref() == Some("true") => false,
        Some(exporters) => exporters.contains("otlp"),
        None => own("ENDPOINT").is_some(),
    };
    match own("PROTOCOL").as_deref() {
        Some("grpc") if is_wanted => {
            Err("OTLP goes over HTTP only: use http/protobuf, and the collector's port 4318".to_owned())
        }
        _ => Ok(is_wanted),
    }
}

impl Telemetry {
    pub fn start() -> Result<Self, Box<dyn Error + Send + Sync>> {
        let (resource, registry) = (resource(), Registry::new());
        let scraped = opentelemetry_prometheus::exporter().with_registry(registry.clone()).scope_info_enabled(false);
        let mut meters = SdkMeterProvider::builder().with_resource(resource.clone()).with_reader(scraped.build()?);
        if is_exported("METRICS")? {
            meters = meters.with_periodic_exporter(
                MetricExporter::builder().with_http().with_protocol(protocol("METRICS")).build()?,
            );
        }
        let meters = meters.build();
        let tracers = is_exported("TRACES")?
            .then(|| SpanExporter::builder().with_http().with_protocol(protocol("TRACES")).build())
            .transpose()?;
        let tracers =
            tracers.map(|it| SdkTracerProvider::builder().with_resource(resource).with_batch_exporter(it).build());
        global::set_meter_provider(meters.clone());
        tracers.iter().for_each(span::start_tracing);
        Ok(Self { registry, meters, tracers })
    }

    /// In Prometheus's text format.
    pub fn scrape(&self) -> String {
        TextEncoder::new().encode_to_string(&self.registry.gather()).unwrap_or_default()
    }

    /// It blocks, for a second at most.
    pub fn flush(self) {
        let (done, flushed) = std::sync::mpsc::channel();
        std::thread::spawn(move || {
            let traced = self.tracers.map_or(Ok(()), |tracers| tracers.shutdown());
            let _ = done.send(traced.and(self.meters.shutdown()));
        });
        if !matches!(flushed.recv_timeout(FLUSH_TIMEOUT), Ok(Ok(()))) {
            tracing::warn!("the last telemetry could not be exported");
        }
    }
}
