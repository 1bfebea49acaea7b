"""An evaluation in one sentence, and as tables."""

from collections.abc import Sequence

from facespace.evaluation.pairs import PairResult
from facespace.evaluation.results import Evaluation, ModelRates, Result
from facespace.method import KEYS
from facespace.report.content import (
    MEASURES,
    Entry,
    Report,
    Sheet,
    Table,
    fine_entry,
    gap_entry,
    percent,
    rate_entry,
)


def evaluation_report(evaluation: Evaluation) -> Report:
    """The content of a report on an evaluation alone."""
    promised = evaluation.results[0].promised
    tables = [] if promised is None else [_promise_table(promised)]
    tables += [_groups_table(evaluation)] if evaluation.groups else []
    summary = _summary(evaluation)
    return Report("Evaluation", summary, evaluation, evaluation.to_dict(), tables=tables)


def _groups_table(evaluation: Evaluation) -> Table:
    rows = []
    for method, groups in evaluation.groups.items():
        for group in groups:
            row = [Entry(group.group or "(none)", method), Entry(f"{group.people:,}")]
            for measure in "far", "frr", "rank1":
                rate, ends = getattr(group, measure), group.intervals.get(measure)
                detail = f"{100 * ends.low:.1f}–{100 * ends.high:.1f}" if ends else ""
                row.append(Entry("–" if rate is None else percent(rate), detail))
            rows.append(row)
    caption = "On the test set, by the probe's group. Each method has one threshold for all groups."
    header = [str(evaluation.by), "People", "FAR %", "FRR %", "Rank-1 %"]
    return Table(f"By {evaluation.by}", header, rows, caption)


def _promise_table(promised: ModelRates) -> Table:
    rows = [[Entry(title), *map(fine_entry, rates)] for title, rates in promised.rows()]
    caption = (
        "On the test set. A gallery checks the model's thresholds on its own people, so its row is "
        "what verify and identify would do. No photo was refused for its quality."
    )
    header = ["Thresholds", "FAR %", "FRR %", "FPIR %", "FNIR %"]
    return Table("The saved model's promise", header, rows, caption)


def rates_in_words(result: Result) -> str:
    """A result's rank-1 rate and error, as words that follow its method's name in a sentence."""
    error = f"an equal error rate of {result.eer:.2%}"
    if result.hter is not None:
        error = f"a half total error rate of {result.hter:.2%}"
    return (
        f"names the right person for {result.rank1:.2%} of enrolled people's test images, "
        f"with {error}"
    )


def rates_table(evaluation: Evaluation) -> Table:
    """The table of each method's and each control's rates on the test set."""
    measures = _measures(evaluation)
    labelled = [(result, "") for result in evaluation.results]
    labelled += [(result, "control") for result in evaluation.controls]
    rows = []
    for result, kind in labelled:
        rates = [rate_entry(result, measure) for measure in measures]
        rows.append([Entry(result.method, kind), *rates])
    caption = "Small print gives 95% intervals, from resampling people."
    if "hter" in measures:
        caption += " HTER, FAR and FRR are at the validation set's equal-error threshold."
    if evaluation.controls:
        caption += " A control is the same chain without ICA."
    header = ["Method", *(f"{MEASURES[measure]} %" for measure in measures)]
    return Table("On the test set", header, rows, caption)


def differences_table(evaluation: Evaluation) -> Table:
    """The table of paired differences between methods."""
    measures = list(evaluation.comparisons[0].differences)
    rows = []
    for comparison in evaluation.comparisons:
        gaps = [gap_entry(comparison.differences[measure]) for measure in measures]
        rows.append([Entry(comparison.first, f"minus {comparison.second}"), *gaps])
    caption = (
        "In percentage points. Both methods are resampled with the same people; an interval that "
        "spans zero leaves the order open."
    )
    header = ["Methods", *(MEASURES[measure] for measure in measures)]
    return Table("Paired differences", header, rows, caption)


def settings_table(results: Sequence[Result | PairResult]) -> Table:
    """The table of settings, with a row for each key and a column for each method."""
    rows = []
    for key in KEYS:
        values = [_as_typed(result.settings.get(key, "–")) for result in results]
        rows.append([Entry(key), *map(Entry, values)])
    header = ["Key", *(result.method for result in results)]
    return Table("Every setting", header, rows, "Sizes are those really used, on the first split.")


def results_sheet(evaluation: Evaluation) -> Sheet:
    """The content of results.csv: rates as fractions, their intervals, and the settings."""
    header = ["method", "control"]
    for measure in MEASURES:
        header += [measure, f"{measure}_low", f"{measure}_high"]
    header += ["failed", *KEYS]

    rows = []
    for place, result in enumerate(evaluation.results + evaluation.controls):
        is_control = place >= len(evaluation.results)
        row: list[object] = [result.method, is_control]
        for measure in MEASURES:
            low, high = result.intervals.get(measure, (None, None))
            row += [getattr(result, measure), low, high]
        row.append(result.failed)
        row += [result.settings.get(key) for key in KEYS]
        rows.append(row)
    return Sheet(header, rows)


def _measures(evaluation: Evaluation) -> list[str]:
    """The measures that this evaluation has. HTER, FAR and FRR need a validation set."""
    return [measure for measure in MEASURES if measure in evaluation.results[0].intervals]


def _as_typed(value: object) -> str:
    """A setting's value as a user would type it, with true and false in lower case."""
    return str(value).lower() if isinstance(value, bool) else str(value)


def _summary(evaluation: Evaluation) -> str:
    """A sentence that names the method with the least error, and every rival that may equal it.

    The error is the HTER where there is a validation set, as in the figures. No control wins.
    """
    measure = "eer" if evaluation.results[0].hter is None else "hter"
    best, *others = sorted(evaluation.results, key=lambda result: getattr(result, measure))
    sentence = f"{best.method} {rates_in_words(best)}"
    if not others:
        return f"{sentence}."
    close = [other for other in others if best.minus(other, measure).verdict("lower") != "holds"]
    if not close:
        return f"{sentence}, clearly the lowest here."
    *first, last = (other.method for other in close)
    rivals = f"{', '.join(first)} and {last}" if first else last
    return f"{sentence}: the lowest here, but too close to call against {rivals}."
