// What scenario.py is to the jobs in Python, with the actions that the jobs in C share.
#pragma once

#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum { STEPS = 10, CELLS = 4096 };

static double grid[CELLS];
static volatile bool is_halo_ready;

static void require(bool is_fine, const char* what) {
  if (is_fine) return;
  perror(what);
  exit(1);
}

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_REALTIME, &time);
  return time.tv_sec + time.tv_nsec / 1e9;
}

static bool is_action(const char* name) { return strcmp(getenv("CORPUS_ACTION"), name) == 0; }

static bool is_actor(int rank) { return atoi(getenv("CORPUS_RANK")) == rank; }

// Notes that the hang or the long phase begins now, and returns when the phase ends.
static double begin(void) {
  FILE* file = fopen("began", "w");
  require(file, "began");
  fprintf(file, "%f\n", now());
  fclose(file);
  return now() + atof(getenv("CORPUS_PHASE"));
}

static void* monitor(void* unused) {
  for (;; sleep(1)) {
    printf("alive at %.0f\n", now());
    fflush(stdout);
  }
  return unused;
}

static void start_monitor(void) {
  pthread_t thread;
  if (strcmp(getenv("CORPUS_MONITOR"), "none") != 0) pthread_create(&thread, NULL, monitor, NULL);
}

static void relax(void) {
  for (int i = 1; i < CELLS - 1; i++) grid[i] = (grid[i - 1] + grid[i + 1]) / 2 + 1;
}

static double residual(void) {
  double sum = 0;
  for (int i = 1; i < CELLS; i++) sum += (grid[i] - grid[i - 1]) * (grid[i] - grid[i - 1]);
  return sum;
}

static void await_licence(void) {
  sleep(1000000);  // hang: await_licence, rank 1
}

static void await_halo(void) {
  while (!is_halo_ready) continue;  // hang: await_halo, rank 2
}

static void lock_mesh(void) {
  static pthread_mutex_t mesh = PTHREAD_MUTEX_INITIALIZER;
  pthread_mutex_lock(&mesh);
  pthread_mutex_lock(&mesh);  // hang: lock_mesh, rank 0
}

static void await_input(void) {
  while (access("input.done", F_OK) != 0) usleep(200000);  // hang: await_input, rank 1
}

static void solve_coarse_grid(double end) {
  double total = 0;
  while (now() < end) {
    relax();
    total += residual();
  }
  printf("residual %g\n", total);
}

static void write_restart_file(double end) {
  int file = open("restart.bin", O_WRONLY | O_CREAT, 0600);
  while (now() < end) {
    require(write(file, grid, sizeof grid) > 0, "restart.bin");
    usleep(500000);  // This stands for a slow disk.
  }
  close(file);
}

static void act(double end) {
  if (is_action("await_licence")) await_licence();
  if (is_action("await_halo")) await_halo();
  if (is_action("lock_mesh")) lock_mesh();
  if (is_action("await_input")) await_input();
  if (is_action("solve_coarse_grid")) solve_coarse_grid(end);
  if (is_action("write_restart_file")) write_restart_file(end);
}
