"""A real Ray cluster on this machine that contacts nothing outside it."""

import os
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch

NO_ACCELERATORS = {"TPU": 0}


def offline(home):
    """The environment in which Ray asks no cloud's metadata service. Set it before the import."""
    Path(home, "ray_bootstrap_config.yaml").write_text("{}")
    return {
        "HOME": str(home),
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
    }


@contextmanager
def two_nodes(home):
    """Give the address of two nodes of one CPU each. The second has a GPU and a "rig"."""
    with patch.dict(os.environ, offline(home)):
        import ray
        from ray.cluster_utils import Cluster

        cluster = Cluster()
        small = {"num_cpus": 1, "object_store_memory": 100 << 20, "include_dashboard": False}
        try:
            cluster.add_node(num_gpus=0, resources=NO_ACCELERATORS, **small)
            cluster.add_node(num_gpus=1, resources=NO_ACCELERATORS | {"rig": 1}, **small)
            yield cluster.address
        finally:
            ray.shutdown()
            cluster.shutdown()
