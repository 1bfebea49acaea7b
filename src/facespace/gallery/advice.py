"""What enrolment tells the owner about how well people will be recognised."""

from collections.abc import Iterator, Sequence

from facespace.decision.rule import Rule
from facespace.decision.samples import Samples

# Up to so many people, a gallery may well be a household's.
_HOUSEHOLD = 10


def promise_of(rule: Rule) -> str:
    """What the gallery promises, and what its owner can do about the exceptions."""
    far = rule.calibration.far
    sentences = [f"A stranger's claim passes at most 1 time in {1 / far:,.0f}."]
    # A smaller rise than that for halving the FAR comes about by chance.
    if rule.threshold(far) > rule.calibration.threshold(far / 2):
        sentences.append(
            "Different people look unusually alike in these photos, so the thresholds were raised. "
            "If the right people are rejected, enroll sharper photos, in even light."
        )
    if rule.people <= _HOUSEHOLD:
        sentences.append(
            "Close relatives pass more often. To keep them apart, enroll them too, or lower the "
            "FAR with `facespace calibrate`."
        )
    return " ".join(sentences)


def hard_to_tell(rule: Rule, names: Sequence[str], samples: Samples) -> Iterator[str]:
    """A warning on each person whom the model cannot tell from others in any of these photos."""
    is_hard = rule.is_hard_to_tell(samples)
    told_apart = {name for name, hard in zip(names, is_hard, strict=True) if not hard}
    for name in dict.fromkeys(names):
        if name not in told_apart:
            yield (
                f"The model cannot reliably tell {name!r} from others, as happens with infants "
                "and with photos from very close. To keep those others out, it will often reject "
                f"{name!r} too. If the photos are the cause, take new ones from an arm's length."
            )
