import numpy as np
import pytest
import torch
from scipy import sparse

from pretrain.initialization.sparse_svd import compute_truncated_svd


@pytest.mark.parametrize("thread_count", [1, 3, 64])
@pytest.mark.parametrize(("row_count", "rank"), [(200, 6), (9, 20)])
def test_truncated_svd_matches_the_dense_svd(row_count, rank, thread_count, monkeypatch):
    monkeypatch.setattr(torch, "get_num_threads", lambda: thread_count)
    matrix = sparse.random_array((row_count, 5 * row_count), density=0.3, rng=0).toarray()
    matrix = (matrix * 0.8 ** np.arange(row_count)[:, None]).astype(np.float32)
    left, singular_values = compute_truncated_svd(sparse.csr_array(matrix), rank, 0)
    expected_left, expected_values, _ = np.linalg.svd(matrix, full_matrices=False)
    np.testing.assert_allclose(singular_values, expected_values[:rank], rtol=1e-3)
    np.testing.assert_allclose(abs((left * expected_left[:, :rank]).sum(0)), 1, atol=1e-3)
