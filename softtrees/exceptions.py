"""The exception that reports a user error."""


class SoftTreesError(Exception):
    """An error that the user can fix. The message is one line that names the location, the problem and the remedy."""


def check_format_version(version: object, max_version: int, location: object) -> None:
    """Raise `SoftTreesError` unless `version`, which was read from `location`, is an integer up to `max_version`."""
    if not isinstance(version, int):
        raise SoftTreesError(f"{location}: the format version is {version!r}, not a number; the file is damaged")
    if version > max_version:
        raise SoftTreesError(
            f"{location} has format version {version}, and this release reads up to {max_version}; upgrade softtrees"
        )
