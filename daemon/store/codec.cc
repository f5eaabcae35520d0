#include "daemon/store/codec.h"

#include <msgpack.hpp>
#include <span>
#include <type_traits>

#include "daemon/store/keys.h"

namespace tether::store {
namespace {

template <typename T, template <typename...> typename Template>
constexpr bool kIsA = false;
template <template <typename...> typename Template, typename... Arguments>
constexpr bool kIsA<Template<Arguments...>, Template> = true;

template <typename T>
constexpr bool kIsScalar = std::is_arithmetic_v<T> || std::is_same_v<T, std::string>;

// No row is nested nearly so deep.
constexpr std::size_t kDeepestRow = 32;

// Where MessagePack's packer writes.
struct Output {
  std::string bytes;

  void write(const char* data, std::size_t size) { bytes.append(data, size); }
};

// What is empty takes no room. All such fields are empty by default too, except for the working
// folder, which is never empty.
template <typename T>
bool is_left_out(const T& value) {
  if constexpr (kIsA<T, std::optional>) return !value;
  if constexpr (kIsA<T, std::vector> || std::is_same_v<T, std::string>) return value.empty();
  if constexpr (std::is_same_v<T, core::Symptom>) return value == T{};
  if constexpr (std::is_same_v<T, core::HelperJob>) return value.attempt == 0;
  if constexpr (kIsA<T, NodeFields>) return !value.is_used;
  return false;
}

template <typename T>
void pack(msgpack::packer<Output>& out, const T& value) {
  if constexpr (kIsScalar<T>) {
    out.pack(value);
  } else if constexpr (std::is_enum_v<T>) {
    out.pack(core::number(value));
  } else if constexpr (kIsA<T, std::chrono::duration>) {
    out.pack(value.count());
  } else if constexpr (kIsA<T, std::chrono::time_point>) {
    pack(out, value.time_since_epoch());
  } else if constexpr (kIsA<T, std::optional>) {
    pack(out, *value);
  } else if constexpr (kIsA<T, std::vector>) {
    out.pack_array(value.size());
    for (const auto& item : value) pack(out, item);
  } else {
    std::uint32_t count = 0;
    keys_of(value,
            [&](std::string_view, const auto& field) { count += is_left_out(field) ? 0 : 1; });
    out.pack_map(count);
    keys_of(value, [&](std::string_view key, const auto& field) {
      if (!is_left_out(field)) pack(out.pack(key), field);
    });
  }
}

// Spares MessagePack a copy of each string. The input outlives what it makes of it.
bool refer_to_input(msgpack::type::object_type /*type*/, std::size_t /*size*/, void* /*data*/) {
  return true;
}

// Null if the map has no such key.
const msgpack::object* find_key(const msgpack::object& map, std::string_view key) {
  if (map.type != msgpack::type::MAP) throw msgpack::type_error{};
  for (const msgpack::object_kv& entry : std::span{map.via.map.ptr, map.via.map.size}) {
    if (entry.key.as<std::string_view>() == key) return &entry.val;
  }
  return nullptr;
}

template <typename T>
void unpack(const msgpack::object& packed, T& value) {
  if constexpr (kIsScalar<T>) {
    packed.convert(value);
  } else if constexpr (std::is_enum_v<T>) {
    value = T{packed.as<std::underlying_type_t<T>>()};
  } else if constexpr (kIsA<T, std::chrono::duration> || kIsA<T, std::chrono::time_point>) {
    value = T{core::Duration{packed.as<std::int64_t>()}};
  } else if constexpr (kIsA<T, std::optional>) {
    unpack(packed, value.emplace(typename T::value_type{}));
  } else if constexpr (kIsA<T, std::vector>) {
    if (packed.type != msgpack::type::ARRAY) throw msgpack::type_error{};
    value.reserve(packed.via.array.size);
    for (const msgpack::object& item : std::span{packed.via.array.ptr, packed.via.array.size}) {
      unpack(item, value.emplace_back());
    }
  } else {
    keys_of(value, [&](std::string_view key, auto& field) {
      if (const msgpack::object* found = find_key(packed, key)) unpack(*found, field);
    });
  }
}

}  // namespace

template <typename Row>
std::string encode(const Row& row) {
  Output output;
  msgpack::packer packer{output};
  pack(packer, row);
  return std::move(output.bytes);
}

template <typename Row>
std::optional<Row> decode(std::string_view bytes) {
  // A damaged length must not make the reader ask for more memory than the bytes could fill.
  const std::size_t most = bytes.size();
  const msgpack::unpack_limit limit{most, most, most, most, most, kDeepestRow};
  try {
    std::size_t used = 0;
    const msgpack::object_handle packed =
        msgpack::unpack(bytes.data(), bytes.size(), used, refer_to_input, nullptr, limit);
    if (used != bytes.size()) return std::nullopt;
    Row row;
    unpack(packed.get(), row);
    return row;
  } catch (const msgpack::unpack_error&) {
    return std::nullopt;
  } catch (const msgpack::type_error&) {
    return std::nullopt;
  }
}

#define TETHER_ROW(Type)                          \
  template std::string encode(const core::Type&); \
  template std::optional<core::Type> decode(std::string_view)

TETHER_ROW(GroupSpec);
TETHER_ROW(TaskSpec);
TETHER_ROW(GroupRun);
TETHER_ROW(Task);
TETHER_ROW(AddedItems);
TETHER_ROW(Resource);
TETHER_ROW(Member);
TETHER_ROW(QueueSettings);
TETHER_ROW(Counters);
TETHER_ROW(Node);
TETHER_ROW(Announcement);
TETHER_ROW(Verdict);
TETHER_ROW(Standstill);

}  // namespace tether::store
