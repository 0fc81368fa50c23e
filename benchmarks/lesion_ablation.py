"""Whether spectral TV helps the lesion network: the ablation of docs/model-card.md.

Trains networks briefly without six scans and tests on those. It needs the `torch` extra.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import cycle, product
from unittest.mock import patch

import numpy as np
from lesion_accuracy import MODEL, PLAIN, dice, planted
from lesion_generators import Order
from lesion_training import TRAINING, load
from measure import print_table
from numba import njit
from scipy import ndimage
from scipy.special import logit
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import LeaveOneGroupOut, cross_val_predict

import STVMetastasisLib as stv
from STVMetastasisLib.imaging.resampling import covering_box, onto
from STVMetastasisLib.imaging.volume import Volume
from STVMetastasisLib.learning.metrics import auc
from STVMetastasisLib.learning.signatures import signatures_at
from STVMetastasisLib.spine.body_block import PATCH_PIXELS, cut_patch
from STVMetastasisLib.spine.lesions import network as inference
from STVMetastasisLib.spine.lesions.lesion import CtLesion, Kind
from STVMetastasisLib.spine.model import SpineModel
from STVMetastasisLib.spine.training import network as training
from STVMetastasisLib.spine.training.starter import fit_centre_starter
from STVMetastasisLib.spine.training.variants import TrainingScan

LEFT_OUT = "hcc_007 lidc_0003 lidc_0306 radiogenomics_r01_001 crlm_1006 lidc_0028"
STEPS, ROUNDS = 1200, 4
TIME_STEPS, ITERATIONS = (30.0, 120.0), 24
"""Two steps of the flow, in HU·voxel: finer than any lesion, and as coarse as a small one."""
FAINT = [Order("body", *each) for each in product((-60, 60, -120, 120), (12, 20))]


@njit(fastmath=True)
def flow_step(image, dt, across_slices):
    """Minimise ½‖u − image‖² + dt·TV(u), roughly, by Chambolle's projection. Borders stay."""
    depth, height, width = image.shape
    plane, f = height * width, image.ravel()
    u, pz, py, px = f.copy(), np.zeros_like(f), np.zeros_like(f), np.zeros_like(f)
    rate, reach, weight = np.float32(0.16), np.float32(dt), np.float32(across_slices)
    count = (depth - 1) * plane
    for _ in range(ITERATIONS):
        up, back, left = u[plane:], u[width:], u[1:]
        for n in range(count):
            z = pz[n] + rate * weight * (up[n] - u[n])
            y, x = py[n] + rate * (back[n] - u[n]), px[n] + rate * (left[n] - u[n])
            shrink = reach / max(reach, np.sqrt(z * z + y * y + x * x))
            pz[n], py[n], px[n] = z * shrink, y * shrink, x * shrink
        out, own, z1, y1, x1 = u[plane:], f[plane:], pz[plane:], py[plane:], px[plane:]
        y0, x0 = py[plane - width :], px[plane - 1 :]
        for n in range(count):
            out[n] = own[n] + z1[n] - pz[n] + y1[n] - y0[n] + x1[n] - x0[n]
    return u.reshape(image.shape)


def with_bands(across_slices: bool) -> type[inference.References]:
    class Banded(inference.References):
        @cached_property
        def bands(self) -> np.ndarray:
            images = [np.nan_to_num(self.own)]
            for dt in TIME_STEPS:
                images.append(flow_step(images[-1], dt, across_slices))
            own, fine, coarse = images
            return np.stack([own - fine, fine - coarse, coarse - self.marrow[:, None, None]], -1)

        def channels(self, box: tuple[slice, ...] = np.s_[:, :, :]) -> np.ndarray:
            return np.concatenate([super().channels(box), np.arcsinh(self.bands[box] / 40)], -1)

    return Banded


@dataclass(frozen=True)
class Mark:
    scan: str
    ct: Volume
    lesion: CtLesion
    truth: Volume | None


def tested(model: SpineModel, scans: dict[str, TrainingScan]) -> tuple[list[str], list[Mark]]:
    """A row of figures, and every candidate."""
    random, marks, healthy, plain, faint = np.random.default_rng(0), [], [], [], []
    wanted = PLAIN + FAINT
    orders = cycle(wanted[index] for index in random.permutation(len(wanted)))
    for name, scan in scans.items():
        scores = stv.score_spine(scan.ct, scan.spine, model)
        healthy += [row.score or 0 for row in scores.ranked]
        marks += [Mark(name, scan.ct, each, None) for each in scores.candidates]
        for first in range(ROUNDS):
            ct, lesions = planted(scan, orders, first, random)
            scores = stv.score_spine(ct, scan.spine, model)
            by_vertebra = {row.vertebra: row.score or 0 for row in scores.ranked}
            for vertebra, order, truth in lesions:
                (plain if order in PLAIN else faint).append(by_vertebra[vertebra])
                hits = [each for each in scores.candidates if dice(truth, each.outline)]
                marks += [Mark(name, ct, each, truth) for each in hits[:1]]
    aucs = (auc([1] * len(one) + [0] * len(healthy), one + healthy) for one in (plain, faint))
    marked = np.mean(np.array(plain) > np.sort(healthy)[-3])
    print(f"{len(plain)} plain lesions, {len(faint)} faint, {len(healthy)} untouched vertebrae")
    return [f"{marked:.0%}", *(f"{each:.3f}" for each in aucs)], marks


def print_second_opinion(marks: list[Mark], ensemble: SpineModel) -> None:
    patches = [cut_patch(each.ct, each.lesion.centre, ensemble.settings.pixel_mm) for each in marks]
    stack = np.concatenate([each.array for each in patches])
    centres = np.zeros(stack.shape, bool)
    centres[:, PATCH_PIXELS // 2, PATCH_PIXELS // 2] = True
    found = signatures_at(stack, centres, ensemble.settings.transform)
    votes = ensemble.voters.shares(found.enhanced)[:, -1]
    odds = logit(np.clip([each.lesion.score for each in marks], 0, 1 - 1e-6))
    true, scans = [each.truth is not None for each in marks], [each.scan for each in marks]
    rows = [["The ensemble", f"{auc(true, votes):.3f}"]]
    for name, columns in (("The network", [odds]), ("Both", [odds, 4 * votes])):
        joined = cross_val_predict(
            LogisticRegression(),
            np.column_stack(columns),
            true,
            groups=scans,
            cv=LeaveOneGroupOut(),
            method="decision_function",
        )
        rows.append([name, f"{auc(true, joined):.3f}"])
    print_table(f"{sum(true)} true candidates against {true.count(False)} false", ["", "AUC"], rows)


def outline_by_tv(ct: Volume, lesion: CtLesion) -> Volume:
    """Half-way between the lesion and its surroundings, after TV filtering, near the outline."""
    around = ct.cropped(covering_box(ct, lesion.outline, 8))
    smooth = flow_step(around.array.astype(np.float32), TIME_STEPS[0], True)
    inside = onto(lesion.outline, around).array
    away_mm = ndimage.distance_transform_edt(~inside, ct.spacing[::-1])
    middle = (np.median(smooth[inside]) + np.median(smooth[(away_mm > 0) & (away_mm < 4)])) / 2
    return around.with_array(((smooth > middle) == (lesion.kind == Kind.BLASTIC)) & (away_mm < 2))


def print_outlines(marks: list[Mark]) -> None:
    hits = [(each.ct, each.lesion, each.truth) for each in marks if each.truth]
    own = [dice(truth, lesion.outline) for _, lesion, truth in hits]
    filtered = [dice(truth, outline_by_tv(ct, lesion)) for ct, lesion, truth in hits]
    rows = [["The network", f"{np.median(own):.2f}"], ["TV", f"{np.median(filtered):.2f}"]]
    print_table(f"{len(hits)} outlines", ["", "Median Dice"], rows)


def main() -> None:
    scans = load(" ".join(name for name in TRAINING.split() if name not in LEFT_OUT.split()))
    left_out = load(LEFT_OUT)
    rows, marks = [], {}
    for name, references, extra_inputs in (
        ("None", inference.References, 0),
        ("In each slice", with_bands(False), 3),
        ("In 3D", with_bands(True), 3),
    ):
        layout = replace(training.LAYOUT, inputs=inference.INPUTS + extra_inputs)
        with (
            patch.object(training, "LAYOUT", layout),
            patch.object(training, "References", references),
            patch.object(inference, "References", references),
        ):
            network = training.train_network(list(scans.values()), STEPS)
            figures, marks[name] = tested(replace(MODEL, lesion_network=network), left_out)
        rows.append([name, *figures])
    columns = ["TV bands as inputs", "Plain lesions marked", "Their AUC", "AUC of faint ones"]
    print_table("With two untouched vertebrae marked", columns, rows)
    print_second_opinion(marks["None"], fit_centre_starter(scans))
    print_outlines(marks["None"])
    print("\nThe same for the fully trained twin, which has seen these spines but not the lesions:")
    print_outlines(tested(MODEL, left_out)[1])


if __name__ == "__main__":
    main()
