import cv2
import numpy as np
import pytest
from scipy import ndimage, signal

import facespace
from facespace.arrays import unit_rows
from facespace.embedders import code_histograms as codes
from facespace.embedders import embedder_for, gabor
from facespace.embedders.codes import _sample
from facespace.embedders.light import normalize_light
from facespace.errors import RequestError
from facespace.method import PRESETS, Method

CODES = PRESETS["ica-codes"].variant(copies=4)


def learn_features(crops, people, method):
    return embedder_for(method).fit(crops, people).learned


def extract_features(crops, method, learned):
    return embedder_for(method, learned).describe(crops)


def copies_of(crops, method, seed):
    return embedder_for(method).with_copies(crops, method.copies, seed)


def textures(count, shape=(96, 80), seed=0):
    noise = np.random.default_rng(seed).normal(size=(count, *shape))
    smooth = ndimage.gaussian_filter(noise, (0, 1.5, 1.5))
    return np.clip(128 + 35 * smooth / smooth.std(), 1, 255).astype(np.uint8)


@pytest.fixture(scope="module")
def learned():
    return learn_features(textures(24), np.arange(24), CODES)


def test_tan_triggs_follows_the_published_steps():
    crop = textures(1)[0]
    image = crop**0.2
    blurs = [ndimage.gaussian_filter(image, sigma, mode="mirror") for sigma in (1, 2)]
    image = blurs[0] - blurs[1]
    image /= np.mean(np.abs(image) ** 0.1) ** 10
    image /= np.mean(np.minimum(10, np.abs(image)) ** 0.1) ** 10
    found = normalize_light(crop[None], "tan-triggs")[0]
    np.testing.assert_allclose(found, 10 * np.tanh(image / 10), atol=5e-3)


def test_high_pass_removes_smooth_shading():
    crops = textures(1)
    shaded = np.round(crops * np.geomspace(0.3, 1, 80)).astype(np.uint8)
    plain, dimmed = (normalize_light(x, "high-pass").ravel() for x in (crops, shaded))
    assert np.corrcoef(plain, dimmed)[0, 1] > 0.99


@pytest.mark.parametrize("light", ["none", "equalize", "log", "high-pass", "tan-triggs"])
@pytest.mark.parametrize("features", ["pixels", "gabor", "codes"])
def test_rows_are_finite_and_independent(features, light, learned):
    crops = textures(4)
    crops[0], crops[1] = 0, 200
    method = CODES.variant(features=features, light=light)
    rows = extract_features(crops, method, learned)
    assert rows.dtype == np.float32
    assert np.isfinite(rows).all()
    np.testing.assert_allclose(extract_features(crops[3:], method, learned), rows[3:], atol=1e-5)


def test_gabor_equals_convolution_with_the_wavelets():
    image = textures(1, (48, 40))[0].astype(np.float32)
    found = gabor.gabor_features(image[None]).reshape(5, 8, -1)
    y, x = np.mgrid[-48:49, -48:49]
    for scale, direction in [(0, 0), (2, 3), (4, 7)]:
        k, angle = np.pi / 2 / np.sqrt(2) ** scale, direction * np.pi / 8
        wave = np.exp(1j * k * (x * np.cos(angle) + y * np.sin(angle))) - np.exp(-2 * np.pi**2)
        kernel = np.exp(-(k**2) * (x**2 + y**2) / (8 * np.pi**2)) * wave
        response = signal.fftconvolve(image - image.mean(), kernel, mode="same")
        expected = np.abs(response[np.ix_(*gabor.grid(48, 40))]).ravel()
        expected = (expected - expected.mean()) / expected.std()
        np.testing.assert_allclose(found[scale, direction], expected, atol=1e-3)


def test_copies_follow_their_original_and_their_seed():
    crops, method = textures(3), Method(copies=2, mirror=True)
    copied = copies_of(crops, method, 1)
    assert np.array_equal(copied[::3], crops)
    assert np.array_equal(copied, copies_of(crops, method, 1))
    assert not np.array_equal(copied, copies_of(crops, method, 2))
    still = copies_of(crops, method.variant(jitter=0), 1)
    assert np.array_equal(still[1::3], crops[:, :, ::-1])
    assert np.array_equal(still[2::3], crops)


def test_histograms_equal_votes_counted_pixel_by_pixel(learned):
    bank, filters = codes.BANKS[0], learned["filters0"]
    image = normalize_light(textures(1, (32, 48)), "high-pass")[0]
    responses = np.stack([ndimage.correlate(image, f, mode="nearest") for f in filters], axis=-1)
    spread = np.sqrt(np.mean(responses**2, axis=-1, keepdims=True))
    on = (1 + np.tanh(CODES.sharpness * responses / spread))[..., None, :] / 2
    bits = np.arange(2**bank.bits)[:, None] >> np.arange(bank.bits) & 1
    cells = np.where(bits, on, 1 - on).prod(axis=-1).reshape(4, 8, 6, 8, -1).sum(axis=(1, 3))
    pooling = codes._layout(32, 48, bank, False)[2]
    found = codes.block_histograms(image[None], bank, filters, CODES.variant(mirror=False))[:, 0]
    np.testing.assert_allclose(found**2, pooling @ cells.reshape(24, -1), atol=1e-5)
    np.testing.assert_allclose((found**2).sum(axis=1), 1, atol=1e-4)


def test_a_face_and_its_mirror_image_have_the_same_codes(learned):
    crops = textures(2, seed=5)
    plain, flipped = (extract_features(x, CODES, learned) for x in (crops, crops[:, :, ::-1]))
    np.testing.assert_allclose(plain, flipped, atol=1e-4)
    assert plain[0] @ plain[1] < 0.5


def test_ica_filters_turn_the_pca_filters_towards_sparse_responses():
    dots = np.random.default_rng(0).random((8, 96, 80)) < 0.01
    images = ndimage.gaussian_filter(dots.astype(np.float32), (0, 1, 1))
    bank = codes.BANKS[0]
    ica, pca = (codes.learn_filters(images, bank, CODES.variant(filters=f)) for f in ("ica", "pca"))
    turn = ica.reshape(bank.bits, -1) @ np.linalg.pinv(pca.reshape(bank.bits, -1))
    np.testing.assert_allclose(turn @ turn.T, np.eye(bank.bits), atol=1e-3)

    def kurtosis(filters):
        responses = np.stack([cv2.filter2D(images[0], -1, f).ravel() for f in filters])
        return np.mean(np.mean(responses**4, axis=1) / np.mean(responses**2, axis=1) ** 2)

    assert kurtosis(ica) > 1.1 * kurtosis(pca)


def test_damping_odd_blocks_parts_strangers_who_wear_one_hood():
    sample = facespace.load_sample()
    crops = np.stack([cv2.resize(face.source, (96, 112)) for face in sample[:200:2]])
    learned = learn_features(crops, np.arange(100) // 5, CODES.variant(copies=1))
    strangers = np.stack([cv2.resize(face.source, (96, 112)) for face in sample[205::10]])
    y, x = np.mgrid[:112, :96]
    hooded = np.where(np.hypot((x - 47.5) / 38, (y - 66) / 50) > 1, np.uint8(235), strangers)

    def mean_score(faces, odd_blocks):
        codes = unit_rows(extract_features(faces, CODES.variant(odd_blocks=odd_blocks), learned))
        return (codes @ codes.T)[np.triu_indices(len(codes), 1)].mean()

    assert mean_score(hooded, "damped") < 0.8 * mean_score(hooded, "kept")
    assert mean_score(strangers, "damped") == pytest.approx(mean_score(strangers, "kept"), abs=0.01)


def test_codes_learned_from_one_image_each_match_moved_strangers(learned):
    strangers = textures(20, seed=9)
    moved = np.roll(strangers, (2, -2), axis=(1, 2)) // 2
    enrolled, probes = (extract_features(x, CODES, learned) for x in (strangers, moved))
    assert enrolled.shape[1] <= 1020
    assert np.array_equal((probes @ enrolled.T).argmax(axis=1), np.arange(20))


@pytest.mark.parametrize(("shape", "mirror"), [((16, 16), True), ((37, 51), False)])
def test_codes_are_repeatable_at_any_size_without_copies(shape, mirror):
    crops, method = textures(6, shape), CODES.variant(copies=0, mirror=mirror, banks=1 + mirror)
    first, second = (learn_features(crops, np.arange(6), method) for _ in range(2))
    assert all(np.array_equal(first[name], second[name]) for name in first)
    assert np.isfinite(extract_features(crops, method, first)).all()


def test_blank_training_images_are_refused():
    with pytest.raises(RequestError, match="too little detail"):
        learn_features(np.full((4, 96, 80), 90, np.uint8), np.arange(4), CODES)


def test_a_large_training_set_is_sampled_by_whole_people():
    labels = np.arange(50_000) % 2000
    counts = np.bincount(labels[_sample(labels, 0)])
    assert counts.sum() == 750
    assert np.median(counts[counts > 0]) == 4
