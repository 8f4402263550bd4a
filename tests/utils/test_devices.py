import pytest
import torch

import softtrees
from softtrees import SoftTreesError
from softtrees.models import cache
from softtrees.utils import distributed
from softtrees.utils.devices import ComputeConfig

pytestmark = pytest.mark.skipif(torch.cuda.is_available(), reason="these tests mock a GPU")


def test_parse_unusable_gpu_falls_back_with_one_warning(model, write_file, monkeypatch, caplog):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    assert "\troot\t" in softtrees.parse(write_file("a.txt", "the dog reads"), model=model)
    [line] = caplog.text.splitlines()
    assert "cannot use the GPU" in line


def test_select_unusable_requested_device_raises():
    with pytest.raises(SoftTreesError, match=r"cannot use the device cuda:0 .* --device cpu"):
        ComputeConfig.select("cuda")


def test_get_free_memory_several_processes_returns_the_whole_gpu(monkeypatch):
    monkeypatch.setenv("LOCAL_WORLD_SIZE", "8")
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda _: (1000, 2000))
    assert cache._get_free_memory(torch.device("cuda")) == 1000


def test_init_process_group_timeout_allows_a_long_upload(monkeypatch):
    def raise_timeout(cpu, timeout):
        raise TimeoutError(timeout.total_seconds())

    monkeypatch.setenv("WORLD_SIZE", "2")
    monkeypatch.setattr("accelerate.PartialState", raise_timeout)
    with pytest.raises(TimeoutError) as caught:
        distributed.init_process_group(torch.device("cuda"))
    assert caught.value.args[0] >= 6 * 3600


@pytest.mark.parametrize(
    ("name", "features", "precision"),
    [
        ("AMD Ryzen 7 7840U", "avx2 avx512_bf16", "bfloat16"),
        ("Intel Xeon", "avx2 avx512_bf16 amx_bf16", "bfloat16"),
        ("Intel Xeon", "avx2 avx512_bf16", "int8"),
        ("AMD EPYC", "avx2", "int8"),
        ("Apple M2", "bf16", "float32"),
    ],
)
def test_select_cpu_uses_bf16_only_if_it_is_fast(monkeypatch, name, features, precision):
    monkeypatch.delenv("SOFTTREES_PRECISION")
    monkeypatch.setattr(
        torch.cpu, "get_capabilities", lambda: {"cpu_name": name} | dict.fromkeys(features.split(), True)
    )
    assert ComputeConfig.select("cpu").dtype_name == precision
