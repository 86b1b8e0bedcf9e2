"""Every JOINTPLS_ setting."""

import re
from pathlib import Path
from typing import Literal
from urllib.parse import unquote, urlsplit

from platformdirs import user_data_path
from pydantic import Field, field_validator
from pydantic_settings import BaseSettings, SettingsConfigDict

from jointpls.limits import MAX_FILE_BYTES
from jointpls.machine import available_cores

PREFIX = "JOINTPLS_"
S3_URL = re.compile(r"s3://[\w.-]+(/[\w=-][\w.=-]*)*/?", re.ASCII)


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix=PREFIX, env_ignore_empty=True)

    home: Path = Field(default_factory=lambda: user_data_path("jointpls"))
    # URLs can hold passwords, so they stay out of any repr.
    database_url: str | None = Field(None, repr=False)
    broker_url: str | None = Field(None, repr=False)
    storage_url: str | None = Field(None, repr=False)
    host: str = "127.0.0.1"
    port: int = Field(8000, ge=0, le=65535)
    workers: int = Field(default_factory=available_cores, ge=0)
    url: str | None = Field(None, repr=False)
    token: str | None = Field(None, repr=False)
    lease_seconds: float = Field(30, ge=1, allow_inf_nan=False)
    task_seconds: float = Field(12 * 3600, ge=1, allow_inf_nan=False)
    worker_memory_bytes: int | None = Field(None, ge=1)
    cache_bytes: int = Field(50 * 2**30, ge=1)
    retention_days: float | None = Field(None, gt=0, allow_inf_nan=False)
    max_upload_bytes: int = Field(MAX_FILE_BYTES, ge=1)
    max_unfinished_jobs: int = Field(10_000, ge=1)
    max_stored_bytes: int = Field(2**40, ge=1)
    metrics_token: str | None = Field(None, repr=False)
    log_format: Literal["text", "json"] = "text"

    @property
    def token_file(self) -> Path:
        return self.home / "token"

    def kept_token(self) -> str | None:
        """The first user's token, if `serve` has had to make one up."""
        return self.token_file.read_text().strip() if self.token_file.exists() else None

    @property
    def cache_folder(self) -> Path:
        return self.home / "cache"

    @property
    def s3_url(self) -> str | None:
        return self.storage_url if self.storage_url and S3_URL.fullmatch(self.storage_url) else None

    @property
    def storage_folder(self) -> Path:
        if self.storage_url is None:
            return self.home / "blobs"
        if self.storage_url.startswith("file://"):
            return Path(unquote(urlsplit(self.storage_url).path))
        return Path(self.storage_url)

    @field_validator("home")
    @classmethod
    def _absolute(cls, home: Path) -> Path:
        return home.expanduser().absolute()

    @field_validator("database_url")
    @classmethod
    def _known_database(cls, url: str | None) -> str | None:
        return _starting(
            url, "postgresql://", "postgres://", "postgresql+psycopg://", "sqlite:////"
        )

    @field_validator("broker_url")
    @classmethod
    def _known_broker(cls, url: str | None) -> str | None:
        return _starting(url, "redis://", "rediss://")

    @field_validator("url")
    @classmethod
    def _web_address(cls, url: str | None) -> str | None:
        return _starting(url, "http://", "https://")

    @field_validator("storage_url")
    @classmethod
    def _known_storage(cls, url: str | None) -> str | None:
        if url and not url.startswith(("/", "file:///")) and not S3_URL.fullmatch(url):
            raise ValueError(
                "must be s3://bucket/prefix, or the absolute path of a folder that the API and "
                "all workers share."
            )
        return url

    @field_validator("token", "metrics_token")
    @classmethod
    def _fits_a_header(cls, token: str | None) -> str | None:
        if token and not all("!" <= character <= "~" for character in token):
            raise ValueError("must be ASCII letters, digits and punctuation, without spaces.")
        return token


def _starting(url: str | None, *schemes: str) -> str | None:
    if url and not url.startswith(schemes):
        raise ValueError(f"must start with {' or '.join(schemes)}")
    return url
