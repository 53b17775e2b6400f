// The parts of a layout that arrange a list of parts: layout and overlay.
#pragma once

#include <kerf/memory/part.cuh>

namespace kerf {
namespace detail {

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

template <size_t Index, class Part>
__host__ __device__ constexpr const Part& member_at(const member<Index, Part>& parts) {
  return parts.value;
}

enum class arrangement : unsigned char { sequential, overlaid };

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
    return offset(i, false);
  }

 private:
  friend part_access;
  friend guarded_part<compound>;

  // Nobody knows which part of an overlay is in use, so guards take it as one region.
  static constexpr bool is_sequential = Arrangement == arrangement::sequential;

  template <class Integer>
  [[nodiscard]] __host__ __device__ constexpr size_t offset(Integer i, bool guarded) const {
    const auto index = static_cast<size_t>(i);
    detail::require(((index == Index) || ...), "kerf: offset(%lld) was asked of a layout of %lld parts\n", i,
                    sizeof...(Parts));
    const placement placed = place(guarded);  // CUDA 12.4 cannot index a temporary in a constant expression
    return placed.starts[index];
  }

  [[nodiscard]] __host__ __device__ constexpr size_t extent(bool guarded) const {
    return with_zones(place(guarded).end, 0, guarded && !is_sequential);
  }

  __host__ __device__ auto view([[maybe_unused]] byte* start, part_site site) const {
    [[maybe_unused]] const placement placed = place(site.guarded);
    return cuda::std::tuple<decltype(part_access::view(cuda::std::declval<Parts>(), start))...>(
        part_access::view(detail::member_at<Index>(parts_), start + placed.starts[Index], site_of(Index, site))...);
  }

  __host__ __device__ void check_zones([[maybe_unused]] const byte* start, part_site site) const {
    [[maybe_unused]] const placement placed = place(site.guarded);
    if constexpr (is_sequential) {
      (part_access::check_zones(detail::member_at<Index>(parts_), start + placed.starts[Index], site.part(Index)), ...);
    } else {
      check_zones_around(start, placed.end, 0, site.path);
    }
  }

  template <class Reader>
  KERF_DETAIL_HOST void outline(Reader& reader, size_t start, part_site site) const {
    const placement placed = place(site.guarded);
    reader.branch({is_sequential ? "layout" : "overlay", start, placed.end, site.path}, [&] {
      (part_access::outline(detail::member_at<Index>(parts_), reader, start + placed.starts[Index],
                            site_of(Index, site)),
       ...);
    });
  }

  __host__ __device__ static constexpr part_site site_of(size_t index, part_site site) {
    return {site.part(index).path, site.guarded && is_sequential};
  }

  struct placement {
    size_t starts[larger<size_t>(sizeof...(Parts), 1)];
    size_t end;

    __host__ __device__ constexpr void add(size_t index, size_t alignment, size_t extent) {
      starts[index] = is_sequential ? round_up(end, alignment) : 0;
      end = is_sequential ? starts[index] + extent : larger(end, extent);
    }
  };

  [[nodiscard]] __host__ __device__ constexpr placement place([[maybe_unused]] bool guarded) const {
    placement placed{};
    (placed.add(Index, Parts::alignment(),
                part_access::extent(detail::member_at<Index>(parts_), guarded && is_sequential)),
     ...);
    return placed;
  }

  members<member<Index, Parts>...> parts_;
};

template <arrangement Arrangement, class... Parts>
__host__ __device__ constexpr auto arrange(Parts... parts) {
  detail::require_parts<Parts...>();
  using whole = compound<Arrangement, cuda::std::index_sequence_for<Parts...>, unguarded_type<Parts>...>;
  return detail::with_guards_of<Parts...>(whole(detail::unguarded(parts)...));
}

}  // namespace detail

/// The parts one after another, in the order given, each aligned. Carves to a tuple with one view for each.
template <class... Parts>
__host__ __device__ constexpr auto layout(Parts... parts) {
  return detail::arrange<detail::arrangement::sequential>(parts...);
}

/// The parts on the same bytes, to be used in turn. Carves to a tuple with one view for each. `phases` is safer.
template <class... Parts>
__host__ __device__ constexpr auto overlay(Parts... parts) {
  return detail::arrange<detail::arrangement::overlaid>(parts...);
}

}  // namespace kerf
