/* Makes each call of calls.inc in a job of its own, with errors returned, and prints the names of
 * those that are unsupported. It fails if one crashes, hangs, or does not name itself. */
#include <sys/wait.h>
#include <unistd.h>

#include "../c/check.h"

#define CALL(name, arguments) (is_child(#name) ? report(#name, name arguments) : (void)0)
#define VALUE(name, arguments) (is_child(#name) ? report(#name, (name arguments, MPI_SUCCESS)) : (void)0)

static int failures;

static int is_child(const char *name)
{
    int status;
    pid_t child = fork();
    if (child == 0) {
        alarm(60);
        MPI_Init(NULL, NULL);
        MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
        MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
        return 1;
    }
    CHECK(waitpid(child, &status, 0) == child);
    if (status != 0) {
        fprintf(stderr, "%s ended its process, with wait status %#x\n", name, status);
        failures++;
    }
    return 0;
}

static void report(const char *name, int code)
{
    if (code != MPI_SUCCESS) {
        char message[MPI_MAX_ERROR_STRING], start[64];
        int length;
        MPI_Error_string(code, message, &length);
        snprintf(start, sizeof start, "%s: ", name);
        CHECK(strstr(message, start));
        /* This is what a panic becomes. */
        CHECK(code != MPI_ERR_INTERN);
    }
    if (code == MPI_ERR_UNSUPPORTED_OPERATION)
        puts(name);
    exit(0);
}

int main(void)
{
#include "calls.inc"
    return failures > 0;
}
