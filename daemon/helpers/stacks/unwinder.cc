#include "daemon/helpers/stacks/unwinder.h"

#include <cxxabi.h>
#include <elfutils/libdwfl.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <cstring>

#include <fmt/format.h>
#include "common/text.h"
#include "daemon/helpers/stacks/access.h"
#include "daemon/helpers/stacks/observe.h"
#include "daemon/helpers/stacks/place.h"

namespace tether::stacks {
namespace {

constexpr std::size_t kLongestName = 200;
constexpr unsigned kRegisters = 32;  // DWARF numbers the general ones below this.
constexpr std::size_t kLargeTable = 5000 * sizeof(Elf64_Sym);

std::string readable(const char* symbol) {
  const std::string name{symbol, std::strcspn(symbol, "@")};
  const std::unique_ptr<char, void (*)(void*)> demangled{
      name.starts_with("_Z") ? abi::__cxa_demangle(name.c_str(), nullptr, nullptr, nullptr)
                             : nullptr,
      std::free};
  return common::shorten(demangled ? demangled.get() : name, kLongestName);
}

std::string hexadecimal(std::uint64_t number) { return fmt::format("{:#x}", number); }

// libdw takes tens of milliseconds to search the symbols of a library such as PyTorch's, so a large
// table is read directly.
const char* symbol_at(Dwfl_Module* module, std::uint64_t address) {
  GElf_Addr bias = 0;
  Elf* elf = ::dwfl_module_getelf(module, &bias);
  Elf_Scn* largest = nullptr;
  Elf64_Shdr table{};
  for (Elf_Scn* section = nullptr; (section = ::elf_nextscn(elf, section)) != nullptr;) {
    const Elf64_Shdr* header = ::elf64_getshdr(section);
    if (header == nullptr || header->sh_size <= table.sh_size) continue;
    if (header->sh_type != SHT_SYMTAB && header->sh_type != SHT_DYNSYM) continue;
    largest = section;
    table = *header;
  }
  const Elf_Data* data = table.sh_size > kLargeTable ? ::elf_getdata(largest, nullptr) : nullptr;
  if (data == nullptr) return ::dwfl_module_addrname(module, address);
  const auto* symbol = static_cast<const Elf64_Sym*>(data->d_buf);
  const std::uint64_t offset = address - bias;
  for (const auto* end = symbol + data->d_size / sizeof *symbol; symbol != end; ++symbol) {
    if (offset - symbol->st_value < symbol->st_size && ELF64_ST_TYPE(symbol->st_info) == STT_FUNC) {
      return ::elf_strptr(elf, table.sh_link, symbol->st_name);
    }
  }
  return nullptr;
}

// Whether the frames go all the way out to where the thread began.
bool is_whole(const std::vector<Frame>& frames) {
  if (frames.size() >= kMostFrames) return true;
  if (frames.size() < 3) return false;
  const Frame& last = frames.back();
  const Frame& next = frames[frames.size() - 2];
  return last.function == "_start" || next.function.starts_with("__libc_start_main") ||
         (is_c_library(last) && is_c_library(next) && !std::ranges::all_of(frames, is_c_library));
}

}  // namespace

struct Unwinder::Callbacks {
  // The process may see other files than we do.
  static int find_elf(Dwfl_Module* module, void** user, const char* name, Dwarf_Addr base,
                      char** file, Elf** elf) {
    const std::string path = proc_path(static_cast<Unwinder*>(*user)->process_.pid, "root") + name;
    struct stat info {};
    if (name[0] == '/' && ::stat(path.c_str(), &info) == 0 && S_ISREG(info.st_mode)) {
      *file = ::strdup(name);
      return ::open(path.c_str(), O_RDONLY | O_CLOEXEC);
    }
    return ::dwfl_linux_proc_find_elf(module, user, name, base, file, elf);
  }

  static int find_no_debuginfo(Dwfl_Module*, void**, const char*, Dwarf_Addr, const char*,
                               const char*, GElf_Word, char**) {
    return -1;
  }

  static int adopt(Dwfl_Module*, void** user, const char*, Dwarf_Addr, void* self) {
    *user = self;
    return DWARF_CB_OK;
  }

  static pid_t next_thread(Dwfl*, void*, void**) { return 0; }

  static bool get_thread(Dwfl*, pid_t, void* self, void** argument) {
    *argument = self;
    return true;
  }

  static bool read_word(Dwfl*, Dwarf_Addr address, Dwarf_Word* word, void* argument) {
    const auto& self = *static_cast<Unwinder*>(argument);
    const std::string& stack = self.last_.snapshot.stack;
    const std::uint64_t offset = address - self.last_.snapshot.stack_pointer;
    if (offset < stack.size() && stack.size() - offset >= sizeof *word) {
      std::memcpy(word, stack.data() + offset, sizeof *word);
      return true;
    }
    return ::pread(self.memory_.get(), word, sizeof *word, static_cast<off_t>(address)) ==
           sizeof *word;
  }

  static bool set_registers(Dwfl_Thread* thread, void* self) {
    const Snapshot& snapshot = static_cast<Unwinder*>(self)->last_.snapshot;
    for (const auto& [number, value] : snapshot.registers)
      ::dwfl_thread_state_registers(thread, static_cast<int>(number), 1, &value);
    ::dwfl_thread_state_register_pc(thread, snapshot.program_counter);
    return true;
  }

  static int add_frame(Dwfl_Frame* frame, void* self) {
    std::vector<Step>& steps = static_cast<Unwinder*>(self)->last_.steps;
    Dwarf_Addr address = 0;
    bool is_innermost = false;
    if (!::dwfl_frame_pc(frame, &address, &is_innermost)) return DWARF_CB_ABORT;
    Step& step = steps.emplace_back();
    step.address = is_innermost ? address : address - 1;  // The call, not what follows it.
    // No call preserves register 0, though libdw 0.188 says so on x86-64.
    for (unsigned number = is_innermost ? 0 : 1; number < kRegisters; ++number) {
      Dwarf_Word value = 0;
      if (::dwfl_frame_reg(frame, number, &value) != 0) continue;
      if (number == kStackRegister) step.stack_pointer = value;
      step.registers.append(reinterpret_cast<const char*>(&value), sizeof value);
    }
    return steps.size() < kMostFrames ? DWARF_CB_OK : DWARF_CB_ABORT;
  }

  static constexpr Dwfl_Callbacks kFiles{.find_elf = find_elf, .find_debuginfo = find_no_debuginfo};
  static constexpr Dwfl_Thread_Callbacks kThreads{.next_thread = next_thread,
                                                  .get_thread = get_thread,
                                                  .memory_read = read_word,
                                                  .set_initial_registers = set_registers};
};

Unwinder::Unwinder(os::ProcessId process, FrameCache& cache)
    : process_(process), cache_(cache), session_(::dwfl_begin(&Callbacks::kFiles), ::dwfl_end) {
  memory_ = open_memory(process.pid);
  const int error = errno;
  if (!os::find_process(process)) {
    error_ = "it has ended";
  } else if (!memory_) {
    error_ = error == EACCES || error == EPERM
                 ? "tracing it is denied"
                 : "cannot read its memory: " + common::error_text(error);
  } else if (!session_ || ::dwfl_linux_proc_report(session_.get(), process.pid) != 0 ||
             ::dwfl_report_end(session_.get(), nullptr, nullptr) != 0 ||
             ::dwfl_getmodules(session_.get(), Callbacks::adopt, this, 0) != 0 ||
             !::dwfl_attach_state(session_.get(), nullptr, process.pid, &Callbacks::kThreads,
                                  this)) {
    error_ = std::string{"cannot read its program: "} + ::dwfl_errmsg(-1);
  }
}

std::vector<Frame> Unwinder::frames(const Thread& thread) {
  last_ = {};
  if (!error_.empty() || thread.state == 'Z') return {};
  std::vector<Frame> found;
  if (const std::optional<KernelEntry> entry = kernel_entry(process_.pid, thread.id)) {
    if (auto asleep = snapshot_asleep(process_.pid, thread.id, *entry, memory_.get())) {
      found = unwind(thread.id, std::move(*asleep));
    }
    if (is_whole(found) || thread.state == 'D' || fails_if_stopped(process_, *entry)) return found;
  }
  std::optional<Snapshot> traced = snapshot_traced(process_, thread.id, memory_.get());
  return traced ? unwind(thread.id, std::move(*traced)) : found;
}

std::vector<Frame> Unwinder::unwind(pid_t thread, Snapshot snapshot) {
  last_ = {.snapshot = std::move(snapshot)};
  ::dwfl_getthread_frames(session_.get(), thread, Callbacks::add_frame, this);
  std::vector<Frame> found;
  found.reserve(last_.steps.size());
  for (const Step& step : last_.steps) found.push_back(describe(step.address));
  return found;
}

std::size_t Unwinder::state_from(std::size_t frame) const {
  if (frame >= last_.steps.size()) return 0;
  const Step& step = last_.steps[frame];
  const std::string& stack = last_.snapshot.stack;
  const auto offset = [&](const Step& at) {
    return std::min<std::uint64_t>(at.stack_pointer - last_.snapshot.stack_pointer, stack.size());
  };
  const std::size_t begin = offset(step);
  const std::size_t end = std::max(begin, offset(last_.steps.back()));
  return std::hash<std::string>{}(step.registers + stack.substr(begin, end - begin));
}

std::size_t Unwinder::traces_of_earlier_calls(std::size_t frame) const {
  // A thread that polls overwrites the nearest part itself, and so does a signal handler.
  constexpr std::uint64_t kPage = 4096;
  constexpr std::uint64_t kNearest = 4 * kPage;
  constexpr std::uint64_t kFarthest = 16 * kPage;
  if (frame >= last_.steps.size()) return 0;
  std::string bytes(kFarthest - kNearest, '\0');
  const std::uint64_t start = last_.steps[frame].stack_pointer - kFarthest;
  const ssize_t size =
      ::pread(memory_.get(), bytes.data(), bytes.size(), static_cast<off_t>(start));
  return size > 0 ? std::hash<std::string>{}(bytes) : 0;
}

Frame Unwinder::describe(std::uint64_t address) {
  Dwfl_Module* module = ::dwfl_addrmodule(session_.get(), address);
  if (module == nullptr) return {.function = hexadecimal(address)};
  Dwarf_Addr start = 0;
  const char* path =
      ::dwfl_module_info(module, nullptr, &start, nullptr, nullptr, nullptr, nullptr, nullptr);
  // The vDSO has the pid in its name.
  const std::pair<std::string, std::uint64_t> key{path[0] == '[' ? "[vdso]" : path,
                                                  address - start};
  {
    const std::lock_guard lock{cache_.mutex};
    if (const auto known = cache_.frames.find(key); known != cache_.frames.end())
      return known->second;
  }
  // An offset, unlike an address, is the same in every process.
  const char* symbol = symbol_at(module, address);
  Frame frame{.function = symbol != nullptr ? readable(symbol) : hexadecimal(key.second),
              .file = key.first};
  int line = 0;
  Dwfl_Line* source = ::dwfl_module_getsrc(module, address);
  if (const char* file = ::dwfl_lineinfo(source, nullptr, &line, nullptr, nullptr, nullptr);
      file != nullptr && line > 0) {
    frame.file = file;
    frame.line = line;
  }
  const std::lock_guard lock{cache_.mutex};
  return cache_.frames[key] = frame;
}

}  // namespace tether::stacks
