"""Where data is, as the user typed it: a path, a pattern or a URL."""

import os
import re

_URL = re.compile(r"(?P<scheme>[a-z][a-z0-9+]+://)(?:[^/\s]*@)?(?P<rest>[^?\s]*)(?:\?\S*)?", re.I)


def is_url(location: str) -> bool:
    return _URL.match(location) is not None


def without_secrets(text: str) -> str:
    """Cut the user, the password and the query, which may be a signature, from every URL."""
    return _URL.sub(r"\g<scheme>\g<rest>", text)


def recorded(location: str) -> str:
    """The form to save: it holds no secret, and does not depend on the working directory."""
    if is_url(location):
        return without_secrets(location)
    return os.path.realpath(os.path.expanduser(location))
