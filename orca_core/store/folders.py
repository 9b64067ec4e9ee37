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
    """Makes, keeps and discards them. It travels to workers, which write to the store."""

    place: locations.Place

    def make(self) -> str:
        """A fresh local folder: in the store if that is on a disk."""
        root = scratch().name if locations.is_url(self.place.url) else self.place.url
        key = f"files/{secrets.token_hex(16)}"
        with open_bucket(locations.Place(root)).doing("make", key):
            os.makedirs(folder := f"{root}/{key}")
        return folder

    def keep(self, folder: str) -> str:
        """Make a folder's files durable, and give where they now are."""
        names = locations.walk(folder)
        if self.place.url == MEMORY or not names:
            return folder
        bucket, key = open_bucket(self.place), f"files/{os.path.basename(folder)}"
        with bucket.doing("write", key):
            if locations.is_url(self.place.url):
                client, prefix = locations.connect(bucket.location(key), self.place.options)
                for name in names:  # given a path, the client streams the file in parts
                    client.put(f"{prefix}/{name}", Path(folder, name))
                self.discard(folder)
            else:
                paths = [f"{folder}/{name}" for name in names]
                for path in {
                    *paths,
                    *map(os.path.dirname, paths),
                    folder,
                    bucket.location("files"),
                }:
                    sync(path)
        return bucket.location(key)

    def discard(self, folder: str) -> None:
        """Remove the folder of a call that failed."""
        if os.path.isdir(folder):
            shutil.rmtree(folder)
