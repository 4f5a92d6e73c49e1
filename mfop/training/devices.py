"""The choice of device and precision, CUDA streams and CUDA graphs."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import is_dataclass, replace
from typing import Any

import torch

_EAGER_STEPS = 3  # these allocate the optimiser's state, which a captured step must not do
_capture_lock = threading.Lock()
_thread_state = threading.local()


def choose_device(device: str | torch.device | None = None) -> torch.device:
    """Return `device`, or by default CUDA where there is one and the CPU elsewhere."""
    try:
        selected = torch.device(device or ("cuda" if torch.cuda.is_available() else "cpu"))
    except RuntimeError as error:
        raise ValueError(f"device must be 'cpu' or 'cuda', got {device!r}") from error
    if selected.type != "cpu" and not (selected.type == "cuda" and torch.cuda.is_available()):
        raise ValueError(f"device must be 'cpu', or 'cuda' where there is a GPU; got {device!r}")
    return selected


def move_to_device(value: Any, device: torch.device) -> Any:
    """`value` with its tensors and modules on `device`, through nested dataclasses and tuples."""
    if isinstance(value, torch.Tensor | torch.nn.Module):
        return value.to(device)
    if type(value) is tuple:
        return tuple(move_to_device(member, device) for member in value)
    if not is_dataclass(type(value)):
        return value
    members = {name: move_to_device(member, device) for name, member in vars(value).items()}
    return replace(value, **members)


def is_amp_faster(device: torch.device, point_count: int) -> bool:
    """Whether mixed precision speeds up a batch of this many points.

    A CPU without bfloat16 instructions emulates them slowly, and a GPU spends a small batch's time
    on launching kernels, of which casts only add more.
    """
    if device.type == "cuda":
        return point_count >= 16_384
    return point_count >= 1024 and torch.cpu._is_avx512_bf16_supported()


@contextmanager
def disable_autocast() -> Iterator[None]:
    """Ignore the caller's `torch.autocast`, as each method chooses its own precision."""
    with torch.autocast("cpu", enabled=False), torch.autocast("cuda", enabled=False):
        yield


@contextmanager
def use_thread_stream(device: torch.device) -> Iterator[None]:
    """On a GPU, work on this thread's stream: graphs need one, and threads then overlap."""
    if device.type != "cuda":
        yield
        return
    streams = vars(_thread_state).setdefault("streams", {})
    index = torch.cuda.current_device() if device.index is None else device.index
    if index not in streams:
        streams[index] = torch.cuda.Stream(index)
    streams[index].wait_stream(torch.cuda.current_stream(index))
    with torch.cuda.stream(streams[index]):
        try:
            yield
        finally:
            streams[index].synchronize()


class GraphedStep:
    """Calls `step` a few times, then records it as a CUDA graph and replays that."""

    def __init__(self, step: Callable[[], None]) -> None:
        self.step = step
        self.call_count = 0
        self.graph = torch.cuda.CUDAGraph()

    def __call__(self) -> None:
        self.call_count += 1
        if self.call_count <= _EAGER_STEPS:
            self.step()
            return
        if self.call_count == _EAGER_STEPS + 1:
            with _capture_lock:
                # Old graphs' memory cannot be freed during a capture, and freeing stalls threads.
                free_bytes, total_bytes = torch.cuda.mem_get_info()
                if free_bytes < total_bytes / 2:
                    torch.cuda.empty_cache()
                self.graph.capture_begin(capture_error_mode="thread_local")
                try:
                    self.step()
                finally:
                    self.graph.capture_end()
        self.graph.replay()

    def close(self) -> None:
        with _capture_lock:  # freeing a graph would break another thread's capture
            del self.graph
