"""Every feature, through the command and through Python, beside the way that it is done today.

    python benchmarks/features.py [--only NAME] [--cap SECONDS]

Each cell is one run in a process of its own: wall time on all cores, and the peak memory of the
largest process. The Python column times the call, from reading the files on. The ratio is the
peer's time over the command's.

The peer is cmdstanpy with its defaults, and the program already compiled. It answers a question by
fitting again: once for each of the three hyperparameters, each other prior, each overturning set
and each dropped group. One fit is timed and multiplied by that count. A fit that outlasts both the
cap and our command is stopped, and gives a lower bound (≥). ADVI's default runs stop early, and are
too noisy to give the derivatives that ours do. The studies are commands alone, and each has its
peer in a benchmark of its own.
"""

import argparse
import os
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from measure import Usage, python

HERE = Path(__file__).resolve().parent
SIZES = {
    "regression": ("rows", 200, 20_000),
    "mixture": ("rows", 200, 2_000),
    "glmm": ("groups", 20, 200),
    "series": ("steps", 200, 5_000),
    "irt": ("people", 50, 300),
    "ode": ("times", 15, 150),
    "lmm": ("groups", 1_000, 10_000),
    "sites": ("sites", 8, 200),
}
# The peer's fits for an audit: one, and one more for each hyperparameter.
AUDIT_FITS = 4
# No run of ours should come near this.
OUR_CAP = 120
CHANGE = "b ~ student_t(3, 0, 1)"
METHODS = {
    "nuts": "sample(**given)",
    "advi": "variational(**given, require_converged=False)",
    "fullrank": "variational(**given, algorithm='fullrank', require_converged=False)",
    "laplace": "laplace_sample(**given)",
    "pathfinder": "pathfinder(**given)",
}
AUDIT = ("audit", "model.stan", "data.json", "--of", "b", "--of", "sigma")
MODEL = "sf.Model('model.stan', 'data.json')"
CALL = """
import glob, time, standfast as sf
from pathlib import Path
from measure import timed
{}
print(timed(lambda: {}, time.perf_counter)[1])
"""
COMPILE = f"""
import os, standfast as sf
from standfast.inference.cmdstan import executable_for
from standfast.toolchain.cmdstan import find_cmdstan
os.symlink(executable_for({MODEL}).exe_file, 'compiled')
os.symlink(find_cmdstan().home, 'cmdstan')
"""
PEER = """
import os, cmdstanpy
os.environ['CMDSTAN'] = os.path.realpath('cmdstan')
given = {{'data': 'data.json', 'seed': 1, 'output_dir': '{}'}}
cmdstanpy.CmdStanModel(exe_file='compiled').{}.stan_variables({})
"""


@dataclass(frozen=True)
class Task:
    """`call` needs `imports`. The peer makes `fits` fits by `method`, or else runs `script`."""

    feature: str
    case: tuple[str, int] | None
    command: tuple[str, ...]
    call: str = ""
    fits: int = 0
    method: str = "nuts"
    script: str = ""
    imports: str = ""
    size: str = ""

    @property
    def input(self) -> str:
        if self.size or not self.case:
            return self.size
        return f"{self.case[0]}, {self.case[1]:,} {SIZES[self.case[0]][0]}"

    def is_named(self, name: str) -> bool:
        return name in self.feature or self.input.startswith(name)


def audits(
    feature: str, name: str, flags: tuple = (), keywords: str = "", **peer
) -> Iterator[Task]:
    call = f"sf.audit({MODEL}, ['b', 'sigma'], {keywords})"
    # ADVI's derivatives take dozens of long fits, so its larger input is modest, and run once.
    is_slow = bool({"advi", "fullrank"} & {*flags})
    for size in (200, 1_000) if is_slow else SIZES[name][1:]:
        call = "" if is_slow and size > 200 else call
        fits = peer.get("fits", AUDIT_FITS) + size * ("--by" in flags)
        yield Task(feature, (name, size), (*AUDIT, *flags), call, **peer | {"fits": fits})


def tasks() -> Iterator[Task]:
    yield Task("--help", None, ("--help",))
    compiling = "import cmdstan; cmdstan.today('model.stan', 'data.json')"
    yield Task("audit, against compiling too", ("regression", 200), AUDIT, script=compiling)
    for name in ("regression", "mixture", "glmm", "series", "irt", "ode", "lmm"):
        yield from audits("audit", name)
    for method in ("lrvb", *METHODS):
        flags, theirs = ("--method", method), method if method in METHODS else "advi"
        yield from audits(f"method {method}", "regression", flags, f"{method=}", method=theirs)
    flags, keywords = ("--draws", "nuts/*.csv"), "draws=glob.glob('nuts/*.csv')"
    yield from audits("draws", "regression", flags, keywords, fits=AUDIT_FITS - 1)
    flags, keywords = ("--what-if", CHANGE), f"what_if='{CHANGE}'"
    yield from audits("what-if", "glmm", flags, keywords, fits=AUDIT_FITS + 1)
    yield from audits("rows", "regression", ("--rows",), "rows=True", fits=AUDIT_FITS + 2)
    yield from audits("groups", "glmm", ("--by", "group"), "by='group'")
    for size in SIZES["sites"][1:]:
        command, call = ("trials", "people.csv"), "sf.trials('people.csv')"
        yield Task("trials", ("sites", size), command, call, AUDIT_FITS + size)
    yield Task("study microcredit", None, ("study", "microcredit"), size="7 sites")
    for seeds in (1, 10):
        choice = ("--model=blm", "--method=exact", "--method=vb", f"--seeds={seeds}")
        command = ("study", "misspecification", *choice, f"--out=study-{seeds}")
        yield Task("study misspecification", None, command, size=f"linear, --seeds {seeds}")
    for groups in (8, 1000):
        yield Task(
            "report",
            ("report", groups),
            ("report", "result.json", "ours.html"),
            "quarto.render(saved.load('result.json'), Path('python.html'))",
            script="import reports; reports.today('html')",
            imports="from standfast.report import quarto, saved",
            size=f"{groups + 2:,} parameters",
        )


@dataclass(frozen=True)
class Bench:
    root: Path
    cap: float
    fits: dict[tuple, Usage] = field(default_factory=dict)

    def run(self, case: tuple | None, words: list, cap: float = 3600) -> Usage:
        env = {**os.environ, "PYTHONPATH": str(HERE)}
        return python(words, cap, cwd=self.folder(case), env=env)

    def folder(self, case: tuple | None) -> Path:
        folder = self.root / "-".join(map(str, case or ["plain"]))
        if not folder.exists():
            folder.mkdir()
            if case and case[0] == "report":
                self.run(case, ["-c", f"import reports; reports.prepare({case[1]})"])
            elif case:
                self.run(case, [HERE / "workloads.py", *case])
                self.run(case, ["-c", COMPILE])
        return folder

    def fit(self, case: tuple, method: str, least: float = 0) -> Usage:
        """The regression's fit is never stopped, because its draws are audited later."""
        if (case, method) not in self.fits:
            call = METHODS[method]
            script = PEER.format(method, call, "mean=False" * call.startswith("variational"))
            cap = 3600 if case[0] == "regression" else max(self.cap, least)
            self.fits[case, method] = self.run(case, ["-c", script], cap)
        return self.fits[case, method]

    def row(self, task: Task) -> tuple[str, Usage]:
        words = list(task.command)
        if "--draws" in words:
            self.fit(task.case, "nuts")
            files = sorted(self.folder(task.case).glob(words.pop()))
            words[-1:] = [f"--draws={file}" for file in files]
        ours = self.run(task.case, ["-m", "standfast", *words], OUR_CAP)
        peer = self.fit(task.case, task.method, ours.seconds) if task.fits else None
        peer = self.run(task.case, ["-c", task.script]) if task.script else peer
        cells = [task.feature, task.input, describe(ours, ours.seconds), "", "", ""]
        cells[2] += "" if ours.trusted else ", not trusted"
        if task.call and not ours.capped:
            call = self.run(task.case, ["-c", CALL.format(task.imports, task.call)])
            cells[3] = describe(call, float(call.output.split()[-1]))
        if peer:
            seconds = peer.seconds * max(1, task.fits)
            cells[4] = describe(peer, seconds) + (f" ({task.fits} fits)" if task.fits else "")
            cells[5] = f"{'≥ ' * peer.capped}{seconds / ours.seconds:,.1f}"
        return f"| {' | '.join(cells)} |", ours


def describe(usage: Usage, seconds: float) -> str:
    """A stopped process takes its children's peak with it."""
    text = f"{seconds:,.{2 if seconds < 10 else 0}f} s"
    return f"≥ {text}" if usage.capped else f"{text}, {usage.megabytes:,.0f} MB"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="a feature or a program, such as rows or lmm")
    parser.add_argument("--cap", type=float, default=5, help="seconds for one fit of the peer")
    options = parser.parse_args()
    chosen = [task for task in tasks() if task.is_named(options.only)]
    if not chosen:
        parser.error(f'no row has "{options.only}"')
    print("| feature | input | command | Python | peer | ratio |\n|---|---|--:|--:|--:|--:|")
    mixed = []
    with tempfile.TemporaryDirectory() as root:
        bench = Bench(Path(root), options.cap)
        for task in chosen:
            line, usage = bench.row(task)
            print(line, flush=True)
            mixed += [usage.seconds] * task.input.startswith("lmm")
    if len(mixed) == 2:
        print(f"\nTen times the groups and rows took {mixed[1] / mixed[0]:.1f} times as long.")


if __name__ == "__main__":
    main()
