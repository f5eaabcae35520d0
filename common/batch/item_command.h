// The command of one item of a batch. The daemon runs it, and `--dry-run` prints it.
//
// An item is a text. In a batch with columns, the columns follow that text, each after a NUL byte.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace tether::common {

// A part of an argument that is replaced.
struct Placeholder {
  enum class Kind {
    whole,                   // {}
    without_extension,       // {.}
    name,                    // {/}
    folder,                  // {//}
    name_without_extension,  // {/.}
    number,                  // {#}
    slot,                    // {%}
  };

  std::size_t at = 0;
  std::size_t size = 0;
  Kind kind = Kind::whole;
  int column = 0;  // From 1, or from the last with -1. 0: all of them.

  // Whether it stands for text that the item gives.
  bool is_text() const { return kind != Kind::number && kind != Kind::slot; }
};

// Without columns, {1} and its like are ordinary text. So are the shell's ${#} and ${1}.
std::vector<Placeholder> placeholders_in(std::string_view argument, bool has_columns);

// The item without its columns.
inline std::string_view item_text(std::string_view item) { return item.substr(0, item.find('\0')); }

struct ItemValues {
  std::string_view item;
  bool has_columns = false;
  std::uint64_t number = 1;
  std::uint32_t slot = 1;
};

// `command` with its placeholders replaced or, if it has none, with the item at its end. Where one
// stands for several columns, each of them begins a new argument.
std::vector<std::string> item_command(const std::vector<std::string>& command,
                                      const ItemValues& values);

}  // namespace tether::common
