"""Joining the processes of a sweep that runs on several hosts."""

import ipaddress

import jax

from hcrl.core.errors import InputError


def join_hosts(
    coordinator: str | None = None, processes: int | None = None, process_id: int | None = None
) -> None:
    """Join the cluster that JAX detects, or the one that the three arguments describe.

    It must be called before anything runs on a device. Process 0 listens on all its addresses,
    unless the coordinator is a loopback one.
    """
    # JAX's preemption service would take SIGTERM away from the training loop.
    jax.config.update("jax_enable_preemption_service", False)
    if (coordinator, processes, process_id) == (None, None, None):
        try:
            jax.distributed.initialize()
        except ValueError as error:
            raise InputError(
                f"No TPU pod or Slurm job was found ({error}). Give --coordinator, --processes "
                "and --process-id."
            ) from error
        return
    host, _, port = (coordinator or "").rpartition(":")
    if not (host and port.isdigit()) or processes is None or process_id not in range(processes):
        raise InputError(
            "Give all of --coordinator HOST:PORT, --processes N and --process-id from 0 to N - 1."
        )
    jax.distributed.initialize(
        coordinator,
        processes,
        process_id,
        coordinator_bind_address=coordinator if _is_loopback(host) else None,
        cluster_detection_method="deactivate",
    )


def _is_loopback(host: str) -> bool:
    """A name is not looked up: a host often resolves its own to loopback, unlike its peers."""
    try:
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host.lower() == "localhost"
