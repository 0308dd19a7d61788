/* Predefined operations on each kind of type, the program's own operations, and bad arguments.
 * run: -n 1
 * run: -n 3
 * run: -n 4 */
#include <complex.h>
#include <math.h>
#include <stdbool.h>

#include "check.h"

#define OK(call) EXPECT_CLASS(call, MPI_SUCCESS)
#define WORLD MPI_COMM_WORLD
static int rank, size;

/* Each rank `r` gives `operand`, and `fold` combines the result so far, `a`, with the next, `b`. */
#define REDUCES(T, type, op, operand, fold)                  \
    do {                                                     \
        int r = rank;                                        \
        T in[2], out[3] = {0, 0, 1};                         \
        memset(in, 0, sizeof in); /* Padding is sent too. */ \
        in[0] = operand, in[1] = operand;                    \
        OK(MPI_Allreduce(in, out, 2, type, op, WORLD));      \
        r = 0;                                               \
        T a = operand;                                       \
        for (r = 1; r < size; r++) {                         \
            T b = operand;                                   \
            a = fold;                                        \
        }                                                    \
        CHECK(out[0] == a && out[1] == a && out[2] == 1);    \
    } while (0)
#define ARITHMETIC(T, type, x) REDUCES(T, type, MPI_SUM, x, a + b); REDUCES(T, type, MPI_PROD, x, a * b)
#define REAL(T, type) ARITHMETIC(T, type, r + 2); \
    REDUCES(T, type, MPI_MIN, (T)(r - 1), a < b ? a : b); REDUCES(T, type, MPI_MAX, (T)(r - 1), a > b ? a : b)
#define LOGICAL(T, type) REDUCES(T, type, MPI_LAND, r != 1, a && b); \
    REDUCES(T, type, MPI_LOR, r == 1, a || b); REDUCES(T, type, MPI_LXOR, r < 3, !a != !b)
#define BITWISE(T, type) REDUCES(T, type, MPI_BAND, r + 5, a & b); \
    REDUCES(T, type, MPI_BOR, r + 5, a | b); REDUCES(T, type, MPI_BXOR, r + 5, a ^ b)
#define INTEGER(T, type) REAL(T, type); LOGICAL(T, type); BITWISE(T, type)

/* The padding of the result keeps what it held. */
#define PAIR(V, J, type)                                                      \
    for (int count = 1; count < 3; count++) {                                 \
        struct { V value; J index; } in[3], out[3], want[3];                  \
        memset(in, 1, sizeof in), memset(out, 2, sizeof out), memset(want, 2, sizeof want); \
        for (int i = 0; i < count; i++) {                                     \
            in[i].value = -(rank / 2), in[i].index = rank;                    \
            int least = (size - 1) / 2;                                       \
            OK(MPI_Allreduce(in, out, i + 1, type, MPI_MAXLOC, WORLD));       \
            CHECK(out[i].value == 0 && out[i].index == 0);                    \
            OK(MPI_Allreduce(in, out, i + 1, type, MPI_MINLOC, WORLD));       \
            CHECK(out[i].value == -least && out[i].index == 2 * least);       \
        }                                                                     \
        for (int i = 0; i < count; i++)                                       \
            memset(&out[i].value, 2, sizeof(V)), memset(&out[i].index, 2, sizeof(J)); \
        CHECK(!memcmp(out, want, sizeof out));                                \
    }

static void predefined(void)
{
    INTEGER(signed char, MPI_SIGNED_CHAR); INTEGER(unsigned char, MPI_UNSIGNED_CHAR); INTEGER(char, MPI_CHAR);
    INTEGER(short, MPI_SHORT); INTEGER(unsigned short, MPI_UNSIGNED_SHORT);
    INTEGER(int, MPI_INT); INTEGER(unsigned, MPI_UNSIGNED);
    INTEGER(long, MPI_LONG); INTEGER(unsigned long, MPI_UNSIGNED_LONG);
    INTEGER(int64_t, MPI_INT64_T); INTEGER(uint64_t, MPI_UINT64_T); INTEGER(__int128, MPI_INTEGER16);
    REAL(float, MPI_FLOAT); REAL(double, MPI_DOUBLE); REAL(long double, MPI_LONG_DOUBLE);
#ifdef __FLT16_MANT_DIG__
    REAL(_Float16, MPI_REAL2);
#endif
#ifdef __SIZEOF_FLOAT128__
    REAL(__float128, MPI_REAL16);
#endif
    ARITHMETIC(float complex, MPI_C_FLOAT_COMPLEX, r + 2 * I);
    ARITHMETIC(double complex, MPI_C_DOUBLE_COMPLEX, r + 2 * I);
    ARITHMETIC(long double complex, MPI_C_LONG_DOUBLE_COMPLEX, r + 2 * I);
    LOGICAL(bool, MPI_C_BOOL); LOGICAL(int, MPI_LOGICAL); BITWISE(unsigned char, MPI_BYTE);
    PAIR(float, int, MPI_FLOAT_INT) PAIR(double, int, MPI_DOUBLE_INT) PAIR(long, int, MPI_LONG_INT)
    PAIR(int, int, MPI_2INT) PAIR(short, int, MPI_SHORT_INT) PAIR(long double, int, MPI_LONG_DOUBLE_INT)
    PAIR(float, float, MPI_2REAL) PAIR(double, double, MPI_2DOUBLE_PRECISION)

    long double odd[] = {NAN, -0.0L, 1}, other[] = {1, 0.0L, NAN};
    OK(MPI_Reduce_local(odd, other, 3, MPI_LONG_DOUBLE, MPI_MIN));
    CHECK(isnan(other[0]) && signbit(other[1]) && isnan(other[2]));
}

/* Digits, which are joined in rank order. A datatype with gaps has only `value` and `scale`. */
typedef struct {
    int before, value, between, scale;
} Digits;

static MPI_Datatype digits_type;

static void join_c(void *in, void *inout, MPI_Count *len, MPI_Datatype *type)
{
    int bytes;
    OK(MPI_Type_size(*type, &bytes));
    CHECK(*type == digits_type && bytes >= 8);
    for (Digits *left = in, *right = inout; right < (Digits *)inout + *len; left++, right++) {
        right->value += left->value * right->scale;
        right->scale *= left->scale;
    }
}

static void join(void *in, void *inout, int *len, MPI_Datatype *type) { join_c(in, inout, &(MPI_Count){*len}, type); }

static int joined(int ranks) { return ranks ? joined(ranks - 1) * 10 + ranks : 0; }

static void own(int count, int has_gaps, int is_large)
{
    MPI_Datatype fields, type;
    MPI_Op op;
    MPI_Request request;
    int commutes;
    MPI_Type_indexed(2, (int[]){has_gaps ? 1 : 3, 1}, (int[]){has_gaps, 3}, MPI_INT, &fields);
    MPI_Type_create_resized(fields, 0, sizeof(Digits), &type);
    MPI_Type_free(&fields);
    MPI_Type_commit(&type);
    digits_type = type;
    OK(is_large ? MPI_Op_create_c(join_c, 0, &op) : MPI_Op_create(join, 0, &op));
    MPI_Op_commutative(op, &commutes);
    CHECK(!commutes);

    Digits *in = calloc(count * size, sizeof *in), *out = calloc(count, sizeof *out);
    for (int i = 0; i < count * size; i++)
        in[i] = (Digits){has_gaps, rank + 1, has_gaps, 10};
#define EXPECT(digits) for (int i = 0; i < count; i++) CHECK(out[i].value == (digits) && !out[i].before && !out[i].between)
    OK(MPI_Scan(in, out, count, type, op, WORLD));
    EXPECT(joined(rank + 1));
    OK(MPI_Reduce_scatter_block(in, out, count, type, op, WORLD));
    EXPECT(joined(size));
    OK(MPI_Reduce_local(out, in, count, type, op));
    CHECK(in[count - 1].value == joined(size) * 10 + rank + 1);
    for (int i = 0; i < count; i++)
        out[i] = (Digits){0, rank + 1, 0, 10};
    OK(MPI_Iallreduce(MPI_IN_PLACE, out, count, type, op, WORLD, &request));
    MPI_Type_free(&type);
    MPI_Op_free(&op);
    OK(MPI_Wait(&request, MPI_STATUS_IGNORE));
    EXPECT(joined(size));
    EXPECT_CLASS(MPI_Type_size(digits_type, &commutes), MPI_ERR_TYPE);
    free(in), free(out);
}

/* None of these takes a turn in the sequence of collectives. */
static void bad_arguments(void)
{
    int a[8] = {0}, b[8] = {0}, zeros[8] = {0}, ones[] = {1, 1, 1, 1};
    MPI_Op op = MPI_SUM;
    MPI_Datatype loose;
    MPI_Request request;
    MPI_Type_contiguous(1, MPI_INT, &loose);
    EXPECT_CLASS(MPI_Allreduce(a, b, 1, MPI_FLOAT, MPI_BAND, WORLD), MPI_ERR_OP);
    EXPECT_CLASS(MPI_Allreduce(a, b, 1, MPI_C_LONG_DOUBLE_COMPLEX, MPI_MAX, WORLD), MPI_ERR_OP);
    EXPECT_CLASS(MPI_Allreduce(a, b, 1, MPI_INT, MPI_MAXLOC, WORLD), MPI_ERR_OP);
    EXPECT_CLASS(MPI_Allreduce(a, b, 1, MPI_INT, MPI_REPLACE, WORLD), MPI_ERR_OP);
    EXPECT_CLASS(MPI_Allreduce(a, b, 1, MPI_INT, MPI_OP_NULL, WORLD), MPI_ERR_OP);
    EXPECT_CLASS(MPI_Allreduce(a, b, -1, MPI_INT, op, WORLD), MPI_ERR_COUNT);
    EXPECT_CLASS(MPI_Allreduce_c(a, b, INT64_MAX, MPI_INT, op, WORLD), MPI_ERR_COUNT);
    EXPECT_CLASS(MPI_Allreduce(a, b, 1, loose, op, WORLD), MPI_ERR_TYPE);
    EXPECT_CLASS(MPI_Allreduce(a, a, 1, MPI_INT, op, WORLD), MPI_ERR_BUFFER);
    EXPECT_CLASS(MPI_Allreduce(NULL, b, 1, MPI_INT, op, WORLD), MPI_ERR_BUFFER);
    EXPECT_CLASS(MPI_Allreduce(a, MPI_IN_PLACE, 1, MPI_INT, op, WORLD), MPI_ERR_BUFFER);
    EXPECT_CLASS(MPI_Iallreduce(a, b, 1, MPI_INT, op, WORLD, NULL), MPI_ERR_ARG);
    EXPECT_CLASS(MPI_Bcast(a, 1, MPI_INT, size, WORLD), MPI_ERR_ROOT);
    EXPECT_CLASS(MPI_Bcast(a, 1, MPI_INT, MPI_ROOT, WORLD), MPI_ERR_ROOT);
    EXPECT_CLASS(MPI_Barrier(MPI_COMM_NULL), MPI_ERR_COMM);
    EXPECT_CLASS(MPI_Allgather(a, 2, MPI_INT, b, 1, MPI_INT, WORLD), MPI_ERR_TRUNCATE);
    EXPECT_CLASS(MPI_Allgatherv(a, 1, MPI_INT, b, NULL, zeros, MPI_INT, WORLD), MPI_ERR_ARG);
    if (size > 1)
        EXPECT_CLASS(MPI_Allgatherv_init(a, 1, MPI_INT, b, ones, zeros, MPI_INT, WORLD, MPI_INFO_NULL, &request),
                     MPI_ERR_ARG);
    EXPECT_CLASS(MPI_Op_free(&op), MPI_ERR_OP);
    EXPECT_CLASS(MPI_Op_create(NULL, 1, &op), MPI_ERR_ARG);
    MPI_Type_free(&loose);
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &size);
    bad_arguments();
    predefined();
    for (int kind = 0; kind < 8; kind++)
        own(kind & 4 ? 20000 : 1, kind & 1, kind & 2);
    return MPI_Finalize();
}
