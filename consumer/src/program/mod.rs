//! A consumer's handlers, fitted to its database as it is now, and compiled into one server-side function.

mod catalog;
pub mod function;
mod outbound;
mod statement;
mod upsert;

use std::collections::BTreeMap;

use hookonce_schemas::config::{self, Mistake, Mistakes, Place};
use hookonce_schemas::extract::Extractor;
use hookonce_schemas::selector::Selector;
use sqlx::PgConnection;

pub use outbound::Outbound;
pub use statement::Statement;
pub use upsert::Upsert;

use crate::convert::Kind;
use crate::fault::{Class, Fault, classify, database_error};
use crate::hinter;
use crate::order::states::Machine;
use crate::rust::Code;
use crate::store::execute;
use crate::store::registry::{Identity, Registration};
use function::{Builder, Function, Op};

pub struct Program {
    pub handlers: Vec<Handler>,
    /// The handler ID under which unreadable events are held.
    pub unreadable: i32,
    /// Their IDs, by name.
    pub destinations: BTreeMap<String, i32>,
    /// Every body path of every handler.
    pub extractor: Extractor,
    pub function: Function,
    /// Only if the database has deferred constraints, which would otherwise fail at COMMIT and name no event.
    pub check_deferred: Option<Op>,
}

pub struct Handler {
    pub consumer: String,
    pub name: String,
    pub identity: Identity,
    pub spec: config::Handler,
    pub machine: Option<Machine>,
    /// The paths into a `for_each` item.
    pub items: Extractor,
    pub upsert: Option<Upsert>,
    pub skip_if: Option<Statement>,
    pub sql: Vec<Statement>,
    pub call: Option<Outbound>,
    pub code: Option<Code>,
}

/// A field on its way into a column or a parameter.
pub struct Input {
    pub field: String,
    pub selector: Selector,
    pub kind: Kind,
    /// The type, as a message names it.
    pub shown: String,
}

/// Why a handler could not be prepared.
enum Unfit {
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
    fn mistake(self, place: &Place, what: &str, lasting: &mut bool) -> Result<Mistake, Fault> {
        *lasting |= matches!(self, Self::Config(_));
        match self.within(what) {
            Self::Config(message) | Self::ForNow(message) => Ok(Mistake { place: place.clone(), message }),
            Self::Fault(fault) => Err(fault),
        }
    }

    fn within(self, what: &str) -> Self {
        match self {
            Self::Config(why) => Self::Config(format!("{what}: {why}")),
            Self::ForNow(why) => Self::ForNow(format!("{what}: {why}")),
            fault => fault,
        }
    }
}

impl Program {
    /// Runs inside a transaction, and reports every handler that does not fit.
    pub async fn prepare(
        db: &mut PgConnection,
        consumer: &config::Consumer,
        registration: &Registration,
    ) -> Result<Self, Fault> {
        let (mut builder, mut handlers) = (Builder::default(), Vec::new());
        let (mut mistakes, mut lasting) = (Vec::new(), false);
        for ((name, spec), identity) in consumer.handlers.iter().zip(&registration.handlers) {
            execute(db, "SAVEPOINT handler").await?;
            match Handler::prepare(db, &mut builder, name, spec, identity, registration).await {
                Ok(handler) => handlers.push(handler),
                Err(unfit) => {
                    mistakes.push(unfit.mistake(&spec.place, &format!("handler \"{name}\""), &mut lasting)?);
                    execute(db, "ROLLBACK TO handler").await?;
                }
            }
        }
        for (source, ask) in &consumer.ask {
            execute(db, "SAVEPOINT ask").await?;
            let tried = async { Ok(execute(db, hinter::query(&ask.sql, 0).map_err(Unfit::Config)?).await?) };
            if let Err(unfit) = tried.await {
                mistakes.push(Unfit::mistake(unfit, &consumer.place, &format!("ask.{source}"), &mut lasting)?);
                execute(db, "ROLLBACK TO ask").await?;
            }
        }
        // The next preparation must see the types of that day, not of this one.
        sqlx::Connection::clear_cached_statements(db).await?;
        if !mistakes.is_empty() {
            return Err(if lasting { Mistakes(mistakes).into() } else { Fault::Unfit(Mistakes(mistakes)) });
        }
        let check_deferred = catalog::has_deferred_constraints(db)
            .await?
            .then(|| builder.add(&[], "SET CONSTRAINTS ALL IMMEDIATE; SET CONSTRAINTS ALL DEFERRED;"));
        let function = builder.install(db).await.map_err(|error| match Unfit::from(error) {
            Unfit::Config(why) => {
                Mistakes::one(&consumer.place, format!("the handlers' SQL cannot run in a function: {why}")).into()
            }
            Unfit::ForNow(why) => Fault::Outage(why),
            Unfit::Fault(fault) => fault,
        })?;
        let paths = consumer.handlers.values().flat_map(config::Handler::selectors).flat_map(Selector::body_paths);
        Ok(Self {
            handlers,
            unreadable: registration.unreadable,
            destinations: registration.destinations.clone(),
            extractor: Extractor::new(paths),
            function,
            check_deferred,
        })
    }

    pub fn handler(&self, id: i32) -> Option<&Handler> {
        self.handlers.iter().find(|handler| handler.identity.id == id)
    }

    pub fn handler_ids(&self) -> Vec<i32> {
        self.handlers.iter().map(|handler| handler.identity.id).chain([self.unreadable]).collect()
    }
}

impl Handler {
    async fn prepare(
        db: &mut PgConnection,
        builder: &mut Builder,
        name: &str,
        spec: &config::Handler,
        identity: &Identity,
        registration: &Registration,
    ) -> Result<Self, Unfit> {
        let code = Code::of(spec);
        if let (Some(wanted), None) = (&spec.rust, &code) {
            let why =
                format!("this program has no Rust handler \"{wanted}\"; run the one that adds it with App::handler");
            return Err(Unfit::Config(why));
        }
        let call = match &spec.call {
            Some(call) => Some(Outbound::prepare(db, builder, spec, call, registration.destinations[&call.to]).await?),
            None => None,
        };
        let upsert = match &spec.upsert {
            Some(upsert) => Some(Upsert::prepare(db, builder, spec, upsert).await.map_err(|why| why.within("upsert"))?),
            None => None,
        };
        Ok(Self {
            consumer: registration.consumer.clone(),
            name: name.to_owned(),
            identity: identity.clone(),
            spec: spec.clone(),
            machine: spec.states.as_ref().map(Machine::new),
            items: Extractor::new(spec.fields.values().flat_map(Selector::item_paths)),
            upsert,
            skip_if: statement::prepare_skip_if(db, builder, spec).await.map_err(|why| why.within("skip_if"))?,
            sql: statement::prepare_effects(db, builder, spec.sql.as_deref(), &spec.fields, spec.on_no_rows).await?,
            call,
            code,
        })
    }

    pub fn once_scope(&self) -> &str {
        self.identity.once_scope(&self.spec)
    }
}
