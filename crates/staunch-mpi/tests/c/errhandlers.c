/* Error handlers, classes, codes and strings.
 * run: -n 2 -- return
 * run: -n 3 -- fatal => 13 staunch: rank 1: MPI_Comm_size: size is a null pointer
 * run: -n 3 --with-ft ulfm -- fatal => 13 buffered words
 * run: -n 3 --with-ft ulfm --initial-errhandler mpi_errors_abort -- fatal => 13 rank 1: MPI_Comm_size
 * run: -n 3 -- abort => 42 buffered words
 * run: -n 2 -- reading => 42
 */
#include "check.h"

#include <pthread.h>
#include <sched.h>
#include <setjmp.h>
#include <unistd.h>

static jmp_buf escape;
static MPI_Comm last_comm;
static int last_code, jumps;

static void handler(MPI_Comm *comm, int *code, ...)
{
    MPI_Comm copy;
    last_comm = *comm;
    last_code = *code;
    CHECK(MPI_Comm_dup(*comm, &copy) == MPI_SUCCESS && MPI_Comm_free(&copy) == MPI_SUCCESS);
    if (jumps > 0)
        longjmp(escape, jumps--);
}

static void handlers(void)
{
    static MPI_Comm comm, child;
    MPI_Errhandler created, original, found;
    int size;
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    MPI_Comm_create_errhandler(handler, &created);
    original = created;
    MPI_Comm_set_errhandler(comm, created);
    CHECK(MPI_Errhandler_free(&created) == MPI_SUCCESS && created == MPI_ERRHANDLER_NULL);
    created = original;
    EXPECT_CLASS(MPI_Errhandler_free(&created), MPI_ERR_ERRHANDLER);
    MPI_Comm_split(comm, 0, 0, &child);
    CHECK(MPI_Comm_get_errhandler(child, &found) == MPI_SUCCESS && found == original);
    EXPECT_CLASS(MPI_Errhandler_free(&found), MPI_SUCCESS);
    CHECK(MPI_Comm_size(child, NULL) == MPI_ERR_ARG && last_comm == child && last_code == MPI_ERR_ARG);
    CHECK(MPI_Comm_call_errhandler(comm, MPI_ERR_IO) == MPI_SUCCESS && last_comm == comm && last_code == MPI_ERR_IO);

    jumps = 20;
    setjmp(escape);
    CHECK(MPI_Comm_split(comm, -5, 0, &child) == MPI_ERR_ARG && jumps == 0);
    MPI_Comm_free(&comm);
    MPI_Comm_free(&child);
    EXPECT_CLASS(MPI_Comm_set_errhandler(MPI_COMM_SELF, original), MPI_ERR_ERRHANDLER);
    EXPECT_CLASS(MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRHANDLER_NULL), MPI_ERR_ERRHANDLER);
    EXPECT_CLASS(MPI_Comm_create_errhandler(NULL, &created), MPI_ERR_ARG);
    EXPECT_CLASS(MPI_Comm_size(MPI_COMM_NULL, &size), MPI_ERR_COMM);
}

static void codes(void)
{
    char text[MPI_MAX_ERROR_STRING];
    int class, code, found, length, *last;
    for (code = MPI_SUCCESS; code <= MPI_ERR_ABI; code++) {
        CHECK(MPI_Error_class(code, &found) == MPI_SUCCESS && found == code);
        CHECK(MPI_Error_string(code, text, &length) == MPI_SUCCESS && length > 0);
    }
    MPI_Error_string(MPI_Comm_rank(MPI_COMM_SELF, NULL), text, &length);
    CHECK(strstr(text, "MPI_Comm_rank: rank is a null pointer") && length == (int)strlen(text));
    EXPECT_CLASS(MPI_Error_class(-1, &found), MPI_ERR_ARG);

    MPI_Add_error_class(&class);
    MPI_Add_error_code(class, &code);
    MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_LASTUSEDCODE, &last, &found);
    CHECK(class > MPIX_ERR_REVOKED && code != class && *last >= class);
    CHECK(MPI_Error_class(code, &found) == MPI_SUCCESS && found == class);
    CHECK(MPI_Error_string(code, text, &length) == MPI_SUCCESS && length == 0);
    MPI_Add_error_string(code, "diverged");
    MPI_Comm_call_errhandler(MPI_COMM_SELF, code);
    CHECK(MPI_Error_string(code, text, &length) == MPI_SUCCESS && strcmp(text, "diverged") == 0);
    EXPECT_CLASS(MPI_Add_error_code(code, &found), MPI_ERR_ARG);
    EXPECT_CLASS(MPI_Add_error_string(MPI_ERR_IO, "mine"), MPI_ERR_ARG);
    EXPECT_CLASS(MPI_Remove_error_class(class), MPI_ERR_ARG);
    EXPECT_CLASS(MPI_Remove_error_code(code), MPI_ERR_ARG);
    EXPECT_CLASS(MPI_Remove_error_string(code), MPI_SUCCESS);
    EXPECT_CLASS(MPI_Remove_error_class(code), MPI_ERR_ARG);
    EXPECT_CLASS(MPI_Remove_error_code(code), MPI_SUCCESS);
    EXPECT_CLASS(MPI_Remove_error_class(class), MPI_SUCCESS);
    EXPECT_CLASS(MPI_Error_class(class, &found), MPI_ERR_ARG);
}

static void *read_for_ever(void *stream)
{
    fgetc(stream);
    return NULL;
}

/* Returns once another thread holds a stream's lock for good. */
static void block_a_stream(void)
{
    int ends[2];
    pthread_t thread;
    CHECK(pipe(ends) == 0);
    FILE *stream = fdopen(ends[0], "r");
    CHECK(pthread_create(&thread, NULL, read_for_ever, stream) == 0);
    while (ftrylockfile(stream) == 0) {
        funlockfile(stream);
        sched_yield();
    }
}

int main(int argc, char **argv)
{
    int rank;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    if (strcmp(argv[1], "return") == 0) {
        MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
        handlers();
        codes();
    } else if (rank == 1) {
        fputs("buffered words\n", fdopen(dup(STDERR_FILENO), "w"));
        if (strcmp(argv[1], "fatal") == 0)
            MPI_Comm_size(MPI_COMM_WORLD, NULL);
        if (strcmp(argv[1], "reading") == 0)
            block_a_stream();
        MPI_Abort(MPI_COMM_WORLD, 42);
    }
    return MPI_Finalize();
}
