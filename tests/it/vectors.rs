//! Requests that were signed by others, most by the providers' own libraries.

use hookonce_ingest::{Request, Source};
use hookonce_schemas::time::Time;
use serde_json::{Value, json};

#[test]
fn every_vector_of_our_providers_passes() {
    let vectors: Vec<Value> = serde_json::from_str(include_str!("../data/vectors.json")).unwrap();
    let mut passed = 0;
    for vector in &vectors {
        let provider = match vector["provider"].as_str().unwrap() {
            "svix" => "standard_webhooks",
            known @ ("stripe" | "github" | "standard_webhooks") => known,
            _ => continue,
        };
        let settings =
            json!({ "provider": provider, "secrets": vector["secret"], "endpoint_id": vector["endpoint_id"] });
        let source = Source::new("test", &serde_json::from_value(settings).unwrap()).unwrap();
        let headers = vector["headers"]
            .as_object()
            .unwrap()
            .iter()
            .map(|(name, value)| (name.to_lowercase(), value.as_str().unwrap()));
        let request = Request { headers: headers.collect(), body: vector["body"].as_str().unwrap().to_owned().into() };
        let received = source.receive(&request, Time::from_timestamp(vector["now"].as_i64().unwrap(), 0).unwrap());

        let name = &vector["name"];
        assert_eq!(received.is_ok(), vector["valid"], "{name}: {received:?}");
        let found = received.unwrap_or_default().into_iter().map(|it| it.envelope);
        // GitHub's ping is stored like any event, where the vector leaves that open.
        let found = found.filter(|it| it.event_type != "ping");
        let found: Vec<_> =
            found.map(|it| json!({ "event_id_hint": it.id, "type": it.event_type, "entity_id": it.entity })).collect();
        assert_eq!(found, vector["expect"].as_array().cloned().unwrap_or_default(), "{name}");
        passed += 1;
    }
    assert_eq!(passed, 46);
}
