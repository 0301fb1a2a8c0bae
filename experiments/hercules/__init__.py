"""The tables of the paper: their data, training, results and layouts."""
