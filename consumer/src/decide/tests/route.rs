//! Which handlers get an event, and how many events one batch takes.

use hookonce_schemas::envelope::{Envelope, Event};

use super::rig::{UNREADABLE_ID, at, event, held, jobs, listed, program, told};
use crate::decide::route::{complete, cut_unrouted, deliveries, retries};
use crate::model::job::Job;

const HANDLERS: &str = "[all]
    sql = 'SELECT 1'
    [orders]
    types = 'order.*'
    fields = { id = '@entity' }
    upsert = { table = 't', key = 'id' }
    [large]
    types = 'order.paid'
    when = { '$.large' = true }
    sql = 'SELECT 1'";

/// Each as its event's number, its handler's ID, and what has been found out.
fn shown(jobs: &[Job]) -> String {
    listed(jobs.iter().map(|job| {
        let state = match &job.intent {
            _ if !job.is_routed => "later".to_owned(),
            Ok(_) => "ready".to_owned(),
            Err(outcome) => told(outcome),
        };
        format!("{} in {} {state}", job.number, job.handler_id)
    }))
}

fn unreadable() -> Event {
    Event::new(Envelope::unreadable("shop", b"{}", at(0), "no ID: at $.id".to_owned()), [], "{}".into())
}

#[test]
fn an_event_goes_to_each_handler_that_takes_it_in_the_order_written() {
    let program = program(HANDLERS);
    for (event, expected) in [
        (event("a .user.made"), "0 in 1 ready"),
        (event("a .order.sent"), "0 in 1 ready, 0 in 2 ready"),
        (event(r#"a .order.paid {"large":true}"#), "0 in 1 ready, 0 in 2 ready, 0 in 3 ready"),
        (event(r#"a .order.paid {"large":false}"#), "0 in 1 ready, 0 in 2 ready"),
        (event("a .order.snapshot"), "0 in 2 ready"),
        (event("a").amended(|it| it.source = "bank".to_owned()), ""),
        (unreadable(), "0 in 99 dead: no ID: at $.id"),
    ] {
        assert_eq!(shown(&jobs(&program, std::slice::from_ref(&event))), expected, "{:?}", event.envelope);
    }
}

#[test]
fn a_body_is_read_later_unless_a_when_must_see_it() {
    let (program, events) = (program(HANDLERS), ["a .order.sent", "b .order.paid"].map(event));
    let (jobs, count) = deliveries(&program, &events, None);
    assert_eq!((&*shown(&jobs), count), ("0 in 1 later, 0 in 2 later, 1 in 1 ready, 1 in 2 ready", 2));
    assert_eq!(shown(&deliveries(&program, &events, Some("orders")).0), "0 in 2 later, 1 in 2 ready");
    assert_eq!(deliveries(&program, &[], None).1, 0);
}

#[test]
fn a_broken_value_stops_only_the_handler_whose_path_leads_into_it() {
    let program = program(
        "[deep]\nfields = { v = '$.a.b' }\nsql = 'SELECT :v'\n[flat]\nfields = { v = '$.v' }\nsql = 'SELECT :v'",
    );
    let events = [r#"a {"a":"\ud800","v":1}"#, r#"b {"a":{"b":1},"v":1}"#, r#"c {"v":"#].map(event);
    let causes = jobs(&program, &events).into_iter().map(|job| job.intent.err().map(|it| told(&it)));
    let causes = Vec::from_iter(causes);
    assert_eq!(Vec::from_iter(causes.iter().map(Option::is_some)), [true, false, false, false, true, true]);
    let cause = "dead: a path of this handler leads into a value that cannot be read: ";
    assert!(causes[0].as_ref().unwrap().starts_with(cause), "{causes:?}");
}

#[test]
fn a_held_event_is_tried_in_its_own_handler_under_todays_config() {
    let mut program = program(HANDLERS);
    let unfetched = event("a").to_unfetched("shop", "for a day: 503", at(0));
    for (handler, event, has_api, expected) in [
        (2, event("a .order.sent"), true, "0 in 2 ready"),
        (2, event("a .user.made"), false, "0 in 2 skipped"),
        (3, event("a .order.paid"), false, "0 in 3 skipped"),
        (UNREADABLE_ID, unreadable(), true, "0 in 99 dead: no ID: at $.id"),
        (UNREADABLE_ID, event("a .order.sent"), false, "0 in 1 later, 0 in 2 later, 0 in 99 skipped"),
        (UNREADABLE_ID, unfetched.clone(), true, "0 in 99 skipped"),
        (UNREADABLE_ID, unfetched, false, "0 in 99 dead: its object could not be fetched for a day: 503"),
    ] {
        program.settings.fetchable = Vec::from_iter(has_api.then(|| "shop".to_owned()));
        let held = [held(1, handler, event)];
        let (jobs, count) = retries(&program, &held);
        assert_eq!((&*shown(&jobs), count), (expected, 1));
    }
}

const HEAVY: &str = "for_each = '$.items[*]'\nfields = { v = '$.v' }\nsql = 'SELECT :v'";

/// Postgres is given the value once and reads it for each item, so it weighs `bytes * (items + 1) + 32`.
fn heavy(bytes: usize, items: usize) -> Event {
    event(&format!(r#"a {{"v":"{}","items":[{}]}}"#, "x".repeat(bytes), vec!["0"; items].join(",")))
}

#[test]
fn a_batch_ends_with_the_event_that_takes_it_past_32_mib() {
    let (lazy, eager) = (format!("[h]\n{HEAVY}"), format!("[h]\n{HEAVY}\nwhen = {{ '@source' = 'shop' }}"));
    let (lazy, eager) = (program(&lazy), program(&eager));
    let (light, exactly, most) = (heavy(1, 1), heavy(32_800, 1022), heavy(200_000, 100));
    for (events, count) in [
        (vec![exactly, light.clone(), light.clone()], 2),
        (vec![most.clone(), light.clone(), most, light.clone()], 3),
        (vec![light.clone(), light.clone(), light], 3),
    ] {
        let (routed, covered) = deliveries(&eager, &events, None);
        assert_eq!((routed.len(), covered), (count, count));
        assert_eq!(jobs(&lazy, &events).iter().filter(|job| job.is_routed).count(), count);
        let held = Vec::from_iter(events.into_iter().map(|event| held(1, 1, event)));
        assert_eq!(retries(&lazy, &held).1, count);
    }
}

#[test]
fn the_first_event_is_routed_whatever_the_weight_and_any_other_in_all_its_handlers_or_none() {
    let (program, events) = (program(&format!("[h]\n{HEAVY}\n[second]\n{HEAVY}")), [(); 3].map(|()| heavy(9, 1)));
    for (mut weight, routed) in [(64 << 20, 2), ((32 << 20) - 101, 4), (0, 6)] {
        let mut jobs = deliveries(&program, &events, None).0;
        complete(&program, &mut jobs, &mut weight);
        assert_eq!(jobs.iter().take_while(|job| job.is_routed).count(), routed);
        let (cut, count) = cut_unrouted(&mut jobs, 3);
        assert_eq!((jobs.len(), cut.len(), count), (routed, 6 - routed, routed / 2));
    }
}
