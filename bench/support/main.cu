// The command line, the results and the timers of every benchmark program.
//
//   --out file     also writes each row there, as a line of JSON. bench/report.py reads those.
//   --only text    runs only the rows whose "table: row" holds that text. Separate several texts with |.
//   --seed n       draws other workloads for the survey. --workloads n says how many, over all programs.
//   --once 1       makes each timed call only once, for a profiler.
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <iomanip>
#include <map>
#include <sstream>
#include <stdexcept>

#include "bench.cuh"

namespace bench {
namespace {

struct registered_table {
  std::string name;
  void (*rows)();
  int cub_version;
};

/// A function, because other files register their tables before this file's variables are initialised.
std::vector<registered_table>& tables() {
  static std::vector<registered_table> all;
  return all;
}

using figures = std::vector<std::pair<std::string, double>>;

struct recorded {
  figures ours;
  figures peers;
  figures notes;
  double limit_us = 0;
  std::string about;
  std::string failure;
};

/// The program passes `--resume` to itself; see `restart`.
std::map<std::string, std::string> flags = {{"--out", ""},          {"--only", ""},  {"--seed", "2912"},
                                            {"--workloads", "400"}, {"--once", "0"}, {"--resume", "0"}};
std::vector<std::string> command_line;
std::string device_name;
std::ofstream results;

const registered_table* current_table = nullptr;
recorded current_row;
size_t rows_in_table = 0;
size_t rows_in_program = 0;
bool any_failed = false;

char* memory = nullptr;
size_t memory_bytes = 0;
size_t used_bytes = 0;
unsigned* wrong_flag = nullptr;
cudaEvent_t events[2] = {};
cudaStream_t capturing_stream = nullptr;

double seconds_since(std::chrono::steady_clock::time_point then) {
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - then).count();
}

void keep_least(figures& all, const std::string& name, double us) {
  check(std::isfinite(us) && us > 0, "the time of " + name + " is not a positive number");
  const auto found = std::find_if(all.begin(), all.end(), [&](const auto& each) { return each.first == name; });
  if (found == all.end()) {
    all.emplace_back(name, us);
  } else {
    found->second = std::min(found->second, us);
  }
}

bool is_selected(const std::string& name) {
  std::istringstream texts(flags["--only"]);
  for (std::string text; std::getline(texts, text, '|');) {
    if (name.find(text) != std::string::npos) return true;
  }
  return flags["--only"].empty();
}

void print(const std::string& name, const recorded& measured) {
  std::printf("%-60s", (current_table->name + ": " + name).c_str());
  if (!measured.failure.empty()) std::printf(" FAILED: %s", measured.failure.c_str());
  for (const figures* kind : {&measured.ours, &measured.peers, &measured.notes}) {
    for (const auto& [who, value] : *kind) std::printf(" | %s %.5g", who.c_str(), value);
  }
  if (measured.limit_us > 0) std::printf(" | limit %.5g", measured.limit_us);
  std::printf("%s%s\n", measured.about.empty() ? "" : " | ", measured.about.c_str());
  std::fflush(stdout);
}

std::string as_json(const figures& all) {
  std::ostringstream text;
  for (const auto& [name, value] : all) text << (text.tellp() > 0 ? ", " : "") << std::quoted(name) << ": " << value;
  return '{' + text.str() + '}';
}

void write(const std::string& name, const recorded& measured) {
  print(name, measured);
  if (!results.is_open()) return;
  results << "{\"table\": " << std::quoted(current_table->name) << ", \"row\": " << std::quoted(name)
          << ", \"order\": " << rows_in_table << ", \"about\": " << std::quoted(measured.about)
          << ", \"failure\": " << std::quoted(measured.failure) << ", \"ours\": " << as_json(measured.ours)
          << ", \"peers\": " << as_json(measured.peers) << ", \"notes\": " << as_json(measured.notes)
          << ", \"limit\": " << measured.limit_us << ", \"device\": " << std::quoted(device_name)
          << ", \"cuda\": " << CUDART_VERSION << ", \"cub\": " << current_table->cub_version << "}\n";
  results.flush();
}

void write_failure(const std::string& name, const std::exception& error) {
  any_failed = true;
  write(name, {{}, {}, {}, 0, current_row.about, error.what()});
  static_cast<void>(cudaGetLastError());
}

/// After a trap or a bad address, CUDA is of no more use in this process. A new one goes on with the next row.
[[noreturn]] void restart() {
  command_line.insert(command_line.end(), {"--resume", std::to_string(rows_in_program)});
  std::vector<char*> arguments;
  for (std::string& argument : command_line) arguments.push_back(argument.data());
  arguments.push_back(nullptr);
  execvp(arguments[0], arguments.data());
  std::perror("could not start again after a failed kernel");
  std::exit(EXIT_FAILURE);
}

/// The limit of a pass that only reads.
__global__ __launch_bounds__(1024) void read_only(const uint4* vectors, size_t size, unsigned* never) {
  unsigned bits = 0;
#pragma unroll 4
  for (size_t i = (size_t{blockIdx.x} * 1024) + threadIdx.x; i < size; i += size_t{gridDim.x} * 1024) {
    const uint4 vector = vectors[i];
    bits ^= vector.x ^ vector.y ^ vector.z ^ vector.w;
  }
  if (bits == 0x5eed5eed) *never = bits;
}

void read(const char* from, size_t bytes) {
  static const auto blocks = static_cast<unsigned>(2 * device_attribute(cudaDevAttrMultiProcessorCount));
  read_only<<<blocks, 1024>>>(reinterpret_cast<const uint4*>(from), bytes / sizeof(uint4), wrong_flag + 1);
}

/// `once()` gives one time.
double median_of_repeats(const std::function<double()>& once) {
  const double warming = once();
  if (flags["--once"] != "0") return warming;
  std::vector<double> times = {once()};
  if (times[0] > 3000) return times[0];
  const auto began = std::chrono::steady_clock::now();
  while (times.size() < 5 || (times.size() < 101 && seconds_since(began) < 0.005)) times.push_back(once());
  return median(times);
}

void start(int argc, char** argv) {
  command_line.assign(argv, argv + argc);
  for (int i = 1; i < argc; i += 2) {
    check(flags.count(argv[i]) == 1 && i + 1 < argc,
          std::string(argv[i]) + " is not --out, --only, --seed, --workloads or --once, or it has no value");
    flags[argv[i]] = argv[i + 1];
  }
  for (const std::string name : {"--seed", "--workloads", "--resume"}) {
    check(!flags[name].empty() && flags[name].find_first_not_of("0123456789") == std::string::npos,
          name + " takes a whole number");
  }
  any_failed = flag("--resume") > 0;

  cudaDeviceProp properties{};
  check(cudaGetDeviceProperties(&properties, 0));
  device_name = properties.name;
  if (!flags["--out"].empty()) {
    results.open(flags["--out"], any_failed ? std::ios::app : std::ios::trunc);
    check(results.good(), "could not write " + flags["--out"]);
  }
  size_t free_bytes = 0;
  size_t total_bytes = 0;
  check(cudaMemGetInfo(&free_bytes, &total_bytes));
  memory_bytes = std::min(size_t{16} << 30, free_bytes / 4 * 3);
  check(cudaMalloc(&memory, memory_bytes));
  check(cudaMalloc(&wrong_flag, 2 * sizeof(unsigned)));
  for (cudaEvent_t& event : events) check(cudaEventCreate(&event));
  check(cudaStreamCreate(&capturing_stream));
  // An idle card has a low clock.
  for (int i = 0; i < 8; ++i) read(memory, memory_bytes);
}

}  // namespace

table::table(const char* name, void (*rows)(), int cub_version) { tables().push_back({name, rows, cub_version}); }

void row(const std::string& name, const std::function<void()>& measure) {
  ++rows_in_table;
  if (++rows_in_program <= flag("--resume") || !is_selected(current_table->name + ": " + name)) return;
  const size_t used_before = used_bytes;
  current_row = {};
  try {
    measure();
    check(cudaDeviceSynchronize());
    if (!current_row.ours.empty() || !current_row.notes.empty()) write(name, current_row);
  } catch (const std::exception& error) {
    write_failure(name, error);
    if (cudaDeviceSynchronize() != cudaSuccess) restart();
  }
  used_bytes = used_before;
}

void ours(const std::string& name, double us) { keep_least(current_row.ours, name, us); }
void peer(const std::string& name, double us) { keep_least(current_row.peers, name, us); }
void describe(const std::string& text) { current_row.about = text; }

void note(const std::string& name, double value) {
  check(std::isfinite(value), name + " is not a finite number");
  current_row.notes.emplace_back(name, value);
}

void limit(size_t bytes_read, size_t bytes_written, l2 cache) {
  const size_t used_before = used_bytes;
  const size_t bytes = bytes_read + bytes_written;
  const bool only_reads = bytes_written < bytes_read / 16;
  copies<char> from(take<char>(only_reads ? bytes : bytes / 2), cache);
  if (only_reads) {
    current_row.limit_us = time_us([&] { read(from.next().data(), bytes); });
  } else {
    copies<char> to(take<char>(bytes / 2), cache);
    current_row.limit_us = time_us(
        [&] { return cudaMemcpyAsync(to.next().data(), from.next().data(), bytes / 2, cudaMemcpyDeviceToDevice); });
  }
  used_bytes = used_before;
}

void check(bool right, const std::string& otherwise) {
  if (!right) throw std::runtime_error(otherwise);
}

void check(cudaError_t code) {
  if (code != cudaSuccess) check(false, cudaGetErrorString(code));
}

int device_attribute(cudaDeviceAttr attribute) {
  int value = 0;
  check(cudaDeviceGetAttribute(&value, attribute, 0));
  return value;
}

size_t flag(const std::string& name) { return std::stoul(flags.at(name)); }

std::string count(size_t number) {
  if (number >= 1 << 20 && (number & (number - 1)) == 0) return "2^" + std::to_string(std::ilogb(number));
  std::string digits = std::to_string(number);
  for (size_t place = digits.size(); place > 3; place -= 3) digits.insert(place - 3, ",");
  return digits;
}

double median(std::vector<double> times) {
  std::sort(times.begin(), times.end());
  return times[times.size() / 2];
}

void* harness::take(size_t bytes) {
  const size_t rounded = (bytes + 255) / 256 * 256;
  check(rounded <= memory_bytes - used_bytes, "this row needs more device memory than the benchmarks have");
  char* const first = memory + used_bytes;
  used_bytes += rounded;
  poison(cuda::std::span(first, rounded));
  return first;
}

/// It reads, and does not write, so that the timed call has no dirty lines to write back.
void harness::evict_l2() {
  const size_t bytes = 4 * static_cast<size_t>(device_attribute(cudaDevAttrL2CacheSize)) / 256 * 256;
  read(memory + ((memory_bytes - bytes) / 256 * 256), bytes);
}

double harness::once_us(const std::function<void()>& call) {
  check(cudaDeviceSynchronize());
  check(cudaEventRecord(events[0]));
  call();
  check(cudaEventRecord(events[1]));
  check(cudaEventSynchronize(events[1]));
  check(cudaGetLastError());
  float milliseconds = 0;
  check(cudaEventElapsedTime(&milliseconds, events[0], events[1]));
  return 1e3 * static_cast<double>(milliseconds);
}

double harness::time_us(const std::function<void()>& call) {
  return median_of_repeats([&] { return harness::once_us(call); });
}

double harness::replayed_us(const std::function<void(cudaStream_t)>& call, int calls, l2 cache) {
  cudaGraph_t graph = nullptr;
  check(cudaStreamBeginCapture(capturing_stream, cudaStreamCaptureModeGlobal));
  try {
    for (int i = 0; i < calls; ++i) call(capturing_stream);
  } catch (...) {
    cudaStreamEndCapture(capturing_stream, &graph);
    throw;
  }
  check(cudaStreamEndCapture(capturing_stream, &graph));
  cudaGraphExec_t replay = nullptr;
  check(cudaGraphInstantiate(&replay, graph));
  const double us = median_of_repeats([&] {
    if (cache == l2::cold) evict_l2();
    return harness::once_us([&] { check(cudaGraphLaunch(replay, nullptr)); });
  });
  check(cudaGraphExecDestroy(replay));
  check(cudaGraphDestroy(graph));
  return us / calls;
}

unsigned* harness::cleared_flag() {
  check(cudaMemsetAsync(wrong_flag, 0, sizeof(unsigned)));
  return wrong_flag;
}

bool harness::flag_is_set() { return to_host(cuda::std::span(wrong_flag, 1))[0] != 0; }

}  // namespace bench

int main(int argc, char** argv) {
  const auto began = std::chrono::steady_clock::now();
  try {
    bench::start(argc, argv);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return EXIT_FAILURE;
  }
  std::printf("%s, CUDA %d, ready in %.1f s. Times are in microseconds.\n", bench::device_name.c_str(), CUDART_VERSION,
              bench::seconds_since(began));
  for (const auto& table : bench::tables()) {
    bench::current_table = &table;
    bench::rows_in_table = bench::used_bytes = 0;
    try {
      table.rows();
    } catch (const std::exception& error) {
      bench::write_failure("between rows", error);
    }
  }
  std::printf("%s took %.1f s%s\n", argv[0], bench::seconds_since(began),
              bench::any_failed ? ", and SOME ROWS FAILED" : "");
  return bench::any_failed ? EXIT_FAILURE : EXIT_SUCCESS;
}
