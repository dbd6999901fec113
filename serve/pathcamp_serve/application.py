"""The Serve application. A Serve config or a RayService names it as `pathcamp_serve.application:application`."""

import math
from typing import Any

import ray
from ray import serve
from ray.serve.config import AutoscalingConfig

from pathcamp.errors import InputError
from pathcamp_serve.replicas import EngineReplica, Ingress, Lent, SlideReplica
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
    cpus = _share(resources.get("CPU", 0), scaling.max_replicas)
    gpus = _share(resources.get("GPU", 0), scaling.max_replicas + configuration.slides.most_replicas)
    if scaling.replica_gpus is not None:
        gpus = scaling.replica_gpus
    elif configuration.compute.device == "cpu":
        gpus = 0
    engine = serve.deployment(
        EngineReplica,
        name="engine",
        ray_actor_options={"num_cpus": scaling.replica_cpus or cpus or 1, "num_gpus": gpus},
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
    # One replica, so that the metrics, the answer log and the jobs are whole. It parses requests and runs no model.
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
    slides = _slides(configuration, gpus, lent) if configuration.slides.slide_roots else None
    return ingress.bind(engine.bind(lent), slides, lent)


def _slides(configuration: Configuration, gpus: float, lent: Lent) -> serve.Application:
    """A replica for each job, up to the most, and none while there are no jobs."""
    return serve.deployment(
        SlideReplica,
        name="slides",
        ray_actor_options={"num_cpus": configuration.scaling.replica_cpus or 0, "num_gpus": gpus},
        autoscaling_config=AutoscalingConfig(
            min_replicas=0,
            max_replicas=configuration.slides.slide_replicas,
            target_ongoing_requests=1,
            upscale_delay_s=0,
            downscale_delay_s=configuration.scaling.downscale_seconds,
            metrics_interval_s=2,
            look_back_period_s=6,
        ),
        max_ongoing_requests=1,
        health_check_period_s=2,
        graceful_shutdown_wait_loop_s=0.5,
        # Serve may scale away the replica that is still at work.
        graceful_shutdown_timeout_s=configuration.slides.max_job_seconds,
        logging_config=LOGGING,
    ).bind(lent)


def _share(total: float, replicas: int) -> float:
    """At most one, and small enough that all the replicas fit."""
    return math.floor(100 / math.ceil(replicas / total)) / 100 if total else 0
