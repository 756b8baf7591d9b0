"""Share a manifest's recordings out between fitting, calibration and the final test, so that no speaker is in two."""

import hashlib
import os
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.random import Generator

from rtmeta.data.manifest import SPLITS, Entry, Manifest
from rtmeta.data.tables import ManifestError

HELD_OUT_SHARE = 0.15


def _check_speakers(manifest: Manifest, entries: Sequence[Entry]) -> None:
    first: dict[str, Entry] = {}
    for entry in entries:
        if (other := first.setdefault(manifest.unit(entry), entry)).split != entry.split:
            raise ManifestError(
                f"the splits leak: speaker {manifest.unit(entry)} is in both {other.split} ({other.place}) "
                f"and {entry.split} ({entry.place})"
            )


def _find_copies(entries: Sequence[Entry]) -> list[tuple[Entry, Entry]]:
    """Pairs of files with the same bytes in different splits. Only files that share a size are read."""
    by_size: dict[int, list[Entry]] = defaultdict(list)
    for entry in entries:
        by_size[os.stat(entry.path).st_size].append(entry)  # noqa: PTH116  pathlib is slow
    first: dict[bytes, Entry] = {}
    copies = []
    for group in by_size.values():
        for entry in group if len({entry.split for entry in group}) > 1 else ():
            with Path(entry.path).open("rb") as file:
                digest = hashlib.file_digest(file, "sha1").digest() + entry.cells.get("channel", "").encode()
            if (other := first.setdefault(digest, entry)).split != entry.split:
                copies.append((other, entry))
    return copies


def _deal(manifest: Manifest, pool: Sequence[Entry], wanted: Sequence[str], random: Generator) -> dict[str, str]:
    """A split for some of the pool's units: each wanted split gets its share of every label, rarest label first."""
    units_of: dict[str, set[str]] = defaultdict(set)
    for entry in pool:
        units_of[entry.label].add(manifest.unit(entry))
    dealt: dict[str, str] = {}
    for label in sorted(units_of, key=lambda label: (len(units_of[label]), label)):
        units = sorted(units_of[label])
        if len(units) <= len(wanted):
            kind = "recording" if manifest.is_of_speakers else "speaker"
            raise ManifestError(
                f"{manifest.name}: {manifest.label_column} {label!r} has {len(units)} {kind}{'s' * (len(units) > 1)}, "
                f"and {len(wanted) + 1} are needed to hold some out; add more, or choose labels with --where"
            )
        held = Counter(dealt[unit] for unit in units if unit in dealt)
        free = [units[number] for number in random.permutation(len(units)) if units[number] not in dealt]
        for split in wanted:
            for _ in range(max(1, round(HELD_OUT_SHARE * len(units))) - held[split]):
                if len(free) > (held["train"] == 0):
                    dealt[free.pop()] = split
        dealt |= dict.fromkeys(free, "train")
    return dealt


def split_manifest(manifest: Manifest, seed: int = 0, held_out: Sequence[str] = SPLITS[1:]) -> Mapping[str, Manifest]:
    """A labelled manifest's `train`, `dev` and `test`. Given splits are kept; those not given are cut from `train`."""
    entries = manifest.entries
    if any(entry.split for entry in entries):
        if others := Counter(entry.split or "(blank)" for entry in entries if entry.split not in SPLITS):
            named = ", ".join(f"{count} in {name}" for name, count in others.most_common(5))
            manifest = manifest.noting(f"Rows left out for a split other than train, dev or test: {named}.")
        entries = [entry for entry in entries if entry.split in SPLITS]
        _check_speakers(manifest, entries)
        for first, second in _find_copies(entries):
            raise ManifestError(
                f"the splits leak: {first.path} ({first.split}) and {second.path} ({second.split}) are the same audio"
            )
    if len(labels := sorted({entry.label for entry in entries})) < 2:
        found = f"every {manifest.label_column} is {labels[0]!r}" if labels else "no row is in train, dev or test"
        raise ManifestError(f"{manifest.name}: {found}, and a model needs two or more classes")
    pool = [entry for entry in entries if entry.split in ("", "train")]
    wanted = [split for split in held_out if not any(entry.split == split for entry in entries)]
    dealt = _deal(manifest, pool, wanted, np.random.default_rng(seed))
    entries = [replace(e, cells=e.cells | {"split": dealt.get(manifest.unit(e), e.split)}) for e in entries]
    if unfitted := sorted(set(labels) - {entry.label for entry in entries if entry.split == "train"}):
        raise ManifestError(f"{manifest.name}: {manifest.label_column} {unfitted[0]!r} has no recording in train")
    if not manifest.is_of_speakers and not all(entry.speaker for entry in entries):
        manifest = manifest.noting(
            "Some recordings name no speaker, and were split one by one: if a voice comes twice, the figures flatter."
        )
    if wanted and (copies := _find_copies(entries)):
        manifest = manifest.noting(f"{copies[0][0].path} and {copies[0][1].path} are the same audio: figures flatter.")
    return {split: replace(manifest, entries=[e for e in entries if e.split == split]) for split in SPLITS}
