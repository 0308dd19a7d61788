/* Programs written for Open MPI look here for ULFM. All of it is in mpi.h. */
#include "mpi.h"
