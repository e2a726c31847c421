"""A task keeps its state when its place in the graph changes."""


def test_a_child_that_becomes_its_roots_finalizer_stays_started(site):
    files = """CREATE TASK t SCHEDULE = '1 HOUR' AS SELECT 1; CREATE TASK c AFTER t AS SELECT 2;
    ALTER TASK c RESUME; ALTER TASK t RESUME;"""
    for each in (files, files.replace("AFTER t", "FINALIZE = t"), files):
        site.apply(each)
        assert site.states() == {"T": True, "C": True}
