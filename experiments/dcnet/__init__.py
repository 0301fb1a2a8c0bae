"""The tables and figures of the HCP-DCNet paper, on our worlds."""
