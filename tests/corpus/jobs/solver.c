// An MPI program whose ranks agree at each step on whether to go on.

#include <mpi.h>

#include "scenario.h"

static void flush_results(void) {
  MPI_Barrier(MPI_COMM_WORLD);  // hang: flush_results, rank 1
}

int main(int argc, char** argv) {
  int rank;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  start_monitor();
  double end = 0;
  for (long step = 0, is_done = 0; !is_done; step++) {
    // A steady job does little between its collectives, so it is nearly always inside one.
    if (!is_action("steady")) usleep(100000);
    if (step == STEPS && is_actor(rank)) {
      end = begin();
      act(end);
      if (is_action("flush_results")) flush_results();
    }
    is_done = end != 0 && step > 2 * STEPS && now() > end;
    MPI_Allreduce(MPI_IN_PLACE, &is_done, 1, MPI_LONG, MPI_MAX, MPI_COMM_WORLD);
  }
  MPI_Finalize();
}
