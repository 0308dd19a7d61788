/* Derived datatypes: what they select, what they say of themselves, packing, and bad arguments.
 * run: -n 1 */
#include <pthread.h>

#include "check.h"

#define OK(call) EXPECT_CLASS(call, MPI_SUCCESS)
#define INTS(...) ((int[]){__VA_ARGS__})
#define COUNTS(...) ((MPI_Count[]){__VA_ARGS__})
#define AINTS(...) ((MPI_Aint[]){__VA_ARGS__})
#define SELF MPI_COMM_SELF

static MPI_Datatype type;

/* `type` takes these integers from an array, and has these bounds in integers. It is then freed. */
#define SELECTS(lb, extent, ...) selects(lb, extent, INTS(__VA_ARGS__), sizeof INTS(__VA_ARGS__))

static void selects(MPI_Aint lb, MPI_Aint extent, const int *indices, int bytes)
{
    int array[128], got[64], size;
    MPI_Aint found_lb, found_extent;
    for (int i = 0; i < 128; i++)
        array[i] = i - 64;
    MPI_Type_commit(&type);
    MPI_Type_size(type, &size);
    MPI_Type_get_extent(type, &found_lb, &found_extent);
    CHECK(size == bytes && found_lb == 4 * lb && found_extent == 4 * extent);
    OK(MPI_Sendrecv(array + 64, 1, type, 0, 0, got, 64, MPI_INT, 0, 0, SELF, MPI_STATUS_IGNORE));
    CHECK(!memcmp(got, indices, bytes));
    OK(MPI_Type_free(&type));
    CHECK(type == MPI_DATATYPE_NULL);
}

static void constructors(void)
{
    MPI_Type_contiguous(3, MPI_INT, &type), SELECTS(0, 3, 0, 1, 2);
    MPI_Type_vector(2, 2, -3, MPI_INT, &type), SELECTS(-3, 5, 0, 1, -3, -2);
    MPI_Type_create_hvector_c(2, 1, 12, MPI_INT, &type), SELECTS(0, 4, 0, 3);
    MPI_Type_indexed(3, INTS(2, 0, 1), INTS(4, 30, -1), MPI_INT, &type), SELECTS(-1, 7, 4, 5, -1);
    MPI_Type_create_hindexed(2, INTS(1, 2), AINTS(8, 16), MPI_INT, &type), SELECTS(2, 4, 2, 4, 5);
    MPI_Type_create_indexed_block_c(2, 1, COUNTS(1, 0), MPI_2INT, &type), SELECTS(0, 4, 2, 3, 0, 1);
    MPI_Type_create_hindexed_block(2, 1, AINTS(4, 20), MPI_INT, &type), SELECTS(1, 5, 1, 5);
    MPI_Type_create_struct(2, INTS(1, 1), AINTS(0, 8), (MPI_Datatype[]){MPI_DOUBLE, MPI_INT}, &type);
    SELECTS(0, 4, 0, 1, 2);
    MPI_Type_create_resized(MPI_INT, -8, 20, &type), SELECTS(-2, 5, 0);
    MPI_Type_dup(MPI_2INT, &type), SELECTS(0, 2, 0, 1);
    MPI_Type_create_subarray(2, INTS(3, 4), INTS(2, 2), INTS(1, 2), MPI_ORDER_C, MPI_INT, &type);
    SELECTS(0, 12, 6, 7, 10, 11);
    MPI_Type_create_subarray(2, INTS(3, 4), INTS(2, 2), INTS(1, 2), MPI_ORDER_FORTRAN, MPI_INT, &type);
    SELECTS(0, 12, 7, 8, 10, 11);
    int *ways = INTS(MPI_DISTRIBUTE_BLOCK, MPI_DISTRIBUTE_CYCLIC), *runs = INTS(MPI_DISTRIBUTE_DFLT_DARG, 2);
    MPI_Type_create_darray(4, 1, 2, INTS(3, 7), ways, runs, INTS(2, 2), MPI_ORDER_C, MPI_INT, &type);
    SELECTS(0, 21, 2, 3, 6, 9, 10, 13);
    MPI_Type_create_darray(4, 2, 2, INTS(3, 7), ways, runs, INTS(2, 2), MPI_ORDER_FORTRAN, MPI_INT, &type);
    SELECTS(0, 21, 2, 5, 14, 17);
}

static void contents(void)
{
    int i, a, d, combiner, integers[4];
    MPI_Count large[4], counts[4];
    MPI_Aint addresses[1];
    MPI_Datatype inner, back;
    MPI_Type_create_hvector(2, 3, 40, MPI_FLOAT, &inner);
    MPI_Type_vector_c(1000000000, 1, 2, inner, &type);
    MPI_Type_free(&inner);
    MPI_Type_size(type, &i);
    MPI_Type_size_c(type, large);
    CHECK(i == MPI_UNDEFINED && large[0] == 24000000000);
    EXPECT_CLASS(MPI_Type_get_envelope(type, &i, &a, &d, &combiner), MPI_ERR_TYPE);
    MPI_Type_get_envelope_c(type, counts, counts + 1, counts + 2, counts + 3, &combiner);
    CHECK(combiner == MPI_COMBINER_VECTOR && !memcmp(counts, COUNTS(0, 0, 3, 1), sizeof counts));
    EXPECT_CLASS(MPI_Type_get_contents_c(type, 0, 0, 2, 1, NULL, NULL, large, &inner), MPI_ERR_ARG);
    OK(MPI_Type_get_contents_c(type, 0, 0, 4, 1, NULL, NULL, large, &inner));
    CHECK(large[0] == 1000000000 && large[1] == 1 && large[2] == 2);
    OK(MPI_Type_get_contents(inner, 4, 1, 1, integers, addresses, &back));
    CHECK(integers[0] == 2 && integers[1] == 3 && addresses[0] == 40 && back == MPI_FLOAT);
    OK(MPI_Type_free(&inner));
    OK(MPI_Type_free(&type));

    MPI_Type_create_f90_real(10, MPI_UNDEFINED, &type);
    MPI_Type_create_f90_real(10, MPI_UNDEFINED, &back);
    MPI_Type_size(type, &i);
    CHECK(type == back && i == 8);
    EXPECT_CLASS(MPI_Type_free(&type), MPI_ERR_TYPE);
    MPI_Type_match_size(MPI_TYPECLASS_COMPLEX, 16, &type);
    MPI_Type_get_value_index(MPI_SHORT, MPI_INT, &back);
    CHECK(type == MPI_COMPLEX16 && back == MPI_SHORT_INT);
}

static int count_deletion(MPI_Datatype owner, int key, void *value, void *state)
{
    (void)key, (void)state;
    ++*(int *)value;
    return MPI_Type_size(owner, &key);
}

static void names_and_attributes(void)
{
    char name[MPI_MAX_OBJECT_NAME];
    int length, key, flag, deleted = 0, *found;
    MPI_Datatype copy;
    MPI_Type_get_name(MPI_LONG_DOUBLE_INT, name, &length);
    CHECK(!strcmp(name, "MPI_LONG_DOUBLE_INT") && length == 19);
    MPI_Type_contiguous(2, MPI_INT, &type);
    MPI_Type_set_name(type, " pair  ");
    MPI_Type_get_name(type, name, &length);
    CHECK(!strcmp(name, " pair"));
    MPI_Type_create_keyval(MPI_TYPE_DUP_FN, count_deletion, &key, NULL);
    MPI_Type_set_attr(type, key, &deleted);
    MPI_Type_dup(type, &copy);
    MPI_Type_get_attr(copy, key, &found, &flag);
    MPI_Type_get_name(copy, name, &length);
    CHECK(flag && found == &deleted && length == 0);
    OK(MPI_Type_free_keyval(&key));
    OK(MPI_Type_free(&copy));
    OK(MPI_Type_free(&type));
    CHECK(deleted == 2);
}

static void short_messages(void)
{
    int got[8] = {0}, count;
    MPI_Status status;
    MPI_Type_vector(2, 1, 2, MPI_INT, &type);
    MPI_Type_commit(&type);
    OK(MPI_Sendrecv(INTS(1, 2, 3), 3, MPI_INT, 0, 0, got, 2, type, 0, 0, SELF, &status));
    CHECK(!memcmp(got, INTS(1, 0, 2, 3, 0, 0, 0, 0), sizeof got));
    MPI_Get_count(&status, type, &count), CHECK(count == MPI_UNDEFINED);
    MPI_Get_elements(&status, type, &count), CHECK(count == 3);
    MPI_Get_elements(&status, MPI_DOUBLE, &count), CHECK(count == MPI_UNDEFINED);
    MPI_Status_set_elements(&status, MPI_SHORT_INT, 3);
    MPI_Get_count(&status, MPI_BYTE, &count), CHECK(count == 8);
    MPI_Count large;
    MPI_Status_set_elements_c(&status, type, 1L << 40);
    MPI_Get_count(&status, type, &count), CHECK(count == MPI_UNDEFINED);
    MPI_Get_count_c(&status, type, &large), CHECK(large == 1L << 39);
    MPI_Type_free(&type);
}

static void packing(void)
{
    static long far = -2;
    long double near = -1.5L;
    MPI_Aint places[2], position = 0, size;
    unsigned char bytes[40];
    int at = 1;
    MPI_Get_address(&far, places), MPI_Get_address(&near, places + 1);
    MPI_Type_create_struct(2, INTS(1, 1), places, (MPI_Datatype[]){MPI_LONG, MPI_LONG_DOUBLE}, &type);
    MPI_Type_commit(&type);
    EXPECT_CLASS(MPI_Pack(MPI_BOTTOM, 1, type, bytes, 24, &at, SELF), MPI_ERR_TRUNCATE);
    EXPECT_CLASS(MPI_Pack(MPI_BOTTOM, 1, type, NULL, 9999, &(int){5000}, SELF), MPI_ERR_BUFFER);
    OK(MPI_Pack(MPI_BOTTOM, 1, type, bytes, 25, &at, SELF));
    CHECK(at == 25);
    at = 1, far = 0, near = 0;
    OK(MPI_Unpack(bytes, 25, &at, MPI_BOTTOM, 1, type, SELF));
    CHECK(at == 25 && far == -2 && near == -1.5L);

    MPI_Pack_external_size("external32", 1, type, &size);
    OK(MPI_Pack_external("external32", MPI_BOTTOM, 1, type, bytes, size, &position));
    CHECK(position == 20 && !memcmp(bytes, (unsigned char[20]){255, 255, 255, 254, 0xbf, 0xff, 0x80}, 20));
    position = 0, far = 0, near = 0;
    OK(MPI_Unpack_external("external32", bytes, size, &position, MPI_BOTTOM, 1, type));
    CHECK(far == -2 && near == -1.5L);
    EXPECT_CLASS(MPI_Pack_external_size("native", 1, type, &size), MPI_ERR_UNSUPPORTED_DATAREP);
    MPI_Type_free(&type);
}

static void bad_arguments(void)
{
    int word = 0;
    MPI_Datatype freed = MPI_INT;
    EXPECT_CLASS(MPI_Type_free(&freed), MPI_ERR_TYPE);
    MPI_Type_contiguous(1, MPI_INT, &type);
    EXPECT_CLASS(MPI_Pack(&word, 1, type, &word, 4, &word, SELF), MPI_ERR_TYPE);
    EXPECT_CLASS(MPI_Pack(&word, 1, MPI_INT, NULL, 9000, INTS(8000), SELF), MPI_ERR_BUFFER);
    freed = type;
    MPI_Type_free(&type);
    EXPECT_CLASS(MPI_Type_free(&freed), MPI_ERR_TYPE);
    EXPECT_CLASS(MPI_Type_contiguous(1, freed, &type), MPI_ERR_TYPE);
    EXPECT_CLASS(MPI_Type_contiguous(-1, MPI_INT, &type), MPI_ERR_COUNT);
    EXPECT_CLASS(MPI_Type_contiguous_c(INT64_MAX, MPI_INT, &type), MPI_ERR_COUNT);
    EXPECT_CLASS(MPI_Type_contiguous(1, MPI_INT, NULL), MPI_ERR_ARG);
    EXPECT_CLASS(MPI_Type_vector(1, -1, 1, MPI_INT, &type), MPI_ERR_ARG);
    EXPECT_CLASS(MPI_Type_indexed(1, NULL, INTS(0), MPI_INT, &type), MPI_ERR_ARG);
    EXPECT_CLASS(MPI_Type_create_subarray(1, INTS(4), INTS(2), INTS(3), MPI_ORDER_C, MPI_INT, &type), MPI_ERR_ARG);
    EXPECT_CLASS(MPI_Type_create_darray(2, 0, 1, INTS(9), INTS(MPI_DISTRIBUTE_BLOCK), INTS(4), INTS(2), MPI_ORDER_C,
                                        MPI_INT, &type), MPI_ERR_ARG);
    EXPECT_CLASS(MPI_Type_create_f90_integer(39, &type), MPI_ERR_ARG);
    EXPECT_CLASS(MPI_Get_count(MPI_STATUS_IGNORE, MPI_INT, &word), MPI_ERR_ARG);
    CHECK(type == MPI_DATATYPE_NULL);
}

static void *free_type(void *handle)
{
    OK(MPI_Type_free(handle));
    return NULL;
}

/* Each keeps the one before for MPI_Type_get_contents, and the last free releases them all. */
static void long_chain(void)
{
    MPI_Datatype last, next;
    OK(MPI_Type_contiguous(0, MPI_INT, &last));
    for (int i = 0; i < 5000; i++, last = next) {
        OK(MPI_Type_contiguous(0, last, &next));
        OK(MPI_Type_free(&last));
    }
    pthread_attr_t small_stack;
    pthread_t thread;
    CHECK(!pthread_attr_init(&small_stack) && !pthread_attr_setstacksize(&small_stack, 128 << 10));
    CHECK(!pthread_create(&thread, &small_stack, free_type, &last) && !pthread_join(thread, NULL));
    CHECK(last == MPI_DATATYPE_NULL);
}

int main(int argc, char **argv)
{
    int provided;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_SERIALIZED, &provided);
    MPI_Comm_set_errhandler(SELF, MPI_ERRORS_RETURN);
    constructors();
    contents();
    names_and_attributes();
    short_messages();
    packing();
    bad_arguments();
    long_chain();
    return MPI_Finalize();
}
