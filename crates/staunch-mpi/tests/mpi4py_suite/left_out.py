"""The files and tests of mpi4py that Staunch does not pass, and why."""

from fnmatch import fnmatchcase

# By the unsupported family of calls that they need.
LEFT_OUT = {
    "files": [
        "test_file",
        "test_io",
        "test_errhandler.TestErrhandlerFile.*",
        "test_objmodel.TestObjModel.testSafeFreeCreated",
        "test_subclass.TestMyFile.*",
    ],
    "ports and names": ["test_dynproc"],
    "sessions": [
        "test_session",
        "test_comm_inter.TestIntercommCreateFromGroups.*",
        "test_errhandler.TestErrhandlerSession.*",
        "test_exceptions.TestExcSession*",
    ],
    "partitioned transfers": ["test_p2p_buf_part"],
}

# These run, and must fail with this text. They want every error class to be at most
# MPI_ERR_LASTCODE, but the ABI keeps those numbers for the standard, which has no ULFM yet.
KNOWN_FAILURES = {
    "test_errorcode.TestErrorCode.testException": "success <= ierr <= lasterr",
    "test_errorcode.TestErrorCode.testGetErrorClass": "not less than or equal to 16383",
}

# Files that try an unsupported call as they load, and survive only NotImplementedError.
TRIED_WHILE_LOADING = {
    "test_exceptions": ("Session", "Init"),
    "test_subclass": ("File", "Open"),
}


def reason_to_leave_out(name: str) -> str | None:
    for family, patterns in LEFT_OUT.items():
        if any(fnmatchcase(name, pattern) for pattern in patterns):
            return f"needs {family}"
    return None
