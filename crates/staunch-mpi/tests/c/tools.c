/* The tools interface, before MPI starts, while it runs and after it. Errors are fatal throughout,
 * so one that reached a handler would end the job.
 * run: -n 2 --with-ft ulfm -genv STAUNCH_DEADLINE 45s */
#include "peers.h"

typedef unsigned long long Count;

static MPI_T_cvar_handle control(const char *name)
{
    MPI_T_cvar_handle handle;
    int index, count;
    OK(MPI_T_cvar_get_index(name, &index));
    OK(MPI_T_cvar_handle_alloc(index, NULL, &handle, &count));
    CHECK(count >= 1 && count <= 256);
    return handle;
}

static int has_text(const char *name, const char *expected)
{
    char text[256];
    OK(MPI_T_cvar_read(control(name), text));
    return !strcmp(text, expected);
}

static int has_item(const char *name, const char *expected)
{
    MPI_T_enum enumeration;
    MPI_Datatype type;
    char item[64];
    int index, value, count, found, length = sizeof item;
    OK(MPI_T_cvar_get_index(name, &index));
    OK(MPI_T_cvar_get_info(index, NULL, NULL, NULL, &type, &enumeration, NULL, NULL, NULL, NULL));
    CHECK(type == MPI_INT);
    OK(MPI_T_cvar_read(control(name), &value));
    OK(MPI_T_enum_get_info(enumeration, &count, NULL, NULL));
    EXPECT_CLASS(MPI_T_enum_get_item(enumeration, count, &found, item, &length), MPI_T_ERR_INVALID_INDEX);
    do {
        length = sizeof item;
        OK(MPI_T_enum_get_item(enumeration, --count, &found, item, &length));
    } while (found != value);
    return !strcmp(item, expected);
}

static void strings(void)
{
    char name[8] = "xxxxxxx";
    int index, length = 0;
    OK(MPI_T_cvar_get_index("STAUNCH_RAILS", &index));
    OK(MPI_T_cvar_get_info(index, name, &length, NULL, NULL, NULL, NULL, NULL, NULL, NULL));
    CHECK(length == 14 && name[0] == 'x');
    OK(MPI_T_cvar_get_info(index, NULL, &length, NULL, NULL, NULL, name, NULL, NULL, NULL));
    CHECK(length == 14 && name[0] == 'x');
    length = 4;
    OK(MPI_T_cvar_get_info(index, name, &length, NULL, NULL, NULL, NULL, NULL, NULL, NULL));
    CHECK(length == 14 && !memcmp(name, "STA\0x", 5));
}

/* Every variable is in one category, is found by its name, and can be read. */
static void listing(void)
{
    int categories, controls, counters, found, indices[256], count, length, class;
    char name[256], value[256];
    MPI_T_pvar_session session;
    OK(MPI_T_pvar_session_create(&session));
    OK(MPI_T_category_get_num(&categories));
    OK(MPI_T_cvar_get_num(&controls));
    OK(MPI_T_pvar_get_num(&counters));
    CHECK(counters > 0);
    for (int category = 0, cvars, pvars, inner; category < categories; category++) {
        length = sizeof name;
        OK(MPI_T_category_get_info(category, name, &length, NULL, NULL, &cvars, &pvars, &inner));
        OK(MPI_T_category_get_index(name, &found));
        CHECK(found == category && inner == 0);
        OK(MPI_T_category_get_cvars(category, 256, indices));
        for (int i = 0; i < cvars; i++, controls--) {
            length = sizeof name;
            OK(MPI_T_cvar_get_info(indices[i], name, &length, NULL, NULL, NULL, NULL, NULL, NULL, NULL));
            OK(MPI_T_cvar_get_index(name, &found));
            CHECK(found == indices[i]);
            OK(MPI_T_cvar_read(control(name), value));
        }
        OK(MPI_T_category_get_pvars(category, 256, indices));
        for (int i = 0; i < pvars; i++, counters--) {
            MPI_T_pvar_handle handle;
            Count number;
            length = sizeof name;
            OK(MPI_T_pvar_get_info(indices[i], name, &length, NULL, &class, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL));
            OK(MPI_T_pvar_get_index(name, class, &found));
            CHECK(found == indices[i]);
            OK(MPI_T_pvar_handle_alloc(session, found, NULL, &handle, &count));
            OK(MPI_T_pvar_read(session, handle, &number));
        }
    }
    CHECK(controls == 0 && counters == 0);
    OK(MPI_T_pvar_session_free(&session));
}

static MPI_T_pvar_handle meter(MPI_T_pvar_session session, const char *name, int class)
{
    MPI_T_pvar_handle handle;
    int index, count;
    OK(MPI_T_pvar_get_index(name, class, &index));
    OK(MPI_T_pvar_handle_alloc(session, index, NULL, &handle, &count));
    CHECK(count == 1);
    return handle;
}

static Count reading(MPI_T_pvar_session session, MPI_T_pvar_handle handle)
{
    Count count;
    OK(MPI_T_pvar_read(session, handle, &count));
    return count;
}

static void counting(void)
{
    MPI_T_pvar_session one, other;
    MPI_Request request;
    const char *rails = getenv("STAUNCH_RAILS"), *early = "engine.unexpected_messages";
    char name[64];
    int index;
    Count count = 100;
    snprintf(name, sizeof name, "%s.frames_sent", rails && *rails ? rails : "shm");
    OK(MPI_T_pvar_session_create(&one));
    OK(MPI_T_pvar_session_create(&other));
    MPI_T_pvar_handle frames = meter(one, name, MPI_T_PVAR_CLASS_COUNTER), copy = frames;
    for (int i = 0; i < 10; i++)
        OK(MPI_Sendrecv_replace(&index, 1, MPI_INT, 1 - rank, 0, 1 - rank, 0, WORLD, MPI_STATUS_IGNORE));
    CHECK(reading(one, frames) >= 10);

    /* The other rank sends nothing now. */
    MPI_T_pvar_handle first = meter(one, early, MPI_T_PVAR_CLASS_COUNTER);
    MPI_T_pvar_handle second = meter(other, early, MPI_T_PVAR_CLASS_COUNTER);
    MPI_T_pvar_handle held = meter(one, "engine.requests_held", MPI_T_PVAR_CLASS_LEVEL);
    OK(MPI_T_pvar_write(one, first, &count));
    OK(MPI_Issend(NULL, 0, MPI_INT, 0, 0, MPI_COMM_SELF, &request));
    OK(MPI_Probe(0, 0, MPI_COMM_SELF, MPI_STATUS_IGNORE));
    CHECK(reading(one, held) == 1 && reading(one, first) == 101);
    OK(MPI_T_pvar_readreset(one, first, &count));
    CHECK(count == 101 && reading(one, first) == 0);
    OK(MPI_T_pvar_write(one, first, &count));
    OK(MPI_T_pvar_reset(one, MPI_T_PVAR_ALL_HANDLES));
    CHECK(reading(one, first) == 0 && reading(one, held) == 1 && reading(other, second) == 1);
    OK(MPI_Recv(NULL, 0, MPI_INT, 0, 0, MPI_COMM_SELF, MPI_STATUS_IGNORE));
    OK(MPI_Wait(&request, MPI_STATUS_IGNORE));
    CHECK(reading(one, held) == 0);

    OK(MPI_T_pvar_start(one, MPI_T_PVAR_ALL_HANDLES));
    EXPECT_CLASS(MPI_T_pvar_stop(one, frames), MPI_T_ERR_PVAR_NO_STARTSTOP);
    EXPECT_CLASS(MPI_T_pvar_reset(one, held), MPI_T_ERR_PVAR_NO_WRITE);
    EXPECT_CLASS(MPI_T_pvar_read(other, frames, &count), MPI_T_ERR_INVALID_HANDLE);
    EXPECT_CLASS(MPI_T_pvar_read(one, MPI_T_PVAR_ALL_HANDLES, &count), MPI_T_ERR_INVALID_HANDLE);
    EXPECT_CLASS(MPI_T_pvar_read(one, frames, NULL), MPI_T_ERR_INVALID);
    EXPECT_CLASS(MPI_T_pvar_get_index(name, MPI_T_PVAR_CLASS_TIMER, &index), MPI_T_ERR_INVALID_NAME);
    OK(MPI_T_pvar_handle_free(one, &frames));
    CHECK(frames == MPI_T_PVAR_HANDLE_NULL);
    EXPECT_CLASS(MPI_T_pvar_read(one, copy, &count), MPI_T_ERR_INVALID_HANDLE);
    OK(MPI_T_pvar_session_free(&one));
    EXPECT_CLASS(MPI_T_pvar_read(one, first, &count), MPI_T_ERR_INVALID_SESSION);
}

int main(void)
{
    int number, before, after, provided;
    EXPECT_CLASS(MPI_T_cvar_get_num(&number), MPI_T_ERR_NOT_INITIALIZED);
    OK(MPI_T_init_thread(MPI_THREAD_MULTIPLE, &provided));
    CHECK(provided == MPI_THREAD_MULTIPLE);
    OK(MPI_T_init_thread(MPI_THREAD_SINGLE, &provided));
    OK(MPI_T_finalize());
    strings();
    CHECK(has_text("STAUNCH_DEADLINE", "45s") && has_text("STAUNCH_PARTITION", "majority"));
    MPI_T_cvar_handle level = control("staunch_ft_level");
    EXPECT_CLASS(MPI_T_cvar_read(level, &number), MPI_T_ERR_NOT_ACCESSIBLE);
    OK(MPI_T_category_changed(&before));

    OK(MPI_Init(NULL, NULL));
    OK(MPI_Comm_rank(WORLD, &rank));
    OK(MPI_T_category_changed(&after));
    CHECK(after != before && setenv("STAUNCH_DEADLINE", "1s", 1) == 0 && has_text("STAUNCH_DEADLINE", "45s"));
    CHECK(has_item("staunch_ft_level", "MPIX_FT_RETURN"));
    CHECK(has_item("staunch_survival_MPIX_ERR_PROC_FAILED", "MPIX_SURVIVES_ALL_BUT_PEER"));
    CHECK(has_item("staunch_survival_MPI_ERR_FILE", "MPIX_CANNOT_OCCUR"));
    EXPECT_CLASS(MPI_T_cvar_write(level, &number), MPI_T_ERR_CVAR_SET_NEVER);
    EXPECT_CLASS(MPI_T_cvar_get_index("STAUNCH_", &number), MPI_T_ERR_INVALID_NAME);
    EXPECT_CLASS(MPI_T_cvar_handle_alloc(-1, NULL, &level, &number), MPI_T_ERR_INVALID_INDEX);
    OK(MPI_T_event_get_num(&before));
    OK(MPI_T_source_get_num(&after));
    CHECK(before == 0 && after == 0);
    EXPECT_CLASS(MPI_T_source_get_timestamp(0, &(MPI_Count){0}), MPI_T_ERR_INVALID_INDEX);
    EXPECT_CLASS(MPI_T_event_get_index("any", &number), MPI_T_ERR_INVALID_NAME);
    EXPECT_CLASS(MPI_T_event_handle_free(NULL, NULL, NULL), MPI_T_ERR_INVALID_HANDLE);
    counting();
    OK(MPI_Finalize());

    listing();
    OK(MPI_T_finalize());
    EXPECT_CLASS(MPI_T_finalize(), MPI_T_ERR_NOT_INITIALIZED);
    OK(MPI_T_init_thread(MPI_THREAD_SINGLE, &provided));
    EXPECT_CLASS(MPI_T_cvar_read(level, &number), MPI_T_ERR_INVALID_HANDLE);
    return MPI_T_finalize();
}
