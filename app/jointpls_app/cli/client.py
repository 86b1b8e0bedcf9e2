"""The API, as `jointpls run` uses it."""

import secrets
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import httpx

from jointpls.request.datasets import DatasetSpec
from jointpls_app.cli.terminal import CommandError, complain
from jointpls_app.settings import is_local

Job = dict[str, Any]
Result = TypeVar("Result")

PART_BYTES = 2**20
OUTAGE_SECONDS = 120
RETRY_SECONDS = 1
# The answer to an upload comes once the service has passed the file on to its storage.
STORING = httpx.Timeout(300, connect=10, read=3600)


class Outage(CommandError):
    """No answer, or one that says to come back."""


class Client:
    def __init__(self, url: str, token: str) -> None:
        self._http = httpx.Client(
            base_url=f"{url.rstrip('/')}/api/v1",
            headers={"Authorization": f"Bearer {token}"},
            timeout=httpx.Timeout(300, connect=10),
            # A proxy from the environment must not see what is meant for this machine.
            trust_env=not is_local(url),
            verify=httpx.create_ssl_context(),  # which heeds SSL_CERT_FILE even then
        )
        self._was_reached = False

    def close(self) -> None:
        self._http.close()

    def upload(self, path: Path, spec: DatasetSpec) -> str:
        def send(headers: dict[str, str]) -> str:
            with path.open("rb") as file:
                parts = iter(lambda: file.read(PART_BYTES), b"")
                query = spec.model_dump(exclude_none=True)
                options = {"params": query, "headers": headers, "timeout": STORING}
                return self._json("POST", "/datasets", content=parts, **options)["id"]

        if not path.is_file():  # A pipe has no size, and cannot be read again.
            return send({})
        return self._patiently(partial(send, {"Content-Length": str(path.stat().st_size)}))

    def submit(self, spec: dict[str, Any]) -> Job:
        headers = {"Idempotency-Key": secrets.token_hex()}
        return self._patiently(partial(self._json, "POST", "/jobs", json=spec, headers=headers))

    def wait(self, job_id: str, seconds: float) -> Job:
        return self._patiently(partial(self._json, "GET", f"/jobs/{job_id}?wait={seconds}"))

    def cancel(self, job_id: str) -> None:
        self._json("POST", f"/jobs/{job_id}/cancel", timeout=5)

    def download_results(self, job_id: str, target: Path) -> None:
        def fetch() -> None:
            with (
                self._request("GET", f"/jobs/{job_id}/results.zip") as response,
                target.open("wb") as file,
            ):
                file.writelines(response.iter_bytes())

        try:
            self._patiently(fetch)
        except BaseException:
            target.unlink(missing_ok=True)
            raise

    def _patiently(self, call: Callable[[], Result]) -> Result:
        """Ride out a restart. An address that has never answered is more likely a mistake."""
        deadline = None
        while True:
            try:
                return call()
            except Outage as outage:
                if not self._was_reached or (deadline and time.monotonic() > deadline):
                    raise
                if deadline is None:
                    deadline = time.monotonic() + OUTAGE_SECONDS
                    complain(f"Trying again for {OUTAGE_SECONDS} seconds. {outage}")
            time.sleep(RETRY_SECONDS)

    def _json(self, method: str, path: str, **options: Any) -> dict[str, Any]:
        with self._request(method, path, **options) as response:
            response.read()
        try:
            return response.json()
        except ValueError:
            raise CommandError(self._not_jointpls(response)) from None

    @contextmanager
    def _request(self, method: str, path: str, **options: Any) -> Iterator[httpx.Response]:
        try:
            with self._http.stream(method, path, **options) as response:
                is_problem = response.headers.get("content-type") == "application/problem+json"
                self._was_reached |= response.is_success or is_problem
                failure = Outage if response.status_code in (502, 503, 504) else CommandError
                if response.is_success:
                    yield response
                elif is_problem:
                    response.read()
                    raise failure(response.json()["detail"])
                else:
                    raise failure(self._not_jointpls(response))
        except httpx.HTTPError as error:
            raise Outage(f"No answer from the service at {self._address}: {error}") from None

    @property
    def _address(self) -> str:
        return self._http.base_url.netloc.decode()

    def _not_jointpls(self, response: httpx.Response) -> str:
        return (
            f"{self._address} answered {response.status_code} {response.reason_phrase}, but not "
            "as jointpls does. Check JOINTPLS_URL and any proxy in front of the service."
        )
