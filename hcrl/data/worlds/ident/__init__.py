"""The Temporal Causal3DIdent-style worlds: one lit object on a floor, with ten factors."""
