"""Gives a file that will replace another the same readers and writers."""

import errno
import os
import stat
from contextlib import suppress

_ACL = "system.posix_acl_access"


def require_writable(path: str | os.PathLike[str]) -> None:
    """Raises what `open(path, "w")` would, and changes nothing. A rename asks only the folder."""
    try:
        os.close(os.open(path, os.O_WRONLY))
    except FileNotFoundError:
        os.stat(os.path.dirname(path) or ".")


def copy_permissions(old: str, new: str) -> None:
    """The group, the mode and the access list, or an OSError. Only root can keep another owner."""
    try:
        wanted = os.stat(old)
    except FileNotFoundError:
        return
    if hasattr(os, "chown"):
        with suppress(OSError):
            os.chown(new, -1, wanted.st_gid)
        _copy_attributes(old, new)
        with suppress(OSError):
            os.chown(new, wanted.st_uid, -1)
    with suppress(OSError):  # Last, since a new owner or group clears the set-id bits.
        os.chmod(new, stat.S_IMODE(wanted.st_mode))
    # Some file systems refuse these calls where nothing would change, and others ignore them.
    found = os.stat(new)
    kept = {
        "group": found.st_gid == wanted.st_gid,
        "mode": found.st_mode == wanted.st_mode,
        "access list": _attribute(new, _ACL) == _attribute(old, _ACL),
    }
    for what, is_kept in kept.items():
        if not is_kept:
            raise PermissionError(errno.EPERM, f"its {what} cannot be kept", old)


def _copy_attributes(old: str, new: str) -> None:
    """Without its access list, a file's group would get all that the list gave to anyone."""
    if not hasattr(os, "listxattr"):
        return
    with suppress(OSError):
        os.removexattr(new, _ACL)  # The folder's default.
    with suppress(OSError):
        for name in os.listxattr(old):
            if name in (_ACL, "security.selinux") or name.startswith("user."):
                with suppress(OSError):
                    os.setxattr(new, name, os.getxattr(old, name))


def _attribute(path: str, name: str) -> bytes | None:
    try:
        return os.getxattr(path, name) if hasattr(os, "getxattr") else None
    except OSError:
        return None
