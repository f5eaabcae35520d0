#pragma once

#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "common/fd.h"
#include "daemon/keeper/formats/keeper.pb.h"
#include "daemon/keeper/formats/log_writer.h"
#include "daemon/keeper/task/exec.h"
#include "daemon/keeper/task/line_matcher.h"

namespace tether::keeper {

// The keeper's ends of a task's stdin, stdout and stderr: pipes, or one terminal.
class TaskIo {
 public:
  // Keeps the figures in `report` up to date. Throws SpawnError.
  TaskIo(const Launch& launch, LogWriter& log, Report& report);

  ChildStdio child_ends() const;
  void close_child_input();
  void close_plain_log() { plain_log_.reset(); }

  // Negative when there is nothing to wait for.
  int output_fd(Stream stream) const;
  int input_fd() const;

  // Moves some output to the log. Returns how much: 0 if nothing was waiting.
  std::size_t read_output(Stream stream);

  // Gives up the buffers that fast output has needed.
  void rest();

  // Moves what is waiting now. Bounded, since a process outside the task may hold a pipe too.
  void drain();

  void add_input(const Command::Input& input);
  void add_keys(const Command::Keys& keys);
  // Writes as much of both as the task takes.
  void write_input();
  void resize(const Size& size) const;

 private:
  void open_terminal(const Size& size);
  void open_pipes(Stdin mode);
  std::size_t read_once(Stream stream);
  std::size_t read_up_to(Stream stream, std::size_t most);
  void end_input();
  void write_keys();

  const Launch& launch_;
  LogWriter& log_;
  Report& report_;
  bool is_terminal_;
  common::Fd in_, out_, err_;
  common::Fd child_in_, child_out_, child_err_;
  std::set<Stream> enlarged_;  // Those whose pipe has more than the usual size.
  common::Fd plain_log_;
  std::optional<LineMatcher> life_;
  std::string unwritten_;
  bool close_when_written_ = false;
  bool at_line_start_ = true;
  std::string unwritten_keys_;                  // Of the writer in Report.typed.
  std::vector<Report::Typed> earlier_writers_;  // The latest is last.
};

}  // namespace tether::keeper
