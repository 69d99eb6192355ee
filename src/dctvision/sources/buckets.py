"""Amazon S3 and its likes, Google Cloud Storage and Azure Blob Storage, through obstore."""

import functools
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import Any

import obstore
from obstore import exceptions
from obstore.store import AzureStore, GCSStore, S3Store

from dctvision.base.errors import InputError
from dctvision.sources.locations import name_of, split_url
from dctvision.sources.storage import (
    RETRIES,
    Entries,
    Stat,
    Store,
    changed,
    failed,
    refused,
    timeout_seconds,
)

_AWS = "https://s3.amazonaws.com"
_STATUS = re.compile(r"status code: (\d{3})")


class Bucket(Store):
    advice: str
    """Where the credentials come from."""

    def __init__(self, origin: str) -> None:
        if _first_user() != os.getpid():  # Its threads are gone, and a request would hang.
            raise InputError(
                f"{origin} cannot be read in a process that was forked after its parent had used a"
                " store. Start processes with multiprocessing's 'spawn' or 'forkserver'."
            )
        timeout = timedelta(seconds=timeout_seconds())
        client = {"allow_http": True, "read_timeout": timeout, "timeout": timedelta(hours=1)}
        backoff = {"init_backoff": timeout / 100, "max_backoff": timeout / 4, "base": 3}
        retry = {"max_retries": RETRIES, "retry_timeout": 2.5 * timeout, "backoff": backoff}
        name = origin.partition("://")[2]
        try:
            self._store = self._open(name, {"client_options": client, "retry_config": retry})
        except (exceptions.BaseError, OSError):
            raise InputError(f"{origin}: the credentials cannot be used. {self.advice}") from None

    def _open(self, name: str, options: dict[str, Any]) -> Any:
        raise NotImplementedError

    def stat(self, url: str) -> Stat | None:
        if key := split_url(url)[1]:
            with self._asking(url):
                found = obstore.head(self._store, key)
                is_marker = not found["size"] and any(self.entries(url))  # Marks a folder.
                return None if is_marker else _stat(found)
        return None

    def entries(self, url: str) -> Entries:
        with self._asking(url):
            key = split_url(url)[1]
            found = obstore.list_with_delimiter(self._store, key or None)
            files = {name_of(o["path"]): _stat(o) for o in found["objects"] if o["path"] != key}
            return Entries(list(map(name_of, found["common_prefixes"])), dict(files))
        return Entries([], {})

    def read(self, url: str, known: Stat, start: int, stop: int) -> memoryview:
        with self._asking(url):
            reply = obstore.get(self._store, split_url(url)[1], options={"range": (start, stop)})
            if _stat(reply.meta) == known:
                return memoryview(reply.bytes())
        raise changed(url)

    @contextmanager
    def _asking(self, url: str) -> Iterator[None]:
        """Turn obstore's errors into ours. A missing object just ends the block, with no error."""
        try:
            yield
        except FileNotFoundError:
            pass
        except (exceptions.BaseError, OSError, ValueError) as error:
            found = _STATUS.search(text := str(error))
            status = int(found[1]) if found else None
            if status in (401, 403) or re.search("token request|redential", text.split("\n")[0]):
                raise refused(url, self.advice) from None
            if status in (412, 416):
                raise changed(url) from None
            if status != 404:
                raise failed(url, status, "TimedOut" in text or "Timeout" in text) from None


class S3(Bucket):
    advice = "Check AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE."

    def _open(self, name: str, options: dict[str, Any]) -> Any:
        settings = _environment("AWS_ENDPOINT", "AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3")
        endpoint = settings[-1] if settings else None
        if not _environment("AWS_ACCESS_KEY_ID", "AWS_SKIP_SIGNATURE"):
            endpoint = self._add_profile(options) or endpoint
        if endpoint:
            return S3Store(name, endpoint=endpoint, **options)
        return S3Store(name, region=_region_of(name), **options)

    def _add_profile(self, options: dict[str, Any]) -> str | None:
        """Add credentials from boto3, which knows profiles, single sign-on and roles.

        Returns the profile's endpoint, unless that is AWS itself.
        """
        import boto3
        from botocore.exceptions import BotoCoreError, ClientError
        from obstore.auth.boto3 import Boto3CredentialProvider

        try:
            session = boto3.Session()
            if session.get_credentials():
                options["credential_provider"] = Boto3CredentialProvider(session)
            else:
                options["skip_signature"] = True  # The bucket may be public.
            endpoint = session.client("s3").meta.endpoint_url
        except (BotoCoreError, ClientError):
            raise OSError from None
        return None if endpoint.endswith(".amazonaws.com") else endpoint


class Google(Bucket):
    advice = "Check GOOGLE_APPLICATION_CREDENTIALS, or run: gcloud auth application-default login"

    def _open(self, name: str, options: dict[str, Any]) -> Any:
        for host in _environment("STORAGE_EMULATOR_HOST"):
            options |= {"base_url": host if "://" in host else f"http://{host}"}
            options |= {"skip_signature": True}
        return GCSStore(name, **options)


class Azure(Bucket):
    advice = (
        "Check AZURE_STORAGE_CONNECTION_STRING, or AZURE_STORAGE_ACCOUNT_NAME with"
        " AZURE_STORAGE_ACCOUNT_KEY or AZURE_STORAGE_SAS_TOKEN."
    )

    def _open(self, name: str, options: dict[str, Any]) -> Any:
        keys = {
            "AccountName": "account_name",
            "AccountKey": "account_key",
            "SharedAccessSignature": "sas_key",
            "BlobEndpoint": "endpoint",
        }
        for text in _environment("AZURE_STORAGE_CONNECTION_STRING"):
            pairs = (part.partition("=") for part in text.split(";"))
            options |= {keys[key]: value for key, _, value in pairs if key in keys}
        return AzureStore(name, **options)


@functools.cache
def _first_user() -> int:
    """The process in which obstore started."""
    return os.getpid()


def _environment(*names: str) -> list[str]:
    return [os.environ[name] for name in names if os.environ.get(name)]


def _region_of(bucket: str) -> str:
    """AWS tells anyone a bucket's region, and obstore does not follow its redirects."""
    from dctvision.sources.web import Web

    options: dict[str, Any] = {"method": "HEAD", "check": False, "redirect": False}
    reply = Web(_AWS).request(f"s3://{bucket}", f"{_AWS}/{bucket}", **options)
    usual = [*_environment("AWS_REGION", "AWS_DEFAULT_REGION"), "us-east-1"]
    return reply.headers.get("x-amz-bucket-region", usual[0])


def _stat(found: Any) -> Stat:
    """Azure quotes an ETag in a reply's header, and not in a listing."""
    return Stat(found["size"], (found["e_tag"] or str(found["last_modified"])).strip('"'))
