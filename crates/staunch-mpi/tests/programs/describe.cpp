// Prints what a header's names mean. The header comes before this, and describe_names after.
#include <cstddef>
#include <cstdio>
#include <typeinfo>

#define TYPE(it) std::printf("%s: %s\n", #it, typeid(it).name())
// The plus makes an int of an enumerator, which is what it is in C.
#define CONSTANT(it) std::printf("%s: %s = %lld\n", #it, typeid(+it).name(), (long long)it)
#define LAYOUT(type) std::printf("%s: size %zu, alignment %zu\n", #type, sizeof(type), alignof(type))
#define FIELD(it) \
    std::printf("%s: %s at %zu\n", #it, typeid(MPI_Status().it).name(), offsetof(MPI_Status, it))

void describe_names();

int main()
{
    LAYOUT(MPI_Status);
    LAYOUT(MPI_T_cb_safety);
    LAYOUT(MPI_T_source_order);
    FIELD(MPI_SOURCE);
    FIELD(MPI_TAG);
    FIELD(MPI_ERROR);
    FIELD(MPI_internal);
    describe_names();
}
