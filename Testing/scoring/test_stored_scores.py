"""A stored model reads its inputs by position, so how they are measured must never change.

body-2.stvmodel is body-1.stvmodel with the body network of the first starter that had one.
lesions-3.stvmodel is centre-1.stvmodel with a small lesion network of random weights.
site-3.stvmodel, which release 0.2.0 wrote, adds a random correction; site-4.stvmodel's network also
compares counterparts.
"""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from STVMetastasisLib import load_model, score_spine
from STVMetastasisLib.imaging.volume import Unit, Volume
from STVMetastasisLib.spine.anatomy import Spine, Vertebra

STORED = Path(__file__).parents[1] / "cohort" / "stored"


def three_cylinders():
    """Made by formula, so that no change to the phantom or the finder moves the scores."""
    grid = Volume(np.zeros((36, 70, 70)), (1.0, 1.0, 2.5), (-35.0, -35.0, 0.0))
    x, y, z = np.moveaxis(grid.to_world(np.moveaxis(np.indices(grid.array.shape), 0, -1)), -1, 0)
    radius, height = np.hypot(x / 22, y / 17), abs(z % 30 - 15)
    labels = np.where((radius < 1) & (height < 13), 22 - z // 30, 0).astype(np.uint8)
    hu = np.where(labels, np.where((radius > 0.92) | (height > 11), 400, 160), 40)
    hu = hu + 20 * np.sin(x * y + z) - 70 * ((x - 8) ** 2 + (y + 4) ** 2 + (z - 47) ** 2 < 36)
    hu[:, :4] = -1000
    vertebrae = tuple(
        Vertebra(20 + n, f"L{n + 1}", (0.0, 0.0, 75.0 - 30 * n), (0.0, 0.0, 1.0), 26.0)
        for n in range(3)
    )
    masks = grid.with_array(labels)
    return grid.with_array(np.rint(hu).astype(np.int16), Unit.HU), Spine(vertebrae, masks, masks)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("body-1", (0.618, 0.0355)),
        ("body-2", (0.727, 0.041)),
        ("lesions-3", (0.2633, 0.1238)),
        ("site-3", (0.3054, 0.1254)),
        ("site-4", (0.3034, 0.0723)),
    ],
)
def test_a_stored_model_scores_a_scan_as_it_did(name, expected):
    scores = score_spine(*three_cylinders(), STORED / f"{name}.stvmodel", levels="L2")
    painted = scores.pixel_scores.array
    found = (scores.patient_score, (painted[painted > 0].mean() - 1) / 100)
    assert found == pytest.approx(expected, rel=0.01)


@pytest.mark.parametrize(
    ("levels", "cutoff", "scored", "verdict"),
    [
        (None, 1.0, ["L3"], "negative"),
        (None, 0.0, ["L3"], "positive"),
        ("L2", 1.0, ["L2"], "incomplete"),
        ("L2", 0.0, ["L2"], "incomplete"),
        ("L2-L3", 1.0, ["L2", "L3"], "incomplete"),
    ],
)
def test_a_model_gives_a_verdict_only_where_it_was_trained(levels, cutoff, scored, verdict):
    of_l3 = replace(diagnosed_model(0.51), cutoff=cutoff - 1e-9)
    scores = score_spine(*three_cylinders(), of_l3, levels=levels)
    notes = {row.vertebra.level: " ".join(row.notes) for row in scores.ranked}
    assert (sorted(notes), scores.verdict) == (scored, verdict)
    assert all(("not trained at" in note) == (level == "L2") for level, note in notes.items())


def diagnosed_model(lower_end):
    validation = {"patient": {"auc": {"value": 0.7, "low": lower_end, "high": 0.9}}}
    return replace(load_model(STORED / "centre-1.stvmodel"), diagnosed=True, validation=validation)


@pytest.mark.parametrize(
    ("lower_end", "verdict", "words"),
    [
        (0.51, "positive", "AUC per patient was 0.70 (0.51 to 0.90)."),
        (0.5, None, "0.70 (0.50 to 0.90), which may be chance: it gives no verdict."),
        (None, None, "not validated on patients"),
    ],
)
def test_a_stored_model_gives_a_verdict_only_if_it_beat_chance(tmp_path, lower_end, verdict, words):
    replace(diagnosed_model(lower_end), cutoff=0.0).save(tmp_path / "site.stvmodel")
    scores = score_spine(*three_cylinders(), tmp_path / "site.stvmodel")
    assert scores.verdict == verdict
    assert words in scores.trained_on
