#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>

#include "daemon/helpers/sampler/sight.h"
#include "daemon/helpers/stacks/unwinder.h"

namespace tether::sampler {

// Reads the frames of the same processes again and again, and keeps what makes that cheap.
class FrameReader {
 public:
  struct Native {
    stacks::Thread thread;
    std::size_t state = 0;   // Of its calling frame.
    std::size_t traces = 0;  // Of the calls that it has made before.
  };

  // Nothing if the thread has ended.
  std::optional<Native> native(os::ProcessId process, pid_t thread);
  // Adds the frames of each of its Python threads, if it has any and py-spy is at hand.
  void add_python(stacks::Process& process);
  FindSource sources_of(pid_t pid);

 private:
  const Source* source(pid_t pid, const std::string& file, bool is_python);

  stacks::FrameCache cache_;
  std::map<os::ProcessId, std::unique_ptr<stacks::Unwinder>> unwinders_;
  std::map<std::string, std::optional<Source>> sources_;
};

}  // namespace tether::sampler
