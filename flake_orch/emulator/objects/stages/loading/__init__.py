"""COPY and Snowpipe."""
