//! An account that changes during its backfill, with webhooks that come twice, shuffled, or never.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};

use fastrand::Rng;

use super::fake::{LISTS, World, error, shown};
use super::*;

const ACCOUNTS: [&str; 2] = ["", "acct_1"];
/// The kind, its table, what its types begin with, and whether it can be deleted.
const KINDS: [(&str, &str, &str, bool); 9] = [
    ("customer", "customers", "customer", true),
    ("coupon", "coupons", "coupon", true),
    ("price", "prices", "price", true),
    ("invoice", "invoices", "invoice", true),
    ("subscription", "subscriptions", "customer.subscription", false),
    ("checkout.session", "checkout_sessions", "checkout.session", false),
    ("charge", "charges", "charge", false),
    ("payment_method", "payment_methods", "payment_method", false),
    ("tax_id", "tax_ids", "customer.tax_id", true),
];

/// Both accounts use the same IDs. Customers 0 to 2 own things, and stay.
fn made_up(kind: &str, number: u32, random: &mut Rng) -> Value {
    let mut it = object(
        kind,
        &if kind == "coupon" { format!("25% off/{number}") } else { format!("{kind}_{number}") },
        json!({
            "created": 1_700_000_000 + i64::from(number / 3) * 1000, "metadata": { "n": random.u32(..) }, "active": random.bool(),
            "status": random.choice(["active", "canceled", "past_due"]), "customer": format!("customer_{}", number % 3),
        }),
    );
    for (_, member, _) in LISTS.iter().filter(|it| it.0 == kind) {
        let items = (0..random.u32(..12)).filter(|_| random.bool());
        it[member] = list(items.map(|n| object("item", &format!("item_{number}_{n}"), json!({ "quantity": n }))));
    }
    it
}

/// Makes, changes or deletes an object, and gives the event.
fn change(world: &mut World, random: &mut Rng) -> Value {
    let (account, (kind, _, prefix, is_deletable)) = (random.choice(ACCOUNTS).unwrap(), random.choice(KINDS).unwrap());
    let new = made_up(kind, random.u32(3..40), random);
    let key = (account.to_owned(), new["id"].as_str().unwrap().to_owned());
    let (verb, state) = match world.objects.remove(&key) {
        Some(old) if is_deletable && random.u8(..3) == 0 => ("deleted", old),
        old => {
            world.put(account, new.clone());
            (if old.is_some() { "updated" } else { "created" }, new)
        }
    };
    let mut event = webhook(&format!("{prefix}.{verb}"), now(), &shown(&state));
    event["account"] = json!(Some(account).filter(|it| !it.is_empty()));
    event
}

async fn ends_equal(seed: u64) {
    let (stripe, mut random) = (Stripe::with([]).await, Rng::with_seed(seed));
    for (account, (kind, ..)) in ACCOUNTS.into_iter().flat_map(|account| KINDS.map(|kind| (account, kind))) {
        (0..30).for_each(|number| stripe.world().put(account, made_up(kind, number, &mut random)));
    }
    let mut rig = Rig::new("", "").await;
    (rig.has_kafka, rig.partitions) = (seed.is_multiple_of(2), 3);
    let stage = Stage::on(rig, &format!("{}, accounts = 'acct_1'", stripe.api()), MIRROR).await;

    let (outbox, mut meddling) = (Arc::new(Mutex::new(Vec::new())), random.fork());
    let sent = outbox.clone();
    stripe.world().page_size = 7;
    stripe.world().meddler = Some(Box::new(move |world, _| {
        if meddling.u8(..3) == 0 {
            let event = change(world, &mut meddling);
            sent.lock().unwrap().extend(vec![event; meddling.usize(..3)]);
        }
        (meddling.u8(..20) == 0).then(|| error(429, json!({ "code": "rate_limit" })))
    }));
    let mut deliver = async |share: usize| {
        let some = {
            let mut all = outbox.lock().unwrap();
            random.shuffle(&mut all);
            let count = all.len() / share;
            Vec::from_iter(all.drain(..count))
        };
        stage.post(&some).await;
    };
    for _ in 0..2 {
        let (mut killed, until) = (stage.rig.spawn("backfill"), stripe.api.count() + 130 + seed as usize % 50);
        while stripe.api.count() < until && !killed.has_ended() {
            deliver(2).await;
            tokio::time::sleep(std::time::Duration::from_millis(20)).await;
        }
    }
    stage.rig.cli("backfill").await.expect(0, &[]);
    stripe.world().meddler = None;
    deliver(1).await;

    let repaired = stage.rig.cli("verify --repair --json").await.json();
    assert!(
        !repaired[0]["differences"].as_array().unwrap().is_empty(),
        "seed {seed} lost nothing, and so shows nothing"
    );
    stage.rig.settle().await;
    let objects = stripe.world().objects.clone();
    for (kind, table, ..) in KINDS {
        let own = || objects.iter().filter(|(_, it)| it["object"] == kind);
        let expected = BTreeSet::from_iter(own().map(|((account, id), it)| {
            format!("{account}|{id}|{}|{}", it["metadata"]["n"], it["status"].as_str().unwrap())
        }));
        let rows = stage
            .rows(&format!(
                "SELECT account, id, raw->'metadata'->'n', raw->>'status' FROM stripe.{table} WHERE NOT deleted"
            ))
            .await;
        assert_eq!(BTreeSet::from_iter(rows), expected, "seed {seed}");
        let children = ["invoice_lines", "subscription_items", "checkout_session_line_items"];
        for ((_, member, _), child) in LISTS.iter().zip(children).filter(|(it, _)| it.0 == kind) {
            let of_one = |((account, id), it): (&(String, String), &Value)| {
                Vec::from_iter(
                    it[member]["data"]
                        .as_array()
                        .unwrap()
                        .iter()
                        .map(|item| format!("{account}|{id}|{}", item["quantity"])),
                )
            };
            let rows =
                stage.rows(&format!("SELECT account, {}, quantity FROM stripe.{child}", kind.replace('.', "_"))).await;
            assert_eq!(BTreeSet::from_iter(rows), own().flat_map(of_one).collect(), "seed {seed}, {child}");
        }
    }
    assert_eq!(stage.rig.held().await, [""; 0], "seed {seed}");
    stage.rig.cli("verify").await.expect(0, &["found no difference"]);
}

/// Odd seeds run on the built-in log.
#[tokio::test]
async fn after_verify_with_repair_the_tables_equal_stripe() {
    let seeds = std::env::var("SEEDS").map_or(6, |it| it.parse().unwrap());
    futures_util::stream::iter(0..seeds).for_each_concurrent(3, ends_equal).await;
}
