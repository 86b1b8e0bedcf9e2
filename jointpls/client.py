"""An analysis on a service, through its API."""

import logging
import secrets
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Self, TypeVar
from urllib.parse import quote, urlsplit

import httpx

from jointpls.data.sources import Source, Submission, gather, python_advice
from jointpls.local import analyse, check_widths, with_model
from jointpls.notices import InputError, Notice
from jointpls.progress import ShowProgress, progress_bar, unseen
from jointpls.request.datasets import DatasetSpec
from jointpls.result import Result, load

Job = dict[str, Any]
Answer = TypeVar("Answer")

PART_BYTES = 2**20
OUTAGE_SECONDS = 120
RETRY_SECONDS = 1
# The answer to an upload comes once the service has passed the file on to its storage.
STORING = httpx.Timeout(300, connect=10, read=3600)
# A job that ends with one of these was not at fault.
SERVICE_FAULTS = ("internal_error", "worker_lost", "storage_full", "storage_unavailable")
REQUEST_FAULTS = ("job_not_found", "dataset_not_found", "no_results")

log = logging.getLogger(__name__)


class ServiceError(Exception):
    """The service could not be reached, refused a sound request, or did not finish a job."""


class Outage(ServiceError):
    """No answer, or one that says to come back."""


def is_local(url: str) -> bool:
    return urlsplit(url).hostname in ("localhost", "127.0.0.1", "::1")


class Client:
    """A jointpls service.

    Parameters
    ----------
    url : str
        Its address, such as `http://127.0.0.1:8000`.
    token : str
        Yours there.
    on_outage : callable, optional
        Given a message when the service stops answering. It is then tried for two minutes.
    """

    def __init__(
        self, url: str, token: str, *, on_outage: Callable[[str], None] = log.warning
    ) -> None:
        self._http = httpx.Client(
            base_url=f"{url.rstrip('/')}/api/v1",
            headers={"Authorization": f"Bearer {token.strip()}"},
            timeout=httpx.Timeout(300, connect=10),
            # A proxy from the environment must not see what is meant for this machine.
            trust_env=not is_local(url),
            verify=httpx.create_ssl_context(),  # which heeds SSL_CERT_FILE even then
        )
        self._on_outage, self._was_reached = on_outage, False

    def analyse(
        self,
        x: Any = None,
        y: Any = None,
        *,
        blocks: Any = None,
        progress: bool | ShowProgress = True,
        workers: int | None = None,
        **fields: Any,
    ) -> Result:
        """`jointpls.analyse`, computed by the service. The datasets and the job stay there.

        An interrupt cancels the job.

        Parameters
        ----------
        x, y, blocks, progress, **fields
            As for `jointpls.analyse`. `model` may also be the id of one of your jobs there. A model
            that the service does not hold predicts on this machine.
        workers : int, optional
            Only for such a prediction. A service decides on its own cores.

        Raises
        ------
        InputError
            For a fault in the data or the request.
        ServiceError
            For any other.
        """
        fields = {"x": x, "y": y, "blocks": blocks, **fields}
        if (model := fields.get("model")) is not None:
            if not isinstance(model, str) or not model.isalnum() or Path(model).exists():
                fields, fit = with_model(fields)
                assert fit
                if not self._holds(fit):
                    return analyse(progress=progress, workers=workers, **fields | {"model": fit})
                check_widths(fields, fit)
            fields = {"kind": "predict", **fields}
        submission = gather(fields)
        with progress_bar(progress) as show, python_advice(submission):
            return run_there(self, submission, show)

    def result(self, job_id: str, *, progress: bool | ShowProgress = True) -> Result:
        """The result of a job that was submitted earlier, once it has finished.

        Parameters
        ----------
        job_id : str
            As the service lists it, or a result's `id`. An interrupt leaves the job running.
        progress : bool or callable
            As for `analyse`.
        """
        with progress_bar(progress) as show:
            return self._downloaded(self._followed(self.wait(job_id, 0), show), show)

    def close(self) -> None:
        """Close its connections. A `with` block does so too."""
        self._http.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def upload(self, path: Path, spec: DatasetSpec) -> str:
        """Stream the file at `path`, to be read as `spec` says. Returns the dataset's id."""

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
        """Queue the job whose fields, with datasets' ids, are `spec`. A retry queues no second."""
        headers = {"Idempotency-Key": secrets.token_hex()}
        return self._patiently(partial(self._json, "POST", "/jobs", json=spec, headers=headers))

    def wait(self, job_id: str, seconds: float) -> Job:
        """The job with this `job_id`, once it has ended or these `seconds` have passed."""
        return self._patiently(
            partial(self._json, "GET", f"/jobs/{quote(job_id, safe='')}?wait={seconds}")
        )

    def _holds(self, fit: Result) -> bool:
        try:
            return bool(fit.id) and self.wait(fit.id, 0)["state"] == "succeeded"
        except InputError:
            return False

    def _uploaded(self, source: Source) -> str:
        ids = {name: self._uploaded(each) for name, each in source.companions.items()}
        with TemporaryDirectory(prefix="jointpls-") as scratch:
            return self.upload(source.as_file(Path(scratch)), source.spec.model_copy(update=ids))

    def _followed(self, job: Job, show: ShowProgress) -> Job:
        while not job["finished_at"]:
            show(job["progress"]["stage"], job["progress"]["done"], job["progress"]["total"])
            job = self.wait(job["id"], 30 if show is unseen else 0.25)
        return job

    def _downloaded(self, job: Job, show: ShowProgress) -> Result:
        if job["state"] != "succeeded":
            if not job["error"] or job["error"]["code"] in SERVICE_FAULTS:
                raise ServiceError(
                    job["error"]["message"] if job["error"] else "The job was cancelled."
                )
            error = InputError(**job["error"])
            error.warnings = [Notice(**each) for each in job["warnings"]]
            raise error

        def fetch(target: Path) -> None:
            path = f"/jobs/{job['id']}/results.zip"
            with self._request("GET", path) as response, target.open("wb") as file:
                file.writelines(response.iter_bytes())

        show("downloading", 0, 1)
        with TemporaryDirectory(prefix="jointpls-") as scratch:
            self._patiently(partial(fetch, archive := Path(scratch, "results.zip")))
            return load(archive)

    def _patiently(self, call: Callable[[], Answer]) -> Answer:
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
                    self._on_outage(f"Trying again for {OUTAGE_SECONDS} seconds. {outage}")
            time.sleep(RETRY_SECONDS)

    def _json(self, method: str, path: str, **options: Any) -> dict[str, Any]:
        with self._request(method, path, **options) as response:
            response.read()
        try:
            return response.json()
        except ValueError:
            raise ServiceError(self._not_jointpls(response)) from None

    @contextmanager
    def _request(self, method: str, path: str, **options: Any) -> Iterator[httpx.Response]:
        try:
            with self._http.stream(method, path, **options) as response:
                is_problem = response.headers.get("content-type") == "application/problem+json"
                self._was_reached |= response.is_success or is_problem
                failure = Outage if response.status_code in (502, 503, 504) else ServiceError
                if response.is_success:
                    yield response
                elif is_problem:
                    response.read()
                    problem = response.json()
                    if response.status_code in (413, 422) or problem["code"] in REQUEST_FAULTS:
                        raise InputError(problem["code"], problem["detail"])
                    raise failure(problem["detail"])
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
            "as jointpls does. Check the URL (JOINTPLS_URL) and any proxy in front of the service."
        )


def run_there(client: Client, submission: Submission, show: ShowProgress) -> Result:
    """Upload, submit, follow and download."""
    ids: dict[str, str] = {}
    for place, source in submission.sources.items():
        show(f"uploading {source.spec.filename}", len(ids), len(submission.sources))
        ids[place] = client._uploaded(source)
    job = client.submit(submission.with_ids(ids))
    try:
        return client._downloaded(client._followed(job, show), show)
    except KeyboardInterrupt:
        with suppress(ServiceError, InputError):
            client._json("POST", f"/jobs/{job['id']}/cancel", timeout=5)
        raise
    except Outage as outage:
        raise Outage(f"Job {job['id']} was submitted, and can be fetched later. {outage}") from None
