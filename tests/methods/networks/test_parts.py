from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

import napari_spi as spi
from napari_spi.methods.networks import runtime
from napari_spi.methods.networks.runtime import Randomness, choose_device, descend, standardised
from napari_spi.methods.networks.unet import UNet


@pytest.mark.parametrize("shape", [(16, 16), (17, 30), (3, 40)])
@pytest.mark.parametrize("form", [{}, {"kernel": 5, "strided": True}, {"up_kernel": 2}])
def test_the_unet_keeps_any_size(shape, form):
    with Randomness(0):
        network = UNet(2, 3, (2, 4, 4), **form)
    assert network(torch.ones(1, 2, *shape)).shape == (1, 3, *shape)


def test_weights_follow_the_seed_alone_in_any_thread():
    def weights(seed):
        with Randomness(seed):
            return torch.nn.utils.parameters_to_vector(UNet(1, 1, (4, 8, 8)).parameters())

    state, alone = torch.get_rng_state(), [weights(0), weights(1)]
    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(weights, [0, 1] * 4))
    assert all(map(torch.equal, together, alone * 4))
    assert not torch.equal(*alone)
    assert torch.equal(torch.get_rng_state(), state)


@pytest.mark.parametrize(
    ("present", "chosen"), [((), "cpu"), (("mps",), "mps"), (("cuda", "mps"), "cuda")]
)
def test_a_gpu_is_taken_when_present(monkeypatch, present, chosen):
    for gpu in ("cuda", "mps"):
        monkeypatch.setitem(runtime._GPUS, gpu, lambda gpu=gpu: gpu in present)
    assert choose_device("auto").type == chosen
    assert choose_device("cpu").type == "cpu"


def test_a_missing_gpu_is_named(monkeypatch):
    monkeypatch.setitem(runtime._GPUS, "cuda", lambda: False)
    with pytest.raises(spi.SpiError, match="no cuda device"):
        choose_device("cuda")


@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
def test_a_descent_takes_adams_steps_and_spares_other_weights(layout):
    target = (torch.arange(24.0).reshape(2, 3, 2, 2) - 10.5).requires_grad_()
    ours, theirs = (torch.zeros_like(target, memory_format=layout).requires_grad_() for _ in "ab")
    fused, plain = torch.optim.Adam([ours], 0.1, fused=True), torch.optim.Adam([theirs], 0.1)
    for _ in range(9):
        descend(fused, (target.flatten() - ours.flatten()).square().sum())
        plain.zero_grad()
        (target.detach() - theirs).square().sum().backward()
        plain.step()
    torch.testing.assert_close(ours, theirs)
    assert target.grad is None


def test_each_item_is_standardised_alone():
    values = torch.tensor([[1.0, 3.0], [10.0, 0.0], [5.0, 5.0]])
    torch.testing.assert_close(standardised(values), torch.tensor([[-1.0, 1], [1, -1], [0, 0]]))
