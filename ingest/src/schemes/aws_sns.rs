//! AWS SNS: RSA over some of the body's members, by a certificate that the body names. AWS signs for every account, so
//! the source's secrets are its topics' ARNs, and a topic's region gives the only host that is asked.

use hookonce_schemas::config::{self, Encoding};
use hookonce_schemas::time::Time;

use super::contract::Scheme;
use crate::json::{members, text_at};
use crate::keys::certificate::{Roots, pinned};
use crate::keys::downloaded::{Address, Wanted};
use crate::keys::public::Method;
use crate::request::Request;
use crate::signature::{self, Rejection};

const SIGNED: [&str; 8] = ["Message", "MessageId", "Subject", "SubscribeURL", "Timestamp", "Token", "TopicArn", "Type"];

pub struct AwsSns {
    /// Each ARN, with the root of its region's host.
    topics: Vec<(String, String)>,
    roots: Option<Roots>,
}

impl AwsSns {
    pub fn new(source: &config::Source) -> Result<Self, String> {
        let topic = |arn: &str| {
            let ["arn", partition, "sns", region, _, _] = Vec::from_iter(arn.split(':'))[..] else { return None };
            let is_region = !region.is_empty() && region.bytes().all(|it| it.is_ascii_alphanumeric() || it == b'-');
            let country = if partition == "aws-cn" { ".cn" } else { "" };
            is_region.then(|| (arn.to_owned(), format!("https://sns.{region}.amazonaws.com{country}/")))
        };
        let topics = source.secrets.iter().map(|secret| topic(secret.expose())).collect::<Option<_>>();
        let topics = topics.ok_or("a secret of this source is a topic's ARN: arn:aws:sns:REGION:ACCOUNT:NAME")?;
        Ok(Self { topics, roots: Roots::of(source)? })
    }

    fn topic(&self, request: &Request) -> Result<&(String, String), Rejection> {
        let named = text_at(request.text(), &["TopicArn"]).ok_or(Rejection::Unsigned)?;
        self.topics.iter().find(|(arn, _)| *arn == named).ok_or(Rejection::Misdirected)
    }
}

fn texts<const N: usize>(request: &Request, names: [&str; N]) -> [Option<String>; N] {
    members(request.text(), names).map(|json| text_at(json?, &[]))
}

impl Scheme for AwsSns {
    fn wants(&self, request: &Request) -> Result<Option<Wanted>, Rejection> {
        let ((_, host), [url]) = (self.topic(request)?, texts(request, ["SigningCertURL"]));
        let url = url.filter(|it| it.ends_with(".pem")).unwrap_or_default();
        Ok(Some(Wanted { address: Address::of(pinned(&url, std::slice::from_ref(host))?), key_id: None }))
    }

    fn verify(&self, request: &Request, now: Time) -> Result<(), Rejection> {
        self.topic(request)?;
        let [version, signature] = texts(request, ["SignatureVersion", "Signature"]);
        let method = if version.as_deref() == Some("1") { Method::RsaSha1 } else { Method::RsaSha256 };
        let signature = signature.and_then(|it| signature::decode(Encoding::Base64, &it)).ok_or(Rejection::Unsigned)?;
        let values = texts(request, SIGNED);
        // A line break would let one member pass for two.
        if values.iter().skip(1).flatten().any(|value| value.contains('\n')) {
            return Err(Rejection::Wrong);
        }
        let lines = SIGNED.iter().zip(values);
        let signed = String::from_iter(lines.filter_map(|(name, value)| Some(format!("{name}\n{}\n", value?))));
        let key = request.fetched_keys()?.chain.key(self.roots.as_ref(), now)?;
        key.made(method, &signature, signed.as_bytes()).then_some(()).ok_or(Rejection::Wrong)
    }

    /// The same as its `SubscribeURL`, but made here.
    fn confirmation(&self, request: &Request) -> Option<Address> {
        let [kind, token] = texts(request, ["Type", "Token"]);
        kind.filter(|it| it == "SubscriptionConfirmation")?;
        let (arn, host) = self.topic(request).ok()?;
        let pairs = [("Action", "ConfirmSubscription"), ("TopicArn", arn), ("Token", &token?)];
        let query = form_urlencoded::Serializer::new(String::new()).extend_pairs(pairs).finish();
        Some(Address::of(format!("{host}?{query}")))
    }
}
