"""The optical path from the displayed image to the light on the two photodiodes."""

from collections.abc import Callable
from functools import lru_cache

import numpy as np

from ..common.channels import STOKES_ROTATION_DEG
from ..common.errors import UsageError
from ..common.images import FULL_AREA, Area, Shape, get_pixel_centres, get_relative_area
from .polarization import build_analyser_matrix, build_material_matrices, compute_source_stokes
from .scatterer import SpeckleDiffuser, blur_images
from .scenes import POLARIZER_MATERIALS, Scene, StaticScene, make_scene
from .settings import BenchSettings

# A moving scene is rendered at this interval.
_MOTION_STEP_S = 0.01
# Each batch fits in the CPU cache.
_BATCH_PIXEL_COUNT = 2**17


class Optics:
    """Illumination, scatterer, scene and polarization optics, without any timing."""

    def __init__(self, settings: BenchSettings) -> None:
        self._settings = settings
        self._speckle = SpeckleDiffuser(settings.scatterer_seed) if settings.scatterer == "speckle" else None
        self.plate_deg = settings.plate_zero_deg
        """The mount's angle. The initial value is on axis, as for a rig without a wave plate."""
        self.polarizer_deg = settings.polarizer_deg
        self.get_view_area: Callable[[Shape], Area] = lambda shape: FULL_AREA
        """Maps an exposure's shape to its area, as fractions of the display's central square."""
        self.restore_specimen()

    def restore_specimen(self) -> None:
        """Restore the scene and materials specified by the settings."""
        settings = self._settings
        # The "polarizers" scene has its own materials, unless `materials` names more than two.
        uses_builtin_materials = settings.scene == "polarizers" and (settings.materials or "").count(",") < 2
        self.set_scene(
            make_scene(settings.scene),
            POLARIZER_MATERIALS if uses_builtin_materials else settings.materials,
            settings.scene_area,
        )

    def set_scene(self, scene: Scene, materials: str | None, area: Area | None = None) -> None:
        """Replace the scene.

        Parameters
        ----------
        scene
            The new scene.
        materials
            Comma-separated material names, from the scene's white level to its black level.
        area
            The scene's extent, as fractions of the display's central square. None fills the patterns.
        """
        self._materials = build_material_matrices(materials, self._settings.material)
        self.scene = scene
        self._scene_area = area
        # Split before resampling, so that an edge between two materials holds no third one.
        levels = np.arange(len(self._materials) - 1, 0, -1)
        self._layers = [scene] * len(levels)
        if len(levels) > 1:
            if not isinstance(scene, StaticScene):
                raise UsageError(
                    f"`materials` is '{materials}', but a moving scene supports only two materials."
                )
            self._layers = [
                StaticScene(np.maximum(1 - np.abs(scene.image * len(levels) - level), 0)) for level in levels
            ]
        self._render_static_fractions = lru_cache(maxsize=2)(
            lambda shape, view: self._render_material_fractions(shape, view, 0.0)
        )

    def compute_ground_truth(self, shape: Shape, stokes: bool = False) -> np.ndarray:
        """Return the (channels, h, w) images that an ideal rig would measure. For metrics only."""
        plate_deg = self.plate_deg - self._settings.plate_zero_deg
        rotations_deg = (0, STOKES_ROTATION_DEG) if stokes else (0,)
        ideal_analyser = np.vstack(
            [build_analyser_matrix(plate_deg + rotation_deg, 0) for rotation_deg in rotations_deg]
        )
        return self._mix_responses(
            self._render_material_fractions(shape, self.get_view_area(shape), 0.0),
            ideal_analyser @ self._materials @ compute_source_stokes(0, 0),
        )

    def compute_detected_light(self, drive: np.ndarray, times_s: np.ndarray, gamma: float) -> np.ndarray:
        """Return the (count, 2) light for (count, h, w) uint8 `drive` levels shown at `times_s`.

        The two detectors sum to 1 for a white image on a white scene.
        """
        motion_steps = np.floor(times_s / _MOTION_STEP_S) if self.scene.is_moving else np.zeros(len(drive))
        group_starts = np.flatnonzero(np.diff(motion_steps, prepend=-np.inf))
        batch_size = max(1, _BATCH_PIXEL_COUNT // drive[0].size)
        batch_results = []
        for group, time_s in zip(np.split(drive, group_starts[1:]), times_s[group_starts], strict=True):
            view = self.get_view_area(drive.shape[1:])
            illumination = _compute_illumination(drive.shape[1:], view, self._settings.unevenness)
            sensitivity = self._compute_sensitivity(illumination, view, time_s)
            weights = sensitivity.reshape(2, -1).astype(np.float32)
            totals = sensitivity.sum((1, 2))
            for start in range(0, len(group), batch_size):
                batch_results.append(
                    self._integrate_light(
                        group[start : start + batch_size], gamma, illumination, weights, totals
                    )
                )
        return np.concatenate(batch_results)

    def _compute_sensitivity(self, illumination: np.ndarray, view: Area, time_s: float) -> np.ndarray:
        """Return the (2, h, w) contribution of each display pixel to each detector."""
        settings = self._settings
        shape = illumination.shape
        fractions = (
            self._render_material_fractions(shape, view, time_s)
            if self.scene.is_moving
            else self._render_static_fractions(shape, view)
        )
        splitter = build_analyser_matrix(
            self.plate_deg - settings.plate_zero_deg, settings.splitter_extinction
        )
        source = compute_source_stokes(self.polarizer_deg, settings.polarizer_extinction)
        sensitivity = self._mix_responses(fractions, splitter @ self._materials @ source) / fractions[0].size
        if self._scene_area:
            sensitivity *= view[2] * view[3]
        if self._speckle:
            return sensitivity
        return illumination * (
            blur_images(sensitivity, settings.blur) if settings.scatterer == "blur" else sensitivity
        )

    def _integrate_light(
        self,
        drive: np.ndarray,
        gamma: float,
        illumination: np.ndarray,
        weights: np.ndarray,
        totals: np.ndarray,
    ) -> np.ndarray:
        settings = self._settings
        if not settings.modulated:
            drive = np.full_like(drive, 128)
        # Gamma does not affect 0 and 255, which the wrapping addition maps to 1 and 0.
        is_linear = gamma == 1 or not (drive + np.uint8(1) > 1).any()
        light = (
            drive.astype(np.float32)
            if is_linear
            else (255 * np.linspace(0, 1, 256, dtype="f4") ** gamma)[drive]
        )
        black_level = settings.black_level
        scale = (1 - black_level) / 255
        boost = (
            1 + settings.auto_brightness * (1 - light.mean((1, 2))[:, None] / 255)
            if settings.auto_brightness
            else 1
        )
        if self._speckle:
            light = self._speckle.propagate_intensity((light * scale + black_level) * illumination)
            scale = 1
            black_level = 0
        # One matrix-vector product per detector; a matrix-matrix product would first copy `light`.
        sums = np.matmul(light.reshape(len(light), -1), weights[..., None])[..., 0].T
        return boost * (scale * sums + black_level * totals)

    def _render_material_fractions(self, shape: Shape, view: Area, time_s: float) -> np.ndarray:
        """Return the (materials - 1, h, w) coverage of each pixel by each material but the background."""
        scene_region = get_relative_area(view, self._scene_area) if self._scene_area else FULL_AREA
        return np.stack([layer.render_image(shape, scene_region, time_s) for layer in self._layers])

    @staticmethod
    def _mix_responses(fractions: np.ndarray, responses: np.ndarray) -> np.ndarray:
        """Return the (detectors, h, w) mean of (materials, detectors) `responses`; the background is last."""
        return responses[-1, :, None, None] + np.tensordot((responses[:-1] - responses[-1]).T, fractions, 1)


@lru_cache(maxsize=8)
def _compute_illumination(shape: Shape, view: Area, unevenness: float) -> np.ndarray:
    """Return the (h, w) vignetting, which peaks off centre and averages 1 over the central square."""

    def compute_profile(y: np.ndarray, x: np.ndarray) -> np.ndarray:
        return np.maximum(1 - unevenness * ((y - 0.45) ** 2 + (x - 0.55) ** 2) / (2 * 0.55**2), 0)

    return (
        compute_profile(*get_pixel_centres(shape, view))
        / compute_profile(*get_pixel_centres((64, 64))).mean()
    ).astype(np.float32)
