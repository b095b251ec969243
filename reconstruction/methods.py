"""The registry of methods. It holds import paths, so that listing them loads neither torch nor Numba."""

from dataclasses import dataclass

from ..common.validation import get_by_name


@dataclass(frozen=True)
class Method:
    """A reconstruction method's entry points and capabilities."""

    solver: str
    """Import path of a class or function that makes a `Solver` from `(operator, model)`."""
    help: str
    trainer: str | None = None
    """Import path of a function `(TrainingSet, TrainingSettings, Watcher) -> Model`."""
    default_model: str | None = None
    blind: bool = False
    """Works without knowing the patterns."""
    coherent: bool = False
    """It takes a coherent field instead of a photodiode's buckets."""


METHODS = {
    "correlation": Method("solopix.reconstruction.correlation:CorrelationSolver", "Classical ghost imaging."),
    "differential": Method(
        "solopix.reconstruction.correlation:DifferentialSolver", "Differential ghost imaging."
    ),
    "orthonormal": Method(
        "solopix.reconstruction.linear:OrthonormalSolver", "Correlation with orthonormalized patterns."
    ),
    "inverse": Method(
        "solopix.reconstruction.linear:InverseSolver", "Linear inverse, regularised by the measured noise."
    ),
    "tv": Method("solopix.reconstruction.tv:TotalVariation", "Compressive sensing by total variation."),
    "lrcs": Method(
        "solopix.reconstruction.blind.lrcs:create_lrcs_solver",
        "Blind imaging: learned patterns, then compressive sensing.",
        trainer="solopix.reconstruction.blind.lrcs_training:train_lrcs",
        blind=True,
    ),
    "iunet": Method(
        "solopix.reconstruction.networks.iunet:create_iunet_solver",
        "A network that refines the linear estimate.",
        trainer="solopix.reconstruction.networks.iunet_training:train_iunet",
        default_model="general",
    ),
    "wang": Method(
        "solopix.reconstruction.networks.end_to_end:EndToEndSolver",
        "Blind imaging by an end-to-end network.",
        trainer="solopix.reconstruction.networks.end_to_end:train_wang",
        blind=True,
    ),
    "clr": Method(
        "solopix.reconstruction.blind.clr:ClrSolver",
        "Linear regression on a complex field.",
        trainer="solopix.reconstruction.blind.clr:train_clr",
        blind=True,
        coherent=True,
    ),
    "decnet": Method(
        "solopix.reconstruction.networks.end_to_end:EndToEndSolver",
        "A convolutional network for a complex field or its intensity.",
        trainer="solopix.reconstruction.networks.end_to_end:train_decnet",
        blind=True,
        coherent=True,
    ),
}


def find_method(name: str) -> Method:
    """Return the method called `name`, or raise `UsageError`."""
    return get_by_name(name, METHODS, "method")
