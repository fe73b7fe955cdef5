import os

import pytest

# The tests' processes already fill every core, and BLAS's idle threads would spin against them.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")


@pytest.fixture
def fallback_sizes(monkeypatch):
    """The row count of each group that a batch has left to a single fit."""
    from thetahat.estimation.batch import batch_fit  # Loads NumPy, which must follow the setting above.

    sizes = []
    fit_group = batch_fit.fit_group

    def record_and_fit_group(batch, group, *arguments):
        sizes.append(batch.dataset.select_group(group).row_count)
        return fit_group(batch, group, *arguments)

    monkeypatch.setattr(batch_fit, "fit_group", record_and_fit_group)
    return sizes
