import base64
import io
import json
import re
from dataclasses import replace
from html.parser import HTMLParser
from xml.etree.ElementTree import TreeBuilder

import numpy as np
import pytest
from PIL import Image

import hcrl
from hcrl import Results, render_report
from hcrl.data import with_sensors
from hcrl.hercules.config import next_config
from hcrl.hercules.evaluation import per_seed

HOSTILE = "<script>$a^$\"'&amp;{{x}}"


class Parser(HTMLParser):
    def __init__(self):
        super().__init__()
        self.builder = TreeBuilder()

    def handle_starttag(self, tag, attrs):
        self.builder.start(tag, dict(attrs))
        if tag in ("meta", "img", "wbr"):
            self.builder.end(tag)

    def handle_endtag(self, tag):
        assert self.builder.end(tag).tag == tag

    def handle_data(self, data):
        self.builder.data(data)


def sections(html):
    parser = Parser()
    parser.feed(html)
    return {each.get("id"): each for each in parser.builder.close().iter("section")}


def text(element):
    return " ".join("".join(element.itertext()).split())


def cells(table):
    return [[text(cell) for cell in row] for row in table.iter("tr")]


def numbers(table):
    return np.array([row[1:] for row in cells(table)[1:]], float)


def pixels(image):
    return np.array(Image.open(io.BytesIO(base64.b64decode(image.get("src").split(",")[1]))))


def with_level(run, index, **changes):
    levels = list(run.levels)
    levels[index] = replace(levels[index], **changes)
    return replace(run, levels=tuple(levels))


@pytest.fixture(scope="module")
def html(sensor_run, sensor_scores):
    return render_report(sensor_run, Results([sensor_scores]), title="Arm")


@pytest.fixture(scope="module")
def plain_run(sensor_run):
    """Without curves, which take the most time to draw."""
    levels = tuple(replace(level, history={}) for level in sensor_run.levels)
    coder = replace(sensor_run.autoencoder, history={})
    return replace(sensor_run, autoencoder=coder, levels=levels)


def test_page_is_self_contained(html):
    assert html.startswith("<!DOCTYPE html>") and "<title>Arm</title>" in html
    links = re.findall(r'(?:src|href)="([^"]*)', html)
    assert links and all(link.startswith(("#", "data:image/png;base64,")) for link in links)
    assert {link[1:] for link in links if link[0] == "#"} == set(sections(html))
    assert not re.search(r"://|<script|<link|@import|url\(", html)
    assert len(html) < 1_000_000


def test_summary_lists_each_level(html, sensor_run, sensor_scores):
    summary = sections(html)["summary"]
    _, first, second = cells(summary.find(".//table"))
    assert first == ["1", "2", "–", "–", "hercules", sensor_run.levels[0].source]
    assert second[2].startswith(f"{np.mean(sensor_scores['r2_diag']):z.3f} ±")
    assert "diverged" not in text(summary)


def test_tree_nests_blocks_with_their_sizes(html, sensor_run):
    *families, noise = sections(html)["hierarchy"].find(".//ul")
    fine = sensor_run.levels[1]
    for family, name in zip(families, sensor_run.levels[0].names, strict=True):
        assert text(family.find("div/span")) == f"L1{name}"
        for child, member in zip(family.find("ul"), name.split("+"), strict=True):
            assert text(child.find("div/span")) == f"L2{member}"
            sizes = fine.blocks.sizes[:, fine.names.index(member)]
            assert [int(b.text) for b in child.iter("b")] == sizes.tolist()
    counts = [n for level in sensor_run.levels for n in (level.assignment == -1).sum(1)]
    assert [int(b.text) for b in noise.iter("b")] == counts


def test_score_table_holds_every_seed_and_the_mean(html, sensor_scores):
    _, *rows = cells(sections(html)["scores"].find(".//table[@class='data scores']"))
    assert {row[0]: row[1:-1] for row in rows} == {
        name: [f"{np.mean(each):z.3f} ± {np.std(each):.3f}", *(f"{x:z.3f}" for x in each)]
        for name, each in per_seed(sensor_scores).items()
    }


def test_heat_maps_hold_the_matrices_and_outline_members(html, sensor_scores):
    section = sections(html)["scores"]
    r2, spearman = np.array(sensor_scores["r2"]), np.array(sensor_scores["spearman"])
    expected = r2.mean(0), spearman.mean(0), r2[0], spearman[0], r2[1], spearman[1]
    assert len(section.findall("details//figure")) == 4
    for table, matrix in zip(section.findall(".//figure//table"), expected, strict=True):
        np.testing.assert_allclose(numbers(table), matrix, atol=0.0051)
        outlined = [["member" in cell.get("class") for cell in row[1:]] for row in table[1:]]
        assert outlined == sensor_scores["members"][0]


def test_without_scores_the_page_says_how_to_add_them(plain_run):
    section = sections(render_report(plain_run))["scores"]
    assert "hcrl evaluate RUN TEST or hcrl report RUN --test TEST" in text(section)
    assert section.find(".//table") is None


def test_every_metric_has_a_plot(html):
    training = sections(html)["training"]
    captions = [text(each) for each in training.iter("figcaption")]
    assert captions == ["loss", "error", "loss", "nll", "loss", "nll"]
    assert "shared by all seeds" in text(training)
    plot = pixels(training.findall(".//img")[2])[..., :3].astype(int)
    for swatch in training.iter("i"):
        colour = list(bytes.fromhex(swatch.get("style")[-6:]))
        assert (np.abs(plot - colour).max(-1) < 30).sum() > 200


def test_stages_that_were_not_trained_say_so(plain_run):
    training = sections(render_report(plain_run))["training"]
    assert training.find(".//img") is None
    assert "no network to train" in text(training) and "nothing was trained" in text(training)


def test_sensor_map_is_the_movement_under_swap(html, sensor_run, sensor_world):
    first, second = (sensor_run.examples[rows] for rows in np.triu_indices(8, 1))
    deviations = sensor_world.levels[0].observations.std(0)
    for level, table in enumerate(sections(html)["swaps"].findall(".//table"), 1):
        assert tuple(cells(table)[0][1:]) == sensor_run.autoencoder.observation_names
        still = hcrl.swap(sensor_run, first, second, [], level)[0]
        for name, row in zip(sensor_run.levels[level - 1].names, numbers(table), strict=True):
            change = hcrl.swap(sensor_run, first, second, name, level)[0] - still
            np.testing.assert_allclose(row, np.sqrt((change**2).mean(0)) / deviations, atol=0.006)


def test_image_tiles_are_the_swapped_images(image_run):
    section = sections(render_report(image_run))["swaps"]
    names, first, second = image_run.levels[0].names, *np.split(image_run.examples, 2)
    assert cells(section)[0] == ["first", "second", "reconstruction", "missed", *names]
    swapped = [hcrl.swap(image_run, first, second, taken)[0] for taken in ([], *names)]
    tiles = [[pixels(image) for image in row.iter("img")] for row in section.findall(".//tr")[1:]]
    # Batches of different sizes may round a pixel differently.
    expected = first, second, swapped[0], np.abs(first - swapped[0].astype(int)), *swapped[1:]
    np.testing.assert_allclose(np.array(tiles, int), np.stack(expected, 1), atol=1)


def test_sensors_beside_images_are_shown_too(image_run):
    """The last two components of a run on images are made to stand for two sensors."""
    coder, scale = image_run.autoencoder, np.array([1e-6, 50])
    pixel_steps = coder.weights["projection"]
    gain = np.array(1000.0)  # Those components are faint.
    weights = coder.weights | {
        "projection": pixel_steps | {"axes": pixel_steps["axes"][:-2]},
        "sensors": {"mean": np.zeros(2), "scale": scale, "axes": np.eye(2), "largest": gain},
    }
    coder = replace(coder, weights=weights, observation_names=("force", HOSTILE), history={})
    coder = replace(coder, deviations=scale)
    examples = with_sensors(image_run.examples, np.random.default_rng(0).random((8, 2)) * scale)
    run = with_level(replace(image_run, autoencoder=coder, examples=examples), 0, history={})
    page = sections(render_report(run))

    assert "images, and 2 sensors" in text(page["summary"])
    grid, table = page["swaps"].findall(".//table")
    np.testing.assert_array_equal(pixels(grid.find(".//img")), image_run.examples[0])
    assert cells(table)[0][1:] == ["force", HOSTILE] and numbers(table).any()
    first, second = (examples[rows] for rows in np.triu_indices(8, 1))
    still = hcrl.swap(run, first, second, [])[0]["sensors"]
    for name, row in zip(run.levels[0].names, numbers(table), strict=True):
        change = hcrl.swap(run, first, second, name)[0]["sensors"] - still
        np.testing.assert_allclose(row, np.sqrt((change**2).mean(0)) / scale, atol=0.006)


def test_a_diverged_seed_is_flagged_and_stays_in_the_means(plain_run, sensor_scores):
    history = {"loss": np.array([[3, 1e38, np.inf, np.nan], [3, 2, 1, 0]], "f4")}
    history["lost"] = np.full((2, 4), np.nan)
    run = with_level(
        replace(plain_run, seeds=(7, 9)), 1, diverged=np.array([2, -1]), history=history
    )
    scores = json.loads(json.dumps(sensor_scores)) | {"seeds": [7, 9], "diverged": [7]}
    scores["r2_diag"], scores["r2"][0] = [0.25, 0.75], [[0.0] * 4] * 4
    scores["mcc"] = [None, 0.75]
    page = sections(render_report(run, Results([scores])))

    assert "Training diverged for seed 7." in text(page["summary"].find("p[@role='alert']"))
    assert "Shown for seed 9" in text(page["swaps"])
    assert "No finite value" in text(page["training"])
    rows = {row[0]: row[1:4] for row in cells(page["scores"])}
    assert rows["r2_diag"] == ["0.500 ± 0.250", "0.250", "0.750"]
    assert rows["mcc"] == ["–", "–", "0.750"]
    mean_map = numbers(page["scores"].find(".//figure//table"))
    np.testing.assert_allclose(mean_map, np.array(scores["r2"][1]) / 2, atol=0.0051)


def test_every_seed_diverged(plain_run, sensor_scores):
    run = with_level(plain_run, 0, diverged=np.array([0, 0]))
    page = sections(render_report(run, Results([sensor_scores | {"diverged": [0, 1]}])))
    assert "No seed of this run can be used" in text(page["summary"])
    assert page["swaps"].find(".//table") is None


def test_users_text_stays_text(plain_run, sensor_scores):
    last, coder = plain_run.levels[1], plain_run.autoencoder
    names = (HOSTILE, *last.names[1:])
    run = with_level(
        plain_run,
        1,
        blocks=last.blocks._replace(names=names),
        kind=last.kind._replace(name=HOSTILE),
        source=HOSTILE + "\udcff",
        history={HOSTILE: np.ones((2, 5))},
    )
    coder = replace(coder, observation_names=(HOSTILE, *coder.observation_names[1:]))
    run = replace(run, autoencoder=coder, warnings=(HOSTILE,))
    scores = {"names": names, "factors": names, "test": HOSTILE, "warnings": [HOSTILE]}
    html = render_report(run, Results([sensor_scores | scores]), title=HOSTILE)

    assert b"<script" not in html.encode()
    counts = {name: text(section).count(HOSTILE) for name, section in sections(html).items()}
    assert counts == {
        "summary": 3,
        "hierarchy": 1,
        "scores": 14,
        "swaps": 3,
        "training": 1,
        "settings": 0,
    }


def test_settings_show_each_level_and_each_varied_value(plain_run):
    config, _ = next_config(plain_run, {"level.steps": 123})
    run = replace(with_level(plain_run, 1, config=config.level), varied={"noise": [0.1, 0.2]})
    rows = cells(sections(render_report(run))["settings"].find("details"))
    assert ["autoencoder.shared", "true"] in rows
    assert ["level.steps", str(plain_run.config.level.steps), "123"] in rows
    assert ["level.noise", "0.1, 0.2", "0.1, 0.2"] in rows
