//! The kinds of Postgres type that an event's value can go into.

#[derive(Debug, Clone, PartialEq)]
pub enum Kind {
    Integer {
        bits: u32,
    },
    /// With its precision and scale, if it has them.
    Numeric(Option<(i64, i64)>),
    Real,
    Double,
    Boolean,
    Text {
        chars_max: Option<usize>,
    },
    /// Text in which case makes no difference.
    Caseless,
    Json,
    Bytes,
    Timestamp {
        zoned: bool,
        places: u16,
    },
    Date,
    List(Box<Kind>),
    /// Postgres reads the text, and refuses it if it must.
    Other,
}

/// `None` is NULL.
pub type Argument = Option<String>;
