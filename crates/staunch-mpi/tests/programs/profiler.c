/* A profiler, as tools are written: it replaces MPI_Send, and calls the twin. */
#include <mpi.h>
#include <stdio.h>

int MPI_Send(const void *buf, int count, MPI_Datatype datatype, int dest, int tag, MPI_Comm comm)
{
    printf("profiled tag %d\n", tag);
    return PMPI_Send(buf, count, datatype, dest, tag, comm);
}
