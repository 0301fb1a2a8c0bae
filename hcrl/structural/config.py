"""The settings of graph discovery and of the structural model."""

from ml_collections import ConfigDict

from hcrl.core.settings import Setting, Settings, configure

LEAK = 0.04
SETTINGS = {
    "error_rate": Setting(0.01, "the chance of any false link in the graph", above=0, most=0.5),
    "least_gain": Setting(
        0.0,
        f"the nats a step that a link must also gain. 0 is none for columns, and {LEAK} for "
        "learned variables, which leak a little into each other",
    ),
    "units": Setting(16, "the most hidden units of a nonlinear equation", least=1, most=256),
    "steps": Setting(40, "limit on the Gauss-Newton steps of one fit", least=1),
    "weight_decay": Setting(0.5, "precision of the Gaussian prior on the hidden layer's weights"),
}


def make_config(settings: Settings | None = None) -> ConfigDict:
    """The defaults with `settings` laid over them."""
    return configure(SETTINGS, settings)
