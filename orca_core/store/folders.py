"""The folders that calls get from `orca.output_dir()`."""

import os
import secrets
import shutil
from dataclasses import dataclass
from pathlib import Path

from orca_core.model import locations
from orca_core.model.files import scratch
from orca_core.store.bucket import MEMORY, open_bucket, sync


@dataclass(frozen=True)
class OutputFolders:
    """Makes, keeps and discards them. It travels to workers, which write to the store themselves."""

    place: locations.Place

    def make(self) -> str:
        """A fresh local folder: in the store if that is on a disk."""
        root = scratch().name if locations.is_url(self.place.url) else self.place.url
        with locations.reading(root):
            os.makedirs(folder := f"{root}/files/{secrets.token_hex(16)}")
        return folder

    def keep(self, folder: str) -> str:
        """Make a folder's files durable, and give where they now are."""
        names = locations.walk(folder)
        if self.place.url == MEMORY or not names:
            return folder
        if not locations.is_url(self.place.url):
            for path in (*(f"{folder}/{name}" for name in names), folder, os.path.dirname(folder)):
                sync(path)
            return folder
        bucket, key = open_bucket(self.place), f"files/{os.path.basename(folder)}"
        for name in names:
            bucket.put(f"{key}/{name}", Path(folder, name).read_bytes())
        self.discard(folder)
        return bucket.location(key)

    def discard(self, folder: str) -> None:
        """Remove the folder of a call that failed."""
        if os.path.isdir(folder):
            shutil.rmtree(folder)
