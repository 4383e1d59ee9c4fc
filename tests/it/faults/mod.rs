//! The fault harness: send a history to the real binary, inject faults, heal, and audit.
//!
//! `history` says what happens and `provider` sends it. `system` is what runs, on the brokers of `cluster`, and
//! `nemesis` breaks it. `audit` knows the right end state, and uses none of the product's code.

mod audit;
mod cluster;
mod history;
mod nemesis;
mod provider;
mod system;

use std::collections::BTreeMap;
use std::time::Instant;

use audit::Counts;
use cluster::Cluster;
use nemesis::{FAULTS, Nemesis};
use system::System;

use crate::rig::proxy::Point;
use crate::rig::services::{Own, SHARED};

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |text| text.parse().unwrap())
}

/// `scripts/faults` runs it at length. A seed fixes the history and the faults, but not their timing.
#[tokio::test(flavor = "multi_thread")]
async fn every_kind_of_fault_leaves_all_five_counts_at_zero() {
    let (seed, events, rounds) =
        (setting("FAULT_SEED", 1), setting("FAULT_EVENTS", 10_000), setting("FAULT_ROUNDS", 1));
    let (began, mut random, postgres) = (Instant::now(), fastrand::Rng::with_seed(seed), Own::new("postgres"));
    let cluster = Cluster::start().await;
    let system = System::start(&cluster.brokers(), &postgres.up(), seed).await;
    let nemesis = Nemesis::new(&system, &cluster, &postgres).await;

    let mut schedule = FAULTS.repeat(rounds as usize);
    random.shuffle(&mut schedule);
    let (share, mut beside) = (events.div_ceil(schedule.len() as u64), random.fork());
    let one_by_one = async {
        for fault in schedule {
            system.provider.allow(share);
            eprintln!("{:4} s  {fault:?}", began.elapsed().as_secs());
            nemesis.inject(fault, &mut random.fork()).await;
            system.provider.has_sent_its_share().await;
        }
    };
    tokio::select! {
        () = one_by_one => {}
        () = nemesis.harass(&mut beside) => {}
    }
    let counts = system.heal_and_audit().await;

    let faults: BTreeMap<_, _> = nemesis.injected.take();
    let (total, seconds) = (faults.values().sum::<usize>(), began.elapsed().as_secs());
    eprintln!("seed {seed}: {}, {total} faults, {seconds} s: {counts:?}\n{faults:?}", system.provider.summary());
    assert_eq!(counts, Counts::default());
    assert_eq!(system.crashes(), [""; 0]);
}

/// The mechanisms are broken from outside, by triggers on hookonce's own tables and by moving its positions.
async fn audit_after(sql: &str, sabotage: impl AsyncFnOnce(&System)) -> Counts {
    let system = System::start(&SHARED.0, &SHARED.1, 1).await;
    let function = "CREATE FUNCTION sabotage() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN";
    system.teams[0].db.run(&sql.replace("{function}", function)).await;
    system.provider.allow(1500);
    sabotage(&system).await;
    system.provider.has_sent_its_share().await;
    system.heal_and_audit().await
}

/// Within a batch, repeats and order are settled in memory, where no trigger reaches.
async fn send_more_in_later_batches(system: &System) {
    system.teams[0].db.until("SELECT count(DISTINCT event) >= 1400 FROM effects", &["t"]).await;
    system.provider.allow(1500);
}

#[tokio::test(flavor = "multi_thread")]
async fn the_audit_sees_broken_dedup_and_changing_keys() {
    let sql = "{function}
            IF TG_TABLE_NAME = 'calls' THEN NEW.key := gen_random_uuid(); ELSE DELETE FROM hookonce.ledger WHERE outcome = 'applied'; END IF;
            RETURN NEW;
        END $$;
        CREATE TRIGGER forget BEFORE INSERT ON hookonce.ledger EXECUTE FUNCTION sabotage();
        CREATE TRIGGER rekey BEFORE INSERT ON hookonce.calls FOR EACH ROW EXECUTE FUNCTION sabotage()";
    let counts = audit_after(sql, send_more_in_later_batches).await;
    assert!(counts.twice > 0 && counts.two_keys > 0, "{counts:?}");
}

#[tokio::test(flavor = "multi_thread")]
async fn the_audit_sees_a_broken_guard_and_good_events_that_are_dead() {
    let sql = "{function} NEW.version := 1e24; RETURN NEW; END $$;
        CREATE TRIGGER postdate BEFORE INSERT OR UPDATE ON hookonce.guards FOR EACH ROW EXECUTE FUNCTION sabotage()";
    let counts = audit_after(sql, async |system| {
        system.teams[1].db.run("ALTER TABLE effects ADD CHECK (n <> 7) NOT VALID").await;
        send_more_in_later_batches(system).await;
    })
    .await;
    assert!(counts.wrong_rows > 0 && counts.good_but_dead > 0 && counts.twice == 0, "{counts:?}");
}

#[tokio::test(flavor = "multi_thread")]
async fn the_audit_sees_an_offset_that_was_committed_before_its_effects() {
    let counts = audit_after("", async |system| {
        let team = &system.teams[0];
        for _ in 0..5 {
            let cut = team.trap.spring_at(Point::Request(0)).await;
            let advance =
                "UPDATE hookonce.positions SET next_offset = next_offset + 1, fingerprint = NULL WHERE source = 'shop'";
            system.provider.pause().await;
            system.provider.allow(400);
            system.provider.has_sent_its_share().await;
            team.db.run(advance).await;
            drop(cut);
        }
    })
    .await;
    assert!(counts.lost > 0 && counts.twice == 0, "{counts:?}");
}
