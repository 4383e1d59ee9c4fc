//! How fast events become calls that are sent and recorded. The receiver shares the machine.

use std::time::Duration;

use crate::rig::Receiver;
use crate::work;
use crate::{Figures, figures};

/// Calls a second, from the first that arrives until the last is recorded.
async fn rate(count: u64, concurrency: u32, delay: Duration) -> f64 {
    let receiver = Receiver::start(move |_| async move {
        if !delay.is_zero() {
            tokio::time::sleep(delay).await;
        }
        "{}"
    })
    .await;
    let consumer = format!(
        r#"[consumers.team]
        destinations.api = {{ url = "{}", secret = "whsec_YmVuY2g=", concurrency = {concurrency} }}
        [consumers.team.handlers.notify]
        source = "stripe"
        fields = {{ id = "@entity", status = "$.data.object.status", quantity = "$.data.object.quantity" }}
        call = {{ to = "api", path = "/subscriptions/{{id}}" }}"#,
        receiver.url
    );
    let rig = work::rig("", &consumer).await;
    work::publish(&rig, work::updates(0..count)).await;
    let _consumer = rig.spawn("consume");
    let first = receiver.wait_for(1).await[0].at;
    work::until(&rig, &format!("SELECT sent = {count} FROM hookonce.destinations")).await;
    let seconds = first.elapsed().as_secs_f64();
    assert_eq!(receiver.count() as u64, count);
    count as f64 / seconds
}

pub async fn to_a_quick_and_a_slow_receiver() -> Figures {
    let (delay, concurrency) = (Duration::from_millis(200), 100);
    let allowed = f64::from(concurrency) / delay.as_secs_f64();
    figures(
        "calls",
        [
            ("per_second", rate(50_000, 32, Duration::ZERO).await),
            ("share_of_what_concurrency_allows", rate(5_000, concurrency, delay).await / allowed),
        ],
    )
}
