// Parts that use the same bytes one after another, with the barrier between them built in.
#pragma once

#include <kerf/memory/compound.cuh>

#ifdef KERF_DETAIL_KERNELS
#include <kerf/group/groups.cuh>
#endif

namespace kerf {
namespace detail {

template <class Phases>
class phases_view;

template <class Indices, class... Parts>
class phases_part;

/// Under guards, each phase has zones of its own, and the byte after the longest says which phase was entered last.
/// That byte starts as poison, which is no phase.
template <size_t... Index, class... Parts>
class phases_part<cuda::std::index_sequence<Index...>, Parts...>
    : public part<phases_part<cuda::std::index_sequence<Index...>, Parts...>, detail::strictest_alignment<Parts...>()> {
  static_assert(sizeof...(Parts) < poison_byte, "kerf: there can be up to 254 phases");

 public:
  __host__ __device__ constexpr explicit phases_part(Parts... parts) : parts_{{parts}...} {}

 private:
  friend part_access;
  friend phases_view<phases_part>;

  static constexpr size_t count = sizeof...(Parts);

  [[nodiscard]] __host__ __device__ constexpr size_t longest([[maybe_unused]] bool guarded) const {
    size_t bytes = 0;
    ((bytes = larger(bytes, part_access::extent(detail::member_at<Index>(parts_), guarded))), ...);
    return bytes;
  }

  [[nodiscard]] __host__ __device__ constexpr size_t extent(bool guarded) const {
    return longest(guarded) + (guarded ? 1 + least_zone_bytes : 0);
  }

  __host__ __device__ phases_view<phases_part> view(byte* start, part_site site) const { return {*this, start, site}; }

  __host__ __device__ void check_zones(const byte* start, [[maybe_unused]] part_site site) const {
    [[maybe_unused]] const auto entered = static_cast<size_t>(start[longest(true)]);
    ((entered == Index ? part_access::check_zones(detail::member_at<Index>(parts_), start, site.part(Index)) : void()),
     ...);
  }

  template <class Reader>
  KERF_DETAIL_HOST void outline(Reader& reader, size_t start, part_site site) const {
    reader.branch({"phases", start, longest(site.guarded), site.path}, [&] {
      (part_access::outline(detail::member_at<Index>(parts_), reader, start, site.part(Index)), ...);
    });
  }

  members<member<Index, Parts>...> parts_;
};

/// What phases carve to.
template <class Phases>
class phases_view {
 public:
  __host__ __device__ phases_view(const Phases& all, byte* start, part_site site)
      : all_(all), start_(start), site_(site) {}

#ifdef KERF_DETAIL_KERNELS
  /// Ends the phase that was in use, and gives the views of phase `Phase`. Collective, and a barrier. It does not wait
  /// for asynchronous copies. With KERF_CHECKS, it fills the bytes with poison.
  template <size_t Phase, class Group = whole_block>
  KERF_DETAIL_DEVICE decltype(auto) enter(const Group& group = {}) const {
    static_assert(Phase < Phases::count, "kerf: there is no such phase; the first is enter<0>()");
    const auto threads = detail::as_group(group);
    threads.sync_all();
    if constexpr (checks_enabled) {
      const size_t bytes = all_.longest(site_.guarded);
      if (site_.guarded && threads.thread_rank() == 0) {
        all_.check_zones(start_, site_);
        start_[bytes] = static_cast<byte>(Phase);
      }
      threads.sync();  // the zones have been read
      detail::poison(threads, start_, bytes);
    }
    return detail::handed_out(part_access::view(detail::member_at<Phase>(all_.parts_), start_, site_.part(Phase)));
  }
#endif

 private:
  Phases all_;
  byte* start_;
  part_site site_;
};

}  // namespace detail

/// The parts on the same bytes. Carves to a value whose `enter<I>([group])` is a barrier, and gives part I's views.
template <class... Parts>
__host__ __device__ constexpr auto phases(Parts... parts) {
  detail::require_parts<Parts...>();
  using whole = detail::phases_part<cuda::std::index_sequence_for<Parts...>, detail::unguarded_type<Parts>...>;
  return detail::with_guards_of<Parts...>(whole(detail::unguarded(parts)...));
}

}  // namespace kerf
