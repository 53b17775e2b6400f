// Decoupled look-back: how a tile gets its prefix from the other blocks of a grid, in a single pass.
//
// Every tile posts its total as soon as it has it. Every 32nd tile also posts its prefix. The prefix of tile t is the
// earliest posted prefix within 256 tiles, followed by the totals from there to t - 1, which the threads read one each.
// (For types of over 32 bytes, those numbers are 16 and 128.) CUB's look-back takes whichever prefix is ready first.
// This one always takes the same, so float results repeat.
//
// With heads, a total also says whether its tile has one. The tiles before such a tile then do not matter. So if
// one of the four tiles before t has a head, the prefix is the totals from that one on. That too does not depend on
// timing.
//
// Why it cannot hang. CUDA does not promise that blocks start in order, or that any two are resident together. But:
//   1. A block takes its tile from an atomic counter, after it has started. So every earlier tile belongs to a block
//      that is running or has finished.
//   2. A block posts its total before it waits for the total or the prefix of another.
//   3. It waits only for what earlier tiles post, and for the first tile's zeroing, which itself waits for nothing.
// So the earliest unfinished tile can always finish, and by induction they all do, even with one resident block.
//
// Memory order. The scratch is zeroed earlier in the same stream, also in each replay of a graph. After that, each word
// of a tile_status is written once, and holds both data and its flag. Nothing else passes between blocks, so relaxed
// atomics are enough, and there is no fence.
//
// A launch may zero only the counter, and leave the statuses to the block that takes the first tile. That block zeroes
// them at once, without waiting for anything, and then releases a flag. The others load and reduce their tiles
// meanwhile, and acquire the flag before they touch a status.
#pragma once

#include <kerf/arch/global_memory.cuh>
#include <kerf/scan/group_scanner.cuh>

namespace kerf::detail {

/// A total or a prefix that one thread posts, once, for other blocks. Each word has 32 bits of the value beside a flag,
/// so a reader that sees every flag has the value, in whatever order the words arrive. All zeros means not yet posted.
/// The alignment leaves fewer of them on a cache line, which was 2% faster on an H100.
template <class T>
class alignas(16) tile_status {
 public:
  KERF_DETAIL_DEVICE void post(const T& value) { write(value, flag); }
  KERF_DETAIL_DEVICE void post(const since_head<T>& value) { write(value.total, value.has_head ? flag | head : flag); }

  /// Reads into `value`, and says whether it has been posted. If not, `value` is garbage.
  KERF_DETAIL_DEVICE bool try_read(T& value) const {
    const unsigned long long flags = read(value, flag | head);
    require((flags & head) == 0, "kerf: if one tile of a carry is scanned with kerf::heads, all its tiles must be\n");
    return flags != 0;
  }

  KERF_DETAIL_DEVICE bool try_read(since_head<T>& value) const {
    const unsigned long long flags = read(value.total, flag | head);
    value.has_head = (flags & head) != 0;
    return flags != 0;
  }

 private:
  static constexpr int count = (sizeof(T) + 3) / 4;
  static constexpr unsigned long long flag = 1ULL << 32;
  static constexpr unsigned long long head = 1ULL << 33;

  KERF_DETAIL_DEVICE void write(const T& value, unsigned long long flags) {
    unsigned parts[count] = {};
    detail::copy_bits(parts, value);
    KERF_DETAIL_UNROLL_WORDS(count)
    for (int i = 0; i < count; ++i) store_relaxed(&words_[i], flags | parts[i]);
  }

  /// Gives those of `flags` that are set in every word.
  KERF_DETAIL_DEVICE unsigned long long read(T& value, unsigned long long flags) const {
    unsigned parts[count];
    KERF_DETAIL_UNROLL_WORDS(count)
    for (int i = 0; i < count; ++i) {
      const unsigned long long word = load_relaxed(&words_[i]);
      parts[i] = static_cast<unsigned>(word);
      flags &= word;
    }
    detail::copy_bits(value, parts);
    return flags;
  }

  unsigned long long words_[count];
};

/// The most tiles that a look-back reads. For wide types it is halved: 256 totals would be as large as the tile itself.
template <class T>
inline constexpr unsigned look_back_reach = most_look_back_reach / (sizeof(T) <= 2 * vector_bytes ? 1 : 2);

/// The wait before a status is read again. On an H200, small scans were 1% faster with this than with 300.
inline constexpr unsigned backoff_nanoseconds = 100;

/// Waits for a status, unless `from` is null. The constructor makes the first read, so the reads of several overlap.
/// `Value` is `T`, or `since_head<T>`.
template <class T, class Value = T>
class pending_status {
 public:
  KERF_DETAIL_DEVICE explicit pending_status(const tile_status<T>* from)
      : value_(detail::nothing<Value>().value), from_(from), arrived_(from == nullptr || from->try_read(value_)) {}

  [[nodiscard]] KERF_DETAIL_DEVICE Value get() {
    while (!arrived_ && !from_->try_read(value_)) __nanosleep(backoff_nanoseconds);
    return value_;
  }

 private:
  Value value_;
  const tile_status<T>* from_;
  bool arrived_;
};

/// What a scan of `T` with the operator `Op` passes between tiles.
template <class T, class Op>
struct tile_total {
  using type = T;
};
template <class T, class Op>
struct tile_total<T, within_segment<Op>> {
  using type = since_head<T>;
};

/// The totals of `count` tiles combined, in an order that depends only on `count` and the group's size.
/// `try_read(i, value)` tries to read one, and says whether it has arrived. Collective.
template <class Scanner, class Op, class TryRead, class T = typename Scanner::value,
          class Total = typename tile_total<T, Op>::type>
KERF_DETAIL_DEVICE maybe<Total> combine_totals(Scanner& scanner, unsigned count, Op& op, TryRead try_read) {
  // Each thread reads one total, or several neighbours in a small group.
  const unsigned each = divide_up(unsigned{look_back_reach<T>}, detail::as_index(scanner.size()));
  const unsigned first = detail::as_index(scanner.rank()) * each;
  auto seen = detail::blank<Total, 2>();
  while (first < count) {
    bool arrived = try_read(first, seen[0]);
    for (unsigned i = 1; i < each && first + i < count; ++i) {
      arrived &= try_read(first + i, seen[1]);
      if (arrived) seen[0] = detail::apply(op, seen[0], seen[1]);
    }
    if (arrived) break;
    __nanosleep(backoff_nanoseconds);
  }
  const auto readers = static_cast<int>(divide_up(count, each));
  return {scanner.template scan_rows<look_back_reach<T>>(seen[0], scanner.size(), readers, op).total, count > 0};
}

/// A look-back's scratch, and the tile that this group has taken. The tiles form rows, each of which is one scan.
template <class T>
struct look_back {
  // Prefixes are posted every `spacing` tiles. A tile uses the seventh or eighth before it, which is usually there
  // already. Using the nearest was 4% slower on an H100.
  static constexpr unsigned reach = look_back_reach<T>;
  static constexpr unsigned spacing = reach / 8;

  // The counter and `cleared_flag` have a cache line to themselves, so that they do not hold up the readers of a
  // status.
  static constexpr size_t counter_bytes = 128;

  static constexpr size_t most_tiles = 0x7fffffff;
  static constexpr unsigned no_tile = ~0U;

  byte* scratch = nullptr;  // the counter, a status for each total, and one for each prefix
  size_t tiles = 0;
  unsigned tile = no_tile;       // the tile that was taken, until it is scanned
  unsigned in_row = 0;           // its index in its row
  bool has_own_scratch = false;  // the user gave it
  bool clears_statuses = false;  // only the counter's line, which has `cleared_flag`, was zeroed for the kernel

  __host__ __device__ static constexpr size_t bytes(size_t count) {
    return counter_bytes + ((count + divide_up<size_t>(count, spacing)) * sizeof(tile_status<T>));
  }

  /// The most tiles that `size` bytes serve.
  __host__ __device__ static constexpr size_t tiles_in(size_t size) {
    const size_t statuses = (larger(size, size_t{counter_bytes}) - counter_bytes) / sizeof(tile_status<T>);
    return smaller(statuses - divide_up<size_t>(statuses, spacing + 1), size_t{most_tiles});
  }

  [[nodiscard]] KERF_DETAIL_DEVICE unsigned* cleared_flag() const {
    return reinterpret_cast<unsigned*>(scratch + (counter_bytes / 2));
  }

  [[nodiscard]] KERF_DETAIL_DEVICE tile_status<T>* totals() const {
    return reinterpret_cast<tile_status<T>*>(scratch + counter_bytes);
  }

  /// Tiles that post a prefix are at least `spacing` apart, also across rows, so no two have the same status.
  [[nodiscard]] KERF_DETAIL_DEVICE tile_status<T>& posted_prefix(unsigned of_tile) const {
    return totals()[tiles + (of_tile / spacing)];
  }

  template <class Total>
  KERF_DETAIL_DEVICE void post_prefix(unsigned of_tile, unsigned place, const Total& prefix) const {
    if (place > 0 && place % spacing == 0) posted_prefix(of_tile).post(prefix);
  }

  /// How many tiles of its row the tile at `place` skips, by reading a posted prefix.
  KERF_DETAIL_DEVICE static unsigned skipped_before(unsigned place) {
    return round_up(larger(place, unsigned{reach}) - reach, unsigned{spacing});
  }

  /// Takes the first tile that nobody has. Collective.
  template <class Scanner>
  KERF_DETAIL_DEVICE unsigned take(Scanner& scanner, unsigned tiles_in_row) {
    // A tile waits only for earlier ones, and taking them in order means that those belong to running blocks.
    // The compiler wraps an atomicAdd in warp aggregation, which one thread does not need. It leaves atomicInc alone.
    const bool leads = scanner.rank() == 0;
    tile = scanner.broadcast(leads ? atomicInc(reinterpret_cast<unsigned*>(scratch), ~0U) : 0, leads);
    require(tile < tiles,
            "kerf: take_tile drew tile %lld, and the scratch serves %lld; it is too small, or was not cleared\n", tile,
            tiles);
    in_row = tile < tiles_in_row ? tile : tile % tiles_in_row;
    if (seldom(clears_statuses && tile == 0)) clear_statuses(scanner);
    return tile;
  }

  /// Zeroes the statuses, and then sets `cleared_flag`. Collective.
  template <class Scanner>
  KERF_DETAIL_DEVICE void clear_statuses(Scanner& scanner) const {
    const auto words = static_cast<int>((bytes(tiles) - counter_bytes) / sizeof(uint4));
    KERF_DETAIL_NO_UNROLL
    for (int i = scanner.rank(); i < words; i += scanner.size()) reinterpret_cast<uint4*>(totals())[i] = {};
    scanner.group().sync();  // the release must follow every thread's stores
    if (scanner.rank() == 0) store_release(cleared_flag(), 1);
  }

  /// Waits until `cleared_flag` is set. Collective.
  template <class Scanner>
  KERF_DETAIL_DEVICE void await_cleared_statuses(Scanner& scanner) const {
    while (scanner.rank() == 0 && load_acquire(cleared_flag()) == 0) __nanosleep(backoff_nanoseconds);
    scanner.group().sync();  // every thread's reads must follow the acquire
  }

  /// Posts the `total` of the tile that was taken, and gives its prefix in its row. Collective.
  template <class Scanner, class Total, class Op>
  KERF_DETAIL_DEVICE maybe<Total> prefix_of_tile(Scanner& scanner, const maybe<Total>& start, const maybe<Total>& total,
                                                 Op& op) {
    static_assert(cuda::std::is_same_v<T, typename Scanner::value>,
                  "kerf: a grid_carry must have the type of its scan");
    require(tile != no_tile, "kerf: each scan with kerf::carry needs one take_tile before it\n");
    detail::require(total.present, "kerf: a scan with kerf::op and kerf::carry needs at least one item in each tile\n");
    const unsigned own = cuda::std::exchange(tile, unsigned{no_tile});
    const bool leads = scanner.rank() == 0;
    if (clears_statuses && own > 0) await_cleared_statuses(scanner);
    if (leads) totals()[own].post(total.value);
    auto prefix = detail::nothing<Total>();
    if constexpr (cuda::std::is_same_v<Total, since_head<T>>) prefix = read_to_near_head(own, op);
    if (!prefix.present) prefix = read_earlier_tiles(scanner, own, start, op);
    if (leads) post_prefix(own, in_row, prefix.value);
    return prefix;
  }

  /// The prefix of the tile `own`, if one of the few tiles before it has a head. That spares the wait for the slowest
  /// of all the tiles within reach. On an H100, segments of two tiles gain 6 to 9%, and very long ones lose 2 to 5%.
  template <class Op>
  KERF_DETAIL_DEVICE maybe<since_head<T>> read_to_near_head(unsigned own, Op& op) const {
    constexpr unsigned most_read = 4;
    auto prefix = detail::nothing<since_head<T>>();
    KERF_DETAIL_NO_UNROLL
    for (unsigned back = 1; back <= smaller(in_row, unsigned{most_read}) && !prefix.present; ++back) {
      const since_head<T> earlier = pending_status<T, since_head<T>>(&totals()[own - back]).get();
      prefix = {back == 1 ? earlier : detail::apply(op, earlier, prefix.value), earlier.has_head};
    }
    return prefix;
  }

  /// The prefix of the tile `own`, whose index in its row is `in_row`. Collective.
  template <class Scanner, class Total, class Op>
  KERF_DETAIL_DEVICE maybe<Total> read_earlier_tiles(Scanner& scanner, unsigned own, const maybe<Total>& start,
                                                     Op& op) const {
    const unsigned skipped = skipped_before(in_row);
    const unsigned first = own - in_row + skipped;
    byte* kept = scanner.template spare<Total>();
    const maybe<Total> since = detail::combine_totals(scanner, own - first, op, [&](unsigned i, Total& value) {
      const bool has_total = totals()[first + i].try_read(value);
      if (i > 0 || skipped == 0) return has_total;
      auto seen = detail::blank<Total, 1>();
      const bool has_prefix = posted_prefix(first).try_read(seen[0]);
      detail::store_words(kept, seen);
      return has_total && has_prefix;
    });
    // The posted prefix is combined last, so that the totals are not each rounded at its magnitude.
    return detail::combine(skipped > 0 ? maybe<Total>{detail::load_words<Total, 1>(kept)[0], true} : start, since, op);
  }
};

}  // namespace kerf::detail
