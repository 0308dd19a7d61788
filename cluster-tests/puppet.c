/* A rank that does as it is told, a line at a time, and prints the events that it gets.
 *
 * It reads the pipe FOLDER/RANK, so a cut network does not keep its orders from it. An order is
 *
 *     NUMBER VERB COMMUNICATOR PEER TAG VALUE [WORD...]
 *
 * and one whose verb starts with & runs on a thread of its own. Between orders it makes no call
 * but to read events. A request is known by its tag. */
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <stdatomic.h>
#include <time.h>
#include <unistd.h>

#include "../crates/staunch-mpi/tests/c/check.h"

#define OK(call) EXPECT_CLASS(call, MPI_SUCCESS)
#define IS(word) (strcmp(verb, word) == 0)

enum { MOST = 32, LONG = 1 << 17 };

typedef struct {
    const char *name;
    int value;
} Named;

#define CLASS(name) {#name, MPIX_ERR_##name}
#define KIND(name) {#name, MPIX_EVENT_##name}
#define NOTICE(name) {#name, MPIX_NOTICE_##name}
#define STATE(name) {#name, MPIX_PEER_##name}
#define SYMPTOM(name) {#name, MPIX_SYMPTOM_##name}

static const Named results[] = {{"OK", MPI_SUCCESS}, CLASS(NETWORK),  CLASS(NETWORK_PENDING), CLASS(PROC_FAILED),
                                CLASS(EXCLUDED),     STATE(REACHABLE), STATE(DEGRADED),       STATE(UNREACHABLE),
                                STATE(FAILED),       {0}};
static const Named kinds[] = {KIND(PARTITION), KIND(PARTITION_REPAIRED),   KIND(LINK_FAILED), KIND(LINK_REPAIRED),
                              KIND(DEGRADED),  KIND(DEGRADATION_REPAIRED), KIND(PROC_FAILED), KIND(EXCLUDED),
                              {0}};
static const Named symptoms[] = {SYMPTOM(RATE), SYMPTOM(ROUND_TRIP), SYMPTOM(RETRANSMISSIONS), {0}};
static const Named notices[] = {
    NOTICE(NONE),
    NOTICE(PARTITION_EARLY), NOTICE(PARTITION_ON_USE), NOTICE(PARTITION_REPAIR_ALL), NOTICE(PARTITION_REPAIR_DESIGNATED),
    NOTICE(LINK_EARLY), NOTICE(LINK_ON_USE), NOTICE(LINK_COLLECTIVE), NOTICE(LINK_REPAIR_ENDS),
    NOTICE(LINK_REPAIR_DESIGNATED),
    NOTICE(DEGRADED_EARLY), NOTICE(DEGRADED_ON_USE), NOTICE(DEGRADED_COLLECTIVE), NOTICE(DEGRADED_DESIGNATED),
    NOTICE(DEGRADED_REPAIR_EARLY), NOTICE(DEGRADED_REPAIR_ON_USE), NOTICE(DEGRADED_REPAIR_DESIGNATED),
    {0}};

static int rank;
static MPI_Comm comms[MOST] = {MPI_COMM_WORLD};
static MPI_Request requests[MOST];
static int buffers[MOST][LONG], long_message[LONG];
static atomic_int streamed[MOST], is_stopped[MOST];

static const char *name_of(const Named *list, int value)
{
    while (list->name && list->value != value)
        list++;
    return list->name ? list->name : "-";
}

static int set_notices(MPI_Comm comm, char *words)
{
    uint64_t wanted = 0, found;
    for (char *word; (word = strtok_r(words, " ", &words));) {
        const Named *notice = notices;
        while (notice->name && strcmp(notice->name, word))
            notice++;
        CHECK(notice->name);
        wanted |= notice->value;
    }
    OK(MPIX_Comm_set_notices(comm, wanted));
    OK(MPIX_Comm_get_notices(comm, &found));
    CHECK(found == wanted);
    return MPI_SUCCESS;
}

/* Sends numbered messages of `length` words until it is stopped, and then an empty one. */
static int pour(MPI_Comm comm, int peer, int tag, int length)
{
    int *buffer = buffers[tag], code = MPI_SUCCESS;
    for (; !code && !is_stopped[tag]; streamed[tag]++) {
        for (int at = 0, number = streamed[tag]; at < length; at++)
            buffer[at] = number ^ at;
        code = MPI_Send(buffer, length, MPI_INT, peer, tag, comm);
        /* Short ones would otherwise take a whole core. */
        if (length < 1000)
            usleep(1000);
    }
    return code ? code : MPI_Send(buffer, 0, MPI_INT, peer, tag, comm);
}

static int drink(MPI_Comm comm, int peer, int tag)
{
    for (int *buffer = buffers[tag], length;; streamed[tag]++) {
        MPI_Status status;
        int code = MPI_Recv(buffer, LONG, MPI_INT, peer, tag, comm, &status);
        if (code || MPI_Get_count(&status, MPI_INT, &length) || length == 0)
            return code;
        for (int at = 0, number = streamed[tag]; at < length; at++)
            CHECK(buffer[at] == (number ^ at));
    }
}

/* Gives the request's own class, by any of the calls that complete one. */
static int complete(const char *verb, MPI_Request *request)
{
    MPI_Request before = *request;
    MPI_Status status;
    int code = MPI_SUCCESS, index, done = 0;
    while (!code && !done) {
        done = 1;
        code = IS("wait")       ? MPI_Wait(request, &status)
               : IS("waitany")  ? MPI_Waitany(1, request, &index, &status)
               : IS("waitall")  ? MPI_Waitall(1, request, &status)
               : IS("waitsome") ? MPI_Waitsome(1, request, &done, &index, &status)
               : IS("test")     ? MPI_Test(request, &done, &status)
               : IS("testany")  ? MPI_Testany(1, request, &index, &done, &status)
               : IS("testall")  ? MPI_Testall(1, request, &done, &status)
               : IS("testsome") ? MPI_Testsome(1, request, &done, &index, &status)
               : IS("peek")     ? MPI_Request_get_status(*request, &done, &status)
                                : MPI_ERR_ARG;
    }
    code = code == MPI_ERR_IN_STATUS ? status.MPI_ERROR : code;
    CHECK(code != MPIX_ERR_NETWORK_PENDING || *request == before);
    return code;
}

/* `value` goes in and comes out. For an exchange it is the source, and `peer` the destination. */
static int perform(const char *verb, MPI_Comm *made, int peer, int tag, int *value, char *words)
{
    MPI_Comm comm = *made;
    MPI_Request *request = &requests[tag];
    int *buffer = buffers[tag], code, flag;

    if (IS("split"))
        return MPI_Comm_split(MPI_COMM_WORLD, *value, 0, made);
    if (IS("dup"))
        return MPI_Comm_dup(comms[*value], made);
    if (IS("shrink"))
        return MPIX_Comm_shrink(comms[*value], made);
    if (IS("notices"))
        return set_notices(comm, words);
    if (IS("designate"))
        return (code = MPIX_Comm_set_designated(comm, *value)) ? code : MPIX_Comm_is_designated(comm, value);
    if (IS("state"))
        return (code = MPIX_Comm_get_peer_state(comm, peer, &flag)) ? code : flag;
    if (IS("recover_channel"))
        return MPIX_Comm_recover_channel(comm, peer);
    if (IS("recover"))
        return MPIX_Comm_recover(comm);
    if (IS("count"))
        return *value = 1, MPI_Allreduce(MPI_IN_PLACE, value, 1, MPI_INT, MPI_SUM, comm);
    if (IS("send"))
        return MPI_Send(value, 1, MPI_INT, peer, tag, comm);
    if (IS("iprobe"))
        return MPI_Iprobe(peer, tag, comm, value, MPI_STATUS_IGNORE);
    if (IS("issend"))
        return *buffer = *value, MPI_Issend(buffer, 1, MPI_INT, peer, tag, comm, request);
    if (IS("irecv"))
        return MPI_Irecv(buffer, 1, MPI_INT, peer, tag, comm, request);
    if (IS("persistent"))
        return (code = MPI_Recv_init(buffer, 1, MPI_INT, peer, tag, comm, request)) ? code : MPI_Start(request);
    if (IS("ibarrier"))
        return MPI_Ibarrier(comm, request);
    if (IS("isendrecv"))
        return MPI_Isendrecv(long_message, LONG, MPI_INT, peer, tag, buffer, 1, MPI_INT, *value, tag, comm, request);
    if (IS("stop") || IS("streamed")) {
        is_stopped[tag] |= IS("stop");
        *value = streamed[tag];
        return MPI_SUCCESS;
    }
    if (IS("pour") || IS("drink")) {
        code = IS("pour") ? pour(comm, peer, tag, *value) : drink(comm, peer, tag);
        return *value = streamed[tag], code;
    }
    if (IS("nothing"))
        return MPI_SUCCESS;
    if (IS("finalize"))
        return MPI_Finalize();

    if (IS("recv"))
        code = MPI_Recv(buffer, LONG, MPI_INT, peer, tag, comm, MPI_STATUS_IGNORE);
    else if (IS("sendrecv"))
        code = MPI_Sendrecv(&rank, 1, MPI_INT, peer, tag, buffer, 1, MPI_INT, *value, tag, comm, MPI_STATUS_IGNORE);
    else if (IS("insist"))
        while ((code = complete("wait", request)) == MPIX_ERR_NETWORK_PENDING)
            ;
    else
        code = complete(verb, request);
    *value = *buffer;
    return code;
}

static void print_events(void)
{
    MPIX_Event event;
    int found;
    for (OK(MPIX_Event_poll(&found, &event)); found; OK(MPIX_Event_poll(&found, &event))) {
        int comm = MOST - 1;
        while (comm >= 0 && comms[comm] != event.comm)
            comm--;
        CHECK(event.reason[0] && event.advice[0]);
        printf("event %d %d %s %d %d %s %d %s\n", rank, comm, name_of(kinds, event.kind), event.rank,
               event.other_rank == MPI_UNDEFINED ? -1 : event.other_rank, name_of(symptoms, event.symptom),
               event.is_global, event.rail[0] ? event.rail : "-");
    }
}

/* The events that an order causes are printed before its reply. */
static void *obey(void *line)
{
    char verb[32];
    int number, comm, peer, tag, value, length;
    struct timespec cpu;
    CHECK(sscanf(line, "%d %31s %d %d %d %d%n", &number, verb, &comm, &peer, &tag, &value, &length) == 6);
    CHECK(comm < MOST && tag < MOST);
    peer = peer < 0 ? MPI_ANY_SOURCE : peer;
    int code = perform(verb + (*verb == '&'), &comms[comm], peer, tag, &value, (char *)line + length);
    if (*verb != '&' && !IS("finalize"))
        print_events();
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &cpu);
    printf("reply %d %s %d %f (code %d)\n", number, name_of(results, code), value, cpu.tv_sec + cpu.tv_nsec / 1e9, code);
    free(line);
    if (IS("finalize"))
        exit(0);
    return NULL;
}

int main(int argc, char **argv)
{
    char line[1024];
    int provided;
    struct pollfd watched[2] = {{.events = POLLIN}, {.events = POLLIN}};
    setlinebuf(stdout);
    MPIX_Init_ft(MPIX_FT_INTERACTIVE, &provided);
    CHECK(argc == 2 && provided == MPIX_FT_INTERACTIVE);
    OK(MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN));
    OK(MPI_Comm_rank(MPI_COMM_WORLD, &rank));
    OK(MPIX_Event_get_fd(&watched[1].fd));
    snprintf(line, sizeof line, "%s/%d", argv[1], rank);
    watched[0].fd = open(line, O_RDONLY);
    CHECK(watched[0].fd >= 0);
    for (;;) {
        poll(watched, 2, -1);
        if (watched[1].revents)
            print_events();
        if (!watched[0].revents)
            continue;
        /* Orders all have one length, so a read gives exactly one. */
        CHECK(read(watched[0].fd, line, sizeof line) == sizeof line);
        pthread_t thread;
        if (strchr(line, '&'))
            CHECK(!pthread_create(&thread, NULL, obey, strdup(line)) && !pthread_detach(thread));
        else
            obey(strdup(line));
    }
}
