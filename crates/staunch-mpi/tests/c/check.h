/* Assertions for the C tests. One that fails says where, and aborts the job. */
#ifndef CHECK_H
#define CHECK_H

#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define CHECK(condition) ((condition) ? (void)0 : check_failed(__FILE__, __LINE__, #condition))

/* The call returns an error of this class, or MPI_SUCCESS if that is what is expected. */
#define EXPECT_CLASS(call, expected) expect_class(__FILE__, __LINE__, #call, (call), (expected))

__attribute__((noreturn)) static inline void check_failed(const char *file, int line, const char *what)
{
    const char *rank = getenv("PMI_RANK");
    fprintf(stderr, "%s:%d: rank %s failed: %s\n", file, line, rank ? rank : "0", what);
    /* An exit would be one more death that a fault-tolerant job survives. */
    MPI_Abort(MPI_COMM_WORLD, 99);
    exit(99);
}

static inline void expect_class(const char *file, int line, const char *call, int code, int expected)
{
    char message[MPI_MAX_ERROR_STRING] = "";
    int found = code, length;
    if (code != MPI_SUCCESS)
        MPI_Error_class(code, &found);
    if (found == expected)
        return;
    MPI_Error_string(code, message, &length);
    fprintf(stderr, "expected class %d, and got %d: %s\n", expected, found, message);
    check_failed(file, line, call);
}

/* What a test runs to spawn itself: the script that wraps it, if there is one. */
static inline char *own_program(char **argv)
{
    char *wrapper = getenv("TEST_PROGRAM");
    return wrapper ? wrapper : argv[0];
}

#endif
