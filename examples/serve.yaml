# The endpoint as a Ray Serve config, for `serve deploy examples/serve.yaml` or a RayService's `serveConfigV2`.
#
# Ray shows this file in its dashboard and logs. So set PATHCAMP_TOKEN, PATHCAMP_DB and the store's credentials in the
# environment of every Ray node (on Kubernetes, from a Secret), and not here.

proxy_location: EveryNode

http_options:
  # To serve other machines, give the nodes PATHCAMP_TOKEN and use 0.0.0.0. Without a token they are refused.
  host: 127.0.0.1
  port: 8000

logging_config:
  enable_access_log: false

applications:
  - name: pathcamp
    route_prefix: /
    import_path: pathcamp_serve.application:application
    runtime_env:
      env_vars:
        PATHCAMP_MIN_REPLICAS: "1"
        PATHCAMP_MAX_REPLICAS: "4"
        # Lets requests name slides in these places, which every node must reach.
        # PATHCAMP_SLIDE_ROOTS: /data/slides,s3://lab/slides
