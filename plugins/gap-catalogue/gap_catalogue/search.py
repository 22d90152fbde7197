"""Finding an item in a scene.

Each sample of the scene proposes the pose that fits best with a like point of the item on it. The best
proposals are refined, and judged by what the cameras should then see. Items of like size compete for the same points.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from functools import cached_property, lru_cache
from itertools import compress, product

import attrs
import numpy as np
from scipy.spatial import KDTree  # type: ignore[import-untyped]
from scipy.spatial.transform import Rotation  # type: ignore[import-untyped]

from gap_catalogue import kernels
from gap_catalogue.instances import LEAST_SCORE
from gap_catalogue.items import Item
from gap_catalogue.kernels import (
    COLOUR,
    EMPTY,
    HIDDEN,
    MET,
    MISSING,
    NORMAL,
    OPTIONAL,
    OVERRUN,
    PLANE,
    POINT,
    ROLE,
    SIGHTED,
    Array,
)
from gap_catalogue.views import Scene, cells_of, colour_features, moved, one_per_cell, scene_of

_DOUBT = 0.12
"""How much the hidden part of an item's near side counts against it, beside a part that shows and differs."""
_TIPPED_BRIGHTNESS = 0.2
"""The light falls otherwise on what is tipped than it did in teaching, so brightness tells less."""
_TIPPED_SEEN = 0.18
"""The least share of a tipped item's whole surface that must show."""
_TOLERANCE_M, _STRICT_M = 0.005, 0.003
"""How far a surface may be off, besides the camera's noise, in refining a pose and in scoring it."""
_FEW, _SOME, _MANY = 128, 400, 1000
"""The numbers of probes that propose, sift and refine a pose."""
_MOST_PROPOSALS = 40
_OVERLAP_CELL_M = 0.01
_BAND_M = 0.02
"""How far round an item the scene is checked for more of the same surface."""


class Template:
    """An item, prepared for searching."""

    def __init__(self, item: Item) -> None:
        self.item = item
        self.span_m = float(np.linalg.norm(item.size))
        self.widest_m = max(0.3, 1.3 * self.span_m)
        """A plane that is wider is a table or a wall."""
        self.step_m = max(0.007, float(np.sqrt(len(item.points) / 300)) * item.spacing_m)
        self.seed_spacing_m = float(np.clip(4.5 * self.step_m - 0.015, 0.022, 0.07))
        self.rough_m = max(0.008, 0.7 * self.step_m)
        fixed = item.is_fixed
        self.surface = np.column_stack([item.points, item.normals, colour_features(item.colours), 0 * fixed])
        self.surface = self.surface.astype(np.float32)
        self.tree = KDTree(item.points, balanced_tree=False)
        # Where a surface is ragged, as a book's pages are, each view gives other normals.
        neighbours = item.normals[self.tree.query(item.points, k=7)[1][:, 1:]]
        ragged = np.abs((neighbours * item.normals[:, None]).sum(axis=2)).mean(axis=1) < 0.6
        self.surface[ragged, ROLE] = OPTIONAL
        empty = self.surface[item.edges]
        empty[:, POINT] += item.beyond
        empty[:, ROLE] = EMPTY
        probes = np.concatenate([self.surface, empty[fixed[item.edges]]])
        # Shuffled, so that any first few are a fair sample.
        order = np.random.default_rng(0).permutation(len(probes))[:_MANY]
        self._shut = probes[order]
        self._moving = {name: np.isin(order, item.parts[name].members) for name in item.joints}
        self.probes = self._shut.copy()
        self.probes[np.isin(order, np.flatnonzero(~fixed)), ROLE] = OPTIONAL
        body = self.surface[np.random.default_rng(0).permutation(np.flatnonzero(fixed & ~ragged))]
        self.anchors = body[one_per_cell(body[:, POINT] + self.step_m * body[:, NORMAL] / 2, self.step_m)]
        self.probe_area_m2 = item.spacing_m**2 * len(probes) / len(order)
        self.middle = (item.points.min(axis=0) + item.points.max(axis=0)) / 2

    @cached_property
    def extremes(self) -> list[Array]:
        """Its probes, and with moving parts also those of it wide open, when they hide much of the rest."""
        wide_open = {name: joint.limits[1] for name, joint in self.item.joints.items()}
        return [self.probes, self.probes_at(wide_open)] if wide_open else [self.probes]

    def opened(self, openings: dict[str, float]) -> Array:
        """All of its surface, as probes."""
        surface = self.surface.copy()
        surface[:, POINT], surface[:, NORMAL] = self.item.opened(openings)
        return surface

    def probes_at(self, openings: dict[str, float]) -> Array:
        probes = self._shut.copy() if openings else self.probes
        for name, opening in openings.items():
            moving, pose = self._moving[name], self.item.joints[name].pose(opening)
            probes[moving, POINT] = moved(probes[moving, POINT], pose)
            probes[moving, NORMAL] = probes[moving, NORMAL] @ pose[:3, :3].T
        return probes


template_of = lru_cache(maxsize=256)(Template)


@attrs.frozen(eq=False, slots=False)
class Match:
    scene: Scene
    template: Template
    pose: Array
    openings: dict[str, float]
    evidence: float
    """About the area that it explains, less what speaks against it."""
    tipped: bool

    @cached_property
    def surface(self) -> Array:
        return self.template.opened(self.openings)

    @cached_property
    def _sightings(self) -> tuple[Array, Array]:
        return _Fit(self.scene, self.template).sightings(self.surface, self.pose, _TOLERANCE_M)

    @property
    def seen(self) -> Array:
        """The indices of the item's points that the cameras see, once for each camera."""
        return self._sightings[0]

    @property
    def cloud(self) -> Array:
        """Where they see them."""
        return self._sightings[1]

    @cached_property
    def score(self) -> float:
        """Its `agreement`, less where the surface that it lies on goes on in another shape, as on a larger thing."""
        template, tree = self.template, self.template.tree
        if any(opening > _TOLERANCE_M for opening in self.openings.values()):
            tree = KDTree(self.surface[:, POINT], balanced_tree=False)
        bounds = self.surface[:, POINT].min(axis=0), self.surface[:, POINT].max(axis=0)
        corners = moved(np.array([*product(*np.transpose(bounds))]), self.pose)
        samples, noise_m = self.scene.samples_round(corners, _BAND_M, 1500)
        local = moved(samples[:, POINT], np.linalg.inv(self.pose))
        distances, nearest = tree.query(local, distance_upper_bound=_BAND_M)
        near = np.isfinite(distances) & (samples[:, PLANE] < template.widest_m)
        samples, own = samples[near], self.surface[nearest[near]]
        off = distances[near] > template.item.spacing_m + 0.001 + 2 * noise_m[near]
        alike = (samples[:, NORMAL] @ self.pose[:3, :3] * own[:, NORMAL]).sum(axis=1) > 0.7
        alike &= np.linalg.norm(samples[:, COLOUR] - own[:, COLOUR], axis=1) < 1.2
        # Within its bounds, that may be a side that was not taught.
        alike &= (np.abs(local[near] - local[near].clip(*bounds)) > _STRICT_M).any(axis=1)
        # What lies over it, as a bowl on a box, is not more of it. Nor is what it stands on.
        alike &= ((local[near] - own[:, POINT]) * own[:, NORMAL]).sum(axis=1) < 0.7 * distances[near]
        base_z = moved(self.surface[:, POINT], self.pose)[:, 2].min()
        alike &= (samples[:, 2] > base_z + 0.001) | (samples[:, NORMAL][:, 2] < 0.7)
        return float(self.agreement * (~off).sum() / max(1, (~off).sum() + 8 * (off & alike).sum()))

    @cached_property
    def agreement(self) -> float:
        """From 0 to 1: how well what shows of it agrees with what was taught."""
        probes = self.template.probes_at(self.openings)
        verdicts, likeness, _ = _Fit(self.scene, self.template).observe(probes, self.pose, _STRICT_M)
        met, hidden, missing, overrun = (
            (verdicts == each).sum(axis=1) for each in (MET, HIDDEN, MISSING, OVERRUN)
        )
        # At least a third of a surface faces any one camera, if it is all in view.
        shown = (met / np.maximum(met + hidden + missing, len(probes) / 3)).max()
        if not shown:
            return 0.0
        # With more poses to choose from, a scrap of something else fits by chance more often.
        rigour = 1.7 if self.tipped else 1
        doubt = 1 + rigour * _DOUBT * (1 / shown - 1)
        return float(likeness.sum() / (met + 2 * rigour * missing + 3 * overrun).sum() / doubt)

    @cached_property
    def cells(self) -> Array:
        return cells_of(self.cloud, _OVERLAP_CELL_M)

    def shares_points(self, other: Match) -> bool:
        """Whether the other explains much of what this one does."""
        return bool(np.isin(self.cells, other.cells).sum() > 0.4 * len(self.cells))


@attrs.frozen
class _Fit:
    """The steps that fit one item to one scene."""

    scene: Scene
    template: Template
    tipped: bool = False
    """Whether it may be any way up."""

    def weigh(self, probes: Array, poses: Array, tolerance_m: float) -> Array:
        poses = np.ascontiguousarray(poses, np.float32)
        return kernels.weigh(self.scene.cameras, probes, poses, tolerance_m, self.template.widest_m)

    def observe(self, probes: Array, pose: Array, tolerance_m: float) -> Array:
        pose = np.ascontiguousarray(pose, np.float32)
        return kernels.observe(self.scene.cameras, probes, pose, tolerance_m, self.template.widest_m)

    def sightings(self, probes: Array, pose: Array, tolerance_m: float) -> tuple[Array, Array]:
        """The probes that a camera meets, and the points that it sees there."""
        _, likeness, ratios = self.observe(probes, pose, tolerance_m)
        views, indices = np.nonzero(likeness > SIGHTED)
        eyes = self.scene.cameras.poses[views, :3, 3]
        return indices, eyes + (moved(probes[indices, POINT], pose) - eyes) * ratios[views, indices, None]

    def proposals(self, seeds: Array, probes: Array, most: int) -> list[Array]:
        """The best poses that differ. Each place gets a few turns, so that a plain item crowds out no other."""
        template, poses = self.template, np.zeros((len(seeds), 4, 4), np.float32)
        cameras, limits = self.scene.cameras, (template.rough_m, template.widest_m)
        anchors, probes, is_round = template.anchors, probes[:_FEW], template.item.is_round
        if self.tipped:
            anchors = anchors[: len(anchors) // 3 + 1] if is_round else anchors
            totals = kernels.propose_tipped(cameras, seeds, anchors, probes, *limits, poses)
        else:
            totals = kernels.propose(cameras, seeds, anchors, probes, is_round, *limits, poses)
        poses = poses[
            np.argsort(-totals, kind="stable")[: np.count_nonzero(totals > 5 + 0.05 * totals.max(initial=0))]
        ]
        kept: list[Array] = []
        while len(poses) and len(kept) < most:
            best = poses[0]
            kept.append(best.astype(float))
            close = self._apart(poses, best) < 0.2 * template.span_m
            crowded = (self._apart(np.array(kept), best) < 0.2 * template.span_m).sum() >= 6
            alike = (poses[:, :3, 2] @ best[:3, 2] > 0.9) & (is_round | (poses[:, :3, 0] @ best[:3, 0] > 0.9))
            poses = poses[~(close & (crowded | alike))]
        return kept

    @staticmethod
    def _apart(poses: Array, pose: Array) -> Array:
        distances: Array = np.linalg.norm(poses[:, :3, 3] - pose[:3, 3], axis=1)
        return distances

    def aligned(
        self, probes: Array, pose: Array, tolerances_m: Iterable[float], *, tilts: bool = False
    ) -> Array:
        """Point-to-plane ICP. It is damped, since a plane or a cylinder leaves some directions free."""
        template, free = self.template, slice(0 if tilts or self.tipped else 2, 6)
        # Turns are round its middle, and are measured by how far they move its ends.
        lever_m, units = template.span_m / 2, np.eye(7)
        units[:3, :6] = np.hstack([np.eye(3), -np.cross(template.middle, np.eye(3)).T]) / lever_m
        for tolerance_m in tolerances_m:
            sums = kernels.misfit(
                self.scene.cameras, probes, pose.astype(np.float32), tolerance_m, template.widest_m
            )
            sums, count = units @ sums @ units.T, sums[3:6, 3:6].trace()
            if count < 3:
                break
            step, change = np.zeros(6), np.eye(4)
            step[free] = np.linalg.solve((sums + 0.0025 * count * np.eye(7))[free, free], sums[free, 6])
            change[:3, :3] = Rotation.from_rotvec(step[:3] / lever_m).as_matrix()
            change[:3, 3] = template.middle + step[3:] - change[:3, :3] @ template.middle
            pose = pose @ change
        return pose

    def polished(self, probes: Array, pose: Array, steps_m: Iterable[float], tolerance_m: float) -> Array:
        """Climb by small steps, which uses the outline and the colours where ICP has nothing to hold."""
        for step_m in steps_m:
            nudges = _nudges(step_m, 3 * step_m / self.template.span_m)[: 13 if self.tipped else 7]
            for _ in range(4):
                poses = pose @ nudges
                best = int(self.weigh(probes, poses, tolerance_m).argmax())
                pose = poses[best]
                if best == 0:
                    break
        return pose

    def openings(self, pose: Array, tolerance_m: float) -> dict[str, float]:
        """How far each moving part is open. Where the cameras cannot tell, it is as near shut as they allow."""
        found, item = {}, self.template.item
        for name, joint in item.joints.items():
            members = item.parts[name].members
            probes = self.template.surface[members[:: len(members) // _SOME + 1]]
            reach_m = np.linalg.norm(np.cross(probes[:, POINT] - joint.pivot, joint.axis), axis=1).max()
            step = tolerance_m / (1 if joint.motion == "slides" else reach_m)
            tried = np.arange(joint.limits[0], joint.limits[1] + step, step)
            for _ in range(2):
                totals = self.weigh(probes, pose @ joint.poses(tried), tolerance_m)
                found[name] = float(tried[(totals - 2 * np.abs(tried) / np.ptp(joint.limits)).argmax()])
                tried = (found[name] + np.linspace(-step, step, 11)).clip(*joint.limits)
        return found

    def match(self, pose: Array, openings: dict[str, float], probes: Array, tolerance_m: float) -> Match:
        evidence = self.weigh(probes, pose[None], tolerance_m)[0] * self.template.probe_area_m2
        return Match(self.scene, self.template, pose, openings, float(evidence), self.tipped)

    def sifted(self, pose: Array) -> Match:
        rough_m = self.template.rough_m
        pose = self.aligned(self.template.probes[:_SOME], pose, (1.5 * rough_m, rough_m))
        pose = self.polished(self.template.probes[:_SOME], pose, (rough_m / 2,), rough_m)
        openings = self.openings(pose, rough_m)
        return self.match(pose, openings, self.template.probes_at(openings)[:_SOME], rough_m)

    def refined(self, rough: Match) -> Match:
        rough_m, probes = self.template.rough_m, self.template.probes_at(rough.openings)
        narrowing = (rough_m, (rough_m + _TOLERANCE_M) / 2, _TOLERANCE_M)
        upright = self.aligned(probes, rough.pose, narrowing)
        tilted = self.aligned(probes, upright, (2 * rough_m, 2 * rough_m, rough_m, *narrowing), tilts=True)
        as_upright, as_tilted = self.weigh(probes, np.array([upright, tilted]), _TOLERANCE_M)
        tilts = as_tilted > as_upright + 0.04 * abs(as_upright) and (self.tipped or tilted[2, 2] > 0.8)
        pose = self.polished(probes, tilted if tilts else upright, (0.004, 0.002, 0.001), _TOLERANCE_M)
        pose = self.aligned(probes, pose, (_TOLERANCE_M,), tilts=tilts)
        openings = self.openings(pose, _TOLERANCE_M)
        return self.match(pose, openings, self.template.probes_at(openings), _TOLERANCE_M)

    def matches(self, seeds: Array, most: int, least_score: float) -> list[Match]:
        """The fits that pass and share no points, the best first."""
        poses = [pose for each in self.template.extremes for pose in self.proposals(seeds, each, most)]
        sifted = _best_first(map(self.sifted, poses))
        found: list[Match] = []
        while sifted and sifted[0].evidence > 0:
            same_place = self._apart(np.array([each.pose for each in sifted]), sifted[0].pose)
            same_place = same_place < 0.2 * self.template.span_m
            # A near-symmetric item fits roughly in more than one way.
            best = [
                each for each in compress(sifted, same_place) if each.evidence > 0.85 * sifted[0].evidence
            ][:2]
            if any(each.agreement > 0.5 * least_score for each in best):
                found.append(_best_first(map(self.refined, best))[0])
            sifted = list(compress(sifted, ~same_place))
        return _distinct(
            each for each in _best_first(found) if each.agreement >= least_score and each.score >= least_score
        )


def _distinct(matches: Iterable[Match]) -> list[Match]:
    """Those that share no points with an earlier one."""
    kept: list[Match] = []
    for each in matches:
        if not any(map(each.shares_points, kept)):
            kept.append(each)
    return kept


def _best_first(matches: Iterable[Match]) -> list[Match]:
    return sorted(matches, key=lambda match: -match.evidence)


@lru_cache(maxsize=1024)
def _nudges(step_m: float, turn_rad: float) -> Array:
    """No change, and then a step each way in x, y and yaw, and in z, roll and pitch."""
    steps = np.diag(np.repeat([step_m, turn_rad], 3))[[0, 1, 5, 2, 3, 4]]
    steps = np.vstack([np.zeros(6), np.stack([steps, -steps], axis=1).reshape(-1, 6)])
    nudges = np.tile(np.eye(4), (len(steps), 1, 1))
    nudges[:, :3, 3], nudges[:, :3, :3] = steps[:, :3], Rotation.from_rotvec(steps[:, 3:]).as_matrix()
    return nudges


def search(
    scene: Scene,
    item: Item,
    others: Iterable[Item] = (),
    least_score: float = LEAST_SCORE,
    *,
    tipped: bool = False,
) -> list[Match]:
    """The instances of an item that none of the `others` explains better, the best score first."""
    template, others = template_of(item), [other for other in others if other is not item]
    seeds = scene.seeds(template.seed_spacing_m, template.widest_m)
    rivals = [_Fit(scene, template_of(other)) for other in others if _alike_in_size(item, other)]
    found = _Fit(scene, template).matches(seeds, _MOST_PROPOSALS, least_score)
    found = [match for match in found if not any(_beats(rival, match, seeds) for rival in rivals)]
    if tipped and not item.joints:
        scene = scene_of(tuple(scene.views), _TIPPED_BRIGHTNESS)
        fits = _Fit(scene, template, tipped=True).matches(seeds, _MOST_PROPOSALS, least_score)
        fits = [each for each in fits if len(np.unique(each.seen)) > _TIPPED_SEEN * len(item.points)]
        fits += [_Fit(scene, template).match(each.pose, {}, template.probes, _TOLERANCE_M) for each in found]
        # A box fits as well upside down, so an upright fit stands unless another is clearly better.
        fits.sort(key=lambda each: -each.evidence * (1 if each.tipped else 1.1))
        found = [
            match
            for match in _distinct(fits)
            if not any(_beats(rival, match, seeds) for rival in _further_rivals(match, others))
        ]
    return sorted(found, key=lambda match: -match.score)


def tracked(scene: Scene, item: Item, poses: Iterable[Array], least_score: float) -> list[Match]:
    """The instances that were at these poses, or none if one has gone. Far less of them need show."""
    fit = _Fit(scene, template_of(item))

    def again(pose: Array) -> Match:
        # A plain body fits nearly as well a little way off, where its drawer would seem to be less open.
        openings = fit.openings(pose, _TOLERANCE_M)
        unmoved = fit.match(pose, openings, fit.template.probes_at(openings), _TOLERANCE_M)
        shifted = fit.refined(unmoved)
        return shifted if shifted.evidence > 1.15 * unmoved.evidence else unmoved

    found = [again(pose) for pose in poses]
    return found if all(each.agreement >= least_score for each in found) else []


def _further_rivals(match: Match, others: Iterable[Item]) -> Iterator[_Fit]:
    """What is of like size, any way up; and for a tipped fit, anything upright that it may be a piece of."""
    item = match.template.item
    for other in others:
        if match.tipped and other.size.max() > 0.6 * item.size.max():
            yield _Fit(match.scene, template_of(other))
        if _alike_in_size(item, other, tipped=True):
            yield _Fit(match.scene, template_of(other), tipped=True)


def _alike_in_size(item: Item, other: Item, *, tipped: bool = False) -> bool:
    free = 3 if tipped else 2
    own, others = (np.array([*sorted(each.size[:free]), *each.size[free:]]) + 0.02 for each in (item, other))
    return bool((others > 0.75 * own).all() and (others < 1.6 * own).all())


def _beats(rival: _Fit, match: Match, seeds: Array) -> bool:
    seeds = seeds[np.isin(cells_of(seeds[:, POINT], _OVERLAP_CELL_M), match.cells)]
    most_seeds, most_proposals = (24, 8) if rival.tipped else (12, 3)
    fits = rival.matches(seeds[:: len(seeds) // most_seeds + 1].copy(), most_proposals, match.score * 0.9)
    return any(fit.evidence > match.evidence and match.shares_points(fit) for fit in fits)
