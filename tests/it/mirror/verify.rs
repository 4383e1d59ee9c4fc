//! What `verify` finds, and its schedule.

use super::*;

also_on_the_built_in_log!(it_finds_and_repairs_rows_that_were_changed_removed_or_deleted_unannounced);

#[tokio::test]
async fn it_finds_and_repairs_rows_that_were_changed_removed_or_deleted_unannounced() {
    let customers = ["edited", "raw", "removed", "deleted", "buried", "right"];
    let customers =
        customers.map(|it| object("customer", &format!("cus_{it}"), json!({ "email": it, "tax_exempt": "none" })));
    let invoice = |id: &str, url: &str| object("invoice", id, json!({ "lines": lines(1..=5), "invoice_pdf": url }));
    let closed = object("review", "prv_closed", json!({ "open": false }));
    let others = [
        invoice("in_line", "a"),
        invoice("in_draft", "a"),
        invoice("in_right", "a"),
        closed.clone(),
        object("charge", "ch_wiped", json!({})),
    ];
    let stripe = Stripe::with(customers.into_iter().chain(others)).await;
    let stage = Stage::of(&stripe, MIRROR).await;
    stage.backfill().await;
    stage.apply(&[webhook("review.closed", now() - 60, &closed)]).await;
    stage.rig.cli("verify").await.expect(0, &["compared 12 objects", "found no difference"]);

    let edits = "
        UPDATE stripe.customers SET email = 'mine' WHERE id = 'cus_edited';
        UPDATE stripe.customers SET raw = raw || '{\"tax_exempt\":\"exempt\"}' WHERE id = 'cus_raw';
        UPDATE stripe.customers SET deleted = true WHERE id = 'cus_buried';
        DELETE FROM stripe.customers WHERE id = 'cus_removed';
        DELETE FROM stripe.invoice_lines WHERE (invoice, id) = ('in_line', 'il_5');
        INSERT INTO stripe.coupons (id, raw) VALUES ('made_up', '1');
        INSERT INTO stripe.coupons (account, id, raw) VALUES ('acct_other', 'theirs', '{}')";
    stage.rig.db.run(edits).await;
    ["cus_deleted", "in_draft", "ch_wiped"].into_iter().for_each(|id| stripe.world().remove(id));
    stripe.world().put("", invoice("in_right", "b"));
    let found = [
        "stripe.customers cus_edited: different in email\n",
        "stripe.customers cus_raw: different in raw.tax_exempt\n",
        "stripe.customers cus_buried: different in deleted\n",
        "stripe.customers cus_removed: missing",
        "stripe.customers cus_deleted: deleted at Stripe",
        "stripe.invoices in_line: different in invoice_lines\n",
        "stripe.invoices in_draft: deleted at Stripe",
        "stripe.charges ch_wiped: deleted at Stripe",
        "stripe.coupons made_up: deleted at Stripe",
        "api.accounts lacks them: acct_other",
    ];
    stage.rig.cli("verify stripe").await.expect(1, &found).expect(1, &["found 9 wrong"]);
    stage.rig.cli("status").await.expect(0, &["the mirror stripe had 9 wrong objects"]);
    assert_eq!(stage.rows("SELECT email FROM stripe.customers WHERE id = 'cus_edited'").await, ["mine"]);

    stage.rig.cli("verify --repair").await.expect(0, &found).expect(0, &["repaired all 9"]);
    let rows = stage.rows("SELECT email, deleted, raw->>'tax_exempt' FROM stripe.customers ORDER BY id").await;
    assert_eq!(
        rows,
        ["buried|f|none", "deleted|t|none", "edited|f|none", "raw|f|none", "removed|f|none", "right|f|none"]
    );
    assert_eq!(
        stage.rows("SELECT invoice, count(*) FROM stripe.invoice_lines GROUP BY 1 ORDER BY 1").await,
        ["in_line|5", "in_right|5"]
    );
    assert_eq!(
        stage.rows("SELECT deleted FROM stripe.reviews UNION ALL SELECT deleted FROM stripe.charges").await,
        ["f", "t"]
    );
    stage.rig.cli("verify").await.expect(0, &["found no difference"]);
    stage.rig.cli("status").await.expect(0, &["the mirror stripe agreed with Stripe"]);
}

#[tokio::test]
async fn a_row_is_repaired_though_its_last_event_is_of_this_very_second() {
    let customers = ["cus_1", "cus_2"].map(|id| object("customer", id, json!({ "email": "right" })));
    let stripe = Stripe::with(customers.clone()).await;
    let stage = Stage::of(&stripe, &format!("{MIRROR}objects = 'customers'")).await;
    stage.apply(&customers.map(|it| webhook("customer.updated", now() + 1, &it))).await;
    stage
        .rig
        .db
        .run("UPDATE stripe.customers SET email = 'wrong'; DELETE FROM stripe.customers WHERE id = 'cus_2'")
        .await;
    stage.rig.cli("verify --repair").await.expect(0, &["repaired all 2"]);
    assert_eq!(stage.rows("SELECT email FROM stripe.customers").await, ["right", "right"]);
}

#[tokio::test]
async fn it_does_not_claim_a_repair_that_failed() {
    let stripe = Stripe::with(many("charge", 2)).await;
    let stage = Stage::of(&stripe, &format!("{MIRROR}objects = 'charges'")).await;
    stage.rig.db.run("ALTER TABLE stripe.charges ADD CHECK (amount > 0)").await;
    stage.rig.cli("verify --repair").await.expect(1, &["could not repair 1"]);
}

#[tokio::test]
async fn rows_of_another_api_version_are_compared_by_their_columns() {
    let invoice = |id: &str, rest: Value| object("invoice", id, rest);
    let new = json!({ "total": 5, "parent": { "subscription_details": { "subscription": "sub_1" } } });
    let stripe = Stripe::with([invoice("in_same", new.clone()), invoice("in_changed", new)]).await;
    let stage = Stage::of(&stripe, &format!("{MIRROR}objects = 'invoices'")).await;
    let old = |(id, total)| {
        let mut event = webhook(
            "invoice.paid",
            now() - 60,
            &invoice(id, json!({ "total": total, "subscription": "sub_1", "charge": "ch_1" })),
        );
        event["api_version"] = json!("2024-06-20");
        event
    };
    stage.apply(&[("in_same", 5), ("in_changed", 4)].map(old)).await;
    stage
        .rig
        .cli("verify")
        .await
        .expect(1, &["in_changed: different in total\n", "found 1 wrong", "2 rows had another API version"]);
}

#[tokio::test]
async fn the_key_of_another_account_or_mode_changes_nothing() {
    let shared = [object("coupon", "SALE", json!({})), object("account", "acct_own", json!({}))];
    for (count, is_live, said) in
        [(30, false, "is the key that of the same account"), (2, true, "the key is a test key")]
    {
        let stage =
            Stage::of(&Stripe::with([shared[0].clone(), object("payout", "po_theirs", json!({}))]).await, MIRROR).await;
        let charges = (0..count).map(|n| object("charge", &format!("ch_{n}"), json!({ "livemode": is_live })));
        stage
            .apply(&Vec::from_iter(charges.chain(shared.clone()).map(|it| webhook("thing.updated", now() - 60, &it))))
            .await;
        stage.rig.cli("verify --repair").await.expect(1, &[said]);
        assert_eq!(stage.rig.settle().await["read"], count + 2, "nothing was published");
    }
}

#[tokio::test]
async fn what_stripe_fills_in_by_itself_is_no_difference() {
    let invoice = |delivered: Value| object("invoice", "in_1", json!({ "webhooks_delivered_at": delivered }));
    let entitlement = object("entitlements.active_entitlement", "ent_1", json!({ "customer": "cus_1" }));
    let owner = object("customer", "cus_1", json!({}));
    let stripe = Stripe::with([invoice(json!(1)), entitlement.clone(), owner]).await;
    let stage = Stage::of(&stripe, &format!("{MIRROR}objects = ['invoices', 'active_entitlements']")).await;
    let summary = json!({ "object": "entitlements.active_entitlement_summary", "customer": "cus_1", "livemode": false, "entitlements": list([entitlement]) });
    stage.apply(&[invoice(Value::Null), summary].map(|it| webhook("thing.updated", now() - 60, &it))).await;
    stage.rig.cli("verify").await.expect(0, &["compared 2 objects", "found no difference"]);
}

#[tokio::test]
async fn the_reconcilers_schedule_refreshes_silent_kinds_and_raises_a_trouble_for_the_rest() {
    let transaction = |status: &str| object("balance_transaction", "txn_1", json!({ "status": status }));
    let (stripe, alerts) = (Stripe::with([transaction("pending")]).await, Receiver::accepting().await);
    let (rig, objects) = (Rig::new("", "").await, "objects = ['balance_transactions', 'customers']");
    let unrelated = "[consumers.other]\ndatabase = '${NOT_SET}'\n[consumers.other.mirrors.stripe]\nsource = 'stripe'\n";
    let config = format!("{MIRROR}{objects}\nverify_every = '1s'\n[alerts]\nurl = '{}'\n", alerts.url);
    configure(&rig, &stripe.api(), &format!("{config}{unrelated}"));
    let _roles = [rig.start("consume team").await, rig.start("reconcile").await];
    configure(&rig, &stripe.api(), &config);
    let _console = rig.start("console").await;
    rig.db.until("SELECT status FROM stripe.balance_transactions", &["pending"]).await;
    stripe.world().put("", transaction("available"));
    rig.db.until("SELECT status FROM stripe.balance_transactions", &["available"]).await;
    let told = |text: &str| {
        alerts.seen().iter().any(|it| it.body.contains(text)).then_some(()).ok_or(format!("no alert says {text}"))
    };
    assert!(told("mirror").is_err());

    stripe.world().put("", object("customer", "cus_1", json!({})));
    eventually(async || told("the mirror stripe had 1 wrong object")).await;
    assert_eq!(rig.db.rows("SELECT count(*) FROM stripe.customers").await, ["0"]);
    rig.cli("verify --repair").await.expect(0, &["cus_1: missing"]);
    eventually(async || told("no known difference from Stripe any more")).await;
}
