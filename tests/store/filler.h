// Makes a value of any struct of the model with every field filled, without being told the fields.
//
// A struct is initialised from as many Fillers as it accepts, and a Filler converts to the type of
// any field. So a field that is added to a struct is filled with no change here.
#pragma once

#include <fmt/format.h>

#include <boost/core/demangle.hpp>
#include <optional>
#include <string>
#include <typeinfo>
#include <utility>
#include <vector>

#include "daemon/core/model/types.h"

namespace tether::store {

// A leaf is a number, a bool, an enumerator, a string or a time, however deep it lies in a row.
struct Leaves {
  std::optional<std::size_t> odd;   // This one gets another value than it would otherwise.
  std::vector<std::string> places;  // Of those filled so far, in words.
};

template <typename T, template <typename...> typename Template>
inline constexpr bool kIsInstance = false;
template <template <typename...> typename Template, typename... Arguments>
inline constexpr bool kIsInstance<Template<Arguments...>, Template> = true;

template <typename T>
concept IsTime = kIsInstance<T, std::chrono::duration> || kIsInstance<T, std::chrono::time_point>;

template <typename T>
concept IsLeaf =
    std::is_arithmetic_v<T> || std::is_enum_v<T> || std::is_same_v<T, std::string> || IsTime<T>;

template <typename T>
T filled(Leaves& leaves, const std::string& place = "the row");

struct Filler {
  Leaves& leaves;
  std::string place;

  // The constructors of std::string and std::optional ask whether it converts to their own helper
  // types, and it must not.
  template <typename T>
  requires(!std::is_pointer_v<T> && !std::is_same_v<T, std::nullptr_t> &&
           !std::is_same_v<T, std::string_view> && !kIsInstance<T, std::allocator> &&
           !kIsInstance<T, std::initializer_list> && !std::is_same_v<T, std::nullopt_t> &&
           !std::is_same_v<T, std::in_place_t>)
  operator T() const {
    return filled<T>(leaves, place);
  }
};

template <std::size_t>
using FillerFor = Filler;

// `kFields` are the fields that T is known to have so far.
template <typename T, std::size_t... kFields>
T filled_struct(Leaves& leaves, const std::string& place) {
  if constexpr (requires { T{std::declval<FillerFor<kFields>>()..., std::declval<Filler>()}; }) {
    return filled_struct<T, kFields..., sizeof...(kFields)>(leaves, place);
  } else {
    const std::string type = boost::core::demangle(typeid(T).name());
    return T{Filler{leaves, fmt::format("field {} of {}, in {}", kFields + 1, type, place)}...};
  }
}

template <typename T>
T filled_leaf(Leaves& leaves, const std::string& place) {
  const bool is_odd = leaves.odd == leaves.places.size();
  leaves.places.push_back(place);
  const int number = 2 * static_cast<int>(leaves.places.size()) + (is_odd ? 1 : 0);
  if constexpr (std::is_same_v<T, bool>) {
    return !is_odd;
  } else if constexpr (std::is_same_v<T, std::string>) {
    return fmt::format("text {}", number);
  } else if constexpr (IsTime<T>) {
    return T{core::Duration{number}};
  } else {
    return static_cast<T>(sizeof(T) == 1 ? 1 + number % 2 : number);
  }
}

template <typename T>
T filled(Leaves& leaves, const std::string& place) {
  if constexpr (IsLeaf<T>) {
    return filled_leaf<T>(leaves, place);
  } else if constexpr (kIsInstance<T, std::optional> || kIsInstance<T, std::vector>) {
    return {filled<typename T::value_type>(leaves, place)};
  } else if constexpr (kIsInstance<T, core::Owned>) {
    return T{filled<std::remove_cvref_t<decltype(*std::declval<T>())>>(leaves, place)};
  } else {
    static_assert(std::is_aggregate_v<T>, "filled() and the codec must learn this kind of field");
    return filled_struct<T>(leaves, place);
  }
}

}  // namespace tether::store
