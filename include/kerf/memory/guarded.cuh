// A layout that finds overruns and reads of unwritten memory under KERF_CHECKS, and is the plain layout without it.
//
// Dynamic shared memory then starts with a record: the layout, and how many copies of the carved views are alive. The
// last to be destroyed checks every guard zone. So no thread waits for another, and any of them may return early.
#pragma once

#include <kerf/memory/part.cuh>

#ifdef KERF_DETAIL_KERNELS
#include <kerf/group/groups.cuh>
#endif

namespace kerf {
namespace detail {

template <class Part>
struct guard_record {
  /// Shared memory starts with whatever the last block left, so the count is added to a number that is unlikely there.
  static constexpr unsigned long long no_holders = 0x6b657266'9e370000ULL << 8;
  static constexpr unsigned long long most_holders = 1 << 20;

  unsigned long long holders;
  guarded_part<Part> layout;

  __host__ __device__ static constexpr bool is_held(unsigned long long count) {
    return count - no_holders - 1 < most_holders;
  }
};

/// The views of a guarded layout. All its state is in the record, so that a structured binding sees only the views.
template <class Views, class Part>
struct guarded_views : Views {
#ifdef KERF_DETAIL_KERNELS
  __device__ explicit guarded_views(const Views& views) : Views(views) {}
  __device__ guarded_views(const guarded_views& other) : Views(static_cast<const Views&>(other)) {
    atomicAdd(&guarded_part<Part>::record().holders, 1ULL);
  }
  guarded_views& operator=(const guarded_views&) = default;
  using Views::operator=;
  __device__ ~guarded_views() { guarded_part<Part>::release(); }
#endif
};

template <class Views, class Part>
inline constexpr bool works_on_either_side<guarded_views<Views, Part>> = works_on_either_side<Views>;

template <class Part>
class guarded_part : public part<guarded_part<Part>, Part::alignment()> {
 public:
  __host__ __device__ constexpr explicit guarded_part(const Part& inner) : inner_(inner) {}

  template <class Integer>
  [[nodiscard]] __host__ __device__ constexpr size_t offset(Integer i) const {
    return lead() + inner_.offset(i, true);
  }

#ifdef KERF_DETAIL_KERNELS
  /// Fills the regions and their zones with poison, and gives views that check the zones in the end. Collective.
  template <class Struct = void>
  __device__ auto carve() const {
    byte* start = this->start_in_shared() + lead();
    whole_block::sync_all();  // earlier views may just have been released
    detail::require(
        !record_type::is_held(record().holders),
        "kerf: a second carve() starts at the same byte as the first; put all parts into one kerf::layout\n");
    whole_block::sync();  // the record has been read
    if (thread_rank() == 0) record() = {record_type::no_holders + detail::as_index(block_size()), *this};
    detail::poison(whole_block{}, start - least_zone_bytes, least_zone_bytes + part_access::extent(inner_, true));
    const auto views = part_access::view(inner_, start, root());
    if constexpr (cuda::std::is_void_v<Struct>) {
      return guarded_views<plain<decltype(views)>, Part>(views);
    } else {
      return guarded_views<Struct, Part>(detail::as_struct<Struct>(views));
    }
  }
#endif

  /// A buffer gets the plain layout.
  template <class Struct = void, class Bytes = span<byte>>
  [[nodiscard]] __host__ __device__ auto carve(Bytes&& buffer) const {
    return inner_.template carve<Struct>(buffer);
  }

 private:
  friend part_access;
  template <class Any>
  friend __host__ __device__ constexpr auto unguarded(const Any& which);
  template <class, class>
  friend struct guarded_views;

  using record_type = guard_record<Part>;

  __host__ __device__ static constexpr part_site root() { return {{}, true}; }

  /// The bytes before the first region: the record, and that region's zone.
  __host__ __device__ static constexpr size_t lead() {
    return detail::round_up(sizeof(record_type) + least_zone_bytes, larger<size_t>(Part::alignment(), base_alignment));
  }

  [[nodiscard]] __host__ __device__ constexpr size_t extent(bool /*guarded*/) const {
    return lead() + part_access::extent(inner_, true);
  }

  template <class Reader>
  KERF_DETAIL_HOST void outline(Reader& reader, size_t start, part_site /*site*/) const {
    part_access::outline(inner_, reader, start + lead(), root());
  }

#ifdef KERF_DETAIL_KERNELS
  __device__ static record_type& record() { return *reinterpret_cast<record_type*>(dynamic_shared()); }

  __device__ static void release() {
    __threadfence_block();  // the last holder must see this thread's writes
    const unsigned long long holders = atomicAdd(&record().holders, ~0ULL);
    detail::require(record_type::is_held(holders),
                    "kerf: the start of shared memory was overwritten, as by a second carve(); put all parts into one "
                    "kerf::layout\n");
    if (holders != record_type::no_holders + 1) return;
    __threadfence_block();
    const guarded_part layout = record().layout;
    part_access::check_zones(layout.inner_, layout.start_in_shared() + lead(), root());
  }
#endif

  Part inner_;
};

}  // namespace detail

/// The layout itself. With KERF_CHECKS, each region gets a guard zone on either side, and `carve()` becomes collective.
/// It fills regions and zones with 0xFF bytes, and the destructor of its result traps if a zone has been written.
// `Checks` keeps the linker from merging this with its twin in a file that has the other setting.
template <class Part, bool Checks = detail::checks_enabled>
__host__ __device__ constexpr auto guarded(Part whole) {
  detail::require_parts<Part>();
  static_assert(!detail::is_object_part<Part>, "kerf: to guard a lone object, put it into a kerf::layout");
  if constexpr (Checks) {
    return detail::guarded_part<detail::unguarded_type<Part>>(detail::unguarded(whole));
  } else {
    return whole;
  }
}

}  // namespace kerf

// What cuda::std::apply and a structured binding need, to take the views of a guarded layout apart as they do a tuple.
template <class... Views, class Part>
struct cuda::std::tuple_size<kerf::detail::guarded_views<cuda::std::tuple<Views...>, Part>>
    : cuda::std::tuple_size<cuda::std::tuple<Views...>> {};

// NOLINTBEGIN(bugprone-std-namespace-modification): these specialise for a type of ours
namespace std {

template <class... Views, class Part>
struct tuple_size<kerf::detail::guarded_views<::cuda::std::tuple<Views...>, Part>>
    : ::cuda::std::tuple_size<::cuda::std::tuple<Views...>> {};
template <class... Views, class Part>
struct tuple_size<const kerf::detail::guarded_views<::cuda::std::tuple<Views...>, Part>>
    : ::cuda::std::tuple_size<::cuda::std::tuple<Views...>> {};

template <size_t Index, class... Views, class Part>
struct tuple_element<Index, kerf::detail::guarded_views<::cuda::std::tuple<Views...>, Part>>
    : ::cuda::std::tuple_element<Index, ::cuda::std::tuple<Views...>> {};
template <size_t Index, class... Views, class Part>
struct tuple_element<Index, const kerf::detail::guarded_views<::cuda::std::tuple<Views...>, Part>>
    : ::cuda::std::tuple_element<Index, const ::cuda::std::tuple<Views...>> {};

}  // namespace std
// NOLINTEND(bugprone-std-namespace-modification)
