"""The entry point `airflow.plugins`. Only whole graphs need it, so on an older Airflow it adds nothing."""

from airflow.configuration import conf
from airflow.plugins_manager import AirflowPlugin

from airflow_plugin import compat


class FlakeOrchPlugin(AirflowPlugin):
    name = "flake_orch"


if compat.VERSION >= compat.WHOLE_GRAPHS:
    from airflow_plugin.scheduling import listener
    from airflow_plugin.scheduling.timetable import TaskTimetable
    from airflow_plugin.ui import LazyApp

    FlakeOrchPlugin.timetables = [TaskTimetable]
    FlakeOrchPlugin.listeners = [listener]
    FlakeOrchPlugin.fastapi_apps = [{"name": "flake-orch", "app": LazyApp(), "url_prefix": "/flake-orch"}]
    FlakeOrchPlugin.external_views = [
        {
            "name": "Snowflake graphs",
            "href": f"{conf.get('api', 'base_url', fallback='').rstrip('/')}/flake-orch/",
            "destination": "nav",
            "url_route": "flake-orch",
            "category": "browse",
        }
    ]
