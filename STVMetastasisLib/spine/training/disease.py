"""Simulated metastases of every kind, put into any part of a straightened spine."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import ndimage, special
from scipy.spatial.transform import Rotation

from STVMetastasisLib.imaging.volume import Box
from STVMetastasisLib.spine.lesions.column import BACK
from STVMetastasisLib.spine.lesions.lesion import Kind
from STVMetastasisLib.spine.training.degeneration import endplate_sclerosis
from STVMetastasisLib.spine.training.lesions import log_uniform
from STVMetastasisLib.spine.training.stretch import BODY, UNTAUGHT, Stretch, texture

KINDS = list(Kind)
KIND_SHARES = (0.38, 0.44, 0.18)
PART_SHARES = (0.38, 0.16, 0.46)
"""Body, pedicle and arch."""
DIAMETERS_MM = (7.5, 21.0)
SHARE_LARGE, LARGE_MM = 0.1, (22.0, 70.0)
SHARE_WIDESPREAD = 0.04
"""Of stretches: those with one diffuse disease in many bodies."""
SCLEROTIC_MARROW_HU, LEAST_SCLEROSIS_HU = (450, 950), 200
LESIONS_A_VERTEBRA = (0.9, 4.2)
FAINTEST_HU = 35
FAINTEST_ARCH_HU = {Kind.LYTIC: 65, Kind.BLASTIC: 120, Kind.MIXED: 120}
"""The least mean change in an arch, whose healthy density varies far more than a body's."""
EDGE_MM = (0.12, 0.9)
FEWEST_VOXELS = 10
SHARE_AT_WORN_DISC = 0.2
"""Of bodies: those with a dense lesion beside endplate sclerosis."""
MASSES_A_STRETCH, MASS_MM = 0.6, (22.0, 50.0)
SOFT_TISSUE_HU = (20, 90)


@dataclass(frozen=True, eq=False)
class Truth:
    shares: np.ndarray
    """How much of each voxel is lesion."""
    numbers: np.ndarray
    """Each lesion's number, from 1, in the voxels that it half fills."""
    kinds: list[int]
    """By number, the place in `KINDS`."""

    @classmethod
    def blank(cls, shape: tuple[int, ...]) -> Self:
        return cls(np.zeros(shape, np.float32), np.zeros(shape, np.uint8), [0])


@dataclass(frozen=True, eq=False)
class Site:
    """The surroundings of a lesion that is about to be made."""

    stretch: Stretch
    box: Box
    inside_mm: np.ndarray
    """How far within the lesion's edge each voxel lies, in bone or not."""
    edge_mm: float
    host: np.ndarray
    """The share of each voxel that is the lesion's vertebra."""
    in_body: bool
    ivory: float = 0.2
    """The chance that a blastic lesion in the body is as dense as cortex."""
    is_mass: bool = False

    @property
    def hu(self) -> np.ndarray:
        return self.stretch.hu[self.box]

    def shares(self, within: np.ndarray | float = 1.0) -> np.ndarray:
        return self.stretch.blurred(special.expit(self.inside_mm / self.edge_mm) * within)


def add_disease(stretch: Stretch, random: np.random.Generator) -> Truth:
    truth = Truth.blank(stretch.hu.shape)
    voxels = np.flatnonzero((stretch.parts > 0) & (stretch.parts != UNTAUGHT))
    parts = stretch.parts.ravel()[voxels]
    if len(voxels):
        _add_masses(stretch, voxels, truth, random)
    rate, widespread = log_uniform(random, *LESIONS_A_VERTEBRA), random.random() < SHARE_WIDESPREAD
    common_kind = random.choice([Kind.BLASTIC, Kind.MIXED])
    for label in np.unique(parts[parts > BODY]) - BODY:
        body, arch = voxels[parts == label + BODY], voxels[parts == label]
        if widespread and random.random() < 0.9:
            site = _site(stretch, body, random.uniform(55, 80), random)
            _add_lesion(site, Kind(common_kind), truth, random, least_hu=180)
        elif random.random() < SHARE_AT_WORN_DISC:
            places = _under_worn_endplate(stretch, body, random)
            site = replace(_site(stretch, places, random.uniform(11, 22), random), ivory=0.85)
            _add_lesion(site, Kind.BLASTIC, truth, random, least_hu=150)
        pedicles = arch[np.argsort(BACK.ravel()[arch % BACK.size])[: len(arch) // 4]]
        for _ in range(random.poisson(rate) * (not widespread)):
            places = (body, pedicles, arch)[random.choice(3, p=PART_SHARES)]
            if not len(places):
                continue
            large = random.random() < SHARE_LARGE
            diameter_mm = log_uniform(random, *(LARGE_MM if large else DIAMETERS_MM))
            site = _site(stretch, places, diameter_mm, random)
            kind = KINDS[random.choice(len(KINDS), p=KIND_SHARES)]
            _add_lesion(site, kind, truth, random, 70 if large else 0)
    return truth


def add_even_sclerosis(stretch: Stretch, random: np.random.Generator) -> Truth:
    """Every vertebra is dense throughout. With no healthy side or neighbour, only its HU tell."""
    truth, bodies = Truth.blank(stretch.hu.shape), stretch.parts > BODY
    if not bodies.any():
        return truth
    marrow_hu = np.nanquantile(stretch.hu[bodies], 0.35)
    gain = max(log_uniform(random, *SCLEROTIC_MARROW_HU) - marrow_hu, LEAST_SCLEROSIS_HU)
    gain *= 1 + random.uniform(0, 0.2) * texture(bodies.shape, (0.7, 5), random)
    # As the marrow fills with bone, the cortex may gain little.
    gain -= random.random() * (np.nan_to_num(stretch.hu) - marrow_hu).clip(0, gain)
    spares_arches = random.random() < 0.25
    truth.shares[:] = stretch.blurred(bodies if spares_arches else _bone(stretch, np.s_[:, :, :]))
    stretch.hu[:] += gain * truth.shares
    truth.numbers[truth.shares > 0.5] = len(truth.kinds)
    truth.kinds.append(KINDS.index(Kind.BLASTIC))
    return truth


def _bone(stretch: Stretch, box: Box) -> np.ndarray:
    """An outline may take in fat or a joint, which must not turn to bone."""
    dense = (np.nan_to_num(stretch.hu[box]) / 150).clip(0, 1)
    return stretch.bone[box] * np.maximum(dense, stretch.parts[box] > BODY)


def _add_masses(
    stretch: Stretch, voxels: np.ndarray, truth: Truth, random: np.random.Generator
) -> None:
    """Tumour that leaves next to no bone. Smaller lesions would leave it no room, so it leads."""
    behind = voxels[BACK.ravel()[voxels % BACK.size] > 2]
    for _ in range(random.poisson(MASSES_A_STRETCH)):
        places = behind if len(behind) and random.random() < 0.8 else voxels
        site = _site(stretch, places, log_uniform(random, *MASS_MM), random)
        _add_lesion(replace(site, is_mass=True), Kind.LYTIC, truth, random, least_hu=70)


def _under_worn_endplate(
    stretch: Stretch, body: np.ndarray, random: np.random.Generator
) -> np.ndarray:
    """Sclerosis across a disc must not excuse a lesion that lies beside it."""
    voxel = random.choice(body)
    _, j, i = np.unravel_index(voxel, stretch.hu.shape)
    slices = body[body % BACK.size == voxel % BACK.size] // BACK.size
    end = random.choice(slices[[0, -1]])
    endplate_sclerosis(stretch, np.array([end, j, i]), random)
    return slices[abs(slices - end) <= 2] * BACK.size + voxel % BACK.size


def _site(
    stretch: Stretch, places: np.ndarray, diameter_mm: float, random: np.random.Generator
) -> Site:
    """An ellipsoid with a lobed or ragged edge."""
    voxel = np.unravel_index(random.choice(places), stretch.hu.shape)
    radius, part = diameter_mm / 2, stretch.parts[voxel]
    box, offsets = stretch.around(voxel + random.uniform(-0.5, 0.5, 3), min(1.4 * radius + 3, 36))
    axes = Rotation.from_quat(random.normal(size=4)).as_matrix() * np.exp(random.normal(0, 0.16, 3))
    up, back, left = offsets
    distance = np.sqrt(sum((a * up + b * back + c * left) ** 2 for a, b, c in axes.T.tolist()))
    lobes = random.uniform(0, 0.2) * min(radius, 12) * texture(distance.shape, (1, 3), random)
    parts = stretch.parts[box]
    own = (
        parts == part if diameter_mm > 40 and random.random() < 0.6 else parts % BODY == part % BODY
    )
    host = _bone(stretch, box) * (own | (parts == 0) & (stretch.blurred(own) > 0.05))
    edge_mm = log_uniform(random, *EDGE_MM)
    return Site(stretch, box, radius - distance + lobes, edge_mm, host, bool(part > BODY))


def _add_lesion(
    site: Site, kind: Kind, truth: Truth, random: np.random.Generator, least_hu: float
) -> None:
    """Nothing is added if it would be too small or too faint to see, or would touch another."""
    shares = site.shares(site.host)
    filled = (shares > 0.5) & ~np.isnan(site.hu)
    if filled.sum() < FEWEST_VOXELS or truth.shares[site.box][shares > 0.05].max() > 0.05:
        return
    change = {Kind.LYTIC: _lytic, Kind.BLASTIC: _blastic, Kind.MIXED: _mixed}[kind](site, random)
    faintest_hu = FAINTEST_HU if site.in_body else FAINTEST_ARCH_HU[kind]
    if abs(change[filled]).mean() < max(faintest_hu, least_hu):
        return
    site.hu[:] += change
    shares = np.maximum(shares, site.shares() * (abs(change) > 100))
    np.maximum(truth.shares[site.box], shares, out=truth.shares[site.box])
    truth.numbers[site.box][shares > 0.5] = len(truth.kinds)
    truth.kinds.append(KINDS.index(kind))


def _lytic(site: Site, random: np.random.Generator) -> np.ndarray:
    if site.is_mass:
        return _mass(site, random)
    style = random.random()
    if site.in_body and style < 0.4:
        loss = log_uniform(random, 45, 260) * _mottle(site, random.uniform(0, 0.3), random)
        return -loss * site.shares(site.host)
    if style < 0.5:
        reach = ndimage.minimum_filter(site.host, (1, 3, 3))  # The cortex stands.
    elif style < 0.8:
        reach = np.minimum(2 * ndimage.maximum_filter(site.host, (1, 3, 3)), 1)
    else:  # A soft-tissue mass, which spares other bones.
        reach = np.maximum(2 * site.host, np.nan_to_num(site.hu) < 130).clip(0, 1)
    if random.random() < 0.3:  # Moth-eaten, or with fragments left.
        reach = reach * special.expit(3 * (_pattern(site, random) + random.uniform(0.3, 1.5)))
    completeness = min(random.uniform(0.5, 1.8), 1)
    change = completeness * site.shares(reach) * (_tumour_hu(site, random) - site.hu)
    if style < 0.8:
        change = np.where(site.hu < 0, change * site.host, change)
    return change + (_rim(site, random) if random.random() < 0.2 else 0)


def _mass(site: Site, random: np.random.Generator) -> np.ndarray:
    """It may take the ribs and the next vertebra too, push fat and lung aside, and leave crumbs."""
    hu = np.nan_to_num(site.hu)
    reach = np.minimum(2 * ndimage.maximum_filter(site.host, (1, 3, 3)), 1)
    reach = np.maximum(reach, hu > 90 if random.random() < 0.5 else 0)
    reach = np.maximum(reach, hu < 90 if random.random() < 0.6 else 0)
    reach = reach * special.expit(3 * (_pattern(site, random) + random.uniform(0.8, 3)))
    return site.shares(reach) * (_tumour_hu(site, random) - site.hu)


def _blastic(site: Site, random: np.random.Generator) -> np.ndarray:
    gain = log_uniform(random, 45 if site.in_body else 200, 600)
    patchy = _mottle(site, random.uniform(0, 0.25 if random.random() < 0.6 else 0.6), random)
    shares = site.shares(site.host)
    if site.in_body and random.random() < site.ivory:
        # Often densest at its growing edge.
        edge = np.exp(-((np.maximum(site.inside_mm, 0) / 4) ** 2))
        return (
            random.uniform(300, 700) * (1 + random.uniform(0, 0.5) * (edge - 0.5)) * patchy * shares
        )
    if gain < 200 or random.random() < 0.6:
        return gain * patchy * shares
    # The marrow fills with bone, and the cortex gains little.
    usual = np.nanmedian(site.hu[shares > 0.5])
    return shares * np.maximum(usual + gain * patchy - site.hu, 0)


def _mixed(site: Site, random: np.random.Generator) -> np.ndarray:
    """Patches of both, or a lytic core in a thick dense shell."""
    lysis = _pattern(site, random, (1, 3))
    if random.random() < 0.35:
        lysis = 0.6 * lysis + site.inside_mm / 1.5
    within = site.shares(site.host) > 0.5
    lysis = special.expit(4 * (lysis - np.quantile(lysis[within], random.uniform(0.35, 0.7))))
    loss = min(random.uniform(0.5, 1.5), 1) * (_tumour_hu(site, random) - site.hu)
    gain = log_uniform(random, 100, 550) * _mottle(site, random.uniform(0, 0.3), random)
    return site.shares(site.host * lysis) * loss + site.shares(site.host * (1 - lysis)) * gain


def _rim(site: Site, random: np.random.Generator) -> np.ndarray:
    shell = np.exp(-(((site.inside_mm + 1) / random.uniform(0.8, 1.6)) ** 2)) * site.host
    return log_uniform(random, 50, 280) * site.stretch.blurred(shell * _mottle(site, 0.3, random))


def _tumour_hu(site: Site, random: np.random.Generator) -> np.ndarray:
    noise = log_uniform(random, 3, 20) * texture(site.host.shape, (0.5, 0.7), random)
    return random.uniform(*SOFT_TISSUE_HU) + noise


def _mottle(site: Site, spread: float, random: np.random.Generator) -> np.ndarray:
    return np.maximum(1 + spread * _pattern(site, random), 0)


def _pattern(
    site: Site, random: np.random.Generator, grains: tuple[float, float] = (0.7, 2)
) -> np.ndarray:
    return texture(site.host.shape, grains, random)
