// What the kernels of top-k are given. Only the types that change the reading are template parameters, so that calls
// which differ in their options or their indices share their kernels.
#pragma once

#include <kerf/core/operators.cuh>
#include <kerf/tile/places.cuh>
#include <kerf/top_k/keys.cuh>
#include <kerf/top_k/options.cuh>

namespace kerf::detail {

/// The most winners that a lane holds in the kernels that play a tournament. The planner gives a row enough lanes.
inline constexpr int winners_in_lane = 2;

/// What a launch selects from. A long row is cut into *splits*. One launch selects k from each, and a second selects
/// from those winners. They lie in the order of their indices, so ties break as they would in the row.
enum class top_k_stage { whole_rows, splits, winners_of_splits };

/// Host code cannot ask what a device lambda returns, so it never names the type of a transformed score.
template <class Item, class Transform, class Value, class Length>
struct top_k_job {
  static constexpr bool in_memory = !is_from_generator<Item>;
  /// Whether the scores are the items themselves.
  static constexpr bool is_direct =
      cuda::std::is_same_v<Transform, unchanged> && cuda::std::is_same_v<score_for<Item>, Item>;
  static constexpr size_t most_score_bytes = is_direct ? sizeof(Item) : 8;
  /// Whether the items are scores of up to 32 bits.
  static constexpr bool has_narrow_scores = most_score_bytes <= sizeof(unsigned);

  plane<const Item> scores;
  Transform transform;
  const Length* lengths;  // or null
  plane<byte> indices;    // k columns, with strides in bytes
  plane<Value> values;    // at null if they are not wanted
  bool wide_indices;
  bool largest;
  bool best_first;

  top_k_stage stage = top_k_stage::whole_rows;
  unsigned splits = 1;                // in a row
  unsigned* split_indices = nullptr;  // k for each split, counted from its start
  void* split_scores = nullptr;

  [[nodiscard]] __host__ __device__ size_t k() const { return indices.cols; }

  [[nodiscard]] KERF_DETAIL_DEVICE score_row<Item, Transform> row(size_t y) const {
    const size_t size = lengths == nullptr ? scores.cols : detail::length_of(lengths, y, scores.cols);
    return {detail::as_pointer(scores.data) + (size == 0 ? 0 : y * scores.row_stride), size, scores.col_stride,
            transform, largest};
  }

  /// The length of each split of a row of `size`; the last ones may be shorter. It keeps the row's alignment.
  [[nodiscard]] KERF_DETAIL_DEVICE size_t split_size(size_t size, size_t at_least) const {
    return detail::round_up<size_t>(larger(divide_up<size_t>(size, splits), at_least), 128);
  }
};

/// Where the winners of row `y` go, or those of one of its splits.
template <class Job>
struct row_output {
  const Job& job;
  size_t y;
  size_t first_in_scratch;  // of this split's winners, or of those of all the row's splits
  size_t split_size;

  [[nodiscard]] KERF_DETAIL_DEVICE bool has_values() const {
    return job.stage == top_k_stage::splits || job.values.data != nullptr;
  }

  KERF_DETAIL_DEVICE void set_index(size_t place, size_t index) const {
    if (job.stage == top_k_stage::splits) {
      job.split_indices[first_in_scratch + place] = static_cast<unsigned>(index);
      return;
    }
    if (job.stage == top_k_stage::winners_of_splits && index != no_winner) {
      const unsigned split = static_cast<unsigned>(index) / static_cast<unsigned>(job.k());
      index = (split * split_size) + job.split_indices[first_in_scratch + index];
    }
    byte* slot = &job.indices(y, place);
    if (job.wide_indices) {
      *reinterpret_cast<size_t*>(slot) = index;
    } else {
      *reinterpret_cast<unsigned*>(slot) = static_cast<unsigned>(index);
    }
  }

  template <class Score>
  KERF_DETAIL_DEVICE void set_value(size_t place, Score x) const {
    if (job.stage == top_k_stage::splits) {
      static_cast<Score*>(job.split_scores)[first_in_scratch + place] = x;
    } else {
      using value = plain<decltype(*job.values.data)>;
      detail::check_value_type<value, typename decltype(job.row(y))::given_score>();
      job.values(y, place) = detail::convert<value>(x);
    }
  }
};

}  // namespace kerf::detail
