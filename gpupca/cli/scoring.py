"""A fit as the command keeps it: one model for each group, saved in one file."""

import json
import tempfile
import zipfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

import gpupca
from gpupca.cli.groups import is_usable, split
from gpupca.cli.tables import Batch, Table

_MANIFEST = "gpupca-fit.json"


@dataclass(frozen=True)
class Fits:
    models: dict[str | None, gpupca.Model]  # under None alone, without groups
    group_by: str | None = None
    na: Sequence[str] = ()  # kept so that a code such as -200 is never scored as a value

    @property
    def fills(self) -> bool:
        return next(iter(self.models.values())).missing != "error"

    def score_names(self) -> list[str]:
        first = next(iter(self.models.values()))
        if first.whiten == "zca":
            return first.feature_names or [f"x{i}" for i in range(first.n_features)]
        most = max(model.n_components for model in self.models.values())
        return [f"PC{i + 1}" for i in range(most)]

    def save(self, path: Path) -> None:
        """Without groups, a file that `gpupca.load` reads. With them, a zip of such files."""
        if self.group_by is None:
            self.models[None].save(path)
        with zipfile.ZipFile(path, "a") as archive, tempfile.TemporaryDirectory() as folder:
            for index, model in enumerate(self.models.values() if self.group_by else ()):
                model.save(Path(folder, "model.npz"))
                archive.write(Path(folder, "model.npz"), f"{index}.npz")
            manifest = {"group_by": self.group_by, "groups": list(self.models), "na": self.na}
            archive.writestr(_MANIFEST, json.dumps(manifest))

    @classmethod
    def load(cls, path: Path) -> Self:
        try:
            with zipfile.ZipFile(path) as archive, tempfile.TemporaryDirectory() as folder:
                if _MANIFEST not in archive.namelist():
                    return cls({None: gpupca.load(path)})
                manifest = json.loads(archive.read(_MANIFEST))
                models = {
                    key: gpupca.load(path if key is None else archive.extract(f"{i}.npz", folder))
                    for i, key in enumerate(manifest["groups"])
                }
                return cls(models, manifest["group_by"], manifest["na"])
        except (zipfile.BadZipFile, KeyError):
            raise ValueError(f"{path} is not a model: make one with `gpupca fit --model`") from None


def score(fits: Fits, table: Table, columns: Sequence[str]) -> Iterator[Batch]:
    """Every row's labels and scores, in order. A row that cannot be scored gets gaps."""
    unwanted, width = {*columns, *table.filler}, len(fits.score_names())
    labels = [name for name in table.names if name not in unwanted]
    for batch in table.batches(columns, labels):
        scores = np.full((len(batch.rows), width), np.nan, batch.values.dtype)
        usable = is_usable(np.isnan(batch.values), fits.fills)
        for key, members in split(batch, fits.group_by, fits.na):
            rows = np.arange(len(usable))[members][usable[members]]
            if key in fits.models and len(rows):
                values = batch.values if len(rows) == len(usable) else batch.values[rows]
                part = fits.models[key].transform(values, progress=False)
                scores[rows, : part.shape[1]] = part
        yield Batch(scores, batch.labels, batch.rows)
