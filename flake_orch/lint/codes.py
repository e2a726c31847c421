"""Every code that `lint` can report, with its usual fix. The codes are stable."""

from __future__ import annotations

FIXES = {
    # From reading the files.
    "unreadable-file": "check the path, and save the file as UTF-8",
    "template": "correct the Jinja",
    "placeholder": "give it a value with --var or under [vars] in flake-orch.toml, or write the value in",
    "not-sql": "correct it, or make it a comment",
    "invalid-sql": "correct the statement",
    "missing-semicolon": "end the statement with a semicolon",
    "unsupported": "leave this out with `exclude` in flake-orch.toml, or write it another way",
    "unseen-definition": "write each CREATE TASK and CREATE STREAM as a statement of its own",
    "forward-reference": "move the statement below the CREATE that it needs",
    "unknown-object": "correct the name, or also pass the file that creates it",
    "everything-dropped": "list the clean-up script under `exclude` in flake-orch.toml",
    "computed-value": "write the value in, or pass it with --var; until then it cannot be deployed",
    "changes-external": "move the statement to the external file, or ask that object's owner to run it",
    "unknown-parameter": "check its spelling; it is sent to Snowflake as written",
    # Graphs.
    "unknown-parent": "correct the name, or also pass the file that creates the parent",
    "cycle": "remove one AFTER link of the cycle",
    "two-roots": "give the roots one common parent, and move the schedule to it",
    "cross-schema": "put all the tasks of a graph in one schema",
    "graph-limit": "split the graph, and start the second part with EXECUTE TASK",
    "invalid-graph": "change the link or setting that the message names",
    "cannot-resume": "give the task what the message asks for, or do not resume it",
    "root-resumed-first": "resume the root last, or use SELECT SYSTEM$TASK_DEPENDENTS_ENABLE('<root>')",
    "root-not-suspended": "suspend the root before this statement, and resume it afterwards",
    "never-resumed": "add ALTER TASK ... RESUME, children first",
    "daylight-saving": "schedule it in UTC, or at an hour that the change of clocks leaves alone",
    # Streams.
    "two-consumers": "give each task a stream of its own on the same source",
    "read-twice": "wrap the statements in BEGIN TRANSACTION ... COMMIT, so that both see the same changes",
    "never-consumed": "read the stream in an INSERT, MERGE, UPDATE or DELETE; a SELECT does not consume it",
    "unknown-stream": "correct the name; a bare one is looked for in the task's own schema",
    "no-when": "add WHEN SYSTEM$STREAM_HAS_DATA(...), so that an empty tick resumes no warehouse",
    "half-update": "filter the source with WHERE NOT (METADATA$ACTION = 'DELETE' AND METADATA$ISUPDATE)",
    "limited-batch": "take every change, into a work table if need be, and limit what is read from that",
    "goes-stale": "consume it more often, or raise MAX_DATA_EXTENSION_TIME_IN_DAYS on its source",
    "no-consumer": "consume it in a task, or drop it",
    "replaced-source": "keep the table: use CREATE TABLE IF NOT EXISTS, ALTER TABLE or INSERT OVERWRITE",
    "wrong-kind": "match ON to the source; only external tables take INSERT_ONLY, and need it",
    # Tables.
    "not-atomic": "wrap both in BEGIN TRANSACTION ... COMMIT, or use one MERGE or INSERT OVERWRITE",
    "run-behind": "turn the link around, so that the task that fills the table runs first",
    # Names and advice.
    "wrong-name": "use the name that the message gives",
    "deprecated": "use the name that the message gives",
    "use-append-only": "create it with APPEND_ONLY = TRUE, which reads faster; it then omits updates",
    "use-dynamic-table": "CREATE DYNAMIC TABLE ... TARGET_LAG = ... AS the same query, and drop the task",
}
# The loader reads on past these, but Snowflake would not.
REFUSED = frozenset({"root-resumed-first", "root-not-suspended", "missing-semicolon"})
