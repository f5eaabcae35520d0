// Regular expressions over bytes, which need not be UTF-8.
#pragma once

#include <re2/re2.h>

#include <string_view>

namespace tether::diagnosis {

template <typename... Captures>
bool matches(std::string_view text, const LazyRE2& pattern, Captures*... captures) {
  return RE2::PartialMatch({text.data(), text.size()}, *pattern, captures...);
}

}  // namespace tether::diagnosis
