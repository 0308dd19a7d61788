/* Has every rank update the same words of every rank, and checks that each update is applied once.
 *
 * A rank's first word is a counter, from which all draw tickets by fetch-and-add and by
 * compare-and-swap. After each round the tickets must be the next so many numbers, each drawn once,
 * and one origin's must rise. All accumulate on the other words, whose totals must be exact.
 * Ranks of one host change these words themselves, while the target's engine does so for the rest.
 */
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "orders.h"

/* A round has so many steps, in each of which a rank draws up to DRAWS tickets from each target. */
enum { STEPS = 4, DRAWS = 5, MOST_RANKS = 8, SUMS = 256 };
static const uint64_t NO_TICKET = UINT64_MAX;

typedef uint64_t Tickets[MOST_RANKS][STEPS * DRAWS];

static MPI_Win window;
static uint64_t addends[SUMS], counters[MOST_RANKS];
static long swaps;

static void require(int condition, const char *what, int target, long round) {
    if (!condition) {
        fprintf(stderr, "rank %d: in round %ld, rank %d has %s\n", me, round, target, what);
        MPI_Abort(MPI_COMM_WORLD, 1);
    }
}

static void draw(Tickets tickets, int step) {
    static const uint64_t one = 1;
    uint64_t expected[MOST_RANKS] = {0}, next[MOST_RANKS];
    for (int target = 0; target < size; target++) {
        uint64_t *drawn = &tickets[target][step * DRAWS];
        for (int k = 0; k < DRAWS - 1; k++) {
            MPI_Accumulate(addends, SUMS, MPI_UINT64_T, target, 1, SUMS, MPI_UINT64_T, MPI_SUM, window);
            MPI_Fetch_and_op(&one, &drawn[k], MPI_UINT64_T, target, 0, MPI_SUM, window);
        }
    }
    MPI_Win_flush_all(window);
    for (int target = 0; target < size; target++) {
        uint64_t *last = &tickets[target][step * DRAWS + DRAWS - 1];
        expected[target] = last[-1] + 1;
        next[target] = last[-1] + 2;
        MPI_Compare_and_swap(&next[target], &expected[target], last, MPI_UINT64_T, target, 0, window);
    }
    MPI_Win_flush_all(window);
    for (int target = 0; target < size; target++) {
        uint64_t *last = &tickets[target][step * DRAWS + DRAWS - 1];
        if (*last != expected[target]) *last = NO_TICKET;
        swaps += *last != NO_TICKET && target != me;
    }
}

static void check(Tickets *all, int target, long round) {
    char is_drawn[MOST_RANKS * STEPS * DRAWS] = {0};
    uint64_t first = counters[target], words[1 + SUMS];
    for (int origin = 0; origin < size; origin++) {
        uint64_t least = first;
        for (int k = 0; k < STEPS * DRAWS; k++) {
            uint64_t ticket = all[origin][target][k];
            if (ticket == NO_TICKET) continue;
            require(ticket >= least, "given tickets out of order", target, round);
            require(ticket - first < sizeof is_drawn, "skipped tickets", target, round);
            require(!is_drawn[ticket - first], "given a ticket twice", target, round);
            is_drawn[ticket - first] = 1;
            least = ticket + 1;
            counters[target]++;
        }
    }
    require(!memchr(is_drawn, 0, counters[target] - first), "skipped a ticket", target, round);
    MPI_Get_accumulate(NULL, 0, MPI_UINT64_T, words, 1 + SUMS, MPI_UINT64_T, target, 0, 1 + SUMS,
                       MPI_UINT64_T, MPI_NO_OP, window);
    MPI_Win_flush(target, window);
    require(words[0] == counters[target], "a counter that is not its tickets'", target, round);
    uint64_t each = (uint64_t)(round + 1) * STEPS * (DRAWS - 1) * (size * (size + 1) / 2);
    for (int at = 1; at <= SUMS; at++) require(words[at] == each * at, "a wrong total", target, round);
}

static int run_round(long round, int order) {
    static Tickets own, all[MOST_RANKS];
    for (int step = 0; step < STEPS; step++) draw(own, step);
    MPI_Allgather(own, sizeof own, MPI_BYTE, all, sizeof own, MPI_BYTE, MPI_COMM_WORLD);
    check(all, (me + 1) % size, round);
    /* No one draws again until all have checked. */
    MPI_Allreduce(MPI_IN_PLACE, &order, 1, MPI_INT, MPI_MAX, MPI_COMM_WORLD);
    return order;
}

int main(int argc, char **argv) {
    uint64_t *words;
    join(&argc, &argv);
    require(size <= MOST_RANKS, "too many peers", me, 0);
    for (int at = 1; at <= SUMS; at++) addends[at - 1] = (uint64_t)(me + 1) * at;
    MPI_Aint bytes = (1 + SUMS) * sizeof *words;
    MPI_Win_allocate(bytes, sizeof *words, MPI_INFO_NULL, MPI_COMM_WORLD, &words, &window);
    memset(words, 0, bytes);
    MPI_Win_lock_all(0, window);
    MPI_Barrier(MPI_COMM_WORLD);
    obey(run_round);
    MPI_Win_unlock_all(window);
    MPI_Win_free(&window);
    MPI_Allreduce(MPI_IN_PLACE, &swaps, 1, MPI_LONG, MPI_SUM, MPI_COMM_WORLD);
    require(swaps > 0, "seen no swap succeed", me, 0);
    MPI_T_finalize();
    return MPI_Finalize();
}
