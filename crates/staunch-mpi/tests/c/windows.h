/* Windows of ints, in each flavour. */
#ifndef WINDOWS_H
#define WINDOWS_H

#include "peers.h"

static const int FLAVORS[] = {MPI_WIN_FLAVOR_CREATE, MPI_WIN_FLAVOR_ALLOCATE, MPI_WIN_FLAVOR_SHARED,
                              MPI_WIN_FLAVOR_DYNAMIC};

typedef struct {
    MPI_Win win;
    int flavor;
    int *own;
    /* Where each rank's memory starts, in a dynamic window. */
    MPI_Aint starts[16];
} Window;

/* Its memory is zero, and its errors return. */
static inline Window make_window(int flavor, int ints, MPI_Comm comm)
{
    Window made = {.flavor = flavor};
    MPI_Aint bytes = ints * (MPI_Aint)sizeof(int), start;
    if (flavor == MPI_WIN_FLAVOR_ALLOCATE) {
        OK(MPI_Win_allocate(bytes, sizeof(int), MPI_INFO_NULL, comm, &made.own, &made.win));
    } else if (flavor == MPI_WIN_FLAVOR_SHARED) {
        OK(MPI_Win_allocate_shared(bytes, sizeof(int), MPI_INFO_NULL, comm, &made.own, &made.win));
    } else if (flavor == MPI_WIN_FLAVOR_CREATE) {
        made.own = ramp(ints, 0);
        OK(MPI_Win_create(made.own, bytes, sizeof(int), MPI_INFO_NULL, comm, &made.win));
    } else {
        made.own = ramp(ints, 0);
        OK(MPI_Win_create_dynamic(MPI_INFO_NULL, comm, &made.win));
        OK(MPI_Win_attach(made.win, made.own, bytes));
    }
    OK(MPI_Win_set_errhandler(made.win, MPI_ERRORS_RETURN));
    if (ints > 0)
        memset(made.own, 0, bytes);
    OK(MPI_Get_address(made.own, &start));
    OK(MPI_Allgather(&start, 1, MPI_AINT, made.starts, 1, MPI_AINT, comm));
    return made;
}

/* The displacement of an int. */
static inline MPI_Aint at(const Window *window, int target, int index)
{
    if (window->flavor != MPI_WIN_FLAVOR_DYNAMIC)
        return index;
    return MPI_Aint_add(window->starts[target], index * (MPI_Aint)sizeof(int));
}

static inline void free_window(Window *window)
{
    OK(MPI_Win_free(&window->win));
    CHECK(window->win == MPI_WIN_NULL);
    if (window->flavor == MPI_WIN_FLAVOR_CREATE || window->flavor == MPI_WIN_FLAVOR_DYNAMIC)
        free(window->own);
}

static inline MPI_Group group_of(int member)
{
    MPI_Group all, one;
    OK(MPI_Comm_group(WORLD, &all));
    OK(MPI_Group_incl(all, 1, &member, &one));
    OK(MPI_Group_free(&all));
    return one;
}

#endif
