"""What every mechanism shares: the language of interventions, and the counterfactual scan."""
