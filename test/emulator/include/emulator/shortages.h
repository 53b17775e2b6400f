// Settings with which a test makes the pretend device short of a resource.
#pragma once

#include <cstddef>

namespace kerf_emulator {

/// For its lifetime, a launch with more than `blocks` in a cluster fails, as on a small green context. The default
/// is 8.
class scoped_cluster_limit {
 public:
  explicit scoped_cluster_limit(int blocks);
  scoped_cluster_limit(const scoped_cluster_limit&) = delete;
  scoped_cluster_limit& operator=(const scoped_cluster_limit&) = delete;
  ~scoped_cluster_limit();

 private:
  int previous_;
};

/// For its lifetime, an allocation of more than `bytes` of device memory fails.
class scoped_free_memory {
 public:
  explicit scoped_free_memory(std::size_t bytes);
  scoped_free_memory(const scoped_free_memory&) = delete;
  scoped_free_memory& operator=(const scoped_free_memory&) = delete;
  ~scoped_free_memory();

 private:
  std::size_t previous_;
};

}  // namespace kerf_emulator
