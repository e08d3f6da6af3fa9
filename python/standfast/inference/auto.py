"""The default method: climb from the cheapest rung, and stop at the first that passes its check."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from standfast import progress
from standfast.arrays import Matrix, Vector
from standfast.errors import InputError
from standfast.inference.chains import CHAINS, sample_chains
from standfast.inference.importance import FIRST_TRY, SECOND_TRY, Attempt, sample_around
from standfast.inference.lrvb import confirm, linear_response_fit, normal_guess
from standfast.inference.modes import STARTS, Mode, find_modes, starting_points
from standfast.inference.nested import sample_nested
from standfast.inference.provisional import announce
from standfast.inference.result import Fit, Request
from standfast.inference.sample import Sample
from standfast.inference.survey import flat_direction, rival_modes, survey
from standfast.model.model import Model

# LRVB's Hessian costs 32 gradients a parameter. Above this many, the nested rung is cheaper.
FEW_PARAMETERS = 40


def fit_auto(model: Model, request: Request) -> Fit:
    if model.engine.name != "stanli":
        return _on_cmdstan(model, request)
    if unknown := set(request.settings) - {"nuts"}:
        raise InputError(
            f'The method auto has no setting "{min(unknown)}". Its only one is nuts=false, which '
            "stops before NUTS. Choose a method to set its own options."
        )
    return _Ladder(model, request, np.random.default_rng(request.seed)).climb()


@dataclass(eq=False)
class _Ladder:
    """What the rungs have learned so far."""

    model: Model
    request: Request
    rng: np.random.Generator
    starts: Matrix = field(init=False)
    guess: tuple[Vector, Matrix] = field(init=False)
    modes: tuple[Mode, ...] = ()
    guide: Sample | None = None
    log: list[dict[str, Any]] = field(default_factory=list)

    def climb(self) -> Fit:
        self.starts = starting_points(self.model, STARTS, self.rng)
        rungs: list[Callable[[], Attempt]] = [self.normal, self.nested, self.adapted, self.nuts]
        if self.model.size > FEW_PARAMETERS:
            rungs = [self.nested, self.nuts]
        attempt = Attempt("nuts", failure="none applies")
        for rung in rungs if self.request.settings.get("nuts", True) else rungs[:-1]:
            started = time.perf_counter()
            attempt = self.look_beyond(rung())
            seconds, why = time.perf_counter() - started, attempt.failure
            self.log.append(
                {"rung": attempt.method, "passed": not why, "seconds": seconds, "why": why}
            )
            self.guide = max(attempt.sample, self.guide, key=lambda s: s.ess / len(s) if s else 0)
            if not why or (attempt.sample is None and attempt.reasons):
                break
        if attempt.failure and not attempt.reasons:
            reason = f"No method short of NUTS passes its check: {attempt.failure}."
            attempt = replace(attempt, sample=self.guide, reasons=(reason,))
        return Fit(
            self.model,
            attempt.method,
            self.model.engine.name,
            attempt.sample or Sample.empty(self.model.size),
            attempt.reasons,
            diagnostics={**attempt.diagnostics, "rungs": self.log},
            response=attempt.response,
            sampler_stats=attempt.sampler_stats,
        )

    def normal(self) -> Attempt:
        model, rng = self.model, self.rng
        with progress.step("Fitting LRVB"):
            self.modes = find_modes(model, self.starts)
            if reason := flat_direction(model, self.modes[0]):
                return Attempt("lrvb", None, "the density is flat", (reason,))
            response = linear_response_fit(model, self.modes, self.starts[0] / 4, rng)
        self.guess = normal_guess(model.size, response, self.modes)
        with progress.step("Checking it by importance sampling"):
            return confirm(
                response, sample_around(model, self.request, *self.guess, FIRST_TRY, rng)
            )

    def adapted(self) -> Attempt:
        with progress.step("Adapting the importance sampler"):
            return sample_around(self.model, self.request, *self.guess, SECOND_TRY, self.rng)

    def nested(self) -> Attempt:
        if len(rival_modes(self.modes)) > 1:
            return Attempt("nested", failure="there are several modes")
        return sample_nested(self.model, self.request, self.starts, self.rng)

    def nuts(self) -> Attempt:
        if progress.is_shown():
            announce(self.model, self.request, self.guide, self.starts)
        return sample_chains(self.model, self.request, self.chain_starts(), self.guide)

    def chain_starts(self) -> Matrix:
        """Chains start in each mode that matters. If no search for modes has worked, half of
        them start at random, so that R-hat can still show one.
        """
        starts, rivals = np.resize(self.starts, (CHAINS, self.model.size)), rival_modes(self.modes)
        if len(rivals) > 1:
            return np.resize([mode.point for mode, _ in rivals], starts.shape)
        if self.guide is not None:
            count = CHAINS if rivals else CHAINS // 2
            starts[:count] = self.guide.points[self.guide.resample(count, self.rng)]
        return starts

    def look_beyond(self, attempt: Attempt) -> Attempt:
        """Hold the draws against what lies outside them."""
        if attempt.sample is None or (attempt.failure and not attempt.sample.chains):
            return attempt
        found = survey(self.model, attempt.sample, self.modes)
        self.modes = found.modes
        if found.improper:
            return Attempt(attempt.method, None, "the density does not fall off", found.reasons)
        if found.reasons:
            reasons = found.reasons + attempt.reasons
            return replace(attempt, failure="it misses a mode", reasons=reasons)
        # Where scales govern the rest, height is no guide to mass; their marginal was checked.
        if found.long_tail and not (attempt.sample.chains or attempt.diagnostics.get("outer")):
            return replace(attempt, failure=f"the tail of {found.long_tail} outruns its draws")
        return attempt


def _on_cmdstan(model: Model, request: Request) -> Fit:
    from standfast.inference.nuts import fit_nuts

    if not model.refusal:
        return fit_nuts(model, request)
    note = f"stanli cannot run this program ({model.refusal}), so CmdStan's NUTS was used."
    progress.say(note)
    fit = fit_nuts(model, request)
    notes = [note, *fit.diagnostics.get("notes", ())]
    return replace(fit, diagnostics={**fit.diagnostics, "notes": notes})
