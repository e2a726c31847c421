"""What needs Airflow 3.2. On an older one this file must fail, and say what works there."""

from pathlib import Path

import flake_orch
from airflow_plugin import build_dags

project = flake_orch.load(Path(__file__).with_name("pipeline.sql"))
dags = build_dags(project, is_paused_upon_creation=False)
triggered, failing = dags["shop.etl.triggered"], dags["shop.etl.failing"]
