//! How a handler sees one event, for a person who tries it. Pure.

use hookonce_schemas::config::Handler;
use hookonce_schemas::envelope::{Event, OTHER_MODE_TYPE};
use hookonce_schemas::extract::Extractor;
use hookonce_schemas::selector::{Scope, Selector};

/// `None` if the handler takes the event.
pub fn why_not(handler: &Handler, event: &Event) -> Option<String> {
    let (source, event_type) = (&event.envelope.source, &event.envelope.event_type);
    Some(if !handler.source.contains(source) {
        format!("it reads {}", handler.source.join(" and "))
    } else if event_type == OTHER_MODE_TYPE {
        "the event is not of the source's mode".to_owned()
    } else if !handler.takes(source, event_type) {
        match &handler.types {
            Some(types) => format!("its `types` are {}", types.join(", ")),
            None => "it has no transition on this type".to_owned(),
        }
    } else if let Some(why) = handler.why_blind_to(event.envelope.via, event.envelope.rank) {
        why.to_owned()
    } else {
        return handler.when.why_not(event);
    })
}

/// Each field that is not an item's, with its value as JSON, or `None` if the event lacks it.
pub fn fields(handler: &Handler, event: &Event) -> Vec<(String, Option<String>)> {
    let extractor = Extractor::new(handler.fields.values().flat_map(Selector::body_paths));
    let Ok(body) = extractor.walk(&event.body) else { return Vec::new() };
    let value = |selector: &Selector| Some(selector.select(Scope::of(event, &body))?.json().into_owned());
    handler.fields.iter().filter(|(_, it)| !it.reads_item()).map(|(name, it)| (name.clone(), value(it))).collect()
}
