"""Settings from `STAPES_…` environment variables."""

from pathlib import Path
from typing import Self

import platformdirs
from pydantic import Field
from pydantic_settings import BaseSettings, SettingsConfigDict

from stapes_core.blobs import BlobStore


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="STAPES_", env_ignore_empty=True)

    home: Path = Field(default_factory=lambda: platformdirs.user_data_path("stapes"))
    url: str | None = None
    token: str | None = None
    database_url: str | None = None
    broker_url: str | None = None

    @classmethod
    def load(cls, home: Path | str | None = None, url: str | None = None) -> Self:
        """What is passed wins over the environment, so a given home is not overruled by a URL."""
        settings = cls()
        return settings.model_copy(
            update={
                "home": Path(home or settings.home).expanduser().resolve(),
                "url": url or (None if home else settings.url),
            }
        )

    @property
    def blobs(self) -> BlobStore:
        return BlobStore(self.home / "artifacts")
