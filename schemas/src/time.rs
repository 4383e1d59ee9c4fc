//! Instants as providers write them.

use chrono::{DateTime, Datelike, FixedOffset, NaiveDateTime, SecondsFormat, SubsecRound, Utc};

use crate::decimal::Decimal;

pub type Time = DateTime<Utc>;

pub const NANOS_PER_SECOND: i128 = 1_000_000_000;

/// Reads a unix time, or a date and time with a zone. Years past 9999 are refused.
pub fn parse(text: &str) -> Option<Time> {
    // Every record has two in the strict form, which is read several times as fast.
    let time = match DateTime::parse_from_rfc3339(text) {
        Ok(time) => time.to_utc(),
        Err(_) => Decimal::parse(text).map_or_else(|| text.parse().ok(), |number| of_unix(&number))?,
    };
    (1..=9999).contains(&time.year()).then_some(time)
}

/// As seconds, a number of 13, 16 or 19 digits would be past the year 9999. In a smaller unit it is between 2001 and 2286.
fn of_unix(number: &Decimal) -> Option<Time> {
    let places = match number.whole_digits() {
        _ if number.is_negative() => 9,
        13 => 6,
        16 => 3,
        19 => 0,
        _ => 9,
    };
    from_nanos(number.scaled(places)?)
}

/// Reads a date and time that names no zone, as `zone` has it.
pub fn parse_local(text: &str, zone: FixedOffset) -> Option<Time> {
    let spelled = match text.len() == 14 && text.bytes().all(|byte| byte.is_ascii_digit()) {
        true => {
            format!("{}-{}-{}T{}:{}:{}", &text[..4], &text[4..6], &text[6..8], &text[8..10], &text[10..12], &text[12..])
        }
        false => match text.split_once(' ').map(|(day, time)| (day.split('.').collect::<Vec<_>>(), time)) {
            Some((day, time)) => format!("{}T{time}", day.into_iter().rev().collect::<Vec<_>>().join("-")),
            None => text.to_owned(),
        },
    };
    let time = spelled.parse::<NaiveDateTime>().ok()?.and_local_timezone(zone).single()?.to_utc();
    (1000..=9999).contains(&time.year()).then_some(time)
}

/// To the microsecond, which is what Postgres keeps.
pub fn now() -> Time {
    Utc::now().trunc_subsecs(6)
}

pub fn format(time: Time) -> String {
    time.to_rfc3339_opts(SecondsFormat::AutoSi, true)
}

/// To the second, for people.
pub fn shown(time: Time) -> String {
    time.to_rfc3339_opts(SecondsFormat::Secs, true)
}

pub fn to_nanos(time: Time) -> i128 {
    i128::from(time.timestamp()) * NANOS_PER_SECOND + i128::from(time.timestamp_subsec_nanos())
}

pub fn from_nanos(nanos: i128) -> Option<Time> {
    let seconds = i64::try_from(nanos.div_euclid(NANOS_PER_SECOND)).ok()?;
    Time::from_timestamp(seconds, nanos.rem_euclid(NANOS_PER_SECOND) as u32)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_every_spelling_of_one_instant() {
        for text in [
            "1767225600.5",
            "1767225600500",
            "1767225600500000",
            "1767225600500000000",
            "2026-01-01T00:00:00.5Z",
            "2026-01-01T01:00:00.500+01:00",
            "2026-01-01 01:00:00.5 +0100",
            "2026-01-01 00:00:00.5 UTC",
        ] {
            assert_eq!(parse(text).map(format).as_deref(), Some("2026-01-01T00:00:00.500Z"), "{text}");
        }
    }

    #[test]
    fn reads_local_times() {
        let nairobi = "+03:00".parse().unwrap();
        for text in ["20260102030000", "02.01.2026 03:00:00", "2026-01-02 03:00:00", "2026-01-02T03:00:00"] {
            assert_eq!(parse_local(text, nairobi).map(format).as_deref(), Some("2026-01-02T00:00:00Z"), "{text}");
        }
        for text in ["1767225600", "02.01.26 03:00:00", "2026-01-02T03:00:00Z", "20261302030000"] {
            assert_eq!(parse_local(text, nairobi), None, "{text}");
        }
    }

    #[test]
    fn refuses_what_would_be_a_guess() {
        for text in ["20260101000000", "-1767225600000", "2026-01-01T00:00:00", "01/02/2026", ""] {
            assert_eq!(parse(text), None, "{text}");
        }
    }
}
