//! Peak memory of the roles that only look into the log.

use crate::rig::{CONSOLE, Receiver, Rig, http};
use crate::work::{self, UPSERT};

/// The reconciler's, once it has read the whole log for a poll; and the console's, once it has searched all of it
/// while it was indexing it.
pub async fn of_reconciler_and_console(rig: &mut Rig) -> [f64; 2] {
    let api = Receiver::start(|_| async { r#"{"data":[],"has_more":false}"# }).await;
    work::configure(rig, &format!("api = {{ url = '{}', token = 'sk_bench' }}\n{UPSERT}{CONSOLE}", api.url));
    let reconciler = rig.start("reconcile").await;
    reconciler.logs("polled").await;

    let console = rig.start("console").await;
    let search = format!("{}/api/trace?id=sub_{:024}&records={}", console.url("console").await, 1, u32::MAX);
    let answer = http().get(search).bearer_auth("admin token").send().await.unwrap().text().await.unwrap();
    let trace: serde_json::Value = serde_json::from_str(&answer).unwrap();
    assert_eq!(trace["records_searched"].as_u64().unwrap(), trace["records_in_log"]);
    [reconciler.peak_mebibytes(), console.peak_mebibytes()]
}
