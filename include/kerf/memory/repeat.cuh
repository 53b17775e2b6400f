// A number of copies of a part: the stages of a pipeline, or one copy for each warp.
#pragma once

#include <kerf/memory/part.cuh>

namespace kerf {
namespace detail {

/// What a repeat carves to. It works out a copy's views when asked, so an index costs one multiplication.
template <class Part>
class repeat_view {
 public:
  __host__ __device__ repeat_view(const Part& copy, byte* start, unsigned count, unsigned stride, part_site site)
      : copy_(copy), start_(start), count_(count), stride_(stride), site_(site) {}

  [[nodiscard]] __host__ __device__ size_t size() const { return count_; }

  /// The views of copy `i`. With KERF_CHECKS, traps if there is none.
  template <class Integer>
  [[nodiscard]] __host__ __device__ decltype(auto) operator[](Integer i) const {
    if constexpr (checks_enabled) {
      detail::require(detail::saturated_count(i) < count_, "kerf: copy %lld was asked of a repeat of %lld\n", i,
                      count_);
    }
    const auto index = static_cast<unsigned>(i);
    return detail::handed_out(part_access::view(copy_, start_ + (index * stride_), site_.copy(index)));
  }

 private:
  friend struct in_other_block;

  Part copy_;
  byte* start_;
  unsigned count_;
  unsigned stride_;
  part_site site_;
};

template <class Part>
class repeat_part : public part<repeat_part<Part>, Part::alignment()> {
 public:
  __host__ __device__ constexpr repeat_part(unsigned count, const Part& copy) : count_(count), copy_(copy) {}

 private:
  friend part_access;

  [[nodiscard]] __host__ __device__ constexpr size_t stride(bool guarded) const {
    return detail::round_up(part_access::extent(copy_, guarded), Part::alignment());
  }

  /// The last copy has no padding after it.
  [[nodiscard]] __host__ __device__ constexpr size_t extent(bool guarded) const {
    const size_t last = part_access::extent(copy_, guarded);
    // A bad count must not hide in a product with 0.
    if ((last | count_) >= layout_limit) return layout_limit;
    return count_ == 0 ? 0 : smaller<size_t>(((count_ - 1) * stride(guarded)) + last, layout_limit);
  }

  __host__ __device__ repeat_view<Part> view(byte* start, part_site site) const {
    return {copy_, start, count_, static_cast<unsigned>(stride(site.guarded)), site};
  }

  __host__ __device__ void check_zones(const byte* start, part_site site) const {
    KERF_DETAIL_NO_UNROLL
    for (unsigned i = 0; i < count_; ++i) part_access::check_zones(copy_, start + (i * stride(true)), site.copy(i));
  }

  template <class Reader>
  KERF_DETAIL_HOST void outline(Reader& reader, size_t start, part_site site) const {
    reader.branch({"repeat", start, extent(site.guarded), site.path, count_, stride(site.guarded)},
                  [&] { part_access::outline(copy_, reader, start, site.copy(part_path::any_copy)); });
  }

  unsigned count_;
  Part copy_;
};

}  // namespace detail

/// `count` copies of any part, each aligned. Carves to a value with `size()` and `[i]`, which gives copy i's views.
template <class Count, class Part>
__host__ __device__ constexpr auto repeat(Count count, Part copy) {
  static_assert(detail::is_part<Part>, "kerf: repeat takes a count, and then a part, such as a kerf::layout");
  using whole = detail::repeat_part<detail::unguarded_type<Part>>;
  return detail::with_guards_of<Part>(whole(detail::saturated_count(count), detail::unguarded(copy)));
}

}  // namespace kerf
