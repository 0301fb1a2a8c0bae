from dataclasses import replace

import numpy as np
import pytest

from hcrl.report.curves import smooth, value_range
from hcrl.report.hierarchy import tree
from hcrl.report.page import viewable


@pytest.mark.parametrize(
    ("channels", "panels"),
    [
        (1, [[0, 0, 0]]),
        (2, [[0, 0, 0], [1, 1, 1]]),
        (3, [[0, 1, 2]]),
        (4, [[0, 1, 2], [3, 3, 3]]),
    ],
)
def test_every_channel_is_shown_and_none_is_alpha(channels, panels):
    image = np.random.default_rng(0).integers(256, size=(5, 7, channels), dtype=np.uint8)
    np.testing.assert_array_equal(viewable(image), np.hstack([image[..., p] for p in panels]))


def test_stacked_frames_stand_side_by_side():
    frames = np.random.default_rng(0).integers(256, size=(2, 5, 7, 3), dtype=np.uint8)
    np.testing.assert_array_equal(viewable(np.dstack(frames), 2), np.hstack(frames))


def test_large_images_are_thinned():
    assert viewable(np.zeros((480, 640, 3), np.uint8)).shape == (96, 128, 3)


def test_smoothing_removes_noise_but_keeps_the_trend():
    trend = np.linspace(10, 0, 10_000)
    steps, curves = smooth(trend + np.random.default_rng(0).normal(size=(1, 10_000)))
    assert (steps[0], steps[-1]) == (0, 9_999)
    np.testing.assert_allclose(curves[0, 3:], trend[steps[3:]], atol=0.4)


def test_a_curve_survives_a_spike_and_ends_where_it_diverged():
    values = np.ones((1, 1000), "f4")
    values[0, 100], values[0, 600], values[0, 601:] = 3e38, np.inf, np.nan
    steps, curves = smooth(values)
    np.testing.assert_array_equal(np.isnan(curves[0]), steps >= 600)
    assert (curves[0, (steps > 120) & (steps < 600)] == 1).all()


def test_axes_ignore_the_opening_and_diverged_seeds():
    curves = np.stack([np.linspace(2, 1, 100), np.full(100, 1e9)])
    curves[0, 0] = 1e4
    assert value_range(curves, np.array([True, False])) == pytest.approx((1, 2), abs=0.05)
    assert value_range(curves, np.array([False, False])) == (1, 1e9)


def with_third_level(run, parents, active):
    last = run.levels[-1]
    third = replace(
        last,
        blocks=last.blocks._replace(parents=parents),
        parent=last.parent._replace(active=active),
    )
    return replace(run, levels=(*run.levels, third))


def walk(nodes):
    for node in nodes:
        yield node
        yield from walk(node.children)


def test_blocks_that_no_flow_touched_are_unchanged(sensor_run):
    run = with_third_level(sensor_run, (0, 1, 2, 3), sensor_run.levels[-1].assignment == 0)
    unchanged = [(node.level, node.name) for node in walk(tree(run)) if node.unchanged]
    assert unchanged == [(3, "c1"), (3, "c2"), (3, "c3")]


def test_a_block_without_a_parent_hangs_from_the_root(sensor_run):
    run = with_third_level(sensor_run, (0, 1, -1, 3), sensor_run.levels[-1].parent.active)
    assert [(node.level, node.name) for node in tree(run)][2:] == [(3, "c2"), (1, "noise")]
