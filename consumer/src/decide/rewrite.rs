//! A call that an operator replays is written anew, with today's config. Pure.

use hookonce_schemas::config::Call;
use hookonce_schemas::export;
use hookonce_schemas::selector::Scope;

use super::request::Fields;
use crate::model::call::{Leased, Request};
use crate::model::outcome::Outcome;
use crate::model::program::{Handler, Program};

/// Whether there is a change to store. To send the old request instead would spend its key on what was wrong.
pub fn rewrite(program: &Program, leased: &mut Leased) -> bool {
    let handler = program.handler(leased.handler);
    let Some(((handler, call), stored)) =
        handler.and_then(|it| Some((it, it.spec.call.as_ref()?))).zip(leased.fields.as_ref())
    else {
        return false;
    };
    let written = match &leased.event {
        Some(line) => from_event(handler, call, line, &leased.request),
        None => from_fields(handler, call, stored, &leased.request),
    };
    match written.and_then(|(request, fields)| request.check().map(|()| (request, fields))) {
        // Only its `on_success` is left to run.
        Ok((_, fields)) if leased.has_succeeded() => leased.fields = Some(fields),
        Ok((request, fields)) => (leased.request, leased.fields) = (request, Some(fields)),
        Err(why) => leased.refusal = Some(format!("it cannot be written with today's config: {why}")),
    }
    leased.refusal.is_none()
}

fn from_event(handler: &Handler, call: &Call, line: &str, old: &Request) -> Result<(Request, String), String> {
    let event = export::from_line(line)?;
    let found = handler.extractor.walk(&event.body).map_err(|error| error.to_string())?;
    let fields = Fields::of_event(&handler.spec, Scope::of(&event, &found)).map_err(|outcome| match outcome {
        Outcome::Held(hold) => hold.cause,
        other => other.name().to_owned(),
    })?;
    // The line has lost the body's line breaks.
    let original = || original(old).map_or_else(|| Request::original(&event), Ok);
    Ok((fields.request(&handler.spec, call, original)?, fields.to_json()))
}

/// For a call of version 1, which kept no event.
fn from_fields(handler: &Handler, call: &Call, stored: &str, old: &Request) -> Result<(Request, String), String> {
    let fields = Fields::from_json(stored);
    let write = || {
        let mut wanted =
            handler.spec.fields.iter().filter(|(_, selector)| call.body.is_none() && !selector.reads_item());
        wanted.try_for_each(|(name, _)| fields.get(name).map(drop))?;
        fields.request(&handler.spec, call, || original(old).ok_or("its event was not kept".to_owned()))
    };
    let request = write()
        .map_err(|why| format!("{why}; `replay --redo {} --force --event ID` makes it from the log", handler.name))?;
    Ok((request, stored.to_owned()))
}

/// The request, if it carries the event itself.
fn original(old: &Request) -> Option<Request> {
    old.headers.iter().any(|(name, _)| name == "ce-id").then(|| old.clone())
}
