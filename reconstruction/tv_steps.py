"""Numba kernels of the TV iteration, fused so that each makes one pass over the image.

All arrays are float32. `dual` is the dual variable of TV, of shape (2, height + 1, width + 1): the vertical
and horizontal components, each with a leading border of zeros.
"""

import numba
import numpy as np

_compile_kernel = numba.njit(cache=True, fastmath=True, nogil=True, error_model="numpy")
_RELAXATION = np.float32(1.75)


@numba.njit(inline="always")
def _compute_divergence(dual: np.ndarray, y: int, x: int) -> np.float32:
    return dual[0, y + 1, x + 1] - dual[0, y, x + 1] + dual[1, y + 1, x + 1] - dual[1, y + 1, x]


@_compile_kernel
def run_iteration(
    state: np.ndarray, correction: np.ndarray, dual: np.ndarray, step: np.float32, sweep_count: int
) -> float:
    """Perform the TV half of one Douglas-Rachford iteration, updating `state` and `dual` in place.

    Parameters
    ----------
    state, correction : ndarray
        Shape (height, width). The reflection `state + 2 * correction` is denoised.
    dual : ndarray
        Shape (2, height + 1, width + 1).
    step : float32
        The weight of TV in the proximal step.
    sweep_count : int
        Number of dual ascent sweeps. It must be even, because each over-relaxed sweep cancels the
        overshoot of the previous one.

    Returns
    -------
    float
        The squared distance between the denoised image and `state + correction`; 0 at convergence.
    """
    height, width = state.shape
    rate = np.float32(1 / (8 * step))
    one = np.float32(1)
    row_buffers = np.empty((2, width + 1), np.float32)
    for _ in range(sweep_count):
        for y in range(height + 1):
            current_row = 1 - y % 2
            next_row = y % 2 if y < height else current_row
            if y < height:
                for x in range(width):
                    reflected = state[y, x] + correction[y, x] + correction[y, x]
                    row_buffers[next_row, x] = reflected + step * _compute_divergence(dual, y, x)
                row_buffers[next_row, width] = row_buffers[next_row, width - 1]
            for x in range(width if y else 0):
                vertical, horizontal = dual[0, y, x + 1], dual[1, y, x + 1]
                new_vertical = vertical + rate * (row_buffers[next_row, x] - row_buffers[current_row, x])
                new_horizontal = horizontal + rate * (
                    row_buffers[current_row, x + 1] - row_buffers[current_row, x]
                )
                shrink = one / np.sqrt(
                    max(one, new_vertical * new_vertical + new_horizontal * new_horizontal)
                )
                dual[0, y, x + 1] = vertical + _RELAXATION * (new_vertical * shrink - vertical)
                dual[1, y, x + 1] = horizontal + _RELAXATION * (new_horizontal * shrink - horizontal)
    squared_change = np.float32(0)
    for y in range(height):
        for x in range(width):
            change = correction[y, x] + step * _compute_divergence(dual, y, x)
            state[y, x] += _RELAXATION * change
            squared_change += change * change
    return float(squared_change)


@_compile_kernel
def compute_gradient_statistics(image: np.ndarray, threshold: np.float32) -> tuple[float, float]:
    """Return the mean gradient magnitude, and the fraction of pixels where it exceeds `threshold`."""
    height, width = image.shape
    total = np.float32(0)
    count = np.float32(0)
    for y in range(height - 1):
        for x in range(width - 1):
            vertical, horizontal = image[y + 1, x] - image[y, x], image[y, x + 1] - image[y, x]
            length = np.sqrt(vertical * vertical + horizontal * horizontal)
            total += length
            count += np.float32(length > threshold)
    return float(total / image.size), float(count / image.size)


@_compile_kernel
def compute_initial_state(image: np.ndarray, dual: np.ndarray, step: np.float32) -> np.ndarray:
    """Return the iteration state that is a fixed point if `image` and `dual` are the solution."""
    state = np.empty_like(image)
    for y in range(image.shape[0]):
        for x in range(image.shape[1]):
            state[y, x] = image[y, x] + step * _compute_divergence(dual, y, x)
    return state


@_compile_kernel
def upsample_solution(image: np.ndarray, dual: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return `image` and `dual` at twice the resolution, by linear interpolation."""
    height, width = image.shape
    fine_image = np.empty((2 * height, 2 * width), np.float32)
    fine_dual = np.zeros((2, 2 * height + 1, 2 * width + 1), np.float32)
    row_buffer = np.empty(width + 2, np.float32)
    quarter = np.float32(0.25)
    half = np.float32(0.5)
    for row in range(2 * height):
        y, odd = row // 2, row % 2
        neighbour_y = min(max(y + 2 * odd - 1, 0), height - 1)
        for x in range(width):
            row_buffer[x + 1] = image[y, x] + quarter * (image[neighbour_y, x] - image[y, x])
        row_buffer[0], row_buffer[width + 1] = row_buffer[1], row_buffer[width]
        for x in range(width):
            fine_image[row, 2 * x] = row_buffer[x + 1] + quarter * (row_buffer[x] - row_buffer[x + 1])
            fine_image[row, 2 * x + 1] = row_buffer[x + 1] + quarter * (row_buffer[x + 2] - row_buffer[x + 1])
        for x in range(width):
            vertical = half * (dual[0, y + odd, x + 1] + dual[0, y + 1, x + 1])
            fine_dual[0, row + 1, 2 * x + 1] = fine_dual[0, row + 1, 2 * x + 2] = vertical
            fine_dual[1, row + 1, 2 * x + 1] = half * (dual[1, y + 1, x] + dual[1, y + 1, x + 1])
            fine_dual[1, row + 1, 2 * x + 2] = dual[1, y + 1, x + 1]
    return fine_image, fine_dual
