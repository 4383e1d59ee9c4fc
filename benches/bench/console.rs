//! How fast the console's pages answer when the database is large.

use std::time::Instant;

use crate::rig::{CONSOLE, http};
use crate::work::{self, FAILING, SCHEMA, UPSERT};
use crate::{Figures, figures};

const LEDGER_ROWS: u64 = 5_000_000;
const HELD: u64 = 100_000;
const LIVE: u64 = 50_000;
const REQUESTS: usize = 20;

pub async fn on_a_large_database() -> Figures {
    let rig = work::rig(SCHEMA, &format!("{UPSERT}{FAILING}{CONSOLE}")).await;
    let dead = (LIVE..LIVE + HELD).map(|number| work::body("broken", number, u64::MAX));
    let live = work::updates(0..LIVE);
    let records = work::publish(&rig, dead.chain(live)).await;
    let _consumer = work::drain(&rig, 0..records).await;
    // The ledger outlives the log, so most of it has no record there.
    let older = format!(
        "INSERT INTO hookonce.ledger (handler, event_id, source)
        SELECT id, 'evt_' || left(md5(n::text), 24), 'stripe'
        FROM hookonce.handlers, generate_series(1, {LEDGER_ROWS} - {records}) n WHERE name = 'subscriptions' ORDER BY 2"
    );
    for sql in [&older, "VACUUM ANALYZE", "CHECKPOINT"] {
        rig.db.run(sql).await;
    }

    let console = rig.start("console").await;
    let url = console.url("console").await;
    let size = rig.db.rows("SELECT pg_total_relation_size('hookonce.ledger')").await[0].parse::<f64>().unwrap();
    let mut all = vec![("bytes_per_ledger_row", size / LEDGER_ROWS as f64)];
    for (median, slowest, path, expected) in [
        ("overview_ms", "overview_slowest_ms", "/".to_owned(), "100,000 dead letters"),
        ("search_ms", "search_slowest_ms", format!("/search?id=sub_{:024}", 4999), ">applied<"),
        ("causes_ms", "causes_slowest_ms", "/held".to_owned(), "100,000"),
    ] {
        let mut times = Vec::new();
        for _ in 0..REQUESTS {
            let began = Instant::now();
            let answer = http().get(format!("{url}{path}")).bearer_auth("admin token").send().await.unwrap();
            let page = answer.text().await.unwrap();
            times.push(began.elapsed().as_secs_f64() * 1000.0);
            assert!(page.contains(expected), "{page}");
        }
        times.sort_by(f64::total_cmp);
        all.extend([(median, times[REQUESTS / 2]), (slowest, times[REQUESTS - 1])]);
    }
    figures("console", all)
}
