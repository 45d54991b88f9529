"""A NumPy job, with calls from its C back into Python: numeric.py SECONDS."""
import sys
import time

import numpy


def spread(row):
    return row.max() - row.min()


def step(matrix):
    numpy.linalg.svd(matrix)
    numpy.apply_along_axis(spread, 1, matrix)
    numpy.vectorize(lambda x: x * x)(matrix[:20])
    return numpy.sort(numpy.fft.fft2(matrix).real, axis=None)


while time.process_time() < float(sys.argv[1]):
    step(numpy.random.default_rng(1).random((96, 96)))
