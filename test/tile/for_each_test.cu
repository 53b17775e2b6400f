// for_each passes each item once, with its index.
#include <kerf/device/launch.cuh>
#include <kerf/tile/for_each.cuh>

#include "support/support.cuh"

namespace {

using cuda::std::span;

template <class Word, int Count>
struct record {
  Word words[Count];
};

// The range ends where `buffer` does, so a read past it is seen.
template <class T>
__global__ void copy_and_count(span<const unsigned char> buffer, size_t offset, unsigned char* copy, int* visits) {
  const span<const T> in(reinterpret_cast<const T*>(buffer.data() + offset), (buffer.size() - offset) / sizeof(T));
  kerf::for_each(in, [&](const T& item, size_t i) {
    memcpy(copy + (i * sizeof(T)), &item, sizeof(T));
    atomicAdd(visits + i, 1);
  });
}

void check_visits(decltype(&copy_and_count<unsigned>) kernel, size_t item_bytes, size_t alignment) {
  auto engine = test::random_engine(item_bytes);
  for (size_t offset = 0; offset < 144; offset += offset < 16 ? alignment : 48) {
    for (const size_t most_bytes : {0, 20, 300, 9000}) {
      const size_t size = test::uniform<size_t>(engine, most_bytes / 2, most_bytes) / item_bytes;
      const int threads = test::uniform(engine, 0, 1) == 0 ? test::uniform(engine, 1, 8) : test::uniform(engine, 9, 99);
      INFO(size, " items of ", item_bytes, " bytes at ", offset, ", ", threads, " threads");
      const auto values = test::random_values<unsigned char>(engine, offset + (size * item_bytes), 0, 255);
      const test::device_vector<unsigned char> buffer(values);
      test::device_vector<unsigned char> copy(size * item_bytes);
      test::device_vector<int> visits(std::vector<int>(size, 0));
      test::run(kerf::launch(kernel, 1, threads, kerf::layout(), nullptr, buffer, offset, copy.data(), visits.data()));
      CHECK(test::first_difference(copy.to_host(), {values.data() + offset, values.data() + values.size()}) == "");
      CHECK(test::first_difference(visits.to_host(), std::vector<int>(size, 1)) == "");
    }
  }
}

template <class... Types>
void check_types() {
  (check_visits(copy_and_count<Types>, sizeof(Types), alignof(Types)), ...);
}

}  // namespace

TEST_CASE("for_each visits numbers once, at any address and length") { check_types<unsigned char, unsigned, uint4>(); }

TEST_CASE("for_each visits structs once, also those that fit no vector") {
  check_types<record<short, 4>, record<unsigned char, 3>, record<unsigned, 8>>();
}
