// Checks the calls that warp_scan and block_scan share against the serial reference.
#pragma once

#include <cuda/std/array>
#include <kerf/core/thread.cuh>
#include <kerf/device/launch.cuh>
#include <utility>

#include "warp/scan_model.cuh"

namespace scan_model {

template <unsigned Variant, class Scan, class T, size_t... Item>
__device__ T scan_own(Scan& scan, T* own, const settings<T>& given, std::index_sequence<Item...> /*items*/) {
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
      given);
}

/// Runs the variants one after another on one scan object, with no barrier between them.
template <class Team, class T, int Items, unsigned... Variant>
__global__ __launch_bounds__(1024) void scan_variants(T* items, T* totals, settings<T> given) {
  auto scan = Team::template make<T>();
  int slot = kerf::thread_rank();
  ((totals[slot] = scan_own<Variant>(scan, items + (slot * Items), given, std::make_index_sequence<Items>{}),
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
  for (const unsigned variant : {Variant...}) {
    for (int first = 0; first < threads; first += Team::width) {
      const int members = std::min(threads - first, Team::width);
      const problem<T> made = make_problem<T>(engine, variant, members * Items, length);
      in.insert(in.end(), made.in.begin(), made.in.end());
      out.insert(out.end(), made.out.begin(), made.out.end());
      totals.insert(totals.end(), static_cast<size_t>(members), made.total);
    }
  }

  test::device_vector<T> scanned(in);
  test::device_vector<T> given_totals(totals.size());
  test::device_vector<unsigned> faults{0U};
  test::run(kerf::launch(scan_variants<Team, T, Items, Variant...>, 1, block, Team::template plan<T>(), nullptr,
                         scanned.data(), given_totals.data(), {make_init<T>(), length, faults.data()}));
  CHECK(test::first_difference(scanned.to_host(), out) == "");
  CHECK(test::first_difference(given_totals.to_host(), totals) == "");
  CHECK(faults.to_host()[0] == 0);
}

}  // namespace scan_model
