// The output of a job, as `tether why --logs` and the daemon read it.
#include "common/diagnosis/blame.h"
#include "common/diagnosis/diagnoser.h"
#include "common/text.h"
#include "tests/fuzz/fuzz.h"

namespace tether::diagnosis {
namespace {

// A NUL begins the next file.
Blame blame_in(std::string_view text, std::size_t piece_size) {
  Excerpt excerpt{4096};
  for (Rank rank = 0; !text.empty(); ++rank) {
    const std::string_view file = text.substr(0, text.find('\0'));
    text.remove_prefix(std::min(file.size() + 1, text.size()));
    excerpt.begin_file("", rank == 0 ? std::nullopt : std::optional{rank});
    for (std::size_t at = 0; at < file.size(); at += piece_size)
      excerpt.feed({.data = file.substr(at, piece_size)});
    excerpt.end_file();
  }
  return find_blame(excerpt);
}

void check(const Symptom& symptom) {
  fuzz::require(symptom.message == common::to_utf8(symptom.message), "a message is valid text");
  fuzz::require(symptom.message.size() <= 1003, "a message is short");
  for (const std::string& sentence : symptom.evidence)
    fuzz::require(sentence == common::to_utf8(sentence), "evidence is valid text");
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  const std::string_view text = fuzz::text(data, size);
  const Blame whole = blame_in(text, size + 1);
  fuzz::require(whole.cause == blame_in(text, 37).cause,
                "it does not matter where the input is cut");
  if (whole.cause) check(*whole.cause);
  static const Diagnoser kDiagnoser{{}};
  check(kDiagnoser.diagnose({.output = {{.data = text}}, .exit_code = 1}));
  return 0;
}

}  // namespace tether::diagnosis
