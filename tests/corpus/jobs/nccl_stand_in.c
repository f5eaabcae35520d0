// Stands in for CUDA and NCCL on a machine with no GPU. As with them, kernels and collectives are
// only queued, and the wait for them spins, under the same function names and with no system call.

#include <fcntl.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

enum { MOST_RANKS = 16 };
enum Collective { ALL_REDUCE, BROADCAST, KINDS };

static struct Shared {
  atomic_long entered[KINDS][MOST_RANKS];
  atomic_int values[2][MOST_RANKS];  // A rank is at most one all-reduce ahead of the others.
} * shared;
static int size, rank;
static double kernels_end;

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec + time.tv_nsec / 1e9;
}

int ncclCommInitRank(const char* path, int ranks, int own_rank) {
  int file = open(path, O_RDWR | O_CREAT, 0600);
  if (ranks > MOST_RANKS || file < 0 || ftruncate(file, sizeof *shared) != 0) return 1;
  shared = mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  close(file);
  size = ranks;
  rank = own_rank;
  return shared == MAP_FAILED;
}

void cudaLaunchKernel(int milliseconds) { kernels_end = now() + milliseconds / 1e3; }

void ncclAllReduce(int value) {
  shared->values[(shared->entered[ALL_REDUCE][rank] + 1) % 2][rank] = value;
  shared->entered[ALL_REDUCE][rank]++;
}

void ncclBroadcast(void) { shared->entered[BROADCAST][rank]++; }

int reduced_value(void) {
  int sum = 0;
  for (int peer = 0; peer < size; peer++) {
    sum += shared->values[shared->entered[ALL_REDUCE][rank] % 2][peer];
  }
  return sum;
}

static bool is_stream_empty(void) {
  for (int kind = 0; kind < KINDS; kind++) {
    for (int peer = 0; peer < size; peer++) {
      if (shared->entered[kind][peer] < shared->entered[kind][rank]) return false;
    }
  }
  return now() >= kernels_end;
}

void cuStreamSynchronize(void) {
  while (!is_stream_empty()) {
  }
}

void cudaStreamSynchronize(void) { cuStreamSynchronize(); }
