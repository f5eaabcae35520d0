#include "common/batch/item_command.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cstdlib>
#include <optional>
#include <utility>

namespace tether::common {
namespace {

using Kind = Placeholder::Kind;

// What can stand between the braces, after a column's number.
constexpr std::array<std::pair<std::string_view, Kind>, 7> kPlaceholderMarks{
    {{"}", Kind::whole},
     {".}", Kind::without_extension},
     {"/}", Kind::name},
     {"//}", Kind::folder},
     {"/.}", Kind::name_without_extension},
     {"#}", Kind::number},
     {"%}", Kind::slot}}};

// `at` is the place of an opening brace.
std::optional<Placeholder> placeholder_at(std::string_view argument, std::size_t at,
                                          bool has_columns) {
  Placeholder found{.at = at};
  std::string_view rest = argument.substr(at + 1);
  const auto [end, error] = std::from_chars(rest.begin(), rest.end(), found.column);
  const bool is_column = error == std::errc{};
  if (is_column && (!has_columns || found.column == 0)) return std::nullopt;
  if (is_column) rest.remove_prefix(end - rest.begin());
  for (const auto& [mark, kind] : kPlaceholderMarks) {
    if (!rest.starts_with(mark)) continue;
    found.kind = kind;
    found.size = argument.size() - rest.size() + mark.size() - at;
    const bool is_shells = at > 0 && argument[at - 1] == '$' &&
                           (kind == Kind::number || (kind == Kind::whole && is_column));
    if (is_shells || (is_column && !found.is_text())) return std::nullopt;
    return found;
  }
  return std::nullopt;
}

std::string_view without_extension(std::string_view path) {
  const std::size_t last = path.find_last_of("./");
  return last != std::string_view::npos && path[last] == '.' ? path.substr(0, last) : path;
}

std::string_view name_in(std::string_view path) { return path.substr(path.rfind('/') + 1); }

// As dirname(1) gives it.
std::string_view folder_in(std::string_view path) {
  const auto trimmed = [](std::string_view text) {
    return text.substr(0, text.find_last_not_of('/') + 1);
  };
  const std::string_view bare = trimmed(path);
  const std::string_view folder = trimmed(bare.substr(0, bare.rfind('/') + 1));
  if (!folder.empty()) return folder;
  return path.starts_with('/') ? "/" : ".";
}

std::string replacement(Kind kind, std::string_view text, const ItemValues& values) {
  switch (kind) {
    case Kind::without_extension:
      return std::string{without_extension(text)};
    case Kind::name:
      return std::string{name_in(text)};
    case Kind::folder:
      return std::string{folder_in(text)};
    case Kind::name_without_extension:
      return std::string{without_extension(name_in(text))};
    case Kind::number:
      return std::to_string(values.number);
    case Kind::slot:
      return std::to_string(values.slot);
    case Kind::whole:
      break;
  }
  return std::string{text};
}

// An item that has none is its own only column.
std::vector<std::string_view> columns_of(std::string_view item) {
  std::vector<std::string_view> columns;
  for (std::size_t nul = item.find('\0'); nul != std::string_view::npos;
       nul = item.find('\0', nul + 1)) {
    columns.push_back(item_text(item.substr(nul + 1)));
  }
  if (columns.empty()) columns.push_back(item);
  return columns;
}

// Empty if the item has too few columns.
std::string_view column_at(const std::vector<std::string_view>& columns, std::int64_t number) {
  const auto count = static_cast<std::int64_t>(columns.size());
  return std::abs(number) <= count ? columns[number > 0 ? number - 1 : count + number] : "";
}

}  // namespace

std::vector<Placeholder> placeholders_in(std::string_view argument, bool has_columns) {
  std::vector<Placeholder> found;
  for (std::size_t at = 0; (at = argument.find('{', at)) != std::string_view::npos; ++at) {
    if (const auto one = placeholder_at(argument, at, has_columns)) found.push_back(*one);
  }
  return found;
}

std::vector<std::string> item_command(const std::vector<std::string>& command,
                                      const ItemValues& values) {
  const std::vector<std::string_view> columns = columns_of(values.item);
  std::vector<std::string> argv;
  bool is_placed = false;
  for (const std::string& argument : command) {
    argv.emplace_back();
    std::size_t copied = 0;
    for (const Placeholder& place : placeholders_in(argument, values.has_columns)) {
      argv.back().append(argument, copied, place.at - copied);
      copied = place.at + place.size;
      is_placed = true;
      const bool is_each = place.column == 0 && place.is_text();
      const std::string_view first = column_at(columns, place.column == 0 ? 1 : place.column);
      argv.back() += replacement(place.kind, first, values);
      for (std::size_t i = 1; is_each && i < columns.size(); ++i) {
        argv.push_back(replacement(place.kind, columns[i], values));
      }
    }
    argv.back().append(argument, copied);
  }
  if (!is_placed) argv.insert(argv.end(), columns.begin(), columns.end());
  return argv;
}

}  // namespace tether::common
