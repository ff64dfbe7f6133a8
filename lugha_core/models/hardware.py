"""Device and precision selection, and hardware measurements."""

import ctypes
import os
import platform
import re
import time
from contextlib import AbstractContextManager
from functools import cache
from typing import Any

import torch

from lugha_core.models.layers import apply_linear
from lugha_core.runs.progress import log

# In one forward pass: enough to keep the device busy, and few enough for a laptop's memory.
MAX_TOKENS_PER_BATCH = {"cpu": 2_048, "cuda": 16_384}
_DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}


def select_device() -> torch.device:
    """The device of every stage: CUDA if usable, else the CPU. Never MPS, which has no float64."""
    force_cpu = os.environ.get("ACCELERATE_USE_CPU", "").lower() in ("1", "true", "yes", "on", "t", "y")
    return torch.device("cuda" if not force_cpu and torch.cuda.is_available() and _check_gpu_kernels() else "cpu")


@cache
def _check_gpu_kernels() -> bool:
    """Whether torch has kernels for the GPUs that this run would use. Logs one warning if not."""
    architectures = torch.cuda.get_arch_list()
    if torch.version.hip or not architectures:
        return True
    # Every local process checks the same GPUs, so that all of them select the same backend.
    for index in range(min(int(os.environ.get("LOCAL_WORLD_SIZE", 1)), torch.cuda.device_count())):
        capability = torch.cuda.get_device_capability(index)
        if not any(_is_compatible(architecture, capability) for architecture in architectures):
            log.warning(
                "Using the CPU: torch %s has no kernels for %s (compute capability %d.%d), only for %s. To use the "
                "GPU, install %s, or select another GPU with CUDA_VISIBLE_DEVICES.",
                torch.__version__,
                torch.cuda.get_device_name(index),
                *capability,
                ", ".join(architectures),
                "torch's CUDA 12.6 build (cu126)"
                if (5, 0) <= capability < (7, 5)
                else "a torch build that supports it",
            )
            return False
    return True


def _is_compatible(architecture: str, capability: tuple[int, int]) -> bool:
    """Binaries (sm_80) run on later minor versions, PTX (compute_80) on any later version, and sm_90a only on 9.0."""
    if not (match := re.fullmatch(r"(sm|compute)_(\d+)(\d)([af]?)", architecture)):
        return True  # An unknown format must not disable a working GPU.
    target = int(match[2]), int(match[3])
    if match[4] == "a":
        return capability == target
    return capability >= target and (capability[0] == target[0] or (match[1] == "compute" and not match[4]))


def select_precision(device: torch.device) -> str:
    """Half precision only where the hardware computes in it; emulated, it is much slower than float32."""
    if device.type == "cuda":
        return "bf16" if torch.cuda.is_bf16_supported(including_emulation=False) else "fp16"
    capabilities = torch.cpu.get_capabilities()
    return "bf16" if capabilities.get("avx512_bf16") or capabilities.get("amx_bf16") else "fp32"


def autocast(device: torch.device, precision: str) -> AbstractContextManager[Any]:
    enabled = precision != "fp32"
    return torch.autocast(device.type, _DTYPES[precision] if enabled else None, enabled=enabled)


def pin_tensor(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.contiguous().pin_memory()  # An expanded tensor cannot be pinned.


def copy_to_device(tensor: torch.Tensor, device: torch.device) -> torch.Tensor:
    """Copy from the host asynchronously."""
    return (pin_tensor(tensor) if device.type == "cuda" else tensor).to(device, non_blocking=True)


def synchronize_device(device: torch.device) -> None:
    if device.type == "cuda":
        torch.cuda.synchronize(device)


def describe_hardware(device: torch.device, precision: str) -> dict[str, Any]:
    cpu = torch.cpu.get_capabilities().get("cpu_name") or platform.processor()
    name = torch.cuda.get_device_name(device) if device.type == "cuda" else cpu
    return {"device": name, "threads": torch.get_num_threads(), "precision": precision}


def measure_peak_flops(device: torch.device, precision: str) -> float:
    """Benchmark a large matrix multiplication, in operations per second."""
    size = 8192 if device.type == "cuda" else 768
    matrix = torch.full((size, size), 0.01, device=device, dtype=_DTYPES[precision])
    seconds = []
    for _ in range(10):
        started_at = time.perf_counter()
        apply_linear(matrix, matrix, None)
        synchronize_device(device)
        seconds.append(time.perf_counter() - started_at)
    return 2 * size**3 / min(seconds)


def configure_malloc() -> None:
    """Stop glibc from unmapping large freed tensors, which causes page faults in every training step."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_max = -1, -4
        libc = ctypes.CDLL(None)
        libc.mallopt(mmap_max, 0)
        libc.mallopt(trim_threshold, 2**31 - 1)
