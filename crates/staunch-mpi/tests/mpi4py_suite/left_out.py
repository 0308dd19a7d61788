"""The files and tests of mpi4py that need a family of calls that Staunch does not support."""

from fnmatch import fnmatchcase

LEFT_OUT = {
    "files": ["test_file", "test_io"],
    "windows": ["test_rma", "test_rma_nb", "test_win"],
    "dynamic processes": ["test_dynproc", "test_spawn"],
    "sessions": ["test_session"],
    "partitioned transfers": ["test_p2p_buf_part"],
}


def reason_to_leave_out(name: str) -> str | None:
    for family, patterns in LEFT_OUT.items():
        if any(fnmatchcase(name, pattern) for pattern in patterns):
            return f"needs {family}"
    return None
