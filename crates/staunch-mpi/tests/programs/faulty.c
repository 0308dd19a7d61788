/* Has each kind of fault that Valgrind must report. */
#include <stdio.h>
#include <stdlib.h>

int main(void)
{
    for (int i = 0; i < 2; i++) {
        char *volatile bytes = malloc(1);
        // cppcheck-suppress arrayIndexOutOfBounds
        bytes[1] = 1;
        if (bytes[0] == 1)
            puts("by chance");
    }
    return 0;
}
