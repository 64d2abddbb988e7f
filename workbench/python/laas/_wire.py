"""Calls to a live gate's server, and values as JSON."""

import dataclasses
import datetime
import decimal
import enum
import http.client
import ipaddress
import json
import uuid
from typing import Any
from urllib.parse import urlsplit

from laas._arguments import plain
from laas._errors import Error, InputError


class NoAnswer(Error):
    """The gate could not be reached, or turned the request away."""


def jsonable(value: object) -> object:
    """Only forms that show all of a value, since the gate decides on what it is shown."""
    if isinstance(value, enum.Enum):
        return value.value
    if isinstance(value, decimal.Decimal):
        return f"{value:f}"
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat()
    if isinstance(value, uuid.UUID):
        return str(value)
    if dataclasses.is_dataclass(value):
        declared = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
        return getattr(value, "__dict__", {}) | declared
    # Pydantic's own dump can leave fields out, or mask them.
    if hasattr(type(value), "model_fields"):
        fields, extra = dict(vars(value)), getattr(value, "model_extra", None) or {}
        # The gate would be shown the extra value, and the function would read the other.
        if any(name in fields or hasattr(type(value), name) for name in extra):
            raise ValueError("an extra field has the name of one of the model's own")
        return fields | extra
    return plain(value)


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


class Wire:
    """It follows no redirect and uses no proxy, so the token goes only where it was meant to."""

    def __init__(self, url: str, token: str, timeout: float) -> None:
        self._url, self._timeout = urlsplit(url), timeout
        secure = self._url.scheme == "https" and self._url.hostname
        if not secure and not (
            self._url.scheme == "http" and is_loopback(self._url.hostname or "")
        ):
            raise InputError("the gate's address must be https, or http on this machine")
        self._headers = {"authorization": f"Bearer {token}", "content-type": "application/json"}

    def post(self, path: str, body: object, timeout: float | None = None) -> dict[str, Any]:
        kinds = {"http": http.client.HTTPConnection, "https": http.client.HTTPSConnection}
        connection = kinds[self._url.scheme](self._url.netloc, timeout=timeout or self._timeout)
        try:
            text = json.dumps(body, default=jsonable, allow_nan=False)
            connection.request("POST", self._url.path.rstrip("/") + path, text, self._headers)
            response = connection.getresponse()
            answer = json.loads(response.read())
        except (OSError, ValueError, http.client.HTTPException) as cause:
            raise NoAnswer(f"the gate gave no answer: {cause}") from cause
        finally:
            connection.close()
        if response.status != 200 or not isinstance(answer, dict):
            why = answer.get("error") if isinstance(answer, dict) else response.status
            raise NoAnswer(f"the gate turned the request away: {why}")
        return answer
