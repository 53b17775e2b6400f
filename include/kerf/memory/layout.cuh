// The parts of a layout that arrange other parts: layout and overlay.
#pragma once

#include <kerf/memory/regions.cuh>

namespace kerf {
namespace detail {

enum class arrangement : unsigned char { sequential, overlaid };

template <class... Parts>
__host__ __device__ constexpr size_t strictest_alignment() {
  size_t strictest = 1;
  ((strictest = larger(strictest, Parts::alignment())), ...);
  return strictest;
}

// A tuple is not trivially copyable, and a layout must be.
template <size_t Index, class Part>
struct member {
  Part value;
};
template <class... Members>
struct members : Members... {};

template <arrangement Arrangement, class Indices, class... Parts>
class compound;

template <arrangement Arrangement, size_t... Index, class... Parts>
class compound<Arrangement, cuda::std::index_sequence<Index...>, Parts...>
    : public part<compound<Arrangement, cuda::std::index_sequence<Index...>, Parts...>,
                  detail::strictest_alignment<Parts...>()> {
 public:
  __host__ __device__ constexpr explicit compound(Parts... parts) : parts_{{parts}...} {}

  /// Where part `i` starts, in bytes from the aligned start. Traps if there is no such part.
  template <class Integer>
  [[nodiscard]] __host__ __device__ constexpr size_t offset(Integer i) const {
    const auto index = static_cast<size_t>(i);
    detail::require(((index == Index) || ...), "kerf: offset(%lld) was asked of a layout of %lld parts\n", i,
                    sizeof...(Parts));
    const placement placed = place();  // CUDA 12.4 cannot index a temporary in a constant expression
    return placed.starts[index];
  }

 private:
  friend part_access;

  [[nodiscard]] __host__ __device__ constexpr size_t extent() const { return place().end; }

  __host__ __device__ auto view([[maybe_unused]] byte* start) const {
    [[maybe_unused]] const placement placed = place();
    return cuda::std::tuple<decltype(part_access::view(cuda::std::declval<Parts>(), start))...>(
        part_access::view(get<Index, Parts>(), start + placed.starts[Index])...);
  }

  struct placement {
    size_t starts[larger<size_t>(sizeof...(Parts), 1)];
    size_t end;

    __host__ __device__ constexpr void add(size_t index, size_t alignment, size_t extent) {
      starts[index] = Arrangement == arrangement::sequential ? round_up(end, alignment) : 0;
      end = Arrangement == arrangement::sequential ? starts[index] + extent : larger(end, extent);
    }
  };

  [[nodiscard]] __host__ __device__ constexpr placement place() const {
    placement placed{};
    (placed.add(Index, Parts::alignment(), part_access::extent(get<Index, Parts>())), ...);
    return placed;
  }

  template <size_t Which, class Part>
  [[nodiscard]] __host__ __device__ constexpr const Part& get() const {
    return static_cast<const member<Which, Part>&>(parts_).value;
  }

  members<member<Index, Parts>...> parts_;
};

template <arrangement Arrangement, class... Parts>
__host__ __device__ constexpr auto arrange(Parts... parts) {
  static_assert((is_part<Parts> && ...),
                "kerf: a layout is made of kerf::array, matrix, object, overlay and other layouts");
  return compound<Arrangement, cuda::std::index_sequence_for<Parts...>, Parts...>(parts...);
}

}  // namespace detail

/// The parts one after another, in the order given, each aligned. Carves to a tuple with one view for each.
template <class... Parts>
__host__ __device__ constexpr auto layout(Parts... parts) {
  return detail::arrange<detail::arrangement::sequential>(parts...);
}

/// The parts on the same bytes, to be used in turn. Carves to a tuple with one view for each.
template <class... Parts>
__host__ __device__ constexpr auto overlay(Parts... parts) {
  return detail::arrange<detail::arrangement::overlaid>(parts...);
}

}  // namespace kerf
