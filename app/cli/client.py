"""The API, as `jointpls run` uses it."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import httpx

from app.cli.terminal import CommandError
from app.settings import is_local
from app.specs.datasets import DatasetSpec

Job = dict[str, Any]

PART_BYTES = 2**20


class Client:
    def __init__(self, url: str, token: str) -> None:
        self._http = httpx.Client(
            base_url=f"{url.rstrip('/')}/api/v1",
            headers={"Authorization": f"Bearer {token}"},
            timeout=httpx.Timeout(300, connect=10),
            # A proxy from the environment must not see what is meant for this machine.
            trust_env=not is_local(url),
        )

    def close(self) -> None:
        self._http.close()

    def upload(self, path: Path, spec: DatasetSpec) -> str:
        # A pipe has no size, and goes in chunks.
        headers = {"Content-Length": str(path.stat().st_size)} if path.is_file() else {}
        with path.open("rb") as file:
            parts = iter(lambda: file.read(PART_BYTES), b"")
            params = spec.model_dump(exclude_none=True)
            dataset = self._json("POST", "/datasets", params=params, content=parts, headers=headers)
        return dataset["id"]

    def submit(self, spec: dict[str, Any]) -> Job:
        return self._json("POST", "/jobs", json=spec)

    def wait(self, job_id: str, seconds: float) -> Job:
        return self._json("GET", f"/jobs/{job_id}", params={"wait": seconds})

    def cancel(self, job_id: str) -> None:
        self._json("POST", f"/jobs/{job_id}/cancel", timeout=5)

    def download_results(self, job_id: str, target: Path) -> None:
        try:
            with (
                self._request("GET", f"/jobs/{job_id}/results.zip") as response,
                target.open("wb") as file,
            ):
                file.writelines(response.iter_bytes())
        except BaseException:
            target.unlink(missing_ok=True)
            raise

    def _json(self, method: str, path: str, **options: Any) -> dict[str, Any]:
        with self._request(method, path, **options) as response:
            response.read()
        try:
            return response.json()
        except ValueError:
            raise self._not_jointpls(response) from None

    @contextmanager
    def _request(self, method: str, path: str, **options: Any) -> Iterator[httpx.Response]:
        try:
            with self._http.stream(method, path, **options) as response:
                if response.is_success:
                    yield response
                elif response.headers.get("content-type") == "application/problem+json":
                    response.read()
                    raise CommandError(response.json()["detail"])
                else:
                    raise self._not_jointpls(response)
        except httpx.HTTPError as error:
            raise CommandError(f"No answer from the service at {self._address}: {error}") from None

    @property
    def _address(self) -> str:
        return self._http.base_url.netloc.decode()

    def _not_jointpls(self, response: httpx.Response) -> CommandError:
        return CommandError(
            f"{self._address} answered {response.status_code} {response.reason_phrase}, but not "
            "as jointpls does. Check JOINTPLS_URL and any proxy in front of the service."
        )
