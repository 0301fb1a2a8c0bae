"""One seed of a run of rules, as `hcrl.dcnet.scoring` takes it."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from hcrl.data.trajectories import Trajectories
from hcrl.data.trajectories.windows import first_steps
from hcrl.dcnet.entity_run import Plans
from hcrl.dcnet.rules.answers import graphs_of
from hcrl.dcnet.rules.run import Rules
from hcrl.dcnet.scenes.encoding import Units, encode
from hcrl.dcnet.scoring import Steps


@dataclass(frozen=True, eq=False)
class RulesSeed:
    """A `Predictor`. Its graphs are the nodes that its own rules fire."""

    run: Rules
    seed: int

    @property
    def model(self) -> Units:
        return self.run.units

    def steps(self, data: Trajectories) -> Steps:
        engine, scenes, shape = (
            self.run.engine(self.seed),
            self.run.scenes(data),
            data.states.shape[:3],
        )
        later, foreseen = engine.foresee(scenes)
        schema, constants = self.model
        states = encode(
            replace(data, states=self.run.in_data(later, data)), schema, constants
        ).state
        if not schema.rates:
            now = encode(data, schema, constants).state
            states[..., schema.rate] = (states - now)[..., schema.position]
        explained = graphs_of(engine.abduct(scenes).nodes, shape)
        return Steps(states[:, :-1], explained, graphs_of(foreseen, shape), {})

    def counterfactuals(self, data: Trajectories, plans: Plans) -> Trajectories:
        return self.run.counterfactuals(data, plans, self.seed).trajectories

    def stepper(self, data: Trajectories) -> Callable[[], object]:
        engine, scenes = self.run.engine(self.seed), self.run.scenes(first_steps(data, 2))
        return lambda: engine.foresee(scenes)
