/* Usage: refuse EPERM|ENOSYS copies|recent|pidfd_send_signal COMMAND...
 *
 * Runs COMMAND under a seccomp filter, as a container would. `copies` are the cross-process ones. `recent`
 * is those, getrandom, and every call that came after memfd_create in Linux 3.17. */
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#define REFUSE(test, number, error) \
    BPF_JUMP(BPF_JMP | (test) | BPF_K, (number), 0, 1), BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | (error))

int main(int argc, char **argv)
{
    if (argc < 4) {
        fputs("usage: refuse EPERM|ENOSYS copies|recent|pidfd_send_signal COMMAND...\n", stderr);
        return 2;
    }
    const unsigned error = strcmp(argv[1], "EPERM") ? ENOSYS : EPERM, none = ~0u;
    const int recent = !strcmp(argv[2], "recent"), copies = recent || !strcmp(argv[2], "copies");
    struct sock_filter steps[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        REFUSE(BPF_JEQ, copies ? SYS_process_vm_readv : SYS_pidfd_send_signal, error),
        REFUSE(BPF_JEQ, copies ? SYS_process_vm_writev : none, error),
        REFUSE(BPF_JEQ, recent ? SYS_getrandom : none, error),
        /* With any other answer to these, glibc itself cannot start a thread or check a file. */
        REFUSE(BPF_JEQ, recent ? SYS_clone3 : none, ENOSYS),
        REFUSE(BPF_JEQ, recent ? SYS_faccessat2 : none, ENOSYS),
        REFUSE(BPF_JGT, recent ? SYS_memfd_create : none, error),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog filter = {sizeof steps / sizeof *steps, steps};
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 && prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) == 0)
        execvp(argv[3], argv + 3);
    perror("refuse");
    return 125;
}
