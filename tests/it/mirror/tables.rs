//! The mirror's tables: what webhooks put in them, their upgrades, and the queries of the guide.

use axum::response::IntoResponse;

use super::fake::shown;
use super::*;

async fn without_api(rest: &str) -> Stage {
    Stage::on(Rig::new("", "").await, "", rest).await
}

#[tokio::test]
async fn columns_read_the_shapes_before_and_since_basil_and_no_other_shape_stops_anything() {
    let stage = without_api(MIRROR).await;
    let price = json!({ "id": "price_1", "object": "price", "product": "prod_1" });
    let (item, line) =
        (|rest| list([object("subscription_item", "si_1", rest)]), |rest| list([object("line_item", "il_1", rest)]));
    let odd = json!({ "customer": 5, "status": ["x"], "total": "many", "amount_due": 1e30, "created": 1_700_000_000_000_u64, "lines": "none", "novel": 1 });
    let objects = [
        object(
            "subscription",
            "old",
            json!({ "current_period_end": 1_800_000_000, "items": item(json!({ "price": price })) }),
        ),
        object(
            "subscription",
            "new",
            json!({ "items": item(json!({ "price": price, "current_period_end": 1_800_000_000 })) }),
        ),
        object(
            "invoice",
            "old",
            json!({ "customer": { "id": "cus_1" }, "subscription": "sub_1", "lines": line(json!({ "price": price })) }),
        ),
        object(
            "invoice",
            "new",
            json!({
                "customer": "cus_1", "parent": { "subscription_details": { "subscription": "sub_1" } },
                "lines": line(json!({ "pricing": { "price_details": { "price": "price_1", "product": "prod_1" } } })),
            }),
        ),
        object("invoice", "odd", odd),
        object("quote", "qt_1", json!({ "amount_total": 7 })),
    ];
    let mut events = Vec::from_iter(objects.iter().map(|it| webhook("thing.updated", 1, it)));
    events.push(webhook("invoice.upcoming", 1, &object("invoice", "upcoming_in_1", json!({}))));
    events.push(webhook("balance.available", 1, &json!({ "object": "balance" })));
    stage.apply(&events).await;
    let ends = "SELECT s.current_period_end = to_timestamp(1800000000), i.current_period_end = s.current_period_end, i.price, i.product
        FROM stripe.subscriptions s JOIN stripe.subscription_items i ON i.subscription = s.id";
    assert_eq!(stage.rows(ends).await, ["t|t|price_1|prod_1"; 2]);
    let invoices = "SELECT i.id, customer, i.subscription, price, product, total, created IS NULL, i.raw->'novel'
        FROM stripe.invoices i LEFT JOIN stripe.invoice_lines l ON l.invoice = i.id ORDER BY 1";
    assert_eq!(
        stage.rows(invoices).await,
        ["new|cus_1|sub_1|price_1|prod_1||f|", "odd||||||t|1", "old|cus_1|sub_1|price_1|prod_1||f|"]
    );
    assert_eq!(stage.rows("SELECT object, id, raw->'amount_total' FROM stripe.other_objects").await, ["quote|qt_1|7"]);
    assert_eq!(stage.rig.held().await, [""; 0]);
}

#[tokio::test]
async fn only_a_real_deletion_marks_a_row_and_accounts_stay_apart() {
    let stage = without_api(MIRROR).await;
    let customer = |email: &str| object("customer", "cus_1", json!({ "email": email }));
    let of_account = |mut event: Value| {
        event["account"] = json!("acct_1");
        event
    };
    let events = [
        webhook("customer.deleted", 5, &customer("last")),
        webhook("customer.updated", 5, &customer("earlier")),
        of_account(webhook("customer.created", 1, &customer("theirs"))),
        of_account(webhook(
            "customer.discount.deleted",
            9,
            &object("discount", "di_1", json!({ "customer": "cus_1" })),
        )),
        of_account(webhook("account.updated", 1, &object("account", "acct_1", json!({})))),
        webhook("customer.subscription.deleted", 1, &object("subscription", "sub_1", json!({ "status": "canceled" }))),
        webhook("charge.dispute.created", 1, &object("dispute", "dp_1", json!({ "charge": "ch_1" }))),
    ];
    stage.apply(&events).await;
    assert_eq!(
        stage.rows("SELECT account, email, deleted FROM stripe.customers ORDER BY 1").await,
        ["|last|t", "acct_1|theirs|f"]
    );
    let rest = ["subscriptions", "disputes", "charges", "accounts", "other_objects"]
        .map(|it| format!("SELECT account, id, deleted FROM stripe.{it}"));
    assert_eq!(stage.rows(&rest.join(" UNION ALL ")).await, ["|sub_1|f", "|dp_1|f", "|acct_1|f", "acct_1|di_1|t"]);
    stage.rig.cli("drill").await.expect(0, &["passed"]);
    let status = stage.rig.cli("status").await.expect(0, &["stripe.customers"]);
    assert!(!status.out.contains("stripe.payouts"), "{}", status.out);
}

#[tokio::test]
async fn a_truncated_list_removes_no_row() {
    let stage = without_api(&format!("{MIRROR}objects = 'invoices'")).await;
    let invoice = |ids: &[u32]| object("invoice", "in_1", json!({ "lines": lines(ids.to_vec()) }));
    let held = "SELECT string_agg(amount::text, ' ' ORDER BY amount) FROM stripe.invoice_lines";
    stage.apply(&[webhook("invoice.updated", 1, &invoice(&[1, 2, 3, 4, 5]))]).await;
    stage.apply(&[webhook("invoice.updated", 2, &shown(&invoice(&[6, 1, 2, 3, 4, 5])))]).await;
    assert_eq!(stage.rows(held).await, ["1 2 3 4 5 6"]);
    stage.apply(&[webhook("invoice.updated", 3, &invoice(&[2]))]).await;
    assert_eq!(stage.rows(held).await, ["2"]);
    stage.apply(&[webhook("invoice.deleted", 4, &shown(&invoice(&[1, 2, 3, 4])))]).await;
    assert_eq!(stage.rows(held).await, [""]);
}

#[tokio::test]
async fn a_list_that_a_webhook_cuts_short_or_leaves_out_is_fetched() {
    let invoice = object("invoice", "in_1", json!({ "lines": lines(1..=250) }));
    let session = object("checkout.session", "cs_1", json!({ "line_items": lines(1..=2) }));
    let entitled =
        |id: &str, customer: &str| object("entitlements.active_entitlement", id, json!({ "customer": customer }));
    let customers = ["cus_1", "cus_2"].map(|id| object("customer", id, json!({})));
    let others = [invoice.clone(), session.clone(), entitled("ent_1", "cus_1"), entitled("ent_2", "cus_2")];
    let stripe = Stripe::with(customers.into_iter().chain(others)).await;
    let stage = Stage::of(&stripe, MIRROR).await;
    let summary = |customer: &str| {
        let summary = json!({ "object": "entitlements.active_entitlement_summary", "customer": customer, "entitlements": { "data": [], "has_more": true } });
        webhook("entitlements.active_entitlement_summary.updated", now(), &summary)
    };
    let whole = object("invoice", "in_whole", json!({ "lines": lines([]) }));
    let events = [("invoice.paid", &invoice), ("checkout.session.completed", &session), ("invoice.paid", &whole)];
    stage
        .post(
            &[&events.map(|(kind, it)| webhook(kind, now(), &shown(it)))[..], &["cus_1", "cus_2"].map(summary)]
                .concat(),
        )
        .await;
    let counts = ["invoice_lines", "checkout_session_line_items", "active_entitlements"]
        .map(|it| format!("(SELECT count(*) FROM stripe.{it})"));
    stage.rig.db.until(&format!("SELECT {}", counts.join(", ")), &["250|2|2"]).await;
    assert_eq!((stripe.reads("in_1"), stripe.reads("in_whole")), (4, 0));
}

#[tokio::test]
async fn an_upgrade_adds_what_is_lacking_and_leaves_views_indexes_and_foreign_keys() {
    let stripe = Stripe::with([object("customer", "cus_1", json!({ "phone": "1" }))]).await;
    let stage = Stage::of(&stripe, &format!("{MIRROR}objects = 'customers'")).await;
    stage.backfill().await;
    let Stage { rig, _run: run, .. } = stage;
    run.stop().await;
    let of_an_earlier_release = "ALTER TABLE stripe.customers DROP phone";
    let own = "
        CREATE VIEW emails AS SELECT id, email FROM stripe.customers; CREATE INDEX own ON stripe.customers (email);
        CREATE TABLE users (account text, customer text, FOREIGN KEY (account, customer) REFERENCES stripe.customers (account, id));
        INSERT INTO users VALUES ('', 'cus_1'); ALTER TABLE stripe.customers ADD note text DEFAULT 'kept'";
    rig.db.run(&format!("{of_an_earlier_release}; {own}")).await;
    let stage = Stage::on(rig, &stripe.api(), &format!("{MIRROR}objects = ['customers', 'Charges']")).await;
    stage.rig.cli("verify --repair").await.expect(0, &["cus_1: different in phone"]);
    let standing = "
        SELECT phone, note, (SELECT count(*) FROM emails), (SELECT count(*) FROM stripe.charges), 'stripe.own'::regclass,
            (SELECT count(*) FROM pg_constraint WHERE conrelid = 'users'::regclass) FROM stripe.customers";
    assert_eq!(stage.rows(standing).await, ["1|kept|1|0|stripe.own|1"]);
}

#[tokio::test]
async fn mistakes_are_named_and_another_programs_tables_are_left_alone() {
    let rig = Rig::new("CREATE SCHEMA stripe; CREATE TABLE stripe.customers (id text PRIMARY KEY)", "").await;
    let mistakes = [
        (MIRROR.to_owned(), "check", "the table stripe.customers exists, and is no mirror's"),
        (format!("{MIRROR}objects = ['custmers']"), "check", "did you mean \"customers\""),
        (format!("{MIRROR}verify_every = '1d'"), "check", "verify_every needs the source's api"),
        (MIRROR.replace("mirrors.stripe", "mirrors.'a\"b'"), "check", "a mirror's name is its schema's"),
        (
            format!("{SHOP}{}", MIRROR.replace("'stripe'", "'shop'")),
            "check",
            "only a source with provider = \"stripe\"",
        ),
        (MIRROR.to_owned(), "backfill", "it has no api to ask"),
        (MIRROR.to_owned(), "backfill --objects charge", "did you mean \"charges\""),
        (MIRROR.to_owned(), "verify strip", "there is no source \"strip\""),
    ];
    for (config, command, said) in mistakes {
        configure(&rig, "", &config);
        rig.cli(command).await.expect(2, &[said]);
    }
}

#[tokio::test]
async fn the_guides_queries_give_the_right_answers() {
    let stage = without_api(MIRROR).await;
    let subscription = |id: &str, status: &str, interval: &str, amount: u32| {
        let recurring = json!({ "interval": interval, "interval_count": 1, "usage_type": "licensed" });
        let price = json!({ "id": "price_1", "product": "prod_1", "currency": "eur", "unit_amount": amount, "recurring": recurring });
        let item = object(
            "subscription_item",
            "si_1",
            json!({ "quantity": 2, "price": price, "current_period_end": 1_800_000_000 }),
        );
        object("subscription", id, json!({ "status": status, "customer": format!("cus_{id}"), "items": list([item]) }))
    };
    let invoice = |id: &str, status: &str, attempts: u32| {
        object(
            "invoice",
            id,
            json!({ "status": status, "attempt_count": attempts, "customer_email": id, "amount_remaining": 900, "currency": "eur" }),
        )
    };
    let customers = ["monthly", "yearly", "trial", "ended"]
        .map(|it| object("customer", &format!("cus_{it}"), json!({ "email": it })));
    let objects = [
        subscription("monthly", "active", "month", 1000),
        subscription("yearly", "past_due", "year", 12_000),
        subscription("trial", "trialing", "month", 1000),
        subscription("ended", "canceled", "month", 1000),
        invoice("failed", "open", 2),
        invoice("sent", "open", 0),
        invoice("paid", "paid", 2),
        object(
            "invoice_payment",
            "inpay_1",
            json!({ "invoice": "paid", "status": "paid", "payment": { "payment_intent": "pi_1" } }),
        ),
    ];
    stage.apply(&Vec::from_iter(objects.iter().chain(&customers).map(|it| webhook("thing.updated", 1, it)))).await;
    let page = std::fs::read_to_string(format!("{ROOT}/docs/guides/stripe-mirror.md")).unwrap();
    let mut answers = Vec::new();
    for query in blocks(&page, "sql") {
        answers.push(Vec::from_iter(
            stage.rows(query).await.iter().map(|row| Vec::from_iter(row.split('|').take(2)).join(" ")),
        ));
    }
    assert_eq!(
        answers,
        [
            vec!["monthly prod_1", "trial prod_1", "yearly prod_1"],
            vec!["eur 4000"],
            vec!["failed 900"],
            vec!["paid pi_1"]
        ]
    );
}

#[tokio::test]
async fn what_it_fetches_makes_no_webhook_of_another_handler_stale() {
    let invoice = object("invoice", "in_1", json!({ "lines": lines(1..=5) }));
    let handler = "[consumers.team.handlers.latest]\nsource = 'stripe'\ntypes = 'invoice.*'\napply = 'latest'\nfields = { id = '@entity', type = '@type' }
        upsert = { table = 'last', key = 'id' }\nsql = 'INSERT INTO effects VALUES (:type)'";
    let rig =
        Rig::new("CREATE TABLE effects (type text); CREATE TABLE last (id text PRIMARY KEY, type text)", "").await;
    let config = format!("{MIRROR}objects = 'invoices'\n{handler}");
    let (stage, at) = (Stage::on(rig, &Stripe::with([invoice.clone()]).await.api(), &config).await, now());
    stage.post(&[webhook("invoice.created", at, &shown(&invoice))]).await;
    stage.rig.db.until("SELECT count(*) FROM stripe.invoice_lines", &["5"]).await;
    stage.apply(&[webhook("invoice.paid", at, &shown(&invoice))]).await;
    assert_eq!(stage.rows("SELECT type FROM effects ORDER BY 1").await, ["invoice.created", "invoice.paid"]);
}

#[tokio::test]
async fn ties_of_a_price_and_of_its_plan_are_both_settled() {
    let named = |kind: &str, nickname: &str| object(kind, "price_1", json!({ "nickname": nickname }));
    let stripe = Stripe::with([named("price", "last")]).await;
    let plan = named("plan", "last").to_string();
    stripe.world().meddler =
        Some(Box::new(move |_, seen| seen.target.contains("plans/").then(|| plan.clone().into_response())));
    let stage = Stage::of(&stripe, &format!("{MIRROR}objects = ['prices', 'plans']")).await;
    let events =
        ["price", "plan"].map(|kind| ["a", "b"].map(|it| webhook(&format!("{kind}.updated"), 1, &named(kind, it))));
    stage.post(&events.concat()).await;
    stage
        .rig
        .db
        .until("SELECT nickname FROM stripe.prices UNION ALL SELECT nickname FROM stripe.plans", &["last", "last"])
        .await;
}
