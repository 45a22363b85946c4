"""Shares the results of real model calls between the tests and xdist workers of one pytest run."""

import hashlib
import pickle
from contextlib import suppress
from uuid import uuid4

cache_directory = None  # set by `conftest.py`. None disables the cache, as in the benchmarks


def cache_results(model_name, function):
    """Wrap `function`, whose result for equal positional arguments and `model_name` may be reused."""

    def call_cached(*arguments):
        if not cache_directory:
            return function(*arguments)
        path = cache_directory / hashlib.sha256(pickle.dumps((model_name, arguments))).hexdigest()
        with suppress(FileNotFoundError):
            return pickle.loads(path.read_bytes())
        result = function(*arguments)
        (temporary_path := cache_directory / uuid4().hex).write_bytes(pickle.dumps(result))
        temporary_path.replace(path)
        return result

    return call_cached
