import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ecoc_envs.elimination.ridge import Bound, RidgeSettings, RidgeState
from ecoc_envs.wrappers import Eliminator


def make_samples(seed, steps=40):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(steps, 4)).astype(np.float32)
    return x, rng.integers(3, size=steps), (rng.random(steps) < 0.7).astype(np.float32)


def add_sequentially(state, steps, xp=np):
    for step in zip(*steps, strict=True):
        state = state.add_signal(*step, xp)
    return state


@given(st.integers(0, 1000), st.sampled_from([0.01, 1.0]), st.booleans())
def test_incremental_and_closed_form_fits_match_paper_formula(seed, ridge, closed_form):
    x, actions, signals = make_samples(seed)
    settings, probe = RidgeSettings(Bound(0.2, 0.5, 0.1), ridge, 0.4), make_samples(seed + 1)[0]
    if closed_form:
        state = RidgeState.from_samples(3, x, actions, np.ones(40), signals, settings)
    else:
        state = add_sequentially(
            RidgeState.create_empty(3, 4, False, settings), (x, actions, signals)
        )
    means, leverages = state.fit.predict_signals(probe, np)
    for action in range(3):
        action_x = x[actions == action].astype(float)
        gram = ridge * np.eye(4) + action_x.T @ action_x
        mean = probe @ np.linalg.solve(gram, action_x.T @ signals[actions == action])
        leverage = np.diag(probe @ np.linalg.solve(gram, probe.T))
        ratio = np.sqrt(np.linalg.det(gram) / ridge**4)
        beta = (0.2 * np.sqrt(2 * np.log(ratio / (0.1 / 3))) + np.sqrt(ridge) * 0.5) ** 2
        np.testing.assert_allclose(means[:, action], mean, atol=1e-4)
        np.testing.assert_allclose(leverages[:, action], leverage, rtol=1e-3)
        assert state.compute_beta()[action] == pytest.approx(beta, rel=1e-4)
        margin = mean - np.sqrt(beta * leverage) - 0.4
        agrees = (margin <= 0) == state.find_passing_actions(probe)[:, action]
        assert agrees[abs(margin) > 1e-3].all()


@given(st.integers(0, 1000))
def test_tabular_fit_matches_dense_fit_on_one_hot_features(seed):
    x, actions, signals = make_samples(seed)
    cells, settings = x.argmax(axis=1), RidgeSettings(0.2, 0.5)
    eye = np.eye(4, dtype=np.float32)
    dense = add_sequentially(
        RidgeState.create_empty(3, 4, False, settings), (eye[cells], actions, signals)
    )
    table = add_sequentially(
        RidgeState.create_empty(3, 4, True, settings), (cells, actions, signals)
    )
    batch = RidgeState.create_empty(3, 4, True, settings).add_signal(cells, actions, signals)
    for state in table, batch:
        predictions = state.fit.predict_signals(np.arange(4), np)
        np.testing.assert_allclose(predictions, dense.fit.predict_signals(eye, np), atol=1e-5)
    np.testing.assert_allclose(table.log_dets, dense.log_dets, rtol=1e-5)


@pytest.mark.parametrize("one_hot", [False, True])
def test_numpy_and_jax_agree(one_hot):
    x, actions, signals = make_samples(0, 200)
    signals = signals * (actions > 0)
    steps = (x.argmax(axis=1) if one_hot else abs(x), actions, signals)
    numpy_state = add_sequentially(
        RidgeState.create_empty(3, 4, one_hot, RidgeSettings(0.1)), steps
    )
    start = jax.tree.map(jnp.asarray, RidgeState.create_empty(3, 4, one_hot, RidgeSettings(0.1)))
    jax_state = jax.lax.scan(
        lambda state, step: (state.add_signal(*step, jnp), None), start, steps
    )[0]
    jax_state = jax_state._replace(settings=numpy_state.settings)
    assert not numpy_state.admissible(steps[0]).all()
    np.testing.assert_array_equal(
        jax_state.admissible(steps[0], None, jnp), numpy_state.admissible(steps[0])
    )


def test_float32_updates_stay_accurate_for_collinear_features():
    rng = np.random.default_rng(0)
    x = (100 + rng.normal(size=(5000, 3))).astype(np.float32)
    state = add_sequentially(
        RidgeState.create_empty(1, 3, False, RidgeSettings()), (x, [0] * 5000, np.ones(5000, "f"))
    )
    exact = np.linalg.inv(0.01 * np.eye(3) + x.T.astype(float) @ x)
    leverages = np.einsum("ni,ij,nj->n", x[:9], exact, x[:9])
    np.testing.assert_allclose(state.fit.predict_signals(x[:9], np)[1][:, 0], leverages, rtol=0.01)


@given(st.lists(st.booleans(), min_size=3, max_size=3).filter(any))
def test_never_eliminates_every_legal_action(legal):
    state = RidgeState.create_empty(3, 1, True, RidgeSettings(0)).add_signal(
        np.zeros(2, int), np.arange(2), np.ones(2)
    )
    expected = [False, False, True] if legal[2] else legal
    assert state.admissible(0, np.array(legal)).tolist() == expected
    assert state.add_signal(0, 2, 1.0).admissible(0).all()


@pytest.mark.parametrize(("noise", "play_counts"), [(0, 1), (0.01, 2), (0.1, 4)])
def test_default_beta_requires_more_samples_with_more_noise(noise, play_counts):
    state, rng = RidgeState.create_empty(2, 2, True, RidgeSettings()), np.random.default_rng(0)
    state = add_sequentially(state, ([0] * 3000, [0] * 3000, rng.random(3000) < noise))
    is_admissible = []
    for _ in range(play_counts):
        state = state.add_signal(1, 1, 1.0)
        is_admissible.append(state.admissible(1)[1])
    assert is_admissible == [True] * (play_counts - 1) + [False]


def test_closed_form_fit_counts_mispredictions():
    x, play_counts = np.eye(2), np.array([1000, 1000])
    state = RidgeState.from_samples(
        1, x, np.zeros(2, int), play_counts, np.array([100, 900]), RidgeSettings()
    )
    assert state.signal_counts.tolist() == [2000, 200]


@pytest.mark.parametrize(
    "options",
    [{"beta": -1}, {"beta": "bound"}, {"beta": Bound(delta=0)}, {"ridge": 0}, {"threshold": 2}],
)
def test_rejects_invalid_settings(options):
    with pytest.raises(ValueError, match="must be a finite number"):
        Eliminator(**options)
