import json

import numpy as np
import pytest
from sklearn.ensemble import RandomForestRegressor

from pathlung import PathlungError, load_model, segment
from pathlung.forest.model import Model, Settings
from pathlung.methods import shipped_model
from pathlung.training.fitting import fit_forest, forest_of

NAMES = ("mean", "variance", "minimum")


@pytest.fixture(scope="module")
def samples():
    features = np.random.default_rng(0).normal(size=(300, 3)).astype(np.float32)
    return features, features[:, 0] * features[:, 1] + features[:, 2] ** 2 > 0.5


@pytest.fixture
def saved(samples, tmp_path):
    (tmp_path / "model.npz").write_bytes(
        Model(Settings("paper"), (fit_forest(*samples, NAMES).forest,)).to_bytes()
    )
    return tmp_path / "model.npz"


def test_node_arrays_predict_as_scikit_learn_does(samples):
    fitted = RandomForestRegressor(20, min_samples_leaf=3, random_state=0).fit(*samples)
    # Thresholds themselves are where rounding would show.
    edges = fitted.estimators_[0].tree_.threshold.astype(np.float32)[:, None].repeat(3, axis=1)
    features = np.vstack([samples[0], edges])
    found = forest_of(fitted.estimators_, NAMES).predict(features)
    assert found == pytest.approx(fitted.predict(features), abs=1e-6)


def test_a_model_survives_its_file(samples, saved):
    model = load_model(saved)
    assert model.settings == Settings("paper")
    assert np.array_equal(model.passes[0].predict(samples[0]) > 0.5, samples[1])


@pytest.mark.parametrize(
    ("name", "damage", "message"),
    [
        ("right_0", lambda a: a + 10**6, "damaged"),
        ("right_0", lambda a: a * 0, "damaged"),
        ("roots_0", lambda a: a - 1, "damaged"),
        ("feature_0", lambda a: a + 3, "damaged"),
        ("value_0", lambda a: a[:-1], "damaged"),
        ("value_0", lambda a: a.astype(object), "damaged"),
        ("header", lambda a: str(a).replace('"window": 7', '"window": 1'), "damaged"),
        ("header", lambda a: json.dumps({"format_version": 9}), "upgrade pathlung"),
    ],
)
def test_an_inconsistent_model_is_refused(saved, name, damage, message):
    arrays = dict(np.load(saved))
    np.savez(saved, **arrays | {name: damage(arrays[name])})
    with pytest.raises(PathlungError, match=message):
        load_model(saved)


def test_damaged_bytes_are_refused_or_harmless(samples, saved):
    content, random = saved.read_bytes(), np.random.default_rng(0)
    expected = load_model(saved).passes[0].predict(samples[0])
    for position in random.integers(0, len(content), 60):
        saved.write_bytes(
            content[:position] + b"\xa5" + content[position + 1 :] * int(position % 3 > 0)
        )
        try:
            model = load_model(saved)
        except PathlungError as error:
            assert "model.npz" in str(error)
        else:
            assert np.array_equal(model.passes[0].predict(samples[0]), expected)


def test_a_model_must_match_the_method(saved, ct):
    with pytest.raises(PathlungError, match="for method paper"):
        segment(ct, model=saved, method="forest")


@pytest.mark.parametrize("method", ["forest", "paper"])
def test_shipped_models_have_seventy_trees(method):
    model = shipped_model(method)
    assert {len(forest.roots) for forest in model.passes} == {70}
    assert (len(model.passes[0].names) == 24) == (method == "paper")


def test_seventy_trees_each_see_sixty_percent():
    """Only a tree that saw a sample knows its random label."""
    random = np.random.default_rng(0)
    features, labels = random.random((400, 3), np.float32), random.random(400) < 0.5
    forest = fit_forest(features, labels, NAMES).forest
    assert len(forest.roots) == 70
    assert np.abs(forest.predict(features) - labels).mean() == pytest.approx(0.4 / 2, abs=0.02)
