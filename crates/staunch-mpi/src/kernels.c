/* Reductions on the floating types that Rust lacks. They treat NaNs and zeros as the engine's do.
 * Elements may lie at any alignment, and a pair has no padding. */
#include <math.h>
#include <stddef.h>
#include <string.h>

typedef void loop(const char *left, const char *right, char *into, size_t bytes);

/* The columns of the table. */
enum { SUM, PRODUCT, MIN, MAX, MINLOC, MAXLOC, OPERATORS };

/* The statements that follow `type` turn `a` into the result of `a` and `b`. */
#define LOOP(name, type, ...)                                                       \
    static void name(const char *left, const char *right, char *into, size_t bytes) \
    {                                                                               \
        for (size_t at = 0; bytes - at >= sizeof(type); at += sizeof(type)) {       \
            type a, b;                                                              \
            memcpy(&a, left + at, sizeof a);                                        \
            memcpy(&b, right + at, sizeof b);                                       \
            __VA_ARGS__;                                                            \
            memcpy(into + at, &a, sizeof a);                                        \
        }                                                                           \
    }

/* A store may leave a long double's padding undefined, and every rank must get the same bits. */
#if __LDBL_MANT_DIG__ == 64
#define CLEAR_PADDING(x) memset((char *)&(x) + 10, 0, sizeof(long double) - 10)
#else
#define CLEAR_PADDING(x) (void)0
#endif
#define NO_PADDING(x) (void)0

#define BELOW(x, y) (x < y || (x == y && signbit((double)x) && !signbit((double)y)))
#define FAMILY(name, real, tidy)                                                                   \
    typedef struct { real re, im; } name##_complex;                                                \
    LOOP(name##_sum, real, a += b; tidy(a))                                                        \
    LOOP(name##_product, real, a *= b; tidy(a))                                                    \
    LOOP(name##_min, real, a = a != a || b != b ? (real)NAN : BELOW(b, a) ? b : a; tidy(a))        \
    LOOP(name##_max, real, a = a != a || b != b ? (real)NAN : BELOW(a, b) ? b : a; tidy(a))        \
    LOOP(name##_complex_sum, name##_complex, a.re += b.re; a.im += b.im; tidy(a.re); tidy(a.im))   \
    LOOP(name##_complex_product, name##_complex, real re = a.re * b.re - a.im * b.im;              \
         a.im = a.re * b.im + a.im * b.re; a.re = re; tidy(a.re); tidy(a.im))
#define ROWS(row, name)                                           \
    [row] = {name##_sum, name##_product, name##_min, name##_max}, \
    [row + 1] = {name##_complex_sum, name##_complex_product},

FAMILY(extended, long double, CLEAR_PADDING)
#ifdef __FLT16_MANT_DIG__
FAMILY(half, _Float16, NO_PADDING)
#endif
#if __LDBL_MANT_DIG__ == 113
FAMILY(quadruple, long double, NO_PADDING)
#else
FAMILY(quadruple, __float128, NO_PADDING)
#endif

typedef struct __attribute__((packed)) {
    long double value;
    int index;
} located;

#define WINS(x, beats, y) (x.value beats y.value || (x.value != x.value && y.value == y.value))
#define LOCATE(beats) \
    if (WINS(b, beats, a) || (!WINS(a, beats, b) && b.index < a.index)) memcpy(&a, &b, sizeof a)
LOOP(located_min, located, LOCATE(<))
LOOP(located_max, located, LOCATE(>))

/* Its rows are those that the table of datatypes names. A null loop is an undefined operation. */
loop *const staunch_kernels[7][OPERATORS] = {
    ROWS(0, extended)
    [2] = {[MINLOC] = located_min, [MAXLOC] = located_max},
#ifdef __FLT16_MANT_DIG__
    ROWS(3, half)
#endif
    ROWS(5, quadruple)
};
