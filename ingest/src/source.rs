//! One source: from a request to its events, with no I/O.

use hookonce_schemas::config::{self, Mistakes, Mode};
use hookonce_schemas::envelope::{Envelope, Event, FormerId, Headers, SENDER_HEADER, TRACEPARENT, Via, is_kept_header};
use hookonce_schemas::names::glob_matches;
use hookonce_schemas::path::{Path, Step};
use hookonce_schemas::time::Time;
use hookonce_schemas::value::Value;

use crate::guard::Guard;
use crate::identity::Identity;
use crate::preset::{self, Preset};
use crate::quirks::{self, ITEMS_MAX, Item, Quirks};
use crate::request::{Reply, Request};
use crate::schemes::{self, Scheme};
use crate::signature::Rejection;
use crate::{accounts, json, selectors, sending};

/// Each item becomes a record with a copy of the headers.
const COPIED_BYTES_MAX: usize = 32 << 20;

pub struct Source {
    name: String,
    /// With the preset filled in.
    settings: config::Source,
    preset: Preset,
    guard: Guard,
    scheme: Option<Box<dyn Scheme>>,
    quirks: Box<dyn Quirks>,
    identity: Identity,
}

#[derive(Debug, Default)]
pub struct Received {
    /// With any hints.
    pub events: Vec<Event>,
    pub reply: Reply,
}

impl Source {
    /// For a process that verifies or signs requests.
    pub fn guarded(name: &str, settings: &config::Source) -> Result<Self, Mistakes> {
        let source = Self::new(name, settings)?;
        let why = match source.scheme {
            Some(_) if settings.secrets.is_empty() => "secrets is missing; a source must verify its requests",
            None if source.guard.is_open() && !(source.preset.only_hints && settings.api.is_some()) => {
                match (source.preset.only_hints, settings.provider == config::Source::CUSTOM) {
                    (true, _) => {
                        "this provider signs nothing; give the source an api, which confirms each notification"
                    }
                    (_, true) => {
                        "nothing is signed, so anyone could send events; give it a signature, a token, basic_auth, secrets (a token in the path) or allow"
                    }
                    _ => {
                        "this provider signs nothing, so anyone could send events; give the source secrets (a token in the path) or allow"
                    }
                }
            }
            _ => return Ok(source),
        };
        Err(Mistakes::one(&settings.place, why))
    }

    pub fn new(name: &str, settings: &config::Source) -> Result<Self, Mistakes> {
        let (settings, preset) = preset::apply(settings).map_err(|why| Mistakes::one(&settings.provider_place, why))?;
        let place = settings.place.clone();
        let build = || {
            if settings.mode.is_some() && settings.test_when.is_none() {
                return Err("mode needs test_when, as nothing in this provider's events marks a test".to_owned());
            }
            let scheme = schemes::build(&settings, preset.scheme)?;
            Ok(Self {
                name: name.to_owned(),
                guard: Guard::new(&settings, scheme.is_some())?,
                scheme,
                quirks: quirks::of(&settings)?,
                identity: Identity::new(name, &settings, &preset),
                settings,
                preset,
            })
        };
        build().map_err(|why: String| Mistakes::one(&place, why))
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn max_body_bytes(&self) -> usize {
        self.settings.max_body().0
    }

    pub fn wants_no_body(&self) -> bool {
        self.preset.wants_no_body
    }

    pub fn raises_hints(&self) -> bool {
        self.preset.only_hints || self.settings.api.is_some()
    }

    /// What `check` should say of a handler of this source.
    pub fn advice(&self, handler: &config::Handler) -> Vec<String> {
        let name = &self.name;
        let has_time = |wanted: &String| {
            let special =
                self.settings.by_type.iter().find(|it| it.types.iter().any(|glob| glob_matches(glob, wanted)));
            special.is_some_and(|it| it.time.is_some())
        };
        let is_timed = self.settings.time.is_some() || handler.wanted_types().is_some_and(|mut it| it.all(has_time));
        let by_arrival = handler.is_ordered() && handler.version.is_none() && !is_timed;
        let by_arrival = (by_arrival && !self.preset.only_hints).then(|| {
            format!("events of {name} that have no time of their own are ordered by the time of receipt; set the source's `time` or the handler's `version`")
        });
        let unfetched = (self.preset.only_hints && self.settings.api.is_none())
            .then(|| format!("{name} has no api, so its notifications never become events"));
        let own = self.quirks.advice(&|event_type| handler.takes(name, event_type)).map(str::to_owned);
        let of_accounts = accounts::advice(name, &self.settings, &self.preset, handler);
        let of_selectors = selectors::advice(name, &self.settings, &self.preset, handler);
        [by_arrival, unfetched, own].into_iter().flatten().chain(of_accounts).chain(of_selectors).collect()
    }

    /// The part of `receive` that needs no body.
    pub fn admit(&self, request: &Request) -> Result<(), Rejection> {
        self.guard.admit(request).map(drop)
    }

    /// The only way from a request to the log, so nothing unverified is stored as an event.
    pub fn receive(&self, request: &Request, now: Time) -> Result<Received, Rejection> {
        let segments = self.guard.admit(request)?;
        let only = |reply| Ok(Received { events: Vec::new(), reply });
        if let Some(reply) = self.quirks.greet(request)?.or_else(|| self.scheme.as_ref()?.prove(request)) {
            return only(reply);
        }
        // Some senders try their URL before they save it.
        if request.is_get
            && segments.is_empty()
            && self.scheme.is_none()
            && self.settings.provider == config::Source::CUSTOM
        {
            return only(Reply::default());
        }
        self.quirks.route(request, segments)?;
        self.scheme.iter().try_for_each(|scheme| scheme.verify(request, now))?;
        if let Some(reply) = self.quirks.handshake(request) {
            return only(reply);
        }
        let mut events = self.trusted(request, now, now)?;
        if self.preset.only_hints {
            let via = if self.guard.is_open() { Via::Stranger } else { Via::Webhook };
            let sender = request.sender.map(|sender| sender.to_string()).unwrap_or_default();
            events.iter_mut().for_each(|event| *event = event.to_hint(via, &[(SENDER_HEADER, &sender)]));
        } else {
            events.extend(events.iter().filter_map(|event| self.hint_for(event)).collect::<Vec<_>>());
        }
        let reply = self.quirks.reply(request).or_else(|| self.settings.reply.as_deref().map(Reply::of));
        Ok(Received { events, reply: reply.unwrap_or_default() })
    }

    /// The events in what needs no verifying: an answer of the provider's own API, or a test's input.
    /// `fallback` is the time of those that name none.
    pub fn trusted(&self, request: &Request, fallback: Time, now: Time) -> Result<Vec<Event>, Rejection> {
        let is_form = self.settings.form == Some(true) && json::is_form(&request.body);
        let body = if is_form { json::from_form(&request.body) } else { request.body.clone() };
        let items = match self.quirks.items(request)? {
            Some(items) => items,
            None => self.batch(&request.headers, &body).unwrap_or_else(|| vec![Item::of(body.clone())]),
        };
        let items_max = ITEMS_MAX.min(COPIED_BYTES_MAX / request.headers.size_bytes().max(1));
        if items.len() > items_max {
            return Err(Rejection::TooManyItems(items_max));
        }
        let is_other_mode = self.settings.mode.zip(self.settings.test_when.as_ref()).is_some_and(|(mode, when)| {
            self.identity.with_scope(&request.headers, &body, |scope| when.hold(scope)) == Ok(mode == Mode::Live)
        });
        Ok(items.into_iter().map(|item| self.event(request, item, is_other_mode, fallback, now)).collect())
    }

    /// The hint that has a thin event's object fetched.
    pub fn hint_for(&self, event: &Event) -> Option<Event> {
        let is_thin = || self.preset.thin_types.iter().any(|glob| glob_matches(glob, &event.envelope.event_type));
        (self.settings.api.is_some() && event.envelope.entity.is_some() && is_thin())
            .then(|| event.to_hint(Via::Webhook, &[]))
    }

    /// Makes the request that the provider would send for this event.
    pub fn sign(&self, request: Request, now: Time) -> Result<Request, String> {
        let mut request = self.shape(request, now)?;
        self.scheme.iter().try_for_each(|scheme| scheme.sign(&mut request, now))?;
        self.guard.satisfy(&mut request);
        request.default_header("content-type", "application/json".to_owned());
        Ok(request)
    }

    /// The same, less all that needs a secret.
    pub fn shape(&self, mut request: Request, now: Time) -> Result<Request, String> {
        sending::add_headers(&self.preset, &mut request, now)?;
        self.quirks.shape(&mut request)?;
        Ok(request)
    }

    /// Whether this array is one request of the provider's: a batch, or an event of a custom source.
    pub fn takes_array(&self, json: &str) -> bool {
        let reads_items = |path: &Path| !matches!(path.steps.first(), Some(Step::Name(_)));
        let mut paths = self.settings.selectors().flat_map(|(_, it)| it.body_paths()).peekable();
        match &self.settings.batch {
            Some(_) => self.batch(&Headers::default(), &json.to_owned().into()).is_some(),
            None => {
                self.settings.provider == config::Source::CUSTOM && (paths.peek().is_none() || paths.any(reads_items))
            }
        }
    }

    /// Its notifications only name an object. The events come from fetching that.
    pub fn only_hints(&self) -> bool {
        self.preset.only_hints
    }

    /// A made-up event, new each time.
    pub fn sample(&self, now: Time) -> Option<Request> {
        self.preset.sample.as_ref().map(|sample| Request::of(sending::fill(sample.trim(), now)))
    }

    /// `None` for a body without the list, which is then one event, or unreadable.
    fn batch(&self, headers: &Headers, body: &bytes::Bytes) -> Option<Vec<Item>> {
        let list = &self.settings.batch.as_ref()?.0;
        // A handshake may have null for no events.
        let items = self.identity.with_scope(headers, body, |scope| match list.select(scope)? {
            Value::Null if self.preset.wants_no_body => Some(Vec::new()),
            list => list.items(),
        });
        let items = items.ok()??;
        // One more is enough to be refused.
        Some(items.into_iter().take(ITEMS_MAX + 1).map(|item| Item::of(body.slice_ref(item.as_bytes()))).collect())
    }

    fn event(&self, request: &Request, item: Item, is_other_mode: bool, fallback: Time, now: Time) -> Event {
        let context = || item.context.iter().map(|(name, value)| (name.as_bytes(), value.as_bytes()));
        let own = || request.headers.iter().filter(|(name, _)| context().all(|(taken, _)| taken != *name));
        let with_context: Option<Headers> = (!item.context.is_empty()).then(|| context().chain(own()).collect());
        let (mut envelope, former) =
            (self.identity.read(with_context.as_ref().unwrap_or(&request.headers), &item.body, fallback, now))
                .unwrap_or_else(|why| (Envelope::unreadable(&self.name, &item.body, now, why), None));
        if is_other_mode {
            envelope.set_aside();
        }
        let former = former.map(|it| it.to_header());
        let unsampled = || format!("00-{:032x}-{:016x}-00", fastrand::u128(1..), fastrand::u64(1..));
        let traceparent = request.traceparent.clone().unwrap_or_else(unsampled);
        let kept = own().filter(|(name, value)| self.keeps(name, value));
        let headers = [(TRACEPARENT.as_bytes(), traceparent.as_bytes())].into_iter().chain(context()).chain(kept);
        let former = former.iter().map(|value| (FormerId::HEADER.as_bytes(), value.as_bytes()));
        Event::new(envelope, headers.chain(former), item.body.clone())
    }

    fn keeps(&self, name: &[u8], value: &[u8]) -> bool {
        let (name, settings) = (String::from_utf8_lossy(name), &self.settings);
        let signing =
            settings.signature.iter().flat_map(|it| it.header.iter()).chain(settings.token.iter().map(|it| &it.header));
        // A proxy may copy the path, with its token, into a header.
        let holds = |secret: &str| {
            value == secret.as_bytes() || self.scheme.is_none() && String::from_utf8_lossy(value).contains(secret)
        };
        is_kept_header(&name)
            && !signing.into_iter().any(|header| header.eq_ignore_ascii_case(&name))
            && !settings.secrets.iter().any(|secret| holds(secret.expose()))
    }
}
