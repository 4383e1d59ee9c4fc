"""Checks the signature of a request to the `wake_url`."""

import hmac
import time
from base64 import b64decode, b64encode
from collections.abc import Mapping

TOLERANCE_SECONDS = 300


def is_wake_request(headers: Mapping[str, str], secret: str) -> bool:
    """Whether hookonce signed these headers with this `wake_secret`, in the last five minutes."""
    lower = {name.lower(): value for name, value in headers.items()}
    identity, timestamp, given = (lower.get(f"webhook-{part}", "") for part in ("id", "timestamp", "signature"))
    if not timestamp.isdecimal() or len(timestamp) > 12 or abs(time.time() - int(timestamp)) > TOLERANCE_SECONDS:
        return False
    digest = hmac.digest(b64decode(secret.removeprefix("whsec_")), f"{identity}.{timestamp}.".encode(), "sha256")
    return hmac.compare_digest(given.encode(), b"v1," + b64encode(digest))
