"""Settings from `STAPES_…` environment variables."""

from pathlib import Path
from typing import Literal, Self

import platformdirs
from pydantic import Field, ValidationError
from pydantic_settings import BaseSettings, SettingsConfigDict

from stapes_core.blobs import BlobStore
from stapes_core.errors import StapesError, describe_invalid

DEFAULT_URL = "http://127.0.0.1:8000"  # where `stapes serve` listens


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="STAPES_", env_ignore_empty=True)

    home: Path = Field(default_factory=lambda: platformdirs.user_data_path("stapes"))
    url: str | None = None
    token: str | None = None
    worker_token: str | None = None
    agent_token: str | None = None
    database_url: str | None = None
    broker_url: str | None = None
    cache_limit_gb: float = Field(20, ge=0, allow_inf_nan=False)
    gpu: bool | None = Field(None, description="Default: if there is one, and its extra is here")
    log_format: Literal["text", "json"] = "text"
    job_folder: Path | None = Field(None, description="What a runner tells its job process")

    @classmethod
    def load(cls, home: Path | str | None = None, url: str | None = None) -> Self:
        """What is passed wins over the environment, so a given home is not overruled by a URL."""
        try:
            settings = cls()
        except ValidationError as error:
            named = [e | {"loc": [f"STAPES_{e['loc'][0]}".upper()]} for e in error.errors()]
            raise StapesError(describe_invalid(named)) from None
        return settings.model_copy(
            update={
                "home": Path(home or settings.home).expanduser().resolve(),
                "url": url or (None if home else settings.url),
            }
        )

    @property
    def uses_postgres(self) -> bool:
        return (self.database_url or "").startswith("postgres")

    @property
    def blobs(self) -> BlobStore:
        return BlobStore(self.job_folder or self.home / "artifacts")
