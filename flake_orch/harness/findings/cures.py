"""What to do about each cause of a lost or doubled change."""

ONE_TRANSACTION = "read the stream inside one BEGIN TRANSACTION ... COMMIT (S-TXN-1)"
OWN_STREAM = "give each consumer a stream of its own (S-CONSUME-3)"
KEEP_STREAM = "leave the stream in place: the DML that reads it already clears it (S-DDL-2)"
WHOLE_BATCH = (
    "store every row of a batch: a stream moves past all its changes, however few are read (S-CONSUME-2)"
)
DRAIN = (
    "remove the rows that were copied in the same transaction, read them through a stream, or MERGE on "
    "the key"
)
DROP_HALF = "leave out rows where METADATA$ACTION = 'DELETE' AND METADATA$ISUPDATE (S-NET-4)"
TAKE_UPDATES = (
    "update the matched row from the INSERT half of each update, which has METADATA$ISUPDATE (S-NET-4)"
)
DE_DUPLICATE = (
    "de-duplicate the source of the MERGE: QUALIFY ROW_NUMBER() OVER (PARTITION BY key ORDER BY latest "
    "DESC) = 1"
)
NARROW = "delete only the rows that the batch replaces: the stream does not bring earlier ones again"
NEW_VERSION = "also insert the INSERT half of each update, as the new version (S-NET-4)"
SUBTRACT = "subtract the DELETE half of each update, which has the old values (S-NET-4)"
JOIN_TABLES = (
    "join each stream to the other's table, in one transaction: a stream does not bring a row a second "
    "time (S-CONSUME-2)"
)
LATE_PARTNER = (
    "set those columns again once the joined row has come, as in WHEN MATCHED, or hold a row back until then"
)
RAISE = "mend the statement, and end the handler with RAISE so that the task fails"
COMMIT = "end the transaction with COMMIT: what a body leaves open is rolled back (T-CTX-2)"
STORE_FIRST = "consume and store in one transaction, or empty the work table only after it has been read"
ONE_COMMIT = (
    "store the rows and mark them as done in one transaction, or MERGE on the key so that a repeat is "
    "harmless"
)
REMOVE_STORED = (
    "remove or mark only the rows that were stored, by their keys, or read the table through an "
    "APPEND_ONLY stream"
)
FOLLOW = (
    "run the reader AFTER the writer in one graph, or let it read through an APPEND_ONLY stream of its own"
)
NO_OVERLAP = (
    "set OVERLAP_POLICY = NO_OVERLAP, or take the rows from a stream in one transaction, which locks it"
)
ADD_UP = "add the batch's sum to the stored one, or compute the group again from the stream's table"
ADD_NEW = "add only the sum of the stream's rows, or store the sum of the whole group in place of the old one"
FIRST_OF_EACH = (
    "keep one row for each key of the batch as well: QUALIFY ROW_NUMBER() OVER (PARTITION BY key ...) = 1"
)
WINDOW = (
    "read through a stream, or take a window wide enough for a missed run and MERGE on the key: one that "
    "goes by the clock fits only runs that all succeed on time"
)
MARK = "set the mark to the highest value that was read, not to the time of the run, or read through a stream"
CLAIM = "mark the rows and store them in one transaction, so that a failure takes the mark back"
PURGE = "load with PURGE = TRUE, which removes only the files that were loaded"
NO_FORCE = "drop FORCE = TRUE, so that COPY passes over the files that it has loaded, or add PURGE = TRUE"
IN_ORDER = "put one of them AFTER the other"
