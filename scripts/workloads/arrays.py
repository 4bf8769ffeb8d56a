"""Clusters points with numpy. At the peak, seven lines hold arrays of different sizes."""

import numpy as np


def load(count):
    rng = np.random.default_rng(1)
    points = rng.normal(size=(count, 16))
    weights = np.ones((count, 5))
    return points, weights


def distances(points, centres):
    differences = points[:, None, :] - centres[None, :, :]
    squares = np.square(differences, dtype=np.float32)
    return squares.sum(axis=2)


points, weights = load(200_000)
history = []
for step in range(4):
    labels = distances(points, points[step : step + 6]).argmin(axis=1)
    history.append(np.column_stack([labels, points[:, :3]]))
print(len(history))
