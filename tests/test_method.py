import pytest

from facespace.errors import LimitError, RequestError
from facespace.method import PRESETS, load_method


def test_text_settings_take_their_types_and_count_as_fixed():
    method = load_method(
        "liu-ica", {"PCA": "12", "keep": "0.5", "unit-norm": "false", "metric": "L1"}
    )
    assert (method.pca, method.keep, method.unit_norm) == (12, 0.5, False)
    assert method.fixed == ("keep", "metric", "pca", "unit_norm") and method.metric == "l1"
    assert load_method("liu-ica", {"keep": "1"}).keep == 1
    assert PRESETS["liu-ica"].pca == 40


@pytest.mark.parametrize(
    ("name", "settings", "message"),
    [
        ("eigenface", {}, "Did you mean eigenfaces"),
        ("liu-ica", {"metrik": "l1"}, "Did you mean metric"),
        ("liu-ica", {"metric": "chebyshev"}, "euclidean, angle"),
        ("liu-ica", {"pca": "0"}, "a count, or auto"),
        ("liu-ica", {"pca": True}, "a count, or auto"),
        ("liu-ica", {"shrink": "nan"}, "shrink cannot be"),
        ("missing.toml", {}, "missing.toml: cannot be read"),
    ],
)
def test_mistakes_are_named(name, settings, message):
    with pytest.raises(RequestError, match=message):
        load_method(name, settings)


def test_a_file_from_notepad_extends_a_preset(tmp_path):
    path = tmp_path / "mine.toml"
    path.write_bytes(b'\xef\xbb\xbfBase = "havran-ica"\r\npca = 20  # P\r\n')
    method = load_method(path, {"seed": 4})
    assert (method.name, method.ica, method.pca, method.seed) == ("mine", "fastica", 20, 4)


@pytest.mark.parametrize(
    ("content", "error", "message"),
    [
        (b"metric = angle", RequestError, "not valid TOML"),
        (b"", RequestError, "sets no key"),
        (b"pcaa = 3", RequestError, "Did you mean pca"),
        ("pca = 3".encode("utf-16"), RequestError, "Save it as UTF-8"),
        (b"#" * 200_000, LimitError, "at most 100,000 bytes"),
    ],
    ids=["syntax", "empty", "key", "encoding", "size"],
)
def test_a_bad_file_is_named_with_its_cause(tmp_path, content, error, message):
    (tmp_path / "bad.toml").write_bytes(content)
    with pytest.raises(error, match=f"bad.toml.*{message}"):
        load_method(tmp_path / "bad.toml")
