// MPI ranks, one of which has a fault: reduce FAULT RANK.
#include <mpi.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void fail(const char* fault) {
  if (strcmp(fault, "segfault") == 0) raise(SIGSEGV);
  fputs("error: the mesh has a hole\n", stderr);
  if (strcmp(fault, "abort") == 0) MPI_Abort(MPI_COMM_WORLD, 5);
  exit(3);
}

int main(int argc, char** argv) {
  int rank = 0;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  for (int step = 0;; ++step) {
    if (step == 3 && rank == atoi(argv[2])) fail(argv[1]);
    MPI_Barrier(MPI_COMM_WORLD);
    printf("step %d\n", step);
  }
}
