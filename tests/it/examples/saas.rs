//! `examples/saas`: Stripe, on tables that Prisma made.

use futures_util::future::join_all;
use serde_json::json;

use super::*;

async fn assert_ends_right(example: &Example, run: &str) {
    assert_eq!(example.settle().await, 0, "ties, {run}");
    let holds = async |sql: &str, rows: &[&str]| assert_eq!(example.rig.db.rows(sql).await, rows, "{run}");
    holds(
        r#"SELECT id, email, "stripeCustomerId" FROM "User" ORDER BY 1"#,
        &["user_ada|ada@example.com|cus_ada", "user_grace|grace@example.com|cus_grace"],
    )
    .await;
    holds(
        r#"SELECT "stripeId", "userId", status, "stripePriceId", "currentPeriodEnd" FROM "Subscription" ORDER BY 1"#,
        &[
            "sub_ada|user_ada|ACTIVE|price_pro|2026-02-01 00:00:00",
            "sub_grace|user_grace|CANCELED|price_team|2026-02-02 00:00:00",
        ],
    )
    .await;
    holds(
        r#"SELECT "stripeId", "userId", "stripeSubscriptionId", status, total, currency FROM "Invoice" ORDER BY 1"#,
        &[
            "in_ada_1|user_ada|sub_ada|PAID|2000|eur",
            "in_ada_2|user_ada||PAID|1000|eur",
            "in_grace_1|user_grace|sub_grace|PAID|5000|eur",
            "in_grace_2|user_grace||VOID|900|eur",
        ],
    )
    .await;
    holds(
        r#"SELECT "stripePaymentIntentId", i."stripeId" FROM "Payment" JOIN "Invoice" i ON i.id = "invoiceId" ORDER BY 1"#,
        &["pi_ada_1|in_ada_1", "pi_ada_2|in_ada_2", "pi_grace_1|in_grace_1"],
    )
    .await;
    holds(
        r#"SELECT "userId", reason, "stripeId", amount FROM "CreditEntry" ORDER BY 1, 2, 3"#,
        &[
            "user_ada|PURCHASE|in_ada_1|200",
            "user_ada|PURCHASE|in_ada_2|100",
            "user_ada|REFUND|ch_ada_2|-50",
            "user_grace|PURCHASE|in_grace_1|500",
            "user_grace|REFUND|ch_grace_1|-500",
        ],
    )
    .await;

    let mut receipts = example.mailer.wait_for(3).await;
    receipts.sort_by(|a, b| a.key().cmp(b.key()));
    let receipts: Vec<_> = receipts.iter().map(|it| json!([it.target, it.key(), it.json()])).collect();
    let receipt = |key: &str, invoice: &str, email: &str, amount: i64| json!(["/receipts", key, { "invoice": invoice, "email": email, "amount": amount, "currency": "eur" }]);
    let expected = [
        receipt("receipt-in_ada_1", "in_ada_1", "ada@example.com", 2000),
        receipt("receipt-in_ada_2", "in_ada_2", "ada@example.com", 1000),
        receipt("receipt-in_grace_1", "in_grace_1", "grace@example.com", 5000),
    ];
    assert_eq!(receipts, expected, "{run}");
}

#[tokio::test]
async fn it_runs_as_it_stands_and_reports_its_tie() {
    let example = Example::as_it_stands("saas").await;
    example.send("stripe", "events/story.jsonl").await;
    assert_ends_right(&example, "in order").await;
    example.passes_check_and_the_drill().await;

    example.send("stripe", "events/tie.jsonl").await;
    assert_eq!(example.settle().await, 1);
    assert_eq!(
        example.traced_ties("sub_ada").await,
        ["subscriptions|evt_tie_active|evt_tie_past_due", "subscriptions|evt_tie_past_due|evt_tie_active"]
    );
    example.process.stop().await;
}

#[tokio::test]
async fn it_ends_the_same_doubled_shuffled_and_in_one_second() {
    let run = async |(seed, is_in_one_second)| {
        let example = Example::for_seed("saas", seed).await;
        let mut events = with_falling_ids(example.events("events/story.jsonl"));
        if is_in_one_second {
            events.iter_mut().for_each(|event| event["created"] = 1767225600.into());
        }
        let lines: String = doubled_and_shuffled(&events, seed).iter().map(|event| format!("{event}\n")).collect();
        example.rig.write("shuffled.jsonl", lines);
        example.send("stripe", "shuffled.jsonl").await;
        assert_ends_right(&example, &format!("seed {seed}")).await;
        example
    };
    join_all(DISORDERS.map(run)).await.last().unwrap().passes_the_drill().await;
}
