"""The state of a controlled system, from its observations and actions alone."""
