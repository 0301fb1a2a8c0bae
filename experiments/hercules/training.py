"""Training a row's method. Every stage is cached, so rows share autoencoders and first levels."""

from collections.abc import Sequence

from etils import epath

from configs.tables.row import Row
from experiments.hercules.glimpse import own_encoder
from hcrl.baselines import fit_vae
from hcrl.baselines.fitting import fine_tuning
from hcrl.baselines.settings import VAES, vae_settings
from hcrl.data import Sequences
from hcrl.hercules.fitting import Job, plan_levels
from hcrl.hercules.growing import Plan
from hcrl.hercules.hierarchy import Run
from hcrl.sweeps.cells import deciding, fingerprint
from hcrl.sweeps.experiment import changed
from hcrl.sweeps.hierarchies import model_config
from hcrl.sweeps.stages import cached, pretrained


def train_row(
    row: Row, seeds: tuple[int, ...], levels: Sequence[Sequences], cache: epath.Path
) -> Run:
    """Baselines get HERCULES' autoencoder, which has seen the coarse data, and the fine data.

    Only under the paper's recipe do the variational ones learn from pixels instead.
    """
    config, plans, [fine] = model_config(row.config), plan_levels(levels), plan_levels(levels[-1])

    def grown(run: Run, plan: Plan) -> Run:
        settings = model_config(changed(row.config, row.last if plan.data is fine.data else {}))
        return cached(Job(settings, seeds, [plan], run), cache / "levels")

    def variational(on: Run | None) -> Run:
        own = vae_settings(row.method, row.preset, row.vae).to_dict()
        out = cache / "baselines" / fingerprint([row.label, deciding(row.config), own, seeds])
        settings = {**config, **row.vae} | ({"autoencoder": on.config.autoencoder} if on else {})
        return fit_vae(
            row.method, fine.data, on=on, out=out, seeds=seeds, preset=row.preset, settings=settings
        )

    if row.method in VAES and row.preset == "paper":
        return variational(None)
    run = pretrained(config, seeds, plans[0], cache / "autoencoders", own_encoder(config))
    if row.method in VAES:
        return variational(run)
    if row.method == "citris":
        plans = [fine]
    elif row.method == "citris-ft":
        plans = [fine_tuning(grown(run, plans[0]).levels[0], fine)]
    for plan in plans:
        run = grown(run, plan)
    return run
