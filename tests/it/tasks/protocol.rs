//! The rules, which live in the SQL functions. The test is the worker.

use std::collections::BTreeSet;

use sqlx::Connection;

use super::queue::{Queue, ask};
use super::*;

#[tokio::test]
async fn an_entity_whose_oldest_is_leased_or_locked_yields_nothing() {
    let mut queue = Queue::of("", "a1 a2 b1 a3").await;
    assert_eq!([queue.claim().await, queue.claim().await], ["a1 b1", ""]);
    queue.sql("UPDATE hookonce.tasks SET leased_until = now() + interval '0.2s' WHERE event_id = 'a1'").await;
    let mut other = queue.connect().await;
    let mut open = other.begin().await.unwrap();
    ask(&mut open, "complete", &queue.leases["a1"]).await.unwrap();
    queue.lab.db.until("SELECT leased_until < now() FROM hookonce.tasks WHERE event_id = 'a1'", &["t"]).await;
    assert_eq!(queue.claim().await, "", "an open transaction keeps its lease");
    // Neither a repeat nor a new event of the entity waits for it.
    queue.add("a1 a4").await;
    open.commit().await.unwrap();
    queue.runs("a2+ a3+ a4+").await;
}

#[tokio::test]
async fn a_lease_that_was_taken_back_completes_nothing() {
    let mut queue = Queue::of("", "a1").await;
    queue.claim().await;
    let lost = queue.leases["a1"].clone();
    queue.let_leases_run_out().await;
    assert_eq!(queue.claim().await, "a1");
    assert!(
        ask(&mut queue.db, "complete", &lost).await.unwrap_err().to_string().contains("lease on this task was lost")
    );
    assert_eq!(ask(&mut queue.db, "fail", &lost).await.unwrap().unwrap(), "lost");
    assert!(queue.complete("a1").await);
    assert!(ask(&mut queue.db, "complete", &queue.leases["a1"]).await.is_err(), "nor does one that has been used");
    assert_eq!(queue.fail("a1", "error", None).await, "lost", "as after a commit whose answer never came");
}

#[tokio::test]
async fn a_task_that_is_queued_while_the_one_before_it_ends_is_woken() {
    let mut queue = Queue::of("", "a1").await;
    queue.claim().await;
    let mut engine = queue.connect().await;
    let mut batch = engine.begin().await.unwrap();
    let next = "SELECT hookonce.queue_task(handler::text, consumer, name, entity, source, 'a2', event_type, now()::text, '60', NULL, NULL, '', NULL, fields, event, 'false') FROM hookonce.tasks";
    database::rows(&mut batch, next).await.unwrap();
    assert!(queue.complete("a1").await);
    assert_eq!(queue.claim().await, "");
    batch.commit().await.unwrap();
    assert_eq!(queue.claim().await, "a2");
}

#[tokio::test]
async fn an_error_keeps_its_place_and_backs_off_and_a_setback_costs_no_attempt() {
    let mut queue = Queue::of("", "a1 a2").await;
    let mut pauses = Vec::new();
    for sqlstate in [Some("40001"), Some("40P01"), Some("08006"), Some("57P01"), None, None, Some("23505"), None] {
        assert_eq!(queue.claim().await, "a1");
        let state = queue.fail("a1", "error", sqlstate).await;
        let pause = "SELECT round(extract(epoch FROM due_at - now()) + 0.3) FROM hookonce.tasks WHERE event_id = 'a1'";
        pauses.push(format!("{state} {}", queue.sql(pause).await[0]));
        queue.sql(HURRY).await;
    }
    assert_eq!(pauses[4..], ["waiting 1", "waiting 2", "waiting 4", "waiting 8"]);
    assert_eq!(queue.claim().await, "a1");
    assert_eq!(queue.fail("a1", "error", None).await, "dead");
    queue.runs("a2+").await;
}

#[tokio::test]
async fn one_that_waits_steps_aside_and_is_tried_right_before_each_later_one() {
    let mut queue = Queue::of("", "a1 a2 a3").await;
    queue.runs("a1? a1? a2? a1? a3+ a1+ a2+").await;
    let ledger = "SELECT event_id, outcome, reason FROM hookonce.ledger ORDER BY 1";
    assert_eq!(queue.sql(ledger).await, ["a1|applied|a3", "a2|applied|a3", "a3|applied|"]);

    queue.add("b1").await;
    queue.runs("b1?").await;
    queue.add("b2").await;
    queue.runs("b1+ b2+").await;

    // A timer keeps the order too.
    queue.add("c1 c2").await;
    queue.runs("c1? c1? c2?").await;
    queue.sql("UPDATE hookonce.tasks SET due_at = now() WHERE event_id = 'c2'").await;
    queue.runs("c1! c2+").await;
}

#[tokio::test]
async fn with_apply_latest_one_that_failed_never_runs_after_a_newer_one() {
    let mut queue = Queue::of("apply = 'latest'", "a1 a2 b1").await;
    assert_eq!(queue.claim().await, "a1 b1");
    queue.fail("a1", "wait", None).await;
    queue.fail("b1", "dead", None).await;
    queue.runs("a2+").await;
    queue.add("b2").await;
    queue.runs("b2?").await;
    queue.sql("UPDATE hookonce.tasks SET stands = coalesce(stands, 'in line'), due_at = now()").await;
    queue.runs("b2+").await;
    let ledger = queue.sql("SELECT event_id, outcome, reason FROM hookonce.ledger ORDER BY 1").await;
    assert_eq!(ledger, ["a1|stale|newer:a2", "a2|applied|", "b1|stale|newer:b2", "b2|applied|"]);
    assert_eq!(queue.sql("SELECT applied, stale, queued FROM hookonce.totals WHERE name = 'effect'").await, ["2|2|0"]);
}

#[tokio::test]
async fn one_that_has_waited_too_long_is_dead() {
    let mut queue = Queue::of("wait_for = '1h'", "a1").await;
    queue.runs("a1?").await;
    let aged = "UPDATE hookonce.tasks SET due_at = now(), gives_up_at = gives_up_at - interval '1h' RETURNING gives_up_at <= now()";
    assert_eq!((queue.sql(aged).await, queue.claim().await), (vec!["t".to_owned()], "a1".to_owned()));
    assert_eq!(queue.fail("a1", "wait", None).await, "dead");
    assert!(queue.sql("SELECT error FROM hookonce.entries").await[0].starts_with("waited longer"));
}

#[tokio::test]
async fn a_task_whose_lease_ran_out_runs_alone_and_its_neighbours_lose_nothing() {
    let mut queue = Queue::of("", "a1 b1").await;
    assert_eq!(queue.claim().await, "a1 b1");
    queue.add("c1").await;
    for _ in 0..3 {
        queue.let_leases_run_out().await;
        assert_eq!([queue.claim_as(10, 1).await, queue.claim().await], ["", "a1"]);
        assert_eq!(queue.leases["a1"]["alone"], true);
    }
    queue.let_leases_run_out().await;
    queue.runs("b1+ c1+").await;
    assert_eq!(queue.sql("SELECT event_id, state FROM hookonce.entries").await, ["a1|dead"]);
}

#[tokio::test]
async fn one_that_must_run_alone_joins_no_claim_that_has_taken_another() {
    let mut queue = Queue::of("", "a1").await;
    queue.add("b1").await;
    // As after the replay of one that killed its worker, which is due behind the others.
    queue.sql("UPDATE hookonce.tasks SET losses = 1 WHERE event_id = 'b1'").await;
    queue.runs("a1+ b1+").await;
}

#[tokio::test]
async fn a_once_key_is_spent_by_the_commit_of_a_task_and_not_before() {
    let mut queue = Queue::of("once_per = 'n'", "a1 a2 a3").await;
    assert_eq!(queue.claim().await, "a1");
    let mut undone = queue.db.begin().await.unwrap();
    assert!(ask(&mut undone, "complete", &queue.leases["a1"]).await.unwrap().is_some());
    undone.rollback().await.unwrap();
    queue.fail("a1", "dead", None).await;
    for (id, runs) in [("a2", true), ("a3", false)] {
        assert_eq!((queue.claim().await.as_str(), queue.complete(id).await), (id, runs));
    }
    assert_eq!(queue.claim().await, "");
    assert_eq!(
        queue.sql("SELECT outcome, reason FROM hookonce.ledger WHERE event_id = 'a3'").await,
        ["skipped|once:1"]
    );
    assert_eq!(
        queue.sql("SELECT applied, skipped, dead, queued FROM hookonce.totals WHERE name = 'effect'").await,
        ["1|1|1|0"]
    );
}

#[tokio::test]
async fn tasks_of_two_entities_do_not_conflict_when_serializable() {
    let mut queue = Queue::of("", "a1 b1").await;
    queue.claim().await;
    let mut both = [queue.connect().await, queue.connect().await];
    for (db, id) in both.iter_mut().zip(["a1", "b1"]) {
        database::rows(db, "BEGIN ISOLATION LEVEL SERIALIZABLE").await.unwrap();
        ask(db, "complete", &queue.leases[id]).await.unwrap();
        queue.add(&id.replace('1', "2")).await;
    }
    for db in &mut both {
        database::rows(db, "COMMIT").await.unwrap();
    }
    assert_eq!(queue.claim().await, "a2 b2");
}

#[tokio::test]
async fn a_wrong_request_says_what_is_wrong() {
    let mut queue = Queue::of("[destinations.api]\nurl = 'http://127.0.0.1:1'", "a1").await;
    for (request, text) in [
        (json!({ "protocol": 2, "consumer": "team" }), "upgrade hookonce first"),
        (json!({ "protocol": 1, "consumer": "teem" }), r#"no consumer "teem" with a task"#),
        (json!({ "protocol": 1, "consumer": "team", "lease_seconds": 0 }), "between a second and a day"),
    ] {
        assert!(ask(&mut queue.db, "claim", &request).await.unwrap_err().to_string().contains(text), "{request}");
    }
    queue.claim().await;
    for (call, text) in [
        (json!({ "to": "apo" }), r#"no destination "apo""#),
        (json!({ "to": "api", "path": ["a", ".."] }), "a part of the call's path"),
        (json!({ "to": "api", "key": "" }), "key is empty"),
        (json!({ "to": "api", "method": "GET" }), "POST, PUT"),
    ] {
        let mut open = queue.db.begin().await.unwrap();
        ask(&mut open, "complete", &queue.leases["a1"]).await.unwrap();
        let finish = json!({ "id": queue.leases["a1"]["id"], "calls": [call] });
        assert!(ask(&mut open, "finish", &finish).await.unwrap_err().to_string().contains(text), "{finish}");
    }
}

/// Whatever workers do, an entity runs one task at a time, only one that waited is ever passed, and none is forgotten.
#[tokio::test]
async fn any_mix_of_endings_keeps_each_line_in_order_and_leaves_nothing_parked() {
    for seed in 0..8 {
        let (mut queue, mut random) = (Queue::of("", "").await, fastrand::Rng::with_seed(seed));
        let (mut in_line, mut running, mut ended, mut added) =
            (BTreeSet::new(), Vec::<Vec<String>>::new(), BTreeSet::new(), 0);
        for step in 0.. {
            assert!(
                step < 5000,
                "seed {seed}: {:?}",
                queue.sql("SELECT event_id, state, stands, due_at FROM hookonce.tasks").await
            );
            match random.u8(..8) {
                0 | 1 if added < 60 => {
                    let id = format!("{}{added:02}", random.char('a'..='c'));
                    queue.add(&id).await;
                    in_line.insert(id);
                    added += 1;
                }
                2 | 3 => {
                    queue.followers = random.usize(..=seed as usize);
                    let claimed = queue.claim_as(random.usize(1..4), running.len()).await;
                    for line in Vec::from_iter(claimed.split_whitespace()).chunk_by(|a, b| a[..1] == b[..1]) {
                        assert_eq!(running.iter().find(|it| it[0][..1] == line[0][..1]), None, "seed {seed}: {line:?}");
                        running.push(Vec::from_iter(line.iter().map(|it| it.to_string())));
                    }
                }
                4 => drop(queue.sql(HURRY).await),
                _ if !running.is_empty() => {
                    let mut line = running.swap_remove(random.usize(..running.len()));
                    let id = line.remove(0);
                    let first = in_line.iter().find(|it| it[..1] == id[..1]);
                    assert!(first.is_none_or(|first| *first >= id), "seed {seed}: {id} of {in_line:?}");
                    assert!(!ended.contains(&id), "seed {seed}: {id}");
                    let kind = *random.choice(&["", "", "", "", "wait", "wait", "error", "dead"]).unwrap();
                    let state = if kind.is_empty() {
                        queue.complete(&id).await.to_string()
                    } else {
                        queue.fail(&id, kind, None).await
                    };
                    in_line.remove(&id);
                    match (state.as_str(), kind) {
                        ("waiting", "error") => drop(in_line.insert(id)),
                        ("waiting", _) => {}
                        _ => drop(ended.insert(id)),
                    }
                    match line.first() {
                        Some(_) if kind.is_empty() && random.u8(..5) > 0 => running.push(line),
                        Some(next) => assert_eq!(queue.fail(next, "unbegun", None).await, "queued"),
                        None => {}
                    }
                }
                _ if ended.len() == 60 => break,
                _ => {}
            }
        }
        queue.claim().await;
        assert_eq!(
            queue.sql("SELECT applied + dead, queued + waiting FROM hookonce.totals WHERE name = 'effect'").await,
            ["60|0"]
        );
    }
}
