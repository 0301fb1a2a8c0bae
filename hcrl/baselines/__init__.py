"""What HERCULES is compared with. CITRIS (Lippe et al., 2022) is `hcrl.fit` with one level."""

from hcrl.baselines.fitting import fine_tune, fit_vae

__all__ = ["fine_tune", "fit_vae"]
