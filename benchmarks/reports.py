"""The time and size of a report, beside ArviZ plots rendered by Quarto as it comes.

    python benchmarks/reports.py [--repeats N]

Each side is a whole process that starts from a saved NUTS fit. The peer is a script, which
spares it the Jupyter kernel that a notebook would start. The demo's row includes its fit.
"""

import argparse
import contextlib
import os
import statistics
import subprocess
import tempfile
from pathlib import Path

import numpy as np
from measure import python

import standfast as sf
from standfast.toolchain.quarto import find_quarto

PROGRAM = """
data { int J; vector[J] y; }
parameters { real mu; real<lower=0> tau; vector[J] theta; }
model { mu ~ normal(0, 5); tau ~ normal(0, 5); theta ~ normal(mu, tau); y ~ normal(theta, 1); }
"""
GROUPS = (8, 1000)
HERE = Path(__file__).resolve().parent


def today(target: str) -> None:
    """Plot the draws in this folder with ArviZ, and render them as peer.*."""
    import arviz_base
    import arviz_plots
    import arviz_stats

    saved = dict(np.load("draws.npz"))
    stats = {name: saved.pop(name) for name in ("energy", "diverging")}
    tree = arviz_base.from_dict({"posterior": saved, "sample_stats": stats})
    few = {"var_names": ["mu", "tau"], "backend": "matplotlib"}
    plots = [
        arviz_plots.plot_forest(tree, coords={"theta_dim_0": range(8)}, combined=True),
        arviz_plots.plot_trace(tree, **few),
        arviz_plots.plot_rank(tree, **few),
        arviz_plots.plot_energy(tree),
    ]
    parts = ["---\ntitle: Report\nembed-resources: true\n---"]
    parts.append("```\n" + arviz_stats.summary(tree).head(30).to_string() + "\n```")
    for index, plot in enumerate(plots):
        plot.savefig(f"{index}.png")
        parts.append(f"![]({index}.png)")
    Path("peer.qmd").write_text("\n\n".join(parts))
    quarto = find_quarto()
    command = [quarto.executable, "render", "peer.qmd", "--to", target]
    subprocess.run(command, env=quarto.env, check=True)


def prepare(groups: int) -> None:
    """Fit once, and save the fit in this folder as each side reads it."""
    data = {"J": groups, "y": np.random.default_rng(1).normal(0, 4, groups)}
    audit = sf.audit(sf.Model.from_code(PROGRAM, data), method="nuts")
    audit.save("result.json")
    tree = audit.fit.to_arviz()
    draws = {name: values.values for name, values in tree.posterior.data_vars.items()}
    stats = {name: tree.sample_stats[name].values for name in ("energy", "diverging")}
    np.savez("draws.npz", **draws, **stats)


def timed(command: list, output: Path, repeats: int) -> tuple[float, float]:
    """Return the median seconds after one run that warms the caches, and the output's MB."""
    env = {**os.environ, "PYTHONPATH": str(HERE)}
    seconds = [python(command, env=env).seconds for _ in range(repeats + 1)]
    return statistics.median(seconds[1:]), output.stat().st_size / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=1)
    repeats = parser.parse_args().repeats
    standfast = ["-m", "standfast"]
    print("| report | standfast | size | ArviZ and Quarto | size | ratio |")
    print("|---|--:|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as name, contextlib.chdir(name):
        folder = Path(name)
        ours = timed([*standfast, "demo", "--report", "demo.html"], folder / "demo.html", repeats)
        print(f"| demo with its fit, html | {ours[0]:.1f} s | {ours[1]:.2f} MB | | | |", flush=True)
        for groups in GROUPS:
            prepare(groups)
            formats = {"html": "html", "pdf": "typst"} if groups == GROUPS[0] else {"html": "html"}
            for suffix, target in formats.items():
                output = folder / f"ours.{suffix}"
                ours = timed([*standfast, "report", "result.json", output], output, repeats)
                command = ["-c", f"import reports; reports.today({target!r})"]
                peer = timed(command, folder / f"peer.{suffix}", repeats)
                cells = " | ".join(f"{took:.1f} s | {size:.2f} MB" for took, size in (ours, peer))
                ratio = peer[0] / ours[0]
                print(
                    f"| {groups + 2:,} parameters, {suffix} | {cells} | {ratio:.1f}× |", flush=True
                )


if __name__ == "__main__":
    main()
