//! From an event's value to the text of a Postgres type. Postgres rounds and cuts in silence, so what would
//! not arrive whole is refused here. Pure.

use std::borrow::Cow;

use chrono::{NaiveDate, NaiveDateTime, NaiveTime, SubsecRound};
use hookonce_schemas::decimal::Decimal;
use hookonce_schemas::time::{self, Time};
use hookonce_schemas::value::Value;

use crate::model::column::{Argument, Kind};

impl Kind {
    /// `modifiers` are the numbers in parentheses, as in `numeric(10,2)`.
    pub fn of(type_name: &str, modifiers: &[i64]) -> Self {
        let first = modifiers.first().copied();
        match type_name {
            "int2" => Self::Integer { bits: 16 },
            "int4" => Self::Integer { bits: 32 },
            "int8" => Self::Integer { bits: 64 },
            "numeric" => Self::Numeric(first.map(|precision| (precision, modifiers.get(1).copied().unwrap_or(0)))),
            "money" => Self::Numeric(Some((19, 2))),
            "float4" => Self::Real,
            "float8" => Self::Double,
            "bool" => Self::Boolean,
            "text" | "varchar" | "bpchar" => Self::Text { chars_max: first.map(|chars| chars as usize) },
            "citext" | "uuid" => Self::Caseless,
            "json" | "jsonb" => Self::Json,
            "bytea" => Self::Bytes,
            "timestamptz" | "timestamp" => {
                Self::Timestamp { zoned: type_name == "timestamptz", places: first.unwrap_or(6) as u16 }
            }
            "date" => Self::Date,
            _ => Self::Other,
        }
    }

    /// The error finishes the sentence "the value …", and quotes nothing.
    pub fn convert(&self, value: Value<'_>) -> Result<Argument, &'static str> {
        if value == Value::Null {
            return Ok(None);
        }
        if *self == Self::Json {
            return Ok(Some(value.json().into_owned()));
        }
        let text = value.text().ok_or("has half of a surrogate pair, so it is not text")?;
        let converted = match self {
            Self::Integer { bits } => {
                let number = number(value, &text)?;
                if number.places() > 0 {
                    return Err("has a fraction, which would be rounded");
                }
                number
                    .scaled(0)
                    .filter(|it| (-1 << (bits - 1)..1 << (bits - 1)).contains(it))
                    .ok_or("is out of range")?
                    .to_string()
            }
            Self::Numeric(limits) => match (number(value, &text)?, limits) {
                (number, Some(_)) if number.is_zero() => "0".to_owned(),
                (number, Some((_, scale))) if number.places() > *scale => {
                    return Err("has more decimals, and would be rounded");
                }
                (number, Some((precision, scale))) if number.whole_digits() > precision - scale => {
                    return Err("is out of range");
                }
                (number, _) if matches!(value, Value::Time(_)) => number.to_string(),
                _ => text.into_owned(),
            },
            Self::Real => exact_float::<f32>(&number(value, &text)?)?,
            Self::Double => exact_float::<f64>(&number(value, &text)?)?,
            Self::Boolean => match text.to_ascii_lowercase().as_str() {
                "true" | "1" => "true".to_owned(),
                "false" | "0" => "false".to_owned(),
                _ => return Err("is neither true nor false"),
            },
            Self::Timestamp { zoned, places } => {
                // No Postgres type holds nanoseconds, so those alone are dropped.
                let at = instant(value, &text, *zoned)?.trunc_subsecs(6);
                if at.trunc_subsecs(*places) != at {
                    return Err("has a fraction of a second, which would be rounded");
                }
                time::format(at)
            }
            Self::Date => match text.parse::<NaiveDate>() {
                Ok(date) => date.to_string(),
                Err(_) => {
                    let at = value.time().ok_or("is not a date, as in 2026-01-31")?;
                    (at.time() == NaiveTime::MIN)
                        .then(|| at.date_naive().to_string())
                        .ok_or("is read as a time of day, which would be cut; a date is written 2026-01-31")?
                }
            },
            Self::Bytes => format!("\\x{}", hex::encode(text.as_bytes())),
            Self::List(element) => list(element, value)?,
            _ if text.contains('\0') => return Err("has a NUL character, which Postgres cannot store in text"),
            Self::Text { chars_max: Some(max) } if text.chars().count() > *max => {
                return Err("is too long, and would be cut");
            }
            Self::Text { .. } | Self::Caseless | Self::Json | Self::Other => text.into_owned(),
        };
        Ok(Some(converted))
    }

    /// One spelling for all converted values that Postgres holds to be equal, so that one row has one version.
    pub fn identity<'t>(&self, converted: &'t str) -> Cow<'t, str> {
        match self {
            Self::Numeric(_) => Decimal::parse(converted).map_or(converted.into(), |number| number.to_string().into()),
            Self::Caseless => converted.to_lowercase().into(),
            _ => converted.into(),
        }
    }
}

/// A time counts as its unix seconds.
fn number(value: Value<'_>, text: &str) -> Result<Decimal, &'static str> {
    match value {
        Value::Time(at) => Decimal::parse(&format!("{}e-9", time::to_nanos(at))),
        _ => Decimal::parse(text),
    }
    .ok_or("is not a number")
}

/// A float is good enough for a number that it prints back unchanged.
fn exact_float<F: std::str::FromStr + ToString>(number: &Decimal) -> Result<String, &'static str> {
    let printed = number.to_string().parse::<F>().ok().map(|float| float.to_string());
    printed
        .filter(|it| Decimal::parse(it).as_ref() == Some(number))
        .ok_or("has more digits than a float keeps, and would be rounded")
}

/// A column without a zone takes a time without one as it is, and any other in UTC.
fn instant(value: Value<'_>, text: &str, zoned: bool) -> Result<Time, &'static str> {
    let local = || text.replacen(' ', "T", 1).parse::<NaiveDateTime>().ok().filter(|_| !zoned).map(|at| at.and_utc());
    value.time().or_else(local).ok_or("is neither unix seconds nor a date and time with a zone")
}

fn list(element: &Kind, value: Value<'_>) -> Result<String, &'static str> {
    let quote = |text: String| format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\""));
    let items = value.items().ok_or("is not a list")?.into_iter();
    let items = items.map(|item| Ok(element.convert(Value::from_json(item))?.map_or("NULL".to_owned(), quote)));
    Ok(format!("{{{}}}", items.collect::<Result<Vec<_>, &'static str>>()?.join(",")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_arrives_whole_or_is_refused() {
        type Expected = Result<&'static str, &'static str>;
        let cases: &[(&str, &[i64], &str, Expected)] = &[
            ("int8", &[], "9223372036854775807", Ok("9223372036854775807")),
            ("int8", &[], "9223372036854775808", Err("range")),
            ("int2", &[], "-32768", Ok("-32768")),
            ("int4", &[], "\"0042\"", Ok("42")),
            ("int4", &[], "1.0e2", Ok("100")),
            ("int4", &[], "10.5", Err("rounded")),
            ("int4", &[], "true", Err("not a number")),
            ("numeric", &[], "10.10", Ok("10.10")),
            ("numeric", &[], "\"NaN\"", Err("not a number")),
            ("numeric", &[10, 2], "10.000", Ok("10.000")),
            ("numeric", &[10, 2], "10.005", Err("rounded")),
            ("numeric", &[4, 2], "100", Err("range")),
            ("float8", &[], "0.1", Ok("0.1")),
            ("float8", &[], "9007199254740993", Err("rounded")),
            ("float4", &[], "1e39", Err("rounded")),
            ("varchar", &[2], "\"éé\"", Ok("éé")),
            ("varchar", &[2], "\"ab \"", Err("cut")),
            ("text", &[], "123456789012345678901234567890", Ok("123456789012345678901234567890")),
            ("text", &[], r#""a\u0000""#, Err("NUL")),
            ("text", &[], r#""\ud800""#, Err("surrogate")),
            ("jsonb", &[], "\"a\"", Ok("\"a\"")),
            ("bool", &[], "\"True\"", Ok("true")),
            ("timestamptz", &[], "100", Ok("1970-01-01T00:01:40Z")),
            ("timestamptz", &[], "\"2026-01-01T01:00:00.123456789+01:00\"", Ok("2026-01-01T00:00:00.123456Z")),
            ("timestamptz", &[0], "100.5", Err("rounded")),
            ("timestamptz", &[], "\"2026-01-01 00:00:00\"", Err("zone")),
            ("timestamptz", &[], "\"now\"", Err("zone")),
            ("timestamp", &[], "\"2026-01-01 00:00:00\"", Ok("2026-01-01T00:00:00Z")),
            ("date", &[], "\"2026-01-31\"", Ok("2026-01-31")),
            ("date", &[], "100", Err("cut")),
            ("date", &[], "\"01/02/2026\"", Err("not a date")),
        ];
        for (name, modifiers, json, expected) in cases {
            match (Kind::of(name, modifiers).convert(Value::from_json(json)), expected) {
                (Ok(Some(text)), Ok(expected)) => assert_eq!(text, *expected),
                (Err(why), Err(expected)) => assert!(why.contains(expected), "{json} as {name}: {why}"),
                (other, _) => panic!("{json} as {name}: {other:?}"),
            }
        }
    }

    #[test]
    fn list_items_stay_values() {
        let converted =
            Kind::List(Box::new(Kind::of("text", &[]))).convert(Value::Json(r#"["a,\"}\\", null, "NULL"]"#));
        assert_eq!(converted.unwrap().unwrap(), r#"{"a,\"}\\",NULL,"NULL"}"#);
    }
}
