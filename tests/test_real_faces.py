"""The fixed splits of real faces. They guard against regressions; nothing is chosen on them."""

import pytest

import facespace

# Half the best classical peer's rank-1 error and EER.
TARGETS = {
    "orl-2": (0.0718, 0.0296),
    "orl-5": (0.0325, 0.0164),
    "yaleb-light": (0.0333, 0.0142),
    "muct-liu": (0.0199, 0.0154),
    "muct-lausanne": (0.0074, 0.0131),
    "muct-unseen": (0.0303, 0.0211),
}


@pytest.mark.parametrize("split", TARGETS)
def test_the_default_halves_the_peers_error(data, protocols, split):
    methods = ["ica-codes", "havran-ica", "liu-ica", "whitened-pca", "eigenfaces"]
    folder, protocol = data / split.partition("-")[0], protocols / f"{split}.csv"
    default, *others = facespace.evaluate(
        folder, methods, protocol=protocol, controls=False
    ).results
    assert 1 - default.rank1 <= TARGETS[split][0] and default.eer <= TARGETS[split][1]
    assert default.failed == 0
    assert all(default.eer < other.eer < 0.5 and other.converged is not False for other in others)
