import hcrl


def get_config():
    config = hcrl.experiment_config()
    config.seeds, config.data.levels, config.data.stack = (0, 1), ("log.csv",), 2
    config.autoencoder.kind = "none"
    config.level.update(steps=20, epochs=0, flow_layers=1, flow_units=2, prior_units=2)
    return config
