/* Runs a collective in whichever of its six forms `form` names. */
#ifndef FORMS_H
#define FORMS_H

#include "check.h"

enum { BLOCKING, NONBLOCKING, PERSISTENT, LARGE, FORMS = 2 * LARGE };
static int form;

#define OK(call) EXPECT_CLASS(call, MPI_SUCCESS)

#define RUN_AS(blocking, nonblocking, persistent, ...)             \
    do {                                                           \
        MPI_Request request;                                       \
        if (form % LARGE == BLOCKING) {                            \
            OK(blocking(__VA_ARGS__));                             \
        } else if (form % LARGE == NONBLOCKING) {                  \
            OK(nonblocking(__VA_ARGS__, &request));                \
            OK(MPI_Wait(&request, MPI_STATUS_IGNORE));             \
        } else {                                                   \
            OK(persistent(__VA_ARGS__, MPI_INFO_NULL, &request));  \
            OK(MPI_Start(&request));                               \
            OK(MPI_Wait(&request, MPI_STATUS_IGNORE));             \
            OK(MPI_Request_free(&request));                        \
        }                                                          \
    } while (0)

/* A list of counts or displacements is passed as (void *)list, and has the width of the form. */
#define RUN(Name, Iname, ...)                                                      \
    do {                                                                           \
        if (form < LARGE)                                                          \
            RUN_AS(MPI_##Name, MPI_##Iname, MPI_##Name##_init, __VA_ARGS__);       \
        else                                                                       \
            RUN_AS(MPI_##Name##_c, MPI_##Iname##_c, MPI_##Name##_init_c, __VA_ARGS__); \
    } while (0)

typedef union {
    int plain[16];
    MPI_Count large[16];
} List;

static inline void put(List *list, int at, long value)
{
    if (form < LARGE)
        list->plain[at] = value;
    else
        list->large[at] = value;
}

#endif
