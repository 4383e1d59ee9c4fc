//! Several tasks of one entity in one claim.

use super::queue::{Queue, ask};
use super::*;

async fn with_followers(ids: &str) -> Queue {
    Queue { followers: 10, ..Queue::of("", ids).await }
}

#[tokio::test]
async fn they_are_shared_among_the_lines_and_complete_only_in_their_order() {
    let mut queue = Queue { followers: 3, ..Queue::of("", "a1 a2 a3 a4 b1 b2 b3 c1").await };
    assert_eq!([queue.claim().await, queue.claim().await], ["a1 a2 a3 b1 b2 c1", ""]);
    let follows = ["a1", "a2", "a3", "b2"].map(|id| &queue.leases[id]["follows"]);
    assert_eq!(
        follows,
        [&Value::Null, &queue.leases["a1"]["id"], &queue.leases["a2"]["id"], &queue.leases["b1"]["id"]]
    );
    for (id, later) in [("a1", "a2"), ("a2", "a3")] {
        assert!(
            ask(&mut queue.db, "complete", &queue.leases[later]).await.unwrap_err().to_string().contains("not done")
        );
        assert!(queue.complete(id).await);
        assert_eq!(queue.claim().await, "");
    }
    assert!(queue.complete("a3").await);
    assert_eq!(queue.claim().await, "a4");
}

#[tokio::test]
async fn one_that_is_given_back_takes_the_rest_along_and_costs_no_attempt() {
    let mut queue = with_followers("a1 a2 a3 a4").await;
    assert_eq!(queue.claim().await, "a1 a2 a3 a4");
    let first = json!({ "id": queue.leases["a1"]["id"], "lease": queue.leases["a1"]["lease"], "kind": "unbegun" });
    assert!(ask(&mut queue.db, "fail", &first).await.unwrap_err().to_string().contains("follows another"));
    // As when a failover has undone the commit before it.
    assert_eq!(queue.fail("a3", "error", Some("HK010")).await, "queued");
    assert!(queue.complete("a1").await);
    assert_eq!(queue.fail("a2", "unbegun", None).await, "queued");
    assert_eq!(queue.claim().await, "a2 a3 a4");
    assert_eq!(queue.sql("SELECT DISTINCT attempts, failures FROM hookonce.tasks").await, ["1|0"]);
}

#[tokio::test]
async fn a_failure_frees_those_behind_it_and_the_end_of_an_older_task_does_not() {
    let mut queue = with_followers("a1 a2 a3").await;
    queue.claim().await;
    queue.fail("a1", "dead", None).await;
    assert!(ask(&mut queue.db, "complete", &queue.leases["a2"]).await.is_err());
    assert_eq!(queue.claim().await, "a2 a3");
    queue.sql("UPDATE hookonce.tasks SET state = 'discarded', lease = gen_random_uuid() WHERE event_id = 'a1'").await;
    assert_eq!(queue.claim().await, "");
    assert!(queue.complete("a2").await && queue.complete("a3").await);
}

#[tokio::test]
async fn one_whose_once_key_is_spent_lets_the_next_go_on() {
    let mut queue = Queue { followers: 10, ..Queue::of("once_per = 'n'", "a1 a2 a3").await };
    queue.claim().await;
    assert_eq!(
        [queue.complete("a1").await, queue.complete("a2").await, queue.complete("a3").await],
        [true, false, false]
    );
}

#[tokio::test]
async fn when_the_lease_runs_out_only_the_one_whose_turn_it_was_is_blamed() {
    let mut queue = with_followers("a1 a2 a3 a4").await;
    queue.claim().await;
    queue.complete("a1").await;
    queue.let_leases_run_out().await;
    assert_eq!(queue.claim().await, "a2", "it runs alone");
    let tasks = queue.sql("SELECT event_id, losses, attempts FROM hookonce.tasks ORDER BY id").await;
    assert_eq!(tasks, ["a2|1|2", "a3|0|0", "a4|0|0"]);
    queue.complete("a2").await;
    assert_eq!(queue.claim().await, "a3 a4");
}

#[tokio::test]
async fn a_line_ends_before_a_task_that_has_failed_or_is_another_workers() {
    for change in ["attempts = 1", "name = 'other'"] {
        let mut queue = with_followers("a1 a2 a3 a4").await;
        queue.sql(&format!("UPDATE hookonce.tasks SET {change} WHERE event_id = 'a3'")).await;
        assert_eq!(queue.claim().await, "a1 a2", "{change}");
    }
}

#[tokio::test]
async fn none_is_given_while_one_waits_for_its_try_before_each() {
    let mut queue = Queue::of("", "a1 a2 a3 a4").await;
    assert_eq!(queue.claim().await, "a1");
    queue.fail("a1", "wait", None).await;
    queue.sql("UPDATE hookonce.tasks SET due_at = 'infinity' WHERE event_id = 'a1'").await;
    queue.followers = 10;
    for (id, waits) in [("a1", true), ("a2", false), ("a1", false)] {
        assert_eq!(queue.claim().await, id);
        match waits {
            true => drop(queue.fail(id, "wait", None).await),
            false => assert!(queue.complete(id).await),
        }
        queue.sql("UPDATE hookonce.tasks SET due_at = 'infinity' WHERE due_at > now()").await;
    }
    assert_eq!(queue.claim().await, "a3 a4");
}

/// The lease outlasts the test, so what is not given back is never run.
#[tokio::test]
async fn a_typescript_worker_runs_them_in_order_and_gives_back_those_behind_a_failed_or_slow_one() {
    let noted = "
        CREATE TABLE followers (event text);
        CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
            INSERT INTO followers SELECT event_id FROM hookonce.tasks WHERE event_id = NEW.event AND follows IS NOT NULL;
            RETURN NEW;
        END $$;
        CREATE TRIGGER note AFTER INSERT ON effects FOR EACH ROW EXECUTE FUNCTION note();";
    for driver in ["pg", "prisma", "drizzle"] {
        let rig = Rig::new(&format!("{SCHEMA}{noted}"), EFFECT).await;
        let (_run, ingest) = rig.serve("run").await;
        let event = |n| {
            let rest = match n {
                10 | 17 | 24 => json!({ "sql": "SELECT pg_sleep(0.6)::text" }),
                _ if n % 7 == 0 => json!({ "does": "dead" }),
                _ => json!({}),
            };
            doing(&format!("e{n}"), "thing1", rest)
        };
        deliver(&ingest, &Vec::from_iter((1..=100).map(event)), 1).await;
        let running = worker(driver, &rig.db.url, 3600);
        rig.settle().await;
        let expected = Vec::from_iter((1..=100).filter(|n| n % 7 != 0).map(|n| format!("e{n}")));
        assert_eq!(rig.db.rows("SELECT event FROM effects ORDER BY id").await, expected, "{driver}");
        let ends = "SELECT count(*), max(attempts), EXISTS (SELECT FROM followers) FROM hookonce.tasks";
        assert_eq!(rig.db.rows(ends).await, ["14|1|t"], "{driver}");
        let behind_the_slow = rig.db.rows("SELECT event FROM followers WHERE event IN ('e11', 'e18', 'e25')").await;
        assert_eq!(behind_the_slow, [""; 0], "{driver}");
        running.stop().await;
    }
}

/// It stops several times, since a stop may fall on the last task of a line.
#[tokio::test]
async fn a_typescript_worker_that_is_stopped_gives_back_the_rest_of_its_line() {
    let (rig, stops) = (Rig::new(SCHEMA, EFFECT).await, [30, 61, 92]);
    let event = |n| doing(&format!("e{n}"), "thing1", json!({ "does": stops.contains(&n).then_some("stop") }));
    let (_run, ingest) = rig.serve("run").await;
    deliver(&ingest, &Vec::from_iter((1..=120).map(event)), 1).await;
    rig.db.until("SELECT count(*) FROM hookonce.tasks", &["120"]).await;
    for stop in stops {
        worker("pg", &rig.db.url, 3600).ended().await;
        let expected = Vec::from_iter((1..=stop).map(|n| format!("e{n}")));
        assert_eq!(rig.db.rows("SELECT event FROM effects ORDER BY id").await, expected);
        rig.db.until("SELECT DISTINCT state, attempts FROM hookonce.tasks", &["queued|0"]).await;
    }
}
