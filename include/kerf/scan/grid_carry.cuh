// The carry between the tiles of a grid: how each learns what precedes it, in one pass and with the same bits in every
// run. docs/device-scan.md explains the order in which values are combined, and why this cannot hang.
#pragma once

#include <kerf/arch/global_memory.cuh>
#include <kerf/scan/group_scanner.cuh>
#include <kerf/scan/options.cuh>

namespace kerf {
namespace detail {

/// A value that one thread posts, once, for other blocks. Each word carries 32 bits of it beside a flag, so a reader
/// that sees every flag has the value, in whatever order the words arrive. Zeros are an empty mailbox.
/// The alignment leaves fewer of them on a cache line, which was 2% faster on an H100.
template <class T>
class alignas(16) mailbox {
 public:
  KERF_DETAIL_DEVICE void post(const T& value) {
    unsigned parts[count] = {};
    detail::copy_bits(parts, value);
    KERF_DETAIL_UNROLL_WORDS(count)
    for (int i = 0; i < count; ++i) store_relaxed(&words_[i], flag | parts[i]);
  }

  /// Whether the value has been posted. Only then is what this leaves in `value` of any use.
  KERF_DETAIL_DEVICE bool collect(T& value) const {
    unsigned parts[count];
    unsigned long long flags = flag;
    KERF_DETAIL_UNROLL_WORDS(count)
    for (int i = 0; i < count; ++i) {
      const unsigned long long word = load_relaxed(&words_[i]);
      parts[i] = static_cast<unsigned>(word);
      flags &= word;
    }
    detail::copy_bits(value, parts);
    return flags != 0;
  }

 private:
  static constexpr int count = (sizeof(T) + 3) / 4;
  static constexpr unsigned long long flag = 1ULL << 32;

  unsigned long long words_[count];
};

/// The most tiles whose totals are combined at once. So many wide ones would be as much to read as the tile itself.
template <class T>
inline constexpr unsigned look_back_reach = sizeof(T) <= 2 * vector_bytes ? 256 : 128;

/// The wait before a mailbox is read again: about one trip to L2. From 0 to 700 made little difference on an H100.
inline constexpr unsigned nap_nanoseconds = 300;

/// A value from a mailbox, if there is one. It is first read at once, so the reads of several overlap.
template <class T>
class awaited {
 public:
  KERF_DETAIL_DEVICE explicit awaited(const mailbox<T>* from)
      : value_(detail::nothing<T>().value), from_(from), arrived_(from == nullptr || from->collect(value_)) {}

  [[nodiscard]] KERF_DETAIL_DEVICE T get() {
    while (!arrived_ && !from_->collect(value_)) __nanosleep(nap_nanoseconds);
    return value_;
  }

 private:
  T value_;
  const mailbox<T>* from_;
  bool arrived_;
};

struct no_shortcut {
  template <class Carry>
  KERF_DETAIL_DEVICE bool operator()(unsigned /*tile*/, Carry& /*carry*/) const {
    return false;
  }
};

/// The totals of `count` tiles combined, in an order that depends only on `count` and the group's size.
/// `collect(i, value)` tries to read one, and says whether it has arrived. Collective.
template <class Scanner, class Op, class Collect, class T = typename Scanner::value>
KERF_DETAIL_DEVICE maybe<T> combine_totals(Scanner& scanner, unsigned count, Op& op, Collect collect) {
  // Each thread reads one total, or several neighbours in a small group.
  const unsigned each = divide_up(unsigned{look_back_reach<T>}, detail::as_index(scanner.size()));
  const unsigned first = detail::as_index(scanner.rank()) * each;
  auto seen = detail::blank<T, 2>();
  while (first < count) {
    bool arrived = collect(first, seen[0]);
    for (unsigned i = 1; i < each && first + i < count; ++i) {
      arrived &= collect(first + i, seen[1]);
      if (arrived) seen[0] = detail::apply(op, seen[0], seen[1]);
    }
    if (arrived) break;
    __nanosleep(nap_nanoseconds);
  }
  const auto readers = static_cast<int>(divide_up(count, each));
  return {scanner.template scan_rows<look_back_reach<T>>(seen[0], scanner.size(), readers, op).total, count > 0};
}

/// A look-back over a fixed set of tiles. Every tile posts its total, and a few also post a checkpoint: all that
/// precedes it in its row. A tile's carry is a checkpoint followed by the totals since. Which checkpoint depends on the
/// tile's place alone, so no timing can change the order in which values are combined.
template <class T>
struct look_back {
  // A tile goes back seven or eight checkpoints, to one that has usually long been posted. Using the nearest was 4%
  // slower on an H100.
  static constexpr unsigned reach = look_back_reach<T>;
  static constexpr unsigned spacing = reach / 8;

  // The counter has a cache line to itself, so that its atomics do not hold up the readers of a mailbox.
  static constexpr size_t counter_bytes = 128;

  static constexpr size_t most_tiles = 0x7fffffff;
  static constexpr unsigned no_tile = ~0U;

  byte* scratch = nullptr;  // the counter, a mailbox for each tile, and one for each checkpoint
  size_t tiles = 0;
  unsigned tile = no_tile;       // that was taken and has not been scanned
  unsigned in_row = 0;           // its place in its row
  bool has_own_scratch = false;  // the user gave it

  __host__ __device__ static constexpr size_t bytes(size_t count) {
    return counter_bytes + ((count + divide_up<size_t>(count, spacing)) * sizeof(mailbox<T>));
  }

  /// The most tiles that `size` bytes serve.
  __host__ __device__ static constexpr size_t tiles_in(size_t size) {
    const size_t mailboxes = (larger(size, size_t{counter_bytes}) - counter_bytes) / sizeof(mailbox<T>);
    return smaller(mailboxes - divide_up<size_t>(mailboxes, spacing + 1), size_t{most_tiles});
  }

  [[nodiscard]] KERF_DETAIL_DEVICE mailbox<T>* totals() const {
    return reinterpret_cast<mailbox<T>*>(scratch + counter_bytes);
  }

  /// Checkpoints are `spacing` tiles apart or more, also across rows, so no two have the same mailbox.
  [[nodiscard]] KERF_DETAIL_DEVICE mailbox<T>& checkpoint(unsigned of_tile) const {
    return totals()[tiles + (of_tile / spacing)];
  }

  KERF_DETAIL_DEVICE void post_checkpoint(unsigned of_tile, unsigned place, const T& carry) const {
    if (place > 0 && place % spacing == 0) checkpoint(of_tile).post(carry);
  }

  /// The tiles of its row for which the tile at `place` takes a checkpoint.
  KERF_DETAIL_DEVICE static unsigned skipped_before(unsigned place) {
    return round_up(larger(place, unsigned{reach}) - reach, unsigned{spacing});
  }

  /// Draws the first tile that nobody has. Collective.
  template <class Scanner>
  KERF_DETAIL_DEVICE unsigned take(Scanner& scanner, unsigned tiles_in_row) {
    // A tile waits only for earlier ones, and taking them in order means that those belong to running blocks.
    // Unlike atomicAdd, atomicInc is not rewritten to serve a whole warp.
    const bool leads = scanner.rank() == 0;
    tile = scanner.broadcast(leads ? atomicInc(reinterpret_cast<unsigned*>(scratch), ~0U) : 0, leads);
    require(tile < tiles,
            "kerf: take_tile drew tile %lld, and the scratch serves %lld; it is too small, or was not cleared\n", tile,
            tiles);
    in_row = tile < tiles_in_row ? tile : tile % tiles_in_row;
    return tile;
  }

  /// Posts the `total` of the tile that was taken, and gives all that precedes it in its row. `shortcut(tile, carry)`
  /// may find that sooner, and says whether it has. Collective.
  template <class Scanner, class Value, class Op, class Shortcut = no_shortcut>
  KERF_DETAIL_DEVICE maybe<T> exchange(Scanner& scanner, const maybe<Value>& start, const maybe<Value>& total, Op& op,
                                       Shortcut shortcut = {}) {
    static_assert(cuda::std::is_same_v<T, Value>, "kerf: a grid_carry must have the type of its scan");
    require(tile != no_tile, "kerf: each scan with kerf::carry needs one take_tile before it\n");
    detail::require(total.present, "kerf: a scan with kerf::op and kerf::carry needs at least one item in each tile\n");
    const unsigned own = cuda::std::exchange(tile, unsigned{no_tile});
    const bool leads = scanner.rank() == 0;
    if (leads) totals()[own].post(total.value);
    auto carry = detail::nothing<T>();
    if (!shortcut(own, carry)) carry = before(scanner, own, start, op);
    if (leads) post_checkpoint(own, in_row, carry.value);
    return carry;
  }

  /// All that precedes the tile `own`, whose place is `in_row`. Collective.
  template <class Scanner, class Op>
  KERF_DETAIL_DEVICE maybe<T> before(Scanner& scanner, unsigned own, const maybe<T>& start, Op& op) const {
    const unsigned skipped = skipped_before(in_row);
    const unsigned first = own - in_row + skipped;
    byte* kept = scanner.spare();
    const maybe<T> since = detail::combine_totals(scanner, own - first, op, [&](unsigned i, T& value) {
      const bool has_total = totals()[first + i].collect(value);
      if (i > 0 || skipped == 0) return has_total;
      auto seen = detail::blank<T, 1>();
      const bool has_checkpoint = checkpoint(first).collect(seen[0]);
      detail::store_words(kept, seen);
      return has_total && has_checkpoint;
    });
    // The checkpoint joins last, so that the totals are not each rounded at its magnitude.
    return detail::combine(skipped > 0 ? maybe<T>{detail::load_words<T, 1>(kept)[0], true} : start, since, op);
  }
};

/// Whether `T` is a block_scan, or derives from one. That class is in a later layer, so it is known by a member.
template <class T, class = void>
inline constexpr bool is_block_scan = false;
template <class T>
inline constexpr bool is_block_scan<T, cuda::std::void_t<decltype(cuda::std::declval<const T&>().count(true).before)>> =
    true;

/// Gives the option and the launcher the state of a grid_carry.
template <class Carry>
__host__ __device__ auto& state_of(Carry& carry) {
  return carry.state_;
}

}  // namespace detail

/// A kernel's parameter that lets it scan across the whole grid in one pass. Each tile is taken with `take_tile`, and
/// then scanned once with the option `kerf::carry`.
template <class T>
class grid_carry {
  using look_back = detail::look_back<T>;

 public:
  /// For kerf::launch, which finds and clears the scratch: one tile for each block, and so for one group in it.
  grid_carry() = default;

  /// The same for a kernel that calls `take_tile` this many times in all.
  __host__ __device__ explicit grid_carry(detail::size_t tiles) { state_.tiles = tiles; }

  /// On the caller's scratch: `size` bytes of global memory, aligned to 16. kerf::launch clears them; any other way to
  /// launch must set them to zero before each run.
  __host__ __device__ grid_carry(void* scratch, detail::size_t size) {
    state_.scratch = static_cast<detail::byte*>(scratch);
    state_.tiles = look_back::tiles_in(size);
    state_.has_own_scratch = true;
  }

  /// The scratch that `tiles` tiles need.
  [[nodiscard]] __host__ __device__ static constexpr detail::size_t bytes(detail::size_t tiles) {
    return look_back::bytes(tiles);
  }

  /// The number of the first tile that nobody has taken. The scan starts afresh after each `tiles_in_row` tiles, if
  /// that is given. Collective for the group of `scan`, a block_scan. Traps past the tiles that the scratch serves.
  template <class Scan>
  [[nodiscard]] KERF_DETAIL_DEVICE detail::size_t take_tile(const Scan& scan, unsigned tiles_in_row = ~0U) {
    using detail::require;
    static_assert(detail::is_block_scan<Scan>, "kerf: take_tile takes the block_scan that will scan the tile");
    require(state_.scratch != nullptr && detail::address_of(state_.scratch) % alignof(detail::mailbox<T>) == 0,
            "kerf: a grid_carry needs kerf::launch, or scratch that is aligned to 16 bytes\n");
    require(state_.tile == look_back::no_tile, "kerf: take_tile was called again before tile %lld was scanned\n",
            state_.tile);
    require(tiles_in_row > 0, "kerf: take_tile was given rows of no tiles\n");
    return state_.take(scan.scanner_, tiles_in_row);
  }

 private:
  template <class Carry>
  friend __host__ __device__ auto& detail::state_of(Carry& carry);

  look_back state_;
};

/// Start this scan from all that the earlier tiles hold. Its total then runs from the first tile through this one.
template <class T>
KERF_DETAIL_DEVICE detail::option<detail::carry_option, detail::look_back<T>*> carry(grid_carry<T>& of_grid) {
  return {&detail::state_of(of_grid)};
}

}  // namespace kerf
