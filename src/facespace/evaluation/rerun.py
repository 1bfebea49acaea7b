"""The command that evaluates one method again, on the same faces and splits.

Paths are absolute, so that it runs from any folder. What exists only in memory has no command.
"""

import os
import shlex
from pathlib import Path

from facespace.datasets import PROTOCOLS, Faces
from facespace.embedders import NetworkSource
from facespace.evaluation.experiment import Experiment, ProtocolSource
from facespace.evaluation.results import Result
from facespace.images import DetectorSource
from facespace.method import KEYS, PRESETS, Method

# A size that is set is refused where a preset's own would shrink, so these are set only if need be.
_SIZES = "pca", "keep"


def rerun_options(
    faces: Faces | str | Path,
    protocol: ProtocolSource,
    align: str,
    detector: DetectorSource,
    network: NetworkSource,
    experiment: Experiment,
) -> list[str] | None:
    """The words that give `facespace evaluate` these arguments, or None if there are none."""
    if isinstance(faces, str | os.PathLike):
        words = [_absolute(faces)]
    elif isinstance(faces, Faces) and faces.origin:
        path, pattern = faces.origin
        words = [str(path), *(["--pattern", pattern] if pattern else [])]
    else:
        return None

    if isinstance(protocol, str | Path):
        words += ["--protocol", _protocol_words(protocol)]
    elif protocol is not None:
        return None

    # The environment may have chosen the detector, and need not be the same next time.
    if detector is None and experiment.to_dict()["detector"]:
        detector = os.environ.get("FACESPACE_DETECTOR") or None
    for option, file in ("--detector", detector), ("--network", network):
        if isinstance(file, str | os.PathLike):
            words += [option, "haar" if file == "haar" else _absolute(file)]
        elif file is not None:
            return None
    return [*words, "--align", align, "--seed", str(experiment.seed)]


def rerun_command(method: Method, result: Result, options: list[str] | None) -> str | None:
    """The command for a method: the nearest preset under its label, and each key that differs."""
    if options is None or method.extractor is not None:
        return None

    def differing(preset: Method) -> list[str]:
        return [k for k in KEYS if k in method.fixed or getattr(preset, k) != getattr(method, k)]

    def distance(preset: Method) -> tuple[int, int, bool]:
        keys = differing(preset)
        sizes = [key for key in keys if key in _SIZES and key not in method.fixed]
        return len(sizes), len(keys), preset.name != method.name

    preset = min(PRESETS.values(), key=distance)
    labelled = preset.name if preset.name == method.name else f"{method.name}={preset.name}"
    words = ["facespace", "evaluate", *options, "--method", labelled]
    for key in differing(preset):
        value = getattr(method, key)
        if key in _SIZES and key not in method.fixed:
            value = result.settings[key]
        elif key == "network" and Path(value).is_file():
            value = _absolute(value)
        words += ["--set", f"{key}={value}"]
    return shlex.join(words)


def _protocol_words(protocol: str | Path) -> str:
    """A protocol's name, or its file. A published protocol may name a folder after a colon."""
    name, _, argument = str(protocol).partition(":")
    if isinstance(protocol, Path) or name.strip().lower() not in PROTOCOLS:
        return _absolute(protocol)
    takes_folder = "FOLDER" in PROTOCOLS[name.strip().lower()]
    return f"{name}:{_absolute(argument.strip())}" if takes_folder and argument else protocol


def _absolute(path: str | os.PathLike[str]) -> str:
    return str(Path(path).expanduser().absolute())
