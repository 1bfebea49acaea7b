"""The library's results as lines and tables."""

from collections.abc import Iterable
from typing import Any

from facespace.cli.output import note, one_in, print_table, say
lazy from facespace.comparison import Likeness
lazy from facespace.datasets.faces import counted
lazy from facespace.evaluation.data_sets import Evaluations
lazy from facespace.evaluation.display import Table, method_notes, percent
lazy from facespace.evaluation.evaluation import Evaluation
lazy from facespace.evaluation.experiment import Experiment
lazy from facespace.gallery.answers import Identification, Verification

_IN_A_GALLERY = "The threshold rises for two photos that could more easily be of two people."
_ALIGNMENTS = {
    "none": "takes only faces that are cut out already, as its training images were",
    "eyes": "takes whole photos, with or without given eyes",
    "detect": "takes whole photos",
}


def show_experiment(experiment: Experiment) -> None:
    protocol = experiment.protocol
    size = f"{counted(len(protocol.faces), 'image')} of {counted(len(experiment.people), 'person')}"
    say(f"{size}. {experiment.acquired.alignment}")
    say(f"Protocol {protocol.name}: {protocol.description}")
    note(experiment.notes)


def show_tables(tables: Iterable[Table]) -> None:
    """Print each table between its title and its caption."""
    for table in tables:
        say(f"\n{table.title}\n")
        print_table(table.header, [list(map(str, row)) for row in table.rows], text=table.labels)
        say(f"\n{table.caption}")


def show_evaluation(evaluation: Evaluation[Any], own_tables: Iterable[Table] = ()) -> None:
    """Print what was measured, any tables that a sweep adds, and then the evaluation's."""
    show_experiment(evaluation.experiment)
    show_tables([*own_tables, *evaluation.tables().values()])
    note(method_notes(evaluation.results + evaluation.controls))


def show_evaluations(found: Evaluations) -> None:
    """Print what is each data set's own, and then the tables that join the sets."""
    joint = found.tables()
    for label, evaluation in found.items():
        say(f"\n{label}")
        show_experiment(evaluation.experiment)
        show_tables(table for name, table in evaluation.tables().items() if name not in joint)
        note(method_notes(evaluation.results + evaluation.controls))
    show_tables(joint.values())


def show_scores(found: dict[str, Any]) -> None:
    """Print what `measure_scores` found."""
    say(
        f"{found['genuine']:,} genuine and {found['impostor']:,} impostor scores; "
        f"{found['failed']:,} failures to acquire.\n"
    )
    test = found["test"]
    has_failures = found["failed"] or (test and test["failed"])
    points = {"Equal error": {"hter": found["eer"]}, "Least HTER": found["min_hter"]}
    for point in found["at_far"]:
        points[f"{'FMR' if has_failures else 'FAR'} {point['asked']:g}"] = point
    if test:
        points["Test file, at equal error"] = test
    header = ["FAR %", "FRR %", "HTER %"]
    if has_failures:
        header = ["FMR %", "FNMR %", "HTER %", "FAR %", "FRR %"]
    rows = []
    for title, own in points.items():
        # Only the test file has counts of its own.
        point = found | own
        far = point["far"] * point["impostor"] / (point["impostor"] + point["failed_impostor"])
        acquired = point["genuine"] / (point["genuine"] + point["failed_genuine"])
        rates = point["far"], point["frr"], point["hter"], far, 1 - (1 - point["frr"]) * acquired
        rows.append([title, f"{point['threshold']:.6g}", *map(percent, rates[: len(header)])])
    print_table(["Operating point", "Threshold", *header], rows)
    say(f"\nEER {percent(found['eer'])}%. AUC {found['auc']:.4f}.")
    if has_failures:
        say(
            "FAR and FRR count the failures as rejections, and the other figures leave them out. "
            f"With them, as in a report, the EER is {percent(found['eer_with_failures'])}%."
        )
    if cmc := found["cmc"]:
        ranks = [f"rank {k}: {percent(cmc[k - 1])}%" for k in (1, 5, 10) if k <= len(cmc)]
        say(f"Identified within {', '.join(ranks)}.")
    if search := found["open_set"]:
        say(
            f"Open set, at threshold {search['threshold']:.6g}: FPIR {percent(search['fpir'])}%, "
            f"FNIR {percent(search['fnir'])}%."
        )
    note(found["notes"])


def show_model(model: dict[str, Any]) -> None:
    """A model's summary. A gallery's has "promise" too, on how it has changed the thresholds."""
    say(
        f"The model is {model['method']}, trained on {model['images']:,} images of "
        f"{model['people']:,} people. It {_ALIGNMENTS[model['align']]}."
    )
    say(
        f"A stranger's chance of passing verify is at most {one_in(model['far'])} (FAR "
        f"{model['far']:.2g}, threshold {model['threshold']:.4g} for one photo). That of getting a "
        f"name from identify is at most {one_in(model['fpir'])} (FPIR {model['fpir']:g})."
    )
    if model["expected_frr"] is None:
        say("To learn how often the right people are rejected, give more of them a second photo.")
    else:
        say(
            f"With one photo enrolled, and photos like the calibration's, expect about "
            f"{model['expected_frr']:.1%} of true claims to be rejected. More photos lower that."
        )
    if model["far"] < model["supported_far"]:
        say(
            f"The {model['calibration_people']:,} people of the calibration show a FAR only down "
            f"to {model['supported_far']:.2g}, so this threshold is a cautious estimate. More "
            "people would make it surer."
        )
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
