/* How a level is chosen, and what the queries say of each.
 * run: -n 2 -- 0 before
 * run: -n 2 -- 1 instead
 * run: -n 2 -- 2 before
 * run: -n 2 -- 3 instead
 * run: -n 2 --with-ft ulfm -- 0 instead
 * run: -n 2 -- 0 after
 * run: -n 2 --with-ft ulfm -- 1 after
 * run: -n 2 -genv STAUNCH_FT fail-atomic -- 2 after
 * run: -n 2 -genv STAUNCH_FT interactive -- 3 after
 * run: -n 2 -- 0 unlike => 16 fault-tolerance level
 * run: -n 1 -- 4 instead => 13 MPIX_Init_ft: required is 4096 */
#include "policies.h"

static const int levels[] = {MPIX_FT_FATAL, MPIX_FT_RETURN, MPIX_FT_FAIL_ATOMIC, MPIX_FT_INTERACTIVE,
                             MPI_THREAD_MULTIPLE};

static int attribute(int key)
{
    int *value, found;
    OK(MPI_Comm_get_attr(WORLD, key, &value, &found));
    CHECK(found);
    return *value;
}

static int survival(int code)
{
    OK(MPIX_Error_get_survival(code, &code));
    return code;
}

static uint64_t capabilities(MPI_Comm comm)
{
    uint64_t found;
    OK(MPIX_Comm_get_capabilities(comm, &found));
    return found;
}

static void queries(int level)
{
    int survives = level >= MPIX_FT_RETURN, is_top = level == MPIX_FT_INTERACTIVE, found;
    uint64_t can, expected = 0;
    OK(MPIX_Query_ft(&found));
    CHECK(found == level);
    CHECK(attribute(MPIX_FT) == survives && attribute(MPIX_SUPPORT_PROC_FAILURE) == survives);
    CHECK(attribute(MPI_LASTUSEDCODE) == MPIX_ERR_LASTCODE);

    if (survives)
        expected = MPIX_CAN_SURVIVE | MPIX_CAN_SHRINK | MPIX_CAN_RECOVER | MPIX_CAN_CONT | MPIX_CAN_RESET |
                   MPIX_CAN_UNIFORM | MPIX_CAN_SCOPED_ABORT | MPIX_CAN_REPLACE;
    expected |= level >= MPIX_FT_FAIL_ATOMIC ? MPIX_CAN_FAIL_ATOMIC : 0;
    expected |= is_top ? MPIX_CAN_EVENTS | MPIX_CAN_PIGGYBACK : 0;
    OK(MPIX_Get_capabilities(&can));
    CHECK(can == (expected | MPIX_CAN_FAILOVER));
    CHECK(capabilities(WORLD) == (can & ~(MPIX_CAN_RESET | MPIX_CAN_UNIFORM | MPIX_CAN_PIGGYBACK)));

    MPI_Comm comm = dup_with(WORLD, "mpix_message_mode", "reset");
    OK(set_hint(comm, "mpi_error_uniform", "coll"));
    OK(set_hint(comm, "mpix_piggyback", "true"));
    OK(set_hint(comm, "mpix_staging", "false"));
    CHECK(capabilities(comm) == (can & ~(MPIX_CAN_CONT | MPIX_CAN_FAIL_ATOMIC)));
    CHECK(has_hint(comm, "mpix_message_mode", survives ? "reset" : "cont"));
    CHECK(has_hint(comm, "mpix_piggyback", is_top ? "true" : "false"));
    CHECK(has_hint(WORLD, "mpix_staging", level >= MPIX_FT_FAIL_ATOMIC ? "true" : "false"));

    MPIX_Event event;
    EXPECT_CLASS(MPIX_Event_poll(&found, &event), is_top ? MPI_SUCCESS : MPI_ERR_UNSUPPORTED_OPERATION);
    EXPECT_CLASS(MPIX_Comm_set_piggyback(comm, "x", 1), is_top ? MPI_SUCCESS : MPI_ERR_UNSUPPORTED_OPERATION);

    uint64_t notices;
    EXPECT_CLASS(MPIX_Comm_set_notices(comm, MPIX_NOTICE_LINK_EARLY), is_top ? MPI_SUCCESS : MPI_ERR_UNSUPPORTED_OPERATION);
    EXPECT_CLASS(MPIX_Comm_set_notices(comm, MPIX_NOTICE_PARTITION_ON_USE),
                 survives ? MPI_SUCCESS : MPI_ERR_UNSUPPORTED_OPERATION);
    EXPECT_CLASS(MPIX_Comm_set_notices(comm, (uint64_t)1 << 40), MPI_ERR_ARG);
    OK(MPIX_Comm_get_notices(comm, &notices));
    CHECK(notices == (survives ? MPIX_NOTICE_PARTITION_ON_USE : MPIX_NOTICE_NONE));
    OK(MPIX_Comm_get_peer_state(comm, 0, &found));
    CHECK(found == MPIX_PEER_REACHABLE);
    OK(MPIX_Comm_recover_channel(comm, 0));
    EXPECT_CLASS(MPIX_Comm_recover_channel(comm, 2), MPI_ERR_RANK);

    int peer = survives ? MPIX_SURVIVES_ALL_BUT_PEER : MPIX_CANNOT_OCCUR;
    CHECK(survival(MPIX_ERR_PROC_FAILED) == peer && survival(MPIX_ERR_PROC_FAILED_PENDING) == peer);
    CHECK(survival(MPI_ERR_PROC_ABORTED) == peer);
    CHECK(survival(MPIX_ERR_NETWORK) == peer && survival(MPIX_ERR_NETWORK_PENDING) == peer);
    CHECK(survival(MPIX_ERR_RESET) == (survives ? MPIX_SURVIVES_ALL_BUT_COMM : MPIX_CANNOT_OCCUR));
    CHECK(survival(MPIX_ERR_EXCLUDED) == (survives ? MPIX_SURVIVES_NOTHING : MPIX_CANNOT_OCCUR));
    CHECK(survival(MPIX_ERR_REVOKED) == MPIX_SURVIVES_ALL_BUT_COMM);
    CHECK(survival(MPIX_ERR_EXHAUSTED) == MPIX_SURVIVES_ALL && survival(MPI_ERR_RANK) == MPIX_SURVIVES_ALL);
    CHECK(survival(MPI_ERR_WIN) == MPIX_SURVIVES_ALL && survival(MPI_ERR_FILE) == MPIX_CANNOT_OCCUR);
    EXPECT_CLASS(MPIX_Error_get_survival(-1, &found), MPI_ERR_ARG);
}

int main(int argc, char **argv)
{
    CHECK(argc == 3);
    int level = levels[atoi(argv[1])], provided, threads = MPI_THREAD_MULTIPLE, found;
    if (!strcmp(argv[2], "after")) {
        start(threads = MPI_THREAD_SERIALIZED);
        MPIX_Init_ft(MPIX_FT_INTERACTIVE, &provided);
    } else {
        MPIX_Init_ft(strcmp(argv[2], "unlike") ? level : levels[1 + atoi(getenv("PMI_RANK"))], &provided);
    }
    CHECK(provided == level);
    OK(MPI_Initialized(&found));
    CHECK(found);
    if (!strcmp(argv[2], "before"))
        start(threads = MPI_THREAD_FUNNELED);
    OK(MPI_Query_thread(&found));
    CHECK(found == threads);
    OK(MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN));
    OK(MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN));
    if (strcmp(argv[2], "instead"))
        EXPECT_CLASS(MPI_Init(NULL, NULL), MPI_ERR_OTHER);
    queries(level);
    OK(MPI_Comm_size(WORLD, &size));
    return finish(0);
}
