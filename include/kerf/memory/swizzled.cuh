// A matrix as TMA writes it with a swizzle, which lets ldmatrix read eight rows of a column with no bank conflict.
//
// A row that is wider than the swizzle is cut into panels of that width, which lie one after another. In a panel, the
// 16-byte vectors of a row change places: vector v is at v ^ (line % vectors), where `line` counts the panel's lines of
// 128 bytes and `vectors` is the number in a row. So the pattern repeats after eight rows.
#pragma once

#include <kerf/memory/regions.cuh>

namespace kerf {
namespace detail {

inline constexpr int swizzle_rows = 8;

/// The mdspan layout of a swizzle that is `Bytes` wide, for elements of `ElementBytes`.
template <int ElementBytes, int Bytes>
struct layout_swizzled {
  static constexpr int panel_cols = Bytes / ElementBytes;

  template <class Extents>
  class mapping {
   public:
    using extents_type = Extents;
    using index_type = typename Extents::index_type;
    using size_type = typename Extents::size_type;
    using rank_type = typename Extents::rank_type;
    using layout_type = layout_swizzled;

    mapping() = default;
    __host__ __device__ constexpr explicit mapping(const Extents& sizes) : extents_(sizes) {}

    [[nodiscard]] __host__ __device__ constexpr const Extents& extents() const { return extents_; }

    [[nodiscard]] __host__ __device__ constexpr index_type required_span_size() const {
      return divide_up(extents_.extent(1), int{panel_cols}) * panel_size();
    }

    /// The swizzle is written on the row and the column apart, so that the compiler can add a multiple of eight rows,
    /// or a whole panel, as a constant in the instruction. It is in bytes, so that the XOR is the last step to the
    /// address.
    __host__ __device__ constexpr index_type operator()(index_type y, index_type x) const {
      const unsigned line = static_cast<unsigned>(y) % swizzle_rows / (128 / Bytes);
      const unsigned in_row = (static_cast<unsigned>(x) * ElementBytes % Bytes) ^ (line * 16);
      const unsigned in_panel = (static_cast<unsigned>(y) * Bytes) + in_row;
      const auto panel = static_cast<int>(detail::as_index(x) / panel_cols);
      return (panel * panel_size()) + static_cast<int>(in_panel / ElementBytes);
    }

    __host__ __device__ static constexpr bool is_always_unique() { return true; }
    __host__ __device__ static constexpr bool is_always_exhaustive() { return false; }
    __host__ __device__ static constexpr bool is_always_strided() { return false; }
    __host__ __device__ static constexpr bool is_unique() { return true; }
    __host__ __device__ static constexpr bool is_exhaustive() { return false; }
    __host__ __device__ static constexpr bool is_strided() { return false; }

    /// Here only to say what is wrong.
    [[nodiscard]] __host__ __device__ constexpr index_type stride(rank_type /*dimension*/) const {
      static_assert(sizeof(Extents) == 0,
                    "kerf: a swizzled matrix has no strides, so it is no image; index it as m(y, x)");
      return 0;
    }

    __host__ __device__ constexpr bool operator==(const mapping& other) const { return extents_ == other.extents_; }
    __host__ __device__ constexpr bool operator!=(const mapping& other) const { return !(*this == other); }

   private:
    [[nodiscard]] __host__ __device__ constexpr index_type panel_size() const {
      return detail::round_up(extents_.extent(0), int{swizzle_rows}) * panel_cols;
    }

    Extents extents_;
  };
};

}  // namespace detail

/// What `swizzled` carves to: the type for a function's parameter, or a struct's member.
template <class T, int Bytes>
using swizzled_view = cuda::std::mdspan<T, cuda::std::dextents<int, 2>, detail::layout_swizzled<sizeof(T), Bytes>>;

namespace detail {

template <class T, int Bytes>
struct swizzled_shape {
  using element = T;
  // The hardware swizzles the address itself, so the pattern must start with the matrix.
  static constexpr size_t alignment = swizzle_rows * Bytes;

  unsigned rows;
  unsigned cols;

  [[nodiscard]] __host__ __device__ constexpr size_t bytes() const {
    return bytes_of_rows(detail::round_up<size_t>(rows, swizzle_rows),
                         detail::round_up<size_t>(cols, Bytes / sizeof(T)), sizeof(T));
  }
  [[nodiscard]] __host__ __device__ static constexpr size_t step() { return Bytes; }

  __host__ __device__ swizzled_view<T, Bytes> view(byte* start) const {
    using result = swizzled_view<T, Bytes>;
    const typename result::extents_type extents(static_cast<int>(rows), static_cast<int>(cols));
    return result(reinterpret_cast<T*>(start), typename result::mapping_type(extents));
  }
};

}  // namespace detail

/// `rows` by `cols` uninitialised elements, as TMA writes them with the swizzle of 32, 64 or 128 `Bytes`. Carves to a
/// `swizzled_view`, indexed as `m(y, x)`. TMA writes the panel that starts with column x at `&m(0, x)`.
template <class T, int Bytes, class Rows, class Cols>
__host__ __device__ constexpr auto swizzled(Rows rows, Cols cols) {
  static_assert(Bytes == 32 || Bytes == 64 || Bytes == 128, "kerf: a swizzle is 32, 64 or 128 bytes wide");
  static_assert(16 % sizeof(T) == 0, "kerf: the elements of a swizzled matrix have 1, 2, 4, 8 or 16 bytes");
  using shape = detail::swizzled_shape<T, Bytes>;
  return detail::region_part<shape>(shape{detail::saturated_count(rows), detail::saturated_count(cols)});
}

}  // namespace kerf
