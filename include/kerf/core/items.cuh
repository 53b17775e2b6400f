// A thread's items in registers, and moving them to and from memory in the widest words that fit.
#pragma once

#include <kerf/arch/shared_memory.cuh>
#include <kerf/core/images.cuh>
#include <kerf/core/numbers.cuh>

namespace kerf::detail {

/// The widest load or store, in bytes.
inline constexpr int vector_bytes = 16;
inline constexpr unsigned cells_in_vector = vector_bytes / sizeof(unsigned);

/// A line of the caches, and the part of one that memory moves at once.
inline constexpr unsigned line_bytes = 128;
inline constexpr int sector_bytes = 32;

/// The bytes that the 32 banks of shared memory serve at once.
inline constexpr unsigned bank_row_bytes = 128;

/// The first of `cells` that is aligned for vectors.
template <class Cell>
KERF_DETAIL_DEVICE Cell* first_vector(cuda::std::span<Cell> cells) {
  return cells.data() + (padding_to(cells.data(), vector_bytes) / sizeof(Cell));
}

template <class T>
inline constexpr bool may_start_with_byte =
    (cuda::std::is_class_v<T> || cuda::std::is_union_v<T>) && !is_short_float<T> &&
    !is_one_of<T, __half2, __nv_bfloat162, float2, float4>;
template <>
inline constexpr bool may_start_with_byte<void> = false;

template <class T>
KERF_DETAIL_DEVICE bool is_shared(const T* address) {
  return detail::is_in<memory_space::shared, may_start_with_byte<T>>(address);
}

template <class T>
KERF_DETAIL_DEVICE bool is_local(const T* address) {
  return detail::is_in<memory_space::local, may_start_with_byte<T>>(address);
}

template <class T>
KERF_DETAIL_DEVICE bool is_global(const T* address) {
  return detail::is_in<memory_space::global, may_start_with_byte<T>>(address);
}

/// `Count` uninitialised values, of a type that needs no default constructor.
template <class T, int Count, bool = cuda::std::is_trivially_copyable_v<T>>
struct items {
  union {
    T at[Count];
  };

  KERF_DETAIL_DEVICE items() {}  // NOLINT(modernize-use-equals-default): the default would construct each T
  KERF_DETAIL_DEVICE T& operator[](int i) { return at[i]; }
  KERF_DETAIL_DEVICE const T& operator[](int i) const { return at[i]; }
};

/// A union of __half2 could not be copied.
template <class T, int Count>
struct items<T, Count, false> {
  T at[Count];

  KERF_DETAIL_DEVICE T& operator[](int i) { return at[i]; }
  KERF_DETAIL_DEVICE const T& operator[](int i) const { return at[i]; }
};

/// The widest word that `Bytes` is a multiple of.
template <size_t Bytes>
using word_of = cuda::std::conditional_t<
    Bytes % 16 == 0, uint4,
    cuda::std::conditional_t<
        Bytes % 8 == 0, uint2,
        cuda::std::conditional_t<Bytes % 4 == 0, unsigned,
                                 cuda::std::conditional_t<Bytes % 2 == 0, unsigned short, unsigned char>>>>;

/// Values of all zero bits, to stand where there are none.
template <class T, int Count>
KERF_DETAIL_DEVICE items<T, Count> blank() {
  const word_of<sizeof(T)> zeros[Count * sizeof(T) / sizeof(word_of<sizeof(T)>)] = {};
  items<T, Count> values;
  detail::copy_bits(values, zeros);
  return values;
}

/// Loads `Count` values from an address that is aligned for `word_of` their bytes.
template <class T, int Count>
KERF_DETAIL_DEVICE items<T, Count> load_words(const void* address) {
  using word = word_of<sizeof(T) * Count>;
  constexpr int count = sizeof(T) * Count / sizeof(word);
  word words[count];
  KERF_DETAIL_UNROLL_WORDS(count)
  for (int i = 0; i < count; ++i) words[i] = static_cast<const word*>(address)[i];
  items<T, Count> values;
  detail::copy_bits(values, words);
  return values;
}

/// Stores a value, or several as `items`, at an address that is aligned for `word_of` its bytes.
template <class T>
KERF_DETAIL_DEVICE void store_words(void* address, const T& value) {
  using word = word_of<sizeof(T)>;
  constexpr int count = sizeof(T) / sizeof(word);
  word words[count];
  detail::copy_bits(words, value);
  KERF_DETAIL_UNROLL_WORDS(count)
  for (int i = 0; i < count; ++i) static_cast<word*>(address)[i] = words[i];
}

template <class T, int Count>
KERF_DETAIL_DEVICE bool aligned_for_words(const T* address) {
  return address_of(address) % sizeof(word_of<sizeof(T) * Count>) == 0;
}

/// Items as they were loaded. Unpacking narrow ones waits for the load, so it is put off until they are needed.
template <class T, int Count>
struct packed_items {
  using unit = word_of<smaller(sizeof(word_of<sizeof(T) * Count>), sizeof(unsigned))>;
  static constexpr int units = sizeof(T) * Count / sizeof(unit);

  items<unit, units> bits;

  [[nodiscard]] KERF_DETAIL_DEVICE items<T, Count> unpacked() const {
    items<T, Count> values;
    detail::copy_bits(values, bits);
    return values;
  }
};

template <class T>
struct blank_item {
  KERF_DETAIL_DEVICE T operator()(int /*i*/) const { return detail::blank<T, 1>()[0]; }
};

/// Loads the first `present` of `Count` values one by one. `absent(i)` stands in for the others.
template <int Count, class T, class Absent>
KERF_DETAIL_DEVICE packed_items<T, Count> load_singly(const T* address, int present, Absent absent) {
  items<T, Count> values;
  KERF_DETAIL_UNROLL
  for (int i = 0; i < Count; ++i) values[i] = i < present ? address[i] : absent(i);
  packed_items<T, Count> result;
  detail::copy_bits(result, values);
  return result;
}

template <int Count, class T>
KERF_DETAIL_DEVICE packed_items<T, Count> load_packed(const T* address) {
  using packed = packed_items<T, Count>;
  return {detail::load_words<typename packed::unit, packed::units>(address)};
}

/// The same from any address, in words where that is possible.
template <int Count, class T>
KERF_DETAIL_DEVICE packed_items<T, Count> load_items(const T* address, int present) {
  if (present >= Count && detail::aligned_for_words<T, Count>(address)) return detail::load_packed<Count>(address);
  return detail::load_singly<Count>(address, present, blank_item<T>{});
}

/// Stores the first `present` values at any address.
template <class T, int Count>
KERF_DETAIL_DEVICE void store_items(T* address, const items<T, Count>& values, int present) {
  if (present >= Count && detail::aligned_for_words<T, Count>(address)) {
    detail::store_words(address, values);
    return;
  }
  KERF_DETAIL_UNROLL
  for (int i = 0; i < Count; ++i) {
    if (i < present) address[i] = values[i];
  }
}

/// The array in which a caller keeps a thread's items.
template <class T, size_t Size>
struct own_items {
  static_assert(Size > 0, "kerf: each thread needs at least one item");
  T* data;
};

template <class T, size_t Size>
KERF_DETAIL_DEVICE own_items<T, Size> as_own_items(T (&values)[Size]) {
  return {values};
}
template <class T, size_t Size>
KERF_DETAIL_DEVICE own_items<T, Size> as_own_items(cuda::std::array<T, Size>& values) {
  return {values.data()};
}
template <class T, size_t Size>
KERF_DETAIL_DEVICE own_items<const T, Size> as_own_items(const cuda::std::array<T, Size>& values) {
  return {values.data()};
}

/// A caller's array as a thread's items. Traps if two lanes name the same array: each thread may have a part of shared
/// memory, but a whole shared array is a range. The compiler knows that an array in registers passes, and drops this.
/// Where the items are only `Read`, constants pass too, since a compiler may move a constant array out of the thread.
template <bool Read, class Items>
KERF_DETAIL_DEVICE auto checked_own_items(Items& values) {
  const auto own = detail::as_own_items(values);
  const void* address = own.data;
  if (Read ? detail::is_shared(address) : !detail::is_local(address)) {
    const unsigned peers = __match_any_sync(__activemask(), static_cast<unsigned>(address_of(address)));
    detail::require(__popc(peers) == 1,
                    "kerf: several threads gave the same array as their own items; a shared array needs "
                    "inclusive_range, or another call that takes a range\n");
  }
  return own;
}

template <class T, class = void>
inline constexpr bool is_own_items = false;
template <class T>
inline constexpr bool is_own_items<T, cuda::std::void_t<decltype(detail::as_own_items(cuda::std::declval<T&>()))>> =
    true;

}  // namespace kerf::detail
