"""A table of rates for a notebook, and for a paper."""

import html
import re
from collections.abc import Sequence

lazy from facespace.evaluation.results import Result

MEASURES = {"rank1": "Rank-1", "eer": "EER", "hter": "HTER", "far": "FAR", "frr": "FRR"}

_LATEX_WORDS = {
    "\\": "textbackslash",
    "~": "textasciitilde",
    "^": "textasciicircum",
    "<": "textless",
    ">": "textgreater",
    "|": "textbar",
}


def as_html(results: Sequence[Result]) -> str:
    header, *rows = ([html.escape(cell) for cell in row] for row in _cells(results, "–"))
    lines = ["<tr>" + "".join(f"<th>{cell}</th>" for cell in header) + "</tr>"]
    lines += ["<tr>" + "".join(f"<td>{cell}</td>" for cell in row) + "</tr>" for row in rows]
    return f"<table>{''.join(lines)}</table>"


def as_latex(results: Sequence[Result]) -> str:
    header, *rows = (" & ".join(map(_escaped, row)) + r" \\" for row in _cells(results, "--"))
    columns = "l" + "r" * len(_measures(results))
    # The empty group keeps a name that starts with [ or * from being read as part of the break.
    body = ["{}" + row if row[0] in "[*" else row for row in rows]
    lines = [rf"\begin{{tabular}}{{{columns}}}", r"\hline", header, r"\hline", *body, r"\hline"]
    return "\n".join([*lines, r"\end{tabular}", ""])


def _measures(results: Sequence[Result]) -> list[str]:
    return [measure for measure in MEASURES if measure in results[0].intervals]


def _cells(results: Sequence[Result], dash: str) -> list[list[str]]:
    measures = _measures(results)
    table = [["Method", *(f"{MEASURES[measure]} %" for measure in measures)]]
    for result in results:
        row = [result.method]
        for measure in measures:
            low, high = result.intervals[measure]
            rate = getattr(result, measure)
            row.append(f"{100 * rate:.2f} ({100 * low:.1f}{dash}{100 * high:.1f})")
        table.append(row)
    return table


def _escaped(text: str) -> str:
    def escape(found: re.Match[str]) -> str:
        word = _LATEX_WORDS.get(found[0])
        return f"\\{word}{{}}" if word else f"\\{found[0]}"

    return re.sub(r"[\\~^<>|&%$#_{}]", escape, text)
