//! The addresses that hookonce sends requests to.

use url::Url;

/// `None` for anything but an `http://` or `https://` URL.
pub fn http_url(text: &str) -> Option<Url> {
    Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"))
}
