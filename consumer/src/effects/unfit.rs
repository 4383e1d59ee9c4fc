//! Why a handler does not fit its database, and whether waiting can mend that.

use hookonce_schemas::config::{Mistake, Place};

use crate::error::{Class, Fault, classify, database_error};

pub enum Unfit {
    Config(String),
    /// A missing table or permission: it may be mended while the consumer waits.
    ForNow(String),
    Fault(Fault),
}

impl From<sqlx::Error> for Unfit {
    fn from(error: sqlx::Error) -> Self {
        let Some(postgres) = database_error(&error) else { return Self::Fault(error.into()) };
        let message =
            postgres.hint().map_or(postgres.message().to_owned(), |hint| format!("{}. {hint}", postgres.message()));
        match (postgres.code(), classify(postgres.code(), None)) {
            ("42P01" | "3F000" | "42501", _) => Self::ForNow(message),
            (_, Class::Deployment | Class::Event) => Self::Config(message),
            _ => Self::Fault(error.into()),
        }
    }
}

impl Unfit {
    /// Notes in `lasting` if waiting will not mend it.
    pub fn mistake(self, place: &Place, what: &str, lasting: &mut bool) -> Result<Mistake, Fault> {
        *lasting |= matches!(self, Self::Config(_));
        match self.within(what) {
            Self::Config(message) | Self::ForNow(message) => Ok(Mistake { place: place.clone(), message }),
            Self::Fault(fault) => Err(fault),
        }
    }

    pub fn within(self, what: &str) -> Self {
        match self {
            Self::Config(why) => Self::Config(format!("{what}: {why}")),
            Self::ForNow(why) => Self::ForNow(format!("{what}: {why}")),
            fault => fault,
        }
    }
}
