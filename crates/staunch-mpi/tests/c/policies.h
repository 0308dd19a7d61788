/* What the tests of the fault model beyond ULFM share. */
#ifndef POLICIES_H
#define POLICIES_H

#include "deaths.h"

#define IGNORE MPI_STATUS_IGNORE

static inline void start_at(int level)
{
    int provided;
    OK(MPIX_Init_ft(level, &provided));
    CHECK(provided == level);
    start(MPI_THREAD_SINGLE);
}

/* A rank that crashed would otherwise pass for one more death. */
static inline int finish(int deaths)
{
    MPI_Comm survivors;
    OK(MPIX_Comm_shrink(WORLD, &survivors));
    CHECK(size_of(survivors) == size - deaths);
    OK(MPI_Finalize());
    return 0;
}

static inline MPI_Info hint(const char *key, const char *value)
{
    MPI_Info info;
    OK(MPI_Info_create(&info));
    OK(MPI_Info_set(info, key, value));
    return info;
}

static inline MPI_Comm dup_of(MPI_Comm comm)
{
    OK(MPI_Comm_dup(comm, &comm));
    return comm;
}

static inline MPI_Comm dup_with(MPI_Comm comm, const char *key, const char *value)
{
    MPI_Info info = hint(key, value);
    OK(MPI_Comm_dup_with_info(comm, info, &comm));
    OK(MPI_Info_free(&info));
    return comm;
}

static inline int set_hint(MPI_Comm comm, const char *key, const char *value)
{
    MPI_Info info = hint(key, value);
    int code = MPI_Comm_set_info(comm, info);
    OK(MPI_Info_free(&info));
    return code;
}

static inline int has_hint(MPI_Comm comm, const char *key, const char *value)
{
    MPI_Info info;
    char found[32];
    int room = sizeof found, is_set;
    OK(MPI_Comm_get_info(comm, &info));
    OK(MPI_Info_get_string(info, key, &room, found, &is_set));
    OK(MPI_Info_free(&info));
    return is_set && !strcmp(found, value);
}

/* MPI_COMM_NULL on the ranks that are not members. */
static inline MPI_Comm subset(int is_member)
{
    MPI_Comm comm;
    OK(MPI_Comm_split(WORLD, is_member ? 0 : MPI_UNDEFINED, 0, &comm));
    return comm;
}

/* The even ranks and the odd ones. */
static inline MPI_Comm parities(MPI_Comm parent)
{
    MPI_Comm half, both;
    OK(MPI_Comm_split(parent, rank % 2, 0, &half));
    OK(MPI_Intercomm_create(half, 0, parent, 1 - rank % 2, 0, &both));
    OK(MPI_Comm_free(&half));
    return both;
}

/* Every survivor has come this far, whatever state the communicator is in. */
static inline void meet(void)
{
    int flag = 1;
    MPIX_Comm_agree(WORLD, &flag);
}

static inline int is_filled(const int *values, int count, int value)
{
    while (count > 0 && values[count - 1] == value)
        count--;
    return count == 0;
}

static inline int *filled(int count, int value)
{
    int *values = ramp(count, 0);
    for (int i = 0; i < count; i++)
        values[i] = value;
    return values;
}

/* An int and a gap, which makes the library pack. */
static inline MPI_Datatype spaced_int(void)
{
    MPI_Datatype type;
    OK(MPI_Type_create_resized(MPI_INT, 0, 2 * sizeof(int), &type));
    OK(MPI_Type_commit(&type));
    return type;
}

#endif
