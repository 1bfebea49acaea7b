"""An evaluation in one sentence, and as tables."""

from facespace.evaluation.results import Evaluation, Result
from facespace.method import KEYS
from facespace.report.content import (
    MEASURES,
    Entry,
    Report,
    Sheet,
    Table,
    gap_entry,
    rate_entry,
)


def evaluation_report(evaluation: Evaluation) -> Report:
    return Report("Evaluation", _summary(evaluation), evaluation, evaluation.to_dict())


def rates_in_words(result: Result) -> str:
    return (
        f"names the right person for {result.rank1:.1%} of enrolled people's test images, "
        f"with an equal error rate of {result.eer:.1%}"
    )


def rates_table(evaluation: Evaluation) -> Table:
    measures = _measures(evaluation)
    labelled = [(result, "") for result in evaluation.results]
    labelled += [(result, "control") for result in evaluation.controls]
    rows = [
        [Entry(result.method, kind), *(rate_entry(result, measure) for measure in measures)]
        for result, kind in labelled
    ]
    caption = "Small print gives 95% intervals, from resampling people."
    if "hter" in measures:
        caption += " HTER, FAR and FRR are at the validation set's equal-error threshold."
    if evaluation.controls:
        caption += " A control is the same chain without ICA."
    header = ["Method", *(f"{MEASURES[measure]} %" for measure in measures)]
    return Table("On the test set", header, rows, caption)


def differences_table(evaluation: Evaluation) -> Table:
    measures = list(evaluation.comparisons[0].differences)
    rows = [
        [Entry(c.first, f"minus {c.second}"), *(gap_entry(c.differences[m]) for m in measures)]
        for c in evaluation.comparisons
    ]
    caption = (
        "In percentage points. Both methods are resampled with the same people; an interval that "
        "spans zero leaves the order open."
    )
    return Table(
        "Paired differences", ["Methods", *map(MEASURES.__getitem__, measures)], rows, caption
    )


def settings_table(evaluation: Evaluation) -> Table:
    results = evaluation.results + evaluation.controls
    rows = [
        [Entry(key), *(Entry(_as_typed(result.settings.get(key, "–"))) for result in results)]
        for key in KEYS
    ]
    header = ["Key", *(result.method for result in results)]
    return Table("Every setting", header, rows, "Sizes are those really used, on the first split.")


def results_sheet(evaluation: Evaluation) -> Sheet:
    """Rates as fractions, each with its interval; then the settings."""
    rates = [f"{measure}{end}" for measure in MEASURES for end in ("", "_low", "_high")]
    rows = [
        [
            result.method,
            place >= len(evaluation.results),
            *(
                value
                for m in MEASURES
                for value in (getattr(result, m), *result.intervals.get(m, (None, None)))
            ),
            result.failed,
            *map(result.settings.get, KEYS),
        ]
        for place, result in enumerate(evaluation.results + evaluation.controls)
    ]
    return Sheet(["method", "control", *rates, "failed", *KEYS], rows)


def _measures(evaluation: Evaluation) -> list[str]:
    return [measure for measure in MEASURES if measure in evaluation.results[0].intervals]


def _as_typed(value: object) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)


def _summary(evaluation: Evaluation) -> str:
    """The method with the least EER, and whether its lead over the next is beyond doubt."""
    best, *others = sorted(evaluation.results + evaluation.controls, key=lambda r: r.eer)
    if not others:
        return f"{best.method} {rates_in_words(best)}."
    close = [other for other in others if best.minus(other, "eer").verdict("lower") != "holds"]
    if not close:
        return f"{best.method} {rates_in_words(best)}, clearly the lowest here."
    return (
        f"{best.method} {rates_in_words(best)}: the lowest here, "
        f"but too close to call against {close[0].method}."
    )
