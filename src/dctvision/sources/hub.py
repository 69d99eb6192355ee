"""The Hugging Face Hub: `hf://datasets/OWNER/NAME[@REVISION]/PATH`."""

import os
import re
from urllib.parse import quote, unquote, urljoin

from dctvision.base.errors import InputError
from dctvision.sources.locations import name_of, parent, split_url
from dctvision.sources.storage import Entries, Stat, changed
from dctvision.sources.web import Web, part_of

_URL = re.compile(
    r"hf://(?P<kind>datasets)/(?P<repo>[^/]+/[^/@]+)"
    r"(?:@(?P<revision>refs/convert/\w+|refs/pr/\d+|[^/]+))?(?P<path>/.*)?"
)
_NEXT_PAGE = re.compile(r'<([^>]+)>; *rel="next"')


class Hub(Web):
    lists_stats = True
    advice = "Check its name, that you have accepted its terms, and HF_TOKEN or `hf auth login`."

    def __init__(self, origin: str) -> None:
        from huggingface_hub import get_token

        self._endpoint = (os.environ.get("HF_ENDPOINT") or "https://huggingface.co").rstrip("/")
        self._token = get_token()
        if origin != "hf://datasets":
            raise InputError(f"{origin}: a data set on the Hub is hf://datasets/OWNER/NAME.")
        super().__init__(split_url(self._endpoint)[0])

    def stat(self, url: str) -> Stat | None:
        return self.entries(parent(url)).files.get(name_of(url))

    def entries(self, url: str) -> Entries:
        found, page = Entries([], {}), self._address(url, "api/", "tree")
        while page and (reply := self.request(url, page)).status == 200:
            try:
                for entry in reply.json():
                    if entry["type"] == "directory":
                        found.folders.append(name_of(entry["path"]))
                    else:
                        version = (entry.get("lfs") or entry)["oid"]
                        found.files[name_of(entry["path"])] = Stat(entry["size"], version)
            except (ValueError, KeyError, TypeError):
                raise InputError(
                    f"{url}: {self._endpoint} did not answer as the Hub does."
                ) from None
            link = _NEXT_PAGE.search(reply.headers.get("Link", ""))
            page = urljoin(page, link[1]) if link else ""
        return found

    def read(self, url: str, known: Stat, start: int, stop: int) -> memoryview:
        """The Hub names a large file's version, and redirects to where its bytes are."""
        address, wanted = self._address(url, "", "resolve"), {"Range": f"bytes={start}-{stop - 1}"}
        reply = self.request(url, address, wanted, redirect=False)
        version = reply.headers.get("X-Linked-Etag", known.version).removeprefix("W/").strip('"')
        if target := reply.get_redirect_location():
            reply = self.request(url, urljoin(address, target), wanted)
        if reply.status >= 400 or version != known.version:
            raise changed(url)
        return part_of(url, reply, known, start, stop)

    def _address(self, url: str, api: str, verb: str) -> str:
        """The web address for a request. It is empty for a URL that names no repository."""
        if not (parts := _URL.fullmatch(url)):
            return ""
        revision = quote(unquote(parts["revision"] or "main"), safe="")
        repository = f"{self._endpoint}/{api}{parts['kind']}/{parts['repo']}"
        return f"{repository}/{verb}/{revision}{quote(parts['path'] or '')}"

    def _credentials(self) -> dict[str, str]:
        return {"Authorization": f"Bearer {self._token}"} if self._token else {}
