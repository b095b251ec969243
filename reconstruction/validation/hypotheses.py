"""Deciding which reading belongs to which pattern: the order, the matrix axis and the lag."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ...common.errors import UsageError
from ...patterns.operators import DenseOperator, Operator
from ...patterns.pattern_set import ExposureGrouping
from .groups import combine_readings, estimate_reading_gains, find_alignment, shift_readings
from .matrix_model import MatrixModel
from .models import build_model
from .scene_model import SceneModel
from .settings import MAX_LAG

# A hypothesis contradicts another if it leads by this fraction and this many nats. The few coefficients
# of a grating may fit a wrong order by chance, so a sparse default needs a larger lead.
_DECISIVE_FRACTION = 0.03
_DECISIVE_NATS = 15.0
_DECISIVE_NATS_IF_SPARSE = 50.0
# Some wrong orders and lags give a modulated image, whose signs are also far from random. So phase
# evidence counts only logarithmically above this.
_PHASE_SATURATION_NATS = 20.0
_PHASE_SATURATION_PER_BUCKET = 0.0025
# Once the default is contradicted, the best hypothesis must lead the next by this many nats.
_WINNING_NATS = 4.0
# The phase test is slower, so it is applied to this many of the leading hypotheses.
_FINALIST_COUNT = 10
# Saturated phase evidence cannot make up a larger deficit.
_MAX_PHASE_SCALES = 10.0
_MIN_EVIDENCE_NATS = 8.0
_MIN_PHASE_NATS = 4.5
# With fewer buckets, an image may fail the phase test by chance.
_MIN_PHASE_TEST_COUNT = 400
_WRAP_NATS = 3.0
_SAME_IMAGE_CORRELATION = 0.98

UNSUPPORTED_WARNING = (
    "unsupported: no known pattern order or lag makes these readings resemble an image. "
    "Unless the scene is a fine texture, check the import's `patterns`, `order`, `size` and `pairs`."
)


@dataclass(frozen=True, eq=False)
class Arrangement:
    """One way to associate a frame's readings with patterns, apart from a lag.

    Attributes
    ----------
    settings : Mapping
        The import settings that select it, such as ``{"order": "zigzag"}``.
    operator : Operator
        The patterns.
    readings : numpy.ndarray
        (exposures,) of one detector and frame.
    """

    settings: Mapping[str, str]
    operator: Operator
    readings: np.ndarray


@dataclass(frozen=True, eq=False)
class Hypothesis:
    """An arrangement and a lag, with the evidence for them.

    Attributes
    ----------
    wraps : bool
        The readings that a negative lag leaves over belong to the first patterns.
    evidence : float
        From `SceneModel.compute_evidence`.
    """

    arrangement: Arrangement
    lag: int
    wraps: bool
    model: SceneModel
    buckets: np.ndarray
    evidence: float

    @cached_property
    def phase_evidence(self) -> float | None:
        """From `SceneModel.compute_phase_evidence`."""
        return self.model.compute_phase_evidence(self.buckets)

    @property
    def total_evidence(self) -> float:
        """In nats."""
        return self.evidence + self.phase_scale * math.log1p((self.phase_evidence or 0) / self.phase_scale)

    @property
    def phase_scale(self) -> float:
        """The nats above which phase evidence saturates. The magnitudes' errors grow with their number."""
        return max(_PHASE_SATURATION_NATS, _PHASE_SATURATION_PER_BUCKET * len(self.buckets))

    @property
    def is_supported(self) -> bool:
        """Whether the buckets resemble those of an image."""
        if self.model.needs_phase_test and np.isfinite(self.buckets).sum() >= _MIN_PHASE_TEST_COUNT:
            return (self.phase_evidence or 0) > _MIN_PHASE_NATS
        return self.total_evidence > _MIN_EVIDENCE_NATS

    @property
    def is_mean_dominant(self) -> bool | None:
        """Whether the uniform pattern has the most extreme bucket; None if it was not measured."""
        deviations = np.abs(self.model.flat_buckets - np.median(self.model.flat_buckets))
        row = deviations.argmax()
        if deviations[row] < 0.4 * math.prod(self.arrangement.operator.shape) or np.isnan(self.buckets[row]):
            return None
        return bool(np.nanargmax(np.abs(self.buckets - np.nanmedian(self.buckets))) == row)

    def format_settings(self) -> str:
        """Return the settings that select this hypothesis, as messages name them."""
        return " ".join(
            f"`{name}={value}`" for name, value in {**self.arrangement.settings, "lag": self.lag}.items()
        )


def select_hypothesis(
    arrangements: Sequence[Arrangement],
    grouping: ExposureGrouping,
    *,
    is_arrangement_given: bool,
    lag: int | None,
    is_sequential: bool,
) -> tuple[Hypothesis, list[str]]:
    """Return the hypothesis to apply, and warnings.

    Parameters
    ----------
    arrangements : sequence of Arrangement
        The default first.
    grouping : ExposureGrouping
        Of the readings.
    is_arrangement_given : bool
        The user chose the first arrangement, so another can only cause a warning.
    lag : int or None
        The lag that the user gave. It is applied even if the data contradict it.
    is_sequential : bool
        False if the readings are not in the order of measurement, so that they cannot lag.

    Raises
    ------
    UsageError
        If the data contradict the default, but several hypotheses fit equally well.
    """
    if grouping.balanced:
        gains = estimate_reading_gains(arrangements[0].readings, grouping)
        arrangements = [replace(item, readings=item.readings / gains) for item in arrangements]
    default_lag = lag or 0
    lags = dict.fromkeys([default_lag, *(range(-MAX_LAG, MAX_LAG + 1) if is_sequential else ())])
    models = _build_models(arrangements, grouping)
    default = _evaluate_hypothesis(arrangements[0], models[0], grouping, default_lag)
    aligned = find_alignment(arrangements[0].readings, grouping)
    if aligned is None and not grouping.balanced:
        # The magnitudes favour a wrong alignment here, whose differences span neighbouring wavelets.
        aligned = default_lag % grouping.steps
    others = [
        _evaluate_hypothesis(arrangement, model, grouping, trial_lag)
        for arrangement, model in zip(arrangements, models, strict=True)
        for trial_lag in lags
        if aligned in (None, trial_lag % grouping.steps)
        and (arrangement, trial_lag) != (arrangements[0], default_lag)
    ]
    is_misaligned = aligned not in (None, default_lag % grouping.steps)

    def is_allowed(hypothesis: Hypothesis) -> bool:
        keeps_arrangement = hypothesis.arrangement is default.arrangement
        return (keeps_arrangement or not is_arrangement_given) and lag in (None, hypothesis.lag)

    rivals = _find_rivals(default, others, is_misaligned)
    allowed = [rival for rival in rivals if is_allowed(rival)]
    if allowed and not _is_decisively_better(rivals[0], allowed[0]):
        return _select_winner(allowed), []
    if rivals:
        return default, [
            "contradicted: the readings fit other settings better than those given. "
            f"To use them, import the file again with {rivals[0].format_settings()}."
        ]
    is_plausible = not (is_misaligned and grouping.balanced) and (
        default.is_supported or default.model.is_sparse(default.buckets)
    )
    return default, [] if is_plausible else [UNSUPPORTED_WARNING]


def _build_models(arrangements: Sequence[Arrangement], grouping: ExposureGrouping) -> list[SceneModel]:
    models: list[SceneModel] = []
    for arrangement in arrangements:
        operator = arrangement.operator
        rows = np.flatnonzero(np.isfinite(combine_readings(arrangement.readings, grouping)))
        if isinstance(operator, DenseOperator) and len(arrangements) > 1:
            # Evidence is comparable only within one kind of model.
            models.append(MatrixModel(operator, rows))
        else:
            models.append(build_model(operator, rows))
    return models


def _evaluate_hypothesis(
    arrangement: Arrangement, model: SceneModel, grouping: ExposureGrouping, lag: int
) -> Hypothesis:
    buckets = combine_readings(shift_readings(arrangement.readings, lag, False), grouping)
    hypothesis = Hypothesis(arrangement, lag, False, model, buckets, model.compute_evidence(buckets))
    if lag < 0:
        buckets = combine_readings(shift_readings(arrangement.readings, lag, True), grouping)
        evidence = model.compute_evidence(buckets)
        if evidence > hypothesis.evidence + _WRAP_NATS:
            return replace(hypothesis, wraps=True, buckets=buckets, evidence=evidence)
    return hypothesis


def _find_rivals(default: Hypothesis, others: list[Hypothesis], is_misaligned: bool) -> list[Hypothesis]:
    """Return the hypotheses that may replace a contradicted `default`, best first; else none."""
    finalists = sorted(others, key=lambda hypothesis: -hypothesis.evidence)[:_FINALIST_COUNT]
    least = max(item.evidence for item in [default, *finalists]) - _MAX_PHASE_SCALES * default.phase_scale
    finalists = [item for item in finalists if is_misaligned or item.evidence > least]
    finalists.sort(key=lambda hypothesis: -hypothesis.total_evidence)
    if not finalists or not finalists[0].is_supported:
        return []
    if is_misaligned:
        return [] if _loses_mean(finalists[0], default) else finalists
    return finalists if _is_decisively_better(finalists[0], default) else []


def _is_decisively_better(rival: Hypothesis, hypothesis: Hypothesis) -> bool:
    lead = rival.total_evidence - (1 + _DECISIVE_FRACTION) * max(hypothesis.total_evidence, 0)
    if _loses_mean(rival, hypothesis):
        return lead > _DECISIVE_NATS_IF_SPARSE + hypothesis.total_evidence
    if _DECISIVE_NATS < lead < _DECISIVE_NATS_IF_SPARSE:
        omits_mean = hypothesis.is_mean_dominant and rival.is_mean_dominant is None
        regroups = (rival.lag - hypothesis.lag) % (len(rival.arrangement.readings) // len(rival.buckets)) != 0
        return not (omits_mean or regroups or hypothesis.model.is_sparse(hypothesis.buckets))
    return lead > _DECISIVE_NATS


def _loses_mean(rival: Hypothesis, hypothesis: Hypothesis) -> bool:
    """Return whether `rival` would turn a scene of positive light into a signed one."""
    return bool(hypothesis.is_mean_dominant) and rival.is_mean_dominant is False


def _select_winner(ranked: list[Hypothesis]) -> Hypothesis:
    best = ranked[0]
    close = [other for other in ranked[1:] if other.total_evidence > best.total_evidence - _WINNING_NATS]
    distinct = [other for other in close if not _gives_same_image(best, other)]
    if distinct:
        candidates = "; ".join(hypothesis.format_settings() for hypothesis in [best, *distinct])
        raise UsageError(
            "The readings contradict the default pattern order and lag, but fit several others equally well. "
            f"Give the one that is right: {candidates}."
        )
    return best


def _gives_same_image(first: Hypothesis, second: Hypothesis) -> bool:
    images = [hypothesis.model.estimate_image(hypothesis.buckets).ravel() for hypothesis in (first, second)]
    return bool(np.corrcoef(images)[0, 1] > _SAME_IMAGE_CORRELATION)
