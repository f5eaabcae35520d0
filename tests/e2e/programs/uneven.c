// Ranks that meet at each step. `uneven SLOW` gives rank SLOW more work than the others.
// With -DWITH_MPI they meet in MPI_Allreduce. Otherwise rank 0 is a hub for plain sockets.
#include <arpa/inet.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

int rank;

#ifdef WITH_MPI
#include <mpi.h>

void join(void) {
  MPI_Init(NULL, NULL);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
}

void meet(void) {
  int one = 1, sum;
  MPI_Allreduce(&one, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
}
#else
int peers[64], count;

void join(void) {
  struct sockaddr_in hub = {AF_INET, htons(atoi(getenv("MASTER_PORT"))), {htonl(INADDR_LOOPBACK)}};
  int yes = 1, own = socket(AF_INET, SOCK_STREAM, 0);
  rank = atoi(getenv("RANK"));
  setsockopt(own, IPPROTO_TCP, TCP_NODELAY, &yes, sizeof yes);
  if (rank > 0) {
    while (connect(own, (struct sockaddr*)&hub, sizeof hub) != 0) usleep(10000);
    peers[count++] = own;
    return;
  }
  if (bind(own, (struct sockaddr*)&hub, sizeof hub) != 0 || listen(own, 64) != 0) exit(3);
  while (count + 1 < atoi(getenv("WORLD_SIZE"))) peers[count++] = accept(own, NULL, NULL);
}

void meet(void) {
  char byte = 0;
  if (rank > 0 && write(peers[0], &byte, 1) != 1) exit(4);
  for (int i = 0; i < count; ++i)
    if (read(peers[i], &byte, 1) != 1) exit(5);
  for (int i = 0; rank == 0 && i < count; ++i)
    if (write(peers[i], &byte, 1) != 1) exit(6);
}
#endif

void solve(void) {
  for (volatile int i = 0; i < 5000000; ++i) continue;
}

void augment(void) {
  for (volatile int i = 0; i < 30000000; ++i) continue;
}

int main(int argc, char** argv) {
  join();
  meet();
  puts("ready");
  fflush(stdout);
  for (;;) {
    solve();
    if (argc > 1 && rank == atoi(argv[1])) augment();
    meet();
  }
}
