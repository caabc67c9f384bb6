"""Drawing words from a softmax over a vocabulary."""

import math

import numpy as np

from ..functions import exp32
from ..jit import helper
from ..machine import floats, words
from ..matrix import FLOAT_BYTES, KEY, operand, padded, row, share
from ..vectors import LANES, larger, load, splat, store
from .elementwise import clamp, noise_at

# A draw finds a stretch of so many words by bisection, and then walks along it.
_STRETCH = 32
_ZERO = np.float32(0)


def counts_kernel(frame: int, task: int, n_tasks: int, scratch: int) -> None:
    field, mean, sample = operand(frame, 0), operand(frame, 1), operand(frame, 2)
    logs, length = operand(frame, 3), words(operand(frame, 4).address)[0]
    size, n_stretches = field.columns, -(-field.columns // _STRETCH)
    odds, totals = (
        floats(scratch),
        floats(scratch + FLOAT_BYTES * n_stretches * _STRETCH),
    )
    top, bottom = share(field.rows, task, n_tasks)
    for i in range(top, bottom):
        values, total = row(field, i), _ZERO
        highest = _highest(field.address + i * field.row_stride, size, scratch)
        for j in range(size):
            odds[j] = exp32(clamp(values[j] - highest))
        for j in range(size, n_stretches * _STRETCH):
            odds[j] = 0
        for stretch in range(n_stretches):
            totals[stretch] = total
            total += _sum(
                scratch + FLOAT_BYTES * stretch * _STRETCH, min(size, _STRETCH)
            )
        if logs.address != 0:
            row(logs, i)[0] = highest + math.log(total)
        if mean.address != 0:
            means, scale = row(mean, i), np.float32(length) / total
            for j in range(size):
                means[j] = scale * odds[j]
        if sample.address != 0:
            counts = row(sample, i)
            for j in range(size):
                counts[j] = 0
            for draw in range(length):
                goal = total * noise_at(i * length + draw, words(frame)[KEY])
                low, span = 0, n_stretches
                while span > 1:
                    half = span // 2
                    low += half if totals[low + half] <= goal else 0
                    span -= half
                word, reached = low * _STRETCH, totals[low]
                for j in range(word, min(word + _STRETCH, size) - 1):
                    reached += odds[j]
                    word += int(reached <= goal)
                counts[word] += 1


def scratch_size(n_words: int) -> int:
    return 2 * padded(n_words + _STRETCH)


@helper
def _highest(address: int, size: int, scratch: int) -> np.float32:
    values, whole = floats(address), size - size % LANES
    lanes = splat(values[0])
    for j in range(0, whole, LANES):
        lanes = larger(lanes, load(address + FLOAT_BYTES * j))
    store(scratch, lanes)
    highest = values[0]
    for j in range(LANES):
        highest = max(highest, floats(scratch)[j])
    for j in range(whole, size):
        highest = max(highest, values[j])
    return highest


@helper
def _sum(address: int, size: int) -> np.float32:
    values, total = floats(address), _ZERO
    for j in range(size):
        total += values[j]
    return total
