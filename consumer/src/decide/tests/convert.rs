//! The edges of each type, beyond the cases that `convert.rs` has beside it.

use hookonce_schemas::time;
use hookonce_schemas::value::Value;

use crate::model::column::Kind;

#[test]
fn a_type_takes_values_up_to_its_limit_and_none_beyond() {
    let (range, decimals) = (Err("is out of range"), Err("has more decimals, and would be rounded"));
    for (name, modifiers, json, expected) in [
        ("int2", &[][..], "32767", Ok("32767")),
        ("int2", &[], "32768", range),
        ("int2", &[], "-32769", range),
        ("int4", &[], "-2147483648", Ok("-2147483648")),
        ("int4", &[], "2147483648", range),
        ("numeric", &[5, 2], "999.99", Ok("999.99")),
        ("numeric", &[5, 2], "1.5", Ok("1.5")),
        ("numeric", &[5, 2], "1000", range),
        ("numeric", &[5, 2], "10000", range),
        ("numeric", &[5, 2], "0.0001", decimals),
        ("numeric", &[3], "0.5", decimals),
        ("numeric", &[2, 4], "0.00", Ok("0")),
        ("money", &[], "1.005", decimals),
        ("float4", &[], "0.5", Ok("0.5")),
        ("float4", &[], "16777217", Err("has more digits than a float keeps, and would be rounded")),
        ("float8", &[], "16777217", Ok("16777217")),
        ("varchar", &[2], r#""a""#, Ok("a")),
        ("bpchar", &[2], r#""abcd""#, Err("is too long, and would be cut")),
        ("bool", &[], "0", Ok("false")),
        ("bool", &[], "1", Ok("true")),
        ("bool", &[], r#""yes""#, Err("is neither true nor false")),
        ("bytea", &[], r#""a\u0000""#, Ok(r"\x6100")),
        ("timestamptz", &[3], "1.001", Ok("1970-01-01T00:00:01.001Z")),
        ("date", &[], "86400", Ok("1970-01-02")),
        ("inet", &[], r#""anything""#, Ok("anything")),
    ] {
        let converted = Kind::of(name, modifiers).convert(Value::from_json(json));
        assert_eq!(converted, expected.map(|it| Some(it.to_owned())), "{json} as {name}");
    }
}

#[test]
fn null_is_null_in_every_type() {
    for name in ["int4", "text", "jsonb", "date"] {
        assert_eq!(Kind::of(name, &[]).convert(Value::Null), Ok(None), "{name}");
    }
}

#[test]
fn a_time_goes_into_a_number_as_its_unix_seconds() {
    for (name, seconds) in [("int8", "100"), ("numeric", "100.25"), ("float8", "100.25")] {
        let converted = Kind::of(name, &[]).convert(Value::Time(time::parse(seconds).unwrap()));
        assert_eq!(converted, Ok(Some(seconds.to_owned())), "{name}");
    }
}

#[test]
fn keys_that_postgres_holds_equal_have_one_spelling() {
    for (name, converted, identity) in
        [("numeric", "1.50", "1.5"), ("uuid", "AB", "ab"), ("citext", "É", "é"), ("text", "A1.50", "A1.50")]
    {
        assert_eq!(Kind::of(name, &[]).identity(converted), identity, "{name}");
    }
}
