"""Selection of the device and the numeric precision."""

import logging
import os
import warnings
from dataclasses import dataclass

import torch

from softtrees.exceptions import SoftTreesError

logger = logging.getLogger(__name__)
_DTYPE_BY_PRECISION = {"bf16": torch.bfloat16, "int8": torch.float32, "fp32": torch.float32}


@dataclass(frozen=True)
class ComputeConfig:
    """A device and the precision to compute in."""

    device: torch.device
    dtype: torch.dtype
    int8: bool = False  # Whether a frozen encoder is quantized. All other layers compute in `dtype`.

    @classmethod
    def select(cls, device: str | torch.device | None = None, precision: str | None = None) -> ComputeConfig:
        """Resolve `device` and `precision`.

        Args:
            device: A torch device. By default it is this process's CUDA GPU if that works, and else the CPU.
            precision: "bf16", "int8" or "fp32". By default it is `SOFTTREES_PRECISION`, and else the fastest one on
                the device; emulated bf16 is far slower than fp32.
        """
        selected_device = _select_default_device() if device in (None, "auto") else _resolve_device(str(device))
        precision = precision or os.environ.get("SOFTTREES_PRECISION") or _select_fastest_precision(selected_device)
        if precision not in _DTYPE_BY_PRECISION:
            raise SoftTreesError(f"the precision is {precision!r}; give bf16, int8 or fp32, in SOFTTREES_PRECISION too")
        return cls(selected_device, _DTYPE_BY_PRECISION[precision], precision == "int8" and _has_int8(selected_device))

    @property
    def dtype_name(self) -> str:
        return "int8" if self.int8 else str(self.dtype).removeprefix("torch.")

    def autocast(self) -> torch.autocast:
        return torch.autocast(self.device.type, torch.bfloat16, enabled=self.dtype == torch.bfloat16)


def _select_default_device() -> torch.device:
    if torch.cuda.is_available() and os.environ.get("ACCELERATE_USE_CPU", "").lower() != "true":
        if not (error := _find_device_error(_get_local_gpu())):
            return torch.device(_get_local_gpu())
        logger.warning(f"This build of torch cannot use the GPU ({error}), so the CPU will do the work.")
    return torch.device("cpu")


def _resolve_device(name: str) -> torch.device:
    name = _get_local_gpu() if name == "cuda" else name
    if error := _find_device_error(name):
        raise SoftTreesError(f"torch cannot use the device {name} ({error}); use --device cpu")
    return torch.device(name)


def _get_local_gpu() -> str:
    return f"cuda:{int(os.environ.get('LOCAL_RANK', 0)) % max(1, torch.cuda.device_count())}"


def _find_device_error(device: str) -> str | None:
    """Return the error of a test kernel on `device`, if any. A GPU too old for torch still counts as available."""
    try:
        with warnings.catch_warnings(action="ignore"):
            (torch.ones(1, device=device) + 1).item()
    except (RuntimeError, AssertionError) as error:
        return str(error).partition("\n")[0].partition(". ")[0] or type(error).__name__
    return None


def _select_fastest_precision(device: torch.device) -> str:
    if device.type == "cuda":
        return "bf16" if torch.cuda.is_bf16_supported(including_emulation=False) else "fp32"
    if device.type == "cpu" and _has_fast_bf16():
        return "bf16"
    return "int8" if _has_int8(device) else "fp32"


def _has_fast_bf16() -> bool:
    """Return whether bf16 is faster than fp32. An Intel CPU without AMX has the instructions, at half the speed."""
    capabilities = torch.cpu.get_capabilities()
    return bool(
        capabilities.get("avx512_bf16") and (capabilities.get("amx_bf16") or "AMD" in capabilities.get("cpu_name", ""))
    )


def _has_int8(device: torch.device) -> bool:
    return device.type == "cpu" and bool(torch.cpu.get_capabilities().get("avx2"))


def limit_kernel_caches() -> None:
    """Limit the kernel caches of oneDNN and torch, whose 1,024 entries take gigabytes since shapes seldom repeat.

    The limits can be set only in the environment, and only before the first kernel runs.
    """
    for name in ("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "LRU_CACHE_CAPACITY"):
        os.environ.setdefault(name, "128")
