"""The eliminator's ridge regression (Zahavy and others, 2018), on NumPy and JAX.

For each action, it predicts the signal e from the state's features x: V = λI + Σxxᵀ and
θ = V⁻¹Σxe. The action is eliminated where θᵀx − √(β xᵀV⁻¹x) > ℓ.

An update modifies NumPy arrays in place and replaces JAX arrays, so always use its return value.
Saved files store the field names of `RidgeSettings`, `RidgeState` and both fits.
"""

import math
from typing import Any, NamedTuple, Self

import numpy as np

from ecoc_envs.elimination.valid_regions import ValidRegions
from ecoc_envs.utils.arrays import Array, HostArray, Namespace, add_at, matmul_float32, set_at
from ecoc_envs.utils.stored_names import declare_stored_names
from ecoc_envs.utils.validation import validate_non_negative, validate_positive

MAX_BYTES = 2**31
FALSE_ELIMINATION_PROBABILITY = 5e-4
"""The default β targets this probability of eliminating a valid action."""
_MAX_ERROR_RATE = 0.4


class Bound(NamedTuple):
    """The paper's β: √β = R √(2 log(√det V / √det λI / (δ / A))) + √λ S."""

    noise: float = 0.5
    """R, the signal's sub-Gaussian constant. 0.5 holds for any signal from 0 to 1."""
    norm: float = 1.0
    """S, a bound on the Euclidean norm of the true θ."""
    delta: float = 0.1
    """δ, the probability that any valid action is ever eliminated."""


type Beta = float | Bound | None


class RidgeSettings(NamedTuple):
    beta: Beta = None
    """β: a constant, the paper's `Bound`, or None to adapt to the observed signal noise."""
    ridge: float = 0.01
    """λ, the regularization strength."""
    threshold: float = 0.5
    """ℓ, the elimination threshold."""

    @classmethod
    def from_arguments(cls, beta: Any, ridge: Any, threshold: Any) -> Self:
        """Validate the user's arguments."""
        if isinstance(beta, Bound):
            beta = Bound(
                validate_non_negative("noise", beta.noise),
                validate_non_negative("norm", beta.norm),
                validate_positive("delta", beta.delta, 1),
            )
        elif beta is not None:
            beta = validate_non_negative("beta, unless None or a Bound,", beta)
        return cls(
            beta, validate_positive("ridge", ridge), validate_positive("threshold", threshold, 1)
        )


@declare_stored_names("sums", play_counts="tries")
class TabularFit(NamedTuple):
    """The fit for one-hot features, where x is the state index.

    V is diagonal, so an update is O(1), and one call can apply a batch of updates.
    """

    play_counts: Array
    """The diagonal of V − λI, shape [state, action]."""
    sums: Array
    """Σxe, shape [state, action]."""
    ridge: float

    def predict_signals(self, x: Array, xp: Namespace) -> tuple[Array, Array]:
        """Return the means θᵀx and the leverages xᵀV⁻¹x, each of shape [..., action]."""
        inverses = 1 / (self.play_counts[x].astype(np.float32) + self.ridge)
        return self.sums[x] * inverses, inverses

    def add_signal(
        self, x: Array, action: Array | int, signal: Array | float, xp: Namespace
    ) -> tuple["TabularFit", Array, Array]:
        """Return the updated fit, and e − θᵀx and xᵀV⁻¹x from before the update."""
        index = x, action
        table = TabularFit(
            add_at(self.play_counts, index, 1), add_at(self.sums, index, signal), self.ridge
        )
        # Reading the old arrays would make XLA copy them.
        leverage = 1 / (table.play_counts[index] - 1 + self.ridge)
        return table, signal - (table.sums[index] - signal) * leverage, leverage


@declare_stored_names("thetas", "roots")
class DenseFit(NamedTuple):
    """The fit for d arbitrary features. An update is O(d²).

    It stores a square root R of V⁻¹ = RᵀR (Potter's form), because Sherman-Morrison updates of V⁻¹
    lose positive definiteness in float32.
    """

    thetas: Array
    """θ, shape [action, feature]."""
    roots: Array
    """R, shape [action, feature, feature]."""

    def predict_signals(self, x: Array, xp: Namespace) -> tuple[Array, Array]:
        actions, size = self.thetas.shape
        whitened = matmul_float32(x, self.roots.reshape(-1, size).T).reshape(
            *x.shape[:-1], actions, size
        )
        return matmul_float32(x, self.thetas.T), xp.einsum("...d,...d->...", whitened, whitened)

    def add_signal(
        self, x: Array, action: Array | int, signal: Array | float, xp: Namespace
    ) -> tuple["DenseFit", Array, Array]:
        theta, root = self.thetas[action], self.roots[action]
        whitened = root @ x
        leverage, direction, error = whitened @ whitened, whitened @ root, signal - theta @ x
        theta = theta + direction * (error / (1 + leverage))
        root = root - whitened[:, None] * (direction / (1 + leverage + (1 + leverage) ** 0.5))
        return (
            DenseFit(set_at(self.thetas, action, theta), set_at(self.roots, action, root)),
            error,
            leverage,
        )


@declare_stored_names("fit", "log_dets", "valid", signal_counts="tally")
class RidgeState(NamedTuple):
    """An eliminator's complete state."""

    fit: TabularFit | DenseFit
    log_dets: Array
    """log(det V / det λI), shape [action]."""
    signal_counts: Array
    """The number of signals received where the fit had data, and how many it mispredicted."""
    settings: RidgeSettings
    valid: ValidRegions | None = None
    """Where each action is exempt from the test. None is the published rule."""

    @classmethod
    def create_empty(cls, actions: int, size: int, one_hot: bool, settings: RidgeSettings) -> Self:
        """Create the initial state for `size` states if `one_hot`, or else `size` features."""
        validate_state_size(actions, size, one_hot)
        fit: TabularFit | DenseFit
        if one_hot:
            shape = size, actions
            fit = TabularFit(np.zeros(shape, np.int32), np.zeros(shape, np.float32), settings.ridge)
        else:
            root = np.eye(size, dtype=np.float32) / math.sqrt(settings.ridge)
            fit = DenseFit(np.zeros((actions, size), np.float32), np.tile(root, (actions, 1, 1)))
        return cls(fit, np.zeros(actions), np.zeros(2), settings)

    @property
    def sizes(self) -> tuple[int, int, bool]:
        """The arguments `actions`, `size` and `one_hot` of `create_empty`."""
        one_hot = isinstance(self.fit, TabularFit)
        return len(self.log_dets), self.fit[0].shape[0 if one_hot else 1], one_hot

    def add_signal(
        self, x: Array, action: Array | int, signal: Array | float, xp: Namespace = np
    ) -> "RidgeState":
        """Return the state updated with the `signal` of `action` at the features `x`."""
        fit, error, leverage = self.fit.add_signal(x, action, signal, xp)
        log_dets = add_at(self.log_dets, action, xp.log1p(leverage))
        has_data = leverage < 1
        increments = xp.asarray([has_data, has_data & (error * error > 0.25)])
        signal_counts = self.signal_counts + (
            increments if increments.ndim == 1 else increments.sum(axis=1)
        )
        valid = self.valid
        if valid is not None:
            valid = valid.add_examples(x, action, signal <= self.settings.threshold)
        return RidgeState(fit, log_dets, signal_counts, self.settings, valid)

    @classmethod
    def from_samples(
        cls,
        count: int,
        x: HostArray,
        actions: HostArray,
        play_counts: HostArray,
        sums: HostArray,
        settings: RidgeSettings,
    ) -> Self:
        """Solve the dense regression in closed form, in NumPy.

        Args:
            count: The number of actions.
            x: Features, shape [sample, feature].
            actions: The action played at each row of `x`, shape [sample].
            play_counts: How many times it was played there, shape [sample].
            sums: The sum of its signals there, shape [sample].
            settings: β, λ and ℓ.
        """
        size, ridge = x.shape[1], settings.ridge
        order = np.argsort(actions, kind="stable")
        unique_actions, first_rows = np.unique(actions[order], return_index=True)
        groups = list(zip(unique_actions.tolist(), np.split(order, first_rows[1:]), strict=False))
        grams, moments = np.tile(ridge * np.eye(size), (count, 1, 1)), np.zeros((count, size))
        x = x.astype(float)
        for action, rows in groups:
            action_x = x[rows]
            grams[action] += (action_x.T * play_counts[rows]) @ action_x
            moments[action] = sums[rows] @ action_x
        lower = np.linalg.cholesky(grams)
        roots = np.linalg.inv(lower)
        thetas = (roots.mT @ (roots @ moments[..., None]))[..., 0]
        log_dets = 2 * np.log(lower.diagonal(0, 1, 2)).sum(axis=1) - size * math.log(ridge)

        # The leave-one-out error of each signal is its residual divided by 1 − leverage.
        whitened = np.empty_like(x)
        for action, rows in groups:
            whitened[rows] = x[rows] @ roots[action].T
        leverages, means = (whitened**2).sum(axis=1), (x * thetas[actions]).sum(axis=1)
        margins = 0.5 * (1 - leverages)
        error_counts = sums * (abs(1 - means) > margins) + (play_counts - sums) * (
            abs(means) > margins
        )
        has_data = leverages < 0.5
        signal_counts = np.array([play_counts @ has_data, error_counts @ has_data], float)
        fit = DenseFit(thetas.astype(np.float32), roots.astype(np.float32))
        return cls(fit, log_dets, signal_counts, settings)

    def compute_beta(self, xp: Namespace = np) -> Array | float:
        """Compute β, as a scalar or with shape [action]."""
        beta, ridge, threshold = self.settings
        if isinstance(beta, Bound):
            log_term = self.log_dets + 2 * math.log(len(self.log_dets) / beta.delta)
            return (beta.noise * xp.sqrt(log_term) + math.sqrt(ridge) * beta.norm) ** 2
        if beta is not None:
            return beta
        # n signals of 1 in one state eliminate an action once n > β / (1 − ℓ)². At the observed
        # error rate p, all are wrong with probability pⁿ, which is set to the target.
        error_rate = xp.minimum(
            (self.signal_counts[1] + 0.25) / (self.signal_counts[0] + 1), _MAX_ERROR_RATE
        )
        return (1 - threshold) ** 2 * math.log(FALSE_ELIMINATION_PROBABILITY) / xp.log(error_rate)

    def find_passing_actions(self, x: Array, xp: Namespace = np) -> Array:
        """Return booleans [..., action]: which actions pass the test at the features `x`."""
        means, leverages = self.fit.predict_signals(x, xp)
        beta = xp.asarray(self.compute_beta(xp), np.float32)
        passes = means - xp.sqrt(beta * leverages) <= self.settings.threshold
        if self.valid is None:
            return passes
        return passes | self.valid.find_valid_actions(x, len(self.log_dets), xp)

    def admissible(self, x: Array, legal: Array | None = None, xp: Namespace = np) -> Array:
        """Return the paper's A′ within `legal` [..., action]. It is empty only if `legal` is."""
        return restrict_to_legal(self.find_passing_actions(x, xp), legal)


def restrict_to_legal(passing: Array, legal: Array | None) -> Array:
    """Return `passing & legal`, shape [..., action], or all legal actions if that is empty."""
    if legal is None:
        return passing | ~passing.any(axis=-1, keepdims=True)
    return legal & (passing | ~(passing & legal).any(axis=-1, keepdims=True))


def validate_state_size(actions: int, size: int, one_hot: bool) -> None:
    """Raise `ValueError` if `RidgeState.create_empty` would allocate more than `MAX_BYTES`."""
    byte_count = 4 * actions * size * (2 if one_hot else size + 1) + 8 * actions
    if byte_count > MAX_BYTES:
        inputs = f"{size:,} states" if one_hot else f"{size:,} features"
        raise ValueError(
            f"an eliminator for {actions:,} actions and {inputs} "
            f"needs {byte_count / 2**30:,.1f} GiB, and the limit is {MAX_BYTES / 2**30:g} GiB; "
            "use fewer features or fewer actions"
        )
