"""Select the Dask scheduler that `--scheduler` names."""

import contextlib
import importlib.util
from collections.abc import Iterator
from typing import Any

from thetahat.core.errors import DataError, Error

_CONNECT_TIMEOUT_SECONDS = 10


@contextlib.contextmanager
def use_scheduler(scheduler: str) -> Iterator[None]:
    """Make `scheduler` Dask's default, and convert its read errors to DataError."""
    if not importlib.util.find_spec("distributed"):
        raise Error("--scheduler needs Dask. Install thetahat with its dask extra.")
    import dask
    import distributed
    import pyarrow

    if scheduler in ("threads", "processes"):
        scheduler_context: Any = dask.config.set(scheduler=scheduler)
    elif "://" not in scheduler:
        raise Error("--scheduler is threads, processes, or the address of a Dask scheduler, as in tcp://HOST:8786.")
    else:
        try:
            scheduler_context = distributed.Client(scheduler, timeout=_CONNECT_TIMEOUT_SECONDS)
        except (OSError, ValueError) as error:
            raise Error(f"Cannot reach a Dask scheduler at {scheduler}: {error}") from None
    try:
        with scheduler_context:
            yield
    except (OSError, KeyError, pyarrow.ArrowException, distributed.KilledWorker) as error:
        raise DataError(f"Dask could not read the data: {error}") from None
