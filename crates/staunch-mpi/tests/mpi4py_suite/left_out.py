"""The files and tests of mpi4py that need a family of calls that Staunch does not support."""

from fnmatch import fnmatchcase

LEFT_OUT = {
    "files": ["test_file", "test_io", "*.TestErrhandlerFile.*", "*.testSafeFreeCreated"],
    "windows": ["test_rma", "test_rma_nb", "test_win"],
    "dynamic processes": ["test_dynproc", "test_spawn", "*.TestExcCommNull.testDisconnect"],
    "sessions": [
        "test_session",
        "*.TestErrhandlerSession.*",
        "*.TestExcSession*",
        "*.TestIntercommCreateFromGroups.*",
    ],
    "partitioned transfers": ["test_p2p_buf_part"],
    # The ABI keeps those numbers for the standard, and ULFM's classes are not in it.
    "no error class above MPI_ERR_LASTCODE": [
        "*.TestErrorCode.testException",
        "*.TestErrorCode.testGetErrorClass",
    ],
}


def reason_to_leave_out(name: str) -> str | None:
    for family, patterns in LEFT_OUT.items():
        if any(fnmatchcase(name, pattern) for pattern in patterns):
            return f"needs {family}"
    return None
