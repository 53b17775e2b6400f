// Runs a round of random cases, each of which compares one device call with a serial loop.
//
// dice.cuh makes the random choices, memory.cuh checks every byte, and trial.cuh makes the call. Each test file lists
// variants, which fix the types and options, and the sizes at which its call changes method.
//
// The environment sets the round:
//
//   KERF_RANDOM_SEED      The seed of the first case. The next case has the next seed.
//   KERF_RANDOM_CASES     How many cases to run.
//   KERF_RANDOM_THREADS   Host threads, each with a stream. If there are several, each waits only after a batch.
//   KERF_RANDOM_TYPICAL   A case with n times this many items is drawn n times less often.
//   KERF_RANDOM_LARGEST   No case has more items.
//   KERF_RANDOM_SEPARATE  If 1, each buffer has its own allocation, so that a sanitizer sees a read past an input.
//
// A case depends on its seed, on TYPICAL and LARGEST, and on the device's shared memory, L2 and multiprocessors.
#pragma once

#include <atomic>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <thread>

#include "trial.cuh"

#ifdef KERF_EMULATOR
// It is null in a program without a sanitizer.
extern "C" [[gnu::weak]] void __sanitizer_set_death_callback(void (*)());  // NOLINT(readability-identifier-naming)
#endif

namespace random_test {

/// One combination of a call, its types and its options.
struct variant {
  const char* name;
  void (*body)(trial&);
};

/// How the emulator runs a family's round.
struct emulation {
  int cases;                // unless the environment says otherwise; they should take a few seconds
  int resident_blocks = 1;  // in some cases, for a call whose blocks wait for each other
};

inline std::uint64_t from_environment(const char* name, std::uint64_t otherwise) {
  const char* text = std::getenv(name);
  if (text == nullptr) return otherwise;
  char* end = nullptr;
  const std::uint64_t value = std::strtoull(text, &end, 10);
  if (*text < '0' || *text > '9' || *end != '\0') {
    throw std::runtime_error(std::string(name) + " must be a whole number");
  }
  return value;
}

class runner {
 public:
  runner(const char* family, emulation emulated, std::vector<variant> variants)
      : family_(family),
        emulated_(emulated),
        variants_(std::move(variants)),
        settings_{from_environment("KERF_RANDOM_SEED", 0),
                  from_environment("KERF_RANDOM_CASES", test::rounds(test::on_gpu ? 1000 : emulated_.cases)),
                  std::max<size_t>(from_environment("KERF_RANDOM_THREADS", 1), 1),
                  from_environment("KERF_RANDOM_TYPICAL", 8192),
                  std::max<size_t>(from_environment("KERF_RANDOM_LARGEST", test::on_gpu ? 1 << 23 : 1 << 17), 1024),
                  from_environment("KERF_RANDOM_SEPARATE", test::on_gpu ? 0 : 1) != 0},
        batch_(settings_.threads == 1 ? 1 : 32) {
    for (size_t i = 0; i < settings_.threads; ++i) workers_.push_back(std::make_unique<worker>(settings_.separate));
  }

  void run() {
    running = this;
    const auto on_signal = [](int signal) {
      report_unfinished();
      std::signal(signal, SIG_DFL);
      std::raise(signal);
    };
    const auto old_abort = std::signal(SIGABRT, on_signal);
    const auto old_terminate = std::signal(SIGTERM, on_signal);
#ifdef KERF_EMULATOR
    if (__sanitizer_set_death_callback != nullptr) __sanitizer_set_death_callback(report_unfinished);
#endif
    std::vector<std::thread> others;
    for (size_t i = 1; i < workers_.size(); ++i) others.emplace_back([this, i] { work(*workers_[i]); });
    work(*workers_[0]);
    for (std::thread& other : others) other.join();
    std::signal(SIGABRT, old_abort);
    std::signal(SIGTERM, old_terminate);
    running = nullptr;

    std::printf("%s: ran %llu cases from seed %llu, and %llu failed\n", family_, finished_.load(),
                static_cast<unsigned long long>(settings_.first_seed), failures_.load());
    CHECK(failures_.load() == 0);
    CHECK(finished_.load() == settings_.cases);
  }

 private:
  static constexpr unsigned long long most_failures = 10;
  static constexpr size_t arena_bytes = size_t{128} << 20;
  static constexpr size_t batch_bytes = size_t{2} << 20;  // more would leave the host's caches

  /// What one host thread owns.
  struct worker {
    explicit worker(bool separate) : memory(separate ? 0 : arena_bytes) {
      require(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    }
    worker(const worker&) = delete;
    worker& operator=(const worker&) = delete;
    ~worker() { static_cast<void>(cudaStreamDestroy(stream)); }

    arena memory;
    cudaStream_t stream = nullptr;
    std::vector<trial> unchecked;
    std::atomic<std::uint64_t> first_seed = 0;  // of its batch
    std::atomic<std::uint64_t> cases = 0;
  };

  void work(worker& own) {
    try {
      while (failures_ < most_failures) {
        const std::uint64_t first = started_.fetch_add(batch_);
        if (first >= settings_.cases) break;
        own.first_seed = settings_.first_seed + first;
        own.cases = std::min<std::uint64_t>(batch_, settings_.cases - first);
        for (std::uint64_t i = 0; i < own.cases; ++i) {
          start(own, own.first_seed + i);
          if (i + 1 == own.cases || own.memory.taken() > batch_bytes) check(own);
        }
      }
    } catch (const std::exception& error) {
      // A kernel that fails ends the context, so the cause may be any case of any thread's batch.
      ++failures_;
      started_ = settings_.cases;
      std::fprintf(stderr, "%s: %s. The last case that this thread started was seed %llu:\n%sRun its batch with: %s\n",
                   family_, error.what(), static_cast<unsigned long long>(own.unchecked.back().seed()),
                   own.unchecked.back().description().c_str(), command(own.first_seed, own.cases).c_str());
    }
    own.cases = 0;
  }

  void start(worker& own, std::uint64_t seed) {
    const variant& chosen = variants_[seed % variants_.size()];
    trial& drawn = own.unchecked.emplace_back(seed, chosen.name, settings_, own.memory, own.stream);
#ifdef KERF_EMULATOR
    // Some methods are only for a device with many multiprocessors, or with large clusters. All host threads share the
    // pretend device.
    static std::mutex one_case_at_a_time;
    const std::scoped_lock lock(one_case_at_a_time);
    namespace emulator = kerf_emulator;
    dice card(~seed);
    const emulator::scoped_attribute multiprocessors(cudaDevAttrMultiProcessorCount,
                                                     drawn.note("multiprocessors", card.one_of({1, 3, 3, 8, 20, 132})));
    const emulator::scoped_cluster_limit clusters(drawn.note("largest cluster", card.one_of({2, 8, 16})));
    const int resident = drawn.note("resident blocks", card.one_in(3) ? emulated_.resident_blocks : 1);
    const emulator::scoped_schedule blocks(resident, card.one_of({emulator::order::forward, emulator::order::reverse}));
#endif
    chosen.body(drawn);
  }

  void check(worker& own) {
    require(cudaStreamSynchronize(own.stream));
    for (const trial& each : own.unchecked) {
      ++finished_;
      const std::string fault = each.fault();
      if (fault.empty()) continue;
      ++failures_;
      std::fprintf(stderr, "%s: seed %llu failed. %s\n%sRun it alone with: %s\n", family_,
                   static_cast<unsigned long long>(each.seed()), fault.c_str(), each.description().c_str(),
                   command(each.seed(), 1).c_str());
    }
    own.unchecked.clear();
    own.memory.clear();
  }

  [[nodiscard]] std::string command(std::uint64_t seed, std::uint64_t cases) const {
    std::string text = "KERF_RANDOM_SEED=" + std::to_string(seed) + " KERF_RANDOM_CASES=" + std::to_string(cases);
    for (const char* name : {"KERF_RANDOM_TYPICAL", "KERF_RANDOM_LARGEST", "KERF_RANDOM_SEPARATE", "KERF_EMULATOR_CARD",
                             "KERF_EMULATOR_ORDER"}) {
      if (const char* value = std::getenv(name)) text += std::string(" ") + name + "=" + value;
    }
    return text + " random_" + family_ + (test::on_gpu ? "_test.gpu" : "_test.emulated");
  }

  /// For when the emulator, a sanitizer or a time limit ends the process.
  static void report_unfinished() {
    if (running == nullptr) return;
    std::fprintf(stderr, "%s: ended after %llu cases. These were running:\n", running->family_,
                 running->finished_.load());
    for (const auto& each : running->workers_) {
      if (each->cases != 0) std::fprintf(stderr, "  %s\n", running->command(each->first_seed, each->cases).c_str());
    }
  }

  static inline const runner* running = nullptr;

  const char* family_;
  emulation emulated_;
  std::vector<variant> variants_;
  settings settings_;
  std::uint64_t batch_;
  std::vector<std::unique_ptr<worker>> workers_;
  std::atomic<std::uint64_t> started_ = 0;
  std::atomic<unsigned long long> finished_ = 0;
  std::atomic<unsigned long long> failures_ = 0;
};

/// Runs the variants in turn. `family` is the middle of the file's name.
inline void run_round(const char* family, emulation emulated, std::vector<variant> variants) {
  runner(family, emulated, std::move(variants)).run();
}

}  // namespace random_test
