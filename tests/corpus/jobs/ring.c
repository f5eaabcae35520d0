// Ranks that pass a token round a ring of FIFOs, or given `socket`, of Unix sockets.

#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include "scenario.h"

static int from_left, to_right;

static struct sockaddr_un address_of(int rank) {
  struct sockaddr_un address = {.sun_family = AF_UNIX};
  snprintf(address.sun_path, sizeof address.sun_path, "link.%d", rank);
  return address;
}

static void join_by_sockets(struct sockaddr_un own, struct sockaddr_un right) {
  int listener = socket(AF_UNIX, SOCK_STREAM, 0);
  require(bind(listener, (void*)&own, sizeof own) == 0 && listen(listener, 1) == 0, "listen");
  to_right = socket(AF_UNIX, SOCK_STREAM, 0);
  while (connect(to_right, (void*)&right, sizeof right) != 0) usleep(20000);
  from_left = accept(listener, NULL, NULL);
}

static void join_by_fifos(const char* own, const char* right) {
  mkfifo(own, 0600);
  mkfifo(right, 0600);
  from_left = open(own, O_RDONLY | O_NONBLOCK);
  to_right = open(right, O_WRONLY);
  // Until the left neighbour has opened its end, a read would find the end of the file.
  int waiting = open(own, O_RDONLY);
  close(from_left);
  from_left = waiting;
}

static char pass_token(int rank, char token) {
  if (rank == 0) require(write(to_right, &token, 1) == 1, "write");
  char received;
  require(read(from_left, &received, 1) == 1, "read");
  if (rank != 0) require(write(to_right, &received, 1) == 1, "write");
  return received;
}

int main(int argc, char** argv) {
  int rank = atoi(getenv("RANK"));
  struct sockaddr_un own = address_of(rank);
  struct sockaddr_un right = address_of((rank + 1) % atoi(getenv("WORLD_SIZE")));
  if (argc > 1 && strcmp(argv[1], "socket") == 0) {
    join_by_sockets(own, right);
  } else {
    join_by_fifos(own.sun_path, right.sun_path);
  }
  start_monitor();
  for (int step = 0; pass_token(rank, step < 2 * STEPS); step++) {
    relax();
    usleep(100000);
    if (step == STEPS && is_actor(rank)) act(begin());
  }
}
