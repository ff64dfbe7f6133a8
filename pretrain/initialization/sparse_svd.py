"""A randomized SVD whose sparse products use every thread. Those of scikit-learn's use one."""

import operator
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise, repeat

import numpy as np
import torch
from scipy import linalg, sparse

_OVERSAMPLING, _POWER_ITERATION_COUNT = 10, 2


def compute_truncated_svd(matrix: sparse.csr_array, rank: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """At most `rank` left singular vectors, as columns, and their singular values."""
    thread_count, shape = torch.get_num_threads(), (matrix.shape[0], rank + _OVERSAMPLING)
    left = np.random.default_rng(seed).standard_normal(shape, np.float32)
    transposed_blocks, blocks = _split_rows(matrix.T.tocsr(), thread_count), _split_rows(matrix, thread_count)
    del matrix
    with ThreadPoolExecutor(thread_count) as pool:

        def multiply_blocks(row_blocks: list[sparse.csr_array], dense: np.ndarray) -> np.ndarray:
            return np.vstack(list(pool.map(operator.matmul, row_blocks, repeat(np.ascontiguousarray(dense)))))

        for _ in range(_POWER_ITERATION_COUNT):
            left = _orthonormalize_columns(multiply_blocks(blocks, multiply_blocks(transposed_blocks, left)))
        right = _orthonormalize_columns(multiply_blocks(transposed_blocks, left))
        left, singular_values, _ = linalg.svd(multiply_blocks(blocks, right), full_matrices=False)
    return left[:, :rank], singular_values[:rank]


def _split_rows(matrix: sparse.csr_array, count: int) -> list[sparse.csr_array]:
    """Blocks with about equally many nonzero entries."""
    bounds = np.searchsorted(matrix.indptr, np.linspace(0, matrix.nnz, count + 1)[1:-1])
    return [matrix[start:end] for start, end in pairwise([0, *bounds, matrix.shape[0]])]


def _orthonormalize_columns(columns: np.ndarray) -> np.ndarray:
    return linalg.qr(columns, mode="economic")[0]
