"""`fit_dynamics` on entities: rules or named laws where they fit, and else general primitives."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from ml_collections import ConfigDict

from hcrl.core.errors import InputError
from hcrl.core.settings import Settings
from hcrl.core.storage import Location
from hcrl.data.io.track_files import load_trajectories
from hcrl.data.names import listed
from hcrl.data.trajectories import Trajectories
from hcrl.data.trajectories.footage import Footage
from hcrl.data.trajectories.splits import cut_and_split
from hcrl.dcnet import config as law_config, fitting as laws, forecasts, storage as law_storage
from hcrl.dcnet.entity_run import EntityRun
from hcrl.dcnet.primitives.primitive import Primitive
from hcrl.dcnet.rules import choice as rules, storage as rule_storage
from hcrl.dcnet.rules.run import Rules
from hcrl.dcnet.run import Dynamics
from hcrl.mechanics import fitting, storage
from hcrl.mechanics.config import split_settings
from hcrl.mechanics.layout import Layout, find_layout
from hcrl.mechanics.pretrained import Adapted, adaptation
from hcrl.mechanics.pretrained.storage import STORAGE as ADAPTED_STORAGE
from hcrl.mechanics.run import Mechanics
from hcrl.mechanics.survey import has_relations
from hcrl.runs.requests import Request, settings_request
from hcrl.runs.resuming import Work, resumable
from hcrl.runs.seeds import check_seeds
from hcrl.training.monitor import Monitor

# The laws fit if they have this share of the error of the better trivial answer. If not, they stay
# unless the general primitives have less than this share of theirs.
_FITS, _BETTER = 0.2, 0.6
_log = logging.getLogger("hcrl")


def fit_entities(
    data: Trajectories | Location,
    *,
    out: Location | None = None,
    seeds: int | Sequence[int] = 3,
    settings: Settings | None = None,
    primitives: Sequence[Primitive] = (),
    supervised: bool = False,
    progress: bool = True,
) -> Dynamics | Mechanics | Adapted | Rules:
    """`hcrl.fit_dynamics` documents the arguments."""
    config, for_laws, only_laws = split_settings(settings, primitives)
    extras = ["primitives of your own"] * bool(primitives) + ["true graphs"] * supervised
    only_laws += extras
    if isinstance(data, Footage):
        if only_laws or config.model not in ("auto", "pretrained"):
            raise InputError(
                "Videos adapt the pretrained model. To train another, give `hcrl track`'s table."
            )
        config.model = "pretrained"
    if only_laws and config.model in ("mechanics", "pretrained"):
        raise InputError(
            f"With model={config.model}, leave out what is for the laws: {listed(only_laws)}."
        )
    data = data if isinstance(data, Trajectories) else load_trajectories(data)

    def otherwise() -> Work[Any]:
        if only_laws or config.model == "laws":
            return laws.dynamics_work(data, seeds, for_laws, primitives, supervised)
        if config.model == "pretrained":
            return _pretrained(laws.checked(data, supervised=False), check_seeds(seeds)[0], config)
        return _either(data, check_seeds(seeds), config, for_laws, is_default=not settings)

    work = rules.with_rules(
        otherwise, _STORAGE, data, check_seeds(seeds), settings, config.model, extras
    )
    run = resumable(work, out, "dynamics" if progress else None)
    laws.warn_of_shortfalls(run)
    return run


def _pretrained(data: Trajectories, seed: int, config: ConfigDict) -> Work[Any]:
    for note in data.warnings:
        _log.warning(note)
    space = law_config.names(config.space)
    return Work(
        _STORAGE,
        train=lambda monitor: adaptation.adapt(data, seed, space),
        request=lambda: {**laws.data_entries(data), "seeds": (seed,), "pretrained": space},
    )


def _either(
    data: Trajectories,
    seeds: tuple[int, ...],
    config: ConfigDict,
    for_laws: Settings,
    is_default: bool,
) -> Work[Any]:
    usable = laws.checked(data, supervised=False)
    learnt, kept = cut_and_split(usable)
    layout = find_layout(learnt, law_config.names(config.space))
    is_small = usable.extents[:, 1].max() <= law_config.SETTINGS["entities"].default
    if not layout.axes and (config.model == "mechanics" or not is_small):
        raise InputError(
            f"No positions were found in {data.source}, and general primitives need them. Name "
            "them with --set space=NAME,NAME or, for the named laws, set entities to the most "
            "that an episode has."
        )
    if config.model == "auto" and is_small and (layout.counts or not layout.axes):
        return laws.dynamics_work(data, seeds, for_laws)
    named = None
    if config.model == "auto" and is_small and _may_fit_laws(learnt, layout, config):
        named = laws.dynamics_work(data, seeds, for_laws)
    for note in () if named else usable.warnings:
        _log.warning(note)

    def train(monitor: Monitor) -> EntityRun:
        if is_default and (adapted := adaptation.adapt_if_small(usable, layout, seeds[0])):
            return adapted
        first = named.train(monitor) if named else None
        errors = first.errors if first else {}
        if (
            first
            and errors
            and errors[forecasts.MODEL]
            <= _FITS * min(errors[forecasts.STEADY], errors[forecasts.STILL])
        ):
            return first
        if first:
            _log.info("The named laws leave much unexplained. Trying general primitives.")
        second = fitting.train(learnt, kept, layout, config, seeds, monitor)
        if first and errors and second.errors:
            theirs = forecasts.rollout_error(first, *forecasts.trial(kept), first.best_seed)
            if second.errors[forecasts.MODEL] >= _BETTER * theirs:
                return first
        return replace(second, warnings=(*usable.warnings, *second.warnings))

    def request() -> Request:
        shared = named.request() if named else {**laws.data_entries(usable), "seeds": seeds}
        return shared | {"mechanics": settings_request(config)}

    def assumed() -> Request:
        """An older run had the laws alone."""
        return (named.assumed() | {"mechanics": settings_request(config)}) if named else {}

    return Work(_STORAGE, train, request, assumed, checkpoint_seconds=config.checkpoint_seconds)


def _may_fit_laws(data: Trajectories, layout: Layout, config: ConfigDict) -> bool:
    """The laws need rates, and know nothing of orientations, links or hidden relations."""
    return bool(layout.rates) and not layout.poses and not has_relations(data, layout, config)


_STORAGE = law_storage.any_of(
    {
        Rules: rule_storage.STORAGE,
        Adapted: ADAPTED_STORAGE,
        Mechanics: storage.STORAGE,
        Dynamics: law_storage.STORAGE,
    }
)
