"""The figures of docs/model-card.md: the default model's twin, on scans that it never saw.

The real lesions, which neither saw, are scored by the default model itself.
Lesions come from `lesion_generators`, and the spine is found again after they are put in.
"""

import argparse
import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import cycle, product

import numpy as np
from lesion_generators import Order, plant, sclerotic
from measure import DATA, HELD_OUT_FILE, print_table
from scipy import ndimage

import STVMetastasisLib as stv
from STVMetastasisLib.imaging.resampling import axial, onto
from STVMetastasisLib.imaging.volume import Point, Volume
from STVMetastasisLib.learning.metrics import auc
from STVMetastasisLib.spine.anatomy import Status, Vertebra
from STVMetastasisLib.spine.lesions.lesion import CtLesion
from STVMetastasisLib.spine.results import SpineScores
from STVMetastasisLib.spine.training.variants import TrainingScan, thickened

CHESTS = ("flt_breast_013", "lidc_0002", "lidc_0293", "lidc_0314", "lungfcp_0001", "tcga_34_2605")
UNSEEN = [f"more-spines/{name}/ct.zip" for name in (*CHESTS, "cptac_c3l_00189", "kits_00000")]
UNSEEN += ["more-spines/verse_012/ct.nii.gz", "spine/verse_014/ct.nii.gz"]
REAL = ("spine/blds_1", "lesions/blds_2", "lesions/blds_7", "spine/hcc_009")
REPEATS = ("hcc_007-earlier", "hcc_009-earlier", "hcc_009-arterial")
PARTS, KINDS, SIZES_MM = ("body", "pedicle", "arch"), ("lytic", "blastic"), (10, 14, 20)
PLAIN = [Order(*each) for each in product(PARTS, KINDS, SIZES_MM)]
MIXED = [Order(part, "mixed", size) for part, size in product(PARTS, SIZES_MM[1:])]
MASSES = [Order(part, "lytic", 30) for part in ("body", "pedicle")]
FAINT = [Order("body", *each) for each in product((-60, 60, -120, 120, -300, 300), (8, 12, 20))]
SCLEROTIC_HU = (400, 500, 700, 1000)
CUTOFFS = (0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99)
WHOLE_SPINE, SAME_VERTEBRA_MM, THICK_MM, RESAMPLES = 17, 12.0, 3.5, 1000
MODEL = stv.load_model(HELD_OUT_FILE)


@dataclass(frozen=True)
class Trial:
    scan: str
    slice_mm: float
    order: Order
    found: CtLesion | None
    """The best candidate that overlaps the planted lesion."""
    dice: float
    volume_ml: float
    vertebra_score: float

    @property
    def score(self) -> float:
        return self.found.score if self.found else 0.0


def load(path: str) -> TrainingScan:
    ct = stv.load_volume(DATA / path)
    return TrainingScan(ct, stv.segment_spine(ct)).near_spine()


def scored(ct: Volume) -> SpineScores:
    return stv.score_spine(ct, model=MODEL)


def score_at(scores: SpineScores, centre: Point) -> float | None:
    """That of the vertebra there; None if it was lost or not scored."""
    row = min(
        scores.ranked, key=lambda row: np.linalg.norm(np.subtract(row.vertebra.centre, centre))
    )
    near = np.linalg.norm(np.subtract(row.vertebra.centre, centre)) < SAME_VERTEBRA_MM
    return row.score if near else None


def whole_vertebrae(scan: TrainingScan) -> list[Vertebra]:
    return [each for each in scan.spine.vertebrae if each.status in (Status.FINE, Status.COLLAPSED)]


def vertebra_scores(scan: TrainingScan, scores: SpineScores) -> list[float]:
    return [score_at(scores, each.centre) or 0.0 for each in whole_vertebrae(scan)]


def planted(
    scan: TrainingScan, orders: Iterator[Order], first: int, random: np.random.Generator
) -> tuple[Volume, list[tuple[Vertebra, Order, Volume]]]:
    """A lesion in every second vertebra."""
    ct, lesions = replace(scan.ct, array=scan.ct.array.copy()), []
    for vertebra, order in zip(whole_vertebrae(scan)[first % 2 :: 2], orders, strict=False):
        outline = plant(ct, scan.spine, vertebra, order, random)
        if outline is not None and outline.array.any():
            lesions.append((vertebra, order, outline))
    return ct, lesions


def dice(truth: Volume, outline: Volume) -> float:
    shared = (onto(outline, truth).array & truth.array).sum()
    return float(2 * shared / (truth.array.sum() + outline.array.sum()))


def trials(scans: dict[str, TrainingScan], wanted: list[Order], rounds: int) -> Iterator[Trial]:
    random = np.random.default_rng(0)
    orders = cycle(wanted[index] for _ in range(50) for index in random.permutation(len(wanted)))
    for (name, scan), first in product(scans.items(), range(rounds)):
        ct, lesions = planted(scan, orders, first, random)
        scores = scored(ct)
        for vertebra, order, truth in lesions:
            found = next((each for each in scores.candidates if dice(truth, each.outline)), None)
            overlap = dice(truth, found.outline) if found else 0.0
            own = score_at(scores, vertebra.centre) or 0.0
            volume_ml = truth.array.sum() * truth.voxel_ml
            yield Trial(name, ct.spacing[2], order, found, overlap, volume_ml, own)


def with_interval(results: Sequence[Trial], measure: Callable[[list[Trial]], float]) -> str:
    """With a 95% interval from resampling scans."""
    names, random = sorted({each.scan for each in results}), np.random.default_rng(0)
    by_scan = [[each for each in results if each.scan == name] for name in names]
    draws = random.integers(len(names), size=(RESAMPLES, len(names)))
    values = [measure([each for index in draw for each in by_scan[index]]) for draw in draws]
    low, high = np.quantile(values, (0.025, 0.975))
    return f"{measure(list(results)):.2f} ({low:.2f} to {high:.2f})"


def print_curve(results: list[Trial], untouched: dict[str, SpineScores]) -> None:
    cutoffs = sorted({*CUTOFFS, MODEL.cutoff})
    marks = np.array([each.score for one in untouched.values() for each in one.candidates])
    counts = [int((marks > cutoff).sum()) for cutoff in cutoffs]
    vertebrae = sum(row.score is not None for one in untouched.values() for row in one.ranked)
    plain = [each for each in results if each.order in PLAIN]
    groups = {
        "All plain lesions": plain,
        **{part: [each for each in plain if each.order.part == part] for part in PARTS},
        **{kind: [each for each in plain if each.order.change == kind] for kind in KINDS},
        **{f"{mm} mm": [each for each in plain if each.order.diameter_mm == mm] for mm in SIZES_MM},
        "Slices to 3 mm": [each for each in plain if each.slice_mm < THICK_MM],
        "Slices of 4 or 5 mm": [each for each in plain if each.slice_mm >= THICK_MM],
        "Mixed, 14 and 20 mm": [each for each in results if each.order in MIXED],
    }
    rows = [
        ["False marks a scan", len(untouched), *(f"{n / len(untouched):.1f}" for n in counts)],
        ["In 17 vertebrae", vertebrae, *(f"{n * WHOLE_SPINE / vertebrae:.2f}" for n in counts)],
    ]
    for name, group in groups.items():
        shares = [np.mean([each.score > cutoff for each in group]) for cutoff in cutoffs]
        rows.append([name.capitalize(), len(group), *(f"{share:.0%}" for share in shares)])
    print_table("Sensitivity, by cutoff", ["", "Count", *map(str, cutoffs)], rows)
    print("\nAt the model's cutoff:", with_interval(plain, _sensitivity))
    for name, one in untouched.items():
        for each in one.lesions:
            print("False mark:", name, describe(each), np.round(each.centre))


def _sensitivity(results: list[Trial]) -> float:
    return float(np.mean([each.score > MODEL.cutoff for each in results]))


def print_outlines(results: list[Trial]) -> None:
    hits = [(each, each.found) for each in results if each.found and each.score > MODEL.cutoff]
    rows = []
    for kind in (*KINDS, "mixed", "all"):
        group = [(each, found) for each, found in hits if kind in (each.order.change, "all")]
        dices = [each.dice for each, _ in group]
        volumes = [found.volume_ml / each.volume_ml for each, found in group]
        kinds = np.mean([found.kind == each.order.change for each, found in group])
        parts = np.mean([found.part == each.order.part for each, found in group])
        medians = (f"{np.median(each):.2f}" for each in (dices, volumes))
        rows.append([kind, len(group), *medians, f"{kinds:.0%}", f"{parts:.0%}"])
    columns = ["Marked", "Count", "Median Dice", "Volume / true", "Kind right", "Part of centre"]
    print_table("Outlines", columns, rows)


def print_masses(results: list[Trial]) -> None:
    overlap = np.median([each.dice for each in results])
    row = [len(results), f"{_sensitivity(results):.0%}", f"{overlap:.2f}"]
    print_table("Lytic masses of 30 mm", ["Count", "Marked", "Median Dice"], [row])


def print_even_sclerosis(scans: Iterable[TrainingScan]) -> None:
    marked: dict[int, list[bool]] = {hu: [] for hu in SCLEROTIC_HU}
    for scan, hu in product(scans, SCLEROTIC_HU):
        scores = scored(sclerotic(scan.ct, scan.spine, hu))
        marked[hu] += [score > MODEL.cutoff for score in vertebra_scores(scan, scores)]
    rows = [[hu, f"{sum(each)} of {len(each)}"] for hu, each in marked.items()]
    print_table("Even sclerosis of the whole spine", ["HU", "Vertebrae marked"], rows)


def print_aucs(results: list[Trial], healthy: dict[str, list[float]]) -> None:
    def measure(group: list[Trial]) -> float:
        others = [score for name in {each.scan for each in group} for score in healthy[name]]
        truth = np.arange(len(group) + len(others)) < len(group)
        return auc(truth, np.array([each.vertebra_score for each in group] + others))

    rows = []
    for contrasts in ((60,), (120,), (300,), (120, 300)):
        group = [each for each in results if abs(int(each.order.change)) in contrasts]
        sizes = [[each for each in group if each.order.diameter_mm == mm] for mm in (8, 12, 20)]
        name = " and ".join(map(str, contrasts))
        cells = (f"{measure(each):.2f}" for each in sizes)
        rows.append([name, len(group), with_interval(group, measure), *cells])
    print_table("Vertebra AUC", ["±HU", "Count", "All", "8 mm", "12 mm", "20 mm"], rows)


def describe(lesion: CtLesion) -> str:
    site = f"{lesion.level} {lesion.part}"
    return f"{site}, {lesion.kind}, {lesion.diameter_mm:.0f} mm, {lesion.score:.2f}"


def real_lesions() -> Iterator[list[object]]:
    for folder in REAL:
        boxes = json.loads((DATA / folder / "lesions.json").read_text())["lesions"]
        try:
            scores = stv.score_spine(DATA / folder / "ct.nii.gz")
        except stv.InputError as error:
            yield [folder, str(error), ""]
            continue
        matched = []
        for box in boxes:
            size = tuple(box.get("size", (10, 10, 10)))
            region = Volume(np.ones((1, 1, 1), bool), size, tuple(box["centre"]))
            inside = [
                one for one in scores.candidates if dice(one.outline, onto(region, one.outline))
            ]
            matched += inside[:1]
            yield [folder, describe(inside[0]) if inside else "under 0.5", ""]
        yield [
            folder,
            "",
            "; ".join(describe(each) for each in scores.lesions if each not in matched),
        ]


def alterations(ct: Volume) -> Iterator[tuple[str, Volume | None, Volume]]:
    """A name and two scans to compare; None stands for the scan as it is."""
    hu, ct = axial(ct).array.astype(np.float32), axial(ct)
    smooth = ndimage.gaussian_filter(hu, (0, 0.8 / ct.spacing[1], 0.8 / ct.spacing[0]))
    yield "Softer kernel", None, replace(ct, array=smooth)
    yield "Sharper kernel", None, replace(ct, array=np.maximum(2 * hu - smooth, -1024))
    yield "Lower voltage: bone 20% denser", None, replace(ct, array=hu + 0.2 * (hu - 60).clip(0))
    if (count := int(5.1 // ct.spacing[2])) > 1:
        shifted = ct.cropped(np.s_[count // 2 :, :, :])
        yield "Slice offset, at 5 mm", thickened(ct, count), thickened(shifted, count)


def crossings(first: SpineScores, second: SpineScores) -> Iterator[tuple[Point, bool]]:
    for row in first.ranked:
        other = score_at(second, row.vertebra.centre)
        if row.score is not None and other is not None:
            yield row.vertebra.centre, (row.score > MODEL.cutoff) != (other > MODEL.cutoff)


def print_stability(scans: dict[str, TrainingScan]) -> None:
    random, tallies = np.random.default_rng(1), {}
    orders = cycle(PLAIN[index] for index in random.permutation(len(PLAIN)))
    for path, scan in scans.items():
        ct, lesions = planted(scan, orders, 0, random)
        plain = scored(ct)
        pairs = [(name, scored(a) if a else plain, scored(b)) for name, a, b in alterations(ct)]
        if (mask := (DATA / path).with_name("vertebrae.nii.gz")).exists():
            given = stv.score_spine(ct, stv.segment_spine(ct, mask), MODEL)
            pairs.append(("A person's mask", plain, given))
        centres = np.array([vertebra.centre for vertebra, _, _ in lesions]).reshape(-1, 3)
        for name, first, second in pairs:
            for centre, crossed in crossings(first, second):
                diseased = (np.linalg.norm(centres - centre, axis=1) < SAME_VERTEBRA_MM).any()
                tallies.setdefault(name, ([], []))[int(diseased)].append(crossed)
    tallies["Real repeats"] = (list(repeats()), [])
    rows = [
        [name, *(f"{sum(one)} of {len(one)}" for one in both)] for name, both in tallies.items()
    ]
    print_table("Vertebrae that cross the cutoff", ["Change", "Untouched", "With a lesion"], rows)


def repeats() -> Iterable[bool]:
    for name in REPEATS:
        paths = (DATA / "spine" / name[:7] / "ct.nii.gz", DATA / "visits" / f"{name}.zip")
        first, second = (
            {row.vertebra.level: row.score for row in scored(stv.load_volume(path)).ranked}
            for path in paths
        )
        for level, score in first.items():
            if score is not None and (other := second.get(level)) is not None:
                yield (score > MODEL.cutoff) != (other > MODEL.cutoff)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=12, help="of planting in each scan")
    rounds = parser.parse_args().rounds
    scans = {path: load(path) for path in UNSEEN}
    untouched = {name: scored(scan.ct) for name, scan in scans.items()}
    results = list(trials(scans, PLAIN * 2 + MIXED, rounds))
    print_curve(results, untouched)
    print_outlines(results)
    print_masses(list(trials(scans, MASSES, 2)))
    print_even_sclerosis(scans.values())
    print_table("Real lesions", ["Scan", "In the box", "Other marks"], real_lesions())
    healthy = {name: vertebra_scores(scan, untouched[name]) for name, scan in scans.items()}
    print_aucs(list(trials(scans, FAINT, rounds)), healthy)
    print_stability(scans)


if __name__ == "__main__":
    main()
