//! What a dry run counted in one team's database, so that the change itself can keep to that. Pure.

use super::WrongCall;

pub struct Confirmation {
    pub consumer: String,
    pub count: usize,
    /// The highest ID that was counted.
    pub last_id: i64,
    /// As Postgres writes a `pg_snapshot`. What was held or changed after it was not counted.
    pub snapshot: String,
}

impl std::fmt::Display for Confirmation {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}:{}:{}:{}", self.consumer, self.count, self.last_id, self.snapshot)
    }
}

impl std::str::FromStr for Confirmation {
    type Err = WrongCall;

    fn from_str(text: &str) -> Result<Self, WrongCall> {
        let mut parts = text.splitn(4, ':');
        let is_snapshot = |it: &&str| it.bytes().all(|byte| byte.is_ascii_digit() || b":,".contains(&byte));
        let mut read = || {
            Some(Self {
                consumer: parts.next()?.to_owned(),
                count: parts.next()?.parse().ok()?,
                last_id: parts.next()?.parse().ok()?,
                snapshot: parts.next().filter(is_snapshot)?.to_owned(),
            })
        };
        read().ok_or_else(|| WrongCall("`confirmed` takes the `confirmation` of each answer to a dry run".to_owned()))
    }
}
