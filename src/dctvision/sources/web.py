"""Web servers: files by ranged requests, and folders by their index pages."""

import netrc
import re
from contextlib import suppress
from html.parser import HTMLParser
from typing import Any
from urllib.parse import quote, unquote, urljoin
from urllib.request import getproxies, proxy_bypass

import urllib3
from urllib3.exceptions import HTTPError, MaxRetryError

from dctvision.base.errors import InputError
from dctvision.base.image_files import MAX_FILE_BYTES
from dctvision.sources.locations import MARK, SECRETS
from dctvision.sources.storage import (
    REQUESTS_AT_ONCE,
    RETRIES,
    Entries,
    Stat,
    Store,
    changed,
    failed,
    refused,
    timeout_seconds,
)

_MOST_PAGE_BYTES = 200_000_000
_MISSING = (404, 410)


class Web(Store):
    lists_stats = False
    advice = "Check the password or the signature in its URL, or ~/.netrc."

    def __init__(self, origin: str) -> None:
        self._origin, timeout = origin, timeout_seconds()
        retries = urllib3.Retry(
            RETRIES,
            connect=4,
            read=4,
            status_forcelist=(429, 500, 502, 503, 504),
            backoff_factor=timeout / 100,
            backoff_max=timeout / 4,
            raise_on_status=False,
        )
        options: dict[str, Any] = {"retries": retries, "timeout": timeout}
        options["maxsize"] = 2 * REQUESTS_AT_ONCE
        scheme, _, host = origin.partition("://")
        if (proxy := getproxies().get(scheme)) and not proxy_bypass(host):
            login = urllib3.make_headers(proxy_basic_auth=urllib3.util.parse_url(proxy).auth)
            options["proxy_headers"] = login
            self._pool: urllib3.PoolManager = urllib3.ProxyManager(proxy, **options)
        else:
            self._pool = urllib3.PoolManager(**options)
        self._stored_login = _netrc_login(host.partition(":")[0])

    def stat(self, url: str) -> Stat | None:
        """It asks for one byte, since a signature for GET does not allow HEAD."""
        reply = self.request(url, _address(url), {"Range": "bytes=0-0"}, preload_content=False)
        try:
            if reply.status in _MISSING or _is_page(reply):
                return None
            found = _stat(reply)
            if found.size < 0:
                return found._replace(size=len(_body(url, reply, MAX_FILE_BYTES + 1)))
            return found
        finally:
            _let_go(reply)

    def entries(self, url: str) -> Entries:
        folder = _address(url).partition("?")[0] + "/"
        reply = self.request(url, folder, check=False, preload_content=False)
        links = _Links()
        if reply.status == 200 and _is_page(reply):
            links.feed(_body(url, reply, _MOST_PAGE_BYTES).decode(errors="replace"))
        _let_go(reply)
        if reply.status not in (400, 403):  # Many servers serve files, and forbid listings.
            self._check(url, reply.status)
        below = [urljoin(folder, link).removeprefix(folder) for link in links.targets]
        names = [_readable(name) for name in below if re.fullmatch(r"[^/?#]+/?", name)]
        files = dict.fromkeys(name for name in names if name[-1] != "/")
        return Entries(list({name[:-1] for name in names if name[-1] == "/"}), files)

    def read(self, url: str, known: Stat, start: int, stop: int) -> memoryview:
        reply = self.request(url, _address(url), {"Range": f"bytes={start}-{stop - 1}"})
        if reply.status in _MISSING or _stat(reply).version != known.version:
            raise changed(url)
        return part_of(url, reply, known, start, stop)

    def request(
        self,
        url: str,
        address: str,
        headers: dict[str, str] | None = None,
        method: str = "GET",
        check: bool = True,
        **options: Any,
    ) -> urllib3.BaseHTTPResponse:
        """Request `address`, and name `url` in errors. Only this origin is sent the login."""
        is_ours = address.startswith(f"{self._origin}/")
        headers = (headers or {}) | (self._credentials() if is_ours else {})
        try:
            reply = self._pool.request(method, address, headers=headers, **options)
        except HTTPError as error:
            raise _failure(url, error) from None
        if check:
            self._check(url, reply.status)
        return reply

    def _credentials(self) -> dict[str, str]:
        login = unquote(SECRETS.get(f"{self._origin}@", "")) or self._stored_login
        if not login:
            return {}
        return urllib3.make_headers(basic_auth=login if ":" in login else f"{login}:")

    def _check(self, url: str, status: int) -> None:
        if status in (401, 403):
            raise refused(url, self.advice)
        if status >= 400 and status not in (*_MISSING, 416):
            raise failed(url, status, False)


def part_of(
    url: str, reply: urllib3.BaseHTTPResponse, known: Stat, start: int, stop: int
) -> memoryview:
    """The range that was asked for, from a reply that holds either it or the whole file."""
    content, is_part = memoryview(reply.data), reply.status == 206
    if (_stat(reply).size if is_part else len(content)) != known.size:
        raise changed(url)
    if is_part and len(content) != stop - start:
        raise failed(url, None, False)
    return content if is_part else content[start:stop]


class _Links(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.targets: list[str] = []

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        if tag == "a" and (target := dict(attrs).get("href")):
            self.targets.append(target)


def _address(url: str) -> str:
    if MARK.search(url) and url not in SECRETS:
        raise InputError(
            f"{url}: its query may hold a secret, so it was not saved. Give the original URL or"
            " manifest as the data."
        )
    address = quote(MARK.sub("", url), "/%:@!$&'()*+,;=[]?", errors="surrogateescape")
    return f"{address}?{SECRETS[url]}" if url in SECRETS else address


def _readable(link: str) -> str:
    """Undo a link's percent escapes, except those that `_address` could not put back."""
    return re.sub("%(?=[0-9a-fA-F]{2})|[?]", lambda mark: quote(mark[0]), unquote(link))


def _stat(reply: urllib3.BaseHTTPResponse) -> Stat:
    """The size is -1 if the server does not tell it."""
    headers, has_ranges = reply.headers, reply.status != 200
    size = headers.get("Content-Range" if has_ranges else "Content-Length", "").rpartition("/")[2]
    version = headers.get("ETag") or headers.get("Last-Modified", "")
    unknown = 0 if reply.status == 416 else -1
    return Stat(int(size) if size.isdecimal() else unknown, version, has_ranges=has_ranges)


def _is_page(reply: urllib3.BaseHTTPResponse) -> bool:
    return reply.headers.get("Content-Type", "").startswith("text/html")


def _body(url: str, reply: urllib3.BaseHTTPResponse, most: int) -> bytes:
    try:
        return reply.read(most)
    except HTTPError as error:
        raise _failure(url, error) from None


def _let_go(reply: urllib3.BaseHTTPResponse) -> None:
    """Keep the connection if the rest of the reply is short."""
    if reply.headers.get("Content-Length") == "1":
        reply.drain_conn()
    else:
        reply.close()
    reply.release_conn()


def _failure(url: str, error: HTTPError) -> InputError:
    cause = error.reason if isinstance(error, MaxRetryError) else error
    if isinstance(cause, urllib3.exceptions.SSLError):
        return InputError(f"{url}: no secure connection can be made. Check its certificate.")
    return failed(url, None, isinstance(cause, urllib3.exceptions.ReadTimeoutError))


def _netrc_login(host: str) -> str:
    with suppress(OSError, netrc.NetrcParseError):
        if found := netrc.netrc().hosts.get(host):
            return f"{found[0]}:{found[2]}"
    return ""
