import numpy as np


def run_filter(x):
    return 0.5 * x


def run_steps(u):
    for _ in range(100):
        u = 0.5 * (u + np.roll(u, -1))
    return u


def run_resample(x):
    return 0.5 * (x + np.append(x[1:], x[-1]))


def run_noise(x):
    return x


def run_move(particles):
    return np.hstack([particles[:, :2] + 0.25 * particles[:, 2:], particles[:, 2:]])


def run_sum(x):
    return x[0] + x[1]
