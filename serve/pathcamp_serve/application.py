"""The Serve application. A Serve config or a RayService names it as `pathcamp_serve.application:application`."""

import math
from typing import Any

import ray
from ray import serve
from ray.serve.config import AutoscalingConfig

from pathcamp.errors import InputError
from pathcamp_serve.replicas import EngineReplica, Ingress, Lent
from pathcamp_serve.settings import Configuration

LOGGING = {"enable_access_log": False}
_MOST_FINISHING_SECONDS = 50
"""For a replica that is scaled away. `serve.delete` gives up after a minute."""
_SPARE_REQUESTS = 32
"""The ingress's room beyond a full queue, for health checks and for saying that the queue is full."""


def application(arguments: dict[str, Any]) -> serve.Application:
    """Every process reads its own environment, so secrets can stay out of the config."""
    if arguments:
        raise InputError(f"pathcamp takes no args, but was given {', '.join(arguments)}. Set PATHCAMP_ variables.")
    return bind(Configuration.from_env(), [])


def bind(configuration: Configuration, lent: Lent) -> serve.Application:
    scaling, limits = configuration.scaling, configuration.limits
    resources = ray.cluster_resources() if ray.is_initialized() else {}
    cpus, gpus = (_share(resources.get(kind, 0), scaling.max_replicas) for kind in ("CPU", "GPU"))
    if configuration.compute.device == "cpu":
        gpus = 0
    engine = serve.deployment(
        EngineReplica,
        name="engine",
        ray_actor_options={
            "num_cpus": scaling.replica_cpus or cpus or 1,
            "num_gpus": gpus if scaling.replica_gpus is None else scaling.replica_gpus,
        },
        autoscaling_config=AutoscalingConfig(
            min_replicas=scaling.min_replicas,
            max_replicas=scaling.max_replicas,
            target_ongoing_requests=scaling.target_requests,
            upscale_delay_s=scaling.upscale_seconds,
            downscale_delay_s=scaling.downscale_seconds,
            metrics_interval_s=2,
            look_back_period_s=6,
        ),
        max_ongoing_requests=scaling.replica_requests,
        max_queued_requests=limits.max_queue,
        # Finds a replica that died while idle.
        health_check_period_s=2,
        graceful_shutdown_wait_loop_s=0.5,
        graceful_shutdown_timeout_s=min(limits.max_wait_seconds, _MOST_FINISHING_SECONDS),
        logging_config=LOGGING,
    )
    # One replica, so that the metrics and the answer log are whole. It parses requests and runs no model.
    ingress = serve.deployment(
        Ingress,
        name="ingress",
        ray_actor_options={"num_cpus": 0},
        max_ongoing_requests=scaling.max_replicas * scaling.replica_requests + limits.max_queue + _SPARE_REQUESTS,
        max_queued_requests=limits.max_queue + _SPARE_REQUESTS,
        health_check_period_s=2,
        graceful_shutdown_wait_loop_s=0.5,
        logging_config=LOGGING,
    )
    return ingress.bind(engine.bind(lent), lent)


def _share(total: float, replicas: int) -> float:
    """At most one, and small enough that all the replicas fit."""
    return math.floor(100 / math.ceil(replicas / total)) / 100 if total else 0
