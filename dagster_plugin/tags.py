"""The tags, metadata and names by which runs, jobs and sensors are known. This imports no Dagster."""

# Job metadata.
ROOT_METADATA, FINGERPRINT_METADATA = "flake_orch/root", "flake_orch/fingerprint"
# A tag of the assets, the staleness check's op and job, and the history sensor, none of which runs a task.
REPORTING = "flake_orch/reporting"
# How the names of a job's sensors end.
RETRY_SENSOR, INTERVAL_SENSOR = "retries", "interval"

# Run tags that come with a request. A run without ORIGIN was launched by hand.
ORIGIN, DUE, RETRY_OF = "flake_orch/origin", "flake_orch/due", "flake_orch/retry_of"
# Run tags that the run sets: its own id, the attempt as which it began, and how its root ended.
BEGAN, GROUP, NUMBER = "flake_orch/began", "flake_orch/run_group", "flake_orch/attempt"
ROOT, CANCELLED = "flake_orch/root", "flake_orch/cancelled"
# When it began by the account's clock, and the task parameters that it found the root to inherit.
SINCE, INHERITED = "flake_orch/since", "flake_orch/inherited"
GRAPH = "flake_orch/graph"  # which graph, in which account: two code locations may have jobs of one name
PASSED_OVER = "PASSED_OVER"  # as the ROOT tag of a run that stood aside

RETRY_PATIENCE = 300  # seconds for which a retry that nothing has launched holds up other runs
