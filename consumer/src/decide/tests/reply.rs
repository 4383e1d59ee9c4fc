//! What an attempt means, beyond the statuses that `reply.rs` has beside it.

use std::time::Duration;

use hookonce_schemas::config::Destination;

use super::rig::{at, settings};
use crate::decide::reply::{Attempt, Circumstances, Reply, classify, is_in_time};
use crate::model::call::Ending;

const SOON: Ending = Ending::Retry(Duration::from_secs(1));

/// With a time-out of 30 s, and keys that last a day.
fn destination() -> Destination {
    settings("[h]\ncall = { to = 'api' }").destinations["api"].clone()
}

fn first(settings: &Destination) -> Circumstances<'_> {
    let key_left = Duration::from_secs(3600);
    Circumstances { settings, attempts: 1, key_left, is_first: true, needs_response: false, now: at(0), jitter: 1.0 }
}

fn answered(status: u16, body: &str, is_broken: bool) -> Attempt {
    Attempt::Answered(Reply { status, headers: Default::default(), body: body.to_owned(), is_broken })
}

#[test]
fn an_attempt_says_what_happened_and_whether_the_receiver_may_have_acted() {
    let settings = destination();
    let redirect = "the receiver answered 302, a redirect, which is never followed; correct the destination's url";
    for (attempt, ending, is_void, error) in [
        (Attempt::Unreached("refused".to_owned()), SOON, true, "cannot connect: refused"),
        (Attempt::Unanswered("reset".to_owned()), SOON, false, "no answer: reset"),
        (answered(200, "", false), Ending::Sent, false, "the receiver answered 200"),
        (answered(302, "", false), Ending::Failed, false, redirect),
        (answered(400, " no\n", false), Ending::Failed, true, "the receiver answered 400: no"),
        (answered(429, "", false), SOON, false, "the receiver answered 429"),
        (answered(500, "", false), SOON, false, "the receiver answered 500"),
    ] {
        let outcome = classify(attempt, &first(&settings));
        assert_eq!((outcome.ending, outcome.is_void, &*outcome.error), (ending, is_void, error));
    }
}

#[test]
fn only_a_422_with_adyens_error_704_is_still_running() {
    let settings = destination();
    for (status, code, ending) in [(422, 704, SOON), (422, 705, Ending::Failed), (400, 704, Ending::Failed)] {
        let attempt = answered(status, &format!(r#"{{"errorCode":"{code}"}}"#), false);
        assert_eq!(classify(attempt, &first(&settings)).ending, ending, "{status} {code}");
    }
}

#[test]
fn a_2xx_that_breaks_off_is_asked_for_again_only_if_on_success_reads_it() {
    let settings = destination();
    for (is_broken, needs_response, ending) in
        [(true, true, SOON), (true, false, Ending::Sent), (false, true, Ending::Sent)]
    {
        let at = Circumstances { needs_response, ..first(&settings) };
        assert_eq!(classify(answered(200, "{", is_broken), &at).ending, ending);
    }
}

#[test]
fn jitter_takes_up_to_a_quarter_off_the_wait() {
    let settings = destination();
    for (jitter, millis) in [(0.0, 6000), (0.5, 7000), (1.0, 8000)] {
        let at = Circumstances { attempts: 4, jitter, ..first(&settings) };
        assert_eq!(classify(answered(500, "", false), &at).ending, Ending::Retry(Duration::from_millis(millis)));
    }
}

#[test]
fn an_attempt_is_in_time_with_its_time_out_to_spare_or_a_tenth_of_the_keys_lifetime() {
    for (lifetime, left, expected) in
        [(86_400, 36, true), (86_400, 35, false), (100, 16, true), (100, 15, false), (100, 1, false)]
    {
        let mut settings = destination();
        settings.key_lifetime.0 = Duration::from_secs(lifetime);
        assert_eq!(is_in_time(&settings, Duration::from_secs(left), Duration::from_secs(5)), expected, "{left}");
    }
}

#[test]
fn retries_end_with_the_keys_lifetime_which_does_not_start_while_no_connection_can_be_made() {
    let settings = destination();
    let late = |is_first| Circumstances { key_left: Duration::from_secs(9), is_first, ..first(&settings) };
    for (attempt, is_first, ending, is_expired) in [
        (Attempt::Unreached(String::new()), true, SOON, false),
        (Attempt::Unreached(String::new()), false, Ending::Held, true),
        (Attempt::Unanswered(String::new()), true, Ending::Held, true),
        (answered(401, "", false), false, Ending::Held, true),
        (answered(409, "", false), true, Ending::Held, true),
        (answered(403, "", false), false, Ending::Held, false),
        (answered(403, "", false), true, Ending::Failed, false),
        (answered(402, "", false), false, Ending::Failed, false),
        (answered(200, "", false), false, Ending::Sent, false),
    ] {
        let outcome = classify(attempt, &late(is_first));
        assert_eq!((outcome.ending, outcome.is_expired), (ending, is_expired), "{}", outcome.cause);
    }
    assert_eq!(
        classify(answered(503, "", false), &late(false)).cause,
        "possibly sent: given up, as the receiver may forget the key after 1day: the receiver answered 503"
    );
}
