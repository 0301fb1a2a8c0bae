"""Graph discovery for time series. `search.discover` is the way in."""
