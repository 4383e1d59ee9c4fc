//! One source that serves many customers, whom a query lists.

mod apart;
mod apps;
mod operating;
mod polling;
mod secrets;

use serde_json::{Value, json};

use crate::rig::*;

const INTEGRATIONS: &str = "CREATE TABLE integrations (id text, secret text, token text);
    INSERT INTO integrations VALUES ('ann', 'ann_secret', 'sk_test_ann'), ('bob', 'bob_secret', 'sk_test_bob');";
const EFFECTS: &str = "CREATE TABLE effects (tenant text, event text, n int CHECK (n >= 0));";
const APPEND: &str = r#"
    [append]
    fields = { tenant = "@tenant", event = "@id", n = "$.n" }
    sql = "INSERT INTO effects VALUES (:tenant, :event, :n)"
"#;

/// The source `shop`, with a secret for each tenant.
fn source() -> String {
    let secrets = SHOP.lines().find(|line| line.starts_with("secrets")).unwrap();
    SHOP.replace(secrets, "tenants = 'SELECT id, secret FROM integrations;'\naccount = '$.account'")
}

async fn platform(schema: &str, handlers: &str) -> Rig {
    let rig = Rig::new(&format!("{INTEGRATIONS}{schema}"), "").await;
    rig.configure(&format!("{}{}", source(), lab::handler_sections("team", handlers)));
    rig
}

async fn post_as(ingest: &str, tenant: &str, secret: &str, body: &Value) -> u16 {
    let request =
        http().post(format!("{ingest}/in/shop/{tenant}")).header("X-Signature", hmac_hex(secret, body.to_string()));
    request.body(body.to_string()).send().await.unwrap().status().as_u16()
}

async fn deliver_as(ingest: &str, tenant: &str, bodies: &[Value]) {
    for body in bodies {
        assert_eq!(post_as(ingest, tenant, &format!("{tenant}_secret"), body).await, 200);
    }
}

fn now() -> i64 {
    hookonce_schemas::time::now().timestamp()
}

fn charge_event(id: &str, amount: i64) -> Value {
    let charge = json!({ "id": "ch_1", "object": "charge", "amount": amount, "created": 1_700_000_000 });
    json!({ "id": id, "object": "event", "type": "charge.updated", "created": now(), "livemode": false, "data": { "object": charge } })
}

async fn until_status_says(rig: &Rig, line: &str, text: &str) {
    eventually(async || {
        let out = rig.cli(line).await.out;
        out.contains(text).then_some(()).ok_or(out)
    })
    .await;
}
