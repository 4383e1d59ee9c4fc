//! What a backfill reaches, what it spends, and what it outlasts.

use std::time::Duration;

use super::fake::error;
use super::*;

also_on_the_built_in_log!(only_upserts_see_it_and_a_delayed_webhook_still_has_its_effects);

#[tokio::test]
async fn only_upserts_see_it_and_a_delayed_webhook_still_has_its_effects() {
    let charge = object("charge", "ch_1", json!({ "status": "succeeded" }));
    let (stripe, mailer) = (Stripe::with([charge.clone()]).await, Receiver::accepting().await);
    let note = |name: &str| format!("sql = \"INSERT INTO effects VALUES ('{name}')\"");
    let upsert = |table: &str| format!("upsert = {{ table = '{table}', key = 'id' }}");
    let handlers = [
        ("every", note("every")),
        ("once", format!("once_per = 'id'\n{}", note("once"))),
        ("latest", format!("apply = 'latest'\n{}", note("latest"))),
        ("call", "once_per = 'id'\ncall = { to = 'mailer' }".to_owned()),
        ("task", "once_per = 'id'\ntask = 'receipt'".to_owned()),
        ("plain", upsert("plain")),
        ("beside_every", format!("{}\napply = 'every'\n{}", upsert("beside_every"), note("beside_every"))),
        ("beside_once", format!("{}\nonce_per = 'id'\n{}", upsert("beside_once"), note("beside_once"))),
        ("beside_latest", format!("{}\napply = 'latest'\n{}", upsert("beside_latest"), note("beside_latest"))),
        (
            "machine",
            format!(
                "{}\nstates = {{ column = 'state', transitions = [{{ on = 'charge.*', from = 'none', to = 'paid' }}] }}",
                upsert("machine")
            ),
        ),
        ("waits", "upsert = { table = 'waits', key = 'id', missing = 'wait' }".to_owned()),
    ];
    let section = |(name, rest)| {
        format!(
            "[consumers.team.handlers.{name}]\nsource = 'stripe'\ntypes = 'charge.*'\nfields = {{ id = '@entity' }}\n{rest}\n"
        )
    };
    let config =
        format!("[consumers.team.destinations.mailer]\nurl = '{}'\n{}", mailer.url, handlers.map(section).concat());
    let tables = ["plain", "beside_every", "beside_once", "beside_latest", "machine", "waits"];
    let schema = tables.map(|it| format!("CREATE TABLE {it} (id text PRIMARY KEY, state text);")).concat();
    let stage =
        Stage::on(Rig::new(&format!("{schema} CREATE TABLE effects (name text)"), "").await, &stripe.api(), &config)
            .await;

    assert_eq!(
        stage.backfill().await["objects"],
        json!({ "charges": 1, "disputes": 0 }),
        "it lists what the upserts take"
    );
    let counts = format!("SELECT {}", tables.map(|it| format!("(SELECT count(*) FROM {it})")).join(", "));
    assert_eq!(stage.rows(&counts).await, ["1|1|1|0|0|0"]);
    let others = ["effects", "hookonce.calls", "hookonce.tasks", "hookonce.claims", "hookonce.held"];
    assert_eq!(
        stage.rows(&format!("SELECT {}", others.map(|it| format!("(SELECT count(*) FROM {it})")).join(", "))).await,
        ["0|0|0|0|0"]
    );
    stage
        .rig
        .cli("trace ch_1")
        .await
        .expect(0, &["a backfill reaches only upserts", "a backfill does not wait for one"]);

    stage.post(&[webhook("charge.succeeded", now() - 3600, &charge)]).await;
    stage
        .rig
        .db
        .until(
            "SELECT name FROM effects ORDER BY 1",
            &["beside_every", "beside_latest", "beside_once", "every", "latest", "once"],
        )
        .await;
    assert_eq!(stage.rows("SELECT state, (SELECT count(*) FROM hookonce.tasks) FROM machine").await, ["paid|1"]);
    assert_eq!(mailer.wait_for(1).await.len(), 1);
}

#[tokio::test]
async fn it_beats_no_newer_webhook_however_slow_the_answer_and_however_wrong_our_clock() {
    let customer = |email: &str| object("customer", "cus_1", json!({ "email": email }));
    let stripe = Stripe::with([customer("old")]).await;
    let stage = Stage::of(&stripe, &format!("{MIRROR}objects = 'customers'")).await;
    let read_at = std::sync::Arc::new(std::sync::Mutex::new(0));
    let noted = read_at.clone();
    {
        let mut world = stripe.world();
        (world.clock_ahead, world.delay) = (-3600, Duration::from_secs(3));
        world.meddler = Some(Box::new(move |_, seen| {
            if seen.target.starts_with("/v1/customers") {
                *noted.lock().unwrap() = now() - 3600;
            }
            None
        }));
    }
    stage.backfill().await;
    let changed_at = *read_at.lock().unwrap();
    stage.apply(&[webhook("customer.updated", changed_at - 60, &customer("older"))]).await;
    assert_eq!(stage.rows("SELECT email FROM stripe.customers").await, ["old"]);
    stage.apply(&[webhook("customer.updated", changed_at, &customer("new"))]).await;
    assert_eq!(stage.rows("SELECT email FROM stripe.customers").await, ["new"]);
}

#[tokio::test]
async fn it_estimates_its_reads_and_reads_a_long_list_in_several_places_at_once() {
    let stripe = Stripe::with(many("charge", 12_000)).await;
    let stage = Stage::of(&stripe, &format!("{MIRROR}objects = 'charges'")).await;
    let estimate = stage.rig.cli("backfill --estimate --json").await.json()["estimated_reads"].as_u64().unwrap();
    assert!((90..160).contains(&estimate) && stripe.reads("/charges") <= 13, "{estimate}");
    assert_eq!(stage.rig.settle().await["read"], 0);

    stripe.world().at_once_max = 0;
    stripe.world().delay = Duration::from_millis(50);
    let progress = stage.backfill().await;
    assert_eq!(progress["objects"]["charges"], 12_000);
    assert!(progress["reads"].as_u64().unwrap() < 160 && stripe.world().at_once_max >= 4, "{progress}");
    assert_eq!(stage.rows("SELECT count(*), sum(amount) FROM stripe.charges").await, ["12000|71994000"]);
}

#[tokio::test]
async fn it_goes_on_where_it_stopped_also_if_the_last_object_has_been_deleted() {
    let stripe = Stripe::with(many("coupon", 290)).await;
    let stage = Stage::of(&stripe, &format!("{MIRROR}objects = 'coupons'")).await;
    stripe.world().meddler =
        Some(Box::new(|_, seen| seen.target.contains("after=coupon_00090").then(|| error(401, json!({})))));
    stage.rig.cli("backfill").await.expect(1, &["the same command goes on from there", "401"]);
    stripe.world().meddler = None;
    stripe.world().remove("coupon_00090");
    let before = stripe.reads("/coupons");
    stage
        .rig
        .cli("backfill stripe")
        .await
        .expect(0, &["going on where the last backfill stopped, after 200 objects", "put 290 objects"]);
    assert_eq!(stripe.reads("/coupons") - before, 2);
    stage.rig.settle().await;
    assert_eq!(stage.rows("SELECT count(*) FROM stripe.coupons").await, ["290"]);
    assert_eq!(stage.backfill().await["objects"]["coupons"], 289, "a finished one leaves no state");
}

#[tokio::test]
async fn a_kind_that_the_key_may_not_read_is_skipped_and_its_permission_named() {
    let stripe = Stripe::with(many("charge", 2).chain(many("payout", 2))).await;
    let stage = Stage::of(&stripe, MIRROR).await;
    stage.apply(&[webhook("payout.paid", now() - 60, &object("payout", "po_1", json!({})))]).await;
    let message = "The key 'rk_test_***abcd' may not. With 'rak_payout_read' it could.";
    stripe.world().meddler = Some(Box::new(move |_, seen| {
        seen.target.contains("payouts").then(|| error(403, json!({ "message": message })))
    }));
    for command in ["backfill", "verify --repair"] {
        let said =
            stage.rig.cli(command).await.expect(0, &["skipped payouts: the key lacks the permission rak_payout_read"]);
        assert!(!said.err.contains("abcd"));
    }
    assert_eq!(
        stage.rows("SELECT id, deleted, (SELECT count(*) FROM stripe.charges) FROM stripe.payouts").await,
        ["po_1|f|2"]
    );
    stage.rig.cli("status").await.expect(0, &["not everything could be compared"]);
    stage.rig.cli("backfill --objects payouts").await.expect(1, &["rak_payout_read"]);
    stage.rig.cli("verify --objects payouts").await.expect(1, &["nothing could be compared"]);
}

#[tokio::test]
async fn one_refused_request_skips_no_kind() {
    let stripe = Stripe::with([object("invoice", "in_1", json!({ "lines": lines(1..=5) }))]).await;
    let stage = Stage::of(&stripe, &format!("{MIRROR}objects = ['invoices', 'payouts']")).await;
    let refusing = |part: &'static str| {
        stripe.world().meddler =
            Some(Box::new(move |_, seen| seen.target.contains(part).then(|| error(400, json!({})))));
    };
    refusing("in_1/lines");
    for command in ["backfill", "verify"] {
        stage.rig.cli(command).await.expect(1, &["it answered 400 to /v1/invoices/in_1/lines"]);
    }
    refusing("payouts");
    stage.rig.cli("backfill --restart").await.expect(0, &["skipped payouts: Stripe has no such list", "put 1 object"]);
}
