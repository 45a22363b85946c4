"""Runs a graph from `export.llama`, with a key-value cache."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import numpy.typing as npt

from voice_tutor.inference.scheduler import THREAD_COUNT, create_onnx_session, yield_to_other_jobs

FloatArray = npt.NDArray[np.float32]


@dataclass(frozen=True)
class KeyValueCache:
    keys: FloatArray  # the last axis is the position
    values: FloatArray  # the second last axis is the position

    def __len__(self) -> int:
        return int(self.keys.shape[-1])

    def truncate_positions(self, length: int) -> KeyValueCache:
        return KeyValueCache(self.keys[..., :length], self.values[..., :length, :])


class Transformer:
    def __init__(self, path: Path) -> None:
        self._session = create_onnx_session(path, THREAD_COUNT)
        shapes = {graph_input.name: graph_input.shape for graph_input in self._session.get_inputs()}
        self.empty_cache = KeyValueCache(
            *(
                np.zeros([0 if size == "past" else size for size in shapes[name]], np.float32)
                for name in ("past_keys", "past_values")
            )
        )

    def run_forward_pass(
        self, tokens: list[int], mask: npt.NDArray[np.bool_], cache: KeyValueCache, **integer_inputs: list[int]
    ) -> list[FloatArray]:
        """Return the graph's outputs. `mask` covers `tokens`, each of which also attends to `cache`."""
        inputs = {name: np.array(values, np.int64) for name, values in (integer_inputs | {"tokens": tokens}).items()}
        additive_mask = np.pad(np.where(mask, 0, -1e9).astype(np.float32), [(0, 0), (len(cache), 0)])
        yield_to_other_jobs()
        return list(
            self._session.run(
                None,
                inputs
                | {"positions": np.arange(len(tokens))[None] + len(cache), "mask": additive_mask}
                | {"past_keys": cache.keys, "past_values": cache.values},
            )
        )
