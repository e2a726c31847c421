"""The harness's driver: Airflow's real scheduler, stepped under a virtual clock.

Nearly all use of Airflow's private interfaces is in this package and in `scheduling.records`.
"""

from __future__ import annotations

import gc
import os
import sys
from functools import cache
from unittest.mock import patch

import yaml

from flake_orch.harness.play.driver import Driver, Setup

_SETTINGS = {
    "CORE__LOAD_EXAMPLES": "False",
    "CORE__DAGS_ARE_PAUSED_AT_CREATION": "True",
    "CORE__MIN_SERIALIZED_DAG_UPDATE_INTERVAL": "0",
    "CORE__PARALLELISM": "100000",
    "CORE__DEFAULT_POOL_TASK_SLOT_COUNT": "100000",
    "CORE__HOSTNAME_CALLABLE": "socket.gethostname",
    "CORE__DAGBAG_IMPORT_TIMEOUT": "120",
    "DATABASE__SQL_ALCHEMY_POOL_PRE_PING": "False",
    "DATABASE__SQL_ALCHEMY_POOL_RECYCLE": "-1",  # it would count virtual time
    "LOGGING__LOGGING_LEVEL": "ERROR",
    "METRICS__LEGACY_NAMES_ON": "False",
    "SCHEDULER__MAX_TIS_PER_QUERY": "1000",
    "SCHEDULER__MAX_DAGRUNS_PER_LOOP_TO_SCHEDULE": "1000",
    "SECRETS__BACKEND": "airflow_plugin.driver.connections.EmulatorConnections",
}


@cache
def _start_airflow() -> None:
    """Once a process, and without the work that a check has no use for."""
    sys.modules["svcs.aiohttp"] = None  # type: ignore[assignment]  # an optional adapter, slow to import
    gc.disable()  # nearly all that is made now is kept
    try:
        with patch.object(yaml, "SafeLoader", getattr(yaml, "CSafeLoader", yaml.SafeLoader)):
            from airflow_plugin.driver import database, task_api

            database.reset()
            task_api.serve()
            import airflow_plugin.driver.driver
            import airflow_plugin.hooks  # noqa: F401
    finally:
        gc.freeze()
        gc.enable()


def drive(setup: Setup) -> Driver:
    # Airflow reads its settings as it is imported.
    os.environ["AIRFLOW_HOME"] = str(setup.home / "airflow")
    os.environ.update({f"AIRFLOW__{key}": value for key, value in _SETTINGS.items()})
    _start_airflow()
    from airflow_plugin.driver.driver import AirflowDriver

    return AirflowDriver(setup)
