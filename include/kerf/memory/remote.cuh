// Views of the shared memory of another block in the cluster.
#pragma once

#include <kerf/arch/clusters.cuh>
#include <kerf/core/items.cuh>
#include <kerf/core/options.cuh>
#include <kerf/memory/layout.cuh>

namespace kerf::detail {

/// Moves each kind of view to the same place in block `rank`.
struct in_other_block {
  unsigned rank;

  template <class T>
  KERF_DETAIL_DEVICE T* operator()(T* own) const {
    void* address = const_cast<plain<T>*>(own);
    require(detail::is_shared(address), "kerf: remote takes a view of this block's shared memory\n");
    return static_cast<T*>(detail::in_cluster_block(address, rank));
  }

  template <class T, size_t Extent>
  KERF_DETAIL_DEVICE span<T, Extent> view(const span<T, Extent>& own) const {
    return own.empty() ? own : span<T, Extent>((*this)(own.data()), own.size());
  }

  template <class T, class Extents, class Layout>
  KERF_DETAIL_DEVICE auto view(const cuda::std::mdspan<T, Extents, Layout>& own) const {
    return own.size() == 0 ? own : cuda::std::mdspan<T, Extents, Layout>((*this)(own.data_handle()), own.mapping());
  }

  template <class Part>
  KERF_DETAIL_DEVICE repeat_view<Part> view(repeat_view<Part> own) const {
    if (own.count_ * own.stride_ > 0) own.start_ = (*this)(own.start_);
    return own;
  }

  template <class Phases>
  KERF_DETAIL_DEVICE auto view(const phases_view<Phases>& own) const {
    static_assert(sizeof(Phases) == 0, "kerf: a block enters its own phases; give remote the views that enter gave");
    return own;
  }

  template <class... Views>
  KERF_DETAIL_DEVICE cuda::std::tuple<Views...> view(const cuda::std::tuple<Views...>& own) const {
    return each(own, cuda::std::index_sequence_for<Views...>{});
  }

 private:
  template <class... Views, size_t... Index>
  KERF_DETAIL_DEVICE auto each([[maybe_unused]] const cuda::std::tuple<Views...>& own,
                               cuda::std::index_sequence<Index...> /*indices*/) const {
    return cuda::std::tuple<Views...>(element<Views>(cuda::std::get<Index>(own))...);
  }

  /// A reference in a tuple is an object.
  template <class View, class Own>
  KERF_DETAIL_DEVICE View element(Own& own) const {
    if constexpr (cuda::std::is_reference_v<View>) {
      return *(*this)(cuda::std::addressof(own));
    } else {
      return view(own);
    }
  }
};

template <class T, class = void>
inline constexpr bool is_carved_view = false;
template <class T>
inline constexpr bool is_carved_view<T, cuda::std::void_t<decltype(in_other_block{}.view(cuda::std::declval<T>()))>> =
    true;

/// What follows is public, as a member of `kerf`. core/options.cuh says why it is declared here.
namespace without_adl {

/// The same view or object in the shared memory of block `rank` of this cluster. Traps if there is no such block, or if
/// `own` is not in this block's shared memory. It is no barrier: the other block must have started, and not yet ended.
template <class View, class Integer>
KERF_DETAIL_DEVICE decltype(auto) remote(View&& own, Integer rank) {
  const detail::in_other_block there = {detail::saturated_count(rank)};
  detail::require(there.rank < cluster_size(), "kerf: remote was asked for block %lld of a cluster of %lld\n", rank,
                  cluster_size());
  if constexpr (detail::is_carved_view<View>) {
    return there.view(own);
  } else {
    static_assert(cuda::std::is_reference_v<View> && !cuda::std::is_pointer_v<detail::plain<View>>,
                  "kerf: remote takes what carve gave: a view, a tuple of them, or a reference to an object");
    return detail::handed_out(*there(cuda::std::addressof(own)));
  }
}

}  // namespace without_adl
}  // namespace kerf::detail
