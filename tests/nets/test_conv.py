import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.ndimage import zoom

from hcrl.nets.conv import ConvAutoencoder, convolve, pyramid, upsample


def test_upsampling_is_bilinear_with_aligned_corners():
    x = np.random.default_rng(0).standard_normal((2, 4, 3, 2), "f4")
    expected = zoom(x, (1, 2, 5 / 3, 1), order=1, grid_mode=False)
    np.testing.assert_allclose(upsample(x, (8, 5)), expected, atol=1e-5)


def test_the_stages_are_those_of_the_papers_table_2():
    assert pyramid(64, 64) == [(64, 64), (32, 32), (16, 16), (8, 8), (4, 4)]


@pytest.mark.parametrize("shape", [(32, 32, 3), (21, 10, 1), (3, 3, 4)])
def test_any_image_size_comes_back_whole(shape):
    network, images = ConvAutoencoder(shape, 5, 8, 2), np.zeros((2, *shape), np.uint8)

    def round_trip(module, x):
        return module.encode(x), module.decode(module.encode(x))

    (z, decoded), _ = jax.eval_shape(
        lambda: network.init_with_output(jax.random.key(0), images, method=round_trip)
    )
    assert (z.shape, decoded.shape) == ((2, 5), images.shape)


@pytest.mark.parametrize(("kernel", "stride"), [(3, 1), (3, 2), (1, 1)])
@pytest.mark.parametrize("size", [(8, 8), (7, 4), (1, 2)])
def test_the_fast_gradients_are_the_automatic_ones(size, kernel, stride):
    rng, options = np.random.default_rng(0), ((stride, stride), [(kernel // 2,) * 2] * 2)
    x, weights = (rng.standard_normal(s, "f4") for s in ((2, *size, 3), (kernel, kernel, 3, 4)))

    def gradients(function, **layout):
        return jax.grad(lambda *a: jnp.sin(function(*a, *options, **layout)).sum(), (0, 1))

    plain = gradients(jax.lax.conv_general_dilated, dimension_numbers=("NHWC", "HWIO", "NHWC"))
    found, expected = jax.jit(lambda *a: (gradients(convolve)(*a), plain(*a)))(x, weights)
    chex.assert_trees_all_close(found, expected, atol=1e-4)
