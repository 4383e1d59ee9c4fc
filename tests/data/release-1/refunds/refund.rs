//! Refunds what was returned, less a fee, and never more than was paid.

use hookonce::{Call, Error, Event, Handler, Transaction, sqlx};
use serde::Deserialize;
use serde_json::json;

const RESTOCKING_FEE_PERCENT: i64 = 10;

#[derive(Deserialize)]
struct Return {
    order: String,
    lines: Vec<Line>,
}

#[derive(Deserialize)]
struct Line {
    cents: u32,
    opened: bool,
}

impl Line {
    fn worth(&self) -> i64 {
        i64::from(self.cents) * (100 - if self.opened { RESTOCKING_FEE_PERCENT } else { 0 }) / 100
    }
}

pub struct Refund;

impl Handler for Refund {
    async fn handle(&self, event: &Event<'_>, transaction: &mut Transaction<'_>) -> Result<(), Error> {
        let Return { order, lines } = event.json()?;
        let left: Option<i64> =
            sqlx::query_scalar("SELECT paid - refunded FROM payments WHERE order_id = $1 FOR UPDATE")
                .bind(&order)
                .fetch_optional(&mut *transaction)
                .await?;
        let cents: i64 = lines.iter().map(Line::worth).sum();
        if cents > left.ok_or(Error::wait("the order's payment has not arrived"))? {
            return Err(Error::dead("the refund is more than is left of the payment"));
        }
        sqlx::query("UPDATE payments SET refunded = refunded + $2 WHERE order_id = $1")
            .bind(&order)
            .bind(cents)
            .execute(&mut *transaction)
            .await?;
        transaction.call(Call::to("payments").path(["orders", &order, "refunds"]).json(&json!({ "cents": cents })));
        Ok(())
    }
}
