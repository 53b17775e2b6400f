// A thread's items in registers, and moving them to and from memory in the widest words that fit.
#pragma once

#include <kerf/core/views.cuh>

namespace kerf::detail {

/// The widest load or store, in bytes.
inline constexpr int vector_bytes = 16;

/// `Count` uninitialised values, of a type that needs no default constructor.
template <class T, int Count>
struct items {
  union {
    T at[Count];
  };

  KERF_DETAIL_DEVICE items() {}  // NOLINT(modernize-use-equals-default): the default would construct each T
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

/// Copies the bytes of one trivially copyable value over those of another, as far as the shorter reaches.
template <class To, class From>
KERF_DETAIL_DEVICE void copy_bits(To& to, const From& from) {
  memcpy(static_cast<void*>(&to), static_cast<const void*>(&from), smaller(sizeof(To), sizeof(From)));
}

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
  KERF_DETAIL_UNROLL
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
  KERF_DETAIL_UNROLL
  for (int i = 0; i < count; ++i) static_cast<word*>(address)[i] = words[i];
}

template <class T, int Count>
KERF_DETAIL_DEVICE bool aligned_for_words(const T* address) {
  return address_of(address) % sizeof(word_of<sizeof(T) * Count>) == 0;
}

/// Loads the first `present` of `Count` values from any address: in words where that is possible, else one by one.
/// The others are blank.
template <int Count, class T>
KERF_DETAIL_DEVICE items<plain<T>, Count> load_items(T* address, int present) {
  if (present == Count && detail::aligned_for_words<T, Count>(address)) {
    return detail::load_words<plain<T>, Count>(address);
  }
  auto values = detail::blank<plain<T>, Count>();
  KERF_DETAIL_UNROLL
  for (int i = 0; i < Count; ++i) {
    if (i < present) values[i] = address[i];
  }
  return values;
}

/// Stores the first `present` values at any address.
template <class T, int Count>
KERF_DETAIL_DEVICE void store_items(T* address, const items<T, Count>& values, int present) {
  if (present == Count && detail::aligned_for_words<T, Count>(address)) {
    detail::store_words(address, values);
    return;
  }
  KERF_DETAIL_UNROLL
  for (int i = 0; i < Count; ++i) {
    if (i < present) address[i] = values[i];
  }
}

}  // namespace kerf::detail
