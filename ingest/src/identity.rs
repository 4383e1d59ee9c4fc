//! Which event a body is, what it is about and when it happened. Pure.

use hookonce_schemas::config::{self, OneOrMany};
use hookonce_schemas::envelope::{Envelope, Headers, Rank};
use hookonce_schemas::extract::Extractor;
use hookonce_schemas::names::{bounded, glob_matches, join};
use hookonce_schemas::selector::{Scope, Selector};
use hookonce_schemas::time::Time;
use hookonce_schemas::value::Value;

/// The type of an event whose source names none.
const DEFAULT_TYPE: &str = "event";

/// Where a provider keeps the four facts. Lists are joined.
#[derive(Debug, Clone, Default)]
pub struct Selectors {
    pub id: Vec<Selector>,
    pub event_type: Vec<Selector>,
    pub entity: Vec<Selector>,
    pub time: Option<Selector>,
    /// For providers whose bodies differ by type. The first that fits stands in for `entity` and `time`.
    pub by_type: Vec<Subject>,
}

#[derive(Debug, Clone)]
pub struct Subject {
    /// Globs.
    pub types: Vec<String>,
    pub entity: Vec<Selector>,
    pub time: Option<Selector>,
}

impl Selectors {
    fn subject(&self, event_type: &str) -> (&[Selector], Option<&Selector>) {
        match self.by_type.iter().find(|it| it.types.iter().any(|glob| glob_matches(glob, event_type))) {
            Some(subject) => (&subject.entity, subject.time.as_ref()),
            None => (&self.entity, self.time.as_ref()),
        }
    }
}

/// The first of these selectors that finds a value. They are written in this crate, so they parse.
pub fn first<S: AsRef<str>>(choices: impl IntoIterator<Item = S>) -> Selector {
    let parse = |text: S| Selector::parse(text.as_ref()).expect("a preset's selector is valid");
    Selector::First(choices.into_iter().map(parse).collect())
}

pub struct Identity {
    selectors: Selectors,
    extractor: Extractor,
}

impl Identity {
    /// The source's own selectors win over the preset's.
    pub fn new(preset: Selectors, source: &config::Source) -> Self {
        let own = |list: &Option<OneOrMany<Selector>>, preset| list.as_ref().map_or(preset, |list| list.0.clone());
        let selectors = Selectors {
            id: own(&source.id, preset.id),
            event_type: own(&source.event_type, preset.event_type),
            entity: own(&source.entity, preset.entity),
            time: source.time.clone().or(preset.time),
            by_type: (preset.by_type.into_iter())
                .map(|it| Subject {
                    entity: own(&source.entity, it.entity),
                    time: source.time.clone().or(it.time),
                    ..it
                })
                .collect(),
        };
        let by_type = selectors.by_type.iter().flat_map(|it| it.entity.iter().chain(&it.time));
        let all = selectors
            .id
            .iter()
            .chain(&selectors.event_type)
            .chain(&selectors.entity)
            .chain(&selectors.time)
            .chain(by_type);
        Self { extractor: Extractor::new(all.flat_map(Selector::body_paths)), selectors }
    }

    pub fn selectors(&self) -> &Selectors {
        &self.selectors
    }

    /// The error says why the body is unreadable, and holds nothing of it.
    pub fn read(&self, source: &str, headers: &Headers, body: &[u8], now: Time) -> Result<Envelope, String> {
        let found = self.extractor.walk(body).map_err(|error| error.to_string())?;
        let scope = Scope { body, found: &found, item: None, headers, envelope: None };
        let id = joined(&self.selectors.id, scope).map_err(|selector| format!("the event has no ID at {selector}"))?;
        let words: Vec<_> = self
            .selectors
            .event_type
            .iter()
            .filter_map(|part| part.select(scope)?.text())
            .filter(|it| !it.is_empty())
            .collect();
        let event_type =
            if words.is_empty() { DEFAULT_TYPE.to_owned() } else { bounded(&words.join(".")).into_owned() };
        let (entity, time) = self.selectors.subject(&event_type);
        // To take the time of receipt for a time that is there but misread would reorder events in silence.
        let time = match time.and_then(|selector| Some((selector, selector.select(scope)?))) {
            None | Some((_, Value::Null)) => now,
            Some((selector, value)) => value.time().ok_or_else(|| {
                format!("the event's time at {selector} is neither unix seconds nor a date and time with a zone")
            })?,
        };
        Ok(Envelope {
            source: source.to_owned(),
            id,
            rank: Rank::of_type(&event_type),
            event_type,
            entity: joined(entity, scope).ok().filter(|entity| !entity.is_empty()),
            time,
            received_at: now,
            unreadable: None,
        })
    }
}

/// Fails with the first part that is missing. An optional part may be, unless all are.
fn joined<'a>(parts: &'a [Selector], scope: Scope<'_, 'a>) -> Result<String, &'a Selector> {
    let mut texts = Vec::with_capacity(parts.len());
    for part in parts {
        match (part.select(scope), part) {
            (Some(Value::Null), Selector::Optional(_)) => texts.push("".into()),
            (value, _) => texts.push(value.and_then(Value::text).ok_or(part)?),
        }
    }
    match parts.first() {
        Some(part) if texts.iter().all(|text| text.is_empty()) => Err(part),
        _ => Ok(join(&texts)),
    }
}
