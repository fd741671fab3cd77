"""The old names of modules that have moved, which pickles and saved scripts still use."""

import sys


def keep_old_names(package: str, new_names: dict[str, str]) -> None:
    """Let each old name import the module that now holds its classes and functions.

    Both names are relative to `package`, and the new module must have been imported.
    """
    for old, new in new_names.items():
        sys.modules[f"{package}.{old}"] = sys.modules[f"{package}.{new}"]
