"""The library's results as lines and tables."""

from typing import Any

from facespace.cli.output import note, one_in, percent, print_table, say
lazy from facespace.comparison import Likeness
lazy from facespace.evaluation.experiment import Experiment
lazy from facespace.evaluation.pairs import PairEvaluation
lazy from facespace.evaluation.results import Evaluation, Result
lazy from facespace.evaluation.score_summary import ScoreSummary
lazy from facespace.gallery.answers import Identification, Verification
lazy from facespace.metrics import Difference

_IN_A_GALLERY = (
    "A gallery checks these thresholds on its own people. They are stricter until it has 10."
)


def show_experiment(experiment: Experiment) -> None:
    protocol = experiment.protocol
    size = f"{len(protocol.faces):,} images of {len(experiment.people):,} people"
    say(f"{size}. {experiment.acquired.alignment}")
    say(f"Protocol {protocol.name}: {protocol.description}")
    note(experiment.notes)


def show_evaluation(evaluation: Evaluation | PairEvaluation) -> None:

    if isinstance(evaluation, PairEvaluation):
        _show_pairs(evaluation)
        return
    results = evaluation.results + evaluation.controls
    columns = {"Rank-1 %": "rank1", "EER %": "eer"}
    if results[0].hter is not None:
        columns |= {"FAR %": "far", "FRR %": "frr", "HTER %": "hter"}
    say()
    print_table(
        ["Method", *columns],
        [[r.method, *(_rate(r, measure) for measure in columns.values())] for r in results],
    )
    say()
    say("In brackets: 95% intervals, from resampling people.")
    if results[0].hter is not None:
        say("FAR, FRR and HTER are of the test set, at the validation set's threshold.")
    if promised := results[0].promised:
        say()
        print_table(
            ["The saved model's thresholds", "FAR %", "FRR %", "FPIR %", "FNIR %"],
            [[title, *(percent(rate, 3) for rate in rates)] for title, rates in promised.rows()],
        )
    if evaluation.comparisons:
        say()
        print_table(
            ["Paired difference, in points", "Rank-1", "EER"],
            [
                [f"{c.first} - {c.second}", *(_gap(c.differences[m]) for m in ("rank1", "eer"))]
                for c in evaluation.comparisons
            ],
        )
    _show_groups(evaluation)
    for kind in dict.fromkeys(curve.meaning for curve in evaluation.curves):
        rows = [
            [curve.method, f"{level:g}", *(_rate(point, measure) for measure in columns.values())]
            for curve in evaluation.curves
            for level, point in zip(curve.levels, curve.results, strict=True)
            if curve.meaning == kind
        ]
        say(f"\n{kind}:")
        print_table(["Method", "Level", *columns], rows)
    note(f"{result.method}: {text}" for result in evaluation.results for text in result.notes)


def _show_groups(evaluation: Evaluation) -> None:
    rows = []
    for method, groups in evaluation.groups.items():
        for group in groups:
            row = [method, group.group or "(none)", str(group.people)]
            for measure in "far", "frr", "rank1":
                ends = group.intervals.get(measure)
                detail = f" ({100 * ends.low:.1f}-{100 * ends.high:.1f})" if ends else ""
                row.append(percent(getattr(group, measure)) + detail)
            rows.append(row)
    if rows:
        say("\nEach group of probes, at the one threshold that all share:")
        header = ["Method", str(evaluation.by), "People", "FAR %", "FRR %", "Rank-1 %"]
        print_table(header, rows, text=2)


def _show_pairs(evaluation: PairEvaluation) -> None:
    rows = []
    for result in evaluation.results:
        rates = map(percent, (result.accuracy, result.standard_error, result.eer))
        rows.append([result.method, *rates, f"{result.failed_pairs:,}"])
    say()
    print_table(["Method", "Accuracy %", "Standard error", "EER %", "Failed pairs"], rows)
    say()
    say(evaluation.how_measured)
    if any(result.failed_pairs for result in evaluation.results):
        say("A failed pair has an image that gave no face, and is never accepted.")
    first = evaluation.results[0]
    if first.threshold is not None:
        say(
            f"At the saved model's own threshold, {first.threshold:.4g}, the FAR is "
            f"{percent(first.far, 3)}% (it promises {percent(first.promised_far, 3)}%) and the "
            f"FRR is {percent(first.frr, 3)}%."
        )
    note(f"{result.method}: {text}" for result in evaluation.results for text in result.notes)


def show_scores(summary: ScoreSummary) -> None:
    point = summary.equal_error
    say(
        f"{point.genuine_count:,} genuine and {point.impostor_count:,} impostor scores; "
        f"{summary.failed.total:,} failures to acquire."
    )
    points = {"Equal error": point, "Least HTER": summary.min_hter}
    points |= {f"FAR {far:g}": found for far, found in summary.at_far.items()}
    if summary.test:
        points["Test file, at equal error"] = summary.test
    say()
    header = ["FAR %", "FRR %", "HTER %"]
    has_failures = summary.failed.total or (summary.test_failed and summary.test_failed.total)
    if has_failures:
        header = ["FMR %", "FNMR %", "HTER %", "FAR %", "FRR %"]
    rows = []
    for name, found in points.items():
        failed = (found is summary.test and summary.test_failed) or summary.failed
        rates = found.far, found.frr, found.rate, *failed.counted_in(found)
        title = name.replace("FAR", "FMR") if has_failures else name
        rows.append([title, f"{found.threshold:.6g}", *map(percent, rates[: len(header)])])
    print_table(["Operating point", "Threshold", *header], rows)
    say()
    say(f"EER {percent(point.rate)}%. AUC {summary.auc:.4f}.")
    if has_failures:
        say(
            "FAR and FRR count the failures as rejections, and the other figures leave them out. "
            f"With them, as in a report, the EER is {percent(summary.eer_with_failures)}%."
        )
    if cmc := summary.cmc:
        ranks = [
            f"rank {rank}: {percent(cmc[rank - 1])}%" for rank in (1, 5, 10) if rank <= len(cmc)
        ]
        say(f"Identified within {', '.join(ranks)}.")
    if search := summary.open_set:
        say(
            f"Open set, at threshold {search.threshold:.6g}: FPIR {percent(search.fpir)}%, "
            f"FNIR {percent(search.fnir)}%."
        )
    note(summary.notes)


def show_model(model: dict[str, Any]) -> None:
    """A model's summary. A gallery's has "promise" too, on how it has changed the thresholds."""
    say(
        f"Method {model['method']}, {model['dimensions']} values a template, alignment "
        f"{model['align']}; trained on {model['images']:,} images of {model['people']:,} people."
    )
    say(
        f"verify accepts an impostor at most {one_in(model['far'])} times (FAR {model['far']:.2g}, "
        f"threshold {model['threshold']:.4g} for one photo); identify names a stranger at most "
        f"{one_in(model['fpir'])} times (FPIR {model['fpir']:g})."
    )
    if model["expected_frr"] is None:
        say("Too few people had photos of two moments, so the rate of false rejections is unknown.")
    else:
        say(
            f"With one photo enrolled, and photos like the calibration's, expect about "
            f"{model['expected_frr']:.1%} of true claims to be rejected. More photos lower that."
        )
    people, least = model["calibration_people"], model["supported_far"]
    say(f"The {people:,} people of the calibration can show a FAR down to {least:.2g}.")
    if model["far"] < least:
        say("Below that the threshold is extrapolated, on the strict side.")
    say(model.get("promise", _IN_A_GALLERY))
    note(model["notes"])


def verdict(answer: Verification) -> str:
    outcome = "Accepted" if answer.accepted else "Rejected"
    return f"{outcome} as {answer.name}: {evidence(answer)}"


def identity(answer: Identification) -> str:
    if answer.score is None:
        return "unknown (nobody is enrolled)"
    return f"{'unknown' if answer.name is None else answer.name}: {evidence(answer)}"


def evidence(answer: Verification | Identification | Likeness) -> str:
    """The figures behind an answer, and any advice on the photo."""
    figures = f"score {answer.score:.4g}, threshold {answer.threshold:.4g}"
    figures = f"{figures}, a stranger's chance {one_in(answer.chance)}"
    if answer.advice is None:
        return figures
    return f"{figures}. In this photo, {answer.advice}"


def _rate(result: Result, measure: str) -> str:
    value = percent(getattr(result, measure))
    if measure in ("far", "frr"):
        return value
    low, high = result.intervals[measure]
    return f"{value} ({100 * low:.1f}-{100 * high:.1f})"


def _gap(gap: Difference) -> str:
    return f"{100 * gap.mean:+.2f} ({100 * gap.low:+.1f} to {100 * gap.high:+.1f})"
