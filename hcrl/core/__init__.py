"""Errors, settings, plug-ins and storage, which every other part uses."""
