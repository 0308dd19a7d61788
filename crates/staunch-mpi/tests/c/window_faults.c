/* Windows of every flavour through the death of a rank that holds their locks, and a revoke.
 * run: -n 4 --with-ft ulfm
 * run: -n 4 --with-ft ulfm -genv STAUNCH_RAILS tcp
 */
#include "deaths.h"
#include "windows.h"

enum { VICTIM = 3 };

static void await_revoke(MPI_Win win)
{
    for (int is_revoked = 0; !is_revoked;)
        OK(MPIX_Win_is_revoked(win, &is_revoked));
}

static void go_on_without_victim(Window *window, MPI_Comm living)
{
    MPI_Win win = window->win;
    MPI_Group failed, victim = group_of(VICTIM);
    MPI_Request request;
    int value = 0, same;
    OK(MPIX_Win_get_failed(win, &failed));
    OK(MPI_Group_compare(failed, victim, &same));
    CHECK(same == MPI_IDENT);

    /* The next holder of its lock is told, and no later one. */
    if (rank == 1) {
        EXPECT_CLASS(MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, win), MPIX_ERR_LOCK_ORPHANED);
        OK(MPI_Get(&value, 1, MPI_INT, 0, at(window, 0, 0), 1, MPI_INT, win));
        OK(MPI_Win_unlock(0, win));
        CHECK(value == 42);
    }
    OK(MPI_Barrier(living));
    OK(MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, win));
    OK(MPI_Accumulate(&rank, 1, MPI_INT, 0, at(window, 0, 1), 1, MPI_INT, MPI_SUM, win));
    OK(MPI_Win_unlock(0, win));
    OK(MPI_Barrier(living));
    CHECK(rank != 0 || window->own[1] == 3);

    /* Only what involves it fails. */
    EXPECT_CLASS(MPI_Win_lock(MPI_LOCK_SHARED, VICTIM, 0, win), MPIX_ERR_PROC_FAILED);
    OK(MPI_Win_lock_all(0, win));
    OK(MPI_Rget(&value, 1, MPI_INT, VICTIM, at(window, VICTIM, 0), 1, MPI_INT, win, &request));
    EXPECT_CLASS(MPI_Wait(&request, MPI_STATUS_IGNORE), MPIX_ERR_PROC_FAILED);
    EXPECT_CLASS(MPI_Put(&rank, 1, MPI_INT, VICTIM, at(window, VICTIM, 0), 1, MPI_INT, win), MPIX_ERR_PROC_FAILED);
    EXPECT_CLASS(MPI_Win_flush(VICTIM, win), MPIX_ERR_PROC_FAILED);
    OK(MPI_Get(&value, 1, MPI_INT, 0, at(window, 0, 1), 1, MPI_INT, win));
    OK(MPI_Win_flush(0, win));
    CHECK(value == 3);
    int unlocked = MPI_Win_unlock_all(win);
    CHECK(unlocked == MPI_SUCCESS || unlocked == MPIX_ERR_PROC_FAILED);
    OK(MPI_Win_post(victim, 0, win));
    EXPECT_CLASS(MPI_Win_wait(win), MPIX_ERR_PROC_FAILED);
    EXPECT_CLASS(MPI_Win_fence(MPI_MODE_NOSUCCEED, win), MPIX_ERR_PROC_FAILED);
    OK(MPI_Barrier(living));
    OK(MPI_Group_free(&failed));
    OK(MPI_Group_free(&victim));
}

/* Rank 1 waits for a lock and rank 2 for an origin, and rank 0 would give them neither. */
static void revoke_under_waiters(Window *window, MPI_Comm living)
{
    MPI_Win win = window->win;
    MPI_Group first = group_of(0);
    if (rank == 0)
        OK(MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, win));
    if (rank == 2)
        OK(MPI_Win_post(first, 0, win));
    OK(MPI_Barrier(living));
    if (rank == 0)
        OK(MPIX_Win_revoke(win));
    else
        EXPECT_CLASS(rank == 1 ? MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, win) : MPI_Win_wait(win), MPIX_ERR_REVOKED);
    await_revoke(win);
    EXPECT_CLASS(MPI_Put(&rank, 1, MPI_INT, 0, at(window, 0, 0), 1, MPI_INT, win), MPIX_ERR_REVOKED);
    EXPECT_CLASS(MPI_Win_flush(0, win), MPIX_ERR_REVOKED);
    EXPECT_CLASS(MPI_Win_fence(0, win), MPIX_ERR_REVOKED);
    OK(MPI_Group_free(&first));
}

int main(void)
{
    Window freed[4], revoked[4];
    MPI_Comm living;
    MPI_Win refused;
    MPI_Aint bytes;
    uint64_t can;
    int answer = 42, unit, *victims;
    start(MPI_THREAD_SINGLE);
    for (int i = 0; i < 4; i++) {
        freed[i] = make_window(FLAVORS[i], 2, WORLD);
        revoked[i] = make_window(FLAVORS[i], 2, WORLD);
    }
    OK(MPIX_Win_get_capabilities(freed[0].win, &can));
    CHECK(can & MPIX_CAN_SURVIVE && !(can & (MPIX_CAN_SHRINK | MPIX_CAN_RECOVER | MPIX_CAN_FAIL_ATOMIC)));
    for (int i = 0; i < 4 && rank == VICTIM; i++) {
        freed[i].own[0] = answer + 1;
        OK(MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, freed[i].win));
        OK(MPI_Put(&answer, 1, MPI_INT, 0, at(&freed[i], 0, 0), 1, MPI_INT, freed[i].win));
        OK(MPI_Win_flush(0, freed[i].win));
    }
    /* Nobody is still in a collective when it dies. */
    int flag = 1;
    OK(MPIX_Comm_agree(WORLD, &flag));
    kill_rank(VICTIM);
    OK(MPIX_Comm_shrink(WORLD, &living));
    EXPECT_CLASS(MPI_Win_create_dynamic(MPI_INFO_NULL, WORLD, &refused), MPIX_ERR_PROC_FAILED);

    /* Its part of a shared window outlasts it. */
    OK(MPI_Win_shared_query(freed[2].win, VICTIM, &bytes, &unit, &victims));
    CHECK(bytes == 8 && victims[0] == answer + 1);
    for (int i = 0; i < 4; i++) {
        go_on_without_victim(&freed[i], living);
        free_window(&freed[i]);
        revoke_under_waiters(&revoked[i], living);
        free_window(&revoked[i]);

        Window anew = make_window(FLAVORS[i], 1, living);
        OK(MPI_Win_fence(0, anew.win));
        OK(MPI_Put(&answer, 1, MPI_INT, (rank + 1) % 3, at(&anew, (rank + 1) % 3, 0), 1, MPI_INT, anew.win));
        OK(MPI_Win_fence(0, anew.win));
        CHECK(anew.own[0] == answer);
        free_window(&anew);
    }
    return MPI_Finalize();
}
