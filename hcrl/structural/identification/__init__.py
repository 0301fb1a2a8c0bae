"""System identification: one equation for each column, fitted by its prediction errors."""
