"""Choose the pipeline and the rule, one stage after another."""

import time
from dataclasses import dataclass, replace

import numpy as np

from nearkin.features.config import PipelineConfig
from nearkin.rules import k_grid
from nearkin.studies.data.dataset import Dataset
from nearkin.studies.results import Stage
from nearkin.studies.settings import TEXTBOOK_K, Settings
from nearkin.studies.tuning.held_out import FoldNeighbors, HeldOutNeighbors, VoteConfig
from nearkin.studies.tuning.search_space import SearchSpace
from nearkin.studies.tuning.validation import Validation
from nearkin.studies.tuning.vote_params import VoteParams
from nearkin.utils.errors import InputError, counted
from nearkin.utils.progress import Progress
from nearkin.utils.threads import for_each, thread_count

_ROUGH_KS = (1, 2, 3, 5, 7, 11, 15, 21, 31, 45, 65, 95, 141, 201)
LOCAL_LINEAR_KS = (10, 20, 40, 70, 120, 200)
_MOST_CLASSES_FOR_BRIER = 30
_MOST_NEIGHBORS = 5_000_000  # of all the held-out rows, beyond which the range of k is not widened
_HANDICAP, _NEGLIGIBLE = 1.02, 0.004  # of a learned space's loss
_MARGIN = 0.5  # A change must gain this many standard errors, or it is likely to be luck.


@dataclass(frozen=True)
class Trial:
    config: PipelineConfig
    rule: VoteParams
    error: float
    losses: np.ndarray
    held_out_neighbors: HeldOutNeighbors

    def in_words(self) -> list[str]:
        return [*self.config.in_words(), *self.rule.in_words()]

    def beats(self, other: Trial) -> bool:
        gains = other.losses - self.losses
        gains = gains / (np.abs(gains).max() or 1)  # or their squares could overflow
        is_clear = gains.mean() > _MARGIN * gains.std() / np.sqrt(len(gains))
        if self.config.learns_space and not other.config.learns_space:
            # In a fold it has one member of several, and so does a little worse than it will.
            is_near = self.losses.mean() < _HANDICAP * other.losses.mean()
            return bool(is_near and self.error < _HANDICAP**2 * other.error)
        return bool(self.error < other.error and (gains.mean() <= 0 or is_clear))


def ks_to_try(settings: Settings, most: int) -> list[int]:
    """Cut the range to the rows that a fold can search."""
    (low, high), fixed = settings.k_ends, settings.fixed_k
    low = max(low, settings.alert_count)
    limit = f"validation has only {counted(most, 'training row')} to search"
    if fixed is not None and fixed > most:
        raise InputError(f"k = {fixed} is too large: {limit}. Give a smaller --k.")
    if low > most:
        raise InputError(f"--k-range starts at {low}, but {limit}.")
    return sorted({*k_grid.k_values(low, min(high, most)), fixed or low})


class GreedySearch:
    """After `run`, `best` has the choice, with enough neighbours for every one of `ks`."""

    best: Trial

    def __init__(
        self,
        data: Dataset,
        settings: Settings,
        validation: Validation,
        vote_config: VoteConfig,
        started: float,
    ) -> None:
        self._data, self._settings, self.validation = data, settings, validation
        self.vote_config, self._stages = vote_config, SearchSpace(data, settings)
        self._deadline = started + (settings.budget or np.inf)
        self.ks = ks_to_try(settings, validation.most_k)
        self.stages: list[Stage] = []
        self._config_words: set[str] = set()
        self.was_cut_short, self._words = False, list[str]()

    def run(self, progress: Progress) -> None:
        self._start(progress)
        plain = self.best
        for name, vary in self._stages.each():
            candidates = vary(self.best.config, self.validation.widths[self.best.config][0])
            configs = [each for each in dict.fromkeys(candidates) if each != self.best.config]
            if self._is_flawless():
                configs = [each for each in configs if not each.learns_space]
            if configs and self._has_time():
                self._keep_best(name, self._tried(configs, name, progress))
                plain = plain if self.best.config.learns_space else self.best
        self._finish(progress)
        if self.best.config != plain.config:
            self._try_local_linear_fit(plain, progress)
        if self.ks[-1] > self.best.held_out_neighbors.most_k:  # Resampling may leave fewer rows.
            self.ks = ks_to_try(self._settings, self.best.held_out_neighbors.most_k)

    def _has_time(self) -> bool:
        self.was_cut_short |= time.monotonic() > self._deadline
        return not self.was_cut_short

    def _is_flawless(self) -> bool:
        """Say whether too few held-out rows are wrong for a costly candidate to show a gain."""
        if not self._is_counted:
            return False
        wrong = self.best.held_out_neighbors.predict(self.best.rule) != self.validation.truth
        return bool(wrong.sum() <= min(2, len(wrong) / 100))

    def _ks_among(self, grid: tuple[int, ...] | list[int]) -> list[int]:
        if fixed := self._settings.fixed_k:
            return [fixed]
        # Beyond half the rows, a vote says little.
        most = min(self.ks[-1], max(1, self.validation.most_k // 2))
        return [k for k in grid if self.ks[0] <= k <= most] or self.ks[:1]

    def _start(self, progress: Progress) -> None:
        config, ks = self._stages.first(), self._ks_among(_ROUGH_KS)
        most = self.ks[-1] if self._settings.textbook else ks[-1]
        (held_out_neighbors,) = self._searched(
            [config], most, "Validation", progress, must=True
        ).values()
        votes = self._stages.votes(config, self._settings.textbook)
        first_k = min(ks, key=lambda k: abs(k - TEXTBOOK_K))
        self.best = self._best_rule(config, held_out_neighbors, votes[:1], [first_k])
        self._note("Start", 1)
        if ks[1:]:
            self._keep_best(
                "k", [self._best_rule(config, held_out_neighbors, votes[:1], ks)], len(ks)
            )
        if votes[1:]:
            self._keep_best(
                "Votes", [self._best_rule(config, held_out_neighbors, votes, ks)], len(votes)
            )

    def _finish(self, progress: Progress) -> None:
        if self._settings.textbook:
            return
        config = self.best.config
        (held_out_neighbors,) = self._searched(
            [config], self.ks[-1], "Tuning k", progress, must=True
        ).values()
        votes = [v for v in self._stages.votes(config, True) if v.aggregate != "linear"]
        self.best = replace(self.best, held_out_neighbors=held_out_neighbors)
        if votes and self._has_time():
            vote = self._best_rule(
                config, held_out_neighbors, votes, self._ks_among(_ROUGH_KS)
            ).rule
            self.best = self._best_rule(
                config, held_out_neighbors, [vote], ks := self._ks_among(self.ks)
            )
            self._note("k and votes again", len(votes) + len(ks))
            if self._is_at_the_edge():
                self.ks = sorted(
                    {
                        *self.ks,
                        *k_grid.k_values(
                            self.ks[-1], min(4 * self.ks[-1], self.validation.most_k // 2)
                        ),
                    }
                )
                return self._finish(progress)
        local_linear_fits = self._stages.local_linear_fits(
            config, self.validation.widths[config][1]
        )
        if local_linear_fits and (not votes or self._has_time()):
            advance, ks = progress("Local linear fit", 1), self._ks_among(LOCAL_LINEAR_KS)
            trial = self._best_rule(
                config, held_out_neighbors, local_linear_fits, ks, smooths=False
            )
            self.best = self.best if votes else trial
            self._keep_best("Local linear fit", [trial], len(ks))
            advance(1)

    def _try_local_linear_fit(self, plain: Trial, progress: Progress) -> None:
        """A smooth target is flat in the plain columns, and a learned space would bend it."""
        fits = self._stages.local_linear_fits(plain.config, self.validation.widths[plain.config][1])
        if fits and self._has_time():
            ks = self._ks_among((20, 70))
            trial = self._best_rule(plain.config, plain.held_out_neighbors, fits, ks, smooths=False)
            if trial.beats(self.best):
                self.best = trial
                self._note("Local linear fit", len(ks))
                self._finish(progress)

    def _is_at_the_edge(self) -> bool:
        """Say whether a larger k might do better, in a range that the user has not set."""
        is_free = self._settings.k_range == Settings.k_range and not self._settings.fixed_k
        has_room = self.ks[-1] < min(
            self.validation.most_k // 2, _MOST_NEIGHBORS // len(self.validation.truth)
        )
        return is_free and has_room and self.best.rule.k == self.ks[-1]

    def _searched(
        self,
        configs: list[PipelineConfig],
        k: int,
        name: str,
        progress: Progress,
        must: bool = False,
    ) -> dict[PipelineConfig, HeldOutNeighbors]:
        """Search every fold for each pipeline that there is time for."""
        folds = range(len(self.validation.folds))
        jobs, found = (
            [(r, fold) for r in configs for fold in folds],
            dict[tuple[PipelineConfig, int], FoldNeighbors](),
        )
        advance, cores = progress(name, len(jobs)), thread_count(None)

        def work(job: tuple[PipelineConfig, int]) -> None:
            if must or self._has_time():
                found[job] = self.validation.search(*job, k, -(-cores // len(jobs)))
            advance(1)

        for_each(work, jobs, cores)
        return {
            config: HeldOutNeighbors(
                self.vote_config, config.metric, [found[config, fold] for fold in folds]
            )
            for config in configs
            if all((config, fold) in found for fold in folds)
        }

    def _tried(self, configs: list[PipelineConfig], name: str, progress: Progress) -> list[Trial]:
        ks = self._ks_among(_ROUGH_KS)
        return [
            self._best_rule(config, held_out_neighbors, self._stages.votes(config), ks)
            for config, held_out_neighbors in self._searched(
                configs, ks[-1], name, progress
            ).items()
        ]

    def _best_rule(
        self,
        config: PipelineConfig,
        held_out_neighbors: HeldOutNeighbors,
        votes: list[VoteParams],
        ks: list[int],
        smooths: bool = True,
    ) -> Trial:
        score, truth = self._data.score, self.validation.truth
        ks = [k for k in ks if k <= held_out_neighbors.most_k] or ks[:1]
        rules, errors = (
            [replace(vote, k=k) for vote in votes for k in ks],
            np.empty(len(votes) * len(ks)),
        )

        # A count of mistakes is noisy. The Brier score is steadier, and is least at much the same
        # k.
        doubts, is_counted = np.zeros(len(rules)), self._is_counted

        def judge(places: range) -> None:
            for place in places:
                errors[place] = score.error(truth, held_out_neighbors.answers(rules[place], score))
                if is_counted:
                    doubts[place] = self._brier_losses(held_out_neighbors, rules[place]).mean()

        threads = thread_count(None) if len(truth) > 1500 else 1
        for first in range(0, len(rules), len(ks)):
            judge(range(first, first + 1))  # This works out the votes that the other k share.
            shares = [range(first + i, first + len(ks), threads) for i in range(1, threads + 1)]
            for_each(judge, shares, threads)
        # A k whose neighbours do badly has probably done well by luck.
        padded = np.pad((errors + doubts).reshape(len(votes), -1), ((0, 0), (1, 1)), "edge")
        merits = (
            (padded[:, :-2] + padded[:, 2:] + 2 * padded[:, 1:-1]) if smooths else padded[:, 1:-1]
        )
        vote = int(merits.min(axis=1).argmin())
        place = k_grid.best(np.array(ks), -merits[vote])
        if config.learns_space:  # Far voters hardly count there, but they cost as much time.
            least = merits[vote, place]
            place = int(np.argmax(merits[vote] <= least + _NEGLIGIBLE * abs(least)))
        place += vote * len(ks)
        losses = score.losses(truth, held_out_neighbors.answers(rules[place], score))
        if is_counted:
            losses = losses + self._brier_losses(held_out_neighbors, rules[place])
        return Trial(config, rules[place], float(errors[place]), losses, held_out_neighbors)

    @property
    def _is_counted(self) -> bool:
        is_few = 0 < self.vote_config.n_classes <= _MOST_CLASSES_FOR_BRIER
        return (
            is_few
            and not self._data.score.needs_probabilities
            and self.vote_config.alert_class is None
        )

    def _brier_losses(self, neighbors: HeldOutNeighbors, rule: VoteParams) -> np.ndarray:
        truth, shares = self.validation.truth, neighbors.shares(rule)
        shares[np.arange(len(truth)), truth] -= 1
        # The losses of getting every row wrong are the rows' weights.
        return np.einsum("ij,ij->i", shares, shares) * self._data.score.losses(truth, truth - 1)

    def _keep_best(self, name: str, trials: list[Trial], count: int | None = None) -> None:
        if trials:
            winner = min(trials, key=lambda trial: trial.error)
            self.best = winner if winner.beats(self.best) else self.best
            self._note(name, count or len(trials))

    def _note(self, name: str, candidates: int) -> None:
        words, score = self.best.in_words(), self._data.score.shown(self.best.error)
        changes, self._words = [each for each in words if each not in self._words], words
        gain = score - self.stages[-1].score if self.stages else 0.0
        for place, stage in enumerate(self.stages[1:], 1):
            own = [each for each in stage.changes if each in self._config_words]
            if own and not stage.undone_by and not {*own} & {*words}:
                self.stages[place] = replace(stage, undone_by=name)
        self._config_words |= {*self.best.config.in_words()}
        self.stages.append(Stage(name, candidates, changes, score, gain))
