"""The misspecification study beside NumPyro, which the paper used.

    pip install numpyro
    python benchmarks/misspecification.py [--seed N] [--fullrank-steps 20000]

The network is the paper's, on 100 heteroskedastic rows. Every fit has one core. Times are CPU
seconds without compiling, for either side. NumPyro runs with its defaults, in single precision.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time

CLOSED_FORMS = ("exact", "vb", "vb-diagonal", "safebayes")
# The paper's optimiser.
ADAM_STEP = 0.005


def closed_forms_seconds():
    """Return the wall time of the whole command, with its figures, on all cores."""
    command = [
        os.path.join(os.path.dirname(sys.executable), "standfast"),
        "study",
        "misspecification",
    ]
    with tempfile.TemporaryDirectory() as out:
        started = time.perf_counter()
        methods = [f"--method={method}" for method in CLOSED_FORMS]
        subprocess.run([*command, *methods, "--out", out], check=True, stdout=subprocess.DEVNULL)
        return time.perf_counter() - started


def timed(work):
    """Return the result, and the CPU seconds of this process and its children."""
    before = sum(os.times()[:4])
    return work(), sum(os.times()[:4]) - before


def peer_model(inputs, y, width, scaled):
    import jax
    import numpyro
    from numpyro import distributions

    def model():
        variance = numpyro.sample("variance", distributions.InverseGamma(1.0, 0.025))
        sigma = variance**0.5

        def weights(name, *shape):
            prior = distributions.Normal(0.0, 1.0 if scaled else sigma).expand(shape).to_event()
            return numpyro.sample(name, prior) * (sigma if scaled else 1.0)

        units = jax.nn.relu(inputs @ weights("hidden", width, inputs.shape[1]).T)
        outgoing = weights("outgoing", width + 1)
        numpyro.sample("y", distributions.Normal(outgoing[0] + units @ outgoing[1:], sigma), obs=y)

    return model


def scanned(step, state, count):
    """Compile `count` steps as one loop, and time only their running."""
    import jax

    loop = jax.jit(lambda start: jax.lax.scan(lambda now, _: step(now), start, length=count)[1])
    program = loop.lower(state).compile()
    return timed(lambda: jax.block_until_ready(program(state)))


def peer_nuts(model, scaled, effort, seed):
    import jax
    import numpy as np
    from numpyro.infer import NUTS

    kernel = NUTS(model)

    def step(state):
        state = kernel.sample(state, (), {})
        return state, state.z

    state = kernel.init(jax.random.PRNGKey(seed), effort.warmup)
    path, seconds = scanned(step, state, effort.warmup + effort.draws)
    draws = {name: np.asarray(values[effort.warmup :], float) for name, values in path.items()}
    variances = np.exp(draws["variance"])
    weights = np.column_stack([draws["outgoing"], draws["hidden"].reshape(effort.draws, -1)])
    return weights * (variances[:, None] ** 0.5 if scaled else 1), variances, seconds


def peer_vb(model, guide, steps, seed):
    """Return the mean ELBO of the last tenth of the steps, and the seconds."""
    import jax
    from numpyro import optim
    from numpyro.infer import SVI, Trace_ELBO

    svi = SVI(model, guide(model), optim.Adam(ADAM_STEP), Trace_ELBO())
    losses, seconds = scanned(svi.update, svi.init(jax.random.PRNGKey(seed)), steps)
    return -float(losses[-steps // 10 :].mean()), seconds


def network(seed, fullrank_steps):
    import numpy as np
    from arviz_stats.base import array_stats
    from numpyro.infer.autoguide import AutoMultivariateNormal, AutoNormal

    from standfast.studies.misspecification import data, methods, plan
    from standfast.studies.misspecification.job import Job
    from standfast.studies.misspecification.models import Regression

    regression, effort = Regression(plan.WIDTH), plan.PAPER
    rows, test = data.simulate("heteroskedastic", 100, 100, seed)
    models = [
        peer_model(regression.inputs(rows.x), rows.y, plan.WIDTH, scaled) for scaled in (0, 1)
    ]
    methods.compile_for({"width": plan.WIDTH})

    def ours(method):
        job = Job(regression, data.merged(rows), effort, np.random.default_rng(seed))
        return timed(lambda: methods.METHODS[method](job))

    draws, seconds = ours("nuts")
    chains = {
        "standfast": (draws.weights, draws.variances, seconds),
        "NumPyro, as the paper writes it": peer_nuts(models[0], False, effort, seed),
        "NumPyro on β/σ": peer_nuts(models[1], True, effort, seed),
    }
    print(
        f"| NUTS, {effort.warmup} + {effort.draws} | seconds | E[σ²] | ESS of σ² | our speed-up "
        "| median ESS of predictions | our speed-up |"
    )
    print("|---|--:|--:|--:|--:|--:|--:|")
    best = None
    for name, (weights, variances, seconds) in chains.items():
        predictions = regression.predict(weights, regression.inputs(test.x))
        sizes = array_stats.ess(np.column_stack([variances, predictions]).T[:, None])
        sizes = np.array([sizes[0], np.median(sizes[1:])])
        best = sizes / seconds if best is None else best
        cells = [
            f"{size:,.0f} | {ratio:.1f}"
            for size, ratio in zip(sizes, best * seconds / sizes, strict=True)
        ]
        print(f"| {name} | {seconds:.1f} | {variances.mean():.4f} | {' | '.join(cells)} |")

    print(
        f"\n| VB | standfast, s | its ELBO | NumPyro's {effort.steps:,} steps, s | its ELBO "
        "| our speed-up |"
    )
    print("|---|--:|--:|--:|--:|--:|")
    for name, method, guide, steps in (
        ("mean-field", "advi", AutoNormal, effort.steps),
        ("full covariance", "fullrank", AutoMultivariateNormal, fullrank_steps),
    ):
        (draws, seconds), (elbo, theirs) = ours(method), peer_vb(models[0], guide, steps, seed)
        theirs *= effort.steps / steps
        whole = steps == effort.steps
        print(
            f"| {name} | {seconds:.1f} | {draws.elbo:.1f}"
            f"{', not converged' if draws.reasons else ''} | "
            f"{theirs:,.1f}{'' if whole else f' (scaled from {steps:,} steps)'} | "
            f"{f'{elbo:.1f}' if whole else 'not run'} | {theirs / seconds:.1f} |"
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument(
        "--fullrank-steps", type=int, default=200, help="NumPyro's steps to time, and then scale"
    )
    arguments = parser.parse_args()
    seconds = closed_forms_seconds()
    print(f"The linear model's closed forms, 1,680 fits: {seconds:.1f} s for the command.\n")
    # Before NumPy and JAX load, since they size their thread pools then.
    os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    network(arguments.seed, arguments.fullrank_steps)


if __name__ == "__main__":
    main()
