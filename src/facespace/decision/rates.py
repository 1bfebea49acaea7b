"""The error rates that a user may ask a calibration to promise."""

import math
from typing import Literal

import numpy as np

from facespace.decision.calibration import Calibration
from facespace.errors import RequestError

Far = float | Literal["eer"]

# A calibration needs at least so many people, and uses at most so many.
LEAST_PEOPLE, MOST_PEOPLE = 10, 1000
# A threshold is extrapolated at most this far beyond one error among all pairs of people.
_REACH = 25


def with_rates(calibration: Calibration, *, far: Far, fpir: float) -> Calibration:
    """The same measurements, promising other rates."""
    # Leaving out a doubled person does not undo a request that the folders were enough for.
    check_request(max(calibration.people, LEAST_PEOPLE), far=far, fpir=fpir)
    rate = _equal_error_far(calibration) if far == "eer" else far
    return calibration.model_copy(update={"far": float(rate), "fpir": float(fpir)})


def check_request(people: int, *, far: Far, fpir: float) -> None:
    """Refuse rates that make no sense, or that so few people cannot support."""
    rates = {"fpir": fpir} if far == "eer" else {"far": far, "fpir": fpir}
    for name, rate in rates.items():
        if isinstance(rate, str) or not 0 < rate <= 0.5:
            raise RequestError(
                f"`{name}` is a fraction above 0 and at most 0.5, such as 0.001 for 0.1%; "
                f"{rate!r} is not."
            )
    name, rate = min(rates.items(), key=lambda item: item[1])
    # This solves n (n - 1) / 2 = pairs for the number of people n.
    pairs = 1 / (_REACH * float(rate))
    needed = max(LEAST_PEOPLE, math.ceil(0.5 + math.sqrt(0.25 + 2 * pairs)))
    if people >= needed:
        return
    message = f"Calibrating for `{name}={rate:g}` needs at least {needed:,} people"
    if needed > MOST_PEOPLE:
        message += f", more than the {MOST_PEOPLE:,} that calibration uses"
    else:
        message += f", and there are {people}"
    if people < LEAST_PEOPLE:
        raise RequestError(f"{message}. Add people; they need not be the ones you will enroll.")
    # The suggestion is raised a little, so that it still works once it is rounded.
    least = 1.05 * _lowest_rate(people)
    raise RequestError(f"{message}. Ask for `{name}={least:.2g}` or more.")


def _lowest_rate(people: int) -> float:
    return 1 / (_REACH * math.comb(people, 2))


def _equal_error_far(calibration: Calibration) -> float:
    """Havran's operating point: the FAR that equals the FRR at its threshold."""
    if not calibration.genuine:
        raise RequestError(
            "The FAR = FRR point needs people with two photos or more, taken at different "
            "moments. Give `far` a number."
        )
    rates = np.geomspace(_lowest_rate(calibration.people), 0.5, 400)
    gaps = [abs(calibration.frr_at(calibration.threshold(rate)) - rate) for rate in rates]
    return float(rates[np.argmin(gaps)])
