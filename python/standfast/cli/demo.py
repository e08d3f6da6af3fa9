"""`standfast demo`: an audit of real data that needs no file and no compiler."""

from standfast.cli import common

# Draws are cheap here, and the smaller derivatives need them.
EFFORT = 4


def command(
    seed: common.Seed = 1, json_file: common.JsonFile = None, report_file: common.ReportFile = None
) -> None:
    """Audit the effect of microcredit on profit, tau, in seven randomised trials."""
    from standfast.analyses.audit import audit
    from standfast.studies.microcredit.model import demo_model

    model = demo_model()
    common.check_outputs(model.files, json_file, report_file)
    result = audit(model, "tau", seed=seed, effort=EFFORT).result
    common.deliver(result, json_file, report_file)
    common.exit_with_verdict(result)
