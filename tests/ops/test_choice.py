import pytest
import torch

from fastsurf import FastsurfError
from fastsurf.ops import choose, fault_of, using_backend
from fastsurf.ops.cpu import CpuBackend
from fastsurf.ops.devices import named_device
from fastsurf.runs.settings import resolve

without_gpu = pytest.mark.skipif(torch.cuda.is_available(), reason="is about machines with no GPU")


@pytest.fixture(autouse=True)
def checked_afresh():
    fault_of.cache_clear()
    yield
    fault_of.cache_clear()


@without_gpu
@pytest.mark.parametrize("name", ["triton", "tcnn"])
def test_a_gpu_backend_without_a_gpu_is_a_plain_error(name):
    with pytest.raises(FastsurfError, match=f"{name} backend needs an NVIDIA GPU"):
        choose(name)


@pytest.mark.parametrize(
    ("name", "device", "message"),
    [
        ("triton", "cpu", "runs on cuda, not on cpu"),
        ("auto", "cuda:99", "no device cuda:99"),
        ("auto", "99", "no device cuda:99"),
        ("auto", "gpu", "Unknown device 'gpu'"),
        ("fastest", "auto", "Unknown backend"),
    ],
)
def test_bad_choices_name_their_cause(name, device, message):
    with pytest.raises(FastsurfError, match=message):
        choose(name, device)


def test_cards_are_named_in_any_usual_way(monkeypatch):
    monkeypatch.setattr("fastsurf.ops.devices.devices", lambda: [torch.device("cuda", 0), torch.device("cuda", 1)])
    assert [named_device(name).index for name in ("cuda", "CUDA:1", "1", " cuda:0")] == [0, 1, 1, 0]


def test_auto_passes_over_a_backend_that_gives_wrong_numbers(monkeypatch):
    level = CpuBackend.level
    monkeypatch.setattr(CpuBackend, "level", lambda *arguments: level(*arguments) * 1.2)
    choice = choose("auto", "cpu")
    assert choice.name == "reference" and "level disagrees" in choice.notice
    with pytest.raises(FastsurfError, match="level disagrees"):
        choose("cpu")


def test_the_check_leaves_the_users_random_numbers_alone():
    before = torch.get_rng_state()
    assert choose("auto", "cpu").name == "cpu"
    assert torch.equal(torch.get_rng_state(), before)


def test_running_out_of_memory_names_the_setting_to_lower():
    with pytest.raises(FastsurfError, match=r"train\.rays"), using_backend("auto", "cpu"):
        raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB")


@pytest.mark.parametrize("preset", ["draft", "fast", "quality", "hashgrid"])
def test_presets_take_larger_batches_on_a_gpu_unless_told_otherwise(preset, monkeypatch):
    given = {"scene": {"source": "demo"}, "preset": preset, "device": "cpu"}
    on_cpu = resolve(given)
    card = choose("auto", "cpu")._replace(device=torch.device("cuda"))
    monkeypatch.setattr("fastsurf.runs.settings.choose", lambda *names: card)
    assert resolve(given).train.rays > on_cpu.train.rays
    assert resolve(given, {"train": {"rays": 7}}).train.rays == 7
