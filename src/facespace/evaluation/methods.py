"""The methods of one run: each under a label of its own, and the ICA methods with controls."""

from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from typing import Any

from facespace.errors import RequestError
from facespace.method import Method, MethodSource, load_method

MethodSources = MethodSource | Iterable[MethodSource] | Mapping[str, MethodSource]


def load_methods(sources: MethodSources | None, settings: Mapping[str, Any] | None) -> list[Method]:
    """One method, several, or several under labels. One that is given twice counts once."""
    if isinstance(sources, Mapping):
        return [
            load_method(source, settings).variant(name=checked_label(label))
            for label, source in sources.items()
        ]
    if sources is None:
        return []
    # A scikit-learn pipeline can be iterated too, and is one method.
    is_one = isinstance(sources, str | Method) or hasattr(sources, "transform")
    listed: Iterable[Any] = sources if isinstance(sources, Iterable) and not is_one else [sources]
    return list(dict.fromkeys(load_method(source, settings) for source in listed))


def checked_label(label: object) -> str:
    """A user's label for a method or a data set, which must be text that shows."""
    if not isinstance(label, str) or not label.strip():
        raise RequestError(f"A label must be text that is not empty, and {label!r} is not.")
    return label


def free_name(name: str, taken: Collection[str]) -> str:
    """The name or, if it is taken, the name with a number after it."""
    free, number = name, len(taken)
    while free in taken:
        number += 1
        free = f"{name} ({number})"
    return free


def named_apart(methods: Iterable[Method], taken: Iterable[str] = ()) -> list[Method]:
    """The methods, each under a name of its own that is not `taken`."""
    names, named = set(taken), []
    for method in methods:
        named.append(method.variant(name=free_name(method.name, names)))
        names.add(named[-1].name)
    return named


def without_ica(method: Method) -> Method | None:
    """The same chain without ICA, or None if it has no ICA.

    Codes get their filters from PCA. In a projection, architecture 2 rotates whitened PCA, and
    architecture 1 plain PCA.
    """
    changes: dict[str, Any] = {}
    if method.features in ("codes", "fused") and method.filters == "ica":
        changes["filters"] = "pca"
    if method.ica != "none":
        whiten = method.architecture == 2
        changes |= {"ica": "none", "whiten": whiten, "architecture": 2, "scale": "unit"}
    return method.variant(name=f"{method.name} without ICA", **changes) if changes else None


def chain_key(method: Method) -> Hashable:
    """A value that is equal for methods that are the same chain, whatever they are called."""
    return method.up_to("features"), tuple(method.settings().values())


def controls_of(methods: Sequence[Method]) -> dict[str, Method]:
    """Each ICA method's control, under that method's name. It may be one of `methods` itself."""
    asked = {chain_key(method): method for method in reversed(methods)}
    names = {method.name for method in methods}
    controls = {}
    for method in methods:
        if control := without_ica(method):
            control = control.variant(name=free_name(control.name, names))
            controls[method.name] = asked.get(chain_key(control), control)
    return controls


def with_controls(methods: Sequence[Method]) -> list[Method]:
    """The methods, and after them those of their controls that are not among them."""
    return list(dict.fromkeys([*methods, *controls_of(methods).values()]))


def light_notes(methods: Sequence[Method]) -> dict[str, str]:
    """A note for each own extractor that sees the faces in another light than a preset does."""
    presets = [m for m in methods if m.extractor is None and m.features in ("pixels", "gabor")]
    presets += [m for m in methods if m.features == "codes"]
    notes = {}
    for method in methods:
        other = next((preset for preset in presets if preset.light != method.light), None)
        if method.extractor is not None and other and "light" not in method.fixed:
            notes[method.name] = (
                f"It gets the faces with light={method.light}, and {other.name} with "
                f"light={other.light}. To compare like with like, set light for all methods."
            )
    return notes
