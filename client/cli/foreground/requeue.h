// Puts a Slurm job back in the queue when Slurm ends it before its work is done.
#pragma once

#include <mutex>
#include <string>

namespace tether::cli {

// Any thread may call it. The calls run scontrol, which can block for long.
class Requeuer {
 public:
  // The name of the job that this process is in, for scontrol. Empty outside Slurm.
  static std::string own_job();

  Requeuer(std::string job, bool quiet) : job_(std::move(job)), quiet_(quiet) {}

  // SIGTERM has come. If Slurm is already ending the job, this asks now, since SIGKILL may come
  // before the tasks have stopped. To ask for a job that still runs would cut their time short.
  void on_sigterm() { consider(false); }
  // The tasks have stopped after a SIGTERM.
  void on_stopped() { consider(true); }

 private:
  void consider(bool has_stopped);
  void request(bool has_stopped);

  const std::string job_;
  const bool quiet_;
  std::mutex mutex_;
  bool is_requeued_ = false;
};

}  // namespace tether::cli
