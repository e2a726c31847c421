"""The shape of the source, beyond the layers that import-linter checks."""

from collections import Counter
from graphlib import TopologicalSorter

import grimp
import pytest


@pytest.fixture(scope="module")
def imports():
    return grimp.build_graph("flake_orch", "airflow_plugin", "dagster_plugin", cache_dir=None)


def test_no_import_circle_is_left_counting_type_only_and_lazy_imports(imports):
    needs = {each: imports.find_modules_directly_imported_by(each) - {each} for each in imports.modules}
    assert len(list(TopologicalSorter(needs).static_order())) == len(needs)


def test_no_folder_is_crowded(imports):
    plain = [each for each in imports.modules if not imports.find_children(each)]
    sizes = Counter(each.rpartition(".")[0] for each in plain)
    assert {folder: size for folder, size in sizes.items() if size > 16} == {}
