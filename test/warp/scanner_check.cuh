// Checks the calls that warp_scan and block_scan share against the serial reference.
#pragma once

#include <cuda/std/array>
#include <kerf/core/thread.cuh>
#include <kerf/device/launch.cuh>
#include <kerf/warp/warp_scan.cuh>
#include <utility>

#include "warp/scan_model.cuh"

namespace scan_model {

template <unsigned Variant, class Scan, class T, size_t... Item, class... Heads>
__device__ T scan_own(Scan& scan, T* own, const settings<T>& given, std::index_sequence<Item...> /*items*/,
                      Heads... heads) {
  return with_options<Variant>(
      [&](auto... options) {
        if constexpr (sizeof...(Item) > 1) {
          // Both kinds of array get their turn.
          std::conditional_t<(Variant & reversed) != 0, T[sizeof...(Item)], cuda::std::array<T, sizeof...(Item)>>
              items = {own[Item]...};
          T total = given.init;
          if constexpr ((Variant & reduce) != 0) {
            total = scan.reduce(items, options...);
          } else if constexpr ((Variant & exclusive) != 0) {
            total = scan.exclusive(items, options...);
          } else {
            total = scan.inclusive(items, options...);
          }
          ((own[Item] = items[Item]), ...);
          return total;
        } else if constexpr ((Variant & reduce) != 0) {
          return scan.reduce(*own, options...);
        } else if constexpr ((Variant & exclusive) != 0) {
          const auto [value, total] = scan.exclusive(*own, options...);
          *own = value;
          return total;
        } else {
          const auto [value, total] = scan.inclusive(*own, options...);
          *own = value;
          return total;
        }
      },
      given, heads...);
}

/// Each way to give the heads gets its turn.
template <unsigned Variant, class Scan, class T, size_t... Item>
__device__ T scan_variant(Scan& scan, T* own, [[maybe_unused]] const unsigned char* flags, const settings<T>& given,
                          std::index_sequence<Item...> items) {
  if constexpr ((Variant & with_heads) == 0) {
    return scan_own<Variant>(scan, own, given, items);
  } else if constexpr (sizeof...(Item) == 1) {
    return scan_own<Variant>(scan, own, given, items, kerf::heads(*flags != 0));
  } else if constexpr ((Variant & with_length) != 0) {
    const unsigned char array[] = {flags[Item]...};
    return scan_own<Variant>(scan, own, given, items, kerf::heads(array));
  } else {
    // The bits past the items are set, and must be ignored.
    const unsigned long long cleared = (((flags[Item] != 0 ? 0ULL : 1ULL) << Item) | ...);
    return scan_own<Variant>(scan, own, given, items, kerf::heads(~cleared));
  }
}

/// Runs the variants one after another on one scan object, with no barrier between them.
template <class Team, class T, int Items, unsigned... Variant>
__global__ __launch_bounds__(1024) void scan_variants(T* items, const unsigned char* flags, T* totals,
                                                      settings<T> given) {
  auto scan = Team::template make<T>();
  int slot = kerf::thread_rank();
  ((totals[slot] = scan_variant<Variant>(scan, items + (slot * Items), flags + (slot * Items), given,
                                         std::make_index_sequence<Items>{}),
    slot += kerf::block_size()),
   ...);
}

/// `Team` has `width`, the most threads that scan together; `plan<T>()`, its shared memory; and `make<T>()`.
template <class Team, class T, int Items, unsigned... Variant>
void check_team(std::mt19937_64& engine, dim3 block, variants<Variant...> /*variants*/) {
  const auto threads = static_cast<int>(block.x * block.y * block.z);
  const int length = random_length<T>(engine, std::min(threads, Team::width) * Items);
  INFO(block.x << " x " << block.y << " x " << block.z << " threads, " << Items << " items of " << sizeof(T)
               << " bytes, length " << length);
  std::vector<T> in;
  std::vector<T> out;
  std::vector<T> totals;
  std::vector<unsigned char> heads;
  for (const unsigned variant : {Variant...}) {
    for (int first = 0; first < threads; first += Team::width) {
      const int members = std::min(threads - first, Team::width);
      const problem<T> made = make_problem<T>(engine, variant, members * Items, length);
      in.insert(in.end(), made.in.begin(), made.in.end());
      out.insert(out.end(), made.out.begin(), made.out.end());
      heads.insert(heads.end(), made.heads.begin(), made.heads.end());
      totals.insert(totals.end(), static_cast<size_t>(members), made.total);
    }
  }

  test::device_vector<T> scanned(in);
  const test::device_vector<unsigned char> flags(heads);
  test::device_vector<T> given_totals(totals.size());
  test::device_vector<unsigned> faults{0U};
  test::run(kerf::launch(scan_variants<Team, T, Items, Variant...>, 1, block, Team::template plan<T>(), nullptr,
                         scanned.data(), flags.data(), given_totals.data(), {make_init<T>(), length, faults.data()}));
  CHECK(test::first_difference(scanned.to_host(), out) == "");
  CHECK(test::first_difference(given_totals.to_host(), totals) == "");
  CHECK(faults.to_host()[0] == 0);
}

/// A warp_scan as a team.
template <int Width>
struct lanes {
  static constexpr int width = Width;

  template <class T>
  static auto plan() {
    return kerf::layout();
  }
  template <class T>
  __device__ static kerf::warp_scan<T, Width> make() {
    return {};
  }
};

}  // namespace scan_model
