"""Usage: seccomp_exec.py ALLOWED COMMAND...

Runs a command for which every system call fails with EPERM, except those in the comma-separated list.
"""

import ctypes
import errno
import os
import sys

# The actions SCMP_ACT_ALLOW and SCMP_ACT_ERRNO of libseccomp, on which systemd depends.
ALLOW = ctypes.c_uint32(0x7FFF0000)
FAIL = ctypes.c_uint32(0x00050000 | errno.EPERM)


def restrict_to(allowed: list[str]) -> None:
    library = ctypes.CDLL("libseccomp.so.2")
    library.seccomp_init.restype = ctypes.c_void_p
    context = ctypes.c_void_p(library.seccomp_init(FAIL))
    for name in allowed:
        number = library.seccomp_syscall_resolve_name(name.encode())
        # Other architectures' calls have negative numbers.
        if number >= 0:
            library.seccomp_rule_add(context, ALLOW, number, 0)
    if library.seccomp_load(context) != 0:
        sys.exit("cannot load the seccomp filter")


if __name__ == "__main__":
    restrict_to(sys.argv[1].split(","))
    os.execv(sys.argv[2], sys.argv[2:])
