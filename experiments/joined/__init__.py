"""`make table NAME=joined`: graphs, counterfactuals, diagnosis, advice and BISCUIT."""
