import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from STVMetastasisLib.errors import Cancelled, InputError
from STVMetastasisLib.imaging.resampling import onto, reoriented
from STVMetastasisLib.imaging.volume import Unit, Volume
from STVMetastasisLib.learning import signatures
from STVMetastasisLib.spine.anatomy import Status
from STVMetastasisLib.spine.editing import renamed
from STVMetastasisLib.spine.explaining import explain
from STVMetastasisLib.spine.finder.segment import segment_spine
from STVMetastasisLib.spine.model import load_spine_model
from STVMetastasisLib.spine.results import Verdict
from STVMetastasisLib.spine.scoring import score_spine
from STVMetastasisLib.spine.training.lesions import Lesion, add_lesion

STORED = Path(__file__).parents[1] / "cohort" / "stored"


def level(spine, name):
    return next(vertebra for vertebra in spine.vertebrae if vertebra.level == name)


def changed(spine, name, **changes):
    vertebrae = (replace(v, **changes) if v.level == name else v for v in spine.vertebrae)
    return replace(spine, vertebrae=tuple(vertebrae))


def at(volume, point):
    return volume.array[tuple(np.rint(volume.to_index(point)).astype(int))]


@pytest.fixture(scope="module")
def lesion(healthy):
    return Lesion(tuple(np.add(level(healthy.spine, "L2").centre, (9, -3, 2))), 14, -140)


@pytest.fixture(scope="module")
def ct(healthy, lesion):
    return add_lesion(healthy.ct, healthy.spine.bodies, lesion)[0]


@pytest.fixture(scope="module")
def scores(ct, healthy, cache):
    return score_spine(ct, healthy.spine, cache=cache)


def test_an_off_centre_lesion_is_the_only_finding(scores, lesion):
    first, *rest = scores.ranked
    assert first.vertebra.level == "L2"
    assert first.score == scores.patient_score > scores.cutoff > rest[0].score
    assert np.linalg.norm(np.subtract(first.peak, lesion.centre)) < 5
    assert sorted(row.vertebra.level for row in rest) == [
        "L1",
        "L3",
        "L4",
        "L5",
        "T10",
        "T11",
        "T12",
    ]
    assert [row.score for row in rest] == sorted((row.score for row in rest), reverse=True)
    assert scores.verdict is None
    assert "simulated" in scores.trained_on
    (found,) = scores.lesions
    assert (found.level, found.part, found.kind, found.score) == (
        "L2",
        "body",
        "lytic",
        first.score,
    )
    assert found.volume_ml == pytest.approx(np.pi / 6 * 1.4**3, rel=0.6)
    assert not replace(scores, cutoff=first.score).lesions


def test_label_maps_hold_the_scores_where_they_apply(scores, lesion):
    labels, pixels = scores.spine.labels.array, scores.pixel_scores.array
    assert set(labels[pixels > 0]) == {row.vertebra.label for row in scores.ranked}
    assert at(scores.pixel_scores, lesion.centre) > 80
    for row in scores.ranked:
        whole = labels == row.vertebra.label
        assert set(scores.vertebra_scores.array[whole]) == {1 + round(100 * row.score)}
        assert (pixels[whole] > 0).mean() > 0.97
        middle = row.patch.pixel_scores[tuple(np.array(row.patch.hu.shape) // 2)]
        assert at(scores.pixel_scores, row.patch.centre) == 1 + round(100 * middle)


def test_a_model_without_a_network_scores_the_marrow_of_the_old_levels(ct, healthy, lesion, cache):
    model = replace(load_spine_model(STORED / "body-2.stvmodel"), training={})
    result = score_spine(ct, healthy.spine, model, cache=cache)
    assert "T10, T11: found, but outside the levels to score" in result.not_assessed
    assert not result.pixel_scores.array[healthy.spine.bodies.array == 0].any()
    assert len(result.lesions) == sum(row.score > result.cutoff for row in result.ranked)
    assert (result.lesions[0].level, result.lesions[0].kind) == ("L2", "lytic")
    assert np.linalg.norm(np.subtract(result.lesions[0].centre, lesion.centre)) < 3
    why = explain(ct, healthy.spine, model, lesion.centre, cache=cache)
    assert (1 + round(100 * why.score), why.looks) == (at(result.pixel_scores, why.point), ())


@pytest.mark.parametrize("contrast_hu", [-130, 400])
def test_a_body_that_is_diseased_throughout_is_one_lesion(healthy, contrast_hu):
    whole = Lesion(level(healthy.spine, "L2").centre, 90, contrast_hu)
    result = score_spine(
        add_lesion(healthy.ct, healthy.spine.bodies, whole)[0], healthy.spine, levels="L2"
    )
    (found,) = result.lesions
    body_ml = (healthy.spine.bodies.array == 21).sum() * healthy.ct.voxel_ml
    assert found.volume_ml == pytest.approx(body_ml, rel=0.6)


@pytest.mark.parametrize("least_hu", [550, 900])
def test_a_spine_that_is_dense_throughout_has_a_lesion_in_every_vertebra(healthy, least_hu):
    hu, bone = healthy.ct.array, healthy.spine.labels.array > 0
    dense = healthy.ct.with_array(np.where(bone, np.maximum(hu, least_hu), hu))
    found = score_spine(dense, healthy.spine).lesions
    assert sorted((each.level, each.kind) for each in found) == sorted(
        (each.level, "blastic") for each in healthy.spine.vertebrae
    )


def test_storage_order_and_flips_change_nothing(ct, scores, cache):
    direction = np.array([[0, 0, -1], [-1, 0, 0], [0, 1, 0]])
    spine = scores.spine
    masks = {name: reoriented(getattr(spine, name), direction) for name in ("labels", "bodies")}
    other = score_spine(reoriented(ct, direction), replace(spine, **masks), cache=cache)
    assert [r.score for r in other.ranked] == pytest.approx(
        [r.score for r in scores.ranked], abs=1e-4
    )
    back = reoriented(other.pixel_scores, np.eye(3)).array.astype(int)
    assert abs(back - scores.pixel_scores.array).max() <= 1


@pytest.mark.parametrize(
    ("spacing", "degrees"),
    [((0.5, 0.5, 0.5), (0, 0, 0)), ((0.8, 0.8, 5.0), (0, 0, 0)), ((1.0, 1.0, 2.0), (20, -10, 30))],
    ids=["thin", "thick", "oblique"],
)
def test_the_lesion_is_found_on_other_grids(ct, healthy, lesion, spacing, degrees):
    direction = Rotation.from_euler("xyz", degrees, degrees=True).as_matrix()
    extent = np.array([80, 110, 120])
    origin = level(healthy.spine, "L2").centre - direction @ (extent * (0.5, 0.35, 0.5))
    size = np.rint(extent / spacing).astype(int)
    grid = Volume(np.zeros(size[::-1], bool), spacing, tuple(origin), tuple(direction.ravel()))
    other = onto(ct, grid)
    spine = segment_spine(other, onto(healthy.spine.labels, grid, nearest=True))
    first, second = score_spine(other, spine, levels="L2-L3").ranked
    assert first.score > load_spine_model().cutoff > second.score
    assert np.linalg.norm(np.subtract(first.peak, lesion.centre)) < 6


@pytest.mark.parametrize("status", [Status.METAL, Status.DOUBTFUL])
def test_an_unscored_vertebra_heads_the_list(ct, healthy, cache, status):
    spine = changed(healthy.spine, "L3", status=status, reason="Why.")
    result = score_spine(ct, spine, levels="L2-L3", cache=cache)
    first = result.ranked[0]
    assert (first.vertebra.level, first.score) == ("L3", None)
    assert first.notes == (f"{status.capitalize()}: Why.",)
    assert at(result.vertebra_scores, first.vertebra.centre) == 0
    assert "L3: could not be scored" in result.not_assessed


def test_a_collapsed_vertebra_is_scored_and_so_is_a_doubtful_one_with_a_lesion(ct, healthy, cache):
    spine = changed(
        changed(healthy.spine, "L2", status=Status.DOUBTFUL), "L3", status=Status.COLLAPSED
    )
    result = score_spine(ct, spine, levels="L2-L3", cache=cache)
    assert [row.notes for row in result.ranked] == [("Doubtful.",), ("Collapsed.",)]
    assert [row.score > result.cutoff for row in result.ranked] == [True, False]


@pytest.mark.parametrize(
    ("levels", "status", "verdict"),
    [
        ("L3-L4", Status.FINE, Verdict.NEGATIVE),
        ("L3-L4", Status.COLLAPSED, Verdict.INCOMPLETE),
        ("L3-L4", Status.CUT_OFF, Verdict.INCOMPLETE),
        ("T4, L3", Status.FINE, Verdict.INCOMPLETE),
        ("L3", Status.METAL, Verdict.INCOMPLETE),
        ("L2-L3", Status.COLLAPSED, Verdict.POSITIVE),
    ],
)
def test_what_was_not_scored_is_never_normal(ct, healthy, cache, levels, status, verdict):
    validation = {"patient": {"auc": {"value": 0.9, "low": 0.8, "high": 1}}}
    model = replace(load_spine_model(), diagnosed=True, validation=validation)
    spine = changed(healthy.spine, "L3", status=status)
    assert score_spine(ct, spine, model, levels=levels, cache=cache).verdict == verdict


def test_scans_unlike_the_training_scans_are_marked(ct, healthy, cache, scores):
    assert not any(row.notes for row in scores.ranked)
    model = replace(load_spine_model(), trait_ranges=np.array([[0.5, 0.7], [4, 5], [2, 5]]))
    (row,) = score_spine(ct, healthy.spine, model, levels="L1", cache=cache).ranked
    assert [note.split(" of ")[0] for note in row.notes] == ["Pixel size", "Noise"]


def test_pet_adds_the_uptake_of_each_body(ct, healthy, cache):
    suv = np.where(healthy.spine.bodies.array == 21, 7.0, 1.0).astype(np.float32)
    middle = int(ct.to_index(level(healthy.spine, "L4").centre)[0]) + 8
    pet = ct.with_array(suv, Unit.SUV).cropped(np.s_[middle:, :, :])
    rows = score_spine(ct, healthy.spine, pet=pet, levels="L1, L2, L5", cache=cache).ranked
    by_level = {row.vertebra.level: row for row in rows}
    assert (by_level["L2"].uptake.suv_mean, by_level["L1"].uptake.suv_max) == (7, 1)
    assert by_level["L5"].uptake is None
    assert "The PET does not cover it." in by_level["L5"].notes


def test_renaming_changes_no_score_and_transforms_nothing_again(ct, scores, cache, monkeypatch):
    counts, compute = [], signatures.signatures

    def counting(patches, *arguments, **options):
        counts.append(len(patches))
        return compute(patches, *arguments, **options)

    monkeypatch.setattr(signatures, "signatures", counting)
    again = score_spine(ct, renamed(scores.spine, 21, "L1"), levels="L1", cache=cache)
    assert (again.patient_score, counts) == (scores.patient_score, [])


def test_an_explanation_agrees_with_the_overlay(ct, scores, cache, lesion):
    why = explain(ct, scores.spine, None, lesion.centre, cache=cache)
    assert why.level == "L2"
    assert np.linalg.norm(np.subtract(why.point, lesion.centre)) < 1.5
    assert why.patch.array[0, why.row, why.column] == at(ct, why.point)
    assert 1 + round(100 * why.score) == at(scores.pixel_scores, why.point)
    np.testing.assert_allclose(why.enhanced, why.signature * abs(why.signature).sum(), rtol=1e-4)
    by_band = why.signature.reshape(24, 5).sum(axis=1)
    np.testing.assert_allclose(why.band_images[:, why.row, why.column], by_band, atol=1e-3)
    votes = load_spine_model().voters.votes([why.enhanced])[0]
    assert why.votes == tuple(why.classes[vote] for vote in votes)
    assert why.class_spectra["normal"].shape == why.spectrum.shape == (120,)
    own, *references = why.looks
    assert [look.name for look in references] == ["Mirror image", "Level above", "Level below"]
    for look in references:
        assert own.mean_hu - look.mean_hu == pytest.approx(lesion.contrast_hu, abs=35)
        assert look.score < 0.2 < scores.cutoff < own.score == why.score
    with pytest.raises(InputError, match="no scored bone"):
        explain(ct, scores.spine, None, (500, 0, 0))


def test_bad_input_is_named(ct, healthy):
    with pytest.raises(InputError, match=r"None of the levels.*T10"):
        score_spine(ct, healthy.spine, levels="C3")
    with pytest.raises(InputError, match="Hounsfield"):
        score_spine(ct.with_array(np.clip(ct.array / 1000, 0, 1)), healthy.spine)
    with pytest.raises(InputError, match="another scan"):
        score_spine(ct.cropped(np.s_[5:, :, :]), healthy.spine)
    with pytest.raises(InputError, match="spine model"):
        score_spine(ct, healthy.spine, object())


def test_progress_rises_and_can_cancel(ct, healthy, cache):
    fractions = []

    def cancel_halfway(fraction, step):
        fractions.append(fraction)
        if fraction >= 0.5:
            raise Cancelled

    with pytest.raises(Cancelled):
        score_spine(ct, healthy.spine, cache=cache, progress=cancel_halfway)
    assert fractions == sorted(fractions)


def test_scoring_imports_nothing_slow():
    code = "import sys, STVMetastasisLib.spine.scoring; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"sklearn", "matplotlib", "scipy.stats"}.intersection(loaded)
