#include "common/diagnosis/wording.h"

#include <algorithm>
#include <array>
#include <span>
#include <string>

#include "common/diagnosis/patterns.h"

namespace tether::diagnosis {
namespace {

// All in lower case.
constexpr auto kCutOff = std::to_array<std::string_view>({
    // The C library, and the names that languages give to its errors.
    "connection reset",
    "connectionreset",
    "econnreset",
    "broken pipe",
    "brokenpipe",
    "epipe",
    "connection aborted",
    "connectionaborted",
    "econnaborted",
    "software caused connection abort",
    "transport endpoint is not connected",
    // The end of a stream in the middle of a message.
    "unexpectedeof",
    "failed to fill whole buffer",
    "java.io.eofexception",
    "incompletereaderror",
    "remotedisconnected",
    "socket hang up",
    "closed by peer",
    "closed by remote",
    "closed by the peer",
    "closed by the remote",
    "closed by server",
    "peer closed",
    "peer has closed",
    "closed the connection",
    "closed connection",
    "connection closed",
    "connection was closed",
    "connection lost",
    "lost connection",
    "peer disconnected",
    "server disconnected",
    // gloo, and c10d's store.
    "socket closed",
    "socket unexpectedly closed",
    "connection was likely closed",
    "failed to recv, got 0 bytes",
    // NCCL.
    "ncclremoteerror",
    "remote process exited",
    "nccl communicator was aborted",
    "unexpected exit of a remote peer",
    // MPI.
    "mpi_err_proc_failed",
    "mpi_err_proc_aborted",
    "a process has failed",
    "communication error with rank",
    "peer process has unexpectedly disconnected",
    "unexpectedly closed connection",
    // Horovod.
    "horovod has been shut down",
    // JAX, and its coordination service.
    "jax distributed service detected fatal errors",
    "another task died",
    "stopped sending heartbeats",
    "error reported from /job:",
    "coordination service has stopped",
    // gRPC.
    "transport is closing",
    "error reading from server: eof",
    "connection dropped",
});

constexpr auto kRefused = std::to_array<std::string_view>({
    "connection refused", "connectionrefused", "econnrefused", "connect call failed",
    "failed to connect to all addresses",                                  // gRPC
    "client socket has failed to connect", "client socket has timed out",  // c10d
});

constexpr auto kWaited = std::to_array<std::string_view>({
    "connection timed out",
    "etimedout",
    "sockettimeoutexception",
    "socket.timeout",
    "timeouterror: timed out",
    "i/o timeout",
    "read timed out",
    // gloo.
    "for recv operation to complete",
    "for send operation to complete",
    "failed to pass monitoredbarrier",
    "timed out in monitoredbarrier",
    "successfully reached monitoredbarrier",
    "] read timeout",
    "] write timeout",
    "application timeout caused pair closure",
    "detected mismatch between collectives",
    // Horovod, and JAX.
    "[missing ranks: ",
    "have stalled for longer than",
    "barrier timed out",
    // c10d's store.
    "socket timeout",
    "wait timeout after",
    "waiting for clients",
    "timeout waiting for key",
    "store based barrier",
    // NCCL, through PyTorch.
    "collective operation timeout",
    "nccl operations have failed or timed out",
    "received a dump signal",
    "watchdog got stuck",
    "heartbeat monitor timed out",
    "timeout signal from",
    // gRPC.
    "deadline_exceeded",
    "code = deadlineexceeded",
});

constexpr auto kOutOfMemory = std::to_array<std::string_view>({
    "memoryerror",
    "std::bad_alloc",
    "out of memory",
    "cannot allocate memory",
    "can't allocate memory",
    "memory allocation of ",
    "cublas_status_alloc_failed",
    "cuda_error_out_of_memory",
    "cudaerrormemoryallocation",
    "oom when allocating",
    "memory exhausted",
});

constexpr auto kHardware = std::to_array<std::string_view>({
    "uncorrectable ecc",
    "eccuncorrectable",
    "ecc_uncorrectable",
    "double bit ecc",
    "uncorrectable nvlink error",
    "nvlinkuncorrectable",
    "nvlink_uncorrectable",
    "fallen off the bus",
    "fell off the bus",
    "gpu is lost",
    "gpu_is_lost",
    "gpu requires reset",
});

constexpr auto kInterrupted = std::to_array<std::string_view>({
    "keyboardinterrupt",
    "systemexit",
    "cancellederror",
    "signalexception",
    "interruptedexception",
    "interruptederror",
    "interrupted system call",
    "context canceled",
    "sigterm",
    "sigint",
    "sighup",
    "sigquit",
    "signal 15",
    "signal 2",
    "signal: terminated",
    "signal: interrupt",
    "got signal",
    "received signal",
});

std::string lower_case(std::string_view text) {
  std::string lower{text};
  for (char& c : lower) c = c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
  return lower;
}

bool has_any(std::string_view text, std::span<const std::string_view> phrases) {
  return std::ranges::any_of(phrases, [&](std::string_view phrase) {
    std::size_t at = text.find(phrase);
    // An errno's name is a word of its own: "epipe" is also in "imagepipeline".
    const bool is_word = phrase.starts_with('e');
    while (is_word && at != std::string_view::npos && at > 0 && text[at - 1] >= 'a' &&
           text[at - 1] <= 'z') {
      at = text.find(phrase, at + 1);
    }
    return at != std::string_view::npos;
  });
}

}  // namespace

Victim victim_wording(std::string_view text) {
  const std::string lower = lower_case(text);
  // First, since libraries wrap it in general words about a lost connection.
  if (has_any(lower, kRefused)) return Victim::refused;
  if (has_any(lower, kCutOff)) return Victim::cut_off;
  // With words after it, EOFError is about a file or about input(). Go says just "EOF".
  static const LazyRE2 kEndOfStream{
      R"((?m)^EOFError$|(?:panic|read[^:]*|recv[^:]*): (?:unexpected )?EOF$)", RE2::Latin1};
  if (text.find("EOF") != std::string_view::npos && matches(text, kEndOfStream))
    return Victim::cut_off;
  return has_any(lower, kWaited) ? Victim::waited : Victim::no;
}

bool says_out_of_memory(std::string_view text) { return has_any(lower_case(text), kOutOfMemory); }

bool says_hardware_fault(std::string_view text) {
  if (has_any(lower_case(text), kHardware)) return true;
  static const LazyRE2 kXid{R"(\bXid(?: \([^)]*\))?(?: error)?:? (\d{1,3})\b)", RE2::Latin1};
  // NVIDIA's driver reports these for faults of the program, such as a bad address.
  constexpr std::array kProgramsOwn{13, 31, 43, 45};
  int xid = 0;
  return text.find("Xid") != std::string_view::npos && matches(text, kXid, &xid) &&
         std::ranges::count(kProgramsOwn, xid) == 0;
}

bool says_interrupted(std::string_view text) { return has_any(lower_case(text), kInterrupted); }

bool sounds_like_error(std::string_view line) {
  static const LazyRE2 kPattern{
      R"((?i)(?:error|exception)(?::|\]| in )|\b(?:fatal|panic|failed|cannot|can't|could not|unable to)"
      R"(|not found|no such file|permission denied|segmentation fault|aborted)\b|(?-i:\bERROR\b))",
      RE2::Latin1};
  static const LazyRE2 kNone{R"(\b(?:0|no) fail|(?i:failed|error):? *=? *(?:0|none)\b)",
                             RE2::Latin1};
  return matches(line, kPattern) && !matches(line, kNone);
}

bool is_warning(std::string_view line) {
  static const LazyRE2 kPattern{R"([Ww]arning(?::|\])|\bWARN(?:ING)?\b|^\[?W\d{4} |^\[W )",
                                RE2::Latin1};
  return matches(line, kPattern);
}

}  // namespace tether::diagnosis
