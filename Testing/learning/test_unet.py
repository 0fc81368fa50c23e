import numpy as np
import pytest

from STVMetastasisLib.errors import InputError
from STVMetastasisLib.learning.model_file import ModelFile, open_model, write_model
from STVMetastasisLib.learning.unet import Layout, UNet

LAYOUT = Layout(3, 2, (4, 6, 8), period=6)


def random_network():
    random = np.random.default_rng(0)
    weights = {
        name: random.normal(0, layer.taps**-0.5, (layer.outputs, layer.taps + 1))
        for name, layer in LAYOUT.layers.items()
    }
    return UNet(LAYOUT, {name: np.float32(np.float16(each)) for name, each in weights.items()})


def reopened(arrays, path):
    write_model(path, ModelFile("test", {}, arrays))
    with open_model(path) as stored:
        return UNet.from_file(stored, "net", LAYOUT.inputs, LAYOUT.outputs)


@pytest.mark.parametrize("shape", [(4, 4, 4), (12, 8, 20), (8, 44, 36), (12, 4, 600)])
def test_predicts_as_pytorch_does(shape, monkeypatch):
    torch = pytest.importorskip("torch")
    from STVMetastasisLib.learning.unet_torch import TorchUNet

    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: False)
    twin = TorchUNet.of(random_network())
    images = np.random.default_rng(1).normal(size=(*shape, 3)).astype(np.float32)
    expected = twin(torch.from_numpy(images[None]))[0].detach().numpy()
    np.testing.assert_allclose(twin.as_arrays().predict(images), expected, atol=1e-4)


def test_counterparts_are_the_mirror_image_and_a_period_on_and_back():
    images = np.arange(1, 9).reshape(4, 1, 2, 1)
    assert UNet.with_counterparts(images, 2)[:, 0, 0].tolist() == [
        [1, 2, 5, 0],
        [3, 4, 7, 0],
        [5, 6, 0, 1],
        [7, 8, 0, 3],
    ]


@pytest.mark.parametrize(
    ("channels", "period"), [((2,), 0), ((2, 2), 6), ((2, 2, 2), 0), ((2, 2, 2), 14)]
)
def test_a_slice_bears_on_answers_as_far_as_the_layout_says(channels, period):
    layout = Layout(1, 1, channels, period)
    sums = {name: np.ones((each.outputs, each.taps + 1)) for name, each in layout.layers.items()}
    network, reaches = UNet(layout, sums), []
    for changed in range(40, 44):
        images = np.zeros((84, 4, 4, 1), np.float32)
        images[changed] = np.nan
        reaches += list(abs(np.flatnonzero(np.isnan(network.predict(images)[:, 0, 0])) - changed))
    assert max(reaches) == layout.reach


def test_a_saved_network_predicts_the_same(tmp_path):
    network, images = random_network(), np.random.default_rng(1).normal(size=(4, 8, 8, 3))
    again = reopened(network.to_arrays("net"), tmp_path / "net.stvmodel")
    np.testing.assert_array_equal(again.predict(images), network.predict(images))


@pytest.mark.parametrize(
    "damage",
    [
        {"net.channels": np.array([4, 10**6])},
        {"net.channels": np.array([4])},
        {"net.period": np.array([10**9])},
        {"net.period": np.array([-2])},
        {"net.last": np.full((2, 5), 1e4)},
    ],
)
def test_an_absurd_network_is_refused(damage, tmp_path):
    with pytest.raises(InputError, match="absurd"):
        reopened(random_network().to_arrays("net") | damage, tmp_path / "net.stvmodel")
