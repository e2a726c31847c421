"""A task graph as a job, with the schedule or sensor that starts it."""
