"""What the scan for placeholders hands to Jinja."""

from dataclasses import dataclass

MACROS = "_snow"  # the variable that holds a DCM project's global macros; Snowflake reserves the name


@dataclass(frozen=True)
class Tag:
    """A Jinja tag."""

    text: str
    optional: bool  # it is in a string or comment, so it stays text unless variables name it
