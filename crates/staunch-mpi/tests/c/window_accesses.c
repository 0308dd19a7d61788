/* Every access to every flavour of window, under every synchronisation.
 * run: -n 1
 * run: -n 3
 * run: -n 2 -genv STAUNCH_RAILS tcp
 */
#include <sched.h>
#include <stdatomic.h>

#include "windows.h"

enum { FENCE, ACTIVE, LOCK, LOCK_ALL, EPOCHS, INTS = 40000 };

static Window window;
static MPI_Win win;
static int epoch;

/* Each rank accesses the one to its right. */
static void begin(void)
{
    OK(MPI_Barrier(WORLD));
    if (epoch == FENCE) {
        OK(MPI_Win_fence(MPI_MODE_NOPRECEDE, win));
    } else if (epoch == ACTIVE) {
        MPI_Group from = group_of(left), to = group_of(right);
        OK(MPI_Win_post(from, 0, win));
        OK(MPI_Win_start(to, 0, win));
        OK(MPI_Group_free(&from));
        OK(MPI_Group_free(&to));
    } else if (epoch == LOCK) {
        OK(MPI_Win_lock(MPI_LOCK_EXCLUSIVE, right, 0, win));
    } else {
        OK(MPI_Win_lock_all(0, win));
    }
}

static void end(void)
{
    static int tests;
    if (epoch == FENCE) {
        OK(MPI_Win_fence(MPI_MODE_NOSUCCEED, win));
    } else if (epoch == ACTIVE) {
        OK(MPI_Win_complete(win));
        if ((tests = !tests))
            for (int done = 0; !done;)
                OK(MPI_Win_test(win, &done));
        else
            OK(MPI_Win_wait(win));
    } else {
        OK(epoch == LOCK ? MPI_Win_unlock(right, win) : MPI_Win_unlock_all(win));
        OK(MPI_Barrier(WORLD));
    }
}

static void put_and_get(int count)
{
    int *out = ramp(count, rank + epoch + 1), *in = ramp(count + 1, -count - 1);
    window.own[0] = window.own[count + 1] = -1;
    begin();
    OK(MPI_Put(out, count, MPI_INT, right, at(&window, right, 1), count, MPI_INT, win));
    OK(MPI_Put(out, count, MPI_INT, MPI_PROC_NULL, 0, count, MPI_INT, win));
    end();
    CHECK(is_ramp(window.own + 1, count, left + epoch + 1) && window.own[0] == -1 && window.own[count + 1] == -1);
    begin();
    OK(MPI_Get_c(in, count, MPI_INT, right, at(&window, right, 1), count, MPI_INT, win));
    end();
    CHECK(is_ramp(in, count, rank + epoch + 1) && in[count] == -1);
    free(out), free(in);
}

/* Every third int of the origin meets every second of the target. */
static void strided(int count)
{
    MPI_Datatype thirds, seconds;
    int *out = ramp(3 * count, rank), *in = calloc(3 * count, sizeof *in);
    MPI_Aint start = at(&window, right, 0);
    OK(MPI_Type_vector(count, 1, 3, MPI_INT, &thirds));
    OK(MPI_Type_vector(count, 1, 2, MPI_INT, &seconds));
    OK(MPI_Type_commit(&thirds));
    OK(MPI_Type_commit(&seconds));
    memset(window.own, 0, 2 * count * sizeof(int));
    begin();
    OK(MPI_Put_c(out, 1, thirds, right, start, 1, seconds, win));
    end();
    begin();
    OK(MPI_Accumulate_c(out, 1, thirds, right, start, 1, seconds, MPI_SUM, win));
    end();
    begin();
    OK(MPI_Get(in, 1, thirds, right, start, 1, seconds, win));
    OK(MPI_Type_free(&thirds));
    OK(MPI_Type_free(&seconds));
    end();
    for (int i = 0; i < count; i++) {
        CHECK(window.own[2 * i] == 2 * (left + 3 * i) && window.own[2 * i + 1] == 0);
        CHECK(in[3 * i] == 2 * (rank + 3 * i) && in[3 * i + 1] == 0);
    }
    free(out), free(in);
}

/* One origin's accumulations on one place keep their order. */
static void ordered(void)
{
    int values[] = {5, 3, 7, 15, 40}, old[5];
    MPI_Aint place = at(&window, right, 2);
    begin();
    OK(MPI_Accumulate(&values[0], 1, MPI_INT, right, place, 1, MPI_INT, MPI_REPLACE, win));
    OK(MPI_Get_accumulate(&values[1], 1, MPI_INT, &old[0], 1, MPI_INT, right, place, 1, MPI_INT, MPI_PROD, win));
    OK(MPI_Compare_and_swap(&values[2], &values[0], &old[1], MPI_INT, right, place, win));
    OK(MPI_Compare_and_swap(&values[4], &values[3], &old[2], MPI_INT, right, place, win));
    OK(MPI_Fetch_and_op(&values[2], &old[3], MPI_INT, right, place, MPI_BOR, win));
    OK(MPI_Get_accumulate_c(NULL, 0, MPI_DATATYPE_NULL, &old[4], 1, MPI_INT, right, place, 1, MPI_INT, MPI_NO_OP, win));
    end();
    CHECK(old[0] == 5 && old[1] == 15 && old[2] == 15 && old[3] == 40 && old[4] == 47 && window.own[2] == 47);
}

/* An origin that is shorter than its target changes the front of that, and fetches all of it. */
static void short_origin(int given, int count, int stride)
{
    MPI_Datatype spread;
    int *out = ramp(count, 1), *old = ramp(count + 1, -count - 1);
    OK(MPI_Type_vector(count, 1, stride, MPI_INT, &spread));
    OK(MPI_Type_commit(&spread));
    for (int i = 0; i < count; i++)
        window.own[stride * i] = rank + i;
    begin();
    OK(MPI_Get_accumulate(out, given, MPI_INT, old, count, MPI_INT, right, at(&window, right, 0), 1, spread, MPI_SUM, win));
    end();
    CHECK(is_ramp(old, count, right) && old[count] == -1);
    for (int i = 0; i < count; i++)
        CHECK(window.own[stride * i] == rank + i + (i < given ? i + 1 : 0));
    OK(MPI_Type_free(&spread));
    free(out), free(old);
}

static void other_datatypes(void)
{
    struct { double value; int index; } pair = {2.5, rank}, least = {9, -1};
    /* Static, so that the padding that is sent has a value. */
    static const long double wide = 1.5L;
    long double sum = 2;
    memcpy(window.own, &least, sizeof least);
    memcpy(window.own + 4, &sum, sizeof sum);
    begin();
    OK(MPI_Accumulate(&pair, 1, MPI_DOUBLE_INT, right, at(&window, right, 0), 1, MPI_DOUBLE_INT, MPI_MINLOC, win));
    OK(MPI_Accumulate(&wide, 1, MPI_LONG_DOUBLE, right, at(&window, right, 4), 1, MPI_LONG_DOUBLE, MPI_SUM, win));
    end();
    memcpy(&least, window.own, sizeof least);
    memcpy(&sum, window.own + 4, sizeof sum);
    CHECK(least.value == 2.5 && least.index == left && sum == 3.5L);
}

static void requests_and_flushes(int count)
{
    int *out = ramp(count, rank), *in = ramp(count, -count), *old = ramp(count, -count);
    MPI_Aint start = at(&window, right, 0);
    MPI_Request requests[3];
    begin();
    OK(MPI_Rput(out, count, MPI_INT, right, start, count, MPI_INT, win, &requests[0]));
    OK(MPI_Rget(in, count, MPI_INT, MPI_PROC_NULL, 0, count, MPI_INT, win, &requests[1]));
    OK(MPI_Waitall(2, requests, MPI_STATUSES_IGNORE));
    for (int i = 0; i < count; i++)
        out[i] = 1;
    OK(MPI_Win_flush(right, win));
    OK(MPI_Raccumulate(out, count, MPI_INT, right, start, count, MPI_INT, MPI_SUM, win, &requests[0]));
    OK(MPI_Rget_accumulate(out, count, MPI_INT, old, count, MPI_INT, right, start, count, MPI_INT, MPI_SUM, win,
                           &requests[1]));
    OK(MPI_Waitall(2, requests, MPI_STATUSES_IGNORE));
    CHECK(is_ramp(old, count, rank + 1) && requests[1] == MPI_REQUEST_NULL);
    OK(MPI_Win_flush_all(win));
    OK(MPI_Rget_c(in, count, MPI_INT, right, start, count, MPI_INT, win, &requests[2]));
    OK(MPI_Wait(&requests[2], MPI_STATUS_IGNORE));
    CHECK(is_ramp(in, count, rank + 2));
    OK(MPI_Get(old, count, MPI_INT, right, start, count, MPI_INT, win));
    OK(epoch == LOCK ? MPI_Win_flush_local(right, win) : MPI_Win_flush_local_all(win));
    CHECK(is_ramp(old, count, rank + 2));
    OK(MPI_Win_sync(win));
    end();
    free(out), free(in), free(old);
}

/* All ranks count on rank 0: by atomics, and by a get and a put under the lock. */
static void contended(void)
{
    enum { TURNS = 20 };
    int one = 1, value, tickets = 0, total = TURNS * size;
    window.own[0] = window.own[1] = 0;
    OK(MPI_Barrier(WORLD));
    for (int turn = 0; turn < TURNS; turn++) {
        OK(MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, win));
        OK(MPI_Fetch_and_op(&one, &value, MPI_INT, 0, at(&window, 0, 0), MPI_SUM, win));
        OK(MPI_Win_unlock(0, win));
        tickets += value;
        OK(MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, win));
        OK(MPI_Get(&value, 1, MPI_INT, 0, at(&window, 0, 1), 1, MPI_INT, win));
        OK(MPI_Win_flush(0, win));
        value++;
        OK(MPI_Put(&value, 1, MPI_INT, 0, at(&window, 0, 1), 1, MPI_INT, win));
        OK(MPI_Win_unlock(0, win));
    }
    OK(MPI_Allreduce(MPI_IN_PLACE, &tickets, 1, MPI_INT, MPI_SUM, WORLD));
    CHECK(tickets == total * (total - 1) / 2 && (rank > 0 || (window.own[0] == total && window.own[1] == total)));
}

/* Rank 1 makes no call until rank 0 has locked its memory, read it and written it. */
static void passive(void)
{
    int value, one = 1;
    window.own[0] = 0, window.own[1] = 6;
    OK(MPI_Barrier(WORLD));
    if (rank == 0) {
        OK(MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 1, 0, win));
        OK(MPI_Fetch_and_op(&one, &value, MPI_INT, 1, at(&window, 1, 1), MPI_SUM, win));
        OK(MPI_Win_flush(1, win));
        OK(MPI_Put(&value, 1, MPI_INT, 1, at(&window, 1, 0), 1, MPI_INT, win));
        OK(MPI_Win_unlock(1, win));
    }
    while (rank == 1 && atomic_load((_Atomic int *)window.own) != 6)
        sched_yield();
    CHECK(rank != 1 || window.own[1] == 7);
    OK(MPI_Barrier(WORLD));
}

int main(void)
{
    start(MPI_THREAD_SINGLE);
    for (int flavor = 0; flavor < 4; flavor++) {
        window = make_window(FLAVORS[flavor], INTS + 2, WORLD);
        win = window.win;
        for (epoch = 0; epoch < EPOCHS; epoch++) {
            put_and_get(0);
            put_and_get(2);
            put_and_get(INTS);
            strided(epoch == FENCE ? INTS / 2 : 5);
            ordered();
            for (int stride = 1; stride <= 2; stride++) {
                short_origin(0, 3, stride);
                short_origin(2, 3, stride);
                short_origin(INTS / 4 + 1, INTS / 2, stride);
            }
            other_datatypes();
            if (epoch >= LOCK)
                requests_and_flushes(epoch == LOCK ? INTS : 3);
        }
        contended();
        if (size > 1)
            passive();
        free_window(&window);
    }
    return MPI_Finalize();
}
