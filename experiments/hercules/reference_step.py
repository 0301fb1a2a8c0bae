"""Time the level step at the paper's size beside that of CITRIS in PyTorch, in turns.

    python -m experiments.hercules.reference_step CHECKOUT

It needs `torch`, and a checkout of github.com/phlippe/CITRIS. The reference's own flow, prior and
classifier are timed, without its trainer.
"""

import json
import sys
import time
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from statistics import median
from types import ModuleType, SimpleNamespace

from hcrl.bench.steps import level_case, stepper
from hcrl.training.devices import cores, hardware

LATENTS, VARIABLES, BATCH, DRAWS, TURNS = 32, 6, 512, 8, 8
Step = Callable[[], object]


def _modules(checkout: Path) -> list[ModuleType]:
    """Those that a step needs, without the packages that only draw and train."""
    for name in ("models", "models.shared", "seaborn", "torchvision"):
        sys.modules[name] = ModuleType(name)
    shared = sys.modules["models.shared"]
    shared.__path__ = [str(checkout / "models/shared")]
    vars(shared).update(AutoregLinear=import_module("models.shared.modules").AutoregLinear)
    names = "flow_layers", "transition_prior", "target_classifier"
    return [import_module(f"models.shared.{name}") for name in names]


def reference(checkout: Path) -> Step:
    torch, (flows, priors, classifiers) = import_module("torch"), _modules(checkout)
    torch.set_num_threads(cores())
    flow = flows.AutoregNormalizingFlow(LATENTS, 4, torch.nn.SiLU, hidden_per_var=16)
    prior = priors.TransitionPrior(LATENTS, VARIABLES, 128, autoregressive_model=True)
    classifier = classifiers.TargetClassifier(LATENTS, c_hid=128, num_blocks=VARIABLES)
    weights = [each for part in (flow, prior, classifier) for each in part.parameters()]
    optimiser, silent = torch.optim.AdamW(weights, 1e-3), SimpleNamespace(log=lambda *_, **__: None)
    codes = torch.randn(BATCH, 2, 1, LATENTS)
    targets = (torch.rand(BATCH, 1, VARIABLES) < 0.15).float()

    def step() -> None:
        noisy = codes + 0.05 * torch.randn(BATCH, 2, DRAWS, LATENTS)
        moved, log_det = flow(noisy.reshape(-1, LATENTS))
        moved = moved.reshape(noisy.shape)
        nll = prior.sample_based_nll(z_t=moved[:, 0], z_t1=moved[:, 1], target=targets[:, 0])
        own, of_latents = classifier(
            z_sample=moved.transpose(1, 2).reshape(-1, 2, LATENTS),
            target=targets.repeat_interleave(DRAWS, 0),
            transition_prior=prior,
            logger=silent,
        )
        optimiser.zero_grad()
        (nll.mean() + log_det.reshape(BATCH, 2, -1)[:, 1].mean() + own + 2 * of_latents).backward()
        torch.nn.utils.clip_grad_norm_(weights, 1.0)
        optimiser.step()

    return step


def main(checkout: str | Path) -> None:
    seconds: dict[str, list[float]] = {"hcrl": [], "pytorch": []}
    with stepper(level_case().loop(1, 1)) as ours:
        steps = ours, reference(Path(checkout))
        for _ in range(TURNS + 1):
            for own, step in zip(seconds.values(), steps, strict=True):
                start = time.perf_counter()
                step()
                own.append(round(time.perf_counter() - start, 3))
    seconds = {name: each[1:] for name, each in seconds.items()}
    ratio = median(seconds["pytorch"]) / median(seconds["hcrl"])
    print(json.dumps({"hardware": hardware(), "seconds": seconds, "ratio": round(ratio, 2)}))


if __name__ == "__main__":
    main(*sys.argv[1:])
