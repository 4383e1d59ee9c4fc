//! Events that version 1 could not tell apart, or took for two.

use hookonce_ingest::Request;
use hookonce_schemas::envelope::{Event, FormerId};
use hookonce_schemas::time;
use serde_json::{Value, json};

use crate::rig::*;

fn event(provider: &str, headers: &[(&str, &str)], body: &Value) -> Event {
    let source = super::presets::source(provider);
    let request = Request { headers: headers.iter().copied().collect(), ..Request::of(body.to_string()) };
    let event = source.trusted(&request, time::now(), time::now()).unwrap().remove(0);
    assert_eq!(event.envelope.unreadable, None, "{body}");
    event
}

/// Two distinct events of each kind, to which version 1 gave one ID.
fn pairs() -> Vec<[Event; 2]> {
    let of = |provider: &str, body: &dyn Fn(i64) -> Value| [1, 2].map(|n| event(provider, &[], &body(n)));
    let deletion = |id| {
        event(
            "woocommerce",
            &[("x-wc-webhook-topic", "order.deleted"), ("x-wc-webhook-delivery-id", id)],
            &json!({ "id": 7 }),
        )
    };
    let contract = |n| json!({ "pspReference": "T", "eventCode": "RECURRING_CONTRACT", "success": "true", "originalReference": format!("PAY{n}") });
    vec![
        of(
            "twilio",
            &|n| json!({ "CallSid": "CA1", "RecordingSid": format!("RE{n}"), "RecordingStatus": "completed" }),
        ),
        of(
            "twilio",
            &|n| json!({ "CallSid": "CA2", "ConferenceSid": "CF1", "StatusCallbackEvent": "participant-mute", "SequenceNumber": n }),
        ),
        of("twilio", &|n| json!({ "CallSid": "CA3", "StreamEvent": n })),
        ["a", "b"].map(deletion),
        of(
            "paystack",
            &|n| json!({ "event": "refund.processed", "data": { "id": n, "transaction_reference": "t", "amount": 500 } }),
        ),
        of(
            "meta",
            &|n| json!({ "entry": [{ "id": "1", "time": n, "changes": [{ "field": "status_update", "value": { "event": "APPROVED" } }] }] }),
        ),
        of(
            "lemonsqueezy",
            &|n| json!({ "meta": { "event_name": "subscription_updated" }, "data": { "id": "1", "attributes": { "updated_at": 1, "quantity": n } } }),
        ),
        of("adyen", &|n| json!({ "notificationItems": [{ "NotificationRequestItem": contract(n) }] })),
        of("twilio", &|n| json!({ "CallSid": "CA4", "CallStatus": "in-progress", "Digits": n })),
    ]
}

fn thin(twin: Option<&str>) -> Event {
    event("stripe", &[], &json!({ "id": "evt_a", "type": "v1.charge.succeeded", "snapshot_event": twin }))
}

/// As version 1 wrote it.
fn under_its_former_id(event: &Event) -> Event {
    let envelope =
        hookonce_schemas::envelope::Envelope { id: FormerId::of(&event.headers).unwrap().id, ..event.envelope.clone() };
    Event::new(envelope, [], event.body.clone())
}

async fn lab() -> Lab {
    let mut lab = Lab::new(
        "CREATE TABLE effects (id text)",
        "[note]\nfields = { id = '@id' }\nsql = 'INSERT INTO effects VALUES (:id)'",
    )
    .await;
    lab.engine.prepare().await.unwrap();
    lab
}

async fn applied(lab: &mut Lab, events: &[Event]) -> i64 {
    lab.engine.apply_all(events, None, false).await.unwrap().tallies["note"].applied
}

#[tokio::test]
async fn distinct_events_each_take_effect_and_repeats_do_not() {
    let mut lab = lab().await;
    for pair in pairs() {
        assert_eq!(under_its_former_id(&pair[0]).envelope.id, under_its_former_id(&pair[1]).envelope.id);
        assert_eq!(applied(&mut lab, &pair).await, 2, "{}", pair[0].envelope.id);
    }
    assert_eq!(applied(&mut lab, &pairs().concat()).await, 0);
    let twin = event("stripe", &[], &json!({ "id": "evt_b", "type": "charge.succeeded" }));
    assert_eq!(applied(&mut lab, &[twin, thin(Some("evt_b")), thin(None)]).await, 2);
}

#[tokio::test]
async fn an_event_from_before_the_upgrade_is_a_duplicate_for_as_long_as_its_provider_retries() {
    let (firsts, seconds): (Vec<_>, Vec<_>) = pairs().into_iter().map(|[first, second]| (first, second)).unzip();
    let (mut lab, firsts) = (lab().await, [firsts, vec![thin(Some("evt_b"))]].concat());
    lab.db.run("UPDATE hookonce.migrations SET applied_at = now() - interval '1 year' WHERE version < 12").await;
    let (former, all) = (Vec::from_iter(firsts.iter().map(under_its_former_id)), firsts.len() as i64);
    assert_eq!(applied(&mut lab, &former[..4]).await, 4);
    // The others were still unread at the upgrade, and share a batch with their repeats.
    assert_eq!(applied(&mut lab, &[&former[4..], &firsts[..]].concat()).await, all - 4);

    lab.db.run("UPDATE hookonce.ledger SET decided_at = decided_at - interval '31 days'").await;
    assert_eq!(applied(&mut lab, &firsts).await, 0);
    assert_eq!(applied(&mut lab, &seconds).await, all - 1);
}

#[test]
fn types_times_and_entities_are_those_of_the_event() {
    let pairs = pairs();
    assert_eq!([0, 1].map(|at| &*pairs[at][0].envelope.event_type), ["recording.completed", "participant-mute"]);
    assert_eq!(pairs[5][1].envelope.time.timestamp(), 2);
    let booking = json!({ "event_id": "1", "type": "booking.updated", "data": { "id": "bk:2", "object": { "booking": { "id": "bk" } } } });
    assert_eq!(event("square", &[], &booking).envelope.entity.unwrap(), "bk");
    let headers = [("shopify-webhook-id", "1"), ("shopify-topic", "Product"), ("shopify-action", "update")];
    let product = json!({ "query_variables": { "variantsId": "other", "productId": "gid://shopify/Product/1" } });
    assert_eq!(event("shopify", &headers, &product).envelope.entity.unwrap(), "gid://shopify/Product/1");
}

#[test]
fn associations_of_one_hubspot_event_are_each_an_event_about_their_object() {
    let [first, second] = [2, 3].map(|to| {
        let item = json!({ "subscriptionType": "contact.associationChange", "eventId": 1, "subscriptionId": 1, "occurredAt": 1, "fromObjectId": 7, "toObjectId": to });
        event("hubspot", &[], &json!([item])).envelope
    });
    assert_eq!((first.id == second.id, first.entity.as_deref()), (false, Some("7")));
}
