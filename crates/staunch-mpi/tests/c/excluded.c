/* A rank that has lost its network is given up, and can still finalize.
 * run: -n 3 -genv STAUNCH_RAILS tcp -genv STAUNCH_DEADLINE 2s => 0 rank 2 finalized as excluded */
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "policies.h"

/* No thread of this process can connect again, and its sockets stop. */
static void lose_network(void)
{
    struct sock_filter steps[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_connect, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | ENETUNREACH),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
    CHECK(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_TSYNC, &(struct sock_fprog){4, steps}) == 0);
    for (int pass = 0; pass < 2; pass++) {
        for (int descriptor = 3; descriptor < 256; descriptor++) {
            int domain;
            socklen_t length = sizeof domain;
            if (!getsockopt(descriptor, SOL_SOCKET, SO_DOMAIN, &domain, &length) && domain != AF_UNIX)
                shutdown(descriptor, SHUT_RDWR);
        }
    }
}

int main(void)
{
    MPIX_Event event;
    int flag;
    CHECK(setenv("STAUNCH_HOST", getenv("PMI_RANK"), 1) == 0);
    start_at(MPIX_FT_INTERACTIVE);
    meet();
    if (rank != 2) {
        EXPECT_CLASS(MPI_Ssend(NULL, 0, MPI_INT, 2, 1, WORLD), MPIX_ERR_PROC_FAILED);
        return finish(1);
    }
    lose_network();
    EXPECT_CLASS(MPI_Recv(NULL, 0, MPI_INT, 0, 0, WORLD, IGNORE), MPIX_ERR_EXCLUDED);
    EXPECT_CLASS(MPI_Barrier(WORLD), MPIX_ERR_EXCLUDED);
    EXPECT_CLASS(MPIX_Comm_recover(WORLD), MPIX_ERR_EXCLUDED);
    OK(MPIX_Event_wait(-1, &flag, &event));
    CHECK(event.kind == MPIX_EVENT_EXCLUDED && event.rank == rank);
    EXPECT_CLASS(MPI_Finalize(), MPIX_ERR_EXCLUDED);
    OK(MPI_Finalized(&flag));
    CHECK(flag);
    fputs("rank 2 finalized as excluded\n", stderr);
    return 0;
}
