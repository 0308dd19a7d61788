/* A profiler's timers, whose handler restarts no system call, run from before MPI starts until after it ends.
 * run: -n 3 --with-ft ulfm
 * run: -n 3 --with-ft ulfm -- apart */
#define _GNU_SOURCE
#include <sys/syscall.h>
#include <sys/time.h>

#include "losses.h"

#ifndef TICK_MICROSECONDS
#define TICK_MICROSECONDS 300
#endif

static volatile sig_atomic_t ticks, has_strayed;

static void tick(int number)
{
    (void)number;
    ticks = 1;
    if (syscall(SYS_gettid) != getpid())
        has_strayed = 1;
}

static void start_timer(int timer, int number)
{
    const struct timeval period = {.tv_usec = TICK_MICROSECONDS};
    CHECK(sigaction(number, &(struct sigaction){.sa_handler = tick}, NULL) == 0);
    CHECK(setitimer(timer, &(struct itimerval){period, period}, NULL) == 0);
}

int main(int argc, char **argv)
{
    /* Those that network libraries are known to take over. */
    const int handled[] = {SIGINT, SIGTERM, SIGSEGV, SIGBUS, SIGILL, SIGABRT, SIGPIPE, SIGCHLD, SIGIO};
    const int count = sizeof handled / sizeof *handled;
    sigset_t blocked;
    if (argc > 1 && !strcmp(argv[1], "apart"))
        move_apart();
    for (int i = 0; i < count; i++)
        CHECK(sigaction(handled[i], &(struct sigaction){.sa_handler = tick, .sa_flags = SA_RESETHAND}, NULL) == 0);
    start_timer(ITIMER_REAL, SIGALRM);
    start_timer(ITIMER_PROF, SIGPROF);

    start(MPI_THREAD_SINGLE);
    work_through_deaths(be_killed);
    for (int i = 0; i < count; i++) {
        struct sigaction now;
        CHECK(sigaction(handled[i], NULL, &now) == 0 && now.sa_handler == tick);
    }
    CHECK(sigprocmask(SIG_BLOCK, NULL, &blocked) == 0 && sigisemptyset(&blocked));
    CHECK(ticks && !has_strayed);
    return MPI_Finalize();
}
