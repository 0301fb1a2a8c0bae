from . import (
    baselines as baselines,
    data as data,
    dcnet as dcnet,
    metrics as metrics,
    perception as perception,
)
from .analysis.advice import advise as advise
from .analysis.diagnosis import diagnose as diagnose
from .api import (
    evaluate as evaluate,
    fit_dynamics as fit_dynamics,
    graph as graph,
    predict as predict,
    render_report as render_report,
    restore as restore,
    save as save,
    whatif as whatif,
)
from .core.errors import InputError as InputError
from .core.settings import Setting as Setting
from .data import Sequences as Sequences, load as load
from .data.io.track_files import load_trajectories as load_trajectories
from .data.trajectories import Trajectories as Trajectories
from .data.worlds import generate as generate
from .dcnet.evolution.evolving import evolve as evolve
from .dcnet.primitives.primitive import Primitive as Primitive
from .dcnet.rules.run import Rules as Rules
from .dcnet.run import Dynamics as Dynamics
from .encoders.encoder import Encoder as Encoder, Fitted as Fitted, Training as Training
from .hercules.fitting import fit as fit, refine as refine
from .hercules.hierarchy import Run as Run
from .hercules.kind import LevelKind as LevelKind, Parent as Parent, Transitions as Transitions
from .hercules.kinds.biscuit import BISCUIT as BISCUIT
from .hercules.kinds.icitris import ICITRIS as ICITRIS
from .hercules.latents import decode as decode, encode as encode, swap as swap
from .hercules.state.estimator import STATE as STATE
from .mechanics.pretrained import Adapted as Adapted
from .mechanics.run import Mechanics as Mechanics
from .runs.scores import Results as Results
from .structural.model import Bridge as Bridge, StructuralModel as StructuralModel
from .sweeps import experiment_config as experiment_config
from .tracker.contacts import collisions as collisions
from .tracker.tracking import track as track
