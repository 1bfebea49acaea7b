"""An evaluation in a sentence or two, for the top of its page."""

from typing import Any

from facespace.evaluation.evaluation import Evaluation
from facespace.evaluation.results import Result

_LEVEL = 0.05


def summary(evaluation: Evaluation[Any]) -> str:
    """Name the method with the least error, each rival that may equal it, and any better control.

    The error is the HTER where there is a validation set, as in the figures.
    """
    if evaluation.on_pairs:
        best = max(evaluation.results, key=lambda result: result.accuracy)
        return f"{best.method} decides {best.accuracy:.2%} of the pairs correctly."
    if not evaluation.on_splits:
        first = evaluation.results[0]
        return f"{first.method} accepts {first.far:.3%} of {first.pairs:,} pairs of strangers."

    measure = evaluation.results[0].error_measure
    best = min(evaluation.results, key=lambda result: getattr(result, measure))
    sentence = f"{best.method} {rates_in_words(best)}{_standing(evaluation, best)}."
    control = min(evaluation.controls, key=lambda result: getattr(result, measure), default=best)
    if getattr(control, measure) < getattr(best, measure):
        sentence += f" The control {control.method} errs less, at {getattr(control, measure):.2%}."
    return sentence


def _standing(evaluation: Evaluation, best: Result) -> str:
    """How the best method stands among the others, by the corrected p-values."""
    if len(evaluation.results) == 1:
        return ""
    close = [
        record["second"] if record["first"] == best.method else record["first"]
        for record in evaluation.difference_records(None, controls=False)
        if best.method in (record["first"], record["second"]) and record["p_holm"] >= _LEVEL
    ]
    if not close:
        return ", clearly the lowest of the methods"
    *first, last = close
    rivals = f"{', '.join(first)} and {last}" if first else last
    return f": the lowest of the methods, but too close to call against {rivals}"


def rates_in_words(result: Result) -> str:
    """A result's rank-1 rate and error, as words that follow its method's name in a sentence."""
    error = f"an equal error rate of {result.eer:.2%}"
    if result.hter is not None:
        error = f"a half total error rate of {result.hter:.2%}"
    return (
        f"names the right person for {result.rank1:.2%} of enrolled people's test images, "
        f"with {error}"
    )
