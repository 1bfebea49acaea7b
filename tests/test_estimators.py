import numpy as np
import pytest
import sklearn.decomposition
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks
from synthetic import make_faces, write_faces

import facespace
from facespace.estimators import ICA, PCA, FaceClassifier, FaceEmbedder


@parametrize_with_checks(
    [
        PCA(),
        PCA(whiten=True),
        ICA(),
        ICA(solver="comon"),
        ICA(solver="infomax"),
        ICA(architecture=1),
        FaceEmbedder(),
        FaceClassifier(),
    ]
)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.fixture(scope="module")
def faces():
    return make_faces(8, 4)


@pytest.mark.parametrize("whiten", [False, True])
@pytest.mark.parametrize("size", [5, 0.8])
def test_pca_equals_scikit_learns(faces, whiten, size):
    X = faces[0].reshape(32, -1).astype(float)
    ours = PCA(size, whiten=whiten).fit(X)
    theirs = sklearn.decomposition.PCA(size, whiten=whiten, svd_solver="full").fit(X)
    for name in "components_", "explained_variance_ratio_", "singular_values_":
        np.testing.assert_allclose(getattr(ours, name), getattr(theirs, name), atol=1e-7)
    np.testing.assert_allclose(
        ours.inverse_transform(ours.transform(X)), theirs.inverse_transform(theirs.transform(X))
    )


@pytest.mark.parametrize("estimator", [PCA, ICA])
def test_a_size_past_the_rank_is_refused(faces, estimator):
    twice = np.tile(faces[0][:10].reshape(10, -1), (2, 1))
    with pytest.raises(ValueError, match="largest that works is 9"):
        estimator(15).fit(twice)


def test_ica_unmixes_and_mixes_back():
    rng = np.random.default_rng(0)
    mixing = rng.standard_normal((4, 4))
    X = rng.laplace(size=(5000, 4)) @ mixing.T
    ica = ICA(4, tol=1e-6, random_state=1).fit(X)
    product = np.abs(ica.components_ @ mixing)
    assert np.sort(product / product.max(axis=1, keepdims=True))[:, -2].max() < 0.06
    np.testing.assert_allclose(ica.inverse_transform(ica.transform(X)), X, atol=1e-9)
    with pytest.warns(ConvergenceWarning):
        assert not ICA(4, tol=1e-12, max_iter=1).fit(X).converged_


def test_pipelines_and_searches_take_string_labels(faces):
    images, names = faces
    pipeline = make_pipeline(FaceEmbedder("whitened-pca"), KNeighborsClassifier(1, metric="cosine"))
    assert cross_val_score(pipeline, images, names, cv=2).mean() > 0.6
    search = GridSearchCV(FaceClassifier("havran-ica"), {"pca": [1, 10]}, cv=2).fit(images, names)
    assert search.best_params_ == {"pca": 10}
    assert search.predict(images[:1]).tolist() == names[:1]


def test_paths_arrays_and_flat_rows_give_one_embedding(faces, tmp_path):
    images, names = faces
    write_faces(tmp_path, 8, 4)
    paths = [face.source for face in facespace.load_faces(tmp_path)]
    expected = FaceEmbedder("liu-ica").fit_transform(images, names)
    np.testing.assert_array_equal(FaceEmbedder("liu-ica").fit_transform(paths, names), expected)
    from_generators = FaceEmbedder("liu-ica")
    np.testing.assert_array_equal(from_generators.fit_transform(iter(paths), names), expected)
    np.testing.assert_array_equal(from_generators.transform(iter(paths)), expected)
    flat = FaceEmbedder("liu-ica", image_shape=images.shape[1:])
    np.testing.assert_array_equal(flat.fit_transform(images.reshape(32, -1), names), expected)


def test_the_classifier_agrees_with_evaluate(faces, remembered_codes):
    images, names = faces
    found = facespace.evaluate(
        facespace.Faces.from_images(images, names), protocol="first:2", controls=False
    )
    first = np.arange(32) % 4 < 2
    classifier = FaceClassifier().fit(images[first], np.array(names)[first])
    expected = found.results[0].per_split[0].test.scores
    np.testing.assert_allclose(classifier.decision_function(images[~first]), expected, atol=1e-3)
