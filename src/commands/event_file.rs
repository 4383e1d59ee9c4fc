//! The events that `send` and `try` are given: in a file, or a made-up sample.

use std::io::Read;
use std::path::Path;

use hookonce_console::admin::WrongCall;
use hookonce_ingest::{Request, Source};
use hookonce_schemas::config::{read_text, to_text};
use hookonce_schemas::envelope::Event;
use hookonce_schemas::{export, time};
use serde_json::value::RawValue;

#[derive(clap::Args)]
pub struct Headers {
    /// A header to add, such as X-GitHub-Event:issues
    #[arg(long = "header", short = 'H', value_name = "NAME:VALUE", value_parser = header)]
    headers: Vec<(String, String)>,
}

fn header(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) = text.split_once(':').ok_or("write it as Name:value")?;
    Ok((name.trim().to_ascii_lowercase(), value.trim().to_owned()))
}

impl Headers {
    pub fn added_to(&self, mut requests: Vec<Request>) -> Vec<Request> {
        for request in &mut requests {
            self.headers.iter().for_each(|(name, value)| request.headers.push(name, value));
        }
        requests
    }
}

/// Each JSON document of a file, if one is given. The whole file is read first, so that a mistake in it sends nothing.
pub fn read(file: Option<&Path>) -> Result<Option<Vec<String>>, WrongCall> {
    let Some(file) = file else { return Ok(None) };
    let wrong = |why: String| WrongCall(format!("{}: {why}", file.display()));
    let mut piped = Vec::new();
    let text = if file == "-" {
        std::io::stdin().read_to_end(&mut piped).and_then(|_| to_text(piped))
    } else {
        read_text(file)
    };
    let text = text.map_err(|error| wrong(format!("cannot read it: {error}")))?;
    let documents = serde_json::Deserializer::from_str(&text).into_iter::<&RawValue>();
    let documents: Vec<_> = documents
        .map(|json| Ok(json?.get().to_owned()))
        .collect::<serde_json::Result<_>>()
        .map_err(|error| wrong(format!("it is not JSON or JSON Lines: {error}")))?;
    let is_empty = |json: &String| items(json).is_some_and(|it| it.is_empty());
    if documents.iter().all(is_empty) { Err(wrong("it holds no event".to_owned())) } else { Ok(Some(documents)) }
}

fn items(json: &str) -> Option<Vec<&RawValue>> {
    serde_json::from_str(json).ok()
}

/// The events, if these are lines of `export` or arrays of them.
pub fn exported(documents: &[String]) -> Result<Option<Vec<Event>>, WrongCall> {
    let lines = documents.iter().flat_map(|json| match items(json) {
        Some(items) => items.into_iter().map(RawValue::get).collect(),
        None => vec![json.as_str()],
    });
    // A provider's own CloudEvents would read as such a line too, but for this attribute.
    let events =
        Vec::from_iter(lines.map(|json| export::from_line(json).ok().filter(|_| json.contains("\"receivedat\""))));
    match events.iter().position(Option::is_none) {
        Some(index) if events.iter().any(Option::is_some) => Err(WrongCall(format!(
            "event {} is not a line of `hookonce export`, and others are; put each kind in a file of its own",
            index + 1
        ))),
        _ => Ok(events.into_iter().collect()),
    }
}

/// A request for each event. An array is a list of events, unless the provider itself sends arrays.
pub fn requests(source: &Source, documents: Option<Vec<String>>) -> Result<Vec<Request>, WrongCall> {
    let Some(documents) = documents else {
        let sample = source.sample(time::now()).map(|it| vec![it]);
        return sample.ok_or_else(|| WrongCall(format!("{} has no sample; name a file", source.name())));
    };
    let split = |json: &String| match items(json).filter(|_| !source.takes_array(json)) {
        Some(items) => items.into_iter().map(|it| Request::of(it.get().to_owned())).collect(),
        None => vec![Request::of(json.clone())],
    };
    Ok(documents.iter().flat_map(split).collect())
}
