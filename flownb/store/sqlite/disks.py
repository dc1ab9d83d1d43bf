"""Whether other machines may reach the disk that a store is on, and whether they would see its locks.

SQLite's write-ahead log needs memory that all processes share, so it is for one machine. Its rollback journal needs
only file locks. Without those, nothing keeps two machines from writing at once.
"""

from __future__ import annotations

import os
import re
from pathlib import Path
from typing import NamedTuple

from flownb import project
from flownb.model.errors import FlownbError

_LOCAL = (
    "ext2 ext3 ext4 xfs btrfs zfs f2fs bcachefs jfs reiserfs tmpfs ramfs rootfs overlay aufs ecryptfs apfs hfs ufs "
    "wslfs vfat exfat msdos ntfs ntfs3 fuseblk fuse.fuse-overlayfs"
)
#: FUSE keeps locks within the machine unless the driver passes them on, as GlusterFS and Docker Desktop's do.
_NO_SHARED_LOCKS = r"fuse(?!\.(glusterfs|ceph-fuse|grpcfuse)$).*|macfuse|osxfuse|afs|davfs|webdav|vboxsf"
_NO_SHARED_LOCKS_OPTIONS = {
    *("nolock", "local_lock=all", "local_lock=posix", "local_lock=flock"),  # NFS
    *("nobrl", "localflock", "noflock"),  # SMB, Lustre
}


class Mount(NamedTuple):
    folder: str
    kind: str
    options: str


def is_shared(home: Path) -> bool:
    """True unless the disk is known to be this machine's own. Refuses one whose locks other machines can't see."""
    path = os.path.join(os.path.realpath(home), "")
    around = [mount for mount in reversed(mounts()) if path.startswith(os.path.join(mount.folder, ""))]
    mount = max(around, key=lambda mount: len(mount.folder), default=Mount("/", "unknown", ""))
    if mount.kind in _LOCAL.split():
        return False
    options = sorted(_NO_SHARED_LOCKS_OPTIONS.intersection(mount.options.split(",")))
    is_promised = str(project.setting("single_machine")).lower() in ("1", "true")
    if (options or re.fullmatch(_NO_SHARED_LOCKS, mount.kind)) and not is_promised:
        raise FlownbError(
            f"flownb won't keep its store in {home}. Other machines may not see locks on {mount.folder} "
            f"({', '.join([mount.kind, *options])}), so two could damage the store. Set FLOWNB_HOME to a folder on a "
            "local disk. Or, if only one machine at a time uses this folder, set FLOWNB_SINGLE_MACHINE=true."
        )
    return True


def mounts() -> list[Mount]:
    """In the order of their mounting."""
    try:
        table = os.fsdecode(Path("/proc/self/mounts").read_bytes())
    except FileNotFoundError:
        import psutil  # On Linux too it would do, but its import would slow every start.

        return [Mount(each.mountpoint, each.fstype, each.opts) for each in psutil.disk_partitions(all=True)]
    rows = (line.split(" ") for line in table.split("\n") if line)
    return [Mount(re.sub(r"\\([0-7]{3})", lambda code: chr(int(code[1], 8)), row[1]), *row[2:4]) for row in rows]
