from dataclasses import replace
from itertools import islice

import numpy as np
import pytest

import STVMetastasisLib as stv
from STVMetastasisLib.imaging.resampling import onto
from STVMetastasisLib.spine.lesions import network
from STVMetastasisLib.spine.lesions.column import CENTRE_ROW, PERIOD, SIDE
from STVMetastasisLib.spine.lesions.detection import Detection
from STVMetastasisLib.spine.lesions.straight import StraightSpine
from STVMetastasisLib.spine.training.degeneration import degenerate
from STVMetastasisLib.spine.training.disease import KINDS, add_disease, add_even_sclerosis
from STVMetastasisLib.spine.training.stretch import BODY, Source, draw_stretch

L2, L3 = 21, 22


@pytest.fixture(scope="module")
def straight(healthy):
    return StraightSpine.of(healthy.ct, healthy.spine)


@pytest.fixture(scope="module")
def source(healthy):
    return Source.of(healthy)


def only(spine, labels):
    masks = {
        name: mask.with_array(mask.array * np.isin(mask.array, labels))
        for name in ("labels", "bodies", "pedicles")
        for mask in [getattr(spine, name)]
    }
    vertebrae = tuple(each for each in spine.vertebrae if each.label in labels)
    return replace(spine, vertebrae=vertebrae, **masks)


def body_centres(straight, spine):
    return np.array([straight.column.to_index(np.array([v.centre]))[0] for v in spine.vertebrae])


def test_bodies_lie_a_period_apart_on_the_midline(straight, healthy):
    expected = [((9 - n) * PERIOD, CENTRE_ROW, (SIDE - 1) / 2) for n in range(8)]
    np.testing.assert_allclose(body_centres(straight, healthy.spine), expected, atol=0.6)


def test_places_on_the_column_and_in_the_patient_agree(straight):
    voxels = np.random.default_rng(0).integers((40, 0, 0), (70, SIDE, SIDE), (200, 3))
    column = straight.column
    np.testing.assert_allclose(column.to_index(column.to_world(voxels)), voxels, atol=1e-6)


def test_the_midline_comes_from_the_ct_and_not_from_the_outlines(straight, healthy):
    off = (replace(v, centre=tuple(np.add(v.centre, (3, 0, 0)))) for v in healthy.spine.vertebrae)
    other = StraightSpine.of(healthy.ct, replace(healthy.spine, vertebrae=tuple(off)))
    assert abs(other.column.centres - straight.column.centres)[2:-2].max() < 0.5


def test_a_vertebra_missing_from_the_mask_leaves_its_place_empty(healthy):
    spine = only(healthy.spine, [19, 20, 22, 23])
    slices = body_centres(StraightSpine.of(healthy.ct, spine), spine)[:, 0]
    np.testing.assert_allclose(-np.diff(slices) / PERIOD, [1, 2, 1], atol=0.05)


@pytest.mark.parametrize(
    ("bodies", "usual"),
    [([90], [90]), ([90, 200], [90, 200]), ([100, 100, 400, 100, 100], [100] * 5)],
)
def test_usual_marrow_in_a_short_scan(bodies, usual):
    levels = np.repeat([np.nan, *bodies, np.nan], PERIOD)[PERIOD // 2 :]
    marrow = network.References.of(levels[:, None, None] * np.ones((SIDE, SIDE))).marrow
    assert marrow[PERIOD:-PERIOD:PERIOD].tolist() == usual


def test_runs_of_slices_join_without_a_seam(straight, monkeypatch):
    weights, wanted = stv.load_model().lesion_network, slice(41, 83)
    whole = network.log_odds(weights, straight.hu, wanted)
    monkeypatch.setattr(network, "RUN_SLICES", 23)
    np.testing.assert_allclose(network.log_odds(weights, straight.hu, wanted), whole, atol=1e-3)


@pytest.mark.parametrize("kind", ["lytic", "blastic"])
def test_a_lesion_in_a_pedicle_is_found_and_placed(healthy, kind):
    ct, spine = healthy.ct, healthy.spine
    points = ct.to_world(np.argwhere(spine.pedicles.array == L2))
    centre, voxels = points[points[:, 0] > 0].mean(axis=0), np.argwhere(spine.labels.array == L2)
    ball = tuple(voxels[np.linalg.norm(ct.to_world(voxels) - centre, axis=1) < 7.5].T)
    hu = ct.array.copy()
    hu[ball] = 45 if kind == "lytic" else hu[ball] + 400
    (found,) = stv.score_spine(replace(ct, array=hu), spine).lesions
    assert (found.level, found.part, found.kind) == ("L2", "pedicle", kind)
    assert np.linalg.norm(found.centre - centre) < 4


def test_a_lytic_lesion_on_the_midline_needs_no_mirror_image(healthy):
    ct, spine = healthy.ct, healthy.spine
    voxels = np.argwhere(spine.labels.array == L2)
    points = ct.to_world(voxels)
    spinous = points[points[:, 1] > points[:, 1].max() - 20].mean(axis=0)
    hu = ct.array.copy()
    hu[*voxels[np.linalg.norm(points - spinous, axis=1) < 7.5].T] = 45
    (found,) = stv.score_spine(replace(ct, array=hu), spine).lesions
    assert (found.level, found.part, found.kind) == ("L2", "arch", "lytic")


def test_a_mass_that_destroys_one_side_is_outlined_there(healthy):
    ct, spine = healthy.ct, healthy.spine
    points = ct.to_world(np.argwhere(spine.pedicles.array == L2))
    centre, voxels = points[points[:, 0] > 0].mean(axis=0), np.argwhere(spine.labels.array == L2)
    mass = np.zeros(ct.array.shape, bool)
    mass[*voxels[np.linalg.norm(ct.to_world(voxels) - centre, axis=1) < 18].T] = True
    (found,) = stv.score_spine(replace(ct, array=np.where(mass, 45, ct.array)), spine).lesions
    outline = onto(found.outline, ct).array
    assert (found.level, found.kind) == ("L2", "lytic")
    assert 2 * (outline & mass).sum() / (outline.sum() + mass.sum()) > 0.7


def test_one_vertebra_can_be_scored_alone(healthy):
    spine = only(healthy.spine, [L2])
    lesion = stv.Lesion(tuple(np.add(spine.vertebrae[0].centre, (8, 0, 0))), 14, 300)
    scores = stv.score_spine(stv.add_lesion(healthy.ct, spine.bodies, lesion)[0], spine)
    assert [(each.level, each.kind) for each in scores.lesions] == [("L2", "blastic")]


@pytest.mark.parametrize("box", [np.s_[37:68, :, :], np.s_[30:75, :-55, :]], ids=["ends", "back"])
def test_the_edge_of_a_scan_is_no_lesion_and_is_noted(healthy, box):
    ct = healthy.ct.cropped(box)
    scores = stv.score_spine(ct, stv.segment_spine(ct, healthy.spine.labels.cropped(box)))
    assert not scores.lesions
    assert any("scored only in part" in gap for gap in scores.not_assessed)


def test_the_neck_is_scored_by_default_with_a_note(healthy):
    spine = stv.renamed(only(healthy.spine, [L2, L3]), L2, "C7")
    notes = {row.vertebra.level: row.notes for row in stv.score_spine(healthy.ct, spine).ranked}
    assert notes == {"C7": ("The model was not trained at this level.",), "T1": ()}


def test_a_network_trained_at_one_level_scores_only_there(healthy):
    model = replace(stv.load_model(), training={"levels": ["L3"]})
    scores = stv.score_spine(healthy.ct, healthy.spine, model)
    assert [row.vertebra.level for row in scores.ranked] == ["L3"]


def lesions_of(healthy, straight, *boxes):
    """If the network had marked these boxes. L3's body is centred in slice 56, and L2's in 70."""
    answers = np.full((*straight.hu.shape, network.OUTPUTS), -5, np.float32)
    for box in boxes:
        answers[(*box, 0)] = 5
    detection = Detection.of(straight, answers, 0.8)
    found = [one for v in healthy.spine.vertebrae for one in detection.candidates(healthy.ct, v)]
    marked = {v.level for v in healthy.spine.vertebrae if detection.score(v) > 0.8}
    assert marked == {each.level for each in found}
    assert sum(onto(each.outline, healthy.ct).array.astype(int) for each in found).max() == 1
    return found


@pytest.mark.parametrize(
    ("boxes", "levels"),
    [
        ([np.s_[62:74, 11:15, 22:26]], ["L2"]),
        ([np.s_[54:72, 11:15, 22:26]], ["L2", "L3"]),
        ([np.s_[68:72, 11:15, 17:20], np.s_[68:72, 11:15, 27:30]], ["L2", "L2"]),
        ([np.s_[66:75, 6:20, 14:23], np.s_[66:75, 6:20, 25:34]], ["L2"]),
    ],
    ids=["overspill", "across a disc", "two foci", "throughout"],
)
def test_how_marks_become_lesions(healthy, straight, boxes, levels):
    assert [each.level for each in lesions_of(healthy, straight, *boxes)] == levels


def test_a_marked_box_is_measured_as_geometry_says(healthy, straight):
    (lesion,) = lesions_of(healthy, straight, np.s_[67:73, 10:16, 20:28])
    column = straight.column
    sides = np.array([6 * column.slice_mm[70], 6 * column.pixel_mm[70], 8 * column.pixel_mm[70]])
    assert lesion.volume_ml == pytest.approx(sides.prod() / 1000, rel=0.15)
    assert lesion.diameter_mm == pytest.approx(np.linalg.norm(sides), rel=0.2)


def test_simulated_disease_is_labelled_where_and_as_the_image_changed(source):
    random, means = np.random.default_rng(0), {kind: [] for kind in KINDS}
    for _ in range(8):
        stretch = draw_stretch(source, random)
        degenerate(stretch, random)
        before = stretch.hu.copy()
        truth = add_disease(stretch, random)
        change = np.nan_to_num(stretch.hu - before)
        assert abs(change[truth.shares > 0.02]).sum() > 0.8 * abs(change).sum()
        for number, kind in islice(enumerate(truth.kinds), 1, None):
            means[KINDS[kind]].append(change[truth.numbers == number].mean())
    assert np.quantile(means["lytic"], 0.9) < -20 < 30 < min(means["blastic"])


@pytest.mark.parametrize("seed", range(4))
def test_even_sclerosis_is_labelled_in_all_bodies_and_denser_than_healthy_marrow(source, seed):
    random = np.random.default_rng(seed)
    stretch = draw_stretch(source, random)
    before, bodies = stretch.hu.copy(), stretch.parts > BODY
    truth = add_even_sclerosis(stretch, random)
    assert truth.numbers[bodies].mean() > 0.9
    assert np.median(stretch.hu[bodies]) > 420
    np.testing.assert_array_equal(stretch.hu[truth.shares == 0], before[truth.shares == 0])


def test_training_learns_to_tell_lesions_from_bone(healthy, source, monkeypatch):
    pytest.importorskip("torch")
    from STVMetastasisLib.spine.training import network as training

    monkeypatch.setattr(training, "BATCH", 2)
    fitted = training.train_network([healthy], 150)
    examples = list(islice(training.examples_from([source]), 20))
    odds = np.array([fitted.predict(example.images)[..., 0] for example in examples])
    shares = np.array([example.shares for example in examples])
    assert np.median(odds[shares > 0.9]) > np.quantile(odds[shares == 0], 0.95)
