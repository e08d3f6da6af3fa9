"""Stan through CmdStan's executable, for the programs that stanli refuses.

Each batch of points is one run of the `log_prob` or `generate_quantities` method.
"""

import re
from collections.abc import Callable
from pathlib import Path

import numpy as np
import orjson

from standfast.arrays import Matrix, Vector
from standfast.errors import InputError
from standfast.model.parser import parse
from standfast.model.probes import COUNT, PROBE, TASK, Task, with_probes
from standfast.model.source import Source
from standfast.toolchain.cache import check_room, scratch
from standfast.toolchain.cmdstan import PROGRAM_NAME, compiled
from standfast.toolchain.process import last_words, run
from standfast.toolchain.stan_csv import read_stan_csv, stan_name

# Enough for a double to survive the trip through text.
FULL_PRECISION = 17
# Bounds the text of one run near 100 MB.
VALUES_PER_RUN = 4_000_000
# A run costs as much as this many small gradients, so a shorter one saves nothing.
FEWEST_POINTS = 64

Answer = tuple[Matrix, str]
"""The rows that CmdStan wrote before it stopped, and its last words if it failed."""


def stans_words(output: str, source: Source) -> str:
    """Return the last words of CmdStan, with the user's own files and lines in them."""

    def place(found: re.Match[str]) -> str:
        return "in {}, line {}".format(*source.locate(int(found[1])))

    # CmdStan echoes its settings first.
    said = re.split(r"^num_threads = .*$", output, maxsplit=1, flags=re.MULTILINE)[-1]
    return last_words(re.sub(rf"in '{PROGRAM_NAME}', line (\d+)[^)\n]*", place, said))


class CmdStanEngine:
    """An `Engine`. Its `code` and `data_json()` are the program for any of CmdStan's methods."""

    name = "cmdstan"

    def __init__(self, source: Source, data_json: str) -> None:
        program = parse(source.text)
        self._source, self._data = source, data_json
        self.code = with_probes(program)
        self._executable = compiled(self.code)
        self._columns, start = self._first_draw()
        variables = [re.split(r"[.:]", column)[0] for column in self._columns]
        self._parameters, self._transformed = (
            sum(map(program.declarations(block).__contains__, variables))
            for block in ("parameters", "transformed parameters")
        )
        self.names = tuple(map(stan_name, self._columns))
        self.parameter_names = self.names[: self._parameters]
        gradient, _ = self._from_constrained(Task.NOTHING, 0, start[:, : self._parameters])
        self.size = gradient.shape[1] - 1 if self._parameters else 0

    def data_json(self, task: Task = Task.DENSITY, count: int = 0) -> str:
        """Return the user's data with the switches of the probes."""
        switches = f'{{"{TASK}":{task:d},"{COUNT}":{count}'
        return switches + ("}" if self._data == "{}" else f",{self._data[1:]}")

    def log_density(self, points: Matrix) -> Vector:
        return self.gradient(points)[0]

    def gradient(self, points: Matrix) -> tuple[Vector, Matrix]:
        rows = _each(lambda part: self._from_points(Task.DENSITY, 0, part), points, self.size + 1)
        rejected = ~np.isfinite(rows[:, 0])
        rows[rejected] = np.nan
        return np.where(rejected, -np.inf, rows[:, 0]), np.ascontiguousarray(rows[:, 1:])

    def constrain(self, points: Matrix, derived: bool, seed: int) -> Matrix:
        task = Task.TRANSFORMED if derived else Task.PARAMETERS
        count = self._parameters + derived * self._transformed
        width = 1 + self.size + count
        rows = _each(lambda part: self._from_points(task, count, part), points, width)
        values = np.full((len(points), len(self.names) if derived else count), np.nan)
        values[:, :count] = rows[:, width - count :]
        if values.shape[1] > count:
            valid = np.isfinite(values[:, : self._parameters]).all(axis=1)
            # Each run has a seed of its own, or it would repeat the random numbers of the last.
            seeds = np.random.default_rng(seed)
            values[valid, count:] = _each(
                lambda part: self._generate(part, int(seeds.integers(2**31))),
                values[valid, : self._parameters],
                values.shape[1] - count,
            )
        return values

    def unconstrain(self, parameters: Matrix) -> Matrix:
        def invert(part: Matrix) -> Answer:
            rows, failure = self._from_constrained(Task.UNCONSTRAINED, self.size, part)
            if failure:
                raise InputError(f"A value is outside its declared constraint: {failure}")
            return rows[:, 1 + self.size :], ""

        return _each(invert, parameters, self.size)

    def rejection(self, point: Vector) -> str:
        """Return Stan's own words for why it rejects a point."""
        rows, failure = self._from_points(Task.DENSITY, 0, point[None])
        if failure:
            return failure
        return (
            "its gradient is not finite" if np.isfinite(rows[0, 0]) else f"its log is {rows[0, 0]}"
        )

    def _first_draw(self) -> tuple[list[str], Matrix]:
        """Return CmdStan's names for all values, and those values at a random start."""
        method = ["sample", "num_warmup=0", "num_samples=1", "algorithm=fixed_param"]
        names, rows, failure = self._run(lambda folder: method, Task.NOTHING, 0)
        if failure:
            raise InputError(f"CmdStan cannot load {self._source.name} with its data:\n{failure}")
        kept = [index for index, name in enumerate(names) if not name.endswith("__")]
        return [names[index] for index in kept], rows[:, kept]

    def _from_points(self, task: Task, count: int, points: Matrix) -> Answer:
        """Return log p and its gradient, at unconstrained points with `count` probes at zero."""
        finite = np.isfinite(points).all(axis=1)
        points = points if finite.all() else points[: finite.argmin()]
        if not len(points):
            return np.empty((0, 1 + self.size + count)), "the point is not finite"

        def method(folder: Path) -> list[str]:
            padded = {"params_r": np.ascontiguousarray(np.pad(points, ((0, 0), (0, count))))}
            file = folder / "points.json"
            file.write_bytes(orjson.dumps(padded, option=orjson.OPT_SERIALIZE_NUMPY))
            return ["log_prob", f"unconstrained_params={file}"]

        return self._run(method, task, count)[1:]

    def _from_constrained(self, task: Task, count: int, parameters: Matrix) -> Answer:
        def method(folder: Path) -> list[str]:
            return ["log_prob", f"constrained_params={self._write(folder, parameters, count)}"]

        return self._run(method, task, count)[1:]

    def _generate(self, parameters: Matrix, seed: int) -> Answer:
        def method(folder: Path) -> list[str]:
            return ["generate_quantities", f"fitted_params={self._write(folder, parameters, 0)}"]

        return self._run(method, Task.NOTHING, 0, seed)[1:]

    def _write(self, folder: Path, parameters: Matrix, count: int) -> Path:
        probes = [f"{PROBE}.{index + 1}" for index in range(count)]
        header = ",".join(["lp__", *self._columns[: self._parameters], *probes])
        file, table = folder / "parameters.csv", np.pad(parameters, ((0, 0), (1, count)))
        np.savetxt(file, table, f"%.{FULL_PRECISION}g", ",", header=header, comments="")
        return file

    def _run(
        self, method: Callable[[Path], list[str]], task: Task, count: int, seed: int = 1
    ) -> tuple[tuple[str, ...], Matrix, str]:
        """Run a `method`, which writes its input into the folder. Return names and an `Answer`."""
        with scratch() as folder:
            data, output = folder / "data.json", folder / "output.csv"
            data.write_text(self.data_json(task, count), encoding="utf-8")
            command = [*method(folder), "data", f"file={data}", "random", f"seed={seed}"]
            command += ["output", f"file={output}", f"sig_figs={FULL_PRECISION}"]
            finished = run([self._executable, *command], cwd=folder)
            failure = stans_words(finished.output, self._source) if finished.status else ""
            check_room(folder)
            try:
                table = read_stan_csv(output)
            except InputError as error:
                return (), np.empty((0, 0)), failure or str(error)
        return table.names, table.values, failure


def _each(answer: Callable[[Matrix], Answer], inputs: Matrix, width: int) -> Matrix:
    """Return a row for each input. CmdStan stops at one that it rejects, whose row is NaN."""
    results = np.full((len(inputs), width), np.nan)
    done, size = 0, len(inputs)
    while done < len(inputs):
        part = inputs[done : done + min(size, 1 + VALUES_PER_RUN // width)]
        rows, _ = answer(part)
        if len(rows):
            results[done : done + len(rows)] = rows
        done += min(len(rows) + 1, len(part))
        # Shorter runs after a rejection, or each would write all the points that are left.
        size = max(FEWEST_POINTS, 2 * len(rows))
    return results
