/* Work of many kinds, COUNT times over, for benches/tenfold to weigh. Usage:
 *   mpiexec --with-ft ulfm -n RANKS tenfold CASE COUNT
 * With no arguments it lists the cases. Any error ends the job, unless a case expects it. */
#include <mpi.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define WORLD MPI_COMM_WORLD
#define EACH(i) for (int i = 0; i < count; i++)
#define BACKWARDS(i) for (int i = count; i-- > 0;)

static int rank, size, other, count, *values;
static MPI_Request *requests;
static MPI_Comm *comms;

static void require(int holds, const char *what) {
    if (holds) return;
    fprintf(stderr, "tenfold: %s\n", what);
    MPI_Abort(WORLD, 1);
    exit(1);
}

static void *array(size_t each) {
    void *memory = calloc(count + 1, each);
    require(memory != NULL, "no memory");
    return memory;
}

static void post(int i, int tag, MPI_Comm comm) { MPI_Irecv(&values[i], 1, MPI_INT, other, tag, comm, &requests[i]); }
static void wait_all(void) { MPI_Waitall(count, requests, MPI_STATUSES_IGNORE); }
static void wait_each(void) { EACH(i) MPI_Wait(&requests[i], MPI_STATUS_IGNORE); }
static void free_all(void) { EACH(i) MPI_Comm_free(&comms[i]); }
static void duplicate(void) { EACH(i) MPI_Comm_dup(WORLD, &comms[i]); }
static void tolerate(void) { MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN); }

static void exchange_backwards(void) {
    EACH(i) post(i, i, WORLD);
    MPI_Barrier(WORLD);
    BACKWARDS(i) MPI_Send(&i, 1, MPI_INT, other, i, WORLD);
}

static void waitall(void) {
    exchange_backwards();
    wait_all();
}

static void waitsome(void) {
    int *indices = array(sizeof *indices);
    exchange_backwards();
    for (int done = 0; done != MPI_UNDEFINED;) MPI_Waitsome(count, requests, &done, indices, MPI_STATUSES_IGNORE);
    free(indices);
}

/* Rank 0 completes a stream of messages as they come. */
static void stream(int (*complete)(int, MPI_Request *, int *, int *, MPI_Status *)) {
    int *indices = array(sizeof *indices);
    if (rank == 0) EACH(i) post(i, 0, WORLD);
    MPI_Barrier(WORLD);
    if (rank == 1) EACH(i) MPI_Send(&i, 1, MPI_INT, 0, 0, WORLD);
    for (int done = 0; rank == 0 && done != MPI_UNDEFINED;) complete(count, requests, &done, indices, MPI_STATUSES_IGNORE);
    free(indices);
}

static void testsome(void) { stream(MPI_Testsome); }

/* One wait lasts through as many events as it has requests, none of which ends it. */
static void waitany(void) {
    MPI_Request *others = array(sizeof *others);
    int index;
    if (rank == 0) {
        EACH(i) post(i, 1, WORLD);
        EACH(i) MPI_Irecv(NULL, 0, MPI_INT, 1, 0, WORLD, &others[i]);
        MPI_Barrier(WORLD);
        MPI_Waitany(count, requests, &index, MPI_STATUS_IGNORE);
        wait_all();
        MPI_Waitall(count, others, MPI_STATUSES_IGNORE);
    } else {
        MPI_Barrier(WORLD);
        for (int tag = 0; tag < 2; tag++) EACH(i) MPI_Send(&i, tag, MPI_INT, 0, tag, WORLD);
    }
    free(others);
}

static void offer(int tags) { EACH(i) MPI_Issend(&values[i], 1, MPI_INT, other, i % tags, WORLD, &requests[i]); }

static void probes(void) {
    offer(count);
    BACKWARDS(i) {
        MPI_Message message;
        int value;
        MPI_Probe(MPI_ANY_SOURCE, i, WORLD, MPI_STATUS_IGNORE);
        MPI_Mprobe(other, i, WORLD, &message, MPI_STATUS_IGNORE);
        MPI_Mrecv(&value, 1, MPI_INT, &message, MPI_STATUS_IGNORE);
    }
    wait_all();
}

/* Rank 0 waits long enough to sleep, once for each hundred of its requests. */
static void slow_receiver(void) {
    if (rank == 0) offer(1);
    if (rank == 1) EACH(i) {
        if (i % 100 == 0) usleep(2000);
        MPI_Recv(values, 1, MPI_INT, 0, 0, WORLD, MPI_STATUS_IGNORE);
    }
    wait_all();
}

static void cancel_receives(void) {
    EACH(i) post(i, 0, WORLD);
    BACKWARDS(i) MPI_Cancel(&requests[i]);
    wait_all();
}

static void cancel_sends(void) {
    offer(1);
    MPI_Barrier(WORLD);
    BACKWARDS(i) MPI_Cancel(&requests[i]);
    wait_all();
    MPI_Barrier(WORLD);
}

static void persistent(void) {
    if (rank == 0) EACH(i) MPI_Recv_init(&values[i], 1, MPI_INT, 1, i, WORLD, &requests[i]);
    if (rank == 1) EACH(i) MPI_Send_init(&values[i], 1, MPI_INT, 0, count - 1 - i, WORLD, &requests[i]);
    MPI_Startall(count, requests);
    wait_all();
    EACH(i) MPI_Request_free(&requests[i]);
}

static void buffered(void) {
    MPI_Buffer_attach(MPI_BUFFER_AUTOMATIC, 0);
    EACH(i) MPI_Bsend(&i, 1, MPI_INT, other, 0, WORLD);
    EACH(i) MPI_Recv(&values[i], 1, MPI_INT, other, 0, WORLD, MPI_STATUS_IGNORE);
}

static void collectives(void) {
    EACH(i) MPI_Iallreduce(MPI_IN_PLACE, &values[i], 1, MPI_INT, MPI_SUM, WORLD, &requests[i]);
    wait_all();
}

static void uniform_collectives(void) {
    MPI_Info info;
    MPI_Info_create(&info);
    MPI_Info_set(info, "mpi_error_uniform", "coll");
    MPI_Comm_set_info(WORLD, info);
    collectives();
}

/* Rank 1 begins only when rank 0 has started them all. */
static void staggered(void (*start)(int)) {
    if (rank == 1) MPI_Recv(NULL, 0, MPI_INT, 0, 0, WORLD, MPI_STATUS_IGNORE);
    EACH(i) start(i);
    if (rank == 0) MPI_Send(NULL, 0, MPI_INT, 1, 0, WORLD);
    wait_all();
}

static void start_agreement(int i) { MPIX_Comm_iagree(WORLD, &values[i], &requests[i]); }
static void agreements(void) { staggered(start_agreement); }

static void revoke_collectives(void) {
    tolerate();
    if (rank == 0) EACH(i) MPI_Ibarrier(WORLD, &requests[i]);
    if (rank == 0) MPIX_Comm_revoke(WORLD);
    wait_each();
}

/* An earlier round has left the requests' slots in the opposite order. */
static void death_in_reverse(void) {
    tolerate();
    collectives();
    if (rank == 0) EACH(i) MPI_Ibarrier(WORLD, &requests[i]);
    MPI_Sendrecv(NULL, 0, MPI_INT, other, 0, NULL, 0, MPI_INT, other, 0, WORLD, MPI_STATUS_IGNORE);
    if (rank == 1) raise(SIGKILL);
    wait_each();
}

static void dups_in_turn(void) {
    EACH(i) {
        MPI_Comm_dup(WORLD, comms);
        MPI_Comm_free(comms);
    }
}

static void dups(void) {
    duplicate();
    free_all();
}

static void start_dup(int i) { MPI_Comm_idup(WORLD, &comms[i], &requests[i]); }

static void idups(void) {
    staggered(start_dup);
    free_all();
}

static void splits(void) {
    EACH(i) MPI_Comm_split(WORLD, 0, -rank, &comms[i]);
    free_all();
}

/* Each is made from the one before. */
static void lineage(void) {
    EACH(i) MPI_Comm_dup(i ? comms[i - 1] : WORLD, &comms[i]);
    free_all();
}

static void revoke_lineage(void) {
    EACH(i) MPI_Comm_dup(i ? comms[i - 1] : WORLD, &comms[i]);
    MPI_Barrier(WORLD);
    if (count) MPIX_Comm_revoke_with_descendants(comms[0]);
    free_all();
}

static void busy_comms(void) {
    duplicate();
    EACH(i) post(i, 0, comms[i]);
}

static void traffic(void) {
    busy_comms();
    BACKWARDS(i) MPI_Ssend(&i, 1, MPI_INT, other, 0, comms[i]);
    wait_all();
    free_all();
}

static void free_while_busy(void) {
    busy_comms();
    free_all();
    EACH(i) MPI_Cancel(&requests[i]);
    wait_all();
}

static void revokes(void) {
    tolerate();
    busy_comms();
    MPI_Barrier(WORLD);
    if (rank == 0) EACH(i) MPIX_Comm_revoke(comms[i]);
    wait_each();
    free_all();
}

static void shrinks(void) {
    duplicate();
    EACH(i) {
        MPI_Comm old = comms[i];
        MPIX_Comm_revoke(old);
        MPIX_Comm_shrink(old, &comms[i]);
        MPI_Comm_free(&old);
    }
    free_all();
}

static void recovers(void) {
    busy_comms();
    EACH(i) MPIX_Comm_recover(comms[i]);
    EACH(i) MPI_Send(&i, 1, MPI_INT, other, 0, comms[i]);
    wait_all();
}

static void death(void) {
    tolerate();
    busy_comms();
    MPI_Barrier(WORLD);
    if (rank == 1) raise(SIGKILL);
    wait_each();
    free_all();
}

static void death_in_collectives(void) {
    tolerate();
    duplicate();
    if (rank == 0) EACH(i) MPI_Ibarrier(comms[i], &requests[i]);
    MPI_Barrier(WORLD);
    if (rank == 1) raise(SIGKILL);
    wait_each();
}

/* Finalize finds them all alive. */
static void finalize(void) {
    busy_comms();
    EACH(i) MPI_Request_free(&requests[i]);
}

static void windows(void) {
    MPI_Win *all = array(sizeof *all);
    EACH(i) MPI_Win_create(&values[i], sizeof(int), 1, MPI_INFO_NULL, WORLD, &all[i]);
    EACH(i) MPI_Win_free(&all[i]);
    free(all);
}

static void accesses(void) {
    MPI_Win window;
    MPI_Win_create(values, count * sizeof(int), sizeof(int), MPI_INFO_NULL, WORLD, &window);
    MPI_Win_lock_all(0, window);
    EACH(i) MPI_Raccumulate(&rank, 1, MPI_INT, other, i, 1, MPI_INT, MPI_SUM, window, &requests[i]);
    wait_all();
    MPI_Win_unlock_all(window);
    MPI_Win_free(&window);
}

static void attachments(void) {
    MPI_Win window;
    MPI_Win_create_dynamic(MPI_INFO_NULL, WORLD, &window);
    EACH(i) MPI_Win_attach(window, &values[i], sizeof(int));
    EACH(i) MPI_Win_detach(window, &values[i]);
    MPI_Win_free(&window);
}

static void datatypes(void) {
    MPI_Datatype *all = array(sizeof *all), whole;
    MPI_Aint *places = array(sizeof *places);
    EACH(i) MPI_Type_vector(2, 1, 2 + i % 7, MPI_INT, &all[i]), values[i] = 1, places[i] = 64 * (MPI_Aint)i;
    MPI_Type_create_struct(count, values, places, all, &whole);
    MPI_Type_commit(&whole);
    EACH(i) MPI_Type_free(&all[i]);
    MPI_Type_free(&whole);
    free(all), free(places);
}

static void groups(void) {
    MPI_Group world, *all = array(sizeof *all);
    MPI_Comm_group(WORLD, &world);
    EACH(i) MPI_Group_excl(world, 1, &rank, &all[i]);
    EACH(i) MPI_Group_free(&all[i]);
    free(all);
}

static void attributes(void) {
    EACH(i) MPI_Comm_create_keyval(MPI_COMM_DUP_FN, MPI_COMM_NULL_DELETE_FN, &values[i], NULL);
    EACH(i) MPI_Comm_set_attr(WORLD, values[i], &values[i]);
    MPI_Comm_dup(WORLD, comms);
    EACH(i) MPI_Comm_delete_attr(WORLD, values[i]);
    MPI_Comm_free(comms);
}

static void comm_buffers(void) {
    duplicate();
    EACH(i) MPI_Comm_attach_buffer(comms[i], MPI_BUFFER_AUTOMATIC, 0);
    EACH(i) MPI_Bsend(&i, 1, MPI_INT, other, 0, comms[i]);
    EACH(i) MPI_Recv(&values[i], 1, MPI_INT, other, 0, comms[i], MPI_STATUS_IGNORE);
    free_all();
}

static void allocations(void) {
    void **all = array(sizeof *all);
    EACH(i) MPI_Alloc_mem(8, MPI_INFO_NULL, &all[i]);
    EACH(i) MPI_Free_mem(all[i]);
    free(all);
}

/* The cases below are run on COUNT ranks. */
static void start(void) { MPI_Barrier(WORLD); }

static void split_ranks(void) {
    for (int i = 0; i < 10; i++) {
        MPI_Comm_split(WORLD, rank % 2, -rank, comms);
        MPI_Allreduce(MPI_IN_PLACE, values, 1, MPI_INT, MPI_SUM, comms[0]);
        MPI_Comm_free(comms);
    }
}

static void lose_a_rank(void) {
    tolerate();
    MPI_Barrier(WORLD);
    if (rank == size - 1) raise(SIGKILL);
    require(MPI_Barrier(WORLD) != MPI_SUCCESS, "a barrier missed the death");
    MPIX_Comm_revoke(WORLD);
    require(MPIX_Comm_shrink(WORLD, comms) == MPI_SUCCESS, "the shrink failed");
}

/* The kernel's other figures include the memory of the process that started this one. */
static void print_peak(void) {
    char line[256];
    FILE *status = fopen("/proc/self/status", "r");
    require(status != NULL, "cannot see this rank's memory");
    while (fgets(line, sizeof line, status))
        if (!strncmp(line, "VmHWM:", 6)) fputs(line, stdout);
    fclose(status);
}

#define CASE(work, of) {#work, #of, work}
static const struct {
    const char *name, *of;
    void (*work)(void);
} CASES[] = {
    CASE(waitall, requests), CASE(waitsome, requests), CASE(testsome, requests), CASE(waitany, requests),
    CASE(slow_receiver, requests),
    CASE(probes, requests), CASE(cancel_receives, requests), CASE(cancel_sends, requests),
    CASE(persistent, requests), CASE(buffered, requests), CASE(collectives, requests),
    CASE(uniform_collectives, requests), CASE(agreements, requests), CASE(revoke_collectives, requests),
    CASE(death_in_reverse, requests), CASE(accesses, requests),
    CASE(dups_in_turn, objects), CASE(dups, objects), CASE(idups, objects), CASE(splits, objects),
    CASE(lineage, objects), CASE(revoke_lineage, objects), CASE(traffic, objects), CASE(revokes, objects),
    CASE(shrinks, objects), CASE(recovers, objects), CASE(death, objects), CASE(death_in_collectives, objects),
    CASE(free_while_busy, objects),
    CASE(finalize, objects), CASE(comm_buffers, objects), CASE(windows, objects), CASE(attachments, objects),
    CASE(datatypes, objects), CASE(groups, objects), CASE(attributes, objects), CASE(allocations, objects),
    CASE(start, ranks), CASE(split_ranks, ranks), CASE(lose_a_rank, ranks),
};

int main(int argc, char **argv) {
    void (*work)(void) = NULL;
    for (size_t i = 0; i < sizeof CASES / sizeof *CASES; i++) {
        if (argc == 1) printf("%s %s\n", CASES[i].name, CASES[i].of);
        if (argc == 3 && !strcmp(argv[1], CASES[i].name)) work = CASES[i].work;
    }
    if (!work) return argc == 1 ? 0 : 2;
    count = atoi(argv[2]);
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &size);
    other = 1 - rank;
    values = array(sizeof *values), comms = array(sizeof *comms), requests = array(sizeof *requests);
    EACH(i) requests[i] = MPI_REQUEST_NULL;
    work();
    MPI_Finalize();
    print_peak();
    return 0;
}
